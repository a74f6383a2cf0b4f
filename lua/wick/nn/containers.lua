--- Modules that hold others.
local Module = require "wick.nn.module"
local arguments = require "wick.arguments"
local class = require "wick.class"
local layer = require "wick.nn.layer"
local tree = require "wick.nn.tree"
local wick = require "wick"

local nn = {}

---@param name string
---@param what string
---@param value any
local function expect_module(name, what, value)
  if class.is_class(value) then
    local made = value[class.NAME]
    local call = require("wick.nn")[made] == value and "nn." .. made or made
    arguments.fail(name, "%s must be a module, got a class; make one with %s()", what, call)
  end
  arguments.expect(tree.is_module(value), name, what, "a module", value)
end

local LABELS, DERIVED = tree.LABELS, tree.DERIVED

-- The key in a class for what makes an empty container; a subclass's `init` may need arguments.
local EMPTY_LIKE = {}

local BY_LABEL = { read = function(self, name) return self[self[class.FIELDS][LABELS][name]] end }

---@param self wick.nn.Module
---@param position integer
---@param name string
local function label(self, position, name)
  local fields = self[class.FIELDS]
  fields[LABELS], fields[DERIVED] = fields[LABELS] or {}, fields[DERIVED] or {}
  fields[LABELS][position], fields[LABELS][name], fields[DERIVED][name] = name, position, BY_LABEL
end

---@alias wick.nn.Item {module: wick.nn.Module, name: string?}

---@param self wick.nn.Module
---@return wick.nn.Item[]
local function items_of(self)
  local items, labels = {}, self[class.FIELDS][LABELS] or {}
  for i = 1, self:len() do
    items[i] = { module = self[i], name = labels[i] }
  end
  return items
end

---@param self wick.nn.ModuleList
---@param items wick.nn.Item[]
---@return wick.nn.ModuleList self
local function arrange(self, items)
  local fields, old = self[class.FIELDS], items_of(self)
  fields[LABELS] = nil
  for i = #old, 1, -1 do
    self[i] = nil
    if old[i].name then fields[DERIVED][old[i].name] = nil end
  end
  for i, item in ipairs(items) do
    self[i] = item.module
    if item.name then label(self, i, item.name) end
  end
  return self
end

---@param name string
---@param what string
---@param position any
---@param count integer from which negative positions count back
---@param most number
---@return integer
local function index_of(name, what, position, count, most)
  arguments.expect(layer.INTEGER[2](position), name, what, layer.INTEGER[1], position)
  if position == 0 then
    arguments.fail(name, "positions start at 1; add 1 to one that counts from 0")
  end
  local index = position < 0 and count + position + 1 or position
  if index < 1 or index > most then
    arguments.fail(name, "%s %s is out of range for %d modules", what, position, count)
  end
  return index
end

--- Holds modules, given as a list or one by one; `false` is skipped. `list[1]` is the first, though
--- its keys in a `state_dict` start with "0".
---@class wick.nn.ModuleList: wick.nn.Module
nn.ModuleList = Module:extend "ModuleList"
nn.ModuleList[EMPTY_LIKE] = function() return nn.ModuleList() end

---@param ... any
function nn.ModuleList:init(...)
  local name, items, count = class.name_of(self), { ... }, select("#", ...)
  if count == 1 and arguments.is_plain(items[1]) then
    items, count = items[1], 0
    for _ in pairs(items) do
      count = count + 1
    end
  elseif count == 1 and items[1] == nil then
    count = 0
  end
  for i = 1, count do
    if items[i] == nil then
      arguments.fail(name, "the list has names or a hole at %d; use false to leave a module out", i)
    elseif items[i] ~= false then
      expect_module(name, "item " .. i, items[i])
      self:append(items[i])
    end
  end
end

--- How many modules it holds.
---@return integer
function nn.ModuleList:len() return tree.metatable.__len(self) end

--- Adds a module at the end.
---@param module wick.nn.Module
---@return wick.nn.ModuleList self
function nn.ModuleList:append(module)
  expect_module("append", "module", module)
  self[self:len() + 1] = module
  return self
end

--- Adds a module at the end, under a name that is its key in a `state_dict` and also a field.
---@param name string
---@param module wick.nn.Module
function nn.ModuleList:add_module(name, module)
  expect_module("add_module", "module", module)
  local fields = self[class.FIELDS]
  local is_new = not (fields[LABELS] and type(name) == "string" and fields[LABELS][name])
  if is_new then
    tree.expect_free_name("add_module", self, name)
    label(self, self:len() + 1, name)
  end
  self[name] = module
end

