--- What the names of PyTorch in a pickle stand for: storages, and the tensors over them.
local core = require "wick.core"
local elements = require "wick.io.elements"
local sources = require "wick.io.source"

---@class wick.TorchStorage
---@field key string
---@field dtype string
---@field count integer
---@field size integer in bytes

--- Gives a storage's bytes as `wick.Fetch` does. It is asked once for each.
---@alias wick.StorageReader fun(storage: wick.TorchStorage): wick.Tensor, integer

local tensors = {}

local STORAGES = {
  Bool = "bool",
  Byte = "uint8",
  Untyped = "uint8",
  Char = "int8",
  Short = "int16",
  Int = "int32",
  Long = "int64",
  Half = "float16",
  BFloat16 = "bfloat16",
  Float = "float32",
  Double = "float64",
}

local LACKED = {
  sparse_tensor = "a sparse tensor; save its to_dense()",
  sparse_csr_tensor = "a sparse tensor; save its to_dense()",
  qtensor = "a quantized tensor; save its dequantize()",
  meta_tensor_no_storage = "a tensor of the meta device, which has no elements",
}

local MOST_DIMS = 8

--- The storage that a persistent id names, or nil for the id of a class.
---@param source wick.Source
---@param id any
---@return wick.TorchStorage?
function tensors.storage_of(source, id)
  local class = type(id) == "table" and type(id[2]) == "table" and id[2].name or ""
  if class ~= "" and id[1] == "module" then return nil end
  if class == "" or id[1] ~= "storage" or not elements.is_count(id[5]) then
    source:fail "its pickle refers to something that is no storage"
  end
  local dtype = STORAGES[class:match "^torch.-%.(%w+)Storage$"]
  if not dtype then source:fail("wick has no dtype for its %s", sources.shown(class)) end
  local key, count = tostring(id[3]), math.floor(id[5])
  return { key = key, dtype = dtype, count = count, size = count * elements.WIDTHS[dtype] }
end

---@param value any
---@return boolean
local function is_counts(value)
  if type(value) ~= "table" or #value > MOST_DIMS then return false end
  for key, count in pairs(value) do
    if type(key) ~= "number" or not elements.is_count(count) then return false end
  end
  return true
end

---@param source wick.Source
---@param vector wick.Tensor
---@param offset any
---@param shape any
---@param strides any
---@return wick.Tensor
local function view(source, vector, offset, shape, strides)
  if not (elements.is_count(offset) and is_counts(shape) and is_counts(strides)) then
    source:fail("a tensor in it has an impossible shape, or more than %d dims", MOST_DIMS)
  end
  local strided = core.internal.as_strided
  return sources.attempt(source, "a tensor in it", strided, vector, shape, strides, offset):detach()
end

---@class wick.TorchFile
---@field source wick.Source
---@field name string the function that the user called
---@field read wick.StorageReader
---@field is_big_endian boolean
---@field by_key table<string, {storage: wick.TorchStorage, vector: wick.Tensor}>
---@field forms table<wick.Tensor, table<string, any>> what each storage was turned into, once

---@param file wick.TorchFile
---@param id any
---@return any
local function persistent(file, id)
  local storage = tensors.storage_of(file.source, id)
  if not storage then return id[2].name end
  local known = file.by_key[storage.key]
  if not known then
    local raw, at = file.read(storage)
    local vector =
      elements.decode(file.name, raw, at, storage.dtype, storage.count, file.is_big_endian)
    known = { storage = storage, vector = vector }
    file.by_key[storage.key], file.forms[vector] = known, {}
  elseif storage.size == 0 and known.storage.size == 0 then
    -- PyTorch lets only an empty storage have several dtypes.
    return known.vector:to(storage.dtype)
  elseif known.storage.dtype ~= storage.dtype or known.storage.count ~= storage.count then
    file.source:fail('its storage "%s" has two dtypes or sizes', sources.shown(storage.key))
  end
  local part = id[6] -- before PyTorch 0.4, a storage could be a part of another
  if type(part) ~= "table" or #part ~= 3 then return known.vector end
  return view(file.source, known.vector, part[2], { part[3] }, { 1 })
end

