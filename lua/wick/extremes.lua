--- `max` and `min`, whose arguments decide which op they are.
local arguments = require "wick.arguments"
local core = require "wick.core"

local internal, ops = core.internal, core.functions

local wick = {}

local SIGNATURE = { "input", "dim", "keepdim", "*", "other", "out", required = 1 }
local OVERALL = { max = ops.amax, min = ops.amin }
local ELEMENTWISE = { max = ops.maximum, min = ops.minimum }

---@param name "max"|"min"
---@param ... any
---@return wick.Tensor
---@return wick.Tensor?
local function extreme(name, ...)
  local count, input, second = select("#", ...), ...
  if count == 2 and type(second) == "number" then return internal[name](input, second) end
  if count == 1 and core.is_tensor(input) and input:numel() ~= 0 then
    return OVERALL[name](input)
  end
  local given = arguments.parse(name, SIGNATURE, ...)
  if given.other == nil and (type(given.dim) == "table" or core.is_tensor(given.dim)) then
    given.other, given.dim = given.dim, nil
  end
  if given.other ~= nil then
    if given.dim ~= nil or given.keepdim ~= nil then
      arguments.fail(name, "dim and keepdim do not go with a second tensor")
    end
    return ELEMENTWISE[name](given.input, given.other, { out = given.out })
  end
  local options = { keepdim = given.keepdim, out = given.out }
  if given.dim ~= nil then return internal[name](given.input, given.dim, options) end
  local is_empty = core.is_tensor(given.input) and given.input:numel() == 0
  arguments.expect(not is_empty, name, "input", "a tensor with elements", given.input)
  return OVERALL[name](given.input, nil, options)
end

--- `max(input)` is the largest element. `max(input, dim, keepdim)` gives the largest values along
--- a dim and their positions. `max(input, other)` compares two tensors, as `maximum` does.
---@param ... any
---@return wick.Tensor values
---@return wick.Tensor? indices
function wick.max(...) return extreme("max", ...) end

--- `min(input)` is the smallest element. `min(input, dim, keepdim)` gives the smallest values along
--- a dim and their positions. `min(input, other)` compares two tensors, as `minimum` does.
---@param ... any
---@return wick.Tensor values
---@return wick.Tensor? indices
function wick.min(...) return extreme("min", ...) end

core.methods.max, core.methods.min = wick.max, wick.min

return wick
