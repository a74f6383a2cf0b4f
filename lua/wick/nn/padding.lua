--- Layers that apply `nn.pad`.
local core = require "wick.core"
local layer = require "wick.nn.layer"

local nn = {}

---@param name string
---@param dims integer
---@param mode string
---@param takes_value boolean?
---@return any
local function pad_layer(name, dims, mode, takes_value)
  local signature = {
    "padding",
    takes_value and "value" or nil,
    required = takes_value and 2 or 1,
    rules = {
      padding = {
        ("a whole number, or a list of %d"):format(2 * dims),
        layer.sizes(-2 ^ 59, 2 * dims)[2],
      },
      value = { "a number", function(value) return type(value) == "number" end },
    },
  }
  local Layer = layer.class(name, signature)

  function Layer:forward(input)
    local padding, amounts = self.padding, {}
    for i = 1, 2 * dims do
      amounts[i] = type(padding) == "table" and (padding[i] or padding[1]) or padding
    end
    return core.nn.pad(input, amounts, mode, self.value)
  end

  return Layer
end

--- `ConstantPad1d(padding, value)` pads the last dim with `value`.
--- `padding` is one number for all sides, or a list as for `nn.pad`.
---@class wick.nn.ConstantPad1d: wick.nn.Module
nn.ConstantPad1d = pad_layer("ConstantPad1d", 1, "constant", true)

--- `ConstantPad2d(padding, value)` pads the last two dims with `value`.
---@class wick.nn.ConstantPad2d: wick.nn.Module
nn.ConstantPad2d = pad_layer("ConstantPad2d", 2, "constant", true)

--- `ConstantPad3d(padding, value)` pads the last three dims with `value`.
---@class wick.nn.ConstantPad3d: wick.nn.Module
nn.ConstantPad3d = pad_layer("ConstantPad3d", 3, "constant", true)

--- `ZeroPad1d(padding)` pads the last dim with zeros.
--- `padding` is one number for all sides, or a list as for `nn.pad`.
---@class wick.nn.ZeroPad1d: wick.nn.Module
nn.ZeroPad1d = pad_layer("ZeroPad1d", 1, "constant")

--- `ZeroPad2d(padding)` pads the last two dims with zeros.
---@class wick.nn.ZeroPad2d: wick.nn.Module
nn.ZeroPad2d = pad_layer("ZeroPad2d", 2, "constant")

--- `ZeroPad3d(padding)` pads the last three dims with zeros.
---@class wick.nn.ZeroPad3d: wick.nn.Module
nn.ZeroPad3d = pad_layer("ZeroPad3d", 3, "constant")

--- `ReflectionPad1d(padding)` pads the last dim with its mirror image, without the edge.
--- `padding` is one number for all sides, or a list as for `nn.pad`.
---@class wick.nn.ReflectionPad1d: wick.nn.Module
nn.ReflectionPad1d = pad_layer("ReflectionPad1d", 1, "reflect")

--- `ReflectionPad2d(padding)` pads the last two dims with their mirror image, without the edge.
---@class wick.nn.ReflectionPad2d: wick.nn.Module
nn.ReflectionPad2d = pad_layer("ReflectionPad2d", 2, "reflect")

--- `ReflectionPad3d(padding)` pads the last three dims with their mirror image, without the edge.
---@class wick.nn.ReflectionPad3d: wick.nn.Module
nn.ReflectionPad3d = pad_layer("ReflectionPad3d", 3, "reflect")

--- `ReplicationPad1d(padding)` pads the last dim with copies of the edge.
--- `padding` is one number for all sides, or a list as for `nn.pad`.
---@class wick.nn.ReplicationPad1d: wick.nn.Module
nn.ReplicationPad1d = pad_layer("ReplicationPad1d", 1, "replicate")

--- `ReplicationPad2d(padding)` pads the last two dims with copies of the edge.
---@class wick.nn.ReplicationPad2d: wick.nn.Module
nn.ReplicationPad2d = pad_layer("ReplicationPad2d", 2, "replicate")

--- `ReplicationPad3d(padding)` pads the last three dims with copies of the edge.
---@class wick.nn.ReplicationPad3d: wick.nn.Module
nn.ReplicationPad3d = pad_layer("ReplicationPad3d", 3, "replicate")

--- `CircularPad1d(padding)` pads the last dim with what lies at the other end.
--- `padding` is one number for all sides, or a list as for `nn.pad`.
---@class wick.nn.CircularPad1d: wick.nn.Module
nn.CircularPad1d = pad_layer("CircularPad1d", 1, "circular")

--- `CircularPad2d(padding)` pads the last two dims with what lies at the other end.
---@class wick.nn.CircularPad2d: wick.nn.Module
nn.CircularPad2d = pad_layer("CircularPad2d", 2, "circular")

--- `CircularPad3d(padding)` pads the last three dims with what lies at the other end.
---@class wick.nn.CircularPad3d: wick.nn.Module
nn.CircularPad3d = pad_layer("CircularPad3d", 3, "circular")

return nn
