--- Finds the public name of a function, a class or a submodule, and the class of an object.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local pages = require "wick.help.pages"

local values = {}

--- A submodule if it is loaded; whoever has one of its values has loaded it.
---@param name string
---@return table?
local function loaded(name)
  local parent, key = name:match "^(.*)%.([%w_]+)$"
  local module = package.loaded[name] or parent and rawget(loaded(parent) or {}, key)
  return type(module) == "table" and module or nil
end

---@param members table
---@param value any
---@return string? the first of its public names there
local function key_in(members, value)
  local found
  for key, member in next, members do
    local is_public = type(key) == "string" and key:find "^%a"
    if is_public and rawequal(member, value) and (not found or key < found) then found = key end
  end
  return found
end

--- The file under lua/ that defines a function.
---@param fn any
---@return string?
local function file_of(fn)
  if type(fn) ~= "function" or not debug then return nil end
  return debug.getinfo(arguments.unguarded[fn] or fn, "S").source:match "wick/.*%.lua$"
end

--- The name of a method whose class no module offers, from the tables that its file's module holds
--- or closes over.
---@param method function
---@return string?
local function hidden_method_name(method)
  local file = file_of(method)
  if not file then return nil end
  local queue = { package.loaded[(file:gsub("/init%.lua$", ""):gsub("%.lua$", ""):gsub("/", "."))] }
  local seen = { [_G] = true, [package.loaded] = true }
  local function add(value)
    local is_near = type(value) == "table" or file_of(value) == file
    if is_near and not seen[value] then
      seen[value], queue[#queue + 1] = true, value
    end
  end
  for _, holder in ipairs(queue) do
    if type(holder) == "function" then
      for i = 1, debug.getinfo(holder, "u").nups do
        add((select(2, debug.getupvalue(holder, i))))
      end
    else
      local key = key_in(holder, method)
      for _, entry in ipairs(key and pages.entries or {}) do
        if entry.file == file and entry.class.methods[key] == entry then return entry.name end
      end
      for _, member in next, holder do
        add(member)
      end
      add(getmetatable(holder))
    end
  end
  return nil
end

--- A name by which a function, a class or a submodule can be reached.
---@param value function|table
---@return string?
function values.name_of(value)
  local modules = { pages.named.wick, (table.unpack or unpack)(pages.modules) }
  for _, module in ipairs(modules) do
    local members = loaded(module.name) or {}
    if rawequal(members, value) then return module.name end
    local key = key_in(members, value)
    -- `wick.Generator` has its entry under another name.
    local name = key and module.name .. "." .. key
    if name and (pages.named[name] or pages.named[name:gsub("_$", "")]) then return name end
  end
  if type(value) ~= "function" then return nil end
  local key = key_in(core.methods, value)
  if key then return "x:" .. key end
  for _, entry in ipairs(pages.entries) do
    local module, class_name = entry.name:match "^(.*)%.(%u%w*)$"
    local members = module and rawget(loaded(module) or {}, class_name)
    key = type(members) == "table" and key_in(members, value) or nil
    if key then return entry.name .. ":" .. key end
  end
  return hidden_method_name(value)
end

--- A class that `extend` made, and then those above it, as far as they have entries.
---@param of any
---@return wick.help.Entry[]
function values.lineage(of)
  local found = {}
  while class.is_class(of) do
    found[#found + 1] = pages.named[values.name_of(of) or ""]
    of = getmetatable(of).__index
  end
  return found
end

---@param object table|userdata
---@param key string
local function index(object, key) return object[key] end

--- The entry for the class of an object, or for the nearest class above it that has one.
---@param object any
---@return wick.help.Entry?
function values.class_of(object)
  if core.is_tensor(object) then return pages.named["wick.Tensor"] end
  local metatable = type(object) == "table" and getmetatable(object)
  if type(metatable) ~= "table" then return nil end
  local of = rawget(object, class.CLASS) or object
  local entry = values.lineage(of)[1] or pages.named[rawget(metatable, "__name") or ""]
  if entry and entry.kind == "class" then return entry end
  -- Any other is known by where its first method was defined.
  for _, candidate in ipairs(pages.entries) do
    local first = candidate[1]
    if first and first.file then
      local _, method = pcall(index, object, first.name:match "[%w_]+$")
      if file_of(method) == first.file then return candidate end
    end
  end
  return nil
end

return values
