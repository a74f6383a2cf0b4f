local expect = require "tests.support.expect"
local files = require "tests.support.files"
local images = require "tests.support.images"
local shell = require "tests.support.shell"
local wick = require "wick"

local image, scene = wick.image, images.known.scene

describe("writing an image", function()
  local folder = shell.scratch_folder()

  it("as a PNG keeps each pixel, at any strides #image_encode", function()
    for channels = 1, 4 do
      local pixels = wick
        .randint(0, 256, { 70, 90, channels }, { dtype = "uint8" })
        :permute(3, 2, 1)
      files.same(image.decode(image.encode(pixels, "png"), "UNCHANGED"), pixels)
      local deep = wick.randint(0, 65536, { channels, 5, 7 }, { dtype = "int32" })
      local bytes = image.encode(deep, "png", { bit_depth = 16 })
      files.same(image.decode(bytes, "UNCHANGED", { dtype = "int32" }), deep)
    end
    assert(image.encode(scene[1], "png") == image.encode(scene[{ { 1, 1 } }], "png"))
    local flat = wick.zeros(3, 40, 40, { dtype = "uint8" })
    assert(#image.encode(flat, "png", { compression_level = 0 }) > 4800)
    assert(#image.encode(flat, "png") < 200)
  end)

  it("as a PNG gives what a reader without libpng decodes #image_encode", function()
    image.write(folder.path .. "/a.png", scene, { compression_level = 9 })
    local reader =
      shell.quote(shell.output("pwd", shell.root):match "[^\n]+" .. "/tests/support/png_pixels.py")
    local run = shell.expect(folder:run("python3 " .. reader .. " a.png"), { status = 0 })
    assert(run.out == scene:permute(2, 3, 1):tobytes())
  end)

  it("as a JPEG loses exactly what Pillow does #image_encode", function()
    files.same(image.decode(image.encode(scene, "jpeg")), images.known["written:75"])
    files.same(
      image.decode(image.encode(scene, "JPG", { quality = 95 })),
      images.known["written:95"]
    )
    local grey = wick.randint(0, 256, { 1, 90, 100 }, { dtype = "uint8" })
    local back = image.decode(image.encode(grey, "jpeg", { quality = 100 }), "UNCHANGED")
    assert(#back == 1 and (back:to "int32" - grey):abs():max():item() <= 2)
  end)

  it("takes the format from the name, unless it is given #image_encode", function()
    for name, format in pairs { ["a.png"] = "png", ["a.JPG"] = "jpeg", ["a.b.jpeg"] = "jpeg" } do
      image.write(folder.path .. "/" .. name, scene)
      assert(folder:read(name) == image.encode(scene, format))
    end
    image.write(folder.path .. "/a.png", scene, { format = "jpeg", quality = 20 })
    assert(folder:read "a.png" == image.encode(scene, "jpeg", { quality = 20 }))
  end)

  it("refuses what the format cannot hold, and leaves the old file", function()
    local png, jpeg = folder.path .. "/a.png", folder.path .. "/a.jpg"
    folder:write("a.png", "old")
    local function bytes(...) return wick.zeros({ ... }, { dtype = "uint8" }) end
    files.refused({ "image.write: pixels must be uint8", "255" }, image.write, png, scene / 255)
    files.refused("1 to 4 channels, got shape [16, 23, 3]", image.write, png, bytes(16, 23, 3))
    files.refused("1 or 3 channels", image.write, jpeg, bytes(4, 2, 2))
    files.refused("sides of 1 to 1000000", image.write, png, bytes(3, 0, 2))
    files.refused("sides of 1 to 65500", image.write, jpeg, bytes(1, 1, 65501))
    files.refused("[channels, height, width]", image.write, png, bytes(1, 3, 2, 2))
    files.refused(
      "0 to 65535, got -1",
      image.write,
      png,
      bytes(2, 2):to "int32" - 1,
      { bit_depth = 16 }
    )
    files.refused("bit_depth must be", image.write, jpeg, scene, { bit_depth = 16 })
    files.refused("a PNG has no quality", image.write, png, scene, { quality = 90 })
    files.refused("from 1 to 100, got 0.9", image.write, jpeg, scene, { quality = 0.9 })
    files.refused("end it in .png or .jpg", image.write, folder.path .. "/a.gif", scene)
    files.refused("the path comes first", image.write, scene, png)
    files.refused('"png" or "jpeg"', image.encode, scene)
    files.refused(
      "while tracing",
      wick.compile(function(x) return image.encode(x, "png") end),
      scene
    )
    assert(folder:read "a.png" == "old" and folder:run("ls -A").out == "a.png\n")
  end)

  it("leaks nothing when an allocation fails", function()
    for _, name in ipairs { "/a.png", "/a.jpg" } do
      assert(expect.survives_failures(function() image.write(folder.path .. name, scene) end) >= 2)
    end
  end)
end)
