local expect = require "tests.support.expect"
local wick = require "wick"

local unpack = table.unpack or unpack

local nn, ones = wick.nn, wick.ones

require("tests.support.samples").describe("conv_paddle", {
  ["nn.spatial_pyramid_pool"] = "#spatial_pyramid_pool",
  ["nn.fsp_matrix"] = "#fsp_matrix",
  ["nn.circular_conv"] = "#circular_conv",
  ["nn.tree_conv"] = "#tree_conv",
})

describe("tree_conv", function()
  it("refuses edges that are no tree", function()
    for text, edges in pairs {
      ["positions start at 1"] = { { 0, 1 } },
      ["edges must join nodes from 1 to 3, got 1 and 4"] = { { 1, 4 } },
      ["got -1 and 2"] = { { -1, 2 } },
      ["edges give node 3 more than one parent"] = { { 1, 3 }, { 2, 3 } },
      ["edges form a cycle through node 2"] = { { 2, 3 }, { 3, 2 } },
      ["edges form a cycle through node 1"] = { { 1, 1 } },
      ["edges must be [batch, edges, 2]"] = { { 1, 2, 3 } },
    } do
      expect.error(
        function() nn.tree_conv(ones(1, 3, 2), { edges }, ones(2, 3, 1, 1)) end,
        "tree_conv: ",
        text
      )
    end
  end)

  it("stops at the leaves, whatever max_depth says", function()
    local y = nn.tree_conv(ones(1, 2, 1), { { { 1, 2 } } }, ones(1, 3, 1, 1), 2 ^ 59)
    expect.equal(y:flatten():totable(), { 2, 1 })
  end)
end)

describe("pooled and paired features", function()
  it("say what is wrong", function()
    local x = ones(2, 3, 4, 4)
    for text, call in pairs {
      ["pyramid_height must be from 1 to 16, got 0"] = { nn.spatial_pyramid_pool, x, 0 },
      ["other must be float32 [2, 1, 4, 4], got"] = { nn.fsp_matrix, x, ones(2, 1, 2, 8) },
      ["must be of odd length"] = { nn.circular_conv, ones(2, 4), ones(2, 2) },
      ["no longer than those of input"] = { nn.circular_conv, ones(2, 4), ones(2, 5) },
      ["weight must be float32 [2, 3]"] = { nn.circular_conv, ones(2, 4), ones(1, 3) },
      ["weight must be float32 [2, 3, 1, 1]"] = {
        nn.tree_conv,
        ones(1, 2, 2),
        { { { 1, 2 } } },
        ones(2, 2, 1, 1),
      },
    } do
      expect.error(function() call[1](unpack(call, 2)) end, text)
    end
  end)

  it("keep a half-precision mean whose sum would overflow", function()
    local x = wick.full({ 1, 8, 8 }, 128, { dtype = "float16" })
    expect.equal(nn.fsp_matrix(x, x):item(), 16384)
  end)
end)
