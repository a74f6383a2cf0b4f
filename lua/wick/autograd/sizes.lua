--- The sizes that the `infer` of a custom op meets while tracing. A free one can be passed along,
--- and arithmetic on it gives an unknown one. The core knows both as negative codes.
local sizes = {}

local UNKNOWN = -1

local metatable = { __name = "wick.size", __tostring = function() return "?" end }
local unknown = setmetatable({}, metatable)
for event in ("add sub mul div idiv mod pow unm"):gmatch "%a+" do
  metatable["__" .. event] = function() return unknown end
end

--- Turns a code into a size. `free` has the free ones of this call by their codes, and the reverse.
---@param code integer
---@param free table
---@return any
function sizes.of_code(code, free)
  if code >= UNKNOWN then return code == UNKNOWN and unknown or code end
  if not free[code] then
    free[code] = setmetatable({}, metatable)
    free[free[code]] = code
  end
  return free[code]
end

--- The inverse; nil for what is no size.
---@param size any
---@param free table
---@return integer?
function sizes.code_of(size, free)
  if size == "?" or getmetatable(size) == metatable then return free[size] or UNKNOWN end
  local is_size = type(size) == "number" and size >= 0 and size < 2 ^ 59 and size % 1 == 0
  return is_size and math.floor(size) or nil
end

return sizes
