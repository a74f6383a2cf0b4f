--- Axes that only a run knows. A model may feed them as a tensor, while our dims are fixed, so the
--- axes are moved to a fixed place by a permutation that the run computes.
local core = require "wick.core"

local internal, ops = core.internal, core.functions

local axes = {}

--- The axes in an input as dims, in a vector that fails the run if one is out of range.
---@param node wick.onnx.Node
---@param i integer
---@param rank integer
---@return wick.Tensor
function axes.dims(node, i, rank)
  return internal.fit_positions(node:positions(i):reshape(-1), rank, "raise")
end

--- A vector with an item for each dim: those of `given` at `dims`, and `rest` elsewhere.
---@param dims wick.Tensor
---@param given wick.Tensor|number
---@param rest wick.Tensor
---@return wick.Tensor
function axes.spread(dims, given, rest) return rest:scatter(1, dims, given) end

--- Which of all dims are among `dims`, as 0 or 1.
---@param dims wick.Tensor
---@param rank integer
---@return wick.Tensor
function axes.mask(dims, rank) return axes.spread(dims, 1, ops.zeros({ rank }, { dtype = "int64" })) end

--- Puts the masked dims last, and gives the order that it used.
---@param x wick.Tensor
---@param mask wick.Tensor
---@return wick.Tensor, wick.Tensor
function axes.move_last(x, mask)
  local order = mask:argsort(1, false, { stable = true })
  return internal.permute_by(x, order), order
end

--- Applies a function along the one axis in an input, which it gets as a dim. It keeps the rank.
---@param node wick.onnx.Node
---@param i integer
---@param x wick.Tensor
---@param fn fun(x: wick.Tensor, dim: integer): wick.Tensor
---@return wick.Tensor
function axes.along(node, i, x, fn)
  local axis = node:number(i)
  if type(axis) == "number" then return fn(x, node:dim(axis, x.ndim)) end
  local moved, order = axes.move_last(x, axes.mask(axes.dims(node, i, x.ndim), x.ndim))
  return internal.permute_by(fn(moved, x.ndim), order:argsort())
end

return axes
