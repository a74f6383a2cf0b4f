--- A chart as shapes at their places in pixels, from which both SVG and PNG are drawn.
local axis = require "wick.plot.axis"
local geometry = require "wick.plot.geometry"
local pictures = require "wick.plot.pictures"
local shapes = require "wick.plot.shapes"
local wick = require "wick"

local add_bitmap, add_box, add_text = shapes.add_bitmap, shapes.add_box, shapes.add_text
local round, shorten, width_of = shapes.round, shapes.shorten, shapes.width_of

-- Okabe and Ito's colours, which colour-blind readers tell apart, with grey for their pale yellow.
local PALETTE = { 0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x222222, 0x999999 }
local GRID, FRAME = 0xe6e6e6, 0x888888
local TITLE, LABEL, SMALL = 15, 12.5, 11
local EDGE, LINE, TICK, KEY = 14, 18, 4, 18

---@param i integer
---@return integer
local function colour_of(i) return PALETTE[(i - 1) % #PALETTE + 1] end

--- Names the series in lines above the plot, where they hide no data. Gives the height that it took.
---@param d wick.plot.Drawing
---@param chart wick.plot.Chart
---@param left number
---@param top number
---@return number
local function add_legend(d, chart, left, top)
  local u, x, lines = d.unit, math.huge, 0
  local right, most_lines = d.width - EDGE * u, math.floor(d.height / u / 5 / LINE)
  for i, series in ipairs(chart.series) do
    local label = series.label and shorten(d, series.label, LABEL, right - left - (KEY + 40) * u)
    local width = label and (KEY + 5) * u + width_of(d, label, LABEL)
    if label and x + width > right - (i < #chart.series and 30 * u or 0) then
      if lines == most_lines then
        add_text(d, "+" .. #chart.series - i + 1, SMALL, x, top + (lines * LINE - 6) * u, 0)
        break
      end
      x, lines = left, lines + 1
    end
    if label then
      local y, thickness = top + (lines * LINE - 10) * u, (chart.kind == "line" and 2.5 or 9) * u
      local length = chart.kind == "line" and KEY * u or thickness
      add_box(d, colour_of(i), x + KEY * u - length, y - thickness / 2, length, thickness)
      add_text(d, label, LABEL, x + (KEY + 5) * u, y + 4 * u, 0)
      x = x + width + 12 * u
    end
  end
  return lines * LINE * u
end

--- The ticks of an upright axis, and the width of their labels.
---@param d wick.plot.Drawing
---@param of wick.plot.Axis
---@param height number
---@return wick.plot.Tick[], number
local function upright_ticks(d, of, height)
  local ticks, widest =
    axis.ticks(of, height, function() return (of.is_reversed and 20 or 32) * d.unit end), 0
  for _, tick in ipairs(ticks) do
    widest = math.max(widest, width_of(d, tick.label, SMALL))
  end
  return ticks, widest + (TICK + 4) * d.unit
end

---@param d wick.plot.Drawing
---@param chart wick.plot.Chart
---@param area wick.plot.Area
---@param y_ticks wick.plot.Tick[]
local function add_axes(d, chart, area, y_ticks)
  local u, bottom = d.unit, area.y + area.height
  local thin, taken = math.floor(u), 0
  local function room(label) return width_of(d, label, SMALL) + (chart.scale and 12 or 30) * u end
  for _, tick in ipairs(axis.ticks(chart.x, area.width, room)) do
    local x, half = area.x + tick.at * area.width, width_of(d, tick.label, SMALL) / 2
    add_box(d, GRID, x - thin / 2, area.y, thin, area.height)
    add_box(d, FRAME, x - thin / 2, bottom, thin, TICK * u)
    x = math.max(math.min(x, d.width - half), half)
    if x - half >= taken then
      add_text(d, tick.label, SMALL, x, bottom + (TICK + 13) * u, 0.5)
      taken = x + half
    end
  end
  for _, tick in ipairs(y_ticks) do
    local y = bottom - tick.at * area.height
    add_box(d, GRID, area.x, y - thin / 2, area.width, thin)
    add_box(d, FRAME, area.x - TICK * u, y - thin / 2, TICK * u, thin)
    add_text(d, tick.label, SMALL, area.x - (TICK + 3) * u, y + 4 * u, 1)
  end
  add_box(d, FRAME, area.x - thin, area.y, thin, area.height + thin)
  add_box(d, FRAME, area.x, bottom, area.width, thin)
  if chart.xlabel then
    local label = shorten(d, chart.xlabel, LABEL, area.width)
    add_text(d, label, LABEL, area.x + area.width / 2, bottom + (TICK + 14 + LINE) * u, 0.5)
  end
  if chart.ylabel then
    local label = shorten(d, chart.ylabel, LABEL, area.height)
    add_text(d, label, LABEL, (EDGE + 9) * u, area.y + area.height / 2, 0.5).is_turned = true
  end
end

---@param d wick.plot.Drawing
---@param chart wick.plot.Chart
---@param area wick.plot.Area
local function add_series(d, chart, area)
  local u, bottom = d.unit, area.y + area.height
  local size, corner = wick.tensor { area.width, -area.height }, wick.tensor { area.x, bottom }
  for i, series in ipairs(chart.series) do
    if chart.kind == "histogram" then
      for _, bar in ipairs(geometry.bars(chart, series)) do
        local width, height =
          (bar.right - bar.left) * area.width, math.max(bar.top * area.height, u)
        local gap = width >= 5 * u and math.floor(u) or 0
        local box = add_box(
          d,
          colour_of(i),
          area.x + bar.left * area.width + gap / 2,
          bottom - height,
          width - gap,
          height
        )
        box.opacity = #chart.series > 1 and 0.6 or nil
      end
    else
      local detail = (chart.kind == "line" and 1.5 or 0.75) / u
      local lines, dots = geometry.marks(
        chart,
        series,
        math.ceil(area.width * detail),
        math.ceil(area.height * detail)
      )
      local dot = math.max(math.min(30 / (#series.y + 1) ^ (1 / 3), 6), 2.5)
      for _, stroke in ipairs { { lines, #lines > 1000 and 1.1 or 1.7 }, { dots, dot } } do
        local segments = stroke[1] * size + corner
        d[#d + 1] = #segments > 0
            and {
              kind = "stroke",
              colour = colour_of(i),
              segments = segments,
              width = stroke[2] * u,
            }
          or nil
      end
    end
  end
end

--- Adds a heat map's colour scale, and gives its right edge.
---@param d wick.plot.Drawing
---@param scale {axis: wick.plot.Axis, pixels: wick.Tensor}
---@param area wick.plot.Area
---@return number
local function add_scale(d, scale, area)
  local u = d.unit
  local bar = {
    x = round(area.x + area.width + 12 * u),
    y = area.y,
    width = round(12 * u),
    height = area.height,
  }
  local ticks, width = upright_ticks(d, scale.axis, area.height)
  add_bitmap(d, scale.pixels:flip(3):transpose(2, 3), bar)
  for _, tick in ipairs(ticks) do
    local x, y = bar.x + bar.width, area.y + (1 - tick.at) * (area.height - 1)
    add_box(d, FRAME, x, y, TICK * u, math.floor(u))
    add_text(d, tick.label, SMALL, x + (TICK + 3) * u, y + 4 * u, 0)
  end
  return bar.x + bar.width + width
end

--- Where the data goes, after room for all that surrounds it. Adds the legend.
---@param d wick.plot.Drawing
---@param chart wick.plot.Chart
---@return wick.plot.Area, wick.plot.Tick[]
local function place_area(d, chart)
  local u, ticks = d.unit, {}
  local top, left, right =
    (EDGE + (chart.title and 24 or 0)) * u, (EDGE + (chart.ylabel and LINE or 0)) * u, EDGE * u
  local below = (
    EDGE
    + (chart.x and 16 or 0)
    + (chart.xlabel and LINE or 0)
    + (chart.note and LINE or 0)
  ) * u
  local height = d.height - top - below
  if chart.y then left = left + select(2, upright_ticks(d, chart.y, height)) end
  if chart.scale then
    right = right + 24 * u + select(2, upright_ticks(d, chart.scale.axis, height))
  end
  left = math.min(left, d.width / 2)
  local legend = add_legend(d, chart, left, top - 2 * u)
  local width
  width, height =
    math.max(math.floor(d.width - left - right), 8), math.max(math.floor(height - legend), 8)
  if chart.pixels then
    width, height = pictures.fit(chart, width, height)
  end
  if chart.y then ticks = upright_ticks(d, chart.y, height) end
  return { x = round(left), y = round(top + legend), width = width, height = height, below = below },
    ticks
end

---@param chart wick.plot.Chart
---@param width integer?
---@param height integer?
---@return wick.plot.Drawing
return function(chart, width, height)
  local d =
    { width = width or height and math.min(round(height * 1.6), 4096) or 960, title = chart.title }
  d.height = height or math.max(round(d.width / 1.6), 160)
  d.unit = math.max(math.min(d.width / 640, d.height / 400), 1)
  local area, ticks = place_area(d, chart)
  local u = d.unit
  if chart.kind == "image" then
    -- Under a title that is wider, or in a width that was asked for, an image is centred.
    local words =
      math.max(width_of(d, chart.title or "", TITLE), width_of(d, chart.note or "", SMALL))
    d.width = width or math.min(math.ceil(math.max(area.width, words) + 2 * EDGE * u), d.width)
    area.x = math.floor((d.width - area.width) / 2)
  else
    add_axes(d, chart, area, ticks)
  end
  if chart.scale then
    local right =
      math.max(add_scale(d, chart.scale, area), width_of(d, chart.title or "", TITLE) + EDGE * u)
    d.width = width or math.min(math.ceil(right + EDGE * u), d.width)
  end
  if chart.pixels then
    add_bitmap(d, chart.pixels, area)
    d.height = height or round(area.y + area.height + area.below)
  end
  add_series(d, chart, area)
  if chart.title then
    local title = shorten(d, chart.title, TITLE, d.width - 2 * EDGE * u + 1)
    local half = width_of(d, title, TITLE) / 2 + EDGE * u
    local x = math.max(math.min(area.x + area.width / 2, d.width - half), half)
    add_text(d, title, TITLE, x, (EDGE + 11) * u, 0.5).is_bold = true
  end
  if chart.note then
    add_text(d, chart.note, SMALL, d.width - EDGE * u, d.height - (EDGE - 2) * u, 1)
  end
  return d
end
