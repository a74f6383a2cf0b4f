-- float32 attention goes in tiles. It is held against the definition in float64.
local close = require("wick.testing").assert_close
local wick = require "wick"

local unpack = table.unpack or unpack

local attend = wick.nn.scaled_dot_product_attention
local NEAR = { rtol = 2e-5, atol = 2e-5 }

local function by_definition(q, k, v, mask, is_causal)
  local function repeated(x)
    return x.ndim < 3 and x or x:repeat_interleave(math.floor(q:size(-3) / x:size(-3)), -3)
  end
  local scores = q:matmul(repeated(k):transpose(-1, -2)) / math.sqrt(q:size(-1)) + (mask or 0)
  if is_causal then scores = scores + wick.full({ q:size(-2), k:size(-2) }, -math.huge):triu(1) end
  return scores:softmax(-1):matmul(repeated(v))
end

local function leaves(tensors, dtype)
  local made = {}
  for i, t in ipairs(tensors) do
    made[i] = t:detach():to(dtype):requires_grad_()
  end
  return made
end

local function check(operands, mask, is_causal)
  local ours, exact = leaves(operands, "float32"), leaves(operands, "float64")
  local options = { enable_gqa = operands[2].ndim > 2 }
  local output = attend(ours[1], ours[2], ours[3], mask, 0, is_causal, options)
  local expected = by_definition(exact[1], exact[2], exact[3], mask, is_causal)
  close(output, expected:float(), NEAR)
  assert(output:is_contiguous())
  local seed = wick.randn(output.shape)
  output:backward(seed)
  expected:backward(seed:double())
  for i = 1, 3 do
    close(ours[i].grad, exact[i].grad:float(), NEAR)
  end
end

describe("attention in tiles", function()
  local threads = wick.get_num_threads()
  before_each(function() wick.manual_seed(1) end)
  after_each(function() wick.set_num_threads(threads) end)

  it("gives results and gradients at sizes around those of its blocks", function()
    for _, sizes in ipairs {
      { 1, 1, 1, 1 },
      { 5, 31, 3, 17 },
      { 16, 33, 4, 1 },
      { 17, 8, 16, 5 },
      { 32, 128, 32, 32 },
      { 49, 131, 14, 40 },
      { 150, 140, 8, 7 },
    } do
      local queries, keys, size, value_size = unpack(sizes)
      local operands =
        { wick.randn(2, queries, size), wick.randn(2, keys, size), wick.randn(2, keys, value_size) }
      check(operands, nil, false)
      check(operands, wick.randn(queries, keys), true)
    end
  end)

  it("reads the heads of one projection, and matrices that lie by columns", function()
    local parts = wick.randn(2, 37, 3, 4, 6):permute(3, 1, 4, 2, 5):unbind(1)
    check(parts, nil, true)
    check(wick.randn(100, 700):narrow(2, 1, 30):view(100, 3, 2, 5):permute(2, 3, 1, 4):unbind(1))
    check({ wick.randn(6, 20):t(), wick.randn(6, 41):t(), wick.randn(3, 41):t() }, nil, false)
  end)

  it("broadcasts masks, and shares keys and values among heads and threads", function()
    wick.set_num_threads(3)
    local operands = { wick.randn(2, 4, 70, 24), wick.randn(2, 2, 90, 24), wick.randn(1, 1, 90, 9) }
    for _, shape in ipairs { { 90 }, { 2, 1, 1, 90 }, { 4, 70, 1 } } do
      check(operands, wick.randn(shape), false)
    end
    check(operands, wick.randn(4, 90, 70):transpose(2, 3), true)
  end)

  it("serves a few queries against a long cache, with shared heads", function()
    for _, case in ipairs {
      { heads = 6, groups = 2, queries = 1, size = 40, mask = { 2, 6, 1, 603 } },
      { heads = 40, groups = 1, queries = 1, size = 16, mask = { 603 }, threads = 3 },
      { heads = 34, groups = 2, queries = 1, size = 7, mask = { 34, 1, 1 } },
      { heads = 2, groups = 2, queries = 5, size = 33, mask = { 5, 603 } },
      { heads = 4, groups = 1, queries = 2, size = 8, mask = { 603 }, is_causal = true },
    } do
      wick.set_num_threads(case.threads or 1)
      local q, mask = wick.randn(2, case.heads, case.queries, case.size), wick.randn(case.mask)
      local k = wick.randn(2, case.groups, 700, case.size):narrow(3, 1, 603)
      local v = wick.randn(2, 603, case.groups, 19):transpose(2, 3)
      local expected = by_definition(q:double(), k:double(), v:double(), mask, case.is_causal)
      close(attend(q, k, v, mask, 0, case.is_causal, { enable_gqa = true }), expected:float(), NEAR)
    end
  end)

  it("gives zeros, and no gradient, for a query that sees no key", function()
    local x = wick.randn(40, 8, { requires_grad = true })
    local keys, allowed = wick.randn(50, 8), wick.arange(40):ne(20):unsqueeze(2)
    local output = attend(x, keys, keys, allowed)
    output:sum():backward()
    close({ output[21], x.grad[21] }, { wick.zeros(8), wick.zeros(8) })
    assert(not output:isnan():any():item() and not x.grad:isnan():any():item())
  end)

  it("has second derivatives", function()
    local operands = { wick.randn(4, 9, 3), wick.randn(2, 11, 3), wick.randn(2, 11, 2) }
    local function curvature(dtype, run)
      local x = leaves(operands, dtype)
      local slopes = wick.grad(run(x[1], x[2], x[3]):square():sum(), x, { create_graph = true })
      local total = slopes[1]:square():sum() + slopes[2]:square():sum() + slopes[3]:square():sum()
      return wick.cat(wick.grad(total, { x[1], x[2] })[2]:float():unbind(1))
    end
    close(
      curvature("float32", function(q, k, v) return attend(q, k, v, { enable_gqa = true }) end),
      curvature("float64", by_definition),
      { rtol = 1e-4, atol = 1e-4 }
    )
  end)

  it("needs no memory for all the weights", function()
    if os.getenv "WICK_GEMM" == "openblas" then pending "OpenBLAS takes whole products" end
    local x = wick.randn(1024, 4)
    local compiled = wick.compile(function(q) return attend(q, q, q) end)
    compiled(x)
    assert(compiled:stats().arena_bytes < 1024 * 1024)
  end)
end)
