local testing = require "wick.testing"
local expect = require "tests.support.expect"
local wick = require "wick"

local close, raises = testing.assert_close, expect.error

describe("assert_close", function()
  it("allows PyTorch's tolerance for the dtype #test_assertions", function()
    close(wick.tensor { 100.0001 }, wick.tensor { 100 })
    raises(function() close(wick.tensor { 100.001 }, wick.tensor { 100 }) end, "assert_close: ")
    raises(function() close(wick.tensor({ 100.0001 }):double(), { 100 }) end, "differ")
    raises(function() close(wick.tensor({ 1e7 + 1 }):long(), { 1e7 }) end, "off by 1, allowed 0")
    close(wick.tensor { 105 }, { 100 }, { rtol = 0.04, atol = 1 })
    raises(function() close(wick.tensor { 105 }, { 100 }, { rtol = 0.04, atol = 0.9 }) end)
  end)

  it("says where the worst element is, and how far off", function()
    raises(
      function() close(wick.tensor { { 1, 2.5 }, { 7, 4 } }, { { 1, 2 }, { 3, 4 } }, { msg = "h" }) end,
      "testing_spec.lua:",
      ("h: 2 of 4 elements differ; the worst is at [2, 1]: got %s, expected 3 (off by 4,"):format(
        jit and "7" or "7.0"
      )
    )
  end)

  it("compares dtypes and shapes, without broadcasting", function()
    local x = wick.ones(2)
    raises(function() close(x, x:double()) end, "the dtype is float32, expected float64")
    close(x, x:double(), { check_dtype = false })
    raises(function() close(x, 1) end, "the shape is [2], expected []")
    raises(function() close(x, { 1, { 1 } }) end, "expected a table")
    raises(function() close(x, nil) end, "expected nil")
  end)

  it("lets no NaN or infinity through", function()
    local nan, inf = wick.tensor(0 / 0), wick.tensor(math.huge)
    close(inf, inf)
    close(nan, nan, { equal_nan = true })
    raises(function() close(nan, nan) end, "got nan")
    for _, pair in ipairs { { nan, 0 }, { 0, nan }, { inf, -inf }, { 1e38, inf }, { inf, 1e38 } } do
      raises(function() close(pair[1], pair[2], { rtol = 1e9, equal_nan = true }) end, "off by inf")
    end
  end)

  it("looks into tables", function()
    close({ w = { wick.ones(1), "relu" }, n = 2 }, { w = { { 1 }, "relu" }, n = 2 })
    raises(function() close({ w = { 1, 2 } }, { w = { 1, 3 } }) end, "item w: item 2: got 2")
    raises(function() close({ 1, 2 }, { 1 }) end, "item 2: got 2, expected nil")
    raises(function() close({}, { a = true }) end, "item a: got nil")
    local loop = {}
    loop[1] = loop
    raises(function() close(loop, loop) end, "contain themselves")
  end)

  it("checks its options", function()
    raises(function() close(1, 1, { tol = 1 }) end, "unknown option")
    raises(function() close(1, 2, { atol = 0 / 0 }) end, "atol must be a number")
    raises(function() close(1, 1, 1e-3) end, "options must be a table")
  end)
end)

-- The value of x^3, with a derivative that goes wrong at the given order.
local function cube_wrong_at(order)
  return function(x)
    local frozen = x:detach()
    local total, step = frozen ^ 3, x - frozen
    if order > 1 then total = total + 3 * frozen ^ 2 * step end
    if order > 2 then total = total + 3 * frozen * step * step end
    return total + 0 * x
  end
end

describe("gradcheck", function()
  local x = wick.tensor { { 0.5, -1 }, { 2, 1.5 } }

  it("passes right derivatives, and leaves the inputs alone", function()
    local function fn(a, list, k) return { a:mul_(list[1]):sin(), a:gt(0) }, list[1] ^ k end
    assert(testing.gradcheck(fn, { x, { x[1] }, 3 }, { order = 2 }))
    assert(testing.gradcheck(wick.tanh, x, { order = 4, fast_mode = true }))
    assert(wick.no_grad(testing.gradcheck, wick.exp, x))
    expect.equal({ x, x.requires_grad }, { { { 0.5, -1 }, { 2, 1.5 } }, false })
  end)

  for _, fast_mode in ipairs { false, true } do
    it("finds a fault at any order" .. (fast_mode and " in fast mode" or ""), function()
      for order = 1, 2 do
        local options = { order = 2, fast_mode = fast_mode }
        raises(
          function() testing.gradcheck(cube_wrong_at(order), x, options) end,
          "derivative " .. order
        )
      end
    end)
  end

  it("names the worst element #test_assertions", function()
    local text = "result 1 at [2, 1] by input 1 at [2, 1]: autograd gives 0, differences give 12"
    raises(function() testing.gradcheck(cube_wrong_at(1), x) end, text)
  end)

  it("varies only the inputs that require gradients, if any does", function()
    local function fn(a, b) return a * b:detach() end
    assert(testing.gradcheck(fn, { x:clone():requires_grad_(), x }))
    raises(function() testing.gradcheck(fn, { x, x }) end, "by input 2")
  end)

  it("does not pass with nothing to check, or on NaN", function()
    raises(function() testing.gradcheck(wick.neg, x:long()) end, "no input is a float")
    raises(function() testing.gradcheck(wick.isnan, x) end, "no result is a float")
    raises(function() testing.gradcheck(wick.sqrt, x) end, "nan")
    raises(function() testing.gradcheck(wick.neg, x, { order = 0 }) end, "order must be")
  end)
end)

