--- Losses over class labels.
local core = require "wick.core"

local nn = core.nn

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

local REDUCTIONS = { none = "none", mean = "mean", sum = "sum" }

-- Ours always ignores some label, so it gets one that no model uses.
local UNUSED = -math.floor(2 ^ 50)

---@param node wick.onnx.Node
---@param loss function
---@param input wick.Tensor
---@return wick.Tensor
local function apply(node, loss, input)
  node:expect(input.ndim >= 2, "the input must have at least 2 dims, got %d", input.ndim)
  node:expect(node:operand(2).dtype:find "int", "the labels must be integers")
  node:freeze(3)
  return loss(input, node:tensor(2):long() + 1, node:optional(3), {
    ignore_index = node:int("ignore_index", UNUSED) + 1,
    reduction = node:choice("reduction", "mean", REDUCTIONS),
  })
end

function onnx.NegativeLogLikelihoodLoss(node) return apply(node, nn.nll_loss, node:tensor(1)) end

function onnx.SoftmaxCrossEntropyLoss(node)
  if not node:wants(2) then return apply(node, nn.cross_entropy, node:tensor(1)) end
  local logarithms = node:tensor(1):log_softmax(2)
  return apply(node, nn.nll_loss, logarithms), logarithms
end

return onnx
