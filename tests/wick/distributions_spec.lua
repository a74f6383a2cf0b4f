local expect = require "tests.support.expect"
local statistics = require "tests.support.statistics"
local testing = require "wick.testing"
local wick = require "wick"

require("tests.support.samples").describe("distributions", {
  categorical = "#distribution_categorical",
  diagonal = "#distribution_mvn_diag",
  uniform_and_normal = "#distribution_uniform_normal",
})

local D, equal, raises = wick.distributions, expect.equal, expect.error

describe("samples", function()
  before_each(function() wick.manual_seed(1) end)

  it("of real numbers follow their law, with gradients #distribution_uniform_normal", function()
    local first, second = wick.tensor { { -1 }, { 0.5 } }, wick.tensor { 1, 2, 7 }
    for _, name in ipairs { "Uniform", "Normal", "Laplace" } do
      local law = D[name](first:clone():requires_grad_(), second)
      local drawn = law:sample { 4000 }
      equal({ drawn.shape, drawn.requires_grad }, { { 4000, 2, 3 }, false })
      statistics.assert_uniform(law:cdf(drawn))
      local function draw(a, b) return D[name](a, b):rsample { 2 } end
      testing.check(draw, { inputs = { { first, second }, { second, second + 1 } }, grad = 1 })
    end
    local waits = D.Exponential(second)
    statistics.assert_uniform(waits:cdf(waits:sample { 5000 }))
  end)

  it("of categories are positions with the right chances #distribution_categorical", function()
    local chances = wick.tensor({ { 0.1, 0.2, 0.7 }, { 0.5, 0.25, 0.25 } }, { dtype = "float64" })
    local law = D.Categorical { logits = chances:log() + 5 }
    local drawn = law:sample { 100, 100 }
    equal(
      { drawn.shape, drawn.dtype, law:sample({ 0 }).shape },
      { { 100, 100, 2 }, "int64", { 0, 2 } }
    )
    for row = 1, 2 do
      statistics.assert_chances(drawn:select(3, row) - 1, chances[row])
    end
    equal({ law.mode, D.Categorical({ 0, 1 }):sample() }, { { 3, 1 }, wick.tensor(2):long() })
    local program = wick.static.trace(
      function(logits) return D.Categorical({ logits = logits }):sample() end,
      { wick.spec("logits", { "n", 3 }) }
    )
    equal(program(wick.eye(3):log()), { 1, 2, 3 })
    statistics.assert_mean(D.Bernoulli(0.3):sample { 10000 }, 0.3, 0.21)
  end)

  it("of vectors have the right covariance", function()
    local law = D.MultivariateNormal({ 1, -2 }, { { 4, 3 }, { 3, 9 } })
    local y = law:sample { 20000 }
    statistics.assert_uniform(statistics.normal_tail((y:select(2, 1) - 1) / 2))
    statistics.assert_mean((y - law.loc):prod(2), 3, 45)
    -- In two dims, the density's ratio to its peak is uniform.
    statistics.assert_uniform((law:log_prob(y) - law:log_prob(law.loc)):exp())
    local boxes = D.Independent(D.Uniform(wick.zeros(2, 3), 1), 1)
    equal(
      { boxes.batch_shape, boxes.event_shape, boxes:sample({ 4 }).shape },
      { { 2 }, { 3 }, { 4, 2, 3 } }
    )
  end)
end)

describe("a distribution", function()
  it("has finite gradients beside masked logits", function()
    local logits = wick.tensor({ 0, -math.huge, 0 }, { requires_grad = true })
    local law = D.Categorical { logits = logits }
    local loss = law:entropy() + law:log_prob(1) + D.kl_divergence(law, D.Categorical { 1, 1, 1 })
    testing.assert_close(wick.grad(loss, logits), wick.tensor { 0.5, 0, -0.5 })
  end)

  it("checks parameters and values, also in programs", function()
    raises(function() D.Normal(0, { 1, 0 }) end, "Normal: scale must be positive")
    raises(function() D.Uniform(1, 1) end, "low must be below high")
    raises(function() D.Uniform(0, 1):log_prob(2) end, "value must be from low to high")
    raises(function() D.Categorical({ 1, 1 }):log_prob(0) end, "positions start at 1")
    raises(function() D.Categorical { -1, -1 } end, "not negative")
    raises(function() D.Categorical() end, "either probs or logits")
    raises(function() D.Categorical({ 1 }):rsample() end, "Categorical: it has no rsample")
    raises(function() D.Normal(0, 1):sample(3) end, "sample_shape must be a list")
    raises(function() D.Normal(0, 1).sample() end, "with a colon")
    raises(function() D.MultivariateNormal({ 0, 0 }, wick.eye(3)) end, "must be square")
    raises(function() D.MultivariateNormal({ 0, 0 }, { { 2, 1 }, { 0, 2 } }) end, "symmetric")
    raises(function() D.kl_divergence(D.Normal(0, 1), D.Bernoulli(1)) end, "Normal and Bernoulli")
    local entropy = wick.compile(function(scale) return D.Normal(0, scale):entropy() end)
    entropy(wick.tensor(1))
    raises(function() entropy(wick.tensor(-1)) end, "Normal: scale must be positive")
    assert(D.Normal(0, -1, { validate_args = false }):entropy():isnan():item())
  end)

  it("can be extended, with divergences of its own", function()
    local Unit = D.Normal:extend "Unit"
    function Unit:init(loc) D.Normal.init(self, loc, 1) end
    equal(D.kl_divergence(Unit { 2 }, Unit(0)), { 2 })
    D.register_kl(Unit, D.Distribution, function(p) return p.loc end)
    equal(D.kl_divergence(Unit { 5 }, D.Bernoulli(1)), { 5 })
    equal(tostring(Unit { 1, 2 }), "Unit(batch_shape = {2})")
  end)
end)
