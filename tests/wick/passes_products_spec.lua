local expect = require "tests.support.expect"
local fusion = require "tests.support.fusion"
local refused = require("tests.support.files").refused
local wick = require "wick"

local nn, randn, EXACT = wick.nn, wick.randn, fusion.EXACT
local FUSED, CLOSE = "fused_product", { rtol = 1e-4, atol = 1e-4 }

local function leaf(...) return randn(...):requires_grad_() end

describe("a product", function()
  it("takes a bias and a relu #fuse_linear", function()
    local function biased(x, w, b) return x:matmul(w) + b end
    local function rectified(x, w, b) return (b + x:matmul(w)):relu() end
    for _, shape in ipairs { { 20 }, { 1, 20 }, { 7, 20 }, { 3, 50, 20 } } do
      for _, columns in ipairs { 1, 33 } do
        local inputs = { randn(shape), randn(20, columns), randn(columns) }
        fusion.check(biased, inputs, FUSED, CLOSE)
        fusion.check(rectified, inputs, FUSED, CLOSE)
      end
    end
  end)

  it("takes relu or gelu, forward and backward #fuse_gemm_epilogue", function()
    for _, activation in ipairs { wick.relu, nn.gelu } do
      local function fn(x, w1, b, w2) return nn.linear(activation(nn.linear(x, w1, b)), w2) end
      local inputs = { leaf(70, 24), randn(40, 24), randn(40), randn(9, 40) }
      local kernels = "fused_product linear backward: fused_product matmul_transposed"
      fusion.check(fn, inputs, kernels, EXACT)
    end
  end)

  it("is one kernel for each layer of a chain #fuse_repeated_linear_relu", function()
    local net = nn.Sequential {}
    for _, sizes in ipairs { { 30, 64 }, { 64, 45 }, { 45, 5 } } do
      net:append(nn.Linear(sizes[1], sizes[2]))
      net:append(nn.ReLU())
    end
    net:requires_grad_(false)
    for _, rows in ipairs { 1, 13 } do
      fusion.check(net, { randn(rows, 30) }, (FUSED .. " "):rep(2) .. FUSED, CLOSE)
    end
  end)

  it("takes the difference of squares #fuse_squared_mat_sub", function()
    local y = randn(12, 40)
    local function fn(x) return (x:matmul(y):square() - x:square():matmul(y:square())) * 0.5 end
    fusion.check(fn, { randn(6, 12) }, "fused_product square fused_product", CLOSE)
  end)

  it("takes a scale on either factor, but no shift #fuse_scale_matmul", function()
    local inputs = { randn(5, 6), randn(7, 6) }
    fusion.check(function(a, b) return (a * 0.3):matmul(b:t()) end, inputs, FUSED, CLOSE)
    fusion.check(function(a, b) return (2 * a[2]):matmul((b / 3):t()) end, inputs, FUSED, CLOSE)
    local function shifted(a, b) return (a * 0.3 + 1):matmul(b:t()) end
    fusion.check(shifted, inputs, "elementwise_group matmul", EXACT)
    local function tiny(a, b) return (a * 1e-30):matmul(b:t()) end
    fusion.check(tiny, { inputs[1] * 1e30, inputs[2] * 1e30 }, "mul matmul", EXACT)
  end)

  it(
    "writes in the order of a later copy, if rows stay whole #fuse_matmul_output_layout",
    function()
      local inputs = { randn(2, 3, 5, 8), randn(2, 3, 8, 7) }
      local function heads(a, b) return a:matmul(b):transpose(2, 3):reshape(2, 5, 21) end
      fusion.check(heads, inputs, FUSED, EXACT)
      local function columns(a, b) return a:matmul(b):transpose(3, 4):reshape(2, 3, 35) end
      fusion.check(columns, inputs, "matmul cast", EXACT)
      local function part(a, b) return a:matmul(b):narrow(3, 1, 4):transpose(2, 3):contiguous() end
      fusion.check(part, inputs, "matmul cast", EXACT)
    end
  )

  it("stays whole for its other users", function()
    local inputs = { randn(5, 6), randn(6, 5), randn(5) }
    local function later(x, w, b)
      local product = x:matmul(w)
      return (product + b):tanh(), product
    end
    fusion.check(later, inputs, FUSED, EXACT)
    local function earlier(x, w, b)
      local product = x:matmul(w)
      return product:sum(), product + b
    end
    fusion.check(earlier, inputs, "matmul sum add", EXACT)
    local function across(x, w)
      local product = x:matmul(w)
      return product * product:t()
    end
    fusion.check(across, inputs, "matmul mul", EXACT)
  end)

  it("does not wait for another stream for the sake of an epilogue", function()
    local function fn(x, w, y) return wick.Stream("side"):run(wick.softmax, y, 1) + x:matmul(w) end
    fusion.check(fn, { randn(5, 6), randn(6, 5), randn(5, 5) }, "softmax matmul add", EXACT)
  end)

  it("over packed weights finishes every block once, on any threads", function()
    local threads = wick.get_num_threads()
    for i, size in ipairs { { 1, 700, 300 }, { 5, 33, 1300 }, { 131, 450, 700 }, { 40, 97, 3 } } do
      wick.set_num_threads(i)
      local rows, columns, depth = size[1], size[2], size[3]
      local weight, bias = randn(columns, depth) / depth ^ 0.5, randn(columns)
      local function fn(x, residual, gate) return (nn.linear(x, weight, bias) + residual) * gate end
      local inputs = { randn(depth, rows):t(), randn(rows, columns), randn(rows, 1) }
      fusion.check(fn, inputs, FUSED, CLOSE)
      local fast = wick.compile(fn)
      fast(inputs[1], inputs[2], inputs[3])
      weight:neg_()
      local wanted = (inputs[1]:double():matmul(weight:double():t()) + bias + inputs[2]) * inputs[3]
      wick.testing.assert_close(fast(inputs[1], inputs[2], inputs[3]), wanted:float(), CLOSE)
    end
    wick.set_num_threads(threads)
  end)

  it("of float64, or of no depth, takes an epilogue too", function()
    local function fn(x, w) return (x:matmul(w) + 1):tanh() end
    fusion.check(fn, { randn(2, 9, 4):double(), randn(2, 4, 3):double() }, FUSED, EXACT)
    fusion.check(fn, { randn(3, 0), randn(0, 40) }, FUSED, EXACT)
  end)
end)

