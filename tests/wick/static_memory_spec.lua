local core = require "wick.core"
local expect = require "tests.support.expect"
local wick = require "wick"

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, nn = expect.equal, wick.nn

local function live_bytes()
  settled_bytes()
  return wick.memory_stats().live_bytes
end

describe("working memory", function()
  it("and parameters are shared by the graphs for each sequence length #bucketed_graphs", function()
    local function trainer(wrap)
      wick.manual_seed(1)
      local cell = nn.Linear(8, 8)
      local opt = wick.optim.SGD(cell:parameters(), { lr = 0.1 })
      return wrap(function(sequence)
        local h = wick.zeros_like(sequence[1])
        for _, x in ipairs(sequence:unbind(1)) do
          h = (cell(h) + x):tanh()
        end
        opt:zero_grad()
        h:square():mean():backward()
        opt:step()
        return cell.weight:detach():clone()
      end)
    end
    local eager, fast = trainer(function(fn) return fn end), trainer(wick.compile)
    local before, largest, sum = live_bytes(), 0, 0
    for i, length in ipairs { 6, 9, 7, 8, 6, 9, 8, 7 } do
      local batch = wick.randn(length, 512, 8)
      wick.testing.assert_close(fast(batch), eager(batch))
      batch:free()
      largest = math.max(largest, fast:stats().arena_bytes)
      sum = sum + (i <= 4 and fast:stats().arena_bytes or 0)
    end
    assert(fast:stats().traces == 4 and fast:stats().plans == 4 and sum > 3 * largest)
    local held = live_bytes() - before
    assert(held >= largest and held < largest + 4096, held)
  end)

  it("can be shared by any programs, and goes with the last", function()
    local function program()
      return wick.static.trace(function(x) return x:exp():sum() end, { wick.spec("x", { "n" }) })
    end
    local x = wick.zeros(4096)
    local before, programs = live_bytes(), { program(), program() }
    equal({ programs[1](x), programs[2](x) }, { 4096, 4096 })
    local apart = live_bytes() - before
    core.share_arenas(programs[2]._handle, programs[1]._handle)
    core.share_arenas(programs[1]._handle, programs[1]._handle)
    equal({ programs[1](x), programs[2](x) }, { 4096, 4096 })
    assert(apart >= 2 * 16384 and live_bytes() - before == apart / 2)
    programs[1] = nil
    assert(live_bytes() - before == apart / 2)
    programs[2] = nil
    assert(live_bytes() == before)
  end)
end)
