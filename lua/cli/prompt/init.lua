--- The interactive prompt; docs/prompt.md describes it.
local commands = require "wick.cli.prompt.commands"
local compile = require "wick.cli.prompt.compile"
local errors = require "wick.cli.errors"
local sources = require "wick.cli.prompt.sources"
local system = require "wick.cli.system"
local terminal = require "wick.display.terminal"

local on_terminal = system.is_terminal(io.stdin) and system.is_terminal(io.stdout)
local keys = on_terminal and require "wick.cli.prompt.keys" or nil

--- Gives a line, false after Ctrl-C, or nil at the end of input.
---@param so_far string? the entry's earlier lines
---@return string|false|nil
local function read_line(so_far)
  local chosen = rawget(_G, so_far and "_PROMPT2" or "_PROMPT")
  local has_text, prompt = pcall(tostring, chosen)
  if chosen == nil or not has_text then prompt = so_far and ">> " or "> " end
  if keys then return keys.read(prompt, so_far) end
  io.stdout:write(prompt):flush()
  return io.stdin:read()
end

---@param problem any
local function report(problem)
  local message = tostring(problem)
  if not keys then return errors.report(message) end
  -- The terminal has echoed ^C.
  if message:find "^[^\n]*interrupted!?%f[\n\0]" then io.stdout:write "\n" end
  errors.report(sources.explain(message))
end

--- What an entry asks for.
---@param entry string
---@return function? action
---@return string? problem
---@return boolean? is_unfinished
local function understand(entry)
  local run, code = commands.parse(entry, on_terminal)
  if not code then return run end
  local chunk, problem, is_unfinished = compile(code, keys and sources.next_name() or "=stdin")
  return chunk and function() run(chunk) end, problem, is_unfinished
end

--- Reads and runs one entry, of as many lines as it takes.
---@async
---@return boolean more false at the end of input
local function answer()
  local entry, line, action, problem, is_unfinished
  repeat
    line = read_line(entry)
    if not line then break end
    entry = entry and entry .. "\n" .. line or line
    action, problem, is_unfinished = understand(entry)
  until not is_unfinished

  if entry and keys then
    keys.remember(entry)
    sources.add(entry)
  end
  if line == false then return true end
  if action == commands.leave then return false end
  if action then
    local ok, failure = errors.call(action)
    if not ok then report(failure) end
  elseif entry then
    if keys and not line then io.stdout:write "\n" end
    report(problem)
  else
    io.stdout:write "\n"
  end
  return entry ~= nil
end

---@async
return function()
  if on_terminal then
    io.stdout:write(terminal.painter "stdout"("dim", "Type ? for help, or Ctrl-D to leave."), "\n")
  end
  repeat
    local more = answer()
  until not more
end