describe("an activation that is spelled out", function()
  local SLOPE = math.sqrt(2 / math.pi)
  local SPELLINGS = {
    { "gelu", function(x) return x * ((x / 2 ^ 0.5):erf() + 1) * 0.5 end },
    { "gelu", function(x) return (0.5 * x) * (1 + (x * 0.5 ^ 0.5):erf()) end },
    { "gelu_tanh", function(x) return 0.5 * x * (1 + (SLOPE * (x + 0.044715 * x ^ 3)):tanh()) end },
    {
      "gelu_tanh",
      function(x) return x * (0.5 * (1 + (x * SLOPE * (1 + 0.044715 * x * x)):tanh())) end,
    },
    { "silu", function(x) return x:sigmoid() * x end },
    { "elementwise_group", function(x) return x * ((x / 1.4):erf() + 1) * 0.5 end },
    { "elementwise_group", function(x) return x * ((x / 2 ^ 0.5):erf() + 2) * 0.5 end },
  }
  it("may have a factor that was filled and not computed", function()
    fusion.check(
      function(x) return x * wick.full_like(x, 3) end,
      { randn(2000) },
      "elementwise_group",
      EXACT
    )
  end)

  it("becomes one op, and a formula that is only like it does not", function()
    for _, spelling in ipairs(SPELLINGS) do
      fusion.check(spelling[2], { randn(8, 50) * 3 }, spelling[1])
    end
  end)
end)

describe("the parts of a cat", function()
  it("are transposed and flattened straight into it #fuse_transpose_flatten_concat", function()
    local function fn(...)
      local parts = {}
      for i, x in ipairs { ... } do
        parts[i] = x:permute(1, 3, 4, 2):flatten(2)
      end
      return wick.cat(parts, 2)
    end
    fusion.check(
      fn,
      { randn(3, 4, 5, 6), randn(3, 2, 3, 3), randn(3, 8, 2, 1) },
      "cast cast cast",
      EXACT
    )
  end)

  it("are written in place if they lie alike there, and have no other user", function()
    local inputs = { randn(2, 3), randn(4, 3) }
    fusion.check(
      function(a, b) return wick.cat({ a:exp(), b, a:softmax(2) }, 1) end,
      inputs,
      "exp copy_ softmax",
      EXACT
    )
    fusion.check(
      function(a) return wick.cat({ a:softmax(1), a:softmax(2) }, 2) end,
      inputs,
      "softmax softmax cat",
      EXACT
    )
    local function shared(a, b)
      local part = a:exp()
      return wick.cat({ part, b:neg() }, -2), part
    end
    fusion.check(shared, inputs, "exp copy_ neg", EXACT)
  end)

  it("keep their own names and lines in errors", function()
    local line = debug.getinfo(1, "l").currentline
    local function fn(a, b)
      local quotient = a:floor_divide(b)
      return wick.cat({ a:neg(), quotient }, 1)
    end
    local a = wick.arange(1, 4)
    expect.equal(fusion.kernels(fn, { a, a }), "neg floor_divide")
    local texts = { "floor_divide (", (":%d): integer division by zero"):format(line + 2) }
    refused(texts, wick.compile(fn), a, a - 1)
  end)
end)

describe("an optimizer's updates", function()
  local OPTIMIZERS = {
    { "sgd_steps", "SGD", { lr = 0.1 } },
    { "sgd_steps", "SGD", { lr = 0.1, momentum = 0.9, nesterov = true } },
    { "adam_steps", "Adam", { lr = 0.01, amsgrad = true } },
  }

  local function trainer(case)
    wick.manual_seed(3)
    local net = nn.Sequential { nn.Linear(200, 200), nn.Tanh() }
    for _ = 1, 4 do
      net:append(nn.Linear(net:len() == 2 and 200 or 110, 110))
    end
    local opt = wick.optim[case[2]](net:parameters(), case[3])
    return function(x)
      opt:zero_grad()
      local loss = net(x):square():mean()
      loss:backward()
      opt:step()
      return loss:detach()
    end
  end

  it("are one step, with the same losses #fuse_optimizer", function()
    local x = randn(4, 200)
    for _, case in ipairs(OPTIMIZERS) do
      local kernels = fusion.kernels(trainer(case), { x })
      assert(kernels:find(case[1] .. "$") and not kernels:find "_step ", kernels)
      local eager, fast =
        trainer(case), wick.compile(trainer(case), { passes = { "optimizer_steps" } })
      for _ = 1, 4 do
        expect.equal(fast(x), eager(x))
      end
    end
  end)
end)
