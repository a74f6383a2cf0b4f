--- MXNet's ops on sequences. Each takes the attributes and then the inputs.
local attributes = require "wick.io.mxnet.attributes"
local gates = require "wick.nn.gates"
local wick = require "wick"

---@type table<string, function>
local ops = {}

local MOST_LAYERS = 64
local CELLS = {
  rnn_relu = { mode = "relu", gates = 1 },
  rnn_tanh = { mode = "tanh", gates = 1 },
  lstm = { mode = "lstm", gates = 4 },
  gru = { mode = "gru", gates = 3 },
}

--- The weights of each direction of each layer. One vector has all the matrices, and then all the biases.
---@param packed wick.Tensor
---@param rows integer of each matrix
---@param hidden integer
---@param layers integer
---@param directions integer
---@return wick.nn.CellWeights[]
local function unpack_weights(packed, rows, hidden, layers, directions)
  local later_columns = (layers - 1) * (directions * hidden + hidden + 2.0)
  local features = packed:numel() / rows / directions - later_columns - hidden - 2
  if features < 1 or features % 1 ~= 0 then
    attributes.fail("%d parameters do not fit its layers", packed:numel())
  end
  local cells, at = {}, 1
  local function take(columns)
    local part = packed:narrow(1, at, rows * (columns or 1))
    at = at + part:numel()
    return columns and part:reshape(rows, columns) or part
  end
  for i = 1, layers * directions do
    cells[i] = { weight_ih = take(i <= directions and features or directions * hidden) }
    cells[i].weight_hh = take(hidden)
  end
  for _, cell in ipairs(cells) do
    cell.bias_ih = take()
    cell.bias_hh = take()
  end
  return cells
end

function ops.RNN(a, x, packed, h, c)
  local cell, hidden, layers =
    a:choice("mode", CELLS), a:integer "state_size", a:integer "num_layers"
  local directions = a:flag "bidirectional" and 2 or 1
  if layers < 1 or layers > MOST_LAYERS then a:refuse "num_layers" end
  if hidden < 1 then a:refuse "state_size" end
  a:expect_off "use_sequence_length"
  a.was_read.p, a.was_read.lstm_state_clip_nan = true, true
  local cells = unpack_weights(packed, cell.gates * hidden, hidden, layers, directions)
  local shape = { #cells, x:size(2), hidden }
  h, c = h:expand(shape), cell.mode == "lstm" and a:expect_input(c):expand(shape) or nil
  local last_h, last_c = {}, {}
  for first = 1, #cells, directions do
    local outputs = {}
    for i = first, first + directions - 1 do
      local inputs = wick.nn.linear(x, cells[i].weight_ih, cells[i].bias_ih)
      outputs[i - first + 1], last_h[i], last_c[i] =
        gates.run_fused(cell.mode, cells[i], inputs, h[i], c and c[i], i > first)
    end
    x = outputs[2] and wick.cat(outputs, 3) or outputs[1]
  end
  if not a:flag "state_outputs" then return x end
  return { x, wick.stack(last_h), c and wick.stack(last_c) }
end

--- Steps from 1 and the samples' lengths, both shaped to broadcast against `x`, which has time first.
---@param x wick.Tensor
---@param lengths wick.Tensor
---@return wick.Tensor steps, wick.Tensor lengths
local function steps_and_lengths(x, lengths)
  local steps = (wick.arange(x:size(1)) + 1):unsqueeze(2)
  lengths = lengths:to("int64"):unsqueeze(1)
  for _ = 3, x.ndim do
    steps, lengths = steps:unsqueeze(-1), lengths:unsqueeze(-1)
  end
  return steps, lengths
end

function ops.SequenceMask(a, x, lengths)
  local time, value = a:dim("axis", 0), a:number("value", 0)
  if not a:flag "use_sequence_length" then return x end
  local steps, ends = steps_and_lengths(x:transpose(1, time), a:expect_input(lengths))
  return x:masked_fill(steps:gt(ends):transpose(1, time), value)
end

function ops.SequenceLast(a, x, lengths)
  x = x:transpose(1, a:dim("axis", 0))
  if not a:flag "use_sequence_length" then return x[-1] end
  return x:take_along_dim(select(2, steps_and_lengths(x, a:expect_input(lengths))), 1)[1]
end

function ops.SequenceReverse(a, x, lengths)
  if a:dim("axis", 0) ~= 1 then a:refuse "axis" end
  if not a:flag "use_sequence_length" then return x:flip(1) end
  local steps, ends = steps_and_lengths(x, a:expect_input(lengths))
  return x:take_along_dim(wick.where(steps:gt(ends), steps, ends + 1 - steps), 1)
end

return ops
