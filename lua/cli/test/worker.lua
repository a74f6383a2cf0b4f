--- Runs one test file in a child process, and keeps a journal that outlives a crash.
local errors = require "wick.cli.errors"
local suite = require "wick.cli.test.suite"
local system = require "wick.cli.system"
local wick = require "wick"

local worker = {}

-- Tests may replace these.
local clock, exit = wick.clock, os.exit

--- A journal is a line of Lua for each event, which is a kind and then strings and numbers:
--- "start", name, tags, time; "end", status, seconds, message; "unloadable", message; "done".
---@param journal file*
---@param ... string|number
local function note(journal, ...)
  local fields = { ... }
  for i, field in ipairs(fields) do
    fields[i] = ("%q"):format(field):gsub("\n", "n")
  end
  journal:write(table.concat(fields, ","), "\n")
  journal:flush()
end

--- Reads a journal's events, up to any that a crash cut short.
---@param journal file*
---@return any[][]
function worker.read_journal(journal)
  local events = {}
  journal:seek "set"
  for line in journal:read("a"):gmatch "([^\n]*)\n" do
    events[#events + 1] = assert(load("return {" .. line .. "}", "=journal", "t", {}))()
  end
  return events
end

---@param name string
---@param filter string
---@return boolean
local function matches(name, filter)
  if name:find(filter, 1, true) then return true end
  local is_pattern, found = pcall(string.find, name, filter)
  return is_pattern and found ~= nil
end

---@param test wick.cli.Test
---@param options wick.cli.TestOptions
---@return boolean
local function is_selected(test, options)
  local named, tagged = #options.filters == 0, next(options.tags) == nil
  for _, filter in ipairs(options.filters) do
    named = named or matches(test.name, filter)
  end
  for _, tag in ipairs(test.tags) do
    tagged = tagged or options.tags[tag] == true
  end
  return named and tagged
end

---@param path string
---@param first integer
---@param options wick.cli.TestOptions
---@param journal file*
local function run_file(path, first, options, journal)
  local function reseed()
    math.randomseed(options.seed)
    if wick.manual_seed then wick.manual_seed(options.seed) end
  end

  local folder = path:match "^(.*)/" or "."
  package.path = ("%s/?.lua;%s/?/init.lua;./?.lua;./?/init.lua;"):format(folder, folder)
    .. package.path
  system.limit_time(options.timeout)
  reseed()
  local tests = {}
  for _, test in ipairs(suite.collect(path)) do
    if is_selected(test, options) then tests[#tests + 1] = test end
  end

  for i = first, #tests do
    local started = clock()
    note(journal, "start", tests[i].name, table.concat(tests[i].tags, " "), started)
    system.limit_time(options.timeout)
    local fault = suite.run(tests[i], tests[i + 1], reseed) or { status = "passed" }
    note(journal, "end", fault.status, clock() - started, tostring(fault.message or ""))
  end
end

--- Runs a file's selected tests from the `first` on, then ends the process.
---@param path string
---@param first integer
---@param options wick.cli.TestOptions
---@param journal file*
function worker.run(path, first, options, journal)
  io.stdout:setvbuf "no"
  local ok, problem = xpcall(run_file, errors.with_traceback, path, first, options, journal)
  if not ok then note(journal, "unloadable", problem) end
  note(journal, "done")
  -- Closing the state runs finalizers, so that a leak checker sees only true leaks.
  system.limit_time(options.timeout)
  exit(0, true)
end

return worker
