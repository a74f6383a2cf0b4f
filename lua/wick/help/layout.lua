--- Lays the Markdown of the reference out for a terminal.
local terminal = require "wick.display.terminal"
local text = require "wick.display.text"

local NARROWEST, WIDEST, WITHOUT_TERMINAL = 24, 100, 80
local GLUE = "\1" -- a space at which no line breaks

---@class wick.help.Layout
---@field package lines string[]
---@field package width integer
---@field paint wick.display.Painter
local Layout = {}
Layout.__index = Layout

---@return wick.help.Layout
function Layout.new()
  local columns = terminal.size "stdout" or WITHOUT_TERMINAL
  local width = math.max(NARROWEST, math.min(columns, WIDEST))
  return setmetatable({ lines = {}, width = width, paint = terminal.painter "stdout" }, Layout)
end

---@param line string
---@return integer
local function shown_length(line) return text.length((line:gsub("\27%[%d+m", ""))) end

--- Adds words, as many on each line as fit.
---@param words string
---@param first string what starts the first line
---@param rest string? what starts the others
function Layout:wrap(words, first, rest)
  rest = rest or first
  local line, is_empty = first, true
  local function add(word)
    if not is_empty and shown_length(line) + 1 + shown_length(word) > self.width then
      self.lines[#self.lines + 1], line, is_empty = line, rest, true
    end
    line, is_empty = line .. (is_empty and "" or " ") .. word, false
  end
  for group in words:gmatch "[^ \n]+" do
    local is_too_long = #rest + shown_length(group) > self.width
    for word in group:gmatch(is_too_long and "[^\1]+" or ".+") do
      add((word:gsub(GLUE, " ")))
    end
  end
  self.lines[#self.lines + 1] = line
end

function Layout:gap()
  if #self.lines > 0 then self.lines[#self.lines + 1] = "" end
end

---@param title string
function Layout:heading(title)
  self:gap()
  self:wrap(self.paint("bold", title), "")
end

--- A call, broken only after its commas where it can be.
---@param signature string
function Layout:signature(signature)
  local name, rest = signature:match "^([^(]*)(.*)"
  if not terminal.reads_utf8() then rest = rest:gsub("→", "->") end
  self:wrap(self.paint("bold", name) .. rest:gsub("([^,)]) ", "%1" .. GLUE), "", "    ")
end

--- Prose without its links' brackets. Code is coloured where it can be, and else keeps its quotes.
---@param prose string
---@return string
function Layout:inline(prose)
  prose = prose:gsub("%[([^][`]+)%]%(%.%./([^)]+)%)", "%1 (docs/%2)"):gsub("\\|", "|")
  if self.paint == terminal.plain then return prose end
  return (prose:gsub("`([^`]+)`", function(code) return self.paint("cyan", code) end))
end

--- A table, as a list of its rows.
---@param rows string
function Layout:table(rows)
  for row in rows:gsub("^[^\n]*\n[^\n]*\n", ""):gmatch "| ([^\n]*) |" do
    local first, rest = row:match "^(.-) | (.*)"
    local kind, meaning = rest:match "^`(.-)` | (.*)"
    local item = kind and ("%s (%s): %s"):format(first, kind, meaning) or first .. ": " .. rest
    self:wrap(self:inline(item), "  - ", "    ")
  end
end

--- Paragraphs, lists and tables, each after an empty line.
---@param markdown string
function Layout:markdown(markdown)
  for block in (markdown .. "\n\n"):gmatch "([^\n].-)\n\n" do
    self:gap()
    if block:find "^| " then
      self:table(block)
    elseif block:find "^%- " then
      for item in block:gmatch "%- ([^\n]*)" do
        self:wrap(self:inline(item), "  - ", "    ")
      end
    else
      self:wrap(self:inline(block), "  ")
    end
  end
end

--- Lua as it is, so that it can be pasted.
---@param code string
function Layout:code(code)
  for line in code:gmatch "[^\n]+" do
    local painted = line:gsub("%-%-[> ].*", function(comment) return self.paint("dim", comment) end)
    self.lines[#self.lines + 1] = "  " .. painted
  end
end

---@param title string
---@param names string[] nothing is added if there are none
function Layout:names(title, names)
  if #names == 0 then return end
  self:heading(title)
  self:wrap(table.concat(names, ", "), "  ")
end

function Layout:print() print(table.concat(self.lines, "\n")) end

return Layout
