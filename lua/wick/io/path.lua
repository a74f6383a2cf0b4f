--- Paths as arguments.
local arguments = require "wick.arguments"

local path = {}

--- Raises unless a value can name a file, and gives it back.
---@param name string the function that the user called
---@param what string the argument
---@param value any
---@return string
function path.check(name, what, value)
  arguments.expect(type(value) == "string" and value ~= "", name, what, "a path", value)
  if value:find("\0", 1, true) then arguments.fail(name, "%s has a zero byte in it", what) end
  return value
end

return path
