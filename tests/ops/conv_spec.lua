local core = require "wick.core"
local expect = require "tests.support.expect"
local wick = require "wick"

local unpack = table.unpack or unpack

local nn, ones = wick.nn, wick.ones

local samples = require "tests.support.samples"

samples.describe("conv", {
  ["nn.conv1d"] = "#conv1d",
  ["nn.conv2d"] = "#conv2d #second_order_conv",
  ["nn.max_pool1d"] = "#max_pool",
  ["nn.max_pool2d"] = "#max_pool",
  ["nn.avg_pool2d"] = "#avg_pool",
  ["nn.adaptive_avg_pool2d"] = "#adaptive_avg_pool",
})

local form_tags = {}
for name in ("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"):gmatch "%S+" do
  form_tags["nn." .. name] = "#" .. name .. " #second_order_conv"
  form_tags[name .. "_channels_last"] = form_tags["nn." .. name]
end
samples.describe("conv_forms", form_tags)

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
      expect.error(function() nn.conv2d(unpack(args)) end, "conv2d: ", text)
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
      ["or one or two for each of [height, width], got 3"] = { padding = { 1, 1, 1 } },
      ["padding must be at least 0, got -2"] = { padding = { 0, 0, 0, -2 } },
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

describe("transposed convolution", function()
  local x, weight = ones(1, 4, 3, 3), ones(4, 2, 3, 3)

  it("says what is wrong", function()
    for text, args in pairs {
      ["weight must be [in_channels, out_channels / groups, height, width]"] = { ones(4, 2, 3) },
      ["needs an input of 2 channels, got [1, 4, 3, 3]"] = { ones(2, 4, 3, 3) },
      ["bias must be float32 [4], got float32 [2]"] = { weight, ones(2), { groups = 2 } },
      ["3 groups do not divide the input channels"] = { weight, { groups = 3 } },
      ["less than the stride or the dilation, got 2"] = {
        weight,
        { stride = 2, output_padding = 2 },
      },
      ["output_padding must be at least 0"] = { weight, { output_padding = -1 } },
      ["padding leaves no output in dim 4"] = { weight, { padding = { 0, 3 } } },
      ["output_size must be from 7 to 8 in dim 3, got 9"] = {
        weight,
        { stride = 2, output_size = { 9, 7 } },
      },
      ["output_size must be [height, width] or"] = { weight, { output_size = { 5 } } },
      ["stride is too large"] = { weight, { stride = 2 ^ 58 } },
    } do
      expect.error(function() nn.conv_transpose2d(x, unpack(args)) end, "conv_transpose2d: ", text)
    end
  end)

  it("takes a stride with more positions than there are plans for", function()
    local y = nn.conv_transpose1d({ { 2, 3 } }, { { { 5 } } }, { stride = 70000 })
    expect.equal(
      { y.shape, y:get(1, 1), y:get(1, -1), y:sum():item() },
      { { 1, 70001 }, 10, 15, 25 }
    )
  end)

  it("gives the bias when there are no input channels", function()
    local y = nn.conv_transpose3d(ones(0, 1, 1, 1), ones(0, 2, 1, 1, 2), { 3, 4 })
    expect.equal(y:flatten():totable(), { 3, 3, 4, 4 })
  end)

  it("undoes the sizes of a convolution whose input has free sizes", function()
    local down, up = nn.Conv2d(1, 2, 3, 2, 1), nn.ConvTranspose2d(2, 1, 3, 2, 1)
    local function both(image)
      return up(down(image), { output_size = { image:size(3), image:size(4) } })
    end
    local program = wick.static.trace(both, { wick.spec("x", { "n", 1, "h", "w" }) })
    for _, image in ipairs { wick.randn(2, 1, 5, 8), wick.randn(1, 1, 4, 3) } do
      expect.equal(program(image).shape, image.shape)
      wick.testing.assert_close(program(image), both(image))
    end
  end)
end)

describe("the tuned float32 kernels", function()
  -- float64 goes through plain loops and OpenBLAS.
  local function expect_agreement(fn, shapes)
    local function results(inputs)
      local y = fn(unpack(inputs))
      return { y, wick.grad(y:sin():sum(), inputs) }
    end
    local single, double = {}, {}
    for i, shape in ipairs(shapes) do
      single[i] = (wick.randn(shape) * 0.2):requires_grad_()
      double[i] = single[i]:detach():double():requires_grad_()
    end
    local expected, close = results(double), { rtol = 1e-4, atol = 2e-4, check_dtype = false }
    wick.testing.assert_close(results(single), expected, close)
    wick.testing.assert_close(wick.compile(results)(single), expected, close)
  end

  it("agree with the plain ones on wide convolutions #tuned_cpu_kernels", function()
    for _, case in ipairs { { 16, 32, 1, 1 }, { 32, 32, 2, 2 }, { 48, 48, 48, 1 }, { 64, 16, 1, 2 } } do
      local inputs, outputs, groups, stride = unpack(case)
      local options = { stride = stride, padding = 1, groups = groups }
      for name, shapes in pairs {
        conv2d = { { 2, inputs, 12, 12 }, { outputs, inputs / groups, 3, 3 }, { outputs } },
        conv3d = { { 1, inputs, 3, 4, 5 }, { outputs, inputs / groups, 3, 2, 2 }, { outputs } },
        conv_transpose2d = { { 2, inputs, 7, 8 }, { inputs, outputs / groups, 3, 3 }, { outputs } },
      } do
        expect_agreement(function(x, w, b) return nn[name](x, w, b, options) end, shapes)
      end
    end
  end)

  it("agree with the formula of batch norm #tuned_cpu_kernels", function()
    local function normalize(x, w, b)
      if x.dtype == "float32" then return nn.batch_norm(x, nil, nil, w, b, true) end
      local centred = x - x:mean({ 1, 3, 4 }, true)
      local scale = (centred:square():mean({ 1, 3, 4 }, true) + 1e-5):rsqrt()
      return centred * scale * w:reshape(-1, 1, 1) + b:reshape(-1, 1, 1)
    end
    for _, channels in ipairs { 16, 64, 256 } do
      expect_agreement(normalize, { { 2, channels, 5, 7 }, { channels }, { channels } })
    end
  end)
end)
