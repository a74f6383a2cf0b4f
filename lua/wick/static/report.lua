--- Checking and printing values as a program runs.
local arguments = require "wick.arguments"
local blocks = require "wick.static.blocks"
local core = require "wick.core"
local drafts = require "wick.static.drafts"

local report = {}

--- Raises an error unless every element of `condition` holds; a program checks on each run. The error
--- has the message, and the first 20 elements of each further argument.
---@param condition wick.Tensor|boolean
---@param message? string
---@param ... wick.Tensor|number
function report.assert(condition, message, ...)
  local is_condition = core.is_tensor(condition) or type(condition) == "boolean"
  arguments.expect(is_condition, "assert", "condition", "a tensor or a boolean", condition)
  if not core.is_tensor(condition) then condition = core.from_table(condition) end
  local shown = { ... }
  for i = 1, select("#", ...) do
    local item = shown[i]
    arguments.expect(blocks.is_item(item), "assert", "what is shown", "a tensor or a number", item)
    if not core.is_tensor(item) then shown[i] = core.from_table(item, blocks.dtype_of(item)) end
  end
  if message == nil then message = "the condition does not hold" end
  core.internal.assert(condition, message, shown)
end

-- Eager code has no node to keep a count in, so the line and the message stand for one.
local counters = {}

---@param first_n integer
---@param message any
---@return wick.Tensor
local function runs_left(first_n, message)
  if core.is_tracing() then return core.from_table(first_n, "int64") end
  local key = ("%s%d %s"):format(core.caller(), first_n, tostring(message))
  counters[key] = counters[key] or core.from_table(first_n, "int64")
  return counters[key]
end

local PRINT = {
  "message",
  "*",
  "first_n",
  "summarize",
  "phase",
  defaults = { message = "", first_n = -1, summarize = 20, phase = "forward" },
}

--- Prints a line about a tensor through Lua's `print`, in a program on each run, and returns the
--- tensor. The line has the `message` and the first `summarize` (20) elements, and only the `first_n`
--- runs print; -1 lifts either limit. `phase` is "forward" for the value, "backward" for its
--- gradient, or "both"; with the last two the result is a copy, and the gradient is that of the copy.
---@param input wick.Tensor
---@param options? string|{message?: string, first_n?: integer, summarize?: integer, phase?: string}
---@return wick.Tensor
function report.print(input, options)
  local builder = drafts.among(input)
  if builder then return builder:record(report.print, input, options) end
  local given = arguments.parse("print", PRINT, options)
  for _, key in ipairs { "first_n", "summarize" } do
    local limit = given[key]
    local ok = type(limit) == "number" and limit >= -1 and limit < 2 ^ 53 and limit % 1 == 0
    arguments.expect(ok, "print", key, "a whole number, or -1 for no limit", limit)
  end
  if blocks.is_item(input) then input = blocks.as_tensor(input) end
  local counter = given.first_n >= 0 and runs_left(given.first_n, given.message) or nil
  return core.internal.print(input, given.message, given.summarize, given.phase, counter)
end

return report
