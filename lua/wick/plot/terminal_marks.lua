--- A chart's data as rows of characters.
local geometry = require "wick.plot.geometry"
local pictures = require "wick.plot.pictures"
local wick = require "wick"

local marks = {}

---@alias wick.plot.Screen {columns: integer, rows: integer, color: boolean, ascii: boolean}

-- Of the terminal's 256 colours, those nearest to a file's that show on black and on white.
local PALETTE = { 32, 166, 36, 175, 178, 74, 99, 245 }
local MARKERS = { "*", "o", "+", "x", "#", "@", "%", "=" }
local EIGHTHS = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }
local SHADES = { " ", "░", "▒", "▓", "█" }
local ASCII_SHADES = { " ", ".", ":", "-", "=", "+", "*", "#", "%", "@" }
local BRAILLE_BITS = { { 1, 8 }, { 2, 16 }, { 4, 32 }, { 64, 128 } }
local RESET = "\27[0m"

---@param list any[]
---@param i integer
---@return any
local function cycle(list, i) return list[(i - 1) % #list + 1] end

---@param screen wick.plot.Screen
---@param i integer a series
---@param mark string
---@return string
local function paint(screen, i, mark)
  return screen.color and ("\27[38;5;%dm%s"):format(cycle(PALETTE, i), mark) .. RESET or mark
end

--- The character for a series, where braille or blocks would not tell it from the others.
---@param screen wick.plot.Screen
---@param chart wick.plot.Chart
---@param i integer
---@return string?
local function marker_of(screen, chart, i)
  if not screen.ascii and (screen.color or #chart.series == 1) then return nil end
  return chart.kind == "histogram" and #chart.series == 1 and "#" or cycle(MARKERS, i)
end

--- What stands for a series in the legend.
---@param screen wick.plot.Screen
---@param chart wick.plot.Chart
---@param i integer
---@return string
function marks.key(screen, chart, i) return paint(screen, i, marker_of(screen, chart, i) or "■") end

--- For each cell from the top, the braille bits that a series touches.
---@param chart wick.plot.Chart
---@param series wick.plot.Series
---@param width integer
---@param height integer
---@return integer[][]
local function dot_cells(chart, series, width, height)
  local across, down = 2 * width, 4 * height
  local ends = wick.cat { geometry.marks(chart, series, 2 * across, 2 * down) }
      * wick.tensor { across, -down }
    + wick.tensor { 0, down }
  local from, along = ends:select(2, 1), ends:select(2, 2) - ends:select(2, 1)
  local steps, dots =
    along:abs():amax(2, true):ceil():clamp(1), wick.zeros(down, across, { dtype = "int64" })
  along = along / steps
  geometry.walk(steps:flatten():to "int64" + 1, function(segment, step)
    local at = (from:index_select(1, segment) + along:index_select(1, segment) * step:view(-1, 1)):to "int64"
      + 1
    dots[{ at:select(2, 2):clamp(1, down), at:select(2, 1):clamp(1, across) }] = 1
  end)
  local bits = wick.tensor(BRAILLE_BITS, { dtype = "int64" }):view(4, 1, 2)
  return (dots:view(height, 4, width, 2) * bits):sum({ 2, 4 }):totable()
end

--- For each column, the eighths of a cell up to the top of its tallest bar.
---@param chart wick.plot.Chart
---@param series wick.plot.Series
---@param width integer
---@param height integer
---@return table<integer, integer>
local function bar_tops(chart, series, width, height)
  local tops = {}
  for _, bar in ipairs(geometry.bars(chart, series)) do
    local first = math.min(math.floor(bar.left * width + 1.5), width)
    for x = first, math.max(math.floor(bar.right * width + 0.5), first) do
      tops[x] = math.max(tops[x] or 1, math.floor(bar.top * height * 8 + 0.5))
    end
  end
  return tops
end

--- The rows of a chart of series. Of two bars in a cell, the lower is in front.
---@param screen wick.plot.Screen
---@param chart wick.plot.Chart
---@param width integer
---@param height integer
---@return string[]
function marks.series_rows(screen, chart, width, height)
  local layers, rows, has_bars = {}, {}, chart.kind == "histogram"
  for i, series in ipairs(chart.series) do
    layers[i] = (has_bars and bar_tops or dot_cells)(chart, series, width, height)
  end
  for y = 1, height do
    local cells = {}
    for x = 1, width do
      local front, amount, is_full = nil, math.huge, false
      for i, layer in ipairs(layers) do
        local own = has_bars and (layer[x] or 0) - 8 * (height - y) or layer[y][x]
        if own > 0 and (own <= amount or not has_bars) then
          front, amount = i, own
        end
        is_full = is_full or own >= 8
      end
      cells[x] = front
          and paint(
            screen,
            front,
            marker_of(screen, chart, front)
              or has_bars and EIGHTHS[is_full and 8 or amount]
              or string.char(226, 160 + math.floor(amount / 64), 128 + amount % 64)
          )
        or " "
    end
    rows[y] = table.concat(cells)
  end
  return rows
end

--- The end of the escape sequence for a pixel's colour, among 256 unless the terminal has all.
---@param rgb integer[]
---@return string
local function colour_code(rgb)
  local depth = os.getenv "COLORTERM"
  if depth == "truecolor" or depth == "24bit" then return "2;" .. table.concat(rgb, ";") end
  local code, grey = 0, (rgb[1] + rgb[2] + rgb[3]) / 3
  local is_grey = grey > 4 and grey < 247
  for _, value in ipairs(rgb) do
    code = code * 6 + (value < 48 and 0 or math.max(math.floor((value - 35) / 40), 1))
    is_grey = is_grey and math.abs(value - grey) < 10
  end
  return "5;"
    .. (is_grey and 232 + math.max(math.min(math.floor((grey - 3) / 10), 23), 0) or 16 + code)
end

--- Pixels as rows of text: two to a cell with colour and half blocks, and else one.
---@param screen wick.plot.Screen
---@param pixels wick.Tensor
---@param width integer
---@param height integer in halves of a cell
---@param darkest number the grey level of a blank
---@param lightest number
---@return string[]
function marks.pixel_rows(screen, pixels, width, height, darkest, lightest)
  local has_halves, rows = screen.color and not screen.ascii, {}
  local shades = screen.ascii and ASCII_SHADES or SHADES
  local grid = pictures
    .resize(pixels, width, has_halves and height or math.ceil(height / 2))
    :permute(2, 3, 1)
    :totable()
  for y = 1, #grid, has_halves and 2 or 1 do
    local cells = {}
    for x, rgb in ipairs(grid[y]) do
      if has_halves then
        local below = grid[y + 1] and ";48;" .. colour_code(grid[y + 1][x]) or ""
        cells[x] = ("\27[38;%s%sm▀"):format(colour_code(rgb), below)
      elseif screen.color then
        cells[x] = ("\27[48;%sm "):format(colour_code(rgb))
      else
        local share = (0.299 * rgb[1] + 0.587 * rgb[2] + 0.114 * rgb[3] - darkest)
          / (lightest - darkest)
        cells[x] = share > 1.05 and "?"
          or shades[math.max(math.min(math.floor(share * #shades) + 1, #shades), 1)]
      end
    end
    rows[#rows + 1] = table.concat(cells) .. (screen.color and RESET or "")
  end
  return rows
end

return marks
