-- Runs the examples that wick.help has, in a folder with the files that they read, and compares what
-- they print with their `-->` comments.
package.path = arg[0]:gsub("tests/support/[^/]*$", "scripts/generate/?.lua;") .. package.path
local results = require "reference.results"

local has_dataset = io.open "mnist/." ~= nil

local problems, count = {}, 0
for _, entry in ipairs(require("wick.help.pages").entries) do
  local example = assert(entry.example, entry.name .. " has no example")
  local need = example:match "^%-%- Needs ([^\n]*)"
  if need == "the network." or need and not has_dataset then
    assert(load(example, "=" .. entry.name))
  else
    local _, shown = pcall(results.filled, example, entry.name)
    if shown ~= example then problems[#problems + 1] = entry.name .. " gives\n" .. shown end
    count = count + 1
  end
end
print(count .. " examples ran")
print(table.concat(problems, "\n\n"))
os.exit(#problems == 0)
