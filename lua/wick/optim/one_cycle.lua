--- The schedule that also moves the momentum.
local arguments = require "wick.arguments"
local core = require "wick.core"
local options = require "wick.optim.options"
local scheduler = require "wick.optim.scheduler"
local steps = require "wick.optim.steps"

local NAME, COUNT, FLAG, POSITIVE = "OneCycleLR", options.COUNT, options.FLAG, options.POSITIVE
local MOMENTUM = scheduler.per_group(options.BELOW_ONE)

--- The value after `t` steps of something that starts at `first`, turns at `peak` and ends at `last`.
---@param o table
---@param t number
---@param first number
---@param peak number
---@param last number
---@return number
local function follow(o, t, first, peak, last)
  local total = o.total_steps
  if t > total then arguments.fail(NAME, "it has taken all of its %d steps", total) end
  local turn = o.pct_start * total - 1
  local ends = o.three_phase and { turn, 2 * turn, total - 1 } or { turn, total - 1 }
  local values = o.three_phase and { first, peak, first, last } or { first, peak, last }
  local phase = 1
  while phase < #ends and t > ends[phase] do
    phase = phase + 1
  end
  local start = ends[phase - 1] or 0
  local share = ends[phase] > start and (t - start) / (ends[phase] - start) or 1
  local along = o.anneal_strategy == "cos" and steps.along_cosine or steps.along_line
  return math.max(along(values[phase], values[phase + 1], share), 0)
end

--- The momentum becomes a tensor, so that a compiled step sees each value without a new trace.
---@param group table
---@param value number
local function set_momentum(group, value)
  local held = group.betas and group.betas[1] or group.momentum
  if core.is_tensor(held) then return held:fill_(value) end
  held = core.functions.full({}, value, { dtype = "float64" })
  if group.betas then
    group.betas = { held, group.betas[2] }
  else
    group.momentum = held
  end
end

--- `OneCycleLR(optimizer, max_lr, total_steps, epochs, steps_per_epoch, pct_start = 0.3,
--- anneal_strategy = "cos", cycle_momentum = true, base_momentum = 0.85, max_momentum = 0.95,
--- div_factor = 25, final_div_factor = 1e4, three_phase = false, last_epoch = -1)` rises from
--- `max_lr / div_factor` to `max_lr`, and falls to that start over `final_div_factor`, in `total_steps`
--- or `epochs * steps_per_epoch` steps. The momentum, or the first beta, moves the opposite way.
---@class wick.optim.lr_scheduler.OneCycleLR: wick.optim.lr_scheduler.LRScheduler
local OneCycleLR = scheduler.define(NAME, {
  { "max_lr", scheduler.per_group(options.AMOUNT) },
  { "total_steps", COUNT, optional = true },
  { "epochs", COUNT },
  { "steps_per_epoch", COUNT },
  { "pct_start", options.SHARE, 0.3 },
  { "anneal_strategy", options.one_of("cos", "linear"), "cos" },
  { "cycle_momentum", FLAG, true },
  { "base_momentum", MOMENTUM, 0.85 },
  { "max_momentum", MOMENTUM, 0.95 },
  { "div_factor", POSITIVE, 25 },
  { "final_div_factor", POSITIVE, 1e4 },
  { "three_phase", FLAG, false },
  scheduler.LAST_EPOCH,
  check = function(o)
    local group = o.optimizer.param_groups[1]
    if not (o.total_steps or o.epochs and o.steps_per_epoch) then
      return "give total_steps, or epochs and steps_per_epoch"
    elseif o.cycle_momentum and not (group.betas or group.momentum) then
      return "the optimizer has no momentum or betas; give cycle_momentum = false"
    end
    o.total_steps = o.total_steps or (o.epochs + 0.0) * o.steps_per_epoch
  end,
  rate = function(o, t, _, i)
    local peak = scheduler.for_group(NAME, o, "max_lr", i)
    return follow(o, t, peak / o.div_factor, peak, peak / o.div_factor / o.final_div_factor)
  end,
  set_others = function(o, t)
    for i, group in ipairs(o.cycle_momentum and o.optimizer.param_groups or {}) do
      local most = scheduler.for_group(NAME, o, "max_momentum", i)
      local least = scheduler.for_group(NAME, o, "base_momentum", i)
      set_momentum(group, follow(o, math.min(t, o.total_steps), most, least, most))
    end
  end,
})

return OneCycleLR
