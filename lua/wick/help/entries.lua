--- Finds the entry of the reference for a value or a name.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local pages = require "wick.help.pages"
local values = require "wick.help.values"
local wick = require "wick"

local entries = {}

local named = pages.named

---@param entry wick.help.Entry
---@param changes table
---@return wick.help.Entry
local function changed(entry, changes) return setmetatable(changes, { __index = entry }) end

--- The entry of a function, for its form in place, which has no `out`.
---@param name string
---@return wick.help.Entry?
local function in_place_form(name)
  local base = named[name:match "^(.*)_$" or ""]
  if not (base and base.text:find("In place: ", 1, true)) then return nil end
  local options = {}
  for _, option in ipairs(base.options) do
    if option ~= "out" and option ~= "inplace" then options[#options + 1] = option end
  end
  local signature = base.signature:gsub("%(", "_(", 1):gsub(", inplace: boolean = false", "")
  signature = signature:gsub(", {out%?: Tensor}", ""):gsub(", out%?: Tensor", "")
  return changed(base, { options = options, signature = signature })
end

---@param path string such as "wick.nn.Linear"
---@return any
local function value_at(path)
  local value = wick ---@type any
  for key in path:gmatch "%.([^.]*)" do
    value = type(value) == "table" and value[key] or nil
  end
  return value
end

---@param name string
---@return wick.help.Entry?
local function exactly(name) return named[name] or in_place_form(name) end

--- The entries whose names end with these parts.
---@param ending string
---@return wick.help.Entry[]
function entries.ending_with(ending)
  local found = {}
  for _, list in ipairs { pages.modules, pages.entries } do
    for _, entry in ipairs(list) do
      local tail = entry.name:sub(-#ending - 1)
      if tail == "." .. ending or tail == ":" .. ending then found[#found + 1] = entry end
    end
  end
  return found
end

--- A class and those that it extends, the nearest first.
---@param of wick.help.Entry
---@return wick.help.Entry[]
function entries.lineage(of)
  local lineage = values.lineage(value_at(of.name))
  return lineage[1] and lineage or { named[of.name] }
end

--- A method of a class, its own or inherited; or for a field, the class.
---@param of wick.help.Entry
---@param key string
---@return wick.help.Entry?
local function member_of(of, key)
  if of.name == "wick.Tensor" and core.methods[key] then
    return named["x:" .. key] or exactly("wick." .. key)
  end
  for _, ancestor in ipairs(entries.lineage(of)) do
    if ancestor.methods[key] then return ancestor.methods[key] end
    if ancestor.text:find("\n| `" .. key .. "` |", 1, true) then
      return changed(ancestor, { options = {} })
    end
  end
  return nil
end

--- The class whose methods call an object so, as in `program:save`.
---@param object string
---@return wick.help.Entry?
local function class_called(object)
  for _, entry in ipairs(pages.entries) do
    if entry.class and entry.name:match "^[^:]*" == object then return entry.class end
  end
  return nil
end

---@param name string
---@return wick.help.Entry?
local function by_name(name)
  local entry = exactly(name) or exactly("wick." .. name) or named["x:" .. name]
  if entry then return entry end
  local candidates = entries.ending_with(name)
  if #candidates == 1 then return candidates[1] end
  local owner, key = name:match "^(.+)[.:]([%w_]+)$"
  local of = owner and (class_called(owner) or by_name(owner))
  if of and of.kind == "class" then return member_of(of, key) end
  local alias = value_at((name:find "^wick%." and "" or "wick.") .. name)
  local is_named = type(alias) == "function" or type(alias) == "table"
  return is_named and exactly(values.name_of(alias) or "") or nil
end

local LONGEST_NAME = 200

--- The entry for a name, a function, a class or a submodule. For an object it is that of its class,
--- with the options of calling the object.
---@param subject any
---@return wick.help.Entry?
function entries.find(subject)
  if type(subject) == "string" then
    local name = #subject <= LONGEST_NAME and subject:match "^%s*([%w_.:]+)[%s()]*$"
    return name and by_name(name) or nil
  end
  local name = (type(subject) == "function" or type(subject) == "table") and values.name_of(subject)
  -- A method without an entry, such as a layer's `forward`, is described by its class.
  local owner = name and named[name:match "^(.*):" or ""]
  local entry = name and by_name(name) or owner and changed(owner, { options = {} })
  if entry then return entry end
  entry = values.class_of(subject)
  local is_called = arguments.is_callable(subject) and not class.is_class(subject)
  local forward = entry and is_called and member_of(entry, "forward")
  return entry and changed(entry, { options = forward and forward.options or {} })
end

return entries
