--- `wick test`: runs a batch of test files and reports on it.
local core = require "wick.core"
local discover = require "wick.cli.test.discover"
local encode_json = require "wick.cli.test.json"
local errors = require "wick.cli.errors"
local escape = require "wick.display.escape"
local junit = require "wick.cli.test.junit"
local run_files = require "wick.cli.test.pool"
local static_names = require "wick.cli.test.static_names"
local summary = require "wick.cli.test.summary"
local system = require "wick.cli.system"
local test_options = require "wick.cli.test.options"

---@param message string
local function tell(message) errors.report("wick: " .. escape.lines(message)) end

---@param jobs wick.cli.TestJob[]
---@return wick.cli.TestResult[]
local function results_of(jobs)
  local results = {}
  for _, job in ipairs(jobs) do
    table.move(job.results, 1, #job.results, #results + 1, results)
  end
  return results
end

---@param files string[]
---@param options wick.cli.TestOptions
---@return string
local function why_none_ran(files, options)
  local flags, paths = {}, table.concat(options.paths, ", ")
  if options.filters[1] then flags[#flags + 1] = "--filter" end
  if next(options.tags) then flags[#flags + 1] = "--tags" end
  if #files == 0 or #flags == 0 then return "no tests found in " .. paths end
  local text = "there are test files in %s, but no test matched %s"
  return text:format(paths, table.concat(flags, " and "))
end

--- Whether the options select a test in these files, which it loads to find out.
---@param files string[]
---@param options wick.cli.TestOptions
---@return boolean
local function has_tests(files, options)
  local survey = setmetatable({ collect_only = true }, { __index = options })
  return summary.count(results_of(run_files(files, survey, function() end))).skipped > 0
end

--- Unlike the library's writer, this waits for a pipe to get a reader.
---@param path string
---@param text string
local function write_directly(path, text)
  local file = assert(io.open(path, "wb"))
  assert(file:write(text))
  assert(file:close())
end

---@param path string
---@param text string
local function replace(path, text) core.write_file("test", path, { text }) end

--- Writes a file all at once or not at all. A pipe or a device is written to, not replaced.
---@param path string
---@param text string
---@return string? problem
local function save(path, text)
  io.stdout:flush()
  local ok, problem = pcall(system.kind(path) == "other" and write_directly or replace, path, text)
  if ok then return nil end
  return ("cannot write %s: %s"):format(path, (tostring(problem):gsub("^.*: ", "")))
end

---@param words string[]
---@return integer status
return function(words)
  local options = test_options.parse(words)
  if options.help then
    io.stdout:write(test_options.usage)
    return 0
  end
  system.setenv("WICK_COMMAND", system.resolve "/proc/self/exe" or arg[-1])
  options.static_names = options.static_list and static_names.read(options.static_list)
  local files = discover.files(options.paths)
  local own, others = discover.split(files, options.shard)

  ---@type wick.cli.Reporter
  local reporter = require(options.tap and "wick.cli.test.tap" or "wick.cli.test.console")(options)
  local jobs = run_files(own, options, function(job)
    reporter.file(job)
    job.excerpt = options.junit and junit.excerpt(job.output)
  end)
  local results, problems, notes = results_of(jobs), {}, {}
  if system.is_interrupted() then
    problems[1] = ("interrupted after starting %d of %d files"):format(#jobs, #own)
  elseif #results == 0 and has_tests(others, options) then
    notes[1] = "this shard has no tests; they are all in the others"
  elseif #results == 0 then
    problems[1] = why_none_ran(files, options)
  elseif options.static_names then
    notes[1] = static_names.unmatched(options.static_names, files, jobs, #others > 0)
  end
  problems[#problems + 1] = options.json and save(options.json, encode_json(results))
  problems[#problems + 1] = options.junit
    and save(options.junit, junit.encode(jobs, results, options))

  reporter.failures(results, problems)
  for _, message in ipairs(table.move(problems, 1, #problems, #notes + 1, notes)) do
    tell(message)
  end
  local ok = #problems == 0 and summary.count(results).failed == 0
  local slowest = results[1] and summary.slowest(jobs, results, options.slowest) or {}
  reporter.ending(slowest, summary.totals(results), ok)
  return ok and 0 or 1
end
