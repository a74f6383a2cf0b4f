--- A journal is what a child tells the runner, in a file that outlives a crash. It has a line for each
--- event: its time, and then "start", name, tags, mode; "end", status, message; "listed", name;
--- "unloadable", message; or "done".
local system = require "wick.cli.system"
local wick = require "wick"

local journals = {}

-- Tests may replace or stub these.
local clock, concat, format, gsub = wick.clock, table.concat, string.format, string.gsub
local next, type = next, type

--- Plain data as one line of Lua.
---@param value any
---@return string
function journals.pack(value)
  if type(value) ~= "table" then return (gsub(format("%q", value), "\n", "n")) end
  local fields = {}
  for key, item in next, value do
    fields[#fields + 1] = format("[%s]=%s", journals.pack(key), journals.pack(item))
  end
  return "{" .. concat(fields, ",") .. "}"
end

---@param line string
---@return any
function journals.unpack(line) return assert(load("return " .. line, "=journal", "t", {}))() end

---@param journal file*
---@param ... string
function journals.note(journal, ...)
  journal:write(journals.pack { clock(), ... }, "\n")
  journal:flush()
end

--- The events so far, up to any that a crash cut short.
---@param journal file*
---@return any[][]
function journals.read(journal)
  local events = {}
  for line, ending in assert(system.contents(journal)):gmatch "([^\n]+)(\n?)" do
    if ending ~= "" then events[#events + 1] = journals.unpack(line) end
  end
  return events
end

return journals
