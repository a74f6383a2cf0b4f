-- Layers whose inputs are slices and reshapes, alone and in chains of two.
local wick = require "wick"

local unpack = table.unpack or unpack

local nn = wick.nn

local VIEWS = {
  function(x) return x[{ { 2, -1 }, {}, { 1, -1, step = 2 }, { 2, -1 } }] end,
  function(x) return x:reshape(x:size(1), x:size(2), x:size(4), -1) end,
}

local function check_chain(net, views)
  local function run(x, isolate)
    local y = x
    for i, view in ipairs(views) do
      y = net[i](isolate and view(y):clone { memory_format = "contiguous" } or view(y))
    end
    return y, wick.grad(y:sin():sum(), { x, unpack(net:parameters()) })
  end
  local x = wick.randn(4, 2, 9, 8, { requires_grad = true })
  local expected = { run(x, true) }
  wick.testing.assert_close({ run(x) }, expected)
  for _, passes in ipairs { true, false } do
    wick.testing.assert_close({ wick.compile(run, { passes = passes })(x) }, expected)
  end
end

local function check_layer(class, ...)
  for _, first in ipairs(VIEWS) do
    check_chain(nn.ModuleList { class(...) }, { first })
    for _, second in ipairs(VIEWS) do
      check_chain(nn.ModuleList { class(...), class(...) }, { first, second })
    end
  end
end

describe("slices and reshapes give what copies give, eagerly and compiled, into", function()
  it("convolutions #views_into_conv", function()
    check_layer(nn.Conv2d, 2, 2, 2)
    check_layer(nn.ConvTranspose2d, 2, 2, 3, 2)
  end)

  it("linear and activation layers #views_into_dense", function()
    check_layer(nn.LazyLinear, 5)
    for _, activation in ipairs { nn.ReLU, nn.Sigmoid, nn.Tanh, nn.GELU } do
      check_layer(activation)
    end
  end)

  it("batch norm and pooling #views_into_norm_pool", function()
    check_layer(nn.BatchNorm2d, 2)
    check_layer(nn.MaxPool2d, 2, 1)
    check_layer(nn.AvgPool2d, 3, 1, 1)
  end)
end)
