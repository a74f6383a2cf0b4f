local core = require "wick.core"
local expect = require "tests.support.expect"
local modes = require "wick.testing.modes"
local wick = require "wick"

local equal, raises, from = expect.equal, expect.error, wick.from_pointer

if not jit then
  it("pointers need LuaJIT", function()
    local x = wick.ones(2)
    raises(function() from(x:data_ptr(), { shape = { 2 } }) end, "from_pointer: needs LuaJIT's ffi")
    raises(
      function() wick.to_pointer(x) end,
      "pointers_spec.lua:",
      "to_pointer: needs LuaJIT's ffi"
    )
    assert(core.from_pointer == nil)
  end)
  return
end

local ffi = require "ffi"

local function collect()
  for _ = 1, 4 do
    modes.settled_bytes()
  end
end

describe("from_pointer", function()
  it("shares an array's memory both ways", function()
    local array = ffi.new("float[6]", 1, 2, 3, 4, 5, 6)
    local x = from(array, { shape = { 2, 3 } })
    array[1] = 20
    equal(x, { { 1, 20, 3 }, { 4, 5, 6 } })
    x:mul_(2)
    equal({ array[0], array[5] }, { 2, 12 })
    equal(from(array + 4, { shape = { 2 } }), { 10, 12 })
  end)

  it("takes the dtype and an array's length from the C type", function()
    for c_type, dtype in pairs {
      double = "float64",
      float = "float32",
      int64_t = "int64",
      int32_t = "int32",
      int16_t = "int16",
      int8_t = "int8",
      char = "int8",
      uint8_t = "uint8",
      bool = "bool",
    } do
      local x = from(ffi.new(c_type .. "[?]", 3))
      equal({ x.dtype, x.shape }, { dtype, { 3 } })
      equal(from(wick.to_pointer(x), { shape = { 3 } }).dtype, dtype)
    end
    local rows = ffi.new("float[2][3]", { { 1, 2, 3 }, { 4, 5, 6 } })
    equal({ from(rows), from(rows[1], { owner = rows }) }, { { 1, 2, 3, 4, 5, 6 }, { 4, 5, 6 } })
    equal(from(ffi.new("uint16_t[1]", 0x3c00), { dtype = "float16" }), { 1 })
    equal(from(ffi.cast("float *", 0), { shape = { 0, 3 } }).shape, { 0, 3 })
  end)

  it("reads one field of an array of structs, by strides", function()
    local agents = ffi.new("struct { float x, y, health; }[2]", { { 1, 2, 3 }, { 4, 5, 6 } })
    local places = from(agents, { dtype = "float32", shape = { 2, 2 }, strides = { 3, 1 } })
    equal(places, { { 1, 2 }, { 4, 5 } })
    places:zero_()
    equal({ agents[1].x, agents[1].health }, { 0, 6 })
  end)

  it("needs an owner for an array inside a struct", function()
    local holder = ffi.new("struct { float v[2]; }", { { 1, 2 } })
    raises(function() from(holder.v) end, "give its struct as owner")
    equal(from(holder.v, { owner = holder }), { 1, 2 })
  end)

  it("gives a compiled function what the memory holds at each call", function()
    local array = ffi.new("float[4]", 1, 0, 0, 1)
    local weight = from(array, { shape = { 2, 2 } })
    local product = wick.compile(function(x) return x:matmul(weight) end)
    equal(product(wick.tensor { { 1, 2 } }), { { 1, 2 } })
    array[0] = 5
    equal(product(wick.tensor { { 1, 2 } }), { { 5, 2 } })
  end)

  it("keeps the pointer and the owner for as long as any view", function()
    local alive = setmetatable({}, { __mode = "v" })
    local function make()
      local array, owner = ffi.new("float[2]", 1, 2), {}
      alive.array, alive.owner = array, owner
      return from(array, { owner = owner }):detach():narrow(1, 2, 1)
    end
    local held = { coroutine.wrap(make)() }
    collect()
    assert(alive.array and alive.owner and held[1]:item() == 2)
    held[1] = nil
    collect()
    assert(next(alive) == nil)
  end)

  it("refuses an address that did not come from ffi", function()
    local x, literal = wick.ones(2), assert(load "return 4096LL")()
    for _, address in ipairs { x:data_ptr(), literal, "text", x, io.stdout, ffi.typeof "float *" } do
      raises(
        function() from(address, { dtype = "uint8", shape = { 1 } }) end,
        "a pointer or an array"
      )
      raises(function() core.from_pointer(address, nil, "uint8", { 1 }, nil, {}) end, "ffi module")
    end
  end)

  it("says what is wrong", function()
    local array = ffi.new "float[4]"
    local function refuses(message, pointer, options)
      raises(function() from(pointer, options) end, "pointers_spec.lua:", "from_pointer: ", message)
    end
    refuses("float32 [5] needs 20 bytes, but the array has 16", array, { shape = { 5 } })
    refuses("needs 20 bytes", array, { shape = { 2 }, strides = { 4 } })
    refuses("shape must be given for float *", array + 0)
    refuses("dtype must be given for void *", ffi.cast("void *", array), { shape = { 1 } })
    refuses("dtype must be given", ffi.new "float *[2]")
    refuses("float33", array, { dtype = "float33" })
    refuses("cast away the const", ffi.cast("const float *", array), { shape = { 1 } })
    refuses("not NULL", ffi.cast("float *", 0), { shape = { 1 } })
    refuses("aligned", ffi.cast("char *", array) + 1, { dtype = "float32", shape = { 1 } })
    refuses("shape must hold whole numbers", array, { shape = { 1.5 } })
    refuses("shape must be a list", array, { shape = 4 })
    refuses("strides must hold whole numbers", array, { shape = { 2 }, strides = { -1 } })
    refuses("each of the 1 dims", array, { shape = { 2 }, strides = { 1, 1 } })
    refuses("too many elements", array + 0, { shape = { 2 ^ 20 }, strides = { 2 ^ 59 } })
    refuses('did you mean "strides"', array, { stride = { 1 } })
  end)

  it("survives failed allocations", function()
    local array = ffi.new "float[4]"
    expect.survives_failures(function() from(array):add_(1) end)
  end)
end)

describe("to_pointer", function()
  it("points at a view's first element, and keeps its memory", function()
    local before, x = modes.settled_bytes(), wick.arange(100000)
    local held = { wick.to_pointer(x:narrow(1, 3, 2)) }
    assert(held[1] == ffi.cast("int64_t *", x:data_ptr()) + 2)
    x:free()
    assert(modes.settled_bytes() - before >= 800000 and held[1][1] == 3)
    held[1] = nil
    collect()
    assert(modes.settled_bytes() - before < 800000)
  end)

  it("reaches the integers that a number cannot hold", function()
    local x, large = wick.zeros(1, { dtype = "int64" }), ffi.new("int64_t", 2 ^ 62) + 1
    wick.to_pointer(x)[0] = large
    assert(wick.to_pointer(x + 1)[0] == large + 1)
  end)

  it("takes only a tensor with data", function()
    raises(function() wick.to_pointer { 1 } end, "to_pointer: tensor must be a tensor")
    raises(function() wick.compile(wick.to_pointer)(wick.ones(1)) end, "to_pointer: ", "tracing")
  end)
end)
