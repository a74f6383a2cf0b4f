-- One part of speed.lua in a process of its own, so that its memory can be told apart.
-- Usage: wick one.lua export|time NAME FOLDER THREADS TIMES SECONDS
-- Prints `name=number` for each figure that it finds.
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local measuring = require "measuring"
local wick = require "wick"
local work = require "work"

local task, workload, stem = arg[1], require("workloads")[arg[2]], arg[3] .. "/" .. arg[2]
local threads, times, seconds = tonumber(arg[4]), tonumber(arg[5]), tonumber(arg[6])

local PROMPT, NEW_TOKENS = 16, 48
local TOLERANCE = 1e-3 -- of the largest element

local function report(figures)
  for name, value in pairs(figures) do
    print(("%s=%.9g"):format(name, value))
  end
end

--- Writes the model that wick and ONNX Runtime both load, with an input and its eager result.
local function export()
  local net, input = workload.build(times)
  net:eval():requires_grad_(false)
  wick.onnx.save(stem .. ".onnx", wick.static.trace(net, { wick.spec("x", input) }))
  wick.io.write_npy(stem .. ".input.npy", input)
  wick.io.write_npy(stem .. ".output.npy", net(input))
  report(work.of_call(net, input))
end

local TIMERS = {}

function TIMERS.inference()
  local input, expected = wick.load(stem .. ".input.npy"), wick.load(stem .. ".output.npy")
  local before = measuring.resident "VmRSS"
  local program = wick.load(stem .. ".onnx")
  local result = program(input)
  local time = measuring.time(function() return program(input) end, seconds)
  report { seconds = time, memory = before and measuring.resident "VmHWM" - before }
  local distance = (result - expected):abs():amax() / expected:abs():amax()
  assert(distance:item() <= TOLERANCE, "the program's result is not the eager one")
end

function TIMERS.decoding()
  local model = workload.build():eval()
  local prompt = wick.arange(0, PROMPT):long()
  report { seconds = measuring.time_per_token(model, prompt, NEW_TOKENS, seconds) }
  report(work.of_token(model))
end

function TIMERS.training()
  local net, input = workload.build(times)
  local rows, classes = table.unpack(wick.no_grad(net, input):flatten(1, -2).shape)
  local labels = wick.randint(1, classes + 1, { rows })
  -- So slow that the one batch is not learnt, which would make the gradients vanish.
  local optimizer = wick.optim.Adam(net:parameters(), { lr = 1e-6 })
  local step = wick.compile(function(x, y)
    optimizer:zero_grad()
    wick.nn.cross_entropy(net(x):flatten(1, -2), y):backward()
    optimizer:step()
  end)
  report(work.of_training_step(net, input))
  report { seconds = measuring.time(function() step(input, labels) end, seconds) }
end

function TIMERS.eager()
  local time = measuring.time(workload.build(), seconds)
  report { seconds = time, flops = workload.flops, bytes = workload.bytes }
end

wick.set_num_threads(threads)
wick.manual_seed(1)
if task == "export" then
  export()
else
  TIMERS[workload.kind]()
end
