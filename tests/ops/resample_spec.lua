local expect = require "tests.support.expect"
local wick = require "wick"

local nn = wick.nn

require("tests.support.samples").describe("resample", {
  Unfold = "#unfold",
  Upsample = "#interpolate_nearest",
  channel_shuffle = "#channel_shuffle",
  cubic = "#interpolate_bicubic",
  linear = "#interpolate_linear",
  nearest = "#interpolate_nearest",
  ["nn.channel_shuffle"] = "#channel_shuffle",
  ["nn.depth_to_space"] = "#space_depth",
  ["nn.pixel_shuffle"] = "#pixel_shuffle",
  ["nn.pixel_unshuffle"] = "#pixel_shuffle",
  ["nn.space_to_depth"] = "#space_depth",
  ["nn.unfold"] = "#unfold",
  pad_layers = "#pad",
  pixel_shuffle = "#pixel_shuffle",
  pixel_unshuffle = "#pixel_shuffle",
})

local LAST = { memory_format = "channels_last" }

describe("resizing and shuffling", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  it("give float64's results from vectors and threads", function()
    local x = wick.randn(2, 11, 61, 75)
    for _, fn in ipairs {
      function(t) return nn.interpolate(t, { 70, 99 }, nil, "bicubic") end,
      function(t) return nn.interpolate(t, { 53, 19 }, { mode = "bilinear", antialias = true }) end,
      function(t) return nn.interpolate(t, { 30, 90 }) end,
      function(t) return nn.unfold(t, 3, 1, 1, 2) end,
    } do
      local function run(input, count)
        wick.set_num_threads(count)
        local leaf = input:detach():requires_grad_()
        local y = fn(leaf)
        return y:detach():float(), wick.grad((y * y):sum(), leaf):float()
      end
      local wanted = { run(x:double(), 1) }
      for _, input in ipairs { x, x:to(LAST) } do
        wick.testing.assert_close({ run(input, 3) }, wanted, { rtol = 1e-5, atol = 1e-5 })
      end
    end
  end)

  it("keep channels last, and always copy", function()
    local x = wick.zeros(2, 8, 2, 2):to(LAST)
    for _, y in ipairs {
      nn.interpolate(x, 2),
      nn.interpolate(x, 3, nil, "bilinear"),
      nn.interpolate(x:long(), 3),
      nn.pixel_shuffle(x, 2),
      nn.pixel_unshuffle(x, 1),
      nn.channel_shuffle(x, 2),
    } do
      assert(y:fill_(1):is_contiguous(LAST))
    end
    expect.equal(x:sum():item(), 0)
  end)

  it("lose nothing in long sums, large integers or infinities", function()
    local mean = nn.interpolate(wick.full({ 1, 1, 300000 }, 0.1), 1, nil, "area")
    wick.testing.assert_close(mean:item(), 0.1, { rtol = 1e-7, atol = 0 })
    local big = wick.tensor({ { { 2 ^ 53, 5 } } }, { dtype = "int64" }) + 1
    assert(nn.interpolate(big, 4):equal(big:repeat_interleave(2, 3)))
    local y = nn.interpolate(wick.tensor { { { 1, math.huge } } }, 3, nil, "linear", true)
    expect.equal(y:totable(), { { { 1, math.huge, math.huge } } })
  end)

  it("take free sizes", function()
    local function fn(x) return nn.unfold(nn.pixel_unshuffle(nn.interpolate(x, nil, 2), 2), 2) end
    local program = wick.static.trace(fn, { wick.spec("x", { "n", 2, "h", "w" }) })
    for _, x in ipairs { wick.randn(1, 2, 3, 4), wick.randn(2, 2, 5, 2) } do
      expect.equal(program(x), fn(x))
    end
  end)

  it("reject sizes that do not divide #space_depth", function()
    local x = wick.zeros(1, 6, 2, 3)
    expect.error(function() nn.space_to_depth(x, 2) end, "width must be a multiple of 2, got 3")
    expect.error(function() nn.depth_to_space(x, 2) end, "channels must be a multiple of 4, got 6")
    expect.error(function() nn.channel_shuffle(x, 4) end, "channels must be a multiple of 4")
    expect.error(function() nn.pixel_shuffle(x, 0) end, "upscale_factor must be positive")
  end)

  it("name what does not fit", function()
    local x = wick.zeros(1, 1, 2, 3)
    for text, options in pairs {
      ["either size or scale_factor"] = { size = 2, scale_factor = 2 },
      ["size must have one number"] = { size = { 1, 2, 3 } },
      ["one number or up to three"] = { scale_factor = { 1, 2, 3, 4 } },
      ["scale_factor must be positive"] = { scale_factor = -1 },
      ["scale_factor is too large"] = { scale_factor = math.huge },
      ["dim 3 must be positive, got 0"] = { scale_factor = 0.4 },
      ["too many elements"] = { size = 2 ^ 59 },
      ['"linear" needs input with 3 dims'] = { size = 2, mode = "linear" },
      ['got "cubic"'] = { size = 2, mode = "cubic" },
      ["cannot antialias"] = { size = 2, antialias = true },
      ["needs antialias"] = { size = 2, mode = "lanczos" },
      ["cannot align_corners"] = { size = 2, mode = "area", align_corners = true },
      ["goes only with scale_factor"] = { size = 2, recompute_scale_factor = true },
    } do
      expect.error(function() nn.interpolate(x, options) end, "interpolate: ", text)
    end
    expect.error(function() nn.interpolate(x:long(), 2, nil, "area") end, "or uint8 input")
    expect.error(function() nn.unfold(x, 3) end, "the kernel spans 3")
    expect.error(function() nn.fold(x[1], 3, 2) end, "a multiple of the kernel's 4")
    expect.error(function() nn.fold(x[1], 3, 1) end, "each of the 9 patches")
    expect.error(function() nn.ZeroPad2d { 1, 2 } end, "or a list of 4")
  end)
end)
