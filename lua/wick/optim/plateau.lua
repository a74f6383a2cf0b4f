--- The scheduler that follows a measured value.
local class = require "wick.class"
local optimizer = require "wick.optim.optimizer"
local options = require "wick.optim.options"
local scheduler = require "wick.optim.scheduler"
local states = require "wick.optim.states"

local NUMBER = { "a number", function(value) return type(value) == "number" end }

--- `ReduceLROnPlateau(optimizer, mode = "min", factor = 0.1, patience = 10, threshold = 1e-4,
--- threshold_mode = "rel", cooldown = 0, min_lr = 0, eps = 1e-8)` multiplies the rates by `factor` when
--- the value given to `step(metrics)` has not improved by `threshold` for more than `patience` steps,
--- and then ignores `cooldown` steps. A change below `eps` is not made.
---@class wick.optim.lr_scheduler.ReduceLROnPlateau: wick.optim.lr_scheduler.LRScheduler
local Plateau = scheduler.LRScheduler:extend "ReduceLROnPlateau"

Plateau._saved = { best = NUMBER, num_bad_epochs = options.WHOLE, cooldown_counter = options.WHOLE }

local parse = options.parser {
  { "optimizer", optimizer.KIND },
  { "mode", options.one_of("min", "max"), "min" },
  { "factor", options.BELOW_ONE, 0.1 },
  { "patience", options.WHOLE, 10 },
  { "threshold", options.AMOUNT, 1e-4 },
  { "threshold_mode", options.one_of("rel", "abs"), "rel" },
  { "cooldown", options.WHOLE, 0 },
  { "min_lr", scheduler.per_group(options.AMOUNT), 0 },
  { "eps", options.AMOUNT, 1e-8 },
}

---@param ... any
function Plateau:init(...)
  local o = parse(class.name_of(self), ...)
  scheduler.for_group(class.name_of(self), o, "min_lr", 1)
  self._options, self.optimizer, self.base_lrs, self._planned = o, o.optimizer, {}, {}
  self.best = o.mode == "min" and math.huge or -math.huge
  self.last_epoch, self.num_bad_epochs, self.cooldown_counter = 0, 0, 0
end

---@param o table
---@param value number
---@param best number
---@return boolean
local function improves(o, value, best)
  local margin = o.mode == "min" and -o.threshold or o.threshold
  local goal = o.threshold_mode == "rel" and best * (1 + margin) or best + margin
  if o.mode == "min" then return value < goal end
  return value > goal
end

---@param metrics number|wick.Tensor
function Plateau:step(metrics)
  states.expect_untraced "step"
  local o, value = self._options, options.number_in(metrics)
  options.expect("step", "metrics", NUMBER, value)
  self.last_epoch, self.num_bad_epochs = self.last_epoch + 1, self.num_bad_epochs + 1
  if improves(o, value, self.best) then
    self.best, self.num_bad_epochs = value, 0
  end
  if self.cooldown_counter > 0 then
    self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
  end
  if self.num_bad_epochs <= o.patience then return end
  for i, group in ipairs(self.optimizer.param_groups) do
    local least = scheduler.for_group(class.name_of(self), o, "min_lr", i)
    local rate = math.max(group.lr * o.factor, least)
    if group.lr - rate > o.eps then group.lr = rate end
  end
  self.cooldown_counter, self.num_bad_epochs = o.cooldown, 0
end

return Plateau
