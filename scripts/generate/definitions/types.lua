--- The types of the reference, as lua-language-server needs them: wide enough for all that a call accepts.
local catalog = require "reference.catalog"
local sources = require "reference.sources"

local types = {}

local dtypes = {}
for _, entry in ipairs(catalog.entries) do
  local is_dtype = entry.kind == "constant" and entry.name == "wick." .. entry.value
  if is_dtype then dtypes[#dtypes + 1] = ("%q"):format(entry.value) end
end

--- Parameters name this empty parent of the tensor type. If they named the type itself, the server
--- would hold a table that is given for one to the fields of a tensor.
types.PARENT_OF_TENSOR = "wick.AnyTensor"

--- The name, the type and the meaning of each alias that declarations may use.
types.ALIASES = {
  {
    "wick.TensorLike",
    "wick.AnyTensor|number|boolean|table",
    "A tensor, or a value that becomes one.",
  },
  { "wick.Index", "wick.AnyTensor|integer|table", "Positions, which count from 1." },
  { "wick.Dim", "integer", "A dim, from 1, or from the end if negative." },
  { "wick.Dtype", table.concat(dtypes, "|"), "The type of a tensor's elements." },
  { "wick.Device", "string", 'Where a tensor is, such as "cpu".' },
}

local is_declared = {}
for _, alias in ipairs(types.ALIASES) do
  is_declared[alias[1]] = true
end
for _, entry in ipairs(catalog.entries) do
  if entry.kind == "class" then is_declared[entry.name] = true end
end

--- A type without the names that only the library's source knows.
---@param kind string?
---@return string
function types.public(kind)
  return (
    (kind or "any"):gsub("wick%.[%w_.]*%w", function(name)
      if is_declared[name] then return name end
      return sources.aliases[name] and "(" .. types.public(sources.aliases[name]) .. ")" or "table"
    end)
  )
end

--- What may be given for a parameter, or for one item of those that it spreads.
---@param param reference.Param
---@return string
function types.accepted(param)
  local kind = types.public(param.type)
  if param.name == "dtype" and (kind == "any" or kind == "string") then return "wick.Dtype" end
  if kind == "table" and param.name:find "^type_" then return "table|function" end -- a class
  if param.name == "out" then return "wick.Tensor" end
  if kind:find "^fun%(" then return "(" .. kind .. ")" end
  kind = kind:gsub("^(.*)%.%.%.$", "%1|%1[]"):gsub("wick%.Tensor%f[^%w]", "wick.TensorLike")
  -- A tensor of one element serves as a number, and one number as a list of them.
  local options = "|" .. kind .. "|"
  if options:find "|integer%[%]|" and not options:find "|integer|" then
    kind = kind .. "|integer"
  end
  local is_numeric = not kind:find "{" and (options:find "|number|" or options:find "|integer[|[]")
  return is_numeric and not kind:find "wick.Tensor" and kind .. "|wick.AnyTensor" or kind
end

return types
