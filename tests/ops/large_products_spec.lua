require("tests.support.samples").describe "large_products"

local wick = require "wick"

describe("one row times a large matrix", function()
  it("equals float64 arithmetic for either order of the matrix, at ragged sizes", function()
    local threads = wick.get_num_threads()
    for i, size in ipairs { { 4501, 131 }, { 263, 1203 }, { 1024, 512 } } do
      wick.set_num_threads(i)
      local x, weight, bias = wick.randn(size[2]) / 30, wick.randn(size), wick.randn(size[1])
      local wanted = ((weight:double() * x):sum(2) + bias):float()
      for _, matrix in ipairs { weight, weight:t():contiguous():t() } do
        wick.testing.assert_close(wick.nn.linear(x, matrix, bias), wanted)
        wick.testing.assert_close(matrix:matmul(x) + bias, wanted)
      end
    end
    wick.set_num_threads(threads)
  end)
end)
