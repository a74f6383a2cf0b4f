local expect = require "tests.support.expect"
local fusion = require "tests.support.fusion"
local modes = require "wick.testing.modes"
local wick = require "wick"

local randn, EXACT = wick.randn, fusion.EXACT

describe("common code", function()
  it("runs once", function()
    local function fn(x) return x:softmax(1):cumsum(1) * x:softmax(1):cumsum(1) end
    fusion.check(fn, { randn(6) }, "softmax cumsum mul", EXACT)
  end)

  it("is not code with other options, views or numbers, or with a write between", function()
    local x = randn(3, 3)
    local function other(a) return a:softmax(1) * a:softmax(2) * a:t():softmax(1) end
    assert(select(2, fusion.kernels(other, { x }):gsub("softmax", "")) == 3)
    fusion.check(function(a) return (a + 1):sum() * (a + 2):sum() end, { x }, "add sum add sum mul")
    local function written(a)
      local own = a:softmax(1)
      local before = own:sum()
      own:neg_()
      return before - own:sum()
    end
    fusion.check(written, { x }, "softmax sum neg sum sub", EXACT)
  end)

  it("is never a draw, and two results stay two tensors", function()
    local a, b = wick.compile(function(x) return x:exp(), x:exp() end)(wick.zeros(2))
    a:zero_()
    expect.equal(b, { 1, 1 })
    assert(
      wick.compile(function(x) return x:rand_like() - x:rand_like() end)(a):abs():sum():item() > 0
    )
  end)
end)

describe("constant folding", function()
  local table_
  local function fn(x) return x + table_:softmax(1):cumsum(1) end
  before_each(function() table_ = randn(5000) end)

  it(
    "takes out what depends on captures alone",
    function() fusion.check(fn, { randn(5000) }, "add", EXACT) end
  )

  it("follows every kind of change to a capture without planning again", function()
    local fast, x = wick.compile(fn), randn(5000)
    local changes = {
      function() table_:mul_(2) end,
      function() table_[{ { 1, 9 } }]:fill_(3) end,
      function() table_:set(4, 7) end,
      function()
        wick.compile(function() table_:neg_() end)()
      end,
    }
    fast(x)
    for _, change in ipairs(changes) do
      change()
      expect.equal(fast(x), fn(x))
    end
    assert(fast:stats().plans == 1 and fast:stats().kernels == 1)
  end)

  it("keeps one copy for all plans, and only of the last value", function()
    local program = wick.static.trace(fn, { wick.spec("x", { "n", 1 }) })
    local before = wick.memory_stats().live_bytes
    for rows = 1, 5 do
      local x = wick.zeros(rows, 1)
      program(x):free()
      x:free()
    end
    modes.settled_bytes()
    assert(program:stats().plans == 5)
    local held = wick.memory_stats().live_bytes - before
    assert(held <= 5000 * 4, held)
  end)

  it("leaves captures that the program writes or trains, and results", function()
    local function counting(x) return x + table_:add_(1):softmax(1) end
    assert(fusion.kernels(counting, { randn(5000) }) == "add softmax add")
    local fresh = wick.compile(function() return table_:softmax(1) end)
    fresh():zero_()
    expect.equal(fresh(), table_:softmax(1))
    table_:requires_grad_()
    assert(fusion.kernels(fn, { randn(5000) }):find "^softmax cumsum add backward:")
    assert(wick.no_grad(fusion.kernels, fn, { randn(5000) }) == "add")
  end)

  it("leaves a large value that is made from little", function()
    local row = randn(1000)
    local function outer(x) return (row:unsqueeze(2) * row):sum() * x end
    assert(fusion.kernels(outer, { randn(1) }) == "mul sum mul")
  end)

  it("names the op that fails, on every run, and recovers", function()
    local positions = wick.tensor({ 9 }, { dtype = "int64" })
    local fast = wick.compile(function(x) return x + wick.arange(3):index_select(1, positions) end)
    for _ = 1, 2 do
      expect.error(function() fast(wick.zeros(1)) end, "index_select", "9")
    end
    positions:fill_(3)
    expect.equal(fast(wick.zeros(1)), { 2 })
  end)

  it("survives a failing allocator", function()
    local x = randn(5000)
    expect.survives_failures(function()
      local fast = wick.compile(function(a) return (fn(a) * 2):tanh() + fn(a) end)
      fast(x)
      table_:neg_()
      fast(x)
    end)
  end)
end)
