--- The base of schedulers, for which a schedule is a function from a count of steps to a rate.
local arguments = require "wick.arguments"
local class = require "wick.class"
local optimizer = require "wick.optim.optimizer"
local options = require "wick.optim.options"
local states = require "wick.optim.states"

local scheduler = {}

--- Sets the rate of each of an optimizer's groups, when it is made and at each `step`. For a schedule
--- of your own, `extend` it and define `rate_at`.
---@class wick.optim.lr_scheduler.LRScheduler
---@field optimizer wick.optim.Optimizer whose rates it sets
---@field last_epoch number how many steps it has taken
---@field base_lrs number[] each group's `initial_lr`, which is its rate when it first met a scheduler
---@field [any] any
local LRScheduler = class.plain_root "LRScheduler"
scheduler.LRScheduler = LRScheduler

scheduler.LAST_EPOCH = {
  "last_epoch",
  { "a whole number of at least -1", function(v) return v == -1 or options.WHOLE[2](v) end },
  -1,
}

--- A group that was added later starts from the rate that it has.
---@param self wick.optim.lr_scheduler.LRScheduler
local function meet_groups(self)
  for i, group in ipairs(self.optimizer.param_groups) do
    if not self.base_lrs[i] then
      group.initial_lr = group.initial_lr or group.lr
      self.base_lrs[i], self._planned[i] = group.initial_lr, group.initial_lr
    end
  end
end

--- If `is_relative`, what else has changed a rate since the last step stays in force as a factor, on
--- the part above the schedule's end. So schedulers can be chained, as PyTorch's can.
---@param self wick.optim.lr_scheduler.LRScheduler
---@param epoch number
---@param is_relative boolean?
local function move_to(self, epoch, is_relative)
  meet_groups(self)
  local o, list, planned, rates = self._options or {}, self.optimizer.param_groups, {}, {}
  for i, group in ipairs(list) do
    planned[i] = options.number_in(self:rate_at(epoch, self.base_lrs[i], i))
    options.expect(class.name_of(self), "the rate", options.AMOUNT, planned[i])
    rates[i] = planned[i]
    local before, floor = self._planned[i], o.eta_min or o.end_lr or 0
    if is_relative and group.lr ~= before and before ~= floor then
      local factor = (group.lr - floor) / (before - floor)
      rates[i] = math.max(floor + (planned[i] - floor) * factor, o.min_lr or 0)
    end
  end
  for i, group in ipairs(list) do
    group.lr = rates[i]
  end
  self.last_epoch, self._planned = epoch, planned
  self:_set_others(epoch)
end

local parse = options.parser { { "optimizer", optimizer.KIND }, scheduler.LAST_EPOCH }

--- Starts the schedule; a class's own `init` calls this last. A `last_epoch` other than -1 takes it up
--- after that step.
---@param ... any `optimizer`, `last_epoch` (-1)
function LRScheduler:init(...)
  states.expect_untraced(class.name_of(self))
  local given = parse(class.name_of(self), ...)
  self.optimizer, self.base_lrs, self._planned = given.optimizer, {}, {}
  move_to(self, given.last_epoch + 1, self._chains and given.last_epoch == -1)
end

--- The rate after `epoch` steps for the group at `position`.
---@param epoch number
---@param base_lr number
---@param position integer
---@return number
function LRScheduler:rate_at(epoch, base_lr, position) -- luacheck: no unused args
  return arguments.fail(class.name_of(self), "it has no rate_at method to call") --[[@as number]]
end

---@type fun(self: table, epoch: number)
LRScheduler._set_others = function() end

--- Goes on by one step, or to `epoch`. Call it outside a compiled step, which sees the new rate without
--- being traced again.
---@param epoch number?
function LRScheduler:step(epoch)
  states.expect_untraced "step"
  if epoch ~= nil then options.expect("step", "epoch", options.AMOUNT, epoch) end
  move_to(self, epoch or self.last_epoch + 1, self._chains and not epoch)
end

