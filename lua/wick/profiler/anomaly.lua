--- Stopping at the first op that makes a NaN.
local arguments = require "wick.arguments"
local core = require "wick.core"
local listener = require "wick.profiler.listener"

local autograd = {}

local wants, has_warned = listener.wants, false

listener.handlers["passed on"] = function(op, anomaly)
  if has_warned then return end
  has_warned = true
  arguments.warn(op, "passes on %s, which it was given and no op was seen to make", anomaly)
end

local switch, depth = { mode = false, check_inf = false }, 0

local function update()
  wants.nan, wants.infinity, has_warned =
    switch.mode or depth > 0, switch.mode and switch.check_inf, false
  listener.update()
end

---@param name string
local function refuse_tracing(name)
  if not core.is_tracing() then return end
  arguments.fail(name, "a trace has no values; turn it on around the call of the compiled function")
end

local SET = { "mode", "*", "check_inf", required = 1, defaults = { check_inf = false } }

--- While `mode` is true, an op or a gradient rule that makes a NaN raises an error, which for a
--- gradient names the line of the forward call. With `check_inf`, so does one that makes an infinity.
--- Programs then run node by node. It holds for all coroutines.
---@param mode boolean
---@param options? {check_inf?: boolean}
function autograd.set_detect_anomaly(mode, options)
  local given = arguments.parse("set_detect_anomaly", SET, mode, options)
  for _, key in ipairs { "mode", "check_inf" } do
    local is_flag = type(given[key]) == "boolean"
    arguments.expect(is_flag, "set_detect_anomaly", key, "true or false", given[key])
  end
  refuse_tracing "set_detect_anomaly"
  switch = given
  update()
end

--- Whether ops that make a NaN raise an error.
---@return boolean
function autograd.is_anomaly_enabled() return wants.nan end

--- Calls `fn(...)` as under `set_detect_anomaly(true)`, and returns what it returns.
---@param fn function|table
---@param ... any
---@return any ...
function autograd.detect_anomaly(fn, ...)
  local is_callable = arguments.is_callable(fn)
  arguments.expect(is_callable, "detect_anomaly", "the first argument", "a function", fn)
  refuse_tracing "detect_anomaly"
  local function leave()
    depth = depth - 1
    update()
  end
  depth = depth + 1
  update()
  return listener.call_then(leave, fn, ...)
end

return autograd
