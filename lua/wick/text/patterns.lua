--- Patterns for PCRE2, from the Oniguruma ones in a file.
local patterns = {}

local LONGEST_PATTERN = 16384

--- What stands between the brackets of a class. PCRE2's own \s and \w differ from Unicode's.
patterns.SPACE = [[\t-\r\x{85}\p{Z}]]
patterns.WORD = [[\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{24b6}-\x{24e9}]]
  .. [[\x{1f130}-\x{1f149}\x{1f150}-\x{1f169}\x{1f170}-\x{1f189}]]

local CLASSES = { s = patterns.SPACE, w = patterns.WORD, h = "0-9A-Fa-f" }
local SAME_IN_BOTH = "^[%dAabBdDefnRrtxXzZ]"

--- A pattern that matches just this text.
---@param text string
---@return string
function patterns.literal(text)
  return (text:gsub("[^%w\128-\255]", function(c) return ("\\x{%x}"):format(c:byte()) end))
end

--- Each reads what starts at `at`, and gives its translation (nil if it has none) and its length.
---@type table<string, fun(regex: string, at: integer, depth: integer): string?, integer>
local READERS = {}

READERS["\\"] = function(regex, at, depth)
  local letter = regex:sub(at + 1, at + 1)
  local class = CLASSES[letter:lower()]
  if class and CLASSES[letter] then return depth > 0 and class or "[" .. class .. "]", 2 end
  if class and depth == 0 then return "[^" .. class .. "]", 2 end
  if letter == "S" then return [[\P{White_Space}]], 2 end
  if letter == "v" then return [[\x{b}]], 2 end
  local digits = regex:match("^\\u(%x%x%x%x)", at)
  if digits then return "\\x{" .. digits .. "}", 6 end
  local property, name = regex:match("^(\\[pP]{%^?)([%w_]+)}", at)
  if property then
    -- A script's bare name would also match the characters that it shares with others.
    return property .. (#name > 2 and "sc:" or "") .. name .. "}", #property + #name + 1
  end
  local is_same = letter:find(SAME_IN_BOTH) or letter:find "^[^%w]"
  return is_same and "\\" .. letter or nil, 2
end

-- PCRE2 has no classes inside classes, but a union needs none.
READERS["["] = function(regex, at, depth)
  local opening = regex:match(depth == 0 and "^%[%^?%]?" or "^%[[%^:]?", at)
  if depth == 0 then return opening, #opening end
  return opening == "[" and "" or nil, #opening
end

READERS["]"] = function(_, _, depth) return depth > 1 and "" or "]", 1 end

READERS["&"] = function(regex, at, depth)
  if depth > 0 and regex:find("^&&", at) then return nil, 2 end
  return "&", 1
end

-- After a count, Oniguruma's + repeats, where PCRE2's forbids backtracking.
READERS["{"] = function(regex, at, depth)
  local count, least, rest, plus = regex:match("^({(%d*)(,?%d*)}(%+?))", at)
  if depth > 0 or not count or not count:find "%d" then return "\\{", 1 end
  if plus ~= "" then return least == "1" and "+" or nil, #count end
  return "{" .. (least == "" and "0" or least) .. rest .. "}", #count
end

READERS["("] = function(regex, at, depth)
  if depth == 0 and regex:find("^%(%*", at) then return nil, 2 end
  local flags = depth == 0 and regex:match("^%(%?[imx%-]+[:)]", at) or "("
  return (flags:gsub("m", "s")), #flags
end

--- The `pattern` of a part, which is a String or a Regex.
---@param part wick.text.Part
---@return string
function patterns.read(part)
  local pattern = part:part "pattern"
  local text = pattern:get(pattern.fields.String and "String" or "Regex", "a string")
  if #text > LONGEST_PATTERN then
    part.source:fail("a pattern takes %d bytes; the limit is %d", #text, LONGEST_PATTERN)
  end
  if pattern.fields.String then return patterns.literal(text) end
  local translated, at, depth = {}, 1, 0
  while at <= #text do
    local first = text:sub(at, at)
    local piece, length = first, 1 ---@type string?, integer
    if READERS[first] then
      piece, length = READERS[first](text, at, depth)
    end
    if not piece then
      part:lacks(text:sub(at, at + length - 1) .. " in a pattern")
      return ""
    end
    depth = math.max(depth + (first == "[" and 1 or first == "]" and -1 or 0), 0)
    translated[#translated + 1], at = piece, at + length
  end
  return table.concat(translated)
end

return patterns
