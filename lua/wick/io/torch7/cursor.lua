--- The plain values of a Torch7 file in turn, from its binary or its ASCII form.
local cursors = {}

---@class wick.Torch7Cursor
---@field source wick.Source
---@field at integer
---@field int fun(self: wick.Torch7Cursor): integer
---@field long fun(self: wick.Torch7Cursor): integer
---@field double fun(self: wick.Torch7Cursor): number
---@field text fun(self: wick.Torch7Cursor, count: integer): string
---@field vector fun(self: wick.Torch7Cursor, dtype: string, count: integer): wick.Tensor
---@field [string] any

local Binary = {}
Binary.__index = Binary

---@param self wick.Torch7Cursor
---@param width integer
---@param format string
---@return any
local function binary_number(self, width, format)
  self.at = self.at + width
  return self.source:number(self.at - width, format)
end

---@return integer
function Binary:int() return binary_number(self, 4, "<i4") end

---@return integer
function Binary:long()
  self.met_long = true
  return binary_number(self, self.long_size, self.long_size == 8 and "<i8" or "<i4")
end

---@return number
function Binary:double() return binary_number(self, 8, "<f8") end

---@param count integer
---@return string
function Binary:text(count)
  local text = self.source:read(self.at, count)
  self.at = self.at + count
  return text
end

---@param dtype string
---@param count integer
---@return wick.Tensor
function Binary:vector(dtype, count)
  local stored = dtype == "int64" and self.long_size == 4 and "int32" or dtype
  local vector = self.source:tensor(self.at, stored, { count })
  self.at = self.at + count * vector:element_size()
  return vector:to(dtype)
end

--- For a file from a machine whose C `long` has so many bytes.
---@param source wick.Source
---@param long_size integer
---@return wick.Torch7Cursor
function cursors.binary(source, long_size)
  return setmetatable({ source = source, at = 0, long_size = long_size }, Binary)
end

local Ascii = {}
Ascii.__index = Ascii

---@return number
function Ascii:double()
  local number
  number, self.at = self.source:parse(self.at)
  return number
end

---@return integer
function Ascii:int()
  local number = self:double()
  if number % 1 ~= 0 or number < -2 ^ 53 or number > 2 ^ 53 then
    self.source:fail("it has no integer before byte %d", self.at)
  end
  return math.floor(number)
end
Ascii.long = Ascii.int

--- Characters and bytes are not spelled out, and start after the line with their count.
---@param self wick.Torch7Cursor
---@param count integer
local function start_raw(self, count)
  if count == 0 then return end
  if self.source:read(self.at, 1) ~= "\n" then
    self.source:fail("its line does not end at byte %d", self.at)
  end
  self.at = self.at + 1
end

---@param count integer
---@return string
function Ascii:text(count)
  start_raw(self, count)
  return Binary.text(self, count)
end

local PARSED_AS = { float16 = "float32", int16 = "int64", int32 = "int64" }

---@param dtype string
---@param count integer
---@return wick.Tensor
function Ascii:vector(dtype, count)
  if dtype == "uint8" or dtype == "int8" then
    start_raw(self, count)
    return Binary.vector(self, dtype, count)
  end
  local parsed
  parsed, self.at = self.source:parse_vector(self.at, PARSED_AS[dtype] or dtype, count)
  local vector = parsed:to(dtype)
  if parsed.dtype == "int64" and not vector:to("int64"):equal(parsed) then
    self.source:fail("a number before byte %d does not fit %s", self.at, dtype)
  end
  return vector
end

---@param source wick.Source
---@return wick.Torch7Cursor
function cursors.ascii(source) return setmetatable({ source = source, at = 0 }, Ascii) end

return cursors
