--- Resizing one dim as ONNX defines it: by our kernel where that has the variant, or by gathering.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"

local ops = core.functions

local resampling = {}

--- What happens to one dim. Its numbers may be sizes or 0-d tensors.
---@class wick.onnx.Stretch
---@field dim integer
---@field old wick.onnx.Scalar
---@field size wick.onnx.Scalar
---@field scale wick.onnx.Scalar
---@field is_exact boolean whether the scale is the ratio of the sizes
---@field start wick.onnx.Scalar? with `stop`, the region that tf_crop_and_resize reads
---@field stop wick.onnx.Scalar?

---@class wick.onnx.Filter
---@field mode "nearest"|"linear"|"cubic"
---@field transform string
---@field rounding string
---@field cubic_a number?
---@field antialias boolean?
---@field exclude_outside boolean?

--- Where in the input each of the outputs `o` lies, all from 0.
---@type table<string, fun(o: wick.Tensor, s: wick.onnx.Stretch): wick.Tensor>
local TRANSFORMS = {}
resampling.TRANSFORMS = TRANSFORMS

function TRANSFORMS.asymmetric(o, s) return o / s.scale end
function TRANSFORMS.half_pixel(o, s) return (o + 0.5) / s.scale - 0.5 end
function TRANSFORMS.align_corners(o, s) return o * (s.old - 1) / scalar.max(s.size - 1, 1) end

--- The only one that would move a dim whose scale is 1.
function TRANSFORMS.tf_half_pixel_for_nn(o, s)
  return scalar.where(scalar.eq(s.scale, 1), o, (o + 0.5) / s.scale)
end

function TRANSFORMS.pytorch_half_pixel(o, s)
  return TRANSFORMS.half_pixel(o, s) * scalar.min(s.size - 1, 1)
end

function TRANSFORMS.half_pixel_symmetric(o, s)
  return TRANSFORMS.half_pixel(o, s) + (s.old - s.size / s.scale) / 2
end

function TRANSFORMS.tf_crop_and_resize(o, s)
  local steps = o + scalar.where(scalar.eq(s.size, 1), 0.5, 0)
  return steps * (s.stop - s.start) * (s.old - 1) / scalar.max(s.size - 1, 1)
    + o:new_ones {} * s.start * (s.old - 1)
end

---@type table<string, fun(places: wick.Tensor, s: wick.onnx.Stretch): wick.Tensor>
local ROUNDINGS = {}
resampling.ROUNDINGS = ROUNDINGS

function ROUNDINGS.floor(places) return places:floor() end
function ROUNDINGS.ceil(places) return places:ceil() end

-- A place this near to a tie is one, but for the rounding of the scale.
local TIE = 1e-6

function ROUNDINGS.round_prefer_floor(places) return (places:double() - (0.5 + TIE)):ceil() end
function ROUNDINGS.round_prefer_ceil(places) return (places:double() + (0.5 + TIE)):floor() end

--- What opsets before 11 do.
function ROUNDINGS.simple(places, s)
  return scalar.where(scalar.lt(s.scale, 1), places:ceil(), places:floor())
end

local ALIGNMENTS = {
  asymmetric = "first",
  align_corners = "corners",
  half_pixel = "edges",
  pytorch_half_pixel = "edges",
}

--- Whether the nearest inputs are each input in turn, equally often. At other scales a place may
--- be a rounding error away from a tie, and the formula in float32 gives what other runtimes do.
---@param s wick.onnx.Stretch
---@param f wick.onnx.Filter
---@return boolean
local function only_repeats(s, f)
  if not scalar.known(s.scale) or s.scale % 1 ~= 0 then return false end
  if f.transform == "asymmetric" then
    local is_pair = s.scale == 2 and f.rounding == "round_prefer_floor"
    return is_pair or f.rounding == "floor" or f.rounding == "simple"
  end
  if f.transform == "tf_half_pixel_for_nn" then return f.rounding == "floor" end
  return f.transform:find "half_pixel" ~= nil and f.rounding:find "round" ~= nil
end

