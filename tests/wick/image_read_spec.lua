-- tests/fixtures/write_images.py made the images, and took their pixels from Pillow and torchvision.
local expect = require "tests.support.expect"
local files = require "tests.support.files"
local images = require "tests.support.images"
local shell = require "tests.support.shell"
local wick = require "wick"

local decode, known, bytes_of = wick.image.decode, images.known, images.bytes

local function each_expected(pattern, check)
  local count = 0
  for key, expected in pairs(known) do
    local name, mode = key:match(pattern)
    if name then
      count = count + 1
      check(name, mode, expected, key)
    end
  end
  return count
end

describe("a PNG", function()
  it("of any depth and kind of colour has Pillow's pixels in each mode #image_decode", function()
    local count = each_expected("^(.*)%.png:(%u[%u_]+)$", function(name, mode, expected, key)
      files.same(decode(bytes_of(name .. ".png"), { mode = mode }), expected, key)
      if not name:find "^turned" then
        files.same(decode(bytes_of(name .. "_interlaced.png"), mode), expected, key)
      end
    end)
    assert(count == 20 * 5 + 16)
  end)

  it("of 16 bits gives the high bytes, or all bits in another dtype #image_decode", function()
    local count = each_expected("^(.*)%.png:(int32)$", function(name, _, expected, key)
      for _, bytes in ipairs { bytes_of(name .. ".png"), bytes_of(name .. "_interlaced.png") } do
        files.same(decode(bytes, "UNCHANGED", { dtype = "int32" }), expected, key)
        files.same(decode(bytes, "UNCHANGED"), wick.floor_divide(expected, 256):to "uint8", key)
        local scaled = (expected:to "float64" / 65535):to "float32"
        files.same(decode(bytes, "UNCHANGED", { dtype = "float32" }), scaled, key)
      end
    end)
    assert(count == 6)
  end)

  it("of 16 bits is converted in 16 bits", function()
    local keyed = decode(bytes_of "rgb16_keyed.png", "GRAY_ALPHA", { dtype = "int32" })
    local rgb = known["rgb16_keyed.png:int32"]:to "float64"
    assert((keyed[1] - (0.299 * rgb[1] + 0.587 * rgb[2] + 0.114 * rgb[3])):abs():max():item() < 1)
    assert(keyed:get(2, 2, 3) == 0 and keyed[2]:eq(65535):sum():item() == 44)
    local opaque = decode(bytes_of "grey16.png", "RGB_ALPHA", { dtype = "int32" })
    expect.equal(opaque[{ { 1, 3 } }], known["grey16.png:int32"]:expand(3, -1, -1))
    assert(opaque[4]:min():item() == 65535)
  end)

  it("of 8 bits is scaled by 255 as floats, unless it holds numbers of colours", function()
    local floats, rgb = { dtype = "float32" }, known["palette4.png:RGB"]
    files.same(decode(bytes_of "palette4.png", floats), (rgb:to "float64" / 255):to "float32")
    files.same(decode(bytes_of "palette4.png", { dtype = "int32" }), rgb:to "int32")
    local numbers = known["palette4.png:UNCHANGED"]:to "float32"
    files.same(decode(bytes_of "palette4.png", "UNCHANGED", floats), numbers)
  end)

  it("is read past damaged text, and with bytes after its end", function()
    local damaged = images.chunk("zTXt", "a\0\0not deflated"):sub(1, -5) .. "1234"
    local bytes = images.with_chunk(bytes_of "rgb8.png", damaged) .. "more"
    files.same(decode(bytes), known["rgb8.png:RGB"])
  end)
end)

describe("a JPEG", function()
  it("of any kind has the pixels of Pillow and torchvision #image_decode", function()
    local count = each_expected("^(.*%.jpg):(%u+)$", function(name, mode, expected, key)
      local pixels = decode(bytes_of(name), mode)
      if mode == "GRAY" and (name:find "cmyk" or name:find "ycck" or name:find "rgb") then
        -- Grey is made from rounded RGB here.
        assert((pixels:to "int32" - expected):abs():max():item() <= 1, key)
      else
        files.same(pixels, expected, key)
      end
    end)
    assert(count == 10 * 3 + 16)
  end)

  it("is opaque in the modes with alpha", function()
    for _, name in ipairs { "420.jpg", "grey.jpg", "cmyk.jpg" } do
      for _, mode in ipairs { "GRAY", "RGB" } do
        local colours = decode(bytes_of(name), mode)
        local opaque = wick.cat { colours, wick.full({ 1, 11, 19 }, 255, { dtype = "uint8" }) }
        files.same(decode(bytes_of(name), mode .. "_ALPHA"), opaque)
      end
    end
  end)

  it("is read with stray bytes between its segments and after its end", function()
    local bytes = bytes_of("420.jpg"):gsub("\255\219", "\0\0%0", 1) .. "a video"
    files.same(decode(bytes), known["420.jpg:RGB"])
  end)
end)

