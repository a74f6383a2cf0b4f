-- What planning for a new shape costs, in microseconds of CPU time for each node.
-- Usage: wick scripts/bench/planning.lua [GRAPH [NODES]]
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local models = require "models"
local wick = require "wick"

local TURNS = 5

local function chain(x, nodes)
  for _ = 1, nodes / 2 do
    x = (x * x):tanh()
  end
  return x
end

-- Values of many sizes are live at once, and every other one dies first, which leaves many holes.
local function wide(x, nodes)
  local sources, values, sum = {}, {}, x:sum()
  for i = 1, 16 do
    sources[i] = x:tile(4 * i)
  end
  for i = 1, nodes / 3 do
    values[i] = sources[i * 7 % 16 + 1]:neg()
  end
  for first = 1, 2 do
    for i = first, #values, 2 do
      sum = sum + values[i]:sum()
    end
  end
  return sum
end

-- Counts the unfused kernels of the backward pass as nodes, since the whole pass is recorded as one.
local function backward(x, nodes)
  local leaf = x:clone():requires_grad_()
  return wick.grad(chain(leaf, nodes / 3):sum(), leaf)
end

-- Four streams of different priorities, each of which keeps taking a value from its neighbour.
local function streams(x, nodes)
  local values = { x, x, x, x }
  for turn = 0, nodes / 10 - 1 do
    local own, other = turn % 4 + 1, (turn + 2) % 4 + 1
    local stream = wick.Stream("s" .. own, { priority = -own })
    values[own] = stream:run(function() return chain((values[own] + values[other]):neg(), 8) end)
  end
  return wick.stack(values)
end

-- Sizes, lifetimes and streams at random, so that the planner always tries its slower placement.
local function tangle(x, nodes)
  math.randomseed(1)
  local values, sums = { x }, {}
  for i = 2, nodes / 3 do
    wick.Stream("s" .. math.random(4)):run(function()
      sums[i - 1] = values[math.random(math.max(1, i - 200), i - 1)]:sum()
      values[i] = sums[i - 1]:expand(16 * math.random(64)):neg()
    end)
  end
  return wick.stack(sums)
end

local GRAPHS =
  { chain = chain, wide = wide, backward = backward, streams = streams, tangle = tangle }

local function resnet18()
  local infer = models.inference(models.ResNet18(64, 1000))
  return function(x) return infer(x:view(-1, 1, 1, 1):expand(-1, 3, 224, 224):contiguous()) end
end

local function transformer()
  local infer = models.inference(models.Transformer(6, 384, 12, 1000))
  return function(x) return infer((x:long() + 1):view(-1, 1):expand(-1, 128)) end
end

local function cpu_seconds_to_fail(program, x)
  local outside = wick.full(x.shape, #x + 1, { dtype = "int64" })
  collectgarbage()
  local start = os.clock()
  local ok, message = pcall(program, x, outside)
  local seconds = os.clock() - start
  assert(not ok and message:find "out of range", message)
  return seconds
end

-- A bad index stops each timed call in its first kernel, once it has its plan and its run state.
local function cost(graph, nodes)
  local specs = { wick.spec("x", { "n" }), wick.spec("index", { "n" }, "int64") }
  local function gated(x, index) return graph(x:index_select(1, index), nodes) end
  local program, best = wick.static.trace(gated, specs), math.huge
  for size = 2, TURNS + 1 do
    best = math.min(best, cpu_seconds_to_fail(program, wick.zeros(size)))
  end
  assert(program:stats().plans == TURNS)
  local unfused = wick.static.trace(gated, specs, { passes = { "dead_code" } })
  unfused({ 0, 0 }, { 1, 2 })
  local stats = unfused:stats()
  return 1e6 * best / math.max(stats.nodes, stats.kernels)
end

local sizes = arg[2] and { tonumber(arg[2]) } or { 100, 1000, 10000, 100000 }
print("| graph | " .. table.concat(sizes, " nodes | ") .. " nodes |")
print(("| --- "):rep(#sizes + 1) .. "|")
for _, name in ipairs(arg[1] and { arg[1] } or { "chain", "wide", "backward", "streams", "tangle" }) do
  local row = { name }
  for i, nodes in ipairs(sizes) do
    row[i + 1] = ("%.2f"):format(cost(assert(GRAPHS[name], "no such graph"), nodes))
  end
  print("| " .. table.concat(row, " | ") .. " |")
end
if not arg[1] then
  print(("\nResNet-18: %.2f; Transformer: %.2f"):format(cost(resnet18()), cost(transformer())))
end