--- Puts a module before the one at `position`, which may be one past the last.
---@param position integer
---@param module wick.nn.Module
---@return wick.nn.ModuleList self
function nn.ModuleList:insert(position, module)
  expect_module("insert", "module", module)
  local items = items_of(self)
  table.insert(
    items,
    index_of("insert", "position", position, #items, #items + 1),
    { module = module }
  )
  return arrange(self, items)
end

--- Takes a module out, and gives it.
---@param position integer? the last unless given
---@return wick.nn.Module
function nn.ModuleList:pop(position)
  local items = items_of(self)
  local item = table.remove(items, index_of("pop", "position", position or -1, #items, #items))
  arrange(self, items)
  return item.module
end

--- Adds the modules of a list at the end. Called on the class, it makes a subclass as usual.
---@param modules any
---@return any self
function nn.ModuleList:extend(modules)
  if not tree.is_module(self) then return Module.extend(self, modules) end
  local is_list = tree.is_module(modules) and modules[class.CLASS].append
  for _, item in ipairs(items_of(is_list and modules or nn.ModuleList(modules))) do
    self:append(item.module)
  end
  return self
end

--- A container like this one with the modules from `first` to `last`, which it shares.
---@param first integer
---@param last integer? the last of all unless given
---@return wick.nn.ModuleList
function nn.ModuleList:slice(first, last)
  local items, picked = items_of(self), {}
  first = index_of("slice", "first", first, #items, math.huge)
  for i = first, last and math.min(index_of("slice", "last", last, #items, math.huge), #items) or #items do
    picked[#picked + 1] = items[i]
  end
  local part = self[class.CLASS][EMPTY_LIKE](self)
  part.training = self.training
  return arrange(part, picked)
end

--- Walks the modules: `for i, module in list:iter() do`.
---@return fun(): integer?, wick.nn.Module?
function nn.ModuleList:iter()
  local i = 0
  return function()
    i = i + 1
    if i <= self:len() then return i, self[i] end
  end
end

--- A ModuleList that calls its modules in turn, each on the results of the one before.
---@class wick.nn.Sequential: wick.nn.ModuleList
nn.Sequential = nn.ModuleList:extend "Sequential"
nn.Sequential[EMPTY_LIKE] = function() return nn.Sequential() end

---@param self wick.nn.Sequential
---@param at integer
---@param last integer
---@param ... any
---@return any ...
local function run_from(self, at, last, ...)
  if at > last then return ... end
  return run_from(self, at + 1, last, self[at](...))
end

---@param ... any
---@return any ...
function nn.Sequential:forward(...) return run_from(self, 1, self:len(), ...) end

--- `Concurrent(modules, dim = -1)` is a ModuleList that calls each module on the same arguments, and
--- joins their results along `dim`.
---@class wick.nn.Concurrent: wick.nn.ModuleList
nn.Concurrent = nn.ModuleList:extend "Concurrent"
nn.Concurrent[EMPTY_LIKE] = function(self) return nn.Concurrent({}, self.dim) end

local CONCURRENT = {
  "modules",
  "dim",
  defaults = { dim = -1 },
  lists = { modules = true },
  rules = { dim = layer.INTEGER },
}

---@param ... any
function nn.Concurrent:init(...)
  local given = layer.parse("Concurrent", CONCURRENT, ...)
  self.dim = given.dim
  nn.ModuleList.init(self, given.modules)
end

---@param ... any
---@return wick.Tensor
function nn.Concurrent:forward(...)
  local results = {}
  for i, module in self:iter() do
    results[i] = module(...)
  end
  return wick.cat(results, self.dim)
end

--- `ModuleDict{name = module, ...}` holds modules as fields. They come in order of name.
---@class wick.nn.ModuleDict: wick.nn.Module
nn.ModuleDict = Module:extend "ModuleDict"

---@param modules table<string, wick.nn.Module|false>?
function nn.ModuleDict:init(modules) self:update(modules or {}) end

--- Adds or replaces modules by name; `false` is skipped.
---@param modules any a table or a ModuleDict
---@return wick.nn.ModuleDict self
function nn.ModuleDict:update(modules)
  local name, is_dict = class.name_of(self), tree.is_module(modules) and modules[class.CLASS].items
  arguments.expect(
    is_dict or arguments.is_plain(modules),
    name,
    "modules",
    "a table of modules by name",
    modules
  )
  local walk = is_dict and modules.items or pairs
  for key, module in walk(modules) do
    if not tree.is_module(self[class.FIELDS][key]) then tree.expect_free_name(name, self, key) end
    if module ~= false then expect_module(name, key, module) end
  end
  for key, module in walk(modules) do
    if module then self[key] = module end
  end
  return self
end

--- Walks the modules: `for name, module in dict:items() do`.
---@return fun(): string?, wick.nn.Module
function nn.ModuleDict:items()
  return tree.by_name(tree.distinct(tree.members(self), "module", true))
end

--- The names.
---@return string[]
function nn.ModuleDict:keys() return (select(2, tree.distinct(tree.members(self), "module", true))) end

--- The modules.
---@return wick.nn.Module[]
function nn.ModuleDict:values() return (tree.distinct(tree.members(self), "module", true)) end

--- How many modules it holds.
---@return integer
function nn.ModuleDict:len() return #self:values() end

--- Takes a module out, and gives it.
---@param name string
---@return wick.nn.Module
function nn.ModuleDict:pop(name)
  local module = self[class.FIELDS][name]
  arguments.expect(tree.is_module(module), "pop", "name", "that of one of the modules", name)
  self[name] = nil
  return module
end

return nn
