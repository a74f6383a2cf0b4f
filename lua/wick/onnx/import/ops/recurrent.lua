--- RNN, GRU and LSTM. PyTorch's cells run on the fused kernel, and other variants in a scan.
local activation = require "wick.onnx.import.activations"
local core = require "wick.core"
local values = require "wick.onnx.import.values"

local linear, ops = core.nn.linear, core.functions
local unpack = table.unpack or unpack

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

-- `order` has the place in ONNX's weights of each of our gates.
local KINDS = {
  RNN = { order = { 1 }, activations = { "tanh" } },
  GRU = { order = { 2, 1, 3 }, activations = { "sigmoid", "tanh" }, mode = "gru" },
  LSTM = { order = { 1, 3, 4, 2 }, activations = { "sigmoid", "tanh", "tanh" }, mode = "lstm" },
}

-- For each direction, whether it runs in reverse.
local DIRECTIONS = { forward = { false }, reverse = { true }, bidirectional = { false, true } }

--- One direction of a layer, with its gates in our order. The list holds its activations.
---@class wick.onnx.Cell
---@field kind string
---@field mode string? of the fused kernel, if that has this variant
---@field weight_ih wick.Tensor
---@field weight_hh wick.Tensor
---@field bias_ih wick.Tensor?
---@field bias_hh wick.Tensor?
---@field peepholes wick.Tensor? the rows are for the input, output and forget gates
---@field clip number?
---@field is_coupled boolean
---@field resets_first boolean
---@field [integer] fun(x: wick.Tensor): wick.Tensor

--- Applies one of a cell's activations.
---@param cell wick.onnx.Cell
---@param i integer
---@param x wick.Tensor
---@return wick.Tensor
local function activate(cell, i, x)
  return cell[i](cell.clip and x:clamp(-cell.clip, cell.clip) or x)
end

--- Each takes the input's part of the gates and the state, and gives the next state.
---@type table<string, fun(cell: wick.onnx.Cell, inputs: wick.Tensor, h: any, c: any): ...>
local STEPS = {}

function STEPS.RNN(cell, inputs, h)
  return activate(cell, 1, inputs + linear(h, cell.weight_hh, cell.bias_hh))
end

function STEPS.GRU(cell, inputs, h)
  local parts, weights = inputs:chunk(3, 2), cell.weight_hh:chunk(3)
  local biases = cell.bias_hh and cell.bias_hh:chunk(3) or {}
  local function product(x, gate) return linear(x, weights[gate], biases[gate]) end
  local reset = activate(cell, 1, parts[1] + product(h, 1))
  local kept = activate(cell, 1, parts[2] + product(h, 2))
  local recalled = cell.resets_first and product(reset * h, 3) or reset * product(h, 3)
  return (1 - kept) * activate(cell, 2, parts[3] + recalled) + kept * h
end

function STEPS.LSTM(cell, inputs, h, c)
  local sums = (inputs + linear(h, cell.weight_hh, cell.bias_hh)):chunk(4, 2)
  local function gate(sum, row)
    return activate(cell, 1, cell.peepholes and sum + cell.peepholes[row] * c or sum)
  end
  local admit = gate(sums[1], 1)
  c = (cell.is_coupled and 1 - admit or gate(sums[2], 3)) * c + admit * activate(cell, 2, sums[3])
  return gate(sums[4], 2) * cell[3](c), c
end

--- The states of all steps, which begin with the initial one, or in reverse end with it.
---@param cell wick.onnx.Cell
---@param x wick.Tensor
---@param initial wick.Tensor[] h, and an LSTM's c
---@param reverse boolean
---@return wick.Tensor[]
local function all_states(cell, x, initial, reverse)
  local inputs, h, c = linear(x, cell.weight_ih, cell.bias_ih), initial[1], initial[2]
  if cell.mode then
    local states, cells =
      core.internal.recurrence(inputs, h, c, cell.weight_hh, cell.bias_hh, cell.mode, reverse)
    return { states, c and cells }
  end
  local _, stacks = require("wick").scan(function(state, slice)
    local new = { STEPS[cell.kind](cell, slice, unpack(state)) }
    return new, new
  end, initial, inputs, { reverse = reverse })
  for i, first in ipairs(initial) do
    first = first:unsqueeze(1)
    stacks[i] = ops.cat(reverse and { stacks[i], first } or { first, stacks[i] })
  end
  return stacks
end

--- For each sample, the steps at its own positions.
---@param x wick.Tensor
---@param positions wick.Tensor by step and sample
---@return wick.Tensor
local function at_steps(x, positions)
  return x:gather(1, positions:unsqueeze(3):expand(-1, -1, x:size(3)))
end

--- The outputs, and the last h and c. All steps are taken, and those past a sample's length are
--- dropped; to run in reverse, each sample is first reversed within its length.
---@param cell wick.onnx.Cell
---@param x wick.Tensor
---@param initial wick.Tensor[]
---@param reverse boolean
---@param lengths? wick.Tensor
---@return wick.Tensor[]
local function run(cell, x, initial, reverse, lengths)
  if not lengths then
    local states, cells = unpack(all_states(cell, x, initial, reverse))
    local last = reverse and 1 or -1
    return { states:narrow(1, reverse and 1 or 2, x:size(1)), states[last], cells and cells[last] }
  end
  -- Fails the run unless each length is from 0 to the number of steps.
  local ends = core.internal.fit_positions((lengths + 1):clamp_min(0), x:size(1) + 1, "raise")
  local steps = ops.arange(1, x:size(1) + 1):unsqueeze(2)
  local is_live = steps:lt(ends)
  local order = reverse and ops.where(is_live, ends - steps, steps)
  local function arranged(t)
    return ops.where(is_live:unsqueeze(3), order and at_steps(t, order) or t, 0)
  end
  local stacks = all_states(cell, arranged(x), initial, false)
  local results = { arranged(stacks[1]:narrow(1, 2, x:size(1))) }
  for i, stack in ipairs(stacks) do
    results[i + 1] = ops.where(lengths:gt(0):unsqueeze(2), at_steps(stack, ends:unsqueeze(1))[1], 0)
  end
  return results
