local expect = require "tests.support.expect"
local wick = require "wick"

local equal, raises = expect.equal, expect.error

describe("arguments", function()
  local x
  before_each(function() x = wick.tensor { { 1, 9, 3 }, { 7, 5, 6 } } end)

  it("go by position or by name", function()
    local sums = { { 13 }, { 18 } }
    equal(x:sum(2, true), sums)
    equal(x:sum(2, { keepdim = true }), sums)
    equal(x:sum { dim = 2, keepdim = true }, sums)
    equal(wick.sum { input = x, dim = -1, keepdim = true }, sums)
    equal(x:size { dim = 2 }, 3)
    equal(x[1]:where { condition = { true, false, true }, other = 0 }, { 1, 0, 3 })
  end)

  it("take their defaults when nil, and ignore empty options", function()
    equal(x:sum(nil, true), { { 31 } })
    equal(x:sum(nil, nil, nil), 31)
    equal(x:clamp(nil, 4), { { 1, 4, 3 }, { 4, 4, 4 } })
    equal(x:neg {}, -x)
    equal(wick.zeros(2, {}), { 0, 0 })
  end)

  it("offer the nearest name for an unknown one", function()
    raises(function() x:sum { keepdims = true } end, 'sum: unknown option "keepdims"', '"keepdim"?')
    raises(function() wick.zeros(2, { dtpye = "int8" }) end, 'did you mean "dtype"')
    raises(function() wick.tensor(1, { require_grad = true }) end, 'did you mean "requires_grad"')
    raises(function() x:sum { [("k"):rep(5000)] = 1 } end, "unknown option")
  end)

  it("may not be missing, doubled or too many", function()
    raises(function() x:transpose(1) end, "transpose: argument dim1 is missing")
    raises(function() wick.tensor(nil, {}) end, "tensor: argument data is missing")
    raises(function() x:sum(1, { dim = 2 }) end, "dim is given twice")
    raises(function() x:add(1, 2) end, "at most 2 arguments by position, got 3")
    raises(function() wick.tensor({ 1 }, "int64") end, "at most 1 arguments by position")
  end)

  it("are refused by name when of the wrong kind", function()
    raises(function() x:add "1" end, "add: other must be a tensor, got a string")
    raises(function() x:add(print) end, "other cannot be a function")
    raises(function() x:add(io.stdout) end, "other cannot be a userdata")
    raises(function() x:sum(1, 1) end, "keepdim must be true or false, got an integer")
    raises(function() x:transpose({ 1 }, 2) end, "dim0 cannot be a table")
    raises(function() x:div(2, { rounding_mode = "up" }) end, '"trunc" or "floor", got "up"')
    raises(function() x:to "float" end, 'unknown dtype "float"', "float32")
    raises(function() wick.ones(1, { device = "tpu" }) end, 'device "tpu" is not available')
    raises(function() wick.ones(1, { requires_grad = 1 }) end, "true or false")
    raises(function() x.item() end, "called with a colon")
  end)

  it("count positions from 1, or back from -1", function()
    equal(x:sum(1), { 8, 14, 9 })
    equal(x:sum(-1), { 13, 18 })
    raises(function() x:sum(0) end, "positions start at 1", "add 1")
    raises(function() x:size(0) end, "positions start at 1")
    raises(function() x:sum(3) end, "dim 3 is out of range; expected 1 to 2, or -1 to -2")
    raises(function() x:sum(-3) end, "dim -3 is out of range")
    raises(function() x:sum { 2, -1 } end, "dim 2 is given twice")
    raises(function() x:sum(-2 ^ 63) end, "dim")
  end)

  it("give a shape as a list or spread, in whole numbers", function()
    equal(x:reshape(3, -1).shape, { 3, 2 })
    equal(x:reshape({ 6 / 2, 2.0 }).shape, { 3, 2 })
    equal(wick.zeros(x.shape).shape, { 2, 3 })
    equal(wick.zeros({}).shape, {})
    raises(function() x:reshape(1.5, 4) end, "whole number, got 1.5")
    raises(function() wick.zeros(0 / 0) end, "whole number")
    raises(function() wick.zeros(math.huge) end, "whole number")
    raises(function() wick.zeros(2, 3, "int8") end, "item 3 of size must be an integer")
  end)

  it("may not be a list with a hole or with names", function()
    raises(function() wick.zeros { 2, nil, 3 } end, "hole")
    raises(function() wick.zeros { [2] = 3 } end, "hole")
    raises(function() wick.zeros(2, nil, 3) end, "item 2")
    raises(function() wick.zeros { 2, 3, dtype = "int8" } end, "options go in a table of their own")
    raises(function() x:sum(1, { true, keepdim = true }) end, "keepdim cannot be a table")
  end)

  it("may be longer lists than any tensor has dims", function()
    local ones = {}
    for i = 1, 1000 do
      ones[i] = 1
    end
    for _, name in ipairs { "reshape", "view", "permute", "expand", "sum_to_size", "sum", "squeeze" } do
      raises(function() x[name](x, ones) end, name .. ": ")
    end
    raises(function() wick.zeros(ones) end, "at most 8 dims, got 1000")
  end)

  it("may be numbers or tables where a tensor is due", function()
    equal(wick.add({ 1, 2 }, { { 10 }, { 20 } }), wick.tensor { { 11, 12 }, { 21, 22 } })
    equal(wick.sqrt(4), wick.tensor(2))
    equal(wick.where({ true, false }, 1.5, { 7, 8 }), { 1.5, 8 })
  end)

  it("keep a table's digits beside a float64 or int64 tensor, on either side", function()
    local zero, id = wick.zeros(1, { dtype = "float64" }), wick.zeros(1, { dtype = "int64" })
    equal(zero + { 0.1 }, { 0.1 })
    equal({ 0.1 } + zero, { 0.1 })
    equal({ 2 ^ 40 + 1 } + id, wick.tensor({ 2 ^ 40 + 1 }, { dtype = "int64" }))
    equal(id + { 0.5 }, wick.tensor { 0.5 })
  end)

  it("may be one-element tensors where a number is due, except as a dim", function()
    equal(wick.zeros(wick.tensor(2), wick.tensor { 1 }).shape, { 2, 1 })
    equal(wick.zeros(wick.tensor { 2, 3 }).shape, { 2, 3 })
    equal(x:add(1, { alpha = wick.tensor(2) })[1], { 3, 11, 5 })
    raises(function() x:add(1, { alpha = x }) end, "alpha must be a number", "[2, 3]")
    raises(function() x:unsqueeze(wick.tensor(1)) end, "dim must be an integer, got a tensor")
  end)

  it("are blamed at the caller's line, from C and from Lua", function()
    local here = "calling_spec.lua:" .. debug.getinfo(1, "l").currentline + 1
    raises(function() x:add(wick.ones(4)) end, here .. ": add: cannot broadcast [2, 3] with [4]")
    here = "calling_spec.lua:" .. debug.getinfo(1, "l").currentline + 1
    raises(function() wick.tensor({ 1 }, { dtype = 1 }) end, here .. ": tensor: dtype must be a")
  end)
end)

