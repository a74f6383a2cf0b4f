--- Linear maps, lookups and other plain layers.
local Module = require "wick.nn.module"
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"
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

local EMBEDDING = {
  "num_embeddings",
  "embedding_dim",
  "padding_idx",
  "max_norm",
  "norm_type",
  "scale_grad_by_freq",
  "*",
  "device",
  "dtype",
  required = 2,
  defaults = { norm_type = 2, scale_grad_by_freq = false },
  rules = {
    num_embeddings = SIZE,
    embedding_dim = SIZE,
    padding_idx = INTEGER,
    max_norm = layer.NUMBER,
    norm_type = layer.NUMBER,
    scale_grad_by_freq = FLAG,
  },
}

--- `Embedding(num_embeddings, embedding_dim, padding_idx, max_norm, norm_type = 2,
--- scale_grad_by_freq = false)` applies `nn.embedding`. The row at `padding_idx` starts as zeros.
---@class wick.nn.Embedding: wick.nn.Module
nn.Embedding = layer.class("Embedding", EMBEDDING)

---@param ... any
function nn.Embedding:init(...)
  local given = layer.configure(self, EMBEDDING, ...)
  local rows, padding = given.num_embeddings, given.padding_idx
  if padding == 0 then
    arguments.fail("Embedding", "padding_idx is 0, but positions start at 1; add 1 to it")
  elseif padding then
    arguments.expect(
      math.abs(padding) <= rows,
      "Embedding",
      "padding_idx",
      "1 to " .. rows,
      padding
    )
    self.padding_idx = padding < 0 and rows + padding + 1 or padding
  end
  self.weight = layer.parameter({ rows, given.embedding_dim }, 0, given)
  self:reset_parameters()
end

--- Draws the rows afresh from the standard normal distribution.
function nn.Embedding:reset_parameters()
  wick.no_grad(function()
    self.weight:normal_()
    if self.padding_idx then self.weight[self.padding_idx]:zero_() end
  end)
end

---@param input wick.Tensor
---@return wick.Tensor
function nn.Embedding:forward(input)
  return core.nn.embedding(
    input,
    self.weight,
    self.padding_idx,
    self.max_norm,
    self.norm_type,
    self.scale_grad_by_freq
  )
end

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
