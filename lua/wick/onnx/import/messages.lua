--- The messages of an ONNX file as tables. The elements of tensors stay in the file.
local messages = {}

local VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
local MOST_FIELDS, MOST_LEVELS, LONGEST_TEXT = 8000000, 112, 64 * 2 ^ 20

---@alias wick.onnx.Message table<string, any>

--- For each message, its fields by number: a name, a kind, and whether it is repeated. A `range` is
--- where some bytes are, and `elements` are runs of those or single numbers. Other fields are skipped.
local SCHEMA = {
  Model = {
    [1] = { "ir_version", "int" },
    [7] = { "graph", "Graph" },
    [8] = { "opsets", "Opset", true },
    [25] = { "functions", "Function", true },
  },
  Opset = { [1] = { "domain", "text" }, [2] = { "version", "int" } },
  Function = {
    [1] = { "name", "text" },
    [4] = { "inputs", "text", true },
    [5] = { "outputs", "text", true },
    [7] = { "nodes", "Node", true },
    [9] = { "opsets", "Opset", true },
    [10] = { "domain", "text" },
    [11] = { "defaults", "Attribute", true },
    [13] = { "overload", "text" },
  },
  Graph = {
    [1] = { "nodes", "Node", true },
    [5] = { "initializers", "Tensor", true },
    [11] = { "inputs", "Value", true },
    [12] = { "outputs", "Value", true },
    [15] = { "sparse", "range" },
  },
  Node = {
    [1] = { "inputs", "text", true },
    [2] = { "outputs", "text", true },
    [3] = { "name", "text" },
    [4] = { "op_type", "text" },
    [5] = { "attributes", "Attribute", true },
    [7] = { "domain", "text" },
    [8] = { "overload", "text" },
  },
  Attribute = {
    [1] = { "name", "text" },
    [2] = { "float", "float" },
    [3] = { "int", "int" },
    [4] = { "string", "text" },
    [5] = { "tensor", "Tensor" },
    [6] = { "graph", "Graph" },
    [7] = { "floats", "float", true },
    [8] = { "ints", "int", true },
    [9] = { "strings", "text", true },
    [20] = { "type", "int" },
    [21] = { "reference", "text" },
  },
  Tensor = {
    [1] = { "dims", "int", true },
    [2] = { "type", "int" },
    [4] = { "floats", "elements", true, wire = FIXED32 },
    [5] = { "int32s", "elements", true, wire = VARINT },
    [7] = { "int64s", "elements", true, wire = VARINT },
    [8] = { "name", "text" },
    [9] = { "raw", "range" },
    [10] = { "doubles", "elements", true, wire = FIXED64 },
    [13] = { "external", "Entry", true },
    [14] = { "location", "int" },
  },
  Entry = { [1] = { "key", "text" }, [2] = { "value", "text" } },
  Value = { [1] = { "name", "text" }, [2] = { "type", "Type" } },
  Type = { [1] = { "tensor", "TensorType" }, [9] = { "optional", "Optional" } },
  Optional = { [1] = { "type", "Type" } },
  TensorType = { [1] = { "type", "int" }, [2] = { "shape", "Shape" } },
  Shape = { [1] = { "dims", "Dim", true } },
  Dim = { [1] = { "size", "int" }, [2] = { "name", "text" } },
}

local WIRES = { int = VARINT, float = FIXED32 }

-- An absent list reads as this one, and absent text as "".
local EMPTY = {}
local METATABLES = {}
for kind, fields in pairs(SCHEMA) do
  local defaults = {}
  for _, field in pairs(fields) do
    defaults[field[1]] = field[3] and EMPTY or (field[2] == "text" and "" or nil)
  end
  METATABLES[kind] = { __index = defaults }
end

---@class wick.onnx.Decoder
---@field source wick.Source
---@field fields_left integer

---@param decoder wick.onnx.Decoder
---@param count number
local function spend(decoder, count)
  decoder.fields_left = decoder.fields_left - count
  if decoder.fields_left >= 0 then return end
  decoder.source:fail("it has more fields than the limit of %d", MOST_FIELDS)
end

---@param decoder wick.onnx.Decoder
---@param list any[]
---@param kind string
---@param at integer
---@param stop integer
local function add_packed(decoder, list, kind, at, stop)
  local source = decoder.source
  spend(decoder, kind == "int" and stop - at or (stop - at) / 4)
  local packed = kind == "int" and source:varints(at, stop)
    or source:tensor(at, "float32", { (stop - at) / 4 })
  for _, number in ipairs(packed:totable()) do
    list[#list + 1] = number
  end
end

---@param decoder wick.onnx.Decoder
---@param kind string
---@param at integer
---@param stop integer
---@param level integer
---@return wick.onnx.Message
local function decode(decoder, kind, at, stop, level)
  local source, fields, message = decoder.source, SCHEMA[kind], {}
  if level > MOST_LEVELS then
    source:fail("it is nested deeper than the limit of %d messages", MOST_LEVELS)
  end
  while at < stop do
    local number, wire, value, after = source:field(at, stop)
    spend(decoder, 1)
    local field = fields[number]
    if field then
      local name, holds, item = field[1], field[2], nil
      local list = field[3] and (message[name] or {})
      local wanted = field.wire or WIRES[holds] or DELIMITED
      if wire ~= wanted and not (list and wire == DELIMITED) then
        source:fail("it is damaged: the field at byte %d cannot be a %s's %s", at, kind, name)
      end
      if holds == "text" then
        if after - value > LONGEST_TEXT then source:fail("a text is over the limit of 64 MiB") end
        item = source:read(value, after - value)
      elseif SCHEMA[holds] then
        item = decode(decoder, holds, value, after, level + 1)
      elseif wire == VARINT then
        item = value
      elseif holds == "range" or holds == "elements" then
        item = { value, after }
      elseif wire == FIXED32 then
        item = source:number(value, "<f4")
      else
        add_packed(decoder, list, holds, value, after)
      end
      if list then list[#list + 1] = item end
      message[name] = list or item
    end
    at = after
  end
  return setmetatable(message, METATABLES[kind])
end

--- Reads a whole source as one message.
---@param source wick.Source
---@param kind "Model"|"Tensor"
---@return wick.onnx.Message
function messages.decode(source, kind)
  return decode({ source = source, fields_left = MOST_FIELDS }, kind, 0, source:size(), 1)
end

return messages
