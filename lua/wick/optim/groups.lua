--- Parameter groups. The learning rate is a tensor that is written in place, so that a compiled step
--- sees a new rate without tracing again; a change to another option makes it trace again.
local arguments = require "wick.arguments"
local core = require "wick.core"
local watch = require "wick.watch"

local groups = {}

local OPTIONS, RATE, OWNER = {}, {}, {}

---@param value any
---@return boolean
local function is_amount(value) return type(value) == "number" and value >= 0 and value < math.huge end

---@param value any
---@return boolean
local function is_betas(value)
  if type(value) ~= "table" or #value ~= 2 then return false end
  return is_amount(value[1]) and is_amount(value[2]) and value[1] < 1 and value[2] < 1
end

local AMOUNT = { "a finite number of at least 0", is_amount }
local FLAG = { "true or false", function(value) return type(value) == "boolean" end }
local RULES = {
  lr = AMOUNT,
  eps = AMOUNT,
  momentum = AMOUNT,
  dampening = AMOUNT,
  weight_decay = AMOUNT,
  betas = { "two numbers from 0 up to but without 1", is_betas },
  amsgrad = FLAG,
  maximize = FLAG,
  nesterov = FLAG,
}

---@param name string
---@param key any
---@param value any
---@return any value to keep
local function checked(name, key, value)
  if key == "lr" and core.is_tensor(value) then
    if core.is_tracing() then return value end
    value = value:item()
  end
  local rule = RULES[key]
  if rule then arguments.expect(rule[2](value), name, key, rule[1], value) end
  return key == "betas" and { value[1], value[2] } or value
end

local metatable = {}

function metatable.__index(group, key)
  if key ~= "lr" then return watch.get(group[OPTIONS], key) end
  -- A copy, so that the value read stays as it was if the rate is then set.
  return core.is_tracing() and group[RATE]:clone() or group[RATE]:item()
end

function metatable.__newindex(group, key, value)
  local name = group[OWNER]
  if key == "params" then arguments.fail(name, "params cannot be replaced; use add_param_group") end
  if key == "lr" then
    group[RATE]:fill_(checked(name, key, value))
  else
    watch.set(group[OPTIONS], key, checked(name, key, value))
  end
end

function metatable.__tostring(group)
  local parts = {}
  for key, value in pairs(group[OPTIONS]) do
    local text = key == "betas" and "{" .. table.concat(value, ", ") .. "}"
      or arguments.describe(value)
    if key ~= "params" then parts[#parts + 1] = tostring(key) .. " = " .. text end
  end
  table.sort(parts)
  table.insert(parts, 1, "lr = " .. tostring(core.untraced(metatable.__index, group, "lr")))
  return ("%d parameters, %s"):format(#group.params, table.concat(parts, ", "))
end

--- Raises an error for a list with holes or names.
---@param name string
---@param list table
function groups.check_list(name, list)
  local count = 0
  for _ in pairs(list) do
    count = count + 1
    if list[count] == nil then arguments.fail(name, "params has names or a hole at %d", count) end
  end
end

---@param name string
---@param given any
---@param others table[]
---@return wick.Tensor[]
local function parameters_of(name, given, others)
  if core.is_tensor(given) then given = { given } end
  local is_list = arguments.is_plain(given)
  arguments.expect(is_list, name, "params of a group", "a list of parameters", given)
  groups.check_list(name, given)
  local params, taken = {}, {}
  for _, other in ipairs(others) do
    for _, param in ipairs(other.params) do
      taken[core.identity(param)] = true
    end
  end
  for i, param in ipairs(given) do
    local fits = core.is_tensor(param) and param.is_leaf and param:is_floating_point()
    arguments.expect(fits, name, "parameter " .. i, "a floating-point leaf tensor", param)
    if taken[core.identity(param)] then arguments.fail(name, "parameter %d is given twice", i) end
    params[i], taken[core.identity(param)] = param, true
  end
  return params
end

--- A group from what the user gave for it. Call it with tracing suspended.
---@param name string of the optimizer
---@param given any
---@param defaults table<string, any>
---@param others table[] the groups so far
---@return table
function groups.new(name, given, defaults, others)
  arguments.expect(arguments.is_options(given), name, "a group", "a table with params", given)
  local options, names =
    { params = parameters_of(name, given.params, others) }, { "params", "name" }
  for key, default in pairs(defaults) do
    options[key], names[#names + 1] = checked(name, key, default), key
  end
  table.sort(names)
  for key, value in pairs(given) do
    if options[key] == nil and key ~= "name" then
      core.unknown_option(name, tostring(key), names)
    end
    if key ~= "params" then options[key] = checked(name, key, value) end
  end
  local rate = core.functions.full({}, checked(name, "lr", options.lr), { dtype = "float64" })
  options.lr = nil
  return setmetatable({ [OPTIONS] = options, [RATE] = rate, [OWNER] = name }, metatable)
end

--- The tensor that holds a group's learning rate.
---@param group table
---@return wick.Tensor
function groups.rate_of(group) return group[RATE] end

return groups
