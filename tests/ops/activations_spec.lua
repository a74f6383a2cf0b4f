local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

require("tests.support.samples").describe("activations", {
  ["nn.prelu"] = "#prelu",
  derivatives = "#second_order_activations",
  elu = "#smooth_activations",
  hardsigmoid = "#sigmoid_family",
  hardswish = "#smooth_activations",
  mish = "#smooth_activations",
  relu6 = "#relu_family",
  selu = "#smooth_activations",
  sigmoid = "#sigmoid_family",
  silu = "#smooth_activations",
  softplus = "#sigmoid_family",
  softsign = "#sigmoid_family",
  tanh = "#sigmoid_family",
})

local nn, close, raises = wick.nn, testing.assert_close, expect.error
local INF = math.huge

local function gelu_tanh(x) return x:gelu { approximate = "tanh" } end

local function value_and_slope(fn, x)
  local leaf = x:detach():requires_grad_()
  local y = fn(leaf)
  return { y:detach(), wick.grad(y:sum(), leaf) }
end

describe("activations", function()
  local SELU, SELU_FLOOR = 1.0507009873554805, -1.7580993408473766
  -- The value at minus and plus infinity, and the slope there.
  local LIMITS = {
    celu = { { -1, INF }, { 0, 1 } },
    elu = { { -1, INF }, { 0, 1 } },
    hardsigmoid = { { 0, 1 }, { 0, 0 } },
    hardtanh = { { -1, 1 }, { 0, 0 } },
    logsigmoid = { { -INF, 0 }, { 1, 0 } },
    relu6 = { { 0, 6 }, { 0, 0 } },
    selu = { { SELU_FLOOR, INF }, { 0, SELU } },
    softsign = { { -1, 1 }, { 0, 0 } },
  }
  for name in ("gelu gelu_tanh hardswish mish silu softplus"):gmatch "%S+" do
    LIMITS[name] = { { 0, INF }, { 0, 1 } }
  end

  it("reach their limits at the infinities, and so do their slopes", function()
    for name, limits in pairs(LIMITS) do
      for _, dtype in ipairs { "float32", "float64" } do
        local x = wick.tensor({ -INF, INF }, { dtype = dtype })
        close(value_and_slope(nn[name] or gelu_tanh, x), limits, { rtol = 1e-7, atol = 0 })
      end
    end
  end)

  it("keep their relative precision in float32, in the tails and near zero", function()
    local tiny = 10 ^ wick.linspace(-30, 0, 2001)
    local x = wick.cat { wick.linspace(-80, 80, 20001), tiny, -tiny, wick.tensor { 3e38 } }
    for name in ("celu elu logsigmoid mish selu silu softplus softsign"):gmatch "%S+" do
      close(nn[name](x), nn[name](x:double()):float(), { rtol = 6e-7, atol = 0 })
      local slope = value_and_slope(nn[name], x:double())[2]:float()
      close(value_and_slope(nn[name], x)[2], slope, { rtol = 2e-6, atol = 2e-7 })
    end
  end)

  it("have no slope where hardsigmoid meets its limits", function()
    for _, dtype in ipairs { "float32", "float64" } do
      local x = wick.tensor({ -3, 3 }, { dtype = dtype })
      expect.equal(value_and_slope(nn.hardsigmoid, x), { { 0, 1 }, { 0, 0 } })
    end
  end)

  it("refuse bad arguments", function()
    local x = wick.ones(2, 3)
    raises(function() x:hardtanh(2, 1) end, "hardtanh: min_val must not be above max_val")
    raises(function() x:softshrink(-1) end, "softshrink: lambd must not be negative")
    raises(function() x:hardswish { scale = 0 } end, "scale must not be 0")
    raises(function() x:hardsigmoid(true) end, "hardsigmoid: ")
    raises(function() x:long():mish() end, "must be floating-point, got int64")
    raises(function() nn.glu(x) end, "glu: input must have an even size along dim")
    raises(function() nn.prelu(x, { 1, 2 }) end, "got shape [2] for an input of shape [2, 3]")
    raises(function() nn.prelu(x[1], x[1]) end, "got shape [3] for an input of shape [3]")
  end)
end)

describe("activation layers", function()
  -- The class, its arguments, and the function if that is not its name in lower case.
  local CASES = {
    { "CELU", { 0.5 } },
    { "ELU", { 0.5 } },
    { "GELU", { { approximate = "tanh" } } },
    { "GLU", { 1 } },
    { "Hardshrink", { 2 } },
    { "Hardsigmoid", {} },
    { "Hardswish", {} },
    { "Hardtanh", { -2, 3 } },
    { "LeakyReLU", { 0.3 }, "leaky_relu" },
    { "LogSigmoid", {} },
    { "LogSoftmax", { 1 }, "log_softmax" },
    { "Mish", {} },
    { "ReLU", {} },
    { "ReLU6", {} },
    { "SELU", {} },
    { "SiLU", {} },
    { "Sigmoid", {} },
    { "Softmax", { 1 } },
    { "Softmin", { 1 } },
    { "Softplus", { 2, 3 } },
    { "Softshrink", { 2 } },
    { "Softsign", {} },
    { "Tanh", {} },
    { "Tanhshrink", {} },
    { "Threshold", { 1, -2 } },
  }
  local unpack = table.unpack or unpack
  local x = wick.linspace(-7, 7, 8):view(2, 4)

  it("equal their functions, with their defaults too #activation_layers", function()
    for _, case in ipairs(CASES) do
      local class, fn = nn[case[1]], nn[case[3] or case[1]:lower()]
      local needs_arguments = case[1]:find "m[ai][xn]$" or case[1] == "Threshold"
      for _, args in ipairs { case[2], not needs_arguments and {} or nil } do
        local layer = class(unpack(args))
        local expected = value_and_slope(function(t) return fn(t, unpack(args)) end, x)
        expect.equal(value_and_slope(layer, x), expected)
        expect.equal(value_and_slope(wick.compile(layer), x), expected)
        if layer.inplace ~= nil then
          local copy = x:clone()
          layer.inplace = true
          assert(layer(copy) == copy)
          expect.equal(copy, expected[1])
        end
      end
    end
  end)

  it("learn slopes overall, by channel or by element #prelu", function()
    local input = wick.tensor { { { -1, -2 }, { -3, 4 } } }
    for _, case in ipairs {
      { 1, { -6 } },
      { 2, { -3, -3 } },
      { { 2, 2 }, { { -1, -2 }, { -3, 0 } } },
    } do
      local layer = nn.PReLU(case[1], 0.5)
      local y = wick.compile(layer)(input)
      expect.equal(y, { { { -0.5, -1 }, { -1.5, 4 } } })
      y:sum():backward()
      expect.equal(layer:parameters()[1].grad, case[2])
    end
    expect.equal(nn.PReLU():state_dict(), { weight = wick.tensor { 0.25 } })
  end)
end)