--- The filter and the alignment of our kernel, if it has this variant.
---@param s wick.onnx.Stretch
---@param f wick.onnx.Filter
---@return string?, string?
local function kernel_for(s, f)
  if f.mode == "nearest" then return only_repeats(s, f) and "nearest" or nil, "first" end
  local alignment = ALIGNMENTS[f.transform]
  if not alignment then return nil end
  local is_wide = f.antialias and not (scalar.known(s.scale) and s.scale >= 1)
  if not is_wide and f.mode == "linear" then return "linear", alignment end
  if not is_wide and not f.exclude_outside and f.cubic_a == -0.75 then return "cubic", alignment end
  local fits = f.antialias and f.exclude_outside and (f.mode == "linear" or f.cubic_a == -0.5)
  return fits and f.transform == "half_pixel" and "wide_" .. f.mode or nil, alignment
end

---@param s wick.onnx.Stretch
---@param f wick.onnx.Filter
---@param dtype string
---@return wick.Tensor
local function places_of(s, f, dtype)
  return TRANSFORMS[f.transform](ops.arange(0, s.size, { dtype = dtype }), s)
end

--- The edges repeat outwards.
---@param x wick.Tensor
---@param s wick.onnx.Stretch
---@param places wick.Tensor whole numbers
---@return wick.Tensor
local function pick(x, s, places)
  return x:index_select(s.dim, places:long():clamp(0, s.old - 1) + 1)
end

--- Lines up the last dim of a tensor with `dim` of `x`.
---@param t wick.Tensor
---@param x wick.Tensor
---@param dim integer
---@return wick.Tensor
local function along(t, x, dim)
  for _ = dim + 1, x.ndim do
    t = t:unsqueeze(-1)
  end
  return t
end

---@param distances wick.Tensor
---@param f wick.onnx.Filter
---@return wick.Tensor
local function weights_at(distances, f)
  local d, a = distances:abs(), f.cubic_a
  if f.mode == "linear" then return (1 - d):clamp_min(0) end
  local near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
  return ops.where(d:le(1), near, ops.where(d:lt(2), far, 0))
end

---@param x wick.Tensor
---@param s wick.onnx.Stretch
---@param f wick.onnx.Filter
---@return wick.Tensor
local function blend(x, s, f)
  -- A smaller scale than the lower bound leaves no output.
  local narrowing = f.antialias and scalar.clamp(s.scale, 0.25 / scalar.max(s.old, 1), 1) or 1
  local reach = -scalar.floor((f.mode == "linear" and -1 or -2) / narrowing)
  local places = places_of(s, f, "float64")
  local taps = places:floor() + ops.arange(1 - reach, reach + 1):unsqueeze(2)
  local weights = weights_at((taps - places) * narrowing, f)
  if f.exclude_outside then weights = weights * taps:ge(0) * taps:lt(s.old) end
  weights = (weights / weights:sum(1):clamp_min(1e-300)):to(x.dtype)
  return (pick(x, s, taps) * along(weights, x, s.dim)):sum(s.dim)
end

---@param x wick.Tensor of floats, unless the mode is nearest
---@param s wick.onnx.Stretch
---@param f wick.onnx.Filter
---@return wick.Tensor
function resampling.resize(x, s, f)
  local filter, alignment = kernel_for(s, f)
  if filter and x:is_floating_point() then
    local scale = s.is_exact and 0 or s.scale
    if f.transform == "pytorch_half_pixel" then -- its lone output is the first input
      scale = scalar.where(scalar.eq(s.size, 1), 1, scale)
    end
    return core.internal.resample(x, s.dim, s.size, scale, filter, alignment, false)
  end
  if f.mode ~= "nearest" then return blend(x, s, f) end
  return pick(x, s, ROUNDINGS[f.rounding](places_of(s, f, "float32"), s))
end

--- Fills the outputs that lie outside the input.
---@param y wick.Tensor
---@param s wick.onnx.Stretch
---@param f wick.onnx.Filter
---@param value number
---@return wick.Tensor
function resampling.fill_outside(y, s, f, value)
  local places = places_of(s, f, "float32")
  return y:masked_fill(along(places:lt(0):logical_or(places:gt(s.old - 1)), y, s.dim), value)
end

return resampling
