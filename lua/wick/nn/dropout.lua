--- Layers that drop elements or channels at random.
local core = require "wick.core"
local layer = require "wick.nn.layer"

local nn = {}

local DEFAULTS = { p = 0.5, inplace = false, mode = "upscale_in_train", always = false }
local RULES = {
  p = layer.PROBABILITY,
  inplace = layer.FLAG,
  mode = layer.choice("upscale_in_train", "downscale_in_infer"),
  always = layer.FLAG,
  seed = layer.INTEGER,
}

--- `Dropout(p = 0.5, inplace = false)` applies `nn.dropout` while training, and takes its other
--- options by name.
---@class wick.nn.Dropout: wick.nn.Module
nn.Dropout = layer.class("Dropout", {
  "p",
  "inplace",
  "*",
  "shared_dims",
  "mode",
  "always",
  "seed",
  defaults = DEFAULTS,
  rules = RULES,
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.Dropout:forward(input)
  return core.nn.dropout(input, self.p, self.training, self.inplace, {
    shared_dims = self.shared_dims,
    mode = self.mode,
    always = self.always or false,
    seed = self.seed,
  })
end

---@param name string
---@param drop function
---@return any
local function dropout_class(name, drop)
  local Layer = layer.class(name, { "p", "inplace", defaults = DEFAULTS, rules = RULES })
  function Layer:forward(input) return drop(input, self.p, self.training, self.inplace) end
  return Layer
end

--- `Dropout1d(p = 0.5, inplace = false)` applies `nn.dropout1d` while training.
---@class wick.nn.Dropout1d: wick.nn.Module
nn.Dropout1d = dropout_class("Dropout1d", core.nn.dropout1d)

--- `Dropout2d(p = 0.5, inplace = false)` applies `nn.dropout2d` while training.
---@class wick.nn.Dropout2d: wick.nn.Module
nn.Dropout2d = dropout_class("Dropout2d", core.nn.dropout2d)

--- `Dropout3d(p = 0.5, inplace = false)` applies `nn.dropout3d` while training.
---@class wick.nn.Dropout3d: wick.nn.Module
nn.Dropout3d = dropout_class("Dropout3d", core.nn.dropout3d)

--- `AlphaDropout(p = 0.5, inplace = false)` applies `nn.alpha_dropout` while training.
---@class wick.nn.AlphaDropout: wick.nn.Module
nn.AlphaDropout = dropout_class("AlphaDropout", core.nn.alpha_dropout)

--- `FeatureAlphaDropout(p = 0.5, inplace = false)` applies `nn.feature_alpha_dropout` while training.
---@class wick.nn.FeatureAlphaDropout: wick.nn.Module
nn.FeatureAlphaDropout = dropout_class("FeatureAlphaDropout", core.nn.feature_alpha_dropout)

return nn
