local expect = require "tests.support.expect"
local wick = require "wick"

local unpack = table.unpack or unpack

local nn, ones = wick.nn, wick.ones

local tags = { max_channels_last = "#max_pool", avg_channels_last = "#avg_pool" }
for name in ("max_pool avg_pool adaptive_avg_pool adaptive_max_pool max_unpool"):gmatch "%S+" do
  for dims = 1, 3 do
    tags[("nn.%s%dd"):format(name, dims)] = "#" .. name
  end
end
tags["nn.adaptive_avg_pool2d"] = nil -- among the samples of convolution
require("tests.support.samples").describe("pooling", tags)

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

  it("gives the index 0 for a window of padding", function()
    local options = { padding = { 1, 0, 0 }, dilation = { 2, 1, 1 }, return_indices = true }
    local values, indices = nn.max_pool3d(ones(1, 1, 1, 2), { 2, 1, 1 }, options)
    expect.equal(
      { values:flatten():totable(), indices:flatten():totable() },
      { { -math.huge, -math.huge }, { 0, 0 } }
    )
  end)

  it("averages half-precision volumes without overflow on the way", function()
    local big = wick.full({ 1, 2, 4, 4 }, 60000, { dtype = "float16" })
    expect.equal(nn.avg_pool3d(big, { 2, 4, 4 }, { divisor_override = 32 }):item(), 60000)
  end)

  it("averages long windows without drifting", function()
    local tenths = wick.full({ 1, 300000 }, 0.1)
    wick.testing.assert_close(nn.avg_pool1d(tenths, 100000), wick.full({ 1, 3 }, 0.1))
    local tall = nn.avg_pool2d(tenths:reshape(1, -1, 3), { 100000, 1 })
    wick.testing.assert_close(tall, wick.full({ 1, 1, 3 }, 0.1))
  end)

  it("gives nothing for an output_size of 0", function()
    for _, size in ipairs { { 0, 2, 2 }, { 3, 0, 2 } } do
      local shape = { 2, unpack(size) }
      local values, indices = nn.adaptive_max_pool3d(ones(2, 2, 2, 2), size, true)
      expect.equal({ values.shape, indices.shape, indices.dtype }, { shape, shape, "int64" })
      expect.equal(nn.adaptive_avg_pool3d(ones(2, 2, 2, 2), size).shape, shape)
    end
  end)

  it("works with every size free", function()
    local function pools(volume)
      local values, indices = nn.max_pool3d(volume, 2, { ceil_mode = true, return_indices = true })
      local sizes = { volume:size(3), volume:size(4), volume:size(5) }
      return {
        indices,
        nn.MaxUnpool3d(2)(values, indices, sizes),
        nn.avg_pool3d(volume, 3, 2, "same"),
        nn.AdaptiveMaxPool3d { 2, false, 3 }(volume),
        nn.spatial_pyramid_pool(volume:flatten(1, 2), 2, "avg"),
      }
    end
    local program = wick.static.trace(pools, { wick.spec("x", { "n", "c", "d", "h", "w" }) })
    for _, volume in ipairs { wick.randn(2, 1, 3, 4, 5), wick.randn(1, 2, 4, 3, 2) } do
      wick.testing.assert_close(program(volume), pools(volume))
    end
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
    expect.error(function() nn.lp_pool2d(x, 0, 2) end, "norm_type must not be 0")
    expect.error(function() nn.adaptive_avg_pool2d(x, -1) end, "output_size must be at least 0")
    expect.error(function() nn.adaptive_avg_pool2d(ones(1, 0, 2), 1) end, "may be empty")
  end)
end)

describe("unpooling", function()
  it("says what is wrong", function()
    for text, args in pairs {
      ["indices must have the shape [1, 2] of input, got [1, 1]"] = { { { 1 } }, 2 },
      ["indices must"] = { ones(1, 2), 2 },
      ["positions start at 1"] = { { { 0, 2 } }, 2 },
      ["5 is out of range"] = { { { 1, 5 } }, 2 },
      ["output_size must be from 3 to 5, got 6"] = { { { 1, 3 } }, 2, { output_size = { 6 } } },
      ["the size of the output must be at least 1"] = { { { 1, 3 } }, 2, 2, 2 },
    } do
      expect.error(function() nn.max_unpool1d(ones(1, 2), unpack(args)) end, "max_unpool1d: ", text)
    end
  end)

  it("gives a maximum that two windows share its gradient once", function()
    local x = wick.tensor({ { 1, 5, 2 } }, { requires_grad = true })
    local values, indices = nn.max_pool1d(x, 2, 1, { return_indices = true })
    expect.equal(
      wick.grad(nn.max_unpool1d(values, indices, 2, 1):sum(), x):totable(),
      { { 0, 1, 0 } }
    )
  end)

  it("has layers #max_unpool", function()
    for dims = 1, 3 do
      local pool, unpool =
        nn[("MaxPool%dd"):format(dims)](2, { return_indices = true }),
        nn[("MaxUnpool%dd"):format(dims)](2)
      local shape = { 2, unpack({ 3, 2, 2 }, 1, dims) }
      wick.testing.check(function(x)
        local values, indices = pool(x)
        return unpool(values, indices, { output_size = shape }), unpool(values, indices)
      end, {
        inputs = { { wick.rand(shape) } },
        reference = function(x)
          local peaks = x * x:eq(x:narrow(2, 1, 2):amax({ unpack({ 2, 3, 4 }, 1, dims) }, true))
          return peaks, peaks:narrow(2, 1, 2)
        end,
        grad = 1,
      })
    end
  end)
end)

describe("windows", function()
  it("must not be empty, nor have two paddings #window_validation", function()
    for dims = 1, 3 do
      local x = ones { 1, 1, unpack({ 4, 4, 4 }, 1, dims) }
      local function filter(size) return ones { 1, 1, unpack({ size, 1, 1 }, 1, dims) } end
      for name, window in pairs {
        max_pool = tonumber,
        avg_pool = tonumber,
        conv = filter,
        conv_transpose = filter,
      } do
        local op = nn[("%s%dd"):format(name, dims)]
        for _, run in ipairs { op, wick.compile(op) } do
          expect.error(function() run(x, window(0)) end, "the kernel size must be at least 1")
          expect.error(function() run(x, window(3), { padding = { "same", 1 } }) end, "padding")
          expect.equal(run(x, window(1)):totable(), x:totable())
          expect.equal(run(x, window(3), { stride = 1, padding = "same" }).shape, x.shape)
        end
      end
    end
    expect.error(function() nn.max_pool1d(ones(1, 4), 2, 2, 1, { padding = "same" }) end, "twice")
    expect.error(function() nn.MaxPool2d(2, { padding = { "same", 1 } }) end, "padding must be")
    expect.error(function() nn.Conv3d(1, 1, { 1, 0, 1 }) end, "kernel_size must be")
  end)
end)
