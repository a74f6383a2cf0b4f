-- Dispatch remembers a call that recurs. What differs from it in any way must not be taken for it.
local expect = require "tests.support.expect"
local wick = require "wick"

local function often(fn, ...)
  for _ = 1, 4 do
    fn(...)
  end
  return fn(...)
end

local function add(a, b, options) return wick.add(a, b, options):totable() end

describe("a call that recurs", function()
  local x = wick.tensor { { 1, 2 }, { 3, 4 } }

  it("reads the tensors that it is given", function()
    often(add, x, x)
    expect.equal(add(x * 10, x), { { 11, 22 }, { 33, 44 } })
    local long = wick.arange(0, 6):float()
    often(add, long:narrow(1, 1, 2), x[1])
    expect.equal(add(long:narrow(1, 5, 2), x[2]), { 7, 9 })
  end)

  it("is told apart by strides, dtypes and options", function()
    expect.equal(often(add, x, x), { { 2, 4 }, { 6, 8 } })
    expect.equal(often(add, x, x:t()), { { 2, 5 }, { 5, 8 } })
    expect.equal(often(add, x, x:long()), { { 2, 4 }, { 6, 8 } })
    expect.equal(often(add, x, x, { alpha = -1 }), { { 0, 0 }, { 0, 0 } })
    expect.equal(often(wick.sum, x, { 1 }):totable(), { 4, 6 })
    expect.equal(often(wick.sum, x, { 2 }):totable(), { 3, 7 })
    expect.equal(often(wick.matmul, x, x):totable(), { { 7, 10 }, { 15, 22 } })
    local product = often(wick.matmul, x, x, { transpose_b = true })
    expect.equal(product:totable(), { { 5, 11 }, { 11, 25 } })
    for reduction, loss in pairs { mean = 30, sum = 120 } do
      expect.equal(often(wick.nn.mse_loss, x, -x, { reduction = reduction }):item(), loss)
    end
    assert(often(wick.softmax, x:half(), 1).dtype == "float16")
  end)

  it("reads a tensor that stands for a number each time", function()
    for alpha = 1, 5 do
      expect.equal(add(x[1], x[1], { alpha = wick.tensor(alpha) }), { 1 + alpha, 2 + 2 * alpha })
    end
  end)

  it("follows the grad mode", function()
    local leaf = x:clone():requires_grad_()
    assert(not often(wick.no_grad, wick.mul, leaf, x).requires_grad)
    often(wick.mul, leaf, x):sum():backward()
    expect.equal(leaf.grad:totable(), x:totable())
    assert(not wick.no_grad(wick.mul, leaf, x).requires_grad)
  end)

  it("draws anew", function() assert(not wick.equal(often(wick.rand, 8), wick.rand(8))) end)

  it("still checks values", function()
    local ones = wick.ones(2, { dtype = "int64" })
    often(wick.floor_divide, ones, ones)
    expect.error(function() wick.floor_divide(ones, ones * 0) end, "division by zero")
    often(wick.index_select, x, 1, ones)
    expect.error(function() wick.index_select(x, 1, ones * 3) end, "index_select")
  end)
end)
