--- Schedules for the learning rate. `t` counts a scheduler's steps, and so starts at 0.
local class = require "wick.class"
local options = require "wick.optim.options"
local scheduler = require "wick.optim.scheduler"
local steps = require "wick.optim.steps"

local along_line, along_cosine = steps.along_line, steps.along_cosine
local AMOUNT, COUNT, FLAG, WHOLE = options.AMOUNT, options.COUNT, options.FLAG, options.WHOLE
local define, LAST_EPOCH = scheduler.define, scheduler.LAST_EPOCH

local lr_scheduler = {
  LRScheduler = scheduler.LRScheduler,
  OneCycleLR = require "wick.optim.one_cycle",
  ReduceLROnPlateau = require "wick.optim.plateau",
}

local MARKS = options.list_of(WHOLE)

---@param marks number[]
---@param t number
---@return integer
local function count_reached(marks, t)
  local count = 0
  for _, mark in ipairs(marks) do
    if t >= mark then count = count + 1 end
  end
  return count
end

---@param marks number[]
---@return boolean
local function rises(marks)
  for i = 2, #marks do
    if marks[i] <= marks[i - 1] then return false end
  end
  return true
end

--- `StepLR(optimizer, step_size, gamma = 0.1, last_epoch = -1, {min_lr = 0})` multiplies the rate by
--- `gamma` every `step_size` steps, down to `min_lr`.
---@class wick.optim.lr_scheduler.StepLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.StepLR = define("StepLR", {
  { "step_size", COUNT },
  { "gamma", AMOUNT, 0.1 },
  LAST_EPOCH,
  "*",
  { "min_lr", AMOUNT, 0 },
  chains = true,
  rate = function(o, t, base)
    return math.max(base * o.gamma ^ math.floor(t / o.step_size), o.min_lr)
  end,
})

--- `MultiStepLR(optimizer, milestones, gamma = 0.1, last_epoch = -1, {min_lr = 0})` does so at each
--- count of steps in a list.
---@class wick.optim.lr_scheduler.MultiStepLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.MultiStepLR = define("MultiStepLR", {
  { "milestones", MARKS },
  { "gamma", AMOUNT, 0.1 },
  LAST_EPOCH,
  "*",
  { "min_lr", AMOUNT, 0 },
  chains = true,
  rate = function(o, t, base)
    return math.max(base * o.gamma ^ count_reached(o.milestones, t), o.min_lr)
  end,
})

--- `PiecewiseLR(optimizer, boundaries, values, last_epoch = -1)` sets the first of the `values`, and
--- the next at each of the `boundaries`.
---@class wick.optim.lr_scheduler.PiecewiseLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.PiecewiseLR = define("PiecewiseLR", {
  { "boundaries", MARKS },
  { "values", options.list_of(AMOUNT) },
  LAST_EPOCH,
  check = function(o)
    if #o.values ~= #o.boundaries + 1 or not rises(o.boundaries) then
      return "boundaries must rise, and values must have one item more"
    end
  end,
  rate = function(o, t) return o.values[count_reached(o.boundaries, t) + 1] end,
})

---@param name string
---@param factor fun(gamma: number, t: number): number
---@return any
local function decay(name, factor)
  return define(name, {
    { "gamma", AMOUNT },
    LAST_EPOCH,
    "*",
    { "decay_steps", COUNT, 1 },
    { "staircase", FLAG, false },
    chains = true,
    rate = function(o, t, base)
      t = t / o.decay_steps
      return base * factor(o.gamma, o.staircase and math.floor(t) or t)
    end,
  })
end

--- `ExponentialLR(optimizer, gamma, last_epoch = -1, {decay_steps = 1, staircase = false})` multiplies
--- the first rate by `gamma ^ t`, where `t` is the steps over `decay_steps`, rounded down if `staircase`.
---@class wick.optim.lr_scheduler.ExponentialLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.ExponentialLR = decay("ExponentialLR", function(gamma, t) return gamma ^ t end)

