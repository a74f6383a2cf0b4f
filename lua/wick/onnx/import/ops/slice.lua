--- Ops that cut or pad.
local axes = require "wick.onnx.import.axes"
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"
local values = require "wick.onnx.import.values"

local ops, pad = core.functions, core.nn.pad
local unpack = table.unpack or unpack

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

-- Exporters write the largest integer for "to the end". No size is over this one.
local FAR = math.floor(2 ^ 59)

--- Puts each list's items at the places of their axes, among `fills` for the other dims.
---@param node wick.onnx.Node
---@param chosen? wick.onnx.Scalar[] the axes; the first ones if left out
---@param at integer the input that has them
---@param fills wick.onnx.Scalar[]
---@param items wick.onnx.Scalar[]
---@return wick.onnx.Scalar[]
local function by_dim(node, chosen, at, fills, items)
  local count = chosen and #chosen or math.min(#items, #fills)
  node:expect(#items == count, "it has %d numbers for %d axes", #items, count)
  if chosen and not scalar.all_known(chosen) then
    local spread =
      axes.spread(axes.dims(node, at, #fills), values.vector(items), values.vector(fills))
    return values.items(spread) or {}
  end
  local dims = chosen and node:dims(chosen, #fills)
  for i, item in ipairs(items) do
    fills[dims and dims[i] or i] = item
  end
  return fills
end

---@param count integer
---@param item any
---@return any[]
local function repeated(count, item)
  local list = {}
  for i = 1, count do
    list[i] = item
  end
  return list
end

---@param list wick.onnx.Scalar[]
---@return wick.onnx.Scalar[]
local function within_reach(list)
  for i, item in ipairs(list) do
    if not core.is_size(item) then list[i] = scalar.clamp(item, -FAR, FAR) end
  end
  return list
end

--- As Python slices.
---@param x wick.Tensor
---@param dim integer
---@param start wick.onnx.Scalar
---@param stop wick.onnx.Scalar
---@param step wick.onnx.Scalar
---@return wick.Tensor
local function cut(x, dim, start, stop, step)
  if start == 0 and stop == FAR and step == 1 then return x end
  local size, falls = x:size(dim), scalar.lt(step, 0)
  local shift = scalar.where(falls, 1, 0)
  start = start == 0 and falls == false and 0
    or scalar.clamp(scalar.from_front(start, size), 0, size - shift)
  stop = scalar.clamp(scalar.from_front(stop, size), -shift, size - shift)
  if falls == false then return x:slice(dim, start + 1, scalar.max(start, stop), step) end
  stop = scalar.where(falls, scalar.min(start, stop), scalar.max(start, stop))
  return x:index_select(dim, ops.arange(start + 1, stop + 1, step))
end

function onnx.Slice(node)
  local x, chosen = node:tensor(1), node:list("axes", 4, 10)
  local starts, stops = node:list("starts", 2, 10), node:list("ends", 3, 10)
  node:expect(starts and stops and #starts == #stops, "it needs as many starts as ends")
  ---@cast starts any[]
  ---@cast stops any[]
  local steps = node:has(5) and node:integers(5) or repeated(#starts, 1)
  starts = by_dim(node, chosen, 4, repeated(x.ndim, 0), within_reach(starts))
  stops = by_dim(node, chosen, 4, repeated(x.ndim, FAR), within_reach(stops))
  steps = by_dim(node, chosen, 4, repeated(x.ndim, 1), within_reach(steps))
  for dim = 1, x.ndim do
    x = cut(x, dim, starts[dim], stops[dim], steps[dim])
  end
  return x
end

--- The last part is the smaller, if the size does not divide.
function onnx.Split(node)
  local x, lengths = node:tensor(1), node:list("split", 2, 13)
  local dim, count = node:dim(node:int("axis", 0), x.ndim), node.output_count
  node:expect(count > 0 and count <= 4096, "it cannot have %d outputs", count)
  node:expect(node:int("num_outputs", count) == count, "num_outputs is not its number of outputs")
  if not lengths or #lengths == 0 then
    local size = x:size(dim)
    lengths = repeated(count, scalar.ceil_div(size, count))
    lengths[count] = size - lengths[1] * (count - 1)
  end
  node:expect(#lengths == count, "it has %d lengths for %d outputs", #lengths, count)
  return unpack(x:split_with_sizes(lengths, dim))
end

local MODES = { constant = "constant", edge = "replicate", reflect = "reflect", wrap = "circular" }

---@param x wick.Tensor
---@param before wick.onnx.Scalar[] for each dim
---@param after wick.onnx.Scalar[]
---@param mode? string
---@param value? wick.Tensor|number
---@return wick.Tensor
local function padded(x, before, after, mode, value)
  local amounts = {}
  for dim = 1, x.ndim do
    if #amounts > 0 or before[dim] ~= 0 or after[dim] ~= 0 then
      table.insert(amounts, 1, after[dim])
      table.insert(amounts, 1, before[dim])
    end
  end
  return #amounts > 0 and pad(x, amounts, mode, value) or x
end

function onnx.Pad(node)
  local x, mode = node:tensor(1), node:choice("mode", "constant", MODES)
  local amounts = node:list(node.opset < 2 and "paddings" or "pads", 2, 11) or {}
  local chosen = node:has(4) and node:integers(4) or nil
  local count = chosen and #chosen or x.ndim
  node:expect(#amounts == 2 * count, "it has %d pads for %d axes", #amounts, count)
  local given = node.opset >= 11 and node:optional(3) or nil
  local value = node.opset < 11 and node:float("value", 0)
    or given and given:numel() ~= 0 and given:reshape {}
    or nil
  local before = by_dim(node, chosen, 4, repeated(x.ndim, 0), { unpack(amounts, 1, count) })
  local after = by_dim(node, chosen, 4, repeated(x.ndim, 0), { unpack(amounts, count + 1) })
  return padded(x, before, after, mode, mode == "constant" and value or nil)
end

function onnx.CenterCropPad(node)
  local x, before, after = node:tensor(1), {}, {}
  for dim, wanted in ipairs(by_dim(node, node:ints "axes", 0, x.shape, node:integers(2))) do
    local growth = wanted - x:size(dim)
    before[dim] = scalar.trunc_div(growth, 2)
    after[dim] = growth - before[dim]
  end
  return padded(x, before, after)
end

return onnx
