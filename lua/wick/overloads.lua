--- Functions whose arguments or results take several forms, over ops that take one.
local core = require "wick.core"

local internal = core.internal
local overloads = {}

--- Random integers from `low` (0 if left out) up to but without `high`, as
--- `randint(low, high, size)` or `randint(high, size)`. Options: `dtype` ("int64"), `device`.
---@param ... any
---@return wick.Tensor
function overloads.randint(...)
  local first, second = ...
  local is_short = type(second) == "table" and type(first) ~= "table" and second.high == nil
  if is_short then return internal.randint(nil, ...) end
  return internal.randint(...)
end

return overloads
