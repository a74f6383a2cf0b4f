--- The arguments of a custom op as a list of operands, and a string for how they are arranged.
---
--- Tensors and numbers are operands. The string has a word for each value: `_` for the next operand,
--- `nil`, `true`, `false`, `'text` with %XX for other bytes than letters and digits, or `{`, keys and
--- values in turn, and `}`. A key may also be an integer. Saved programs have these strings.
local arguments = require "wick.arguments"
local core = require "wick.core"
local tree = require "wick.static.tree"

local packing = {}

local MOST_LEVELS = 66

---@param name string
---@param value any
---@return string
local function word_for(name, value)
  if type(value) == "string" then
    return "'" .. value:gsub("[^0-9A-Za-z_]", function(c) return ("%%%02X"):format(c:byte()) end)
  end
  if type(value) == "number" and value % 1 == 0 then return ("%d"):format(value) end
  local what = "a tensor, a number, a string, a boolean or a plain table of those"
  arguments.expect(value == nil or type(value) == "boolean", name, "each argument", what, value)
  return tostring(value)
end

---@param name string
---@param template wick.Template
---@param words string[]
local function write(name, template, words)
  if not template.keys then
    words[#words + 1] = template.tensor and "_" or word_for(name, template.value)
    return
  end
  words[#words + 1] = "{"
  for i, key in ipairs(template.keys) do
    words[#words + 1] = word_for(name, key)
    write(name, template.items[i], words)
  end
  words[#words + 1] = "}"
end

---@param value any
---@return boolean
local function is_operand(value) return type(value) == "number" or core.is_tensor(value) end

--- Takes arguments apart.
---@param name string the function to blame
---@param ... any
---@return wick.Tensor[] operands, string arrangement
function packing.pack(name, ...)
  local templates, operands = tree.flatten(name, "input", is_operand, ...)
  local words = {}
  for _, template in ipairs(templates) do
    write(name, template, words)
  end
  for i, operand in ipairs(operands) do
    if type(operand) == "number" then operands[i] = core.number_operand(operand) end
  end
  return operands, table.concat(words, " ")
end

---@param ok any
local function check(ok)
  if not ok then error("the arguments of a custom op are damaged", 0) end
end

---@param word string
---@return any
local function value_of(word)
  if word:find "^'" then
    return (word:sub(2):gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
  end
  if word == "true" or word == "false" then return word == "true" end
  check(word == "nil" or word:find "^%-?%d+$")
  return tonumber(word)
end

--- The templates in a string from `pack`, which may have come from a file, and their operand count.
---@param arrangement string
---@return wick.Template[], integer
function packing.templates(arrangement)
  local next_word, count = arrangement:gmatch "%S+", 0
  local function read(word, level)
    check(word and level <= MOST_LEVELS)
    if word == "_" then
      count = count + 1
      return { tensor = count }
    end
    if word ~= "{" then return { value = value_of(word) } end
    local keys, items, key = {}, {}, next_word()
    while key ~= "}" do
      check(key and key ~= "nil")
      keys[#keys + 1], items[#items + 1] = value_of(key), read(next_word(), level + 1)
      key = next_word()
    end
    return { keys = keys, items = items }
  end
  local templates = {}
  for word in next_word do
    templates[#templates + 1] = read(word, 1)
  end
  return templates, count
end

return packing
