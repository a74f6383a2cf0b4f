local expect = require "tests.support.expect"
local wick = require "wick"

require("tests.support.samples").describe("index", {
  gather = "#gather",
  index_select = "#index_select",
  masked_fill = "#masking",
  masked_select = "#masking",
  ["nn.embedding"] = "#embedding",
  nonzero = "#nonzero",
})

local function long(data) return wick.tensor(data, { dtype = "int64" }) end
local function grid() return wick.arange(1, 7):float():reshape(2, 3) end

--- Runs `fn` with room for only so many more bytes.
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
    expect.error(
      function() x[{ {}, long { 1, 2, 4 } }] = 0 end,
      "index 4 is out of range; expected 1 to 3"
    )
    expect.error(function() x:index_add_(1, { 1, 0 }, grid()) end, "positions start at 1")
    expect.error(function() x:scatter_(2, { { 1 }, { -4 } }, 9) end, "index -4 is out of range")
    expect.equal(x:totable(), grid():totable())
  end)

  it("keeps the last of repeated writes", function()
    local x = wick.zeros(2)
    x[long({ { 1, 2 }, { 2, 1 }, { 1, 1 } }):t()] = grid()
    expect.equal(x:totable(), { 6, 4 })
  end)

  it("reads an overlapping source or index first", function()
    local x = wick.tensor { 1, 2, 3, 4 }
    x[long { 2, 3, 4, 1 }] = x
    expect.equal(x:totable(), { 4, 1, 2, 3 })
    x[long { 2, 3 }] = x[{ { 1, 2 } }]
    expect.equal(x:totable(), { 4, 4, 1, 3 })
    local order = long { 2, 3, 1 }
    order[order] = { 7, 8, 9 }
    expect.equal(order:totable(), { 9, 7, 8 })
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
    expect.equal({ x:get(4, 1), x:get(5, 2), x:get(5, 1) }, { 1, 3, 7 })
  end)

  it("refuses numbers that do not fit", function()
    local x = wick.zeros(2, { dtype = "uint8" })
    expect.error(function() x[long { 1 }] = 256 end, "256 does not fit in uint8")
    expect.error(function() x[x:eq(0)] = -1 end, "-1 does not fit in uint8")
    expect.error(function() x:masked_fill(x:eq(0), 300) end, "300 does not fit in uint8")
    expect.error(
      function() x:index_put_({ { 1 } }, wick.ones(1), true) end,
      "cannot add float32 values"
    )
  end)

  it("refuses a leaf that needs gradients, and a tensor that overlaps itself", function()
    local leaf = grid():requires_grad_()
    expect.error(function() leaf[long { 1 }] = 0 end, "a leaf that requires gradients")
    expect.error(function() leaf[leaf:gt(2)] = 0 end, "a leaf that requires gradients")
    expect.error(function() wick.ones(1):expand(3)[long { 1 }] = 0 end, "share memory")
  end)

  it("accepts a value with extra leading dims of size 1", function()
    local x = grid()
    x[1] = wick.zeros(1, 1, 3)
    expect.equal(x:totable(), { { 0, 0, 0 }, { 4, 5, 6 } })
  end)

  it("adds 16-bit floats without stalling", function()
    local total = wick.zeros(1, { dtype = "bfloat16" })
    total:index_put_({ wick.ones(1024, { dtype = "int64" }) }, 1, true)
    expect.equal(total:item(), 1024)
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
    assert(picked:equal(expected) and across:equal(expected:t()))
  end)

  it("names what is wrong with an index", function()
    local x = grid()
    expect.error(function() x:index({ { 0 } }) end, "positions start at 1")
    expect.error(function() wick.index(wick.zeros(0), { { 1 } }) end, "nothing to pick from")
    expect.error(function() wick.zeros(0):index_put({ { 1 } }, 1) end, "nothing to pick from")
    expect.error(function() x:index({ x }) end, "an index must hold integers, got float32")
    expect.error(
      function() x:index({ { 1, 2 }, { 1, 2, 3 } }) end,
      "cannot broadcast the index of shape [3]"
    )
    expect.error(function() x:index({ 1, 1, 1 }) end, "the indices take 3 dims")
    expect.error(function() x:index({ x:gt(0), 1 }) end, "more dims than the 2")
    expect.error(
      function() x:index({ x[1]:gt(0) }) end,
      "a mask of shape [3] does not match [2, 3] from dim 1"
    )
    expect.error(
      function() x[wick.ones(1, 3):gt(0)] = 0 end,
      "a mask of shape [1, 3] does not match"
    )
    expect.error(
      function() x:index({ long({ 1 }):reshape(1, 1, 1, 1, 1, 1, 1, 1) }) end,
      "at most 8"
    )
    expect.error(
      function() x[long { 1 }] = wick.ones(2) end,
      "cannot broadcast values of shape [2]"
    )
    local tall, wide = long({ 1 }):expand(2 ^ 40, 1), long({ 1 }):expand(2 ^ 40)
    expect.error(function() x[{ tall, wide }] = 0 end, "too many elements")
  end)

  it("checks the arguments of the ops along a dim", function()
    local x = grid()
    expect.error(function() x:index_fill(1, { { 1 } }, 0) end, "index must be a vector")
    expect.error(
      function() x:index_select(1, { true, false }) end,
      "index must hold integers, got bool"
    )
    expect.error(function() x:gather(1, { 1 }) end, "as many dims as input")
    expect.error(function() x:gather(2, { { 1 }, { 1 }, { 1 } }) end, "larger than input in dim 1")
    expect.error(
      function() x:scatter(1, { { 1, 1 } }, wick.ones(1, 1)) end,
      "larger than src in dim 2"
    )
    expect.error(
      function() x:scatter(1, { { 1 } }, long { { 1 } }) end,
      "src must be float32 like input"
    )
    expect.error(
      function() x:index_add(1, { 1 }, x) end,
      "source must have shape [1, 3], got [2, 3]"
    )
    expect.error(function() x:masked_select(x) end, "mask must be a bool tensor")
    expect.error(function() x:masked_fill(x:gt(0), x) end, "value must be one number")
    expect.error(function() x:nonzero({ as_tuple = 1 }) end, "as_tuple must be true or false")
  end)

  it("takes ids and labels from 1 only", function()
    expect.error(
      function() wick.nn.embedding({ 0 }, grid()) end,
      "id is 0, but positions start at 1"
    )
    expect.error(
      function() wick.nn.embedding({ -1 }, grid()) end,
      "id -1 is out of range; expected 1 to 2"
    )
    expect.error(
      function() wick.nn.embedding({ 1 }, grid(), 3) end,
      "padding_idx 3 is out of range"
    )
    expect.error(function() wick.nn.embedding({ 1 }, wick.ones(3)) end, "weight must be a matrix")
    expect.error(
      function() wick.nn.one_hot({ 4 }, 3) end,
      "label 4 is out of range; expected 1 to 3"
    )
    expect.error(function() wick.nn.one_hot({ -1 }) end, "label -1 is out of range")
    expect.error(function() wick.nn.one_hot(long {}) end, "num_classes must be given")
  end)
