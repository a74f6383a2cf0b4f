--- Reads a list of names as people write one: a name to a line, or in the syntax of their language.
local name_list = {}

local MOST_BYTES, MOST_NAMES, LONGEST_NAME, DEEPEST = 1048576, 50000, 1000, 100

local QUOTES = { ['"'] = '"', ["'"] = "'", ["`"] = "`", ["“"] = "”", ["‘"] = "’" }
local BLOCK_COMMENTS = { ['"""'] = '"""', ["'''"] = "'''", ["--[["] = "]]", ["/*"] = "*/" }

--- What may come before a name or a list, and is no part of it.
local LEADS = {
  "^[%-*+] ()",
  "^• ()",
  "^%d+[.)] ()",
  "^return *()[%[{(]",
  "^[%a_][%w_]*%(()[%[{\"'\n]", -- set([
  "^%u[%u%d_]* *%+?=()",
  "^[%a_][%w_.%-]* *[+:]?[=:] *()[%[{(\"'\n#]",
  "^[%a_][%w_]*: *[%w_.%[%]]+ *= *()[%[{(]", -- names: list[str] = [
  "^local +()[%a_][%w_]* *=",
  "^[%a_][%w_]* *= *()[%a_]+%([%[{]", -- names = set([
}

---@param bytes string
---@return string
local function decode(bytes)
  local unit = ({ ["\255\254"] = "<I2", ["\254\255"] = ">I2" })[bytes:sub(1, 2)]
  if not unit then return bytes end
  if #bytes % 2 == 1 then error("its UTF-16 is cut short", 0) end
  local high
  return (
    bytes:gsub("..", function(pair)
      local code, first = unit:unpack(pair), high
      high = code >= 0xd800 and code < 0xdc00 and code or nil
      if first and code >= 0xdc00 and code < 0xe000 then
        code = 0x10000 + first % 1024 * 1024 + code % 1024
      end
      return high and "" or utf8.char(code)
    end)
  )
end

---@param text string
---@return boolean
local function is_comment(text)
  return (text:find "^#" or text:find "^%-%-" or text:find "^//") ~= nil
end

--- Whether a word is plainly a file's name or an identifier, and no word of a sentence.
---@param word string
---@return boolean
local function is_file_like(word)
  return word:find "^[%w_./\\-]+$" ~= nil and word:find "[_./]" ~= nil
end

--- Where a list starts in a comment, if it is there only because the line breaks were lost. One
--- that follows a comment's mark directly was put there on purpose.
---@param line string from the mark on
---@param is_alone boolean whether the file has no other line
---@return integer?
local function list_after_comment(line, is_alone)
  line = line:gsub("%f[%S]local ", "      ")
  local at, word, start = line:match "%f[%S]()(%S+)%s+[%a_][%w_]* ?= ?()[%[{(]%s*[\"']"
  if not at or is_comment(word) then return nil end
  local before = line:sub(1, at)
  return (is_alone or before:find "%s#%s" or before:find "%s%-%-%s") and start or nil
end

--- The name between quotes at the start of `rest`, and its length with them; or no name.
---@param rest string
---@param opening string
---@return string?, integer
local function quoted(rest, opening)
  local at, closing = #opening + 1, QUOTES[opening]
  while at <= #rest do
    if rest:sub(at, at + #closing - 1) == closing then
      local name = rest:sub(#opening + 1, at - 1):gsub("\\([\\\"'])", "%1")
      name = name:gsub("\\u(%x%x%x%x)", function(hex) return utf8.char(tonumber(hex, 16)) end)
      return name, at + #closing - 1
    end
    at = at + (rest:byte(at) == ("\\"):byte() and 2 or 1)
  end
  return nil, 0
end

--- The length of the name without quotes at the start of `rest`. It ends at a separator, a comment
--- or a bracket that it did not open, and file names also end at a space.
---@param rest string
---@return integer
local function bare_length(rest)
  local first, following = rest:match "^(%S+) +(%S+)"
  if first and is_file_like(first) then
    if is_comment(following) or is_file_like(following:match "^[^,;%]})]*") then return #first end
  end
  local depth = 0
  for at, mark in rest:gmatch "()([,;\t\n%[%]{}() ])" do
    depth = depth + (mark:find "[%[{(]" and 1 or mark:find "[%]})]" and -1 or 0)
    local is_end = mark:find "[\t\n]" or depth == 0 and mark:find "[,;]"
    local ahead = mark == " " and rest:sub(at + 1, at + 2) or ""
    if is_end or depth < 0 or is_comment(ahead) and not ahead:find "^#[%w_]" then return at - 1 end
  end
  return #rest
end

---@param rest string
---@return integer?
local function after_lead(rest)
  for _, lead in ipairs(LEADS) do
    local after = rest:match(lead)
    if after then return after - (rest:sub(after - 1, after - 1) == "(" and 1 or 0) end
  end
  return nil
end

--- The names in a list's bytes, in order and with any repeats. Raises if it has none, or is cut short.
---@param bytes string
---@return string[]
function name_list.parse(bytes)
  if #bytes > MOST_BYTES then error(("it has more than %d bytes"):format(MOST_BYTES), 0) end
  local text = decode(bytes):gsub("\u{feff}", ""):gsub("\u{a0}", " "):gsub("\r\n?", "\n") .. "\n"
  if text:find "\0" then
    error("it is not text in UTF-8, or in UTF-16 with a byte-order mark", 0)
  end
  local names, brackets, is_one_line = {}, {}, not text:find("%S", text:match "^%s*[^\n]*()")
  local function refuse(at, problem)
    error(("line %d: %s"):format(select(2, text:sub(1, at):gsub("\n", "")) + 1, problem), 0)
  end

  --- Takes in what starts here, and gives the place after it.
  local function take(at)
    local rest = text:sub(at, at + LONGEST_NAME + 8):match "^[^\n]*\n?"
    for opening, closing in pairs(BLOCK_COMMENTS) do
      if rest:sub(1, #opening) == opening then
        local _, last = text:find(closing, at + #opening, true)
        return (last or refuse(at, "a comment is not closed")) + 1
      end
    end
    if is_comment(rest) then
      local line = text:match("[^\n]*", at)
      return at + (list_after_comment(line, is_one_line) or #line + 1) - 1
    elseif rest:find "^[%[{(]" then
      if #brackets == DEEPEST then refuse(at, "a bracket is nested too deeply") end
      brackets[#brackets + 1] = at
      return at + 1
    elseif rest:find "^[%]})]" then
      if not table.remove(brackets) then refuse(at, "a bracket closes that was not opened") end
      return at + 1
    end
    local lead, first = after_lead(rest), rest:match "^.[\128-\191]*"
    if lead then return at + lead - 1 end
    local name, length
    if QUOTES[first] then
      name, length = quoted(rest, first)
      if not name and rest:find "\n$" then refuse(at, "a quote is not closed") end
      local after_key = rest:match("^ *: *()[%[{\n]", length + 1)
      if name and after_key then return at + after_key - 1 end
    else
      length = bare_length(rest)
      name = rest:sub(1, length):match "^.*%S"
    end
    if not name or #name > LONGEST_NAME then
      refuse(at, ("a name has more than %d bytes"):format(LONGEST_NAME))
    end
    if name and name:find "%S" then names[#names + 1] = name end
    if #names > MOST_NAMES then error(("it has more than %d names"):format(MOST_NAMES), 0) end
    return at + length
  end

  local ITEM = "[^%s%c,;]"
  local at = text:find(ITEM)
  while at do
    at = text:find(ITEM, take(at))
  end
  if brackets[1] then
    refuse(brackets[#brackets], "a bracket is not closed, or only in a comment")
  end
  if #names == 0 then error("it has no names outside comments", 0) end
  return names
end

---@param path string
---@return string[]
function name_list.read(path)
  local file, not_opened = io.open(path, "rb")
  if not file then error(not_opened, 0) end
  local bytes, not_read = file:read(MOST_BYTES + 1)
  file:close()
  local ok, result = pcall(name_list.parse, bytes or "")
  return ok and result or error(("%s: %s"):format(path, not_read or result), 0)
end

return name_list
