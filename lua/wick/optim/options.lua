--- What the options of optimizers, schedulers and averages may be.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local regularizers = require "wick.optim.regularizers"

local options = {}

---@alias wick.optim.Kind {[1]: string, [2]: fun(value: any): any, is_list: boolean?}

---@param value any
---@return boolean
local function is_finite(value) return type(value) == "number" and math.abs(value) < math.huge end

---@param value any
---@return boolean
local function is_amount(value) return is_finite(value) and value >= 0 end

---@param value any
---@return boolean
local function is_whole(value) return is_amount(value) and value % 1 == 0 and value <= 2 ^ 53 end

--- The number in a tensor of one element; any other value as it is.
---@param value any
---@return any
function options.number_in(value)
  if not core.is_tensor(value) or value:numel() ~= 1 then return value end
  return core.untraced(value.item, value)
end

---@param value any
---@return boolean
local function is_beta(value)
  value = options.number_in(value)
  return is_amount(value) and value < 1
end

options.AMOUNT = { "a finite number of at least 0", is_amount }
options.POSITIVE = { "a finite number above 0", function(v) return is_amount(v) and v > 0 end }
options.SHARE = { "a number from 0 to 1", function(v) return is_amount(v) and v <= 1 end }
options.BELOW_ONE =
  { "a number from 0 up to but without 1", function(v) return is_amount(v) and v < 1 end }
options.WHOLE = { "a whole number of at least 0", is_whole }
options.COUNT = { "a whole number of at least 1", function(v) return is_whole(v) and v > 0 end }
options.FLAG = { "true or false", function(v) return type(v) == "boolean" end }
options.FUNCTION = { "a function", arguments.is_callable }
options.MOMENTUM = { options.AMOUNT[1], function(v) return is_amount(options.number_in(v)) end }
options.BETAS = {
  "two numbers from 0 up to but without 1",
  function(v) return type(v) == "table" and #v == 2 and is_beta(v[1]) and is_beta(v[2]) end,
}
options.LIMIT = {
  "a number above 0, or false",
  function(v) return v == false or type(v) == "number" and v > 0 end,
}
options.MULTIPLIER = {
  "a finite number of at least 0, or a function",
  function(v) return is_amount(v) or type(v) == "function" end,
}
options.REGULARIZER = {
  "an L1Decay, an L2Decay or false",
  function(v) return v == false or type(v) == "function" or class.is_a(v, regularizers.Regularizer) end,
}
options.NOT_POSITIVE =
  { "a finite number of at most 0", function(v) return is_finite(v) and v <= 0 end }

--- The kind that admits these strings.
---@param ... string
---@return wick.optim.Kind
function options.one_of(...)
  local words = {}
  for _, word in ipairs { ... } do
    words[word] = true
  end
  return { '"' .. table.concat({ ... }, '" or "') .. '"', function(v) return words[v] end }
end

--- The kind of a list whose items have another.
---@param kind wick.optim.Kind
---@return wick.optim.Kind
function options.list_of(kind)
  return {
    "a list, each item " .. kind[1],
    is_list = true,
    function(list)
      if not arguments.is_plain(list) then return false end
      local count = 0
      for _ in pairs(list) do
        count = count + 1
        if list[count] == nil or not kind[2](list[count]) then return false end
      end
      return true
    end,
  }
end

--- Raises unless a value is of a kind.
---@param name string the function to blame
---@param key string
---@param kind wick.optim.Kind
---@param value any
function options.expect(name, key, kind, value)
  arguments.expect(kind[2](value), name, key, kind[1], value)
end

--- A function that gives a call's arguments by name, checked. Each item of `list` is "*", after which
--- they go by name only, or `{name, kind, default}`. The first ones without a default or `optional` are required.
---@param list table
---@return fun(name: string, ...): table<string, any> parse, table<string, wick.optim.Kind> kinds
function options.parser(list)
  local signature, kinds = { defaults = {}, required = 0, lists = {} }, {}
  for i, item in ipairs(list) do
    signature[i] = item[1] or item
    if item ~= "*" then
      kinds[item[1]], signature.defaults[item[1]] = item[2], item[3]
      signature.lists[item[1]] = not item[2] or item[2].is_list
      local is_required = item[3] == nil and not item.optional and signature.required == i - 1
      if is_required then signature.required = i end
    end
  end
  local function parse(name, ...)
    local given = arguments.parse(name, signature, ...)
    for _, key in ipairs(signature) do
      if key == "lr" then given.lr = options.number_in(given.lr) end
      if kinds[key] and given[key] ~= nil then options.expect(name, key, kinds[key], given[key]) end
    end
    return given
  end
  return parse, kinds
end

return options
