--- Descriptions of inputs.
local arguments = require "wick.arguments"
local core = require "wick.core"

local specs = {}

--- The `name`, `shape` and `dtype` of an input or an output.
---@class wick.Port
---@field name string by which an input can be given
---@field shape (integer|string)[] with a string for a free dimension
---@field dtype string such as "float32"
---@field [string] any
local Spec = {}

local metatable = { __name = "wick.spec", __index = Spec }

function metatable:__tostring()
  return ("%s: %s [%s]"):format(self.name, self.dtype, table.concat(self.shape, ", "))
end

local SIZE = 'a whole number or a name, such as "batch" for a free one'
local SIGNATURE = { "name", "shape", "dtype", required = 2, lists = { shape = true } }

---@param size any
---@return boolean
local function is_size(size)
  if type(size) == "string" then return size ~= "" end
  return type(size) == "number" and size >= 0 and size < 2 ^ 59 and size % 1 == 0
end

---@param value any
---@return boolean
function specs.is_spec(value) return getmetatable(value) == metatable end

---@param caller string the function to blame
---@param ... any
---@return wick.Port
function specs.parse(caller, ...)
  local spec = arguments.parse(caller, SIGNATURE, ...)
  local name, shape, dtype = spec.name, spec.shape, spec.dtype or "float32"
  if core.is_tensor(shape) then
    shape, dtype = shape.shape, spec.dtype or shape.dtype
  end
  arguments.expect(type(name) == "string" and name ~= "", caller, "name", "a string", name)
  arguments.expect(type(shape) == "table", caller, "shape", "a list", shape)
  arguments.expect(type(dtype) == "string", caller, "dtype", "a string", dtype)
  spec.shape, spec.dtype = {}, dtype
  for key, size in pairs(shape) do
    local is_item = type(key) == "number" and key >= 1 and key % 1 == 0
    if is_item and key > 1 then arguments.expect(shape[key - 1], caller, "a size", SIZE, nil) end
    arguments.expect(is_item, caller, "shape", "a list", shape)
    arguments.expect(is_size(size), caller, "a size", SIZE, size)
    spec.shape[key] = size
  end
  return setmetatable(spec, metatable)
end

--- Describes an input of a program. A string in the shape names a free dimension. A tensor in place
--- of the shape gives its shape and dtype.
---@param name string
---@param shape (integer|string)[]|wick.Tensor
---@param dtype? string "float32" if left out
---@return wick.Port
function specs.spec(name, shape, dtype) return specs.parse("spec", name, shape, dtype) end

--- Of what `wick.spec` gives: a copy with one more dim in front.
---@param size? integer|string "batch" if left out
---@return wick.Port
function Spec:batch(size)
  local spec = specs.parse("batch", self.name, { size or "batch" }, self.dtype)
  for i, inner in ipairs(self.shape) do
    spec.shape[i + 1] = inner
  end
  return spec
end

--- Of what `wick.spec` gives: a copy without the first dim.
---@return wick.Port
function Spec:unbatch()
  if #self.shape == 0 then arguments.fail("unbatch", '"%s" has no dims', self.name) end
  local spec = specs.parse("unbatch", self.name, self.shape, self.dtype)
  table.remove(spec.shape, 1)
  return spec
end

arguments.guard_all(Spec, "spec", metatable)

return specs
