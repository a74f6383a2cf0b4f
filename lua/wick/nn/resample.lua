--- Resizing images, and moving their elements about.
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"

local FLAG, POSITIVE = layer.FLAG, layer.whole(1)

local nn = {}

local INTERPOLATE = {
  "input",
  "size",
  "scale_factor",
  "mode",
  "align_corners",
  "recompute_scale_factor",
  "antialias",
  "*",
  "half_pixel",
  required = 1,
  lists = { size = true, scale_factor = true },
}

---@param scale any a number, a list or a tensor
---@return (number|wick.Tensor)[]
local function scale_list(scale)
  if scale == nil then return {} end
  local list = type(scale) == "table" and scale or { scale }
  if core.is_tensor(scale) and scale.ndim == 1 and scale:size(1) <= 3 then list = scale:unbind() end
  local count, fits = 0, true
  for _ in pairs(list) do
    count = count + 1
    local item = list[count]
    local is_one_element = core.is_tensor(item) and item:numel() == 1
    fits = fits and (is_one_element or layer.NUMBER[2](item))
  end
  fits = fits and count >= 1 and count <= 3
  arguments.expect(fits, "interpolate", "scale_factor", "one number or up to three", scale)
  return list
end

--- Resizes the one to three dims after the batch and the channels, to `size` or by `scale_factor`.
--- Each is a number for all those dims, or a list or tensor with one for each.
---
--- `mode` is `"nearest"` (the default), `"nearest-exact"` or `"area"` for any number of dims;
--- `"linear"`, `"bilinear"` or `"trilinear"`; or for images `"bicubic"`, `"lanczos"` or OpenCV's
--- `"inter-area"`. The nearest modes take any dtype, and the others floats and uint8, which is
--- rounded and clamped. A channels-last input gives such a result.
---
--- By default the outer edges of input and result coincide. With `align_corners` the centres of
--- the first and last pixels do, also in mode `"nearest"`, and with `{half_pixel = false}` only
--- those of the first. `recompute_scale_factor` takes the scale from the rounded size. `antialias`
--- widens a linear or cubic filter when shrinking, as Pillow does, and `"lanczos"` needs it.
---@param ... any `input`, `size`, `scale_factor`, `mode`, `align_corners`, `recompute_scale_factor` and `antialias`
---@return wick.Tensor
function nn.interpolate(...)
  local given = arguments.parse("interpolate", INTERPOLATE, ...)
  local scales = scale_list(given.scale_factor)
  given.scale_factor, given.scale1, given.scale2, given.scale3 =
    nil, scales[1], scales[2], scales[3]
  return core.internal.interpolate(given)
end

local UPSAMPLE = {
  "input",
  "size",
  "scale_factor",
  "mode",
  "align_corners",
  required = 1,
  lists = INTERPOLATE.lists,
}

--- The name that older PyTorch code has for `nn.interpolate`. It is deprecated, and warns.
---@param ... any `input`, `size`, `scale_factor`, `mode` and `align_corners`
---@return wick.Tensor
function nn.upsample(...)
  arguments.deprecated("upsample", "nn.interpolate")
  return nn.interpolate(arguments.parse("upsample", UPSAMPLE, ...))
end

