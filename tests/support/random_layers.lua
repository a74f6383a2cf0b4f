-- The layers of random networks: what the passes look for, and near misses of it.
--
-- A layer takes a builder and a value, and draws all its choices from the builder:
--   b.choose(n), b.pick(list)   a number from 1 to n, or an item
--   b.weight(shape, scale)      a captured tensor, and b.moment(shape) a positive one with no gradient
--   b.like(t)                   an earlier value of t's shape, or else t
--   b.tap(t)                    t, which sometimes gains another user, while an earlier value may be written
local wick = require "wick"

local nn = wick.nn

local SLOPE = math.sqrt(2 / math.pi)

local ACTIVATIONS = {
  function(_, x) return x end,
  function(_, x) return x:relu() end,
  function(_, x) return x:relu() end,
  function(_, x) return x:relu_() end,
  function(_, x) return nn.gelu(x) end,
  function(_, x) return nn.hardswish(x) end,
  function(_, x) return nn.leaky_relu(x, 0.2) end,
  function(_, x) return x:clamp(-0.5, 2) end,
  function(b, x) return x * b.tap(x:sigmoid()) end,
  function(b, x) return b.tap(x * ((x / 2 ^ 0.5):erf() + 1)) * 0.5 end,
  function(b, x) return 0.5 * x * (1 + b.tap(SLOPE * (x + 0.044715 * x ^ 3)):tanh()) end,
  function(b, x) return (x * b.like(x)):tanh() end,
}

local function activate(b, x) return b.pick(ACTIVATIONS)(b, b.tap(x)) end

local function maybe(b, layer, x) return b.choose(2) == 1 and layer(b, b.tap(x)) or x end

local function residual(b, x)
  local other = b.like(x)
  return b.choose(3) == 1 and x:add_(other) or b.choose(2) == 1 and x + other or other + x
end

local WIDTHS = { 4, 6, 8, 16, 18, 36 }

local function concatenation(layer, dim)
  return function(b, x)
    local parts = {}
    for i = 1, 1 + b.choose(2) do
      parts[i] = b.choose(5) == 1 and x or b.tap(maybe(b, activate, layer(b, x)))
    end
    return activate(b, wick.cat(parts, dim))
  end
end

local ANY = {
  activate,
  residual,
  function(b, x) return b.tap(x:tanh()) * b.tap(x:tanh()) end,
  function(b, x) return wick.cat({ b.tap(x:sin()), b.like(x) }, 1):narrow(1, 2, x:size(1)) end,
  function(b, x) return x:narrow(b.pick { 2, -1 }, 2, 4) end,
  function(_, x) return x:transpose(-1, -2) end,
  function(_, x) return x:contiguous() end,
  function(b, x) return x:mul_(b.weight({ x:size(-1) }, 1)) end,
}

-- Images: [batch, channels, height, width].

local function conv(b, x, channels, size, groups)
  local from = math.floor(x:size(2) / (groups or 1))
  channels, size = channels or b.pick(WIDTHS), size or b.pick { 1, 3 }
  local weight = b.weight({ channels, from, size, size }, 1 / size / from ^ 0.5)
  local bias = b.choose(2) == 1 and b.weight({ channels }, 0.5) or nil
  return nn.conv2d(x, weight, bias, { padding = math.floor(size / 2), groups = groups })
end

local function depthwise(b, x) return conv(b, x, x:size(2), b.pick { 3, 3, 5 }, x:size(2)) end

local function batch_norm(b, x)
  local shape, options = { x:size(2) }, { training = b.choose(4) == 1 }
  local weight, bias = b.weight(shape, 1), b.weight(shape, 0.5)
  return nn.batch_norm(x, b.moment(shape), b.moment(shape), weight, bias, options)
end

local function channel_affine(b, x)
  local shape = { x:size(2), 1, 1 }
  return b.tap(b.choose(2) == 1 and x * b.weight(shape, 1) or x) + b.weight(shape, 0.5)
end

local function conv_block(b, x)
  local y = conv(b, x, b.choose(2) == 1 and x:size(2) or nil)
  return activate(b, maybe(b, residual, maybe(b, b.pick { batch_norm, channel_affine }, y)))
end

local function inverted_residual(b, x)
  local wide = activate(b, conv(b, x, 56, 1))
  return maybe(b, residual, conv(b, activate(b, depthwise(b, wide)), x:size(2), 1))
end

local function shuffle(b, x)
  local y = b.tap(wick.cat({ b.tap(conv(b, x, x:size(2))), b.like(x) }, 2))
  local batch, channels, height, width = y:size(1), y:size(2), y:size(3), y:size(4)
  local swapped = y:view(batch, 2, x:size(2), height, width):transpose(2, 3)
  return swapped:reshape(batch, channels, height, width)
end

local function rectified_depthwise(b, x) return depthwise(b, b.tap(x:relu())) end

