--- Builds ONNX graphs. `b.op.Gather(x, 0, {axis = 1})` adds a node, and so does arithmetic.
local arguments = require "wick.arguments"
local core = require "wick.core"

local unpack = table.unpack or unpack

local builder = {}

--- A value in the ONNX graph: an input, an initializer with `data`, or a result of `node`.
---@class wick.export.Wire
---@field id integer
---@field dtype string
---@field name string?
---@field data wick.Tensor?
---@field node wick.export.Node?
---@field [string] any what one row leaves for another

--- A node without a `type` stands for what could not be exported; that matters if it is needed.
---@class wick.export.Node
---@field type string?
---@field problem {op: string, place: string, cause: string?}?
---@field inputs (wick.export.Wire|false)[]
---@field outputs wick.export.Wire[]
---@field attributes table<string, any>
---@field graph wick.export.Graph

---@class wick.export.Graph
---@field nodes wick.export.Node[]
---@field inputs wick.export.Operand[]
---@field outputs wick.export.Operand[]
---@field outer wick.export.Graph?
---@field known table<string, wick.export.Operand[]> the results of its nodes, by what they compute

--- A wire, or a `number` that gets one when it is used, with what wick knows of it.
---@class wick.export.Operand
---@field b wick.export.Builder
---@field dtype string
---@field shape (integer|string)[]? absent within a row
---@field wire wick.export.Wire?
---@field number any
---@field is_number boolean? it yields in promotion
---@field [string] any
---@operator add: wick.export.Operand
---@operator sub: wick.export.Operand
---@operator mul: wick.export.Operand
---@operator div: wick.export.Operand
---@operator unm: wick.export.Operand
local Operand = {}

---@class wick.export.Builder
---@field opset integer
---@field graph wick.export.Graph the one that gets new nodes
---@field op table<string, fun(...: any): any, any>
---@field origin {op: string, place: string} the program's node in hand
---@field free table<string, {[1]: wick.export.Operand, [2]: integer}> an input and axis for each
---@field constants table<string, wick.export.Wire>
---@field count integer of wires
local Builder = {}
Builder.__index = Builder

builder.ELEMENT_TYPES = {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  bool = 9,
  float16 = 10,
  float64 = 11,
  bfloat16 = 16,
}

local RESULT_TYPES = {}
for name in
  ("And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor"):gmatch "%S+"
do
  RESULT_TYPES[name] = "bool"
end
for name in ("ArgMax ArgMin NonZero Shape Size"):gmatch "%S+" do
  RESULT_TYPES[name] = "int64"
end

function Operand.__add(x, y) return (type(x) == "table" and x or y).b.op.Add(x, y) end
function Operand.__sub(x, y) return (type(x) == "table" and x or y).b.op.Sub(x, y) end
function Operand.__mul(x, y) return (type(x) == "table" and x or y).b.op.Mul(x, y) end
function Operand.__div(x, y) return (type(x) == "table" and x or y).b.op.Div(x, y) end
function Operand.__unm(x) return x.b.op.Neg(x) end

---@param value any
---@return boolean
local function is_operand(value) return getmetatable(value) == Operand end
builder.is_operand = is_operand

---@param dtype string
---@return boolean
function builder.is_float(dtype) return dtype:find "float" ~= nil end

--- Ends a row. `cause` completes "the op cannot be exported ...".
---@param cause string?
---@return any never
function builder.refuse(cause) error({ cause = cause }, 0) end

---@param fields table
---@return wick.export.Operand
function Builder:operand(fields)
  fields.b = self
  return setmetatable(fields, Operand)
end

--- An operand on a new wire, which has these fields.
---@param wire table
---@param shape (integer|string)[]?
---@return wick.export.Operand
function Builder:source(wire, shape)
  self.count = self.count + 1
  wire.id = self.count
  return self:operand { wire = wire, dtype = wire.dtype, shape = shape }
end

---@param tensor wick.Tensor
---@return wick.export.Operand
function Builder:constant(tensor)
  local key = core.describe(tensor) .. tensor:tobytes()
  self.constants[key] = self.constants[key]
    or self:source({ dtype = tensor.dtype, data = tensor }).wire
  return self:operand { wire = self.constants[key], dtype = tensor.dtype, shape = tensor.shape }
end

---@param number any a number or a boolean
---@return string
function builder.dtype_of_number(number)
  return type(number) == "boolean" and "bool"
    or arguments.is_integer(number) and "int64"
    or "float64"
end

---@param x wick.export.Operand
---@return wick.Tensor?
function Builder.data_of(_, x)
  if x.number == nil then return x.wire.data end
  return core.from_table(x.number, builder.dtype_of_number(x.number)):to(x.dtype)
end

---@param x wick.export.Operand
---@return wick.export.Wire
function Builder:wire_of(x) return assert(x.wire or self:constant(assert(self:data_of(x))).wire) end

---@param x any an operand, a number or a boolean
---@param dtype string
---@return wick.export.Operand
function Builder:cast(x, dtype)
  if not is_operand(x) then return self:operand { number = x, dtype = dtype, shape = {} } end
  if x.dtype == dtype then return x end
  if x.number ~= nil then
    return self:cast(x.is_number and x.number or assert(self:data_of(x)):item(), dtype)
  end
  local cast = self:node("Cast", { x }, { to = builder.ELEMENT_TYPES[dtype] }, { dtype })
  return self:operand { wire = cast.wire, dtype = dtype, shape = x.shape }
end

