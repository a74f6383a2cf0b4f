--- Activation functions as layers.
local core = require "wick.core"
local layer = require "wick.nn.layer"

local ops = core.functions

local nn = {}

local IN_PLACE = { "inplace", defaults = { inplace = false }, rules = { inplace = layer.FLAG } }

--- `ReLU(inplace = false)` applies `nn.relu`.
---@class wick.nn.ReLU: wick.nn.Module
nn.ReLU = layer.class("ReLU", IN_PLACE)

---@param input wick.Tensor
---@return wick.Tensor
function nn.ReLU:forward(input) return (self.inplace and ops.relu_ or ops.relu)(input) end

--- `LeakyReLU(negative_slope = 0.01, inplace = false)` applies `nn.leaky_relu`.
---@class wick.nn.LeakyReLU: wick.nn.Module
nn.LeakyReLU = layer.class("LeakyReLU", {
  "negative_slope",
  "inplace",
  defaults = { negative_slope = 0.01, inplace = false },
  rules = { negative_slope = layer.NUMBER, inplace = layer.FLAG },
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.LeakyReLU:forward(input)
  return (self.inplace and ops.leaky_relu_ or ops.leaky_relu)(input, self.negative_slope)
end

--- `GELU(approximate = "none")` applies `nn.gelu`.
---@class wick.nn.GELU: wick.nn.Module
nn.GELU = layer.class("GELU", {
  "approximate",
  defaults = { approximate = "none" },
  rules = { approximate = layer.choice("none", "tanh") },
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.GELU:forward(input) return ops.gelu(input, { approximate = self.approximate }) end

--- `SiLU(inplace = false)` applies `nn.silu`.
---@class wick.nn.SiLU: wick.nn.Module
nn.SiLU = layer.class("SiLU", IN_PLACE)

---@param input wick.Tensor
---@return wick.Tensor
function nn.SiLU:forward(input) return (self.inplace and ops.silu_ or ops.silu)(input) end

--- Applies `nn.sigmoid`.
---@class wick.nn.Sigmoid: wick.nn.Module
nn.Sigmoid = layer.class("Sigmoid", {})

---@param input wick.Tensor
---@return wick.Tensor
function nn.Sigmoid.forward(_, input) return ops.sigmoid(input) end

--- Applies `nn.tanh`.
---@class wick.nn.Tanh: wick.nn.Module
nn.Tanh = layer.class("Tanh", {})

---@param input wick.Tensor
---@return wick.Tensor
function nn.Tanh.forward(_, input) return ops.tanh(input) end

local ALONG_DIM = { "dim", required = 1, rules = { dim = layer.INTEGER } }

--- `Softmax(dim)` applies `nn.softmax`.
---@class wick.nn.Softmax: wick.nn.Module
nn.Softmax = layer.class("Softmax", ALONG_DIM)

---@param input wick.Tensor
---@return wick.Tensor
function nn.Softmax:forward(input) return ops.softmax(input, self.dim) end

--- `LogSoftmax(dim)` applies `nn.log_softmax`.
---@class wick.nn.LogSoftmax: wick.nn.Module
nn.LogSoftmax = layer.class("LogSoftmax", ALONG_DIM)

---@param input wick.Tensor
---@return wick.Tensor
function nn.LogSoftmax:forward(input) return ops.log_softmax(input, self.dim) end

return nn
