--- A module's parameters and buffers as a flat table by name.
local arguments = require "wick.arguments"
local core = require "wick.core"
local tree = require "wick.nn.tree"
local wick = require "wick"

local state = {}

---@param module wick.nn.Module
---@return table<string, wick.Tensor> tensors, string[] names
local function tensors_of(module)
  local tensors, names = {}, {}
  for _, member in ipairs(tree.descendants(module)) do
    if member.kind ~= "module" then
      if tensors[member.name] then
        arguments.fail("state_dict", "two tensors have the name %s", member.name)
      end
      tensors[member.name], names[#names + 1] = member.value, member.name
    end
  end
  return tensors, names
end

---@param module wick.nn.Module
---@return table<string, wick.Tensor>
function state.read(module)
  local tensors = tensors_of(module)
  for name, tensor in pairs(tensors) do
    tensors[name] = tensor:detach()
  end
  return tensors
end

---@param tensor wick.Tensor
---@return string
local function shape_of(tensor) return "[" .. table.concat(tensor.shape, ", ") .. "]" end

---@param name string
---@param target wick.Tensor
---@param source any
---@return string?
local function mismatch(name, target, source)
  if not core.is_tensor(source) or not core.describe(source) then
    return ("%s must be a tensor, got %s"):format(name, arguments.describe(source))
  elseif shape_of(source) ~= shape_of(target) then
    return ("%s must have shape %s, got %s"):format(name, shape_of(target), shape_of(source))
  end
end

---@param module wick.nn.Module
---@param sources table<string, wick.Tensor>
---@param strict boolean
---@return string[] missing, string[] unexpected
function state.load(module, sources, strict)
  local targets, names = tensors_of(module)
  local missing, unexpected, faults = {}, {}, {}
  for _, name in ipairs(names) do
    if sources[name] == nil then
      missing[#missing + 1] = name
    else
      faults[#faults + 1] = mismatch(name, targets[name], sources[name])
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
  wick.no_grad(function()
    for _, name in ipairs(names) do
      if sources[name] then targets[name]:copy_(sources[name]) end
    end
  end)
  return missing, unexpected
end

return state
