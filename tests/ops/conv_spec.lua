local core = require "wick.core"
local expect = require "tests.support.expect"
local wick = require "wick"

local nn, ones = wick.nn, wick.ones

require("tests.support.samples").describe "conv"

describe("convolution", function()
  local x, weight = ones(1, 4, 5, 5), ones(6, 4, 3, 3)

  it("says which tensor does not fit", function()
    for text, args in pairs {
      ["input must be [batch, channels, height, width] or"] = { ones(5, 5), weight },
      ["input must be floating-point, got int64"] = { x:long(), weight:long() },
      ["may be empty, got [1, 4, 0, 5]"] = { ones(1, 4, 0, 5), weight },
      ["weight must be [out_channels, in_channels / groups"] = { x, ones(6, 4, 3) },
      ["weight must be float32 like input, got float64"] = { x, weight:double() },
      ["needs an input of 3 channels, got [1, 4, 5, 5]"] = { x, ones(6, 3, 3, 3) },
      ["bias must be float32 [6], got float32 [4]"] = { x, weight, ones(4) },
      ["the kernel size must be at least 1, got 0"] = { x, ones(6, 4, 0, 3) },
    } do
      expect.error(function() nn.conv2d(table.unpack(args)) end, "conv2d: ", text)
    end
    expect.error(function() nn.conv1d(x, weight) end, "[batch, channels, length] or")
    expect.error(function() nn.conv1d(ones(3, 5), ones(2, 4, 3)) end, "weight [2, 4, 3] needs")
  end)

  it("says which option is wrong", function()
    for text, options in pairs {
      ["stride must be at least 1, got 0"] = { stride = 0 },
      ["stride must be one number or 2, got 3"] = { stride = { 1, 1, 1 } },
      ["padding must be at least 0, got -1"] = { padding = { 0, -1 } },
      ['padding must be "valid" or "same", got "full"'] = { padding = "full" },
      ['padding "same" needs a stride of 1'] = { padding = "same", stride = 2 },
      ["dilation must be at least 1"] = { dilation = 0, padding = "same" },
      ["groups must be at least 1"] = { groups = 0 },
      ["4 groups do not divide the output channels"] = { groups = 4 },
      ["spans 7 elements, but the padded input has only 5"] = { dilation = 3 },
      ["padding or dilation is too large"] = { padding = 2 ^ 59, dilation = 2 ^ 59 },
    } do
      expect.error(function() nn.conv2d(x, weight, options) end, "conv2d: ", text)
    end
  end)

  it("takes huge strides and padding when the result is small", function()
    local y = nn.conv2d(x, weight, { stride = 2 ^ 40, padding = 2 ^ 40 })
    expect.equal(y[1][1]:totable(), { { 0, 0, 0 }, { 0, 36, 0 }, { 0, 0, 0 } })
  end)

  it("gives the bias when there are no input channels", function()
    local y = nn.conv2d(ones(1, 0, 2, 2), ones(2, 0, 2, 2), { 3, 4 })
    expect.equal(y:flatten():totable(), { 3, 4 })
  end)

  it("checks the gradient that a backward op is given", function()
    local internal, wrong = core.internal, ones(1, 6, 2, 2)
    local text = "grad must be float32 [1, 6, 3, 3]"
    expect.error(
      function() internal.conv2d_input_grad(wrong, weight, x.shape, 1, 0, 1, 1) end,
      text
    )
    expect.error(
      function() internal.conv2d_weight_grad(x, wrong, weight.shape, 1, 0, 1, 1, true) end,
      text
    )
    expect.error(
      function() internal.max_pool2d_backward(wrong, 2, 2, 0, 1, false, x) end,
      "grad must"
    )
    expect.error(
      function() internal.adaptive_avg_pool2d_backward(wrong, 2, x.shape) end,
      "grad must"
    )
  end)
end)

describe("pooling", function()
  local x = ones(1, 4, 4)

  it("gives indices only when asked", function()
    expect.equal(select("#", nn.max_pool2d(x, 2)), 1)
    expect.equal(select("#", nn.max_pool1d(x, 2)), 1)
    local _, indices = nn.max_pool2d(x, 2, { return_indices = true })
    expect.equal(indices:totable(), { { { 1, 3 }, { 9, 11 } } })
  end)

  it("sends the gradient of equal maxima to the first", function()
    local leaf = ones(1, 2, 2, { requires_grad = true })
    nn.max_pool2d(leaf, 2):sum():backward()
    expect.equal(leaf.grad:totable(), { { { 1, 0 }, { 0, 0 } } })
  end)

  it("says what is wrong", function()
    for _, pool in ipairs { nn.max_pool1d, nn.max_pool2d, nn.avg_pool2d } do
      expect.error(function() pool(x, 0) end, "the kernel size must be at least 1")
      expect.error(function() pool(x, 5) end, "spans 5 elements, but the padded input has only 4")
      expect.error(function() pool(x, 2, 0) end, "stride must be at least 1")
      expect.error(function() pool(x, 3, 1, 2) end, "at most half the kernel size 3, got 2")
      expect.error(function() pool(ones(4), 2) end, "input must be [batch, channels, ")
    end
    expect.error(function() nn.avg_pool2d(x, 2, { divisor_override = 0 }) end, "must not be 0")
    expect.error(function() nn.adaptive_avg_pool2d(x, -1) end, "output_size must be at least 0")
    expect.error(function() nn.adaptive_avg_pool2d(ones(1, 0, 2), 1) end, "may be empty")
  end)
end)
