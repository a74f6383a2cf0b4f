--- Charts of pixels: images and heat maps.
local arguments = require "wick.arguments"
local axis = require "wick.plot.axis"
local core = require "wick.core"
local inputs = require "wick.plot.inputs"
local wick = require "wick"

local pictures = {}

-- Nine even steps along viridis, whose lightness rises steadily also for colour-blind eyes.
local SCALE = {
  { 68, 71, 59, 44, 33, 40, 94, 173, 253 },
  { 1, 45, 82, 114, 145, 174, 201, 220, 231 },
  { 84, 123, 139, 142, 140, 128, 98, 48, 37 },
}

--- The range from `vmin` to `vmax`, or else over what is given.
---@param name string
---@param given table<string, any>
---@param least number?
---@param most number?
---@return wick.plot.Axis
local function range_of(name, given, least, most)
  local low, high = inputs.limit(name, "vmin", given.vmin), inputs.limit(name, "vmax", given.vmax)
  if low and high and low >= high then arguments.fail(name, "vmin must be less than vmax") end
  return axis.new(least, most, { low = low, high = high }, 0)
end

--- Images side by side, with white between them.
---@param batch wick.Tensor uint8 `[count, 3, height, width]`
---@param across integer
---@return wick.Tensor
local function grid_of(batch, across)
  local height, width, down = batch:size(3), batch:size(4), math.ceil(#batch / across)
  local gap = math.ceil(math.max(height, width) / 32)
  local cells = wick.full({ down * across, 3, height + gap, width + gap }, 255, { dtype = "uint8" })
  cells[{ { 1, #batch }, {}, { 1, height }, { 1, width } }] = batch
  local grid = cells:view(down, across, 3, height + gap, -1):permute(3, 1, 4, 2, 5)
  return grid:reshape(3, down * (height + gap), -1)[{ {}, { 1, -1 - gap }, { 1, -1 - gap } }]
end

--- An image, a batch or a list as `[count, channels, height, width]`.
---@param name string
---@param pixels any
---@return wick.Tensor
local function batch_of(name, pixels)
  local batch = inputs.tensor(name, "pixels", pixels)
  if not core.is_tensor(pixels) and core.is_tensor(pixels[1]) and batch.ndim == 3 then
    batch = batch:unsqueeze(2)
  end
  local channels = batch.ndim == 2 and 1 or (batch.ndim == 3 or batch.ndim == 4) and batch:size(-3)
  if batch:numel() == 0 or channels ~= 1 and channels ~= 3 and channels ~= 4 then
    local is_last = channels and (batch:size(-1) == 3 or batch:size(-1) == 4)
    local hint = is_last and "; for channels that come last, use movedim(-1, -3)"
      or batch.ndim == 3 and "; for a batch of grey images, use unsqueeze(2)"
    local message =
      "pixels must be [channels, height, width] with 1, 3 or 4 channels, or a batch of such, got [%s]%s"
    arguments.fail(name, message, table.concat(batch.shape, ", "), batch:numel() > 0 and hint or "")
  end
  return batch:reshape(-1, channels, batch:size(-2), batch:size(-1))
end

---@param name string
---@param pixels any
---@param ... any
---@return wick.plot.Chart
function pictures.image(name, pixels, ...)
  local given = arguments.parse(name, { "*", "title", "vmin", "vmax", "nrow" }, ...)
  inputs.expect_whole(name, given, "nrow", 1, 10000)
  local batch = batch_of(name, pixels)
  local values, white = batch:to "float64", batch.dtype == "uint8" and 255 or 1
  local colours = values:slice(2, 1, 3)
  local least, most = axis.extent { colours }
  if not least or least >= 0 and most <= white then
    least, most = 0, white
  end
  local shares = axis.position(range_of(name, given, least, most), colours):clamp(0, 1)
  if batch:size(2) == 4 then
    local opacity = (values:slice(2, 4, 4) / (batch:is_floating_point() and 1 or 255)):clamp(0, 1)
    shares = shares * opacity + (1 - opacity)
  end
  local is_finite = values:isfinite()
  local magenta = wick.tensor({ 1, 0, 1 }):view(3, 1, 1)
  local rgb = (wick.where(is_finite:all(2, true), shares, magenta) * 255):round():to "uint8"
  local chart = inputs.chart(name, "image", given, values:numel() - is_finite:sum():item())
  local across = given.nrow or math.ceil(math.sqrt(#rgb * 2 * rgb:size(3) / rgb:size(4)) / 2) * 2
  chart.pixels = grid_of(rgb, math.min(across, #rgb))
  return chart
end

---@param name string
---@param matrix any
---@param ... any
---@return wick.plot.Chart
function pictures.heatmap(name, matrix, ...)
  local given = arguments.parse(name, { "*", "title", "xlabel", "ylabel", "vmin", "vmax" }, ...)
  local values = inputs.tensor(name, "matrix", matrix, "float64")
  while values.ndim > 2 and #values == 1 do
    values = values[1]
  end
  local is_matrix = values.ndim == 2 and values:numel() > 0
  arguments.expect(is_matrix, name, "matrix", "of two dims and not empty", values)
  local range, is_finite = range_of(name, given, axis.extent { values }), values:isfinite()
  local stops = wick.tensor(SCALE):unsqueeze(1)
  local colours =
    wick.nn.interpolate(stops, { size = 256, mode = "linear", align_corners = true })[1]
  colours = wick.cat({ colours:round(), wick.full({ 3, 1 }, 255) }, 2):to "uint8"
  local levels =
    wick.where(is_finite, (axis.position(range, values):clamp(0, 1) * 255):round() + 1, 257)
  local chart = inputs.chart(name, "heatmap", given, values:numel() - is_finite:sum():item())
  local rows, columns = values:size(1), values:size(2)
  chart.pixels = colours:index_select(2, levels:to("int64"):flatten()):view(3, rows, columns)
  chart.scale = { axis = range, pixels = colours:slice(2, 1, 256):unsqueeze(2) }
  chart.x = { low = 0.5, high = columns + 0.5, is_whole = true }
  chart.y = { low = 0.5, high = rows + 0.5, is_whole = true, is_reversed = true }
  return chart
end

--- Pixels at another size: averaged where they shrink, and repeated where they grow.
---@param pixels wick.Tensor uint8 RGB
---@param width integer
---@param height integer
---@return wick.Tensor
function pictures.resize(pixels, width, height)
  local kept = { math.min(height, pixels:size(2)), math.min(width, pixels:size(3)) }
  pixels = wick.nn.adaptive_avg_pool2d(pixels:to "float32", kept):round():to "uint8"
  for i, size in ipairs { height, width } do
    local sources = (wick.arange(size, { dtype = "float64" }) + 0.5) * (kept[i] / size) + 1
    pixels = pixels:index_select(i + 1, sources:to "int64")
  end
  return pixels
end

--- The size at which a chart's pixels fit a box. An image keeps its shape, and grows by a whole
--- factor. A heat map has square cells, unless that would make it a strip.
---@param chart wick.plot.Chart
---@param width number
---@param height number
---@return integer width, integer height
function pictures.fit(chart, width, height)
  local pixels = assert(chart.pixels)
  local rows, columns = pixels:size(2), pixels:size(3)
  local factor = math.min(width / columns, height / rows)
  if factor >= 2 or factor >= 1 and not chart.scale then factor = math.floor(factor) end
  local least = chart.scale and math.min(width, height) / 2 or 1
  return math.floor(math.max(columns * factor, least, 1) + 1e-6),
    math.floor(math.max(rows * factor, least, 1) + 1e-6)
end

return pictures
