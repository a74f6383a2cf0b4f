local expect = require "tests.support.expect"
local wick = require "wick"

require("tests.support.samples").describe("windows", {
  broadcast_to = "#expand",
  crop = "#crop",
  crop_as = "#crop",
  expand = "#expand",
  meshgrid = "#meshgrid",
  movedim = "#permute",
  ["nn.pad"] = "#pad",
  ["nn.pad_as"] = "#pad",
  permute = "#permute",
  reshape = "#reshape",
  split = "#split_chunk",
})

describe("windows and grids", function()
  it("are views", function()
    local x = wick.zeros(4)
    local views = { x:unfold(1, 2, 2), x:crop { 1 }, x:unflatten(1, { 2, 2 }), wick.meshgrid(x)[1] }
    for i, view in ipairs(views) do
      view:fill_(i)
      expect.equal(x:get(1), i)
    end
    expect.error(function() x:unfold(1, 2, 1):fill_(1) end, "share memory")
  end)

  it("name what does not fit", function()
    local x = wick.zeros(2, 3)
    expect.error(function() x:unfold(2, 4, 1) end, "a window of size 4 does not fit in dim 2")
    expect.error(function() x:unfold(2, 1, 0) end, "step must be positive")
    expect.error(function() x:crop { 1 } end, "shape must have 2 numbers, got 1")
    expect.error(function() x:crop({ 2, 2 }, { 0, 2 }) end, "do not fit in dim 2")
    expect.error(function() x:crop { offsets = { -1, 0 } } end, "an offset of -1")
    expect.error(function() x:unflatten(2, { 2, 2 }) end, "cannot reshape [3] to [2, 2]")
    expect.error(function() wick.meshgrid(x[1], x) end, "tensor 2 must be a vector")
    expect.error(function() wick.meshgrid(x[1], nil, x[1]) end, "argument 2 must be a tensor")
    expect.error(function() wick.broadcast_tensors(x, x:t()) end, "cannot broadcast tensor 2")
    expect.error(function() wick.nn.pad_as(x, x:t()) end, "cannot pad [2, 3] to [3, 2]")
    expect.error(function() wick.cat({ x }, wick.tensor(1)) end, "dim must be an integer")
    expect.error(function() x:select_scatter(x, 1, 1) end, "src must have shape [3]")
  end)
end)

describe("from_pretrained", function()
  it("keeps the rows as they are, frozen unless asked #embedding", function()
    local rows = wick.arange(6):reshape(3, 2):float()
    assert(not wick.nn.EmbeddingBag.from_pretrained(rows).weight.requires_grad)
    local layer = wick.nn.Embedding.from_pretrained(rows, false, { padding_idx = -1 })
    expect.equal(tostring(layer), "Embedding(3, 2, padding_idx = 3)")
    local found = layer(wick.tensor({ 3, 1, 1 }, { dtype = "int32" }))
    expect.equal(found:totable(), { { 4, 5 }, { 0, 1 }, { 0, 1 } })
    found:sum():backward()
    expect.equal(layer:parameters()[1].grad:totable(), { { 2, 2 }, { 0, 0 }, { 0, 0 } })
    expect.error(function() wick.nn.Embedding.from_pretrained(rows[1]) end, "must be a matrix")
  end)
end)
