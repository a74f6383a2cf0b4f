--- Resizing signals, images and volumes.
local builder = require "wick.onnx.export.builder"
local common = require "wick.onnx.export.common"
local core = require "wick.core"

local fixed = common.fixed

local rows = {}

-- As in the kernel: keeps a place that should be whole from rounding to just below it.
local NUDGE = 1e-9
local CUBIC_A = -0.75

---@param d wick.export.Operand a distance from 0 to 1
---@return wick.export.Operand
local function cubic_near(d) return ((CUBIC_A + 2) * d - (CUBIC_A + 3)) * d * d + 1 end

---@param d wick.export.Operand a distance from 1 to 2
---@return wick.export.Operand
local function cubic_far(d) return CUBIC_A * (((d - 5) * d + 8) * d - 4) end

--- The weights of the inputs around a place that lies `t` past one of them.
---@type table<string, fun(t: wick.export.Operand): wick.export.Operand[]>
local WEIGHTS = {
  linear = function(t) return { 1 - t, t } end,
  cubic = function(t)
    return { cubic_far(t + 1), cubic_near(t), cubic_near(1 - t), cubic_far(2 - t) }
  end,
}

--- Where each output lies, in float64, with the inputs at 0, 1, 2...
---@param b wick.export.Builder
---@param a table the arguments of `resample`
---@param old any the input's size
---@return wick.export.Operand
local function centres_of(b, a, old)
  local input, output = b:cast(old, "float64"), b:cast(a.size, "float64")
  local counts = b:cast(common.range(b, a.size), "float64")
  if a.alignment == "corners" then return counts * (input - 1) / b.op.Max(output - 1, 1) end
  if a.alignment == "edges" then counts = counts + 0.5 end
  local places = counts * input / output
  if builder.is_operand(a.scale) then
    places = b.op.Where(b.op.Greater(a.scale, 0), counts / a.scale, places)
  elseif a.scale > 0 then
    places = counts / a.scale
  end
  return a.alignment == "edges" and places - 0.5 or places
end

--- `resample` by gathering, since runtimes have Resize only for some dims and ranks.
---@param b wick.export.Builder
---@param a table
---@param axis integer
---@return wick.export.Operand
local function resample_at_any_size(b, a, axis)
  local x, old = a.input, b:size(a.input, axis)
  local function pick(places)
    local indices = b.op.Clip(b:cast(places, "int64"), 0, old - 1)
    return b.op.Gather(x, indices, { axis = axis })
  end
  local centres = centres_of(b, a, old)
  if a.filter == "nearest" then
    return pick(centres + (a.alignment == "first" and NUDGE or 0.5 + NUDGE))
  end
  local left, column, sum = b.op.Floor(centres), { -1 }, nil
  for i = 2, #x.shape - axis do
    column[i] = 1
  end
  local weights = WEIGHTS[a.filter](centres - left)
  for i, weight in ipairs(weights) do
    local term = pick(left + (i - #weights / 2)) * b.op.Reshape(b:cast(weight, x.dtype), column)
    sum = sum and sum + term or term
  end
  return sum
end

function rows.resample(b, a)
  local x, axis = a.input, common.axis(a.dim, #a.input.shape)
  local is_operand = builder.is_operand
  local is_free = is_operand(b:size(x, axis)) or is_operand(a.size) or is_operand(a.scale)
  if is_free and not a.transposed and (a.filter == "nearest" or WEIGHTS[a.filter]) then
    return resample_at_any_size(b, a, axis)
  end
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

-- What this leaves goes through `resample`, which is exact but makes more nodes.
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
