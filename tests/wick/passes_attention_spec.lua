local fusion = require "tests.support.fusion"
local wick = require "wick"

local nn = wick.nn
local NEAR = { rtol = 1e-5, atol = 1e-5, equal_nan = true }

local function split(x) return x:view(x:size(1), x:size(2), 3, -1):transpose(2, 3) end
local function join(x) return x:transpose(2, 3):flatten(3) end
local function scores(q, k) return q:matmul(k:transpose(-1, -2)) end

describe("the attention pass", function()
  local q, k, v, mask
  before_each(function()
    wick.manual_seed(1)
    q, k, v = wick.randn(2, 3, 19, 4), wick.randn(2, 3, 37, 4), wick.randn(2, 3, 37, 5)
    mask = wick.randn(2, 1, 1, 37)
  end)

  local function check(weigh, kernels)
    local function attend(a, b, c, added) return weigh(a, b, added):matmul(c) end
    fusion.check(attend, { q, k, v, mask }, kernels, NEAR)
  end

  it("takes a scale on either side of the product, and a mask on either side of the add", function()
    for _, weigh in ipairs {
      function(a, b) return scores(a, b):softmax(-1) end,
      function(a, b, added) return (scores(a, b) / 2 + added):softmax(4) end,
      function(a, b, added) return (added + 0.3 * scores(a, b)):softmax(-1) end,
      function(a, b) return (a * 0.7):matmul(b:transpose(3, 4) / -3):softmax(-1) end,
      function(a, b) return a:matmul(b, { transpose_b = true, alpha = 0.5 }):softmax(-1) end,
      function(a, b) return a:matmul(b:transpose(3, 4):contiguous()):softmax(-1) end,
    } do
      check(weigh, "tiled_attention")
    end
  end)

  it("applies a scale that only a run can tell to the queries", function()
    local function attend(a, b, c, by) return (scores(a, b) / by):softmax(-1):matmul(c) end
    fusion.check(attend, { q, k, v, wick.full({ 1 }, 3.0) }, "div tiled_attention", NEAR)
  end)

  it("takes the guard that makes zeros of weights that are NaN", function()
    mask[2]:fill_(-math.huge)
    q:set(1, 1, 1, 1, 0 / 0)
    q:set(1, 2, 1, 1, math.huge)
    local function weigh(a, b, added)
      local weights = (scores(a, b) + added):softmax(-1)
      return wick.where(weights:isnan(), 0, weights)
    end
    check(weigh, "tiled_attention")
    q = q:narrow(3, 1, 1)
    check(weigh, "tiled_attention")
  end)

  it("still gives NaN for a row of -inf", function()
    mask[2]:fill_(-math.huge)
    local function weigh(a, b, added) return (scores(a, b) + added):softmax(-1) end
    assert(weigh(q, k, mask)[2]:isnan():all():item())
    check(weigh, "tiled_attention")
    q = q:narrow(3, 1, 1)
    check(weigh, "tiled_attention")
  end)

  it("leaves other softmaxes, dtypes and values that have another user", function()
    check(function(a, b) return scores(a, b):softmax(3) end, "matmul softmax matmul")
    local function with_weights(a, b, c)
      local weights = scores(a, b):softmax(-1)
      return weights:matmul(c), weights
    end
    fusion.check(with_weights, { q, k, v }, "matmul softmax matmul", NEAR)
    local function with_queries(a, b, c)
      a = a * 2
      return scores(a, b):softmax(-1):matmul(c), a
    end
    fusion.check(with_queries, { q, k, v }, "mul tiled_attention", NEAR)
    q, k, v = q:double(), k:double(), v:double()
    check(function(a, b) return scores(a, b):softmax(-1) end, "matmul softmax matmul")
  end)

  it("reads keys as they were at the product", function()
    local function attend(a, b, c)
      b = b:clone()
      local weights = scores(a, b):softmax(-1)
      b:zero_()
      return weights:matmul(c), b
    end
    assert(wick.compile(attend)(q, k, v):allclose(attend(q, k, v), 1e-5, 1e-5))
  end)

  it("joins heads without a copy, also in training", function()
    local function attend(x)
      return join(nn.scaled_dot_product_attention(split(x), split(x), split(x), nil, 0, true))
    end
    fusion.check(attend, { wick.randn(2, 21, 12) }, "tiled_attention", fusion.EXACT)
    local leaf = wick.randn(2, 21, 12, { requires_grad = true })
    local kernels = fusion.kernels(attend, { leaf })
    assert(kernels:find "^tiled_attention backward: tiled_attention_backward", kernels)
    fusion.check(attend, { leaf }, kernels, NEAR)
  end)

  it("makes two kernels of projections and attention #fuse_multihead_attention", function()
    local w, b = wick.randn(3, 12, 12) / 4, wick.randn(3, 12)
    local function attend(x, memory, added)
      local query = split(x:matmul(w[1]) + b[1])
      local key, value = split(nn.linear(memory, w[2])), split(b[3] + memory:matmul(w[3]))
      return join((scores(query, key) / 2 + added):softmax(-1):matmul(value))
    end
    local function self_attend(x, added) return attend(x, x, added) end
    local function count(fn, inputs, options)
      return select(2, fusion.kernels(fn, inputs, options):gsub("%S+", ""))
    end
    local x = wick.randn(2, 37, 12)
    assert(count(self_attend, { x, mask }, { passes = false }) == 11)
    assert(count(self_attend, { x, mask }) == 2)
    fusion.check(self_attend, { x, mask }, fusion.kernels(self_attend, { x, mask }), NEAR)
    local crossed = { wick.randn(2, 20, 12), x, mask }
    assert(count(attend, crossed) <= 4)
    fusion.check(attend, crossed, fusion.kernels(attend, crossed), NEAR)
  end)

  it("serves a MultiheadAttention whose weights go unused", function()
    local layer, x = nn.MultiheadAttention(12, 3):requires_grad_(false), wick.randn(20, 2, 12)
    local function attend(input) return (layer(input, input, input)) end
    local kernels = fusion.kernels(attend, { x })
    assert(kernels:find "tiled_attention", kernels)
    fusion.check(attend, { x }, kernels, NEAR)
  end)
end)
