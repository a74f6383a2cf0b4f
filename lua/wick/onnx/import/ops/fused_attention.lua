--- The attention ops of the domain com.microsoft.
local core = require "wick.core"
local heads = require "wick.onnx.import.heads"
local scalar = require "wick.onnx.import.scalar"

local nn, ops = core.nn, core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

---@param node wick.onnx.Node
---@param first integer
local function refuse_inputs_from(node, first)
  for i = first, node.input_count do
    node:expect(not node:has(i), "input %d is not supported", i)
  end
end

--- Refuses attributes unless they are 0, which turns them off.
---@param node wick.onnx.Node
---@param ... string
local function refuse_flags(node, ...)
  for _, name in ipairs { ... } do
    node:expect(not node:flag(name), "%s is not supported", name)
  end
end

--- A scale of 0 stands for the usual one.
---@param node wick.onnx.Node
---@return number?
local function scale_of(node)
  local scale = node:float("scale", 0)
  return scale ~= 0 and scale or nil
end

--- The keys that a mask allows. It has lengths, perhaps followed by starts, or ones and zeros.
---@param node wick.onnx.Node
---@param mask wick.Tensor
---@param key wick.Tensor
---@return wick.Tensor
local function allowed_by(node, mask, key)
  node:expect(mask.ndim >= 1 and mask.ndim <= 3, "a mask of %d dims is not supported", mask.ndim)
  if mask.ndim > 1 then return (mask.ndim == 2 and mask:unsqueeze(2) or mask):unsqueeze(2):gt(0) end
  local batch = key:size(1)
  local bounds = nn.pad(mask, { 0, scalar.max(2 * batch - mask:size(1), 0) }):view(2, batch)
  return heads.within(key, bounds[1]):logical_and(heads.within(key, bounds[2]):logical_not())
end

--- What Attention and MultiHeadAttention do once they have their heads.
---@param node wick.onnx.Node
---@param q wick.Tensor
---@param k wick.Tensor
---@param v wick.Tensor
---@param mask? wick.Tensor
---@param past wick.onnx.Scalar the number of cached keys
---@return wick.Tensor
local function attend(node, q, k, v, mask, past)
  local bias, low = node:optional(6), node:float("mask_filter_value", -10000)
  if mask then
    local penalty = ops.where(allowed_by(node, mask, k), q:new_zeros {}, low)
    bias = bias and bias + penalty or penalty
  end
  if node:flag "unidirectional" then bias = heads.restrict(bias, heads.causal(q, k, past)) end
  return heads.join(nn.scaled_dot_product_attention(q, k, v, bias, { scale = scale_of(node) }))
end

