local expect = require "tests.support.expect"
local wick = require "wick"

require("tests.support.samples").describe "create"

local equal, raises = expect.equal, expect.error

describe("creation", function()
  it("gives unset tensors their shape, dtype and strides", function()
    local x = wick.empty(2, 3, { dtype = "int16", device = "cpu" })
    equal({ x.shape, x.dtype, x:stride() }, { { 2, 3 }, "int16", { 3, 1 } })
    equal(wick.empty_like(x:t()):stride(), { 1, 3 })
    equal(wick.empty_like(x:t(), { memory_format = "contiguous" }):stride(), { 2, 1 })
    equal(wick.zeros_like(x[1]:expand(4, 3)):stride(), { 3, 1 })
  end)

  it("makes leaves on request", function()
    local options = { requires_grad = true }
    for _, x in ipairs { wick.ones(2, options), wick.eye(2, options), wick.full({ 2 }, 1, options) } do
      assert(x.requires_grad and x.is_leaf)
    end
  end)

  it("refuses impossible sizes and strides", function()
    raises(function() wick.zeros() end, "argument size is missing")
    raises(function() wick.eye(-1) end, "negative")
    raises(function() wick.linspace(0, 1, -1) end, "negative")
    raises(
      function() wick.empty_strided({ 2 }, { 1, 1 }) end,
      "size has 1 numbers but stride has 2"
    )
    raises(function() wick.empty_strided({ 2 }, { -1 }) end, "negative")
    raises(function() wick.empty_strided({ 2 ^ 30 }, { 2 ^ 40 }) end, "too many")
  end)

  it("refuses values that do not fit", function()
    raises(function() wick.full({ 2 }, 128, { dtype = "int8" }) end, "128 does not fit in int8")
    raises(function() wick.full({ 2 }, 0 / 0, { dtype = "int64" }) end, "does not fit")
    raises(function() wick.full({ 2 }, { 1, 2 }) end, "one number")
    raises(function() wick.arange(257, { dtype = "uint8" }) end, "256 does not fit in uint8")
    raises(
      function() wick.linspace(0, 300, 3, { dtype = "uint8" }) end,
      "300 does not fit in uint8"
    )
  end)

  it("refuses ranges that never end", function()
    raises(function() wick.arange() end, "stop is missing")
    raises(function() wick.arange(0, 1, 0) end, "step must not be 0")
    raises(function() wick.arange(3, 1) end, "leads away")
    raises(function() wick.arange(math.huge) end, "finite")
    raises(function() wick.arange(0 / 0) end, "NaN")
    raises(function() wick.arange(0, 1, 1e-300) end, "too many")
    raises(function() wick.linspace(0, math.huge, 3) end, "finite")
  end)

  it("gives linspace its exact ends", function()
    local x = wick.linspace(0.1, 0.7, 1001, { dtype = "float64" })
    equal({ x:get(1), x:get(-1) }, { 0.1, 0.7 })
  end)
end)
