--- Linear maps and other plain layers.
local Module = require "wick.nn.module"
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"
local lazy = require "wick.nn.lazy"
local wick = require "wick"

local FLAG, INTEGER, SIZE = layer.FLAG, layer.INTEGER, layer.whole(0)

local nn = {}

local PARAMETER = { "requires_grad", defaults = { requires_grad = true } }

--- A tensor over the same memory that a module trains and saves once it is one of its fields.
---@param data wick.Tensor|table|number
---@param ... any `requires_grad`, which is true unless given
---@return wick.Tensor
function nn.Parameter(data, ...)
  local given = arguments.parse("Parameter", PARAMETER, ...)
  arguments.expect(data ~= nil, "Parameter", "data", "a tensor", data)
  local tensor = core.is_tensor(data) and data or wick.tensor(data) ---@cast tensor wick.Tensor
  return layer.mark_parameter(tensor, given.requires_grad)
end

--- Gives back what it is called on. It ignores the arguments that it is made with.
---@class wick.nn.Identity: wick.nn.Module
nn.Identity = Module:extend "Identity"

function nn.Identity.init() end

---@param ... any
---@return any ...
function nn.Identity.forward(_, ...) return ... end

--- `Lambda(fn)` calls a function, or the one of that name in `wick` or `wick.nn`.
---@class wick.nn.Lambda: wick.nn.Module
nn.Lambda = Module:extend "Lambda"

---@param fn function|string
function nn.Lambda:init(fn)
  self.fn = type(fn) == "string" and (wick[fn] or wick.nn[fn]) or fn
  local expected = "a function, or the name of one in wick"
  arguments.expect(arguments.is_callable(self.fn), "Lambda", "fn", expected, fn)
end

---@param ... any
---@return any ...
function nn.Lambda:forward(...) return self.fn(...) end

--- `Flatten(start_dim = 2, end_dim = -1)` merges a range of dims; by default, all but the batch.
---@class wick.nn.Flatten: wick.nn.Module
nn.Flatten = layer.class("Flatten", {
  "start_dim",
  "end_dim",
  defaults = { start_dim = 2, end_dim = -1 },
  rules = { start_dim = INTEGER, end_dim = INTEGER },
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.Flatten:forward(input)
  return core.functions.flatten(input, self.start_dim, self.end_dim)
end

local LINEAR = {
  "in_features",
  "out_features",
  "bias",
  "device",
  "dtype",
  "*",
  "start_dim",
  required = 2,
  defaults = { bias = true },
  rules = { in_features = SIZE, out_features = SIZE, bias = FLAG, start_dim = INTEGER },
}

--- `Linear(in_features, out_features, bias = true)` applies `nn.linear` to the last dim. With
--- `{start_dim = n}`, it first merges the dims from there on.
---@class wick.nn.Linear: wick.nn.Module
nn.Linear = layer.class("Linear", LINEAR)

---@param ... any
function nn.Linear:init(...)
  local given = layer.configure(self, LINEAR, ...)
  self.weight = layer.parameter({ given.out_features, given.in_features }, 0, given)
  if given.bias then self.bias = layer.parameter({ given.out_features }, 0, given) end
  self:reset_parameters()
end

--- Draws the weight and the bias afresh.
function nn.Linear:reset_parameters() layer.reset_by_fan_in(self) end

---@param input wick.Tensor
---@return wick.Tensor
function nn.Linear:forward(input)
  if self.start_dim then input = core.functions.flatten(input, self.start_dim) end
  return core.nn.linear(input, self.weight, self.bias)
end

--- `LazyLinear(out_features, bias = true)` is a `Linear` that takes `in_features` from its first
--- input, or from a state that is loaded. Until then, asking for its parameters is an error.
---@class wick.nn.LazyLinear: wick.nn.Linear
nn.LazyLinear = lazy.class("LazyLinear", nn.Linear, {
  signature = LINEAR,
  input_dim = -1,
  dim_field = "start_dim",
  merges = true,
  dims = { weight = 2 },
})

local BILINEAR = {
  "in1_features",
  "in2_features",
  "out_features",
  "bias",
  "device",
  "dtype",
  required = 3,
  defaults = { bias = true },
  rules = { in1_features = SIZE, in2_features = SIZE, out_features = SIZE, bias = FLAG },
}

--- `Bilinear(in1_features, in2_features, out_features, bias = true)` applies `nn.bilinear`.
---@class wick.nn.Bilinear: wick.nn.Module
nn.Bilinear = layer.class("Bilinear", BILINEAR)

---@param ... any
function nn.Bilinear:init(...)
  local given = layer.configure(self, BILINEAR, ...)
  self.weight =
    layer.parameter({ given.out_features, given.in1_features, given.in2_features }, 0, given)
  if given.bias then self.bias = layer.parameter({ given.out_features }, 0, given) end
  self:reset_parameters()
end

--- Draws the weight and the bias afresh.
function nn.Bilinear:reset_parameters() layer.reset_by_fan_in(self, self.in1_features) end

---@param input1 wick.Tensor
---@param input2 wick.Tensor
---@return wick.Tensor
function nn.Bilinear:forward(input1, input2)
  return core.nn.bilinear(input1, input2, self.weight, self.bias)
end

return nn
