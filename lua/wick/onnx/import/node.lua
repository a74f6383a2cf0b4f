--- An ONNX node as the function that converts it sees it. Inputs count from 1 here. An attribute
--- that the function never asks for is an error, so none is ignored by accident.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"
local shown = require("wick.io.source").shown
local tensors = require "wick.onnx.import.tensors"
local values = require "wick.onnx.import.values"

---@class wick.onnx.Node
---@field op_type string
---@field opset integer the version of its domain
---@field inputs any[] with holes; see values.lua
---@field input_count integer
---@field output_count integer
---@field attributes table<string, wick.onnx.Message>
---@field asked table<string, boolean>
---@field proto wick.onnx.Message
---@field scope wick.onnx.Scope
local Node = {}
Node.__index = Node

---@param format string
---@param ... any
function Node.fail(_, format, ...) error(format:format(...), 0) end

---@param ok any
---@param format string
---@param ... any
function Node:expect(ok, format, ...)
  if not ok then self:fail(format, ...) end
end

---@param i integer
---@return boolean
function Node:has(i) return self.inputs[i] ~= nil end

--- Whether anything may use an output.
---@param i integer
---@return boolean
function Node:wants(i) return (self.proto.outputs[i] or "") ~= "" end

--- An input of any kind.
---@param i integer
---@return any
function Node:value(i)
  self:expect(self.inputs[i], "input %d is missing", i)
  return self.inputs[i]
end

--- A tensor, or sizes, which also have a `shape` and a `dtype`.
---@param i integer
---@return any
function Node:operand(i)
  local value = self:value(i)
  self:expect(core.is_tensor(value) or values.is_sizes(value), "input %d must be a tensor", i)
  return value
end

---@param i integer
---@return wick.Tensor
function Node:tensor(i) return values.concrete(self:operand(i)) end

---@param i integer
---@return wick.Tensor?
function Node:optional(i) return self:has(i) and self:tensor(i) or nil end

