--- libedit can edit only what fits the window and is valid text. The rest of a paste or of a
--- recalled entry is folded into a mark, which is no Lua, so a damaged one cannot go unnoticed.
local terminal = require "wick.display.terminal"
local text = require "wick.display.text"

local folds = {}

local hidden = {} ---@type table<string, string> by mark
local count = 0

---@param part string
---@return string mark
local function hide(part)
  local breaks = select(2, part:gsub("\n", ""))
  local size = breaks > 2 and text.count(breaks + 1) .. " lines" or text.count(#part) .. " bytes"
  count = count + 1
  local mark = ("<<fold %d: %s>>"):format(count, size)
  hidden[mark] = part
  return mark
end

---@param code string
---@param columns integer
---@return integer at least as many rows as it takes
local function rows_of(code, columns)
  local rows = 0
  for line in code:gsub("\t", "        "):gmatch "[^\n]*" do
    rows = rows + 1 + math.floor((#line + 3) / columns)
  end
  return rows
end

--- Text that the editor can hold.
---@param code string
---@param beside string? what the editor has already
---@return string
function folds.fold(code, beside)
  local columns, rows = terminal.size "stdout"
  if not utf8.len(code) or code:find "\0" then return hide(code) end
  if not columns or rows_of((beside or "") .. code, columns) < rows then return code end
  if #code < 2 * columns and not code:find "\n" then return code end
  local kept = math.min(columns, math.floor(utf8.len(code) / 3))
  local head = code:sub(1, utf8.offset(code, kept + 1) - 1):match "^[^\n]*\n?"
  local tail = code:sub(utf8.offset(code, -kept, #code + 1))
  tail = tail:match "\n([^\n]+\n?)$" or tail:match "[^\n]*$"
  local middle = code:sub(#head + 1, #code - #tail)
  if middle:sub(-1) == "\n" then
    middle, tail = middle:sub(1, -2), "\n" .. tail
  end
  return head .. hide(middle) .. tail
end

---@param line string
---@return string
function folds.unfold(line) return (line:gsub("<<fold %d+: [%d,]+ %a+>>", hidden)) end

return folds