end)

describe("indexing in a program", function()
  it("follows sizes that depend on the data", function()
    local found = wick.compile(function(x) return x:gt(4):nonzero(), x[x:gt(4)] * 2 end)
    expect.equal({ found(grid()) }, { long { { 2, 2 }, { 2, 3 } }, wick.tensor { 10, 12 } })
    expect.equal({ found(grid() - 1) }, { long { { 2, 3 } }, wick.tensor { 10 } })
    expect.equal({ found(-grid()) }, { long({}):reshape(0, 2), wick.zeros(0) })
  end)

  it("shrinks the rows of a captured embedding", function()
    local weight = wick.tensor({ { 3, 4 }, { 0, 2 } }, { requires_grad = true })
    wick.compile(function(ids) wick.nn.embedding(ids, weight, { max_norm = 1 }) end)(long { 1 })
    require("wick.testing").assert_close(weight, wick.tensor { { 0.6, 0.8 }, { 0, 2 } })
  end)

  it("checks the indices on every run", function()
    local put = wick.compile(function(x, rows) x[rows] = 0 end)
    local x = grid()
    put(x, long { 1, 1 })
    expect.error(function() put(x, long { 2, 3 }) end, "index 3 is out of range")
    expect.equal(x:totable(), { { 0, 0, 0 }, { 4, 5, 6 } })
  end)
end)