--- `Upsample(size, scale_factor, mode = "nearest", align_corners, recompute_scale_factor)` applies
--- `nn.interpolate`.
---@class wick.nn.Upsample: wick.nn.Module
nn.Upsample = layer.class("Upsample", {
  "size",
  "scale_factor",
  "mode",
  "align_corners",
  "recompute_scale_factor",
  defaults = { mode = "nearest" },
  rules = { size = layer.sizes(1), align_corners = FLAG, recompute_scale_factor = FLAG },
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.Upsample:forward(input)
  return nn.interpolate(
    input,
    self.size,
    self.scale_factor,
    self.mode,
    self.align_corners,
    self.recompute_scale_factor
  )
end

local UPSAMPLING = { "size", "scale_factor", rules = { size = layer.sizes(1, 2) } }

--- `UpsamplingNearest2d(size, scale_factor)` resizes images in mode `"nearest"`.
---@class wick.nn.UpsamplingNearest2d: wick.nn.Module
nn.UpsamplingNearest2d = layer.class("UpsamplingNearest2d", UPSAMPLING)

---@param input wick.Tensor
---@return wick.Tensor
function nn.UpsamplingNearest2d:forward(input)
  return nn.interpolate(input, self.size, self.scale_factor)
end

--- `UpsamplingBilinear2d(size, scale_factor)` resizes in mode `"bilinear"`, with `align_corners`.
---@class wick.nn.UpsamplingBilinear2d: wick.nn.Module
nn.UpsamplingBilinear2d = layer.class("UpsamplingBilinear2d", UPSAMPLING)

---@param input wick.Tensor
---@return wick.Tensor
function nn.UpsamplingBilinear2d:forward(input)
  return nn.interpolate(input, self.size, self.scale_factor, "bilinear", true)
end

--- A layer that gives its one argument to a function.
---@param name string
---@param field string
---@param fn function
---@return any
local function shuffle_layer(name, field, fn)
  local Layer = layer.class(name, { field, required = 1, rules = { [field] = POSITIVE } })
  function Layer:forward(input) return fn(input, self[field]) end
  return Layer
end

--- `PixelShuffle(upscale_factor)` applies `nn.pixel_shuffle`.
---@class wick.nn.PixelShuffle: wick.nn.Module
nn.PixelShuffle = shuffle_layer("PixelShuffle", "upscale_factor", core.nn.pixel_shuffle)

--- `PixelUnshuffle(downscale_factor)` applies `nn.pixel_unshuffle`.
---@class wick.nn.PixelUnshuffle: wick.nn.Module
nn.PixelUnshuffle = shuffle_layer("PixelUnshuffle", "downscale_factor", core.nn.pixel_unshuffle)

--- `ChannelShuffle(groups)` applies `nn.channel_shuffle`.
---@class wick.nn.ChannelShuffle: wick.nn.Module
nn.ChannelShuffle = shuffle_layer("ChannelShuffle", "groups", core.nn.channel_shuffle)

local PAIR = layer.sizes(1, 2)
local WINDOW_DEFAULTS = { dilation = 1, padding = 0, stride = 1 }
local WINDOW_RULES = {
  output_size = PAIR,
  kernel_size = PAIR,
  dilation = PAIR,
  padding = layer.sizes(0, 2),
  stride = PAIR,
}

--- `Unfold(kernel_size, dilation = 1, padding = 0, stride = 1)` applies `nn.unfold`.
---@class wick.nn.Unfold: wick.nn.Module
nn.Unfold = layer.class("Unfold", {
  "kernel_size",
  "dilation",
  "padding",
  "stride",
  required = 1,
  defaults = WINDOW_DEFAULTS,
  rules = WINDOW_RULES,
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.Unfold:forward(input)
  return core.nn.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)
end

--- `Fold(output_size, kernel_size, dilation = 1, padding = 0, stride = 1)` applies `nn.fold`.
---@class wick.nn.Fold: wick.nn.Module
nn.Fold = layer.class("Fold", {
  "output_size",
  "kernel_size",
  "dilation",
  "padding",
  "stride",
  required = 2,
  defaults = WINDOW_DEFAULTS,
  rules = WINDOW_RULES,
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.Fold:forward(input)
  return core.nn.fold(
    input,
    self.output_size,
    self.kernel_size,
    self.dilation,
    self.padding,
    self.stride
  )
end

--- `Unflatten(dim, unflattened_size)` divides a dim into several.
---@class wick.nn.Unflatten: wick.nn.Module
nn.Unflatten = layer.class("Unflatten", {
  "dim",
  "unflattened_size",
  required = 2,
  rules = { dim = layer.INTEGER, unflattened_size = layer.sizes(-1) },
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.Unflatten:forward(input)
  return core.functions.unflatten(input, self.dim, self.unflattened_size)
end

return nn
