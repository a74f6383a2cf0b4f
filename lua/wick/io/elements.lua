--- Tensors from stored bytes, for the dtypes of NumPy and PyTorch.
local core = require "wick.core"
local wick = require "wick"

--- Gives the bytes at an offset as uint8 elements, and the offset at which they are in those.
---@alias wick.Fetch fun(offset: integer, size: integer): wick.Tensor, integer

local elements = {}

--- In bytes, for each dtype that can be read.
---@type table<any, integer>
elements.WIDTHS = {
  bool = 1,
  uint8 = 1,
  int8 = 1,
  int16 = 2,
  uint16 = 2,
  float16 = 2,
  bfloat16 = 2,
  int32 = 4,
  uint32 = 4,
  float32 = 4,
  int64 = 8,
  float64 = 8,
}

local UNSIGNED = {
  uint16 = { signed = "int16", wider = "int32", range = 65536 },
  uint32 = { signed = "int32", wider = "int64", range = 4294967296 },
}

local LARGEST_SIZE = 2 ^ 53

--- Whether a value can be a size, a stride or an offset.
---@param value any
---@return boolean
function elements.is_count(value)
  return type(value) == "number" and value >= 0 and value < LARGEST_SIZE and value % 1 == 0
end

--- A vector that takes over the bytes at an offset in `raw`.
---@param name string the function that the user called
---@param raw wick.Tensor
---@param offset integer
---@param dtype string a key of `WIDTHS`
---@param count integer
---@param is_big_endian boolean?
---@return wick.Tensor
function elements.decode(name, raw, offset, dtype, count, is_big_endian)
  local unsigned = UNSIGNED[dtype]
  local stored = unsigned and unsigned.signed or dtype
  local vector = core.elements(name, raw, offset, stored, count, is_big_endian)
  return unsigned and vector:to(unsigned.wider):remainder_(unsigned.range) or vector
end

---@param bytes string
---@return wick.Tensor
function elements.of_string(bytes) return wick.frombytes(bytes, { dtype = "uint8" }) end

---@param raw wick.Tensor
---@param offset integer
---@param size integer
---@return string
function elements.to_string(raw, offset, size)
  return size == 0 and "" or raw:narrow(1, offset + 1, size):tobytes()
end

--- Reads from a source, or with `mmap` from a mapping of it. The caller checks the range.
---@param source wick.Source
---@param mmap boolean?
---@return wick.Fetch
function elements.fetcher(source, mmap)
  local mapped = mmap and core.map_source(source)
  return function(offset, size)
    if mapped then return mapped, offset end
    return source:tensor(offset, "uint8", { size }), 0
  end
end

return elements
