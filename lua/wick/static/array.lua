--- A list of tensors that can grow within a program.
local arguments = require "wick.arguments"
local blocks = require "wick.static.blocks"
local core = require "wick.core"

local internal, ops = core.internal, core.functions

--- A list of tensors that programs can build, carry through branches and loops, and return.
--- `wick.static.TensorArray(shape, dtype)` makes an empty one for items of that shape, in which -1 is a
--- size that may differ between items, and of that dtype ("float32"). It never changes: `write`
--- returns a new array. Gradients pass through it.
---@class wick.static.TensorArray
---@field _values wick.Tensor
---@field _shapes wick.Tensor
---@field _like wick.Tensor
local TensorArray = {}

local metatable = { __name = "wick.static.TensorArray", __index = TensorArray }

---@param values wick.Tensor
---@param shapes wick.Tensor
---@param like wick.Tensor
---@return wick.static.TensorArray
local function new(values, shapes, like)
  local array = { __bundle = "TensorArray", _values = values, _shapes = shapes, _like = like }
  return setmetatable(array, metatable)
end

---@param self wick.static.TensorArray
---@param name string
---@param item any
---@param position any
---@return wick.static.TensorArray
local function with_item(self, name, item, position)
  arguments.expect(blocks.is_item(item), name, "item", "a tensor or a number", item)
  local like = self._like
  item = blocks.as_tensor(item, like.dtype)
  local values, shapes = internal.array_write(self._values, self._shapes, like, item, position)
  return new(values, shapes, like)
end

--- A new array that has a copy of `item` at a position, which may be the one after the last.
---@param position integer|wick.Tensor
---@param item wick.Tensor|number
---@return wick.static.TensorArray
function TensorArray:write(position, item)
  arguments.expect(position ~= nil, "write", "position", "an integer or a tensor", position)
  return with_item(self, "write", item, position)
end

--- A new array that has a copy of `item` after the last.
---@param item wick.Tensor|number
---@return wick.static.TensorArray
function TensorArray:append(item) return with_item(self, "append", item, nil) end

--- A copy of the item at a position.
---@param position integer|wick.Tensor
---@return wick.Tensor
function TensorArray:read(position)
  return internal.array_read(self._values, self._shapes, self._like, position)
end

--- The number of items, as a 0-d int64 tensor.
---@return wick.Tensor
function TensorArray:length() return internal.array_length(self._values, self._shapes, self._like) end

--- The items' sizes, as an int64 tensor with a row for each item.
---@return wick.Tensor
function TensorArray:shapes() return self._shapes:clone() end

local JOIN = { "dim", defaults = { dim = 1 } }

--- The items, which must have one shape, joined along a new dim (1).
---@param dim? integer
---@return wick.Tensor
function TensorArray:stack(dim)
  local given = arguments.parse("stack", JOIN, dim)
  return internal.array_join(self._values, self._shapes, self._like, given.dim, true)
end

--- The items end to end along a dim (1), in which alone their sizes may differ.
---@param dim? integer
---@return wick.Tensor
function TensorArray:concat(dim)
  local given = arguments.parse("concat", JOIN, dim)
  return internal.array_join(self._values, self._shapes, self._like, given.dim, false)
end

--- Copies of the items as a Lua list. A program returns the array itself, and its caller fetches.
---@return wick.Tensor[]
function TensorArray:fetch()
  if core.is_tracing() then
    arguments.fail("fetch", "the length is not known while tracing; return the array, or use stack")
  end
  local items = {}
  for i = 1, self:length():item() do
    items[i] = self:read(i)
  end
  return items
end

arguments.guard_all(TensorArray, "array", metatable)

local SIGNATURE =
  { "shape", "dtype", required = 1, lists = { shape = true }, defaults = { dtype = "float32" } }

setmetatable(TensorArray, {
  __call = function(_, ...)
    local name = "TensorArray"
    local given, sizes = arguments.parse(name, SIGNATURE, ...), { 0 }
    blocks.expect_list(name, "shape", given.shape)
    for i, size in ipairs(given.shape) do
      local is_size = core.is_tensor(size)
        or (type(size) == "number" and size >= -1 and size % 1 == 0)
      arguments.expect(is_size, name, "a size", "a whole number, or -1 if it varies", size)
      sizes[i + 1] = size == -1 and 0 or size
    end
    local options = { dtype = given.dtype }
    local ok, like = pcall(ops.zeros, sizes, options)
    if not ok then arguments.fail(name, "%s", like:match "zeros: (.*)" or like) end
    return new(ops.zeros(0, options), ops.zeros({ 0, #given.shape }, { dtype = "int64" }), like)
  end,
})

return { TensorArray = TensorArray, metatable = metatable }
