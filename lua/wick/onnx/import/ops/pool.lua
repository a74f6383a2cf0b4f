--- Pooling. Where our ops cannot pad as the node asks, the input is padded first.
local Windows = require "wick.onnx.import.windows"
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"

local ops, padded = core.functions, Windows.padded
local unpack = table.unpack or unpack

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

---@param node wick.onnx.Node
---@return wick.Tensor, wick.onnx.Windows, boolean ceil_mode
local function read_pooling(node)
  local x = node:tensor(1)
  local w = Windows.read(node, Windows.sizes_of(node, x)):pad_same()
  return x, w, node:flag "ceil_mode" and not w.same
end

--- The padding as our ops take it, if they can.
---@param w wick.onnx.Windows
---@return integer[]|"same"|nil
local function own_padding(w)
  if w.same == "upper" then return "same" end
  if not w:is_symmetric() then return nil end
  for i, kernel in ipairs(w.kernel) do
    if 2 * w.before[i] > kernel then return nil end
  end
  return w.before
end

--- The padding at the ends with which the last window is whole.
---@param w wick.onnx.Windows
---@param ceil_mode boolean
---@return wick.onnx.Scalar[]
local function whole_ends(w, ceil_mode)
  if not ceil_mode then return w.after end
  local ends = {}
  for i, stride in ipairs(w.strides) do
    local filled = w.sizes[i] + w.before[i]
    local count = scalar.ceil_div(filled + w.after[i] - w:span(i), stride) + 1
    count = scalar.where(scalar.lt((count - 1) * stride, filled), count, count - 1)
    ends[i] = w:overhang(i, count, w.before[i])
  end
  return ends
end

---@param w wick.onnx.Windows
---@return boolean
local function is_dilated(w) return math.max(unpack(w.dilations)) > 1 end

---@param x wick.Tensor already padded
---@param w wick.onnx.Windows
---@return wick.Tensor
local function window_sums(x, w)
  if not is_dilated(w) then return w:op "avg_pool"(x, w.kernel, w.strides, 0, false, true, 1) end
  local ones = x:new_ones(w.kernel):unsqueeze(1):unsqueeze(1)
  local sums = w:op "conv"(x:flatten(1, 2):unsqueeze(2), ones, nil, w.strides, 0, w.dilations)
  return sums:squeeze(2):unflatten(1, { x:size(1), x:size(2) })
end

--- ONNX's indices count through the whole input, from 0.
---@param positions wick.Tensor in the planes of `pooled`
---@param pooled wick.Tensor the input, perhaps padded
---@param before wick.onnx.Scalar[] its padding
---@param w wick.onnx.Windows
---@param by_column boolean
---@return wick.Tensor
local function indices_from(positions, pooled, before, w, by_column)
  local planes = ops.arange(0, pooled:size(1) * pooled:size(2))
  local indices = planes:view(pooled:size(1), pooled:size(2)) * scalar.product(w.sizes)
  for _ = 1, w.rank do
    indices = indices:unsqueeze(-1)
  end
  local rest = positions - 1
  if #before == 0 and not by_column then return indices + rest end
  for i = w.rank, 1, -1 do
    local size = pooled:size(i + 2)
    local place = (rest:remainder(size) - (before[i] or 0)):clamp(0, w.sizes[i] - 1)
    local step = by_column and scalar.product(w.sizes, 1, i - 1) or scalar.product(w.sizes, i + 1)
    indices, rest = indices + place * step, rest:floor_divide(size)
  end
  return indices
end

function onnx.MaxPool(node)
  local input, w, ceil_mode = read_pooling(node)
  local x = input:is_floating_point() and input or input:float()
  node:expect(x == input or input.dtype:find "int8", "%s is not supported", input.dtype)
  local padding, before, by_column = own_padding(w), {}, node:flag "storage_order"
  if not padding then
    x = padded(x, w.before, whole_ends(w, ceil_mode), -math.huge)
    before, ceil_mode = w.before, false
  end
  local maxima, positions =
    w:op "max_pool"(x, w.kernel, w.strides, padding, w.dilations, ceil_mode, node:wants(2))
  if maxima.dtype ~= input.dtype then maxima = maxima:to(input.dtype) end
  return maxima, positions and indices_from(positions, x, before, w, by_column)
end

function onnx.AveragePool(node)
  local x, w, ceil_mode = read_pooling(node)
  local padding, counts_padding = own_padding(w), node:flag "count_include_pad"
  if padding and not is_dilated(w) then
    return w:op "avg_pool"(x, w.kernel, w.strides, padding, ceil_mode, counts_padding)
  end
  local wide = x.dtype == "float64" and x or x:float()
  local ends, counted = whole_ends(w, ceil_mode), wide:new_ones(w.sizes):unsqueeze(1):unsqueeze(1)
  local beyond = {}
  for i, amount in ipairs(ends) do
    beyond[i] = amount - w.after[i]
  end
  counted = padded(padded(counted, w.before, w.after, counts_padding and 1 or 0), {}, beyond)
  local sums = window_sums(padded(wide, w.before, ends), w)
  return (sums / window_sums(counted, w):clamp_min(1)):to(x.dtype)
end

---@param node wick.onnx.Node
---@return number
local function power_of(node)
  local power = node.opset < 2 and node:float("p", 2) or node:int("p", 2)
  node:expect(power > 0, "p cannot be %s", power)
  return power
end

function onnx.LpPool(node)
  local x, w, ceil_mode = read_pooling(node)
  local power = power_of(node)
  x = padded(power % 2 == 0 and x or x:abs(), w.before, whole_ends(w, ceil_mode))
  if is_dilated(w) then return window_sums(x:pow(power), w):pow(1 / power) end
  return w:op "lp_pool"(x, power, w.kernel, w.strides)
end

---@param node wick.onnx.Node
---@return wick.Tensor, integer[] dims
local function read_global(node)
  local x, dims = node:tensor(1), {}
  node:expect(x.ndim >= 3, "the input must have at least 3 dims, got %d", x.ndim)
  for dim = 3, x.ndim do
    dims[dim - 2] = dim
  end
  return x, dims
end

function onnx.GlobalAveragePool(node)
  local x, dims = read_global(node)
  return x.ndim == 4 and core.nn.adaptive_avg_pool2d(x, 1) or x:mean(dims, true)
end

function onnx.GlobalMaxPool(node)
  local x, dims = read_global(node)
  return x:amax(dims, true)
end

function onnx.GlobalLpPool(node)
  local x, dims = read_global(node)
  return x:norm(power_of(node), dims, true)
end

--- The indices count through the whole output, also when its shape is given.
function onnx.MaxUnpool(node)
  local x = node:tensor(1)
  local w, shape = Windows.read(node, Windows.sizes_of(node, x)), x.shape
  for i, size in ipairs(w.sizes) do
    shape[i + 2] = (size - 1) * w.strides[i] + w:span(i) - w.before[i] - w.after[i]
  end
  if node:has(3) then shape = node:integers(3) end
  node:expect(#shape == x.ndim, "output_shape has %d sizes for %d dims", #shape, x.ndim)
  local positions = node:positions(2):expand_as(x):flatten()
  return x:new_zeros(shape):flatten():scatter(1, positions, x:flatten()):view(shape)
end

return onnx
