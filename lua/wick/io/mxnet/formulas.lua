--- MXNet's elementwise ops, reductions and products. Each takes the attributes and then the inputs.
local wick = require "wick"

---@type table<string, function>
local ops = {}

---@param names string
---@param op function
local function define(names, op)
  for name in names:gmatch "%S+" do
    ops[name] = op
  end
end

-- One input

local UNARY = {
  arccos = wick.acos,
  arccosh = wick.acosh,
  arcsin = wick.asin,
  arcsinh = wick.asinh,
  arctan = wick.atan,
  arctanh = wick.atanh,
  degrees = wick.rad2deg,
  fix = wick.trunc,
  gammaln = wick.lgamma,
  logical_not = function(x) return x:eq(0):to(x.dtype) end,
  negative = wick.neg,
  ones_like = wick.ones_like,
  radians = wick.deg2rad,
  rint = function(x) return x:floor() + (x - x:floor()):gt(0.5) end, -- halves go down
  round = function(x) return x:round { ties = "away" } end,
  zeros_like = wick.zeros_like,
}
for name in
  ([[abs cbrt ceil cos cosh erf erfinv exp expm1 floor gamma log log10 log1p log2 rcbrt reciprocal
  relu rsqrt sigmoid sign sin sinh softsign sqrt square tan tanh trunc]]):gmatch "%S+"
do
  UNARY[name] = wick[name]
end
for name, fn in pairs(UNARY) do
  ops[name] = function(_, x) return fn(x) end
end

define("_copy identity MakeLoss make_loss", function(_, x) return x end)
define("BlockGrad stop_gradient", function(_, x) return x:detach() end)
define("Cast cast", function(a, x) return x:to(a:text "dtype" or a:refuse "dtype") end)

function ops.clip(a, x) return x:clamp(a:number "a_min", a:number "a_max"):to(x.dtype) end

function ops.hard_sigmoid(a, x)
  return wick.hardsigmoid(x, { slope = a:number("alpha", 0.2), offset = a:number("beta", 0.5) })
end

-- Two inputs

---@param x wick.Tensor
---@param y wick.Tensor
---@return wick.Tensor
local function modulo(x, y)
  local is_zero = y:eq(0)
  return x:remainder(y:masked_fill(is_zero, 1)):masked_fill(is_zero, 0)
end

-- By their names for tensors of one shape, and the stem of those for broadcasting and for numbers.
local BINARY = {
  { wick.add, "add plus", "elemwise_add _Plus _grad_add", "_PlusScalar" },
  { wick.sub, "sub minus", "elemwise_sub _Minus", "_MinusScalar", "_rminus_scalar _RMinusScalar" },
  { wick.mul, "mul", "elemwise_mul _Mul", "_MulScalar" },
  { wick.div, "div", "elemwise_div _Div", "_DivScalar", "_rdiv_scalar _RDivScalar" },
  { wick.pow, "power", "_Power", "_PowerScalar", "_rpower_scalar _RPowerScalar" },
  { modulo, "mod", "", "", "_rmod_scalar" },
  { wick.maximum, "maximum", "_Maximum", "_MaximumScalar" },
  { wick.minimum, "minimum", "_Minimum", "_MinimumScalar" },
  { wick.hypot, "hypot" },
  { wick.eq, "equal" },
  { wick.ne, "not_equal" },
  { wick.gt, "greater" },
  { wick.ge, "greater_equal" },
  { wick.lt, "lesser" },
  { wick.le, "lesser_equal" },
  { wick.logical_and, "logical_and" },
  { wick.logical_or, "logical_or" },
  { wick.logical_xor, "logical_xor" },
}

--- The number as an operand. MXNet first converts it to the tensor's dtype.
---@param a wick.MxnetAttributes
---@param x wick.Tensor
---@param as_tensor boolean
---@return wick.Tensor|number
local function scalar_for(a, x, as_tensor)
  local number = a:number "scalar"
  if x.dtype:find "float" and not as_tensor then return number end
  return wick.full({}, number, { dtype = "float64" }):to(x.dtype)
end

