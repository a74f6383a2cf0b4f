--- A group of convolutions and the pooling after them, as in VGG.
local Dropout = require("wick.nn.dropout").Dropout
local arguments = require "wick.arguments"
local containers = require "wick.nn.containers"
local conv = require "wick.nn.conv"
local layer = require "wick.nn.layer"
local norm = require "wick.nn.batch_norm"
local pooling = require "wick.nn.pooling"
local tree = require "wick.nn.tree"

local nn = {}

local NAME = "ConvBlock"
local SIGNATURE = {
  "in_channels",
  "out_channels",
  "pool_size",
  "*",
  "kernel_size",
  "padding",
  "batch_norm",
  "activation",
  "dropout",
  "pool_stride",
  "pool_type",
  "device",
  "dtype",
  required = 3,
  defaults = { kernel_size = 3, padding = 1, batch_norm = false, dropout = 0, pool_type = "max" },
}
local POOLS = { max = pooling.MaxPool2d, avg = pooling.AvgPool2d }

--- An option's value for one stage.
---@param given table<string, any>
---@param key string
---@param stage integer
---@return any
local function for_stage(given, key, stage)
  local value, count = given[key], #given.out_channels
  if not arguments.is_plain(value) then return value end
  arguments.expect(#value == count, NAME, key, "one value, or a list of " .. count, value)
  return value[stage]
end

--- `ConvBlock(in_channels, out_channels, pool_size, {kernel_size = 3, padding = 1,
--- batch_norm = false, activation, dropout = 0, pool_stride, pool_type = "max"})` has a stage for
--- each number in `out_channels`, and then "max" or "avg" pooling. A stage is a `Conv2d` and, where
--- asked for, a `BatchNorm2d`, a layer that `activation()` makes (give `nn.ReLU`) and a `Dropout`.
--- The options from `kernel_size` to `dropout` may be lists with a value for each stage.
---@class wick.nn.ConvBlock: wick.nn.Sequential
nn.ConvBlock = containers.Sequential:extend(NAME)

---@param ... any
function nn.ConvBlock:init(...)
  local given, widths = arguments.parse(NAME, SIGNATURE, ...), layer.sizes(1)
  arguments.expect(
    widths[2](given.out_channels),
    NAME,
    "out_channels",
    widths[1],
    given.out_channels
  )
  arguments.expect(POOLS[given.pool_type], NAME, "pool_type", '"max" or "avg"', given.pool_type)
  if type(given.out_channels) == "number" then given.out_channels = { given.out_channels } end
  local channels, device, dtype = given.in_channels, given.device, given.dtype
  for stage, width in ipairs(given.out_channels) do
    local function option(key) return for_stage(given, key, stage) end
    local batch_norm, activation = option "batch_norm", option "activation"
    arguments.expect(layer.FLAG[2](batch_norm), NAME, "batch_norm", layer.FLAG[1], batch_norm)
    local is_maker = arguments.is_callable(activation) and not tree.is_module(activation)
    arguments.expect(
      not activation or is_maker,
      NAME,
      "activation",
      "a class, such as nn.ReLU",
      activation
    )
    local options = { padding = option "padding", device = device, dtype = dtype }
    self:append(conv.Conv2d(channels, width, option "kernel_size", options))
    if batch_norm then self:append(norm.BatchNorm2d(width, { device = device, dtype = dtype })) end
    if activation then self:append(activation()) end
    if option "dropout" ~= 0 then self:append(Dropout(option "dropout")) end
    channels = width
  end
  self:append(POOLS[given.pool_type](given.pool_size, given.pool_stride))
end

return nn
