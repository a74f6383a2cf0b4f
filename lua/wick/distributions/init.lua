--- Probability distributions: samples, log-probabilities, entropies and divergences.
local arguments = require "wick.arguments"
local base = require "wick.distributions.base"
local class = require "wick.class"
local discrete = require "wick.distributions.discrete"
local multivariate = require "wick.distributions.multivariate"
local wick = require "wick"

---@class wick.distributions
---@field [string] any
local distributions = { Distribution = base.Distribution }

local PARTS = { (require "wick.distributions.continuous"), discrete.classes, multivariate.classes }
for _, part in ipairs(PARTS) do
  for name, value in pairs(part) do
    distributions[name] = value
  end
end

---@type table<table, table<table, function>>
local divergences = {}

--- Has `kl_divergence` call `fn(p, q)` for distributions of these two classes, or of classes that
--- extend them.
---@param type_p table
---@param type_q table
---@param fn fun(p: any, q: any): wick.Tensor
function distributions.register_kl(type_p, type_q, fn)
  arguments.expect(class.is_class(type_p), "register_kl", "type_p", "a class", type_p)
  arguments.expect(class.is_class(type_q), "register_kl", "type_q", "a class", type_q)
  arguments.expect(arguments.is_callable(fn), "register_kl", "fn", "a function", fn)
  divergences[type_p] = divergences[type_p] or {}
  divergences[type_p][type_q] = fn
end

--- An object's class and those that it extends, the nearest first.
---@param object table
---@return table[]
local function lineage(object)
  local classes = { object[class.CLASS] }
  while getmetatable(classes[#classes]).__index do
    classes[#classes + 1] = getmetatable(classes[#classes]).__index
  end
  return classes
end

--- The Kullback-Leibler divergence KL(p ‖ q) for each pair in the broadcast batches. It is known
--- for two distributions of one class, for `Uniform` against `Normal`, and after `register_kl`.
---@param p wick.distributions.Distribution
---@param q wick.distributions.Distribution
---@return wick.Tensor
function distributions.kl_divergence(p, q)
  local name = "kl_divergence"
  arguments.expect(base.is_distribution(p), name, "p", "a distribution", p)
  arguments.expect(base.is_distribution(q), name, "q", "a distribution", q)
  for _, of_p in ipairs(lineage(p)) do
    for _, of_q in ipairs(lineage(q)) do
      local divergence = divergences[of_p] and divergences[of_p][of_q]
      if divergence then return divergence(p, q) end
    end
  end
  local hint = "none is known between %s and %s; register_kl adds one"
  return arguments.fail(name, hint, class.name_of(p), class.name_of(q)) --[[@as any]]
end

---@param what string
---@param first any
---@param second any
local function expect_same(what, first, second)
  if first == second or wick.is_tensor(first) or wick.is_tensor(second) then return end
  arguments.fail("kl_divergence", "p and q differ in %s: %d and %d", what, first, second)
end

---@type table<string, fun(p: any, q: any): wick.Tensor>
local WITHIN_CLASS = {
  Normal = function(p, q)
    local ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio:square() + shift:square() - 1) / 2 - ratio:log()
  end,
  Uniform = function(p, q)
    local sticks_out = p.low:lt(q.low) + p.high:gt(q.high)
    return (q:entropy() - p:entropy()):masked_fill(sticks_out, math.huge)
  end,
  Laplace = function(p, q)
    local ratio, gap = p.scale / q.scale, (p.loc - q.loc):abs()
    return ratio * (-gap / p.scale):exp() + gap / q.scale - ratio:log() - 1
  end,
  Exponential = function(p, q)
    local ratio = q.rate / p.rate
    return ratio - ratio:log() - 1
  end,
  Categorical = function(p, q)
    expect_same("their number of categories", p.probs:size(-1), q.probs:size(-1))
    local is_unused, is_ruled_out = p.probs:eq(0), q.probs:eq(0) + q.logits:isinf()
    local terms = p.probs * (p.logits - q.logits):masked_fill(is_unused + is_ruled_out, 0)
    return terms:masked_fill(is_ruled_out * is_unused:logical_not(), math.huge):sum(-1)
  end,
  Bernoulli = function(p, q)
    return distributions.kl_divergence(discrete.as_categorical(p), discrete.as_categorical(q))
  end,
  Independent = function(p, q)
    local count = p.reinterpreted_batch_ndims
    expect_same("reinterpreted_batch_ndims", count, q.reinterpreted_batch_ndims)
    return multivariate.sum_last(distributions.kl_divergence(p.base_dist, q.base_dist), count)
  end,
  MultivariateNormal = function(p, q)
    expect_same("the length of their vectors", p.event_shape[1], q.event_shape[1])
    local spread = multivariate.whitened_squares(q, p.factor)
    local shift = multivariate.whitened_squares(q, (p.loc - q.loc):unsqueeze(-1))
    local scales = multivariate.log_scale(q) - multivariate.log_scale(p)
    return (spread + shift - p.event_shape[1]) / 2 + scales
  end,
}
for name, divergence in pairs(WITHIN_CLASS) do
  distributions.register_kl(distributions[name], distributions[name], divergence)
end

distributions.register_kl(
  distributions.Uniform,
  distributions.Normal,
  function(p, q) return p.variance / (2 * q.variance) - q:log_prob(p.mean) - p:entropy() end
)

return distributions