for _, row in ipairs(BINARY) do
  local fn, stems = row[1], row[2]
  -- Results have the dtype of the inputs, also those of comparisons and of dividing integers.
  local function apply(x, y)
    if fn == wick.div and x.dtype:find "int" then return x:div(y, { rounding_mode = "trunc" }) end
    local result = fn(x, y)
    return result.dtype == x.dtype and result or result:to(x.dtype)
  end
  local of_tensors = stems:gsub("%S+", "_%0 broadcast_%0") .. " " .. (row[3] or "")
  local of_number = stems:gsub("%S+", "_%0_scalar") .. " " .. (row[4] or "")
  define(of_tensors, function(_, x, y) return apply(x, y) end)
  define(of_number, function(a, x) return apply(x, scalar_for(a, x, fn == modulo)) end)
  define(row[5] or "", function(a, x) return apply(scalar_for(a, x, true), x) end)
end

define("add_n ElementWiseSum", function(_, ...) return wick.add_n { ... } end)

function ops.where(_, condition, x, y)
  local mask = condition:ne(0)
  for _ = condition.ndim + 1, x.ndim do
    mask = mask:unsqueeze(-1) -- a vector picks rows
  end
  return wick.where(mask, x, y)
end

-- Reductions

--- MXNet has no tensors without dims.
---@param x wick.Tensor
---@return wick.Tensor
local function at_least_vector(x) return x.ndim == 0 and x:unsqueeze(1) or x end

---@param a wick.MxnetAttributes
---@param x wick.Tensor
---@return integer[]
local function reduced_dims(a, x)
  local named, excludes, is_named, dims = a:dims("axis", x.ndim), a:flag "exclude", {}, {}
  for _, dim in ipairs(named) do
    is_named[dim] = true
  end
  for dim = 1, x.ndim do
    if #named == 0 or (is_named[dim] or false) ~= excludes then dims[#dims + 1] = dim end
  end
  return dims
end

for names, reduce in pairs {
  ["sum sum_axis"] = wick.sum,
  ["max max_axis"] = wick.amax,
  ["min min_axis"] = wick.amin,
  mean = wick.mean,
  nansum = wick.nansum,
  nanprod = wick.nanprod,
  prod = wick.prod,
} do
  define(names, function(a, x)
    local dims, keeps = reduced_dims(a, x), a:flag "keepdims"
    return #dims == 0 and x or at_least_vector(reduce(x, dims, keeps)):to(x.dtype)
  end)
end

function ops.norm(a, x)
  return at_least_vector(x:norm(a:integer("ord", 2), reduced_dims(a, x), a:flag "keepdims"))
end

for _, name in ipairs { "argmax", "argmin" } do
  ops[name] = function(a, x)
    return at_least_vector(wick[name](x, a:dim "axis", a:flag "keepdims") - 1):to(x.dtype)
  end
end

function ops.argmax_channel(_, x) return (x:argmax(2) - 1):to(x.dtype) end

--- The input and the dim to sort; None stands for all elements.
---@param a wick.MxnetAttributes
---@param x wick.Tensor
---@return wick.Tensor, integer
local function sorted_along(a, x)
  if a.texts.axis == "None" then return x:flatten(), 1 end
  return x, a:dim("axis", -1)
end

function ops.sort(a, input)
  local x, dim = sorted_along(a, input)
  return (x:sort(dim, not a:flag("is_ascend", true)))
end

function ops.argsort(a, input)
  local x, dim = sorted_along(a, input)
  return (x:argsort(dim, not a:flag("is_ascend", true)) - 1):to(a:text "dtype" or "float32")
end

function ops.topk(a, input)
  local x, dim = sorted_along(a, input)
  local k = a:integer("k", 1)
  local values, positions = x:topk(k > 0 and k or x:size(dim), dim, not a:flag "is_ascend")
  local indices = (positions - 1):to(a:text "dtype" or "float32")
  local results = { value = { values }, indices = { indices }, both = { values, indices } }
  return a:choice("ret_typ", results, "indices")
end

-- Products

function ops.dot(a, x, y)
  if a:flag "transpose_a" then x = x:movedim(1, -1) end
  if a:flag "transpose_b" then y = y:movedim(-1, 1) end
  if y.ndim <= 2 then return at_least_vector(x:matmul(y)) end
  local sizes = {}
  for dim = 2, y.ndim do
    sizes[dim - 1] = y:size(dim)
  end
  return x:matmul(y:flatten(2)):unflatten(-1, sizes)
end

---@param a wick.MxnetAttributes
---@param x wick.Tensor
---@param y wick.Tensor
---@return wick.Tensor
local function batched_product(a, x, y)
  return x:matmul(y, {
    transpose_a = a:flag "transpose_a",
    transpose_b = a:flag "transpose_b",
    alpha = a:number("alpha", 1),
  })
end
define("batch_dot _linalg_gemm2", batched_product)

return ops
