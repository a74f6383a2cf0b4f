--- ResNet (He et al., 2015), with the field names of torchvision's and timm's weights.
local arguments = require "wick.arguments"
local config = require "wick.models.config"
local layer = require "wick.nn.layer"
local nn = require "wick.nn"

local unpack = table.unpack or unpack

local SIZE, STEM = config.SIZE, 64

---@param rule wick.nn.Rule
---@return wick.nn.Rule
local function for_each_stage(rule)
  local function test(list)
    if not arguments.is_plain(list) or #list ~= 4 then return false end
    return rule[2](list[1]) and rule[2](list[2]) and rule[2](list[3]) and rule[2](list[4])
  end
  return { "a list of four, each " .. rule[1], test }
end

local FIELDS = {
  block = { layer.choice("basic", "bottleneck"), "basic" },
  layers = { for_each_stage(config.DEPTH), { 2, 2, 2, 2 } },
  channels = { for_each_stage(SIZE), { 64, 128, 256, 512 } },
  num_classes = { layer.whole(0), 1000 },
  in_channels = { SIZE, 3 },
  groups = { SIZE, 1 },
  width_per_group = { SIZE, 64 },
}

local function conv(inputs, outputs, size, stride, groups)
  local options = { stride = stride, padding = (size - 1) / 2, groups = groups, bias = false }
  local made = nn.Conv2d(inputs, outputs, size, options)
  layer.reset(made.weight, "weight", nn.init.kaiming_normal_, { mode = "fan_out" })
  return made
end

-- What brings a block's input to the shape of its output, where they differ.
local function shortcut(inputs, outputs, stride)
  if inputs == outputs and stride == 1 then return nil end
  return nn.Sequential { conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs) }
end

local Basic = nn.Module:extend "BasicBlock"

function Basic:init(inputs, channels, stride)
  self.out_channels = channels
  self.conv1, self.bn1 = conv(inputs, channels, 3, stride), nn.BatchNorm2d(channels)
  self.conv2, self.bn2 = conv(channels, channels, 3), nn.BatchNorm2d(channels)
  self.downsample = shortcut(inputs, channels, stride)
end

function Basic:forward(x)
  local y = self.bn1(self.conv1(x)):relu()
  y = self.bn2(self.conv2(y))
  return (y + (self.downsample and self.downsample(x) or x)):relu()
end

local Bottleneck = nn.Module:extend "Bottleneck"

function Bottleneck:init(inputs, channels, stride, c)
  local width, outputs = math.floor(channels * c.width_per_group / 64) * c.groups, 4 * channels
  self.out_channels = outputs
  self.conv1, self.bn1 = conv(inputs, width, 1), nn.BatchNorm2d(width)
  self.conv2, self.bn2 = conv(width, width, 3, stride, c.groups), nn.BatchNorm2d(width)
  self.conv3, self.bn3 = conv(width, outputs, 1), nn.BatchNorm2d(outputs)
  self.downsample = shortcut(inputs, outputs, stride)
end

function Bottleneck:forward(x)
  local y = self.bn1(self.conv1(x)):relu()
  y = self.bn2(self.conv2(y)):relu()
  y = self.bn3(self.conv3(y))
  return (y + (self.downsample and self.downsample(x) or x)):relu()
end

--- `ResNet{block = "basic", layers = {2, 2, 2, 2}, channels = {64, 128, 256, 512}, num_classes = 1000,
--- in_channels = 3, groups = 1, width_per_group = 64}` scores [batch, channels, height, width] images.
--- The other `block` is `"bottleneck"`, which alone has groups. With no classes it gives features.
---@class wick.models.ResNet: wick.nn.Module
local ResNet = nn.Module:extend "ResNet"

---@param given table<string, any>?
function ResNet:init(given)
  local c = config.check("ResNet", FIELDS, given, false)
  if c.block == "basic" and (c.groups ~= 1 or c.width_per_group ~= 64) then
    arguments.fail("ResNet", 'groups and width_per_group need the block "bottleneck"')
  end
  -- Copies, since a default must not change with one model's config.
  c.layers, c.channels = { unpack(c.layers) }, { unpack(c.channels) }
  self.config = c
  self.conv1, self.bn1 = conv(c.in_channels, STEM, 7, 2), nn.BatchNorm2d(STEM)
  local Block, inputs = c.block == "basic" and Basic or Bottleneck, STEM
  for stage = 1, 4 do
    local blocks = {}
    for i = 1, c.layers[stage] do
      blocks[i] = Block(inputs, c.channels[stage], stage > 1 and i == 1 and 2 or 1, c)
      inputs = blocks[i].out_channels
    end
    self["layer" .. stage] = nn.Sequential(blocks)
  end
  self.fc = c.num_classes > 0 and nn.Linear(inputs, c.num_classes) or nn.Identity()
end

function ResNet:forward(images)
  local x = nn.max_pool2d(self.bn1(self.conv1(images)):relu(), 3, 2, 1)
  x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
  return self.fc(x:mean { 3, 4 })
end

return { ResNet = ResNet }
