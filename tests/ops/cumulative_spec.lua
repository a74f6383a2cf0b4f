local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

require("tests.support.samples").describe(
  "cumulative",
  { cumsum = "#cumsum", cumprod = "#variance" }
)

describe("running totals", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  it("agree along each dim, across tiles and threads", function()
    wick.set_num_threads(3)
    local x = wick.randint(-99, 99, { 2, 50, 1031 })
    local ones = wick.ones(50, 50)
    for _, dtype in ipairs { "float32", "float64", "int64" } do
      local data = x:to(dtype)
      expect.equal(data:cumsum(2):float(), ones:tril():matmul(x:float()))
      local later = data:transpose(2, 3):cumsum(3, { exclusive = true, reverse = true })
      expect.equal(later:transpose(2, 3):float(), ones:triu(1):matmul(x:float()))
      expect.equal((data:cummax(2)):select(2, -1), data:amax(2))
    end
  end)

  it("keep the precision of long sums", function()
    local sums = wick.full({ 2 ^ 20, 2 }, 0.1):cumsum(1)
    testing.assert_close(sums[-1], sums[1] * 2 ^ 20, { rtol = 1e-7, atol = 0 })
    expect.equal(wick.ones({ 4096 }, { dtype = "bfloat16" }):cumsum(1)[-1]:item(), 4096)
  end)

  it("have derivatives of any order at zeros", function()
    for _, product in ipairs { wick.prod, function(x) return x:cumprod(1)[-1] end } do
      local x = wick.tensor({ 0, 5, 0, 0 }, { requires_grad = true })
      local y = product(x)
      for _, place in ipairs { 1, 3, 4 } do
        y = wick.grad(y, x, { create_graph = true })[place]
      end
      expect.equal(y:item(), 5)
    end
  end)

  it("have gradients where a partial product leaves float32", function()
    local x = wick.tensor({ 2 ^ -100, 2 ^ -100, 2 ^ 100 }, { requires_grad = true })
    expect.equal(wick.grad(x:cumprod(1)[-1], x):totable(), { 1, 1, 0 })
    x = wick.tensor({ 2 ^ -100, 2 ^ -100 }, { requires_grad = true })
    expect.equal(wick.grad(x:prod(), x):totable(), { 2 ^ -100, 2 ^ -100 })
  end)

  it("give no gradient to masked logits", function()
    local x = wick.tensor({ -math.huge, 1, -math.huge, 1 }, { requires_grad = true })
    testing.assert_close(wick.grad(x:logcumsumexp(1)[-1], x):totable(), { 0, 0.5, 0, 0.5 })
  end)

  it("refuse bad arguments", function()
    local x = wick.ones(2)
    expect.error(function() x:cumsum(2) end, "cumsum: dim 2 is out of range")
    expect.error(function() x:cummax(0) end, "cummax: ", "positions start at 1")
    expect.error(function() x:logcumsumexp(1, { dtype = "int64" }) end, "must be floating-point")
  end)
end)
