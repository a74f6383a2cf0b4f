--- The command line of `wick test`.
local flags = require "wick.cli.flags"
local system = require "wick.cli.system"

local options = {}

options.usage = [[
usage: wick test [OPTION...] [PATH...]

Runs each file, and the files named *_spec.lua, *_test.lua or test_*.lua under each folder.
With no PATH, it looks under the current folder.

  --filter TEXT      only tests whose name holds TEXT, or matches it as a Lua pattern
  --tags A,B         only tests with one of these #tags
  --jobs N           run N files at a time (default 1)
  --timeout SECONDS  fail a test that takes longer (default: no limit)
  --seed N           seed the generators with N before each test (default 0)
  --json FILE        write the results to FILE
  -h, --help         print this help
]]

---@class wick.cli.TestOptions
---@field paths string[]
---@field filters string[]
---@field tags table<string, true>
---@field jobs integer
---@field timeout number 0 for no limit
---@field seed integer
---@field json string?
---@field help boolean?

local MOST_JOBS = 256 -- each holds two files open
local LONGEST_TIMEOUT = 1e9

---@type wick.cli.Flags
local FLAGS = {
  ["--filter"] = function(parsed, text) table.insert(parsed.filters, text) end,
  ["--tags"] = function(parsed, text)
    if not text:find "[^,#%s]" then return "a list of tags" end
    for tag in text:gmatch "[^,#%s]+" do
      parsed.tags[tag] = true
    end
  end,
  ["--jobs"] = function(parsed, text)
    parsed.jobs = flags.whole_number(text, 1, MOST_JOBS)
    if not parsed.jobs then return "a whole number from 1 to " .. MOST_JOBS end
  end,
  ["--timeout"] = function(parsed, text)
    local seconds = tonumber(text)
    if not seconds or seconds <= 0 then return "a positive number of seconds" end
    parsed.timeout = math.min(seconds, LONGEST_TIMEOUT)
  end,
  ["--seed"] = function(parsed, text)
    parsed.seed = flags.whole_number(text, 0, math.maxinteger)
    if not parsed.seed then return "a whole number from 0 to 2^63 - 1" end
  end,
  ["--json"] = function(parsed, text)
    -- Taken for a switch, it would be followed by a test file or a folder of them.
    local is_lua = text:find "%.lua$" or (system.resolve(text) or ""):find "%.lua$"
    if text == "" or is_lua or system.kind(text) == "folder" then
      return "the file to write the results to (no folder or .lua file)"
    end
    parsed.json = text
  end,
}

--- Reads the arguments after `test`, and raises on a wrong one.
---@param words string[]
---@return wick.cli.TestOptions
function options.parse(words)
  local defaults = { filters = {}, tags = {}, jobs = 1, timeout = 0, seed = 0 }
  local parsed = flags.parse("test", FLAGS, words, defaults)
  if #parsed.paths == 0 then parsed.paths[1] = "." end
  return parsed
end

return options
