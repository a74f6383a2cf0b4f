--- The methods of a module that add, find and walk its members.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local tree = require "wick.nn.tree"

local FIELDS, BUFFERS, UNSAVED = class.FIELDS, tree.BUFFERS, tree.UNSAVED

---@class wick.nn.Module
local Module = {}

local BUFFER = { "persistent", defaults = { persistent = true } }

--- Keeps a tensor that is converted with the module but not trained. It is in the `state_dict` unless
--- `persistent` is false.
---@param name string
---@param tensor wick.Tensor?
---@param ... any `persistent` (true)
function Module:register_buffer(name, tensor, ...)
  local caller, fields = "register_buffer", self[FIELDS]
  local persistent = arguments.parse(caller, BUFFER, ...).persistent
  if not fields[BUFFERS][name] then tree.expect_free_name(caller, self, name) end
  arguments.expect(
    tensor == nil or core.is_tensor(tensor),
    caller,
    "tensor",
    "a tensor or nil",
    tensor
  )
  arguments.expect(type(persistent) == "boolean", caller, "persistent", "true or false", persistent)
  if not persistent then fields[UNSAVED] = fields[UNSAVED] or {} end
  if fields[UNSAVED] then fields[UNSAVED][name] = not persistent or nil end
  fields[BUFFERS][name] = true
  self[name] = tensor
end

---@param self wick.nn.Module
---@param caller string
---@param kind wick.nn.Kind
---@param name any
---@param value any
local function register(self, caller, kind, name, value)
  local fields = self[FIELDS]
  if tree.kind_of(fields, name, fields[name]) ~= kind then
    tree.expect_free_name(caller, self, name)
  end
  local fits = value == nil or tree.kind_of(fields, name, value) == kind
  arguments.expect(
    fits,
    caller,
    kind,
    kind == "module" and "a module or nil" or "an nn.Parameter or nil",
    value
  )
  self[name] = value
end

--- The same as assigning the field, but it refuses what is no `nn.Parameter`.
---@param name string
---@param parameter wick.Tensor?
function Module:register_parameter(name, parameter)
  register(self, "register_parameter", "parameter", name, parameter)
end

--- The same as assigning the field, but it refuses what is no module.
---@param name string
---@param module wick.nn.Module?
function Module:add_module(name, module) register(self, "add_module", "module", name, module) end

-- Walking

local DEFAULTS = { prefix = "", recurse = true, remove_duplicate = true }
local VALUES = { "recurse", "*", "pattern", defaults = DEFAULTS }
local NAMED = { "prefix", "recurse", "remove_duplicate", "*", "pattern", defaults = DEFAULTS }
local OPTION_TYPES =
  { prefix = "string", pattern = "string", recurse = "boolean", remove_duplicate = "boolean" }

---@param caller string
---@param name string
---@param pattern string
---@return boolean
local function matches(caller, name, pattern)
  local ok, found = pcall(string.find, name, pattern)
  if not ok then arguments.fail(caller, "%s", found) end
  return found ~= nil
end

---@param self wick.nn.Module
---@param kind wick.nn.Kind
---@param signature wick.Signature
---@param ... any
---@return any[] values, string[] names
local function collect(self, kind, signature, ...)
  local caller = (signature == NAMED and "named_" or "") .. kind .. "s"
  local given, picked = arguments.parse(caller, signature, ...), {}
  for key, value in pairs(given) do
    arguments.expect(
      type(value) == OPTION_TYPES[key],
      caller,
      key,
      "a " .. OPTION_TYPES[key],
      value
    )
  end
  local members = given.recurse and tree.descendants(self) or tree.members(self)
  if kind == "module" then table.insert(members, 1, { name = "", kind = kind, value = self }) end
  for _, member in ipairs(members) do
    if given.prefix ~= "" then
      member.name = given.prefix .. (member.name == "" and "" or ".") .. member.name
    end
    if not given.pattern or matches(caller, member.name, given.pattern) then
      picked[#picked + 1] = member
    end
  end
  return tree.distinct(picked, kind, not given.remove_duplicate)
end

--- The parameters at any depth, in order of name; a tied one comes once.
---@param ... any `recurse` (true), and by name a Lua `pattern` that their names must have
---@return wick.Tensor[]
function Module:parameters(...) return (collect(self, "parameter", VALUES, ...)) end

--- Walks the parameters: `for name, parameter in net:named_parameters() do`.
---@param ... any `prefix` (""), `recurse` (true), `remove_duplicate` (true), and by name a `pattern`
---@return fun(): string?, wick.Tensor
function Module:named_parameters(...) return tree.by_name(collect(self, "parameter", NAMED, ...)) end

--- The buffers at any depth, in order of name.
---@param ... any as for `parameters`
---@return wick.Tensor[]
function Module:buffers(...) return (collect(self, "buffer", VALUES, ...)) end

--- Walks the buffers with their names.
---@param ... any as for `named_parameters`
---@return fun(): string?, wick.Tensor
function Module:named_buffers(...) return tree.by_name(collect(self, "buffer", NAMED, ...)) end

--- The modules directly inside this one, in order of name.
---@return wick.nn.Module[]
function Module:children() return (tree.distinct(tree.members(self), "module")) end

--- Walks the children with their names.
---@return fun(): string?, wick.nn.Module
function Module:named_children() return tree.by_name(tree.distinct(tree.members(self), "module")) end

--- This module, then those inside it at any depth.
---@param ... any as for `parameters`
---@return wick.nn.Module[]
function Module:modules(...) return (collect(self, "module", VALUES, ...)) end

--- Walks the modules with their names; this one's is "".
---@param ... any as for `named_parameters`
---@return fun(): string?, wick.nn.Module
function Module:named_modules(...) return tree.by_name(collect(self, "module", NAMED, ...)) end

-- Finding

---@param self wick.nn.Module
---@param caller string
---@param kind wick.nn.Kind
---@param name any
---@return any
local function find(self, caller, kind, name)
  arguments.expect(type(name) == "string", caller, "name", "a string", name)
  local owner, field = self, name
  for _, member in ipairs(tree.descendants(self)) do
    if member.name == name then
      if member.kind ~= kind then
        arguments.fail(caller, "%s is a %s, not a %s", name, member.kind, kind)
      end
      tree.expect_sized(caller, name, member.value)
      return member.value
    elseif member.kind == "module" and name:sub(1, #member.name + 1) == member.name .. "." then
      owner, field = member.value, name:sub(#member.name + 2)
    end
  end
  if core.is_tensor(owner[FIELDS][field]) then
    arguments.fail(
      caller,
      "%s is a plain tensor; nn.Parameter or register_buffer makes it a member",
      name
    )
  end
  arguments.fail(caller, "there is no %s called %s", kind, name)
end

--- The module with a dotted name, as `named_modules` gives it.
---@param name string
---@return wick.nn.Module
function Module:get_submodule(name)
  return name == "" and self or find(self, "get_submodule", "module", name)
end

--- The parameter with a dotted name, as in the `state_dict`.
---@param name string
---@return wick.Tensor
function Module:get_parameter(name) return find(self, "get_parameter", "parameter", name) end

--- The buffer with a dotted name.
---@param name string
---@return wick.Tensor
function Module:get_buffer(name) return find(self, "get_buffer", "buffer", name) end

return Module
