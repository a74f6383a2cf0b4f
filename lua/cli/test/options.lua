--- The command line of `wick test`.
local flags = require "wick.cli.flags"
local settings = require "wick.testing.settings"
local system = require "wick.cli.system"

local options = {}

options.usage = [[
usage: wick test [OPTION...] [PATH...]

Runs each file, and the files named *_spec.lua, *_test.lua or test_*.lua under each folder.
With no PATH, it looks under the current folder.

  --filter TEXT       only tests whose name holds TEXT, or matches it as a Lua pattern
  --tags A,B          only tests with one of these #tags
  --shard I/N         only the Ith of N equal parts of the files, counting from 1
  --jobs N            run N files at a time (default: one for each processor)
  --timeout SECONDS   fail a test that takes longer (default 0, for no limit)
  --seed N            seed the generators with N before each test (default 0)
  --mode MODE         run wick.testing's checks in eager or static mode, or both (the default)
  --static-list FILE  run the files, blocks and tests that FILE names statically, others eagerly
  --record            write the files of expected values that are missing or differ
  --slowest N         end with the N slowest tests and files (default 5)
  --tap               print TAP version 13
  --junit FILE        write the results to FILE as JUnit XML
  --json FILE         write the results to FILE as JSON
  -h, --help          print this help
]]

---@class wick.cli.TestOptions
---@field paths string[]
---@field filters string[]
---@field tags table<string, true>
---@field shard {index: integer, count: integer}?
---@field jobs integer
---@field timeout number 0 for no limit
---@field seed integer
---@field mode wick.testing.Mode of the tests that no list names
---@field static_list string?
---@field static_names wick.cli.StaticNames? what that file holds
---@field record boolean?
---@field slowest integer
---@field tap boolean?
---@field junit string?
---@field json string?
---@field help boolean?
---@field collect_only boolean? skips every test

--- Without a limit, the seconds after which a test is said to be still running.
options.PATIENCE = 60

local MOST_JOBS = 256 -- each holds two files open
local LONGEST_TIMEOUT = 1e9

---@param field string
---@return fun(parsed: table, text: string): string?
local function output_flag(field)
  return function(parsed, text)
    -- Taken for a switch, it would be followed by a test file or a folder of them.
    local is_lua = text:find "%.lua$" or (system.resolve(text) or ""):find "%.lua$"
    if text == "" or is_lua or text:find "^%-%-" or system.kind(text) == "folder" then
      return "the file to write the results to (no folder or .lua file)"
    end
    parsed[field] = text
  end
end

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
    if not seconds or seconds < 0 then return "a positive number of seconds, or 0 for no limit" end
    parsed.timeout = math.min(seconds, LONGEST_TIMEOUT)
  end,
  ["--seed"] = function(parsed, text)
    parsed.seed = flags.whole_number(text, 0, math.maxinteger)
    if not parsed.seed then return "a whole number from 0 to 2^63 - 1" end
  end,
  ["--shard"] = function(parsed, text)
    local index, count = text:match "^(%d+)/(%d+)$"
    count = count and flags.whole_number(count, 1, math.maxinteger)
    index = count and flags.whole_number(index, 1, count)
    if not index then return "I/N with I from 1 to N, such as 1/4" end
    parsed.shard = { index = index, count = count }
  end,
  ["--slowest"] = function(parsed, text)
    parsed.slowest = flags.whole_number(text, 0, math.maxinteger)
    if not parsed.slowest then return "a whole number" end
  end,
  ["--mode"] = function(parsed, text)
    if not settings.MODES[text] then return "eager, static or both" end
    parsed.mode = text
  end,
  ["--static-list"] = function(parsed, text)
    if parsed.static_list or text == "" then return "one file" end
    parsed.static_list = text
  end,
  ["--record"] = "record",
  ["--tap"] = "tap",
  ["--junit"] = output_flag "junit",
  ["--json"] = output_flag "json",
}

--- Reads the arguments after `test`, and raises on a wrong one.
---@param words string[]
---@return wick.cli.TestOptions
function options.parse(words)
  local parsed = flags.parse("test", FLAGS, words, {
    filters = {},
    tags = {},
    jobs = math.min(system.processors(), MOST_JOBS),
    timeout = 0,
    seed = 0,
    slowest = 5,
  })
  if parsed.junit and parsed.junit == parsed.json then
    flags.reject("test", "--junit and --json name the same file")
  end
  parsed.mode = parsed.mode or parsed.static_list and "eager" or settings.current_mode "test"
  if #parsed.paths == 0 then parsed.paths[1] = "." end
  return parsed
end

return options
