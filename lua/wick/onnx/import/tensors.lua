--- The elements of an ONNX tensor, from the model's file or from one beside it.
local core = require "wick.core"
local sources = require "wick.io.source"

local ops, shown = core.functions, sources.shown

local tensors = {}

-- By ONNX's number for the type: our dtype, its width, and the field for elements that are not raw.
local TYPES = {
  [1] = { "float32", 4, "floats" },
  [2] = { "uint8", 1, "int32s" },
  [3] = { "int8", 1, "int32s" },
  [5] = { "int16", 2, "int32s" },
  [6] = { "int32", 4, "int32s" },
  [7] = { "int64", 8, "int64s" },
  [9] = { "bool", 1, "int32s" },
  [10] = { "float16", 2, "int32s" },
  [11] = { "float64", 8, "doubles" },
  [16] = { "bfloat16", 2, "int32s" },
}

local ABSENT_TYPES = {
  [4] = "uint16",
  [8] = "string",
  [12] = "uint32",
  [13] = "uint64",
  [14] = "complex64",
  [15] = "complex128",
  [17] = "float8e4m3fn",
  [18] = "float8e4m3fnuz",
  [19] = "float8e5m2",
  [20] = "float8e5m2fnuz",
  [21] = "uint4",
  [22] = "int4",
  [23] = "float4e2m1",
  [24] = "float8e8m0",
  [25] = "uint2",
  [26] = "int2",
}

--- The dtype for ONNX's number, or nil and why there is none.
---@param number integer?
---@return string?, string?
function tensors.dtype(number)
  if TYPES[number or 0] then return TYPES[number][1] end
  return nil, "wick has no dtype " .. (ABSENT_TYPES[number or 0] or tostring(number or 0))
end

--- Reads the tensors of one model.
---@class wick.onnx.Store
---@field source wick.Source
---@field request wick.LoadRequest
---@field taken table<string, number> bytes so far, by external file
---@field shared table<string, wick.Tensor> by where they lie in an external file
local Store = {}
Store.__index = Store

---@param source wick.Source
---@param request wick.LoadRequest
---@return wick.onnx.Store
function tensors.store(source, request)
  return setmetatable({ source = source, request = request, taken = {}, shared = {} }, Store)
end

---@param ok any
---@param proto wick.onnx.Message
---@param format string
---@param ... any
function Store:expect(ok, proto, format, ...)
  if not ok then self.source:fail('tensor "%s": %s', shown(proto.name), format:format(...)) end
end

---@param path string
---@return string
local function folder_of(path) return path:match "^.*/" or "./" end

--- A link may lead to the folder that the model's own link leads to, as in a hub's cache.
---@param proto wick.onnx.Message
---@param location string
---@return string
function Store:find_file(proto, location)
  local model = self.request.path
  self:expect(model, proto, "its data is in another file, so load the model from its path")
  ---@cast model string
  local outside = 'its data must be inside the model\'s folder, unlike "%s"'
  local climbs = ("/" .. location .. "/"):find "/%.%./" or location:find "^/"
  self:expect(not climbs and not location:find("\0", 1, true), proto, outside, shown(location))
  local path = core.real_path(folder_of(model) .. location)
  self:expect(path, proto, 'its data is in "%s", which is not beside the model', shown(location))
  for _, home in ipairs { folder_of(model), folder_of(core.real_path(model) or model) } do
    local prefix = (core.real_path(home) or home):gsub("/?$", "/", 1)
    if path:sub(1, #prefix) == prefix then return path end
  end
  self:expect(false, proto, outside, shown(location))
  return path
end

---@param proto wick.onnx.Message
---@param dtype string
---@param bytes number
---@return wick.Tensor
function Store:read_external(proto, dtype, bytes)
  local given = {}
  for _, entry in ipairs(proto.external) do
    given[entry.key] = entry.value
  end
  self:expect(given.location, proto, "its external data has no location")
  local offset = (given.offset or "0"):find "^%d+$" and tonumber(given.offset or "0")
  self:expect(offset, proto, 'its offset "%s" is not a number', shown(given.offset))
  local fits = tonumber(given.length or bytes) == bytes
  self:expect(fits, proto, "it needs %.0f bytes, and has %s", bytes, shown(given.length))
  local path = self:find_file(proto, given.location)
  local key = table.concat({ path, offset, dtype, table.concat(proto.dims, " ") }, "\0")
  self.shared[key] = self.shared[key]
    or sources.read(self.request.name, path, nil, function(file)
      self.taken[path] = (self.taken[path] or 0) + bytes
      if offset + bytes <= file:size() and self.taken[path] > file:size() then
        file:fail "its tensors overlap, and need more bytes than it has"
      end
      return file:tensor(offset --[[@as integer]], dtype, proto.dims)
    end)
  return self.shared[key]
end

--- The elements of a field that holds them packed, one by one, or both.
---@param runs (integer|integer[])[]
---@param dtype string
---@param width integer
---@param is_fixed boolean
---@return wick.Tensor
function Store:read_runs(runs, dtype, width, is_fixed)
  local source, parts, singles = self.source, {}, {}
  for i, run in ipairs(runs) do
    if type(run) == "number" then
      singles[#singles + 1] = run
      if type(runs[i + 1]) ~= "number" then
        parts[#parts + 1], singles = core.from_table(singles, "int64"), {}
      end
    elseif is_fixed then
      parts[#parts + 1] = source:tensor(run[1], dtype, { (run[2] - run[1]) / width })
    else
      parts[#parts + 1] = source:varints(run[1], run[2])
    end
  end
  if #parts == 0 then return ops.empty({ 0 }, { dtype = dtype }) end
  local all = #parts == 1 and parts[1] or ops.cat(parts)
  if is_fixed or not dtype:find "float" then return all:to(dtype) end
  return core.from_bytes(all:to("int16"):tobytes(), dtype) -- the bits of 16-bit floats
end

--- Call it outside any trace.
---@param proto wick.onnx.Message
---@return wick.Tensor
function Store:read(proto)
  local dtype, problem = tensors.dtype(proto.type)
  self:expect(dtype, proto, "%s", problem)
  ---@cast dtype string
  self:expect(#proto.dims <= 8, proto, "it has %d dims; the limit is 8", #proto.dims)
  local count, width, field = 1.0, TYPES[proto.type][2], TYPES[proto.type][3]
  for _, size in ipairs(proto.dims) do
    self:expect(size >= 0, proto, "it has a negative size")
    count = count * size
  end
  if proto.location == 1 then return self:read_external(proto, dtype, count * width) end
  local mismatch = "its shape needs %.0f %s, and it has %.0f"
  if proto.raw then
    local bytes = proto.raw[2] - proto.raw[1]
    self:expect(bytes == count * width, proto, mismatch, count * width, "bytes", bytes)
    return self.source:tensor(proto.raw[1], dtype, proto.dims)
  end
  local all = self:read_runs(proto[field], dtype, width, field == "floats" or field == "doubles")
  self:expect(all:numel() == count, proto, mismatch, count, "elements", all:numel())
  return all:view(proto.dims):detach()
end

return tensors
