--- Turns an entry into a function that sees the prompt's locals and returns what is to be shown.
--- All that is added stays on the user's own lines, so positions in errors are right.
local errors = require "wick.cli.errors"
local locals = require "wick.cli.prompt.locals"
local show = require "wick.cli.prompt.show"
local tokens = require "wick.cli.prompt.tokens"

local KEEP, SHOW = "_WICK_KEEP", "_WICK_SHOW"

---@param problem string?
---@return boolean
local function wants_more(problem) return problem ~= nil and problem:find "<eof>$" ~= nil end

--- Code that keeps the names of a `local` statement.
---@param statement wick.cli.Token[]
---@return string
local function keeping(statement)
  local is_function = statement[2].kind == "function"
  local calls, at = {}, is_function and 3 or 2
  repeat
    local name = statement[at].text
    local is_constant = (statement[at + 1] or {}).kind == "<"
    local call = (";%s(%q, function() return %s end, %s);"):format(KEEP, name, name, is_constant)
    if name ~= "_ENV" then calls[#calls + 1] = call end
    at = at + (is_constant and 5 or 2)
  until (statement[at - 1] or {}).kind ~= ","
  return table.concat(calls)
end

--- Has each lone expression among statements shown, and a call too if it is the last line.
---@param code string
---@param statements wick.cli.Token[][]
---@return string[] parts the gap before each statement, the statement, and then the rest
local function with_results(code, statements)
  local parts, at = {}, 1
  for i, statement in ipairs(statements) do
    local first, last = statement[1].first, statement[#statement].last
    local gap, part = code:sub(at, first - 1), code:sub(first, last)
    local starts_line = i == 1 or gap:find "\n"
    local ends_line = i == #statements
      or code:sub(last + 1, statements[i + 1][1].first):find "[\n;]"
    local is_apart = ends_line and (starts_line or statements[i - 1][1].kind == ";")
    if is_apart and part ~= ";" and load("return " .. part) then
      if i == #statements and (starts_line or not load(part)) then
        part = "return " .. part
      elseif not load(part) then
        part = (";%s(%s);"):format(SHOW, part)
      end
    end
    parts[2 * i - 1], parts[2 * i], at = gap, part, last + 1
  end
  parts[#parts + 1] = code:sub(at)
  return parts
end

---@param code string
---@param name string of the chunk
---@return function? chunk
---@return string? problem
---@return boolean? is_unfinished whether more lines could mend it
return function(code, name)
  -- Spares the lines of a long block all that follows.
  local _, plain_problem = load(code, name, "t")
  if plain_problem and plain_problem:find "to close.*<eof>$" then
    return nil, plain_problem, true
  end

  local list = tokens.split(code)
  local declarations, body = locals.declarations(list), "return " .. code
  -- As in lua, a semicolon after a call keeps its results from being shown.
  if not load(declarations .. body .. "\n;") then
    local statements = tokens.statements(list)
    local parts = with_results(code, statements)
    local is_valid, problem = load(declarations .. " " .. table.concat(parts), name, "t")
    if not is_valid then
      local _, as_expression = load("return " .. (parts[#parts - 1] or ""))
      return nil, problem, wants_more(problem) or wants_more(as_expression)
    end
    for i, statement in ipairs(statements) do
      if statement[1].kind == "local" then parts[2 * i] = parts[2 * i] .. keeping(statement) end
    end
    body = table.concat(parts)
  end

  local opening = ("local %s, %s = ...;%s return function(...) "):format(KEEP, SHOW, declarations)
  local make, problem = load(opening .. body .. "\nend", name)
  if not make then return nil, problem end
  local chunk = make(locals.keep, show.results)
  locals.join(chunk)
  errors.main_chunks[chunk] = true
  return chunk
end
