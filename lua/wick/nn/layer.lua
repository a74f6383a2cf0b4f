--- What the built-in layers share: checked options that become fields, and new parameters.
local Module = require "wick.nn.module"
local arguments = require "wick.arguments"
local chosen = require "wick.nn.chosen"
local class = require "wick.class"
local core = require "wick.core"
local tree = require "wick.nn.tree"
local wick = require "wick"

local unpack = table.unpack or unpack

local layer = {}

---@param tensor wick.Tensor
---@param requires_grad boolean
---@return wick.Tensor
function layer.mark_parameter(tensor, requires_grad)
  local parameter = tensor:detach():requires_grad_(requires_grad)
  tree.parameters[parameter] = true
  return parameter
end

---@alias wick.nn.Rule {[1]: string, [2]: fun(value: any): any} what is expected, and its test

---@param value any
---@param least number
---@return boolean
local function is_whole(value, least)
  return type(value) == "number" and value >= least and value % 1 == 0
end

--- A whole number.
---@param least integer
---@return wick.nn.Rule
function layer.whole(least)
  return {
    "a whole number of at least " .. least,
    function(value) return is_whole(value, least) end,
  }
end

--- A whole number for all dims, or a list with one for each; of any length without `dims`.
---@param least integer
---@param dims integer?
---@return wick.nn.Rule
function layer.sizes(least, dims)
  local function test(value)
    if type(value) ~= "table" then return is_whole(value, least) end
    local count = 0
    for _ in pairs(value) do
      count = count + 1
      if not is_whole(value[count], least) then return false end
    end
    return count == 1 or count == (dims or math.max(count, 1))
  end
  local list = dims and "a list of " .. dims or "a list of them"
  return { ("a whole number of at least %d, or %s"):format(least, list), test }
end

--- One of some strings.
---@param ... string
---@return wick.nn.Rule
function layer.choice(...)
  local known = {}
  for _, word in ipairs { ... } do
    known[word] = true
  end
  return { '"' .. table.concat({ ... }, '" or "') .. '"', function(value) return known[value] end }
end

---@type wick.nn.Rule
layer.FLAG = { "true or false", function(value) return type(value) == "boolean" end }

---@type wick.nn.Rule
layer.NUMBER = { "a number", function(value) return type(value) == "number" and value == value end }

---@type wick.nn.Rule
layer.INTEGER = { "a whole number", function(value) return is_whole(value, -math.huge) end }

---@type wick.nn.Rule
layer.PROBABILITY =
  { "from 0 to 1", function(p) return type(p) == "number" and p >= 0 and p <= 1 end }

---@type wick.nn.Rule
layer.MODULE = { "a module", tree.is_module }

--- Calls `fn(...)`, which a program's copy for testing then leaves out.
---@param fn function
---@param ... any
function layer.training_only(fn, ...)
  if not core.is_tracing() then return fn(...) end
  require("wick.static.attributes").attribute_scope({ training_only = true }, fn, ...)
end

---@class wick.nn.LayerSignature: wick.Signature
---@field rules? table<string, wick.nn.Rule>

-- Arguments that say which tensors to make, and so do not become fields.
local NOT_FIELDS = { ["*"] = true, bias = true, weight = true, device = true, dtype = true }

--- Checks arguments against a signature's rules, and gives them by name.
---@param name string the function to blame
---@param signature wick.nn.LayerSignature
---@param ... any
---@return table<string, any>
function layer.parse(name, signature, ...)
  local given = arguments.parse(name, signature, ...)
  for _, key in ipairs(signature) do
    local rule, value = signature.rules and signature.rules[key], given[key]
    if rule and value ~= nil then arguments.expect(rule[2](value), name, key, rule[1], value) end
  end
  return given
end

--- Checks a layer's arguments, stores its options as fields, and gives all the arguments.
---@param self wick.nn.Module
---@param signature wick.nn.LayerSignature
---@param ... any
---@return table<string, any>
function layer.configure(self, signature, ...)
  local given = layer.parse(class.name_of(self), signature, ...)
  for _, key in ipairs(signature) do
    local value = given[key]
    -- A list is copied, since the caller may go on to change it.
    if not NOT_FIELDS[key] then
      self[key] = type(value) == "table" and { unpack(value) } or value
    end
  end
  return given
