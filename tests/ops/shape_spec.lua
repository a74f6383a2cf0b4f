local expect = require "tests.support.expect"
local values = require "wick.testing.values"
local wick = require "wick"

require("tests.support.samples").describe("shape", {
  expand = "#expand",
  expand_as = "#expand",
  flatten = "#flatten",
  permute = "#permute",
  reshape = "#reshape",
  reshape_as = "#reshape",
  squeeze = "#squeeze_unsqueeze",
  t = "#permute",
  transpose = "#permute",
  unsqueeze = "#squeeze_unsqueeze",
  view = "#reshape",
})

local equal, raises = expect.equal, expect.error

describe("views", function()
  local x = wick.zeros(2, 3)

  it("share memory with their tensor", function()
    for i, view in ipairs {
      x:t(),
      x:permute(2, 1),
      x:reshape(-1),
      x:view(3, 2),
      x:flatten(),
      x:unsqueeze(2):squeeze(),
      x:narrow(2, 1, 2),
      x:select(1, 1),
      x:slice { step = 2 },
      x:detach(),
    } do
      view:fill_(i)
      equal(x:get(1, 1), i)
    end
  end)

  it("name the shapes that do not fit", function()
    raises(function() x:reshape(4, -1) end, "reshape: cannot reshape [2, 3] to [4, -1]")
    raises(function() x:reshape(2 ^ 40, 2 ^ 40) end, "cannot reshape")
    raises(function() x:reshape(-1, -1) end, "one size may be -1")
    raises(function() x:reshape(-2, -3) end, "negative")
    raises(function() wick.zeros(0):reshape(0, -1) end, "could be any size")
    raises(function() x:t():view(6) end, "use reshape")
    raises(function() x:expand(4, 3) end, "cannot expand [2, 3] to [4, 3]")
    raises(function() x:expand(-1, 2, 3) end, "cannot expand")
    raises(function() x:expand(3) end, "cannot expand")
    raises(function() x:sum_to_size(2) end, "cannot sum [2, 3] to [2]")
    raises(function() x:narrow(2, 3, 2) end, "2 positions from 3 do not fit in dim 2 of [2, 3]")
    raises(function() x:narrow(2, 1, -1) end, "do not fit")
  end)

  it("name the dims that are wrong", function()
    raises(function() x:permute(1) end, "needs 2 dims, got 1")
    raises(function() x:permute(1, -2) end, "dim 1 is given twice")
    raises(function() x:permute(1, 0) end, "positions start at 1")
    raises(function() x:unsqueeze(4) end, "dim 4 is out of range; expected 1 to 3")
    raises(function() x:flatten(2, 1) end, "comes after")
    raises(function() x:unsqueeze(1):t() end, "use transpose")
    raises(function() x:reshape(1, 1, 1, 1, 1, 1, 2, 3):unsqueeze(1) end, "at most 8 dims")
    raises(function() wick.tensor(1):select(1, 1) end, "0-d")
  end)
end)

describe("for random strides", function()
  local function elements(x) return values.to_record(x).elements end

  local function scrambled(sizes)
    local x = wick.arange(sizes[1] * sizes[2] * sizes[3] * sizes[4]):reshape(sizes)
    for _ = 1, math.random(0, 3) do
      local dim = math.random(4)
      x = math.random(2) == 1 and x:transpose(dim, math.random(4)) or x:slice(dim, { step = 2 })
    end
    return x
  end

  it("reshape keeps the row order", function()
    for _ = 1, 500 do
      local x = scrambled { math.random(4), math.random(6), math.random(4), math.random(4) }
      local shape, left = {}, x:numel()
      while left > 1 and #shape < 7 do
        local size = math.random(6)
        if left % size == 0 then
          shape[#shape + 1], left = size, left / size
        end
      end
      shape[#shape + 1] = -1
      equal(elements(x:reshape(shape)), elements(x))
    end
  end)

  it("large copies and casts move every element", function()
    local threads = wick.get_num_threads()
    wick.set_num_threads(3)
    for _, dtype in ipairs { "int64", "float32", "int32", "float64" } do
      local x = scrambled({ 3, 70, 9, 75 }):transpose(2, 4)
      equal(x:to { dtype = dtype, memory_format = "contiguous" }, x:totable())
    end
    wick.set_num_threads(threads)
  end)
end)