describe("the orientation", function()
  it("6 makes a column of a row #image_decode", function()
    local row = wick.tensor({ { { 10, 200 } } }, { dtype = "uint8" })
    local bytes = images.turned(wick.image.encode(row, "png"), 6)
    expect.equal(decode(bytes, "GRAY"):totable(), { { { 10 }, { 200 } } })
    files.same(decode(bytes, "GRAY", { apply_exif_orientation = false }), row)
  end)

  it("turns tall and interlaced images, also when it follows the pixels", function()
    local tall = wick.randint(0, 256, { 3, 131, 7 }, { dtype = "uint8" })
    for _, bytes in ipairs { wick.image.encode(tall, "png"), bytes_of "rgb16_interlaced.png" } do
      for _, dtype in ipairs { "uint8", "float32" } do
        local x = decode(bytes, { dtype = dtype })
        local t = x:transpose(2, 3)
        local all = { x, x:flip(3), x:flip(2, 3), x:flip(2), t, t:flip(3), t:flip(2, 3), t:flip(2) }
        for orientation, expected in ipairs(all) do
          files.same(decode(images.turned(bytes, orientation), { dtype = dtype }), expected)
        end
      end
    end
  end)

  it("is found after XMP data, and is ignored where it is damaged", function()
    local bytes, stored = bytes_of "turned6_big.jpg", known["turned1_big.jpg:RGB"]
    local xmp = "\255\216\255\225\0\12http://ns." .. bytes:sub(3)
    files.same(decode(xmp), known["turned6_big.jpg:RGB"])
    files.same(decode(bytes, { apply_exif_orientation = false }), stored)
    files.same(decode((bytes:gsub("MM%z%*%z%z%z\8", "MM\0*\255\255\255\255"))), stored)
    for _, orientation in ipairs { 0, 9 } do
      files.same(decode(images.turned(bytes_of "rgb8.png", orientation)), known["rgb8.png:RGB"])
    end
  end)
end)

