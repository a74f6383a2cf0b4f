local expect = require "tests.support.expect"
local wick = require "wick"

require("tests.support.samples").describe("subscripts", {
  arange = "#arange",
  assignment = "#index_assignment",
  eye = "#eye",
  operators = "#operator_overloads",
  picks = "#advanced_indexing",
  ranges = "#basic_indexing",
  spaced = "#linspace_logspace",
})

local equal, raises = expect.equal, expect.error

describe("a negative step", function()
  it("gives a copy", function()
    local x = wick.arange(3)
    x[{ { step = -1 } }]:zero_()
    equal(x, { 0, 1, 2 })
  end)

  it("may be a tensor whose sign changes between runs", function()
    local function mark(x, step)
      x = x:clone()
      x[{ { step = step } }] = { 7, 8 }
      return x, x[{ { step = -step } }]
    end
    local specs = { wick.spec("x", { "n" }), wick.spec("step", {}, "int64") }
    local program = wick.static.trace(mark, specs)
    local step = wick.tensor(2, { dtype = "int64" })
    equal({ program(wick.zeros(4), step) }, { { 7, 0, 8, 0 }, { 0, 0 } })
    equal({ program(wick.zeros(3), -step) }, { { 8, 0, 7 }, { 8, 7 } })
  end)

  it("checks its bounds", function()
    local x = wick.arange(3)
    raises(function() x:slice(1, 3, 0, -1) end, "positions start at 1")
    raises(function() x:slice(1, 4, 1, -1) end, "start 4 is out of range")
    equal(x:slice(1, -1, 1, -2 ^ 59), { 2 })
  end)
end)

describe("spaced values", function()
  it("span more than the largest float", function()
    equal(wick.linspace(-1e308, 1e308, 3, { dtype = "float64" }), { -1e308, 0, 1e308 })
    equal(wick.linspace(-1e308, 1e308, 2, { dtype = "float64" }), { -1e308, 1e308 })
  end)

  it("refuse impossible counts", function()
    raises(function() wick.arange(2, { repeats = 0 }) end, "repeats must be positive")
    raises(function() wick.arange(2 ^ 40, { repeats = 2 ^ 40 }) end, "arange: ")
    raises(function() wick.eye(2, { batch_shape = { -1 } }) end, "negative")
    raises(function() wick.logspace(0, 1, -1) end, "negative")
  end)
end)
