local core = require "wick.core"
local expect = require "tests.support.expect"
local wick = require "wick"

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, raises = expect.equal, expect.error
local MIB = 2 ^ 20

local function live() return wick.memory_stats().live_bytes end

describe("memory", function()
  before_each(settled_bytes)
  after_each(function() wick.set_memory_limit(nil) end)

  it("is counted", function()
    local before = wick.memory_stats()
    local x = wick.empty(1000)
    local view, after = x[{ { 1, 10 } }], wick.memory_stats()
    equal(
      { after.live_bytes - before.live_bytes, after.allocations - before.allocations },
      { 4000, 1 }
    )
    assert(after.peak_bytes >= after.live_bytes and #view == 10)
  end)

  it("goes at once with free, unless a view still needs it", function()
    local before, x = live(), wick.ones(1000)
    local view = x[{ { 1, 2 } }]
    x:free()
    equal({ view, live() - before }, { { 1, 1 }, 4000 })
    view:free()
    view:free()
    equal(live(), before)
  end)

  it("cannot be used after free", function()
    local x, y = wick.ones(2), wick.ones(2)
    x:free()
    for _, use in ipairs {
      function() return x + 1 end,
      function() return x.shape end,
      function() return #x end,
      function() return x[1] end,
      function() return y[x] end,
      function() y[1] = x end,
      function() x:totable() end,
      function() wick.neg(y, { out = x }) end,
      function() wick.tensor { x } end,
      function() wick.zeros { x } end,
    } do
      raises(use, "the tensor was freed")
    end
    equal(tostring(x), "tensor(freed)")
  end)

  it("stays for a backward pass that needs it", function()
    local w, x = wick.ones(2, { requires_grad = true }), wick.tensor { 2, 3 }
    local loss = (w * x):sum()
    x:free()
    loss:backward()
    equal(w.grad, { 2, 3 })
  end)

  it("is capped by the limit, and usable afterwards", function()
    wick.set_memory_limit(live() + MIB)
    raises(function() wick.zeros(MIB) end, "zeros: out of memory", "limit")
    raises(function() wick.frombytes(("x"):rep(2 * MIB)) end, "out of memory")
    equal(wick.ones(1000):sum(), 1000)
    wick.set_memory_limit(nil)
    equal(#wick.empty(MIB), MIB)
    raises(function() wick.set_memory_limit(-1) end, "positive")
    raises(function() wick.set_memory_limit "1" end, "whole number")
  end)

  it("does not count garbage against the limit", function()
    wick.set_memory_limit(live() + 2.5 * MIB)
    local x = wick.zeros(MIB / 4)
    for _ = 1, 30 do
      x = x + 1
    end
    equal(x[1], 30)
  end)

  it("is refused for shapes that cannot exist", function()
    raises(function() wick.zeros(2 ^ 40, 2 ^ 40) end, "too many elements")
    raises(function() wick.zeros(0, 2 ^ 40, 2 ^ 40) end, "too many elements")
    raises(function() wick.zeros(2, -1) end, "negative size")
    raises(function() wick.empty(2 ^ 58) end, "out of memory")
    raises(
      function() return wick.ones(1):expand(2 ^ 40, 1) + wick.ones(1):expand(2 ^ 40) end,
      "too many"
    )
  end)

  it("is not kept by failed calls", function()
    local x = wick.ones(3, { requires_grad = true })
    local function fail()
      raises(function() return x + { 1, 2 } end)
      raises(function() return x[{ { 1, 2 }, 9 }] end)
      raises(function() wick.tensor({ 1, 999 }, { dtype = "int8" }) end)
      raises(function() (x * 2):backward() end)
      raises(function() x:long():floor_divide(0) end)
    end
    fail()
    local before = settled_bytes()
    fail()
    equal(settled_bytes(), before)
  end)

  it("of a long chain of gradients goes without recursion", function()
    local before = settled_bytes()
    local function chain()
      local first = wick.zeros(1)
      local last = first
      for _ = 1, 100000 do
        local following = wick.zeros(1)
        last.grad, last = following[{}], following
      end
      collectgarbage()
      return first
    end
    assert(chain().grad and core.heap_bytes() > before)
    equal(settled_bytes(), before)
  end)
end)
