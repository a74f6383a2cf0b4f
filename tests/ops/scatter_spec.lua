local expect = require "tests.support.expect"
local wick = require "wick"

require("tests.support.samples").describe("scatter", {
  gather = "#gather",
  gather_nd = "#gather_scatter_nd",
  index_add = "#index_copy_add",
  index_copy = "#index_copy_add",
  index_select = "#index_select",
  masked_scatter = "#masking",
  multiplex = "#multiplex",
  ["nn.one_hot"] = "#one_hot",
  ravel_multi_index = "#ravel_index",
  scatter = "#scatter",
  scatter_add = "#masking",
  scatter_nd = "#gather_scatter_nd",
  scatter_nd_add = "#gather_scatter_nd",
  scatter_reduce = "#masking",
  take_along_dim = "#masking",
  unravel_index = "#ravel_index",
})

local function long(data) return wick.tensor(data, { dtype = "int64" }) end

describe("gather and scatter", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  it("agree with subscripts when threads share the work", function()
    wick.set_num_threads(3)
    for _, shape in ipairs { { 310, 320 }, { 2, 50000 }, { 100000, 1 } } do
      for dim = 1, 2 do
        local x, src = wick.randn(shape), wick.randn(shape)
        local index = wick.randint(1, shape[dim] + 1, shape)
        local places = { wick.arange(1, shape[1] + 1):unsqueeze(2), wick.arange(1, shape[2] + 1) }
        places[dim] = index
        assert(x:gather(dim, index):equal(x:index(places)))
        assert(x:scatter(dim, index, src):equal(x:index_put(places, src)))
        assert(x:scatter_add(dim, index, src):equal(x:index_put(places, src, true)))
        index[{ -1, -1 }] = 0
        expect.error(function() x:gather(dim, index) end, "positions start at 1")
      end
    end
  end)

  it("take an index that is expanded over rows", function()
    local x, rows = wick.arange(15):reshape(3, 5):float(), long { 3, 3, 1 }
    local index = rows:unsqueeze(2):expand(3, 5)
    expect.equal(x:gather(1, index), x:index_select(1, rows))
    expect.equal(x:scatter_add(1, index, x), x:index_add(1, rows, x))
  end)

  it("read an index or source that is the destination first", function()
    local x = long { 2, 3, 1 }
    expect.equal(x:scatter_(1, x, long { 7, 8, 9 }):totable(), { 9, 7, 8 })
    expect.equal(x:scatter_add_(1, { 2, 3, 1 }, x):totable(), { 17, 16, 15 })
  end)

  it("reduce in more bits than narrow dtypes have", function()
    local ones = wick.ones(4096, { dtype = "int64" })
    local sum = wick.zeros(1):half():scatter_reduce(1, ones, ones:half(), "sum")
    expect.equal(sum:item(), 4096)
    local bytes = wick.full({ 4096 }, 200, { dtype = "uint8" })
    expect.equal(bytes:scatter_reduce(1, ones, bytes, "mean"):get(1), 200)
  end)

  it("name what does not fit", function()
    local x = wick.zeros(2, 3)
    local function bad(fn, text, ...)
      local args = { ... }
      expect.error(function() fn((table.unpack or unpack)(args)) end, text)
    end
    bad(wick.index_select, "index 4 is out of range", x, 2, { { 1, 4 } })
    bad(wick.index_select, "positions start at 1", x, 2, { 0 }, { mode = "wrap" })
    bad(wick.take, "nothing to pick from", wick.zeros(0), { 1 }, { mode = "clip" })
    bad(wick.take_along_dim, "broadcast outside dim 2", x, { { 1 }, { 1 }, { 1 } }, 2)
    bad(wick.scatter_reduce, "numeric input", x:bool(), 1, { { 1 } }, true, "mean")
    bad(wick.scatter_add, "cannot combine", x:long(), 1, { { 1 } }, 0.5)
    bad(wick.index_copy, "source must have shape [1, 3]", x, 1, { 1 }, x)
    bad(wick.masked_scatter, "source has only 3 elements", x, x:eq(0), x[1])
    bad(wick.gather_nd, "index has 3 coordinates", x, { 1, 1, 1 })
    bad(wick.scatter_nd_add, "updates must have shape [1, 3]", x, { { 1 } }, x)
    bad(wick.multiplex, "index 3 is out of range", { x, x }, { 1, 3 })
    bad(wick.ravel_multi_index, "index 3 is out of range", { { 3 }, { 1 } }, { 2, 3 })
    bad(wick.unravel_index, "index 7 is out of range", { 7 }, { 2, 3 })
    bad(wick.unravel_index, "too many elements", { 7 }, { 2 ^ 40, 2 ^ 40 })
    bad(wick.nn.one_hot, "label 4 is out of range", { 4 }, 3)
    bad(wick.nn.one_hot, "300 does not fit", { 1 }, 3, { on_value = 300, dtype = "uint8" })
  end)
end)
