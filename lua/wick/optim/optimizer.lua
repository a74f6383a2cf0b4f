--- The base of optimizers: parameter groups, their options, and state for each parameter.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local drafts = require "wick.static.drafts"
local groups = require "wick.optim.groups"
local watch = require "wick.watch"
local wick = require "wick"

local FIELDS, CLASS = class.FIELDS, class.CLASS
local get, set = watch.get, watch.set

-- Keys among an optimizer's fields.
local STATES, DEFAULTS, GROUP_COUNT = {}, {}, {}

local optimizer = {}

local metatable = {}

--- Updates parameters from their gradients. `opt.lr` reads the learning rate and sets it for every
--- group; `opt.param_groups[i]` has one group's `params`, `lr` and other options.
---@class wick.optim.Optimizer
---@field lr number the learning rate
---@field param_groups table[] the groups, in the order given
---@field extend fun(self: wick.optim.Optimizer, name: string): any makes a class from this one
---@field [any] any
---@overload fun(...: any): any
local Optimizer = class.root(
  "Optimizer",
  metatable,
  function() return { param_groups = {}, [STATES] = {}, [GROUP_COUNT] = 0 } end
)
optimizer.Optimizer = Optimizer

---@param self wick.optim.Optimizer
---@return table[]
local function groups_of(self)
  get(self[FIELDS], GROUP_COUNT)
  return self[FIELDS].param_groups
end

---@param list table[]
local function check_one_rate(list)
  for i = 2, #list do
    if list[i].lr ~= list[1].lr then
      arguments.fail("lr", "the groups have different rates; use opt.param_groups[i].lr")
    end
  end
end

function metatable.__index(self, key)
  if key == "param_groups" then return groups_of(self) end
  if key == "lr" then
    local list = groups_of(self)
    core.untraced(check_one_rate, list)
    return list[1] and list[1].lr
  end
  local value = get(self[FIELDS], key)
  if value ~= nil then return value end
  return self[CLASS][key]
end

function metatable.__newindex(self, key, value)
  local defaults = self[FIELDS][DEFAULTS]
  if key == "lr" then
    for _, group in ipairs(groups_of(self)) do
      group.lr = value
    end
  elseif key == "param_groups" then
    arguments.fail(class.name_of(self), "param_groups cannot be replaced; use add_param_group")
  elseif defaults and defaults[key] ~= nil then
    arguments.fail(
      class.name_of(self),
      "%s is an option of each group; set opt.param_groups[i].%s",
      key,
      key
    )
  else
    set(self[FIELDS], key, value)
  end
end

function metatable.__tostring(self)
  local lines = {}
  for i, group in ipairs(groups_of(self)) do
    lines[i] = ("  (%d): %s\n"):format(i, tostring(group))
  end
  return ("%s(\n%s)"):format(class.name_of(self), table.concat(lines))
end

--- Takes a list of parameters or of groups, and the options that a group has unless it says otherwise.
---@param params wick.Tensor[]|table[]
---@param defaults table<string, any>
function Optimizer:init(params, defaults)
  local name = class.name_of(self)
  if type(params) == "table" and params[CLASS] and params[CLASS].parameters then
    arguments.fail(name, "params must be a list, got a module; give net:parameters()")
  end
  local is_list = arguments.is_plain(params) and params[1] ~= nil
  arguments.expect(
    is_list,
    name,
    "params",
    "a list of parameters or of groups, and not empty",
    params
  )
  arguments.expect(type(defaults) == "table", name, "defaults", "a table", defaults)
  self[FIELDS][DEFAULTS] = defaults
  groups.check_list(name, params)
  for _, group in ipairs(core.is_tensor(params[1]) and { { params = params } } or params) do
    self:add_param_group(group)
  end
end

--- Adds a group: a table with `params`, and any options that differ from the optimizer's.
---@param param_group table
function Optimizer:add_param_group(param_group)
  local fields = self[FIELDS]
  local list = fields.param_groups
  list[#list + 1] =
    core.untraced(groups.new, class.name_of(self), param_group, fields[DEFAULTS], list)
  set(fields, GROUP_COUNT, #list)
end

local ZERO_GRAD = { "set_to_none", defaults = { set_to_none = true } }

---@param params wick.Tensor[]
---@param ... any
function optimizer.clear_gradients(params, ...)
  local drop = select("#", ...) == 0 or arguments.parse("zero_grad", ZERO_GRAD, ...).set_to_none
  arguments.expect(type(drop) == "boolean", "zero_grad", "set_to_none", "true or false", drop)
  for i = 1, #params do
    local grad = not drop and params[i].grad
    if grad then
      params[i].grad = grad:detach():zero_()
    else
      params[i].grad = nil
    end
  end
end

--- Drops the parameters' gradients, or fills them with zeros if `set_to_none` is false.
---@param ... any `set_to_none` (true)
function Optimizer:zero_grad(...)
  for _, group in ipairs(groups_of(self)) do
    optimizer.clear_gradients(group.params, ...)
  end
end

--- What a built-in optimizer defines: steps the parameters of a group, given the rate as a tensor and
--- the table of all parameters' states.
optimizer.UPDATE = {}

---@param self wick.optim.Optimizer
local function update_groups(self)
  local update = self[CLASS][optimizer.UPDATE]
  if not update then arguments.fail(class.name_of(self), "it has no step method to call") end
  for _, group in ipairs(groups_of(self)) do
    update(group, groups.rate_of(group), self[FIELDS][STATES])
  end
end

--- A step that is recorded by hand before any backward pass would do nothing in every run.
---@param self wick.optim.Optimizer
local function expect_gradients(self)
  for _, group in ipairs(groups_of(self)) do
    for _, parameter in ipairs(group.params) do
      if parameter.grad then return end
    end
  end
  arguments.fail("step", "no parameter has a gradient in the program; call append_backward first")
end

--- Updates every parameter that has a gradient. A `closure` is called first, with gradients on, and
--- its result is returned.
---@param closure function?
---@return any
function Optimizer:step(closure)
  local loss = closure ~= nil and wick.enable_grad(closure) or nil
  if drafts.builder and core.is_tracing() then expect_gradients(self) end
  wick.no_grad(update_groups, self)
  return loss
end

arguments.guard_all(Optimizer, "optimizer", metatable)

return optimizer
