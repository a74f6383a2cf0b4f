--- A chart as text.
local axis = require "wick.plot.axis"
local marks = require "wick.plot.terminal_marks"
local pictures = require "wick.plot.pictures"
local text = require "wick.display.text"

local FRAME = { side = "│", side_tick = "┤", corner = "└", base = "─", base_tick = "┬" }
local ASCII_FRAME = { side = "|", side_tick = "+", corner = "+", base = "-", base_tick = "+" }

--- The cells that a line takes at most. From U+3000 on, a character may take two.
---@param line string
---@return integer
local function cells_of(line) return text.length(line) + select(2, line:gsub("[\227-\244]", "")) end

---@param line string
---@param room integer
---@return string
local function shorten(line, room)
  local shown, kept = line, room
  while kept > 0 and cells_of(shown) > room do
    shown, kept = text.name(line, kept), kept - 1
  end
  return shown
end

--- The labels of the y axis by row, and the width of the widest.
---@param chart wick.plot.Chart
---@param height integer
---@return table<integer, string>, integer
local function side_labels(chart, height)
  local labels, widest = {}, 0
  for _, tick in ipairs(axis.ticks(chart.y, height, function() return 2 end)) do
    labels[math.min(math.floor((1 - tick.at) * height) + 1, height)] = tick.label
    widest = math.max(widest, #tick.label)
  end
  return labels, widest
end

--- Adds a level axis, and a line with its labels.
---@param lines string[]
---@param screen wick.plot.Screen
---@param of wick.plot.Axis
---@param margin integer the columns before its corner
---@param width integer
local function add_base(lines, screen, of, margin, width)
  local frame, cells, labels = screen.ascii and ASCII_FRAME or FRAME, {}, ""
  for x = 1, width do
    cells[x] = frame.base
  end
  for _, tick in ipairs(axis.ticks(of, width, function(label) return #label + 4 end)) do
    local x, length = math.min(math.floor(tick.at * width) + 1, width), #tick.label
    local start =
      math.max(math.min(margin + x - math.floor((length - 1) / 2), screen.columns - length), 0)
    if (start > #labels or labels == "") and length <= screen.columns then
      cells[x], labels = frame.base_tick, labels .. (" "):rep(start - #labels) .. tick.label
    end
  end
  lines[#lines + 1] = (" "):rep(margin) .. frame.corner .. table.concat(cells)
  lines[#lines + 1] = labels
end

--- The names of the series, in at most three lines.
---@param screen wick.plot.Screen
---@param chart wick.plot.Chart
---@param room integer
---@return string[]
local function legend_of(screen, chart, room)
  local lines, used = {}, math.huge
  for i, series in ipairs(chart.series) do
    local label = series.label and shorten(series.label, room - 7)
    if label and used + cells_of(label) + 9 > room then
      if #lines == 3 then
        lines[3] = lines[3] .. "+" .. #chart.series - i + 1
        break
      end
      lines[#lines + 1], used = "", -2
    end
    if label then
      lines[#lines] = lines[#lines] .. marks.key(screen, chart, i) .. " " .. label .. "  "
      used = used + cells_of(label) + 4
    end
  end
  return lines
end

-- The grey levels at the ends of a heat map's scale.
local SCALE_DARKEST, SCALE_LIGHTEST = 30, 216

--- The lines of a chart that has axes, and the column at which its data is centred.
---@param screen wick.plot.Screen
---@param chart wick.plot.Chart
---@param height integer the rows that it may take
---@return string[], number
local function framed(screen, chart, height)
  local frame = screen.ascii and ASCII_FRAME or FRAME
  local legend = legend_of(screen, chart, screen.columns - 2)
  height = math.max(height - 2 - #legend - (chart.scale and 3 or 0), 3)
  local labels, margin = side_labels(chart, height)
  if margin > screen.columns - 8 then
    labels, margin = {}, 0
  end
  local width, rows = screen.columns - margin - 2, nil
  if chart.pixels then
    local halves
    width, halves = pictures.fit(chart, width, 2 * height)
    rows = marks.pixel_rows(
      screen,
      chart.pixels,
      width,
      halves + halves % 2,
      SCALE_DARKEST,
      SCALE_LIGHTEST
    )
    labels = side_labels(chart, #rows)
  end
  local lines = { chart.ylabel and shorten(chart.ylabel, screen.columns) }
  for y, row in ipairs(rows or marks.series_rows(screen, chart, width, height)) do
    local label = labels[y] or ""
    lines[#lines + 1] = (" "):rep(margin - #label)
      .. label
      .. " "
      .. frame[labels[y] and "side_tick" or "side"]
      .. row
  end
  add_base(lines, screen, chart.x, margin + 1, width)
  if chart.xlabel then
    local label = shorten(chart.xlabel, screen.columns - margin - 2)
    lines[#lines + 1] = (" "):rep(
      margin + 2 + math.max(math.floor((width - cells_of(label)) / 2), 0)
    ) .. label
  end
  for _, line in ipairs(legend) do
    lines[#lines + 1] = "  " .. line
  end
  if chart.scale then
    local length = math.min(math.max(width, 40), screen.columns - margin - 2)
    local bar =
      marks.pixel_rows(screen, chart.scale.pixels, length, 2, SCALE_DARKEST, SCALE_LIGHTEST)[1]
    lines[#lines + 1] = (" "):rep(margin + 2) .. bar
    add_base(lines, screen, chart.scale.axis, margin + 1, length)
  end
  return lines, margin + 2 + width / 2
end

---@param chart wick.plot.Chart
---@param screen wick.plot.Screen
---@return string
return function(chart, screen)
  local height = screen.rows
  local lines, middle
  for _, key in ipairs { "title", "xlabel", "ylabel", "note" } do
    height = height - (chart[key] and 1 or 0)
  end
  if chart.kind == "image" then
    local width, halves = pictures.fit(chart, screen.columns, 2 * height)
    lines, middle = marks.pixel_rows(screen, assert(chart.pixels), width, halves, 0, 255), width / 2
  else
    lines, middle = framed(screen, chart, height)
  end
  if chart.title then
    local title = shorten(chart.title, screen.columns)
    local indent =
      math.min(math.floor(middle - cells_of(title) / 2), screen.columns - cells_of(title))
    table.insert(
      lines,
      1,
      (" "):rep(indent) .. (screen.color and "\27[1m" .. title .. "\27[0m" or title)
    )
  end
  lines[#lines + 1] = chart.note and shorten(chart.note, screen.columns)
  for i, line in ipairs(lines) do
    lines[i] = line:match "^.*[^ ]" or ""
  end
  return table.concat(lines, "\n")
end
