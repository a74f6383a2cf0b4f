--- Values whose length or shape changes from one turn of a loop to the next, as TensorArrays.
local arrays = require "wick.static.array"
local core = require "wick.core"

local sequences = {}

--- The dtype of an array's items, and their sizes, with -1 for one that varies.
---@alias wick.onnx.Pattern {dtype: string, [integer]: integer}

---@param value any
---@return boolean
function sequences.is_array(value) return getmetatable(value) == arrays.metatable end

--- A pattern that covers an item, and all that an earlier pattern covers.
---@param item wick.Tensor
---@param earlier? wick.onnx.Pattern
---@return wick.onnx.Pattern, boolean is_wider
function sequences.widen(item, earlier)
  if earlier and (#earlier ~= item.ndim or earlier.dtype ~= item.dtype) then
    error("a value that it carries changes its dtype or its number of dims", 0)
  end
  local pattern, is_wider = { dtype = item.dtype }, not earlier
  for dim, size in ipairs(core.size_codes(item)) do
    local is_fixed = size and size > 0 and (not earlier or earlier[dim] == size)
    pattern[dim] = is_fixed and size or -1
    is_wider = is_wider or pattern[dim] ~= (earlier or pattern)[dim]
  end
  return pattern, is_wider
end

---@param items wick.Tensor[]
---@param pattern wick.onnx.Pattern
---@return wick.static.TensorArray
function sequences.pack(items, pattern)
  local array = arrays.TensorArray({ (table.unpack or unpack)(pattern) }, pattern.dtype)
  for _, item in ipairs(items) do
    array = array:append(item)
  end
  return array
end

--- A pattern for items like this one, of any sizes.
---@param item wick.Tensor
---@return wick.onnx.Pattern
function sequences.loose_pattern(item)
  local pattern = { dtype = item.dtype }
  for dim = 1, item.ndim do
    pattern[dim] = -1
  end
  return pattern
end

return sequences
