--- A drawing as SVG.
local axis = require "wick.plot.axis"
local escape = require "wick.display.escape"
local wick = require "wick"

local ANCHORS = { [0] = "start", [0.5] = "middle", [1] = "end" }
local DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

---@param value number
---@return string
local function number(value) return axis.format("%.6g", math.floor(value * 100 + 0.5) / 100) end

---@param bytes string
---@return string
local function base64(bytes)
  local function vector(of) return wick.frombytes(of, { dtype = "uint8", shape = { #of } }) end
  local missing = -#bytes % 3
  local triples = vector(bytes .. ("\0"):rep(missing)):view(-1, 3):to "int64"
  local words = (triples * wick.tensor({ 65536, 256, 1 }, { dtype = "int64" })):sum(2, true)
  local digits = words:floor_divide(wick.tensor({ 262144, 4096, 64, 1 }, { dtype = "int64" })) % 64
  local encoded = vector(DIGITS):index_select(1, digits:flatten() + 1):tobytes()
  return encoded:sub(1, #encoded - missing) .. ("="):rep(missing)
end

---@type table<string, fun(shape: wick.plot.Shape): string>
local ELEMENTS = {}

function ELEMENTS.box(box)
  local opacity = box.opacity and (' opacity="%s"'):format(number(box.opacity)) or ""
  local form = '<rect x="%d" y="%d" width="%d" height="%d" fill="#%06x"%s/>'
  return form:format(box.x, box.y, box.width, box.height, box.colour, opacity)
end

function ELEMENTS.text(text)
  local x, y = number(text.x), number(text.y)
  local style = (text.is_turned and (' transform="rotate(-90 %s %s)"'):format(x, y) or "")
    .. (text.is_bold and ' font-weight="600"' or "")
  local form = '<text x="%s" y="%s" font-size="%s" text-anchor="%s" fill="#%06x"%s>%s</text>'
  return form:format(
    x,
    y,
    number(text.size),
    ANCHORS[text.anchor],
    text.colour,
    style,
    escape.xml(text.text)
  )
end

function ELEMENTS.stroke(stroke)
  local form = '<path fill="none" stroke="#%06x" stroke-width="%s" d="%s"/>'
  local paths, steps, pen = {}, {}, nil
  local segments = stroke.segments:reshape(-1, 4):totable()
  for i, ends in ipairs(segments) do
    local from, to =
      number(ends[1]) .. " " .. number(ends[2]), number(ends[3]) .. " " .. number(ends[4])
    steps[#steps + 1], pen = (from == pen and "" or "M" .. from) .. "L" .. to, to
    -- XML parsers limit the length of an attribute.
    if #steps == 5000 or i == #segments then
      paths[#paths + 1] = form:format(stroke.colour, number(stroke.width), table.concat(steps))
      steps, pen = {}, nil
    end
  end
  return table.concat(paths, "\n")
end

function ELEMENTS.bitmap(bitmap)
  local pixels = bitmap.pixels
  local form = '<image x="%d" y="%d" width="%d" height="%d" xlink:href="data:image/png;base64,%s"/>'
  return form:format(
    bitmap.x,
    bitmap.y,
    pixels:size(3),
    pixels:size(2),
    base64(wick.image.encode(pixels, "png"))
  )
end

local OPENING = '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
  .. 'width="%d" height="%d" viewBox="0 0 %d %d" font-family="Helvetica, Arial, sans-serif" '
  .. 'stroke-linecap="round" stroke-linejoin="round">'

---@param drawing wick.plot.Drawing
---@return string
return function(drawing)
  local width, height = drawing.width, drawing.height
  local lines = { OPENING:format(width, height, width, height) }
  lines[2] = drawing.title and "<title>" .. escape.xml(drawing.title) .. "</title>"
  lines[#lines + 1] =
    ELEMENTS.box { x = 0, y = 0, width = width, height = height, colour = 0xffffff }
  for _, shape in ipairs(drawing) do
    lines[#lines + 1] = ELEMENTS[shape.kind](shape)
  end
  return table.concat(lines, "\n") .. "\n</svg>\n"
end
