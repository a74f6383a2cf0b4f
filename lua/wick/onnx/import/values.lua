--- What a name in an ONNX graph stands for while the graph is traced:
---
---   * a constant, which is a tensor with data;
---   * a traced tensor;
---   * sizes: a few integers that derive from shapes, each of which a plan works out by itself, so
---     that no run waits for them;
---   * a sequence, as a Lua list of tensors or, once a loop has carried it, a TensorArray;
---   * `values.NONE`, an optional that holds nothing.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"

local values = { NONE = setmetatable({}, { __name = "nothing" }) }

--- The most elements that sizes, and constants that are computed while loading, may have.
values.FEW = 256

---@class wick.onnx.Sizes
---@field items wick.onnx.Scalar[] in row order
---@field shape integer[]
---@field dtype string
local SIZES = {}

---@param value any
---@return boolean
function values.is_sizes(value) return getmetatable(value) == SIZES end

---@param value any
---@return boolean
function values.is_constant(value)
  return core.is_tensor(value) and (select(2, core.untraced(core.describe, value)))
end

---@param value any
---@return boolean
function values.is_sequence(value)
  return type(value) == "table" and value ~= values.NONE and not values.is_sizes(value)
end

---@param items any[]
---@param shape integer[]
---@param dtype string
---@return wick.Tensor
local function make_constant(items, shape, dtype)
  return core.from_table(items, dtype):view(shape):detach()
end

--- A tensor with data, also while tracing.
---@param items (number|boolean)[] in row order
---@param shape integer[]
---@param dtype string
---@return wick.Tensor
function values.constant(items, shape, dtype)
  return core.untraced(make_constant, items, shape, dtype)
end

--- Sizes, or a constant if all are known.
---@param items wick.onnx.Scalar[]
---@param shape integer[]
---@param dtype string
---@return wick.onnx.Sizes|wick.Tensor
function values.sizes(items, shape, dtype)
  if scalar.all_known(items) then return values.constant(items, shape, dtype) end
  return setmetatable({ items = items, shape = shape, dtype = dtype }, SIZES)
end

--- An int64 vector.
---@param items wick.onnx.Scalar[]
---@return wick.Tensor
function values.vector(items)
  if scalar.all_known(items) then return values.constant(items, { #items }, "int64") end
  return core.internal.from_integers(items)
end

--- Makes sizes a tensor, and leaves any other value alone.
---@param value any
---@return any
function values.concrete(value)
  if not values.is_sizes(value) then return value end
  local numbers = {}
  for i, item in ipairs(value.items) do
    numbers[i] = type(item) == "boolean" and (item and 1 or 0) or item
  end
  return values.vector(numbers):view(value.shape):to(value.dtype)
end

---@param constant wick.Tensor
---@return any[]
local function elements_of(constant) return constant:reshape(-1):totable() end

--- The elements of sizes or of a tensor in row order; nil if their number is not known.
---@param value wick.onnx.Sizes|wick.Tensor
---@return wick.onnx.Scalar[]?
function values.items(value)
  local items = {}
  if values.is_sizes(value) then
    for i, item in ipairs(value.items) do
      items[i] = item
    end
    return items
  end
  ---@cast value wick.Tensor
  local count = value:numel()
  if count == 0 then return items end
  if values.is_constant(value) then return core.untraced(elements_of, value) end
  if not scalar.known(count) or count > values.FEW then return nil end
  local vector = value:reshape(-1)
  for i = 1, count do
    items[i] = vector[i]
  end
  return items
end

return values