--- Like `ExponentialLR`, with the factor `exp(-gamma * t)`.
---@class wick.optim.lr_scheduler.NaturalExpLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.NaturalExpLR = decay(
  "NaturalExpLR",
  function(gamma, t) return math.exp(-gamma * t) end
)

--- Like `ExponentialLR`, with the factor `1 / (1 + gamma * t)`.
---@class wick.optim.lr_scheduler.InverseTimeLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.InverseTimeLR = decay(
  "InverseTimeLR",
  function(gamma, t) return 1 / (1 + gamma * t) end
)

--- `PolynomialLR(optimizer, total_iters = 5, power = 1, last_epoch = -1, {end_lr = 0, cycle = false})`
--- falls to `end_lr` as `(1 - t / total_iters) ^ power`. With `cycle`, each time that it passes its end
--- it aims for one `total_iters` later.
---@class wick.optim.lr_scheduler.PolynomialLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.PolynomialLR = define("PolynomialLR", {
  { "total_iters", COUNT, 5 },
  { "power", AMOUNT, 1 },
  LAST_EPOCH,
  "*",
  { "end_lr", AMOUNT, 0 },
  { "cycle", FLAG, false },
  chains = true,
  rate = function(o, t, base)
    local total = o.total_iters * (o.cycle and math.max(math.ceil(t / o.total_iters), 1) or 1)
    return along_line(o.end_lr, base, (1 - math.min(t / total, 1)) ^ o.power)
  end,
})

--- `LambdaLR(optimizer, lr_lambda, last_epoch = -1)` multiplies the first rate by `lr_lambda(t)`, where
--- `t` counts steps from 0. A list has a function for each group.
---@class wick.optim.lr_scheduler.LambdaLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.LambdaLR = define("LambdaLR", {
  { "lr_lambda", scheduler.per_group(options.FUNCTION) },
  LAST_EPOCH,
  rate = function(o, t, base, i)
    local factor = options.number_in(scheduler.for_group("LambdaLR", o, "lr_lambda", i)(t))
    options.expect("LambdaLR", "the result of lr_lambda", AMOUNT, factor)
    return base * factor
  end,
})

--- `ConstantLR(optimizer, factor = 1 / 3, total_iters = 5, last_epoch = -1)` multiplies the rate by
--- `factor` for the first `total_iters` steps.
---@class wick.optim.lr_scheduler.ConstantLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.ConstantLR = define("ConstantLR", {
  { "factor", options.SHARE, 1 / 3 },
  { "total_iters", WHOLE, 5 },
  LAST_EPOCH,
  chains = true,
  rate = function(o, t, base) return t < o.total_iters and base * o.factor or base end,
})

--- `LinearLR(optimizer, start_factor = 1 / 3, end_factor = 1, total_iters = 5, last_epoch = -1)`
--- multiplies the rate by a factor that goes from the one to the other in a line.
---@class wick.optim.lr_scheduler.LinearLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.LinearLR = define("LinearLR", {
  { "start_factor", options.SHARE, 1 / 3 },
  { "end_factor", options.SHARE, 1 },
  { "total_iters", COUNT, 5 },
  LAST_EPOCH,
  chains = true,
  rate = function(o, t, base)
    return base * along_line(o.start_factor, o.end_factor, math.min(t / o.total_iters, 1))
  end,
})

--- `CosineAnnealingLR(optimizer, T_max, eta_min = 0, last_epoch = -1)` follows half a cosine to
--- `eta_min` in `T_max` steps, and then rises again.
---@class wick.optim.lr_scheduler.CosineAnnealingLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.CosineAnnealingLR = define("CosineAnnealingLR", {
  { "T_max", COUNT },
  { "eta_min", AMOUNT, 0 },
  LAST_EPOCH,
  chains = true,
  rate = function(o, t, base) return along_cosine(base, o.eta_min, t / o.T_max) end,
})

