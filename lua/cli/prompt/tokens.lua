--- Splits Lua into tokens and statements. It takes any text: judging that is left to `load`.
local tokens = {}

---@param words string
---@return table<string, true>
function tokens.set(words)
  local set = {}
  for word in words:gmatch "%S+" do
    set[word] = true
  end
  return set
end

tokens.KEYWORDS = tokens.set [[and break do else elseif end false for function goto if in local nil
  not or repeat return then true until while]]

---@class wick.cli.Token
---@field kind string "name", "number", "string", "comment", "label", or a keyword or symbol itself
---@field text string
---@field first integer
---@field last integer
---@field is_open boolean? a string or comment that the text does not end

---@param code string
---@param at integer
---@return integer? last
---@return boolean? is_open
local function long_bracket(code, at)
  local level = code:match("^%[(=*)%[", at)
  if not level then return nil end
  local _, last = code:find("]" .. level .. "]", at, true)
  return last or #code, not last
end

---@param code string
---@param at integer
---@return integer last
---@return boolean is_open
local function quoted(code, at)
  local stops = "[\\" .. code:sub(at, at) .. "]"
  local stop = code:find(stops, at + 1)
  while stop and code:sub(stop, stop) == "\\" do
    stop = code:find(stops, stop + 2)
  end
  return stop or #code, not stop
end

---@param code string
---@param at integer
---@return string kind
---@return integer last
---@return boolean? is_open
local function token_at(code, at)
  local word = code:match("^[%a_][%w_]*", at)
  if word then return tokens.KEYWORDS[word] and word or "name", at + #word - 1 end
  -- The sign of an exponent may pass for an operator, which ends no statement either.
  local number = code:match("^%.?%d[%w.]*", at)
  if number then return "number", at + #number - 1 end
  if code:find("^[\"']", at) then return "string", quoted(code, at) end
  local is_comment = code:find("^%-%-", at)
  local last, is_open = long_bracket(code, is_comment and at + 2 or at)
  if last then return is_comment and "comment" or "string", last, is_open end
  if is_comment then
    local line_end = code:find("\n", at, true)
    return "comment", line_end and line_end - 1 or #code, not line_end
  end
  local label = code:match("^::%s*[%w_]+%s*::", at)
  local symbol = label or code:match("^%.%.?%.?", at) or code:sub(at, at)
  return label and "label" or symbol, at + #symbol - 1
end

--- The tokens, without comments but for one that the text ends in.
---@param code string
---@return wick.cli.Token[]
function tokens.split(code)
  local list, at = {}, code:find "%S"
  while at do
    local kind, last, is_open = token_at(code, at)
    if kind ~= "comment" or is_open then
      list[#list + 1] =
        { kind = kind, text = code:sub(at, last), first = at, last = last, is_open = is_open }
    end
    at = code:find("%S", last + 1)
  end
  return list
end

local OPENS = tokens.set "( [ { do function if repeat"
local CLOSES = tokens.set ") ] } end until"
local ENDS_A_VALUE = tokens.set "name number string ) ] } ... end nil true false break"
local FOLLOWS_A_VALUE = tokens.set "( [ { string . : , = + - * / % ^ .. < > ~ & | and or in"
local TAKES_ARGUMENTS = tokens.set "name string ) ] }"
local ARGUMENTS = tokens.set "( { string"
local STANDS_APART = tokens.set "; label"
local STARTS = tokens.set "; label break for goto if local repeat return while"

---@param statement wick.cli.Token[]
---@param kind string of the next token
---@return boolean
local function ends_before(statement, kind)
  local first, last = statement[1].kind, statement[#statement].kind
  if STARTS[kind] or STANDS_APART[last] then return true end
  if kind == "do" and last ~= "end" and (first == "for" or first == "while") then return false end
  if ARGUMENTS[kind] and not TAKES_ARGUMENTS[last] then return ENDS_A_VALUE[last] or false end
  return ENDS_A_VALUE[last] and not FOLLOWS_A_VALUE[kind] or false
end

--- Groups tokens into the statements, or lone expressions, that are outside every block.
---@param list wick.cli.Token[]
---@return wick.cli.Token[][]
function tokens.statements(list)
  local statements, depth = {}, 0
  for _, token in ipairs(list) do
    if token.kind == "comment" then break end
    if #statements == 0 or depth == 0 and ends_before(statements[#statements], token.kind) then
      statements[#statements + 1] = {}
    end
    table.insert(statements[#statements], token)
    depth = depth + (OPENS[token.kind] and 1 or CLOSES[token.kind] and -1 or 0)
  end
  return statements
end

return tokens
