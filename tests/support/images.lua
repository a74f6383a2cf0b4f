-- The images of tests/fixtures/write_images.py, and changes to a PNG that keep its checksums right.
local files = require "tests.support.files"
local wick = require "wick"

local images = { known = wick.load(files.fixtures .. "images.safetensors") }

function images.bytes(name) return images.known[name]:tobytes() end

local function big_endian(number)
  local bytes = {}
  for i = 1, 4 do
    bytes[i] = math.floor(number / 256 ^ (4 - i)) % 256
  end
  return string.char(bytes[1], bytes[2], bytes[3], bytes[4])
end

local function xor(a, b)
  local sum = 0
  for bit = 0, 31 do
    sum = sum + (math.floor(a / 2 ^ bit) + math.floor(b / 2 ^ bit)) % 2 * 2 ^ bit
  end
  return sum
end

function images.chunk(kind, data)
  local text, crc = kind .. data, 0xffffffff
  for i = 1, #text do
    crc = xor(crc, text:byte(i))
    for _ = 1, 8 do
      crc = crc % 2 == 1 and xor(math.floor(crc / 2), 0xedb88320) or crc / 2
    end
  end
  return big_endian(#data) .. text .. big_endian(0xffffffff - crc)
end

--- Adds a chunk after the header.
function images.with_chunk(png, chunk) return png:sub(1, 33) .. chunk .. png:sub(34) end

function images.with_size(png, width, height)
  local header = images.chunk("IHDR", big_endian(width) .. big_endian(height) .. png:sub(25, 29))
  return png:sub(1, 8) .. header .. png:sub(34)
end

--- Adds an orientation after the pixels.
function images.turned(png, orientation)
  local exif = "MM\0*\0\0\0\8\0\1\1\18\0\3\0\0\0\1\0" .. string.char(orientation) .. ("\0"):rep(6)
  return png:sub(1, -13) .. images.chunk("eXIf", exif) .. png:sub(-12)
end

return images
