--- Statistics of what ops give, and of parameters.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local gradients = require "wick.gradients"
local results = require "wick.profiler.results"
local text = require "wick.display.text"

--- What a monitor saw of one tensor. The figures cover its finite elements, and are absent without any.
---@class wick.profiler.Statistics
---@field name string such as "linear_2", "max_1.2", "relu_backward_1" or "fc.weight.grad"
---@field op string? that gave it; none for a parameter
---@field place string? the file and line of that call
---@field shape integer[] of the tensor
---@field dtype string of the tensor
---@field nans integer how many elements are NaN
---@field infinities integer how many are infinite
---@field mean number? their mean
---@field std number? their standard deviation, over their count
---@field min number? the least
---@field max number? the greatest

---@param name string
---@param tensor wick.Tensor
---@return wick.profiler.Statistics
local function measure(name, tensor)
  local wide = tensor:to "float64"
  local nans, infinities = wide:isnan():sum():item(), wide:isinf():sum():item()
  local found = { name = name, shape = tensor.shape, dtype = tensor.dtype }
  found.nans, found.infinities = nans, infinities
  if nans + infinities == wide:numel() then return found end
  if nans + infinities > 0 then wide = wide:masked_select(wide:isfinite()) end
  found.mean, found.std = wide:mean():item(), wide:std({ correction = 0 }):item()
  found.min, found.max = wide:amin():item(), wide:amax():item()
  return found
end

--- `Monitor(callback, {pattern, module, interval, gradients})` watches what its `run` calls. For each
--- result of an op whose name has the Lua `pattern`, it calls `callback(name, statistics, tensor)`;
--- then for such parameters of `module`, and their gradients. With `gradients` it also sees the
--- results of gradient rules. Only the first of every `interval` runs is watched.
---@class wick.profiler.Monitor
---@field records wick.profiler.Statistics[] of the latest run that it watched
---@field runs integer how many there have been
---@field package options table<string, any>
---@overload fun(callback?: function, options?: {pattern?: string, module?: table, interval?: integer, gradients?: boolean}): wick.profiler.Monitor
local Monitor = class.plain_root "Monitor"

local SIGNATURE = {
  "callback",
  "*",
  "pattern",
  "module",
  "interval",
  "gradients",
  defaults = { pattern = "", interval = 1, gradients = false },
}

---@param ... any
function Monitor:init(...)
  local given = arguments.parse("Monitor", SIGNATURE, ...)
  local function expect(key, ok, expected)
    arguments.expect(ok, "Monitor", key, expected, given[key])
  end
  local interval, module = given.interval, given.module
  expect("callback", given.callback == nil or arguments.is_callable(given.callback), "a function")
  expect("pattern", type(given.pattern) == "string", "a string")
  expect("module", module == nil or type(module) == "table" and module.named_parameters, "a module")
  expect(
    "interval",
    type(interval) == "number" and interval >= 1 and interval % 1 == 0,
    "a whole number from 1"
  )
  expect("gradients", type(given.gradients) == "boolean", "true or false")
  self.options, self.records, self.runs = given, {}, 0
end

---@param monitor wick.profiler.Monitor
---@param name string
---@param tensor wick.Tensor?
---@param call wick.profiler.Call?
local function report(monitor, name, tensor, call)
  local is_pattern, matches = pcall(string.find, name, monitor.options.pattern)
  if not is_pattern then arguments.fail("Monitor", "%s", matches) end
  if not (matches and tensor) then return end
  local found = measure(name, tensor)
  found.op, found.place = call and call.op, call and call.place
  table.insert(monitor.records, found)
  if monitor.options.callback then monitor.options.callback(name, found, tensor:detach()) end
end

---@param monitor wick.profiler.Monitor
---@param ... any
---@return any ...
local function report_parameters(monitor, ...)
  if not monitor.options.module then return ... end
  gradients.no_grad(function()
    for name, parameter in monitor.options.module:named_parameters() do
      report(monitor, name, parameter)
      report(monitor, name .. ".grad", parameter.grad)
    end
  end)
  return ...
end

--- Calls `fn(...)` and returns what it returns. While it is watched, programs run node by node.
---@param fn function|table
---@param ... any
---@return any ...
function Monitor:run(fn, ...)
  arguments.expect(arguments.is_callable(fn), "run", "fn", "a function", fn)
  if core.is_tracing() then
    arguments.fail("run", "a trace has no values; run the compiled function under the monitor")
  end
  self.runs = self.runs + 1
  if (self.runs - 1) % self.options.interval ~= 0 then return fn(...) end
  self.records = {}
  local function see(call)
    if call.is_gradient and not self.options.gradients then return end
    results.each(call, function(name, tensor) report(self, name, tensor, call) end)
  end
  return report_parameters(self, results.watch(see, fn, ...))
end

local FIGURES = { "mean", "std", "min", "max", "nans", "infinities" }

--- Prints the `records` as a table.
function Monitor:print()
  local rows = { { "name", "type", (table.unpack or unpack)(FIGURES) } }
  table.insert(rows[1], "line")
  for _, record in ipairs(self.records) do
    local row = { text.name(record.name), text.type_of(record) }
    for i, figure in ipairs(FIGURES) do
      row[i + 2] = record[figure]
          and arguments.number_text(record[figure], i > 4 and "%d" or "%.4g")
        or "-"
    end
    row[#row + 1], rows[#rows + 1] = text.name(record.place or ""), row
  end
  print((table.concat(text.columns("llrrrrrrl", rows), "\n"):gsub(" +\n", "\n"):gsub(" +$", "")))
end

class.guard_methods(Monitor, "monitor")

return Monitor
