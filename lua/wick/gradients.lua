--- Gradient modes, and gradients as values.
local arguments = require "wick.arguments"
local core = require "wick.core"

require "wick.hooks"

local wick = {}

---@param outer boolean
---@param ok boolean
---@param ... any
---@return any ...
local function leave(outer, ok, ...)
  core.shift_grad_mode(outer, -1)
  if not ok then error((...), 0) end
  return ...
end

---@param name string
---@param enabled boolean
---@param fn any
---@param ... any
---@return any ...
local function with_grad_mode(name, enabled, fn, ...)
  arguments.expect(arguments.is_callable(fn), name, "the first argument", "a function", fn)
  -- With the arguments, the stack grows for pcall before the mode is entered, as that can fail.
  return leave(core.shift_grad_mode(enabled, 1, ...), pcall(fn, ...))
end

--- Calls `fn(...)` without recording gradients in this coroutine, and returns what it returns.
---@param fn function|table
---@param ... any
---@return any ...
function wick.no_grad(fn, ...) return with_grad_mode("no_grad", false, fn, ...) end

--- Calls `fn(...)` with gradients recorded, also inside `no_grad`.
---@param fn function|table
---@param ... any
---@return any ...
function wick.enable_grad(fn, ...) return with_grad_mode("enable_grad", true, fn, ...) end

--- Whether this coroutine is recording gradients.
---@return boolean
function wick.is_grad_enabled() return core.is_grad_enabled() end

local GRAD = {
  "outputs",
  "inputs",
  "grad_outputs",
  "retain_graph",
  "create_graph",
  "allow_unused",
  required = 2,
  lists = { outputs = true, inputs = true },
}

---@param value any
---@return any
local function as_list(value) return core.is_tensor(value) and { value } or value end

--- The gradients of `outputs` for `inputs`, leaving `.grad` alone: an array for an array of inputs
--- (with `false` for an unused one), and a tensor for a tensor. The options are `grad_outputs`,
--- `retain_graph`, `create_graph` and `allow_unused`.
---@param outputs wick.Tensor|wick.Tensor[]
---@param inputs wick.Tensor|wick.Tensor[]
---@param ... any
---@return any
function wick.grad(outputs, inputs, ...)
  local given = arguments.parse("grad", GRAD, outputs, inputs, ...)
  local is_single = core.is_tensor(given.inputs)
  if core.is_tensor(given.outputs) and given.grad_outputs ~= nil then
    given.grad_outputs = { given.grad_outputs }
  end
  given.outputs, given.inputs = as_list(given.outputs), as_list(given.inputs)
  local gradients = core.internal.grad(given)
  if is_single then return gradients[1] or nil end
  return gradients
end

return wick
