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
  required = 2,
  defaults = { bias = true },
  rules = { in_features = SIZE, out_features = SIZE, bias = FLAG },
}

--- `Linear(in_features, out_features, bias = true)` applies `nn.linear` to the last dim.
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
function nn.Linear:forward(input) return core.nn.linear(input, self.weight, self.bias) end

--- `LazyLinear(out_features, bias = true)` is a `Linear` that takes `in_features` from its first
--- input, or from a state that is loaded. Until then, asking for its parameters is an error.
---@class wick.nn.LazyLinear: wick.nn.Linear
nn.LazyLinear =
  lazy.class("LazyLinear", nn.Linear, { signature = LINEAR, input_dim = -1, dims = { weight = 2 } })

--- `Dropout(p = 0.5, inplace = false)` applies `nn.dropout` while training.
---@class wick.nn.Dropout: wick.nn.Module
nn.Dropout = layer.class("Dropout", {
  "p",
  "inplace",
  defaults = { p = 0.5, inplace = false },
  rules = {
    p = { "from 0 to 1", function(p) return type(p) == "number" and p >= 0 and p <= 1 end },
    inplace = FLAG,
  },
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.Dropout:forward(input)
  return core.nn.dropout(input, self.p, self.training, self.inplace)
end

return nn
