local profiles = require "tests.support.profiles"
local shell = require "tests.support.shell"
local wick = require "wick"

describe("the profiler", function()
  local folder = shell.scratch_folder()

  local function both(x)
    local side = wick.Stream("side"):run(wick.matmul, x, x)
    return side + x:cumsum(1)
  end

  it("has a track for each stream, also in the background #profiler", function()
    local x = wick.randn(64, 64)
    local program = wick.static.trace(both, { x }, { passes = false })
    local rows = profiles.of(function()
      for _ = 1, 20 do
        program:start(x)
        program(x)
      end
    end)
    assert(rows.matmul.calls == 40 and rows.cumsum.calls == 40 and rows["(program)"].calls == 40)
    assert(profiles.rows({ group_by = "stream" }).side.calls == 40)
    wick.profiler.export_chrome_trace(folder.path .. "/t.json")
    local named, tracks, counts = profiles.trace(folder.path .. "/t.json"), {}, {}
    for _, event in ipairs(named "thread_name") do
      tracks[event.tid] = event.args.name
    end
    for _, event in ipairs(named "matmul") do
      counts[tracks[event.tid]] = (counts[tracks[event.tid]] or 0) + 1
    end
    assert(counts["main, stream side"] == 20 and counts["background, stream side"] == 20)
  end)
end)
