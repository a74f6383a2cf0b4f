--- What rows share. A "size" is a Lua number where it is fixed, and otherwise a 0-d int64 operand.
local builder = require "wick.onnx.export.builder"
local core = require "wick.core"

local is_operand = builder.is_operand

local common = {}

--- Past either end of any dim, for Slice.
common.FAR = 2 ^ 62

local WIDER = {
  bool = "int32",
  int8 = "int32",
  uint8 = "int32",
  int16 = "int32",
  float16 = "float32",
  bfloat16 = "float32",
}

--- The dtype to compute in: wick's own for 16-bit floats, and one that runtimes have kernels for.
---@param dtype string
---@return string
function common.wider(dtype) return WIDER[dtype] or dtype end

---@param x wick.export.Operand
---@param dtype string? to pass through first
---@return wick.export.Operand
function common.widen(x, dtype)
  dtype = dtype or x.dtype
  local is_exact = x.is_number and builder.is_float(dtype)
  return x.b:cast(is_exact and x or x.b:cast(x, dtype), common.wider(dtype))
end

--- The axis, from 0, that a dim names.
---@param dim integer
---@param ndim integer
---@return integer
function common.axis(dim, ndim)
  return common.fixed(dim, "the dim") > 0 and dim - 1 or dim + math.max(ndim, 1)
end

--- The axes of some dims, or all of them, in rising order.
---@param dims integer[]?
---@param ndim integer
---@return integer[]
function common.axes(dims, ndim)
  local axes = {}
  for i = 1, ndim > 0 and (dims and #dims or ndim) or 0 do
    axes[i] = common.axis(dims and dims[i] or i, ndim)
  end
  table.sort(axes)
  return axes
end

--- Refuses a number, or a list of them, that an attribute must have but only a run can tell.
---@generic T
---@param value T
---@param name string
---@return T
function common.fixed(value, name)
  for _, item in ipairs(type(value) == "table" and not is_operand(value) and value or { value }) do
    if is_operand(item) then builder.refuse("unless " .. name .. " is fixed") end
  end
  return value
end

--- An index from 0 for a position from 1. A negative one means the same in both.
---@param b wick.export.Builder
---@param position any a number, or an operand of any shape
---@return any
function common.index(b, position)
  if not is_operand(position) then return position > 0 and position - 1 or position end
  if position.number then return b:cast(common.index(b, position.number), "int64") end
  local data = b:data_of(position)
  if data then return b:constant(data:to "int64" - data:gt(0):to "int64") end
  local wide = b:cast(position, "int64")
  return wide - b:cast(b.op.Greater(wide, 0), "int64")
end

---@param sizes any[]
---@param first integer?
---@param last integer?
---@return any size
function common.product(sizes, first, last)
  local fixed, free = 1, nil
  for i = first or 1, last or #sizes do
    if is_operand(sizes[i]) then
      free = free and free * sizes[i] or sizes[i]
    else
      fixed = fixed * sizes[i]
    end
  end
  return free and (fixed == 1 and free or free * fixed) or fixed
end

--- The int64 vector from 0 up to but without `stop`.
---@param b wick.export.Builder
---@param stop any
---@param step any
---@return wick.export.Operand
function common.range(b, stop, step) return b.op.Range(0, stop, step or 1) end

--- A 0 among the sizes is a size, where Reshape would by default keep the old one.
---@param b wick.export.Builder
---@param x wick.export.Operand
---@param sizes any[]|wick.export.Operand
---@return wick.export.Operand
function common.reshape(b, x, sizes)
  local may_be_zero = is_operand(sizes)
  for _, size in ipairs(sizes) do
    if size == 0 then return common.expand(b, b:cast(0, x.dtype), sizes) end
    may_be_zero = may_be_zero or is_operand(size)
  end
  return b:node("Reshape", { x, sizes }, { allowzero = may_be_zero or nil })
end

---@param b wick.export.Builder
---@param x wick.export.Operand
---@param order integer[] of axes
---@return wick.export.Operand
function common.permute(b, x, order)
  for i, axis in ipairs(order) do
    if axis ~= i - 1 then return b.op.Transpose(x, { perm = order }) end
  end
  return x
end

--- The order of `ndim` axes in which `moved` come from axis `at` on, and the rest keep theirs.
---@param ndim integer
---@param moved integer[]
---@param at integer
---@return integer[]
function common.order_with(ndim, moved, at)
  local order, is_moved = {}, {}
  for _, axis in ipairs(moved) do
    is_moved[axis] = true
  end
  for axis = 0, ndim - 1 do
    order[#order + 1] = not is_moved[axis] and axis or nil
  end
  for i, axis in ipairs(moved) do
    table.insert(order, at + i, axis)
  end
  return order
end

--- Expand, which has no kernel for bfloat16.
---@param b wick.export.Builder
---@param x wick.export.Operand
---@param sizes any[]|wick.export.Operand
---@return wick.export.Operand
function common.expand(b, x, sizes)
  if not is_operand(sizes) and #sizes == 0 then return x end
  return b:cast(b.op.Expand(x.dtype == "bfloat16" and common.widen(x) or x, sizes), x.dtype)
end

---@param b wick.export.Builder
---@param x wick.export.Operand
---@param axis integer
---@return wick.export.Operand
function common.flip(b, x, axis) return b.op.Slice(x, { -1 }, { -common.FAR }, { axis }, { -1 }) end

---@param b wick.export.Builder
---@param kind string such as "ReduceMean"
---@param x wick.export.Operand
---@param axes integer[]
---@param keepdim boolean?
---@return wick.export.Operand
function common.reduce(b, kind, x, axes, keepdim)
  if #axes == 0 then return x end
  local attributes = { keepdims = keepdim or false }
  if b.opset >= 18 or kind == "ReduceSum" then return b:node(kind, { x, axes }, attributes) end
  attributes.axes = axes
  return b:node(kind, { x }, attributes)
end

--- In the shape of `x`, the index of each element in row order.
---@param b wick.export.Builder
---@param x wick.export.Operand
---@return wick.export.Operand
function common.places(b, x)
  local sizes = b:sizes(x)
  return common.reshape(b, common.range(b, common.product(sizes)), sizes)
end

--- `whole` with `values` at some of its places, which have their shape.
---@param b wick.export.Builder
---@param whole wick.export.Operand
---@param places wick.export.Operand
---@param values wick.export.Operand
---@param reduction string?
---@return wick.export.Operand
function common.put(b, whole, places, values, reduction)
  local function flat(x) return b.op.Reshape(x, { -1 }) end
  local inputs = { flat(whole), flat(places), flat(values) }
  return common.reshape(
    b,
    b:node("ScatterElements", inputs, { axis = 0, reduction = reduction }),
    b:sizes(whole)
  )
end

--- Applies along one axis a linear map, whose matrix `map` makes of the identity's rows.
---@param b wick.export.Builder
---@param x wick.export.Operand
---@param like wick.export.Operand which has the shape of `x` along the axis, and as many dims
---@param axis integer
---@param map fun(identity: wick.Tensor): wick.Tensor
---@return wick.export.Operand
function common.map_axis(b, x, like, axis, map)
  local ndim, size = #like.shape, common.fixed(b:size(like, axis), "the input's size")
  local matrix = b:constant(map(core.functions.eye(size, { dtype = "float64" })):to(x.dtype))
  local product =
    b.op.MatMul(common.permute(b, x, common.order_with(ndim, { axis }, ndim - 1)), matrix)
  return common.permute(b, product, common.order_with(ndim, { ndim - 1 }, axis))
end

return common
