--- What the terminal on a standard stream can show.
local core = require "wick.core"

local terminal = {}

local DESCRIPTORS = { stdout = 1, stderr = 2 }

--- Its columns and rows, or nothing when the stream is not a terminal.
---@param stream "stdout"|"stderr"
---@return integer? columns
---@return integer? rows
function terminal.size(stream) return core.terminal_size(DESCRIPTORS[stream]) end

--- Whether to write colours: only on a terminal that has them, and not under `NO_COLOR`.
---@param stream "stdout"|"stderr"
---@return boolean
function terminal.has_colour(stream)
  local is_refused = (os.getenv "NO_COLOR" or "") ~= "" or os.getenv "TERM" == "dumb"
  return not is_refused and terminal.size(stream) ~= nil
end

--- Whether the user's locale is a UTF-8 one.
---@return boolean
function terminal.reads_utf8()
  for _, name in ipairs { "LC_ALL", "LC_CTYPE", "LANG" } do
    local locale = os.getenv(name)
    if locale and locale ~= "" then return locale:lower():find "utf%-?8" ~= nil end
  end
  return false
end

local STYLES =
  { bold = 1, dim = 2, red = 31, green = 32, yellow = 33, blue = 34, magenta = 35, cyan = 36 }

---@alias wick.display.Style "bold"|"dim"|"red"|"green"|"yellow"|"blue"|"magenta"|"cyan"
---@alias wick.display.Painter fun(style: wick.display.Style, text: string): string

---@type wick.display.Painter
function terminal.plain(_, text) return text end

---@type wick.display.Painter
local function paint(style, text) return ("\27[%dm"):format(STYLES[style]) .. text .. "\27[0m" end

--- A function that gives text a style, or leaves it alone where the stream has no colour.
---@param stream "stdout"|"stderr"
---@return wick.display.Painter
function terminal.painter(stream) return terminal.has_colour(stream) and paint or terminal.plain end

return terminal
