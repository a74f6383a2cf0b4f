--- Writes entries of the reference as declarations for lua-language-server.
local markdown = require "reference.markdown"
local pages = require "wick.help.pages"
local sources = require "reference.sources"
local types = require "definitions.types"

local declarations = {}

local OPERATORS = "add sub mul div idiv mod pow band bor bxor"

-- The layers that give whatever their members or their code give, and so not always a tensor.
local GIVES_ANYTHING = "Module Cell Identity Lambda Sequential SequentialCell BidirectionalCell"

---@param text string
---@return string[]
local function comment(text)
  local lines = {}
  for line in (text .. "\n"):gmatch "([^\n]*)\n" do
    -- An editor cannot follow a link into the docs.
    lines[#lines + 1] = ("--- " .. line:gsub("%[([^][`]+)%]%(%.%./([^)]+)%)", "%1 (docs/%2)")):gsub(
      " $",
      ""
    )
  end
  return lines
end

---@param entry reference.Entry
---@return string[] its text and its example
local function description(entry)
  local text, note = markdown.summary(entry), entry.signature and entry.signature.note
  local example = (pages.named[entry.name] or {}).example
  return comment(
    text
      .. (note and "\n\nArguments: " .. note or "")
      .. (example and "\n```lua\n" .. example .. "\n```" or "")
  )
end

---@param param reference.Param
---@return string
local function words_of(param)
  local words = param.words or ""
  if param.default then
    words = words .. (words ~= "" and "; " or "") .. "default: " .. param.default
  end
  return words ~= "" and " # " .. words or ""
end

---@param entry reference.Entry
---@return string? the name of the class of its last table
local function options_name(entry)
  local name = entry.owner and entry.owner .. "." .. entry.name:match "[%w_]+$" or entry.name
  return entry.signature and entry.signature.options[1] and name .. ".Options"
end

--- The class of a call's last table.
---@param entry reference.Entry
---@return string?
function declarations.options(entry)
  local name = options_name(entry)
  if not name then return nil end
  local lines = { "---@class " .. name }
  for _, option in ipairs(entry.signature.options) do
    lines[#lines + 1] = ("---@field %s? %s%s"):format(
      option.name,
      types.accepted(option),
      words_of(option)
    )
  end
  return table.concat(lines, "\n")
end

