local expect = require "tests.support.expect"
local wick = require "wick"

require("tests.support.samples").describe(
  "compare",
  { isclose = "#more_elementwise", bitwise_not = "#more_elementwise" }
)

describe("comparing whole tensors", function()
  it("gives 0-d tensors in a program #equal_allclose", function()
    local function both(x, y) return x:equal(y), x:allclose(y[1], { atol = 1 }) end
    local program = wick.static.trace(both, { wick.spec("x", { "m" }), wick.spec("y", { "n" }) })
    local yes, no = wick.tensor(true), wick.tensor(false)
    expect.equal({ program(wick.ones(2), wick.ones(2)) }, { yes, yes })
    expect.equal({ program(wick.ones(2), wick.ones(1)) }, { no, yes })
    expect.equal({ program(wick.ones(2), -wick.ones(2)) }, { no, no })
    local function with_nan(x) return x:equal(x), x:allclose(x), x:allclose(x, { equal_nan = true }) end
    expect.equal({ wick.compile(with_nan)(wick.tensor { 1, 0 / 0 }) }, { no, no, yes })
  end)

  it("gives Lua booleans #equal_allclose", function()
    local x, nan = wick.tensor { 1, 2 }, wick.tensor { 0 / 0 }
    assert(wick.equal(x, x:long()))
    assert(wick.zeros(0):equal(wick.ones(0)))
    assert(x:equal { 1, 3 } == false)
    assert(x:equal(x:unsqueeze(1)) == false)
    assert(nan:equal(nan) == false)
    assert(x:allclose(x + 1e-6))
    assert(x:allclose(x + 1e-3) == false)
    assert(wick.allclose(x, 1.5, { atol = 0.5 }))
    assert(nan:allclose(nan) == false)
    assert(nan:allclose(nan, { equal_nan = true }))
  end)

  it("refuses negative tolerances and the complement of floats", function()
    local x = wick.ones(2)
    expect.error(function() x:allclose(x, -1) end, "allclose: rtol and atol must not be")
    expect.error(function() x:bitwise_not() end, "must be integer or bool")
  end)
end)
