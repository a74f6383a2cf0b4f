local core = require "wick.core"
local wick = require "wick"

require("tests.support.samples").describe(
  "assemble",
  { flip = "#flip", stack = "#stack", unbind = "#unbind" }
)

local function fails(message, fn, ...)
  local ok, problem = pcall(fn, ...)
  assert.is_false(ok)
  assert.matches(message, problem, 1, true)
end

describe("joining and splitting", function()
  it("keeps channels last", function()
    local x = wick.arange(24):reshape(1, 2, 3, 4)
    local last = x:to { memory_format = "channels_last" }
    local joined = wick.cat({ last, last }, 2)
    assert.is_true(joined:is_contiguous { memory_format = "channels_last" })
    assert.is_true(joined:equal(x:tile(2, 1, 1)))
  end)

  it("gives views of the pieces, and copies otherwise", function()
    local x = wick.zeros(4)
    x:chunk(2)[2]:fill_(1)
    x:unbind()[1]:fill_(2)
    for _, copy in ipairs { wick.cat { x }, x:tile(1), x:flip {}, core.nn.pad(x, { 0, 0 }) } do
      copy:fill_(9)
    end
    assert.same({ 2, 0, 1, 1 }, x:totable())
  end)

  it("names what does not fit", function()
    local x = wick.zeros(2, 3)
    fails("tensors must not be empty", wick.cat, {})
    fails("tensors must not be empty", wick.stack, {})
    fails("only in dim 1, but tensor 1 is [2, 3] and tensor 2 is [3, 2]", wick.cat, { x, x:t() })
    fails("use stack", wick.cat, { x:sum() })
    fails("the shapes must be equal", wick.stack, { x, x:t() })
    fails("the sizes add up to 1, but the dim has 2", wick.split, x, { 1 })
    fails("size 1 is negative", wick.split, x, { -1, 3 })
    fails("split_size must be positive", wick.split, x, 0)
    fails("chunks must be positive", wick.chunk, x, 0)
    fails("the limit is", wick.unbind, wick.zeros(2 ^ 40, 0))
    fails("no dim to cut", wick.unbind, x:sum())
  end)
end)

describe("rearranging and padding", function()
  it("names what does not fit", function()
    local x, pad = wick.zeros(2, 3), core.nn.pad
    fails("dim 2 is given twice", wick.flip, x, { 2, -1 })
    fails("must not be negative", wick.tile, x, -1)
    fails("too many elements", wick.tile, x, 2 ^ 59)
    fails("source has 2 dims but destination has 1", wick.movedim, x, { 1, 2 }, 1)
    fails("at least 2 dims", wick.tril, x[1])
    fails("two numbers for each", pad, x, { 1 })
    fails("two numbers for each", pad, x, { 1, 1, 1, 1, 1, 1 })
    fails("crops more than the 3 positions of dim 2", pad, x, { -2, -2 })
    fails('"reflect" can add at most 2', pad, x, { 3, 0 }, "reflect")
    fails('"circular" can add at most 3', pad, x, { 0, 4 }, "circular")
    fails('"replicate" can add at most 0', pad, wick.zeros(2, 0), { 0, 1 }, "replicate")
    fails('value goes only with mode "constant"', pad, x, { 1, 1 }, "reflect", 2)
  end)
end)
