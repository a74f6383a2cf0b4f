local expect = require "tests.support.expect"
local statistics = require "tests.support.statistics"
local testing = require "wick.testing"
local wick = require "wick"

local equal, raises, nn = expect.equal, expect.error, wick.nn
local init = nn.init

local function constant(value)
  return function(tensor) tensor:fill_(value) end
end

local function only(tensor)
  assert(tensor:min():equal(tensor:max()), "the elements differ")
  return tensor:max():item()
end

describe("an initializer", function()
  before_each(function() wick.manual_seed(1) end)
  after_each(function() init.set_default() end)

  it("writes constants, given values and seeded draws #init_basic", function()
    local small, large = nn.Parameter(wick.empty(2, 2)), nn.Parameter(wick.empty(100, 200))
    equal(only(init.constant_(small, 3)), 3)
    equal(init.constant_(small, { { 1, 2 }, { 3, 4 } }), { { 1, 2 }, { 3, 4 } })
    equal(init.constant_(small, wick.tensor { 5, 6 }), { { 5, 6 }, { 5, 6 } })
    statistics.assert_uniform((init.uniform_(large, -1, 3) + 1) / 4)
    statistics.assert_truncated((init.normal_(large, 2, 3) - 2) / 3, -math.huge, math.huge)
    statistics.assert_truncated((init.trunc_normal_(large, 1, 2) - 1) / 2, -1.5, 0.5)
    assert(large.is_leaf and large.requires_grad)
    for name in ("uniform_ normal_ trunc_normal_ xavier_uniform_ kaiming_normal_"):gmatch "%S+" do
      local function fill(x) return init[name](x:clone(), { generator = wick.Generator(4) }) end
      wick.manual_seed(4)
      local expected = init[name](wick.empty(2, 2))
      testing.check(fill, { inputs = { { wick.ones(2, 2) } }, expected = { { expected } } })
    end
  end)

  it("truncates anywhere, however far out or narrow", function()
    local x = wick.empty(20000, { dtype = "float64" })
    local HUGE = math.huge
    for _, span in ipairs { { -2, 2 }, { -1, HUGE }, { 0, HUGE }, { 0.2, 0.9 }, { 1, 2 }, { 30, 31 } } do
      local low, high = span[1], span[2]
      statistics.assert_truncated(init.trunc_normal_(x, 0, 1, low, high), low, high)
      statistics.assert_truncated(-init.trunc_normal_(x, 0, 1, -high, -low), low, high)
    end
    statistics.assert_uniform(init.trunc_normal_(x, 0, 1e6, 0, 1e-6) * 1e6)
    equal(only(init.trunc_normal_(x, 0, 1e-300, 1e300, HUGE)), 1e300)
    raises(function() init.trunc_normal_(x, 0, 1, 1, 1) end, "trunc_normal_: a must be below b")
    raises(function() init.trunc_normal_(x, 0, 0) end, "std must be positive")
  end)

  it("draws orthogonal matrices, with either sign alike", function()
    local wide, tall = init.orthogonal_(wick.empty(3, 2, 4), 2):flatten(2), wick.empty(5, 3)
    testing.assert_close(wide:matmul(wide.T), wick.eye(3) * 4)
    testing.assert_close(init.orthogonal_(tall).T:matmul(tall), wick.eye(3))
    local corners = wick.empty(500)
    for i = 1, #corners do
      corners[i] = init.orthogonal_(tall):get(1, 1)
    end
    statistics.assert_mean(corners, 0, 1 / 5)
  end)

  it("of a parameter overrides the default, which spares constants #init_selection", function()
    init.set_default(constant(7), constant(8))
    local linear, conv, lazy = nn.Linear(2, 2), nn.Conv2d(1, 1, 2), nn.LazyLinear(2)
    local norm, prelu, rows = nn.BatchNorm1d(2), nn.PReLU(), nn.Embedding(2, 1, { padding_idx = 2 })
    equal(
      { only(linear.weight), only(linear.bias), only(conv.weight), only(conv.bias) },
      { 7, 8, 7, 8 }
    )
    equal(
      { rows.weight, prelu.weight, norm.weight, norm.bias },
      { { { 7 }, { 0 } }, { 0.25 }, { 1, 1 }, { 0, 0 } }
    )
    local cell = nn.LSTMCell(1, 1)
    equal({ only(cell.weight_hh), only(cell.bias_ih) }, { 7, 8 })
    local attention = nn.MultiheadAttention(2, 1)
    equal({ only(attention.in_proj_weight), only(attention.out_proj.bias) }, { 7, 8 })
    equal({ norm.running_mean, norm.running_var }, { { 0, 0 }, { 1, 1 } })
    for _, layer in ipairs { linear, lazy, norm, prelu } do
      init.set_initializer(layer.weight, constant(3))
    end
    equal(wick.compile(lazy)(wick.ones(1, 4)), { { 20, 20 } })
    for _, layer in ipairs { linear, lazy, norm, prelu } do
      equal(only(layer.weight), 3)
      init.zeros_(layer:to("float64").weight)
      layer:reset_parameters()
      equal(only(layer.weight), 3)
    end
    init.set_initializer(linear.weight, nil)
    linear:reset_parameters()
    equal({ only(linear.weight), only(linear.bias) }, { 7, 8 })
    assert(init.set_default { bias = init.zeros_ })
    linear:reset_parameters()
    assert(linear.weight:abs():max():item() < 1 and only(linear.bias) == 0)
  end)

  it("says what is wrong", function()
    raises(function() init.set_default(3) end, "set_default: weight must be a function")
    raises(function() init.set_initializer({}, init.ones_) end, "parameter must be a tensor")
    raises(function() init.bilinear_(wick.ones(2, 2)) end, "bilinear_: tensor must be of 4 dims")
    raises(function() init.lstm_bias_(wick.ones(6)) end, "four equal parts")
    raises(function() init.dirac_(wick.ones(3, 1, 1), 2) end, "groups must be a divisor of 3")
    raises(function() init.eye_(wick.ones(3)) end, "a matrix")
  end)
end)
