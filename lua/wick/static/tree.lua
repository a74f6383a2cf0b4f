--- Nested arguments and results, as a list of tensors and a template for the rest.
---
--- A template is plain data. It is `{tensor = i}` for the i-th tensor, `{value = v}` for any other
--- value, or `{keys = {...}, items = {...}}` for a table, with a template for each key. A template
--- for several values is an array of those.
---
--- A bundle is an object that is taken apart like a table, and whose field `__bundle` names its kind.
local arguments = require "wick.arguments"
local core = require "wick.core"
local members = require "wick.nn.tree"
local watch = require "wick.watch"

local unpack = table.unpack or unpack

local tree = {}

local MOST_LEVELS = 64

-- For each kind of bundle, the module that has its `metatable`.
local BUNDLES = { TensorArray = "wick.static.array" }

--- Whether a value is a table of data, or a bundle.
---@param value any
---@return boolean
local function has_parts(value)
  if type(value) ~= "table" then return false end
  return arguments.is_plain(value) or BUNDLES[rawget(value, "__bundle")] ~= nil
end
tree.has_parts = has_parts

---@alias wick.Template {tensor?: integer, value?: any, keys?: any[], items?: wick.Template[]}

---@param a any
---@param b any
---@return boolean
local function comes_before(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  if type(a) == "number" or type(a) == "string" then return members.comes_before(a, b) end
  return tostring(a) < tostring(b)
end

---@class wick.Leaves
---@field name string the function to blame
---@field is_leaf fun(value: any): boolean
---@field values any[]
---@field paths string[]

---@param value any
---@param path string
---@param leaves wick.Leaves
---@param level integer
---@return wick.Template
local function template_of(value, path, leaves, level)
  if leaves.is_leaf(value) then
    local index = #leaves.values + 1
    leaves.values[index], leaves.paths[index] = value, path
    return { tensor = index }
  end
  if not has_parts(value) then return { value = value } end
  if level > MOST_LEVELS then
    arguments.fail(leaves.name, "a table holds itself, or is nested over %d deep", MOST_LEVELS)
  end
  local keys, items = {}, {}
  for key in pairs(value) do
    keys[#keys + 1] = key
  end
  table.sort(keys, comes_before)
  for i, key in ipairs(keys) do
    items[i] = template_of(value[key], path .. "." .. tostring(key), leaves, level + 1)
  end
  return { keys = keys, items = items }
end

--- Takes several values apart. A leaf's path is like "output2.scores".
---@param name string the function to blame
---@param stem string what the paths start with
---@param is_leaf fun(value: any): boolean
---@param ... any
---@return wick.Template[] templates, any[] leaves, string[] paths
function tree.flatten(name, stem, is_leaf, ...)
  local given, count = { ... }, select("#", ...)
  local templates, leaves = {}, { name = name, is_leaf = is_leaf, values = {}, paths = {} }
  for i = 1, count do
    templates[i] = template_of(given[i], count == 1 and stem or stem .. i, leaves, 1)
  end
  return templates, leaves.values, leaves.paths
end

---@param template wick.Template
---@param tensors any[]
---@return any
local function build(template, tensors)
  if template.tensor then return tensors[template.tensor] end
  if not template.keys then return template.value end
  local result = {}
  for i, key in ipairs(template.keys) do
    result[key] = build(template.items[i], tensors)
  end
  local home = BUNDLES[result.__bundle]
  return home and setmetatable(result, require(home).metatable) or result
end

--- The inverse of `flatten`.
---@param templates wick.Template[]
---@param tensors any[]
---@return any ...
function tree.unflatten(templates, tensors)
  local values = {}
  for i, template in ipairs(templates) do
    values[i] = build(template, tensors)
  end
  return unpack(values, 1, #templates)
end

---@param templates wick.Template[]
---@param is_inside boolean
---@param found table<integer, boolean>
---@return table<integer, boolean>
local function find_bundled(templates, is_inside, found)
  for _, template in ipairs(templates) do
    if template.tensor and is_inside then found[template.tensor] = true end
    local is_bundle = is_inside
    for i, key in ipairs(template.keys or {}) do
      is_bundle = is_bundle or (key == "__bundle" and BUNDLES[template.items[i].value] ~= nil)
    end
    if template.items then find_bundled(template.items, is_bundle, found) end
  end
  return found
end

--- The numbers of the tensors that are parts of bundles, as a set.
---@param templates wick.Template[]
---@return table<integer, boolean>
function tree.bundled(templates) return find_bundled(templates, false, {}) end

--- Whether the values are just the tensors, in order.
---@param templates wick.Template[]
---@return boolean
function tree.is_flat(templates)
  for i, template in ipairs(templates) do
    if template.tensor ~= i then return false end
  end
  return true
end

---@param template wick.Template
---@param value any
---@param tensors wick.Tensor[]
---@return boolean
local function matches(template, value, tensors)
  if template.tensor then
    tensors[template.tensor] = value
    return core.is_tensor(value)
  end
  if not template.keys then return watch.is_same(template.value, value) end
  if not has_parts(value) then return false end
  local count = 0
  for _ in pairs(value) do
    count = count + 1
  end
  for i, key in ipairs(template.keys) do
    if not matches(template.items[i], value[key], tensors) then return false end
  end
  return count == #template.keys
end

--- The tensors among the values if the rest is as in the templates; else nil and where it is not.
---@param templates wick.Template[]
---@param ... any
---@return wick.Tensor[]?, integer?
function tree.match(templates, ...)
  local given, tensors = { ... }, {}
  for i = 1, math.max(#templates, select("#", ...)) do
    if not matches(templates[i] or {}, given[i], tensors) then return nil, i end
  end
  return tensors
end

return tree
