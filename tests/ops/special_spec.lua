local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

require("tests.support.samples").describe("special", {
  add_n = "#add_n",
  cbrt = "#unary_roots",
  deg2rad = "#unary_trig",
  erf = "#special_functions",
  erfinv = "#more_elementwise",
  gamma = "#special_functions",
  heaviside = "#heaviside",
  hypot = "#hypot",
  lgamma = "#special_functions",
  nan_to_num = "#more_elementwise",
  quadratic = "#quadratic",
  rad2deg = "#unary_trig",
  rcbrt = "#unary_roots",
  round = "#unary_rounding",
  scale = "#scale",
  where = "#where",
})

local close, equal, raises = testing.assert_close, expect.equal, expect.error
local NAN, INF = 0 / 0, math.huge

local function doubles(list) return wick.tensor(list, { dtype = "float64" }) end

local function slope(fn, x)
  x:requires_grad_()
  return wick.grad(fn(x):sum(), x)
end

describe("special functions", function()
  local tight = { rtol = 1e-13, atol = 0 }

  it("meet closed forms to the last digits", function()
    local euler, pi = 0.5772156649015329, math.pi
    close(doubles { 1, 0.5 }:digamma(), { -euler, -euler - math.log(4) }, tight)
    local trigamma = { pi ^ 2 / 6, pi ^ 2 / 2, pi ^ 2 / 2 + 4 }
    close(slope(wick.digamma, doubles { 1, 0.5, -0.5 }), trigamma, tight)
    close(doubles { 5, 0.5 }:gamma(), { 24, math.sqrt(pi) }, tight)
  end)

  it("invert erf from the middle to the ends", function()
    local small = 10 ^ wick.linspace(-15, -0.01, 2000, { dtype = "float64" })
    close(small:erfinv():erf(), small, tight)
    close((1 - small):erfinv():erfc(), 1 - (1 - small), tight)
  end)

  it("finish for any argument", function()
    equal(doubles { -1e300, -INF, NAN }:digamma(), { NAN, NAN, NAN })
    close(doubles { -1e15 - 0.5 }:digamma(), { math.log(1e15) }, tight)
    raises(function() wick.polygamma(-1, 2) end, "n must be from 0 to 100, got -1")
  end)
end)

describe("arithmetic", function()
  local relative = { rtol = 2e-3, atol = 0 }

  it("has gradients that do not overflow or cancel on the way", function()
    local function half(value) return wick.tensor({ value }, { dtype = "float16" }) end
    close(slope(wick.asinh, half(300)), { 1 / 300 }, relative)
    close(slope(wick.acosh, half(300)), { 1 / 300 }, relative)
    close(slope(function(x) return x:atan2(300) end, half(300)), { 1 / 600 }, relative)
    close(slope(wick.expm1, wick.tensor { -30 }), { math.exp(-30) }, relative)
    for _, name in ipairs { "hypot", "atan2", "xlogy" } do
      equal(slope(function(x) return wick[name](x, x) end, wick.zeros(1)), { 0 })
    end
  end)

  it(
    "interpolates between the largest numbers",
    function() equal(wick.lerp(wick.tensor { -2 ^ 127 }, 2 ^ 127, 0.75), { 2 ^ 126 }) end
  )

  it("keeps NaN in a step", function() equal(wick.heaviside({ NAN }, 0.5), { NAN }) end)

  it("adds many 16-bit terms in a wider type, and leaves the first alone", function()
    local one, terms = wick.ones(1, { dtype = "bfloat16" }), {}
    for i = 1, 512 do
      terms[i] = one
    end
    equal({ wick.add_n(terms), one }, { { 512 }, { 1 } })
  end)

  it("rounds to any number of decimals", function()
    local x = wick.tensor { 0, 1.5, 2 ^ 100 }
    equal(x:round { decimals = 400 }, x)
    equal(x:round { decimals = -400 }, { 0, 0, 0 })
  end)

  it("refuses bad arguments", function()
    local x, ids = wick.ones(2), wick.arange(2)
    raises(function() wick.add_n {} end, "add_n: tensors must not be empty")
    raises(function() wick.add_n { x, x, x[1] } end, "item 3 of tensors has shape []")
    raises(function() ids:round { decimals = -1 } end, "floating-point for negative decimals")
    raises(function() ids:addcdiv(ids, ids) end, "must be floating-point, got int64")
    raises(function() ids:addcmul(ids, ids, { value = 0.5 }) end, "value must be an integer")
  end)
end)

describe("binary ops", function()
  local NAMES = "add sub mul div pow remainder fmod floor_divide maximum minimum fmax fmin atan2 "
    .. "hypot heaviside copysign logaddexp xlogy xlog1py eq ne lt le gt ge logical_and logical_or "
    .. "logical_xor bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"

  -- A random operand that stretches to `shape`, and for each element there, its own place.
  local function operand(shape, is_whole)
    local own, places, count = {}, { 1 }, 1
    local dropped = wick.randint(#shape + 1, {}):item() * wick.randint(2, {}):item()
    for dim = #shape, 1, -1 do
      local size = dim > dropped and wick.rand(1):item() < 0.7 and shape[dim] or 1
      if dim > dropped then table.insert(own, 1, size) end
      local inner = #places
      for i = inner + 1, inner * shape[dim] do
        places[i] = places[i - inner] + (size > 1 and count or 0)
      end
      count = count * size
    end
    local x = is_whole and wick.randint(9, own) or wick.rand(own, { dtype = "float64" }) + 0.5
    return x, places
  end

  local function shape_of_both(a, b)
    local shape, rank = {}, math.max(a.ndim, b.ndim)
    for back = 0, rank - 1 do
      shape[rank - back] = math.max(a.shape[a.ndim - back] or 1, b.shape[b.ndim - back] or 1)
    end
    return shape
  end

  it("broadcast random shapes, and sum gradients back to them #broadcasting", function()
    wick.manual_seed(1)
    for name in NAMES:gmatch "%S+" do
      for rank = 1, 5 do
        local full, is_whole = wick.randint(2, 4, { rank }):totable(), name:find "^bitwise"
        local a, a_places = operand(full, is_whole)
        local b, b_places = operand(full, is_whole)
        local function spread(x, y)
          local flat =
            wick[name](x:flatten():index_select(1, a_places), y:flatten():index_select(1, b_places))
          return flat:view(full)
        end
        local function broadcast(x, y) return wick[name](x, y):expand(full) end
        equal(wick[name](a, b).shape, shape_of_both(a, b))
        local seed = wick.rand(full, { dtype = "float64" })
        local function outcome(fn)
          local y = fn(a:requires_grad_(not is_whole), b:requires_grad_(not is_whole))
          return { y:detach(), y.requires_grad and wick.grad((y * seed):sum(), { a, b }) }
        end
        local expected = outcome(spread)
        close(outcome(broadcast), expected)
        close(outcome(wick.compile(broadcast)), expected)
      end
    end
  end)
end)
