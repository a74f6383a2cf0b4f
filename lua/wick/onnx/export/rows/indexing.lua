--- Reading and writing by tensors of positions.
local builder = require "wick.onnx.export.builder"
local common = require "wick.onnx.export.common"

local axis_of = common.axis

local rows = {}

--- What the index tensors pick from `x`, which has `ndim` dims.
---@param b wick.export.Builder
---@param x wick.export.Operand
---@param ndim integer
---@param positions (wick.export.Operand|false)[]
---@return wick.export.Operand
local function pick(b, x, ndim, positions)
  local axes, indices, index_ndim, joint = {}, {}, 0, nil
  for i, position in ipairs(positions) do
    if position then
      axes[#axes + 1], indices[#axes + 1] = i - 1, common.index(b, position)
      index_ndim, joint =
        math.max(index_ndim, #position.shape), joint and joint + indices[#axes] or indices[#axes]
    end
  end
  if #axes < 2 then return axes[1] and b.op.Gather(x, indices[1], { axis = axes[1] }) or x end
  for i, index in ipairs(indices) do
    indices[i] = b.op.Unsqueeze(b.op.Expand(index, b.op.Shape(joint)), { -1 })
  end
  x = common.permute(b, x, common.order_with(ndim, axes, 0))
  local picked = b.op.GatherND(x, b:node("Concat", indices, { axis = -1 }))
  local are_adjacent = axes[#axes] - axes[1] == #axes - 1
  local order = common.order_with(
    ndim - #axes + index_ndim,
    common.axes(nil, index_ndim),
    are_adjacent and axes[1] or 0
  )
  return common.permute(b, picked, order)
end

function rows.index(b, a) return pick(b, a.input, #a.input.shape, a.indices) end

function rows.index_put(b, a)
  local x, values = a.input, b:cast(a.values, a.input.dtype)
  local places = pick(b, common.places(b, x), #x.shape, a.indices)
  if a.accumulate then
    b:need_opset(16)
    x, values = common.widen(x), common.widen(values)
  end
  return common.put(
    b,
    x,
    places,
    common.expand(b, values, b.op.Shape(places)),
    a.accumulate and "add" or nil
  )
end
rows.index_put_ = { rows.index_put, memory = "written" }

-- An id is never negative.
function rows.embedding(b, a)
  return b.op.Gather(a.weight, b:cast(a.input, "int64") - 1, { axis = 0 })
end

function rows.gather(b, a)
  return b.op.GatherElements(
    a.input,
    common.index(b, a.index),
    { axis = axis_of(a.dim, #a.input.shape) }
  )
end

local REDUCTIONS =
  { add = "add", sum = "add", multiply = "mul", prod = "mul", amax = "max", amin = "min" }

--- `src` may be one number, or larger than `index`.
---@param b wick.export.Builder
---@param a table
---@param reduce string?
---@return wick.export.Operand
local function scatter(b, a, reduce)
  local x, ndim, reduction = a.input, #a.input.shape, REDUCTIONS[reduce]
  if reduce and (not reduction or a.include_self == false) then
    builder.refuse 'for a "mean", or without include_self'
  end
  local src, sizes, starts = b:cast(a.src, x.dtype), b:sizes(a.index), {}
  if reduction then
    b:need_opset((reduction == "max" or reduction == "min") and 18 or 16)
    x, src = common.widen(x), common.widen(src)
  end
  for i = 1, ndim do
    starts[i] = 0
  end
  src = #a.src.shape == 0 and common.expand(b, src, sizes) or b.op.Slice(src, starts, sizes)
  return b.op.ScatterElements(
    x,
    common.index(b, a.index),
    src,
    { axis = axis_of(a.dim, ndim), reduction = reduction }
  )
end

function rows.scatter(b, a) return scatter(b, a, a.reduce) end
function rows.scatter_add(b, a) return scatter(b, a, "add") end
rows.scatter_reduce = rows.scatter
rows.scatter_ = { rows.scatter, memory = "written" }
rows.scatter_add_ = { rows.scatter_add, memory = "written" }

function rows.fit_positions(b, a)
  local index = b:cast(a.index, "int64")
  if a.mode == "clip" then return b.op.Min(b.op.Max(index, 1), a.size) end
  if a.mode == "wrap" then return b.op.Mod(common.index(b, index), a.size) + 1 end
  return b.op.Where(b.op.Less(index, 0), index + (a.size + 1), index)
end

function rows.repeated_positions(b, a)
  local ends = b.op.CumSum(b.op.Reshape(b:cast(a.repeats, "int64"), { -1 }), b:cast(0, "int64"))
  local is_past = b.op.GreaterOrEqual(b.op.Unsqueeze(common.range(b, a.output_size), { 1 }), ends)
  return common.reduce(b, "ReduceSum", b:cast(is_past, "int64"), { 1 }) + 1
end

function rows.nonzero(b, a)
  local x, is_scalar = b:cast(a.input, "bool"), #a.input.shape == 0
  local positions = b.op.Transpose(
    b.op.NonZero(is_scalar and b.op.Unsqueeze(x, { 0 }) or x),
    { perm = { 1, 0 } }
  ) + 1
  return is_scalar and b.op.Slice(positions, { 0 }, { 0 }, { 1 }) or positions
end

rows.one_hot = {
  function(b, a, out)
    local labels, count, dtype = b:cast(a.input, "int64"), a.num_classes, common.wider(out[1].dtype)
    if count == -1 then
      count = common.reduce(b, "ReduceMax", labels, common.axes(nil, #a.input.shape))
    end
    local is_hot = b.op.Equal(b.op.Unsqueeze(labels - 1, { -1 }), common.range(b, count))
    return b.op.Where(is_hot, b:cast(a.on_value, dtype), b:cast(a.off_value, dtype))
  end,
  is_whole = true,
}

return rows
