--- Normalisation layers that keep no moments.
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"

local FLAG, NUMBER = layer.FLAG, layer.NUMBER

local nn = {}

local LAYER_NORM = {
  "normalized_shape",
  "eps",
  "elementwise_affine",
  "bias",
  "device",
  "dtype",
  "*",
  "dim",
  required = 1,
  defaults = { eps = 1e-5, elementwise_affine = true, bias = true },
  rules = {
    normalized_shape = layer.sizes(0),
    eps = NUMBER,
    elementwise_affine = FLAG,
    bias = FLAG,
    dim = layer.INTEGER,
  },
}

--- The `init` of the layers over the last dims.
---@param self wick.nn.Module
---@param signature wick.nn.LayerSignature
---@param ... any
local function init_for_shape(self, signature, ...)
  local given = layer.configure(self, signature, ...)
  if type(given.normalized_shape) == "number" then
    self.normalized_shape = { given.normalized_shape }
  end
  if given.elementwise_affine then layer.add_affine(self, self.normalized_shape, given) end
end

--- `LayerNorm(normalized_shape, eps = 1e-5, elementwise_affine = true, bias = true)` applies
--- `nn.layer_norm`, whose `dim` it takes by name.
---@class wick.nn.LayerNorm: wick.nn.Module
nn.LayerNorm = layer.class("LayerNorm", LAYER_NORM)

---@param ... any
function nn.LayerNorm:init(...) init_for_shape(self, LAYER_NORM, ...) end

--- Sets the weight to ones and the bias to zeros.
function nn.LayerNorm:reset_parameters() layer.reset_affine(self) end

---@param input wick.Tensor
---@return wick.Tensor
function nn.LayerNorm:forward(input)
  local options = self.dim and { dim = self.dim }
  return core.nn.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps, options)
end

local RMS_NORM = {
  "normalized_shape",
  "eps",
  "elementwise_affine",
  "device",
  "dtype",
  required = 1,
  defaults = { elementwise_affine = true },
  rules = LAYER_NORM.rules,
}

--- `RMSNorm(normalized_shape, eps, elementwise_affine = true)` applies `nn.rms_norm`.
---@class wick.nn.RMSNorm: wick.nn.Module
nn.RMSNorm = layer.class("RMSNorm", RMS_NORM)

---@param ... any
function nn.RMSNorm:init(...) init_for_shape(self, RMS_NORM, ...) end

--- Sets the weight to ones.
function nn.RMSNorm:reset_parameters() layer.reset_affine(self) end

---@param input wick.Tensor
---@return wick.Tensor
function nn.RMSNorm:forward(input)
  return core.nn.rms_norm(input, self.normalized_shape, self.weight, self.eps)
end

local GROUP_NORM = {
  "num_groups",
  "num_channels",
  "eps",
  "affine",
  "device",
  "dtype",
  "*",
  "bias",
  "dim",
  required = 2,
  defaults = { eps = 1e-5, affine = true, bias = true, dim = 2 },
  rules = {
    num_groups = layer.whole(1),
    num_channels = layer.whole(0),
    eps = NUMBER,
    affine = FLAG,
    bias = FLAG,
    dim = layer.INTEGER,
  },
}

--- `GroupNorm(num_groups, num_channels, eps = 1e-5, affine = true)` applies `nn.group_norm`. By name,
--- it also takes `bias = false` and the `dim` of the channels.
---@class wick.nn.GroupNorm: wick.nn.Module
nn.GroupNorm = layer.class("GroupNorm", GROUP_NORM)

---@param ... any
function nn.GroupNorm:init(...)
  local given = layer.configure(self, GROUP_NORM, ...)
  local groups, channels = given.num_groups, given.num_channels
  arguments.expect(
    channels % groups == 0,
    "GroupNorm",
    "num_channels",
    "a multiple of " .. groups,
    channels
  )
  if given.affine then layer.add_affine(self, { channels }, given) end
end

--- Sets the weight to ones and the bias to zeros.
function nn.GroupNorm:reset_parameters() layer.reset_affine(self) end

---@param input wick.Tensor
---@return wick.Tensor
function nn.GroupNorm:forward(input)
  return core.nn.group_norm(
    input,
    self.num_groups,
    self.weight,
    self.bias,
    self.eps,
    { dim = self.dim }
  )
end

--- `LocalResponseNorm(size, alpha = 1e-4, beta = 0.75, k = 1)` applies `nn.local_response_norm`, whose
--- `dim` it takes by name.
---@class wick.nn.LocalResponseNorm: wick.nn.Module
nn.LocalResponseNorm = layer.class("LocalResponseNorm", {
  "size",
  "alpha",
  "beta",
  "k",
  "*",
  "dim",
  required = 1,
  defaults = { alpha = 1e-4, beta = 0.75, k = 1, dim = 2 },
  rules = { size = layer.whole(1), alpha = NUMBER, beta = NUMBER, k = NUMBER, dim = layer.INTEGER },
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.LocalResponseNorm:forward(input)
  return core.nn.local_response_norm(
    input,
    self.size,
    self.alpha,
    self.beta,
    self.k,
    { dim = self.dim }
  )
end

return nn
