--- Optimizers. Each makes one kernel call for a parameter, and keeps all that changes in tensors.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local optimizer = require "wick.optim.optimizer"

local Optimizer, UPDATE = optimizer.Optimizer, optimizer.UPDATE
local ops, sgd_step, adam_step = core.functions, core.internal.sgd_step, core.internal.adam_step

local optim = { Optimizer = Optimizer }

--- A step count, then `count` tensors of zeros; in float32 for a 16-bit parameter, whose own dtype
--- would lose small squares.
---@param state {step: wick.Tensor?, [integer]: wick.Tensor}
---@param param wick.Tensor
---@param count integer
local function grow_state(state, param, count)
  state.step = state.step or ops.zeros({}, { dtype = "int64" })
  for i = #state + 1, count do
    state[i] =
      ops.zeros_like(param, { dtype = param.dtype == "float64" and "float64" or "float32" })
  end
end

---@param states table<wick.Tensor, table>
---@param param wick.Tensor
---@param count integer
---@return table
local function state_of(states, param, count)
  local state = states[param]
  if state and #state >= count then return state end
  state = state or {}
  core.untraced(grow_state, state, param, count)
  states[param] = state
  return state
end

---@param self wick.optim.Optimizer
---@param signature wick.Signature
---@param ... any
local function configure(self, signature, ...)
  local options = arguments.parse(class.name_of(self), signature, ...)
  local params = options.params
  options.params = nil
  Optimizer.init(self, params, options)
end

--- `SGD(params, lr = 1e-3, momentum = 0, dampening = 0, weight_decay = 0, nesterov = false,
--- {maximize = false})` is stochastic gradient descent.
---@class wick.optim.SGD: wick.optim.Optimizer
optim.SGD = Optimizer:extend "SGD"

local SGD = {
  "params",
  "lr",
  "momentum",
  "dampening",
  "weight_decay",
  "nesterov",
  "*",
  "maximize",
  required = 1,
  lists = { params = true },
  defaults = {
    lr = 1e-3,
    momentum = 0,
    dampening = 0,
    weight_decay = 0,
    nesterov = false,
    maximize = false,
  },
}

---@param ... any
function optim.SGD:init(...)
  configure(self, SGD, ...)
  for _, group in ipairs(self.param_groups) do
    if group.nesterov and (group.momentum == 0 or group.dampening ~= 0) then
      arguments.fail("SGD", "nesterov needs a momentum and no dampening")
    end
  end
end

optim.SGD[UPDATE] = function(group, rate, states)
  local momentum, dampening, decay = group.momentum, group.dampening, group.weight_decay
  local nesterov, maximize, buffers = group.nesterov, group.maximize, momentum ~= 0 and 1 or 0
  for _, param in ipairs(group.params) do
    local grad = param.grad
    if grad then
      local state = state_of(states, param, buffers)
      local buffer = momentum ~= 0 and state[1] or nil
      sgd_step(
        param,
        grad,
        rate,
        state.step,
        buffer,
        momentum,
        dampening,
        decay,
        nesterov,
        maximize
      )
    end
  end
end

---@param name string
---@param weight_decay number
---@param decoupled boolean
---@return any
local function adam_class(name, weight_decay, decoupled)
  local Adam = Optimizer:extend(name)
  local signature = { "params", "lr", "betas", "eps", "weight_decay", "amsgrad", "*", "maximize" }
  signature.required, signature.lists = 1, { params = true }
  signature.defaults = {
    lr = 1e-3,
    betas = { 0.9, 0.999 },
    eps = 1e-8,
    weight_decay = weight_decay,
    amsgrad = false,
    maximize = false,
  }

  function Adam:init(...) configure(self, signature, ...) end

  Adam[UPDATE] = function(group, rate, states)
    local beta1, beta2, eps, decay = group.betas[1], group.betas[2], group.eps, group.weight_decay
    local amsgrad, maximize = group.amsgrad, group.maximize
    for _, param in ipairs(group.params) do
      local grad = param.grad
      if grad then
        local state = state_of(states, param, amsgrad and 3 or 2)
        local largest = amsgrad and state[3] or nil
        adam_step(
          param,
          grad,
          rate,
          state.step,
          state[1],
          state[2],
          largest,
          beta1,
          beta2,
          eps,
          decay,
          decoupled,
          maximize
        )
      end
    end
  end

  return Adam
end

--- `Adam(params, lr = 1e-3, betas = {0.9, 0.999}, eps = 1e-8, weight_decay = 0, amsgrad = false,
--- {maximize = false})` scales steps by running moments of the gradient.
---@class wick.optim.Adam: wick.optim.Optimizer
optim.Adam = adam_class("Adam", 0, false)

--- Like `Adam`, but `weight_decay`, 0.01 by default, shrinks the parameters directly.
---@class wick.optim.AdamW: wick.optim.Optimizer
optim.AdamW = adam_class("AdamW", 0.01, true)

return optim
