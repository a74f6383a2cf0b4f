local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

require("tests.support.samples").describe("tallies", {
  nansum = "#reduce_nan",
  nanprod = "#reduce_nan",
  median = "#variance",
  quantile = "#variance",
  count_nonzero = "#variance",
  bincount = "#variance",
  histc = "#histogram",
  histogram = "#histogram",
  unique = "#unique",
  segment_reduce = "#segment_reduce",
})

local function int64(values) return wick.tensor(values, { dtype = "int64" }) end

describe("order statistics", function()
  it("land on whole ranks with a rounded q", function()
    local x = wick.arange(11):float()
    expect.equal(x:quantile({ 0.1, 0.7 }, { interpolation = "higher" }):totable(), { 1, 7 })
    expect.equal(x:quantile({ 0.1, 0.7 }, { interpolation = "lower" }):totable(), { 1, 7 })
  end)

  it("keep infinities, and do not overflow between large values", function()
    expect.equal(wick.tensor({ 1, math.huge }):quantile(1):item(), math.huge)
    expect.equal(wick.tensor({ -3e38, 3e38 }):quantile(0.5):item(), 0)
    expect.equal(wick.full({ 9 }, 6e4, { dtype = "float16" }):nanmean():item(), 6e4)
  end)

  it("refuse bad arguments", function()
    local x = wick.ones(2, 3)
    expect.error(function() x:quantile(1.5) end, "quantile: q must be from 0 to 1, got 1.5")
    expect.error(function() x:quantile(x) end, "q must be a number or a vector")
    expect.error(function() wick.ones(0):quantile(0.5) end, "nothing to pick from")
    expect.error(function() x:median { keepdim = true } end, "median: keepdim needs a dim")
    expect.error(function() x:unique { dim = 3 } end, "unique: dim 3 is out of range")
    expect.error(function() x:unique_consecutive { dim = 3 } end, "unique_consecutive: dim 3")
    expect.error(function() x:unique(1) end, "unique: sorted must be true or false")
  end)
end)

describe("counts", function()
  it("have sizes that follow the values in each run of a program", function()
    testing.check(function(x) return x:bincount(), x:unique { return_counts = true } end, {
      inputs = { { int64 { 2, 2, 2 } }, { int64 { 3, 1, 3 } } },
      expected = {
        { int64 { 0, 3 }, int64 { 2 }, int64 { 3 } },
        { int64 { 1, 0, 2 }, int64 { 1, 3 }, int64 { 1, 2 } },
      },
    })
  end)

  it("go past where float32 stops growing", function()
    local weights = wick.tensor { 2 ^ 24, 1, 1 }
    expect.equal(wick.bincount({ 1, 1, 1 }, weights):item(), 2 ^ 24 + 2)
    expect.equal(wick.zeros(3):histogram(1, { weight = weights }):item(), 2 ^ 24 + 2)
  end)

  it("put each edge in the bin that it starts", function()
    for _, range in ipairs { { 0.1, 0.9 }, { -1.7e308, 1.7e308 } } do
      local _, edges = wick.tensor(range, { dtype = "float64" }):histogram(49)
      local expected = wick.ones({ 49 }, { dtype = "float64" })
      expected[-1] = 2
      expect.equal(edges:histc(49), expected)
    end
  end)

  it("refuse bad arguments", function()
    local x = wick.ones(2)
    expect.error(function() wick.bincount { 0 } end, "bincount: ", "positions start at 1")
    expect.error(function() wick.bincount { 2, -1 } end, "must not be negative, got -1")
    expect.error(function() wick.bincount({ 3 }, { length = 2 }) end, "3 is out of range")
    expect.error(function() wick.bincount({ 3 }, { length = 0 }) end, "length is 0")
    expect.error(function() wick.bincount({ 1 }, x) end, "weights must have the shape of input")
    expect.error(function() x:histc(0) end, "histc: bins must be positive")
    expect.error(function() x:histc(2, 3, 1) end, "finite and ascending, got 3 to 1")
    expect.error(function() (x / 0):histc() end, "must be finite")
    expect.error(function() x:histogram { 1, 3, 2 } end, "must ascend, got 3 before 2")
  end)
end)

describe("segment_reduce", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  it("agrees with whole reductions across threads", function()
    wick.set_num_threads(3)
    local x, ids =
      wick.randint(-99, 99, { 7, 301, 101 }):float(), wick.arange(7 * 301):floor_divide(301) + 1
    expect.equal(x:flatten(1, 2):segment_reduce("sum", { indices = ids }), x:sum(2))
    local lengths = wick.full({ 7 }, 301 * 101, { dtype = "int64" })
    expect.equal(x:flatten():segment_reduce("min", { lengths = lengths }), x:amin { 2, 3 })
  end)

  it("keeps a NaN and its gradient within its segment", function()
    local x = wick.tensor({ 0 / 0, 1, 2, 3 }, { requires_grad = true })
    local y = x:segment_reduce("prod", { lengths = { 2, 2 } })
    expect.equal(wick.grad(y:sum(), x):totable(), { 1, 0 / 0, 3, 2 })
  end)

  it("refuses bad segments", function()
    for text, options in pairs {
      ["exactly one of"] = {},
      ["must sum to 3"] = { lengths = { 1, 1 } },
      ["must not be negative"] = { lengths = { 4, -1 } },
      ["must be sorted, got 1 after 2"] = { indices = { 1, 2, 1 } },
      ["positions start at 1"] = { indices = { 0, 1, 1 } },
      ["one id for each slice"] = { indices = { 1, 1 } },
      ["3 is out of range"] = { indices = { 1, 2, 3 }, num_segments = 2 },
      ["at most 4, got 5"] = { offsets = { 1, 5 } },
    } do
      expect.error(function() wick.ones(3):segment_reduce("sum", options) end, text)
    end
    local bytes = wick.ones(1):to "int8"
    expect.error(
      function() bytes:segment_reduce("max", { lengths = { 1 }, initial = 999 }) end,
      "int8"
    )
  end)
end)
