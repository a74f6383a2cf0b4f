local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

require("tests.support.samples").describe("metrics", {
  Accuracy = "#metric_accuracy",
  Precision = "#metric_precision_recall",
  Recall = "#metric_precision_recall",
  F1 = "#metric_precision_recall",
  MCC = "#metric_mcc",
  AUC = "#metric_auc",
  NLL = "#metric_likelihood",
  Perplexity = "#metric_likelihood",
  Pearson = "#metric_pearson",
  MeanIoU = "#metric_mean_iou",
  Mean = "#metric_base",
})

local metrics, close = wick.metrics, testing.assert_close

local function int64(values) return wick.tensor(values, { dtype = "int64" }) end

describe("metrics", function()
  local preds = wick.tensor { { 0.3, 0.7 }, { 0, 1 }, { 0.6, 0.4 } }
  local labels = int64 { 1, 2, 2 }

  it("are made from names and configs, combined, given lists and reset #metric_base", function()
    local all = metrics.create { "acc", { metric = "Accuracy", top_k = 2, name = "top2" } }
    all:add(metrics.Composite { metrics.create("mean_iou", { average = "micro" }), metrics.F1() })
    all:update(preds, labels)
    local scores = all:compute()
    close({ scores.accuracy:item(), scores.top2:item() }, { 1 / 3, 1 })
    close({ scores.meaniou:item(), scores.f1:item() }, { 1 / 5, 1 / 2 })
    close(all({ preds, preds }, { labels, int64 { 2, 2, 1 } }).accuracy:item(), 4 / 6)
    close(all:compute().accuracy:item(), 5 / 9)
    all:reset()
    assert(all:compute().accuracy:isnan():item() and metrics.create(all) == all)
  end)

  it("average a loss without holding its history #metric_base", function()
    local mean = metrics.create "loss"
    mean:update(wick.tensor({ 1, 3 }, { requires_grad = true }))
    mean:update(5, 2)
    mean:update { wick.tensor(7), wick.tensor(9) }
    close(mean:compute():item(), 5)
    assert(not mean:compute().requires_grad)
  end)

  it("gather across the runs of a program with a free batch #metric_accuracy", function()
    local all = metrics.create { "acc", "f1", "mcc", "auc", "nll", "mean_iou" }
    local specs = { wick.spec("preds", { "n", 2 }), wick.spec("labels", { "n" }, "int64") }
    local program = wick.static.trace(function(x, y) return all(x, y).accuracy end, specs)
    close(program(preds, labels):item(), 1 / 3)
    close(program(preds:narrow(1, 2, 1), labels:narrow(1, 2, 1)):item(), 1)
    close(all:compute().accuracy:item(), 2 / 4)
    all:reset()
    program(preds, labels)
    close(all:compute().f1:item(), 1 / 2)
    expect.error(function() program(preds, labels - 1) end, "positions start at 1")
  end)

  it("slide a window over the batches #metric_auc", function()
    local auc, scores = metrics.AUC { window = 2 }, wick.tensor { 0.25, 0.75 }
    local update = wick.compile(function(truth) auc:update(scores, truth) end)
    for i, expected in ipairs { 1, 0.5, 0 } do
      update(wick.tensor { i > 1, i == 1 })
      close(auc:compute():item(), expected)
    end
  end)

  it("pass over ignored targets and empty batches", function()
    for _, name in ipairs { "acc", "precision", "mcc", "auc", "perplexity", "mean_iou" } do
      local metric = metrics.create(name)
      local expected = metric(preds, labels)
      metric:update(wick.full({ 1, 2 }, 0 / 0), int64 { -100 })
      metric:update(wick.zeros(0, 2), int64 {})
      expect.equal(metric:compute(), expected)
    end
  end)

  it("correlate beside a large offset #metric_pearson", function()
    local pearson, x = metrics.Pearson(), wick.arange(4):double() + 1e12
    pearson:update(x, -x)
    pearson:update(wick.zeros(0), wick.zeros(0))
    pearson:update(x, x - 2e12 - 3)
    close(pearson:compute():item(), 0, { atol = 1e-12, rtol = 0 })
  end)

  it("can be extended", function()
    local Error = metrics.Metric:extend "Error"
    function Error:init()
      self:add_sum "sum"
      self:add_sum "count"
    end
    function Error.measure(_, x, y) return { sum = (x - y):abs():sum(), count = x:numel() } end
    function Error.score(_, sums) return sums.sum / sums.count end
    close(metrics.Composite { Error() }(labels, labels * 4).error:item(), 5)
  end)

  it("survive failed allocations", function()
    expect.survives_failures(function() metrics.F1()(preds, labels) end)
  end)

  it("refuse bad input and stay as they were", function()
    local accuracy = metrics.Accuracy()
    for text, call in pairs {
      ["Accuracy: bincount: "] = function() accuracy({ preds, preds }, { labels, labels - 1 }) end,
      ["Accuracy: target must be integer"] = function() accuracy(preds, labels:float()) end,
      ["as many as the predictions, 3"] = function() accuracy(preds, int64 { 1 }) end,
      ["argument 2 must be a list of 1"] = function() accuracy({ preds }, labels) end,
      ["with a colon"] = function() accuracy.update(preds, labels) end,
      ["top_k must be a whole number"] = function() metrics.Accuracy(0) end,
      ["average must be one of"] = function() metrics.F1(3, "mean") end,
      ["more than two classes"] = function() metrics.Recall(3) end,
      ["num_classes = 3"] = function() metrics.MCC(3)(preds, labels) end,
      ["preds must be from 0 to 1"] = function() metrics.AUC()(preds * 2, labels) end,
      ["AUC: one_hot: "] = function() metrics.AUC()(preds, labels + 1) end,
      ["NLL: nll_loss: "] = function() metrics.NLL()(preds, -labels) end,
      ["metric must be one of accuracy, auc"] = function() metrics.create "bleu" end,
      ['two members are called "f1"'] = function() metrics.create { "f1", "f1" } end,
      ["keep it apart"] = function() metrics.create { "f1", "mean" } end,
    } do
      expect.error(call, text)
    end
    expect.equal(accuracy.sums.total:item(), 0)
  end)
end)
