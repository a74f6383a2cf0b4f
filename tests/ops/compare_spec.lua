local wick = require "wick"

require("tests.support.samples").describe "compare"

describe("comparing whole tensors", function()
  it("gives Lua booleans", function()
    local x, nan = wick.tensor { 1, 2 }, wick.tensor { 0 / 0 }
    assert.is_true(wick.equal(x, x:long()))
    assert.is_true(wick.zeros(0):equal(wick.ones(0)))
    assert.is_false(x:equal { 1, 3 })
    assert.is_false(x:equal(x:unsqueeze(1)))
    assert.is_false(nan:equal(nan))
    assert.is_true(x:allclose(x + 1e-6))
    assert.is_false(x:allclose(x + 1e-3))
    assert.is_true(wick.allclose(x, 1.5, { atol = 0.5 }))
    assert.is_false(nan:allclose(nan))
    assert.is_true(nan:allclose(nan, { equal_nan = true }))
  end)

  it("refuses negative tolerances and the complement of floats", function()
    local x = wick.ones(2)
    assert.error_matches(function() x:allclose(x, -1) end, "allclose: rtol and atol must not be")
    assert.error_matches(function() x:bitwise_not() end, "must be integer or bool")
  end)
end)
