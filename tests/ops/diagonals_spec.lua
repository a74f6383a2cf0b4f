local expect = require "tests.support.expect"
local wick = require "wick"

require("tests.support.samples").describe("diagonals", {
  diag = "#diag",
  diag_embed = "#diag",
  diagonal = "#diag",
  diagonal_scatter = "#diagonal_scatter",
  repeat_interleave = "#repeat_interleave",
  roll = "#roll",
  trace = "#trace",
})

describe("diagonals, rolls and repeats", function()
  it("give a view only from diagonal", function()
    local x = wick.zeros(2, 2)
    x:diagonal(-1):fill_(1)
    for _, copy in ipairs { x:diag(), x:roll(0), x:roll(2, 1), x:repeat_interleave(1) } do
      copy:fill_(9)
    end
    expect.equal(x:totable(), { { 0, 0 }, { 1, 0 } })
  end)

  it("name what does not fit", function()
    local x, repeated = wick.zeros(2, 3), wick.repeat_interleave
    expect.error(function() x:diagonal(0, 2, -1) end, "dim1 and dim2 must differ")
    expect.error(function() x[1]:trace() end, "at least 2 dims")
    expect.error(function() x:sum():diag() end, "a vector or a matrix")
    expect.error(function() x:diagonal_scatter(x) end, "the diagonal's shape [2], got [2, 3]")
    expect.error(function() x:diag_embed(2 ^ 58) end, "too many elements")
    expect.error(function() x:roll({ 1, 2 }) end, "one number for each of dims")
    expect.error(function() repeated(x, -1) end, "must not be negative")
    expect.error(function() repeated(x, { 1, -1 }, 1) end, "must not be negative")
    expect.error(function() repeated(x, { 1, 2 }, 2) end, "1 count or 3, got 2")
    expect.error(function() repeated(x, 1.5) end, "must hold integers")
    for _, size in ipairs { 0, 2, 4 } do
      expect.error(function() repeated(x, { 1, 2 }, 1, { output_size = size }) end, "output_size")
    end
  end)
end)
