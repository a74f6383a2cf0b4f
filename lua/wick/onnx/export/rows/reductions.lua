--- Reductions, running sums and sorting.
local builder = require "wick.onnx.export.builder"
local common = require "wick.onnx.export.common"

local axis_of, reduce, widen = common.axis, common.reduce, common.widen

local rows = {}

---@param a table
---@return integer[]
local function axes_of(a) return common.axes(a.dim and a.dim[1] and a.dim, #a.input.shape) end

for name, kind in pairs {
  sum = "ReduceSum",
  prod = "ReduceProd",
  amax = "ReduceMax",
  amin = "ReduceMin",
} do
  rows[name] = function(b, a, out)
    return reduce(b, kind, widen(a.input, out[1].dtype), axes_of(a), a.keepdim)
  end
end

-- ReduceMean leaves the mean of nothing undefined.
function rows.mean(b, a, out)
  for _, axis in ipairs(axes_of(a)) do
    if a.input.shape[axis + 1] == 0 then
      return common.expand(b, b:cast(0 / 0, out[1].dtype), b.op.Shape(rows.sum(b, a, out)))
    end
  end
  return reduce(b, "ReduceMean", widen(a.input, out[1].dtype), axes_of(a), a.keepdim)
end

--- For `any` and `all`, unlike the others, an empty list of dims is none of them.
---@param b wick.export.Builder
---@param flags wick.export.Operand
---@param a table
---@return wick.export.Operand
local function any_of(b, flags, a)
  local axes = common.axes(a.dim, #a.input.shape)
  return b.op.Greater(reduce(b, "ReduceSum", b:cast(flags, "int64"), axes, a.keepdim), 0)
end

function rows.any(b, a) return any_of(b, b:cast(a.input, "bool"), a) end
function rows.all(b, a) return b.op.Not(any_of(b, b.op.Not(b:cast(a.input, "bool")), a)) end

-- In float64, as wick has it, the squares cannot overflow.
function rows.euclidean_norm(b, a)
  local x = b:cast(a.input, "float64")
  return b.op.Sqrt(reduce(b, "ReduceSum", x * x, axes_of(a), a.keepdim))
end

function rows.var(b, a)
  local x, axes, sizes = widen(a.input), axes_of(a), {}
  for i, axis in ipairs(axes) do
    sizes[i] = b:size(a.input, axis)
  end
  local correction = b:cast(a.correction or a.unbiased == false and 0 or 1, x.dtype)
  local freedom = b.op.Max(b:cast(common.product(sizes), x.dtype) - correction, 0)
  local centred = x - reduce(b, "ReduceMean", x, axes, true)
  return reduce(b, "ReduceSum", centred * centred, axes, a.keepdim) / freedom
end

function rows.std(b, a) return b.op.Sqrt(rows.var(b, a)) end

--- The input with an axis to work along, which without `dim` is that of all its elements.
---@param b wick.export.Builder
---@param a table
---@param dtype string?
---@return wick.export.Operand x, integer axis, boolean is_flattened
local function along(b, a, dtype)
  local x, ndim = widen(a.input, dtype), #a.input.shape
  if a.dim and ndim > 0 then return x, axis_of(a.dim, ndim), false end
  local flat = b.op.Reshape(x, { -1 })
  return b:operand { wire = flat.wire, dtype = flat.dtype, shape = { "?" } }, 0, true
end

for name, kind in pairs { max = "Max", min = "Min" } do
  local function extreme(b, a, out)
    local x, axis, is_flattened = along(b, a)
    local values = reduce(b, "Reduce" .. kind, x, { axis }, a.keepdim)
    local positions = b.op["Arg" .. kind](x, { axis = axis, keepdims = a.keepdim }) + 1
    if not is_flattened then return values, positions end
    return common.reshape(b, values, out[1].shape), common.reshape(b, positions, out[1].shape)
  end
  rows[name], rows["arg" .. name] = extreme, function(...) return (select(2, extreme(...))) end
end

function rows.cumsum(b, a, out)
  local x, axis, is_flattened = along(b, a, out[1].dtype)
  local sums =
    b.op.CumSum(x, b:cast(axis, "int64"), { exclusive = a.exclusive, reverse = a.reverse })
  return is_flattened and #out[1].shape == 0 and b.op.Reshape(sums, {}) or sums
end

-- ONNX has no running product, but a sum of logarithms in float64 is accurate enough for float32.
function rows.cumprod(b, a, out)
  if out[1].dtype == "float64" or not builder.is_float(out[1].dtype) then
    builder.refuse("for " .. out[1].dtype)
  end
  local x = b:cast(b:cast(a.input, out[1].dtype), "float64")
  local function running_sum(terms)
    local input = b:operand { wire = terms.wire, dtype = terms.dtype, shape = a.input.shape }
    return rows.cumsum(
      b,
      { input = input, dim = a.dim, exclusive = a.exclusive, reverse = a.reverse },
      { { dtype = terms.dtype, shape = out[1].shape } }
    )
  end
  local flips = b.op.Mod(running_sum(b:cast(b.op.Less(x, 0), "int64")), 2)
  return b.op.Exp(running_sum(b.op.Log(b.op.Abs(x)))) * b:cast(1 - 2 * flips, "float64")
end

--- The first `count` in order, and their positions. Of equals, TopK takes the earlier first.
---@param b wick.export.Builder
---@param x wick.export.Operand
---@param axis integer
---@param count any
---@param largest boolean
---@return wick.export.Operand, wick.export.Operand
local function top(b, x, axis, count, largest)
  local values, indices = b:node(
    "TopK",
    { x, { count } },
    { axis = axis, largest = largest },
    { x.dtype, "int64" }
  )
  return values, indices + 1
end

---@param b wick.export.Builder
---@param a table
---@param count any the size of the dim unless given
---@param largest boolean
---@return wick.export.Operand, wick.export.Operand
local function ordered(b, a, count, largest)
  local x, axis, is_flattened = along(b, a)
  local values, positions = top(b, x, axis, count or b:size(x, axis), largest)
  if not is_flattened then return values, positions end
  return b.op.Reshape(values, {}), b.op.Reshape(positions, {})
end

function rows.topk(b, a) return ordered(b, a, a.k, a.largest) end
function rows.sort(b, a) return ordered(b, a, nil, a.descending) end
function rows.argsort(b, a) return (select(2, rows.sort(b, a))) end

function rows.kthvalue(b, a, out)
  local x, axis, is_flattened = along(b, a)
  local rank = a.k or b:cast(b:size(x, axis) + 1, "int64") / 2
  local function last(ranked)
    local picked = b.op.Gather(ranked, a.keepdim and { -1 } or b:cast(-1, "int64"), { axis = axis })
    return is_flattened and common.reshape(b, picked, out[1].shape) or picked
  end
  local values, positions = top(b, x, axis, rank, false)
  return last(values), last(positions)
end
rows.median = { rows.kthvalue, is_whole = true }

function rows.checked_fractions(_, a) return a.input end

-- Each element is compared with the whole sequence, which suits the short ones of `bucketize`.
function rows.searchsorted(b, a)
  if a.sorter then builder.refuse "with a sorter" end
  local sequence, x = b:cast(a.sorted_sequence, "float64"), b:cast(a.input, "float64")
  if not builder.is_float(a.sorted_sequence.dtype) and not builder.is_float(a.input.dtype) then
    sequence, x = b:cast(a.sorted_sequence, "int64"), b:cast(a.input, "int64")
  elseif a.input.is_number then
    x = b:cast(
      b:cast(a.input, a.sorted_sequence.dtype:find "float" and a.sorted_sequence.dtype or "float32"),
      "float64"
    )
  end
  if #a.sorted_sequence.shape > 1 then sequence = b.op.Unsqueeze(sequence, { -2 }) end
  x = b.op.Unsqueeze(x, { -1 })
  local op, is_right = b.op, a.right or a.side == "right"
  local is_before = op[is_right and "LessOrEqual" or "Less"](sequence, x)
  if x.dtype == "float64" then -- NaN is the largest
    is_before =
      op.Or(is_before, is_right and op.IsNaN(x) or op.And(op.IsNaN(x), op.Not(op.IsNaN(sequence))))
  end
  return reduce(b, "ReduceSum", b:cast(is_before, "int64"), { #a.input.shape }) + 1
end

return rows
