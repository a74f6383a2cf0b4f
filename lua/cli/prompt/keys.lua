--- Reading from a terminal: what Tab, Enter, the arrows and a paste do.
local complete = require "wick.cli.prompt.complete"
local editor = require "wick.cli.editor"
local escape = require "wick.display.escape"
local folds = require "wick.cli.prompt.folds"
local history = require "wick.cli.prompt.history"
local terminal = require "wick.display.terminal"
local text = require "wick.display.text"

local keys = {}

local PASTE_END = "\27[201~"
local PASTE_PATIENCE = 2 -- seconds, after which a paste has lost its end
local MOST_RECALLED = 2000

--- What the editor does for a key; for nil, it beeps.
---@class wick.cli.Reply
---@field insert string?
---@field list string? shown under the line
---@field command string? one of libedit's

local earlier_lines = "" -- of the entry that is being typed
local recallable = {} ---@type table<string, true>
local last_entry ---@type string?

---@param names string[]
---@return string
local function in_columns(names)
  local columns, rows = terminal.size "stdout"
  if not (columns and rows) then return "" end
  local widest, cells = 0, {}
  for i, name in ipairs(names) do
    names[i] = escape.line(name)
    widest = math.max(widest, text.length(names[i]))
  end
  local across = math.max(1, math.floor((columns + 1) / (widest + 2)))
  local down = math.min(math.ceil(#names / across), math.max(1, rows - 4))
  local shown = math.min(#names, across * down)
  for i = 1, shown do
    local row = (i - 1) % down + 1
    cells[row] = cells[row] or {}
    table.insert(cells[row], names[i])
  end
  local more = shown < #names and ("\n... and %s more"):format(text.count(#names - shown)) or ""
  return table.concat(text.columns("", cells), "\n") .. more
end

--- Whether a line opens with what cannot start a statement or an expression.
---@param line string
---@return boolean
local function continues(line)
  return (
    line:find "^%s*:[^:]"
    or line:find "^%s*%.%.[^.]"
    or line:find "^%s*[.+*/^][%a%s_(]"
    or line:find "^%s*and%f[^%w_]"
    or line:find "^%s*or%f[^%w_]"
  ) ~= nil
end

--- By the last byte of the key.
---@type table<string, fun(before: string, after: string): wick.cli.Reply?>
local ANSWERS = {}

-- Where a terminal does not mark a paste, the sign of one is that more has come already.
ANSWERS["\t"] = function(before)
  local is_pasted = not editor.peek(0):find "^\t*\n?$"
  if is_pasted then return { insert = "\t" } end
  if ("\n" .. before):find "\n[ \t]*$" then return { insert = "  " } end
  local addition, names = complete(earlier_lines .. before)
  if addition ~= "" then return { insert = addition } end
  return #names > 1 and { list = in_columns(names) } or #names == 1 and {} or nil
end

ANSWERS["\n"] = function(before, after)
  local is_chained = after == "" and before:find "%S" and continues(editor.peek(0))
  return is_chained and { insert = "\n" } or { command = "ed-newline" }
end

ANSWERS["~"] = function(before, after)
  local parts, tail = {}, ""
  repeat
    local bytes = editor.peek(PASTE_PATIENCE)
    local _, last = (tail .. bytes):find(PASTE_END, 1, true)
    if last then bytes = bytes:sub(1, last - #tail) end
    editor.skip(#bytes)
    parts[#parts + 1], tail = bytes, (tail .. bytes):sub(-#PASTE_END)
  until last or bytes == ""
  local pasted = table.concat(parts):sub(1, tail == PASTE_END and -#PASTE_END - 1 or -1)
  return { insert = folds.fold(pasted, before .. after) }
end

-- Up goes on through the history until the cursor is moved into an entry.
function ANSWERS.A(before, after)
  local is_inside = before:find "\n" and not (after == "" and recallable[before])
  return { command = is_inside and "ed-prev-line" or "ed-prev-history" }
end

function ANSWERS.B(_, after)
  return { command = after:find "\n" and "ed-next-line" or "ed-next-history" }
end

---@param key string
---@param before string
---@param after string
---@return wick.cli.Reply?
local function on_key(key, before, after) return ANSWERS[key](before, after) end

---@param entry string
local function make_recallable(entry)
  local folded = folds.fold(entry)
  recallable[folded], last_entry = true, entry
  editor.remember(folded)
end

--- Gives a line, or several if they were pasted or recalled; false after Ctrl-C; nil at the end.
---@param prompt string
---@param so_far string? the entry's earlier lines
---@return string|false|nil
function keys.read(prompt, so_far)
  earlier_lines = so_far and so_far .. "\n" or ""
  local line = editor.read(prompt, on_key)
  return line and folds.unfold(line)
end

--- Adds an entry to the history.
---@param entry string
function keys.remember(entry)
  entry = entry:match "^.*%S"
  if not entry or entry == last_entry then return end
  make_recallable(entry)
  history.save(entry)
end

local saved = history.load()
for i = math.max(1, #saved - MOST_RECALLED + 1), #saved do
  make_recallable(saved[i])
end

return keys
