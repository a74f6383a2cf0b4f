--- Parses a Python pickle into nodes that only say what it would do. Nothing is looked up or called.

--- Numbers, strings, bytes and booleans stand for themselves.
---@class wick.PickleNode
---@field kind "none"|"list"|"dict"|"global"|"call"|"persistent" tuples and sets are lists
---@field [integer] any a list's items, or those appended to what a call gave
---@field entries any[]? keys and values in turn
---@field name string? of a global, with its module
---@field callee any
---@field args any of a call; of a persistent object, its id
---@field keywords any
---@field state any what the result of a call is then given

---@class wick.PickleParser
---@field source wick.Source
---@field at integer
---@field stack any[] what was pushed since the last mark
---@field marks any[][] the stacks before that
---@field memo any[]
---@field memo_count integer
---@field node_count integer
---@field persistent wick.PickleNode[]

local pickle = {}

local MOST_STEPS, MOST_NODES, LONGEST_NAME = 20000000, 2000000, 1000
local STOP = ("."):byte()
local NONE = { kind = "none" }

---@param p wick.PickleParser
---@param cause string
local function damaged(p, cause) p.source:fail("its pickle is damaged at byte %d: %s", p.at, cause) end

---@param p wick.PickleParser
---@param format string
---@return any
local function number(p, format)
  local at = p.at
  p.at = at + format:byte(3) - ("0"):byte()
  return p.source:number(at, format)
end

---@param p wick.PickleParser
---@param length_format string
---@return string
local function counted(p, length_format)
  local length = number(p, length_format)
  local bytes = p.source:read(p.at, length)
  p.at = p.at + length
  return bytes
end

---@param p wick.PickleParser
---@return string
local function line(p)
  local ahead = p.source:read(p.at, math.min(p.source:size() - p.at, LONGEST_NAME))
  local text = ahead:match "^([^\n]*)\n"
  if not text and #ahead < LONGEST_NAME then
    p.source:fail "it is truncated: its pickle ends early"
  end
  if not text then damaged(p, "a name has no end") end
  p.at = p.at + #text + 1
  return text
end

