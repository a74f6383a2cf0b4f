--- Arithmetic on integers that are known now, or only to a plan (sizes), or only to a run (0-d
--- tensors). `+`, `-` and `*` need no help.
local core = require "wick.core"

local ops = core.functions

---@alias wick.onnx.Scalar any a Lua number or boolean, a traced size, or a 0-d tensor

local scalar = {}

--- The traced sizes that come straight from a shape.
---@type table<any, boolean>
scalar.never_negative = setmetatable({}, { __mode = "k" })

--- Where each of those came from.
---@type table<any, {tensor: any, dim: integer}>
scalar.origins = setmetatable({}, { __mode = "k" })

---@param a wick.onnx.Scalar
---@param b? wick.onnx.Scalar
---@return boolean
function scalar.known(a, b) return type(a) ~= "userdata" and type(b) ~= "userdata" end

local known = scalar.known

---@param now fun(a: any, b: any): any
---@param later fun(a: any, b: any): any
---@return fun(a: wick.onnx.Scalar, b: wick.onnx.Scalar): wick.onnx.Scalar
local function either(now, later)
  return function(a, b) return (known(a, b) and now or later)(a, b) end
end

---@param rounding "floor"|"trunc"
---@return fun(a: wick.onnx.Scalar, b: wick.onnx.Scalar): wick.onnx.Scalar
local function division(rounding)
  return function(a, b)
    if not known(a, b) then return ops.div(a, b, { rounding_mode = rounding }) end
    return core.untraced(function()
      local dividend = core.from_table(a, "int64")
      return dividend:div(core.from_table(b, "int64"), { rounding_mode = rounding }):item()
    end)
  end
end

scalar.floor_div, scalar.trunc_div = division "floor", division "trunc"
scalar.min, scalar.max = either(math.min, ops.minimum), either(math.max, ops.maximum)
scalar.lt = either(function(a, b) return a < b end, ops.lt)

---@param a wick.onnx.Scalar
---@param b wick.onnx.Scalar
---@return wick.onnx.Scalar
function scalar.eq(a, b)
  if known(a, b) then return a == b end
  if known(a) then return scalar.eq(b, a) end
  if scalar.never_negative[a] and type(b) == "number" and b < 0 then return false end
  return ops.eq(a, b)
end

---@param test wick.onnx.Scalar
---@param a wick.onnx.Scalar
---@param b wick.onnx.Scalar
---@return wick.onnx.Scalar
function scalar.where(test, a, b)
  if not known(test) then return ops.where(test, a, b) end
  if test then return a end
  return b
end

---@param a wick.onnx.Scalar
---@param b wick.onnx.Scalar above 0
---@return wick.onnx.Scalar
function scalar.ceil_div(a, b) return scalar.floor_div(a + b - 1, b) end

---@param a wick.onnx.Scalar
---@param low wick.onnx.Scalar
---@param high wick.onnx.Scalar which wins if it is below `low`
---@return wick.onnx.Scalar
function scalar.clamp(a, low, high) return scalar.min(scalar.max(a, low), high) end

--- Rounds a real number down. A size stays a float, since a cast would make it a tensor.
---@param a wick.onnx.Scalar
---@return wick.onnx.Scalar
function scalar.floor(a)
  if known(a) then return math.floor(a) end
  return core.is_size(a) and a:floor() or a:floor():long()
end

--- An index from 0, of one that may count back from the end.
---@param index wick.onnx.Scalar
---@param size wick.onnx.Scalar
---@return wick.onnx.Scalar
function scalar.from_front(index, size)
  if scalar.never_negative[index] or (known(index) and index >= 0) then return index end
  return scalar.where(scalar.lt(index, 0), index + size, index)
end

---@param list wick.onnx.Scalar[]
---@return boolean
function scalar.all_known(list)
  for _, item in ipairs(list) do
    if not known(item) then return false end
  end
  return true
end

--- Of the items from `first` (1) to `last` (all).
---@param list wick.onnx.Scalar[]
---@param first? integer
---@param last? integer
---@return wick.onnx.Scalar
function scalar.product(list, first, last)
  local product = 1
  for i = first or 1, last or #list do
    product = product == 1 and list[i] or product * list[i]
  end
  return product
end

return scalar
