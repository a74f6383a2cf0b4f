--- Writes test results as JSON.
local quote = require("wick.display.escape").json
local system = require "wick.cli.system"

---@param results wick.cli.TestResult[]
---@return string
local function encode(results)
  local rows = {}
  for i, result in ipairs(results) do
    local tags = {}
    for j, tag in ipairs(result.tags) do
      tags[j] = quote(tag)
    end
    rows[i] = ('\n{"file": %s, "name": %s, "tags": [%s], "status": "%s", "seconds": %.6f}'):format(
      quote(result.file),
      quote(result.name),
      table.concat(tags, ", "),
      result.status,
      result.seconds
    )
  end
  return "[" .. table.concat(rows, ",") .. "\n]\n"
end

---@param path string
---@param text string
---@return any ok
---@return string? problem
local function write(path, text)
  local file, not_opened = io.open(path, "wb")
  if not file then return nil, not_opened end
  local written, not_written = file:write(text)
  local closed, not_closed = file:close()
  return written and closed, not_written or not_closed
end

---@param path string
---@param text string
---@return any ok
---@return string? problem
local function replace(path, text)
  local draft = ("%s.%d.tmp"):format(path, system.process_id())
  local ok, problem = write(draft, text)
  if ok then
    ok, problem = os.rename(draft, path)
  end
  if not ok then os.remove(draft) end
  return ok, problem
end

--- Writes the results all at once or not at all. A pipe or a device is written to, not replaced.
---@param path string
---@param results wick.cli.TestResult[]
---@return string? problem
return function(path, results)
  local save = system.kind(path) == "other" and write or replace
  local ok, problem = save(system.resolve(path) or path, encode(results))
  if ok then return nil end
  return ("cannot write %s: %s"):format(path, (tostring(problem):gsub("^.*: ", "")))
end
