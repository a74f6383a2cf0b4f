--- Recurrent cells with dense or convolutional gates.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local gates = require "wick.nn.gates"
local layer = require "wick.nn.layer"
local lazy = require "wick.nn.lazy"
local unrolling = require "wick.nn.unrolling"
local wick = require "wick"

local unpack = table.unpack or unpack

local nn = { Cell = unrolling.nn.Cell, unroll = unrolling.nn.unroll }

--- A cell whose state is `h`, or `{h, c}`, and whose output is `h`.
---@param name string
---@param signature wick.nn.LayerSignature
---@return any
local function gated_class(name, signature)
  local Cell = nn.Cell:extend(name)
  Cell.extra_repr = layer.class(name, signature).extra_repr

  function Cell:step(input, state)
    local h, c = self(input, state)
    return h, c and { h, c } or h
  end

  return Cell
end

---@param name string
---@param kind string
---@param signature wick.nn.LayerSignature
---@return any Cell, any LazyCell
local function dense_classes(name, kind, signature)
  signature = gates.signature(kind, signature, { kind == "lstm" and "proj_size" or nil })
  local Cell = gated_class(name, signature)

  function Cell:init(...)
    local given = layer.configure(self, signature, ...)
    gates.add_weights(self, kind, given.input_size, "", given)
    self:reset_parameters()
  end

  function Cell:reset_parameters() gates.reset(self, self.hidden_size) end

  local function state_for(self, input, hx)
    local h_shape, c_shape = input.shape, input.shape
    h_shape[#h_shape], c_shape[#c_shape] = gates.output_size(self), self.hidden_size
    return gates.state(self, kind, hx, input, h_shape, c_shape)
  end

  function Cell:begin_state(input)
    arguments.expect(
      core.is_tensor(input) and input.ndim > 0,
      "begin_state",
      "input",
      "a step's input",
      input
    )
    local h, c = state_for(self, input)
    return c and { h, c } or h, h
  end

  function Cell:forward(input, hx)
    input = gates.input(self, input, 1, -1, self.weight_ih)
    local h, c = state_for(self, input, hx)
    local inputs = core.nn.linear(input, self.weight_ih, self.bias_ih)
    local mode = input.ndim == 2 and gates.fused_mode(self, kind)
    if not mode then return gates.steps[kind](self, self, core.nn.linear, -1, inputs, h, c) end
    local _, new_h, new_c = gates.run_fused(mode, self, inputs:unsqueeze(1), h, c, false)
    if new_c then return new_h, new_c end
    return new_h
  end

  local sizing = { signature = signature, input_dim = -1, dims = { weight_ih = 2 } }
  return Cell, lazy.class("Lazy" .. name, Cell, sizing)
end

local RNNCell, LazyRNNCell = dense_classes("RNNCell", "rnn", {
  "input_size",
  "hidden_size",
  "bias",
  "nonlinearity",
  required = 2,
  defaults = { bias = true, nonlinearity = "tanh" },
})

local LSTMCell, LazyLSTMCell = dense_classes(
  "LSTMCell",
  "lstm",
  { "input_size", "hidden_size", "bias", required = 2, defaults = { bias = true, proj_size = 0 } }
)

local GRUCell, LazyGRUCell = dense_classes(
  "GRUCell",
  "gru",
  { "input_size", "hidden_size", "bias", required = 2, defaults = { bias = true } }
)

--- `RNNCell(input_size, hidden_size, bias = true, nonlinearity = "tanh")` gives the next `h` from
--- `cell(input, h)`; without `h` it starts from zeros. An activation of any cell is "tanh", "relu",
--- "sigmoid" or "identity".
---@class wick.nn.RNNCell: wick.nn.Cell
nn.RNNCell = RNNCell

--- `LSTMCell(input_size, hidden_size, bias = true)` gives `h, c` from `cell(input, {h, c})`. By name:
--- `gate_activation` ("sigmoid"), `activation` ("tanh") for what is added to `c`, `cell_activation`
--- ("tanh") for what is shown of it, and `cell_clip`, a bound on it. With `proj_size`, `h` is projected
--- to that size, and then goes through `proj_activation` ("identity") and within `proj_clip`.
---@class wick.nn.LSTMCell: wick.nn.Cell
nn.LSTMCell = LSTMCell

--- `GRUCell(input_size, hidden_size, bias = true)` gives the next `h` from `cell(input, h)`. By name:
--- `gate_activation` ("sigmoid") and `activation` ("tanh"); `reset_after = false` resets `h` before its
--- product, and with `update_keeps = false` the update gate weighs the new value and not the old.
---@class wick.nn.GRUCell: wick.nn.Cell
nn.GRUCell = GRUCell

--- An `RNNCell` that takes `input_size` from its first input, or from a state that is loaded.
---@class wick.nn.LazyRNNCell: wick.nn.RNNCell
nn.LazyRNNCell = LazyRNNCell

--- The same for an `LSTMCell`.
---@class wick.nn.LazyLSTMCell: wick.nn.LSTMCell
nn.LazyLSTMCell = LazyLSTMCell

--- The same for a `GRUCell`.
---@class wick.nn.LazyGRUCell: wick.nn.GRUCell
nn.LazyGRUCell = LazyGRUCell

local SIZES = layer.sizes(1)

local PADDING = {
  '"same", a whole number or a list of them',
  function(value) return value == "same" or layer.sizes(0)[2](value) end,
}

---@param self wick.nn.Module
---@param key string
---@param dims integer
---@return integer[]
local function kernel_of(self, key, dims)
  local given, sizes = self[key] or self.kernel_size, {}
  local fits = type(given) == "number" or #given == dims
  arguments.expect(fits, class.name_of(self), key, ("one size or %d"):format(dims), given)
  for i = 1, dims do
    sizes[i] = type(given) == "number" and given or given[i]
  end
  return sizes
end

---@param name string
---@param kind string
---@return any
local function conv_class(name, kind)
  local signature = gates.signature(kind, {
    "in_channels",
    "hidden_channels",
    "kernel_size",
    "hidden_kernel_size",
    "padding",
    "dilation",
    "hidden_dilation",
    "bias",
    required = 3,
    defaults = {
      padding = "same",
      dilation = 1,
      hidden_dilation = 1,
      bias = true,
      nonlinearity = "tanh",
    },
    rules = {
      in_channels = layer.whole(1),
      hidden_channels = layer.whole(1),
      kernel_size = SIZES,
      hidden_kernel_size = SIZES,
      padding = PADDING,
      dilation = SIZES,
      hidden_dilation = SIZES,
    },
  }, { kind == "rnn" and "nonlinearity" or nil })
  local Cell = gated_class(name, signature)

  function Cell:init(...)
    local given = layer.configure(self, signature, ...)
    local dims = type(given.kernel_size) == "table" and #given.kernel_size or 2
    arguments.expect(dims <= 3, name, "kernel_size", "one to three sizes", given.kernel_size)
    if given.proj_clip or (given.proj_activation or "identity") ~= "identity" then
      arguments.fail(name, "it has no projection")
    end
    local rows = gates.COUNTS[kind] * given.hidden_channels
    self.weight_ih = layer.parameter(
      { rows, given.in_channels, unpack(kernel_of(self, "kernel_size", dims)) },
      0,
      given
    )
    self.weight_hh = layer.parameter(
      { rows, given.hidden_channels, unpack(kernel_of(self, "hidden_kernel_size", dims)) },
      0,
      given
    )
    if given.bias then
      self.bias_ih, self.bias_hh =
        layer.parameter({ rows }, 0, given), layer.parameter({ rows }, 0, given)
    end
    self:reset_parameters()
  end

  function Cell:reset_parameters()
    gates.reset(self, self.weight_hh:numel() / self.weight_hh:size(1))
  end

  local function convolve(x, weight, bias, padding, dilation)
    return wick.nn[("conv%dd"):format(weight.ndim - 2)](x, weight, bias, 1, padding, dilation)
  end

  local function begin(self, input, hx)
    local dim = 1 - self.weight_ih.ndim
    input = gates.input(self, input, -dim, dim, self.weight_ih)
    local inputs = convolve(input, self.weight_ih, self.bias_ih, self.padding, self.dilation)
    local shape = inputs.shape
    shape[#shape + 1 + dim] = self.hidden_channels
    return dim, inputs, gates.state(self, kind, hx, input, shape, shape)
  end

  function Cell:begin_state(input)
    local h, c = select(3, begin(self, input))
    return c and { h, c } or h, h
  end

  function Cell:forward(input, hx)
    local function product(x, weight, bias)
      return convolve(x, weight, bias, "same", self.hidden_dilation)
    end
    return gates.steps[kind](self, self, product, begin(self, input, hx))
  end

  return Cell
end

--- `ConvRNNCell(in_channels, hidden_channels, kernel_size, hidden_kernel_size = kernel_size, padding =
--- "same", dilation = 1, hidden_dilation = 1, bias = true)` is an `RNNCell` whose products are
--- convolutions: 2-D, or with as many dims as `kernel_size` lists. `padding` is for the input, and the
--- state has the size that this gives.
---@class wick.nn.ConvRNNCell: wick.nn.Cell
nn.ConvRNNCell = conv_class("ConvRNNCell", "rnn")

--- An `LSTMCell` with the arguments of `ConvRNNCell`, and no projection.
---@class wick.nn.ConvLSTMCell: wick.nn.Cell
nn.ConvLSTMCell = conv_class("ConvLSTMCell", "lstm")

--- A `GRUCell` with the arguments of `ConvRNNCell`.
---@class wick.nn.ConvGRUCell: wick.nn.Cell
nn.ConvGRUCell = conv_class("ConvGRUCell", "gru")

return nn
