--- Branches, loops, and ops that matter only to gradients or to someone watching.
local common = require "wick.onnx.export.common"
local list = require "wick.onnx.export.listing"
local memory = require "wick.onnx.export.memory"

local unpack = table.unpack or unpack

local SCALAR, FLAG = { dtype = "int64", shape = {} }, { dtype = "bool", shape = {} }

---@type table<string, fun(lowering: wick.export.Lowering, a: table, out: table[], written: table): wick.export.Tensor[]>
local flow = {}

---@param tensors wick.export.Tensor[]
---@return wick.export.Operand[]
local function read_all(tensors)
  local operands = {}
  for i, tensor in ipairs(tensors) do
    operands[i] = tensor:read()
  end
  return operands
end

--- Translates a block over these tensors themselves.
---@param lowering wick.export.Lowering
---@param listing wick.export.Listing
---@param operands wick.export.Tensor[]
---@return wick.export.Tensor[]
local function inline(lowering, listing, operands)
  local tensors = {}
  for i, port in ipairs(listing.inputs) do
    tensors[port.id] = operands[i]
  end
  return lowering:walk(listing, tensors)
end

--- The operands from `first` on that a node writes to, and whose new values its blocks can give as
--- further results, since no other operand shares their memory.
---@param operands wick.export.Tensor[]
---@param written table<wick.export.Tensor, boolean>
---@param first integer
---@return integer[] positions
local function carried_operands(operands, written, first)
  local positions = {}
  for i = first, #operands do
    local is_alone, cell = written[operands[i]], operands[i].cell
    for j, other in ipairs(is_alone and operands or {}) do
      is_alone = is_alone and (j == i or other.cell ~= cell and not (cell.kin or {})[other.cell])
    end
    positions[#positions + 1] = is_alone and i or nil
  end
  return positions
end

--- Translates a block on copies. It gives the carried operands as it leaves them, and then its results.
---@param lowering wick.export.Lowering
---@param block userdata
---@param operands wick.export.Operand[]
---@param carried integer[]
---@return wick.export.Operand[]
local function isolate(lowering, block, operands, carried)
  local listing, tensors, results = list(block), {}, {}
  for i, port in ipairs(listing.inputs) do
    tensors[i] = memory.new(operands[i], listing.values[port.id])
    tensors[i].cell.fixed =
      "as it writes to a loop's state, in a loop's test, or to a tensor that its block has two views of"
  end
  for i, position in ipairs(carried) do
    results[i], tensors[position].cell.fixed = tensors[position], nil
  end
  for _, result in ipairs(inline(lowering, listing, tensors)) do
    results[#results + 1] = result
  end
  return read_all(results)
end

---@param b wick.export.Builder
---@param test wick.export.Operand
---@return wick.export.Operand
local function as_flag(b, test)
  local flag = b:cast(test, "bool")
  return b:operand {
    wire = b:wire_of(#test.shape > 0 and b.op.Reshape(flag, {}) or flag),
    dtype = "bool",
    shape = {},
  }
end

--- Adds the node, and writes back the carried operands.
---@param lowering wick.export.Lowering
---@param node {type: string, inputs: any[], attributes: table}
---@param a table
---@param out table[]
---@param carried integer[]
---@return wick.export.Tensor[]
local function finish(lowering, node, a, out, carried)
  local b, dtypes, tensors = lowering.b, {}, {}
  for i = 1, #carried + #out do
    dtypes[i] = (a.operands[carried[i]] or out[i - #carried]).dtype
  end
  local results = { b:node(node.type, node.inputs, node.attributes, dtypes) }
  for i, position in ipairs(carried) do
    lowering:write(a.operands[position], results[i])
  end
  for i, like in ipairs(out) do
    local result, is_stacked = results[#carried + i], i > #out - (a.stacked or 0)
    tensors[i] = memory.new(is_stacked and a.reverse and common.flip(b, result, 0) or result, like)
    -- Lua hands out copies of these, but a program from a file may not.
    tensors[i].cell.fixed = not is_stacked
        and "as it writes to what may be an operand of a branch or loop"
      or nil
  end
  return tensors
end

function flow.cond(lowering, a, out, written)
  local b, operands, carried =
    lowering.b, read_all(a.operands), carried_operands(a.operands, written, 1)
  local function branch(block)
    return b:subgraph({}, function() return isolate(lowering, block, operands, carried) end)
  end
  local attributes = { then_branch = branch(a.if_true) }
  attributes.else_branch = branch(a.if_false)
  return finish(
    lowering,
    { type = "If", inputs = { as_flag(b, a.test:read()) }, attributes = attributes },
    a,
    out,
    carried
  )
end

--- A Loop of at most `most` turns, whose state is the carried operands and then the node's own.
---@param lowering wick.export.Lowering
---@param a table
---@param out table[]
---@param written table<wick.export.Tensor, boolean>
---@param most any
---@return wick.export.Tensor[]
local function loop(lowering, a, out, written, most)
  local b, operands, sequences = lowering.b, read_all(a.operands), read_all(a.sequences or {})
  local state_count = #out - a.stacked
  local carried = carried_operands(a.operands, written, state_count + #sequences + 1)
  local positions, ports = { unpack(carried) }, { SCALAR, FLAG }
  for i = 1, state_count do
    positions[#positions + 1] = i
  end
  local function with_state(state)
    local current = { unpack(operands) }
    for i, position in ipairs(positions) do
      current[position] = state[i]
    end
    return current
  end
  local function holds(current)
    return a.test and as_flag(b, isolate(lowering, a.test, current, {})[1]) or b:cast(true, "bool")
  end
  local inputs = { most and b:cast(most, "int64") or false, holds(operands) }
  for i, position in ipairs(positions) do
    ports[i + 2] = position <= state_count and out[position] or operands[position]
    inputs[i + 2] = b:cast(operands[position], ports[i + 2].dtype)
  end
  local body = b:subgraph(ports, function(given)
    local current, turn = with_state { unpack(given, 3) }, given[1]
    for i, sequence in ipairs(sequences) do
      current[state_count + i] =
        b.op.Gather(sequence, a.reverse and -1 - turn or turn, { axis = 0 })
    end
    local results = isolate(lowering, a.body, current, carried)
    return { holds(with_state(results)), unpack(results) }
  end)
  return finish(
    lowering,
    { type = "Loop", inputs = inputs, attributes = { body = body } },
    a,
    out,
    carried
  )
end

function flow.while_loop(lowering, a, out, written)
  local most = a.max_iterations
  return loop(lowering, a, out, written, type(most) == "table" and most:read() or most)
end

function flow.scan(lowering, a, out, written)
  return loop(lowering, a, out, written, lowering.b:size(a.sequences[1]:read(), 0))
end

function flow.call(lowering, a) return inline(lowering, list(a.body), a.operands) end
flow.checkpoint_block = flow.call

function flow.forget_length(_, a, out)
  return { a.input:view(out[1].shape, function(x) return x end) }
end

function flow.attach_backward_block(_, a) return { unpack(a.operands, 1, a.output_count) } end
function flow.attach_backward(_, a) return a.outputs end

function flow.print(_, a) return { a.input } end
for name in
  ("assert profiler_mark register_hook remove_hook require_all requires_grad_ track_grad"):gmatch "%S+"
do
  flow[name] = flow.print
end

local rows = {}
for name, row in pairs(flow) do
  rows[name] = { row, has_blocks = true }
end
return rows
