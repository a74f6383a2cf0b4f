--- A layer as Torch7 saved it, with checked access to its fields.
local Module = require "wick.nn.module"
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"

local saved = {}

---@class wick.Torch7Layer
---@field fields table<any, any>
---@field children wick.nn.Module[] the layers inside it, already converted
---@field tied table<string, wick.Tensor> the parameters so far, by the memory that they came from
local Saved = {}
Saved.__index = Saved

---@alias wick.Torch7Converters table<string, fun(old: wick.Torch7Layer): wick.nn.Module>

---@param fields table
---@param children wick.nn.Module[]
---@param tied table<string, wick.Tensor>
---@return wick.Torch7Layer
function saved.new(fields, children, tied)
  return setmetatable({ fields = fields, children = children, tied = tied }, Saved)
end

--- Raises an error, to which the caller adds the layer.
---@param ok any
---@param key string
---@param expected string
function Saved:expect(ok, key, expected)
  if ok then return end
  error(("%s must be %s, got %s"):format(key, expected, arguments.describe(self.fields[key])), 0)
end

--- With no default it must be there, and with `false` it is nil if absent.
---@param key string
---@param default number|false?
---@return any
function Saved:number(key, default)
  local value = self.fields[key]
  if not value and default ~= nil then return default or nil end
  self:expect(type(value) == "number", key, "a number")
  return value
end

---@param key string
---@param default integer|false?
---@return any
function Saved:integer(key, default)
  local value = self:number(key, default)
  self:expect(
    not value or (value % 1 == 0 and value > -2 ^ 31 and value < 2 ^ 31),
    key,
    "an integer"
  )
  return value and math.floor(value)
end

---@param key string
---@return boolean
function Saved:flag(key) return self.fields[key] and true or false end

--- The fields such as kT, kH and kW, for the last `dims` of those.
---@param prefix string
---@param dims integer
---@param default integer?
---@return integer[]
function Saved:window(prefix, dims, default)
  local sizes = {}
  for suffix in ("THW"):sub(-dims):gmatch "." do
    sizes[#sizes + 1] = self:integer(prefix .. suffix, default)
  end
  return sizes
end

--- A LongStorage as a list.
---@param key string
---@return integer[]
function Saved:sizes(key)
  local value = self.fields[key]
  local is_vector = core.is_tensor(value) and value.dtype == "int64" and value.ndim == 1
  self:expect(is_vector and value:numel() <= 8, key, "at most 8 sizes")
  return value:totable()
end

--- Whether a field is a tensor with elements.
---@param key string
---@return boolean
function Saved:has(key) return core.is_tensor(self.fields[key]) and self.fields[key]:numel() > 0 end

--- A field as it is, which must have `count` elements if that is given.
---@param key string
---@param count number?
---@return wick.Tensor
function Saved:tensor(key, count)
  local value, span = self.fields[key], 1
  self:expect(self:has(key) and value:is_floating_point(), key, "a tensor of floats")
  for dim = 1, value.ndim do
    span = span + (value:size(dim) - 1) * value:stride(dim)
  end
  self:expect(value:numel() <= span, key, "stored in full") -- or a copy could take any memory
  self:expect(not count or value:numel() == count, key, ("of %.0f elements"):format(count or 0))
  return value
end

--- Gives a module's parameter the values of the field of that name. Layers that shared it still do.
---@param module wick.nn.Module
---@param key string
---@param arrange (fun(tensor: wick.Tensor): wick.Tensor)? if the elements are in another order
function Saved:fill(module, key, arrange)
  local value, like = self:tensor(key, module[key] and module[key]:numel()), module[key]
  local place = ("%s %s %s %s"):format(
    ("%d"):format(value:data_ptr()),
    table.concat(value:stride(), " "),
    table.concat((like or value).shape, " "),
    arrange and "arranged" or ""
  )
  if not self.tied[place] then
    value = (arrange and arrange(value) or value):detach():reshape((like or value).shape)
    self.tied[place] = layer.mark_parameter(value:clone { memory_format = "contiguous" }, true)
  end
  module[key] = self.tied[place]
end

--- Fills the weight and any bias.
---@param module wick.nn.Module
---@param arrange (fun(tensor: wick.Tensor): wick.Tensor)? for the weight
---@return wick.nn.Module module
function Saved:fill_all(module, arrange)
  if module.weight then self:fill(module, "weight", arrange) end
  if module.bias then self:fill(module, "bias") end
  return module
end

--- The converter for a layer that we have no class for. Its class has Torch7's name.
---@param name string
---@param keys string the fields that it keeps: `integer`, `number.`, `flag!` or `parameter*`; `?` if optional
---@param forward fun(self: any, input: any): any
---@param base any? its parent class, if that is a container
---@return fun(old: wick.Torch7Layer): wick.nn.Module
function saved.own_class(name, keys, forward, base)
  local Layer = (base or Module):extend(name)
  Layer.forward = forward
  return function(old)
    local module = base and Layer(old.children) or Layer()
    for key, kind, optional in keys:gmatch "([%w_]+)([.!*]?)(%??)" do
      local default = nil
      if optional == "?" then default = false end
      if kind == "*" then
        old:fill(module, key)
      elseif kind == "!" then
        module[key] = old:flag(key)
      else
        module[key] = (kind == "." and old.number or old.integer)(old, key, default)
      end
    end
    return module
  end
end

--- Torch7 counts a dim within a sample if it was told how many dims that has.
---@param x wick.Tensor
---@param dim integer
---@param sample_dims integer?
---@return integer
function saved.dim_of(x, dim, sample_dims)
  if dim < 0 then return x.ndim + dim + 1 end
  return sample_dims and x.ndim == sample_dims + 1 and dim + 1 or dim
end

return saved
