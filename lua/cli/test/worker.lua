--- Runs one test file in a child process, and keeps a journal that outlives a crash.
local errors = require "wick.cli.errors"
local journals = require "wick.cli.test.journals"
local settings = require "wick.testing.settings"
local static_names = require "wick.cli.test.static_names"
local suite = require "wick.cli.test.suite"
local wick = require "wick"

local worker = {}

-- Tests may replace os.exit.
local exit, note = os.exit, journals.note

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
  local listed = options.static_names
  local file_mode = listed and static_names.of_file(listed, path)[1] and "static" or options.mode
  settings.mode, settings.record = file_mode, options.record
  reseed()
  local tests, modes = {}, {}
  for _, test in ipairs(suite.collect(path)) do
    for _, name in ipairs(listed and static_names.of_test(listed, test) or {}) do
      note(journal, "listed", name)
      modes[test] = "static"
    end
    if is_selected(test, options) then tests[#tests + 1] = test end
  end

  for i = first, #tests do
    local test = tests[i]
    settings.mode = modes[test] or file_mode
    note(journal, "start", test.name, table.concat(test.tags, " "), settings.mode)
    local fault = options.collect_only and { status = "skipped" }
      or suite.run(test, tests[i + 1], reseed)
      or { status = "passed" }
    note(journal, "end", fault.status, tostring(fault.message or ""))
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
  exit(0, true)
end

return worker
