-- Single ops in programs, as their operands' sizes, ranks and plain values change.
local expect = require "tests.support.expect"
local scenes = require "tests.support.scenes"
local wick = require "wick"

local unpack = table.unpack or unpack

local check, nn, randn, rand = scenes.check, wick.nn, wick.randn, wick.rand

local function matrix() return randn(3, 5) end
local function cube() return randn(2, 4, 3) end

describe("a program of one elementwise op", function()
  it("gives signs and logarithms", function()
    check(wick.sign, { matrix() }, { cube() })
    check(wick.log, { matrix():abs() }, { cube():abs() })
  end)

  it("gives sigmoids exactly, or closely under fast_math #fast_math_switch", function()
    local first, other = matrix(), cube()
    check(wick.sigmoid, { first }, { other })
    for _, planned in ipairs { true, false } do
      local fast = wick.compile(
        function(x) return x:sigmoid():clone() end,
        { fast_math = true, plan_memory = planned }
      )
      for _, x in ipairs { first, other, first } do
        wick.testing.assert_close(fast(x), x:sigmoid(), { rtol = 1e-5, atol = 0 })
      end
    end
  end)

  it("gives log-odds with no limit, a fixed one, or one from each call #logit", function()
    local sure, mixed = wick.ones(3, 5), rand(2, 4, 3):mul(3):floor():div(2)
    check(wick.logit, { sure }, { mixed })
    check(function(x) return x:logit(1e-6) end, { sure }, { mixed })
    check(wick.logit, { sure, 1e-6 }, { mixed, 1e-3 })
    local specs = { wick.spec("x", { "n", 5 }), wick.spec("eps", {}) }
    scenes.check_program(
      wick.logit,
      specs,
      { sure, wick.tensor(1e-6) },
      { rand(2, 5), wick.tensor(0.3) }
    )
  end)

  it("clamps by numbers, and by tensors that may cross", function()
    check(wick.clamp, { matrix(), -1, 1 }, { cube(), -1, 1 })
    local x, y = matrix(), cube()
    local low, high = wick.full_like(x, -0.5), wick.full_like(x, 0.5)
    check(wick.clamp, { x, low, high }, { y, wick.ones_like(y), -wick.ones_like(y) })
  end)

  it("adds", function() check(wick.add, { matrix(), matrix() }, { cube(), cube() }) end)

  it("subtracts tensors and numbers, scaled or not", function()
    local function scaled(x, y, alpha) return x:sub(y, { alpha = alpha }) end
    check(wick.sub, { matrix(), matrix() }, { cube(), cube() })
    check(wick.sub, { matrix(), 7 }, { cube(), 2 })
    check(scaled, { matrix(), matrix(), 1.7 }, { cube(), cube(), 0.3 })
    check(scaled, { matrix(), 1.7, 5 }, { cube(), 0.3, 2 })
  end)

  it("divides by tensors and numbers, rounded or not", function()
    local function rounded(x, y, mode) return x:div(y, { rounding_mode = mode }) end
    check(wick.div, { matrix(), matrix() }, { cube(), cube() })
    check(wick.div, { matrix(), 7 }, { cube(), 2 })
    check(rounded, { matrix(), matrix(), "floor" }, { cube(), cube(), "floor" })
    local x = matrix()
    check(rounded, { x, 0.7, "trunc" }, { x, 0.3, "trunc" }, { x, 0.3, "floor" })
  end)

  it("raises tensors and numbers to powers of either kind", function()
    check(wick.pow, { matrix(), 4 }, { cube(), 4 })
    check(wick.pow, { matrix():abs(), matrix() }, { cube():abs(), cube() })
    check(wick.pow, { 6, matrix() }, { 2, cube() })
  end)

  it("leaks through a rectifier", function()
    check(nn.LeakyReLU(0.1), { matrix() }, { cube() })
    check(function(x) return x:leaky_relu(0.1):leaky_relu(0.1):leaky_relu(0.1) end, { matrix() })
  end)
end)

describe("a program of one reduction", function()
  it("sums everything, or a dim that it keeps or drops", function()
    check(wick.sum, { matrix() }, { cube() })
    for dim = 1, 2 do
      check(function(x) return x:sum(dim), x:sum(dim, true) end, { matrix() }, { cube() })
    end
  end)

  it("takes norms with and without dims and a dtype", function()
    local function norm(x, p, options) return x:norm(p, options) end
    for _, case in ipairs {
      { 2 },
      { 2, { dtype = "float32" } },
      { 3, { dim = { 2 }, keepdim = false } },
      { 4, { dim = { 2 }, keepdim = true, dtype = "float64" } },
    } do
      check(norm, { matrix(), case[1], case[2] }, { cube(), case[1], case[2] })
    end
  end)

  it("normalises two or three last dims, with and without a scale and a shift", function()
    local one, several = rand(1, 3, 2, 4), rand(5, 3, 2, 4)
    for _, shape in ipairs { { 2, 4 }, { 3, 2, 4 } } do
      local scale, shift = rand(shape), rand(shape)
      check(nn.layer_norm, { one, shape, scale, shift }, { several, shape, scale, shift })
      check(nn.layer_norm, { one, shape }, { several, shape })
    end
  end)

  for _, mode in ipairs { "sum", "mean", "max" } do
    it("pools bags by " .. mode .. ", with an empty last bag or a closing offset", function()
      local function long(list) return wick.tensor(list, { dtype = "int64" }) end
      local few = { long { 3, 1, 3, 2 }, randn(3, 13), long { 1, 3, 5 } }
      local more = { long { 6, 6, 1, 4, 2, 5 }, randn(6, 2), long { 1, 2, 2, 5, 7 } }
      local specs = {
        wick.spec("ids", { "ids" }, "int64"),
        wick.spec("rows", { "rows", "width" }),
        wick.spec("starts", { "starts" }, "int64"),
      }
      for _, closed in ipairs { false, true } do
        local function pool(ids, rows, starts)
          return nn.embedding_bag(ids, rows, starts, { mode = mode, include_last_offset = closed })
        end
        check(pool, few, more)
        scenes.check_program(pool, specs, few, more)
        expect.equal(wick.compile(pool)(unpack(few)).shape, { closed and 2 or 3, 13 })
      end
    end)
  end
end)

describe("a program of one product", function()
  it(
    "multiplies vectors, matrices and broadcast stacks",
    function()
      check(
        wick.matmul,
        { randn(4), randn(4) },
        { randn(2, 5), randn(5, 3) },
        { randn(4), randn(4, 6) },
        { randn(6, 4), randn(4) },
        { randn(2, 1, 5, 4), randn(3, 4, 7) }
      )
    end
  )

  it("adds a row or a matrix to it, with both scaled", function()
    local function affine(term, x, y, beta, alpha)
      return wick.addmm(term, x, y, { beta = beta, alpha = alpha })
    end
    check(
      affine,
      { randn(6), randn(2, 3), randn(3, 6), 1.0, 3.0 },
      { randn(4, 9), randn(4, 5), randn(5, 9), 0.5, 1.0 }
    )
  end)
end)
