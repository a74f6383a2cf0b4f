--- Ops that draw. They use wick's generator, so `wick.manual_seed` takes the place of their `seed`.
local core = require "wick.core"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

local LAWS = {
  RandomNormal = function(node, sizes, dtype)
    return ops.randn(sizes, { dtype = dtype }) * node:float("scale", 1) + node:float("mean", 0)
  end,
  RandomUniform = function(node, sizes, dtype)
    return ops.empty(sizes, { dtype = dtype }):uniform_(node:float("low", 0), node:float("high", 1))
  end,
}
for name, draw in pairs(LAWS) do
  onnx[name] = function(node)
    node:ignore "seed"
    return draw(node, node:required("shape", "ints"), node:dtype("dtype", "float32"))
  end
  onnx[name .. "Like"] = function(node)
    local like = node:operand(1)
    node:ignore "seed"
    return draw(node, like.shape, node:dtype("dtype", like.dtype))
  end
end

function onnx.Bernoulli(node)
  local chances = node:tensor(1)
  node:ignore "seed"
  return chances:bernoulli():to(node:dtype("dtype", chances.dtype))
end

function onnx.Multinomial(node)
  node:ignore "seed"
  local drawn = node:tensor(1):softmax(-1):multinomial(node:int("sample_size", 1), true)
  return (drawn - 1):to(node:dtype("dtype", "int32"))
end

--- Before opset 7 it draws unless `is_test`; then never; and since 12 as its third input says.
function onnx.Dropout(node)
  local x = node:tensor(1)
  local ratio = node.opset < 12 and node:float("ratio", 0.5) or node:optional(2) or 0.5
  local is_training = node.opset < 7 and not node:flag "is_test" or node:optional(3)
  local mask_dtype = node.opset < 10 and x.dtype or "bool"
  node:ignore "seed"
  if node:constant(3) then is_training = core.untraced(ops.any, is_training):item() end
  if not is_training then
    return x, node:wants(2) and ops.ones_like(x, { dtype = mask_dtype }) or nil
  end
  if is_training ~= true then ratio = ops.where(is_training, ratio, 0) end
  local is_kept = ops.rand(x.shape):ge(ratio)
  return ops.where(is_kept, x / (1 - ratio), 0):to(x.dtype), is_kept:to(mask_dtype)
end

return onnx
