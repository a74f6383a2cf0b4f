--- Layers, and the functions that they apply.
local arguments = require "wick.arguments"
local class = require "wick.class"
local clipping = require("wick.clipping").nn
local core = require "wick.core"
local in_place = require "wick.nn.in_place"
local tree = require "wick.nn.tree"

---@class wick.nn
---@field [string] any
local nn = { Module = require "wick.nn.module", init = require "wick.nn.initializers" }

for name, op in pairs(core.nn) do
  nn[name] = op
end

local ACTIVATIONS = [[celu celu_ elu elu_ gelu hardshrink hardsigmoid hardswish hardtanh hardtanh_
  leaky_relu leaky_relu_ log_softmax logsigmoid mish prelu relu relu_ relu6 selu selu_ sigmoid silu
  softmax softmin softplus softshrink softsign tanh tanhshrink threshold threshold_]]
for name in ACTIVATIONS:gmatch "%S+" do
  nn[name] = in_place.activation(name)
end

for _, part in ipairs {
  "activations",
  "attention",
  "basic",
  "batch_norm",
  "cell_wrappers",
  "cells",
  "containers",
  "conv",
  "conv_block",
  "dropout",
  "embedding",
  "losses",
  "norm",
  "padding",
  "pooling",
  "program_module",
  "recurrent",
  "resample",
  "transformer",
  "weight_norm",
} do
  for name, value in pairs(require("wick.nn." .. part)) do
    nn[name] = value
  end
end

--- Our layers for a network that `wick.io.read_t7` read, with copies of its weights and in the mode
--- that it was saved in. Raises with the names of all the layers that it does not know.
---@param model table
---@return wick.nn.Module
function nn.from_torch7(model) return require "wick.nn.torch7"(model) end

--- Prints a table of a module's layers, in the order that they are called, or of the nodes of a program
--- or function: output shapes, counts of trainable, frozen and shared parameters, and totals. It leaves
--- the model and the random sequence as they were. Without inputs, a module's table has no shapes.
---@param model wick.nn.Module|wick.static.Program|wick.Compiled|function
---@param ... any its arguments, with a `wick.spec` or an example for each tensor; then by name `depth`, below which layers are folded, and `print` (true)
---@return wick.nn.Summary
function nn.summary(model, ...) return require "wick.nn.summary"(model, ...) end

nn.clip_grad_norm_ = clipping.clip_grad_norm_
nn.clip_grad_value_ = clipping.clip_grad_value_

for _, value in pairs(nn) do
  if class.is_class(value) then arguments.guard_all(value, "module", tree.metatable) end
end

return nn
