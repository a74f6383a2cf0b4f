--- What the linear models and the trees of ai.onnx.ml share: rows of features in, scores out.
local core = require "wick.core"
local values = require "wick.onnx.import.values"

local ops = core.functions

local scores = {}

---@param items (number|boolean)[]
---@param dtype string
---@return wick.Tensor
function scores.vector(items, dtype) return values.constant(items, { #items }, dtype) end

--- The first input as a matrix; a vector is one row.
---@param node wick.onnx.Node
---@return wick.Tensor
function scores.rows(node)
  local x = node:tensor(1)
  node:expect(x.ndim == 1 or x.ndim == 2, "the input must have 1 or 2 dims, got %d", x.ndim)
  return x.ndim == 1 and x:unsqueeze(1) or x
end

---@type table<string, fun(y: wick.Tensor): wick.Tensor>
scores.TRANSFORMS = {
  NONE = function(y) return y end,
  LOGISTIC = function(y) return y:sigmoid() end,
  PROBIT = function(y) return (y * 2 - 1):erfinv() * math.sqrt(2) end,
  SOFTMAX = function(y) return y:softmax(2) end,
  SOFTMAX_ZERO = function(y)
    local is_zero = y:abs():le(1e-7)
    return ops.where(is_zero, 0, y:masked_fill(is_zero, -math.huge):softmax(2))
  end,
}

---@param node wick.onnx.Node
---@param y wick.Tensor
---@return wick.Tensor
function scores.transform(node, y)
  return node:choice("post_transform", "NONE", scores.TRANSFORMS)(y):float()
end

---@param node wick.onnx.Node
---@param name string
---@return wick.Tensor
function scores.labels(node, name)
  local labels = node:ints(name)
  node:expect(labels and #labels > 0, "only labels that are integers are supported")
  return scores.vector(labels or {}, "int64")
end

return scores
