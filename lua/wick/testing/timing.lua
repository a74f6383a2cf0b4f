--- Times functions over a grid of sizes and devices.
local arguments = require "wick.arguments"
local core = require "wick.core"
local text = require "wick.display.text"
local values = require "wick.testing.values"
local wick = require "wick"

---@class wick.testing.Timing
---@field name string? when several functions were given
---@field size any
---@field device string
---@field median number seconds for one call, as are the next three
---@field min number
---@field max number
---@field samples number[] in the order taken
---@field calls integer in each sample

local NAME = "benchmark"
local SHORTEST_SAMPLE, MOST_CHOSEN_CALLS, MOST_COUNT = 1e-3, 10000, 1e9

---@param size any
---@return string
local function show_size(size)
  if type(size) == "number" then return ("%.14g"):format(size) end
  if not arguments.is_plain(size) then return size == nil and "-" or text.name(size) end
  local parts = {}
  for i, key in ipairs(values.keys(size)) do
    parts[i] = (key == i and "" or text.name(key) .. "=") .. text.name(size[key])
  end
  return "[" .. table.concat(parts, ", ") .. "]"
end

local Timings = {}

---@param timings wick.testing.Timing[]
---@return string
function Timings.__tostring(timings)
  local rows = { { "size", "device", "median", "min", "max" } }
  local is_named = timings[1] and timings[1].name
  if is_named then table.insert(rows[1], 1, "function") end
  for _, row in ipairs(timings) do
    local cells = { show_size(row.size), row.device }
    cells[3], cells[4], cells[5] = text.time(row.median), text.time(row.min), text.time(row.max)
    if is_named then table.insert(cells, 1, text.name(row.name)) end
    rows[#rows + 1] = cells
  end
  return table.concat(text.columns(is_named and "lrlrrr" or "rlrrr", rows), "\n")
end

---@param calls integer
---@param fn function|table
---@param ... any
---@return number seconds
local function time_calls(calls, fn, ...)
  wick.synchronize()
  local start = wick.clock()
  for _ = 1, calls do
    fn(...)
  end
  wick.synchronize()
  return wick.clock() - start
end

---@param given table<string, any>
---@param fn function|table
---@param ... any
---@return wick.testing.Timing
local function measure(given, fn, ...)
  time_calls(given.warmup or 2, fn, ...)
  local calls, samples, sorted = given.calls or 1, {}, {}
  while not given.calls and calls < MOST_CHOSEN_CALLS do
    if time_calls(calls, fn, ...) >= SHORTEST_SAMPLE then break end
    calls = calls * 2
  end
  for i = 1, given.repeats or 7 do
    samples[i] = time_calls(calls, fn, ...) / calls
    sorted[i] = samples[i]
  end
  table.sort(sorted)
  local middle = (#sorted + 1) / 2
  return {
    device = "",
    median = (sorted[math.floor(middle)] + sorted[math.ceil(middle)]) / 2,
    min = sorted[1],
    max = sorted[#sorted],
    samples = samples,
    calls = calls,
  }
end

---@param given table<string, any>
local function check_options(given)
  for key, least in pairs { warmup = 0, repeats = 1, calls = 1 } do
    local count = given[key]
    local valid = type(count) == "number"
      and count % 1 == 0
      and count >= least
      and count <= MOST_COUNT
    local expected = ("a whole number from %d to 10^9"):format(least)
    arguments.expect(valid or count == nil, NAME, key, expected, count)
  end
  for _, key in ipairs { "sizes", "devices" } do
    local list = given[key]
    local valid = list == nil or arguments.is_plain(list) and list[1] ~= nil
    arguments.expect(valid, NAME, key, "a list that is not empty", list)
  end
  for _, device in ipairs(given.devices or {}) do
    core.check_device(NAME, device)
  end
  local valid = given.inputs == nil or arguments.is_callable(given.inputs)
  arguments.expect(valid, NAME, "inputs", "a function", given.inputs)
end

---@param fn any
---@return {name: string?, fn: function|table}[]
local function subjects_in(fn)
  local subjects = {}
  for i, name in ipairs(arguments.is_plain(fn) and values.keys(fn) or {}) do
    subjects[i] = { name = tostring(name), fn = fn[name] }
  end
  subjects[1] = subjects[1] or { fn = fn }
  for _, subject in ipairs(subjects) do
    local valid = arguments.is_callable(subject.fn)
    arguments.expect(valid, NAME, "fn", "a function, or a table of them", subject.fn)
  end
  return subjects
end

---@param given table<string, any>
---@param size any
---@param device string
---@return any ...
local function arguments_for(given, size, device)
  if not given.inputs then return size, device end
  local args = { given.inputs(size, device) }
  for at, item in pairs(args) do
    if core.is_tensor(item) and item.device ~= device then args[at] = item:to(device) end
  end
  return values.unpack(args)
end

---@param fn function|table
---@param given table<string, any>
---@return wick.testing.Timing[]
return function(fn, given)
  local subjects, sizes, timings = subjects_in(fn), given.sizes or {}, {}
  check_options(given)
  for _, subject in ipairs(subjects) do
    for at = 1, math.max(#sizes, 1) do
      for _, device in ipairs(given.devices or wick.info().devices) do
        local timing = measure(given, subject.fn, arguments_for(given, sizes[at], device))
        timing.name, timing.size, timing.device = subject.name, sizes[at], device
        timings[#timings + 1] = timing
      end
    end
  end
  return setmetatable(timings, Timings)
end
