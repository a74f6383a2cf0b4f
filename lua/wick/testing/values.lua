--- Nested tables of tensors, and copies of tensors in plain Lua that no op has touched.
local arguments = require "wick.arguments"
local core = require "wick.core"

local values = {}

---@class wick.testing.Record
---@field dtype string? absent for data that was written as Lua numbers
---@field shape integer[]
---@field elements any[] in row order
local Record = {}

--- A record of the given elements.
---@param dtype string?
---@param shape integer[]
---@param elements any[]
---@return wick.testing.Record
function values.record(dtype, shape, elements)
  return setmetatable({ dtype = dtype, shape = shape, elements = elements }, Record)
end

---@param value any
---@return boolean
function values.is_record(value) return getmetatable(value) == Record end

--- Whether a value is a tensor or record of a float dtype.
---@param value any
---@return boolean
function values.is_float(value)
  local has_dtype = core.is_tensor(value) or values.is_record(value)
  return has_dtype and value.dtype ~= nil and value.dtype:find "float" ~= nil
end

--- A table's keys in an order that repeats: numbers first.
---@param container table
---@return any[]
function values.keys(container)
  local keys = {}
  for key in pairs(container) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    if type(a) ~= type(b) then return type(a) < type(b) end
    if type(a) == "number" then return a < b end
    return tostring(a) < tostring(b)
  end)
  return keys
end

--- A copy of nested tables with `change` applied to all else in them, in the order of `keys`.
---@param value any
---@param change fun(item: any): any
---@return any
function values.map(value, change)
  if not arguments.is_plain(value) then return change(value) end
  local copy = {}
  for _, key in ipairs(values.keys(value)) do
    copy[key] = values.map(value[key], change)
  end
  return copy
end

--- What nested tables hold that `wanted` accepts, as one array.
---@param value any
---@param wanted fun(item: any): any
---@return any[]
function values.collect(value, wanted)
  local found = {}
  values.map(value, function(item)
    if wanted(item) then found[#found + 1] = item end
  end)
  return found
end

--- A copy of nested tables in which the items that `collect` would give are replaced in turn.
---@param value any
---@param wanted fun(item: any): any
---@param replacements any[]
---@return any
function values.replace(value, wanted, replacements)
  local used = 0
  return values.map(value, function(item)
    if not wanted(item) then return item end
    used = used + 1
    return replacements[used]
  end)
end

---@param data any
---@param shape integer[]
---@param depth integer
---@param elements any[]
---@return boolean is_regular
local function gather(data, shape, depth, elements)
  if depth > #shape then
    elements[#elements + 1] = data
    return type(data) == "number" or type(data) == "boolean"
  end
  if not arguments.is_plain(data) or #data ~= shape[depth] then return false end
  for i = 1, #data do
    if not gather(data[i], shape, depth + 1, elements) then return false end
  end
  return true
end

local MOST_DIMS = 64

--- The record of a tensor, a number, a boolean or a regular nested table of those two; else nil.
---@param value any
---@return wick.testing.Record?
function values.to_record(value)
  if values.is_record(value) then return value end
  local dtype, shape, elements = nil, {}, {}
  if core.is_tensor(value) then
    dtype, shape, value = value.dtype, value.shape, value:totable()
  else
    local level = value
    while arguments.is_plain(level) and #shape < MOST_DIMS do
      shape[#shape + 1], level = #level, level[1]
    end
  end
  return gather(value, shape, 1, elements) and values.record(dtype, shape, elements) or nil
end

--- A copy of nested tables with records in place of tensors.
---@param value any
---@return any
function values.freeze(value)
  return values.map(
    value,
    function(item) return core.is_tensor(item) and values.to_record(item) or item end
  )
end

--- A new contiguous tensor that holds a record.
---@param record wick.testing.Record
---@param dtype string? instead of the record's
---@return wick.Tensor
function values.to_tensor(record, dtype)
  return core.from_table(record.elements, dtype or record.dtype):view(record.shape):detach()
end

--- Where the `index`th element in row order lies, as "[2, 1]".
---@param shape integer[]
---@param index integer
---@return string
function values.place(shape, index)
  local positions, rest = {}, index - 1
  for dim = #shape, 1, -1 do
    positions[dim], rest = rest % shape[dim] + 1, math.floor(rest / shape[dim])
  end
  return "[" .. table.concat(positions, ", ") .. "]"
end

--- The items of a list, which may have holes.
---@param list table
---@return any ...
function values.unpack(list)
  local count = 0
  for key in pairs(list) do
    if type(key) == "number" and key > count then count = key end
  end
  return (table.unpack or unpack)(list, 1, count)
end

--- A function that puts the random sequence back to where it is now.
---@return function
function values.random_bookmark()
  local seed, draws = core.random_place()
  return function() core.set_random_place(seed, draws) end
end

return values
