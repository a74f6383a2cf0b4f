--- The formats that `wick.load` knows by their content, besides safetensors.
local sources = require "wick.io.source"

---@class wick.Format
---@field start string a pattern for the first 64 bytes
---@field module string has `load(source, request)`, and perhaps `recognises(source)` for a closer look

---@class wick.LoadRequest
---@field name string the function that the user called
---@field path string? absent for a string
---@field options table? as the user gave them, less `mmap`
---@field mmap boolean? a reader that can may map the file

---@type wick.Format[]
local FORMATS = {
  { start = "^\8[\1-\63][\18\26\34\40\50\58\66\114]", module = "wick.onnx.import" },
  { start = "^\18\1%z%z%z%z%z%z%z%z%z%z%z%z%z%z", module = "wick.io.mxnet" },
  { start = "^[\3\4]%z%z%z\1%z%z%z", module = "wick.io.torch7" },
  { start = "^\239?\187?\191?[34]\r?\n1\r?\n%d+\r?\n", module = "wick.io.torch7" },
  { start = "^\137PNG", module = "wick.image.decoding" },
  { start = "^\255\216\255", module = "wick.image.decoding" },
  { start = "^[\239\187\191%s]*{", module = "wick.io.shards" },
  { start = "^\147NUMPY", module = "wick.io.npy" },
  { start = "^PK[\3\5][\4\6]", module = "wick.io.npz" },
  { start = "^\128[\2-\5]", module = "wick.io.torch" },
}

local formats = {}

local START_SIZE = 64

-- The length of its header may look like the start of any other format.
local SAFETENSORS = "^....%z%z%z%z{"

---@param source wick.Source
---@param request wick.LoadRequest
---@return boolean is_known, any value
local function load(source, request)
  local start = source:read(0, math.min(source:size(), START_SIZE))
  if start:find(SAFETENSORS) then return false end
  for _, format in ipairs(FORMATS) do
    local reader = start:find(format.start) and require(format.module)
    if reader and (not reader.recognises or reader.recognises(source)) then
      return true, reader.load(source, request)
    end
  end
  return false
end

--- Reads a file or a string if it has one of these formats.
---@param request wick.LoadRequest
---@param bytes string?
---@return boolean is_known, any value
function formats.load(request, bytes)
  return sources.read(request.name, request.path, bytes, load, request)
end

return formats
