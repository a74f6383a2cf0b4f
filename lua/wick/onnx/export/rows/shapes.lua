--- Views, copies and joins.
local builder = require "wick.onnx.export.builder"
local common = require "wick.onnx.export.common"

local axis_of, fixed, is_operand, FAR = common.axis, common.fixed, builder.is_operand, common.FAR

local rows, views = {}, {}

function views.view(b, a) return common.reshape(b, a.input, a.shape) end
function views.alias(_, a) return a.input end
views.detach = views.alias

function views.unsqueeze(b, a)
  return b.op.Unsqueeze(a.input, { axis_of(a.dim, #a.input.shape + 1) })
end

function views.squeeze(b, a)
  local axes = {}
  for _, axis in ipairs(common.axes(a.dim, #a.input.shape)) do
    axes[#axes + 1] = a.input.shape[axis + 1] == 1 and axis or nil
  end
  return #axes > 0 and b.op.Squeeze(a.input, axes) or a.input
end

function views.permute(b, a)
  local order = {}
  for i, dim in ipairs(a.dims) do
    order[i] = axis_of(dim, #a.dims)
  end
  return common.permute(b, a.input, order)
end

function views.transpose(b, a)
  local ndim = #a.input.shape
  local order, first, second = common.axes(nil, ndim), axis_of(a.dim0, ndim), axis_of(a.dim1, ndim)
  if first ~= second then
    order[first + 1], order[second + 1] = second, first
  end
  return common.permute(b, a.input, order)
end

-- Expand keeps a size where it is given 1.
function views.expand(b, a)
  local sizes = {}
  for i, size in ipairs(a.size) do
    sizes[i] = is_operand(size) and b.op.Abs(size) or math.abs(size)
  end
  return common.expand(b, a.input, sizes)
end

function views.select(b, a)
  local known = a.dim == 1 and a.input.wire.slices and a.input.wire.slices[a.index]
  local index = b:cast(common.index(b, a.index), "int64")
  return known or b.op.Gather(a.input, index, { axis = axis_of(a.dim, #a.input.shape) })
end

function views.narrow(b, a)
  local axis, first = axis_of(a.dim, #a.input.shape), common.index(b, a.start)
  if is_operand(first) then
    first = b.op.Where(b.op.Less(first, 0), first + b:size(a.input, axis), first)
  elseif first < 0 then
    first = first + b:size(a.input, axis)
  end
  return b.op.Slice(a.input, { first }, { first == 0 and a.length or first + a.length }, { axis })
end

function views.slice(b, a, out)
  local axis, stop = axis_of(a.dim, #a.input.shape), a.stop
  local start, step = common.index(b, a.start), fixed(a.step, "step")
  if step < 0 then
    if out[1].shape[axis + 1] == 0 then return b.op.Slice(a.input, { 0 }, { 0 }, { axis }) end
    if fixed(a.start, "start") == 1 and fixed(stop, "stop") == -1 then
      start, stop = -1, 1
    end
    stop = fixed(stop, "stop") == 1 and -FAR or common.index(b, stop) - 1
    return common.flip(b, b.op.Slice(a.input, { start }, { stop }, { axis }, { step }), axis)
  elseif is_operand(stop) then
    stop = b.op.Where(b.op.Less(stop, 0), stop + (b:size(a.input, axis) + 1), stop)
  elseif stop < 0 then
    stop = stop == -1 and FAR or stop + 1
  end
  return b.op.Slice(a.input, { start }, { stop }, { axis }, { step })
end
views.slice_span = views.slice

function views.chunk(b, a, _, piece)
  local axis, count = axis_of(a.dim, #a.input.shape), fixed(a.chunks, "chunks")
  local size = b:size(a.input, axis)
  local each = is_operand(size) and (size + (count - 1)) / count or math.ceil(size / count)
  return b.op.Slice(a.input, { each * (piece - 1) }, { each * piece }, { axis })
end

function views.split_with_sizes(b, a, _, piece)
  local axis, lengths, total = axis_of(a.dim, #a.input.shape), a.split_sizes, 0
  for _, length in ipairs(lengths) do
    total = total + length
  end
  -- One length may be -1, which stands for the rest.
  local start, stop, rest = 0, 0, b:size(a.input, axis) - total - 1
  for i = 1, piece do
    local length = lengths[i]
    if is_operand(length) then length = b.op.Where(b.op.Less(length, 0), rest, length) end
    start, stop = stop, stop + (length == -1 and rest or length)
  end
  return b.op.Slice(a.input, { start }, { stop }, { axis })
end

function views.diagonal(b, a)
  local ndim, sizes, offset = #a.input.shape, b:sizes(a.input), fixed(a.offset, "offset")
  local first, second = axis_of(a.dim1, ndim), axis_of(a.dim2, ndim)
  local order, height, width =
    common.order_with(ndim, { first, second }, ndim - 2), sizes[first + 1], sizes[second + 1]
  local merged = {}
  for i = 1, ndim - 2 do
    merged[i] = sizes[order[i] + 1]
  end
  merged[ndim - 1] = height * width
  local length = b.op.Min(height + math.min(offset, 0), width - math.max(offset, 0))
  local places = common.range(b, length) * (width + 1) + (offset >= 0 and offset or -offset * width)
  return b.op.Gather(
    common.reshape(b, common.permute(b, a.input, order), merged),
    places,
    { axis = ndim - 2 }
  )
end

function views.unfold_dim(b, a)
  local x, ndim = a.input, #a.input.shape
  if ndim == 0 then return b.op.Slice(b.op.Unsqueeze(x, { 0 }), { 0 }, { a.size }) end
  local axis = axis_of(a.dimension, ndim)
  local starts = common.range(b, b:size(x, axis) - a.size + 1, a.step)
  local windows =
    b.op.Gather(x, b.op.Unsqueeze(starts, { 1 }) + common.range(b, a.size), { axis = axis })
  return common.permute(b, windows, common.order_with(ndim + 1, { axis + 1 }, ndim))
end

for name, row in pairs(views) do
  rows[name] = { row, memory = "view" }
end
rows.reshape = { views.view, memory = "view or copy" }

rows.cast = views.alias

-- Whether a tensor is already in the order asked for depends on its strides.
rows.to = {
  function(_, a)
    local is_sure = a.copy
      or a.input.is_number
      or (a.dtype or a.input.dtype) ~= a.input.dtype
      or a.memory_format == "preserve"
    return not is_sure and a.input or nil
  end,
  memory = "view or copy",
}

rows.copy_ = {
  function(b, a)
    local src, shape = b:cast(a.src, a.input.dtype), table.concat(a.input.shape, "\0")
    local fits = shape == table.concat(a.src.shape, "\0") and not shape:find "?"
    return fits and src or common.expand(b, src, b:sizes(a.input))
  end,
  memory = "written",
}

function rows.size(b, a)
  local x = a.input
  return b:cast(
    a.dim and b:size(x, axis_of(a.dim, #x.shape)) or common.product(b:sizes(x)),
    "int64"
  )
end

function rows.cat(b, a, out)
  local ndim, parts = #out[1].shape, {}
  for _, x in ipairs(a.tensors) do
    parts[#parts + 1] = #x.shape == ndim and b:cast(x, out[1].dtype) or nil
  end
  return b:node("Concat", parts, { axis = axis_of(a.dim, ndim) })
end

function rows.flip(b, a)
  local x = a.input
  for _, axis in ipairs(common.axes(a.dims, #x.shape)) do
    x = common.flip(b, x, axis)
  end
  return x
end

function rows.roll(b, a)
  local x, ndim = a.input, #a.input.shape
  if not (a.dims and a.dims[1]) or ndim == 0 then return nil end
  for i, dim in ipairs(a.dims) do
    local axis = axis_of(dim, ndim)
    local size, shift = b:size(a.input, axis), a.shifts[i]
    local cut = (is_operand(size) or is_operand(shift)) and b.op.Mod(-shift, b.op.Max(size, 1))
      or -shift % math.max(size, 1)
    x = b.op.Concat(
      b.op.Slice(x, { cut }, { FAR }, { axis }),
      b.op.Slice(x, { 0 }, { cut }, { axis }),
      { axis = axis }
    )
  end
  return x
end

-- Pad crops before it reflects, so only a constant goes with negative amounts.
function rows.pad(b, a)
  local x, ndim, amounts = a.input, #a.input.shape, {}
  local mode = ({ constant = "constant", reflect = "reflect", replicate = "edge" })[a.mode]
  for axis = 1, ndim do
    local pair = 2 * (ndim - axis)
    amounts[axis], amounts[ndim + axis] = a.pad[pair + 1] or 0, a.pad[pair + 2] or 0
  end
  for _, amount in ipairs(amounts) do
    if mode ~= "constant" and (is_operand(amount) or amount < 0) then return nil end
  end
  if not mode or ndim == 0 then return nil end
  local value = a.value and common.widen(b:cast(a.value, x.dtype))
  if value and value.number == nil then value = b.op.Reshape(value, {}) end
  return b:node("Pad", { common.widen(x), amounts, value }, { mode = mode })
end

for name, upper in pairs { triu = true, tril = false } do
  rows[name] = function(b, a)
    return b.op.Trilu(common.widen(a.input), b:cast(a.diagonal, "int64"), { upper = upper })
  end
end

return rows
