local expect = require "tests.support.expect"
local wick = require "wick"

local nn, vision = wick.nn, wick.vision
local assert_close = wick.testing.assert_close

require("tests.support.samples").describe("vision", {
  ["nn.affine_grid"] = "#affine_grid",
  ["nn.grid_sample"] = "#grid_sample",
  ["vision.batched_nms"] = "#nms",
  ["vision.deform_conv2d"] = "#deform_conv",
  ["vision.flow_grid"] = "#affine_grid",
  ["vision.nms"] = "#nms",
  ["vision.roi_align"] = "#roi_align",
})

local NAN, INF = 0 / 0, math.huge

local function assert_same(actual, expected)
  assert_close(actual:flatten(), wick.tensor(expected), { equal_nan = true })
end

describe("grid_sample", function()
  local image = wick.tensor { { { { 1, 2 }, { 3, 4 } } } }

  it("gives NaN for NaN, and takes an infinity as far away", function()
    local grid = wick.tensor { { { { NAN, -1 }, { INF, -1 }, { -1e30, 1 } } } }
    for _, mode in ipairs { "nearest", "bilinear", "bicubic" } do
      assert_same(nn.grid_sample(image, grid, mode, "zeros", true), { NAN, 0, 0 })
      assert_same(nn.grid_sample(image, grid, mode, "border", true), { NAN, 2, 3 })
      local mirrored = nn.grid_sample(image, grid, mode, "reflection", true):flatten()
      expect.equal(mirrored:isnan():totable(), { true, true, false })
    end
  end)

  it(
    "does not let an infinite pixel reach points outside",
    function() assert_same(nn.grid_sample(image * INF, { { { { 5, 5 } } } }), { 0 }) end
  )

  it("gives float64's results for many points", function()
    local x, grid = wick.randn(3, 5, 6, 7), wick.randn(3, 50, 51, 2)
    for _, padding in ipairs { "zeros", "border" } do
      local wanted = nn.grid_sample(x:double(), grid:double(), "bilinear", padding):float()
      assert_close(nn.grid_sample(x, grid, "bilinear", padding), wanted, { rtol = 0, atol = 1e-5 })
    end
  end)

  it("shifts an image by a flow #affine_grid", function()
    local flow = wick.tensor({ 1, 0 }):view(1, 2, 1, 1):expand(1, 2, 2, 2)
    assert_same(nn.grid_sample(image, vision.flow_grid(flow)), { 2, 0, 4, 0 })
  end)

  it("refuses what does not fit", function()
    local grid = wick.zeros(1, 1, 1, 2)
    expect.error(function() nn.grid_sample(image, grid[1]) end, "grid must be [N, H, W, 2]")
    expect.error(function() nn.grid_sample(image, grid:double()) end, "grid must be float32")
    expect.error(function() nn.grid_sample(wick.zeros(1, 1, 0, 2), grid) end, "must have pixels")
    expect.error(function() nn.affine_grid(wick.zeros(1, 3, 3), { 1, 1, 2, 2 }) end, "[N, 2, 3]")
  end)
end)

describe("roi_align", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  it("gives NaN for a box that is not finite, and visits only the image for a huge one", function()
    local boxes = { { 1, NAN, 0, 1, 1 }, { 1, 0, 0, INF, 1 }, { 1, -1e30, -1e30, 1e30, 1e30 } }
    assert_same(vision.roi_align(wick.ones(1, 1, 4, 4), boxes, 1), { NAN, NAN, 0 })
    -- Of a million samples, a pixel apart, the 5 from -0.5 to 3.5 read the image.
    local wide = vision.roi_align(wick.full({ 1, 1, 4, 4 }, 1e6), { { 1, -5e5, 0, 5e5, 1 } }, 1)
    assert_same(wide, { 5 })
  end)

  it("gives float64's results from vectors and threads", function()
    local x, corners = wick.randn(2, 67, 9, 9), wick.randint(0, 9, { 40, 2 }):float()
    local boxes = wick.cat({ wick.randint(1, 3, { 40, 1 }):float(), corners, corners + 3.5 }, 2)
    local function run(dtype, count)
      wick.set_num_threads(count)
      local leaf = x:to(dtype):detach():requires_grad_()
      local y = vision.roi_align(leaf, boxes:to(dtype), 4)
      return y:detach():float(), wick.grad((y * y):sum(), leaf):float()
    end
    assert_close({ run("float32", 3) }, { run("float64", 1) }, { rtol = 1e-4, atol = 1e-4 })
  end)

  it("refuses an image that is not there", function()
    local function pool(image)
      return function() vision.roi_align(wick.ones(2, 1, 2, 2), { { image, 0, 0, 1, 1 } }, 1) end
    end
    expect.error(pool(0), "positions start at 1")
    for _, image in ipairs { 3, -1, 1.5, NAN } do
      expect.error(pool(image), "the image of box 1 must be from 1 to 2")
    end
  end)
end)

describe("nms", function()
  it("keeps empty boxes, and the earlier of equal scores", function()
    local boxes =
      { { 1, 1, 1, 1 }, { 0, 0, 2, 2 }, { 1, 1, 1, 1 }, { 0, 0, 2, 2 }, { NAN, 0, 2, 2 } }
    expect.equal(vision.nms(boxes, wick.ones(5), 0.5):totable(), { 1, 2, 3, 5 })
  end)

  it("lets gradients reach the rows that it keeps #nms", function()
    local boxes = wick.tensor { { 0, 0, 2, 2 }, { 0, 0, 2, 2.1 }, { 5, 5, 6, 6 } }
    local function total(scores) return scores:index_select(1, vision.nms(boxes, scores, 0.5)):sum() end
    for _, fn in ipairs { total, wick.compile(total) } do
      local scores = wick.tensor({ 1, 3, 2 }, { requires_grad = true })
      assert_same(wick.grad(fn(scores), scores), { 0, 1, 1 })
    end
  end)
end)

describe("a program with free sizes", function()
  it("warps, convolves and pools images of any size", function()
    local weight, theta = wick.randn(2, 2, 1, 1), wick.randn(1, 2, 3)
    local function model(x)
      local warped = nn.grid_sample(x, nn.affine_grid(theta, x.shape), "bicubic", "reflection")
      local moved = nn.grid_sample(x, vision.flow_grid(warped))
      return vision.roi_align(vision.deform_conv2d(x, moved, weight), { { 1, 0, 0, 3, 3 } }, 2)
    end
    local program = wick.static.trace(model, { wick.spec("x", { 1, 2, "height", "width" }) })
    for _, x in ipairs { wick.randn(1, 2, 3, 7), wick.randn(1, 2, 5, 1) } do
      assert_close(program(x), model(x))
    end
  end)
end)
