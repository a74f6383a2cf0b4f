-- Times networks, training steps and single ops beside their peers and the machine's ceiling, and
-- prints a Markdown table. docs/performance.md has the method.
local here = arg[0]:match "^(.-)[^/]*$"
package.path = ("%s?.lua;%s../examples/?.lua;%s"):format(here, here, package.path)
local measuring = require "measuring"
local wick = require "wick"
local workloads = require "workloads"

local known = {}
for i, workload in ipairs(workloads) do
  known[i] = workload.name
end

local USAGE = [[
usage: speed.lua [--threads N] [--batch N] [--seconds S] [--python PATH] [NAME...]
  --threads  for every side (1)
  --batch    multiplies the batch of networks and training steps (1)
  --seconds  of each of the two turns that a side gets (0.4)
  --python   one that has torch, torchvision and onnxruntime (python3), or none
names: ]] .. table.concat(known, " ")

local options, names = require "command_line"(arg, USAGE, {
  threads = 1,
  batch = 1,
  seconds = 0.4,
  python = "python3",
})
local TURNS, STARTS, MEBIBYTE = 2, 21, 2 ^ 20

local function is_count(value) return math.type(value) == "integer" and value >= 1 end
if not (is_count(options.threads) and is_count(options.batch)) then error(USAGE, 0) end
for _, name in ipairs(names) do
  if not workloads[name] then error(("no workload is called %s\n%s"):format(name, USAGE), 0) end
end

local peak_flops = measuring.ceiling(options.threads, options.seconds)
local folder = measuring.output_of({ "mktemp", "-d" }):match "[^\n]+"

local peer_versions = options.python ~= "none"
  and measuring.output_of({ options.python, here .. "peers.py", "versions" }, true)
if not peer_versions and options.python ~= "none" then
  io.stderr:write(options.python, " lacks torch, torchvision or onnxruntime; see --python\n")
end

--- Runs a task of one.lua or peers.py, and adds its figures. Of two turns the better counts.
local function run(figures, program, script, task, name)
  local words =
    { program, here .. script, task, name, folder, options.threads, options.batch, options.seconds }
  for key, value in measuring.output_of(words):gmatch "([%w_]+)=(%S+)" do
    figures[key] = math.min(figures[key] or math.huge, tonumber(value))
  end
end

local function measure(workload)
  local name, ours, torch, runtime = workload.name, {}, {}, {}
  local has_file = workload.kind == "inference"
  if has_file then run(ours, measuring.WICK, "one.lua", "export", name) end
  -- PyTorch takes seconds to start, so it has both its turns at once, between the others'.
  for turn = 1, TURNS do
    run(ours, measuring.WICK, "one.lua", "time", name)
    if peer_versions and turn == 1 then run(torch, options.python, "peers.py", "torch", name) end
    if peer_versions and has_file then
      run(runtime, options.python, "peers.py", "onnxruntime", name)
    end
  end
  return ours, torch, runtime
end

local function share_of_ceiling(figures)
  local read_rate = measuring.ceiling(options.threads, options.seconds / 2, figures.bytes)
  local computing, reading = figures.flops / peak_flops, figures.bytes / read_rate
  local share = 100 * math.max(computing, reading) / figures.seconds
  return ("%.0f%% of %s"):format(share, computing > reading and "FLOPs" or "reads")
end

local function show_memory(bytes) return bytes and ("%.1f"):format(bytes / MEBIBYTE) or "" end

-- Each has a heading, a function for a cell, and whether it needs the peers.
local COLUMNS = {
  { "workload", function(row) return row.workload.name end },
  { "one call", function(row) return row.workload.about end },
  { "wick", function(row) return measuring.show_time(row.ours.seconds) end },
  {
    "fastest peer",
    function(row) return measuring.show_time(row.peer.seconds) .. ", " .. row.peer_name end,
    true,
  },
  {
    "speed-up",
    function(row) return ("%.2f"):format(row.peer.seconds / row.ours.seconds) end,
    true,
  },
  { "share of the ceiling", function(row) return share_of_ceiling(row.ours) end },
  { "wick, MiB", function(row) return show_memory(row.ours.memory) end },
  { "ORT, MiB", function(row) return show_memory(row.runtime.memory) end, true },
}

local function print_row(cell_of)
  local cells = {}
  for _, column in ipairs(COLUMNS) do
    if peer_versions or not column[3] then cells[#cells + 1] = cell_of(column) end
  end
  print("| " .. table.concat(cells, " | ") .. " |")
  io.stdout:flush()
end

--- From the start of a process to its exit, with one result of the model between.
local function time_of_start(name)
  local stem, times = folder .. "/" .. name, {}
  local code = ("wick.load(%q)(wick.load(%q))"):format(stem .. ".onnx", stem .. ".input.npy")
  for i = 1, STARTS do
    local start = wick.clock()
    measuring.output_of { measuring.WICK, "-e", code }
    times[i] = wick.clock() - start
  end
  return measuring.median(times)
end

local function print_all()
  local info = wick.info()
  local heading = "wick %s on %s (%s), threads: %d, batch multiplier: %d, ceiling: %.0f GFLOP/s."
  local processor, gigaflops = measuring.processor(), peak_flops / 1e9
  print(
    heading:format(info.version, processor, info.isa, options.threads, options.batch, gigaflops)
  )
  print(peer_versions or "")
  print_row(function(column) return column[1] end)
  print_row(function() return "---" end)
  local has_mlp = false
  for _, name in ipairs(#names > 0 and names or known) do
    local ours, torch, runtime = measure(workloads[name])
    local row = { workload = workloads[name], ours = ours, runtime = runtime }
    row.peer, row.peer_name = torch, "PyTorch"
    if runtime.seconds and runtime.seconds < torch.seconds then
      row.peer, row.peer_name = runtime, "ORT"
    end
    print_row(function(column) return column[2](row) end)
    has_mlp = has_mlp or name == "mlp"
  end
  if has_mlp then
    local line = "\nA process that loads `mlp` from ONNX, runs it once and exits takes %s."
    print(line:format(measuring.show_time(time_of_start "mlp")))
  end
end

local ok, message = pcall(print_all)
measuring.output_of { "rm", "-r", folder }
if not ok then error(message, 0) end
