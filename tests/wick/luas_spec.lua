-- What the binding does differently for each Lua, and must come out the same.
local expect = require "tests.support.expect"
local modes = require "wick.testing.modes"
local wick = require "wick"

local equal, raises = expect.equal, expect.error

--- Runs `fn` in a finaliser. LuaJIT has those only for userdata.
local function finalise(fn)
  local outcome
  local function finaliser() outcome = { pcall(fn) } end
  coroutine.wrap(function()
    if not jit then return setmetatable({}, { __gc = finaliser }) and nil end
    getmetatable(newproxy(true)).__gc = finaliser
  end)()
  collectgarbage()
  assert(assert(outcome, "the finaliser did not run")[1], outcome[2])
end

describe("in any Lua,", function()
  after_each(function() collectgarbage "restart" end)

  it("a finaliser cannot take a tensor's memory away, even from a coroutine", function()
    local x = wick.ones(2)
    local function meddle()
      x:free()
      raises(function() x:set_(wick.ones(3)) end, "cannot be called in a finaliser")
    end
    finalise(meddle)
    finalise(coroutine.wrap(meddle))
    debug.sethook(function() end, "", 1e6)
    finally(function() debug.sethook() end)
    finalise(meddle)
    equal(x, { 1, 1 })
  end)

  it("a stopped collector is not taken for a finaliser, and stays stopped", function()
    collectgarbage "stop"
    local x = wick.ones(2):set_(wick.ones(3))
    x:free()
    raises(function() x:sum() end, "the tensor was freed")
    raises(function() wick.empty(2 ^ 50) end, "memory")
    assert(collectgarbage "isrunning" == false)
  end)

  it("a loop that drops tensors stays flat", function()
    local x, before, most = wick.ones(250000), modes.settled_bytes(), 0
    for _ = 1, 300 do
      local _ = x + 1
      most = math.max(most, wick.memory_stats().live_bytes)
    end
    assert(most - before < 60e6, most - before)
  end)

  it("saving holds no tensor afterwards, though it fails", function()
    collectgarbage "stop"
    local before, x = wick.memory_stats().live_bytes, wick.ones(1000)
    wick.io.dumps { x }
    raises(function() wick.io.dumps { x, print } end, "function")
    x:free()
    equal(wick.memory_stats().live_bytes, before)
  end)

  it("a negated 0 is an integer, and -0.0 keeps its sign among floats", function()
    local zero, minus_zero = tonumber "0", -1 / math.huge
    equal({ (wick.arange(3) + -zero).dtype, wick.arange(-zero, 2).dtype }, { "int64", "int64" })
    equal(1 / (wick.ones(1) * minus_zero), { -math.huge })
    equal(1 / wick.tensor { minus_zero }, { -math.huge })
    assert(1 / wick.io.loads(wick.io.dumps { minus_zero })[1] == -math.huge)
  end)

  it("a fraction is not cut to an integer", function()
    raises(function() wick.ones(2, 2):size(1.5) end, "dim must be an integer")
    raises(function() wick.set_num_threads(1.5) end, "set_num_threads")
    raises(function() wick.ones(2.5) end, "ones: ")
  end)
end)