---@param bytes string in two's complement, the lowest first
---@return number value a float beyond 64 bits
local function long(bytes)
  local value = bytes:byte(-1) or 0
  value = (value > 127 and value - 256 or value) * (#bytes > 8 and 1.0 or 1)
  for i = #bytes - 1, 1, -1 do
    value = value * 256 + bytes:byte(i)
  end
  return value
end

---@param p wick.PickleParser
---@return any
local function top(p)
  if #p.stack == 0 then damaged(p, "a value is missing") end
  return p.stack[#p.stack]
end

---@param p wick.PickleParser
---@return any
local function pop(p)
  local value = top(p)
  p.stack[#p.stack] = nil
  return value
end

---@param p wick.PickleParser
---@param count integer? all since the last mark if absent
---@return any[]
local function take(p, count)
  local items = count and {} or p.stack
  for i = count or 0, 1, -1 do
    items[i] = pop(p)
  end
  if not count then p.stack = table.remove(p.marks) or damaged(p, "a mark is missing") end
  return items
end

---@param p wick.PickleParser
---@param kind string
---@param fields table
---@return wick.PickleNode
local function node(p, kind, fields)
  fields.kind, p.node_count = kind, p.node_count + 1
  if p.node_count + #p.marks > MOST_NODES then
    p.source:fail("its pickle has more than %d objects", MOST_NODES)
  end
  return fields
end

---@param p wick.PickleParser
---@param kind string
---@return wick.PickleNode
local function target(p, kind)
  local found = top(p)
  if type(found) ~= "table" or found.kind ~= kind and found.kind ~= "call" then
    damaged(p, "it changes a value of the wrong kind")
  end
  return found
end

---@param list any[]
---@param items any[]
local function extend(list, items)
  for _, item in ipairs(items) do
    list[#list + 1] = item
  end
end

---@param p wick.PickleParser
---@param items any[]
local function append(p, items) extend(target(p, "list"), items) end

---@param p wick.PickleParser
---@param items any[]
local function set_items(p, items)
  if #items % 2 == 1 then damaged(p, "a key has no value") end
  local dict = target(p, "dict")
  dict.entries = dict.entries or {}
  extend(dict.entries, items)
end

---@param p wick.PickleParser
---@param index integer
local function remember(p, index)
  -- Python numbers them in order, from 0 or 1, so the memo is never larger than the pickle.
  if index > p.memo_count + 1 then damaged(p, "its memo is out of order") end
  if p.memo[index] == nil then p.memo_count = p.memo_count + 1 end
  p.memo[index] = top(p)
end

---@param p wick.PickleParser
---@param index integer
---@return any
local function recall(p, index)
  if p.memo[index] == nil then damaged(p, "it refers to a value that it has not made") end
  return p.memo[index]
end

---@param p wick.PickleParser
---@param parts any[] the module and the name
---@return wick.PickleNode
local function global(p, parts)
  for _, part in ipairs(parts) do
    if type(part) ~= "string" or #part > LONGEST_NAME then damaged(p, "a class has no name") end
  end
  return node(p, "global", { name = table.concat(parts, ".") })
end

---@param p wick.PickleParser
---@param count integer
---@return wick.PickleNode
local function call(p, count)
  local parts = take(p, count)
  if type(parts[2]) ~= "table" or parts[2].kind ~= "list" then
    damaged(p, "a call has no arguments")
  end
  return node(p, "call", { callee = parts[1], args = parts[2], keywords = parts[3] })
end

--- Python 2 wrote integers of 33 to 64 bits as text.
---@param p wick.PickleParser
---@return number?
local function integer_text(p)
  return tonumber(line(p):match "^%-?%d+$" or damaged(p, "an integer is not one"))
end

---@param p wick.PickleParser
---@return wick.PickleNode
local function persistent(p)
  p.persistent[#p.persistent + 1] = node(p, "persistent", { args = pop(p) })
  return p.persistent[#p.persistent]
end

---@param p wick.PickleParser
local function mark(p)
  if #p.marks >= MOST_NODES then damaged(p, "it has too many marks") end
  p.marks[#p.marks + 1], p.stack = p.stack, {}
end

--- What an opcode's function gives is pushed.
---@type table<integer, fun(p: wick.PickleParser): any>
local OPCODES = {
  [0x80] = function(p) -- PROTO
    local protocol = number(p, "<u1")
    if protocol > 5 then
      p.source:fail("its pickle has protocol %d; wick reads 2 to 5", protocol)
    end
  end,
  [0x95] = function(p) number(p, "<u8") end, -- FRAME
  [0x28] = mark,
  [0x30] = function(p) take(p, #p.stack > 0 and 1 or nil) end, -- POP
  [0x31] = function(p) take(p) end, -- POP_MARK
  [0x32] = top, -- DUP

  [0x4e] = function() return NONE end,
  [0x88] = function() return true end,
  [0x89] = function() return false end,
  [0x49] = integer_text,
  [0x4a] = function(p) return number(p, "<i4") end, -- BININT
  [0x4b] = function(p) return number(p, "<u1") end, -- BININT1
  [0x4d] = function(p) return number(p, "<u2") end, -- BININT2
  [0x47] = function(p) return number(p, ">f8") end, -- BINFLOAT
  [0x8a] = function(p) return long(counted(p, "<u1")) end, -- LONG1
  [0x8b] = function(p) return long(counted(p, "<u4")) end, -- LONG4

  [0x29] = function(p) return node(p, "list", {}) end, -- EMPTY_TUPLE
  [0x85] = function(p) return node(p, "list", take(p, 1)) end, -- TUPLE1
  [0x86] = function(p) return node(p, "list", take(p, 2)) end, -- TUPLE2
  [0x87] = function(p) return node(p, "list", take(p, 3)) end, -- TUPLE3
  [0x74] = function(p) return node(p, "list", take(p)) end, -- TUPLE
  [0x61] = function(p) append(p, take(p, 1)) end, -- APPEND
  [0x65] = function(p) append(p, take(p)) end, -- APPENDS
  [0x7d] = function(p) return node(p, "dict", {}) end, -- EMPTY_DICT
  [0x73] = function(p) set_items(p, take(p, 2)) end, -- SETITEM
  [0x75] = function(p) set_items(p, take(p)) end, -- SETITEMS

  [0x71] = function(p) remember(p, number(p, "<u1")) end, -- BINPUT
  [0x72] = function(p) remember(p, number(p, "<u4")) end, -- LONG_BINPUT
  [0x94] = function(p) remember(p, p.memo_count) end, -- MEMOIZE
  [0x68] = function(p) return recall(p, number(p, "<u1")) end, -- BINGET
  [0x6a] = function(p) return recall(p, number(p, "<u4")) end, -- LONG_BINGET

  [0x63] = function(p) return global(p, { line(p), line(p) }) end, -- GLOBAL
  [0x93] = function(p) return global(p, take(p, 2)) end, -- STACK_GLOBAL
  [0x52] = function(p) return call(p, 2) end, -- REDUCE
  [0x92] = function(p) return call(p, 3) end, -- NEWOBJ_EX
  [0x62] = function(p) -- BUILD
    local state = pop(p)
    target(p, "call").state = state
  end,
  [0x51] = persistent,
}

-- Lists, sets, frozen sets and new objects are made as tuples and calls are.
for opcode, same in pairs {
  [0x5d] = 0x29,
  [0x8f] = 0x29,
  [0x90] = 0x65,
  [0x91] = 0x74,
  [0x81] = 0x52,
} do
  OPCODES[opcode] = OPCODES[same]
end

-- Text, bytes, byte arrays and Python 2's strings, by the form of their length.
for format, opcodes in pairs {
  ["<u1"] = { 0x8c, 0x43, 0x55 },
  ["<u4"] = { 0x58, 0x42, 0x54 },
  ["<u8"] = { 0x8d, 0x8e, 0x96 },
} do
  for _, opcode in ipairs(opcodes) do
    OPCODES[opcode] = function(p) return counted(p, format) end
  end
end

--- The pickle at an offset, the offset after it, and its persistent objects.
---@param source wick.Source
---@param offset integer
---@return any root, integer stop, wick.PickleNode[] persistent
function pickle.parse(source, offset)
  ---@type wick.PickleParser
  local p = {
    source = source,
    at = offset,
    stack = {},
    marks = {},
    memo = {},
    memo_count = 0,
    node_count = 0,
    persistent = {},
  }
  local opcode, steps = number(p, "<u1"), 1
  while opcode ~= STOP do
    if not OPCODES[opcode] then
      source:fail("its pickle has opcode 0x%02x, which protocols 2 to 5 do not need", opcode)
    end
    if steps == MOST_STEPS then source:fail("its pickle has more than %d opcodes", MOST_STEPS) end
    local value = OPCODES[opcode](p)
    if value ~= nil then p.stack[#p.stack + 1] = value end
    opcode, steps = number(p, "<u1"), steps + 1
  end
  return pop(p), p.at, p.persistent
end

return pickle
