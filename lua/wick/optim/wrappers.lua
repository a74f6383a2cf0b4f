--- Optimizers that work through another, whose groups and rate they share.
local arguments = require "wick.arguments"
local class = require "wick.class"
local optimizer = require "wick.optim.optimizer"
local options = require "wick.optim.options"
local states = require "wick.optim.states"
local wick = require "wick"

local Optimizer, parameters_of = optimizer.Optimizer, optimizer.parameters_of

local optim = {}

local function nothing() end

--- `update(self, store, params)` takes one step.
---@param name string
---@param list table the arguments after the optimizer, as for `options.parser`
---@param slots wick.optim.Slots
---@param update function
---@return any
local function wrapper(name, list, slots, update)
  table.insert(list, 1, { "optimizer", optimizer.KIND })
  local Class, parse = Optimizer:extend(name), options.parser(list)
  Class[optimizer.DEFINITION] = {
    slots = slots,
    update_all = function(self) update(self, optimizer.store_of(self), parameters_of(self)) end,
  }

  function Class:init(...)
    local given = parse(class.name_of(self), ...)
    for key, value in pairs(given) do
      self[key] = value
    end
    optimizer.wrap(self, given.optimizer)
  end

  return Class
end

--- Calls `fn` if the count of steps is a multiple of `period`.
---@param store wick.optim.Store
---@param period integer
---@param fn function
local function every(store, period, fn) wick.cond((store.shared.steps % period):eq(0), fn, nothing) end

--- `Lookahead(optimizer, alpha = 0.5, k = 5)` takes the optimizer's steps, and after each `k` of them
--- goes back to the share `alpha` of the way that they went.
---@class wick.optim.Lookahead: wick.optim.Optimizer
optim.Lookahead = wrapper(
  "Lookahead",
  { { "alpha", options.SHARE, 0.5 }, { "k", options.COUNT, 5 } },
  { slow = states.copy },
  function(self, store, params)
    every(store, self.k, function()
      for _, param in ipairs(params) do
        store:of(param).slow:copy_(param)
      end
    end)
    self.optimizer:step()
    store.shared.steps:add_(1)
    every(store, self.k, function()
      for _, param in ipairs(params) do
        local slow = store:of(param).slow
        param:copy_(slow:lerp(param:to(slow.dtype), self.alpha))
      end
    end)
  end
)

--- `GradientMerge(optimizer, k_steps = 1, avg = true)` gathers the gradients of `k_steps` steps, and
--- then has the optimizer take one step with their mean, or their sum. Clear them for each batch, as usual.
---@class wick.optim.GradientMerge: wick.optim.Optimizer
optim.GradientMerge = wrapper(
  "GradientMerge",
  { { "k_steps", options.COUNT, 1 }, { "avg", options.FLAG, true } },
  { sum = states.zeros },
  function(self, store, params)
    for _, param in ipairs(params) do
      if param.grad then store:of(param).sum:add_(param.grad) end
    end
    store.shared.steps:add_(1)
    every(store, self.k_steps, function()
      local own = {}
      for i, param in ipairs(params) do
        local sum = store:peek(param, "sum")
        own[i] = param.grad
        if sum and (own[i] or param.requires_grad) then
          param.grad = (sum / (self.avg and self.k_steps or 1)):to(param.dtype)
        end
        if sum then sum:zero_() end
      end
      self.optimizer:step()
      for i, param in ipairs(params) do
        param.grad = own[i]
      end
    end)
  end
)

--- `SVRG(optimizer)` takes the noise out of a batch's gradient: it subtracts that batch's gradient at a
--- snapshot of the parameters, and adds that of all the data there. Its `step` needs a closure, which
--- computes the batch's loss and calls `backward`, and calls it twice.
---@class wick.optim.SVRG: wick.optim.Optimizer
local SVRG = wrapper(
  "SVRG",
  {},
  { snapshot = states.copy, full_grad = states.zeros },
  function(self) self.optimizer:step() end
)
optim.SVRG = SVRG

--- Takes the snapshot; do so every epoch or two. The closure must leave the gradient of the mean loss
--- over all the data, for which it may call `backward` many times. Gives what it returns.
---@param closure function
---@return any
function SVRG:snapshot(closure)
  options.expect("snapshot", "closure", options.FUNCTION, closure)
  self:zero_grad()
  local result = wick.enable_grad(closure)
  for _, param in ipairs(parameters_of(self)) do
    local state = optimizer.store_of(self):of(param)
    state.snapshot:copy_(param:detach())
    state.full_grad:copy_(param.grad and param.grad:detach() or 0)
  end
  self:zero_grad()
  return result
end

---@param self wick.optim.SVRG
---@param closure function?
---@return any
SVRG[optimizer.EVALUATE] = function(self, closure)
  arguments.expect(closure, "step", "closure", "a function that calls backward", closure)
  local store, params, snapshots, old = optimizer.store_of(self), parameters_of(self), {}, {}
  for i, param in ipairs(params) do
    snapshots[i] = store:peek(param, "snapshot")
    if not snapshots[i] then arguments.fail("step", "SVRG needs a snapshot first") end
  end
  self:zero_grad()
  states.with_values(params, snapshots, wick.enable_grad, closure)
  for i, param in ipairs(params) do
    old[i] = param.grad
  end
  self:zero_grad()
  local loss = wick.enable_grad(closure)
  for i, param in ipairs(params) do
    if param.grad or old[i] then
      local change = wick.sub(param.grad or 0, old[i] or 0)
      param.grad = (change:detach() + store:of(param).full_grad):to(param.dtype)
    end
  end
  return loss
end

return optim
