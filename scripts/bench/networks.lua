-- The networks that speed.lua measures, with random weights. peers.py has the same ones.
local wick = require "wick"

local nn = wick.nn

local networks = {}

function networks.Perceptron(sizes, Activation)
  local layers = { nn.Linear(sizes[1], sizes[2]) }
  for i = 3, #sizes do
    layers[#layers + 1] = Activation()
    layers[#layers + 1] = nn.Linear(sizes[i - 1], sizes[i])
  end
  return nn.Sequential(layers)
end

--- For 28×28 grey images.
function networks.SmallConvolutional()
  local function stage(from, to)
    return nn.Sequential { nn.Conv2d(from, to, 3, { padding = 1 }), nn.ReLU(), nn.MaxPool2d(2) }
  end
  local head = networks.Perceptron({ 64 * 7 * 7, 128, 10 }, nn.ReLU)
  return nn.Sequential { stage(1, 32), stage(32, 64), nn.Flatten(), head }
end

networks.Recurrent = nn.Module:extend "Recurrent"

function networks.Recurrent:init(inputs, width, depth) self.lstm = nn.LSTM(inputs, width, depth) end

function networks.Recurrent:forward(x) return (self.lstm(x)) end

-- MobileNetV2 (Sandler et al., 2018)

local function conv_and_norm(from, to, size, stride, groups)
  local options = { stride = stride, padding = math.floor(size / 2), groups = groups, bias = false }
  local conv = nn.Conv2d(from, to, size, options)
  wick.no_grad(nn.init.kaiming_normal_, conv.weight) -- or the signal dies out on its way
  return nn.Sequential { conv, nn.BatchNorm2d(to) }
end

local function activated(...) return nn.Sequential { conv_and_norm(...), nn.ReLU6() } end

local Inverted = nn.Module:extend "Inverted"

function Inverted:init(from, to, stride, growth)
  local wide = from * growth
  self.adds_input = stride == 1 and from == to
  self.body = nn.Sequential {
    growth > 1 and activated(from, wide, 1, 1) or nn.Identity(),
    activated(wide, wide, 3, stride, wide),
    conv_and_norm(wide, to, 1, 1),
  }
end

function Inverted:forward(x) return self.adds_input and x + self.body(x) or self.body(x) end

local STAGES = { -- channels, blocks, and the stride of the first
  { 16, 1, 1 },
  { 24, 2, 2 },
  { 32, 3, 2 },
  { 64, 4, 2 },
  { 96, 3, 1 },
  { 160, 3, 2 },
  { 320, 1, 1 },
}

function networks.MobileNetV2()
  local blocks, width = {}, 32
  for number, stage in ipairs(STAGES) do
    local channels, count, stride = table.unpack(stage)
    for i = 1, count do
      blocks[#blocks + 1] = Inverted(width, channels, i == 1 and stride or 1, number > 1 and 6 or 1)
      width = channels
    end
  end
  return nn.Sequential {
    activated(3, 32, 3, 2),
    nn.Sequential(blocks),
    activated(width, 1280, 1, 1),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(1280, 1000),
  }
end

-- Transformers

--- Of the size of all-MiniLM-L6-v2.
function networks.Encoder()
  return wick.models.Bert {
    hidden_size = 384,
    num_hidden_layers = 6,
    num_attention_heads = 12,
    intermediate_size = 1536,
    add_pooling_layer = false,
  }
end

function networks.Decoder(depth, width, heads, words)
  return wick.models.GPT2 {
    n_layer = depth,
    n_embd = width,
    n_head = heads,
    vocab_size = words,
    n_positions = 128,
    resid_pdrop = 0,
    embd_pdrop = 0,
    attn_pdrop = 0,
  }
end

return networks