--- What a call takes by position. A table of options may stand in the place of any parameter that it
--- could name, or after the last.
---@param entry reference.Entry
---@param skips_input boolean?
---@return {name: string, type: string, is_optional: boolean, words: string, is_nameable: boolean}[]
local function positional(entry, skips_input)
  local options, is_option, list = options_name(entry), {}, {}
  for _, option in ipairs(entry.signature.options) do
    is_option[option] = true
  end
  local takes_names = is_option[entry.signature.params[#entry.signature.params] or ""]
  for i, param in ipairs(entry.signature.params) do
    local kind = types.accepted(param)
    local is_spread = param.name == "..."
      or (param.type or ""):find "%.%.%.$" and not param.type:find "^fun"
    if is_option[param] and not kind:find "table" or options and is_spread then
      kind = kind .. "|" .. options
    elseif param.name == "options" and options and kind == "table" then
      kind = options
    end
    if not param.is_named and not (skips_input and i == 1) then
      list[#list + 1] = {
        name = is_spread and "..." or param.name,
        type = kind,
        is_optional = not is_spread and (param.is_optional or param.default ~= nil),
        is_nameable = is_option[param],
        words = words_of(param),
      }
    end
  end
  if takes_names and (list[#list] or {}).name ~= "..." then
    list[#list + 1] = { name = "options", type = options, is_optional = true, words = "" }
  end
  -- As in `randint(high, size)`, what follows an optional parameter may move up.
  for i = 2, #list do
    list[i].is_optional = list[i].name ~= "..." and (list[i].is_optional or list[i - 1].is_optional)
  end
  return list
end

---@param params table[]
---@param results string
---@return string
local function function_type(params, results)
  local texts = {}
  for i, param in ipairs(params) do
    texts[i] = ("%s%s: %s"):format(param.name, param.is_optional and "?" or "", param.type)
  end
  return ("fun(%s)%s"):format(table.concat(texts, ", "), results ~= "" and ": " .. results or "")
end

---@param signature reference.Signature
---@return string
local function result_types(signature)
  local texts = {}
  for i, result in ipairs(signature.results) do
    texts[i] = types.public(result.type) .. (result.is_many and ", ..." or "")
  end
  return table.concat(texts, ", ")
end

--- Adds the calls in which the last table names several required parameters.
---@param lines string[]
---@param entry reference.Entry
---@param params table[]
---@param self_type string? of a method
local function add_overloads(lines, entry, params, self_type)
  local given = { self_type and { name = "self", type = self_type } }
  for i, param in ipairs(params) do
    local following = params[i + 1]
    if not following or following.is_optional or following.name == "..." then break end
    given[#given + 1] = { name = "options", type = param.type }
    if param.is_nameable and not (#given == 1 and param.type:find "^wick.TensorLike") then
      lines[#lines + 1] = "---@overload " .. function_type(given, result_types(entry.signature))
    end
    given[#given] = param
  end
end

--- A function, or with a colon in its name a method.
---@param entry reference.Entry
---@param name string such as "nn.relu" or "Tensor:add_"
---@return string
function declarations.callable(entry, name)
  local is_method, names = name:find ":" ~= nil, {}
  local lines, params = description(entry), positional(entry, is_method and entry.kind ~= "method")
  for i, param in ipairs(params) do
    names[i] = param.name
    local mark = param.is_optional and "?" or ""
    lines[#lines + 1] = ("---@param %s%s %s%s"):format(param.name, mark, param.type, param.words)
  end
  for _, result in ipairs(entry.signature.results) do
    local label = result.is_many and "..." or result.name
    lines[#lines + 1] = "---@return " .. types.public(result.type) .. (label and " " .. label or "")
  end
  add_overloads(lines, entry, params, is_method and (entry.owner or "wick.Tensor") or nil)
  lines[#lines + 1] = ("function %s(%s) end"):format(name, table.concat(names, ", "))
  return table.concat(lines, "\n")
end

---@param name string of a class
---@return string? parent, boolean is_open whether its objects may have any other field
local function ancestry(name)
  local parent, is_open = nil, false
  for _, declaration in ipairs(sources.classes[name] or {}) do
    parent = parent or declaration.tags.class[1]:match ": *([%w_.]+)"
    for _, field in ipairs(declaration.tags.field or {}) do
      is_open = is_open or field:find "^%[any%]" ~= nil or field:find "^%[string%]" ~= nil
    end
  end
  return parent, is_open
end

--- What calling an object gives, if it can be called.
---@param name string of its class
---@return string?
local function call_results(name)
  local short, root = name:match "%w+$", name
  while ancestry(root) do
    root = ancestry(root)
  end
  if name:find "^wick.nn" and root == "wick.nn.Module" then
    return GIVES_ANYTHING:find("%f[%w]" .. short .. "%f[%W]") and "..." or "wick.Tensor, ..."
  end
  local is_called = ("Module Metric Program Compiled Tokenizer"):find(root:match "%w+$" .. "%f[%W]")
  return is_called and "..." or nil
end

--- The type of a class's objects, as a local variable that its methods can be added to.
---@param entry reference.Entry
---@param variable string
---@return string
function declarations.object(entry, variable)
  local lines, parent, is_open = description(entry), ancestry(entry.name)
  local results = call_results(entry.name)
  -- What can be called passes for a function, as in `pcall(program, x)`.
  parent = entry.name == "wick.Tensor" and types.PARENT_OF_TENSOR
    or parent and types.public(parent)
    or results and "table, function"
  lines[#lines + 1] = "---@class " .. entry.name .. (parent and ": " .. parent or "")
  for _, field in ipairs(entry.fields) do
    local mark = field.is_optional and "?" or ""
    lines[#lines + 1] = ("---@field %s%s %s%s"):format(
      field.name,
      mark,
      types.public(field.type),
      words_of(field)
    )
  end
  if entry.name == "wick.Tensor" then
    -- With `any`, a number may be assigned to an element.
    lines[#lines + 1] = "---@field [integer|table|wick.Tensor] wick.Tensor|any"
    for operator in OPERATORS:gmatch "%S+" do
      lines[#lines + 1] = ("---@operator %s(wick.TensorLike): wick.Tensor"):format(operator)
    end
    lines[#lines + 1] = "---@operator unm: wick.Tensor\n---@operator bnot: wick.Tensor"
    lines[#lines + 1] = "---@operator len: integer\n---@operator concat(any): string"
  elseif entry.name == "wick.metrics.Composite" then
    lines[#lines + 1] =
      "---@field compute fun(self): table<string, wick.Tensor> # the scores by name"
  elseif is_open then
    lines[#lines + 1] = "---@field [any] any"
  end
  if results then lines[#lines + 1] = "---@overload fun(...: any): " .. results end
  lines[#lines + 1] = ("local %s = {}"):format(variable)
  return table.concat(lines, "\n")
end

--- A class as a member of its module: called, it makes an object.
---@param entry reference.Entry
---@param name string such as "nn.Linear"
---@return string
function declarations.constructor(entry, name)
  if not entry.signature then return ("---@type %s\n%s = nil"):format(entry.name, name) end
  local lines, params = description(entry), positional(entry)
  lines[#lines + 1] = ("---@class %s.Class: table, function"):format(entry.name)
  if entry.value.extend then
    lines[#lines + 1] =
      "---@field extend fun(self, name: string): any # makes a class from this one"
  end
  lines[#lines + 1] = "---@field [string] any"
  lines[#lines + 1] = "---@overload " .. function_type(params, entry.name)
  add_overloads(lines, entry, params)
  lines[#lines + 1] = name .. " = {}"
  return table.concat(lines, "\n")
end

---@param entry reference.Entry
---@return string
function declarations.constant(entry)
  return ("--- %s\n%s = %q"):format(entry.text, entry.name, entry.value)
end

--- The start of a submodule's file, or of the file for `wick`.
---@param module {name: string, text: string}
---@param variable string
---@param fields string[] its submodules, as annotations
---@param call reference.Entry? what calling it does
---@return string
function declarations.module(module, variable, fields, call)
  local lines = comment(module.text)
  lines[#lines + 1] = "---@class " .. module.name
  table.move(fields, 1, #fields, #lines + 1, lines)
  if call then
    lines[#lines + 1] = "---@overload "
      .. function_type(positional(call), result_types(call.signature))
  end
  return ("---@meta %s\n\n%s\nlocal %s = {}"):format(
    module.name,
    table.concat(lines, "\n"),
    variable
  )
end

return declarations
