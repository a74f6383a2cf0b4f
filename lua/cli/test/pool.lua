--- Runs test files, each in a process of its own, and gathers their results.
local system = require "wick.cli.system"
local wick = require "wick"
local worker = require "wick.cli.test.worker"

---@class wick.cli.TestResult
---@field file string
---@field name string
---@field tags string[]
---@field status "passed"|"failed"|"skipped"
---@field seconds number
---@field message string?
---@field whole_file boolean? set when the failure belongs to no one test

---@class wick.cli.TestJob
---@field file string
---@field results wick.cli.TestResult[]
---@field output file* what the file printed
---@field journal file*
---@field started number

---@param how "exit"|"signal"|"timeout"
---@param detail string|integer
---@param options wick.cli.TestOptions
---@return string
local function describe_ending(how, detail, options)
  if how == "timeout" then return ("timed out after %g s"):format(options.timeout) end
  return how == "signal" and "crashed: " .. detail or "the process exited with status " .. detail
end

---@param job wick.cli.TestJob
---@param name string
---@param message string
local function fail_file(job, name, message)
  table.insert(job.results, {
    file = job.file,
    name = name,
    tags = {},
    status = "failed",
    seconds = 0,
    message = message,
    whole_file = true,
  })
end

--- Adds what an ended process did to its job's results.
---@param job wick.cli.TestJob
---@param ending string how it ended, in words
---@param clean boolean whether that was with status 0
---@return boolean unfinished whether it died in a test, so that others may remain
local function gather(job, ending, clean)
  local running, started, done
  for _, event in ipairs(worker.read_journal(job.journal)) do
    if event[1] == "start" then
      running, started = { file = job.file, name = event[2], tags = {} }, event[4]
      for tag in event[3]:gmatch "%S+" do
        table.insert(running.tags, tag)
      end
      table.insert(job.results, running)
    elseif event[1] == "end" then
      running.status, running.seconds, running.message = event[2], event[3], event[4]
      running = nil
    elseif event[1] == "unloadable" then
      fail_file(job, "(loading the file)", event[2])
    else
      done = true
    end
  end
  job.journal:close()
  if running then
    running.status, running.seconds, running.message = "failed", wick.clock() - started, ending
    return not done
  end
  if not done then
    fail_file(job, "(loading the file)", ending)
  elseif not clean then
    fail_file(job, "(after the tests)", ending)
  end
  return false
end

--- Runs the files, calls `on_finish` as each ends, and returns all results in the files' order.
---@param files string[]
---@param options wick.cli.TestOptions
---@param on_finish fun(job: wick.cli.TestJob)
---@return wick.cli.TestResult[]
return function(files, options, on_finish)
  local jobs, children, busy = {}, {}, 0

  local function start(job)
    job.journal = assert(io.tmpfile())
    local child = assert(system.fork(job.output))
    if child == 0 then worker.run(job.file, #job.results + 1, options, job.journal) end
    children[child], busy = job, busy + 1
  end

  local function await_child()
    local child, how, detail = assert(system.wait())
    local job = children[child]
    if not job then return end
    children[child], busy = nil, busy - 1
    if gather(job, describe_ending(how, detail, options), detail == 0) then return start(job) end
    on_finish(job)
    job.output:close()
  end

  local ok, problem = pcall(function()
    while #jobs < #files or busy > 0 do
      if #jobs < #files and busy < options.jobs then
        local file, output = files[#jobs + 1], assert(io.tmpfile())
        jobs[#jobs + 1] = { file = file, results = {}, output = output, started = wick.clock() }
        start(jobs[#jobs])
      else
        await_child()
      end
    end
  end)
  for child in pairs(children) do
    system.stop(child)
  end
  if not ok then error(problem, 0) end

  local results = {}
  for _, job in ipairs(jobs) do
    for _, result in ipairs(job.results) do
      results[#results + 1] = result
    end
  end
  return results
end
