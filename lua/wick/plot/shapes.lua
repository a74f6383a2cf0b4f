--- The shapes that a drawing is a list of.
local font = require "wick.plot.font"
local pictures = require "wick.plot.pictures"
local text = require "wick.display.text"

--- A "box" or a "bitmap" fills whole pixels from `x` and `y`. A "stroke" has `segments` and a `width`.
--- A "text" has a point on its baseline, at the share `anchor` of its length; `is_turned` reads upwards.
---@alias wick.plot.Shape table<string, any>

---@class wick.plot.Drawing
---@field width integer
---@field height integer
---@field unit number the pixels in one unit of the sizes below
---@field title string?
---@field [integer] wick.plot.Shape

---@alias wick.plot.Area {x: integer, y: integer, width: integer, height: integer, below: number?}

local INK, SOFT_INK = 0x222222, 0x555555 -- the second for small print
-- A viewer's font for an SVG may be wider than ours.
local SLACK = 1.12

---@param number number
---@return integer
local function round(number) return math.floor(number + 0.5) end

---@param d wick.plot.Drawing
---@param words string
---@param size number
---@return number
local function width_of(d, words, size) return font.trace(words) * size * d.unit * SLACK end

--- The words, without as much of their middle as they must lose to fit.
---@param d wick.plot.Drawing
---@param words string
---@param size number
---@param room number
---@return string
local function shorten(d, words, size, room)
  local shown, kept = words, text.length(words)
  while kept > 2 and width_of(d, shown, size) > room do
    kept = math.floor(kept * 0.95)
    shown = text.name(words, kept)
  end
  return shown
end

---@param d wick.plot.Drawing
---@param words string
---@param size number
---@param x number
---@param y number
---@param anchor number
---@return wick.plot.Shape
local function add_text(d, words, size, x, y, anchor)
  local colour = size < 12 and SOFT_INK or INK
  d[#d + 1] = {
    kind = "text",
    text = words,
    size = size * d.unit,
    x = x,
    y = y,
    anchor = anchor,
    colour = colour,
  }
  return d[#d]
end

---@param d wick.plot.Drawing
---@param colour integer
---@param x number
---@param y number
---@param width number at least a pixel is drawn
---@param height number
---@return wick.plot.Shape
local function add_box(d, colour, x, y, width, height)
  width, height =
    math.max(round(x + width) - round(x), 1), math.max(round(y + height) - round(y), 1)
  d[#d + 1] =
    { kind = "box", colour = colour, x = round(x), y = round(y), width = width, height = height }
  return d[#d]
end

---@param d wick.plot.Drawing
---@param pixels wick.Tensor
---@param area wick.plot.Area
local function add_bitmap(d, pixels, area)
  d[#d + 1] = {
    kind = "bitmap",
    x = area.x,
    y = area.y,
    pixels = pictures.resize(pixels, area.width, area.height),
  }
end

return {
  add_bitmap = add_bitmap,
  add_box = add_box,
  add_text = add_text,
  round = round,
  shorten = shorten,
  width_of = width_of,
}
