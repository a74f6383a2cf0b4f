--- Branches and loops.
local core = require "wick.core"
local flow = require "wick.static.flow"
local loops = require "wick.static.loops"
local scalar = require "wick.onnx.import.scalar"
local sequences = require "wick.onnx.import.sequences"
local values = require "wick.onnx.import.values"

local unpack = table.unpack or unpack

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

local MOST_VALUES, MOST_TURNS = 4096, math.floor(2 ^ 59)

--- The outputs of a graph attribute, with sizes made tensors.
---@param node wick.onnx.Node
---@param name string
---@param inputs any[]
---@param count integer how many it must give
---@return any[]
local function outputs_of(node, name, inputs, count)
  local outputs = node:run(name, inputs)
  node:expect(#outputs == count, "%s gives %d outputs, and must give %d", name, #outputs, count)
  node:expect(count <= MOST_VALUES, "it has over %d outputs", MOST_VALUES)
  for i, output in ipairs(outputs) do
    outputs[i] = values.concrete(output)
  end
  return outputs
end

function onnx.If(node)
  node:ignore("then_branch", "else_branch")
  node:expect(node:operand(1).dtype == "bool", "the condition must be bool")
  if node:constant(1) then
    local holds = (values.items(node:tensor(1)) or {})[1]
    node:expect(node:tensor(1):numel() == 1, "the condition must have one element")
    local outputs = node:run(holds and "then_branch" or "else_branch", {})
    return unpack(outputs, 1, math.min(#outputs, MOST_VALUES))
  end
  local function branch(name)
    return function() return outputs_of(node, name, {}, node.output_count) end
  end
  return unpack(flow.cond(node:tensor(1), branch "then_branch", branch "else_branch"))
end

--- Our loops keep each tensor's shape, and ONNX's need not. A value that is seen to change is
--- carried in an array, and the loop is traced again.
---@class wick.onnx.Carry
---@field first any
---@field pattern? wick.onnx.Pattern set once it travels in an array

local TRACE_AGAIN = { message = "a loop's state keeps changing its form" }

---@param carry wick.onnx.Carry
---@param value any
---@return any
local function packed(carry, value)
  if not carry.pattern or sequences.is_array(value) then return value end
  return sequences.pack(core.is_tensor(value) and { value } or value, carry.pattern)
end

---@param carry wick.onnx.Carry
---@param value any
---@return any
local function unpacked(carry, value)
  return carry.pattern and core.is_tensor(carry.first) and value:read(1) or value
end

---@param old wick.Tensor
---@param new wick.Tensor
---@return boolean
local function keeps_shape(old, new)
  local before, after = core.size_codes(old), core.size_codes(new)
  for dim = 1, math.max(#before, #after) do
    if not before[dim] or before[dim] ~= after[dim] then return false end
  end
  return true
end

--- Widens the carry's pattern to what a turn gave, and says whether it had to.
---@param carry wick.onnx.Carry
---@param old any
---@param new any
---@return boolean
local function widen(carry, old, new)
  if core.is_tensor(old) ~= core.is_tensor(new) or (old == values.NONE) ~= (new == values.NONE) then
    error("a value that it carries changes its kind", 0)
  end
  if not core.is_tensor(new) then
    local item = values.is_sequence(new) and not sequences.is_array(old) and (new[1] or old[1])
    if item then carry.pattern = sequences.loose_pattern(item) end
    return item and true or false
  end
  if not carry.pattern and keeps_shape(old, new) then return false end
  local pattern, is_wider = sequences.widen(new, carry.pattern or sequences.widen(old))
  is_wider, carry.pattern = is_wider or not carry.pattern, pattern
  return is_wider
end

---@param node wick.onnx.Node
---@param carries wick.onnx.Carry[]
---@return any[]
local function trace_loop(node, carries)
  local is_conditional, count = node:has(2), #carries
  local limit = node:has(1) and node:integers(1) and scalar.clamp(node:number(1), 0, MOST_TURNS)
    or nil
  local state = { 0, is_conditional and node:tensor(2):reshape {} or true }
  for i, carry in ipairs(carries) do
    state[2 + i] = packed(carry, carry.first)
  end
  local function body(turn, goes_on, ...)
    local inputs, must_retrace = { turn, goes_on, ... }, false
    for i, carry in ipairs(carries) do
      inputs[2 + i] = unpacked(carry, inputs[2 + i])
    end
    local outputs = outputs_of(node, "body", inputs, 1 + node.output_count)
    node:expect(core.is_tensor(outputs[1]), "the body's condition must be a tensor")
    for i, carry in ipairs(carries) do
      must_retrace = widen(carry, inputs[2 + i], outputs[1 + i]) or must_retrace
    end
    if must_retrace then error(TRACE_AGAIN) end
    for i, carry in ipairs(carries) do
      outputs[1 + i] = packed(carry, outputs[1 + i])
    end
    return turn + 1, is_conditional and outputs[1]:reshape {} or goes_on, unpack(outputs, 2)
  end
  local options = { max_iterations = limit, stack = node.output_count > count }
  local results =
    { select(3, loops.while_loop(function(_, goes_on) return goes_on end, body, state, options)) }
  for i, carry in ipairs(carries) do
    results[i] = unpacked(carry, results[i])
  end
  return results
end

function onnx.Loop(node)
  local carries = {}
  node:expect(
    node:has(1) or node:has(2),
    "it has neither a count nor a condition, so it never ends"
  )
  node:expect(node.input_count <= MOST_VALUES, "it has over %d inputs", MOST_VALUES)
  for i = 3, node.input_count do
    carries[i - 2] = { first = values.concrete(node:value(i)) }
  end
  node:expect(node.output_count >= #carries, "it has fewer outputs than values that it carries")
  while true do
    local ok, results = pcall(trace_loop, node, carries)
    if ok then return unpack(results) end
    if results ~= TRACE_AGAIN then error(results, 0) end
  end
end

--- Turns each tensor so that its steps come first and in order, or with `undo` back.
---@param node wick.onnx.Node
---@param tensors wick.Tensor[]
---@param scan_axes integer[]?
---@param directions integer[]?
---@param undo? boolean
---@return wick.Tensor[]
local function orient(node, tensors, scan_axes, directions, undo)
  for i, x in ipairs(tensors) do
    local dim = node:dim(scan_axes and scan_axes[i] or 0, x.ndim)
    local is_reversed = directions and directions[i] == 1
    if undo and is_reversed then x = x:flip(1) end
    x = undo and x:movedim(1, dim) or x:movedim(dim, 1)
    tensors[i] = not undo and is_reversed and x:flip(1) or x
  end
  return tensors
end

---@param node wick.onnx.Node
---@param inputs wick.Tensor[] the state, and then the sequences
---@return wick.Tensor[]
local function scan(node, inputs)
  local kept = #inputs - node:int "num_scan_inputs"
  node:expect(
    kept >= 0 and kept < #inputs and kept <= node.output_count,
    "num_scan_inputs is wrong"
  )
  local directions = node:ints(node.opset < 9 and "directions" or "scan_input_directions")
  local xs = orient(node, { unpack(inputs, kept + 1) }, node:ints "scan_input_axes", directions)
  local state, ys = loops.scan(function(carry, slices)
    for i, slice in ipairs(slices) do
      carry[kept + i] = slice
    end
    local outputs = outputs_of(node, "body", carry, node.output_count)
    return { unpack(outputs, 1, kept) }, { unpack(outputs, kept + 1) }
  end, { unpack(inputs, 1, kept) }, xs)
  orient(node, ys, node:ints "scan_output_axes", node:ints "scan_output_directions", true)
  for i, y in ipairs(ys) do
    state[kept + i] = y
  end
  return state
end

--- At opset 8 every input has a batch in front.
function onnx.Scan(node)
  node:expect(node.input_count <= MOST_VALUES, "it has over %d inputs", MOST_VALUES)
  if node.opset >= 9 then return unpack(scan(node, node:tensors())) end
  node:expect(not node:has(1), "sequence_lens is not supported")
  local _, results = loops.scan(
    function(_, row) return nil, scan(node, row) end,
    nil,
    node:tensors(2)
  )
  return unpack(results)
end

return onnx
