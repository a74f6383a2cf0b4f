--- Values that last between runs.
local arguments = require "wick.arguments"
local core = require "wick.core"

local scopes = {}

--- Where an executor keeps the variables that `global_var` declares. `wick.static.Scope()` makes an
--- empty one, in which each variable starts from the value that its program has.
---@class wick.static.Scope
---@field _tensors table<string, wick.Tensor>
---@field _untyped table<string, wick.Tensor> in float64, what was set from plain numbers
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
  return setmetatable(
    { _tensors = {}, _untyped = {}, _parent = parent, _children = children },
    metatable
  )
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
function scopes.as_variable(name, value, dtype)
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
  local holder = holder_of("set", self, name) or self
  local old = not holder._untyped[name] and holder._tensors[name] or nil
  holder._tensors[name] = scopes.as_variable("set", value, old and old.dtype)
  local is_untyped = not old and not core.is_tensor(value)
  holder._untyped[name] = is_untyped and scopes.as_variable("set", value, "float64") or nil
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
    child._tensors, child._untyped, child._is_dropped, self._children[child] = {}, {}, true, nil
  end
end

arguments.guard_all(Scope, "scope", metatable)

scopes.Scope = setmetatable(Scope --[[@as table]], { __call = function() return new() end })

local global = new()

--- The scope that an executor uses unless it is given another.
---@return wick.static.Scope
function scopes.global_scope() return global end

--- The tensor that a scope has for a variable, if any. One that was set from plain numbers before any
--- program used it takes the variable's dtype now.
---@param scope wick.static.Scope
---@param variable wick.static.Value
---@return wick.Tensor?
function scopes.find(scope, variable)
  local name = variable.name
  local holder = holder_of("run", scope, name)
  if not holder then return nil end
  local tensor, exact = holder._tensors[name], holder._untyped[name]
  if exact and tensor.dtype ~= variable.dtype then tensor = exact:to(variable.dtype) end
  if core.describe(tensor) ~= core.describe(variable.data) then
    local message = 'the variable "%s" is %s in the program but %s in the scope'
    arguments.fail("run", message, name, core.describe(variable.data), (core.describe(tensor)))
  end
  holder._tensors[name], holder._untyped[name] = tensor, nil
  return tensor
end

return scopes