describe("check", function()
  local inputs = { { wick.tensor { 1, 2 }, 2 }, { wick.tensor { { 3 }, { 4 }, { 5 } }, 2 } }
  local function check(fn, options)
    options.inputs = options.inputs or inputs
    testing.check(fn, options)
  end

  it("takes a reference or expected results #test_assertions", function()
    check(wick.mul, { reference = function(x) return x + x end, grad = 2 })
    check(wick.mul, { expected = { { { 2, 4 } }, { { { 6 }, { 8 }, { 10 } } } } })
    check(function(x, k) return x * k, { sum = x:sum() } end, {})
  end)

  it("reports a wrong value, dtype or derivative with its mode and inputs", function()
    local expected = { { { 2, 4 } }, { { { 6 }, { 9 }, { 10 } } } }
    raises(
      function() check(wick.mul, { expected = expected }) end,
      "eager, inputs 2: result 1",
      "[2, 1]"
    )
    raises(function()
      check(wick.add, { reference = function(x) return x:double() end })
    end, "dtype")
    raises(function() check(cube_wrong_at(2), { grad = 2 }) end, "inputs 1: derivative 2")
  end)

  it("reports a changed input, unless the function works in place", function()
    local own = { { wick.tensor { 1, 2 }, 2 } }
    check(wick.mul_, { inputs = own, reference = wick.mul, inplace = true })
    raises(function() check(wick.mul_, { inputs = own }) end, "an input was changed: argument 1")
  end)

  it("reports state that is kept between calls", function()
    local calls = 0
    local function drifts(x)
      calls = calls + 1
      return calls > 2 and x + 1 or x
    end
    raises(function()
      check(drifts, { reference = function(x) return x end })
    end, "inputs 1 again")
  end)

  it("reports a leak, but not what is made once", function()
    local kept = {}
    local function leaks(x)
      kept[#kept + 1] = wick.empty(100)
      return -x
    end
    raises(function() check(leaks, {}) end, "eager", "bytes leaked")
    local function caches(x)
      kept.once = kept.once or wick.ones(1)
      return x * kept.once
    end
    check(caches, { reference = function(x) return x end })
  end)

  it("reports a function that is only wrong when compiled #test_assertions", function()
    local core = require "wick.core"
    local function two_faced(x) return core.is_tracing() and x + 1 or x + 0 end
    local line = require("tests.support.profiles").here(-1)
    local node = ("first node that differs is add_1 (%s)"):format(line)
    raises(function() check(two_faced, {}) end, "compiled, inputs 1: result 1", node)
    raises(function()
      check(function(x) return x * x:sum():item() end, {})
    end, "compiled", "raised")
  end)

  it("checks its options", function()
    raises(function() check(wick.neg, { inputs = { wick.ones(1) } }) end, "a list of lists")
    raises(function() check(wick.mul, { expected = { { 1 } } }) end, "2 inputs but 1 expected")
    raises(function() check(wick.mul, { expected = {}, reference = print }) end, "not both")
    raises(function() check(wick.mul, { grads = 1 }) end, 'did you mean "grad"')
  end)
end)

describe("checks of modules", function()
  it("say that derivatives need float64", function()
    local lin, x = wick.nn.Linear(3, 2), wick.randn(2, 3)
    local hint = "derivatives are checked in float64, so convert the module"
    raises(function() testing.check(lin, { inputs = { { x } }, grad = 1 }) end, hint)
    raises(function() testing.gradcheck(lin, { x }) end, hint)
    testing.check(lin:to "float64", { inputs = { { x:to "float64" } }, grad = 1 })
  end)

  it("repeat random draws, and then let the sequence go on", function()
    local inputs, dropout = { { wick.ones(20) }, { wick.ones(3, 4) } }, wick.nn.Dropout()
    wick.manual_seed(5)
    testing.check(dropout, { inputs = inputs })
    local following = wick.rand(4)
    wick.manual_seed(5)
    dropout(inputs[1][1])
    dropout(inputs[2][1])
    expect.equal({ following, wick.initial_seed() }, { wick.rand(4), 5 })
    testing.check(dropout, { inputs = inputs, grad = 2 })
    testing.check(function(x) return x:uniform_() end, { inputs = inputs, inplace = true })
  end)
end)