--- `CosineAnnealingWarmRestarts(optimizer, T_0, T_mult = 1, eta_min = 0, last_epoch = -1)` starts that
--- half cosine again after `T_0` steps, each time `T_mult` times as long.
---@class wick.optim.lr_scheduler.CosineAnnealingWarmRestarts: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.CosineAnnealingWarmRestarts = define("CosineAnnealingWarmRestarts", {
  { "T_0", COUNT },
  { "T_mult", COUNT, 1 },
  { "eta_min", AMOUNT, 0 },
  LAST_EPOCH,
  rate = function(o, t, base)
    local length = o.T_0 + 0.0
    while o.T_mult > 1 and t >= length do
      t, length = t - length, length * o.T_mult
    end
    return along_cosine(base, o.eta_min, t % length / length)
  end,
})

--- `NoamLR(optimizer, d_model, warmup_steps, last_epoch = -1)` multiplies the first rate by
--- `min(t ^ -0.5, t * warmup_steps ^ -1.5) / sqrt(d_model)`, which starts at 0.
---@class wick.optim.lr_scheduler.NoamLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.NoamLR = define("NoamLR", {
  { "d_model", options.POSITIVE },
  { "warmup_steps", COUNT },
  LAST_EPOCH,
  rate = function(o, t, base)
    return base * math.min(t ^ -0.5, t * o.warmup_steps ^ -1.5) / math.sqrt(o.d_model)
  end,
})

-- Schedules made of others, which then take no steps of their own.

local PART = {
  "a scheduler other than ReduceLROnPlateau",
  function(value)
    return class.is_a(value, scheduler.LRScheduler)
      and not class.is_a(value, lr_scheduler.ReduceLROnPlateau)
  end,
}

---@param o table
---@param parts table[]
---@return string?
local function check_parts(o, parts)
  for _, part in ipairs(parts) do
    if part.optimizer.param_groups ~= o.optimizer.param_groups then
      return "the schedulers must have the same optimizer"
    end
  end
end

--- `LinearWarmup(optimizer, warmup_steps, start_lr = 0, {end_lr, after, last_epoch = -1})` rises in a
--- line for `warmup_steps` steps. It then follows the scheduler `after` from its start, or keeps the
--- first rate. The line aims at `end_lr`, by default the rate that comes next.
---@class wick.optim.lr_scheduler.LinearWarmup: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.LinearWarmup = define("LinearWarmup", {
  { "warmup_steps", WHOLE },
  { "start_lr", AMOUNT, 0 },
  "*",
  { "end_lr", AMOUNT },
  { "after", PART },
  LAST_EPOCH,
  check = function(o) return check_parts(o, { o.after }) end,
  rate = function(o, t, base, i)
    local later = o.after and o.after:rate_at(math.max(t - o.warmup_steps, 0), base, i) or base
    if t >= o.warmup_steps then return later end
    return along_line(o.start_lr, o.end_lr or later, t / o.warmup_steps)
  end,
  set_others = function(o, t)
    if o.after then o.after:_set_others(math.max(t - o.warmup_steps, 0)) end
  end,
})

---@param o table
---@param t number
---@return wick.optim.lr_scheduler.LRScheduler part, number steps
local function part_at(o, t)
  local passed = count_reached(o.milestones, t)
  return o.schedulers[passed + 1], t - (o.milestones[passed] or 0)
end

--- `SequentialLR(optimizer, schedulers, milestones, last_epoch = -1)` follows the first of the
--- schedulers, and at each milestone the next from its start.
---@class wick.optim.lr_scheduler.SequentialLR: wick.optim.lr_scheduler.LRScheduler
lr_scheduler.SequentialLR = define("SequentialLR", {
  { "schedulers", options.list_of(PART) },
  { "milestones", MARKS },
  LAST_EPOCH,
  check = function(o)
    if #o.schedulers ~= #o.milestones + 1 or not rises(o.milestones) then
      return "milestones must rise, and schedulers must have one item more"
    end
    return check_parts(o, o.schedulers)
  end,
  rate = function(o, t, base, i)
    local part, since = part_at(o, t)
    return part:rate_at(since, base, i)
  end,
  set_others = function(o, t)
    local part, since = part_at(o, t)
    part:_set_others(since)
  end,
})

return lr_scheduler
