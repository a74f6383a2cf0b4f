local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

describe("benchmark", function()
  -- Time passes only when a function under test says so.
  local real_clock, now = wick.clock, 0
  before_each(function()
    now, wick.clock = 0, function() return now end
  end)
  after_each(function() wick.clock = real_clock end)

  it("gives the median of the samples after the warm-up #benchmark", function()
    local costs = { 100, 4, 4, 1, 3, 9, 9, 1, 1 }
    local timings = testing.benchmark(
      function() now = now + table.remove(costs, 1) end,
      { warmup = 1, repeats = 4, calls = 2 }
    )
    local due =
      { device = "cpu", median = 3, min = 1, max = 9, calls = 2, samples = { 4, 2, 9, 1 } }
    expect.equal({ #timings, timings[1], costs }, { 1, due, {} })
  end)

  it(
    "covers functions, sizes and devices, leaves out the making of inputs, and prints #benchmark",
    function()
      local timings = testing.benchmark({
        slow = function(x) now = now + x:numel() end,
        quick = function(x) now = now + x:numel() / 2 ^ 20 end,
      }, {
        sizes = { 2, { 4, 8 } },
        devices = { "cpu" },
        inputs = function(size, device)
          now = now + 1000
          return wick.ones(size, { device = device })
        end,
      })
      expect.equal({ timings[1].calls, timings[3].calls, timings[4].size }, { 1024, 1, { 4, 8 } })
      assert(tostring(timings) == [[
function    size  device   median      min      max
quick          2  cpu     1.91 us  1.91 us  1.91 us
quick     [4, 8]  cpu     30.5 us  30.5 us  30.5 us
slow           2  cpu      2.00 s   2.00 s   2.00 s
slow      [4, 8]  cpu      32.0 s   32.0 s   32.0 s]], tostring(timings))
    end
  )

  it("hands over the size and the device when there are no inputs", function()
    local seen = {}
    testing.benchmark(
      function(size, device) seen[size] = device end,
      { sizes = { 5, 6 }, calls = 1 }
    )
    expect.equal(seen, { [5] = "cpu", [6] = "cpu" })
  end)

  it("checks its arguments", function()
    for problem, options in pairs {
      ["repeats must be a whole number from 1"] = { repeats = 0 },
      ["sizes must be a list"] = { sizes = 3 },
      ['"tpu"'] = { devices = { "tpu" } },
      ["inputs must be a function"] = { inputs = { 1 } },
      ['did you mean "sizes"'] = { size = { 1 } },
    } do
      expect.error(function() testing.benchmark(print, options) end, "benchmark: ", problem)
    end
    expect.error(function() testing.benchmark { a = 1 } end, "fn must be a function")
  end)
end)
