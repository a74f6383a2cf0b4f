--- What every kind of report says: counts, where the time went, and how to repeat a failure.
local escape = require "wick.display.escape"
local text = require "wick.display.text"

local summary = {}

--- Settings that change results, and so belong in the command that repeats a failure.
local SETTINGS = { "WICK_GEMM", "WICK_ISA", "WICK_THREADS" }
local LONGEST_FILTER, LONGEST_NAME = 1000, 100

---@param results wick.cli.TestResult[]
---@return {passed: integer, failed: integer, skipped: integer}
function summary.count(results)
  local count = { passed = 0, failed = 0, skipped = 0 }
  for _, result in ipairs(results) do
    count[result.status] = count[result.status] + 1
  end
  return count
end

---@param results wick.cli.TestResult[]
---@return string
function summary.totals(results)
  local count = summary.count(results)
  return ("%d passed, %d failed, %d skipped"):format(count.passed, count.failed, count.skipped)
end

---@param word string
---@return string
local function shell_quote(word)
  if word:find "^[%w_./-]+$" then return word end
  if escape.line(word) == word then return "'" .. word:gsub("'", [['\'']]) .. "'" end
  local coded = word:gsub("[^%w _./]", function(byte) return ("\\%03o"):format(byte:byte()) end)
  return ([["$(printf '%s')"]]):format(coded)
end

---@param result wick.cli.TestResult
---@param options wick.cli.TestOptions
---@return string
function summary.repeat_command(result, options)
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
  local mode = result.mode or options.mode
  if mode ~= "both" or options.static_list or os.getenv "WICK_TEST_MODE" then
    add("--mode", mode)
  end
  if not result.whole_file then
    add("--filter", result.name:sub(1, LONGEST_FILTER):match "^[^\0]*")
  elseif options.static_list then
    add("--static-list", options.static_list)
  end
  return table.concat(words, " ")
end

--- A failure's message, with its seed and the command that repeats it.
---@param result wick.cli.TestResult
---@param options wick.cli.TestOptions
---@return string
function summary.failure(result, options)
  local command = summary.repeat_command(result, options)
  return ("%s\nseed %d; repeat with: %s"):format(result.message, options.seed, command)
end

---@param lines string[] to add to
---@param kind string
---@param items {seconds: number, file: string, name: string?}[]
---@param most integer
local function add_slowest(lines, kind, items, most)
  local total, order, rows = 0, {}, {}
  for i, item in ipairs(items) do
    total, order[i] = total + item.seconds, item
  end
  table.sort(order, function(a, b) return a.seconds > b.seconds end)
  for i = 1, math.min(most, #order) do
    local item = order[i]
    rows[i] = {
      ("  %.3f s"):format(item.seconds),
      ("%.1f%%"):format(total > 0 and 100 * item.seconds / total or 0),
      escape.line(item.file) .. (item.name and ": " .. text.name(item.name, LONGEST_NAME) or ""),
    }
  end
  if #rows == 0 then return end
  lines[#lines + 1] = ("slowest %s, of %d that took %.3f s"):format(kind, #items, total)
  table.move(text.columns("rrl", rows), 1, #rows, #lines + 1, lines)
end

--- The slowest tests and files, with their seconds and their shares of the sum.
---@param jobs wick.cli.TestJob[]
---@param results wick.cli.TestResult[]
---@param most integer
---@return string[] lines
function summary.slowest(jobs, results, most)
  local lines, ran = {}, {}
  for _, result in ipairs(results) do
    if result.status ~= "skipped" and not result.whole_file then ran[#ran + 1] = result end
  end
  add_slowest(lines, "tests", ran, most)
  add_slowest(lines, "files", jobs, most)
  return lines
end

return summary
