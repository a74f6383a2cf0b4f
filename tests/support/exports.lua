-- Programs to export to ONNX. Each scene gives a function or a module, its specs, and lists of inputs.
-- tests/reference/onnx_export/check.py runs them in ONNX Runtime, and confirms the frozen ones.
local wick = require "wick"

local unpack = table.unpack or unpack
local nn, spec = wick.nn, wick.spec

local scenes = {}

--- Sixty-fourths from -1 to 1 that look random, and are the same on every machine.
local function fixed(...)
  local shape, count = { ... }, 1
  for _, size in ipairs(shape) do
    count = count * size
  end
  local places = wick.arange(count) + count
  return (((places * places * 7 + places * 31) % 127 - 63):to "float32" / 64):reshape(shape)
end

local function ids(...) return (fixed(...) * 4 + 5.5):long() end

local function settled(net)
  wick.no_grad(function()
    for name, tensor in pairs(net:state_dict()) do
      local is_scale = name:find "running_var$" or (name:find "weight$" and tensor.ndim == 1)
      local fan = tensor.ndim > 1 and math.ceil(math.sqrt(tensor:numel() / #tensor) / 2) or 4
      if tensor:is_floating_point() then
        tensor:copy_(fixed(unpack(tensor.shape)) / fan + (is_scale and 1 or 0))
      end
    end
  end)
  net:eval()
  return net
end

function scenes.cnn()
  local net = nn.Sequential {
    nn.Conv2d(1, 4, 3, { padding = "same" }),
    nn.BatchNorm2d(4),
    nn.ReLU(),
    nn.MaxPool2d(2, { ceil_mode = true }),
    nn.Conv2d(4, 6, 3, { groups = 2, bias = false }),
    nn.GELU(),
    nn.Dropout(0.5),
    nn.Flatten(),
    nn.Linear(54, 3),
    nn.LogSoftmax(2),
  }
  return settled(net),
    { spec("image", { "batch", 1, 9, 9 }) },
    { { fixed(1, 1, 9, 9) }, { fixed(3, 1, 9, 9) } }
end

local Block = nn.Module:extend "Block"

function Block:init(from, to)
  local stride = from == to and 1 or 2
  self.conv1, self.bn1 =
    nn.Conv2d(from, to, 3, { stride = stride, padding = 1, bias = false }), nn.BatchNorm2d(to)
  self.conv2, self.bn2 = nn.Conv2d(to, to, 3, { padding = 1, bias = false }), nn.BatchNorm2d(to)
  self.downsample = from == to and nn.Identity()
    or nn.Sequential { nn.Conv2d(from, to, 1, { stride = 2, bias = false }), nn.BatchNorm2d(to) }
end

function Block:forward(x)
  return self.bn2(self.conv2(self.bn1(self.conv1(x)):relu_())):add_(self.downsample(x)):relu_()
end

--- ResNet-18 at a width of 64.
function scenes.resnet(width)
  local w = width or 2
  local layers = {
    nn.Conv2d(3, w, 7, { stride = 2, padding = 3, bias = false }),
    nn.BatchNorm2d(w),
    nn.ReLU(),
    nn.MaxPool2d(3, 2, 1),
  }
  for _, pair in ipairs {
    { 1, 1 },
    { 1, 1 },
    { 1, 2 },
    { 2, 2 },
    { 2, 4 },
    { 4, 4 },
    { 4, 8 },
    { 8, 8 },
  } do
    layers[#layers + 1] = Block(pair[1] * w, pair[2] * w)
  end
  table.move(
    { nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * w, 10) },
    1,
    3,
    #layers + 1,
    layers
  )
  local specs = { spec("image", { "batch", 3, "height", "width" }) }
  return settled(nn.Sequential(layers)), specs, { { fixed(1, 3, 64, 64) }, { fixed(2, 3, 37, 50) } }
end

--- Resizing as an imported Resize does it, one dim at a time.
function scenes.resampling()
  local resample = require("wick.core").internal.resample
  local function net(x)
    local results = {}
    for _, filter in ipairs { "nearest", "linear", "cubic" } do
      for _, alignment in ipairs { "edges", "corners", "first" } do
        local wide = resample(x, 3, x:size(3) * 2, 2.25, filter, alignment, false)
        results[#results + 1] = resample(wide, 1, x:size(2), 0, filter, alignment, false)
      end
    end
    return results
  end
  return net,
    { spec("x", { "a", "b", "c" }) },
    { { fixed(3, 7, 5) }, { fixed(6, 4, 1) }, { fixed(4, 1, 2) } }
end

function scenes.unet()
  local down, up =
    settled(nn.Conv2d(2, 4, 3, { stride = 2, padding = 1 })),
    settled(nn.ConvTranspose2d(4, 2, 2, 2))
  local norm = settled(nn.GroupNorm(2, 4))
  local function net(x)
    local small = norm(down(nn.pad(x, { 1, 1, 1, 1 }, "reflect")))
    local smooth = nn.interpolate(small, { size = { x:size(3), x:size(4) }, mode = "bilinear" })
    return wick.cat({ smooth, x }, 2),
      up(small) + nn.interpolate(small, { scale_factor = 2 })[{ {}, { 1, 2 } }],
      nn.pixel_shuffle(small, 2)
  end
  return net,
    { spec("x", { "batch", 2, "height", "width" }) },
    { { fixed(1, 2, 6, 6) }, { fixed(2, 2, 5, 9) } }
end

local function recurrent(class)
  local embed = settled(nn.Embedding(9, 3))
  local layer = settled(class(3, 4, { num_layers = 2, bidirectional = true, batch_first = true }))
  local function net(tokens) return layer(embed(tokens)) end
  return net, { spec("tokens", { "batch", "steps" }, "int64") }, { { ids(1, 1) }, { ids(3, 5) } }
end

function scenes.lstm() return recurrent(nn.LSTM) end
function scenes.gru() return recurrent(nn.GRU) end
function scenes.rnn() return recurrent(nn.RNN) end

function scenes.projected_lstm()
  local layer = settled(nn.LSTM(3, 4, { proj_size = 2, bidirectional = true }))
  return layer, { spec("x", { "steps", "batch", 3 }) }, { { fixed(1, 1, 3) }, { fixed(4, 2, 3) } }
end

function scenes.encoder(width)
  width = width or 8
  local layer = nn.TransformerEncoderLayer(
    width,
    2,
    { dim_feedforward = 2 * width, batch_first = true, activation = "gelu" }
  )
  local embed, encoder, places =
    settled(nn.Embedding(9, width)), settled(nn.TransformerEncoder(layer, 2)), fixed(16, width)
  local function net(tokens)
    local x = embed(tokens) + places[{ { 1, tokens:size(2) } }]
    return encoder(x, { src_key_padding_mask = tokens:eq(2) }),
      encoder(x, { is_causal = true }):mean(2)
  end
  return net, { spec("tokens", { "batch", "length" }, "int64") }, { { ids(1, 3) }, { ids(3, 7) } }
end

function scenes.sizes()
  local function fn(x)
    local n = x:size(1)
    local half = x[{ { 1, (n + 1 - (n + 1) % 2) / 2 } }]
    return half:reshape(-1, 2) / math.sqrt(2),
      wick.arange(n * 2) / n,
      x:tile(2, 1):roll(1, 1)[-n],
      n * n
  end
  return fn, { spec("x", { "n", 4 }) }, { { fixed(1, 4) }, { fixed(4, 4) }, { fixed(7, 4) } }
end

function scenes.positions()
  local function fn(x, at)
    local values, places = x:topk(2)
    return x[{ at }],
      x[{ at, at }],
      x:gather(2, at:view(-1, 1)),
      x:argmax(2),
      values,
      places,
      x:gt(0):nonzero()
  end
  local at = { dtype = "int64" }
  local runs =
    { { fixed(3, 4), wick.tensor({ 1, -1, 3 }, at) }, { fixed(4, 4), wick.tensor({ -4, 2 }, at) } }
  return fn, { spec("x", { "n", 4 }), spec("at", { "m" }, "int64") }, runs
end

function scenes.writes()
  local function fn(x)
    local y = x * 2
    local column, before = y:t()[2], y:clone()
    y[1]:add_(10)
    y[{ {}, { 2, 4, step = 2 } }] = x[{ {}, { 1, 2 } }]:exp()
    column:neg_()
    y:diagonal():zero_()
    y[y:lt(-1)] = -1
    wick.mul(before, 3, { out = before })
    return y, column, before, x:sum(1):reshape(2, 2):relu_()
  end
  return fn, { spec("x", { "n", 4 }) }, { { fixed(2, 4) }, { fixed(5, 4) } }
end

function scenes.flow()
  local weight = fixed(3, 3)
  local function fn(x)
    local y = wick.cond(
      x:sum():gt(0),
      function() return x:matmul(weight) end,
      function() return -x end
    )
    local small, sums = wick.while_loop(function(v) return v:abs():sum():gt(0.5) end, function(v)
      return wick.cond(v:amax():gt(0.5), function() return v / 4 end, function() return v / 2 end),
        v:sum()
    end, { y }, { stack = true, max_iterations = 4 })
    local last, states = wick.scan(function(h, row)
      h = (h:matmul(weight) + row):tanh()
      return h, h
    end, wick.zeros(3), x, { reverse = true })
    return small, sums, last, states
  end
  return fn,
    { spec("x", { "n", 3 }) },
    { { fixed(2, 3):abs() }, { -fixed(5, 3):abs() * 9 }, { fixed(1, 3) / 64 } }
end

function scenes.decoding()
  local function fn(x)
    local cache, total = wick.zeros(x:size(1), 2), x:sum(1)
    local function step(at)
      cache[at] = x[at] + cache:sum(1)
      wick.cond(x[at]:sum():gt(0), function() total[2]:add_(at) end, function() end)
      return at + 1
    end
    local stop = wick.while_loop(
      function(at) return at:le(x:size(1)) end,
      step,
      { wick.tensor(1):long() }
    )
    return cache, total, stop
  end
  return fn, { spec("x", { "n", 2 }) }, { { fixed(1, 2) }, { fixed(6, 2) } }
end

local exports = { scenes = scenes, fixed = fixed }

--- Those whose bytes are in tests/reference/onnx_export/frozen.
exports.FROZEN = { "cnn", "flow", "lstm", "unet", "writes" }

function exports.names() return require("wick.testing.values").keys(scenes) end

--- A scene's program, and its lists of inputs.
function exports.trace(name, ...)
  local fn, specs, runs = scenes[name](...)
  return wick.static.trace(fn, specs), runs
end

return exports
