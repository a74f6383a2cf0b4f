--- What to offer for a name that has no entry.
local pages = require "wick.help.pages"

local search = {}

local MOST_NEAR, MOST_EDITS = 8, 3

--- How many letters must be added, dropped, changed or swapped to turn one word into the other.
---@param a string
---@param b string
---@return integer
local function edit_distance(a, b)
  local older, old = {}, {}
  for j = 0, #b do
    old[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local change = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(old[j] + 1, row[j - 1] + 1, old[j - 1] + change)
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], older[j - 2] + 1)
      end
    end
    older, old = old, row
  end
  return old[#b]
end

--- The names whose last part is nearest to that of `name`, in any case, the best first.
---@param name string
---@return string[]
function search.nearest(name)
  local word = name:lower():match "[^.:]*$"
  local most, by_distance, found = math.min(MOST_EDITS, math.floor(#word / 3)), {}, {}
  for distance = 0, most do
    by_distance[distance] = {}
  end
  for _, list in ipairs { pages.modules, pages.entries } do
    for _, entry in ipairs(list) do
      local own = entry.name:lower():match "[%w_]+$"
      local near = math.abs(#own - #word) <= most and by_distance[edit_distance(word, own)]
      if near then near[#near + 1] = entry.name end
    end
  end
  for distance = 0, most do
    for _, near in ipairs(by_distance[distance]) do
      if distance == 0 or #found < MOST_NEAR then found[#found + 1] = near end
    end
  end
  return found
end

--- The entries that mention some words: first in their names, then in their text or options.
---@param words string
---@return string[]
function search.mentioning(words)
  local wanted, in_name, in_text = words:lower(), {}, {}
  for _, entry in ipairs(pages.entries) do
    local text = (entry.text .. " " .. table.concat(entry.options, " ")):gsub("\n", " ")
    local list = entry.name:lower():find(wanted, 1, true) and in_name
      or text:lower():find(wanted, 1, true) and in_text
    if list then list[#list + 1] = entry.name end
  end
  for _, name in ipairs(in_text) do
    in_name[#in_name + 1] = name
  end
  return in_name
end

return search
