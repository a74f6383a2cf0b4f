-- The expected pixels are torchvision's, through tests/fixtures/write_images.py.
local expect = require "tests.support.expect"
local files = require "tests.support.files"
local known = require("tests.support.images").known
local testing = require "wick.testing"
local wick = require "wick"

local image, scene = wick.image, known.scene

describe("image.resize", function()
  for name, options in pairs {
    short = { size = 7 },
    capped = { size = { 10 }, max_size = 12 },
    larger = { size = { 19, 25 } },
    bicubic = { size = { 7, 9 }, interpolation = "bicubic" },
    nearest = { size = { 7, 9 }, interpolation = "nearest" },
    aliased = { size = { 7, 9 }, antialias = false },
  } do
    it("matches torchvision: " .. name, function()
      local function resize(x) return image.resize(x, options) end
      -- torchvision also rounds bytes between its two passes.
      testing.check(
        resize,
        { inputs = { { scene } }, expected = { { known["resize:" .. name] } }, atol = 1, rtol = 0 }
      )
      local floats = scene[{ { 1, 1 } }] / 255
      testing.check(
        resize,
        { inputs = { { floats } }, expected = { { known["resize_float:" .. name] } } }
      )
    end)
  end

  it("takes any leading dims, and a tall image", function()
    local small = image.resize(scene, 7)
    files.same(image.resize(scene[2], 7), small[2])
    files.same(image.resize(scene:expand(2, 2, -1, -1, -1), 7)[{ 2, 2 }], small)
    expect.equal(image.resize(scene:transpose(2, 3), 7).shape, { 3, 10, 7 })
    local spec = wick.spec("x", { "batch", 3, 16, 23 }, "uint8")
    local program = wick.static.trace(function(x) return image.resize(x, 7) end, { spec })
    files.same(program(wick.stack { scene, scene })[2], small)
  end)

  it("has gradients, as has center_crop", function()
    local function both(x) return image.center_crop(image.resize(x, 3), { 4, 2 }) end
    testing.check(both, { inputs = { { wick.rand(1, 4, 6) } }, reference = both, grad = 1 })
  end)

  it("refuses wrong arguments", function()
    files.refused("image.resize: size must be", image.resize, scene, 0)
    files.refused("size must be", image.resize, scene, { 3, 4, 5 })
    files.refused("interpolation must be", image.resize, scene, 4, "cubic")
    files.refused("max_size must be above size", image.resize, scene, 4, { max_size = 4 })
    files.refused("one number", image.resize, scene, { 4, 4 }, { max_size = 8 })
    files.refused("no pixels", image.resize, wick.zeros(3, 0, 2), 4)
    files.refused("pixels must be", image.resize, "photo.jpg", 4)
  end)
end)

describe("image.center_crop", function()
  it("matches torchvision, with odd margins and with padding", function()
    for _, size in ipairs { { 4, 4 }, { 5, 6 }, { 3, 5 }, { 19, 8 }, { 2, 26 } } do
      testing.check(function(x) return image.center_crop(x, size) end, {
        inputs = { { scene } },
        expected = { { known[("crop:%dx%d"):format(size[1], size[2])] } },
      })
    end
    files.same(image.center_crop(scene, 4), known["crop:4x4"])
  end)
end)
