--- Runs test files, each in a process of its own, and gathers their results.
local errors = require "wick.cli.errors"
local escape = require "wick.display.escape"
local journals = require "wick.cli.test.journals"
local system = require "wick.cli.system"
local test_options = require "wick.cli.test.options"
local wick = require "wick"
local worker = require "wick.cli.test.worker"

---@class wick.cli.TestResult
---@field file string
---@field name string
---@field tags string[]
---@field status "passed"|"failed"|"skipped"
---@field seconds number
---@field message string?
---@field mode wick.testing.Mode?
---@field whole_file boolean? set when the failure belongs to no one test
---@field is_abrupt boolean? set for a crash, an exit or a time-out

---@class wick.cli.TestJob
---@field file string
---@field index integer
---@field results wick.cli.TestResult[]
---@field listed table<string, true> the names in the static list that its tests and blocks have
---@field output file* what the file printed
---@field journal file*
---@field started number
---@field seconds number
---@field active number when it was last seen to start or end something
---@field reported number? the `active` at which it was said to be slow
---@field verdict string? why it was stopped
---@field excerpt string? the end of its output, for a report that needs it

local LONGEST_WAIT = 60

---@param job wick.cli.TestJob
---@param name string
---@param message string
---@param seconds number
local function fail_file(job, name, message, seconds)
  table.insert(job.results, {
    file = job.file,
    name = name,
    tags = {},
    status = "failed",
    seconds = seconds,
    message = message,
    whole_file = true,
  })
end

--- Adds what an ended process did to its job's results.
---@param job wick.cli.TestJob
---@param how "exit"|"signal"
---@param detail string|integer
---@return boolean unfinished whether it died in a test, so that others may remain
local function gather(job, how, detail)
  local running, done
  for _, event in ipairs(journals.read(job.journal)) do
    local time, kind, first, second, third = table.unpack(event)
    if kind == "start" then
      running = { file = job.file, name = first, tags = {}, mode = third }
      for tag in second:gmatch "%S+" do
        table.insert(running.tags, tag)
      end
      table.insert(job.results, running)
    elseif kind == "end" then
      running.status, running.message, running.seconds = first, second, time - job.active
      running = nil
    elseif kind == "listed" then
      job.listed[first] = true
    elseif kind == "unloadable" then
      fail_file(job, "(loading the file)", first, 0)
    else
      done = true
    end
    job.active = time
  end
  job.journal:close()
  local ending = how == "exit" and "the process exited with status " .. detail
    or job.verdict
    or "crashed: " .. detail
  local now = wick.clock()
  job.seconds = now - job.started
  if running then
    running.status, running.message, running.seconds = "failed", ending, now - job.active
    running.is_abrupt = true
  elseif not done or detail ~= 0 then
    fail_file(job, done and "(after the tests)" or "(loading the file)", ending, now - job.active)
  end
  return running ~= nil and not done
end

---@param job wick.cli.TestJob
---@param last any[]? its latest event
local function report_slowness(job, last)
  local what = last and last[2] == "start" and ("%s: %s"):format(job.file, last[3]) or job.file
  local text =
    "wick: still running after %g s: %s; Ctrl-C ends the batch, and --timeout sets a limit"
  errors.report(text:format(test_options.PATIENCE, escape.line(what)))
  job.reported = job.active
end

--- Stops the children that have been at one thing for too long; they have no say in it. Without a
--- limit, it tells of each such thing once.
---@param children table<integer, wick.cli.TestJob>
---@param timeout number
---@return number seconds until the next may be due
local function enforce_timeout(children, timeout)
  local now, allowed = wick.clock(), timeout > 0 and timeout or test_options.PATIENCE
  local soonest = math.min(allowed, LONGEST_WAIT)
  for child, job in pairs(children) do
    if not job.verdict and now >= job.active + allowed then
      local events = journals.read(job.journal)
      job.active = events[1] and events[#events][1] or job.active
      if now >= job.active + allowed and timeout > 0 then
        job.verdict = ("timed out after %g s"):format(timeout)
        system.stop(child)
      elseif now >= job.active + allowed and job.reported ~= job.active then
        report_slowness(job, events[#events])
      end
    end
    if now < job.active + allowed then soonest = math.min(soonest, job.active + allowed - now) end
  end
  return soonest
end

--- On Linux, this process's children, among them the orphans of its tests.
---@return table<integer, true>
local function all_children()
  local found = {}
  local file = io.open(("/proc/self/task/%d/children"):format(system.process_id()))
  if not file then return found end
  for id in file:read("a"):gmatch "%d+" do
    found[tonumber(id)] = true
  end
  file:close()
  return found
end

--- Ends what tests started outside their process groups, as `timeout` and `setsid` do.
---@param spared table<integer, true>
local function stop_orphans(spared)
  for child in pairs(all_children()) do
    if not spared[child] then
      system.stop(child)
      if system.reap(child) then return stop_orphans(spared) end
    end
  end
end

--- Runs the files, and calls `on_finish` as each ends. Ctrl-C fails those that are running, and
--- leaves out the rest.
---@param files string[]
---@param options wick.cli.TestOptions
---@param on_finish fun(job: wick.cli.TestJob)
---@return wick.cli.TestJob[] jobs in the order of the files
return function(files, options, on_finish)
  local jobs, children, busy, inherited = {}, {}, 0, all_children()
  local was_cut_short = false

  local function start(job)
    job.journal, job.active, job.verdict = assert(io.tmpfile()), wick.clock(), nil
    local child = assert(system.fork(job.output))
    if child == 0 then worker.run(job.file, #job.results + 1, options, job.journal) end
    children[child], busy = job, busy + 1
  end

  local function finish(child)
    local job = children[child]
    if not job then return system.reap(child) end
    system.stop(child)
    was_cut_short = was_cut_short or job.verdict ~= nil
    children[child], busy = nil, busy - 1
    if gather(job, assert(system.reap(child))) and not system.is_interrupted() then
      return start(job)
    end
    on_finish(job)
    job.output:close()
    job.output, job.journal = nil, nil
    -- Later children inherit this heap, and would visit each table in it whenever they collect.
    jobs[job.index] = journals.pack(job)
  end

  system.supervise()
  local ok, problem = pcall(function()
    while (#jobs < #files or busy > 0) and not system.is_interrupted() do
      if #jobs < #files and busy < options.jobs then
        local job = { file = files[#jobs + 1], results = {}, listed = {}, started = wick.clock() }
        job.index, job.output, jobs[#jobs + 1] = #jobs + 1, assert(io.tmpfile()), ""
        start(job)
      else
        local child = system.wait(enforce_timeout(children, options.timeout))
        if child then finish(child) end
      end
    end
  end)
  for child, job in pairs(children) do
    job.verdict = "interrupted"
    system.stop(child)
  end
  while ok and busy > 0 do
    finish((next(children)))
  end
  if was_cut_short or system.is_interrupted() or not ok then stop_orphans(inherited) end
  system.release()
  if not ok then error(problem, 0) end
  for index, packed in ipairs(jobs) do
    jobs[index] = journals.unpack(packed)
  end
  return jobs
end
