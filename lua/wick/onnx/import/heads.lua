--- What the attention ops of all domains share. Heads are `[batch, heads, length, size]`.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"

local ops = core.functions

local heads = {}

--- From `[batch, length, heads * size]`.
---@param node wick.onnx.Node
---@param x wick.Tensor
---@param count wick.onnx.Scalar
---@return wick.Tensor
function heads.split(node, x, count)
  node:expect(x.ndim == 3, "an input must have 3 dims, got %d", x.ndim)
  node:expect(not scalar.known(count) or count > 0, "it cannot have %s heads", count)
  return x:unflatten(3, { count, scalar.floor_div(x:size(3), count) }):transpose(2, 3)
end

---@param x wick.Tensor
---@return wick.Tensor
function heads.join(x) return x:transpose(2, 3):flatten(3, 4) end

--- Puts the cache in input `i`, if there is one, before new keys or values.
---@param node wick.onnx.Node
---@param i integer
---@param x wick.Tensor
---@return wick.Tensor
function heads.after_past(node, i, x) return node:has(i) and ops.cat({ node:tensor(i), x }, 3) or x end

--- Narrows a mask, which may be nil, bool or added to the scores, to what is also `allowed`.
---@param mask? wick.Tensor
---@param allowed wick.Tensor
---@return wick.Tensor
function heads.restrict(mask, allowed)
  if not mask then return allowed end
  if mask.dtype == "bool" then return mask:logical_and(allowed) end
  return ops.where(allowed, mask, -math.huge)
end

--- The keys that each query may see, if `past` keys come before that of the first.
---@param query wick.Tensor
---@param key wick.Tensor
---@param past wick.onnx.Scalar
---@return wick.Tensor
function heads.causal(query, key, past)
  return ops.arange(0, key:size(3)):le(ops.arange(0, query:size(3)):unsqueeze(2) + past)
end

--- The keys within each sample's length.
---@param key wick.Tensor
---@param lengths wick.Tensor
---@return wick.Tensor
function heads.within(key, lengths)
  return ops.arange(0, key:size(3)):lt(lengths:reshape(-1, 1, 1, 1))
end

--- Turns pairs of the first features, by angles that are `[batch, length, pairs]`.
---@param x wick.Tensor
---@param cos wick.Tensor
---@param sin wick.Tensor
---@param interleaved boolean
---@return wick.Tensor
function heads.rotate(x, cos, sin, interleaved)
  local count, dim = cos:size(-1), interleaved and -1 or -2
  local both = x:narrow(4, 1, 2 * count):unflatten(4, interleaved and { count, 2 } or { 2, count })
  local first, second = both:select(dim, 1), both:select(dim, 2)
  cos, sin = cos:unsqueeze(-3), sin:unsqueeze(-3)
  local turned =
    ops.stack({ first * cos - second * sin, first * sin + second * cos }, dim):flatten(4, 5)
  if x:size(4) == 2 * count then return turned end
  return ops.cat({ turned, x:narrow(4, 2 * count + 1, x:size(4) - 2 * count) }, 4)
end

return heads
