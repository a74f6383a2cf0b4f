local expect = require "tests.support.expect"
local refused = require("tests.support.files").refused
local testing = require "wick.testing"
local wick = require "wick"

local tags = {}
for tag, names in pairs {
  bce_with_logits = "nn.binary_cross_entropy_with_logits BCEWithLogitsLoss nn.soft_margin_loss",
  binary_cross_entropy = "nn.binary_cross_entropy BCELoss",
  center_loss = "nn.center_loss moving_centers",
  cosine_embedding_loss = "nn.cosine_embedding_loss",
  cosine_similarity = "nn.cosine_similarity",
  cross_entropy = "nn.cross_entropy CrossEntropyLoss",
  hinge_loss = "nn.hinge_loss",
  huber_loss = "nn.huber_loss nn.smooth_l1_loss rows_of_smooth_l1 HuberLoss SmoothL1Loss",
  kl_div = "nn.kl_div KLDivLoss",
  l1_loss = "nn.l1_loss L1Loss",
  label_smooth = "nn.label_smooth",
  margin_cross_entropy = "nn.margin_cross_entropy",
  margin_ranking_loss = "nn.margin_ranking_loss",
  modified_huber_loss = "nn.modified_huber_loss",
  mse_loss = "nn.mse_loss MSELoss",
  nll_loss = "nn.nll_loss NLLLoss",
  npair_loss = "nn.npair_loss",
  pairwise_distance = "nn.pairwise_distance",
  poisson_nll_loss = "nn.poisson_nll_loss",
  triplet_loss = "nn.triplet_margin_loss",
} do
  for name in names:gmatch "%S+" do
    tags[name] = "#" .. tag
  end
end
require("tests.support.samples").describe("more_losses", tags)

local unpack = table.unpack or unpack
local nn, close, equal = wick.nn, testing.assert_close, expect.equal
local NAN, INF = 0 / 0, math.huge

local function value_and_gradient(fn, x)
  local leaf = wick.tensor(x):requires_grad_()
  local loss = fn(leaf)
  return { loss:detach(), wick.grad(loss:sum(), leaf) }
end

