--- The features and linear models of ai.onnx.ml, as converters of scikit-learn write them.
local core = require "wick.core"
local scores = require "wick.onnx.import.scores"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

---@param node wick.onnx.Node
---@param name string
---@param default? number[]
---@return wick.Tensor
local function floats(node, name, default)
  return scores.vector(node:required(name, "floats", default), "float32")
end

onnx["ai.onnx.ml.ArrayFeatureExtractor"] = function(node)
  local x = node:tensor(1)
  return (x.ndim == 1 and x:unsqueeze(1) or x):index_select(-1, node:positions(2):flatten())
end

onnx["ai.onnx.ml.Binarizer"] = function(node)
  local x = node:tensor(1)
  return x:gt(node:float("threshold", 0)):to(x.dtype)
end

onnx["ai.onnx.ml.Scaler"] = function(node)
  local x = node:tensor(1)
  local offset, scale = floats(node, "offset", { 0 }), floats(node, "scale", { 1 })
  node:expect(x.ndim <= 2 or #offset * #scale == 1, "the input must have 1 or 2 dims")
  return ((x - offset:expand_as(x)) * scale:expand_as(x)):float()
end

local NORMS = {
  MAX = function(x) return x:amax(2, true) end,
  L1 = function(x) return x:abs():sum(2, true) end,
  L2 = function(x) return x:square():sum(2, true):sqrt() end,
}

onnx["ai.onnx.ml.Normalizer"] = function(node)
  local x = scores.rows(node):float()
  local norm = node:choice("norm", "MAX", NORMS)(x)
  return (x / ops.where(norm:eq(0), 1, norm)):reshape_as(node:tensor(1))
end

---@param node wick.onnx.Node
---@param count integer
---@return wick.Tensor
local function linear(node, count)
  local weight, bias = floats(node, "coefficients"), floats(node, "intercepts", { 0 })
  node:expect(count > 0 and #weight % count == 0, "the coefficients do not make %d rows", count)
  return core.nn.linear(scores.rows(node):float(), weight:view(count, -1), bias:expand { count })
end

onnx["ai.onnx.ml.LinearRegressor"] = function(node)
  return scores.transform(node, linear(node, node:int("targets", 1)))
end

onnx["ai.onnx.ml.LinearClassifier"] = function(node)
  local labels = scores.labels(node, "classlabels_ints")
  local is_whole = #labels > 1 and #floats(node, "intercepts") == #labels
  node:expect(is_whole, "only two or more classes, each with an intercept, are supported")
  node:ignore "multi_class" -- it says how the model was trained
  local y = linear(node, #labels)
  return labels:take(y:argmax(2)), scores.transform(node, y)
end

return onnx
