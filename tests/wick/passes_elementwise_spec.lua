local expect = require "tests.support.expect"
local fusion = require "tests.support.fusion"
local wick = require "wick"

local nn, randn, EXACT = wick.nn, wick.randn, fusion.EXACT
local GROUP = "elementwise_group"

local function leaf(...) return randn(...):requires_grad_() end

describe("elementwise groups", function()
  it("take a diamond of ops, casts and constants #fuse_elementwise_group", function()
    local function fn(x, y, counts)
      local shared = (x * y + wick.full_like(x, 2)):tanh()
      local rounded = (shared / 3):to("float16"):double()
      return wick.where(shared:gt(counts:float() / 4), rounded, shared:exp():double())
    end
    local inputs = { randn(37, 129), randn(37, 129), wick.randint(-4, 5, { 37, 129 }) }
    fusion.check(fn, inputs, GROUP, EXACT)
  end)

  it("form in the backward steps too #fuse_elementwise_group", function()
    local function fn(x, y) return ((x * y):sigmoid() * x - y):tanh() end
    fusion.check(fn, { leaf(5, 700), randn(5, 700) }, GROUP .. " backward: " .. GROUP, EXACT)
  end)

  it("join a broadcast and an activation in either order #fuse_binary_activation", function()
    local function scale(x) return x * 1.5 end
    for _, unary in ipairs { scale, wick.relu, wick.tanh, nn.gelu } do
      for _, binary in ipairs { wick.add, wick.mul } do
        local function after(x, row) return unary(binary(x, row)) end
        local function before(x, row) return binary(unary(x), row) end
        for _, fn in ipairs { after, before } do
          fusion.check(fn, { randn(4, 3, 50), randn(50) }, GROUP, EXACT)
          local leaves = { leaf(4, 3, 50), leaf(3, 1) }
          local kernels = fusion.kernels(fn, leaves)
          assert(kernels:find("^" .. GROUP .. " backward: "), kernels)
          fusion.check(fn, leaves, kernels, EXACT)
        end
      end
    end
    local function gate(x, row) return (x * row):tanh() end
    fusion.check(gate, { leaf(6, 50), randn(50) }, GROUP .. " backward: " .. GROUP, EXACT)
  end)

  it("read operands of any strides, in short rows and long, on many threads", function()
    local function fn(x, row, column, across) return ((x + row) * column - across:t()):abs() end
    local threads = wick.get_num_threads()
    wick.set_num_threads(3)
    for _, size in ipairs { { 30000, 3 }, { 700, 127 }, { 90, 1031 }, { 2, 2 } } do
      local rows, columns = size[1], size[2]
      local inputs = { randn(rows, columns), randn(columns), randn(rows, 1), randn(columns, rows) }
      fusion.check(fn, inputs, GROUP, EXACT)
    end
    wick.set_num_threads(threads)
  end)

  it("store a value that has a later user, and leave one that has an earlier", function()
    local function later(x)
      local shared = x:exp()
      return shared + 1, shared:sum()
    end
    fusion.check(later, { randn(9) }, GROUP .. " sum", EXACT)
    local function earlier(x)
      local shared = x:exp()
      return shared:sum(), shared + 1
    end
    fusion.check(earlier, { randn(9) }, "exp sum add", EXACT)
  end)

  it("do not move a read past a write", function()
    local function fn(x)
      local own = x:softmax(1)
      local before = own:neg()
      own[1]:zero_()
      return before + 1, own
    end
    fusion.check(fn, { randn(9) }, "softmax neg copy_ add", EXACT)
  end)

  it("take ops that work in place", function()
    local function fn(x, y) return (x * 2):add_(y):relu_() end
    fusion.check(fn, { randn(9), randn(9) }, GROUP, EXACT)
  end)

  it("cut what is too long or has too many inputs", function()
    local function fn(...)
      local sum = 0
      for i, x in ipairs { ... } do
        sum = (x * i + sum):sin()
      end
      return sum
    end
    local inputs = { randn(8, 8) }
    for i = 2, 20 do
      inputs[i] = randn(8, 8):t()
    end
    inputs[1] = inputs[1]:t()
    local kernels = fusion.kernels(fn, inputs)
    assert(select(2, kernels:gsub("%S+", "")) <= 6, kernels)
    fusion.check(fn, inputs, kernels, EXACT)
  end)

  it("leave an op that can fail to name itself", function()
    local fast = wick.compile(function(x) return (x + 1):floor_divide(x) + 1 end)
    local zeros = wick.zeros({ 3 }, { dtype = "int64" })
    expect.error(function() fast(zeros) end, "floor_divide", "division by zero")
  end)

  it("use the approximations of fast_math", function()
    local x = randn(1000)
    local function fn(a) return a:exp() * 2 end
    local grouped = wick.compile(fn, { fast_math = true })(x)
    expect.equal(grouped, wick.compile(fn, { fast_math = true, passes = false })(x))
    assert(not wick.equal(grouped, fn(x)))
  end)
end)