---@param file wick.TorchFile
---@param vector any
---@param dtype any for a storage of plain bytes
---@param flags any
---@return wick.Tensor
local function elements_of(file, vector, dtype, flags)
  local is_negated = type(flags) == "table" and flags.neg
  local forms = file.forms[vector]
  if not core.is_tensor(vector) or (dtype or is_negated) and not forms then
    file.source:fail "a tensor in it has no storage"
  end
  if dtype then
    dtype = tostring(dtype):gsub("^torch%.", "")
    local width = elements.WIDTHS[dtype]
    if not width then file.source:fail("wick has no dtype %s", sources.shown(dtype)) end
    if vector.dtype ~= "uint8" or (forms.dtype or dtype) ~= dtype and vector:numel() > 0 then
      file.source:fail "a storage in it has two dtypes"
    end
    if forms.dtype ~= dtype then
      local count = math.floor(vector:numel() / width)
      forms.typed = elements.decode(file.name, vector, 0, dtype, count, file.is_big_endian)
    end
    forms.dtype, vector = dtype, forms.typed
  end
  if not is_negated then return vector end
  local key = "negated " .. vector.dtype
  forms[key] = forms[key] or sources.attempt(file.source, "a tensor in it", vector.neg, vector)
  return forms[key]
end

---@param file wick.TorchFile
---@param args any[]
---@return wick.Tensor
local function wrapped(file, args)
  if not core.is_tensor(args[1]) then file.source:fail "a parameter in it has no tensor" end
  return args[1]
end

---@type table<any, fun(file: wick.TorchFile, args: any[]): any>
local BUILDERS = {
  ["torch._utils._rebuild_tensor_v2"] = function(file, args)
    return view(file.source, elements_of(file, args[1], nil, args[7]), args[2], args[3], args[4])
  end,
  ["torch._utils._rebuild_tensor_v3"] = function(file, args)
    return view(
      file.source,
      elements_of(file, args[1], args[7], args[8]),
      args[2],
      args[3],
      args[4]
    )
  end,
  ["torch._utils._rebuild_parameter"] = wrapped,
  ["torch._utils._rebuild_parameter_with_state"] = wrapped,
  ["torch._utils._rebuild_device_tensor_from_cpu_tensor"] = wrapped,
  ["torch._utils._rebuild_device_tensor_from_numpy"] = wrapped,
  ["torch.nn.parameter.Parameter"] = wrapped,
  ["torch.Size"] = function(_, args) return type(args[1]) == "table" and args[1] or nil end,
  ["torch.device"] = function(_, args)
    if type(args[1]) ~= "string" then return nil end
    return sources.shown(args[1]) .. (type(args[2]) == "number" and ":" .. args[2] or "")
  end,
}

---@param file wick.TorchFile
---@param name any
---@return (fun(file: wick.TorchFile, args: any[]): any)?
local function builder(file, name)
  local kind = type(name) == "string" and name:match "^torch%._utils%._rebuild_([%w_]+)"
  if kind and not BUILDERS[name] then
    local other = "a kind of tensor that wick lacks: " .. sources.shown(kind)
    file.source:fail("it holds %s", LACKED[kind] or other)
  end
  return BUILDERS[name]
end

--- A subclass of Tensor, or a tensor with attributes.
---@param file wick.TorchFile
---@param args any[]
---@return any
local function from_type(file, args)
  local build = builder(file, args[1])
  if build and type(args[3]) == "table" then return build(file, args[3]) end
end

BUILDERS["torch._utils._rebuild_tensor"] = BUILDERS["torch._utils._rebuild_tensor_v2"]
BUILDERS["torch._tensor._rebuild_from_type_v2"] = from_type
BUILDERS["torch._tensor._rebuild_from_type"] = from_type
BUILDERS["torch.tensor._rebuild_from_type"] = from_type

---@param source wick.Source
---@param name string the function that the user called
---@param read wick.StorageReader
---@param is_big_endian boolean
---@return wick.PythonLibrary
function tensors.library(source, name, read, is_big_endian)
  local file = {
    source = source,
    name = name,
    read = read,
    is_big_endian = is_big_endian,
    by_key = {},
    forms = {},
  }
  return {
    global = function(global)
      local dtype = global:match "^torch%.(%w+)$"
      return elements.WIDTHS[dtype] and dtype or global
    end,
    builder = function(class)
      local build = builder(file, class)
      return build and function(_, args) return build(file, args) end
    end,
    persistent = function(id) return persistent(file, id) end,
  }
end

return tensors
