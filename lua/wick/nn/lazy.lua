--- Layers that take one size from their first input, or from a state that is loaded.
---
--- Until then such a layer is its ordinary self with that size 0, so `to` and `train` work on it.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local tree = require "wick.nn.tree"
local watch = require "wick.watch"
local wick = require "wick"

local unpack = table.unpack or unpack

local lazy = {}

--- How a layer depends on its first argument, which is the size that is left out.
---@class wick.nn.Sizing
---@field signature wick.nn.LayerSignature of the ordinary layer
---@field input_dim integer the dim of the input that has the size
---@field dims table<string, integer> for each tensor with a dim that follows the size, that dim
---@field dim_field? string an option that, if it is set, takes the place of `input_dim`
---@field merges? boolean the size is the product of all from that dim on
---@field divisor? string the field by which those dims are smaller

--- The layers that wait. This is no field, or a compiled function would see it change.
---@type table<table, wick.nn.Sizing>
local waiting = setmetatable({}, { __mode = "k" })

---@param self wick.nn.Module
---@return integer
local function divisor_of(self) return waiting[self].divisor and self[waiting[self].divisor] or 1 end

--- The shapes that a waiting layer's tensors would get.
---@param self wick.nn.Module
---@param size integer
---@return table<wick.Tensor, integer[]>
local function shapes_for(self, size)
  local shapes = {}
  for key, dim in pairs(waiting[self].dims) do
    local tensor = self[key]
    if tree.unsized[tensor] then
      shapes[tensor] = tensor.shape
      shapes[tensor][dim] = math.floor(size / divisor_of(self))
    end
  end
  return shapes
end

---@param self wick.nn.Module
---@param sizing wick.nn.Sizing? nil ends the wait
---@param tensors table<wick.Tensor, any>
local function set_waiting(self, sizing, tensors)
  waiting[self] = sizing
  for tensor in pairs(tensors) do
    tree.unsized[tensor] = sizing and true
  end
end

---@param self wick.nn.Module
---@param size integer
local function grow(self, size)
  local sizing, shapes = waiting[self], shapes_for(self, size)
  for tensor, shape in pairs(shapes) do
    tensor:set_(wick.zeros(shape, { dtype = tensor.dtype, device = tensor.device }))
  end
  self[sizing.signature[1]] = size
  set_waiting(self, nil, shapes)
  if next(shapes) == nil then return end -- the user has assigned tensors of their own
  local ok, problem = pcall(self.reset_parameters, self)
  if ok then return end
  set_waiting(self, sizing, shapes)
  error(problem, 0)
end

--- Gives a waiting layer its size and its first values, unseen by a trace that is under way.
---@param self wick.nn.Module
---@param size integer
function lazy.settle(self, size) watch.record(core.untraced, wick.no_grad, grow, self, size) end

---@param self wick.nn.Module
---@param input any
---@return integer
local function size_from_input(self, input)
  local name, sizing = class.name_of(self), waiting[self]
  local dim, field =
    sizing.dim_field and self[sizing.dim_field] or sizing.input_dim, sizing.signature[1]
  if type(input) == "table" then input = wick.tensor(input) end
  local fits = core.is_tensor(input) and input.ndim >= math.abs(dim)
  arguments.expect(
    fits,
    name,
    "input",
    ("a tensor of at least %d dims"):format(math.abs(dim)),
    input
  )
  local size = input:size(dim)
  for later = dim + 1, sizing.merges and (dim < 0 and -1 or input.ndim) or dim do
    size = size * input:size(later)
  end
  if type(size) ~= "number" then
    arguments.fail(name, "it takes %s from dim %d of its input, which must not be free", field, dim)
  end
  arguments.expect(
    size % divisor_of(self) == 0,
    name,
    field,
    "a multiple of " .. divisor_of(self),
    size
  )
  return size
end

--- What a state says of a module, if that waits: its size, and the new shapes of its tensors.
--- False if the state has tensors for it, but none that tells.
---@param self wick.nn.Module
---@param prefix string of its names in the state
---@param sources table<string, any>
---@return integer|false|nil, table<wick.Tensor, integer[]>?
function lazy.size_from_state(self, prefix, sources)
  if not waiting[self] then return nil end
  local is_named = false
  for _, member in ipairs(tree.members(self)) do
    local source, dim = sources[prefix .. member.name], waiting[self].dims[member.name]
    if dim and core.is_tensor(source) and source.ndim >= dim then
      local size = source:size(dim) * divisor_of(self)
      return size, shapes_for(self, size)
    end
    is_named = is_named or source ~= nil
  end
  if is_named then return false end
end

--- A class like `Layer` whose arguments lack the first.
---@param name string
---@param Layer any
---@param sizing wick.nn.Sizing
---@return any
function lazy.class(name, Layer, sizing)
  local Lazy, field = Layer:extend(name), sizing.signature[1]
  local signature = { required = sizing.signature.required - 1, unpack(sizing.signature, 2) }

  function Lazy:init(...)
    local given = arguments.parse(name, signature, ...)
    given[field], waiting[self] = 0, sizing
    Layer.init(self, given)
    for key in pairs(sizing.dims) do
      if self[key] then tree.unsized[self[key]] = true end
    end
  end

  function Lazy:reset_parameters()
    if not waiting[self] then Layer.reset_parameters(self) end
  end

  function Lazy:extra_repr()
    return waiting[self] and Layer.extra_repr(self):gsub("^0", "?") or Layer.extra_repr(self)
  end

  function Lazy:forward(input, ...)
    if waiting[self] then lazy.settle(self, size_from_input(self, input)) end
    return Layer.forward(self, input, ...)
  end

  return Lazy
end

return lazy
