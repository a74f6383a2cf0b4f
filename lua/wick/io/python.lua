--- Turns the nodes of a pickle into Lua values. A call is either known here or becomes a table.
local elements = require "wick.io.elements"
local npy = require "wick.io.npy"
local sources = require "wick.io.source"

--- Gives the value of a call, or nil to leave it as the table of an unknown class.
---@alias wick.PythonBuilder fun(u: wick.Unpickler, args: any[], node: wick.PickleNode): any

---@class wick.PythonLibrary
---@field global fun(name: string): string the value of a name
---@field builder fun(name: string): wick.PythonBuilder?
---@field persistent fun(id: any): any

---@class wick.Unpickler
---@field source wick.Source
---@field name string the function that the user called
---@field library wick.PythonLibrary
---@field made table<wick.PickleNode, {value: any, count: integer?, height: integer}>
---@field count integer of values so far, a shared one for each use
---@field depth integer
---@field deepest integer
---@field open_objects integer
---@field bytes_left integer

local python = {}

local MOST_VALUES, MOST_LEVELS = 20000000, 256
local DECODINGS = 3 -- an array's bytes are text in protocol 2, and so are decoded twice

local RENAMED = { ["^__builtin__%."] = "builtins.", ["^numpy%._core%."] = "numpy.core." }

local LATIN1 = {}
for code = 128, 255 do
  LATIN1[string.char(192 + math.floor(code / 64), 128 + code % 64)] = string.char(code)
end

---@type fun(u: wick.Unpickler, node: any): any
local convert

--- One string can be an argument any number of times.
---@param u wick.Unpickler
---@param bytes string
---@return string
local function spend(u, bytes)
  u.bytes_left = u.bytes_left - #bytes
  if u.bytes_left < 0 then u.source:fail "its pickle uses the same bytes over and over" end
  return bytes
end

---@param u wick.Unpickler
---@param into table
---@param key any
---@param value any
local function set(u, into, key, value)
  key = convert(u, key) or false
  if key ~= key then u.source:fail "its pickle has NaN as a key" end
  into[key] = convert(u, value)
end

---@param u wick.Unpickler
---@param node wick.PickleNode
---@param into table
---@return table into with the node's items and entries
local function fill(u, node, into)
  for i = 1, #node do
    into[i] = convert(u, node[i]) or false
  end
  local entries = node.entries or {}
  for i = 1, #entries, 2 do
    set(u, into, entries[i], entries[i + 1])
  end
  return into
end

---@param node any
---@param kind string
---@return boolean
local function is(node, kind) return type(node) == "table" and node.kind == kind end

--- It may start from a dict, or in Python 2 from a list of pairs.
---@type wick.PythonBuilder
local function mapping(u, _, node)
  local start, into = node.args[1], {}
  if is(start, "dict") then fill(u, start, into) end
  for _, pair in ipairs(is(start, "list") and start or {}) do
    if not is(pair, "list") or #pair ~= 2 then return nil end
    set(u, into, pair[1], pair[2])
  end
  return fill(u, node, into)
end

---@type wick.PythonBuilder
local function sequence(u, args, node)
  if #node > 0 or #args == 0 then return fill(u, node, {}) end
  return type(args[1]) == "table" and args[1] or nil
end

---@type wick.PythonBuilder
local function bytes(_, args)
  return #args == 0 and "" or type(args[1]) == "string" and args[1] or nil
end

