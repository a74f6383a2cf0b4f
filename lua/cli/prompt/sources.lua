--- Remembers the entries that were typed, so that an error can quote the lines which it names.
local escape = require "wick.display.escape"
local terminal = require "wick.display.terminal"
local text = require "wick.display.text"

local sources = {}

local entries = {} ---@type string[]

--- The chunk name of the entry that is being typed.
---@return string
function sources.next_name() return ("=stdin#%d"):format(#entries + 1) end

---@param entry string
function sources.add(entry) entries[#entries + 1] = entry end

--- The code that a line of an error points to, unless that is all of the entry just typed.
---@param message string
---@return string?
local function code_at(message)
  local number, wanted = message:match "^\t?stdin#(%d+):(%d+):"
  local entry, at = entries[tonumber(number)], 0
  if not entry or tonumber(number) == #entries and not entry:find "\n%s*%S" then return nil end
  for line in entry:gmatch "[^\n]*" do
    at = at + 1
    if at == tonumber(wanted) then return line:match "%S.*" end
  end
end

--- An error for the terminal, with the code under each position.
---@param message string
---@return string
function sources.explain(message)
  local paint, columns = terminal.painter "stderr", terminal.size "stderr"
  local lines, has_frames, is_frame = {}, message:find "\nstack traceback:\n", false
  local again, previous = paint("dim", "  (repeated)"), nil
  for line in message:gmatch "[^\n]*" do
    local shown = escape.lines(line:gsub("stdin#%d+:", "stdin:"))
    if line == "stack traceback:" then
      is_frame = true
    elseif is_frame and line == previous then
      if lines[#lines] ~= again then lines[#lines + 1] = again end
    else
      lines[#lines + 1] = is_frame and paint("dim", (shown:gsub("^\t", "  ")))
        or paint("red", shown)
      local code = (is_frame or not has_frames) and code_at(line)
      if code then
        lines[#lines + 1] = "    "
          .. text.name(code:gsub("\t", " "), math.max(20, (columns or 80) - 8))
      end
    end
    previous = line
  end
  return table.concat(lines, "\n")
end

return sources
