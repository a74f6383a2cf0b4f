--- Turns errors into text that speaks only of the user's code.
local system = require "wick.cli.system"

-- An error must be reported even if the user's code has reused these names.
local coroutine, debug, io, os, table = coroutine, debug, io, os, table
local pcall, rawget, tostring, type = pcall, rawget, tostring, type

local errors = {}

local OUR_CHUNKS = "^=%[wick%]/"
local MOST_FRAMES = 20
local MOST_LEVELS = 500 -- reaching a level takes time in proportion to its depth

--- Functions that a traceback calls the main chunk: the prompt's entries.
---@type table<function, true>
errors.main_chunks = setmetatable({}, { __mode = "k" })

---@param value any
---@return string
local function message_of(value)
  local kind, meta = type(value), debug.getmetatable(value)
  if kind == "string" or kind == "number" then return tostring(value) end
  if meta and rawget(meta, "__tostring") then
    local ok, text = pcall(tostring, value)
    if ok then return text end
  end
  return ("(error object is a %s value)"):format(kind)
end

---@param frame debuginfo
---@return string
local function describe_frame(frame)
  local place = ("%s:%d: in "):format(frame.short_src, frame.currentline)
  if frame.what == "main" or errors.main_chunks[frame.func] then return place .. "main chunk" end
  if frame.name and frame.name ~= "?" then return ("%sfunction '%s'"):format(place, frame.name) end
  return ("%sfunction <%s:%d>"):format(place, frame.short_src, frame.linedefined)
end

--- The calls now in progress in the user's code, innermost first.
---@return string[]
local function user_frames()
  local frames = {}
  for level = 1, MOST_LEVELS do
    local frame = debug.getinfo(level, "Slnf")
    if not frame then break end
    if frame.what ~= "C" and not frame.source:find(OUR_CHUNKS) then
      frames[#frames + 1] = #frames < MOST_FRAMES and describe_frame(frame) or "..."
      if #frames > MOST_FRAMES then break end
    end
  end
  return frames
end

---@param message string
---@param frames string[]
---@return string
local function join(message, frames)
  if #frames == 0 then return message end
  return message .. "\nstack traceback:\n\t" .. table.concat(frames, "\n\t")
end

---@param message string
---@return boolean
local function has_position(message) return message:find "^[^\n]-:%d+: " ~= nil end

--- A message handler that adds a traceback unless the message already says all that it would.
---@param value any
---@return string
function errors.with_traceback(value)
  local message, frames = message_of(value), user_frames()
  return #frames <= 1 and has_position(message) and message or join(message, frames)
end

--- The message handler for uncaught errors; docs/command.md gives the rule.
---@param value any
---@return string
function errors.uncaught(value)
  local message, wanted = message_of(value), os.getenv "WICK_TRACEBACK"
  if wanted == "1" then return join(message, user_frames()) end
  local helps = wanted ~= "0" and system.is_terminal(io.stderr) and has_position(message)
  return helps and errors.with_traceback(message) or message
end

--- Prints a message on stderr, after all earlier output.
---@param message string
function errors.report(message)
  if io.type(io.stdout) == "file" then io.stdout:flush() end
  io.stderr:write(message, "\n")
end

--- Runs the user's code on the main thread (see main.c) and returns what pcall would.
---@async
---@param fn function
---@param ... any
---@return boolean ok
---@return any ...
function errors.call(fn, ...) return coroutine.yield(errors.uncaught, fn, ...) end

return errors
