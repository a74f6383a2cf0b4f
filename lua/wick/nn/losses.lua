--- Loss functions as layers, called with an input and a target.
local core = require "wick.core"
local layer = require "wick.nn.layer"
local wick = require "wick"

local nn = {}

local DEFAULTS = { ignore_index = -100, reduction = "mean", label_smoothing = 0 }
local RULES = {
  ignore_index = layer.INTEGER,
  reduction = layer.choice("none", "mean", "sum"),
  label_smoothing = layer.NUMBER,
}

--- Options go only by name, since PyTorch has retired ones between them.
---@param name string
---@param function_name string
---@param signature wick.nn.LayerSignature
---@return any
local function loss_class(name, function_name, signature)
  signature.rules, signature.defaults = RULES, {}
  for _, key in ipairs(signature) do
    signature.defaults[key] = DEFAULTS[key]
  end
  local Loss = layer.class(name, signature)

  function Loss:init(...)
    local weight = layer.configure(self, signature, ...).weight
    if weight == nil then return end
    self:register_buffer("weight", core.is_tensor(weight) and weight or wick.tensor(weight))
  end

  function Loss:forward(input, target)
    local options = {}
    for _, key in ipairs(signature) do
      options[key] = self[key]
    end
    return core.nn[function_name](input, target, options)
  end

  return Loss
end

--- `CrossEntropyLoss(weight, {ignore_index = -100, reduction = "mean", label_smoothing = 0})`
--- applies `nn.cross_entropy`.
---@class wick.nn.CrossEntropyLoss: wick.nn.Module
nn.CrossEntropyLoss = loss_class(
  "CrossEntropyLoss",
  "cross_entropy",
  { "weight", "*", "ignore_index", "reduction", "label_smoothing" }
)

--- `NLLLoss(weight, {ignore_index = -100, reduction = "mean"})` applies `nn.nll_loss`.
---@class wick.nn.NLLLoss: wick.nn.Module
nn.NLLLoss = loss_class("NLLLoss", "nll_loss", { "weight", "*", "ignore_index", "reduction" })

--- `MSELoss{reduction = "mean"}` applies `nn.mse_loss`.
---@class wick.nn.MSELoss: wick.nn.Module
nn.MSELoss = loss_class("MSELoss", "mse_loss", { "*", "reduction" })

--- `L1Loss{reduction = "mean"}` applies `nn.l1_loss`.
---@class wick.nn.L1Loss: wick.nn.Module
nn.L1Loss = loss_class("L1Loss", "l1_loss", { "*", "reduction" })

return nn
