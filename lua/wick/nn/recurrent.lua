--- Stacks of recurrent layers that take a whole sequence.
local cells = require "wick.nn.cells"
local core = require "wick.core"
local gates = require "wick.nn.gates"
local layer = require "wick.nn.layer"
local unrolling = require "wick.nn.unrolling"
local wick = require "wick"
local wrappers = require "wick.nn.cell_wrappers"

local unpack = table.unpack or unpack

local nn = {}

-- Far above real use, so that a slip cannot keep Lua busy making layers.
local MOST_LAYERS = 10000

local RULES = {
  num_layers = {
    "a whole number from 1 to " .. MOST_LAYERS,
    function(count) return layer.whole(1)[2](count) and count <= MOST_LAYERS end,
  },
  batch_first = layer.FLAG,
  bidirectional = layer.FLAG,
  dropout = { "from 0 to 1", function(p) return type(p) == "number" and p >= 0 and p <= 1 end },
}

---@param self wick.nn.Module
---@return integer
local function directions_of(self) return self.bidirectional and 2 or 1 end

--- As in PyTorch's checkpoints, which count layers from 0.
---@param level integer
---@param direction integer
---@return string
local function suffix_of(level, direction)
  return ("_l%d%s"):format(level - 1, direction == 2 and "_reverse" or "")
end

---@param self wick.nn.Module
---@param level integer
---@param direction integer
---@return wick.nn.CellWeights
local function weights_of(self, level, direction)
  local weights = {}
  for _, name in ipairs(gates.WEIGHTS) do
    weights[name] = self[name .. suffix_of(level, direction)]
  end
  return weights
end

---@param self wick.nn.Module
---@param kind string
---@param weights wick.nn.CellWeights
---@param x wick.Tensor
---@param h wick.Tensor
---@param c wick.Tensor?
---@param reverse boolean
---@return wick.Tensor outputs, wick.Tensor h, wick.Tensor? c
local function run_direction(self, kind, weights, x, h, c, reverse)
  local inputs, mode =
    core.nn.linear(x, weights.weight_ih, weights.bias_ih), gates.fused_mode(self, kind)
  if mode then return gates.run_fused(mode, weights, inputs, h, c, reverse) end
  local last, outputs = unrolling.loop(function(state, slices)
    local new = { gates.steps[kind](self, weights, core.nn.linear, -1, slices[1], unpack(state)) }
    return new, new[1]
  end, { h, c }, { inputs }, reverse)
  return outputs, last[1], last[2]
end

--- Takes and gives time first, with a batch dim.
---@param self wick.nn.Module
---@param kind string
---@param x wick.Tensor
---@param h wick.Tensor
---@param c wick.Tensor?
---@return wick.Tensor outputs, wick.Tensor h, wick.Tensor? c
local function run_layers(self, kind, x, h, c)
  local last_h, last_c = {}, {}
  for level = 1, self.num_layers do
    if level > 1 and self.dropout > 0 then x = core.nn.dropout(x, self.dropout, self.training) end
    local outputs = {}
    for direction = 1, directions_of(self) do
      local i, weights = #last_h + 1, weights_of(self, level, direction)
      outputs[direction], last_h[i], last_c[i] =
        run_direction(self, kind, weights, x, h[i], c and c[i], direction == 2)
    end
    x = outputs[2] and wick.cat(outputs, 3) or outputs[1]
  end
  return x, wick.stack(last_h), c and wick.stack(last_c)
end

---@param self wick.nn.Module
---@param kind string
---@param weights wick.nn.CellWeights
---@return wick.nn.Cell
local function cell_with(self, kind, weights)
  local options =
    { bias = weights.bias_ih ~= nil, nonlinearity = self.nonlinearity, proj_size = self.proj_size }
  for _, name in ipairs(gates.VARIANTS[kind]) do
    options[name] = self[name]
  end
  local cell = cells[kind:upper() .. "Cell"](weights.weight_ih:size(2), self.hidden_size, options)
  for name, tensor in pairs(weights) do
    cell[name] = tensor
  end
  return cell --[[@as wick.nn.Cell]]
end

