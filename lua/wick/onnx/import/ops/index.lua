--- Ops that take or give indices.
local core = require "wick.core"

local internal, ops = core.internal, core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

---@param node wick.onnx.Node
---@param default integer
---@return wick.Tensor, integer dim
local function input_and_dim(node, default)
  local x = node:tensor(1)
  return x, node:dim(node:int("axis", default), x.ndim)
end

function onnx.Gather(node)
  local x, dim = input_and_dim(node, 0)
  if #node:operand(2).shape > 0 then return x:index_select(dim, node:positions(2)) end
  local index = node:integers(2)[1]
  if type(index) == "number" then return x:select(dim, index < 0 and index or index + 1) end
  return x:index_select(dim, node:positions(2)):squeeze(dim)
end

function onnx.GatherElements(node)
  local x, dim = input_and_dim(node, 0)
  return x:gather(dim, node:positions(2))
end

--- Each of the first `batch_dims` dims becomes one more coordinate.
function onnx.GatherND(node)
  local x, positions, batch_dims = node:tensor(1), node:positions(2), node:int("batch_dims", 0)
  node:expect(
    batch_dims >= 0 and batch_dims < positions.ndim,
    "batch_dims cannot be %d",
    batch_dims
  )
  for dim = batch_dims, 1, -1 do
    local counting = ops.arange(1, positions:size(dim) + 1)
    for _ = dim + 1, positions.ndim do
      counting = counting:unsqueeze(-1)
    end
    positions = ops.cat({ counting:expand_as(positions:narrow(-1, 1, 1)), positions }, -1)
  end
  return x:gather_nd(positions)
end

local REDUCTIONS = { none = false, add = "sum", mul = "prod", max = "amax", min = "amin" }

function onnx.ScatterElements(node)
  local x, dim = input_and_dim(node, 0)
  local reduction = node:choice("reduction", "none", REDUCTIONS)
  if not reduction then return x:scatter(dim, node:positions(2), node:tensor(3)) end
  return x:scatter_reduce(dim, node:positions(2), node:tensor(3), reduction)
end

onnx.Scatter = onnx.ScatterElements

function onnx.ScatterND(node)
  local x, positions, updates = node:tensor(1), node:positions(2), node:tensor(3)
  local reduction = node:choice("reduction", "none", REDUCTIONS)
  local count = positions.ndim > 0 and positions:size(-1)
  node:expect(type(count) == "number" and count <= x.ndim, "the indices do not fit the data")
  local coordinates = positions:unbind(-1)
  if not reduction then return x:index_put(coordinates, updates) end
  local rows = 0
  for dim, coordinate in ipairs(coordinates) do
    rows = internal.fit_positions(coordinate, x:size(dim), "raise") - 1 + rows * x:size(dim)
  end
  local slices = updates:unsqueeze(1):flatten(1, positions.ndim)
  local reduced = x:flatten(1, count)
    :index_reduce(1, ops.add(rows, 1):reshape(-1), slices, reduction)
  return reduced:reshape_as(x)
end

function onnx.NonZero(node)
  local x = node:tensor(1)
  return (internal.nonzero(x.ndim > 0 and x or x:unsqueeze(1)) - 1):t()
end

function onnx.Compress(node)
  local x, axis = node:tensor(1), node:attribute("axis", "int")
  local kept = internal.nonzero(node:tensor(2)):squeeze(2)
  if axis then return x:index_select(node:dim(axis, x.ndim), kept) end
  return x:flatten():index_select(1, kept)
end

function onnx.Unique(node)
  local x, axis = node:tensor(1), node:attribute("axis", "int")
  local order = node:flag("sorted", true) and "sorted" or "seen"
  local distinct, inverse, counts, first =
    internal.unique(x, axis and node:dim(axis, x.ndim), order)
  return distinct, first - 1, inverse:flatten() - 1, counts
end

function onnx.TopK(node)
  local x, dim = input_and_dim(node, -1)
  local count = node.opset < 10 and node:int "k" or node:number(2)
  node:ignore "sorted" -- sorted results serve either way
  local best, positions = x:topk(count, dim, node:flag("largest", true))
  return best, positions - 1
end

for name, op in pairs { ArgMax = ops.argmax, ArgMin = ops.argmin } do
  onnx[name] = function(node)
    local x, dim = input_and_dim(node, 0)
    local keepdim = node:flag("keepdims", true)
    if not node:flag "select_last_index" then return op(x, dim, keepdim) - 1 end
    return x:size(dim) - op(x:flip(dim), dim, keepdim)
  end
end

function onnx.ReverseSequence(node)
  local x = node:tensor(1)
  local dims = node:dims({ node:int("time_axis", 0), node:int("batch_axis", 1) }, x.ndim)
  local steps, lengths = ops.arange(1, x:size(dims[1]) + 1):unsqueeze(2), node:tensor(2):long()
  local positions = ops.where(steps:le(lengths), lengths + 1 - steps, steps)
  for _ = 3, x.ndim do
    positions = positions:unsqueeze(-1)
  end
  return x:gather(dims[1], positions:movedim({ 1, 2 }, dims):expand_as(x))
end

return onnx