local function pooled_conv(b, x)
  for dim = 3, b.choose(4) > 1 and 4 or 0 do
    x = x:narrow(dim, 1, x:size(dim) - x:size(dim) % 2):contiguous()
  end
  local y = b.tap(conv(b, x, nil, b.pick { 1, 3, 3, 5 }))
  return nn.max_pool2d(b.choose(2) == 1 and b.tap(y:relu()) or y, 2, b.pick { 1, 2, 2, 2 })
end

local IMAGE = {
  conv_block,
  conv_block,
  conv_block,
  inverted_residual,
  shuffle,
  concatenation(conv, 2),
  rectified_depthwise,
  pooled_conv,
  function(b, x) return b.tap(maybe(b, residual, batch_norm(b, x))):relu() end,
  function(b, x) return nn.max_pool2d(b.tap(x:relu()), b.pick { 2, 3 }, 2, 1) end,
  function(b, x) return nn.max_pool2d(b.tap(conv(b, x, nil, 2)), 2) end,
  function(b, x) return nn.max_pool2d(b.tap(conv(b, x):relu()), 2) end,
  function(b, x) return conv(b, b.tap(concatenation(conv, 2)(b, x))) end,
  function(_, x) return nn.avg_pool2d(x, 3, 1, 1) end,
  function(b, x) return x * conv(b, nn.adaptive_avg_pool2d(x, 1), x:size(2), 1):sigmoid() end,
  function(b, x)
    local weight = b.weight({ x:size(2), 4, b.pick { 2, 3 }, 2 }, x:size(2) ^ -0.5)
    return maybe(b, channel_affine, nn.conv_transpose2d(x, weight, nil, b.choose(2)))
  end,
  function(b, x) return nn.conv2d(x, b.weight({ 8, x:size(2), 3, 3 }, 0.1), nil, 2, 1) end,
  function(_, x) return x:flatten(3):transpose(2, 3) end,
}

-- Tokens: [batch, length, width].

local function project(b, x, width)
  local from, form = x:size(-1), b.choose(4)
  width = width or b.pick(WIDTHS)
  if form <= 2 then
    local bias = form == 1 and b.weight({ width }, 0.5) or nil
    return nn.linear(x, b.weight({ width, from }, from ^ -0.5), bias)
  end
  local scaled = form == 3 and b.tap(x * 0.75) or x
  return b.tap(scaled:matmul(b.weight({ from, width }, from ^ -0.5))) + b.weight({ width }, 0.5)
end

local function mean(x) return x:mean(-1, true) end

local function norm(b, x)
  local shape, form = { x:size(-1) }, b.choose(4)
  local weight = b.weight(shape, 1)
  if form == 1 then return nn.layer_norm(x, shape, weight, b.weight(shape, 0.5), 0.1) end
  if form == 2 then return nn.rms_norm(x, shape, weight, 0.1) end
  if form == 3 then return weight * (x * b.tap(mean(x ^ 2) + 0.1):rsqrt()) end
  local centred = b.tap(x - mean(x))
  return centred / b.tap(mean(centred ^ 2) + 0.1):sqrt() * weight + b.weight(shape, 0.5)
end

local function attention(b, x)
  local heads, length = b.choose(3), x:size(2)
  local function split(source)
    local y = b.tap(project(b, source, heads * 6))
    return y:reshape(y:size(1), length, heads, 6):transpose(2, 3)
  end
  local q, k, v = split(x), split(x), split(b.choose(4) == 1 and b.like(x) or x)
  local mixed
  if b.choose(3) == 1 then
    mixed = nn.scaled_dot_product_attention(q, k, v, nil, 0, b.choose(2) == 1)
  else
    local scores = b.tap(q:matmul(k:transpose(3, 4))) / 2.5
    if b.choose(2) == 1 then scores = scores + b.weight({ 1, length }, 1) end
    mixed = b.tap(b.tap(scores):softmax(b.pick { -1, -1, -1, 3 })):matmul(v)
  end
  return b.tap(mixed):transpose(2, 3):flatten(3)
end

local TOKENS = {
  attention,
  attention,
  norm,
  concatenation(project, -1),
  function(b, x) return activate(b, project(b, x)) end,
  function(b, x) return maybe(b, residual, project(b, activate(b, project(b, x)), x:size(-1))) end,
  function(b, x) return norm(b, b.tap(b.tap(project(b, x, x:size(-1))) + x)) end,
  function(b, x)
    return b.tap(x:matmul(b.like(x):transpose(2, 3) / 8)):transpose(1, 2):clone():transpose(1, 2)
  end,
  function(b, x)
    local halves = x:unsqueeze(2):matmul(b.weight({ 2, x:size(3), 5 }, x:size(3) ^ -0.5))
    return b.tap(halves):transpose(2, 3):flatten(3)
  end,
}

return {
  any = ANY,
  by_dims = { [3] = TOKENS, [4] = IMAGE },
  large = inverted_residual,
  trained = { rectified_depthwise, pooled_conv, pooled_conv }, -- these fuse only if weights change
}
