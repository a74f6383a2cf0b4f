--- A module's parameters and buffers as a flat table by name, and copies of modules.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local lazy = require "wick.nn.lazy"
local tree = require "wick.nn.tree"
local wick = require "wick"

local state = {}

---@param module wick.nn.Module
---@return table<string, wick.Tensor> tensors, string[] names
local function tensors_of(module)
  local tensors, names = {}, {}
  for _, member in ipairs(tree.descendants(module)) do
    if member.kind ~= "module" and not member.is_unsaved then
      if tensors[member.name] then
        arguments.fail("state_dict", "two tensors have the name %s", member.name)
      end
      tensors[member.name], names[#names + 1] = member.value, member.name
    end
  end
  return tensors, names
end

---@param module wick.nn.Module
---@param prefix string
---@param keep_vars boolean
---@return table<string, wick.Tensor>
function state.read(module, prefix, keep_vars)
  local tensors, names = tensors_of(module)
  local found = {}
  for _, name in ipairs(names) do
    tree.expect_sized("state_dict", name, tensors[name])
    found[prefix .. name] = keep_vars and tensors[name] or tensors[name]:detach()
  end
  return found
end

---@param shape integer[]
---@return string
local function show(shape) return "[" .. table.concat(shape, ", ") .. "]" end

---@param name string
---@param shape integer[]
---@param source any
---@return string?
local function mismatch(name, shape, source)
  if not core.is_tensor(source) or not core.describe(source) then
    return ("%s must be a tensor, got %s"):format(name, arguments.describe(source))
  elseif show(source.shape) ~= show(shape) then
    return ("%s must have shape %s, got %s"):format(name, show(shape), show(source.shape))
  end
end

--- The sizes that the state gives to lazy layers, and the shapes that their tensors get from those.
---@param module wick.nn.Module
---@param sources table<string, wick.Tensor>
---@param faults string[]
---@return {layer: wick.nn.Module, size: integer}[], table<wick.Tensor, integer[]>
local function lazy_sizes(module, sources, faults)
  local members, sizes, shapes, seen = tree.descendants(module), {}, {}, {}
  table.insert(members, 1, { name = "", kind = "module", value = module })
  for _, member in ipairs(members) do
    local prefix = member.name == "" and "" or member.name .. "."
    local size, grown = lazy.size_from_state(member.value, prefix, sources)
    if size == false then
      faults[#faults + 1] = ("nothing in %s* tells the size of that lazy layer"):format(prefix)
    elseif grown and not seen[member.value] then
      seen[member.value], sizes[#sizes + 1] = true, { layer = member.value, size = size }
      for tensor, shape in pairs(grown) do
        shapes[tensor] = shape
      end
    end
  end
  return sizes, shapes
end

---@param module wick.nn.Module
---@param sources table<string, wick.Tensor>
---@param strict boolean
---@return string[] missing, string[] unexpected
function state.load(module, sources, strict)
  local targets, names = tensors_of(module)
  local missing, unexpected, faults = {}, {}, {}
  local sizes, shapes = lazy_sizes(module, sources, faults)
  for _, name in ipairs(names) do
    if sources[name] == nil then
      missing[#missing + 1] = name
    else
      faults[#faults + 1] =
        mismatch(name, shapes[targets[name]] or targets[name].shape, sources[name])
    end
  end
  for name in pairs(sources) do
    if not targets[name] then unexpected[#unexpected + 1] = tostring(name) end
  end
  table.sort(unexpected, tree.comes_before)
  if strict and #missing > 0 then
    faults[#faults + 1] = "missing: " .. table.concat(missing, ", ")
  end
  if strict and #unexpected > 0 then
    faults[#faults + 1] = "unexpected: " .. table.concat(unexpected, ", ")
  end
  if #faults > 0 then
    local list = table.concat(faults, "\n  ")
    arguments.fail("load_state_dict", "the state does not fit, so nothing was loaded:\n  %s", list)
  end
  for _, sized in ipairs(sizes) do
    lazy.settle(sized.layer, sized.size)
  end
  wick.no_grad(function()
    for _, name in ipairs(names) do
      if sources[name] then targets[name]:copy_(sources[name]) end
    end
  end)
  return missing, unexpected
end

--- A copy of a module, in which tensors and submodules are tied as they are in the original.
---@param module wick.nn.Module
---@return wick.nn.Module
function state.clone(module)
  for _, member in ipairs(tree.descendants(module)) do
    tree.expect_sized("clone", member.name, member.value)
  end
  local copies = {}
  -- Under a private key, a tensor is only a note of what something was made from.
  local function copy(value, is_private)
    if core.is_tensor(value) and not is_private then
      if copies[value] then return copies[value] end
      local tensor = value:detach():clone():requires_grad_(value.requires_grad)
      copies[value], tree.parameters[tensor] = tensor, tree.parameters[value]
      return tensor
    elseif tree.is_module(value) and not copies[value] then
      copies[value] = setmetatable({ [class.CLASS] = value[class.CLASS] }, tree.metatable)
      rawset(copies[value], class.FIELDS, copy(value[class.FIELDS], false))
    elseif arguments.is_plain(value) and not copies[value] then
      copies[value] = {}
      for key, item in pairs(value) do
        copies[value][key] = copy(item, is_private or type(key) == "table")
      end
    end
    return type(value) == "table" and copies[value] or value
  end
  return copy(module, false)
end

return state
