-- Profiles as tests read them.
local shell = require "tests.support.shell"
local wick = require "wick"

local profiles = {}

--- The rows of ops and of ranges, each by name.
function profiles.rows(options)
  options = options or {}
  options.print = false
  local found = {}
  for i, rows in ipairs { wick.profiler.summary(options) } do
    found[i] = {}
    for _, row in ipairs(rows) do
      local detail = row.kernel or row.shapes
      found[i][detail and row.name .. " " .. detail or row.name] = row
    end
  end
  return found[1], found[2]
end

--- Profiles `fn`, and gives those rows.
function profiles.of(fn, options)
  wick.profiler.start(options)
  fn()
  wick.profiler.stop()
  return profiles.rows()
end

-- Strict about numbers. It writes Lua, with each string as bytes.
local READER = [[
import json, sys
def lua(x):
    if isinstance(x, dict): return "{" + ",".join(f"[{lua(k)}]={lua(v)}" for k, v in x.items()) + "}"
    if isinstance(x, list): return "{" + ",".join(map(lua, x)) + "}"
    return '"' + "".join(f"\\{b:03}" for b in x.encode()) + '"' if isinstance(x, str) else repr(x)
print("return", lua(json.load(open(sys.argv[1], encoding="utf-8"), parse_constant=sys.exit)["traceEvents"]))
]]

--- A trace as Python's parser reads it: a function that gives the events with a name, and all events.
function profiles.trace(path)
  local code = shell.output(("python3 -c %s %s"):format(shell.quote(READER), shell.quote(path)))
  local events = assert(load(code))()
  return function(name)
    local found = {}
    for _, event in ipairs(events) do
      found[#found + 1] = event.name == name and event or nil
    end
    return found
  end,
    events
end

--- The warnings that `fn` gives, each with its `text`.
function profiles.warnings(fn)
  local given = {}
  local previous = wick.set_warning_handler(function(text, warning)
    warning.text, given[#given + 1] = text, warning
  end)
  local ok, problem = pcall(fn)
  wick.set_warning_handler(previous)
  assert(ok, problem)
  return given
end

--- The file and line of the caller, or of a line that many further on.
function profiles.here(offset)
  local frame = debug.getinfo(2, "Sl")
  return frame.short_src .. ":" .. frame.currentline + (offset or 0)
end

return profiles
