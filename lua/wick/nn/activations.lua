--- Activation functions as layers.
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"
local wick = require "wick"

local unpack = table.unpack or unpack
local ops = core.functions

local nn = {}

local RULES = { dim = layer.INTEGER, inplace = layer.FLAG }

--- A layer that calls a function with its options, which are numbers unless RULES says otherwise.
---@param name string
---@param function_name string
---@param signature wick.nn.LayerSignature
---@return any
local function activation(name, function_name, signature)
  local keys = {}
  signature.rules, signature.defaults = {}, signature.defaults or {}
  for _, key in ipairs(signature) do
    signature.rules[key] = RULES[key] or layer.NUMBER
    if key == "inplace" then
      signature.defaults.inplace = false
    else
      keys[#keys + 1] = key
    end
  end
  local apply, overwrite = ops[function_name] or core.nn[function_name], ops[function_name .. "_"]
  local Layer, first, second = layer.class(name, signature), unpack(keys)

  function Layer:forward(input)
    local fn = signature.rules.inplace and self.inplace and overwrite or apply
    if second then return fn(input, self[first], self[second]) end
    if first then return fn(input, self[first]) end
    return fn(input)
  end

  return Layer
end

--- `ReLU(inplace = false)` applies `nn.relu`.
---@class wick.nn.ReLU: wick.nn.Module
nn.ReLU = activation("ReLU", "relu", { "inplace" })

--- `ReLU6(inplace = false)` applies `nn.relu6`.
---@class wick.nn.ReLU6: wick.nn.Module
nn.ReLU6 = activation("ReLU6", "relu6", { "inplace" })

--- `LeakyReLU(negative_slope = 0.01, inplace = false)` applies `nn.leaky_relu`.
---@class wick.nn.LeakyReLU: wick.nn.Module
nn.LeakyReLU = activation(
  "LeakyReLU",
  "leaky_relu",
  { "negative_slope", "inplace", defaults = { negative_slope = 0.01 } }
)

--- `ELU(alpha = 1, inplace = false)` applies `nn.elu`.
---@class wick.nn.ELU: wick.nn.Module
nn.ELU = activation("ELU", "elu", { "alpha", "inplace", defaults = { alpha = 1 } })

--- `CELU(alpha = 1, inplace = false)` applies `nn.celu`.
---@class wick.nn.CELU: wick.nn.Module
nn.CELU = activation("CELU", "celu", { "alpha", "inplace", defaults = { alpha = 1 } })

--- `SELU(inplace = false)` applies `nn.selu`.
---@class wick.nn.SELU: wick.nn.Module
nn.SELU = activation("SELU", "selu", { "inplace" })

--- `SiLU(inplace = false)` applies `nn.silu`.
---@class wick.nn.SiLU: wick.nn.Module
nn.SiLU = activation("SiLU", "silu", { "inplace" })

--- `Mish(inplace = false)` applies `nn.mish`.
---@class wick.nn.Mish: wick.nn.Module
nn.Mish = activation("Mish", "mish", { "inplace" })

--- `Hardswish(inplace = false)` applies `nn.hardswish`.
---@class wick.nn.Hardswish: wick.nn.Module
nn.Hardswish = activation("Hardswish", "hardswish", { "inplace" })

--- `Hardsigmoid(inplace = false)` applies `nn.hardsigmoid`.
---@class wick.nn.Hardsigmoid: wick.nn.Module
nn.Hardsigmoid = activation("Hardsigmoid", "hardsigmoid", { "inplace" })

--- `Hardtanh(min_val = -1, max_val = 1, inplace = false)` applies `nn.hardtanh`.
---@class wick.nn.Hardtanh: wick.nn.Module
nn.Hardtanh = activation(
  "Hardtanh",
  "hardtanh",
  { "min_val", "max_val", "inplace", defaults = { min_val = -1, max_val = 1 } }
)

--- `Threshold(threshold, value, inplace = false)` applies `nn.threshold`.
---@class wick.nn.Threshold: wick.nn.Module
nn.Threshold =
  activation("Threshold", "threshold", { "threshold", "value", "inplace", required = 2 })

--- `Hardshrink(lambd = 0.5)` applies `nn.hardshrink`.
---@class wick.nn.Hardshrink: wick.nn.Module
nn.Hardshrink = activation("Hardshrink", "hardshrink", { "lambd", defaults = { lambd = 0.5 } })

--- `Softshrink(lambd = 0.5)` applies `nn.softshrink`.
---@class wick.nn.Softshrink: wick.nn.Module
nn.Softshrink = activation("Softshrink", "softshrink", { "lambd", defaults = { lambd = 0.5 } })

--- Applies `nn.tanhshrink`.
---@class wick.nn.Tanhshrink: wick.nn.Module
nn.Tanhshrink = activation("Tanhshrink", "tanhshrink", {})

--- `Softplus(beta = 1, threshold = 20)` applies `nn.softplus`.
---@class wick.nn.Softplus: wick.nn.Module
nn.Softplus = activation(
  "Softplus",
  "softplus",
  { "beta", "threshold", defaults = { beta = 1, threshold = 20 } }
)

--- Applies `nn.softsign`.
---@class wick.nn.Softsign: wick.nn.Module
nn.Softsign = activation("Softsign", "softsign", {})

--- Applies `nn.sigmoid`.
---@class wick.nn.Sigmoid: wick.nn.Module
nn.Sigmoid = activation("Sigmoid", "sigmoid", {})

--- Applies `nn.logsigmoid`.
---@class wick.nn.LogSigmoid: wick.nn.Module
nn.LogSigmoid = activation("LogSigmoid", "logsigmoid", {})

--- Applies `nn.tanh`.
---@class wick.nn.Tanh: wick.nn.Module
nn.Tanh = activation("Tanh", "tanh", {})

--- `GLU(dim = -1)` applies `nn.glu`.
---@class wick.nn.GLU: wick.nn.Module
nn.GLU = activation("GLU", "glu", { "dim", defaults = { dim = -1 } })

--- `Softmax(dim)` applies `nn.softmax`.
---@class wick.nn.Softmax: wick.nn.Module
nn.Softmax = activation("Softmax", "softmax", { "dim", required = 1 })

--- `Softmin(dim)` applies `nn.softmin`.
---@class wick.nn.Softmin: wick.nn.Module
nn.Softmin = activation("Softmin", "softmin", { "dim", required = 1 })

--- `LogSoftmax(dim)` applies `nn.log_softmax`.
---@class wick.nn.LogSoftmax: wick.nn.Module
nn.LogSoftmax = activation("LogSoftmax", "log_softmax", { "dim", required = 1 })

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

local PRELU = {
  "num_parameters",
  "init",
  "device",
  "dtype",
  defaults = { num_parameters = 1, init = 0.25 },
}

--- `PReLU(num_parameters = 1, init = 0.25, device, dtype)` applies `nn.prelu` with a `weight` of
--- slopes. `num_parameters` is 1, the number of channels, or the shape of a sample.
---@class wick.nn.PReLU: wick.nn.Module
nn.PReLU = layer.class("PReLU", { "num_parameters", defaults = PRELU.defaults })

-- `init` is also this method's name, so that argument cannot become a field as the others do.
function nn.PReLU:init(...)
  local given, sizes = arguments.parse("PReLU", PRELU, ...), layer.sizes(1)
  local shape = given.num_parameters
  arguments.expect(sizes[2](shape), "PReLU", "num_parameters", sizes[1], shape)
  arguments.expect(layer.NUMBER[2](given.init), "PReLU", "init", layer.NUMBER[1], given.init)
  self.weight = layer.parameter(type(shape) == "table" and shape or { shape }, given.init, given)
  self.num_parameters = type(shape) == "table" and self.weight.shape or shape
  self.initial_slope = given.init
end

--- Sets every slope to `init`.
function nn.PReLU:reset_parameters() layer.reset(self.weight, nil, wick.fill_, self.initial_slope) end

---@param input wick.Tensor
---@return wick.Tensor
function nn.PReLU:forward(input) return ops.prelu(input, self.weight) end

return nn
