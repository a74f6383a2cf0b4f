local expect = require "tests.support.expect"
local wick = require "wick"

local unpack = table.unpack or unpack

require("tests.support.samples").describe("assemble", {
  cat = "#cat",
  chunk = "#split_chunk",
  flip = "#flip",
  ["nn.pad"] = "#pad",
  split = "#split_chunk",
  stack = "#stack",
  tile = "#tile",
  tril = "#tril_triu",
  triu = "#tril_triu",
  unbind = "#unbind",
})

describe("joining and splitting", function()
  it("keeps channels last", function()
    local x = wick.arange(24):reshape(1, 2, 3, 4)
    local last = x:to { memory_format = "channels_last" }
    local joined = wick.cat({ last, last }, 2)
    assert(joined:is_contiguous { memory_format = "channels_last" })
    assert(joined:equal(x:tile(2, 1, 1)))
  end)

  it("gives views of the pieces, and copies otherwise", function()
    local x = wick.zeros(4)
    x:chunk(2)[2]:fill_(1)
    x:unbind()[1]:fill_(2)
    for _, copy in ipairs { wick.cat { x }, x:tile(1), x:flip {}, wick.nn.pad(x, { 0, 0 }) } do
      copy:fill_(9)
    end
    expect.equal(x:totable(), { 2, 0, 1, 1 })
  end)

  it("joins the gradients of any number of pieces at once", function()
    for _, cut in ipairs {
      wick.unbind,
      function(x) return x:split(1) end,
      function(x) return x:chunk(#x) end,
    } do
      local x = wick.ones(200, 2, { requires_grad = true })
      local total = wick.stack(cut(x)):sum()
      local before = wick.memory_stats().allocations
      total:backward()
      assert(wick.memory_stats().allocations - before < 10)
      expect.equal(x.grad, wick.ones(200, 2))
    end
  end)

  it("differentiates pieces that are unused, wanted themselves, or written to", function()
    local function some(x)
      local rows = x:unbind()
      return rows[3] * rows[3] * rows[6]
    end
    local function written(x)
      local whole = x * x
      local front, back = unpack(whole:chunk(2))
      local early = back * 2
      front:mul_(3)
      whole:add_(x)
      return early, front:sin(), back:sin()
    end
    for _, fn in ipairs { some, written } do
      wick.testing.check(fn, { inputs = { { wick.randn(7, 2) } }, grad = 2 })
    end
    local pieces = wick.ones(2, { requires_grad = true }):unbind()
    expect.equal(wick.grad(pieces[1] * 2 + pieces[2] * 3, pieces), { 2, 3 })
  end)

  it("names what does not fit", function()
    local x = wick.zeros(2, 3)
    expect.error(function() wick.tensor_split(x, 0) end, "sections must be positive")
    expect.error(function() wick.cat({}) end, "tensors must not be empty")
    expect.error(function() wick.stack({}) end, "tensors must not be empty")
    expect.error(
      function() wick.cat({ x, x:t() }) end,
      "only in dim 1, but tensor 1 is [2, 3] and tensor 2 is [3, 2]"
    )
    expect.error(function() wick.cat({ x:sum() }) end, "use stack")
    expect.error(function() wick.stack({ x, x:t() }) end, "the shapes must be equal")
    expect.error(function() wick.split(x, { 1 }) end, "the sizes add up to 1, but the dim has 2")
    expect.error(function() wick.split(x, { -1, -1 }) end, "size 2 is negative")
    expect.error(function() wick.split(x, { -1, 3 }) end, "the sizes add up to 3")
    expect.error(function() wick.split(x, 2, { squeeze = true }) end, "must be 1, got 2")
    expect.error(function() wick.split(x, 0) end, "split_size must be positive")
    expect.error(function() wick.chunk(x, 0) end, "chunks must be positive")
    expect.error(function() wick.unbind(wick.zeros(2 ^ 40, 0)) end, "the limit is")
    expect.error(function() wick.unbind(x:sum()) end, "no dim to cut")
  end)
end)

describe("rearranging and padding", function()
  it("names what does not fit", function()
    local x, pad = wick.zeros(2, 3), wick.nn.pad
    expect.error(function() wick.flip(x, { 2, -1 }) end, "dim 2 is given twice")
    expect.error(function() wick.tile(x, -1) end, "must not be negative")
    expect.error(function() wick.tile(x, 2 ^ 59) end, "too many elements")
    expect.error(
      function() wick.movedim(x, { 1, 2 }, 1) end,
      "source has 2 dims but destination has 1"
    )
    expect.error(function() wick.tril(x[1]) end, "at least 2 dims")
    expect.error(function() pad(x, { 1 }) end, "two numbers for each")
    expect.error(function() pad(x, { 1, 1, 1, 1, 1, 1 }) end, "two numbers for each")
    expect.error(function() pad(x, { -2, -2 }) end, "crops more than the 3 positions of dim 2")
    expect.error(function() pad(x, { 3, 0 }, "reflect") end, '"reflect" can add at most 2')
    expect.error(function() pad(x, { 0, 4 }, "circular") end, '"circular" can add at most 3')
    expect.error(
      function() pad(wick.zeros(2, 0), { 0, 1 }, "replicate") end,
      '"replicate" can add at most 0'
    )
    expect.error(
      function() pad(x, { 1, 1 }, "reflect", 2) end,
      'value goes only with mode "constant"'
    )
  end)
end)