--- An int64 vector of numbers and 0-d operands.
---@param items any[]
---@return wick.export.Operand
function Builder:integers(items)
  local parts, is_fixed = {}, true
  for i, item in ipairs(items) do
    parts[i] = is_operand(item) and self.op.Unsqueeze(item, { 0 }) or { item }
    is_fixed = is_fixed and not is_operand(item)
  end
  if is_fixed then return self:constant(core.from_table(items, "int64")) end
  return #parts == 1 and parts[1] or self:node("Concat", parts, { axis = 0 }, { "int64" })
end

---@param value any
---@return string
local function key_of(value)
  if type(value) == "number" then return ("%.17g"):format(value) end
  if type(value) ~= "table" or value.nodes then return tostring(value) end
  local parts = {}
  for name, item in pairs(value) do
    parts[#parts + 1] = name .. "=" .. key_of(item)
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

--- Adds a node with no thought of whether the graph has its like.
---@param node table its `type` or `problem`, `inputs` and `attributes`
---@param dtypes string[]
---@return wick.export.Operand[]
function Builder:append(node, dtypes)
  local results = {}
  node.outputs, node.graph = {}, self.graph
  for i, dtype in ipairs(dtypes) do
    results[i] = self:source { dtype = dtype, node = node }
    node.outputs[i] = results[i].wire
  end
  table.insert(self.graph.nodes, node)
  return results
end

--- Adds a node. Among the inputs, a number takes the dtype of the operands, a list is an int64
--- vector, and `false` is one left out. Attributes that are floats go in `{float = x}`.
---@param kind string
---@param inputs any[]
---@param attributes table<string, any>?
---@param dtypes string[]? of the results, if there is not one like the operands
---@return wick.export.Operand ...
function Builder:node(kind, inputs, attributes, dtypes)
  local dtype, wires, ids = nil, {}, {}
  for i = kind == "Where" and 2 or 1, #inputs do
    dtype = dtype or is_operand(inputs[i]) and inputs[i].dtype or nil
  end
  for i, input in ipairs(inputs) do
    if type(input) == "number" then input = self:cast(input, dtype or "int64") end
    if input and not is_operand(input) then input = self:integers(input) end
    wires[i] = input and self:wire_of(input)
    ids[i] = input and wires[i].id or 0
  end
  local key, graph = kind .. table.concat(ids, " ") .. key_of(attributes), self.graph
  while graph.outer and not graph.known[key] do
    graph = graph.outer --[[@as wick.export.Graph]]
  end
  if graph.known[key] and not kind:find "^Random" then return unpack(graph.known[key]) end
  local node = { type = kind, inputs = wires, attributes = attributes or {} }
  self.graph.known[key] = self:append(node, dtypes or { RESULT_TYPES[kind] or dtype or "int64" })
  return unpack(self.graph.known[key])
end

--- A value that cannot be exported, which is an error if an output needs it.
---@param dtype string
---@param cause string?
---@param inputs wick.export.Wire[]? whose own faults are then named too
---@return wick.export.Operand
function Builder:missing(dtype, cause, inputs)
  local problem = { op = self.origin.op, place = self.origin.place, cause = cause }
  return self:append({ problem = problem, inputs = inputs or {}, attributes = {} }, { dtype })[1]
end

---@param opset integer
function Builder:need_opset(opset)
  if self.opset < opset then builder.refuse("before opset " .. opset) end
end

--- The graph of a branch or a loop. `fill` gets its inputs, and gives its outputs.
---@param inputs {dtype: string, shape: (integer|string)[]}[]
---@param fill fun(inputs: wick.export.Operand[]): wick.export.Operand[]
---@return wick.export.Graph
function Builder:subgraph(inputs, fill)
  local graph = { nodes = {}, inputs = {}, outputs = {}, known = {}, outer = self.graph }
  for i, input in ipairs(inputs) do
    graph.inputs[i] = self:source({ dtype = input.dtype }, input.shape)
  end
  self.graph = graph
  for i, output in ipairs(fill(graph.inputs)) do
    graph.outputs[i] = self:as_output(output)
  end
  self.graph = graph.outer
  return graph
end

--- The same value on a wire that the present graph makes, and that no other output has.
---@param x wick.export.Operand
---@return wick.export.Operand
function Builder:as_output(x)
  local wire = self:wire_of(x)
  if wire.is_output or not wire.node or wire.node.graph ~= self.graph then
    wire =
      self:append({ type = "Identity", inputs = { wire }, attributes = {} }, { x.dtype })[1].wire
  end
  wire.is_output = true
  return self:operand { wire = wire, dtype = x.dtype, shape = x.shape }
end

--- A number where it is fixed, and otherwise a 0-d operand.
---@param x wick.export.Operand
---@param axis integer from 0
---@return any
function Builder:size(x, axis)
  local size = x.shape and x.shape[axis + 1]
  if type(size) == "number" then return size end
  if x.wire.sizes then return x.wire.sizes[axis + 1] end
  if self.free[size] then
    x, axis = unpack(self.free[size])
  end
  return self.op.Gather(self.op.Shape(x), axis, { axis = 0 })
end

---@param x wick.export.Operand
---@return any[]
function Builder:sizes(x)
  local sizes = {}
  for i = 1, #x.shape do
    sizes[i] = self:size(x, i - 1)
  end
  return sizes
end

---@param opset integer
---@return wick.export.Builder
function builder.new(opset)
  local self = setmetatable({ opset = opset, count = 0, constants = {}, free = {} }, Builder)
  self.graph = { nodes = {}, inputs = {}, outputs = {}, known = {} }
  local function adder(_, kind)
    return function(...)
      local inputs = { ... }
      local attributes = arguments.is_options(inputs[#inputs]) and table.remove(inputs) or nil
      return self:node(kind, inputs, attributes)
    end
  end
  self.op = setmetatable({}, { __index = adder })
  return self
end

return builder
