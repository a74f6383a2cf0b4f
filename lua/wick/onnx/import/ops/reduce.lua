--- Ops that combine the elements along some axes.
local axes = require "wick.onnx.import.axes"
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

---@alias wick.onnx.Reduction fun(x: wick.Tensor, dims: integer[], keepdim: boolean): wick.Tensor

local LARGEST = { uint8 = 255, int8 = 127, int16 = 32767, int32 = 2147483647 }

--- The largest or the smallest value of a dtype, which is what no elements reduce to.
---@param dtype string
---@param sign 1|-1
---@return number|boolean
local function limit_of(dtype, sign)
  if dtype == "bool" then return sign > 0 end
  if dtype:find "float" then return sign * math.huge end
  local largest = LARGEST[dtype] or math.maxinteger or 2 ^ 63 - 1024
  return sign > 0 and largest or dtype == "uint8" and 0 or -largest - 1
end

---@param reduction wick.onnx.Reduction
---@return wick.onnx.Reduction
local function in_floats(reduction)
  return function(x, dims, keepdim)
    return reduction(x:is_floating_point() and x or x:double(), dims, keepdim)
  end
end

---@type table<string, wick.onnx.Reduction>
local REDUCTIONS = {
  ReduceL1 = function(x, dims, keepdim) return x:abs():sum(dims, keepdim) end,
  ReduceL2 = in_floats(function(x, dims, keepdim) return x:norm(2, dims, keepdim) end),
  ReduceLogSum = in_floats(function(x, dims, keepdim) return x:sum(dims, keepdim):log() end),
  ReduceLogSumExp = in_floats(ops.logsumexp),
  ReduceMax = ops.amax,
  ReduceMean = in_floats(ops.mean),
  ReduceMin = ops.amin,
  ReduceProd = ops.prod,
  ReduceSum = ops.sum,
  ReduceSumSquare = function(x, dims, keepdim) return x:square():sum(dims, keepdim) end,
}
local SIGNS = { ReduceMax = -1, ReduceMin = 1 }

--- Our amax and amin refuse an empty dim, where ONNX's give the dtype's limit. So such a dim gains it.
---@param x wick.Tensor
---@param dims integer[]
---@param sign 1|-1
---@return wick.Tensor
local function with_limit(x, dims, sign)
  for _, dim in ipairs(dims) do
    local sizes = x.shape
    sizes[dim] = scalar.where(scalar.eq(sizes[dim], 0), 1, 0)
    if sizes[dim] ~= 0 then
      x = ops.cat({ x, ops.full(sizes, limit_of(x.dtype, sign), { dtype = x.dtype }) }, dim)
    end
  end
  return x
end

---@param first integer
---@param last integer
---@return integer[]
local function range(first, last)
  local dims = {}
  for dim = first, last do
    dims[#dims + 1] = dim
  end
  return dims
end

---@param node wick.onnx.Node
---@return wick.Tensor
local function reduce(node)
  local name, x, keepdim = node.op_type, node:tensor(1), node:flag("keepdims", true)
  local chosen = node:list("axes", 2, name == "ReduceSum" and 13 or 18) or {}
  local is_noop = node:flag "noop_with_empty_axes" and #chosen == 0
  local function apply(input, dims, keeps)
    if SIGNS[name] then input = with_limit(input, dims, SIGNS[name]) end
    local result = REDUCTIONS[name](input, dims, keeps)
    return result.dtype == x.dtype and result or result:to(x.dtype)
  end
  if is_noop or x.ndim == 0 then return apply(x:unsqueeze(1), { 1 }, false) end
  if scalar.all_known(chosen) then
    return apply(x, #chosen > 0 and node:dims(chosen, x.ndim) or range(1, x.ndim), keepdim)
  end
  node:expect(#chosen <= x.ndim, "it has %d axes for %d dims", #chosen, x.ndim)
  local mask = axes.mask(axes.dims(node, 2, x.ndim), x.ndim)
  local result = apply(axes.move_last(x, mask), range(x.ndim - #chosen + 1, x.ndim), false)
  return keepdim and result:reshape(ops.where(mask:bool(), 1, x:shape_as_tensor())) or result
end

for name in pairs(REDUCTIONS) do
  onnx[name] = reduce
end

for name, op in pairs { CumSum = ops.cumsum, CumProd = ops.cumprod } do
  onnx[name] = function(node)
    local x = node:tensor(1)
    local options =
      { dtype = x.dtype, exclusive = node:flag "exclusive", reverse = node:flag "reverse" }
    return axes.along(node, 2, x, function(input, dim) return op(input, dim, options) end)
  end
end

---@param x wick.Tensor
---@param dim integer
---@return wick.Tensor
local function hardmax(x, dim) return ops.zeros_like(x):scatter(dim, x:argmax(dim, true), 1) end

--- Before opset 13, these work on all the dims from `axis` as one.
for name, op in pairs { Softmax = ops.softmax, LogSoftmax = ops.log_softmax, Hardmax = hardmax } do
  onnx[name] = function(node)
    local x = node:tensor(1)
    local dim =
      node:dim(node:int("axis", node.opset < 13 and math.min(1, x.ndim - 1) or -1), x.ndim)
    if node.opset >= 13 or dim == x.ndim then return op(x, dim) end
    return op(x:flatten(dim), dim):reshape_as(x)
  end
end

return onnx
