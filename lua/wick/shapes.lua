--- Functions on shapes whose arguments take several forms.
local arguments = require "wick.arguments"
local core = require "wick.core"

local internal, ops = core.internal, core.functions

local shapes = {}

--- Tensors that come one by one or as a list, and the options after them.
---@param name string the function that the user called
---@param ... any
---@return table tensors, table? options
local function gather_tensors(name, ...)
  local given, count, options = { ... }, select("#", ...), nil
  if arguments.is_options(given[count]) then
    options, count = given[count], count - 1
  end
  if count == 1 and arguments.is_plain(given[1]) then return given[1], options end
  local tensors = {}
  for i = 1, count do
    arguments.expect(given[i], name, "argument " .. i, "a tensor", given[i])
    tensors[i] = given[i]
  end
  return tensors, options
end

--- An array of views of vectors, in which each runs along a dim of its own and repeats along the
--- others. With `{indexing = "xy"}` in place of `"ij"`, the first two dims swap.
---@param ... any the vectors, one by one or as a list
---@return wick.Tensor[]
function shapes.meshgrid(...) return internal.meshgrid(gather_tensors("meshgrid", ...)) end

--- An array of views of tensors, expanded to the shape that they all broadcast to.
---@param ... any the tensors, one by one or as a list
---@return wick.Tensor[]
function shapes.broadcast_tensors(...)
  return internal.broadcast_tensors(gather_tensors("broadcast_tensors", ...))
end

--- A view of the windows of `size` positions that start every `step` along `dimension`. Their
--- elements lie in a new last dim. For the patches of images, see `nn.unfold`.
---@param ... any `input`, `dimension`, `size` and `step`
---@return wick.Tensor
function shapes.unfold(...) return internal.unfold_dim(...) end

local TENSOR_SPLIT = { "input", "sections", "dim", "*", "indices", lists = { sections = true } }

--- Views that cover `dim` (1). For a number of `sections` there are exactly so many, the first ones
--- longer by one if need be. A list in its place, or `indices`, has the cuts: each comes
--- after so many positions, or if negative, so many before the end.
---@param ... any `input`, `sections` and `dim`
---@return wick.Tensor[]
function shapes.tensor_split(...)
  local given = arguments.parse("tensor_split", TENSOR_SPLIT, ...)
  local sections = given.sections
  local is_list = type(sections) == "table" or (core.is_tensor(sections) and sections:numel() ~= 1)
  if not is_list and given.indices == nil then
    return internal.tensor_split(given.input, sections, given.dim)
  elseif sections ~= nil and given.indices ~= nil then
    arguments.fail("tensor_split", "give either sections or indices")
  end
  return internal.tensor_split_at(given.input, sections or given.indices, given.dim)
end

local SPLIT =
  { "input", "split_size", "dim", "*", "squeeze", required = 2, lists = { split_size = true } }

--- Views that cover `dim` (1): of `split_size` positions each, the last perhaps shorter, or of the
--- sizes in a list, where one -1 stands for the rest. With `{squeeze = true}`, each must have one
--- position, and loses that dim.
---@param input wick.Tensor
---@param ... any `split_size` and `dim`
---@return wick.Tensor[]
function shapes.split(input, ...)
  local given = arguments.parse("split", SPLIT, input, ...)
  local size, dim, squeeze = given.split_size, given.dim or 1, given.squeeze or false
  arguments.expect(type(squeeze) == "boolean", "split", "squeeze", "true or false", squeeze)
  local is_list = type(size) == "table" or (core.is_tensor(size) and size:numel() ~= 1)
  local pieces = (is_list and ops.split_with_sizes or internal.split)(given.input, size, dim)
  for i = 1, squeeze and #pieces or 0 do
    local length = pieces[i]:size(dim)
    arguments.expect(length == 1, "split", "the size of a piece to squeeze", "1", length)
    pieces[i] = pieces[i]:squeeze(dim)
  end
  return pieces
end

for _, name in ipairs { "split", "tensor_split", "unfold" } do
  core.methods[name] = shapes[name]
end

return shapes
