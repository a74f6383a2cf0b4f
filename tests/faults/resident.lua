-- Usage: lua5.4 resident.lua MODE WORK COUNT
-- Repeats some work under a collector mode, and prints the resident KiB after each tenth of it.
local mode, name, count = ...
collectgarbage(mode)
local wick = require "wick"

local nn = wick.nn
local net = nn.Sequential { nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2) }
local x, labels = wick.randn(2, 4), wick.tensor({ 1, 2 }, { dtype = "int64" })

local function calls(options)
  net:requires_grad_(false)
  local program = wick.static.trace(net, { wick.spec("x", { "n", 4 }) }, options)
  return function() program(x) end
end

local function training()
  local opt = wick.optim.Adam(net:parameters())
  return function()
    opt:zero_grad()
    nn.cross_entropy(net(x), labels):backward()
    opt:step()
  end
end

local work = name == "training" and training() or calls { reuse_outputs = name == "reusing" }
for _ = 1, 10 do
  for _ = 1, tonumber(count) / 10 do
    work()
  end
  local status = assert(io.open "/proc/self/status")
  print(status:read("*a"):match "VmRSS:%s*(%d+)")
  status:close()
end
