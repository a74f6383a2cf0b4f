--- Series as line segments: float64 `[count, 2 ends, x and y]`, in a square from 0 to 1.
local axis = require "wick.plot.axis"
local wick = require "wick"

local geometry = {}

---@param rows wick.Tensor
---@param mask wick.Tensor
---@return wick.Tensor
local function pick(rows, mask) return rows:index_select(1, mask:nonzero():flatten()) end

--- All but the last of some rows, and all but the first.
---@param rows wick.Tensor
---@return wick.Tensor, wick.Tensor
local function neighbours(rows) return rows:slice(1, 1, #rows - 1), rows:slice(1, 2, #rows) end

--- The differences between neighbours in a vector.
---@param values wick.Tensor
---@return wick.Tensor
function geometry.steps(values)
  local before, after = neighbours(values)
  return after - before
end

--- The parts of segments that are inside the square.
---@param from wick.Tensor
---@param to wick.Tensor
---@return wick.Tensor
local function clip(from, to)
  local along = to - from
  local divisor = wick.where(along:eq(0), 1e-30, along)
  local a, b = (-1e-9 - from) / divisor, (1 + 1e-9 - from) / divisor
  local enters, leaves =
    a:minimum(b):amax(2, true):clamp(0), a:maximum(b):amin(2, true):clamp { max = 1 }
  local ends = wick.stack({ from + along * enters, from + along * leaves }, 2)
  return pick(ends, enters:le(leaves):flatten()):clamp(0, 1)
end

--- Of each run of points in one column, the first, last, lowest and highest draw the same picture as
--- all of them. Gives their positions, and the run of each.
---@param points wick.Tensor
---@param columns integer
---@return wick.Tensor, wick.Tensor
local function outline(points, columns)
  local column, y =
    (points:select(2, 1) * columns):floor():clamp(-1, columns + 1), points:select(2, 2)
  local changes, yes = geometry.steps(column):ne(0), wick.tensor { true }
  local starts = wick.cat { yes, changes }
  local run, kept = starts:cumsum(1), starts:logical_or(wick.cat { changes, yes })
  local count, order = run:get(-1), wick.arange(1, #y + 1)
  local function reduce(values, how)
    local into = wick.zeros(count, { dtype = values.dtype })
    return into:scatter_reduce(1, run, values, how, { include_self = false })
  end
  for _, how in ipairs { "amin", "amax" } do
    local is_extreme = y:eq(reduce(y, how):index_select(1, run))
    kept[reduce(order * is_extreme, "amax")] = true
  end
  return order:masked_select(kept), run:masked_select(kept)
end

--- The points inside the square as segments of no length; of many, one for each cell of a grid.
---@param points wick.Tensor
---@param columns integer
---@param rows integer
---@return wick.Tensor
local function dots(points, columns, rows)
  points = pick(points, points:ge(0):logical_and(points:le(1)):all(2))
  if #points > 5000 then
    local cell = (points:select(2, 2) * rows):floor() * (columns + 1)
      + (points:select(2, 1) * columns):floor()
      + 1
    local last = wick.zeros((rows + 1) * (columns + 1), { dtype = "int64" })
    last:scatter_reduce_(1, cell:to "int64", wick.arange(1, #points + 1), "amax")
    points = points:index_select(1, last:masked_select(last:gt(0)))
  end
  return wick.stack({ points, points }, 2)
end

--- The lines and the dots of a series, in as much detail as a grid of that size shows. A curve has
--- dots for the points with no neighbour.
---@param chart wick.plot.Chart
---@param series wick.plot.Series
---@param columns integer
---@param rows integer
---@return wick.Tensor lines, wick.Tensor dots
function geometry.marks(chart, series, columns, rows)
  local points =
    wick.stack({ axis.positions(chart.x, series.x), axis.positions(chart.y, series.y) }, 2)
  local places = (series.x * 0 + series.y * 0):eq(0):nonzero():flatten()
  points = points:index_select(1, places)
  if chart.kind == "scatter" or #points < 2 then
    return wick.zeros(0, 2, 2, { dtype = "float64" }), dots(points, columns, rows)
  end
  local is_joined = geometry.steps(places):eq(1)
  if #points > 4 * columns then
    local kept, runs = outline(points, columns)
    points = points:index_select(1, kept)
    is_joined =
      geometry.steps(places:index_select(1, kept)):eq(1):logical_or(geometry.steps(runs):eq(0))
  end
  local from, to = neighbours(points)
  local no = wick.tensor { false }
  local is_alone = wick.cat({ no, is_joined }):logical_or(wick.cat { is_joined, no }):logical_not()
  return clip(pick(from, is_joined), pick(to, is_joined)),
    dots(pick(points, is_alone), columns, rows)
end

--- The bars of a histogram that have a height, in the same square.
---@param chart wick.plot.Chart
---@param series wick.plot.Series
---@return {left: number, right: number, top: number}[]
function geometry.bars(chart, series)
  local bars, edges = {}, series.x:totable()
  for i, top in ipairs(axis.position(chart.y, series.y):clamp(0, 1):totable()) do
    bars[#bars + 1] = top > 0 and { left = edges[i], right = edges[i + 1], top = top } or nil
  end
  return bars
end

--- Calls `visit(segment, step)` on bounded batches of steps along segments, of which each has its
--- count. The first tensor has the segment of each step, and the second its place there from 0.
---@param counts wick.Tensor int64
---@param visit fun(segment: wick.Tensor, step: wick.Tensor)
function geometry.walk(counts, visit)
  local BATCH, ends = 16384, counts:cumsum(1)
  local starts, total = ends - counts, #ends > 0 and ends:get(-1) or 0
  for first = 0, total - 1, BATCH do
    local steps = wick.arange(first, math.min(first + BATCH, total))
    local segment = wick.searchsorted(ends, steps, { right = true })
    visit(segment, steps - starts:index_select(1, segment))
  end
end

return geometry
