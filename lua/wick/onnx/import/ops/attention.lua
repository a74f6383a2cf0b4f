--- Attention, rotary embeddings and caches.
local core = require "wick.core"
local heads = require "wick.onnx.import.heads"
local scalar = require "wick.onnx.import.scalar"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

-- A bias this low is meant to hide a key, so it still does after the scores are capped.
local HIDDEN = -1e4

--- The node's own mask. Since opset 24 one that is too short hides the remaining keys.
---@param node wick.onnx.Node
---@param query wick.Tensor
---@param key wick.Tensor
---@return wick.Tensor?
local function given_mask(node, query, key)
  local mask = node:optional(4)
  if not mask then return nil end
  node:freeze(4)
  if mask.dtype ~= "bool" and not mask:is_floating_point() then mask = mask:to(query.dtype) end
  local missing = node.opset >= 24 and mask.ndim > 0 and key:size(3) - mask:size(-1) or 0
  if missing == 0 then return mask end
  node:expect(not scalar.known(missing) or missing > 0, "the mask is longer than the keys")
  return core.nn.pad(mask, { 0, missing }, "constant", mask.dtype == "bool" and 0 or -math.huge)
end

--- Attention in steps, and the scores at the stage that qk_matmul_output_mode names.
---@param node wick.onnx.Node
---@param q wick.Tensor
---@param k wick.Tensor
---@param v wick.Tensor
---@param mask? wick.Tensor
---@param scale? number
---@return wick.Tensor, wick.Tensor
local function attend_in_steps(node, q, k, v, mask, scale)
  local groups = { k:size(2), scalar.floor_div(q:size(2), k:size(2)) }
  local function product(left, right)
    return left:unflatten(2, groups):matmul(right:unsqueeze(3)):flatten(2, 3)
  end
  if mask and mask.dtype == "bool" then mask = ops.where(mask, q:new_zeros {}, -math.huge) end
  local stages, cap =
    { [0] = product(q * (scale or q:size(4) ^ -0.5), k.mT) }, node:float("softcap", 0)
  stages[1] = mask and stages[0] + mask:to(q.dtype) or stages[0]
  stages[2] = cap > 0 and (stages[1] / cap):tanh() * cap or stages[1]
  if cap > 0 and mask then stages[2] = ops.where(mask:le(HIDDEN), stages[1], stages[2]) end
  stages[3] = core.internal.attention_weights(stages[2], nil, false)
  local stage = node:int("qk_matmul_output_mode", 0)
  node:expect(stages[stage], "qk_matmul_output_mode cannot be %d", stage)
  return product(stages[3], v), stages[stage]
end

function onnx.Attention(node)
  local q, k, v = node:tensor(1), node:tensor(2), node:tensor(3)
  local is_joined = q.ndim == 3
  if is_joined then
    local count = node:int "kv_num_heads"
    q = heads.split(node, q, node:int "q_num_heads")
    k, v = heads.split(node, k, count), heads.split(node, v, count)
  end
  node:expect(q.ndim == 4 and k.ndim == 4 and v.ndim == 4, "the inputs must all have 3 dims, or 4")
  -- Shapes give the heads of 4 dims, and our softmax works in at least float32.
  node:ignore("q_num_heads", "kv_num_heads", "softmax_precision", "qk_matmul_output_mode")
  k, v = heads.after_past(node, 5, k), heads.after_past(node, 6, v:to(q.dtype))
  local mask, is_causal = given_mask(node, q, k), node:flag "is_causal"
  local scale, in_steps =
    node:attribute("scale", "float"), node:float("softcap", 0) > 0 or node:wants(4)
  local lengths, past = node:optional(7), node:has(5) and node:tensor(5):size(3) or 0
  if lengths then -- the queries are the last of each sample's keys
    mask = heads.restrict(mask, heads.within(k, lengths))
    past = lengths:reshape(-1, 1, 1, 1) - q:size(3)
  end
  if is_causal and (past ~= 0 or in_steps) then
    mask, is_causal = heads.restrict(mask, heads.causal(q, k, past)), false
  end
  local y, scores
  if in_steps then
    y, scores = attend_in_steps(node, q, k, v, mask, scale)
  else
    local options = { is_causal = is_causal, scale = scale, enable_gqa = q:size(2) ~= k:size(2) }
    y = core.nn.scaled_dot_product_attention(q, k, v, mask, options)
  end
  return is_joined and heads.join(y) or y, k, v, scores
end

function onnx.RotaryEmbedding(node)
  local input, cos, sin = node:tensor(1), node:tensor(2), node:tensor(3)
  local x = input.ndim == 4 and input or heads.split(node, input, node:int "num_heads")
  node:ignore "num_heads"
  node:freeze(2, 3)
  if node:has(4) then
    local positions = node:positions(4)
    cos, sin = cos:index_select(1, positions), sin:index_select(1, positions)
  end
  node:expect(cos.ndim == 3 and sin.ndim == 3, "the angles must be by sample, position and pair")
  local width = node:int("rotary_embedding_dim", 0)
  local count = scalar.floor_div(width > 0 and width or x:size(4), 2)
  cos, sin = cos:narrow(3, 1, count), sin:narrow(3, 1, count)
  local y = heads.rotate(x, cos, sin, node:flag "interleaved")
  return input.ndim == 4 and y or heads.join(y)
end

function onnx.TensorScatter(node)
  local cache, update = node:tensor(1), node:tensor(2)
  local dim = node:dim(node:int("axis", -2), cache.ndim)
  node:expect(dim > 1, "the axis cannot be that of the batch")
  local places = ops.arange(0, update:size(dim)):unsqueeze(1)
  if node:has(3) then places = places + node:tensor(3):reshape(-1, 1) end
  if node:choice("mode", "linear", { linear = false, circular = true }) then
    places = places:remainder(cache:size(dim))
  end
  for _ = 3, cache.ndim do
    places = places:unsqueeze(-1)
  end
  local positions = (places + 1):clamp_min(0) -- a negative index is then an error
  return cache:scatter(dim, positions:movedim(2, dim):expand_as(update), update)
end

return onnx
