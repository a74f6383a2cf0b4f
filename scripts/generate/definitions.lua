-- Writes the definitions of the public interface for lua-language-server: a file for each module,
-- and one for the tensor type. The build runs it.
--   wick scripts/generate/definitions.lua FOLDER
package.path = (arg[0]:match "^(.*/)" or "./") .. "?.lua;" .. package.path
local catalog = require "reference.catalog"
local core = require "wick.core"
local declarations = require "definitions.declarations"
local types = require "definitions.types"
local wick = require "wick"

local folder = assert(arg[1], "usage: definitions.lua FOLDER")

local modules = { { name = "wick", text = "Tensors and neural networks for Lua." } }
table.move(catalog.modules, 1, #catalog.modules, 2, modules)

local entry_named = {}
for _, entry in ipairs(catalog.entries) do
  entry_named[entry.name] = entry
end

-- The parts of each file, by the name of its module.
local files = { ["wick.Tensor"] = { "---@meta _", "---@class " .. types.PARENT_OF_TENSOR } }
for _, alias in ipairs(types.ALIASES) do
  table.insert(
    files["wick.Tensor"],
    ("--- %s\n---@alias %s %s"):format(alias[3], alias[1], alias[2])
  )
end
for _, module in ipairs(modules) do
  local fields = {}
  for _, other in ipairs(modules) do
    local parent, key = other.name:match "^(.*)%.([%w_]+)$"
    if parent == module.name then
      fields[#fields + 1] = ("---@field %s %s"):format(key, other.name)
    end
  end
  if module.name == "wick" then
    fields[#fields + 1] = "---@field Generator wick.random.Generator.Class"
  end
  local call = module.name == "wick.plot" and entry_named["wick.plot.line"] or nil
  files[module.name] = { declarations.module(module, module.name:match "[%w_]+$", fields, call) }
end

---@param name string such as "wick.nn.Linear"
---@return string[] parts of its file, string name there
local function home_of(name)
  return files[name] or files[name:match "^(.*)%."], name:match "[%w_]+%.[%w_]+$"
end

---@param entry reference.Entry
local function add_function(entry)
  local parts, name = home_of(entry.name)
  local key, is_in_wick = name:match "[%w_]+$", name:find "^wick%." ~= nil
  local has_in_place = entry.has_in_place and (is_in_wick or wick.nn[key .. "_"])
  for _, suffix in ipairs { "", has_in_place and "_" or nil } do
    table.insert(parts, declarations.callable(entry, name .. suffix))
    if entry.is_method and is_in_wick then
      table.insert(files["wick.Tensor"], declarations.callable(entry, "Tensor:" .. key .. suffix))
    end
  end
end

-- A chunk may have only 200 local variables, so each class has a block.
local function add_class(entry)
  local parts, name = home_of(entry.name)
  local variable, is_tensor = entry.name:match "%w+$", entry.name == "wick.Tensor"
  if entry.value then table.insert(parts, declarations.constructor(entry, name)) end
  table.insert(parts, (is_tensor and "" or "do\n") .. declarations.object(entry, variable))
  for _, method in ipairs(catalog.entries) do
    if method.owner == entry.name then
      local key = method.name:match "[%w_]+$"
      local mark = method.text:find "with a dot%f[%A]" and "." or ":"
      table.insert(parts, declarations.callable(method, variable .. mark .. key))
    end
  end
  if not is_tensor then table.insert(parts, "end") end
end

for _, entry in ipairs(catalog.entries) do
  table.insert(home_of(entry.owner or entry.name), declarations.options(entry))
  if entry.kind == "function" then
    add_function(entry)
  elseif entry.kind == "class" then
    add_class(entry)
  elseif entry.kind == "constant" then
    table.insert(files.wick, declarations.constant(entry))
  end
end
for _, module in ipairs(modules) do
  table.insert(files[module.name], "return " .. module.name:match "[%w_]+$")
end

assert(os.execute(("mkdir -p '%s'"):format((folder:gsub("'", [['\'']])))))
for name, parts in pairs(files) do
  -- Replacing a file, as this does, also tells the build that the folder is new.
  core.write_file(
    "definitions",
    ("%s/%s.lua"):format(folder, name),
    { table.concat(parts, "\n\n"), "\n" }
  )
end
