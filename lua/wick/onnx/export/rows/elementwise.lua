--- Elementwise ops. Each formula gets the ONNX ops, and the operands in the dtype to compute in.
local builder = require "wick.onnx.export.builder"
local common = require "wick.onnx.export.common"
local core = require "wick.core"

local unpack = table.unpack or unpack
local is_float, INF = builder.is_float, math.huge

local rows = {}

---@alias wick.export.Formula fun(op: table<string, function>, x: any, y: any, z: any): any

---@type table<string, string|wick.export.Formula>
local F = {
  add = "Add",
  sub = "Sub",
  mul = "Mul",
  div = "Div",
  pow = "Pow",
  maximum = "Max",
  minimum = "Min",
  clamp_min = "Max",
  clamp_max = "Min",
}
for name in
  ("Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Neg Reciprocal Sigmoid Sin Sinh Sqrt Tan Tanh"):gmatch "%S+"
do
  F[name:lower()] = name
end

for name, kind in pairs { floor = "Floor", ceil = "Ceil", round = "Round" } do
  F[name] = function(op, x) return is_float(x.dtype) and op[kind](x) or x end
end

local function trunc(op, x)
  return is_float(x.dtype) and op.Where(op.Less(x, 0), op.Ceil(x), op.Floor(x)) or x
end
local function is_infinite(op, x) return op.Equal(op.Abs(x), INF) end

-- The reciprocal tells -0 from 0.
local function is_negative(op, x) return op.Or(op.Less(x, 0), op.Less(op.Reciprocal(x), 0)) end
local function copysign(op, x, y) return op.Abs(x) * (1 - 2 * x.b:cast(is_negative(op, y), x.dtype)) end

-- Dividing by what was really added to 1 undoes its rounding.
local function log1p(op, x)
  local sum = 1 + x
  return op.Where(op.Or(op.Equal(sum, 1), op.Equal(x, INF)), x, op.Log(sum) * (x / (sum - 1)))
end

local function expm1(op, x)
  local t = op.Tanh(x * 0.5)
  return op.Where(op.Less(op.Abs(x), 1), 2 * t / (1 - t), op.Exp(x) - 1)
end

local function remainder(op, x, y)
  if not is_float(x.dtype) then return op.Mod(x, y) end
  local rest = op.Mod(x, y, { fmod = 1 })
  return op.Where(op.Less(op.Sign(rest) * op.Sign(y), 0), rest + y, rest)
end

local function cbrt(op, x) return copysign(op, op.Pow(op.Abs(x), 1 / 3), x) end
local function times_log(op, x, y, log)
  return op.Where(op.And(op.Equal(x, 0), op.Not(op.IsNaN(y))), 0, x * log)
end
local function clip(op, x, low, high)
  local is_scalar = (type(low) == "number" or low.number)
    and (type(high) == "number" or high.number)
  return is_scalar and op.Clip(x, low, high) or op.Min(op.Max(x, low), high)
end
local function softplus(op, x, beta, threshold)
  local scaled = beta.number == 1 and x or x * beta
  local curve = op.Softplus(scaled)
  return op.Where(op.Greater(scaled, threshold), x, beta.number == 1 and curve or curve / beta)
end

F.trunc, F.copysign, F.log1p, F.expm1, F.remainder, F.cbrt, F.clamp, F.softplus =
  trunc, copysign, log1p, expm1, remainder, cbrt, clip, softplus
F.open_clamp = clip

function F.floor_divide(op, x, y)
  local whole = (x - remainder(op, x, y)) / y
  if not is_float(x.dtype) then return whole end
  local plain = op.Floor(x / y)
  plain = op.Where(op.And(op.Equal(plain, 0), op.Less(op.Sign(x) * op.Sign(y), 0)), -1, plain)
  return op.Where(op.Or(op.Equal(y, 0), is_infinite(op, y)), plain, op.Floor(whole + 0.5))
end

function F.trunc_divide(op, x, y) return trunc(op, x / y) end
function F.fmod(op, x, y) return is_float(x.dtype) and op.Mod(x, y, { fmod = 1 }) or x - x / y * y end
function F.frac(op, x) return x - trunc(op, x) end
function F.sign(op, x) return op.Sign(x) end -- not in float16, where ONNX Runtime loses a NaN
function F.square(_, x) return x * x end
function F.rsqrt(op, x) return op.Reciprocal(op.Sqrt(x)) end
function F.rcbrt(op, x) return op.Reciprocal(cbrt(op, x)) end
function F.exp2(op, x) return op.Pow(2, x) end
function F.log2(op, x) return op.Log(x) / math.log(2) end
function F.log10(op, x) return op.Log(x) / math.log(10) end
function F.erfc(op, x) return 1 - op.Erf(x) end
function F.deg2rad(_, x) return x * (math.pi / 180) end
function F.rad2deg(_, x) return x * (180 / math.pi) end
function F.xlogy(op, x, y) return times_log(op, x, y, op.Log(y)) end
function F.xlog1py(op, x, y) return times_log(op, x, y, log1p(op, y)) end
function F.heaviside(op, x, y) return op.Where(op.Equal(x, 0), y, op.Max(op.Sign(x), 0)) end
function F.lerp(op, x, y, w)
  return op.Where(op.Less(op.Abs(w), 0.5), x + w * (y - x), y - (y - x) * (1 - w))
