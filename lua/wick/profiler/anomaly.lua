--- Stopping at the first op that makes a NaN.
local arguments = require "wick.arguments"
local listener = require "wick.profiler.listener"

local autograd = {}

local wants, has_warned = listener.wants, false

listener.handlers["passed on"] = function(op, anomaly)
  if has_warned then return end
  has_warned = true
  arguments.warn(op, "passes on %s, which it was given and no op was seen to make", anomaly)
end

---@param nan boolean
---@param infinity boolean
local function look_for(nan, infinity)
  wants.nan, wants.infinity, has_warned = nan, infinity, false
  listener.update()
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
  look_for(given.mode, given.mode and given.check_inf)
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
  local nan, infinity = wants.nan, wants.infinity
  look_for(true, infinity)
  return listener.call_then(function() look_for(nan, infinity) end, fn, ...)
end

return autograd