--- The inputs from `first` (1) on, of which there must be one.
---@param first? integer
---@return wick.Tensor[]
function Node:tensors(first)
  local list = {}
  for i = first or 1, math.max(self.input_count, first or 1) do
    list[#list + 1] = self:tensor(i)
  end
  return list
end

--- An input if its elements are known while loading. Compute on it through `core.untraced`.
---@param i integer
---@return wick.Tensor?
function Node:constant(i) return values.is_constant(self.inputs[i]) and self.inputs[i] or nil end

--- The elements of a short input, or nil if it is absent.
---@param i integer
---@return wick.onnx.Scalar[]?
function Node:numbers(i)
  if not self:has(i) then return nil end
  self:expect(self:operand(i).dtype ~= "bool", "input %d must hold numbers", i)
  local items = values.items(self:operand(i))
  self:expect(items, "the length of input %d must be small, and known before the model runs", i)
  return items
end

--- The same for an input that must be there, and hold integers.
---@param i integer
---@return wick.onnx.Scalar[]
function Node:integers(i)
  self:expect(self:operand(i).dtype:find "int", "input %d must hold integers", i)
  return self:numbers(i) or {}
end

--- The one element of an input.
---@param i integer
---@param default? number without which the input must be there
---@return wick.onnx.Scalar
function Node:number(i, default)
  if default and not self:has(i) then return default end
  local items = self:value(i) and self:numbers(i) or {}
  self:expect(#items == 1, "input %d must have one element, got %d", i, #items)
  return items[1]
end

--- Integers that were an attribute until an opset, and are an input since; nil if absent.
---@param name string
---@param i integer
---@param since integer
---@return wick.onnx.Scalar[]?
function Node:list(name, i, since)
  if self.opset < since then return self:ints(name) end
  return self:has(i) and self:integers(i) or nil
end

--- Keeps inputs that are statistics or scales from becoming parameters.
---@param ... integer
function Node:freeze(...)
  for _, i in ipairs { ... } do
    if self:constant(i) then self.scope.model.is_weight[self.inputs[i]] = nil end
  end
end

--- The dim, from 1, for one of ONNX's axes.
---@param axis wick.onnx.Scalar
---@param rank integer
---@return integer
function Node:dim(axis, rank)
  self:expect(scalar.known(axis), "the axis must be known before the model runs")
  local is_valid = axis % 1 == 0 and axis >= -rank and axis < rank
  self:expect(is_valid, "there is no axis %s among %d", axis, rank)
  return axis < 0 and axis + rank + 1 or axis + 1
end

---@param axes wick.onnx.Scalar[]
---@param rank integer
---@return integer[]
function Node:dims(axes, rank)
  local dims, seen = {}, {}
  for i, axis in ipairs(axes) do
    dims[i] = self:dim(axis, rank)
    self:expect(not seen[dims[i]], "axis %s is given twice", axis)
    seen[dims[i]] = true
  end
  return dims
end

--- Positions from ONNX's indices. Negative ones mean the same in both.
---@param i integer
---@return wick.Tensor
function Node:positions(i)
  local indices = self:tensor(i)
  self:expect(indices.dtype:find "int", "input %d must hold integers", i)
  local function shift() return indices:long():add(indices:ge(0)) end
  if self:constant(i) and indices:numel() <= values.FEW then return core.untraced(shift) end
  return shift()
end

-- ONNX's number for each kind of attribute, and what one holds when its writer left out a zero.
local KINDS = {
  float = { 1, "a float", 0.0 },
  int = { 2, "an integer", 0 },
  string = { 3, "a string", "" },
  tensor = { 4, "a tensor" },
  graph = { 5, "a graph" },
  floats = { 6, "a list of floats", {} },
  ints = { 7, "a list of integers", {} },
  strings = { 8, "a list of strings", {} },
}

--- An attribute's value, or nil. A list is the caller's own.
---@param name string
---@param kind string
---@return any
function Node:attribute(name, kind)
  local attribute, form = self.attributes[name], KINDS[kind]
  self.asked[name] = true
  if not attribute then return nil end
  local value = rawget(attribute, kind) or (attribute.type == form[1] and form[3])
  self:expect(value, "%s must be %s", name, form[2])
  if type(form[3]) ~= "table" then return value end
  local copy = {}
  for i, item in ipairs(value) do
    copy[i] = item
  end
  return copy
end

---@param name string
---@param kind string
---@param default any
---@return any
function Node:required(name, kind, default)
  local value = self:attribute(name, kind) or default
  self:expect(value, "the attribute %s is missing", name)
  return value
end

--- Without a default, these three attributes must be there.
---@param name string
---@param default? integer
---@return integer
function Node:int(name, default) return self:required(name, "int", default) end

---@param name string
---@param default? number
---@return number
function Node:float(name, default) return self:required(name, "float", default) end

---@param name string
---@param default? string
---@return string
function Node:string(name, default) return self:required(name, "string", default) end

---@param name string
---@param default? boolean false if left out
---@return boolean
function Node:flag(name, default) return self:int(name, default and 1 or 0) ~= 0 end

--- Nil if it is absent.
---@param name string
---@return integer[]?
function Node:ints(name) return self:attribute(name, "ints") end

--- What a table has for a string attribute.
---@param name string
---@param default string
---@param choices table<string, any>
---@return any
function Node:choice(name, default, choices)
  local word = self:string(name, default)
  self:expect(choices[word] ~= nil, '%s "%s" is not supported', name, shown(word))
  return choices[word]
end

---@param name string
---@param default? string
---@return string
function Node:dtype(name, default)
  local number = self:attribute(name, "int")
  if default and (number or 0) == 0 then return default end
  local dtype, problem = tensors.dtype(self:int(name))
  self:expect(dtype, "%s", problem)
  return dtype --[[@as string]]
end

--- A tensor attribute as a constant, or nil.
---@param name string
---@return wick.Tensor?
function Node:stored(name)
  local proto = self:attribute(name, "tensor")
  return proto and self.scope.model:read(proto)
end

--- Converts a graph attribute on these inputs, and gives its outputs.
---@param name string
---@param inputs any[]
---@return any[]
function Node:run(name, inputs)
  return self.scope:run_attribute(self:required(name, "graph"), self.attributes[name], inputs)
end

--- Accepts attributes that change no result.
---@param ... string
function Node:ignore(...)
  for _, name in ipairs { ... } do
    self.asked[name] = true
  end
end

return Node