onnx["com.microsoft.Attention"] = function(node)
  refuse_inputs_from(node, 7)
  refuse_flags(node, "do_rotary", "past_present_share_buffer")
  node:ignore "rotary_embedding_dim"
  local all, past =
    nn.linear(node:tensor(1), node:tensor(2):t(), node:optional(3)), node:optional(5)
  local widths = node:ints "qkv_hidden_sizes" or {}
  node:expect(#widths == 0 or #widths == 3, "qkv_hidden_sizes has %d numbers", #widths)
  local parts = #widths > 0 and all:split_with_sizes(widths, -1)
    or all:unflatten(-1, { 3, -1 }):unbind(-2)
  for i, part in ipairs(parts) do
    part = heads.split(node, part, node:int "num_heads")
    parts[i] = past and i > 1 and ops.cat({ past[i - 1], part }, 3) or part
  end
  local y = attend(node, parts[1], parts[2], parts[3], node:optional(4), past and past:size(4) or 0)
  return y, node:wants(2) and ops.stack { parts[2], parts[3] } or nil
end

--- Keys and values of 4 dims are a cache of the encoder's, to which the bias was already added.
onnx["com.microsoft.MultiHeadAttention"] = function(node)
  refuse_inputs_from(node, 9)
  node:expect(node:has(2) and node:has(3), "packed queries, keys and values are not supported")
  local parts, bias, first = { node:tensor(1), node:tensor(2), node:tensor(3) }, node:optional(4), 1
  for i, part in ipairs(parts) do
    if i == 1 or part.ndim ~= 4 then
      if bias then part = part + bias:narrow(1, first, part:size(-1)) end
      parts[i], first = heads.split(node, part, node:int "num_heads"), first + part:size(-1)
    end
  end
  local k, v = heads.after_past(node, 7, parts[2]), heads.after_past(node, 8, parts[3])
  local past = node:has(7) and node:tensor(7):size(3) or 0
  return attend(node, parts[1], k, v, node:optional(5), past), k, v
end

--- Turns heads by the angles in input `i` and the next.
---@param node wick.onnx.Node
---@param x wick.Tensor
---@param i integer
---@param places wick.Tensor by sample and step, from 0
---@param interleaved boolean
---@return wick.Tensor
local function rotate(node, x, i, places, interleaved)
  node:freeze(i, i + 1)
  local positions = places:long() + 1
  local cos, sin =
    nn.embedding(positions, node:tensor(i)), nn.embedding(positions, node:tensor(i + 1))
  return heads.rotate(x, cos, sin, interleaved)
end

--- A lone position is that of the first step.
onnx["com.microsoft.RotaryEmbedding"] = function(node)
  refuse_flags(node, "is_packed_batching")
  node:expect(node:float("scale", 1) == 1, "a scale is not supported")
  local x, places, width = node:tensor(1), node:tensor(2), 2 * node:tensor(3):size(2)
  local count, is_joined = node:int("num_heads", 0), x.ndim ~= 4
  local stated = node:int("rotary_embedding_dim", 0)
  node:expect(stated == 0 or stated == width, "rotary_embedding_dim does not agree with the angles")
  if is_joined then
    x = heads.split(node, x, count > 0 and count or scalar.floor_div(x:size(-1), width))
  end
  if places.ndim < 2 then places = places:reshape(1, 1) + ops.arange(0, x:size(3)) end
  local y = rotate(node, x, 3, places, node:flag "interleaved")
  return is_joined and heads.join(y) or y
end

--- Writes new keys or values into a copy of the cache in input `i`, which grows if it must.
---@param node wick.onnx.Node
---@param i integer
---@param x wick.Tensor
---@param places wick.Tensor by sample and step, from 0
---@return wick.Tensor
local function cached(node, i, x, places)
  local past = node:optional(i) or x:narrow(3, 1, 0)
  local room = nn.pad(past, { 0, 0, 0, scalar.max(node:number(7) - past:size(3), 0) })
  return room:scatter(3, (places + 1):unsqueeze(2):unsqueeze(4):expand_as(x), x)
end

onnx["com.microsoft.GroupQueryAttention"] = function(node)
  refuse_inputs_from(node, 12)
  refuse_flags(node, "qk_output", "sliding_window_cache")
  node:expect(node:float("softcap", 0) == 0, "softcap is not supported")
  node:expect(node:int("smooth_softmax", 0) <= 0, "smooth_softmax is not supported")
  local count, shared = node:int "num_heads", node:int "kv_num_heads"
  local parts = node:has(2) and {}
    or heads
      .split(node, node:tensor(1), count + 2 * shared)
      :split_with_sizes({ count, shared, shared }, 2)
  for i = #parts + 1, 3 do
    parts[i] = heads.split(node, node:tensor(i), i == 1 and count or shared)
  end
  local q, k, v = parts[1], parts[2], parts[3]
  local lengths, interleaved =
    node:tensor(6):long():reshape(-1, 1) + 1, node:flag "rotary_interleaved"
  local places = (lengths - q:size(3)):clamp_min(0) + ops.arange(0, q:size(3))
  if node:flag "do_rotary" then
    local turns = node:optional(10) or places
    q, k = rotate(node, q, 8, turns, interleaved), rotate(node, k, 8, turns, interleaved)
  end
  k, v = cached(node, 4, k, places), cached(node, 5, v, places)
  local ages = places:unsqueeze(2):unsqueeze(4) - ops.arange(0, k:size(3))
  local allowed, window =
    ages:ge(0):logical_and(heads.within(k, lengths)), node:int("local_window_size", -1)
  if window > 0 then allowed = allowed:logical_and(ages:lt(window)) end
  local bias = node:optional(11)
  bias = bias and nn.pad(bias, { 0, k:size(3) - bias:size(-1) })
  local options = { scale = scale_of(node), enable_gqa = true }
  return heads.join(
    nn.scaled_dot_product_attention(q, k, v, heads.restrict(bias, allowed), options)
  ),
    k,
    v
end

return onnx
