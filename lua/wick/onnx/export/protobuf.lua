--- Writes protobuf messages as lists of pieces, strings and tensors, so that no weight is copied.
local core = require "wick.core"

---@class wick.export.Message
---@field size integer in bytes
---@field [integer] string|wick.Tensor
local Message = {}
Message.__index = Message

local VARINT, LENGTH, FIXED32 = 0, 2, 5

--- A negative number takes all ten bytes of its two's complement.
---@param number integer
---@return string
local function varint(number)
  local bytes = {}
  while (number < 0 or number > 127) and #bytes < 9 do
    local low = number % 128
    bytes[#bytes + 1], number = 128 + low, math.floor((number - low) / 128)
  end
  bytes[#bytes + 1] = number < 0 and 1 or number
  return string.char((table.unpack or unpack)(bytes))
end

---@param piece any a string or a tensor
---@return integer
local function size_of(piece)
  return type(piece) == "string" and #piece or piece:numel() * piece:element_size()
end

---@param self wick.export.Message
---@param piece string|wick.Tensor
---@return wick.export.Message self
local function append(self, piece)
  self[#self + 1], self.size = piece, self.size + size_of(piece)
  return self
end

---@param field integer
---@param number integer
---@return wick.export.Message self
function Message:integer(field, number)
  return append(self, varint(field * 8 + VARINT) .. varint(number))
end

---@param field integer
---@param number number
---@return wick.export.Message self
function Message:float(field, number)
  return append(self, varint(field * 8 + FIXED32) .. core.from_table(number, "float32"):tobytes())
end

---@param field integer
---@param bytes string|wick.Tensor a contiguous one
---@return wick.export.Message self
function Message:bytes(field, bytes)
  return append(append(self, varint(field * 8 + LENGTH) .. varint(size_of(bytes))), bytes)
end

---@param field integer
---@param inner wick.export.Message
---@return wick.export.Message self
function Message:message(field, inner)
  append(self, varint(field * 8 + LENGTH) .. varint(inner.size))
  table.move(inner, 1, #inner, #self + 1, self)
  self.size = self.size + inner.size
  return self
end

return {
  size_of = size_of,
  ---@return wick.export.Message
  message = function() return setmetatable({ size = 0 }, Message) end,
}
