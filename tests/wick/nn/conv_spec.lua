local expect = require "tests.support.expect"
local wick = require "wick"

local unpack = table.unpack or unpack

local nn = wick.nn

local tags = { ConvBlock = "#conv_block" }
for dims = 1, 3 do
  for class, tag in pairs {
    Conv = "#conv%dd #second_order_conv",
    ConvTranspose = "#conv_transpose%dd #second_order_conv",
    MaxPool = "#max_pool",
    AvgPool = "#avg_pool",
    AdaptiveAvgPool = "#adaptive_avg_pool",
    AdaptiveMaxPool = "#adaptive_max_pool",
  } do
    tags[class .. dims .. "d"] = tag:format(dims)
  end
end
require("tests.support.samples").describe("conv_layers", tags)

describe("convolution and pooling layers", function()
  it("print their options", function()
    expect.equal(
      tostring(nn.ConvTranspose2d(1, 2, 3, 2, 0, 1)),
      "ConvTranspose2d(1, 2, 3, stride = 2, output_padding = 1)"
    )
    expect.equal(tostring(nn.AdaptiveMaxPool2d { false, 2 }), "AdaptiveMaxPool2d({false, 2})")
  end)

  it("find the channels of a lazy transposed layer in its input", function()
    local up = nn.LazyConvTranspose2d(6, 2, { groups = 2 })
    expect.equal(up(wick.ones(4, 3, 3)).shape, { 6, 4, 4 })
    expect.equal(up.weight.shape, { 4, 3, 2, 2 })
  end)

  it("say what is wrong", function()
    for text, call in pairs {
      ['padding_mode must be "zeros", got'] = {
        nn.ConvTranspose1d,
        1,
        1,
        1,
        { padding_mode = "reflect" },
      },
      ["a list of 2 or 4"] = { nn.Conv2d, 1, 1, 1, 1, { 1, 2, 3 } },
      ["output_size must be"] = { nn.AdaptiveAvgPool2d, { false } },
      ["input must be a tensor of at least 3 dims"] = {
        nn.AdaptiveAvgPool2d { false, 1 },
        wick.ones(2),
      },
      ["argument indices is missing"] = { nn.MaxUnpool1d(2), wick.ones(1, 2) },
      ["dropout must be one value, or a list of 2"] = {
        nn.ConvBlock,
        1,
        { 2, 2 },
        2,
        { dropout = { 0 } },
      },
      ["activation must be a class"] = { nn.ConvBlock, 1, 2, 2, { activation = nn.ReLU() } },
      ["pool_type must be"] = { nn.ConvBlock, 1, 2, 2, { pool_type = "sum" } },
    } do
      expect.error(function() call[1](unpack(call, 2)) end, text)
    end
  end)
end)

describe("ConvBlock", function()
  it("is its stages and then pooling #conv_block", function()
    local block = nn.ConvBlock(
      1,
      { 3, 2 },
      2,
      { batch_norm = true, activation = nn.ReLU, dropout = { 0.5, 0 } }
    )
    local by_hand = nn.Sequential {
      nn.Conv2d(1, 3, 3, 1, 1),
      nn.BatchNorm2d(3),
      nn.ReLU(),
      nn.Dropout(0.5),
      nn.Conv2d(3, 2, 3, 1, 1),
      nn.BatchNorm2d(2),
      nn.ReLU(),
      nn.MaxPool2d(2),
    }
    by_hand:load_state_dict(block:state_dict())
    local x = wick.randn(2, 1, 4, 6)
    wick.manual_seed(1)
    local expected = by_hand(x)
    for _, run in ipairs { block, wick.compile(block) } do
      wick.manual_seed(1)
      wick.testing.assert_close(run(x), expected)
    end
  end)
end)
