--- Reads what Torch7's `torch.save` wrote. Each value starts with a tag; tables, objects and functions
--- then have a number, which alone stands for them when they come again.
local core = require "wick.core"
local cursors = require "wick.io.torch7.cursor"
local sources = require "wick.io.source"

local torch7 = {}

local NIL, NUMBER, STRING, TABLE, OBJECT, BOOLEAN = 0, 1, 2, 3, 4, 5
local UNNUMBERED_FUNCTION, OLD_FUNCTION, FUNCTION = 6, 7, 8

-- Graphs of layers are chains of tables, so they nest deeply.
local MOST_LEVELS, MOST_DIMS = 10000, 8

local DTYPES = {
  Byte = "uint8",
  Char = "int8",
  Short = "int16",
  Int = "int32",
  Long = "int64",
  Half = "float16",
  Float = "float32",
  Double = "float64",
}

---@class wick.Torch7Reader
---@field cursor wick.Torch7Cursor
---@field source wick.Source
---@field known table<integer, any> by the file's numbers
---@field is_storage table<any, boolean>

local read_value

---@param r wick.Torch7Reader
---@return string
local function read_string(r) return r.cursor:text(r.cursor:int()) end

--- Refuses a count of things that the rest of the file has no room for.
---@param r wick.Torch7Reader
---@param count integer
---@return integer
local function checked_count(r, count)
  if count < 0 then r.source:fail("it has a negative count before byte %d", r.cursor.at) end
  if count > r.source:size() - r.cursor.at then
    r.source:fail("it is truncated: it claims %d items at byte %d", count, r.cursor.at)
  end
  return count
end

---@param r wick.Torch7Reader
---@param into table
---@param count integer
---@param level integer
local function read_pairs(r, into, count, level)
  for _ = 1, checked_count(r, count) do
    local key = read_value(r, level + 1)
    if key == nil or key ~= key then
      r.source:fail("a table has the key %s", key and "NaN" or "nil")
    end
    ---@cast key -nil
    into[key] = read_value(r, level + 1)
  end
end

---@param r wick.Torch7Reader
---@param dtype string
---@param level integer
---@return wick.Tensor
local function read_tensor(r, dtype, level)
  local cursor, shape, strides = r.cursor, {}, {}
  local ndim = cursor:int()
  if ndim < 0 or ndim > MOST_DIMS then
    r.source:fail("a tensor has %d dims; the limit is %d", ndim, MOST_DIMS)
  end
  for _, list in ipairs { shape, strides } do
    for dim = 1, ndim do
      list[dim] = cursor:long()
    end
  end
  local first, storage = cursor:long(), read_value(r, level + 1)
  if storage ~= nil and not (r.is_storage[storage] and storage.dtype == dtype) then
    r.source:fail("a %s tensor has no storage of that type before byte %d", dtype, cursor.at)
  end
  if ndim == 0 then return r.source:tensor(0, dtype, { 0 }) end
  local last, count = first + 0.0, 1.0 -- floats, which cannot wrap around
  for dim, size in ipairs(shape) do
    if size < 0 or strides[dim] < 0 then r.source:fail "a tensor has a negative size or stride" end
    last, count = last + (size - 1.0) * strides[dim], count * size
    if size == 1 then strides[dim] = 1 end -- it may be anything
  end
  if count == 0 then return r.source:tensor(0, dtype, shape) end
  if not storage or first < 1 or last > storage:numel() then
    r.source:fail("a tensor reaches outside its storage before byte %d", cursor.at)
  end
  return sources.attempt(
    r.source,
    "a tensor",
    core.internal.as_strided,
    storage,
    shape,
    strides,
    first - 1
  )
end

--- Most classes write a table of their fields. What else one writes becomes the field `value`.
---@param r wick.Torch7Reader
---@param object table
---@param level integer
local function read_fields(r, object, level)
  local start = r.cursor.at
  local index = r.cursor:int() == TABLE and r.cursor:int()
  if index and r.known[index] == nil then
    r.known[index] = object
    read_pairs(r, object, r.cursor:int(), level)
  else
    r.cursor.at = start
    object.value = read_value(r, level + 1)
  end
end

--- The classes that write more than one value.
---@type table<string, fun(r: wick.Torch7Reader, object: table, level: integer, version: number)>
local LAYOUTS = {
  ["nn.DataParallelTable"] = function(r, object, level, version)
    if version >= 2 then read_value(r, level + 1) end -- its GPUs, which are also a field
    read_fields(r, object, level)
  end,
  ["tds.Hash"] = function(r, object, level) read_pairs(r, object, r.cursor:long(), level) end,
  ["tds.Vec"] = function(r, object, level)
    for i = 1, checked_count(r, r.cursor:long()) do
      object[i] = read_value(r, level + 1)
    end
  end,
}

