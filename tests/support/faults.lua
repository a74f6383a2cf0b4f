-- Runs the sweeps of tests/faults.
local scenarios = require "tests.faults.scenarios"
local shell = require "tests.support.shell"

local faults = { names = scenarios.names, writes = scenarios.writes }

faults.MEMORY = { "heap", "allocator+", "malloc", "malloc+", "lua", "lua+" }

local HOST = shell.quote(shell.build .. "/tests/faults/fault_host")
local SWEEP = shell.quote(shell.root .. "/tests/faults/sweep.lua")

--- Raises unless a scenario survives the faults of each list, at `most` places or else at all. The
--- lists are tried side by side, each in a folder of its own.
function faults.survives(folder, name, most, ...)
  local lines = {}
  for i, list in ipairs { ... } do
    local place = shell.quote(folder.path .. "/" .. i)
    local words = { "mkdir", place, "&&", HOST, SWEEP, place, name, most or "1e9", list, "&" }
    lines[i] = table.concat(words, " ")
  end
  local run = shell.run(table.concat(lines, "\n") .. " wait")
  local problems, reports = run.out:gsub("%f[%d][1-9]%d* trials\n", "")
  assert(problems == "" and reports == #lines, run.out .. run.err)
end

return faults
