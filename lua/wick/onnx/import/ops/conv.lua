--- Convolutions.
local Windows = require "wick.onnx.import.windows"
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

---@param node wick.onnx.Node
---@return wick.Tensor input, wick.Tensor weight, wick.onnx.Windows
local function read_filters(node)
  local x, weight = node:tensor(1), node:tensor(2)
  local kernel, stated = Windows.sizes_of(node, weight), node:ints "kernel_shape" or {}
  for i = 1, #stated > 0 and math.max(#stated, #kernel) or 0 do
    local agrees = stated[i] == kernel[i] or not scalar.known(kernel[i])
    node:expect(agrees, "kernel_shape does not agree with the weights")
  end
  return x, weight, Windows.read(node, Windows.sizes_of(node, x), kernel)
end

function onnx.Conv(node)
  local x, weight, w = read_filters(node)
  local padding, groups = w:pad_same():padding(), node:int("group", 1)
  return w:op "conv"(x, weight, node:optional(3), w.strides, padding, w.dilations, groups)
end

--- A size that is asked for sets the padding; one beyond the filters' reach adds to the end.
function onnx.ConvTranspose(node)
  local x, weight, w = read_filters(node)
  local extra = Windows.attribute(node, "output_padding", w.rank, 0)
  local wanted = node:ints "output_shape" or {}
  local skipped = #wanted - w.rank
  node:expect(#wanted == 0 or skipped == 0 or skipped == 2, "output_shape has %d sizes", #wanted)
  for i, stride in ipairs(w.strides) do
    if #wanted > 0 or w.same then
      local total = w:span(i) + extra[i] - stride
      if #wanted > 0 then total = total + w.sizes[i] * stride - wanted[skipped + i] end
      w:share(i, scalar.max(total, 0))
      extra[i] = extra[i] - scalar.min(total, 0)
    end
    local cancelled = scalar.min(extra[i], w.after[i])
    extra[i], w.after[i] = extra[i] - cancelled, w.after[i] - cancelled
  end
  local bias, groups = node:optional(3), node:int("group", 1)
  return w:op "conv_transpose"(x, weight, bias, w.strides, w:padding(), extra, groups, w.dilations)
end

--- `nn.fold` for any number of dims, without padding.
---@param columns wick.Tensor
---@param w wick.onnx.Windows
---@param sizes wick.onnx.Scalar[]
---@return wick.Tensor
local function fold(columns, w, sizes)
  local places = ops.zeros({ 1, 1 }, { dtype = "int64" }) -- by tap and window, from 0
  for i, size in ipairs(sizes) do
    local taps = ops.arange(0, w:span(i), w.dilations[i]):view(-1, 1, 1)
    local starts = ops.arange(0, size - w:span(i) + 1, w.strides[i])
    places = (places:unsqueeze(2):unsqueeze(4) * size + taps + starts):flatten(3, 4):flatten(1, 2)
  end
  local patches = columns:unflatten(2, { -1, places:size(1) })
  local planes = patches:new_zeros { patches:size(1), patches:size(2), scalar.product(sizes) }
  return planes:index_add(3, places:flatten() + 1, patches:flatten(3, 4)):unflatten(3, sizes)
end

function onnx.Col2Im(node)
  local x, w = node:tensor(1), Windows.read(node, node:integers(2), node:integers(3))
  node:expect(x.ndim == 3, "the input must have 3 dims, got %d", x.ndim)
  node:expect(w.rank >= 1 and w.rank <= 6, "images of %d dims are not supported", w.rank)
  local sizes, before, after = {}, {}, {}
  for i, size in ipairs(w.sizes) do
    sizes[i], before[i], after[i] = size + w.before[i] + w.after[i], -w.before[i], -w.after[i]
  end
  local is_image = w.rank == 2 and x:is_floating_point()
  local whole = is_image and core.nn.fold(x, sizes, w.kernel, w.dilations, 0, w.strides)
  return Windows.padded(whole or fold(x, w, sizes), before, after)
end

return onnx
