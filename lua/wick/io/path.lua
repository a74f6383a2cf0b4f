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

--- A folder from the environment, without a last slash; nil if it is not set or empty.
---@param name string
---@return string?
local function folder_in(name)
  local value = os.getenv(name) or ""
  return value:match "^.*[^/]" or value:match "^/"
end

---@return string
function path.data_dir()
  local own, cache, home = folder_in "WICK_HOME", folder_in "XDG_CACHE_HOME", folder_in "HOME"
  -- Service files and quotes leave a tilde as it is.
  if own and home and (own .. "/"):find "^~/" then return home .. own:sub(2) end
  if own then return own end
  if cache and cache:find "^/" then return cache .. "/wick" end
  if not home then arguments.fail("data_dir", "HOME is not set; set WICK_HOME to a folder") end
  return home .. "/.cache/wick"
end

return path
