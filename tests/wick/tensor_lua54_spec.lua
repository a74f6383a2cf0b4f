local core = require "wick.core"
local expect = require "tests.support.expect"
local wick = require "wick"

local equal, raises = expect.equal, expect.error

describe("on Lua 5.4", function()
  it("64-bit integers go in and out exactly #tensor_create", function()
    local numbers = { math.mininteger, (1 << 53) + 1, math.maxinteger }
    local x = wick.tensor(numbers, { dtype = "int64" })
    equal(x:totable(), numbers)
    assert(math.type(x:get(2)) == "integer" and x[3]:item() == math.maxinteger)
    assert(x:tobytes() == string.pack("i8i8i8", table.unpack(numbers)))
    equal(wick.frombytes(x:tobytes(), { dtype = "int64" }), x)
    assert(x:set(1, (1 << 62) + 1):get(1) == (1 << 62) + 1)
    assert(wick.tensor(math.pi, { dtype = "float64" }):item() == math.pi)
    assert(wick.tensor({ { 0.1 } }):get(1, 1) == string.unpack("f", string.pack("f", 0.1)))
  end)

  it("an integer keeps a tensor's integer dtype, and a float does not", function()
    local x = wick.arange(3, { dtype = "int16" })
    equal({ (x + 1).dtype, (x + 1.0).dtype, (x / 1).dtype }, { "int16", "float32", "float32" })
    equal({ wick.arange(3).dtype, wick.arange(3.0).dtype }, { "int64", "float32" })
  end)

  it("// works on traced values, from either side #operator_overloads", function()
    require("wick.testing").check(function(x) return x // 2, -7 // x, x // -x end, {
      inputs = { { wick.tensor { 3, -4 } } },
      expected = { { wick.tensor { 1, -2 }, wick.tensor { -3, 1 }, wick.tensor { -1, -1 } } },
    })
  end)

  it("// and % agree with Lua's own", function()
    for _, a in ipairs { 7, -7, 7.5, math.mininteger } do
      for _, b in ipairs { 2, -2, -1 } do
        local x = wick.tensor(a, { dtype = math.type(a) == "float" and "float64" or "int64" })
        equal({ x // b, x % b }, { a // b, a % b })
      end
    end
    equal(7 // wick.tensor { 2, -2 }, { 3, -4 })
  end)

  it("the extreme integers are refused as positions and sizes", function()
    local x = wick.ones(2)
    for _, n in ipairs { math.mininteger, -(1 << 62), -(1 << 62) - 1, math.maxinteger } do
      raises(function() return x[n] end, "out of range")
      raises(function() x:get(n) end, "out of range")
      raises(function() x:size(n) end, "out of range")
      raises(function() x:reshape(n, 1) end, "out of range")
      raises(function() x:narrow(1, 1, n) end, "out of range")
      raises(function() wick.zeros { n } end, "out of range")
    end
  end)

  it("a one-element tensor is ordered against a number", function()
    assert(wick.tensor(2) > 1 and 2 <= wick.tensor { 2 })
    raises(function() return wick.ones(2) > 0 end, "one element")
    raises(function() return wick.ones(1) < "2" end, "a number or a tensor")
  end)

  it("<close> frees a tensor, also on an error", function()
    local kept
    collectgarbage()
    local before = wick.memory_stats().live_bytes
    raises(function()
      local x <close> = wick.empty(1000)
      kept = x
      error "stop"
    end, "stop")
    equal(wick.memory_stats().live_bytes, before)
    raises(function() return kept + 1 end, "freed")
  end)

  it("closing a paused coroutine leaves the modes of others alone", function()
    local paused = coroutine.create(function() wick.no_grad(coroutine.yield) end)
    assert(coroutine.resume(paused) and coroutine.close(paused))
    assert(wick.is_grad_enabled() and not wick.no_grad(wick.is_grad_enabled))
  end)

  it("a finaliser may use tensors", function()
    local x, seen = wick.ones(2), nil
    setmetatable({}, { __gc = function() seen = (x * 2):totable() end })
    collectgarbage()
    equal(seen, { 2, 2 })
  end)
end)

for _, mode in ipairs { "incremental", "generational" } do
  describe("under the " .. mode .. " collector", function()
    local earlier
    before_each(function() earlier = collectgarbage(mode) end)
    after_each(function() collectgarbage(earlier) end)

    local function most_bytes(steps, step)
      collectgarbage()
      local most = 0
      for i = 1, steps do
        step(i)
        most = math.max(most, core.heap_bytes())
      end
      return most
    end

    it("large dropped tensors do not pile up", function()
      assert(most_bytes(300, function() wick.empty(1 << 20) end) < 32 << 20)
    end)

    it("nor do small ones", function()
      local x = wick.ones(1)
      assert(most_bytes(100000, function() x = x + 1 end) < 16 << 20)
    end)

    it("nor do those that lived long enough to grow old", function()
      local recent = {}
      assert(most_bytes(600, function(i) recent[i % 20] = wick.empty(1 << 18) end) < 48 << 20)
      assert(#recent == 19)
    end)

    it("nor does what dropped histories saved", function()
      local w = wick.ones(1 << 16, { requires_grad = true })
      assert(most_bytes(300, function() (w * 2):square():sum() end) < 32 << 20)
    end)

    it("the collector keeps its mode", function()
      most_bytes(5000, function() wick.empty(1024) end)
      assert(collectgarbage(mode) == mode)
    end)

    it("old Lua garbage goes while small tensors come and go", function()
      local recent, most = {}, 0
      collectgarbage()
      local before = collectgarbage "count"
      for i = 1, 100000 do
        recent[i % 2000] = { i, i, i, i, i, i, i, wick.empty(512):numel() }
        most = math.max(most, collectgarbage "count")
      end
      assert(#recent == 1999 and most < 3 * before + 4096)
    end)
  end)
end
