--- Writes an op's descriptor as an entry of the reference.
local ops = {}

local TYPES = {
  Tensor = "Tensor",
  Index = "Index",
  Generator = "Generator",
  int = "integer",
  Dim = "Dim",
  float = "number",
  Scalar = "number",
  bool = "boolean",
  Dtype = "Dtype",
  Device = "Device",
  str = "string",
}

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
---@return string
local function param_text(text)
  local kind, optional, name, default = text:match "^(%S-)(%??) ([%w_]+) ?=? ?(.*)"
  if default:find "^%a" and default ~= "true" and default ~= "false" then
    default = '"' .. default .. '"'
  end
  default = default == "" and "" or " = " .. default
  return name .. optional .. ": " .. type_text(kind) .. default
end

---@param results string
---@return string
local function results_text(results)
  if results == "()" then return "" end
  if results == "self" then return " → `input`" end
  return " → `" .. results:gsub("Tensor ([%w_]+)", "%1: Tensor"):gsub("[()]", "") .. "`"
end

--- The call of an op, its results, its doc line and its other forms.
---@param call string the name as a user types it
---@param op table an item of `core.list_ops()`
---@param is_method boolean
---@return string
function ops.describe(call, op, is_method)
  local params, results = op.signature:match "^%((.-)%) %-> (.*)"
  local positional, named = {}, {}
  local list = positional
  for param in params:gmatch "[^, ][^,]*" do
    if not param:find "^%*" then list[#list + 1] = param_text(param) end
    if param:find "^%*" or param:find "%.%.%." then list = named end
  end
  if params:find "Device%?? device" then named[#named + 1] = "requires_grad: boolean = false" end
  if results == "Tensor" then named[#named + 1] = "out?: Tensor" end
  if #named > 0 then positional[#positional + 1] = "{" .. table.concat(named, ", ") .. "}" end
  local text = op.doc
  if is_method then text = text .. (" Method: `x:%s`."):format(op.name) end
  if op.in_place then text = text .. (" In place: `%s_`."):format(op.name) end
  local arguments = table.concat(positional, ", ")
  return ("`%s(%s)`%s\n\n%s"):format(call, arguments, results_text(results), text)
end

return ops
