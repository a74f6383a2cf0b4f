--- Values that last between runs.
local arguments = require "wick.arguments"
local core = require "wick.core"
local drafts = require "wick.static.drafts"

local scopes = {}

--- Where an executor keeps the variables that `global_var` declares. `wick.static.Scope()` makes an
--- empty one, in which each variable starts from the value that its program has.
---@class wick.static.Scope
---@field _tensors table<string, wick.Tensor>
---@field _parent wick.static.Scope?
---@field _children table<wick.static.Scope, boolean>
---@field _is_dropped boolean?
---@overload fun(): wick.static.Scope
local Scope = {}

local metatable = { __name = "wick.static.Scope", __index = Scope }

---@param parent wick.static.Scope?
---@return wick.static.Scope
local function new(parent)
  local children = setmetatable({}, { __mode = "k" })
  return setmetatable({ _tensors = {}, _parent = parent, _children = children }, metatable)
end

---@param name string
---@param scope any
function scopes.expect(name, scope)
  arguments.expect(getmetatable(scope) == metatable, name, "scope", "a wick.static.Scope", scope)
  if scope._is_dropped then arguments.fail(name, "the scope was dropped") end
end

--- A leaf like `tensor`, with memory of its own.
---@param tensor wick.Tensor
---@return wick.Tensor
function scopes.copy_of(tensor) return tensor:detach():clone():requires_grad_(tensor.requires_grad) end

---@param name string
---@param value any
---@param dtype string?
---@return wick.Tensor
local function as_variable(name, value, dtype)
  if core.is_tensor(value) then
    arguments.expect(not core.symbol_of(value), name, "the value", "a tensor with data", value)
    return core.untraced(scopes.copy_of, value)
  end
  local is_data = type(value) == "number" or type(value) == "boolean" or arguments.is_plain(value)
  arguments.expect(is_data, name, "the value", "a tensor, a number or a table", value)
  return core.untraced(require("wick").tensor, value, { dtype = dtype })
end

---@param caller string
---@param scope wick.static.Scope
---@param name any
---@return wick.static.Scope?
local function holder_of(caller, scope, name)
  scopes.expect(caller, scope)
  arguments.expect(type(name) == "string", caller, "name", "a string", name)
  local holder = scope ---@type wick.static.Scope?
  while holder and not holder._tensors[name] do
    holder = holder._parent
  end
  return holder
end

--- The tensor of a variable here or in a scope above, which later runs change; nil if there is none.
---@param name string
---@return wick.Tensor?
function Scope:get(name)
  local holder = holder_of("get", self, name)
  return holder and holder._tensors[name]
end

--- Sets a variable to a copy of `value`: in the scope that has it, or else in this one. A number or a
--- table takes the dtype that the variable has.
---@param name string
---@param value wick.Tensor|number|boolean|table
function Scope:set(name, value)
  local tensors = (holder_of("set", self, name) or self)._tensors
  tensors[name] = as_variable("set", value, tensors[name] and tensors[name].dtype)
end

--- The names of this scope's own variables, sorted.
---@return string[]
function Scope:names()
  local names = {}
  for name in pairs(self._tensors) do
    names[#names + 1] = name
  end
  table.sort(names, require("wick.nn.tree").comes_before)
  return names
end

--- A scope that shares this one's variables, and keeps any new ones to itself.
---@return wick.static.Scope
function Scope:child()
  scopes.expect("child", self)
  local child = new(self)
  self._children[child] = true
  return child
end

--- Lets go of the variables in the scopes below this one, which can then no longer be used.
function Scope:drop_children()
  for child in pairs(self._children) do
    child:drop_children()
    child._tensors, child._is_dropped, self._children[child] = {}, true, nil
  end
end

arguments.guard_all(Scope, "scope", metatable)

scopes.Scope = setmetatable(Scope --[[@as table]], { __call = function() return new() end })

--- A program like this one whose variables have the values that they have in the scope.
---@param program wick.static.Program
---@param scope any
---@return wick.static.Program
function scopes.snapshot(program, scope)
  scopes.expect("save", scope)
  local g, captures = require("wick.static.graph").of(program), {}
  for _, value in ipairs(g.captures) do
    local tensor = value.attributes.persistent and scope:get(value.name)
    captures[value] = tensor and tensor:detach():requires_grad_(value.requires_grad) or nil
  end
  local handle =
    require("wick.static.rewrite").runnable("save", g, { captures = captures, keeps_names = true })
  return require("wick.static.program").wrap(handle, program._results)
end

local global = new()

--- The scope that an executor uses unless it is given another.
---@return wick.static.Scope
function scopes.global_scope() return global end

--- Inside `program:record`, declares a variable that starts as `initial`, and gives its symbolic
--- tensor; change that in place. An executor keeps it in a scope, under its name. A program that
--- is called, in Lua or from C, keeps it in itself.
---@param name string
---@param initial wick.Tensor|number|boolean|table
---@return wick.Tensor
function scopes.global_var(name, initial)
  local program = drafts.recording()
  if not program then
    arguments.fail("global_var", "call it inside program:record, and outside branches and loops")
  end ---@cast program wick.static.Program
  local building = require "wick.static.building"
  local g = building.open("global_var", program)
  building.expect_new_name("global_var", g, name)
  local id = core.draft_id("global_var", g.source, as_variable("global_var", initial))
  core.set_attributes("global_var", g.source, "value", id, { name = name, persistent = true })
  return core.draft_tensor(g.source, id)
end

return scopes
