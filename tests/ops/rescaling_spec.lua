local close = require("wick.testing").assert_close
local refused = require("tests.support.files").refused
local wick = require "wick"

require("tests.support.samples").describe("rescaling", {
  ["nn.affine_channel"] = "#affine_channel",
  ["nn.batch_norm"] = "#batch_norm #second_order_norm",
  ["nn.group_norm"] = "#group_norm",
  ["nn.instance_norm"] = "#instance_norm #second_order_norm",
  ["nn.layer_norm"] = "#layer_norm",
  ["nn.local_response_norm"] = "#local_response_norm",
  ["nn.normalize"] = "#normalize",
  ["nn.rms_norm"] = "#modern_layers",
})

local nn = wick.nn
local LEAF = { requires_grad = true }

local function standardised(x, groups, is_centred)
  local rows = x:double():reshape(#x, groups, -1)
  if is_centred then rows = rows - rows:mean(3, true) end
  return (rows / (rows:square():mean(3, true) + 1e-5):sqrt()):reshape(x.shape)
end

--- Compares a float32 result and its gradients with those of a formula in float64.
local function matches(actual, expected, leaves)
  local seed = wick.randn(actual.shape)
  local found, wanted =
    wick.grad((actual * seed):sum(), leaves), wick.grad((expected * seed):sum(), leaves)
  table.insert(found, actual)
  table.insert(wanted, expected)
  for i, value in ipairs(wanted) do
    local worst = ((found[i] - value):abs():max() / value:abs():max()):item()
    assert(worst < 2e-6, ("result %d is off by %g"):format(i, worst))
  end
end

describe("normalisation of rows", function()
  local threads = wick.get_num_threads()
  before_each(function()
    wick.manual_seed(1)
    wick.set_num_threads(3)
  end)
  after_each(function() wick.set_num_threads(threads) end)

  for _, shape in ipairs { { 5, 12, 1803 }, { 1001, 105, 1 } } do
    it("in groups of " .. table.concat(shape, " by ") .. " matches the definition", function()
      local x, weight, bias =
        wick.randn(shape, LEAF), wick.randn(shape[2], LEAF), wick.randn(shape[2], LEAF)
      local expected = standardised(x, 3, true) * weight:view(-1, 1) + bias:view(-1, 1)
      matches(nn.group_norm(x, 3, weight, bias), expected, { x, weight, bias })
    end)
  end

  it("by their root mean square matches the definition", function()
    local x, weight = wick.randn({ 99, 1103 }, LEAF), wick.randn(1103, LEAF)
    matches(nn.rms_norm(x, 1103, weight, 1e-5), standardised(x, 1, false) * weight, { x, weight })
  end)

  it("keeps its digits beside an offset, after outliers, and where squares overflow", function()
    local outliers = wick.randn(2, 4, 1000)
    outliers[{ {}, {}, { 1, 8 } }] = 1e4
    for _, values in ipairs { wick.randn(2, 4, 50) + 40000, outliers, wick.randn(2, 4, 50) * 1e25 } do
      local x = values:requires_grad_()
      local shape = { 4, x:size(3) }
      matches(nn.group_norm(x, 2), standardised(x, 2, true), { x })
      matches(nn.layer_norm(x, shape), standardised(x, 1, true), { x })
      matches(nn.rms_norm(x, shape, nil, 1e-5), standardised(x, 1, false), { x })
    end
    close(nn.rms_norm(wick.full({ 16 }, 1e-30), 16, nil, 0), wick.ones(16))
    close(nn.normalize(wick.tensor { { 3e30, 4e30 } }), wick.tensor { { 0.6, 0.8 } })
    assert(not nn.instance_norm(wick.full({ 2, 2, 1001 }, 1234.567)):any():item())
  end)

  it("uses running moments in a program's copy for testing", function()
    local x, norm = wick.randn(2, 3, 4), nn.InstanceNorm1d(3, { track_running_stats = true })
    local program = wick.static.trace(norm, { x })
    program(x)
    close(program:clone { for_test = true }(x), norm:eval()(x))
  end)

  it("refuses bad arguments", function()
    local x, three = wick.ones(2, 4, 3), wick.ones(3)
    refused({ "group_norm: ", "4 channels", "3 equal groups" }, nn.group_norm, x, 3)
    refused({ "num_groups must be positive" }, nn.group_norm, x, 0)
    refused({ "dim must not be 1" }, nn.group_norm, x, 2, { dim = 1 })
    refused({ "bias must have shape [4], got [3]" }, nn.group_norm, x, 2, nil, three)
    refused({ "instance_norm: ", "more than one value" }, nn.instance_norm, wick.ones(2, 4, 1))
    refused({ "unless use_input_stats" }, nn.instance_norm, x, { use_input_stats = false })
    refused({ "the size of dim 2" }, nn.layer_norm, x, 3, { dim = 2 })
    refused({ "rms_norm: ", "must end in normalized_shape" }, nn.rms_norm, x, 4)
    refused({ "size must be positive" }, nn.local_response_norm, x, 0)
    refused({ "scale must have shape [4], got [3]" }, nn.affine_channel, x, three)
    refused({ "GroupNorm: num_channels must be a multiple of 3" }, nn.GroupNorm, 3, 4)
    refused({ "InstanceNorm3d: input must be a tensor of 4 or 5 dims" }, nn.InstanceNorm3d(4), x)
    close(nn.local_response_norm(x, 2 ^ 50), x)
  end)
end)