--- The dtype, and "Tensor" or "Storage", if a class is one of those.
---@param class string
---@return string?, string?
local function array_type(class)
  local rest = class:match "^torch%.(.*)"
  if not rest then return nil end
  rest = rest:gsub("^Cuda(%u%l+)$", "Float%1"):gsub("^Cuda", ""):gsub("^Cl(%u%l+)$", "Float%1")
  local element, kind = rest:match "^(%u%l+)(%u%l+)$"
  if kind == "Tensor" or kind == "Storage" then return DTYPES[element], kind end
end

---@param r wick.Torch7Reader
---@param index integer
---@param level integer
---@return any
local function read_object(r, index, level)
  local class = read_string(r)
  local version = tonumber(class:match "^V (%d+)$" or "") -- the oldest files have none
  if version then class = read_string(r) end
  local dtype, kind = array_type(class)
  if dtype and kind == "Storage" then
    r.known[index] = r.cursor:vector(dtype, checked_count(r, r.cursor:long()))
    r.is_storage[r.known[index]] = true
  elseif dtype then
    r.known[index] = read_tensor(r, dtype, level)
  else
    local object, read = {}, LAYOUTS[class] or read_fields
    r.known[index] = object
    read(r, object, level, version or 0)
    object.__typename, object.__version = class, version or 0
  end
  return r.known[index]
end

--- The bytecode is skipped. The upvalues are read, since later values may refer to them.
---@param r wick.Torch7Reader
---@param index integer?
---@param level integer
---@return table
local function read_function(r, index, level)
  local stand_in = { __typename = "function" }
  if index then r.known[index] = stand_in end
  read_string(r)
  read_value(r, level + 1)
  return stand_in
end

---@param r wick.Torch7Reader
---@param level integer
---@return any
function read_value(r, level)
  if level > MOST_LEVELS then r.source:fail("it nests over %d levels", MOST_LEVELS) end
  local tag = r.cursor:int()
  if tag == NIL then return nil end
  if tag == STRING then return read_string(r) end
  if tag == BOOLEAN then return r.cursor:int() == 1 end
  if tag == UNNUMBERED_FUNCTION then return read_function(r, nil, level) end
  if tag == NUMBER then
    local number = r.cursor:double()
    local is_whole = number % 1 == 0 and -2 ^ 53 <= number and number <= 2 ^ 53
    return is_whole and 1 / number ~= -math.huge and math.floor(number) or number + -0.0
  end
  if tag ~= TABLE and tag ~= OBJECT and tag ~= OLD_FUNCTION and tag ~= FUNCTION then
    if level == 1 then sources.mistaken(r.source, "a Torch7 file") end
    r.source:fail("it has the unknown type %d before byte %d", tag, r.cursor.at)
  end
  local index = r.cursor:int()
  if r.known[index] ~= nil then return r.known[index] end
  if tag == OBJECT then return read_object(r, index, level) end
  if tag ~= TABLE then return read_function(r, index, level) end
  local made = {}
  r.known[index] = made
  read_pairs(r, made, r.cursor:int(), level)
  return made
end

---@param cursor wick.Torch7Cursor
---@return any
local function read_whole(cursor)
  local source = cursor.source
  local value = read_value({ cursor = cursor, source = source, known = {}, is_storage = {} }, 1)
  local left = source:size() - cursor.at
  -- `torch.serialize` ends with a zero byte.
  local rest = source:read(cursor.at, math.min(left, 256))
  if rest:byte(-1) == 0 then rest = rest:sub(1, -2) end
  if left > 256 or rest:find "%S" then
    source:fail("it has %d bytes after its value, at byte %d", left, cursor.at)
  end
  return value
end

--- Nothing tells the size of a long, but only the right one leads to the end of the file.
---@param source wick.Source
---@return any
local function read_binary(source)
  local wide, narrow = cursors.binary(source, 8), cursors.binary(source, 4)
  local ok, result = pcall(read_whole, wide)
  if ok then return result end
  if wide.met_long and not sources.is_out_of_memory(result) then
    local fits, other = pcall(read_whole, narrow)
    if fits then return other end
    if narrow.at > wide.at or sources.is_out_of_memory(other) then result = other end
  end
  error(result, 0)
end

---@param source wick.Source
---@return any
local function read_ascii(source) return read_whole(cursors.ascii(source)) end

--- The value in a file.
---@param source wick.Source
---@param request wick.LoadRequest
---@return any
function torch7.load(source, request)
  if source:size() == 0 then source:fail "it is empty" end
  local start = source:read(0, math.min(source:size(), 6))
  local mark, ending = start:match "^(\239?\187?\191?)%d(\r?\n)"
  if not mark and start:find "^%d%s" then source:fail "the ends of its lines have been changed" end
  if not mark then return read_binary(source) end
  if mark == "" and ending == "\n" then return read_ascii(source) end
  -- Strings are counted in the bytes that they had before an editor or git changed the line ends.
  local text = source:read(#mark, source:size() - #mark)
  if ending == "\r\n" then text = text:gsub("\r\n", "\n") end
  return sources.read(request.name, request.path, text, read_ascii)
end

return torch7
