local expect = require "tests.support.expect"
local profiles = require "tests.support.profiles"
local wick = require "wick"

local autograd, here = wick.autograd, profiles.here

local function stops(fn, ...)
  return expect.error(function() autograd.detect_anomaly(fn) end, ...)
end

describe("detecting anomalies", function()
  after_each(function() autograd.set_detect_anomaly(false) end)

  it("stops at the first op that makes a NaN, in any float dtype and layout", function()
    for _, dtype in ipairs { "float16", "bfloat16", "float32", "float64" } do
      local x = wick.tensor({ { 1, 2, -3 }, { 4, -5, 6 } }, { dtype = dtype }):t()
      local message = ("%s: sqrt: made a NaN at [2, 2] of %s [3, 2]"):format(here(1), dtype)
      stops(function() x:clone():sqrt():exp() end, message)
    end
    assert(not autograd.is_anomaly_enabled() and wick.tensor(-1):sqrt():isnan():item())
  end)

  it("names the node of a program that fusion would hide", function()
    local line = here(3)
    local fast = wick.compile(function(x)
      local y = x - 2
      y = y:log()
      return y:relu() + 1
    end)
    fast(wick.ones(3))
    assert(fast:stats().kernels == 1)
    stops(function() fast(wick.ones(3)) end, ("log (%s): made a NaN at [1]"):format(line))
  end)

  it("names the forward line of a gradient, eagerly and compiled", function()
    local x, line = wick.tensor({ 1, 0 }, { requires_grad = true }), here(2)
    local function loss()
      local root = x:sqrt()
      return (root * 0):sum()
    end
    local function step() loss():backward() end
    for _, fn in ipairs { step, wick.compile(step), function() wick.compile(loss)():backward() end } do
      stops(
        fn,
        "gradient of sqrt: made a NaN at [2]",
        ("the forward call was sqrt (%s)"):format(line)
      )
    end
  end)

  it("sees a NaN that adding gradients makes", function()
    local x = wick.zeros(1, { requires_grad = true })
    stops(
      function() (x:sqrt() - x:sqrt()):backward() end,
      "made a NaN at [1] of float32 [1] by adding gradients"
    )
  end)

  it("ends when a coroutine that is suspended in it is closed or collected", function()
    for _, finish in ipairs { coroutine.close or pending, function() end } do
      local held = { coroutine.create(autograd.detect_anomaly) }
      coroutine.resume(held[1], coroutine.yield)
      assert(autograd.is_anomaly_enabled())
      finish(held[1])
      assert(autograd.is_anomaly_enabled() == (finish ~= coroutine.close))
      held[1] = nil
      collectgarbage()
      assert(not autograd.is_anomaly_enabled())
    end
  end)

  it("sees writes in place, and optimizer steps", function()
    stops(function() wick.tensor({ 1, -1 }):log_() end, "log_: made a NaN at [2]")
    local weight = wick.nn.Parameter(wick.ones(2))
    weight.grad = wick.tensor { 1, math.huge }
    stops(
      function() wick.optim.Adam({ weight }):step() end,
      "made a NaN",
      "it was given an infinity"
    )
  end)

  it("raises no alarm in optimizers that meet zeros", function()
    for _, name in ipairs { "FTML", "FTRL", "LAMB", "LARS", "RAdam" } do
      for _, lr in ipairs { 0, 0.1 } do
        local weight = wick.nn.Parameter(wick.zeros(2))
        local opt = wick.optim[name]({ weight }, { lr = lr })
        weight.grad = wick.zeros(2)
        autograd.detect_anomaly(opt.step, opt)
        expect.equal(weight:detach(), wick.zeros(2))
      end
    end
  end)

  it("stops at an infinity only when asked to", function()
    local x = wick.tensor { 1, 100 }
    autograd.set_detect_anomaly(true)
    expect.error(function() return x:exp() - x:exp() end, "sub: made a NaN", "check_inf finds")
    autograd.set_detect_anomaly(true, { check_inf = true })
    expect.error(
      function() return x:exp() - x:exp() end,
      "exp: made an infinity at [2] of float32 [2]"
    )
  end)

  it("warns once of a NaN that came with the data", function()
    local x = wick.tensor { 1, 0 / 0 }
    local warnings = profiles.warnings(function()
      autograd.detect_anomaly(
        function() expect.equal(x:view(2, 1):exp():sin():nan_to_num():isnan():any():item(), false) end
      )
    end)
    assert(#warnings == 1 and warnings[1].text:find "exp: passes on a NaN at %[2, 1%]")
  end)

  it("takes memory that was never set for no NaN", function()
    for _ = 1, 3 do
      wick.full({ 64 }, 0 / 0):free()
    end
    local warnings = profiles.warnings(function()
      autograd.detect_anomaly(function()
        local x = wick.empty(64)
        x[{ { 1, 32 } }], x[{ { 33, 64 } }] = 1, 2
        assert(x:sum():item() == 96)
      end)
    end)
    assert(#warnings == 0)
  end)

  it("refuses wrong arguments", function()
    expect.error(function() autograd.set_detect_anomaly(1) end, "mode must be true or false")
    expect.error(
      wick.compile(function() autograd.detect_anomaly(print) end),
      "a trace has no values"
    )
    expect.error(function() autograd.detect_anomaly(true) end, "must be a function")
  end)
end)
