-- Clocks, memory and other processes, for the benchmarks.
local wick = require "wick"

local measuring = {}

local SAMPLE_SECONDS, LEAST_SAMPLES, WARM_UP_CALLS = 1e-3, 5, 3

function measuring.median(values)
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

local function seconds_per_call(run, calls)
  local start = wick.clock()
  for _ = 1, calls do
    run()
  end
  return (wick.clock() - start) / calls
end

--- The median time of a call, over about `seconds`. peers.py times in the same way.
function measuring.time(run, seconds)
  seconds_per_call(run, WARM_UP_CALLS)
  local calls = math.ceil(SAMPLE_SECONDS / math.max(seconds_per_call(run, 1), 1e-7))
  local samples, stop = {}, wick.clock() + seconds
  while #samples < LEAST_SAMPLES or wick.clock() < stop do
    samples[#samples + 1] = seconds_per_call(run, calls)
  end
  return measuring.median(samples)
end

--- The median time between the tokens of greedy decoding, over about `seconds`.
function measuring.time_per_token(model, prompt, count, seconds)
  local gaps, stop = {}, wick.clock() + seconds
  repeat
    local previous
    local function note()
      local now = wick.clock()
      gaps[#gaps + 1], previous = previous and now - previous, now
    end
    local options = { max_new_tokens = count, eos_token_id = false, on_token = note }
    wick.models.generate(model, prompt, options)
  until wick.clock() > stop
  return measuring.median(gaps)
end

local function find_in(path, pattern)
  local file = io.open(path)
  if not file then return nil end
  local text = file:read "a"
  file:close()
  return text:match(pattern)
end

--- Bytes of this process: `"VmRSS"` now, or `"VmHWM"` at the peak. Only Linux tells.
function measuring.resident(field)
  local kilobytes = find_in("/proc/self/status", field .. ":%s*(%d+)")
  return kilobytes and 1024 * tonumber(kilobytes)
end

function measuring.processor()
  return find_in("/proc/cpuinfo", "model name%s*:%s*([^\n]+)") or "an unknown processor"
end

local function command_of(words)
  local quoted = {}
  for i, word in ipairs(words) do
    quoted[i] = "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
  end
  return "exec " .. table.concat(quoted, " ")
end

--- What a command prints. With `may_fail`, a failure is silent and gives nil.
function measuring.output_of(words, may_fail)
  local pipe = assert(io.popen(command_of(words) .. (may_fail and " 2>/dev/null" or "")))
  local text = pipe:read "a"
  if pipe:close() then return text end
  if not may_fail then error("this failed: " .. command_of(words), 0) end
end

--- The command that runs this script.
measuring.WICK = arg[-1]

--- The best rate of a plain loop: bytes read each second, or without `bytes` FLOPs.
function measuring.ceiling(threads, seconds, bytes)
  local program = measuring.WICK:gsub("[^/]*$", "ceiling", 1)
  return tonumber(measuring.output_of { program, threads, seconds, bytes })
end

--- To three digits, in a unit that suits it.
function measuring.show_time(seconds)
  local units, value = { "ns", "µs", "ms", "s" }, 1e9 * seconds
  while value >= 999.5 and units[2] do
    value = value / 1000
    table.remove(units, 1)
  end
  return ("%." .. (value < 9.995 and 2 or value < 99.95 and 1 or 0) .. "f %s"):format(
    value,
    units[1]
  )
end

return measuring
