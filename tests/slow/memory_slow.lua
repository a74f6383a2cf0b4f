-- Packages: lua5.4
local shell = require "tests.support.shell"

local SCRIPT = shell.quote(shell.root .. "/tests/faults/resident.lua")
local MODULE = shell.quote(shell.build .. "/?.so")
local MODES = { "incremental", "generational" }

-- Old garbage may double Lua's heap of 1.5 MiB before a generational collector looks at it. A leak of
-- the smallest block, 16 bytes, in each of a million steps would be seven times this.
local MOST_GROWTH_KIB = 2048

describe("resident memory in stock lua5.4, in both collector modes, is flat over", function()
  for _, case in ipairs {
    { "calls 1e7", "ten million calls of a program" },
    { "reusing 1e7", "ten million calls with reuse_outputs" },
    { "training 1e6", "a million eager training steps" },
  } do
    it(case[2], function()
      local runs = {}
      for i, mode in ipairs(MODES) do
        runs[i] = io.popen(("LUA_CPATH=%s lua5.4 %s %s %s"):format(MODULE, SCRIPT, mode, case[1]))
      end
      for i, run in ipairs(runs) do
        local output, sizes = run:read "*a", {}
        for size in output:gmatch "%d+" do
          sizes[#sizes + 1] = tonumber(size)
        end
        assert(run:close() and #sizes == 10, output)
        local growth = math.max(table.unpack(sizes)) - sizes[1]
        assert(growth < MOST_GROWTH_KIB, MODES[i] .. ":\n" .. output)
      end
    end)
  end
end)
