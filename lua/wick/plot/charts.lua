--- Charts of series: curves, dots and histograms.
local arguments = require "wick.arguments"
local axis = require "wick.plot.axis"
local core = require "wick.core"
local geometry = require "wick.plot.geometry"
local inputs = require "wick.plot.inputs"
local wick = require "wick"

local unpack = table.unpack or unpack

local charts = {}

local OPTIONS = { "title", "xlabel", "ylabel", "labels", "xscale", "yscale", "xlim", "ylim" }
local POINTS = { "*", "x", unpack(OPTIONS) }
local HISTOGRAM = { "bins", "*", unpack(OPTIONS) }
local FLOAT64 = { dtype = "float64" }

local MARGIN = 0.04
-- In sides of the plot. Drawing takes time by the length, and a longer curve is a solid blot.
local LONGEST_CURVE = 20000

--- The scale and limits that the options give to the axis "x" or "y".
---@param name string
---@param given table<string, any>
---@param letter string
---@return {low: number?, high: number?, is_log: boolean}
local function limits_of(name, given, letter)
  local scale, what = given[letter .. "scale"], letter .. "lim"
  local is_log, pair = scale == "log", given[what] or {}
  arguments.expect(
    is_log or not scale or scale == "linear",
    name,
    letter .. "scale",
    '"linear" or "log"',
    scale
  )
  local is_pair = arguments.is_plain(pair) and not arguments.is_options(pair) and pair[3] == nil
  arguments.expect(is_pair, name, what, "{low, high}", pair)
  local low, high =
    inputs.limit(name, "an end of " .. what, pair[1]),
    inputs.limit(name, "an end of " .. what, pair[2])
  if low and high and low >= high then arguments.fail(name, "%s must go from low to high", what) end
  if not is_log then return { low = low, high = high, is_log = false } end
  arguments.expect((low or high or 1) > 0, name, what, "positive on a log scale", low or high)
  return { low = low and math.log(low, 10), high = high and math.log(high, 10), is_log = true }
end

---@param values wick.Tensor
---@return boolean
local function is_whole(values) return not values:frac():abs():gt(0):any():item() end

--- Whether a table with names, after `x`, has series for it rather than options.
---@param x any
---@param named table
---@return boolean
local function names_series(x, named)
  for _, option in ipairs(POINTS) do
    if named[option] ~= nil then return false end
  end
  local item = select(2, next(named))
  local function length(value)
    return core.is_tensor(value) and value:numel() or arguments.is_plain(value) and #value
  end
  return core.is_tensor(item) or length(item) == length(x)
end

---@param name string
---@param first any
---@param ... any
---@return any y, table<string, any> options
local function parse_points(name, first, ...)
  local second = ...
  local is_last = select(2, ...) == nil
  local is_empty = arguments.is_plain(second) and next(second) == nil
  local is_named = arguments.is_options(second) and not names_series(first, second)
  if second == nil or is_last and (is_named or is_empty) then
    return first, arguments.parse(name, POINTS, ...)
  end
  local given = arguments.parse(name, POINTS, select(2, ...))
  if given.x ~= nil then arguments.fail(name, "x is given twice") end
  given.x = first
  return second, given
end

