-- tests/ops/bad_arguments_spec.lua goes deeper into the ops, whose signatures it knows.
local shell = require "tests.support.shell"

local PARTS = 8

describe("wrong and extreme arguments give public functions only clear errors,", function()
  local folder = shell.scratch_folder()
  local script =
    shell.quote(shell.output("pwd", shell.root):match "[^\n]+" .. "/tests/support/bad_calls.lua")

  for part = 1, PARTS do
    it(("part %d of %d"):format(part, PARTS), function()
      local line = ("wick %s %d %d %d </dev/null"):format(script, math.random(1e6), part, PARTS)
      shell.expect(folder:run(line), { status = 0 })
      local tried, faults = folder:read("report.txt"):match "^(%d+) tried\n(.*)$"
      assert(faults == "", ("%s\nin an empty folder, repeat with: %s"):format(faults, line))
      assert(tonumber(tried) > 50)
    end)
  end
end)
