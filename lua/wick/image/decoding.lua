--- Knows an image by its content, and checks what is asked of it.
local arguments = require "wick.arguments"
local core = require "wick.core"

local decoding = {}

local CHANNELS = { UNCHANGED = 0, GRAY = 1, GRAY_ALPHA = 2, RGB = 3, RGB_ALPHA = 4, RGBA = 4 }
local DTYPES = { uint8 = true, int32 = true, float32 = true }

decoding.DEFAULTS =
  { mode = "RGB", dtype = "uint8", apply_exif_orientation = true, max_pixels = 2 ^ 28 }

-- Patterns for the start of a file, and what it then is.
local OTHERS = {
  { "^GIF8[79]a", "a GIF image" },
  { "^RIFF....WEBP", "a WebP image" },
  { "^....ftypavi[fs]", "an AVIF image" },
  { "^....ftyphe[iv][cxms]", "a HEIC image" },
  { "^....ftypm[is]f1", "a HEIF image" },
  { "^....ftypcrx", "a camera's raw image" },
  { "^....ftyp", "a video" },
  { "^II[*+]%z", "a TIFF image, or a camera's raw one" },
  { "^MM%z[*+]", "a TIFF image, or a camera's raw one" },
  { "^BM....%z%z%z%z", "a BMP image" },
  { "^\255\10", "a JPEG XL image" },
  { "^%z%z%z\12JXL ", "a JPEG XL image" },
  { "^%z%z%z\12jP  ", "a JPEG 2000 image" },
  { "^\255\79\255\81", "a JPEG 2000 image" },
  { "^%z%z\1%z", "an ICO icon" },
  { "^8BPS", "a Photoshop image" },
  { "^v/1\1", "an OpenEXR image" },
  { "^qoif", "a QOI image" },
  { "^P[1-7]%s", "a Netpbm image" },
  { "^%%PDF%-", "a PDF document" },
  { "^\137PNG[\r\n]+\26[\r\n]", "a PNG whose line ends were converted, as if it were text" },
  { "^data:image/", "a data URL, whose Base64 must be decoded first" },
  { "^version https://git%-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`" },
  { "<svg[%s>]", "an SVG drawing" },
  { "^%s*<", "an HTML page, such as a failed download leaves" },
}

---@param source wick.Source
---@return string?
local function format_of(source)
  local start = source:read(0, math.min(source:size(), 256))
  if start:find "^\137PNG\r\n\26\n" then return "png" end
  if start:find "^\255\216\255" then return "jpeg" end
  if start == "" then source:fail "it is empty" end
  for _, other in ipairs(OTHERS) do
    if start:find(other[1]) then source:fail("it is not a PNG or a JPEG, but %s", other[2]) end
  end
  source:fail "it is not a PNG or a JPEG"
end

--- Raises unless the options of a call are valid.
---@param name string the function that the user called
---@param given table<string, any>
function decoding.check(name, given)
  local mode, upright, most = given.mode, given.apply_exif_orientation, given.max_pixels
  local modes = '"RGB", "RGB_ALPHA", "GRAY", "GRAY_ALPHA" or "UNCHANGED"'
  arguments.expect(type(mode) == "string" and CHANNELS[mode:upper()], name, "mode", modes, mode)
  local dtypes = '"uint8", "int32" or "float32"'
  arguments.expect(DTYPES[given.dtype], name, "dtype", dtypes, given.dtype)
  arguments.expect(type(upright) == "boolean", name, "apply_exif_orientation", "a boolean", upright)
  arguments.expect(type(most) == "number" and most >= 1, name, "max_pixels", "at least 1", most)
end

---@param source wick.Source
---@param given table<string, any> options that have been checked
---@return wick.Tensor
function decoding.decode(source, given)
  return core.decode_image(
    source,
    format_of(source),
    CHANNELS[given.mode:upper()],
    given.dtype,
    given.apply_exif_orientation,
    math.floor(math.min(given.max_pixels, 2 ^ 53))
  )
end

--- For `wick.load`.
---@param source wick.Source
---@return wick.Tensor
function decoding.load(source) return decoding.decode(source, decoding.DEFAULTS) end

return decoding
