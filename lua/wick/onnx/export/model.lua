--- Turns a built graph into the pieces of an ONNX file.
local builder = require "wick.onnx.export.builder"
local core = require "wick.core"
local protobuf = require "wick.onnx.export.protobuf"

local message = protobuf.message

local model = {}

--- The first IR version that has each opset.
model.IR_VERSIONS = {
  [14] = 7,
  [15] = 8,
  [16] = 8,
  [17] = 8,
  [18] = 8,
  [19] = 9,
  [20] = 9,
  [21] = 10,
  [22] = 10,
  [23] = 11,
}

local SMALLEST_EXTERNAL, PAGE, LINE = 1024, 4096, 64

---@param attributes table<string, any>
---@return string[]
local function sorted_names(attributes)
  local names = {}
  for name in pairs(attributes) do
    names[#names + 1] = name
  end
  table.sort(names, require("wick.nn.tree").comes_before)
  return names
end

---@param graph wick.export.Graph
---@param needed table<wick.export.Wire, boolean>
---@param problems table[] gets those that are needed, the last first
local function prune(graph, needed, problems)
  local kept = {}
  for _, output in ipairs(graph.outputs) do
    needed[output.wire] = true
  end
  for i = #graph.nodes, 1, -1 do
    local node, is_needed = graph.nodes[i], false
    for _, wire in ipairs(node.outputs) do
      is_needed = is_needed or needed[wire]
    end
    if is_needed then
      kept[#kept + 1], problems[#problems + 1] = node, node.problem
      for _, wire in ipairs(node.inputs) do
        if wire then needed[wire] = true end
      end
      for _, name in ipairs(sorted_names(node.attributes)) do
        local value = node.attributes[name]
        if type(value) == "table" and value.nodes then prune(value, needed, problems) end
      end
    end
  end
  graph.nodes = {}
  for i = #kept, 1, -1 do
    table.insert(graph.nodes, kept[i])
  end
end

--- Drops the nodes that no output needs, and gives the problems of the rest, the last first.
---@param graph wick.export.Graph
---@return table[]
function model.prune(graph)
  local problems = {}
  prune(graph, {}, problems)
  return problems
end

---@class wick.export.Writer
---@field names table<wick.export.Wire, string>
---@field taken table<string, boolean>
---@field counts table<string, integer>
---@field initializers wick.export.Wire[]
---@field location string? of external data
---@field data wick.export.Message its pieces
local Writer = {}

---@param stem string
---@return string
function Writer:fresh_name(stem)
  local name
  repeat
    self.counts[stem] = (self.counts[stem] or 0) + 1
    name = stem .. "_" .. self.counts[stem]
  until not self.taken[name]
  return name
end

--- A weight keeps its name unless that is taken.
---@param wire wick.export.Wire
---@return string
function Writer:name(wire)
  if self.names[wire] then return self.names[wire] end
  local name = wire.name
  if not name or name == "" or self.taken[name] or not core.is_utf8(name) then
    name = self:fresh_name(wire.node and wire.node.type or wire.data and "constant" or "argument")
  end
  self.names[wire], self.taken[name] = name, true
  self.initializers[#self.initializers + 1] = wire.data and wire or nil
  return name
end

---@param x wick.export.Operand
---@return wick.export.Message
function Writer:value_info(x)
  local shape = message()
  for _, size in ipairs(x.shape) do
    local dim = message()
    if type(size) == "number" then dim:integer(1, size) end
    if type(size) == "string" and size ~= "?" then dim:bytes(2, size) end
    shape:message(1, dim)
  end
  local tensor_type = message():integer(1, builder.ELEMENT_TYPES[x.dtype]):message(2, shape)
  return message():bytes(1, self:name(x.wire)):message(2, message():message(1, tensor_type))
end

--- Adds bytes to the external data, aligned so that a reader can map them.
---@param data wick.Tensor
---@return string[][] entries
function Writer:set_aside(data)
  local pieces, size = self.data, protobuf.size_of(data)
  local gap = -pieces.size % (size >= 16 * PAGE and PAGE or LINE)
  local offset = pieces.size + gap
  pieces[#pieces + 1], pieces[#pieces + 2], pieces.size = ("\0"):rep(gap), data, offset + size
  return {
    { "location", self.location },
    { "offset", ("%d"):format(offset) },
    { "length", ("%d"):format(size) },
  }
end

---@param wire wick.export.Wire
---@return wick.export.Message
function Writer:initializer(wire)
  local tensor, data = message(), wire.data:contiguous()
  for _, size in ipairs(data.shape) do
    tensor:integer(1, size)
  end
  tensor:integer(2, builder.ELEMENT_TYPES[data.dtype]):bytes(8, self.names[wire])
  if not self.location or protobuf.size_of(data) < SMALLEST_EXTERNAL then
    return tensor:bytes(9, data)
  end
  for _, entry in ipairs(self:set_aside(data)) do
    tensor:message(13, message():bytes(1, entry[1]):bytes(2, entry[2]))
  end
  return tensor:integer(14, 1)
end

---@param name string
---@param value any
---@return wick.export.Message
function Writer:attribute(name, value)
  local attribute = message():bytes(1, name)
  if type(value) == "boolean" then value = value and 1 or 0 end
  if type(value) == "number" then return attribute:integer(3, value):integer(20, 2) end
  if type(value) == "string" then return attribute:bytes(4, value):integer(20, 3) end
  if value.float then return attribute:float(2, value.float):integer(20, 1) end
  if value.nodes then return attribute:message(6, self:graph(value)):integer(20, 5) end
  local has_strings = type(value[1]) == "string"
  for _, item in ipairs(value) do
    attribute[has_strings and "bytes" or "integer"](attribute, has_strings and 9 or 8, item)
  end
  return attribute:integer(20, has_strings and 8 or 7)
end

---@param node wick.export.Node
---@return wick.export.Message
function Writer:node(node)
  local written = message()
  for _, wire in ipairs(node.inputs) do
    written:bytes(1, wire and self:name(wire) or "")
  end
  for _, wire in ipairs(node.outputs) do
    written:bytes(2, self:name(wire))
  end
  written:bytes(3, self:name(node.outputs[1])):bytes(4, node.type)
  for _, name in ipairs(sorted_names(node.attributes)) do
    written:message(5, self:attribute(name, node.attributes[name]))
  end
  return written
end

--- All initializers are in the main graph, which the others can see into.
---@param graph wick.export.Graph
---@return wick.export.Message
function Writer:graph(graph)
  local written = message()
  for _, node in ipairs(graph.nodes) do
    written:message(1, self:node(node))
  end
  written:bytes(2, graph.outer and self:fresh_name "block" or "main")
  for _, wire in ipairs(graph.outer and {} or self.initializers) do
    written:message(5, self:initializer(wire))
  end
  for _, input in ipairs(graph.inputs) do
    written:message(11, self:value_info(input))
  end
  for _, output in ipairs(graph.outputs) do
    written:message(12, self:value_info(output))
  end
  return written
end

--- The pieces of the model, and those of the file `location`, if large tensors are to go there.
---@param graph wick.export.Graph
---@param opset integer
---@param location string?
---@return wick.export.Message model, wick.export.Message data
function model.serialise(graph, opset, location)
  local writer = {
    names = {},
    taken = {},
    counts = {},
    initializers = {},
    location = location,
    data = message(),
  }
  setmetatable(writer, { __index = Writer })
  for _, ports in ipairs { graph.inputs, graph.outputs } do
    for _, port in ipairs(ports) do
      writer:name(port.wire)
    end
  end
  local written = message():integer(1, model.IR_VERSIONS[opset]):bytes(2, "wick")
  written:message(7, writer:graph(graph)):message(8, message():bytes(1, ""):integer(2, opset))
  return written, writer.data
end

return model
