--- Sequences and optionals. A sequence is a Lua list for as long as its length is known.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"
local sequences = require "wick.onnx.import.sequences"
local values = require "wick.onnx.import.values"

local ops = core.functions
local unpack = table.unpack or unpack

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

---@param node wick.onnx.Node
---@param i? integer
---@return any
local function sequence_of(node, i)
  local value = node:value(i or 1)
  node:expect(values.is_sequence(value), "input %d must be a sequence", i or 1)
  return value
end

---@param node wick.onnx.Node
---@return wick.Tensor[] a copy
local function list_of(node)
  local list, copy = sequence_of(node), {}
  node:expect(
    not sequences.is_array(list),
    "the sequence's length must be known before the model runs"
  )
  for i, item in ipairs(list) do
    copy[i] = item
  end
  return copy
end

--- Calls `fn` with the position in an input, from 1 to `count`, or with each that a run may feed.
---@param node wick.onnx.Node
---@param i integer
---@param length integer from which negative ones count back
---@param count integer
---@param fn fun(position: integer): any
---@return any
local function at_position(node, i, length, count, fn)
  local position = scalar.from_front(node:integers(i) and node:number(i), length) + 1
  if scalar.known(position) then
    node:expect(position >= 1 and position <= count, "the position is outside the sequence")
    return fn(position)
  end
  node:expect(count <= values.FEW, "the sequence is too long for a position that is not a constant")
  local branches = {}
  for j = 1, count do
    branches[j] = function() return fn(j) end
  end
  return require("wick.static.flow").switch(ops.full({}, position, { dtype = "int64" }), branches)
end

function onnx.SequenceEmpty(node)
  node:dtype("dtype", "float32")
  return {}
end

function onnx.SequenceConstruct(node) return node:tensors() end

function onnx.SequenceLength(node)
  local sequence = sequence_of(node)
  return sequences.is_array(sequence) and sequence:length()
    or values.constant({ #sequence }, {}, "int64")
end

function onnx.SequenceAt(node)
  local sequence = sequence_of(node)
  if sequences.is_array(sequence) then return sequence:read(node:positions(2)) end
  return at_position(
    node,
    2,
    #sequence,
    #sequence,
    function(position) return sequence[position] end
  )
end

function onnx.SequenceInsert(node)
  local sequence, item = sequence_of(node), node:tensor(2)
  if sequences.is_array(sequence) and not node:has(3) then return sequence:append(item) end
  local function insert(position)
    local list = list_of(node)
    table.insert(list, position, item)
    return list
  end
  local length = #list_of(node)
  return node:has(3) and at_position(node, 3, length, length + 1, insert) or insert(length + 1)
end

function onnx.SequenceErase(node)
  local function erase(position)
    local list = list_of(node)
    table.remove(list, position)
    return list
  end
  local length = #list_of(node)
  node:expect(length > 0, "the sequence is empty")
  return node:has(2) and at_position(node, 2, length, length, erase) or erase(length)
end

function onnx.ConcatFromSequence(node)
  local sequence, axis, stacks = sequence_of(node), node:int "axis", node:flag "new_axis"
  local dim = axis < 0 and axis or axis + 1
  if not sequences.is_array(sequence) then
    return (stacks and ops.stack or ops.cat)(sequence, dim)
  end
  return stacks and sequence:stack(dim) or sequence:concat(dim)
end

function onnx.SplitToSequence(node)
  local x, keepdim = node:tensor(1), node:flag("keepdims", true)
  local dim = node:dim(node:int("axis", 0), x.ndim)
  if node:has(2) and #node:operand(2).shape > 0 then
    return x:split_with_sizes(node:integers(2), dim)
  end
  local length, size = node:number(2, 1), x:size(dim)
  node:expect(scalar.known(length, size), "the number of parts must be known before the model runs")
  node:expect(length > 0 and size / length <= 4096, "it cannot make over 4096 parts")
  return (keepdim or node:has(2)) and x:split(length, dim) or x:unbind(dim)
end

function onnx.SequenceMap(node)
  local results = {}
  for i = 1, node.output_count do
    results[i] = {}
  end
  for position = 1, #list_of(node) do
    local inputs = {}
    for i = 1, node.input_count do
      inputs[i] = node:value(i)
      if values.is_sequence(inputs[i]) then inputs[i] = inputs[i][position] end
      node:expect(inputs[i], "its sequences differ in length")
    end
    local outputs = node:run("body", inputs)
    node:expect(#outputs == #results, "its body gives %d outputs", #outputs)
    for i, output in ipairs(outputs) do
      results[i][position] = values.concrete(output)
    end
  end
  node:ignore "body"
  return unpack(results)
end

function onnx.Optional(node)
  node:ignore "type"
  return node.inputs[1] or values.NONE
end

function onnx.OptionalHasElement(node) return values.constant({ node:has(1) }, {}, "bool") end

function onnx.OptionalGetElement(node)
  node:expect(node:value(1) ~= values.NONE, "the optional holds nothing")
  return node:value(1)
end

return onnx