---@param name string
---@param kind string
---@param order string the arguments after `num_layers`
---@return any
local function recurrent_class(name, kind, order)
  local signature = {
    "input_size",
    "hidden_size",
    "num_layers",
    required = 2,
    defaults = {
      num_layers = 1,
      bias = true,
      batch_first = false,
      dropout = 0,
      bidirectional = false,
    },
  }
  for key in order:gmatch "%S+" do
    signature[#signature + 1] = key
  end
  signature.defaults.nonlinearity, signature.defaults.proj_size = "tanh", 0
  signature.rules = RULES
  signature = gates.signature(kind, signature)
  local Layer = layer.class(name, signature)

  function Layer:init(...)
    local given = layer.configure(self, signature, ...)
    for level = 1, self.num_layers do
      local size = level == 1 and self.input_size or directions_of(self) * gates.output_size(self)
      for direction = 1, directions_of(self) do
        gates.add_weights(self, kind, size, suffix_of(level, direction), given)
      end
    end
    self:reset_parameters()
  end

  function Layer:reset_parameters() gates.reset(self, self.hidden_size) end

  function Layer:forward(input, hx)
    local x = gates.input(self, input, 2, -1, self.weight_ih_l0)
    local is_batched, count = x.ndim == 3, self.num_layers * directions_of(self)
    if is_batched and self.batch_first then x = x:transpose(1, 2) end
    local function shape(size) return is_batched and { count, x:size(2), size } or { count, size } end
    local h, c =
      gates.state(self, kind, hx, x, shape(gates.output_size(self)), shape(self.hidden_size))
    if is_batched then
      x, h, c = run_layers(self, kind, x, h, c)
      if self.batch_first then x = x:transpose(1, 2) end
    else
      x, h, c = run_layers(self, kind, x:unsqueeze(2), h:unsqueeze(2), c and c:unsqueeze(2))
      x, h, c = x:squeeze(2), h:squeeze(2), c and c:squeeze(2)
    end
    return x, c and { h, c } or h
  end

  function Layer:unfuse()
    local stack = wrappers.SequentialCell()
    for level = 1, self.num_layers do
      if level > 1 and self.dropout > 0 then stack:append(wick.nn.Dropout(self.dropout)) end
      local cell = cell_with(self, kind, weights_of(self, level, 1))
      if self.bidirectional then
        cell = wrappers.BidirectionalCell(cell, cell_with(self, kind, weights_of(self, level, 2)))
      end
      stack:append(cell)
    end
    return stack:train(self.training)
  end

  return Layer
end

local COMMON = "bias batch_first dropout bidirectional"

--- `RNN(input_size, hidden_size, num_layers = 1, nonlinearity = "tanh", bias = true, batch_first = false,
--- dropout = 0, bidirectional = false)` gives `output, h_n` from `rnn(input, h_0)`; without `h_0` it starts
--- from zeros. The input is `[steps, batch, features]`, `[batch, steps, features]` with `batch_first`, or
--- `[steps, features]`. A state is `[layers * directions, batch, hidden_size]`. `rnn:unfuse()` gives a
--- `SequentialCell` with the same parameters, for `nn.unroll`, which also takes lengths.
---@class wick.nn.RNN: wick.nn.Module
nn.RNN = recurrent_class("RNN", "rnn", "nonlinearity " .. COMMON)

--- `LSTM(input_size, hidden_size, num_layers = 1, bias = true, batch_first = false, dropout = 0,
--- bidirectional = false, proj_size = 0)` is like `RNN`, with the state `{h, c}`. It also takes the named
--- options of `LSTMCell`; with those or a projection it goes op by op, and is slower.
---@class wick.nn.LSTM: wick.nn.Module
nn.LSTM = recurrent_class("LSTM", "lstm", COMMON .. " proj_size")

--- `GRU(input_size, hidden_size, num_layers = 1, bias = true, batch_first = false, dropout = 0,
--- bidirectional = false)` is like `RNN`. It also takes the named options of `GRUCell`.
---@class wick.nn.GRU: wick.nn.Module
nn.GRU = recurrent_class("GRU", "gru", COMMON)

return nn
