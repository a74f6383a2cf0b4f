--- Attributes for all the nodes that a function records: name scopes, streams and the user's own.
local arguments = require "wick.arguments"
local core = require "wick.core"

local attributes = {}

local MOST = 256

---@alias wick.Attributes table<string, string|number|boolean>

--- A named queue of nodes. Those of one stream run in order, and streams run side by side, each on a
--- thread. `wick.Stream(name, {priority = 0})` makes one; the lower priority goes first.
---@class wick.Stream
---@field name string streams of one name are the same stream
---@field priority integer of the nodes that are put on it
local Stream = {}

local stream_metatable = { __name = "wick.Stream", __index = Stream }

--- `given` over `present`, checked. `false` removes an attribute that wick reads.
---@param name string the function that the user called
---@param present wick.Attributes
---@param given any
---@return wick.Attributes
function attributes.merge(name, present, given)
  arguments.expect(arguments.is_plain(given), name, "the attributes", "a table", given)
  local merged = {}
  for key, value in pairs(present) do
    merged[key] = value
  end
  for key, value in pairs(given) do
    merged[key] = value
  end
  if getmetatable(given.stream) == stream_metatable then
    merged.stream, merged.priority = given.stream.name, given.priority or given.stream.priority
  end
  for _, key in ipairs { "name", "scope", "stream", "priority", "device" } do
    merged[key] = merged[key] or nil
  end
  local count = merged.name and 0 or 1 -- a generated name is stored too
  for _ in pairs(merged) do
    count = count + 1
  end
  if count > MOST then arguments.fail(name, "there are over %d attributes", MOST - 1) end
  if given.device then core.check_device(name, given.device) end
  return merged
end

---@param outer wick.Attributes
---@param ok boolean
---@param ... any
---@return any ...
local function leave(outer, ok, ...)
  core.leave_attributes(outer)
  if not ok then error((...), 0) end
  return ...
end

---@param name string
---@param given any
---@param fn any
---@param ... any
---@return any ...
local function within(name, given, fn, ...)
  local merged = attributes.merge(name, core.attributes_in_force(), given)
  arguments.expect(arguments.is_callable(fn), name, "fn", "a function", fn)
  if merged.name then arguments.fail(name, "nodes cannot share a name; use name_scope") end
  -- The arguments make room on the stack, as in wick.no_grad.
  return leave(core.enter_attributes(name, merged, ...), pcall(fn, ...))
end

--- Calls `fn(...)`, and gives the nodes that it records these attributes, as `node:set` would.
---@param given wick.Attributes
---@param fn function|table
---@param ... any
---@return any ...
function attributes.attribute_scope(given, fn, ...) return within("attribute_scope", given, fn, ...) end

--- Calls `fn(...)`, and puts `name .. "/"` before the generated names of the nodes that it records.
--- Scopes nest.
---@param name string
---@param fn function|table
---@param ... any
---@return any ...
function attributes.name_scope(name, fn, ...)
  arguments.expect(type(name) == "string" and name ~= "", "name_scope", "name", "a string", name)
  local outer = core.attributes_in_force().scope
  return within("name_scope", { scope = outer and outer .. "/" .. name or name }, fn, ...)
end

--- Calls `fn(...)`, and puts the nodes that it records on this stream. Eager ops run as ever.
---@param fn function|table
---@param ... any
---@return any ...
function Stream:run(fn, ...) return within("run", { stream = self }, fn, ...) end

arguments.guard_all(Stream, "stream", stream_metatable)

local STREAM = { "name", "priority", required = 1, defaults = { priority = 0 } }

attributes.Stream = setmetatable(Stream, {
  __call = function(_, ...)
    local stream = arguments.parse("Stream", STREAM, ...)
    local name, priority = stream.name, stream.priority
    arguments.expect(type(name) == "string" and name ~= "", "Stream", "name", "a string", name)
    local is_whole = type(priority) == "number" and arguments.is_integer(priority)
    arguments.expect(is_whole, "Stream", "priority", "an integer", priority)
    return setmetatable(stream, stream_metatable)
  end,
})

return attributes
