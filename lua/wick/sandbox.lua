--- Completes the globals that wick's modules have in a sandbox, and gives the library.

local NEEDED = "assert collectgarbage error getmetatable ipairs next pairs pcall rawequal rawget rawset "
  .. "select setmetatable tonumber tostring type"

-- Anywhere else, this would take away the program's own `io` and `os`.
if package.preload then error("wick.sandbox is opened from C, with wk_lua_open_sandboxed", 0) end

---@type table<string, any>
local globals = _G

--- A stand-in for a standard stream, whose lines go to `print`.
---@return table
local function stream()
  local waiting = ""
  local function write(self, ...)
    waiting = (waiting .. table.concat { ... }):gsub("([^\n]*)\n", function(line)
      print(line)
      return ""
    end)
    return self
  end
  return { write = write, flush = function() end }
end

for name in NEEDED:gmatch "%S+" do
  if not globals[name] then error("wk_lua_open_sandboxed: the global " .. name .. " is missing") end
end
globals.io = { stdout = stream(), stderr = stream() }
globals.os = { getenv = function() end }

return require "wick"
