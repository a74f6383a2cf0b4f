--- Reads the signature of an op from its descriptor.
local core = require "wick.core"

local ops = {}

local TYPES = {
  Tensor = "wick.Tensor",
  Index = "wick.Index",
  Generator = "wick.random.Generator",
  int = "integer",
  Dim = "wick.Dim",
  float = "number",
  Scalar = "number",
  bool = "boolean",
  Dtype = "wick.Dtype",
  Device = "wick.Device",
  str = "string",
}

--- Descriptors by the function that runs them, and by name, internal ones included.
ops.of, ops.named = {}, {}

--- The functions that are another op's form in place.
ops.in_place_forms = {}

for _, op in ipairs(core.list_ops()) do
  ops.of[core[op.home][op.name]], ops.named[op.name] = op, op
  if op.in_place then ops.in_place_forms[core[op.home][op.name .. "_"]] = true end
end

---@param text string such as "int[2]|{valid|same}"
---@return string
local function type_text(text)
  local base, list, words = text:gsub("!", ""):match "^(%a*)([^{|]*)|?(.*)"
  local kinds = {}
  if base ~= "" then
    local kind = assert(TYPES[base], "unknown type " .. base)
    if list == "?[]" then
      kinds[1] = "(" .. kind .. "|false)[]"
    elseif list:find "%d" or list == "[]" and base == "Dim" then
      kinds[1] = kind .. "|" .. kind .. "[]"
    else
      kinds[1] = kind .. list
    end
  end
  for word in words:gmatch "[%w_]+" do
    kinds[#kinds + 1] = '"' .. word .. '"'
  end
  return table.concat(kinds, "|")
end

---@param text string such as "Dim[]? dim" or "bool keepdim = false"
---@param is_named boolean
---@return reference.Param
local function param_of(text, is_named)
  local kind, optional, name, default = text:match "^(%S-)(%??) ([%w_]+) ?=? ?(.*)"
  if default:find "^%a" and default ~= "true" and default ~= "false" then
    default = '"' .. default .. '"'
  end
  return {
    name = name,
    type = type_text(kind),
    is_optional = optional == "?",
    default = default ~= "" and default or nil,
    is_named = is_named,
  }
end

---@param text string such as "(Tensor values, Tensor indices)"
---@return reference.Result[]
local function results_of(text)
  if text == "self" then return { { type = "wick.Tensor", is_input = true } } end
  local results = {}
  for kind, name in text:gmatch "(Tensor[%[%]]*) ?([%w_]*)" do
    results[#results + 1] = { type = "wick." .. kind, name = name ~= "" and name or nil }
  end
  return results
end

---@param op table an item of `core.list_ops()`
---@param takes_inplace boolean? as the activations in `wick.nn` do
---@return reference.Signature
function ops.signature(op, takes_inplace)
  local list, results = op.signature:match "^%((.-)%) %-> (.*)"
  local params, is_named, last_by_position = {}, false, 0
  for text in list:gmatch "[^, ][^,]*" do
    if not text:find "^%*" then params[#params + 1] = param_of(text, is_named) end
    if not is_named then last_by_position = #params end
    is_named = is_named or text:find "^%*" ~= nil or text:find "%.%.%." ~= nil
  end
  if list:find "Device%?? device" then
    params[#params + 1] = param_of("bool requires_grad = false", true)
  end
  if results == "Tensor" then params[#params + 1] = param_of("Tensor? out", true) end
  if takes_inplace then
    table.insert(params, last_by_position + 1, param_of("bool inplace = false", false))
  end
  return {
    params = params,
    results = results_of(results),
    options = table.move(params, 1, #params, 1, {}),
    is_op = true,
  }
end

--- The signature of the op that a function in Lua hands its arguments to, which are these.
---@param names string[]
---@param function_name string which is in the op's name, but for any `new_`
---@return reference.Signature?
function ops.taking(names, function_name)
  for _, op in ipairs(core.list_ops()) do
    local stem = function_name:gsub("^new_", "")
    if op.name:find(stem, 1, true) then
      local signature, own = ops.signature(op), {}
      for i, param in ipairs(signature.options) do
        own[i] = param.name
      end
      if table.concat(own, " ") == table.concat(names, " ") then return signature end
    end
  end
  return nil
end

return ops