end
function F.replace_nan(op, x, y) return op.Where(op.IsNaN(x), y, x) end
function F.replace_infinities(op, x, high, low)
  return op.Where(op.Equal(x, INF), high, op.Where(op.Equal(x, -INF), low, x))
end

for name, kind in pairs { fmax = "Max", fmin = "Min" } do
  F[name] = function(op, x, y)
    local either = op[kind](x, y)
    return is_float(x.dtype) and op.Where(op.IsNaN(x), y, op.Where(op.IsNaN(y), x, either))
      or either
  end
end

function F.hypot(op, x, y)
  local large, small = op.Max(op.Abs(x), op.Abs(y)), op.Min(op.Abs(x), op.Abs(y))
  local ratio = op.Where(op.Equal(large, 0), 0, small / large)
  return op.Where(
    op.Or(is_infinite(op, x), is_infinite(op, y)),
    INF,
    large * op.Sqrt(1 + ratio * ratio)
  )
end

function F.atan2(op, y, x)
  local ratio =
    op.Where(op.Equal(op.Abs(y), op.Abs(x)), op.Min(op.Abs(op.Sign(y)), 1), op.Abs(y / x))
  local angle = op.Atan(ratio)
  return copysign(op, op.Where(is_negative(op, x), math.pi - angle, angle), y)
end

function F.logaddexp(op, x, y)
  return op.Max(x, y) + log1p(op, op.Exp(op.Where(op.Equal(x, y), 0, -op.Abs(x - y))))
end

function F.logit(op, x, eps)
  if not (eps.number and eps.number < 0) then
    x = op.Where(op.Less(eps, 0), x, op.Where(op.Less(x, eps), eps, op.Min(x, 1 - eps)))
  end
  return op.Log(x / (1 - x))
end

function F.round_scaled(op, x, factor, away)
  local scaled = factor.number > 0 and x * factor or x / -factor
  local whole = op.Round(scaled)
  if away.number ~= 0 then
    whole = op.Where(op.Equal(op.Abs(scaled - whole), 0.5), scaled + op.Sign(scaled) * 0.5, whole)
  end
  return op.Where(
    op.Less(op.Abs(scaled), INF),
    factor.number > 0 and whole / factor or whole * -factor,
    x
  )
end

for name, kinds in pairs { bitwise_and = "And", bitwise_or = "Or", bitwise_xor = "Xor" } do
  rows[name] = function(b, a, out)
    local dtype = out[1].dtype
    if dtype ~= "bool" then b:need_opset(18) end
    return b.op[(dtype == "bool" and "" or "Bitwise") .. kinds](
      b:cast(a.input, dtype),
      b:cast(a.other, dtype)
    )
  end
end

-- ---- Activations ----

function F.relu(op, x) return is_float(x.dtype) and op.Relu(x) or op.Max(x, 0) end
function F.relu6(op, x) return op.Clip(x, 0, 6) end
function F.threshold(op, x, limit, value) return op.Where(op.LessOrEqual(x, limit), value, x) end
function F.hardshrink(op, x, limit) return op.Where(op.LessOrEqual(op.Abs(x), limit), 0, x) end
function F.softshrink(op, x, limit) return x - clip(op, x, -limit, limit) end
function F.softsign(op, x) return op.Where(is_infinite(op, x), op.Sign(x), op.Softsign(x)) end
function F.logsigmoid(op, x) return -op.Softplus(-x) end
function F.silu(op, x) return x * op.Sigmoid(x) end
function F.mish(op, x, limit) return x * op.Tanh(softplus(op, x, { number = 1 }, limit)) end
function F.celu(op, x, alpha)
  return op.Where(op.GreaterOrEqual(x, 0), x, alpha * expm1(op, x / alpha))
end
F.hardswish = "HardSwish"

function F.leaky_relu(op, x, slope)
  return slope.number and op.LeakyRelu(x, { alpha = { float = slope.number } })
    or op.Where(op.Greater(x, 0), x, x * slope)
end

local function elu(op, x, alpha)
  return alpha.number and op.Elu(x, { alpha = { float = alpha.number } })
    or op.Where(op.Greater(x, 0), x, alpha * expm1(op, x))
