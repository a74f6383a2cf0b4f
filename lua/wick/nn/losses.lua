--- Loss functions as layers. They are called with the function's tensors, and then perhaps with a
--- `sample_weight`.
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"
local wick = require "wick"

local unpack = table.unpack or unpack

local nn = {}

local REDUCTION = layer.choice("none", "mean", "sum")
local BUFFERS = { weight = true, pos_weight = true }

---@param key string
---@param default any
---@return wick.nn.Rule
local function rule_for(key, default)
  if key == "ignore_index" or key == "dim" then return layer.INTEGER end
  return type(default) == "boolean" and layer.FLAG or layer.NUMBER
end

--- A layer that hands its fields to a function as options.
---@param name string
---@param function_name string
---@param arity integer how many tensors the function compares
---@param signature wick.nn.LayerSignature
---@return any
local function function_class(name, function_name, arity, signature)
  local fields, rules = { defaults = signature.defaults }, signature.rules or {}
  for _, key in ipairs(signature) do
    if key ~= "*" and not BUFFERS[key] then
      fields[#fields + 1], rules[key] = key, rules[key] or rule_for(key, signature.defaults[key])
    end
  end
  fields.rules = rules
  local Layer = layer.class(name, fields)

  function Layer:init(...)
    local given = arguments.parse(name, signature, ...)
    for key in pairs(BUFFERS) do
      local value = given[key]
      if value ~= nil then
        self:register_buffer(key, core.is_tensor(value) and value or wick.tensor(value))
      end
      given[key] = nil
    end
    layer.configure(self, fields, given)
  end

  function Layer:forward(...)
    local operands, count = { ... }, select("#", ...)
    if count > arity + 1 then arguments.fail(name, "takes %d tensors, got %d", arity, count) end
    local options = { sample_weight = operands[arity + 1] }
    for _, key in ipairs(signature) do
      options[key] = self[key]
    end
    operands[arity + 1] = options
    return core.nn[function_name](unpack(operands, 1, arity + 1))
  end

  return Layer
end

--- Adds the options that all losses have. They go only by name, since PyTorch has retired ones
--- before them.
---@param signature wick.nn.LayerSignature
---@return wick.nn.LayerSignature
local function as_loss(signature)
  if not table.concat(signature):find "%*" then table.insert(signature, "*") end
  table.insert(signature, "reduction")
  table.insert(signature, "loss_weight")
  signature.defaults, signature.rules =
    signature.defaults or {}, signature.rules or { reduction = REDUCTION }
  signature.defaults.reduction, signature.defaults.loss_weight = "mean", 1
  return signature
end

--- `CrossEntropyLoss(weight, {ignore_index = -100, label_smoothing = 0, dim, reduction = "mean",
--- loss_weight = 1})` applies `nn.cross_entropy`.
---@class wick.nn.CrossEntropyLoss: wick.nn.Module
nn.CrossEntropyLoss = function_class(
  "CrossEntropyLoss",
  "cross_entropy",
  2,
  as_loss {
    "weight",
    "*",
    "ignore_index",
    "label_smoothing",
    "dim",
    defaults = { ignore_index = -100, label_smoothing = 0 },
  }
)

--- `NLLLoss(weight, {ignore_index = -100, from_probabilities = false, reduction = "mean",
--- loss_weight = 1})` applies `nn.nll_loss`.
---@class wick.nn.NLLLoss: wick.nn.Module
nn.NLLLoss = function_class(
  "NLLLoss",
  "nll_loss",
  2,
  as_loss {
    "weight",
    "*",
    "ignore_index",
    "from_probabilities",
    defaults = { ignore_index = -100, from_probabilities = false },
  }
)

--- `MSELoss{reduction = "mean", loss_weight = 1}` applies `nn.mse_loss`.
---@class wick.nn.MSELoss: wick.nn.Module
nn.MSELoss = function_class("MSELoss", "mse_loss", 2, as_loss {})

--- `L1Loss{reduction = "mean", loss_weight = 1}` applies `nn.l1_loss`.
---@class wick.nn.L1Loss: wick.nn.Module
nn.L1Loss = function_class("L1Loss", "l1_loss", 2, as_loss {})

--- `HuberLoss(reduction = "mean", delta = 1, {loss_weight = 1})` applies `nn.huber_loss`.
---@class wick.nn.HuberLoss: wick.nn.Module
nn.HuberLoss = function_class("HuberLoss", "huber_loss", 2, {
  "reduction",
  "delta",
  "*",
  "loss_weight",
  defaults = { reduction = "mean", delta = 1, loss_weight = 1 },
  rules = { reduction = REDUCTION },
})

--- `SmoothL1Loss{beta = 1, reduction = "mean", loss_weight = 1}` applies `nn.smooth_l1_loss`.
---@class wick.nn.SmoothL1Loss: wick.nn.Module
nn.SmoothL1Loss = function_class(
  "SmoothL1Loss",
  "smooth_l1_loss",
  2,
  as_loss { "*", "beta", defaults = { beta = 1 } }
)

--- `BCELoss(weight, {eps = 0, reduction = "mean", loss_weight = 1})` applies
--- `nn.binary_cross_entropy`.
---@class wick.nn.BCELoss: wick.nn.Module
nn.BCELoss = function_class(
  "BCELoss",
  "binary_cross_entropy",
  2,
  as_loss { "weight", "*", "eps", defaults = { eps = 0 } }
)

--- `BCEWithLogitsLoss(weight, {pos_weight, ignore_index, normalize = false, reduction = "mean",
--- loss_weight = 1})` applies `nn.binary_cross_entropy_with_logits`.
---@class wick.nn.BCEWithLogitsLoss: wick.nn.Module
nn.BCEWithLogitsLoss = function_class(
  "BCEWithLogitsLoss",
  "binary_cross_entropy_with_logits",
  2,
  as_loss {
    "weight",
    "*",
    "pos_weight",
    "ignore_index",
    "normalize",
    defaults = { normalize = false },
  }
)

--- `SoftMarginLoss{reduction = "mean", loss_weight = 1}` applies `nn.soft_margin_loss`.
---@class wick.nn.SoftMarginLoss: wick.nn.Module
nn.SoftMarginLoss = function_class("SoftMarginLoss", "soft_margin_loss", 2, as_loss {})

--- `MultiLabelSoftMarginLoss(weight, {reduction = "mean", loss_weight = 1})` applies
--- `nn.multilabel_soft_margin_loss`.
---@class wick.nn.MultiLabelSoftMarginLoss: wick.nn.Module
nn.MultiLabelSoftMarginLoss =
  function_class("MultiLabelSoftMarginLoss", "multilabel_soft_margin_loss", 2, as_loss { "weight" })

--- `KLDivLoss{log_target = false, reduction = "mean", loss_weight = 1}` applies `nn.kl_div`.
---@class wick.nn.KLDivLoss: wick.nn.Module
nn.KLDivLoss = function_class(
  "KLDivLoss",
  "kl_div",
  2,
  as_loss {
    "*",
    "log_target",
    defaults = { log_target = false },
    rules = { reduction = layer.choice("none", "mean", "sum", "batchmean") },
  }
)

--- `PoissonNLLLoss(log_input = true, full = false, {eps = 1e-8, reduction = "mean",
--- loss_weight = 1})` applies `nn.poisson_nll_loss`.
---@class wick.nn.PoissonNLLLoss: wick.nn.Module
nn.PoissonNLLLoss = function_class(
  "PoissonNLLLoss",
  "poisson_nll_loss",
  2,
  as_loss {
    "log_input",
    "full",
    "*",
    "eps",
    defaults = { log_input = true, full = false, eps = 1e-8 },
  }
)

--- `GaussianNLLLoss{full = false, eps = 1e-6, reduction = "mean", loss_weight = 1}` applies
--- `nn.gaussian_nll_loss`.
---@class wick.nn.GaussianNLLLoss: wick.nn.Module
nn.GaussianNLLLoss = function_class(
  "GaussianNLLLoss",
  "gaussian_nll_loss",
  3,
  as_loss { "*", "full", "eps", defaults = { full = false, eps = 1e-6 } }
)

--- `HingeLoss(margin = 1, {squared = false, one_vs_rest = false, reduction = "mean",
--- loss_weight = 1})` applies `nn.hinge_loss`.
---@class wick.nn.HingeLoss: wick.nn.Module
nn.HingeLoss = function_class(
  "HingeLoss",
  "hinge_loss",
  2,
  as_loss {
    "margin",
    "*",
    "squared",
    "one_vs_rest",
    defaults = { margin = 1, squared = false, one_vs_rest = false },
  }
)

--- `ModifiedHuberLoss{reduction = "mean", loss_weight = 1}` applies `nn.modified_huber_loss`.
---@class wick.nn.ModifiedHuberLoss: wick.nn.Module
nn.ModifiedHuberLoss = function_class("ModifiedHuberLoss", "modified_huber_loss", 2, as_loss {})

--- `MarginRankingLoss(margin = 0, {reduction = "mean", loss_weight = 1})` applies
--- `nn.margin_ranking_loss`.
---@class wick.nn.MarginRankingLoss: wick.nn.Module
nn.MarginRankingLoss = function_class(
  "MarginRankingLoss",
  "margin_ranking_loss",
  3,
  as_loss { "margin", defaults = { margin = 0 } }
)

--- `HingeEmbeddingLoss(margin = 1, {reduction = "mean", loss_weight = 1})` applies
--- `nn.hinge_embedding_loss`.
---@class wick.nn.HingeEmbeddingLoss: wick.nn.Module
nn.HingeEmbeddingLoss = function_class(
  "HingeEmbeddingLoss",
  "hinge_embedding_loss",
  2,
  as_loss { "margin", defaults = { margin = 1 } }
)

--- `MultiMarginLoss(p = 1, margin = 1, weight, {reduction = "mean", loss_weight = 1})` applies
--- `nn.multi_margin_loss`.
---@class wick.nn.MultiMarginLoss: wick.nn.Module
nn.MultiMarginLoss = function_class(
  "MultiMarginLoss",
  "multi_margin_loss",
  2,
  as_loss { "p", "margin", "weight", defaults = { p = 1, margin = 1 } }
)

--- `MarginCrossEntropyLoss(margin1 = 1, margin2 = 0.5, margin3 = 0, scale = 64,
--- {return_softmax = false, reduction = "mean", loss_weight = 1})` applies
--- `nn.margin_cross_entropy`.
---@class wick.nn.MarginCrossEntropyLoss: wick.nn.Module
nn.MarginCrossEntropyLoss = function_class(
  "MarginCrossEntropyLoss",
  "margin_cross_entropy",
  2,
  as_loss {
    "margin1",
    "margin2",
    "margin3",
    "scale",
    "*",
    "return_softmax",
    defaults = { margin1 = 1, margin2 = 0.5, margin3 = 0, scale = 64, return_softmax = false },
  }
)

--- `TripletMarginLoss(margin = 1, p = 2, eps = 1e-6, swap = false, {squared = false,
--- reduction = "mean", loss_weight = 1})` applies `nn.triplet_margin_loss`.
---@class wick.nn.TripletMarginLoss: wick.nn.Module
nn.TripletMarginLoss = function_class(
  "TripletMarginLoss",
  "triplet_margin_loss",
  3,
  as_loss {
    "margin",
    "p",
    "eps",
    "swap",
    "*",
    "squared",
    defaults = { margin = 1, p = 2, eps = 1e-6, swap = false, squared = false },
  }
)

--- `CosineEmbeddingLoss(margin = 0, {reduction = "mean", loss_weight = 1})` applies
--- `nn.cosine_embedding_loss`.
---@class wick.nn.CosineEmbeddingLoss: wick.nn.Module
nn.CosineEmbeddingLoss = function_class(
  "CosineEmbeddingLoss",
  "cosine_embedding_loss",
  3,
  as_loss { "margin", defaults = { margin = 0 } }
)

--- `NPairLoss(l2_reg = 0.002, {reduction = "mean", loss_weight = 1})` applies `nn.npair_loss`.
---@class wick.nn.NPairLoss: wick.nn.Module
nn.NPairLoss =
  function_class("NPairLoss", "npair_loss", 3, as_loss { "l2_reg", defaults = { l2_reg = 0.002 } })

--- `CosineSimilarity(dim = 2, eps = 1e-8)` applies `nn.cosine_similarity`.
---@class wick.nn.CosineSimilarity: wick.nn.Module
nn.CosineSimilarity = function_class(
  "CosineSimilarity",
  "cosine_similarity",
  2,
  { "dim", "eps", defaults = { dim = 2, eps = 1e-8 } }
)

--- `PairwiseDistance(p = 2, eps = 1e-6, keepdim = false, {squared = false})` applies
--- `nn.pairwise_distance`.
---@class wick.nn.PairwiseDistance: wick.nn.Module
nn.PairwiseDistance = function_class("PairwiseDistance", "pairwise_distance", 2, {
  "p",
  "eps",
  "keepdim",
  "*",
  "squared",
  defaults = { p = 2, eps = 1e-6, keepdim = false, squared = false },
})

local CENTER = as_loss {
  "num_classes",
  "num_features",
  "alpha",
  "*",
  "device",
  "dtype",
  required = 2,
  defaults = { alpha = 0.5 },
  rules = {
    num_classes = layer.whole(1),
    num_features = layer.whole(1),
    alpha = layer.NUMBER,
    reduction = REDUCTION,
    loss_weight = layer.NUMBER,
  },
}

--- `CenterLoss(num_classes, num_features, alpha = 0.5, {reduction = "mean", loss_weight = 1})`
--- applies `nn.center_loss` to its buffer `centers`, which starts at zero and moves while training.
---@class wick.nn.CenterLoss: wick.nn.Module
nn.CenterLoss = layer.class("CenterLoss", CENTER)

function nn.CenterLoss:init(...)
  local given = layer.configure(self, CENTER, ...)
  self:register_buffer("centers", layer.filled({ self.num_classes, self.num_features }, 0, given))
end

---@param input wick.Tensor
---@param target wick.Tensor
---@param sample_weight wick.Tensor?
---@return wick.Tensor
function nn.CenterLoss:forward(input, target, sample_weight)
  return core.nn.center_loss(input, target, self.centers, self.alpha, self.training, {
    reduction = self.reduction,
    sample_weight = sample_weight,
    loss_weight = self.loss_weight,
  })
end

return nn