---@param name string
---@param item {data: any, label: string?}
---@param shared wick.Tensor? the x of all series that have none
---@return wick.plot.Series
local function read_points(name, item, shared)
  local of = item.label and (' of "%s"'):format(item.label) or ""
  local own = arguments.is_options(item.data)
      and arguments.parse(name, { "*", "x", "y" }, item.data)
    or { y = item.data }
  local y = inputs.vector(name, "y" .. of, own.y)
  local x = own.x and inputs.vector(name, "x" .. of, own.x)
    or shared
    or wick.arange(1, #y + 1, FLOAT64)
  if #x ~= #y then arguments.fail(name, "x has %d values, but y%s has %d", #x, of, #y) end
  return { x = x, y = y, label = item.label }
end

---@param name string
---@param chart wick.plot.Chart
local function refuse_scribbles(name, chart)
  local length = 0
  for _, series in ipairs(chart.series) do
    local steps = #series.x > 1000 and geometry.steps(series.x)
    if steps and steps:lt(0):any():item() and steps:gt(0):any():item() then
      local lines = geometry.marks(chart, series, 1000, 1000)
      length = length + (lines:select(2, 2) - lines:select(2, 1)):abs():sum():item()
    end
  end
  if length > LONGEST_CURVE then
    arguments.fail(name, "x goes back and forth too often for a curve; sort by x, or use scatter")
  end
end

---@param name string
---@param kind "line"|"scatter"
---@param ... any
---@return wick.plot.Chart
function charts.points(name, kind, ...)
  local data, given = parse_points(name, ...)
  arguments.expect(data ~= nil, name, "y", "a tensor or a list", nil)
  local x_limits, y_limits = limits_of(name, given, "x"), limits_of(name, given, "y")
  local shared = given.x ~= nil and inputs.vector(name, "x", given.x) or nil
  local list, xs, ys, lost, has_whole_x = {}, {}, {}, 0, true
  for i, item in ipairs(inputs.series(name, data, given.labels, true)) do
    local series = read_points(name, item, shared)
    has_whole_x = has_whole_x and is_whole(series.x)
    if x_limits.is_log then series.x = series.x:log10() end
    if y_limits.is_log then series.y = series.y:log10() end
    lost = lost + #series.y - series.x:isfinite():logical_and(series.y:isfinite()):sum():item()
    -- The y axis follows the part that xlim leaves in view.
    local in_view =
      series.x:ge(x_limits.low or -math.huge):logical_and(series.x:le(x_limits.high or math.huge))
    list[i], xs[i], ys[i] = series, series.x, series.y:masked_select(in_view)
  end
  local chart = inputs.chart(name, kind, given, lost)
  local least, most = axis.extent(xs)
  if least == most and has_whole_x and not x_limits.is_log and least and math.abs(least) < 1e9 then
    least, most = least - 1, most + 1
  end
  chart.series, chart.x = list, axis.new(least, most, x_limits, MARGIN / 2)
  chart.x.is_whole = has_whole_x and chart.x.high - chart.x.low >= 1
  least, most = axis.extent(ys)
  chart.y = axis.new(least, most, y_limits, MARGIN)
  if not least and lost == 0 then chart.note = "no data" end
  if kind == "line" then refuse_scribbles(name, chart) end
  return chart
end

--- The range that the bins span, and how many they are.
---@param samples wick.Tensor[]
---@param limits table
---@param bins integer?
---@return wick.plot.Axis, integer
local function choose_bins(samples, limits, bins)
  local least, most = axis.extent(samples)
  local count, are_whole = 0, not (bins or limits.is_log or limits.low or limits.high)
  for _, values in ipairs(samples) do
    count, are_whole = math.max(count, #values), are_whole and is_whole(values)
  end
  bins = bins or math.max(math.min(math.ceil(2 * count ^ (1 / 3)), 60), 5)
  if not (are_whole and least and most and math.max(-least, most) < 1e12) then
    return axis.new(least, most, limits, 0), bins
  end
  -- Each bin gets as many whole numbers as the others, or the bars would show a false pattern.
  local span = most - least + 1
  local width = span <= 60 and 1 or math.ceil(span / bins)
  bins = math.ceil(span / width)
  return { low = least - 0.5, high = least - 0.5 + bins * width, is_whole = true }, bins
end

---@param name string
---@param data any
---@param ... any
---@return wick.plot.Chart
function charts.histogram(name, data, ...)
  local given = arguments.parse(name, HISTOGRAM, ...)
  arguments.expect(data ~= nil, name, "values", "a tensor or a list", nil)
  inputs.expect_whole(name, given, "bins", 1, 1000)
  local x_limits, y_limits = limits_of(name, given, "x"), limits_of(name, given, "y")
  local items, samples, lost = inputs.series(name, data, given.labels), {}, 0
  for i, item in ipairs(items) do
    local values = inputs.tensor(name, item.label or "values", item.data, "float64")
    if x_limits.is_log then values = values:log10() end
    samples[i] = values:masked_select(values:isfinite())
    lost = lost + values:numel() - #samples[i]
  end
  local chart, heights = inputs.chart(name, "histogram", given, lost), {}
  local range, bins = choose_bins(samples, x_limits, given.bins)
  local shares = wick.arange(bins + 1, FLOAT64) / bins
  local step = range.high / bins - range.low / bins
  local edges = step * bins < math.huge and wick.arange(bins + 1, FLOAT64) * step + range.low
    or (1 - shares) * range.low + shares * range.high
  edges[bins + 1] = range.high
  chart.x = axis.new(range.low, range.high, x_limits, MARGIN / 2)
  chart.x.is_whole = range.is_whole
  for i, values in ipairs(samples) do
    local counts = wick.histogram(values, edges)
    heights[i] = y_limits.is_log and counts:log10() or counts
    chart.series[i] = { x = axis.position(chart.x, edges), y = heights[i], label = items[i].label }
  end
  -- A count of 1 must have a height on a log scale too.
  local floor = y_limits.is_log and -0.3 or 0
  y_limits.low = y_limits.low or math.min(floor, (y_limits.high or math.huge) - 1)
  chart.y = axis.new(floor, math.max(select(2, axis.extent(heights)) or 1, 1), y_limits, MARGIN)
  chart.y.is_whole = chart.y.high - chart.y.low >= 1
  if not axis.extent(samples) and lost == 0 then chart.note = "no data" end
  return chart
end

return charts
