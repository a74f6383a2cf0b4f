--- Normalisation layers.
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"
local lazy = require "wick.nn.lazy"
local wick = require "wick"

local FLAG, NUMBER = layer.FLAG, layer.NUMBER

local nn = {}

--- A program's copy for testing leaves out a node with this attribute.
---@param count wick.Tensor
local function count_batch(count)
  if not core.is_tracing() then return count:add_(1) end
  require("wick.static.attributes").attribute_scope({ training_only = true }, count.add_, count, 1)
end

---@param self wick.nn.Module
local function reset_affine(self)
  wick.no_grad(function()
    if self.weight then self.weight:fill_(1) end
    if self.bias then self.bias:zero_() end
  end)
end

local BATCH_NORM = {
  "num_features",
  "eps",
  "momentum",
  "affine",
  "track_running_stats",
  "device",
  "dtype",
  required = 1,
  defaults = { eps = 1e-5, momentum = 0.1, affine = true, track_running_stats = true },
  rules = {
    num_features = layer.whole(0),
    eps = NUMBER,
    momentum = { "a number or false", function(value) return not value or NUMBER[2](value) end },
    affine = FLAG,
    track_running_stats = FLAG,
  },
}

---@param name string
---@param ranks table<integer, boolean>
---@param expected string
---@return any
local function batch_norm_class(name, ranks, expected)
  local BatchNorm = layer.class(name, BATCH_NORM)

  function BatchNorm:init(...)
    local given = layer.configure(self, BATCH_NORM, ...)
    local shape = { given.num_features }
    if given.affine then
      self.weight, self.bias = layer.parameter(shape, 1, given), layer.parameter(shape, 0, given)
    end
    if given.track_running_stats then
      self:register_buffer("running_mean", layer.filled(shape, 0, given))
      self:register_buffer("running_var", layer.filled(shape, 1, given))
      self:register_buffer(
        "num_batches_tracked",
        layer.filled({}, 0, { dtype = "int64", device = given.device })
      )
    end
  end

  function BatchNorm:reset_running_stats()
    if not self.running_mean then return end
    self.running_mean:zero_()
    self.running_var:fill_(1)
    self.num_batches_tracked:zero_()
  end

  function BatchNorm:reset_parameters()
    self:reset_running_stats()
    reset_affine(self)
  end

  function BatchNorm:forward(input)
    if not core.is_tensor(input) then input = wick.tensor(input) end
    arguments.expect(ranks[input.ndim], name, "input", expected, input)
    local mean, var, training, momentum =
      self.running_mean, self.running_var, self.training, self.momentum
    local count = training and self.track_running_stats and self.num_batches_tracked
    if training and not count then
      mean, var = nil, nil
    end
    if not momentum then momentum = count and 1 / (count:double() + 1) or 0 end
    local output = core.nn.batch_norm(
      input,
      mean,
      var,
      self.weight,
      self.bias,
      training or not mean,
      momentum,
      self.eps
    )
    if count then count_batch(count) end
    return output
  end

  return BatchNorm
end

--- `BatchNorm1d(num_features, eps = 1e-5, momentum = 0.1, affine = true, track_running_stats =
--- true)` applies `nn.batch_norm`. With `momentum = false`, all batches count equally.
---@class wick.nn.BatchNorm1d: wick.nn.Module
nn.BatchNorm1d = batch_norm_class(
  "BatchNorm1d",
  { [2] = true, [3] = true },
  "[batch, channels] or [batch, channels, length]"
)

--- Like `BatchNorm1d`, for batches of images.
---@class wick.nn.BatchNorm2d: wick.nn.Module
nn.BatchNorm2d = batch_norm_class("BatchNorm2d", { [4] = true }, "[batch, channels, height, width]")

--- Like `BatchNorm1d`, for batches of volumes.
---@class wick.nn.BatchNorm3d: wick.nn.Module
nn.BatchNorm3d =
  batch_norm_class("BatchNorm3d", { [5] = true }, "[batch, channels, depth, height, width]")

local BY_CHANNELS = {
  signature = BATCH_NORM,
  input_dim = 2,
  dims = { weight = 1, bias = 1, running_mean = 1, running_var = 1 },
}

--- `LazyBatchNorm1d(eps, ...)` is a `BatchNorm1d` that finds `num_features` as `LazyLinear` finds its
--- size.
---@class wick.nn.LazyBatchNorm1d: wick.nn.BatchNorm1d
nn.LazyBatchNorm1d = lazy.class("LazyBatchNorm1d", nn.BatchNorm1d, BY_CHANNELS)

--- `LazyBatchNorm2d(eps, ...)` is a `BatchNorm2d` that finds `num_features` as `LazyLinear` finds its
--- size.
---@class wick.nn.LazyBatchNorm2d: wick.nn.BatchNorm2d
nn.LazyBatchNorm2d = lazy.class("LazyBatchNorm2d", nn.BatchNorm2d, BY_CHANNELS)

--- `LazyBatchNorm3d(eps, ...)` is a `BatchNorm3d` that finds `num_features` as `LazyLinear` finds its
--- size.
---@class wick.nn.LazyBatchNorm3d: wick.nn.BatchNorm3d
nn.LazyBatchNorm3d = lazy.class("LazyBatchNorm3d", nn.BatchNorm3d, BY_CHANNELS)

local LAYER_NORM = {
  "normalized_shape",
  "eps",
  "elementwise_affine",
  "bias",
  "device",
  "dtype",
  required = 1,
  defaults = { eps = 1e-5, elementwise_affine = true, bias = true },
  rules = {
    normalized_shape = layer.sizes(0),
    eps = NUMBER,
    elementwise_affine = FLAG,
    bias = FLAG,
  },
}

--- `LayerNorm(normalized_shape, eps = 1e-5, elementwise_affine = true, bias = true)` applies
--- `nn.layer_norm`.
---@class wick.nn.LayerNorm: wick.nn.Module
nn.LayerNorm = layer.class("LayerNorm", LAYER_NORM)

---@param ... any
function nn.LayerNorm:init(...)
  local given = layer.configure(self, LAYER_NORM, ...)
  if type(given.normalized_shape) == "number" then
    self.normalized_shape = { given.normalized_shape }
  end
  if not given.elementwise_affine then return end
  self.weight = layer.parameter(self.normalized_shape, 1, given)
  if given.bias then self.bias = layer.parameter(self.normalized_shape, 0, given) end
end

--- Sets the weight to ones and the bias to zeros.
function nn.LayerNorm:reset_parameters() reset_affine(self) end

---@param input wick.Tensor
---@return wick.Tensor
function nn.LayerNorm:forward(input)
  return core.nn.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)
end

return nn
