local expect = require "tests.support.expect"
local wick = require "wick"

require("tests.support.samples").describe("bags", { ["nn.embedding_bag"] = "#embedding_bag" })

local nn, equal, close = wick.nn, expect.equal, wick.testing.assert_close

describe("embedding_bag", function()
  local rows = wick.tensor { { 1, 2 }, { 10, 20 }, { 100, 200 } }

  it("pools wide rows in many bags as a lookup and a reduction do", function()
    local weight, ids = wick.randn(50, 700), wick.randint(1, 51, { 40, 6 })
    for mode, reduce in pairs { sum = wick.sum, mean = wick.mean, max = wick.amax } do
      close(nn.embedding_bag(ids, weight, { mode = mode }), reduce(nn.embedding(ids, weight), 2))
    end
  end)

  it("leaves out what follows the closing offset", function()
    local weight = rows:clone():requires_grad_()
    local sums = nn.embedding_bag(
      { 1, 2, 3 },
      weight,
      { 1, 3 },
      { mode = "sum", include_last_offset = true }
    )
    equal(
      { sums, wick.grad(sums:sum(), weight) },
      { { { 11, 22 } }, { { 1, 1 }, { 1, 1 }, { 0, 0 } } }
    )
  end)

  it("takes no bags, bags of no ids and rows of no columns", function()
    for _, mode in ipairs { "sum", "mean", "max" } do
      for _, case in ipairs { { 0, 2, 3 }, { 2, 0, 3 }, { 2, 2, 0 } } do
        local weight = wick.ones(4, case[3], { requires_grad = true })
        local pooled = nn.embedding_bag(wick.ones(case[1], case[2]):long(), weight, { mode = mode })
        equal(pooled, wick.zeros(case[1], case[3]))
        equal(wick.grad(pooled:sum(), weight), wick.zeros(4, case[3]))
      end
    end
  end)

  it("loses nothing to cancellation or overflow, and keeps NaN and infinities", function()
    local weight = wick.tensor { { 1e8, 3e38 }, { 3, 3e38 }, { -1e8, 3e38 } }
    close(nn.embedding_bag({ { 1, 2, 3 } }, weight), { { 1, 3e38 } })
    weight = wick.tensor { { 1, -math.huge }, { 0 / 0, -math.huge }, { 2, -math.huge } }
    equal(nn.embedding_bag({ { 1, 2, 3 } }, weight, { mode = "max" }), { { 0 / 0, -math.huge } })
  end)

  it("names what does not fit", function()
    for text, call in pairs {
      ["id 4 is out of range"] = { { 1, 4 }, { 1 } },
      ["id -1 is out of range"] = { { -1 }, { 1 }, { mode = "max" } },
      ["the first offset is 0, but positions start at 1"] = { { 1, 2 }, { 0, 1 } },
      ["the first offset must be 1, got 2"] = { { 1, 2 }, { 2 } },
      ["offset 3 must be from 3 to 3, got 2"] = { { 1, 2 }, { 1, 3, 2 } },
      ["offset 2 must be from 1 to 3, got 4"] = {
        { 1, 2 },
        { 1, 4 },
        { include_last_offset = true },
      },
      ["at least one offset"] = { { 1 }, wick.zeros(0):long(), { include_last_offset = true } },
      ["needs offsets"] = { { 1, 2 } },
      ["each row of a matrix is a bag"] = { { { 1 } }, { 1 } },
      ["a vector or a matrix"] = { 1, { 1 } },
      ["offsets must be a vector"] = { { 1 }, { { 1 } } },
      ['only with mode "sum"'] = { { 1 }, { 1 }, { per_sample_weights = { 1 } } },
      ["must have shape [1]"] = { { 1 }, { 1 }, { per_sample_weights = { 1, 2 }, mode = "sum" } },
      ["padding_idx 4 is out of range"] = { { 1 }, { 1 }, { padding_idx = 4 } },
      ["sparse gradients"] = { { 1 }, { 1 }, { sparse = true } },
    } do
      expect.error(
        function() nn.embedding_bag(call[1], rows, call[2], call[3]) end,
        "embedding_bag: ",
        text
      )
    end
  end)

  it("is a layer that hands on its options #embedding_bag", function()
    local bag =
      nn.EmbeddingBag(3, 2, { mode = "sum", include_last_offset = true, padding_idx = -1 })
    equal({ bag.padding_idx, bag.weight[3] }, { 3, { 0, 0 } })
    bag:load_state_dict { weight = rows }
    local ids, offsets = wick.tensor({ 1, 3, 2, 2 }):long(), wick.tensor({ 1, 3, 3, 5 }):long()
    wick.testing.check(bag, {
      inputs = { { ids, offsets }, { ids, offsets, wick.tensor { 2, 3, 4, 5 } } },
      expected = { { { { 1, 2 }, { 0, 0 }, { 20, 40 } } }, { { { 2, 4 }, { 0, 0 }, { 90, 180 } } } },
    })
    wick.compile(bag)(ids, offsets):sum():backward()
    equal(bag.weight.grad, { { 1, 1 }, { 2, 2 }, { 0, 0 } })
    assert(tostring(nn.EmbeddingBag(3, 2, { mode = "max" })) == 'EmbeddingBag(3, 2, mode = "max")')
    expect.error(function() nn.EmbeddingBag(3, 2, { mode = "min" }) end, "EmbeddingBag: mode")
  end)
end)
