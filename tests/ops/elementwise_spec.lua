local expect = require "tests.support.expect"
local wick = require "wick"

local tags = {}
for tag, names in pairs {
  add_sub = "add sub",
  clamp = "clamp",
  comparisons = "eq ne lt le gt ge",
  finite_checks = "isfinite isinf isnan",
  floor_divide_remainder = "floor_divide remainder fmod",
  hypot = "hypot",
  logical_ops = "logical_and logical_or logical_xor logical_not",
  logit = "logit",
  maximum_minimum = "maximum minimum",
  more_elementwise = "atan2 erfc lerp bitwise_and bitwise_or bitwise_xor",
  mul_div = "mul div",
  pow = "pow",
  relu_family = "relu leaky_relu",
  smooth_activations = "gelu",
  unary_exp_log = "exp expm1 log log2 log10 log1p",
  unary_roots = "sqrt rsqrt square reciprocal",
  unary_rounding = "round floor ceil trunc",
  unary_sign = "abs neg sign",
  unary_trig = "sin cos tan asin acos atan sinh cosh asinh acosh atanh",
  where = "where",
} do
  for name in names:gmatch "%S+" do
    tags[name] = "#" .. tag
  end
end
require("tests.support.samples").describe("elementwise", tags)

local equal, raises = expect.equal, expect.error

describe("elementwise ops", function()
  local floats, ids, flags = wick.ones(2), wick.arange(2), wick.tensor { true, false }

  it("name the shapes that do not broadcast", function()
    raises(function() return wick.ones(2, 3) * floats end, "mul: cannot broadcast [2, 3] with [2]")
    raises(function() wick.where(flags, 1, wick.ones(3)) end, "[2] and [] with [3]")
    raises(function() return floats + wick.ones(0) end, "[2] with [0]")
  end)

  it("refuse dtypes that they have no meaning for", function()
    raises(function() return -flags end, "must be numeric, got bool")
    raises(function() return flags - flags end, "must be numeric, got bool")
    raises(function() ids:gelu() end, "must be floating-point, got int64")
    raises(function() floats:bitwise_and(1) end, "integer or bool, got float32")
    raises(function() wick.where(ids, 1, 2) end, "condition must be a bool tensor")
    raises(function() ids:add(ids, { alpha = 0.5 }) end, "alpha must be an integer")
    raises(function() ids:clamp() end, "min or max must be given")
    raises(function() return ids ^ -1 end, "no negative whole powers")
  end)

  it("refuse to pick a number that the dtype cannot hold", function()
    local bytes = ids:to "uint8"
    raises(function() bytes:clamp { min = 300 } end, "300 does not fit in uint8")
    raises(function() bytes:minimum(-1) end, "-1 does not fit in uint8")
    raises(function() bytes:where(flags, 256) end, "256 does not fit in uint8")
    equal(bytes:clamp(1, 255), { 1, 1 })
  end)

  it("refuse to divide integers by zero, wherever the zero is", function()
    local divisors = wick.ones(100000, { dtype = "int32" }):set(99999, 0)
    for _, name in ipairs { "floor_divide", "remainder", "fmod" } do
      raises(function() wick[name](7, divisors) end, name .. ": integer division by zero")
    end
    raises(function() ids:div(0, { rounding_mode = "trunc" }) end, "division by zero")
  end)

  it("compare with a number as the tensor's dtype would hold it", function()
    for _, dtype in ipairs { "float16", "bfloat16", "float32", "float64" } do
      assert(wick.tensor(0.1, { dtype = dtype }):eq(0.1):item(), dtype)
    end
    equal(wick.tensor({ 44, 255 }, { dtype = "uint8" }):lt(300), { true, true })
  end)

  it("give every element of long, strided and threaded operands", function()
    local threads = wick.get_num_threads()
    wick.set_num_threads(3)
    for _, size in ipairs { { 1, 7 }, { 5, 33 }, { 3, 513 }, { 131, 1031 } } do
      local rows, columns = size[1], size[2]
      local across = wick.arange(rows * columns, { dtype = "int32" }):reshape(columns, rows):t()
      local sums = (across:float():contiguous() + across + wick.arange(columns) * 0.5):totable()
      for i = 1, rows do
        for j = 1, columns do
          assert(sums[i][j] == 2 * ((j - 1) * rows + i - 1) + (j - 1) / 2)
        end
      end
    end
    wick.set_num_threads(threads)
  end)
end)

-- The float64 forms are the C library's, and the samples compare them with PyTorch's.
describe("float32 accuracy:", function()
  local function sweep(low, high) return wick.linspace(low, high, 40001) end
  local function magnitudes(low, high) return (10 ^ sweep(low, high):double()):float() end
  local CASES = {
    exp = { 2, sweep(-103, 88.7), sweep(-1, 1) },
    log = { 2, magnitudes(-45, 38.5), sweep(0.5, 2) },
    expm1 = { 3, sweep(-20.1, 88.7), magnitudes(-40, 0), -magnitudes(-40, 0) },
    log1p = { 3, magnitudes(-40, 38.5), sweep(-0.9999, 2.1), -magnitudes(-40, -0.1) },
    tanh = { 2, sweep(-10, 10), magnitudes(-40, 2) },
    erf = { 3, sweep(-5, 5), magnitudes(-40, 2) },
    sigmoid = { 4, sweep(-87, 30), sweep(-2, 2) },
  }

  local function spacing(value)
    return 2 ^ (math.max(math.floor(math.log(math.abs(value), 2)), -126) - 23)
  end

  for name, case in pairs(CASES) do
    it(("%s is within %d units in the last place"):format(name, case[1]), function()
      for i = 2, #case do
        local x = case[i]
        local exact = wick[name](x:double()):totable()
        for j, got in ipairs(wick[name](x):totable()) do
          local units = math.abs(got - exact[j]) / spacing(exact[j])
          if units ~= units or units > case[1] then
            error(("at %.9g it is %.2f off"):format(x:get(j), units))
          end
        end
      end
    end)
  end

  it("gelu is within 2e-7 of its input's size, and its slope within 3e-7", function()
    local x = wick.cat { sweep(-15, 15), magnitudes(-30, 38), -magnitudes(-30, 38) }
    local ours, exact = x:clone():requires_grad_(), x:double():requires_grad_()
    local got, wanted = wick.gelu(ours), wick.gelu(exact)
    assert((got - wanted):abs():le(2e-7 * x:abs()):all():item())
    got:backward(wick.ones_like(got))
    wanted:backward(wick.ones_like(wanted))
    assert((ours.grad - exact.grad):abs():le(3e-7):all():item())
  end)

  it("they saturate as they should", function()
    local far = wick.tensor { -3e38, -200, 200, 3e38 }
    equal(far:exp(), { 0, 0, math.huge, math.huge })
    equal(
      { far:tanh(), far:erf(), far:sigmoid() },
      { { -1, -1, 1, 1 }, { -1, -1, 1, 1 }, { 0, 0, 1, 1 } }
    )
  end)
end)

describe("logit", function()
  local relative = { rtol = 1e-6, atol = 0 }

  it("keeps its precision near a half", function()
    local x = wick.linspace(0.01, 0.99, 1000)
    x = wick.cat { x, 0.5 + (x - 0.5) * 1e-3 }
    wick.testing.assert_close(x:logit(), (2 * (2 * x:double() - 1):atanh()):float(), relative)
  end)

  it("limits both ends alike, by an eps that 1 - eps would lose", function()
    local ends, limit = wick.tensor { 0, 1 }, math.log(1e12)
    wick.testing.assert_close(ends:logit(1e-12), { -limit, limit }, relative)
  end)
end)
