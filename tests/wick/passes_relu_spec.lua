local expect = require "tests.support.expect"
local fusion = require "tests.support.fusion"
local wick = require "wick"

local unpack = table.unpack or unpack

local nn, randn = wick.nn, wick.randn

-- Trains what `build` gives both eagerly and compiled, compares the losses and the states bit for
-- bit, and returns the kernels of a step.
local function train(build, x)
  local function trainer()
    wick.manual_seed(5)
    local layers, forward = build()
    local net = nn.ModuleList(layers):to(x.dtype)
    local optimizer = wick.optim.SGD(net:parameters(), { lr = 0.05 })
    return function(input)
      optimizer:zero_grad()
      local loss = (forward(input, unpack(layers)) - 1):square():mean()
      loss:backward()
      optimizer:step()
      return loss
    end,
      net
  end
  local eager, wanted = trainer()
  local step, net = trainer()
  local fast = wick.compile(step, { check_overlap = true })
  for _ = 1, 4 do
    wick.testing.assert_close(fast(x), eager(x), fusion.EXACT)
  end
  wick.testing.assert_close(net:state_dict(), wanted:state_dict(), fusion.EXACT)
  return " " .. fusion.kernels(step, { x }) .. " "
end

local function count(kernels, name) return select(2, kernels:gsub("%f[%w_]" .. name .. " ", "")) end

describe("in training, a relu", function()
  local function depthwise(forward)
    return function()
      return { nn.Conv2d(3, 6, 1), nn.Conv2d(6, 6, 3, { padding = 1, groups = 6 }) }, forward
    end
  end

  it("merges into a depthwise convolution #fuse_relu_depthwise_conv", function()
    local build = depthwise(function(x, first, second) return second(first(x):relu()) end)
    for _, dtype in ipairs { "float32", "float64" } do
      local kernels = train(build, randn(2, 3, 7, 9):to(dtype))
      expect.equal(count(kernels, "relu"), 0)
      expect.equal(count(kernels, "relu_conv2d"), 1)
      expect.equal(count(kernels, "relu_conv2d_weight_grad"), 1)
    end
  end)

  it("stays when it has another user #fuse_relu_depthwise_conv", function()
    local build = depthwise(function(x, first, second)
      local y = first(x):relu()
      return second(y) * y
    end)
    expect.equal(count(train(build, randn(2, 3, 7, 9)), "relu_conv2d"), 0)
  end)

  local function normed(forward)
    return function() return { nn.Conv2d(4, 4, 3, { padding = 1 }), nn.BatchNorm2d(4) }, forward end
  end

  it("merges into batch norm, with or without a residual #fuse_bn_activation", function()
    local function plain(x, conv, norm) return norm(conv(x)):relu() end
    local function residual(x, conv, norm) return (x + norm(conv(x))):relu() end
    for _, forward in ipairs { plain, residual } do
      local kernels = train(normed(forward), randn(3, 4, 5, 6))
      expect.equal(count(kernels, "batch_norm_relu"), 1)
      expect.equal(count(kernels, "batch_norm_train") + count(kernels, "relu"), 0)
    end
    local mean, var = randn(4), wick.rand(4) + 1
    local function fixed(x, y) return (nn.batch_norm(x, mean, var) + y):relu() end
    local function last() return randn(3, 4, 5, 6):contiguous { memory_format = "channels_last" } end
    fusion.check(fixed, { last(), last() }, "batch_norm_relu", fusion.EXACT)
    fusion.check(
      fixed,
      { last(), randn(3, 4, 5, 6) },
      "batch_norm_eval elementwise_group",
      fusion.EXACT
    )
  end)

  it("stays apart from a norm with another user or a later residual #fuse_bn_activation", function()
    local function shared(x, conv, norm)
      local y = norm(conv(x))
      return y:relu() + y
    end
    local function later(x, conv, norm) return (norm(conv(x)) + conv(x * 2)):relu() end
    for _, forward in ipairs { shared, later } do
      expect.equal(count(train(normed(forward), randn(3, 4, 5, 6)), "batch_norm_relu"), 0)
    end
  end)

  it("follows max pooling, where it has less to do", function()
    for _, window in ipairs { { 2, 2, 0 }, { 3, 2, 1 } } do
      local function forward(x, conv) return nn.max_pool2d(conv(x):relu(), unpack(window)) end
      local kernels = train(
        function() return { nn.Conv2d(2, 5, 3) }, forward end,
        randn(3, 2, 11, 12)
      )
      assert(kernels:find " conv2d max_pool2d_values ", kernels)
    end
  end)
end)
