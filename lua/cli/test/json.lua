--- Test results as JSON.
local quote = require("wick.display.escape").json

---@param results wick.cli.TestResult[]
---@return string
return function(results)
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
