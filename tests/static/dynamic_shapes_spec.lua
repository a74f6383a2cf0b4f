local expect = require "tests.support.expect"
local scenes = require "tests.support.scenes"
local wick = require "wick"

local unpack = table.unpack or unpack

local equal, randn, spec = expect.equal, wick.randn, wick.spec

local function long(data) return wick.tensor(data, { dtype = "int64" }) end

describe("one compiled function", function()
  it("follows sizes, rank and scalars there and back #dynamic_shapes", function()
    local function fn(x, dim, scale) return (x * scale):softmax(dim):sum(1), x:numel() end
    local inputs = {
      { randn(2, 3), 2, 2 },
      { randn(50, 3), 2, 2 },
      { randn(2, 3), 1, 0.5 },
      { randn(2, 3, 4), -1, 2 },
      { wick.tensor(3), 1, 2 },
      { randn(0, 3), 2, 2 },
      { randn(2, 0), 2, 2 },
    }
    wick.testing.check(fn, { inputs = inputs, rtol = 0, atol = 0, grad = 1 })
    local fast = wick.compile(fn)
    for turn = 0, 2 * #inputs - 1 do
      fast(unpack(inputs[turn % #inputs + 1]))
    end
    assert(fast:stats().traces == #inputs and fast:stats().plans == #inputs)
  end)
end)

describe("one program", function()
  it("follows free sizes through zero and one, and a scalar input #dynamic_shapes", function()
    local function fn(x, y, scale) return (x:matmul(y) * scale):relu():sum(2), x:t() / #y end
    local specs = { spec("x", { "n", "k" }), spec("y", { "k", "m" }), spec("scale", {}) }
    local runs = {}
    for i, size in ipairs { { 2, 3, 4 }, { 40, 9, 30 }, { 0, 3, 4 }, { 2, 0, 4 }, { 1, 1, 0 } } do
      runs[i] = { randn(size[1], size[2]), randn(size[2], size[3]), wick.tensor(i) }
    end
    scenes.check_program(fn, specs, unpack(runs))
  end)

  it("takes shapes and counts from tensors #dynamic_shapes", function()
    local function fn(x, shape, count)
      local grid = x:reshape(shape) * wick.ones(shape) + wick.full(shape, 2)
      return grid:tile(shape), x:narrow(1, 1, count):exp(), wick.arange(count), x:expand(count, -1)
    end
    local specs = { spec("x", { "n" }), spec("shape", { 2 }, "int64"), spec("count", {}, "int64") }
    local x = randn(6)
    local runs = {
      { x, long { 2, 3 }, long(4) },
      { x, long { 6, 1 }, long(0) },
      { randn(0), long { 0, 5 }, long(0) },
    }
    scenes.check_program(fn, specs, unpack(runs))
    wick.testing.check(fn, { inputs = runs, grad = 1 })
    scenes.check(wick.reshape, { x, long { 3, 2 } }, { x, long { 1, -1, 2 } }, { x, long { 6 } })
  end)

  it("follows sizes that depend on values #dynamic_shapes", function()
    local function fn(x)
      local kept = x[x:gt(0)]
      local pairs_of = kept:outer(kept)
      return pairs_of:sum(1) / (#kept + 1), pairs_of:gt(2):nonzero(), wick.cat { kept, x }
    end
    local runs = {}
    for i, data in ipairs { { 1, -2, 3 }, { -1, -2, -3 }, { 4, 5, 6 }, {}, { -1, 2, 2, 0.5 } } do
      runs[i] = { wick.tensor(data) }
    end
    scenes.check_program(fn, { spec("x", { "n" }) }, unpack(runs))
    wick.testing.check(fn, { inputs = runs, grad = 1 })
    local fast = wick.compile(fn)
    equal(
      { #fast(runs[1][1]), #fast(runs[2][1]), #fast(runs[3][1]), fast:stats().traces },
      { 2, 0, 3, 1 }
    )
  end)
end)
