-- The C host in scripts/examples/game.c, with its script and with others.
local shell = require "tests.support.shell"

local folder = shell.scratch_folder()
local script = shell.output("realpath scripts/examples/game.lua", shell.root):match "[^\n]+"

local function play(code)
  if shell.run("test -x tests/game", shell.build).status ~= 0 then pending "Check is missing" end
  folder:write("script.lua", code)
  return folder:run(shell.quote(shell.build .. "/tests/game") .. " script.lua")
end

local function arrivals(run)
  local first, last = run.out:match "^frame +0: +(%d+) of 100.*frame 300: +(%d+) of 100[^\n]*\n$"
  return tonumber(first), tonumber(last)
end

describe("the game example", function()
  it("steers every agent to its goal, in the host's memory and without allocating", function()
    local run = play(([[
      local wick, agents = require "wick", ...
      assert(wick.memory_stats().peak_bytes == 0, "the agents were copied")
      local steer, frame, allocations = assert(loadfile %q)(agents), 0, nil
      return function()
        steer()
        frame = frame + 1
        allocations = allocations or wick.memory_stats().allocations
        assert(wick.memory_stats().allocations == allocations, "a frame allocates")
        if frame == 301 then
          local offsets = agents[{{}, {1, 2}}] - agents[{{}, {3, 4}}]
          io.stderr:write(offsets:abs():max():item() < 0.05 and "seen" or "stale")
        end
      end]]):format(script))
    local first, last = arrivals(shell.expect(run, { status = 0, err = "seen" }))
    assert(first < 5 and last == 100, run.out)
  end)

  it("moves nobody by itself", function()
    local first, last = arrivals(play "return function() end")
    assert(first < 5 and last == first)
  end)

  it("reports a script that passes its cap on memory", function()
    local run = shell.expect(play "require('wick').ones(2^25)", { status = 1 })
    shell.holds(run.err, "game: script.lua:1: ones: out of memory", "the host's limit")
  end)
end)
