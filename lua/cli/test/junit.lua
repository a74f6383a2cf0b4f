--- Test results as JUnit XML, with a suite for each file.
local escape = require "wick.display.escape"
local summary = require "wick.cli.test.summary"

local junit = {}

-- libxml2 refuses a text of 10 MB.
local LONGEST_TEXT = 65536

---@param raw string
---@return string
local function attribute(raw) return escape.xml(raw:sub(1, LONGEST_TEXT)) end

---@param raw string
---@return string
local function content(raw) return (escape.xml(raw):gsub("&#10;", "\n")) end

--- The end of what a file printed.
---@param output file*
---@return string
function junit.excerpt(output)
  local left_out = math.max(0, output:seek "end" - LONGEST_TEXT)
  output:seek("set", left_out)
  local note = left_out > 0 and ("[%d bytes left out]\n"):format(left_out) or ""
  return note .. (output:read(LONGEST_TEXT) or "")
end

---@param result wick.cli.TestResult
---@return "skipped"|"error"|"failure"|nil
local function element_for(result)
  if result.status == "failed" then
    return (result.whole_file or result.is_abrupt) and "error" or "failure"
  end
  return result.status == "skipped" and "skipped" or nil
end

---@param results wick.cli.TestResult[]
---@param seconds number
---@return string
local function counts(results, seconds)
  local count = { failure = 0, error = 0, skipped = 0, passed = 0 }
  for _, result in ipairs(results) do
    local kind = element_for(result) or "passed"
    count[kind] = count[kind] + 1
  end
  local form = 'tests="%d" failures="%d" errors="%d" skipped="%d" time="%.6f"'
  return form:format(#results, count.failure, count.error, count.skipped, seconds)
end

---@param result wick.cli.TestResult
---@param options wick.cli.TestOptions
---@return string
local function test_case(result, options)
  local start = ('    <testcase classname="%s" name="%s" file="%s" time="%.6f"'):format(
    attribute((result.file:gsub("%.lua$", ""):gsub("^[./]+", ""):gsub("/", "."))),
    attribute(result.name),
    attribute(result.file),
    result.seconds
  )
  local element = element_for(result)
  if not element then return start .. "/>" end
  local shown = setmetatable(
    { message = result.message:sub(1, LONGEST_TEXT) },
    { __index = result }
  )
  return ('%s>\n      <%s message="%s">%s</%s>\n    </testcase>'):format(
    start,
    element,
    attribute(result.message:match "[^\n]*"),
    element == "skipped" and "" or content(summary.failure(shown, options)),
    element
  )
end

---@param jobs wick.cli.TestJob[]
---@param results wick.cli.TestResult[] of them all
---@param options wick.cli.TestOptions
---@return string
function junit.encode(jobs, results, options)
  local lines, seconds = { '<?xml version="1.0" encoding="UTF-8"?>', "" }, 0
  local function add(form, ...) lines[#lines + 1] = form:format(...) end
  for _, job in ipairs(jobs) do
    if job.results[1] then
      seconds = seconds + job.seconds
      add('  <testsuite name="%s" %s>', attribute(job.file), counts(job.results, job.seconds))
      add('    <properties><property name="seed" value="%d"/></properties>', options.seed)
      for _, result in ipairs(job.results) do
        add("%s", test_case(result, options))
      end
      if job.excerpt ~= "" then add("    <system-out>%s</system-out>", content(job.excerpt)) end
      add "  </testsuite>"
    end
  end
  lines[2] = ('<testsuites name="wick test" %s>'):format(counts(results, seconds))
  return table.concat(lines, "\n") .. "\n</testsuites>\n"
end

return junit
