--- Ops that work on each element by itself.
local core = require "wick.core"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

local UNARY = [[Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish IsNaN Log
  Mish Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh]]
for name in UNARY:gmatch "%S+" do
  onnx[name] = function(node)
    local x = node:tensor(1)
    local y = ops[name:lower()](x)
    return (name == "IsNaN" or y.dtype == x.dtype) and y or y:to(x.dtype)
  end
end

function onnx.Not(node) return node:tensor(1):logical_not() end
function onnx.BitwiseNot(node) return node:tensor(1):bitwise_not() end

--- A single float constant as a number, whose value passes can see.
---@param node wick.onnx.Node
---@param i integer
---@param partner integer the input that it is combined with
---@return number|wick.Tensor
local function number_or_tensor(node, i, partner)
  local x, other = node:tensor(i), node:tensor(partner)
  local is_plain = node:constant(i) and not node:constant(partner) and x:numel() == 1
  if not is_plain or x.ndim > other.ndim or node.scope.model.is_weight[x] then return x end
  if not (x.dtype == other.dtype and x:is_floating_point()) then return x end
  return core.untraced(x.item, x)
end

--- Before opset 7, the second operand lines up with the first from `axis`.
---@param node wick.onnx.Node
---@return wick.Tensor, wick.Tensor
local function operands(node)
  local a, b = node:tensor(1), node:tensor(2)
  local axis = node.opset < 7 and node:attribute("axis", "int")
  if node.opset < 7 and node:flag "broadcast" and axis then
    for _ = 1, a.ndim - b.ndim - node:dim(axis, a.ndim) + 1 do
      b = b:unsqueeze(-1)
    end
  end
  return a, b
end

---@param node wick.onnx.Node
---@return number|wick.Tensor, number|wick.Tensor
local function arithmetic_operands(node)
  if node.opset < 7 then return operands(node) end
  return number_or_tensor(node, 1, 2), number_or_tensor(node, 2, 1)
end

for name, op in pairs { Add = ops.add, Mul = ops.mul, Sub = ops.sub } do
  onnx[name] = function(node) return op(arithmetic_operands(node)) end
end

local BINARY = {
  And = ops.logical_and,
  BitwiseAnd = ops.bitwise_and,
  BitwiseOr = ops.bitwise_or,
  BitwiseXor = ops.bitwise_xor,
  Equal = ops.eq,
  Greater = ops.gt,
  GreaterOrEqual = ops.ge,
  Less = ops.lt,
  LessOrEqual = ops.le,
  Or = ops.logical_or,
  Xor = ops.logical_xor,
}
for name, op in pairs(BINARY) do
  onnx[name] = function(node) return op(operands(node)) end
end

function onnx.Div(node)
  if node:tensor(1):is_floating_point() then return ops.div(arithmetic_operands(node)) end
  local a, b = operands(node)
  return a:div(b, { rounding_mode = "trunc" })
end

function onnx.Pow(node)
  local base, exponent = operands(node)
  local dtype = base.dtype
  if exponent:is_floating_point() and not base:is_floating_point() then base = base:double() end
  if not base:is_floating_point() then base = base:long() end
  local power = base:pow(exponent.ndim == 0 and number_or_tensor(node, 2, 1) or exponent)
  return power.dtype == dtype and power or power:to(dtype)
end

function onnx.Mod(node) return (node:flag "fmod" and ops.fmod or ops.remainder)(operands(node)) end

local SHIFTS = { LEFT = ops.bitwise_left_shift, RIGHT = ops.bitwise_right_shift }
function onnx.BitShift(node) return node:choice("direction", "", SHIFTS)(operands(node)) end

for name, op in pairs { Max = ops.maximum, Min = ops.minimum, Sum = ops.add } do
  onnx[name] = function(node)
    local result = node:tensor(1)
    for i = 2, node.input_count do
      result = op(result, node:tensor(i))
    end
    return result
  end
end

function onnx.Mean(node) return onnx.Sum(node):div(node.input_count) end
function onnx.Where(node)
  return ops.where(node:tensor(1), number_or_tensor(node, 2, 3), number_or_tensor(node, 3, 2))
end

function onnx.IsInf(node)
  local x = node:tensor(1)
  local negative, positive = node:flag("detect_negative", true), node:flag("detect_positive", true)
  if negative then return positive and x:isinf() or x:isneginf() end
  return positive and x:isposinf() or ops.zeros_like(x, { dtype = "bool" })
end

---@param node wick.onnx.Node
---@param name string
---@param i integer
---@return wick.Tensor|number|nil
local function bound_of(node, name, i)
  if node.opset < 11 then return node:attribute(name, "float") end
  if not node:constant(i) then return node:optional(i) end
  local is_plain = node:tensor(i):is_floating_point() and node:number(i) == node:number(i)
  return is_plain and node:number(i) or node:tensor(i)
end

function onnx.Clip(node)
  local x, low, high = node:tensor(1), bound_of(node, "min", 2), bound_of(node, "max", 3)
  return (low or high) and x:clamp(low, high) or x
end

function onnx.Celu(node) return node:tensor(1):celu(node:float("alpha", 1)) end
function onnx.Elu(node) return node:tensor(1):elu(node:float("alpha", 1)) end
function onnx.LeakyRelu(node) return node:tensor(1):leaky_relu(node:float("alpha", 0.01)) end

function onnx.Gelu(node)
  return node:tensor(1):gelu { approximate = node:string("approximate", "none") }
end

function onnx.HardSigmoid(node)
  local slope, offset = node:float("alpha", 0.2), node:float("beta", 0.5)
  return node:tensor(1):hardsigmoid { slope = slope, offset = offset }
end

function onnx.Selu(node)
  local alpha, scale =
    node:float("alpha", 1.6732632423543772), node:float("gamma", 1.0507009873554805)
  return node:tensor(1):selu { alpha = alpha, scale = scale }
end

function onnx.Swish(node)
  local x, alpha = node:tensor(1), node:float("alpha", 1)
  return alpha == 1 and x:silu() or x * (x * alpha):sigmoid()
end

function onnx.ThresholdedRelu(node)
  local x = node:tensor(1)
  return ops.where(x:gt(node:float("alpha", 1)), x, 0)
end

function onnx.Shrink(node)
  local x, bias, limit = node:tensor(1), node:float("bias", 0), node:float("lambd", 0.5)
  return ops.where(x:lt(-limit), x + bias, ops.where(x:gt(limit), x - bias, 0)):to(x.dtype)
end

--- Before opset 7, a vector of slopes has one for each channel.
function onnx.PRelu(node)
  local x, slope = node:tensor(1), node:tensor(2)
  if node.opset < 7 and slope.ndim == 1 and x.ndim > 1 then return x:prelu(slope) end
  return ops.where(x:lt(0), x * slope, x)
end

---@param node wick.onnx.Node
---@param dtype string
---@return wick.Tensor
local function cast(node, dtype)
  local x = node:tensor(1)
  node:ignore("saturate", "round_mode") -- these concern 8-bit floats
  return x.dtype == dtype and x or x:to(dtype)
end

function onnx.Cast(node) return cast(node, node:dtype "to") end
function onnx.CastLike(node) return cast(node, node:operand(2).dtype) end

return onnx
