--- MXNet's ops that arrange, pick and make elements. Each takes the attributes and then the inputs.
--- A size is a number, or a tensor if it is free.
local wick = require "wick"

---@type table<string, function>
local ops = {}

---@generic T
---@param list T[]
---@return T[]
local function reversed(list)
  local result = {}
  for i, item in ipairs(list) do
    result[#list + 1 - i] = item
  end
  return result
end

---@param x wick.Tensor
---@return any[]
local function sizes_of(x)
  local sizes = {}
  for dim = 1, x.ndim do
    sizes[dim] = x:size(dim)
  end
  return sizes
end

--- 0 keeps a size, -1 takes what is left, -2 keeps all the rest, -3 merges two, and -4 divides one
--- into the next two.
---@param a wick.MxnetAttributes
---@param codes integer[]
---@param old any[]
---@return any[]
local function decode_shape(a, codes, old)
  local new, at, i = {}, 1, 1
  local function take()
    at = at + 1
    return old[at - 1] or a:refuse "shape"
  end
  while codes[i] do
    local code = codes[i]
    if code == 0 then
      new[#new + 1] = take()
    elseif code == -2 then
      while old[at] do
        new[#new + 1] = take()
      end
    elseif code == -3 then
      new[#new + 1] = take() * take()
    elseif code == -4 then
      local size, first, second = take(), codes[i + 1] or 0, codes[i + 2] or 0
      if first == 0 or second == 0 then a:refuse "shape" end
      local function part(own, other)
        if own ~= -1 then return own end
        return type(size) == "number" and math.floor(size / other) or size:floor_divide(other)
      end
      new[#new + 1], new[#new + 2], i = part(first, second), part(second, first), i + 2
    else
      new[#new + 1], at = code, at + 1
    end
    i = i + 1
  end
  return new
end

function ops.Reshape(a, x)
  local codes, old = a:list "shape", sizes_of(x)
  local is_reversed, target, keeps_first =
    a:flag "reverse", a:list "target_shape", a:flag "keep_highest"
  if #codes == 0 then -- the oldest form, in which 0 takes what is left
    for i, size in ipairs(target) do
      codes[i] = (i == 1 and keeps_first) and 0 or size == 0 and -1 or size
    end
  end
  if not is_reversed then return x:reshape(decode_shape(a, codes, old)) end
  return x:reshape(reversed(decode_shape(a, reversed(codes), reversed(old))))
end

function ops.reshape_like(_, x, like) return x:reshape(sizes_of(like)) end

function ops.Flatten(_, x) return x.ndim == 1 and x:unsqueeze(2) or x:flatten(2) end

function ops.expand_dims(a, x) return x:unsqueeze(a:dim "axis") end

function ops.squeeze(a, x)
  local dims = a:dims("axis", x.ndim)
  x = x:squeeze(dims[1] and dims or nil)
  return x.ndim == 0 and x:unsqueeze(1) or x
end

function ops.transpose(a, x)
  local dims = a:dims("axes", x.ndim)
  for dim = 1, dims[1] and 0 or x.ndim do
    dims[dim] = -dim
  end
  return x:permute(dims)
end

function ops.SwapAxis(a, x) return x:transpose(a:dim("dim1", 0), a:dim("dim2", 0)) end

function ops.reverse(a, x) return x:flip(a:dims("axis", x.ndim)) end

function ops.depth_to_space(a, x) return wick.nn.depth_to_space(x, a:integer "block_size") end

function ops.space_to_depth(a, x) return wick.nn.space_to_depth(x, a:integer "block_size") end

-- Joining and repeating

function ops.Concat(a, ...) return wick.cat({ ... }, a:dim("dim", 1)) end

function ops.stack(a, ...) return wick.stack({ ... }, a:dim("axis", 0)) end

function ops.tile(a, x) return x:tile(a:list "reps") end

ops["repeat"] = function(a, x)
  local dim = a:dim("axis", false)
  if not dim then
    x, dim = x:flatten(), 1
  end
  dim = dim < 0 and x.ndim + dim + 1 or dim
  local sizes = sizes_of(x:unsqueeze(dim + 1))
  sizes[dim + 1] = a:integer "repeats"
  return x:unsqueeze(dim + 1):expand(sizes):flatten(dim, dim + 1)
end

function ops.broadcast_to(a, x)
  local sizes = a:list "shape"
  for dim, size in ipairs(sizes) do
    if size == 0 then sizes[dim] = -1 end
  end
  return x:expand(sizes)
end

function ops.broadcast_axis(a, x)
  local sizes, wanted = sizes_of(x), a:list "size"
  for i, dim in ipairs(a:dims("axis", x.ndim)) do
    sizes[dim] = wanted[i] or a:refuse "size"
  end
  return x:expand(sizes)
end

function ops.broadcast_like(a, x, like)
  local own, others = a:dims("lhs_axes", x.ndim), a:dims("rhs_axes", like.ndim)
  local sizes = sizes_of(own[1] and x or like)
  for i, dim in ipairs(own) do
    sizes[dim] = like:size(others[i] or a:refuse "rhs_axes")
  end
  return x:expand(sizes)
end

local PAD_MODES = { constant = "constant", edge = "replicate", reflect = "reflect" }

function ops.Pad(a, x)
  local widths, mode, pad = a:list "pad_width", a:choice("mode", PAD_MODES), {}
  local value = a:number("constant_value", 0)
  if #widths ~= 2 * x.ndim or x.ndim < 3 then a:refuse "pad_width" end
  if table.concat(widths, "", 1, 4) ~= "0000" then a:refuse "pad_width" end
  for dim = x.ndim, 3, -1 do
    pad[#pad + 1], pad[#pad + 2] = widths[2 * dim - 1], widths[2 * dim]
  end
  return wick.nn.pad(x, pad, mode, mode == "constant" and value or nil)
end

-- Parts

--- Gives a function of the output's number, so that only the parts that are used cost anything.
function ops.SliceChannel(a, x)
  local dim, count, squeezes = a:dim("axis", 1), a:integer "num_outputs", a:flag "squeeze_axis"
  if count < 1 then a:refuse "num_outputs" end
  local parts = x:unflatten(dim, { count, squeezes and 1 or -1 })
  if dim < 0 then dim = x.ndim + dim + 1 end
  if squeezes then parts = parts:squeeze(dim + 1) end
  return function(number) return parts:select(dim, number) end
end

--- Python's `x[first:stop:step]` along a dim, with `false` for None.
---@param x wick.Tensor
---@param dim integer
---@param first integer|false
---@param stop integer|false
---@param step integer
---@return wick.Tensor
local function sliced(x, dim, first, stop, step)
  if step < 0 then
    return sliced(x:flip(dim), dim, first and -1 - first, stop and -1 - stop, -step)
  end
  first = first and (first < 0 and first or first + 1) or 1
  return x:slice(dim, first, stop and (stop < 0 and stop - 1 or stop) or -1, step)
end

function ops.slice(a, x)
  local stops, steps = a:list("end", false), a:list("step", 1)
  for dim, first in ipairs(a:list("begin", false)) do
    x = sliced(x, dim, first, stops[dim] or false, steps[dim] or 1)
  end
  return x
end

function ops.slice_axis(a, x)
  return sliced(x, a:dim "axis", a:integer "begin", a:integer("end", false), 1)
end

function ops.slice_like(a, x, like)
  local axes = a:list "axes"
  for i = 1, axes[1] and #axes or x.ndim do
    local axis = axes[i] or i - 1
    local dim = (axis < 0 and x.ndim + axis or axis) + 1
    x = x:narrow(dim, 1, like:size(dim))
  end
  return x
end

-- Picking

--- Positions for indices, which are often floats and count from 0.
---@param indices wick.Tensor
---@param size any of the dim that they pick from
---@param mode string
---@return wick.Tensor
local function positions_of(indices, size, mode)
  indices = indices:to "int64"
  if mode == "clip" then indices = indices:clamp_min(0):clamp_max(size - 1) end
  return (mode == "wrap" and indices:remainder(size) or indices) + 1
end

local MODES = { clip = "clip", wrap = "wrap" }

function ops.take(a, x, indices)
  local dim = a:dim("axis", 0)
  local positions = positions_of(indices, x:size(dim), a:choice("mode", MODES, "clip"))
  return x:index_select(dim, positions:flatten()):unflatten(dim, sizes_of(indices))
end

function ops.Embedding(a, indices, weight)
  a:text "dtype" -- which is the weight's
  return wick.nn.embedding(positions_of(indices, weight:size(1), "clip"), weight)
end

function ops.pick(a, x, indices)
  local dim = a:dim("axis", -1)
  local positions = positions_of(indices, x:size(dim), a:choice("mode", MODES, "clip"))
  local picked = x:gather(dim, indices.ndim == x.ndim and positions or positions:unsqueeze(dim))
  return (a:flag "keepdims" or x.ndim == 1) and picked or picked:squeeze(dim)
end

function ops.one_hot(a, indices)
  local dtype, classes = a:text "dtype" or "float32", wick.arange(a:integer "depth")
  local function level(name, default)
    return wick.full({}, a:number(name, default), { dtype = dtype })
  end
  local is_hot = indices:to("int64"):unsqueeze(-1):eq(classes)
  return wick.where(is_hot, level("on_value", 1), level("off_value", 0))
end

-- Making

for name, value in pairs { _zeros = 0, _ones = 1, _full = false } do
  ops[name] = function(a)
    local sizes = a:list "shape"
    for dim, size in ipairs(sizes) do
      -- MXNet infers such a size, the batch of a recurrent state, from its use. Ours broadcasts.
      if size == 0 then sizes[dim] = 1 end
    end
    a:text "ctx"
    return wick.full(sizes, value or a:number "value", { dtype = a:text "dtype" or "float32" })
  end
end

function ops._arange(a)
  local start, stop = a:number "start", a:number("stop", false)
  a:text "ctx"
  a:expect_off "infer_range"
  return wick.arange(stop and start or 0, stop or start, a:number("step", 1), {
    dtype = a:text "dtype" or "float32",
    repeats = a:integer("repeat", 1),
  })
end

function ops.shape_array(_, x) return wick.shape_as_tensor(x) end

for name, same in pairs {
  _rnn_param_concat = "Concat",
  broadcast_axes = "broadcast_axis",
  concat = "Concat",
  flatten = "Flatten",
  flip = "reverse",
  pad = "Pad",
  reshape = "Reshape",
  split = "SliceChannel",
  swapaxes = "SwapAxis",
} do
  ops[name] = ops[same]
end

return ops
