--- `wick test`: runs a batch of test files and reports on it.
local discover = require "wick.cli.test.discover"
local errors = require "wick.cli.errors"
local run_files = require "wick.cli.test.pool"
local system = require "wick.cli.system"
local test_options = require "wick.cli.test.options"
local wick = require "wick"
local write_json = require "wick.cli.test.json"

--- Settings that change results, and so belong in the command that repeats a failure.
local SETTINGS = { "WICK_GEMM", "WICK_ISA", "WICK_THREADS" }

---@param results wick.cli.TestResult[]
---@return string line
---@return integer failed
local function summarise(results)
  local count = { passed = 0, failed = 0, skipped = 0 }
  for _, result in ipairs(results) do
    count[result.status] = count[result.status] + 1
  end
  local line = ("%d passed, %d failed, %d skipped"):format(
    count.passed,
    count.failed,
    count.skipped
  )
  return line, count.failed
end

---@param word string
---@return string
local function shell_quote(word)
  return word:find "^[%w_./-]+$" and word or "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param result wick.cli.TestResult
---@param options wick.cli.TestOptions
---@return string
local function repeat_command(result, options)
  local words = {}
  local function add(...)
    for _, word in ipairs { ... } do
      words[#words + 1] = shell_quote(tostring(word))
    end
  end
  for _, name in ipairs(SETTINGS) do
    local value = os.getenv(name)
    if value then words[#words + 1] = name .. "=" .. shell_quote(value) end
  end
  add(arg[-1], "test", (result.file:gsub("^%-", "./-")), "--seed", options.seed)
  if options.timeout > 0 then add("--timeout", options.timeout) end
  if not result.whole_file then add("--filter", result.name) end
  return table.concat(words, " ")
end

--- Prints what a file printed, and a line on how it went.
---@param job wick.cli.TestJob
local function report_file(job)
  local last = "\n"
  job.output:seek "set"
  for piece in job.output:lines(65536) do
    io.stdout:write(piece)
    last = piece:sub(-1)
  end
  if last ~= "\n" then io.stdout:write "\n" end
  if #job.results == 0 then return end
  local line, failed = summarise(job.results)
  local seconds = wick.clock() - job.started
  print(("%-4s %s: %s (%.2f s)"):format(failed > 0 and "FAIL" or "ok", job.file, line, seconds))
  io.stdout:flush()
end

---@param results wick.cli.TestResult[]
---@param options wick.cli.TestOptions
local function report_failures(results, options)
  for _, result in ipairs(results) do
    if result.status == "failed" then
      print(("\nFAIL %s: %s"):format(result.file, result.name))
      print("  " .. result.message:gsub("\n", "\n  "))
      print("  repeat with: " .. repeat_command(result, options))
    end
  end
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

---@param words string[]
---@return integer status
return function(words)
  local options = test_options.parse(words)
  if options.help then
    io.stdout:write(test_options.usage)
    return 0
  end
  system.setenv("WICK_COMMAND", system.resolve "/proc/self/exe" or arg[-1])
  local files = discover(options.paths)
  local results = run_files(files, options, report_file)
  report_failures(results, options)

  local problem = options.json and write_json(options.json, results)
  if #results == 0 then problem = why_none_ran(files, options) end
  if problem then errors.report("wick: " .. problem) end
  local line, failed = summarise(results)
  print((failed > 0 and "\n" or "") .. line)
  return (problem or failed > 0) and 1 or 0
end