describe("a write", function()
  it("returns the very value that it wrote to", function()
    local x, out = wick.ones(2), wick.zeros(2)
    assert(rawequal(x:add_(1), x) and rawequal(x:zero_(), x) and rawequal(x:copy_ { 1, 2 }, x))
    assert(rawequal(wick.mul(x, 3, { out = out }), out))
    equal(out, { 3, 6 })
  end)

  it("keeps the shape and the dtype of its destination", function()
    local x, ids = wick.ones(2), wick.ones(2, { dtype = "int32" })
    raises(function() x:add_(wick.ones(3, 2)) end, "add_: the result has shape [3, 2]", "[2]")
    raises(function() ids:div_(2) end, "float32 and cannot be written to a tensor of int32")
    raises(function() wick.neg(x, { out = wick.ones(3) }) end, "has shape [2]", "[3]")
    raises(function() x:add_(1, { out = x }) end, "takes no out")
    raises(function() x:add(1, { out = { 0, 0 } }) end, "expected a tensor")
    equal(x:add_(wick.ones(2, { dtype = "float64" })), wick.tensor { 2, 2 })
    equal(x:gt_ { 1, 3 }, wick.tensor { 1, 0 })
    equal(ids, { 1, 1 })
  end)

  it("reads an overlapping source first", function()
    local x = wick.arange(2000)
    x[{ { 2, -1 } }]:add_(x[{ { 1, -2 } }])
    equal(x[{ { 2, -1 } }], wick.arange(1, 3999, 2))
    local square = wick.tensor { { 1, 2 }, { 3, 4 } }
    equal(square:copy_(square:t()), { { 1, 3 }, { 2, 4 } })
    equal(square:sub_(square[{ 1, 1 }]), { { 0, 2 }, { 1, 3 } })
    equal(wick.sum(square, 1, { out = square[1] }), { 1, 5 })
  end)

  it("refuses a destination that overlaps itself", function()
    local wide = wick.zeros(1):expand(3)
    raises(function() wide:add_(1) end, "share memory", "clone")
    raises(function() wide:copy_ { 1, 2, 3 } end, "share memory")
    raises(function() wide:fill_(1) end, "share memory")
    raises(function() wick.empty_strided({ 2, 2 }, { 1, 1 }):zero_() end, "share memory")
  end)
end)

describe("operators", function()
  it("broadcast, with a number on either side", function()
    local x = wick.tensor { { 1, 2 }, { -3, 4 } }
    equal(2 * x - wick.tensor { 1, 0 } + x ^ 2 / 2, { { 1.5, 6 }, { -2.5, 16 } })
    equal(1 - -x, { { 2, 3 }, { -2, 5 } })
    equal(12 / x, { { 12, 6 }, { -4, 3 } })
    equal(2 ^ x, { { 2, 4 }, { 0.125, 16 } })
    equal(x % 3, { { 1, 2 }, { 0, 1 } })
    equal(7 % x, { { 0, 1 }, { -2, 3 } })
  end)

  it("order one-element tensors only", function()
    local one, two = wick.tensor(1), wick.tensor { { 2 } }
    assert(one < two and one <= two and two >= one)
    equal({ two < one, one < one, one < wick.tensor(0 / 0) }, { false, false, false })
    raises(function() return wick.ones(2) < one end, "one element", "x:lt(y)")
    raises(function() return one <= wick.ones(0) end, "one element")
  end)

  it("compare identity with ==", function()
    local x = wick.ones(1, { requires_grad = true })
    x:sum():backward()
    assert(x.grad == x.grad and x == x:to "float32" and x ~= x:clone() and x ~= x:detach())
  end)

  it("join text with ..", function()
    local x = wick.tensor(2)
    assert("x = " .. x == "x = " .. tostring(x) and x .. 1 == tostring(x) .. "1")
  end)
end)
