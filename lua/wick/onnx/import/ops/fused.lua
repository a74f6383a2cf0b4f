--- The fusions that ONNX Runtime's optimisers write, in the domain com.microsoft.
local activation = require "wick.onnx.import.activations"
local core = require "wick.core"

local nn, ops = core.nn, core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local microsoft = {}

-- The default of epsilon in this domain.
local EPSILON = 1e-12

---@param x wick.Tensor
---@param other? wick.Tensor
---@return wick.Tensor
local function plus(x, other) return other and x + other or x end

function microsoft.Gelu(node) return node:tensor(1):gelu() end
function microsoft.BiasGelu(node) return (node:tensor(1) + node:tensor(2)):gelu() end

function microsoft.FastGelu(node)
  return plus(node:tensor(1), node:optional(2)):gelu { approximate = "tanh" }
end

function microsoft.QuickGelu(node)
  local x, alpha = node:tensor(1), node:float("alpha", 1.702)
  return alpha == 1 and x:silu() or x * (x * alpha):sigmoid()
end

function microsoft.FusedMatMul(node)
  local operands, alpha = {}, node:float("alpha", 1)
  for i, letter in ipairs { "A", "B" } do
    local x = node:tensor(i)
    if node:flag("transBatch" .. letter) then x = x:movedim(1, -2) end
    operands[i] = node:flag("trans" .. letter) and x.ndim > 1 and x.mT or x
  end
  local product = operands[1]:matmul(operands[2])
  return alpha == 1 and product or product * alpha
end

function microsoft.FusedGemm(node)
  local alphas = { node:attribute("activation_alpha", "float") }
  local betas = { node:attribute("activation_beta", "float") }
  local activate = activation(node, node:string "activation", alphas, betas)
  return activate(require("wick.onnx.import.ops.products").Gemm(node))
end

function microsoft.FusedConv(node)
  local y = plus(require("wick.onnx.import.ops.conv").Conv(node), node:optional(4))
  local name, numbers =
    node:string("activation", ""), node:attribute("activation_params", "floats") or {}
  if name == "Clip" then return y:clamp(numbers[1], numbers[2]) end
  return name == "" and y or activation(node, name, { numbers[1] }, { numbers[2] })(y)
end

--- The second and third outputs of these two serve only training, and are not given.
function microsoft.SkipLayerNormalization(node)
  local sum, eps =
    plus(node:tensor(1) + node:tensor(2), node:optional(5)), node:float("epsilon", EPSILON)
  return nn.layer_norm(sum, { sum:size(-1) }, node:tensor(3), node:optional(4), eps), nil, nil, sum
end

function microsoft.SkipSimplifiedLayerNormalization(node)
  local sum, eps =
    plus(node:tensor(1) + node:tensor(2), node:optional(4)), node:float("epsilon", EPSILON)
  return nn.rms_norm(sum, { sum:size(-1) }, node:tensor(3), eps), nil, nil, sum
end

function microsoft.EmbedLayerNormalization(node)
  local ids, mask = node:positions(1), node:optional(8)
  node:expect(ids.ndim == 2, "input_ids must have 2 dims, got %d", ids.ndim)
  local positions = node:has(9) and node:positions(9) or ops.arange(1, ids:size(2) + 1)
  local sum = nn.embedding(ids, node:tensor(3)) + nn.embedding(positions, node:tensor(4))
  if node:has(2) then sum = sum + nn.embedding(node:positions(2), node:tensor(5)) end
  node:ignore "mask_index_type"
  local lengths = mask and mask:eq(1):sum(2) or ids:new_zeros { ids:size(1) }
  local eps = node:float("epsilon", EPSILON)
  local y = nn.layer_norm(sum, { sum:size(-1) }, node:tensor(6), node:tensor(7), eps)
  return y, lengths:to "int32", sum
end

local onnx = {}
for name, convert in pairs(microsoft) do
  onnx["com.microsoft." .. name] = convert
end
return onnx
