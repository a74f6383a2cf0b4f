-- What speed.lua measures, in the order of its table. peers.py has the same names and sizes.
local networks = require "networks"
local wick = require "wick"

local nn = wick.nn

local workloads = {}

local function add(kind, name, about, fields)
  fields.kind, fields.name, fields.about = kind, name, about
  workloads[#workloads + 1], workloads[name] = fields, fields
end

-- Networks: `build(times)` gives one and its input, at that many times the usual batch.

local function inference(name, about, build) add("inference", name, about, { build = build }) end

local function images(times) return wick.randn(times, 3, 224, 224) end

inference(
  "mlp",
  "perceptron 64-256-128-16 with tanh",
  function(times) return networks.Perceptron({ 64, 256, 128, 16 }, nn.Tanh), wick.randn(times, 64) end
)
inference(
  "lstm",
  "2 LSTM layers of 256, 64 steps",
  function(times) return networks.Recurrent(128, 256, 2), wick.randn(64, times, 128) end
)
inference(
  "resnet18",
  "ResNet-18, 224×224",
  function(times) return wick.models.ResNet(), images(times) end
)
inference(
  "resnet50",
  "ResNet-50, 224×224",
  function(times)
    return wick.models.ResNet { block = "bottleneck", layers = { 3, 4, 6, 3 } }, images(times)
  end
)
inference(
  "mobilenet_v2",
  "MobileNetV2, 224×224",
  function(times) return networks.MobileNetV2(), images(times) end
)
inference(
  "encoder",
  "BERT with 6 layers of 384, 128 tokens",
  function(times) return networks.Encoder(), wick.randint(0, 30000, { times, 128 }) end
)

add("decoding", "decode", "one token of GPT-2 with 6 layers of 768", {
  build = function() return networks.Decoder(6, 768, 12, 50257) end,
})

local function training(name, about, build) add("training", name, about, { build = build }) end

training(
  "train_mlp",
  "perceptron 784-512-256-10, 128 examples",
  function(times)
    return networks.Perceptron({ 784, 512, 256, 10 }, nn.ReLU), wick.randn(128 * times, 784)
  end
)
training(
  "train_cnn",
  "two 3×3 layers of 32 and 64, 64 images of 28×28",
  function(times) return networks.SmallConvolutional(), wick.randn(64 * times, 1, 28, 28) end
)
training(
  "train_gpt",
  "GPT-2 with 4 layers of 128, 16 texts of 128 tokens",
  function(times) return networks.Decoder(4, 128, 4, 256), wick.randint(0, 256, { 16 * times, 128 }) end
)

-- Eager calls: `build()` gives the function to time.

local function eager(name, about, flops, floats, build)
  add("eager", name, about, { flops = flops, bytes = 4 * floats, build = build })
end

local function sum_of(shape)
  local a, b = wick.randn(shape), wick.randn(shape)
  return function() return a + b end
end

local function product_of(size)
  local a, b = wick.randn(size, size), wick.randn(size, size)
  return function() return a:matmul(b) end
end

eager("add_16", "`a + b`, 16 elements", 16, 3 * 16, function() return sum_of { 16 } end)
eager("matmul_16", "16×16", 2 * 16 ^ 3, 3 * 16 ^ 2, function() return product_of(16) end)

local FIRST, SECOND = 16 * 32, 32 * 4
local TINY_FLOPS, TINY_FLOATS = 2 * 8 * (2 * FIRST + 3 * SECOND), 2 * (FIRST + SECOND)
eager(
  "tiny_backward",
  "loss and gradients of 16-32-4, 8 examples",
  TINY_FLOPS,
  TINY_FLOATS,
  function()
    local function leaf(...) return wick.randn(...):requires_grad_() end
    local first, first_bias, second, second_bias = leaf(32, 16), leaf(32), leaf(4, 32), leaf(4)
    local input, target = wick.randn(8, 16), wick.randn(8, 4)
    return function()
      first.grad, first_bias.grad, second.grad, second_bias.grad = nil, nil, nil, nil
      local hidden = nn.linear(input, first, first_bias):tanh()
      nn.mse_loss(nn.linear(hidden, second, second_bias), target):backward()
    end
  end
)

local ROWS, COLUMNS = 4096, 1024
local LARGE = ROWS * COLUMNS

local function large(name, arrays, op)
  eager(name, "4096×1024", LARGE, arrays * LARGE, function()
    local x, row = wick.randn(ROWS, COLUMNS), wick.randn(COLUMNS)
    return function() return op(x, row) end
  end)
end

eager("add_4m", "4096×1024", LARGE, 3 * LARGE, function() return sum_of { ROWS, COLUMNS } end)
large("exp_4m", 2, function(x) return x:exp() end)
large("sum_4m", 1, function(x) return x:sum() end)
large("softmax_4m", 2, function(x) return x:softmax(-1) end)
large("layer_norm_4m", 2, function(x, row) return nn.layer_norm(x, { COLUMNS }, row, row) end)
large("transpose_4m", 2, function(x) return x:t():contiguous() end)
eager(
  "matmul_1024",
  "1024×1024",
  2 * 1024 ^ 3,
  3 * 1024 ^ 2,
  function() return product_of(1024) end
)

return workloads
