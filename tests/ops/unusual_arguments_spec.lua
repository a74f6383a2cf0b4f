local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

local internal = require("wick.core").internal

describe("unusual arguments", function()
  it("argsort_rows does no more work than memory holds", function()
    local wide = wick.zeros(1, 1):expand(2, 2 ^ 58)
    expect.error(function() internal.argsort_rows(wide) end, "memory")
  end)

  it("link_pseudoinverse checks its shapes", function()
    for _, shape in ipairs { { 3 }, { 4, 2, 3 }, { 5, 3, 2 } } do
      expect.error(
        function() internal.link_pseudoinverse(wick.ones(4, 2, 3), wick.ones(shape)) end,
        "the shape of A transposed"
      )
    end
  end)

  it("values that were found without vectors have no gradient", function()
    local x = wick.eye(2):requires_grad_()
    local eigenvalues = internal.symmetric_eigen(x, false, false)
    local _, singular_values = internal.singular_values(x, "none")
    for _, values in ipairs { eigenvalues, singular_values } do
      expect.error(function() values:sum():backward() end, "needs the vectors")
    end
  end)

  it("cross finds its dim among the free ones", function()
    local x, y = wick.tensor { { 1 }, { 0 }, { 0 } }, wick.tensor { { 0 }, { 1 }, { 0 } }
    local program = wick.static.trace(
      function(a) return wick.cross(a, y) end,
      { wick.spec("x", { "n", 1 }) }
    )
    expect.equal(program(x):totable(), { { 0 }, { 0 }, { 1 } })
  end)

  it("a test copy uses the statistics of a batch norm that has stopped tracking", function()
    local norm, x = wick.nn.BatchNorm1d(3), wick.randn(4, 3)
    norm(x)
    norm.track_running_stats = false
    local mean = norm.running_mean:clone()
    local program = wick.static.trace(norm, { wick.spec("x", { 4, 3 }) })
    testing.assert_close(program(x), norm(x))
    expect.equal(norm.running_mean, mean)
    local copy = program:clone { for_test = true }
    norm:eval()
    testing.assert_close(copy(x), norm(x))
  end)
end)
