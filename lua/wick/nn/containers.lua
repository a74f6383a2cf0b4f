--- Modules that hold a list of others.
local Module = require "wick.nn.module"
local arguments = require "wick.arguments"
local class = require "wick.class"
local tree = require "wick.nn.tree"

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

--- Holds modules, given as a list or one by one; `false` is skipped. `list[1]` is the first, though
--- its keys in a `state_dict` start with "0".
---@class wick.nn.ModuleList: wick.nn.Module
nn.ModuleList = Module:extend "ModuleList"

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

--- A ModuleList that calls its modules in turn, each on the results of the one before.
---@class wick.nn.Sequential: wick.nn.ModuleList
nn.Sequential = nn.ModuleList:extend "Sequential"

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

return nn
