--- Entries between runs: a line of a file for each, with `\n` for its line breaks.
local history_file = require "wick.cli.history_file"
local system = require "wick.cli.system"

local history = {}

local MOST_BYTES = 256 * 1024 -- of the file, which then takes the place of the older one
local LONGEST_ENTRY = 64 * 1024
local ESCAPES = { ["\\"] = "\\\\", ["\n"] = "\\n" }
local UNESCAPES = { ["\\\\"] = "\\", ["\\n"] = "\n" }

---@return string? path nil if history is not kept
local function chosen_path()
  local chosen = os.getenv "WICK_HISTORY"
  if chosen then return chosen ~= "" and chosen or nil end
  local state, home = os.getenv "XDG_STATE_HOME" or "", os.getenv "HOME" or ""
  if state:find "^/" then return state .. "/wick/history" end
  return home ~= "" and home .. "/.local/state/wick/history" or nil
end

local path = chosen_path()
path = path and system.resolve(path) or path -- a link stays a link

---@param name string
---@param entries string[]
local function read_into(name, entries)
  local file = system.kind(name) == "file" and io.open(name, "rb") or nil
  if not file then return end
  local start = math.max(0, (file:seek "end" or 0) - 2 * MOST_BYTES)
  file:seek("set", start)
  local text = file:read(2 * MOST_BYTES) or ""
  file:close()
  if start > 0 then text = text:match "^[^\n]*\n(.*)" or "" end
  for line, ending in text:gmatch "([^\n]+)(\n?)" do
    local is_whole = ending ~= "" and not line:find "\0"
    if is_whole then entries[#entries + 1] = line:gsub("\\.", UNESCAPES) end
  end
end

--- The saved entries, oldest first.
---@return string[]
function history.load()
  local entries = {}
  if path then
    read_into(path .. ".old", entries)
    read_into(path, entries)
  end
  return entries
end

--- Saves an entry at once. A prompt works as well without, so a failure is not reported.
---@param entry string
function history.save(entry)
  if not path or #entry > LONGEST_ENTRY then return end
  local line = "\n" .. entry:gsub("[\\\n]", ESCAPES) .. "\n"
  history_file.append(path, line, MOST_BYTES, path .. ".old")
end

return history
