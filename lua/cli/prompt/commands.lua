--- The entries that are not plain Lua: `?name`, `%time` and the like.
local core = require "wick.core"
local members = require "wick.cli.prompt.members"
local show = require "wick.cli.prompt.show"
local terminal = require "wick.display.terminal"
local text = require "wick.display.text"
local tokens = require "wick.cli.prompt.tokens"

local commands = {}

local OVERVIEW = {
  { "?name, name?", "help, as in ?nn.Linear, ?x:sum or ?wick" },
  { "_", "the last result" },
  { "local x = 1", "lasts for the session" },
  { "%time CODE", "runs the code once and gives the time" },
  { "%timeit CODE", "runs it often and gives the time of a run" },
  { "Tab", "completes names, options, modules and paths" },
  { "Up, Ctrl-R", "recall and search entries, also of earlier runs" },
  { "Alt-Enter", "adds a line to the entry" },
  { "Ctrl-C", "stops running code and keeps its state" },
  { "Ctrl-D, exit", "leave" },
}

local ROUNDS, ROUND_SECONDS, ENOUGH_SECONDS = 7, 0.05, 2

local function print_overview()
  local paint, rows = terminal.painter "stdout", {}
  for i, row in ipairs(OVERVIEW) do
    rows[i] = { paint("cyan", row[1]), row[2] }
  end
  text.print_section("Type Lua; the values of an expression are shown.", "ll", rows)
end

--- Prints the help for what a name holds, or else for the name.
---@param name string
local function print_help(name)
  if name == "" then return print_overview() end
  local entries, list = require "wick.help.entries", tokens.split(name)
  local value = members.value_at(list, #list)
  local is_known = type(value) ~= "string" and members.is_inert(value) and entries.find(value)
  if is_known or value == nil or name:find "[.:]" and entries.find(name) then
    return require "wick.help"(is_known and value or name)
  end
  print(("%s has no entry in the reference. Its value is:"):format(text.name(name)))
  print(show.text_of(value))
end

---@param line string
local function print_timing(line) print(terminal.painter "stdout"("dim", line)) end

--- What each command does with its compiled code.
---@type table<string, fun(chunk: function)>
local RUNNERS = {}

function RUNNERS.time(chunk)
  local start_cpu, start = os.clock(), core.clock()
  local results = table.pack(chunk())
  local seconds, cpu = core.clock() - start, os.clock() - start_cpu
  show.results(table.unpack(results, 1, results.n))
  print_timing(("time: %s (CPU %s)"):format(text.time(seconds), text.time(cpu)))
end

---@param chunk function
---@param runs integer
---@return number seconds
local function time_round(chunk, runs)
  local start = core.clock()
  for _ = 1, runs do
    chunk()
  end
  return core.clock() - start
end

function RUNNERS.timeit(chunk)
  local runs, factor = 1, 5
  while time_round(chunk, runs) < ROUND_SECONDS do
    runs, factor = runs * factor, factor == 5 and 2 or 5
  end
  local times, spent = {}, 0
  repeat
    local seconds = time_round(chunk, runs)
    times[#times + 1], spent = seconds / runs, spent + seconds
  until #times == ROUNDS or spent > ENOUGH_SECONDS
  table.sort(times)
  local median, best = text.time(times[math.ceil(#times / 2)]), text.time(times[1])
  local line = "%s a run (median of %d x %s runs; best %s)"
  print_timing(line:format(median, #times, text.count(runs), best))
end

--- The words that can follow `%`.
commands.CHOICES = { time = " ", timeit = " " }

--- Stands for the end of the session.
function commands.leave() end

--- What these words do on a terminal, unless they are variables.
local WORDS = { exit = commands.leave, quit = commands.leave, help = print_overview }

---@param chunk function
local function run_and_show(chunk) show.results(chunk()) end

---@param entry string
---@param on_terminal boolean
---@return function run
---@return string? code if there is any, `run` takes it compiled
function commands.parse(entry, on_terminal)
  local subject = entry:match "^%s*%?+(.*)" or entry:match "^%s*([%w_.:]+)%?+%s*$"
  if subject then
    return function() print_help(subject:match "%S.*%S" or subject:match "%S" or "") end
  end

  local command, code = entry:match "^%s*%%(%w*)(.*)"
  if command and not (RUNNERS[command] and code:find "%S") then
    return function() error("the commands are %time CODE and %timeit CODE; ? tells more", 0) end
  end
  if command then return RUNNERS[command], code end

  local word = on_terminal and (entry:match "^%s*(%l+)%s*$" or entry:match "^%s*(%l+)%(%)%s*$")
  if WORDS[word] and members.value_at(tokens.split(word), 1) == nil then return WORDS[word] end
  -- lua takes `=x`, and a pasted script may start with `#!`.
  return run_and_show, (entry:gsub("^=", "return "):gsub("^#![^\n]*", ""))
end

return commands
