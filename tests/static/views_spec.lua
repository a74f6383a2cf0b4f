-- Views, copies and casts in programs, where a planner could mistake what shares memory.
local expect = require "tests.support.expect"
local scenes = require "tests.support.scenes"
local wick = require "wick"

local unpack = table.unpack or unpack

local check, randn = scenes.check, wick.randn

describe("a reshape in a program", function()
  local function long_tail(x)
    for _ = 1, 2 do
      x = (x + x) * x
    end
    return x
  end

  for name, fn in pairs {
    ["is read twice"] = function(x, shape)
      local view = x:reshape(shape)
      return view * view
    end,
    ["copies a transposed input"] = function(x, shape) return x:t():reshape(shape) end,
    ["copies a transposed input for the next op"] = function(x, shape)
      return x:t():reshape(shape):relu()
    end,
    ["keeps its source alive through later work"] = function(x, shape)
      local source = x * 3
      local kept = source:reshape(shape)
      local last = long_tail(source:reshape(shape))
      return kept:reshape(shape), last
    end,
    ["meets a flattened view of the same value"] = function(x, shape)
      local source = (x * 3):exp()
      return source:reshape(shape) - source:flatten():reshape(shape) / 2
    end,
    ["may be unused beside one that is not"] = function(x, shape)
      local source = x * 3
      source:reshape(shape)
      return long_tail(source:reshape(shape):relu())
    end,
    ["passes a write on to its source and its other names"] = function(x, shape)
      local source = x * 3
      local view = source:reshape(shape)
      local written = view:sigmoid_()
      return written * 2, source * 5, view * 7
    end,
  } do
    it(name, function() check(fn, { randn(2, 5), { 5, 2 } }, { randn(6, 2), { 3, 4 } }) end)
  end
end)

describe("a flatten in a program", function()
  for name, case in pairs {
    ["all dims"] = { { 4, 5 }, 1, 2 },
    ["a dim of one"] = { { 3, 1, 4 }, 2, 3 },
    ["the middle of nothing"] = { { 0, 1, 2, 0 }, 2, 3 },
    ["one dim alone"] = { { 4, 5 }, 2, 2 },
    ["no dims"] = { {}, 1, 1 },
  } do
    it("merges " .. name, function()
      local shape, first, last = unpack(case)
      local x = randn(shape)
      local runs = { { x }, { x.ndim > 0 and wick.cat { x, -x } or -x } }
      check(function(t) return t:square():flatten(first, last):relu() end, unpack(runs))
      if x.ndim < 3 then return end
      check(function(t) return t:transpose(1, 2):flatten(first, last) end, unpack(runs))
    end)
  end
end)

describe("a copy in a program", function()
  local function columns() return wick.empty_strided({ 4, 3 }, { 1, 4 }):normal_() end

  local function expect_strides(fn, ...)
    expect.equal(wick.compile(fn)(...):stride(), fn(...):stride())
  end

  it("clones packed and column-major inputs", function()
    check(function(x) return x:clone() * 2 end, { randn(3, 4) }, { columns() })
  end)

  it("clones into each memory format, also with no elements", function()
    local function clone(x, format) return x:clone { memory_format = format } * 2 end
    local runs = {
      { columns(), "contiguous" },
      { columns(), "preserve" },
      { randn(2, 0, 3, 2), "channels_last" },
      { randn(2, 4, 3, 2), "channels_last" },
    }
    check(clone, unpack(runs))
    for _, args in ipairs(runs) do
      expect_strides(clone, unpack(args))
    end
  end)

  it(
    "tiles by counts that change",
    function() check(wick.tile, { randn(3, 2), { 1, 3 } }, { randn(5, 2), { 2, 4 } }) end
  )

  it("fills a shape with a whole number", function()
    local options = { dtype = "int32", device = "cpu", memory_format = "contiguous" }
    check(wick.full_like, { randn(3, 4), 9, options }, { randn(2, 2, 5), 9, options })
  end)

  for _, options in ipairs {
    { dtype = "float32", copy = true, memory_format = "channels_last" },
    { dtype = "float32", copy = false, memory_format = "contiguous" },
    { dtype = "float16", copy = false, memory_format = "preserve" },
    { dtype = "float16", copy = true, memory_format = "channels_last" },
  } do
    it(("converts to %s in format %s"):format(options.dtype, options.memory_format), function()
      local x, y = randn(5, 2, 1, 3), randn(2, 3, 4, 2)
      local rest = { copy = options.copy, memory_format = options.memory_format }
      local function permuted(t) return t:permute(1, 3, 4, 2):to(options) end
      check(function(t)
        local computed = t * 2
        return computed:to(options),
          permuted(t),
          computed:to(options.dtype, { copy = options.copy })
      end, { x }, { y })
      check(
        function(t, like) return (t * 2):to(like, rest) end,
        { x, x:to(options.dtype) },
        { y, y:to(options.dtype) }
      )
      expect_strides(permuted, y)
    end)
  end

  it("is not made by a cast to the same dtype", function()
    check(function(x)
      local source = x * 2
      local same = source:float()
      return same * same, same:add_(1), source
    end, { randn(3, 4) }, { randn(2, 2, 5) })
  end)
end)

describe("a write in a program", function()
  local specs = { wick.spec("x", { "n", 2 }) }

  local function has_inplace(fn) return wick.static.trace(fn, specs):has_inplace() end

  it("is reported when it goes through a view, or over an input", function()
    assert(has_inplace(function(x) return (x * 3):reshape(-1):sigmoid_() end))
    assert(has_inplace(function(x) return wick.sigmoid(x, { out = x }):clone() end))
    assert(not has_inplace(function(x) return (x * 3):reshape(-1):sigmoid() end))
  end)

  it("reaches its target as it does eagerly", function()
    check(function(x) return wick.sigmoid(x, { out = x * 3 }) end, { randn(3, 2) }, { randn(4) })
    wick.testing.check(
      function(x) return wick.sigmoid(x, { out = x }):clone() end,
      { inputs = { { randn(3, 2) }, { randn(4) } }, inplace = true }
    )
  end)
end)