end

--- The activations of each direction, and the fused kernel's mode for them.
---@param node wick.onnx.Node
---@param count integer of directions
---@return wick.onnx.Cell[]
local function read_activations(node, count)
  local kind, cells = KINDS[node.op_type], {}
  local names, each = node:attribute("activations", "strings") or {}, #kind.activations
  local fits = #names == 0 or #names == count * each or #names == 2 * each
  node:expect(fits, "it has %d activations for %d directions", #names, count)
  local alphas = node:attribute("activation_alpha", "floats") or {}
  local betas = node:attribute("activation_beta", "floats") or {}
  for direction = 1, count do
    local cell = { kind = node.op_type, mode = kind.mode or "tanh" }
    for i, usual in ipairs(kind.activations) do
      local name = (names[(direction - 1) * each + i] or usual):lower()
      cell[i] = activation(node, name, alphas, betas)
      if name ~= usual then cell.mode = not kind.mode and name == "relu" and name or nil end
    end
    cells[direction] = cell
  end
  return cells
end

--- An input with a slice for each direction, or nil.
---@param node wick.onnx.Node
---@param i integer
---@param rank integer
---@param count integer of directions
---@param dim? integer that they lie along, if not the first
---@return wick.Tensor?
local function by_direction(node, i, rank, count, dim)
  if i > 3 and not node:has(i) then return nil end
  local t = node:tensor(i)
  node:expect(t.ndim == rank, "input %d must have %d dims, got %d", i, rank, t.ndim)
  local size = t:size(dim or 1)
  node:expect(size == count or type(size) ~= "number", "input %d has %s directions", i, size)
  return dim and t:transpose(1, dim) or t
end

---@param node wick.onnx.Node
---@param count integer of directions
---@return wick.onnx.Cell[]
local function read_cells(node, count)
  local cells, order = read_activations(node, count), KINDS[node.op_type].order
  local w, r = by_direction(node, 2, 3, count), by_direction(node, 3, 3, count)
  local b, p = by_direction(node, 4, 2, count), by_direction(node, 8, 2, count)
  ---@cast w wick.Tensor
  ---@cast r wick.Tensor
  local hidden, stated = r:size(3), node:attribute("hidden_size", "int")
  local agrees = not stated or stated == hidden or type(hidden) ~= "number"
  node:expect(agrees, "hidden_size does not agree with the weights")
  local positions = values.vector(order)
  local function reordered(t)
    t = t:unflatten(1, { #order, hidden })
    return (#order > 1 and t:index_select(1, positions) or t):flatten(1, 2)
  end
  for i, cell in ipairs(cells) do
    local biases = b and b[i]:unflatten(1, { 2, -1 })
    cell.weight_ih, cell.weight_hh = reordered(w[i]), reordered(r[i])
    cell.bias_ih, cell.bias_hh = biases and reordered(biases[1]), biases and reordered(biases[2])
    cell.peepholes, cell.clip =
      p and p[i]:unflatten(1, { 3, hidden }), node:attribute("clip", "float")
    cell.is_coupled = cell.kind == "LSTM" and node:flag "input_forget"
    cell.resets_first = cell.kind == "GRU" and not node:flag "linear_before_reset"
    if p or cell.clip or cell.is_coupled or cell.resets_first then cell.mode = nil end
  end
  return cells
end

for name in pairs(KINDS) do
  onnx[name] = function(node)
    local x, directions = node:tensor(1), node:choice("direction", "forward", DIRECTIONS)
    local batch_first, count = node:flag "layout", #directions
    node:expect(x.ndim == 3, "the input must have 3 dims, got %d", x.ndim)
    node:expect(name == "LSTM" or node.input_count <= 6, "it has %d inputs", node.input_count)
    node:ignore "output_sequence"
    node:freeze(6, 7)
    if batch_first then x = x:transpose(1, 2) end
    local lengths = node:has(5) and node:tensor(5):long():expand { x:size(2) } or nil
    local columns = { {}, {}, name == "LSTM" and {} or nil }
    for direction, cell in ipairs(read_cells(node, count)) do
      local initial = {}
      for i = 1, #columns - 1 do
        local given = by_direction(node, 5 + i, 3, count, batch_first and 2 or nil)
        initial[i] = given and given[direction] or x:new_zeros { x:size(2), cell.weight_hh:size(2) }
      end
      for i, result in ipairs(run(cell, x, initial, directions[direction], lengths)) do
        columns[i][direction] = result
      end
    end
    local outputs = {}
    for i, column in ipairs(columns) do
      local output = count == 1 and column[1]:unsqueeze(-3) or ops.stack(column, -3)
      outputs[i] = batch_first and output:movedim(-2, 1) or output
    end
    return unpack(outputs)
  end
end

return onnx
