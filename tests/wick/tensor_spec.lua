local expect = require "tests.support.expect"
local wick = require "wick"

local equal, raises = expect.equal, expect.error

describe("wick.tensor", function()
  it("gives float32 for numbers and bool for booleans", function()
    local x = wick.tensor { { 1, 2, 3 }, { 4, 5, 6 } }
    equal({ x.dtype, x.device, x.ndim, x.requires_grad }, { "float32", "cpu", 2, false })
    equal({ x.shape, x:size(), x:size(1), x:size(-1) }, { { 2, 3 }, { 2, 3 }, 2, 3 })
    equal({ #x, x:dim(), x:numel(), x:stride(), x:stride(1) }, { 2, 2, 6, { 3, 1 }, 3 })
    assert(x.grad == nil and x.no_such_field == nil)
    assert(wick.tensor({ true, false }).dtype == "bool")
    equal(wick.tensor { true, 2 }, wick.tensor { 1, 2 })
  end)

  it("makes 0-d and empty tensors", function()
    equal({ wick.tensor(2.5).shape, wick.tensor(2.5):item() }, { {}, 2.5 })
    assert(wick.tensor(false):item() == false)
    equal(wick.tensor({}).shape, { 0 })
    equal(wick.tensor({ {}, {} }, { dtype = "int8" }).shape, { 2, 0 })
    raises(function() return #wick.tensor(1) end, "0-d")
  end)

  it("copies a tensor, without its history", function()
    local x = wick.ones(2, { requires_grad = true })
    local copy = wick.tensor(x * 2, { dtype = "float64" })
    equal({ copy, copy.dtype, copy.requires_grad }, { { 2, 2 }, "float64", false })
    wick.tensor(x):zero_()
    equal(x, { 1, 1 })
    equal(wick.tensor { x[1], 5 }, { 1, 5 })
  end)

  it("refuses what is not a regular table of numbers", function()
    raises(function() wick.tensor { { 1, 2 }, { 3 } } end, "differ in length: 2 and 1")
    raises(function() wick.tensor { { 1 }, 2 } end, "number value where other rows go on")
    raises(function() wick.tensor { 1, { 2 } } end, "table value where other rows end")
    raises(function() wick.tensor { 1, "2" } end, "string value")
    raises(function() wick.tensor { 1, nil, 3 } end, "hole")
    raises(function() wick.tensor { 1, dtype = "int8" } end, "a table of their own")
    raises(function() wick.tensor { wick.ones(2) } end, "wick.stack")
    raises(function() wick.tensor() end, "nil")
    local loop = {}
    loop[1] = loop
    raises(function() wick.tensor(loop) end, "at most 8 dims")
  end)

  it("refuses numbers that an integer dtype cannot hold", function()
    for dtype, range in pairs {
      uint8 = { 0, 255 },
      int8 = { -128, 127 },
      int32 = { -2 ^ 31, 2 ^ 31 - 1 },
    } do
      equal(wick.tensor(range, { dtype = dtype }), range)
      raises(
        function() wick.tensor(range[1] - 1, { dtype = dtype }) end,
        "does not fit in " .. dtype
      )
      raises(function() wick.tensor({ 0, range[2] + 1 }, { dtype = dtype }) end, "does not fit")
    end
    for _, number in ipairs { 0 / 0, math.huge, 2 ^ 63 } do
      raises(function() wick.tensor(number, { dtype = "int64" }) end, "does not fit in int64")
    end
  end)

  it("has only two fields that can be set", function()
    local x = wick.ones(1)
    raises(function() x.shape = { 1 } end, 'cannot set "shape"')
    raises(function() x.requires_grad = 1 end, "true or false")
    x.shape[1] = 7
    equal(x.shape, { 1 })
  end)
end)

describe("plain values", function()
  local x
  before_each(function() x = wick.tensor { { 1, 2, 3 }, { 4, 5, 6 } } end)

  it("come out through get, item and totable, from any strides", function()
    assert(x:get(2, 3) == 6 and x:get(-1, 1.0) == 4 and x:t():get(3, 1) == 3)
    assert(x[{ 1, { 2, 2 } }]:item() == 2 and wick.tensor(7):get() == 7)
    equal(x:t():totable(), { { 1, 4 }, { 2, 5 }, { 3, 6 } })
    equal(x:gt(4)[2]:totable(), { false, true, true })
    assert(wick.tensor(0.5):totable() == 0.5)
    assert(wick.tensor(0.1, { dtype = "float64" }):item() == 0.1)
  end)

  it("need the right positions", function()
    raises(function() x:get(1) end, "needs 2 positions, got 1")
    raises(function() x:get(0, 1) end, "positions start at 1")
    raises(function() x:get(3, 1) end, "index 3 is out of range")
    raises(function() x:get(1.5, 1) end, "whole number")
    raises(function() x:get("1", 1) end, "expected a number, got string")
    raises(function() x:set(1, 5) end, "needs 2 positions and a value")
    raises(function() x:set(1, 4, 0) end, "index 4 is out of range")
    raises(function() x:item() end, "one element, got shape [2, 3]")
  end)

  it("go in through set and copy_", function()
    x:t():set(3, 1, 0.5):set(1, -1, wick.tensor(9))
    equal(x, { { 1, 2, 0.5 }, { 9, 5, 6 } })
    x:t():copy_ { { 1, 2 }, { 3, 4 }, { 5, 6 } }
    equal(x, { { 1, 3, 5 }, { 2, 4, 6 } })
    equal(x:copy_ { 7, 8, 9 }, { { 7, 8, 9 }, { 7, 8, 9 } })
  end)

  it("leave the tensor alone when they are refused", function()
    local bytes = wick.zeros(2, { dtype = "uint8" })
    raises(function() bytes:copy_ { 1, 256 } end, "256 does not fit in uint8")
    raises(function() bytes:copy_ { 1, "2" } end, "string")
    raises(function() bytes:copy_ { 1, 2, 3 } end, "cannot broadcast [3] to [2]")
    raises(function() bytes:set(1, -1) end, "-1 does not fit in uint8")
    raises(function() bytes:fill_(300) end, "300 does not fit in uint8")
    equal(bytes, { 0, 0 })
  end)

  it("refill a given table, and trim it", function()
    local row = { 0, 0, 0, 0, 0 }
    local into = { row, "other", {} }
    assert(x:totable(into) == into and into[1] == row)
    equal(into, { { 1, 2, 3 }, { 4, 5, 6 } })
    raises(function() x:totable(1) end, "into must be a table")
    raises(function() wick.zeros(1):expand(2 ^ 40):totable() end, "too large")
  end)

  it("move without allocating", function()
    expect.interpreted()
    local rows = x:totable()
    local function frame()
      x:set(1, 2, x:get(2, 2) + 1)
      x:copy_(x:totable(rows))
    end
    collectgarbage "stop"
    frame()
    local lua_memory = collectgarbage "count"
    for _ = 1, 100 do
      frame()
    end
    local grown = collectgarbage "count" - lua_memory
    collectgarbage "restart"
    local requests = wick.memory_stats().allocations
    frame()
    equal({ grown, wick.memory_stats().allocations }, { 0, requests })
  end)

  it("travel as bytes in row order", function()
    local pixels = wick.frombytes("\1\2\3\0\5\255", { dtype = "uint8", shape = { 2, -1 } })
    equal(pixels, { { 1, 2, 3 }, { 0, 5, 255 } })
    assert(pixels:t():tobytes() == "\1\0\2\5\3\255")
    equal(wick.frombytes "\0\0\128\63", wick.tensor { 1 })
    assert(wick.frombytes("\0\7", { dtype = "bool" }):tobytes() == "\0\1")
    assert(wick.frombytes(""):tobytes() == "")
    raises(function() wick.frombytes "abc" end, "3 bytes are not a whole number of float32")
    raises(function() wick.frombytes("abcd", { shape = { 2 } }) end, "frombytes: ", "[2]")
    raises(function() wick.frombytes(1234) end, "expected a string")
  end)

  it("tell whether one element is set", function()
    equal({ x[1][1]:is_nonzero(), wick.is_nonzero(wick.tensor { 0 }) }, { true, false })
    assert(not wick.tensor(false):is_nonzero() and wick.is_nonzero(1e-60))
    raises(function() x:is_nonzero() end, "one element")
  end)

  it("are walked along the first dim #length_and_iteration", function()
    local seen = {}
    for i, row in x:iter() do
      seen[i] = row
    end
    equal({ #x, seen }, { 2, { { 1, 2, 3 }, { 4, 5, 6 } } })
    for _ in wick.zeros(0, 2):iter() do
      error "an empty tensor has no rows"
    end
  end)
end)

describe("to", function()
  it("gives the same tensor unless something changes or a copy is asked for", function()
    local x = wick.ones(2)
    assert(x:to "float32" == x and x:to "cpu" == x and x:float() == x and x:to(x) == x)
    assert(x:contiguous() == x and x:to { copy = true } ~= x)
    equal({ x:double().dtype, x:half().dtype, x:long().dtype }, { "float64", "float16", "int64" })
    local mixed = wick.tensor { -1.5, 0, 0.5 }
    equal({ mixed:int().dtype, mixed:int():totable() }, { "int32", { -1, 0, 0 } })
    equal(mixed:bool():totable(), { true, false, true })
    assert(x:to(x:long()).dtype == "int64" and x:to("cpu", "int8").dtype == "int8")
    raises(function() x:to { device = "tpu" } end, "not available")
  end)

  it("converts between memory formats #memory_format", function()
    local x = wick.arange(24):reshape(2, 3, 2, 2)
    local last = x:to { memory_format = "channels_last" }
    equal(last:stride(), { 12, 1, 6, 3 })
    assert(last:is_contiguous { memory_format = "channels_last" } and not last:is_contiguous())
    for _, kept in ipairs { last:clone(), last + 1, last:float(), wick.zeros_like(last) } do
      equal(kept:stride(), { 12, 1, 6, 3 })
    end
    equal(last:contiguous():stride(), { 12, 4, 2, 1 })
    equal({ last, last:contiguous() }, { x, x })
    local gaps = wick.empty_strided({ 2, 2 }, { 1, 5 }):copy_ { { 1, 2 }, { 3, 4 } }
    equal({ gaps:stride(), gaps }, { { 1, 5 }, { { 1, 2 }, { 3, 4 } } })
    raises(function() wick.ones(2):contiguous { memory_format = "channels_last" } end, "3 dims")
  end)
end)

describe("set_", function()
  it("shares another tensor's memory", function()
    local x, y = wick.zeros(3), wick.ones(2, 2)
    x:set_(y):set(1, 2, 5)
    y:set(2, 1, 7)
    equal({ x, y }, { { { 1, 5 }, { 7, 1 } }, { { 1, 5 }, { 7, 1 } } })
  end)

  it("leaves earlier views with the old memory", function()
    local x, w = wick.zeros(2, 2), wick.ones(2, { requires_grad = true })
    local row = x[2]
    x:set_(wick.ones(2)):mul_(w)
    equal({ row, row.requires_grad }, { { 0, 0 }, false })
    raises(function() row:copy_(w) end, "make the view again")
  end)
end)

describe("dtype names", function()
  it("are the strings, with PyTorch's aliases", function()
    for name in ("float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 bool"):gmatch "%S+" do
      assert(wick.ones(1):to(wick[name]).dtype == name)
    end
    equal({ wick.double, wick.float, wick.half }, { "float64", "float32", "float16" })
    equal({ wick.long, wick.int, wick.short }, { "int64", "int32", "int16" })
  end)

  it("must be given to `to`", function()
    for _, object in ipairs { wick.ones(1), wick.nn.Linear(1, 1) } do
      raises(function() object:to() end, "to: the target must be a dtype", "got nil")
      raises(function() object:to(wick.flaot64) end, "to: the target must be a dtype")
    end
  end)
end)
