local expect = require "tests.support.expect"
local wick = require "wick"

local nn = wick.nn

--- With 24,000 draws, 3% is more than six standard errors of the deviation.
local function expect_draws(tensor, mean, std, bound)
  local x = tensor:detach():double() - mean
  assert(x:numel() >= 24000)
  assert(math.abs(x:mean():item()) < 0.04 * std, "wrong mean")
  assert(math.abs(x:square():mean():sqrt():item() / std - 1) < 0.03, "wrong deviation")
  local largest = x:abs():max():item()
  assert(bound and math.abs(largest / bound - 0.9995) < 0.0006 or not bound and largest > 3 * std)
end

local function expect_uniform(tensor, bound) expect_draws(tensor, 0, bound / math.sqrt(3), bound) end

describe("layers", function()
  before_each(function() wick.manual_seed(1) end)

  it("start as PyTorch's do", function()
    expect_uniform(nn.Linear(100, 240).weight, 1 / 10)
    expect_uniform(nn.Linear(4, 24000).bias, 1 / 2)
    expect_uniform(nn.Conv2d(20, 240, { 5, 2 }, { groups = 2 }).weight, 1 / 10)
    expect_uniform(nn.Conv1d(1, 24000, 4).bias, 1 / 2)
    expect_draws(nn.Embedding(240, 100).weight, 0, 1)
    expect.equal(nn.Embedding(3, 2, -1).weight[3]:totable(), { 0, 0 })
    expect.equal(nn.Linear(0, 2).bias:totable(), { 0, 0 })
    local ones, zeros = wick.ones(2), wick.zeros(2)
    expect.equal(nn.LayerNorm(2):state_dict(), { weight = ones, bias = zeros })
    local count = wick.zeros({}, { dtype = "int64" })
    local fresh = {
      weight = ones,
      bias = zeros,
      running_mean = zeros,
      running_var = ones,
      num_batches_tracked = count,
    }
    local norm = nn.BatchNorm1d(2)
    expect.equal(norm:state_dict(), fresh)
    norm(wick.randn(3, 2))
    norm:reset_parameters()
    expect.equal(norm:state_dict(), fresh)
  end)

  it("drop elements only while training", function()
    local dropout, x = nn.Dropout(0.75), wick.ones(24000)
    local y = dropout(x)
    assert(y:max():item() == 4 and math.abs(y:mean():item() - 1) < 0.07)
    expect.equal(dropout:eval()(x), x)
  end)

  it("pass an embedding's options on", function()
    local lookup = nn.Embedding(2, 2, { max_norm = 1, norm_type = 1, scale_grad_by_freq = true })
    lookup:load_state_dict { weight = wick.tensor { { 3, 1 }, { 5, 5 } } }
    lookup({ 1, 1 }):sum():backward()
    wick.testing.assert_close(lookup.weight, { { 0.75, 0.25 }, { 5, 5 } })
    expect.equal(lookup.weight.grad:totable(), { { 1, 1 }, { 0, 0 } })
  end)

  it("give pooling indices when asked", function()
    local _, indices = nn.MaxPool1d(2, { return_indices = true })(wick.tensor { { 1, 2, 4, 3 } })
    expect.equal(indices:totable(), { { 2, 3 } })
  end)

  it("do not count a batch that they refuse", function()
    local norm = nn.BatchNorm2d(2)
    expect.error(
      function() norm(wick.ones(3, 2)) end,
      "BatchNorm2d: input must be [batch, channels, h"
    )
    expect.error(function() norm(wick.ones(3, 5, 2, 2)) end, "layers_spec.lua:")
    expect.equal(norm.num_batches_tracked:item(), 0)
  end)

  it("check their arguments when they are made", function()
    for text, make in pairs {
      ["Linear: argument out_features is missing"] = function() nn.Linear(2) end,
      ["in_features must be a whole number of at least 0, got 1.5"] = function() nn.Linear(1.5, 2) end,
      ['did you mean "bias"'] = function() nn.Linear(1, 2, { bais = false }) end,
      ["bias must be true or false"] = function() nn.Linear(1, 2, 0) end,
      ["in_channels must be a multiple of groups"] = function() nn.Conv2d(3, 4, 1, { groups = 2 }) end,
      ["kernel_size must be a whole number of at least 1"] = function()
        nn.Conv2d(1, 1, { 1, 2, 3 })
      end,
      ['"same" needs a stride of 1'] = function() nn.Conv1d(1, 1, 3, 2, "same") end,
      ['padding_mode must be "zeros"'] = function() nn.Conv1d(1, 1, 3, { padding_mode = "mirror" }) end,
      ["positions start at 1"] = function() nn.Embedding(3, 2, 0) end,
      ["padding_idx must be 1 to 3, got 4"] = function() nn.Embedding(3, 2, 4) end,
      ["p must be from 0 to 1"] = function() nn.Dropout(1.5) end,
      ["Softmax: argument dim is missing"] = function() nn.Softmax() end,
      ['reduction must be "none" or'] = function() nn.MSELoss { reduction = "avg" } end,
    } do
      expect.error(make, "layers_spec.lua:", text)
    end
  end)
end)

describe("nn.init", function()
  local init, weight = nn.init, nil

  before_each(function()
    wick.manual_seed(2)
    weight = nn.Parameter(wick.zeros(200, 20, 2, 3))
  end)

  it("fills a parameter in place", function()
    assert(init.constant_(weight, 3) == weight and weight:mean():item() == 3 and weight.is_leaf)
    assert(init.ones_(weight):min():item() == 1 and init.zeros_(weight):max():item() == 0)
    expect_draws(init.uniform_(weight, 1, 3), 2, 1 / math.sqrt(3), 1)
    expect_draws(init.normal_(weight, { mean = 5, std = 2 }), 5, 2)
  end)

  it("scales by the fans #init_scaled", function()
    for _, case in ipairs { { weight, 120, 1200 }, { wick.zeros(300, 80), 80, 300 } } do
      local w, fan_in, fan_out = case[1], case[2], case[3]
      expect_uniform(init.xavier_uniform_(w, 2), 2 * math.sqrt(6 / (fan_in + fan_out)))
      expect_draws(init.xavier_normal_(w), 0, math.sqrt(2 / (fan_in + fan_out)))
      expect_uniform(init.kaiming_uniform_(w), math.sqrt(6 / fan_in))
      expect_uniform(init.kaiming_uniform_(w, math.sqrt(5)), 1 / math.sqrt(fan_in))
      local options = { mode = "fan_out", nonlinearity = "tanh" }
      expect_draws(init.kaiming_normal_(w, options), 0, 5 / 3 / math.sqrt(fan_out))
    end
  end)

  it("says what is wrong", function()
    expect.error(function() init.xavier_normal_(wick.ones(3)) end, "at least 2 dims")
    expect.error(function() init.kaiming_normal_(weight, { mode = "in" }) end, "mode must be")
    expect.error(function() init.calculate_gain "gelu" end, "nonlinearity must be")
    expect.error(function() init.zeros_(nil) end, "zeros_: argument tensor is missing")
  end)
end)