describe("reading an image", function()
  local folder = shell.scratch_folder()

  it("gives the same from a file of any name, a string and a tensor #image_decode", function()
    for _, name in ipairs { "turned6_big.jpg", "palette_alpha4.png" } do
      local path, expected = folder.path .. "/image.gif", known[name .. ":RGB"]
      folder:write("image.gif", bytes_of(name))
      files.same(wick.image.read(path), expected)
      files.same(wick.image.read(path, { mode = "gray" }), decode(bytes_of(name), "GRAY"))
      files.same(decode(known[name]), expected)
      files.same(wick.load(path), expected)
      files.same(wick.io.loads(bytes_of(name)), expected)
      assert(decode(known[name]):is_contiguous())
      local compiled = wick.compile(function(x) return x + wick.image.read(path) end)
      files.same(compiled(wick.zeros_like(expected)), expected)
    end
  end)

  it("refuses empty, invalid and missing input #image_decode", function()
    files.refused("image.decode: the string: it is empty", decode, "")
    files.refused("the tensor: it is empty", decode, wick.zeros(0, { dtype = "uint8" }))
    files.refused("it is not a PNG or a JPEG", decode, "clearly not an image")
    files.refused("a string or a uint8 vector", decode, wick.zeros(3))
    files.refused({ "image.read: ", "none.png", "No such file" }, wick.image.read, "none.png")
    files.refused("folder", wick.image.read, folder.path)
    for option, value in pairs { mode = "BGR", dtype = "int16", max_pixels = 0 } do
      files.refused(option .. " must be", decode, bytes_of "rgb8.png", { [option] = value })
    end
  end)

  it("names other formats", function()
    for kind, name in pairs {
      GIF = "GIF",
      WEBP = "WebP",
      BMP = "BMP",
      TIFF = "TIFF",
      AVIF = "AVIF",
      ICO = "ICO",
      PPM = "Netpbm",
      JPEG2000 = "JPEG 2000",
    } do
      files.refused(
        { "not a PNG or a JPEG; it looks like a", name },
        decode,
        bytes_of("other:" .. kind)
      )
      files.refused({ "it looks like a", name }, wick.io.loads, bytes_of("other:" .. kind))
    end
    files.refused("HEIC", decode, "\0\0\0\24ftypheic\0\0\0\0mif1heic")
    files.refused("SVG", decode, '<?xml version="1.0"?>\n<svg width="1"/>')
    files.refused("HTML", decode, "<!DOCTYPE html>")
    files.refused("line ends", decode, (bytes_of("rgb8.png"):gsub("\r\n", "\n")))
    files.refused(
      "a wick or safetensors file",
      wick.image.read,
      files.fixtures .. "python.safetensors"
    )
  end)

  it("refuses a file that is cut anywhere", function()
    for _, name in ipairs { "rgb8_interlaced.png", "turned6_big.jpg", "progressive.jpg" } do
      local bytes = bytes_of(name)
      for size = 8, #bytes - 1 do
        files.refused("truncated", decode, bytes:sub(1, size))
      end
    end
  end)

  it("refuses missing and damaged pixels", function()
    local jpeg, png = bytes_of "444.jpg", bytes_of "rgb8.png"
    files.refused("the JPEG is damaged", decode, jpeg:sub(1, -60) .. "\255\217")
    files.refused("the PNG is damaged", decode, images.with_size(png, 9, 6))
    files.refused("the PNG is damaged", decode, png:sub(1, 60) .. "?" .. png:sub(62))
  end)

  it("refuses absurd sizes before it takes memory", function()
    local before = wick.memory_stats().allocations
    files.refused("claims 9000 by 9000", decode, images.with_size(bytes_of "rgb8.png", 9e3, 9e3))
    local most = 2 ^ 31 - 1
    files.refused("claims", decode, images.with_size(bytes_of "rgba16.png", most, most))
    for _, name in ipairs { "420.jpg", "progressive.jpg" } do
      local huge = bytes_of(name):gsub("(\255[\192\194]%z\17\8)....", "%1\48\0\48\0")
      files.refused("too many pixels: 12288 by 12288", decode, huge)
    end
    for _, name in ipairs { "420.jpg", "rgb8.png" } do
      files.refused("more than max_pixels (44)", decode, bytes_of(name), { max_pixels = 44 })
    end
    assert(wick.memory_stats().allocations == before)
    assert(decode(bytes_of "rgb8.png", { max_pixels = 45 }):numel() == 135)
  end)

  it("refuses JPEGs of 12 bits or no loss, and bounds arithmetic ones", function()
    local function with_frame(frame) return (bytes_of("420.jpg"):gsub("\255\192%z\17\8....", frame)) end
    files.refused("a kind that is not read", decode, with_frame "\255\193\0\17\12\0\11\0\19")
    files.refused("a kind that is not read", decode, with_frame "\255\195\0\17\8\0\11\0\19")
    files.refused("too many pixels", decode, with_frame "\255\201\0\17\8\48\0\48\0")
  end)

  it("bounds the scans of a progressive JPEG", function()
    -- A scan of one grey block, for the coefficients from `first` to `last`, whose bits are 0.
    local function scan(first, last, high, low)
      return "\255\218\0\8\1\1\0" .. string.char(first, last, 16 * high + low) .. "\127"
    end
    local function with_scans(count)
      local codes = "\1" .. ("\0"):rep(16)
      local parts = {
        "\255\216\255\219\0\67\0" .. ("\1"):rep(64),
        "\255\194\0\11\8\0\8\0\8\1\1\17\0",
        "\255\196\0\38\0" .. codes .. "\16" .. codes,
        scan(0, 0, 0, 0),
      }
      for i = 1, count - 1 do
        parts[#parts + 1] = i <= 63 and scan(i, i, 0, 1) or scan(i - 63, i - 63, 1, 0)
      end
      return table.concat(parts) .. "\255\217"
    end
    assert(decode(with_scans(100)):eq(128):all():item())
    files.refused("more than 100 scans", decode, with_scans(101))
  end)

  it("lets the libraries print nothing", function()
    folder:write("a", bytes_of("420.jpg"):gsub("\255\219", "\0\0%0", 1) .. "")
    folder:write("b", bytes_of("420.jpg"):sub(1, -9))
    folder:write("c", images.with_chunk(bytes_of "rgb8.png", images.chunk("tRNS", "wrong")))
    folder:write("d", images.with_size(bytes_of "rgb8.png", 0, 0))
    local line = [[wick -e 'for n in ("abcd"):gmatch "." do print((pcall(wick.load, n))) end']]
    shell.expect(folder:run(line), { out = "true\nfalse\ntrue\nfalse\n", err = "", status = 0 })
  end)

  it("leaks nothing when an allocation fails", function()
    for _, name in ipairs { "photo.png", "photo.jpg" } do
      assert(expect.survives_failures(function() wick.image.read(files.fixtures .. name) end) >= 3)
    end
  end)
end)
