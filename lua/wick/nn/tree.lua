--- What a module holds: its parameters, buffers and submodules, in order of name.
local arguments = require "wick.arguments"
local class = require "wick.class"
local watch = require "wick.watch"

local FIELDS = class.FIELDS

local tree = {}

--- Keys among a module's fields: a count that changes with its members, and the set of buffer names.
tree.REVISION, tree.BUFFERS = {}, {}
local REVISION, BUFFERS = tree.REVISION, tree.BUFFERS

--- More such keys, which few modules have. The set of buffers that are not saved; the fields that
--- are computed when read; and for a list whose items have names, each name by position and back.
tree.UNSAVED, tree.DERIVED, tree.LABELS = {}, {}, {}

--- The metatable of all modules.
tree.metatable = {}

--- The set of tensors that `nn.Parameter` made.
---@type table<any, boolean>
tree.parameters = setmetatable({}, { __mode = "k" })

--- The name under which a module last listed each parameter, for optimizers to save state by.
---@type table<any, string>
tree.listed_names = setmetatable({}, { __mode = "k" })

--- The set of tensors that wait for a lazy layer to learn its size.
---@type table<any, boolean>
tree.unsized = setmetatable({}, { __mode = "k" })

--- Raises if a tensor is one of those.
---@param name string the function to blame
---@param what string what to call the tensor
---@param tensor any
function tree.expect_sized(name, what, tensor)
  if not tree.unsized[tensor] then return end
  local hint =
    "%s belongs to a lazy layer and has no shape yet; first call the module, or load a state"
  arguments.fail(name, hint, what)
end

---@param value any
---@return boolean
function tree.is_module(value) return getmetatable(value) == tree.metatable end

---@alias wick.nn.Kind "module"|"parameter"|"buffer"|"table"

--- What a value is to the module or plain table that has it under `key`, if anything.
---@param fields table
---@param key any
---@param value any
---@return wick.nn.Kind?
function tree.kind_of(fields, key, value)
  if value == nil or (type(key) ~= "string" and type(key) ~= "number") then return nil end
  if fields[BUFFERS] and fields[BUFFERS][key] then return "buffer" end
  if tree.parameters[value] then return "parameter" end
  if tree.is_module(value) then return "module" end
  return arguments.is_plain(value) and "table" or nil
end

--- Numbers first, then strings by their bytes, since `<` would follow the host's locale.
---@param a string|number
---@param b string|number
---@return boolean
function tree.comes_before(a, b)
  if type(a) ~= type(b) then return type(a) == "number" end
  if type(a) == "number" then return a < b end
  local at = 1
  while at <= #a and string.byte(a, at) == string.byte(b, at) do
    at = at + 1
  end
  return (string.byte(a, at) or -1) < (string.byte(b, at) or -1)
end

---@class wick.nn.Member
---@field name string dotted; items of lists count from 0 there, as in PyTorch's checkpoints
---@field kind wick.nn.Kind
---@field value any
---@field is_unsaved? boolean

local NONE, MOST_LEVELS = {}, 1000

--- A name grows with its depth, so without a limit a deep chain would fill the memory.
---@param level integer
local function expect_shallow(level)
  if level <= MOST_LEVELS then return end
  arguments.fail("Module", "modules or their tables are nested over %d deep", MOST_LEVELS)
end

--- Plain tables are looked into, so that a Lua list of layers works like a ModuleList.
---@param members wick.nn.Member[]
---@param fields table
---@param prefix string
---@param entered table<table, boolean>
---@param level integer
local function add_members(members, fields, prefix, entered, level)
  expect_shallow(level)
  local keys, labels, unsaved = {}, fields[tree.LABELS] or NONE, fields[tree.UNSAVED] or NONE
  for key, value in pairs(fields) do
    if tree.kind_of(fields, key, value) then keys[#keys + 1] = key end
  end
  table.sort(keys, tree.comes_before)
  for _, key in ipairs(keys) do
    local value = fields[key]
    local kind = tree.kind_of(fields, key, value)
    local name = prefix .. (type(key) == "number" and (labels[key] or key - 1) or key)
    if kind ~= "table" then
      members[#members + 1] = { name = name, kind = kind, value = value, is_unsaved = unsaved[key] }
    elseif not entered[value] then
      entered[value] = true
      local before = #members
      add_members(members, value, name .. ".", entered, level + 1)
      if #members > before then watch.get(fields, key) end
      entered[value] = nil
    end
  end
end

--- What a module holds itself.
---@param module wick.nn.Module
---@return wick.nn.Member[]
function tree.members(module)
  local members = {}
  watch.get(module[FIELDS], REVISION)
  add_members(members, module[FIELDS], "", {}, 0)
  return members
end

---@param found wick.nn.Member[]
---@param module wick.nn.Module
---@param prefix string
---@param above table<table, boolean>
---@param level integer
local function add_descendants(found, module, prefix, above, level)
  expect_shallow(level)
  above[module] = true
  for _, member in ipairs(tree.members(module)) do
    member.name = prefix .. member.name
    found[#found + 1] = member
    if above[member.value] then
      local hint = "it contains itself as %s; keep such a link in a function instead"
      arguments.fail(class.name_of(member.value), hint, member.name)
    end
    if member.kind == "module" then
      add_descendants(found, member.value, member.name .. ".", above, level + 1)
    end
  end
  above[module] = nil
end

--- What a module holds at any depth. Something shared comes once for each of its names.
---@param module wick.nn.Module
---@return wick.nn.Member[]
function tree.descendants(module)
  local found = {}
  add_descendants(found, module, "", {}, 0)
  return found
end

--- The values of one kind, each once, and the first name of each.
---@param members wick.nn.Member[]
---@param kind wick.nn.Kind
---@param keeps_repeats boolean?
---@return any[] values, string[] names
function tree.distinct(members, kind, keeps_repeats)
  local values, names, seen = {}, {}, {}
  for _, member in ipairs(members) do
    if member.kind == kind and not seen[member.value] then
      tree.expect_sized(kind .. "s", member.name, member.value)
      seen[member.value] = not keeps_repeats
      if kind == "parameter" then tree.listed_names[member.value] = member.name end
      values[#values + 1], names[#names + 1] = member.value, member.name
    end
  end
  return values, names
end

--- An iterator over names and their values.
---@param values any[]
---@param names string[]
---@return fun(): string?, any
function tree.by_name(values, names)
  local i = 0
  return function()
    i = i + 1
    return names[i], values[i]
  end
end

--- Raises unless a new member of a module can have this name.
---@param caller string the function to blame
---@param module wick.nn.Module
---@param name any
function tree.expect_free_name(caller, module, name)
  local is_name = type(name) == "string" and name:find "^[^.]+$"
  arguments.expect(is_name, caller, "name", "a string without dots", name)
  if module[name] ~= nil then arguments.fail(caller, "the name %s is taken", name) end
end

return tree
