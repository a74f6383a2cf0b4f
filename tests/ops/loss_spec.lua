local close = require("wick.testing").assert_close
local refused = require("tests.support.files").refused
local wick = require "wick"

require("tests.support.samples").describe("loss", {
  ["nn.cross_entropy"] = "#cross_entropy",
  ["nn.l1_loss"] = "#l1_loss",
  ["nn.mse_loss"] = "#mse_loss",
  ["nn.nll_loss"] = "#nll_loss",
})

local nn = wick.nn

local function same(actual, expected) close(actual, expected, { rtol = 0, atol = 0 }) end

describe("class losses", function()
  local x = wick.zeros(2, 3)

  it("take labels as Lua values", function()
    close(nn.cross_entropy(x, { 1, 3 }):item(), math.log(3), { rtol = 1e-6, atol = 0 })
    same(nn.nll_loss({ -1, -2, -3 }, 2):item(), 2)
  end)

  it("can ignore the label 0", function()
    local loss = nn.nll_loss({ { -1, -2 }, { -3, -4 } }, { 0, 2 }, { ignore_index = 0 })
    same(loss:item(), 4)
  end)

  it("refuse labels that name no class", function()
    for _, loss in ipairs { nn.nll_loss, nn.cross_entropy } do
      refused({ "target", "positions start at 1" }, loss, x, { 1, 0 })
      refused({ "the label -1", "expected 1 to 3" }, loss, x, { -1, 1 })
      refused({ "the label 4", "expected 1 to 3" }, loss, x, { 1, 4 })
      refused({ "the label -100", "ignore_index (2)" }, loss, x, { -100, 1 }, { ignore_index = 2 })
      refused({ "the label 1" }, loss, wick.zeros(2, 0), { 1, 1 })
    end
  end)

  it("refuse other bad arguments", function()
    for _, loss in ipairs { nn.nll_loss, nn.cross_entropy } do
      refused({ "target must have shape [2]", "got [3]" }, loss, x, { 1, 2, 3 })
      refused({ "integer class labels" }, loss, x, wick.tensor { 1, 2 })
      refused({ "weight must have shape [3]", "got [2]" }, loss, x, { 1, 2 }, { 1, 1 })
      refused({ "input must have shape [classes]" }, loss, wick.tensor(1), 1)
      refused({ "input must be floating-point" }, loss, x:long(), { 1, 2 })
      refused({ "reduction must be", '"avg"' }, loss, x, { 1, 2 }, { reduction = "avg" })
      local weighted = loss(x, { 1, 2 }, wick.ones({ 3 }, { requires_grad = true }))
      refused({ "weight has no gradient" }, weighted.backward, weighted)
    end
    refused({ "from 0 to 1, got 1.5" }, nn.cross_entropy, x, { 1, 2 }, { label_smoothing = 1.5 })
    refused({ "ignore_index needs class labels" }, nn.cross_entropy, x, x, { ignore_index = 1 })
  end)
end)

describe("regression losses", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  it("keep their precision over many elements and several threads", function()
    wick.set_num_threads(3)
    local count, tolerance = 2 ^ 21 + 5, { rtol = 1e-6, atol = 0 }
    local x, y = wick.full({ count }, 0.1, { requires_grad = true }), wick.zeros(count)
    close(nn.mse_loss(x, y):item(), 0.01, tolerance)
    close(nn.l1_loss(x, y):item(), 0.1, tolerance)
    local grad = wick.grad(nn.mse_loss(x, y), x)
    close({ grad:min():item(), grad:max():item() }, { 0.2 / count, 0.2 / count }, tolerance)
  end)

  it("square 16-bit floats in a wider type", function()
    local x = wick.tensor({ 300, 0 }, { dtype = "float16" })
    close(nn.mse_loss(x, x * 0), wick.tensor(45000, { dtype = "float16" }))
  end)

  it("promote a target of another dtype", function()
    local x = wick.tensor { 1, 2 }
    close(nn.mse_loss(x, wick.tensor({ 3, 2 }, { dtype = "int64" })), wick.tensor(2))
    close(nn.l1_loss(x, x:double() + 1), wick.tensor(1, { dtype = "float64" }))
  end)

  it("refuse bad arguments", function()
    local x = wick.ones(3)
    for _, loss in ipairs { nn.mse_loss, nn.l1_loss } do
      refused({ "input has shape [3, 1] and target has [3]" }, loss, x:view(3, 1), x)
      refused({ "input has shape [3] and target has [2]" }, loss, x, wick.ones(2))
      refused({ "must be floating-point" }, loss, x:long(), x:long())
      refused({ "weight must have the shape of input" }, loss, x, x, { weight = wick.ones(2) })
    end
  end)
end)
