--- Ops of detection models, and those that warp images.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"
local vision = require "wick.vision"

local internal, ops = core.internal, core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

-- The names changed in opset 20.
local MODES = {
  nearest = "nearest",
  bilinear = "bilinear",
  linear = "bilinear",
  bicubic = "bicubic",
  cubic = "bicubic",
}
local PADDINGS = { zeros = "zeros", border = "border", reflection = "reflection" }

function onnx.GridSample(node)
  local x, grid = node:tensor(1), node:tensor(2)
  local mode, padding =
    node:choice("mode", "linear", MODES), node:choice("padding_mode", "zeros", PADDINGS)
  local dtype = x.dtype == grid.dtype and x.dtype or "float64"
  local y =
    core.nn.grid_sample(x:to(dtype), grid:to(dtype), mode, padding, node:flag "align_corners")
  return y:to(x.dtype)
end

--- ONNX does not say where a lone pixel is with aligned corners. Here it is at 0, as in PyTorch.
function onnx.AffineGrid(node)
  return core.nn.affine_grid(node:tensor(1), node:integers(2), node:flag "align_corners")
end

local ALIGNED = { half_pixel = true, output_half_pixel = false }

function onnx.RoiAlign(node)
  local x, corners, images = node:tensor(1), node:tensor(2), node:tensor(3)
  node:expect(x.ndim == 4 and corners.ndim == 2, "it needs images and a matrix of regions")
  local dtype = x.dtype == "float64" and "float64" or "float32"
  local boxes = ops.cat({ (images + 1):to(dtype):reshape(-1, 1), corners:to(dtype):detach() }, 2)
  local usual = node.opset < 16 and "output_half_pixel" or "half_pixel"
  local pooled = internal.pool_regions(
    x:to(dtype):permute(1, 3, 4, 2),
    boxes,
    { boxes:size(1), node:int("output_height", 1), node:int("output_width", 1) },
    node:float("spatial_scale", 1),
    node:int("sampling_ratio", 0),
    node:choice("coordinate_transformation_mode", usual, ALIGNED),
    node:choice("mode", "avg", { avg = "pool", max = "peak" })
  )
  return pooled:permute(1, 4, 2, 3):contiguous():to(x.dtype)
end

--- A box is its centre and size, or any two opposite corners.
---@param node wick.onnx.Node
---@return wick.Tensor
local function corners_of(node)
  local boxes = node:tensor(1):detach()
  node:expect(boxes.ndim == 3, "the boxes must have 3 dims, got %d", boxes.ndim)
  local a, b = boxes:slice(3, 1, 2), boxes:slice(3, 3, -1)
  if node:flag "center_point_box" then return ops.cat({ a - b / 2, a + b / 2 }, 3) end
  return ops.cat({ a:minimum(b), a:maximum(b) }, 3)
end

--- An input of one element, whose length the model may leave free.
---@param node wick.onnx.Node
---@param i integer
---@return wick.onnx.Scalar
local function limit_in(node, i)
  if not node:has(i) or node:constant(i) then return node:number(i, 0) end
  return node:tensor(i):reshape {}
end

function onnx.NonMaxSuppression(node)
  node:freeze(4, 5)
  local best, order = node:tensor(2):detach():sort(-1, true, { stable = true })
  if node:has(5) then order = order * best:gt(node:tensor(5):reshape {}) end
  local most = scalar.min(limit_in(node, 3), best:size(-1))
  local survives = internal.suppress_boxes(corners_of(node), order, nil, limit_in(node, 4), most)
  local found = internal.nonzero(survives)
  return ops.cat({ found:narrow(2, 1, 2), order:gather_nd(found):unsqueeze(2) }, 2) - 1
end

---@param node wick.onnx.Node
---@param name string
---@param size wick.onnx.Scalar what the shapes imply
---@param stated wick.onnx.Scalar
local function check_implied(node, name, size, stated)
  node:expect(not scalar.known(size, stated) or size == stated, "%s does not fit the inputs", name)
end

function onnx.DeformConv(node)
  local x, weight, offset = node:tensor(1), node:tensor(2), node:tensor(3)
  local is_2d = x.ndim == 4 and weight.ndim == 4 and offset.ndim == 4
  node:expect(is_2d, "only two spatial dims are supported")
  local pads, kernel = node:ints "pads" or { 0, 0, 0, 0 }, node:ints "kernel_shape"
  node:expect(
    #pads == 4 and math.min(pads[1], pads[2], pads[3], pads[4]) >= 0,
    "pads must be four sizes"
  )
  for i = 1, kernel and 2 or 0 do
    check_implied(node, "kernel_shape", weight:size(2 + i), assert(kernel)[i])
  end
  local taps = weight:size(3) * weight:size(4)
  check_implied(node, "group", x:size(2), weight:size(2) * node:int("group", 1))
  check_implied(node, "offset_group", offset:size(2), 2 * taps * node:int("offset_group", 1))
  local padding = { pads[1], pads[2] }
  if pads[1] ~= pads[3] or pads[2] ~= pads[4] then
    x, padding = core.nn.pad(x, { pads[2], pads[4], pads[1], pads[3] }), { 0, 0 }
  end
  local stride, dilation = node:ints "strides" or 1, node:ints "dilations" or 1
  local bias, mask = node:optional(4), node:optional(5)
  return vision.deform_conv2d(x, offset, weight, bias, stride, padding, dilation, mask)
end

return onnx
