-- How close the arena comes to the largest set of values that are live at once.
-- Usage: wick scripts/bench/arena.lua
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local models = require "models"
local wick = require "wick"

local MOST_EXCESS, MEGABYTE = 0.1, 2 ^ 20

local NETWORKS = {
  {
    name = "ResNet-18",
    net = models.ResNet18(64, 1000),
    input = function(batch) return wick.randn(batch, 3, 224, 224) end,
  },
  {
    name = "Transformer",
    net = models.Transformer(6, 384, 12, 1000),
    input = function(batch) return wick.randint(1, 1001, { batch, 128 }) end,
  },
}

local worst = 0
print "| network | run | batch | without reuse, MiB | live at once, MiB | arena, MiB | excess |"
print "| --- | --- | --- | --- | --- | --- | --- |"
for _, network in ipairs(NETWORKS) do
  for _, run in ipairs { "inference", "training_step" } do
    for _, batch in ipairs { 1, 4, 16 } do
      local fast = wick.compile(models[run](network.net))
      fast(network.input(batch))
      local stats = fast:stats()
      local excess = stats.arena_bytes / stats.peak_live_bytes - 1
      worst = math.max(worst, excess)
      print(
        ("| %s | %s | %d | %.1f | %.1f | %.1f | %.1f%% |"):format(
          network.name,
          run:gsub("_", " "),
          batch,
          stats.unshared_bytes / MEGABYTE,
          stats.peak_live_bytes / MEGABYTE,
          stats.arena_bytes / MEGABYTE,
          100 * excess
        )
      )
      collectgarbage()
    end
  end
end
os.exit(worst <= MOST_EXCESS)
