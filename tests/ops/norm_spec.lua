local close = require("wick.testing").assert_close
local refused = require("tests.support.files").refused
local wick = require "wick"

require("tests.support.samples").describe "norm"

local nn = wick.nn
local LEAF = { requires_grad = true }

local function same(actual, expected) close(actual, expected, { rtol = 0, atol = 0 }) end

--- Quick for large tensors that are close.
local function near(actual, expected, rtol, atol)
  if not wick.allclose(actual, expected, rtol, atol) then
    close(actual, expected, { rtol = rtol, atol = atol })
  end
end

local function standardised(x, dims)
  local deviations = x:double() - x:double():mean(dims, true)
  return deviations / (deviations:square():mean(dims, true) + 1e-5):sqrt()
end

--- Compares a float32 result and its gradients with those of a formula in float64.
local function matches(actual, expected, leaves)
  local seed = wick.randn(actual.shape)
  near(actual, expected:float(), 1e-6, 1e-5)
  local found = wick.grad((actual * seed):sum(), leaves)
  for i, grad in ipairs(wick.grad((expected * seed):sum(), leaves)) do
    near(found[i], grad, 0, 2e-6 * grad:abs():max():item())
  end
end

describe("normalisation", function()
  local threads = wick.get_num_threads()
  before_each(function()
    wick.manual_seed(1)
    wick.set_num_threads(3)
  end)
  after_each(function() wick.set_num_threads(threads) end)

  for _, shape in ipairs { { 130, 803, 1, 1 }, { 3, 7, 71, 73 }, { 9, 301, 7, 7 } } do
    it("of a batch of " .. table.concat(shape, " by ") .. " matches the definition", function()
      local x, channels = wick.randn(shape, LEAF), shape[2]
      local weight, bias = wick.randn(channels, LEAF), wick.randn(channels, LEAF)
      local mean, var = wick.randn(channels), wick.rand(channels) + 1
      local function column(t) return t:double():view(-1, 1, 1) end
      for _, format in ipairs { "contiguous", "channels_last" } do
        local layout = { memory_format = format }
        local y = nn.batch_norm(x:contiguous(layout), nil, nil, weight, bias, true)
        assert(y:is_contiguous(layout))
        matches(
          y,
          standardised(x, { 1, 3, 4 }) * column(weight) + column(bias),
          { x, weight, bias }
        )
        matches(
          nn.batch_norm(x:contiguous(layout), mean, var, weight, bias),
          (x - column(mean)) / (column(var) + 1e-5):sqrt() * column(weight) + column(bias),
          { x, weight, bias }
        )
      end
    end)
  end

  it("of many long rows matches the definition", function()
    local x = wick.randn({ 41, 5003 }, LEAF)
    local weight, bias = wick.randn(5003, LEAF), wick.randn(5003, LEAF)
    local y = nn.layer_norm(x, 5003, weight, bias)
    matches(y, standardised(x, 2) * weight + bias, { x, weight, bias })
  end)

  it("does not cancel beside a large offset", function()
    local x = (wick.randn(4, 100) + 40000):requires_grad_()
    matches(nn.layer_norm(x, { 100 }), standardised(x, 2), { x })
    local steps = wick.tensor { 40000, 40001, 40002, 40003 }
    for _, shape in ipairs { { 4, 1 }, { 1, 1, 4 } } do
      local y = nn.batch_norm(steps:view(shape), nil, nil, { training = true })
      close(y:view(4), standardised(steps, 1):float())
    end
  end)

  it("gives exactly zero for equal elements", function()
    local x = wick.full({ 3, 2, 1001 }, 1234.567)
    assert(not nn.layer_norm(x, { 1001 }):any():item())
    assert(not nn.batch_norm(x, nil, nil, { training = true }):any():item())
  end)

  it("moves float32 running moments for a 16-bit input, off the tape", function()
    local x = wick.tensor({ { -1000 }, { 3000 } }, { dtype = "float16", requires_grad = true })
    local mean, var = wick.zeros(1), wick.ones(1)
    local y = nn.batch_norm(x, mean, var, { training = true, momentum = 1 })
    close(y, wick.tensor({ { -1 }, { 1 } }, { dtype = "float16" }))
    same({ mean:item(), var:item() }, { 1000, 8e6 })
    assert(not mean.requires_grad and not var.requires_grad)
  end)

  it("moves captured running moments on each run of a program", function()
    local mean, var = wick.zeros(1), wick.ones(1)
    local program = wick.static.trace(function(x)
      nn.batch_norm(x, mean, var, { training = true, momentum = 0.5 })
      return x + 1
    end, { wick.spec("x", { "batch", 1 }) })
    same({ mean:item(), var:item() }, { 0, 1 })
    program(wick.tensor { { 1 }, { 3 } })
    same({ mean:item(), var:item() }, { 1, 1.5 })
    program(wick.tensor { { 2 }, { 4 }, { 6 } })
    close({ mean:item(), var:item() }, { 2.5, 2.75 }, { rtol = 1e-6, atol = 0 })
  end)

  it("refuses bad arguments, and leaves the running moments alone", function()
    local x, mean, var, wrong = wick.ones(2, 3), wick.zeros(3), wick.ones(3), wick.ones(2)
    local batch_norm, layer_norm = nn.batch_norm, nn.layer_norm
    refused({ "batch_norm: ", "[batch, channels, ...], got [3]" }, batch_norm, var, mean, var)
    refused({ "running_mean must be given unless training" }, batch_norm, x)
    refused({ "must be given together" }, batch_norm, x, mean, nil, { training = true })
    refused({ "running_var must have shape [3], got [2]" }, batch_norm, x, mean, wrong)
    refused({ "running_mean must be floating-point" }, batch_norm, x, mean:long(), var)
    refused({ "running_var cannot have a gradient" }, batch_norm, x, mean, wick.ones(3, LEAF))
    refused({ "bias must have shape [3], got [2]" }, batch_norm, x, mean, var, var, wrong, true)
    refused(
      { "more than one value", "[1, 3]" },
      batch_norm,
      x:narrow(1, 1, 1),
      mean,
      var,
      nil,
      nil,
      true
    )
    refused({ "eps must not be negative" }, batch_norm, x, mean, var, { training = true, eps = -1 })
    same(mean:totable(), { 0, 0, 0 })

    refused({ "layer_norm: ", "[2, 3], must end in normalized_shape, [2]" }, layer_norm, x, { 2 })
    refused({ "must end in normalized_shape" }, layer_norm, x, { 1, 2, 3 })
    refused({ "normalized_shape must not be empty" }, layer_norm, x, {})
    refused({ "weight must have shape [3], got [2]" }, layer_norm, x, { 3 }, wrong)
    refused({ "bias must have shape [2, 3], got [3]" }, layer_norm, x, { 2, 3 }, x, var)
    refused({ "input must be floating-point" }, layer_norm, x:long(), { 3 })
  end)
end)