describe("loss layers", function()
  local scores = wick.tensor { { 0.25, 0.75 }, { 0.5, 0.125 }, { 0.875, 0.625 } }
  local other, third = scores:flip(1), scores:flip(2)
  local labels, signs = wick.tensor({ 1, 2, 2 }, { dtype = "int64" }), wick.tensor { -1, 1, 1 }
  local sides = (scores - other - 0.1):sign()
  -- The function, and what follows the scores.
  local CASES = {
    BCELoss = { "binary_cross_entropy", other },
    BCEWithLogitsLoss = { "binary_cross_entropy_with_logits", other },
    CosineEmbeddingLoss = { "cosine_embedding_loss", other, signs },
    CrossEntropyLoss = { "cross_entropy", labels },
    GaussianNLLLoss = { "gaussian_nll_loss", other, third },
    HingeEmbeddingLoss = { "hinge_embedding_loss", sides },
    HingeLoss = { "hinge_loss", sides },
    HuberLoss = { "huber_loss", other },
    KLDivLoss = { "kl_div", other },
    L1Loss = { "l1_loss", other },
    MSELoss = { "mse_loss", other },
    MarginCrossEntropyLoss = { "margin_cross_entropy", labels },
    MarginRankingLoss = { "margin_ranking_loss", other, -sides },
    ModifiedHuberLoss = { "modified_huber_loss", sides },
    MultiLabelSoftMarginLoss = { "multilabel_soft_margin_loss", other },
    MultiMarginLoss = { "multi_margin_loss", labels },
    NLLLoss = { "nll_loss", labels },
    PoissonNLLLoss = { "poisson_nll_loss", other },
    SmoothL1Loss = { "smooth_l1_loss", other },
    SoftMarginLoss = { "soft_margin_loss", sides },
    TripletMarginLoss = { "triplet_margin_loss", other, third },
  }

  it("have their functions' defaults", function()
    for class, case in pairs(CASES) do
      equal(nn[class]()(scores, unpack(case, 2)), nn[case[1]](scores, unpack(case, 2)))
      assert(tostring(nn[class]()) == class .. "()")
    end
    equal(nn.NPairLoss()(scores, other, labels), nn.npair_loss(scores, other, labels))
    equal(nn.CosineSimilarity()(scores, other), nn.cosine_similarity(scores, other))
    equal(nn.PairwiseDistance()(scores, other), nn.pairwise_distance(scores, other))
  end)

  it("weigh samples, and learn nothing from one of no weight, even NaN #loss_weighting", function()
    local weights, spoilt = wick.tensor { 2, 0, 0.5 }, scores:clone()
    spoilt[2] = NAN
    for class, case in pairs(CASES) do
      local each, mean = nn[class] { reduction = "none" }, nn[class] { loss_weight = 3 }
      local rest = { unpack(case, 2) }
      local expected = value_and_gradient(
        function(x) return (each(x, unpack(case, 2)):movedim(1, -1) * weights):mean() * 3 end,
        scores
      )
      rest[#rest + 1] = weights
      local function weighted(x) return mean(x, unpack(rest)) end
      close(value_and_gradient(weighted, spoilt), expected)
      close(value_and_gradient(wick.compile(weighted), spoilt), expected)
    end
  end)

  it("keep their weights as buffers", function()
    local loss = nn.BCEWithLogitsLoss({ 1, 2 }, { pos_weight = { 3, 4 } })
    equal(loss:state_dict(), { weight = wick.tensor { 1, 2 }, pos_weight = wick.tensor { 3, 4 } })
  end)

  it(
    "move centres only while training, and not toward samples of no weight #center_loss",
    function()
      local x, weights = wick.tensor { { 4, 8 }, { NAN, 1 }, { 2, 2 } }, wick.tensor { 1, 0, 1 }
      for _, wrap in ipairs { wick.compile, function(layer) return layer end } do
        local layer = nn.CenterLoss(3, 2, { reduction = "none" })
        local step = wrap(layer)
        equal(step(x, labels, weights), { 40, 0, 4 })
        equal(layer.centers, { { 1, 2 }, { 0.5, 0.5 }, { 0, 0 } })
        layer:eval()
        equal(step(x, labels, weights), { 22.5, 0, 2.25 })
        equal(layer.centers[1], { 1, 2 })
      end
    end
  )
end)

describe("losses", function()
  it("owe nothing for an impossible outcome that did not happen", function()
    local log_p, certain = { { 0, -INF } }, wick.tensor { { 1, 0 } }
    for _, loss in ipairs { nn.kl_div, nn.cross_entropy, nn.nll_loss } do
      equal(loss(log_p, certain), 0)
    end
    equal(nn.kl_div(log_p, log_p, { log_target = true }), 0)
    equal(nn.poisson_nll_loss({ -INF }, { 0 }), 0)
    equal(nn.binary_cross_entropy_with_logits({ INF, -INF }, { 1, 0 }), 0)
    for _, target in ipairs { certain, { 1 } } do
      local function loss(p) return nn.nll_loss(p, target, { from_probabilities = true }) end
      equal(value_and_gradient(loss, certain), { 0, { { -1, 0 } } })
    end
  end)

  it("keep small logistic losses, and finite gradients at the ends", function()
    local loss = nn.binary_cross_entropy_with_logits({ 50 }, { 1 })
    close(loss:item(), math.exp(-50), { rtol = 1e-6, atol = 0 })
    local function bce(p) return nn.binary_cross_entropy(p, { 1, 1 }, { reduction = "sum" }) end
    close(value_and_gradient(bce, { 0, 1 }), { 100, { -1e12, 0 } })
    local function arcface(x) return nn.margin_cross_entropy(x, { 1, 2 }) end
    assert(value_and_gradient(arcface, { { 1, 0 }, { 0, -1.001 } })[2]:isfinite():all():item())
    local function gap(x) return nn.pairwise_distance(x, { 1, 2 }, { eps = 0 }) end
    equal(value_and_gradient(gap, { 1, 2 }), { 0, { 0, 0 } })
  end)

  it("do not overflow on the way", function()
    close(nn.cosine_similarity({ { 3e30, 4e30 } }, { { 4e30, 3e30 } }), { 0.96 })
    local x = wick.full({ 4096 }, 300, { dtype = "float16" })
    equal(nn.huber_loss(x, x * 0, { delta = 400 }), wick.tensor(45000, { dtype = "float16" }))
    equal(nn.pairwise_distance(x, x * 0), wick.tensor(19200, { dtype = "float16" }))
  end)

  it("pass NaN on", function()
    local NAMES = "binary_cross_entropy binary_cross_entropy_with_logits hinge_loss huber_loss kl_div "
      .. "hinge_embedding_loss modified_huber_loss poisson_nll_loss smooth_l1_loss soft_margin_loss"
    for name in NAMES:gmatch "%S+" do
      equal({ nn[name]({ NAN }, { 0 }), nn[name]({ NAN }, { 1 }) }, { NAN, NAN })
    end
  end)

  it("refuse bad arguments", function()
    local x, pair = wick.full({ 2, 3 }, 0.5), { 1, 2 }
    refused({ "must be probabilities, from 0 to 1" }, nn.binary_cross_entropy, x * 3, x)
    refused({ "must be probabilities, from 0 to 1" }, nn.binary_cross_entropy, x, -x)
    refused(
      { "weight must broadcast to [2, 3], got shape [2]" },
      nn.binary_cross_entropy,
      x,
      x,
      pair
    )
    refused(
      { "has shape [2, 1] and target has [2]" },
      nn.binary_cross_entropy_with_logits,
      x:narrow(2, 1, 1),
      pair
    )
    refused({ "gaussian_nll_loss: var must not be negative" }, nn.gaussian_nll_loss, x, x, -x)
    refused({ "delta must be positive" }, nn.huber_loss, x, x, { delta = 0 })
    refused({ "beta must not be negative" }, nn.smooth_l1_loss, x, x, { beta = -1 })
    refused(
      { "sample_weight must line up with the first dims of [2, 3]" },
      nn.kl_div,
      x,
      x,
      { sample_weight = x[1] }
    )
    refused(
      { "sample_weight must line up with the first dims of [2]" },
      nn.cross_entropy,
      x,
      pair,
      { sample_weight = x }
    )
    refused({ "dim 3 is out of range" }, nn.cross_entropy, x, pair, { dim = 3 })
    refused({ "p must be 1 or 2" }, nn.multi_margin_loss, x, pair, 3)
    refused({ "target must have shape [2]" }, nn.cosine_embedding_loss, x, x, x[1])
    refused({ "labels must have shape [2]" }, nn.npair_loss, x, x, { 1 })
    refused({ "centers must be floats of shape" }, nn.center_loss, x, pair, x:t())
    refused({ "squared goes only with p = 2" }, nn.pairwise_distance, x, x, 1, { squared = true })
    refused({ "epsilon must be from 0 to 1" }, nn.label_smooth, x, { epsilon = 2 })
    for _, label in ipairs { 0, -1, 4 } do
      refused({ "margin_cross_entropy: " }, nn.margin_cross_entropy, x, { 1, label })
      refused({ "multi_margin_loss: " }, nn.multi_margin_loss, x, { 1, label })
      refused({ "hinge_loss: " }, nn.hinge_loss, x, { 1, label }, { one_vs_rest = true })
      refused({ "center_loss: " }, nn.center_loss, x, { 1, label }, x)
    end
  end)
end)
