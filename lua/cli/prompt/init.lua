--- The interactive prompt.
local editor = require "wick.cli.editor"
local errors = require "wick.cli.errors"
local system = require "wick.cli.system"

--- Gives a line, false after Ctrl-C, or nil at the end of input.
---@param prompt string
---@return string|false|nil
local function read_line(prompt)
  io.stdout:flush()
  if system.is_terminal(io.stdin) and system.is_terminal(io.stdout) then
    return editor.read(prompt)
  end
  io.stdout:write(prompt):flush()
  return io.stdin:read()
end

--- Compiles text as an expression, or failing that as statements.
---@param text string
---@return function? chunk
---@return string? problem
---@return boolean? unfinished whether more lines could mend it
local function compile(text)
  local expression, as_expression = load("return " .. text, "=stdin")
  if expression then return expression end
  local statements, problem = load(text, "=stdin")
  if statements then return statements end
  ---@cast problem string
  ---@cast as_expression string
  return nil, problem, (problem:find "<eof>$" or as_expression:find "<eof>$") ~= nil
end

local MOST_ITEMS = 16

--- A short list of numbers, strings and booleans as it would be typed; any other value as it is.
---@param value any
---@return any
local function readable(value)
  if type(value) ~= "table" or getmetatable(value) ~= nil then return value end
  local items = {}
  for _ in pairs(value) do
    local item = value[#items + 1]
    local kind = type(item)
    local is_simple = kind == "number" or kind == "boolean" or kind == "string"
    if not is_simple or #items == MOST_ITEMS then return value end
    items[#items + 1] = kind == "string" and ("%q"):format(item) or tostring(item)
  end
  return "{" .. table.concat(items, ", ") .. "}"
end

---@async
---@param ok boolean
---@param ... any
local function show(ok, ...)
  if not ok then
    errors.report((...))
  elseif select("#", ...) > 0 then
    local results = table.pack(...)
    for i = 1, results.n do
      results[i] = readable(results[i])
    end
    show(errors.call(print, table.unpack(results, 1, results.n)))
  end
end

--- Reads and runs one entry, of as many lines as it takes.
---@async
---@return boolean more false at the end of input
local function answer()
  local line = read_line(tostring(rawget(_G, "_PROMPT") or "> "))
  local text = line
  while text and line do
    local chunk, problem, unfinished = compile(text)
    if chunk then
      show(errors.call(chunk))
      return true
    end
    if unfinished then line = read_line(tostring(rawget(_G, "_PROMPT2") or ">> ")) end
    if not unfinished or line == nil then
      show(false, problem)
      return not unfinished
    end
    text = line and text .. "\n" .. line
  end
  io.stdout:write "\n"
  return line == false
end

---@async
return function()
  repeat
    local more = answer()
  until not more
end
