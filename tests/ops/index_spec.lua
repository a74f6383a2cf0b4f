local core = require "wick.core"
local wick = require "wick"

require("tests.support.samples").describe "index"

local function long(data) return wick.tensor(data, { dtype = "int64" }) end
local function grid() return wick.arange(1, 7):float():reshape(2, 3) end
local function fails(message, fn, ...)
  local ok, problem = pcall(fn, ...)
  assert.is_false(ok)
  assert.matches(message, problem, 1, true)
end
local function assign(x, key, value) x[key] = value end

--- The bytes that `fn` holds at most, under a cap that leaves it only that much.
local function within(bytes, fn)
  collectgarbage()
  wick.set_memory_limit(wick.memory_stats().live_bytes + bytes)
  local ok, problem = pcall(fn)
  wick.set_memory_limit(nil)
  assert(ok, problem)
end

describe("assignment through indices", function()
  it("changes nothing when an index is bad", function()
    local x = grid()
    fails("index 4 is out of range; expected 1 to 3", assign, x, { {}, long { 1, 2, 4 } }, 0)
    fails("positions start at 1", x.index_add_, x, 1, { 1, 0 }, grid())
    fails("index -4 is out of range", x.scatter_, x, 2, { { 1 }, { -4 } }, 9)
    assert.same(grid():totable(), x:totable())
  end)

  it("keeps the last of repeated writes", function()
    local x = wick.zeros(2)
    x[long({ { 1, 2 }, { 2, 1 }, { 1, 1 } }):t()] = grid()
    assert.same({ 6, 4 }, x:totable())
  end)

  it("reads an overlapping source or index first", function()
    local x = wick.tensor { 1, 2, 3, 4 }
    x[long { 2, 3, 4, 1 }] = x
    assert.same({ 4, 1, 2, 3 }, x:totable())
    x[long { 2, 3 }] = x[{ { 1, 2 } }]
    assert.same({ 4, 4, 1, 3 }, x:totable())
    local order = long { 2, 3, 1 }
    order[order] = { 7, 8, 9 }
    assert.same({ 9, 7, 8 }, order:totable())
  end)

  it("does not copy the tensor", function()
    local x = wick.zeros(1000, 100)
    local mask = x:eq(0)
    within(x:numel(), function()
      x[mask] = 1
      x[long { 5 }] = 2
      x:index_add_(1, { 5 }, wick.ones(1, 100))
      x:scatter_add_(1, { { 5 } }, 4)
    end)
    assert.same({ 1, 3, 7 }, { x:get(4, 1), x:get(5, 2), x:get(5, 1) })
  end)

  it("refuses numbers that do not fit", function()
    local x = wick.zeros(2, { dtype = "uint8" })
    fails("256 does not fit in uint8", assign, x, long { 1 }, 256)
    fails("-1 does not fit in uint8", assign, x, x:eq(0), -1)
    fails("300 does not fit in uint8", x.masked_fill, x, x:eq(0), 300)
    fails("cannot add float32 values", x.index_put_, x, { { 1 } }, wick.ones(1), true)
  end)

  it("refuses a leaf that needs gradients, and a tensor that overlaps itself", function()
    local leaf = grid():requires_grad_()
    fails("a leaf that requires gradients", assign, leaf, long { 1 }, 0)
    fails("a leaf that requires gradients", assign, leaf, leaf:gt(2), 0)
    fails("share memory", assign, wick.ones(1):expand(3), long { 1 }, 0)
  end)

  it("accepts a value with extra leading dims of size 1", function()
    local x = grid()
    x[1] = wick.zeros(1, 1, 3)
    assert.same({ { 0, 0, 0 }, { 4, 5, 6 } }, x:totable())
  end)

  it("adds 16-bit floats without stalling", function()
    local total = wick.zeros(1, { dtype = "bfloat16" })
    total:index_put_({ wick.ones(1024, { dtype = "int64" }) }, 1, true)
    assert.equal(1024, total:item())
  end)
end)

describe("indexing", function()
  it("gives the same rows on any number of threads", function()
    local threads, x = wick.get_num_threads(), wick.arange(700 * 301):reshape(700, 301)
    local rows = wick.randperm(700)
    local expected = (rows:unsqueeze(2) - 1) * 301 + wick.arange(301)
    wick.set_num_threads(3)
    local picked, across = x:index_select(1, rows), x:t():index_select(2, rows)
    wick.set_num_threads(threads)
    assert.is_true(picked:equal(expected) and across:equal(expected:t()))
  end)

  it("names what is wrong with an index", function()
    local x = grid()
    fails("positions start at 1", x.index, x, { { 0 } })
    fails("nothing to pick from", x.index, wick.zeros(0), { { 1 } })
    fails("an index must hold integers, got float32", x.index, x, { x })
    fails("cannot broadcast the index of shape [3]", x.index, x, { { 1, 2 }, { 1, 2, 3 } })
    fails("the indices take 3 dims", x.index, x, { 1, 1, 1 })
    fails("more dims than the 2", x.index, x, { x:gt(0), 1 })
    fails("a mask of shape [3] does not match [2, 3] from dim 1", x.index, x, { x[1]:gt(0) })
    fails("a mask of shape [1, 3] does not match", assign, x, wick.ones(1, 3):gt(0), 0)
    fails("at most 8", x.index, x, { long({ 1 }):reshape(1, 1, 1, 1, 1, 1, 1, 1) })
    fails("cannot broadcast values of shape [2]", assign, x, long { 1 }, wick.ones(2))
    local tall, wide = long({ 1 }):expand(2 ^ 40, 1), long({ 1 }):expand(2 ^ 40)
    fails("too many elements", assign, x, { tall, wide }, 0)
  end)

  it("checks the arguments of the ops along a dim", function()
    local x = grid()
    fails("index must be a vector", x.index_select, x, 1, { { 1 } })
    fails("index must hold integers, got bool", x.index_select, x, 1, { true, false })
    fails("as many dims as input", x.gather, x, 1, { 1 })
    fails("larger than input in dim 1", x.gather, x, 2, { { 1 }, { 1 }, { 1 } })
    fails("larger than src in dim 2", x.scatter, x, 1, { { 1, 1 } }, wick.ones(1, 1))
    fails("src must be float32 like input", x.scatter, x, 1, { { 1 } }, long { { 1 } })
    fails("source must have shape [1, 3], got [2, 3]", x.index_add, x, 1, { 1 }, x)
    fails("mask must be a bool tensor", x.masked_select, x, x)
    fails("value must be one number", x.masked_fill, x, x:gt(0), x)
    fails("as_tuple must be true or false", x.nonzero, x, { as_tuple = 1 })
  end)

  it("takes ids and labels from 1 only", function()
    fails("id is 0, but positions start at 1", core.nn.embedding, { 0 }, grid())
    fails("id -1 is out of range; expected 1 to 2", core.nn.embedding, { -1 }, grid())
    fails("padding_idx 3 is out of range", core.nn.embedding, { 1 }, grid(), 3)
    fails("weight must be a matrix", core.nn.embedding, { 1 }, wick.ones(3))
    fails("label 4 is out of range; expected 1 to 3", core.nn.one_hot, { 4 }, 3)
    fails("label -1 is out of range", core.nn.one_hot, { -1 })
    fails("num_classes must be given", core.nn.one_hot, long {})
  end)
end)