---@param u wick.Unpickler
---@param data any
---@param descr any
---@param shape any
---@param is_fortran boolean
---@return wick.Tensor?
local function array(u, data, descr, shape, is_fortran)
  if type(data) ~= "string" or type(shape) ~= "table" or not npy.dtype_of(descr) then return nil end
  local sizes = {}
  for i = 1, #shape do
    sizes[i] = shape[i] or -1
  end
  local function fetch() return elements.of_string(spend(u, data)), 0 end
  local function refuse(format, ...) u.source:fail("a NumPy array in it: " .. format, ...) end
  local described = { descr = descr, shape = sizes, is_fortran = is_fortran }
  return npy.tensor(u.name, described, fetch, 0, #data, refuse)
end

---@param u wick.Unpickler
---@param node wick.PickleNode
---@return table
local function state_list(u, node) return is(node.state, "list") and convert(u, node.state) or {} end

---@type table<string, wick.PythonBuilder>
local BUILDERS = {
  ["collections.OrderedDict"] = mapping,
  ["collections.defaultdict"] = mapping,
  ["collections.Counter"] = mapping,
  ["collections.deque"] = sequence,
  ["builtins.set"] = sequence,
  ["builtins.frozenset"] = sequence,
  ["builtins.bytes"] = bytes,
  ["builtins.bytearray"] = bytes,
  ["_codecs.encode"] = function(u, args)
    if type(args[1]) ~= "string" or args[2] ~= "latin1" then return nil end
    return (spend(u, args[1]):gsub("[\194\195].", LATIN1))
  end,
  ["numpy.dtype"] = function(u, args, node)
    local order = state_list(u, node)[2]
    if type(args[1]) ~= "string" or type(order) ~= "string" then return nil end
    return spend(u, order .. args[1])
  end,
  ["numpy.core.multiarray.scalar"] = function(u, args)
    local tensor = array(u, args[2], args[1], {}, false)
    return tensor and tensor:item()
  end,
  ["numpy.core.multiarray._reconstruct"] = function(u, _, node)
    local state = state_list(u, node)
    return array(u, state[5], state[3], state[2], state[4] == true)
  end,
  ["numpy.core.numeric._frombuffer"] = function(u, args)
    local tensor = array(u, args[1], args[2], args[3], args[4] == "F")
    if not tensor or args[4] ~= "K" then return tensor end
    return sources.attempt(u.source, "a NumPy array in it", function()
      local dims = {}
      for i = 1, tensor.ndim do
        dims[i] = type(args[5]) == "table" and type(args[5][i]) == "number" and args[5][i] + 1 or 0
      end
      return tensor:permute(dims):detach()
    end)
  end,
}

---@param u wick.Unpickler
---@param node wick.PickleNode
---@param class any
---@return table
local function object(u, node, class)
  u.open_objects = u.open_objects + 1
  local fields, state = fill(u, node, {}), node.state
  -- An object with slots has a pair: its dict or None, and the slots.
  local has_slots = is(state, "list") and #state == 2 and is(state[2], "dict")
  has_slots = has_slots and (is(state[1], "dict") or is(state[1], "none"))
  if has_slots or is(state, "dict") then
    for _, dict in ipairs(has_slots and state or { state }) do
      for key, value in pairs(convert(u, dict) or {}) do
        fields[key] = value
      end
    end
  else
    fields.__state__ = convert(u, state)
  end
  fields.__class__, fields.__kwargs__ = class, convert(u, node.keywords)
  fields.__args__ = #node.args > 0 and convert(u, node.args) or nil
  u.open_objects = u.open_objects - 1
  return fields
end

---@param u wick.Unpickler
---@param node wick.PickleNode
---@return any
local function make(u, node)
  if node.kind == "persistent" then return u.library.persistent(node.args) end
  if node.kind == "global" then
    local name = assert(node.name)
    for pattern, module in pairs(RENAMED) do
      name = name:gsub(pattern, module)
    end
    return u.library.global(name)
  end
  if node.kind ~= "call" then return fill(u, node, {}) end
  local class = convert(u, node.callee)
  local build = type(class) == "string" and (BUILDERS[class] or u.library.builder(class))
  local value
  if build then value = build(u, convert(u, node.args) or {}, node) end
  if value == nil then value = object(u, node, class) end
  return value
end

--- Counts a value as a walk over the result would meet it, so that any such walk ends soon.
---@param u wick.Unpickler
---@param count integer
---@param height integer
local function account(u, count, height)
  u.count, u.deepest = u.count + count, math.max(u.deepest, u.depth + height)
  if u.count > MOST_VALUES then u.source:fail("it has more than %d values", MOST_VALUES) end
  if u.deepest > MOST_LEVELS then
    u.source:fail("it is nested deeper than the limit of %d", MOST_LEVELS)
  end
end

function convert(u, node)
  account(u, 1, 0)
  if type(node) ~= "table" then return node end
  if node.kind == "none" then return nil end
  local made = u.made[node]
  if made then
    -- Objects often know their parents, as in configurations. That link is left out.
    if not made.count and u.open_objects == 0 then u.source:fail "a value in it contains itself" end
    account(u, made.count or 0, made.height)
    return made.value
  end
  local count, deepest = u.count, u.deepest
  made = { height = 0 }
  u.made[node], u.depth, u.deepest = made, u.depth + 1, u.depth + 1
  made.value = make(u, node)
  u.depth = u.depth - 1
  made.count, made.height = u.count - count, u.deepest - u.depth
  u.deepest = math.max(u.deepest, deepest)
  return made.value
end

--- The value of what `pickle.parse` gave.
---@param source wick.Source
---@param name string the function that the user called
---@param root any
---@param size integer of the pickle, in bytes
---@param library wick.PythonLibrary
---@return any
function python.value(source, name, root, size, library)
  return convert({
    source = source,
    name = name,
    library = library,
    made = {},
    count = 0,
    depth = 0,
    deepest = 0,
    open_objects = 0,
    bytes_left = DECODINGS * size,
  }, root)
end

return python
