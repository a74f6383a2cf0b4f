--- Normalisation. Ours works in at least float32, which is all that a stash_type can ask for.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"

local nn, ops = core.nn, core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

---@param node wick.onnx.Node
---@return number
local function epsilon_of(node) return node:float("epsilon", 1e-5) end

--- Until opset 14 it is the further outputs that ask for training.
---@param node wick.onnx.Node
---@return boolean
local function is_training(node)
  if node.opset >= 14 then return node:flag "training_mode" end
  if node.opset < 7 and node.attributes.is_test then return not node:flag "is_test" end
  return node:wants(2) or node:wants(3) or node:wants(4) or node:wants(5)
end

function onnx.BatchNormalization(node)
  local input, eps, momentum = node:tensor(1), epsilon_of(node), node:float("momentum", 0.9)
  node:freeze(4, 5)
  local x, scale, bias = input, node:tensor(2), node:tensor(3)
  local mean, var = node:tensor(4), node:tensor(5)
  -- Exporters also write spatial = 0 beside statistics for each channel, so their shape decides.
  if node.opset < 9 and not node:flag("spatial", true) and scale.ndim > 1 then
    x, scale, bias = x:flatten(2), scale:flatten(), bias:flatten()
    mean, var = mean:flatten(), var:flatten()
  elseif x.ndim == 1 then
    x = x:unsqueeze(2)
  end
  local function shaped(y) return x == input and y or y:reshape_as(input) end
  if not is_training(node) then
    return shaped(nn.batch_norm(x, mean, var, scale, bias, false, 0, eps))
  end
  local wide = x.dtype == "float64" and x or x:float()
  local y, batch_mean, batch_var = core.internal.batch_norm_train(wide, 2, eps, scale, bias)
  batch_mean = batch_mean:to(mean.dtype):reshape_as(node:tensor(4))
  batch_var = batch_var:to(var.dtype):reshape_as(node:tensor(5))
  mean, var = batch_mean:lerp(node:tensor(4), momentum), batch_var:lerp(node:tensor(5), momentum)
  return shaped(y:to(x.dtype)), mean, var, batch_mean, batch_var
end

--- As groups of one channel, since `instance_norm` refuses an image of one pixel.
function onnx.InstanceNormalization(node)
  local x = node:tensor(1)
  return nn.group_norm(x, x:size(2), node:tensor(2), node:tensor(3), epsilon_of(node))
end

--- Until opset 21 the scale and the bias are for each group.
function onnx.GroupNormalization(node)
  local x, groups = node:tensor(1), node:int "num_groups"
  node:ignore "stash_type"
  local function per_channel(i)
    local given = node:tensor(i)
    if node.opset >= 21 or given:size(1) == x:size(2) then return given end
    node:expect(groups > 0, "num_groups cannot be %d", groups)
    local width = scalar.floor_div(x:size(2), groups)
    return given:unsqueeze(2):expand(groups, width):flatten()
  end
  return nn.group_norm(x, groups, per_channel(2), per_channel(3), epsilon_of(node))
end

--- The dims from the node's axis on, their sizes, and whether all the factors have just those.
---@param node wick.onnx.Node
---@param x wick.Tensor
---@param factors wick.Tensor[]
---@return integer[], wick.onnx.Scalar[], boolean
local function last_dims(node, x, factors)
  local dims, sizes, fit = {}, {}, true
  for dim = node:dim(node:int("axis", -1), x.ndim), x.ndim do
    dims[#dims + 1], sizes[#sizes + 1] = dim, x:size(dim)
  end
  for _, factor in ipairs(factors) do
    fit = fit and factor.ndim == #sizes and factor.dtype == x.dtype
    for i, size in ipairs(sizes) do
      fit = fit and (factor:size(i) ~= 1 or size == 1)
    end
  end
  return dims, sizes, fit
end

function onnx.LayerNormalization(node)
  local x, scale, bias, eps = node:tensor(1), node:tensor(2), node:optional(3), epsilon_of(node)
  local dims, sizes, fit = last_dims(node, x, { scale, bias })
  local stash = node:dtype("stash_type", "float32")
  local y = fit and nn.layer_norm(x, sizes, scale, bias, eps)
  if not y then
    y = nn.layer_norm(x, sizes, nil, nil, eps) * scale
    y = bias and y + bias or y
  end
  if not node:wants(2) and not node:wants(3) then return y end
  local var, mean = ops.var_mean(x.dtype == "float64" and x or x:float(), dims, false, true)
  return y, mean:to(stash), (var + eps):rsqrt():to(stash)
end

function onnx.RMSNormalization(node)
  local x, scale, eps = node:tensor(1), node:tensor(2), epsilon_of(node)
  local _, sizes, fit = last_dims(node, x, { scale })
  node:ignore "stash_type"
  if fit then return nn.rms_norm(x, sizes, scale, eps) end
  return (nn.rms_norm(x, sizes, nil, eps) * scale):to(scale.dtype)
end

-- ONNX Runtime's optimiser writes this name in the default domain.
onnx.SimplifiedLayerNormalization = onnx.RMSNormalization

--- Zeros stay zeros.
function onnx.LpNormalization(node)
  local x, power = node:tensor(1), node:int("p", 2)
  node:expect(power == 1 or power == 2, "p cannot be %d", power)
  local least = x.dtype == "float64" and 2 ^ -1022 or 2 ^ -126
  return nn.normalize(x, power, node:dim(node:int("axis", -1), x.ndim), least)
end

function onnx.MeanVarianceNormalization(node)
  local x = node:tensor(1)
  local dims = node:dims(node:ints "axes" or { 0, 2, 3 }, x.ndim)
  local wide = x.dtype == "float64" and x or x:float()
  local std, mean = ops.std_mean(wide, #dims > 0 and dims or nil, false, true)
  return ((wide - mean) / (std + 1e-9)):to(x.dtype)
end

--- An even window has its odd channel after the middle, where ours has it before.
function onnx.LRN(node)
  local x, size = node:tensor(1), node:int "size"
  local alpha, beta, k = node:float("alpha", 1e-4), node:float("beta", 0.75), node:float("bias", 1)
  if size % 2 == 1 then return nn.local_response_norm(x, size, alpha, beta, k) end
  return nn.local_response_norm(x:flip(2), size, alpha, beta, k):flip(2)
end

return onnx