--- The rate of each group.
---@return number[]
function LRScheduler:get_last_lr()
  local rates = {}
  for i, group in ipairs(self.optimizer.param_groups) do
    rates[i] = group.lr
  end
  return rates
end

--- How far it has come, for `wick.save`. The constructor's arguments are not part of that.
---@return table
function LRScheduler:state_dict()
  local saved = states.header(self)
  meet_groups(self)
  saved.last_epoch, saved.groups = self.last_epoch, {}
  for i, rate in ipairs(self:get_last_lr()) do
    saved.groups[i] = { lr = rate, base_lr = self.base_lrs[i], planned_lr = self._planned[i] }
  end
  for key in pairs(self._saved or {}) do
    saved[key] = self[key]
  end
  return saved
end

---@param values any
---@param key string
---@param kind wick.optim.Kind
local function expect_saved(values, key, kind)
  if arguments.is_plain(values) and kind[2](values[key]) then return end
  states.refuse("%s must be %s", key, kind[1])
end

--- Goes on from what `state_dict` gave, and sets the rates. If that does not fit, nothing is changed.
---@param state_dict table
function LRScheduler:load_state_dict(state_dict)
  states.check_header(self, state_dict)
  local list, saved = self.optimizer.param_groups, state_dict.groups
  if not arguments.is_plain(saved) or #saved ~= #list then
    states.refuse("it does not have the optimizer's %d groups", #list)
  end
  expect_saved(state_dict, "last_epoch", options.AMOUNT)
  for key, kind in pairs(self._saved or {}) do
    expect_saved(state_dict, key, kind)
  end
  for i = 1, #list do
    for _, key in ipairs { "lr", "base_lr", "planned_lr" } do
      expect_saved(saved[i], key, options.AMOUNT)
    end
  end
  for i, group in ipairs(list) do
    group.lr, self.base_lrs[i], self._planned[i] =
      saved[i].lr, saved[i].base_lr, saved[i].planned_lr
  end
  for key in pairs(self._saved or {}) do
    self[key] = state_dict[key]
  end
  self.last_epoch = state_dict.last_epoch
  self:_set_others(self.last_epoch)
end

class.guard_methods(LRScheduler, "scheduler")

--- The items are the constructor's arguments after `optimizer`, as for `options.parser`.
---@class wick.optim.Schedule
---@field [integer] table|string
---@field rate fun(o: table, epoch: number, base: number, position: integer): number
---@field chains? boolean it builds on what else has changed the rate
---@field check? fun(o: table): string? says what is wrong with a combination of options
---@field set_others? fun(o: table, epoch: number) sets options besides the rate

---@param name string
---@param definition wick.optim.Schedule
---@return any
function scheduler.define(name, definition)
  local Class = LRScheduler:extend(name)
  table.insert(definition, 1, { "optimizer", optimizer.KIND })
  local parse_own = options.parser(definition)
  Class._chains = definition.chains

  function Class:init(...)
    local given = parse_own(class.name_of(self), ...)
    local fault = definition.check and definition.check(given)
    if fault then arguments.fail(class.name_of(self), "%s", fault) end
    self._options = given
    LRScheduler.init(self, given.optimizer, given.last_epoch)
  end

  function Class:rate_at(...) return definition.rate(self._options, ...) end

  function Class:_set_others(epoch)
    if definition.set_others then definition.set_others(self._options, epoch) end
  end

  return Class
end

--- The kind of an option that is one value for all groups, or a list with one for each.
---@param kind wick.optim.Kind
---@return wick.optim.Kind
function scheduler.per_group(kind)
  local is_list = options.list_of(kind)[2]
  return { kind[1] .. ", or a list of such", function(v) return kind[2](v) or is_list(v) end }
end

--- A group's value of such an option.
---@param name string the scheduler to blame
---@param o table
---@param key string
---@param position integer
---@return any
function scheduler.for_group(name, o, key, position)
  if not arguments.is_plain(o[key]) then return o[key] end
  local count = #o.optimizer.param_groups
  if #o[key] ~= count then
    arguments.fail(name, "%s has %d items for %d groups", key, #o[key], count)
  end
  return o[key][position]
end

return scheduler