end

---@param value any
---@return string
local function show(value)
  if type(value) ~= "table" then return arguments.describe(value) end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = show(item)
  end
  return "{" .. table.concat(items, ", ") .. "}"
end

--- A class whose `init` is `configure`, and which prints the options that are not the defaults.
---@param name string
---@param signature wick.nn.LayerSignature
---@return any
function layer.class(name, signature)
  local Layer = Module:extend(name)

  function Layer:init(...) layer.configure(self, signature, ...) end

  function Layer:extra_repr()
    local parts, defaults = {}, signature.defaults or {}
    for i, key in ipairs(signature) do
      if i <= (signature.required or 0) then
        parts[#parts + 1] = show(self[key])
      elseif key == "bias" and self.weight and not self.bias then
        parts[#parts + 1] = "bias = false"
      elseif not NOT_FIELDS[key] and self[key] ~= defaults[key] then
        parts[#parts + 1] = key .. " = " .. show(self[key])
      end
    end
    return table.concat(parts, ", ")
  end

  return Layer
end

local is_hollow = false

--- Calls `build(...)`, which makes a module and does not yield. The module's tensors have their
--- shapes, but no memory and no first values: each must then be given a stored one, with `set_`.
---@param build function
---@param ... any
---@return wick.nn.Module
function layer.hollow(build, ...)
  local before = is_hollow
  is_hollow = true
  local ok, result = pcall(build, ...)
  is_hollow = before
  if not ok then error(result, 0) end
  return result
end

--- A tensor of one value, with the dtype and device among a layer's arguments.
---@param shape integer[]
---@param value number
---@param given table<string, any>
---@return wick.Tensor
function layer.filled(shape, value, given)
  local options = { dtype = given.dtype, device = given.device }
  if is_hollow then return core.functions.full({}, value, options):expand(shape) end
  return core.functions.full(shape, value, options)
end

--- The same as a parameter.
---@param shape integer[]
---@param value number
---@param given table<string, any>
---@return wick.Tensor
function layer.parameter(shape, value, given)
  return layer.mark_parameter(layer.filled(shape, value, given), true)
end

--- Fills a parameter, if there is one, by `fill(parameter, ...)`, unless the user chose another way.
---@param parameter wick.Tensor?
---@param role ("weight"|"bias")? for those that `init.set_default` covers
---@param fill function
---@param ... any
function layer.reset(parameter, role, fill, ...)
  if is_hollow then return end
  if parameter and not chosen.fill(parameter, role) then wick.no_grad(fill, parameter, ...) end
end

--- Draws the weight and the bias uniformly within 1 / sqrt(inputs of one output).
---@param self wick.nn.Module
---@param fan_in number? that count, unless the weight's shape tells it
function layer.reset_by_fan_in(self, fan_in)
  fan_in = fan_in or self.weight:numel() / math.max(self.weight:size(1), 1)
  local bound = fan_in > 0 and 1 / math.sqrt(fan_in) or 0
  layer.reset(self.weight, "weight", wick.uniform_, -bound, bound)
  layer.reset(self.bias, "bias", wick.uniform_, -bound, bound)
end

--- Sets a norm's weight to ones and its bias to zeros.
---@param self wick.nn.Module
function layer.reset_affine(self)
  layer.reset(self.weight, nil, wick.fill_, 1)
  layer.reset(self.bias, nil, wick.zero_)
end

--- Gives a norm its weight, and its bias if that is asked for.
---@param self wick.nn.Module
---@param shape integer[]
---@param given table<string, any>
function layer.add_affine(self, shape, given)
  if given.fixed_scale then
    self:register_buffer("weight", layer.filled(shape, 1, given))
  else
    self.weight = layer.parameter(shape, 1, given)
  end
  if given.bias then self.bias = layer.parameter(shape, 0, given) end
end

return layer
