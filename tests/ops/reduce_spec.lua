local refused = require("tests.support.files").refused
local testing = require "wick.testing"
local wick = require "wick"

require("tests.support.samples").describe("reduce", {
  logsumexp = "#logsumexp",
  norm = "#norm",
  argmax = "#argmax_argmin",
  argmin = "#argmax_argmin",
  var = "#variance",
  std = "#variance",
})

local close = testing.assert_close

local function same(actual, expected) close(actual, expected, { rtol = 0, atol = 0 }) end

local function exactly(actual, expected)
  if actual:double():tobytes() ~= expected:double():tobytes() then
    same(actual:double(), expected:double())
  end
end

--- For each line along `dim` of a matrix, by plain loops: sum, variance, max, argmax and argmin.
local function slow_statistics(matrix, dim)
  local found = { sum = {}, var = {}, amax = {}, argmax = {}, argmin = {} }
  for i, line in ipairs((dim == 1 and matrix:t() or matrix):totable()) do
    local sum, squares, high, low = 0, 0, 1, 1
    for j, value in ipairs(line) do
      sum, squares = sum + value, squares + value * value
      if value > line[high] then high = j end
      if value < line[low] then low = j end
    end
    found.sum[i], found.var[i] = sum, (squares - sum * sum / #line) / (#line - 1)
    found.amax[i], found.argmax[i], found.argmin[i] = line[high], high, low
  end
  return found
end

describe("reductions", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  -- These cross the tiles and blocks of the engine, and share out both results and elements.
  for _, shape in ipairs { { 3, 45001 }, { 131, 1031 }, { 33, 4099 } } do
    it("agree with plain loops on " .. table.concat(shape, " by "), function()
      wick.manual_seed(1)
      local numbers = wick.randint(-1000, 1000, shape)
      for dim = 1, 2 do
        local expected = {}
        for name, values in pairs(slow_statistics(numbers, dim)) do
          expected[name] = wick.tensor(values, { dtype = "float64" })
        end
        for i, dtype in ipairs { "float32", "float64", "float16", "int64", "int16" } do
          local x = numbers:to(dtype)
          local stepped = wick.zeros({ shape[1], shape[2], 2 }, { dtype = dtype }):select(3, 1)
          for j, view in ipairs { x, x:t():contiguous():t(), stepped:copy_(x) } do
            wick.set_num_threads((i + j) % 3 + 1)
            local wide = dtype == "float16" and "float32" or nil
            exactly(view:sum(dim, { dtype = wide }), expected.sum)
            local values, positions = view:max(dim)
            exactly(values, expected.amax)
            exactly(positions, expected.argmax)
            exactly(view:argmin(dim), expected.argmin)
            if i <= 2 then
              assert(
                ((view:var(dim) - expected.var):abs() - expected.var * 1e-7):max():item() < 1e-9
              )
            end
          end
        end
      end
    end)
  end

  it("count the elements of a broadcast dim", function()
    local x = wick.tensor({ { 1 }, { 2 } }):expand(2, 5000)
    same(x:sum(2):totable(), { 5000, 10000 })
    same(x:sum():item(), 15000)
    exactly(x:sum(1), wick.full({ 5000 }, 3))
  end)

  it("find a lone NaN or truth at any place", function()
    for place = 1, 37 do
      local x = wick.zeros(37)
      x:set(place, 0 / 0)
      assert(x:max():isnan():item() and x:min():isnan():item() and x:any():item())
      same({ x:argmax():item(), x:argmin():item() }, { place, place })
      assert(not x:eq(0):all():item())
    end
  end)

  it("find a lone extreme at any place of a row or column", function()
    for _, value in ipairs { 0 / 0, math.huge, -math.huge } do
      local x = wick.zeros(139, 139):masked_fill(wick.eye(139):bool(), value)
      for dim = 1, 2 do
        local values, positions = (value < 0 and wick.min or wick.max)(x, dim)
        close(values, wick.full({ 139 }, value), { equal_nan = true })
        same(positions, wick.arange(1, 140))
      end
    end
  end)

  it("keep the precision of long sums along any dim", function()
    local length = 2 ^ 25
    same(wick.ones(1, 2):expand(length, 2):mean(1):totable(), { 1, 1 })
    for dtype, rtol in pairs { float32 = 1e-7, float64 = 2e-14 } do
      local tenths = wick.full({ 2 ^ 20, 2 }, 0.1, { dtype = dtype })
      local tolerance = { rtol = rtol, atol = 0 }
      close(tenths:mean(1), tenths[1], tolerance)
      close(tenths:mean(), tenths[1][1], tolerance)
    end
  end)

  it("total 16-bit floats in a wider type", function()
    for _, dtype in ipairs { "float16", "bfloat16" } do
      local ones = wick.ones({ 2 ^ 17, 2 }, { dtype = dtype })
      same(ones:mean(1):totable(), { 1, 1 })
      same(ones:narrow(1, 1, 4096):sum():item(), 8192)
    end
  end)

  it("find a variance beside a large offset #variance", function()
    close(wick.tensor({ 4e6, 4e6 + 1, 4e6 + 2, 4e6 + 3 }):var():item(), 5 / 3)
    close((wick.arange(4):double() + 1e15):var():item(), 5 / 3)
  end)

  it("sum, average and multiply over any dims #reduce_sum_mean_prod", function()
    local x = wick.tensor { { { 1, 2 }, { 3, 4 } }, { { 5, 6 }, { 7, 0.5 } } }
    local function forms(name)
      return function(t) return t[name](t), t[name](t, -1), t[name](t, { 1, 3 }, true) end
    end
    for name, results in pairs {
      sum = { 28.5, { { 3, 7 }, { 11, 7.5 } }, { { { 14 }, { 14.5 } } } },
      mean = { 3.5625, { { 1.5, 3.5 }, { 5.5, 3.75 } }, { { { 3.5 }, { 3.625 } } } },
      prod = { 2520, { { 2, 12 }, { 30, 3.5 } }, { { { 60 }, { 42 } } } },
    } do
      local expected = { wick.tensor(results[1]), wick.tensor(results[2]), wick.tensor(results[3]) }
      testing.check(forms(name), { inputs = { { x } }, expected = { expected }, grad = 1 })
    end
  end)

  it("take extremes over any dims #reduce_max_min", function()
    local x = wick.tensor { { { 1, 2 }, { 3, 4 } }, { { 5, 6 }, { 7, 0.5 } } }
    local function forms(t)
      return t:max(), t:min(), (t:max(1)), (t:min(-1)), t:amax { 1, 3 }, t:amin { 1, 2 }
    end
    local expected =
      { 7, 0.5, { { 5, 6 }, { 7, 4 } }, { { 1, 3 }, { 5, 0.5 } }, { 6, 7 }, { 1, 0.5 } }
    for i, value in ipairs(expected) do
      expected[i] = wick.tensor(value)
    end
    testing.check(forms, { inputs = { { x } }, expected = { expected }, grad = 1 })
  end)

  it("test booleans over any dims #reduce_bool", function()
    local mask = wick.tensor { { true, true }, { false, true } }
    local expected = { false, true, { { true }, { false } }, { true, true }, { { true } } }
    for i, value in ipairs(expected) do
      expected[i] = wick.tensor(value)
    end
    testing.check(
      function(t) return t:all(), t:any(), t:all(2, true), t:any(1), t:any({ 1, 2 }, true) end,
      { inputs = { { mask } }, expected = { expected } }
    )
  end)

  it("give max and min by name and into a tensor", function()
    local x, out = wick.tensor { 1, 5 }, wick.zeros(2)
    same(select("#", x:max()), 1)
    assert(x:max { other = 3, out = out } == out)
    same(out:totable(), { 3, 5 })
    same(wick.min(x, { 4, 2 }):totable(), { 1, 2 })
    same(wick.min({ input = x }):item(), 1)
  end)

  it("refuse bad arguments", function()
    local x, empty = wick.ones(2, 3), wick.ones(2, 0)
    refused({ "sum: ", "positions start at 1" }, wick.sum, x, 0)
    refused({ "mean: ", "dim 3 is out of range" }, wick.mean, x, 3)
    refused({ "amax: ", "dim 2 is given twice" }, wick.amax, x, { 2, -1 })
    refused({ "mean: ", "floating-point, got int64" }, wick.mean, x:long())
    refused({ "var: ", "floating-point, got int64" }, wick.var, x:long())
    refused({ "std: ", "cannot both be given" }, wick.std, x, { unbiased = true, correction = 0 })
    refused({ "argmin: ", "nothing to pick from", "[2, 0]" }, wick.argmin, empty, 2)
    refused(
      { "argmax: ", "int8 cannot hold positions up to 128" },
      wick.argmax,
      wick.ones(128),
      { dtype = "int8" }
    )
    refused({ "max: ", "nothing to pick from" }, wick.max, empty, 2)
    refused({ "min: ", "a tensor with elements" }, wick.min, empty)
    refused({ "max: ", "do not go with a second tensor" }, wick.max, x, x, true)
    refused({ "max: ", "keepdim" }, wick.max, x, { keepdims = true })
    refused({ "logsumexp: ", "dim is missing" }, wick.logsumexp, x)
  end)
end)

describe("norm", function()
  it("neither overflows nor vanishes on the way", function()
    for dtype, sizes in pairs { float32 = { 1e30, 1e-30 }, float64 = { 1e300, 1e-300 } } do
      for _, size in ipairs(sizes) do
        for _, p in ipairs { 2, 3, 50, 0.5, -2 } do
          local x = wick.full({ 4 }, size, { dtype = dtype, requires_grad = true })
          local norm = x:norm(p)
          close(norm / size, 4 ^ (1 / p))
          close(wick.grad(norm, x), wick.full({ 4 }, 4 ^ (1 / p - 1), { dtype = dtype }))
        end
      end
    end
    close(wick.full({ 100 }, 1000, { dtype = "float16" }):norm(), 10000)
  end)

  it("takes its power from a tensor in each run", function()
    local norm, x = wick.compile(wick.norm), wick.tensor { 3, -4 }
    for p, expected in pairs { [0] = 2, [1] = 7, [2] = 5, [math.huge] = 4 } do
      close(norm(x, wick.tensor(p)), expected)
    end
    assert(norm:stats().traces == 1)
  end)

  it("names what has no norm", function()
    local raises = require("tests.support.expect").error
    raises(function() wick.arange(3):norm() end, "norm: input or dtype must be floating-point")
    raises(function() wick.ones(2):norm "nuc" end, 'p must be "fro"')
    raises(function() wick.ones(2):norm(1, { squared = true }) end, "only with p = 2")
    raises(function() wick.ones(0):norm(math.huge) end, "nothing to pick from")
    raises(function() wick.ones(2):norm(2, 2) end, "dim 2 is out of range")
  end)
end)
