-- Packages: lua5.4
local shell = require "tests.support.shell"

local SCRIPT = shell.quote(shell.root .. "/tests/faults/resident.lua")
local MODULE = shell.quote(shell.build .. "/?.so")

-- A leak of the smallest block, 16 bytes, in each of a million steps would be 14 times this.
local MOST_GROWTH_KIB = 1024

describe("resident memory in stock lua5.4", function()
  for _, mode in ipairs { "incremental", "generational" } do
    for _, case in ipairs {
      { "calls", 1e7, "ten million calls of a program" },
      { "reusing", 1e7, "ten million calls with reuse_outputs" },
      { "training", 1e6, "a million eager training steps" },
    } do
      it(("is flat over %s, with the %s collector"):format(case[3], mode), function()
        local line = ("LUA_CPATH=%s lua5.4 %s %s %s %d"):format(
          MODULE,
          SCRIPT,
          mode,
          case[1],
          case[2]
        )
        local output, sizes = shell.output(line), {}
        for size in output:gmatch "%d+" do
          sizes[#sizes + 1] = tonumber(size)
        end
        assert(#sizes == 10 and math.max(table.unpack(sizes)) - sizes[1] < MOST_GROWTH_KIB, output)
      end)
    end
  end
end)
