--- Reports on a batch for people.
local escape = require "wick.display.escape"
local summary = require "wick.cli.test.summary"
local terminal = require "wick.display.terminal"

---@class wick.cli.Reporter
---@field file fun(job: wick.cli.TestJob) as each ends
---@field failures fun(results: wick.cli.TestResult[], problems: string[])
---@field ending fun(slowest: string[], totals: string, ok: boolean)

---@param output file*
local function copy(output)
  local last = "\n"
  output:seek "set"
  for piece in output:lines(65536) do
    if not io.stdout:write(piece) then return end
    last = piece:sub(-1)
  end
  if last ~= "\n" then io.stdout:write "\n" end
end

---@param options wick.cli.TestOptions
---@return wick.cli.Reporter
return function(options)
  local paint, console = terminal.painter "stdout", {}

  function console.file(job)
    copy(job.output)
    if #job.results == 0 then return end
    local failed = summary.count(job.results).failed > 0
    local verdict = failed and paint("red", "FAIL") or paint("green", "ok") .. "  "
    local totals = summary.totals(job.results)
    print(("%s %s: %s (%.2f s)"):format(verdict, escape.line(job.file), totals, job.seconds))
  end

  function console.failures(results)
    for _, result in ipairs(results) do
      if result.status == "failed" then
        local title = escape.line(result.file .. ": " .. result.name)
        print(("\n%s %s"):format(paint("red", "FAIL"), paint("bold", title)))
        print("  " .. escape.lines(summary.failure(result, options)):gsub("\n", "\n  "))
      end
    end
  end

  function console.ending(slowest, totals, ok)
    for _, line in ipairs(slowest) do
      print(line:find "^%S" and "\n" .. paint("bold", line) or line)
    end
    if slowest[1] or not ok and not totals:find " 0 failed" then print() end
    print(paint(ok and "green" or "red", totals))
  end

  return console
end
