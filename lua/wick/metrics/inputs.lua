--- Checks the options of a metric, and flattens its batches to one entry for each target.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local wick = require "wick"

local inputs = {}

---@param metric wick.metrics.Metric
---@param ok any
---@param what string
---@param expected string
---@param value any
function inputs.expect(metric, ok, what, expected, value)
  arguments.expect(ok, class.name_of(metric), what, expected, value)
end
local expect = inputs.expect

--- Raises unless an option is absent, or a whole number of at least `least`.
---@param metric wick.metrics.Metric
---@param key string
---@param least integer
function inputs.check_count(metric, key, least)
  local value = metric[key]
  local ok = value == nil or (type(value) == "number" and value % 1 == 0 and value >= least)
  expect(metric, ok, key, "a whole number of at least " .. least, value)
end

---@param metric wick.metrics.Metric
---@param key string
---@param choices string[]
function inputs.check_choice(metric, key, choices)
  for _, choice in ipairs(choices) do
    if metric[key] == choice then return end
  end
  expect(metric, false, key, 'one of "' .. table.concat(choices, '", "') .. '"', metric[key])
end

--- A free size is a tensor, and may turn out to be any number.
---@param a integer|wick.Tensor
---@param b integer|wick.Tensor
---@return boolean
local function may_be_equal(a, b) return type(a) ~= "number" or type(b) ~= "number" or a == b end

--- A tensor's elements as a vector, which must be as long as `model` if that is given.
---@param metric wick.metrics.Metric
---@param what string
---@param value any
---@param model wick.Tensor?
---@return wick.Tensor
function inputs.vector(metric, what, value, model)
  expect(metric, core.is_tensor(value), what, "a tensor", value)
  if not model then return value:flatten() end
  local fits = may_be_equal(value:numel(), model:size(1))
  expect(metric, fits, what, "as many as the predictions, " .. tostring(model:size(1)), value)
  return value:reshape(model:size(1))
end

--- Float64 weights, which are ones unless given.
---@param metric wick.metrics.Metric
---@param weight any
---@param model wick.Tensor a vector
---@return wick.Tensor
function inputs.weights(metric, weight, model)
  if weight == nil then return wick.ones_like(model, { dtype = "float64" }) end
  return inputs.vector(metric, "weight", weight, model):double()
end

---@param labels wick.Tensor
---@return wick.Tensor
local function as_classes(labels)
  return labels.dtype == "bool" and labels:long() + 1 or labels:long()
end

--- Labels and their weights. An ignored label becomes class 1 with no weight.
---@param metric wick.metrics.Metric
---@param preds wick.Tensor with a row for each target
---@param target any
---@param weight any
---@return wick.Tensor labels, wick.Tensor weights, wick.Tensor ignored
function inputs.labels(metric, preds, target, weight)
  local labels = inputs.vector(metric, "target", target, preds)
  expect(metric, not labels:is_floating_point(), "target", "integer classes or bool", target)
  labels = as_classes(labels)
  local ignored = labels:eq(metric.ignore_index)
  local weights = inputs.weights(metric, weight, labels)
  return labels:masked_fill(ignored, 1), weights:masked_fill(ignored, 0), ignored
end

--- Scores as a matrix with a column for each class.
---@param metric wick.metrics.Metric
---@param preds any
---@return wick.Tensor
function inputs.scores(metric, preds)
  local ok = core.is_tensor(preds) and preds:is_floating_point() and preds.ndim >= 2
  expect(metric, ok, "preds", "floating-point, with a dim for the classes", preds)
  return preds:movedim(metric.dim, -1):flatten(1, -2)
end

--- Whether there is a score for each class, and not one prediction for each target.
---@param metric wick.metrics.Metric
---@param preds any
---@param target any
---@return boolean
function inputs.has_classes(metric, preds, target)
  expect(metric, core.is_tensor(preds), "preds", "a tensor", preds)
  expect(metric, core.is_tensor(target), "target", "a tensor", target)
  if not preds:is_floating_point() or preds.ndim < 2 or preds:size(metric.dim) == 1 then
    return false
  end
  if preds.ndim ~= target.ndim then return true end
  for dim = 1, preds.ndim do
    if not may_be_equal(preds:size(dim), target:size(dim)) then return true end
  end
  return false
end

--- The predicted classes, the true ones and their weights.
---@param metric wick.metrics.Metric
---@param preds any
---@param target any
---@param weight any
---@return wick.Tensor predicted, wick.Tensor labels, wick.Tensor weights
function inputs.classes(metric, preds, target, weight)
  local predicted
  if inputs.has_classes(metric, preds, target) then
    predicted = inputs.scores(metric, preds):argmax(2)
  else
    predicted = preds:is_floating_point() and preds:gt(metric.threshold) or preds
    predicted = as_classes(predicted:flatten())
  end
  local labels, weights, ignored = inputs.labels(metric, predicted, target, weight)
  return predicted:masked_fill(ignored, 1), labels, weights
end

--- `a / b`, but 0 where `b` is.
---@param a wick.Tensor
---@param b wick.Tensor
---@return wick.Tensor
function inputs.ratio(a, b)
  local is_zero = b:eq(0)
  return (a / b:masked_fill(is_zero, 1)):masked_fill(is_zero, 0)
end

return inputs
