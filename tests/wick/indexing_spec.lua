local expect = require "tests.support.expect"
local wick = require "wick"

local equal, raises = expect.equal, expect.error

describe("indexing", function()
  local x
  before_each(function() x = wick.arange(1, 13):float():reshape(3, 4) end)

  local function ids(list) return wick.tensor(list, { dtype = "int64" }) end

  it("selects with numbers, and always gives a tensor", function()
    equal({ x[2], x[-1], x[2.0] }, { { 5, 6, 7, 8 }, { 9, 10, 11, 12 }, { 5, 6, 7, 8 } })
    equal({ x[{ 2, 3 }], x[2][3] }, { wick.tensor(7), wick.tensor(7) })
    equal(x[{ {}, -2 }], { 3, 7, 11 })
    equal(x[{}], x)
  end)

  it("takes ranges that include their last position", function()
    equal(x[{ -1, { 2, 3 } }], { 10, 11 })
    equal(x[{ { -2, -1 }, { 1, -1, step = 2 } }], { { 5, 7 }, { 9, 11 } })
    equal(x[{ 1, { step = 3 } }], { 1, 4 })
    equal(x[{ { 2, 2 }, 1 }], { 5 })
    equal(x[{ 1, { ids(2), ids { 3 } } }], { 2, 3 })
  end)

  it("clamps a last position past the end", function()
    for _, last in ipairs { 5, 2 ^ 62, math.huge } do
      equal(x[{ 1, { 3, last } }], { 3, 4 })
    end
  end)

  it("gives an empty range for {i, i - 1}, and refuses one further reversed", function()
    for i = 1, 4 do
      equal(x[{ { i, i - 1 } }].shape, { 0, 4 })
    end
    raises(function() return x[{ { 3, 1 } }] end, "from 3 to 1 is reversed")
    raises(function() return x[{ { 5, 9 } }] end, "start 5 is out of range")
    raises(function() return x[{ { 1, 3, step = 0 } }] end, "step must not be 0")
    raises(function() return x[{ { 1, 3, step = -1 } }] end, "rises", "step is negative")
  end)

  it("refuses positions that are not there", function()
    raises(function() return x[0] end, "index: ", "positions start at 1")
    raises(function() return x[{ { 0, 2 } }] end, "positions start at 1")
    raises(function() return x[4] end, "index 4 is out of range; expected 1 to 3")
    raises(function() return x[-4] end, "out of range")
    raises(function() return x[1.5] end, "whole number")
    raises(function() return x[{ 1, 1, 1 }] end, "takes 3 dims", "[3, 4]")
    raises(function() return x[{ 1, 1, 1, 1, 1, 1, 1, 1, 1, 1 }] end, "takes 10 dims")
    raises(function() return wick.zeros(0)[1] end, "nothing to pick from")
    raises(function() return wick.tensor(1)[1] end, "shape []")
  end)

  it("explains the usual mistakes", function()
    raises(function() return x[{ {}, { 1, 2, 4 } }] end, "index_select")
    raises(function() return x[{ { 2 } }] end, "index_select")
    raises(function() return x[x[1][1] == 1] end, "Lua boolean", "eq")
    raises(function() return wick.where(x == 1, x, 0) end, "Lua boolean", "eq")
    raises(function() return x[{ { 1, 2, stride = 2 } }] end, "it takes step")
    raises(function() return x[{ 1, step = 2 }] end, '"step"')
    raises(function() return x[{ nil, 2 }] end, "hole")
    raises(function() return x[{ "1" }] end, "got string")
    raises(function() return x[nil] end, "got nil")
  end)

  it("gives views for numbers and ranges", function()
    x[1]:zero_()
    x[{ { 2, 3 }, { 1, 4, step = 3 } }]:neg_()
    equal(x, { { 0, 0, 0, 0 }, { -5, 6, 7, -8 }, { -9, 10, 11, -12 } })
  end)

  it("assigns numbers, tables and broadcast tensors", function()
    x[{ { 2, 3 }, 4 }] = -1
    x[1] = { 4, 3, 2, 1 }
    x[{ { 2, 3 }, { 1, 2 } }] = ids { 20, 30 }
    x[{ 3, 3 }] = true
    x[{ { 2, 1 } }] = 99
    equal(x, { { 4, 3, 2, 1 }, { 20, 30, 7, -1 }, { 20, 30, 1, -1 } })
    raises(function() x[1] = { 1, 2 } end, "cannot broadcast [2] to [4]")
    raises(function() x[1] = "1" end, "string")
    raises(function() x[1] = nil end, "nil")
  end)

  it("picks with integer tensors and masks with bool ones, into a copy", function()
    equal(x[ids { 3, 1 }], { { 9, 10, 11, 12 }, { 1, 2, 3, 4 } })
    equal(x[{ { 2, 3 }, ids { -1, 1 } }], { { 8, 5 }, { 12, 9 } })
    equal(x[{ ids { 1, 3 }, ids { 2, 4 } }], { 2, 12 })
    equal(x[x:gt(10)]:add_(1), { 12, 13 })
    equal(x[{ 3, wick.tensor { true, false, false, true } }], { 9, 12 })
    raises(function() return x[ids { 0 }] end, "positions start at 1")
    raises(function() return x[wick.tensor { 1 }] end, "float32")
  end)

  it("assigns through picks and masks", function()
    x[x:gt(6)] = 0
    x[{ ids { 3, 1 }, 1 }] = { -3, -1 }
    equal(x, { { -1, 2, 3, 4 }, { 5, 6, 0, 0 }, { -3, 0, 0, 0 } })
  end)
end)
