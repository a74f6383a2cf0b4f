local expect = require "tests.support.expect"
local wick = require "wick"

local nn, ones = wick.nn, wick.ones

require("tests.support.samples").describe("linalg", { addmm = "#addmm", matmul = "#matmul" })

describe("matrix products", function()
  it("name the shapes that do not fit", function()
    local a = ones(2, 3)
    expect.error(function() a:matmul(ones(4, 5)) end, "matmul: cannot multiply [2, 3] by [4, 5]")
    expect.error(function() a:matmul(ones {}) end, "cannot multiply [2, 3] by []")
    expect.error(function() ones(2, 1, 3):matmul(ones(3, 3, 1)) end, "[2, 1, 3] by [3, 3, 1]")
    expect.error(function() a:mm(ones(3)) end, "mm: expected two matrices, got [2, 3] and [3]")
    expect.error(function() ones(1, 2, 3):bmm(ones(2, 3, 2)) end, "differ in size")
    expect.error(function() ones(2):dot(ones(3)) end, "dot: cannot multiply [2] by [3]")
    expect.error(function() a:outer(a) end, "expected two vectors")
    expect.error(
      function() ones(3):addmm(a, a:t()) end,
      "input [3] does not fit the product [2, 2]"
    )
    expect.error(function() nn.linear(a, ones(3, 2)) end, "input [2, 3] and weight [3, 2]")
    expect.error(function() nn.linear(a, ones(1, 2, 3)) end, "weight must be [out_features")
    expect.error(function() nn.linear(a, a, ones(3)) end, "bias [3] does not fit the result [2, 2]")
  end)

  it("refuse mixed and unsuitable dtypes", function()
    local a = ones(2, 2)
    expect.error(function() a:matmul(a:double()) end, "cannot multiply float32 by float64")
    expect.error(function() a:half():matmul(a) end, "cannot multiply float16 by float32")
    expect.error(function() a:gt(0):matmul(a:gt(0)) end, "input must be numeric, got bool")
    expect.error(function() nn.linear(a, a, ones(2):double()) end, "bias must be float32")
    expect.error(function() a:long():addmm(a:long(), a:long(), { alpha = 0.5 }) end, "integers")
  end)

  it("refuse a result too large to address", function()
    local column = ones(1, 1):expand(2 ^ 40, 1)
    expect.error(function() column:matmul(column:t()) end, "matmul: ")
  end)

  it("take factors that repeat elements, and write over one of them", function()
    local a = wick.tensor { { 1, 2 }, { 3, 4 } }
    expect.equal(a[1]:expand(3, 2):matmul(a):totable(), { { 7, 10 }, { 7, 10 }, { 7, 10 } })
    wick.matmul(a, a, { out = a })
    expect.equal(a:totable(), { { 7, 10 }, { 15, 22 } })
  end)

  it("make a weight's gradient in its own layout, with one allocation", function()
    local x, seed = ones(2, 5, 3), ones(2, 5, 4)
    for _, weight in ipairs { ones(4, 3), ones(3, 4):t():detach() } do
      weight.requires_grad = true
      for _, y in ipairs { nn.linear(x, weight), x:matmul(weight:t()) } do
        weight.grad = nil
        local before = wick.memory_stats().allocations
        y:backward(seed)
        expect.equal(wick.memory_stats().allocations - before, 1)
        expect.equal(weight.grad:stride(), weight:stride())
        expect.equal(weight.grad, wick.full({ 4, 3 }, 10))
      end
    end
  end)
end)
