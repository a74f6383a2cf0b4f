-- Two independent branches on one stream and on two, with one thread for each kernel.
-- Usage: wick scripts/bench/streams.lua
local wick = require "wick"

local nn = wick.nn

local TURNS, SECONDS_PER_TURN = 4, 0.25

wick.set_num_threads(1)

local function branch(width)
  local layers = {}
  for i = 1, 8 do
    layers[i] = nn.Sequential { nn.Linear(width, width), nn.Tanh() }
  end
  return nn.Sequential(layers):requires_grad_(false)
end

local function median_seconds(fn, x)
  local times, stop = {}, wick.clock() + SECONDS_PER_TURN
  repeat
    local start = wick.clock()
    fn(x)
    times[#times + 1] = wick.clock() - start
  until start > stop
  table.sort(times)
  return times[math.ceil(#times / 2)]
end

print "| each branch | one stream, ms | two streams, ms | speed-up |"
print "| --- | --- | --- | --- |"
for _, width in ipairs { 64, 256, 512 } do
  local left, right, x = branch(width), branch(width), wick.randn(64, width)
  local one = wick.compile(function(input) return left(input) + right(input) end)
  local two = wick.compile(
    function(input) return wick.Stream("side"):run(left, input) + right(input) end
  )
  assert(wick.equal(one(x), two(x)) and two:stats().streams == 2)
  local alone, together = math.huge, math.huge
  for _ = 1, TURNS do
    alone = math.min(alone, median_seconds(one, x))
    together = math.min(together, median_seconds(two, x))
  end
  local row = "| 8 layers of %d, batch 64 | %.3f | %.3f | %.2f |"
  print(row:format(width, 1e3 * alone, 1e3 * together, alone / together))
end
