--- Resizing signals, images and volumes.
local builder = require "wick.onnx.export.builder"
local common = require "wick.onnx.export.common"
local core = require "wick.core"

local fixed = common.fixed

local rows = {}

function rows.resample(b, a)
  local x, axis = a.input, common.axis(a.dim, #a.input.shape)
  local function resample(y)
    return core.internal.resample(
      y,
      -1,
      fixed(a.size, "the size"),
      fixed(a.scale, "the scale"),
      a.filter,
      a.alignment,
      a.transposed
    )
  end
  if a.filter ~= "nearest" or a.transposed then return common.map_axis(b, x, x, axis, resample) end
  local places =
    core.functions.arange(fixed(b:size(x, axis), "the input's size"), { dtype = "float64" })
  return b.op.Gather(x, b:constant(resample(places):to "int64"), { axis = axis })
end

local RESIZE_MODES = {
  nearest = "nearest",
  linear = "linear",
  bilinear = "linear",
  trilinear = "linear",
  bicubic = "cubic",
}

--- The scales for Resize, if it is sure to find the sizes and the nearest pixels that wick does.
---@param a table
---@param dims integer
---@return number[]?
local function exact_scales(a, dims)
  local scales = { 1, 1 }
  for i = 1, dims do
    local scale = a["scale" .. i] or a.scale1
    if builder.is_operand(scale) then return nil end
    local is_exact = scale % 1 == 0
      or (scale < 1 or a.mode ~= "nearest")
        and scale * 64 % 1 == 0
        and not a.recompute_scale_factor
        and not a.align_corners
    if not is_exact then return nil end
    scales[i + 2] = scale
  end
  return scales
end

-- What this leaves goes through `resample`, which is exact but needs fixed sizes.
function rows.interpolate(b, a)
  local x, mode, dims = common.widen(a.input), RESIZE_MODES[a.mode], #a.input.shape - 2
  local is_nearest = mode == "nearest"
  if
    not mode
    or a.antialias
    or (is_nearest and a.align_corners)
    or not builder.is_float(x.dtype)
  then
    return nil
  end
  local sizes, scales = b:sizes(a.input), not a.size and exact_scales(a, dims)
  for i = 1, a.size and dims or 0 do
    local size = a.size[i] or a.size[1]
    if is_nearest then
      x = b.op.Gather(x, common.range(b, size) * sizes[i + 2] / size, { axis = i + 1 })
    end
    sizes[i + 2] = size
  end
  if not scales and (is_nearest or not a.size) then return a.size and x end
  local attributes = { mode = mode, nearest_mode = is_nearest and "floor" or nil }
  attributes.coordinate_transformation_mode = a.align_corners and "align_corners"
    or (is_nearest or not a.half_pixel) and "asymmetric"
    or "half_pixel"
  return b:node("Resize", {
    x,
    false,
    scales and b:constant(core.from_table(scales, "float32")),
    not scales and sizes or nil,
  }, attributes)
end

function rows.grid_sample(b, a)
  b:need_opset(#a.input.shape == 4 and 16 or 20)
  return b.op.GridSample(a.input, b:cast(a.grid, a.input.dtype), {
    mode = b.opset >= 20 and RESIZE_MODES[a.mode] or a.mode,
    padding_mode = a.padding_mode,
    align_corners = a.align_corners,
  })
end

return rows