end
F.elu = elu
function F.selu(op, x, scale, alpha) return scale * elu(op, x, alpha) end

function F.hardsigmoid(op, x, slope, offset)
  if not (slope.number and offset.number) then return op.Clip(x * slope + offset, 0, 1) end
  return op.HardSigmoid(x, { alpha = { float = slope.number }, beta = { float = offset.number } })
end

function F.gelu(op, x)
  return x.b.opset >= 20 and op.Gelu(x) or x * (op.Erf(x / math.sqrt(2)) + 1) * 0.5
end

function F.gelu_tanh(op, x)
  if x.b.opset >= 20 then return op.Gelu(x, { approximate = "tanh" }) end
  return 0.5 * x * (1 + op.Tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
end

-- ---- Parts of losses ----

function F.huber(op, x, delta)
  return op.Where(op.Less(op.Abs(x), delta), 0.5 * x * x, delta * (op.Abs(x) - 0.5 * delta))
end
F.floor_variance = "Max"

function F.binary_log_loss(op, p, target, eps)
  return (target - 1) * op.Max(log1p(op, eps - p), -100) - target * op.Max(op.Log(p + eps), -100)
end

function F.logistic_loss(op, x, target, weight)
  local wrong = op.Where(op.Greater(x, 0), 1 - target, weight * target)
  return op.Where(op.Equal(wrong, 0), 0, wrong * op.Abs(x))
    + (1 - target + weight * target) * op.Softplus(-op.Abs(x))
end

---@param name string
---@param a table
---@return wick.export.Operand[]
local function operands_of(name, a)
  local operands = {}
  for _, parameter in ipairs(core.op_schema(name)) do
    operands[#operands + 1] = parameter.kind == "tensor" and a[parameter.name] or nil
  end
  return operands
end

for name, formula in pairs(F) do
  rows[name] = function(b, a, out)
    local operands, dtype = operands_of(name, a), out[1].dtype
    -- One node rounds once either way, unless a number would be rounded too.
    local keeps_dtype = dtype == "float16" and type(formula) == "string"
    for _, x in ipairs(operands) do
      keeps_dtype = keeps_dtype and x.dtype == dtype
    end
    for i, x in ipairs(operands) do
      operands[i] = keeps_dtype and x or b:cast(x, common.wider(dtype))
    end
    return type(formula) == "string" and b:node(formula, operands)
      or formula(b.op, unpack(operands))
  end
end

function rows.where(b, a, out)
  return b.op.Where(
    a.condition,
    common.widen(a.input, out[1].dtype),
    common.widen(a.other, out[1].dtype)
  )
end

-- ---- Comparisons and logic ----

--- The dtype in which two operands are compared, as `mul` finds it for their like.
---@param x wick.export.Operand
---@param y wick.export.Operand
---@return string
local function common_dtype(x, y)
  local has_number = x.is_number or y.is_number
  if x.is_number and y.is_number then
    return (is_float(x.dtype) or is_float(y.dtype)) and "float64" or "int64"
  end
  local function like(z)
    if z.is_number then return is_float(z.dtype) and 0.5 or z.dtype == "int64" and 1 or true end
    return core.from_table(#z.shape > 0 and { 0 } or 0, z.dtype)
  end
  local dtype = core.functions.mul(like(x), like(y)).dtype
  return has_number and not is_float(dtype) and "int64" or dtype
end

for name, kind in pairs {
  eq = "Equal",
  ne = "Equal",
  lt = "Less",
  le = "LessOrEqual",
  gt = "Greater",
  ge = "GreaterOrEqual",
} do
  rows[name] = function(b, a)
    local dtype = common_dtype(a.input, a.other)
    local holds =
      b.op[kind](common.widen(b:cast(a.input, dtype)), common.widen(b:cast(a.other, dtype)))
    return name == "ne" and b.op.Not(holds) or holds
  end
end

for name, kind in pairs {
  logical_and = "And",
  logical_or = "Or",
  logical_xor = "Xor",
  logical_not = "Not",
} do
  rows[name] = function(b, a)
    return b:node(kind, { b:cast(a.input, "bool"), a.other and b:cast(a.other, "bool") })
  end
end

---@type table<string, wick.export.Formula>
local TESTS = {
  isnan = function(op, x) return op.IsNaN(x) end,
  isinf = is_infinite,
  isposinf = function(op, x) return op.Equal(x, INF) end,
  isneginf = function(op, x) return op.Equal(x, -INF) end,
  isfinite = function(op, x) return op.Less(op.Abs(x), INF) end,
  signbit = is_negative,
}
for name, test in pairs(TESTS) do
  rows[name] = function(b, a)
    return test(b.op, b:cast(a.input, a.input.dtype == "float64" and "float64" or "float32"))
  end
end

return rows
