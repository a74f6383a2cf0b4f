--- One direction of a recurrent layer.
local common = require "wick.onnx.export.common"
local core = require "wick.core"

local rows = {}

-- `gates` has ONNX's order in terms of PyTorch's.
local CELLS = {
  lstm = { type = "LSTM", gates = { 0, 3, 1, 2 } },
  gru = { type = "GRU", gates = { 1, 0, 2 }, linear_before_reset = true },
  tanh = { type = "RNN", gates = { 0 } },
  relu = { type = "RNN", gates = { 0 }, activations = { "Relu" } },
}

--- ONNX's ops do the input's product themselves, so they take over the `linear` that made `inputs`.
---@param b wick.export.Builder
---@param inputs wick.export.Operand
---@param width integer
---@return {input: wick.export.Operand, weight: wick.export.Operand, bias: wick.export.Operand?}
local function input_product(b, inputs, width)
  local linear = inputs.wire.linear
  if
    linear
    and #linear.input.shape == 3
    and (not linear.bias or table.concat(linear.bias.shape) == tostring(width))
  then
    return linear
  end
  return { input = inputs, weight = b:constant(core.functions.eye(width)) }
end

function rows.recurrence(b, a)
  local cell, dtype, hidden =
    CELLS[a.mode], a.inputs.dtype, common.fixed(b:size(a.weight, 1), "the hidden size")
  local width, order = #cell.gates * hidden, {}
  for i = 0, width - 1 do
    order[i + 1] = cell.gates[math.floor(i / hidden) + 1] * hidden + i % hidden
  end
  local function lifted(x) return b.op.Unsqueeze(b:cast(x, dtype), { 0 }) end
  local function reordered(x)
    if not x then return b.op.Expand(b:cast(0, dtype), { 1, width }) end
    return lifted(#cell.gates > 1 and b.op.Gather(x, order, { axis = 0 }) or x)
  end
  local product = input_product(b, a.inputs, width)
  local biases = b.op.Concat(reordered(product.bias), reordered(a.bias), { axis = 1 })
  local inputs = {
    b:cast(product.input, dtype),
    reordered(product.weight),
    reordered(a.weight),
    biases,
    false,
    lifted(a.h),
    a.c and lifted(a.c),
  }
  local outputs, _, last_cell = b:node(cell.type, inputs, {
    hidden_size = hidden,
    direction = a.reverse and "reverse" or "forward",
    activations = cell.activations,
    linear_before_reset = cell.linear_before_reset,
  }, { dtype, dtype, a.c and dtype })
  outputs = b.op.Squeeze(outputs, { 1 })
  local states = b:node(
    "Concat",
    a.reverse and { outputs, lifted(a.h) } or { lifted(a.h), outputs },
    { axis = 0 }
  )
  -- Only the last of the cells can be had, which is all that a layer selects.
  local cells = b:missing(dtype, "with the cells of all steps")
  cells.wire.slices = a.c and { [a.reverse and 1 or -1] = b.op.Squeeze(last_cell, { 0 }) }
  return states, cells, b:missing(dtype, "with its gates")
end

return rows
