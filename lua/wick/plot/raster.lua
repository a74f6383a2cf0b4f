--- A drawing as PNG. The canvas is float32 `[3, height, width]`, from 0 to 255.
local font = require "wick.plot.font"
local geometry = require "wick.plot.geometry"
local wick = require "wick"

---@param colour integer
---@return wick.Tensor
local function channels_of(colour)
  return wick
    .tensor({ math.floor(colour / 65536), math.floor(colour / 256) % 256, colour % 256 })
    :view(3, 1, 1)
end

--- The part of a box that is on the canvas, and its corner; nothing if there is none.
---@param canvas wick.Tensor
---@param x number
---@param y number
---@param right number
---@param bottom number
---@return wick.Tensor?, integer, integer
local function window(canvas, x, y, right, bottom)
  x, y = math.max(math.floor(x), 0), math.max(math.floor(y), 0)
  right, bottom =
    math.min(math.ceil(right), canvas:size(3)), math.min(math.ceil(bottom), canvas:size(2))
  return right > x and bottom > y and canvas[{ {}, { y + 1, bottom }, { x + 1, right } }] or nil,
    x,
    y
end

--- How much of each pixel some segments cover, by its distance from the nearest. Each segment is
--- walked along its longer side, so that only a few pixels across it need a look.
---@param segments wick.Tensor `[count, 2, 2]`
---@param reach number the distance at which a pixel is untouched
---@param width integer
---@param height integer
---@return wick.Tensor
local function coverage(segments, reach, width, height)
  local sides = (segments:select(2, 2) - segments:select(2, 1)):abs()
  local is_steep = sides:select(2, 2):gt(sides:select(2, 1))
  segments = wick.where(is_steep:view(-1, 1, 1), segments:flip(3), segments)
  local majors, from = segments:select(3, 1), segments:select(2, 1)
  local first = (majors:amin(2, true) - reach):floor()
  local counts = ((majors:amax(2, true) + reach):ceil() - first):flatten():to "int64"
  local facts = wick.cat({ from, segments:select(2, 2) - from, first, is_steep:view(-1, 1) }, 2)
  local half = math.ceil(reach * 1.42 - 0.5)
  local across, covered = wick.arange(-half, half + 1):view(-1, 1), wick.zeros(height * width)
  geometry.walk(counts, function(segment, step)
    local a, b, da, db, start, steep = (table.unpack or unpack)(
      facts:index_select(1, segment):t():contiguous():unbind(1)
    )
    local major = start + step
    local p = major + 0.5 - a
    local minor = (b + db * (p / da):nan_to_num():clamp(0, 1)):floor() + across
    local q = minor + (0.5 - b)
    local t = ((p * da + q * db) / (da * da + db * db + 1e-12)):clamp(0, 1)
    local amount = reach - ((p - t * da):square() + (q - t * db):square()):sqrt()
    local x = major + (minor - major) * steep
    local y = major + minor - x
    local column, row = x:clamp(0, width - 1), y:clamp(0, height - 1)
    amount = amount * column:eq(x):logical_and(row:eq(y))
    covered:scatter_reduce_(
      1,
      (row * width + column):to("int64"):flatten() + 1,
      amount:flatten(),
      "amax"
    )
  end)
  return covered:clamp(0, 1):view(height, width)
end

---@type table<string, fun(canvas: wick.Tensor, shape: wick.plot.Shape)>
local PAINTERS = {}

function PAINTERS.box(canvas, box)
  local part = window(canvas, box.x, box.y, box.x + box.width, box.y + box.height)
  if part then part:copy_(part:lerp(channels_of(box.colour), box.opacity or 1)) end
end

function PAINTERS.bitmap(canvas, bitmap)
  local pixels = bitmap.pixels
  local part =
    window(canvas, bitmap.x, bitmap.y, bitmap.x + pixels:size(3), bitmap.y + pixels:size(2))
  if part then part:copy_(pixels[{ {}, { 1, part:size(2) }, { 1, part:size(3) } }]) end
end

function PAINTERS.stroke(canvas, stroke)
  local segments, reach = stroke.segments:to "float32", stroke.width / 2 + 0.5
  local least, most = segments:amin { 1, 2 } - reach, segments:amax { 1, 2 } + reach
  local part, x, y = window(canvas, least:get(1), least:get(2), most:get(1), most:get(2))
  if not part then return end
  local covered = coverage(segments - wick.tensor { x, y }, reach, part:size(3), part:size(2))
  part:add_((channels_of(stroke.colour) - part) * covered)
end

function PAINTERS.text(canvas, text)
  local size, segments = text.size, {}
  local start = font.trace(text.text) * text.anchor
  -- A baseline in the middle of a pixel keeps level strokes sharp.
  local function point(x, y)
    x, y = (x - start) * size, y * size + 0.5
    return text.is_turned and { math.floor(text.x) - y, text.y - x }
      or { text.x + x, math.floor(text.y + 0.5) - y }
  end
  font.trace(
    text.text,
    function(x1, y1, x2, y2) segments[#segments + 1] = { point(x1, y1), point(x2, y2) } end
  )
  if #segments == 0 then return end
  local width = math.max(size * (text.is_bold and 0.105 or 0.08), 1)
  PAINTERS.stroke(canvas, { segments = wick.tensor(segments), width = width, colour = text.colour })
end

---@param drawing wick.plot.Drawing
---@return string
return function(drawing)
  local canvas = wick.full({ 3, drawing.height, drawing.width }, 255)
  for _, shape in ipairs(drawing) do
    PAINTERS[shape.kind](canvas, shape)
  end
  return wick.image.encode(canvas:round():to "uint8", "png")
end
