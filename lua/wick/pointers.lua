--- Sharing memory with LuaJIT's FFI, for `wick.from_pointer` and `wick.to_pointer`.
local arguments = require "wick.arguments"
local core = require "wick.core"

local pointers = {}

--- The C type of each dtype's elements, as LuaJIT prints it. The 16-bit floats have none.
local C_TYPES = {
  float64 = "double",
  float32 = "float",
  int64 = "int64_t",
  int32 = "int",
  int16 = "short",
  int8 = "char",
  uint8 = "unsigned char",
  bool = "bool",
}
local DTYPES = { ["signed char"] = "int8" }
for dtype, c_type in pairs(C_TYPES) do
  DTYPES[c_type] = dtype
end

--- For each pointer that `to_pointer` gave, the capsule that holds its memory.
local capsules = setmetatable({}, { __mode = "k" })

---@param name string
---@return any
local function need_ffi(name)
  local found, ffi = pcall(require, "ffi")
  if not (found and core.from_pointer) then arguments.fail(name, "needs LuaJIT's ffi module") end
  return ffi
end

local FROM_POINTER = { "pointer", "*", "dtype", "shape", "strides", "owner", required = 1 }

---@param pointer any
---@param options any
---@return wick.Tensor
function pointers.from(pointer, options)
  local name = "from_pointer"
  -- A NULL pointer equals nil, so it would count as missing.
  local ffi, given = need_ffi(name), arguments.parse(name, FROM_POINTER, true, options)
  -- Of all cdata, only numbers and the types themselves convert to numbers.
  local is_address = type(pointer) == "cdata" and not tonumber(pointer)
  local c_type = is_address and tostring(ffi.typeof(pointer)):match "^ctype<(.*)>$" or ""
  local element, rest = c_type:match "^(.-) ([*[(].*)$"
  local has_elements = element and not rest:find "%(%)$"
  arguments.expect(has_elements, name, "pointer", "a pointer or an array from ffi", pointer)
  if element:find "^const " then
    arguments.fail(name, "a tensor can be written to, so cast away the const of %s first", c_type)
  end

  local is_flat = rest == "*" or not rest:gsub("^%(%*%)", ""):find "*"
  local dtype = given.dtype == nil and is_flat and DTYPES[element] or given.dtype
  if dtype == nil then arguments.fail(name, "dtype must be given for %s", c_type) end
  arguments.expect(type(dtype) == "string", name, "dtype", "a string", dtype)

  local room = (rest:find "^%[" or rest:find "^%(&%)%[") and ffi.sizeof(pointer) or nil
  if not (given.shape or room) then arguments.fail(name, "shape must be given for %s", c_type) end
  if rest:find "^%(&%)" and given.owner == nil then
    arguments.fail(
      name,
      "%s is a member that keeps nothing alive; give its struct as owner",
      c_type
    )
  end
  local address, owner = ffi.cast("void *", pointer), { pointer, given.owner }
  return core.from_pointer(address, room, dtype, given.shape, given.strides, owner)
end

---@param tensor wick.Tensor
---@return any
function pointers.to(tensor)
  local name = "to_pointer"
  local ffi = need_ffi(name)
  arguments.expect(core.is_tensor(tensor), name, "tensor", "a tensor", tensor)
  local is_shared, capsule = pcall(core.to_dlpack, tensor)
  if not is_shared then arguments.fail(name, "%s", capsule:match "to_dlpack: (.*)" or capsule) end
  local element = tensor.dtype == "int8" and "int8_t" or C_TYPES[tensor.dtype] or "uint16_t"
  local pointer = ffi.cast(element .. " *", tensor:data_ptr())
  capsules[pointer] = capsule
  return pointer
end

return pointers
