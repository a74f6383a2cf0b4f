--- Every public name, as an entry on a page. It walks what the library offers, and notes each name
--- without a description as a problem.
local contents = require "reference.contents"
local core = require "wick.core"
local in_place = require "wick.nn.in_place"
local ops = require "reference.ops"
local signatures = require "reference.signatures"
local sources = require "reference.sources"
local wick = require "wick"

---@class reference.Entry
---@field name string as a user types it: "wick.nn.Linear", "x:size"
---@field kind "function"|"method"|"class"|"constant"
---@field text string
---@field page string
---@field value? any unless it belongs to a class that no module offers
---@field signature? reference.Signature
---@field fields? reference.Param[] of a class
---@field owner? string the class of a method
---@field file? string under lua/, that defines a method
---@field is_method? boolean a function that is also `x:name`
---@field has_in_place? boolean there is also `name_`
---@field is_section? boolean a class whose section has its methods
---@field object? string what those call an object of it

---@class reference.Section
---@field title string
---@field text? string
---@field [integer] reference.Entry

---@class reference.Page
---@field name string
---@field title string
---@field [integer] reference.Section

local catalog = {
  pages = {}, ---@type reference.Page[]
  entries = {}, ---@type reference.Entry[]
  problems = {}, ---@type string[]
  modules = {}, ---@type {name: string, text: string, page: string}[]
}

local page_named, home_of_family, has_section = {}, {}, {}
for i, page in ipairs(contents.PAGES) do
  catalog.pages[i] = { name = page[1], title = page[2] }
  page_named[page[1]] = catalog.pages[i]
  for family, title in pairs(page) do
    if type(family) == "string" then home_of_family[family] = { page[1], title } end
  end
end
for _, part in ipairs(contents.PARTS) do
  if part.class then has_section[part.class] = true end
end

---@param format string
---@param ... string
local function complain(format, ...) table.insert(catalog.problems, format:format(...)) end

---@param page_name string
---@param title string
---@return reference.Section
local function section_of(page_name, title)
  local page = page_named[page_name]
  for _, section in ipairs(page) do
    if section.title == title then return section end
  end
  page[#page + 1] = { title = title }
  return page[#page]
end

---@param page string
---@param title string of the section
---@param entry reference.Entry
local function add(page, title, entry)
  entry.page = page
  table.insert(section_of(page, title), entry)
  table.insert(catalog.entries, entry)
end

---@param t table
---@return string[]
local function public_names(t)
  local names = {}
  for name in pairs(t) do
    if type(name) == "string" and name:find "^%a" then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

---@param name string such as "wick.nn.Module"
---@return any
local function resolve(name)
  local value = wick
  for key in name:gmatch "%.([%w_]+)" do
    value = type(value) == "table" and value[key] or nil
  end
  return value
end

---@param name string
---@param fn function
---@return reference.Entry
local function function_entry(name, fn)
  local is_of_tensor, op = name:find "^x:" ~= nil, ops.of[in_place.ops[fn] or fn]
  local entry = { name = name, kind = "function", value = fn }
  entry.is_method = not is_of_tensor and core.methods[name:match "[%w_]+$"] == fn
  if is_of_tensor then
    entry.kind, entry.owner = "method", "wick.Tensor"
  end
  if op then
    entry.text, entry.has_in_place = op.doc, op.in_place
    entry.signature = ops.signature(op, in_place.ops[fn] ~= nil)
  else
    local comment = sources.comment_of(name, fn)
    if not comment then
      complain("%s has no --- comment in lua/%s", name, sources.file_of(fn))
      comment = { text = "", tags = { param = { "... any" } } }
    end
    entry.text = comment.text
    entry.signature = signatures.of_function(comment, fn, is_of_tensor and wick.ones(1) or nil)
  end
  return entry
end

--- Adds a class, and then its methods.
---@param page string
---@param title string of the section
---@param name string
---@param object string? what to call an object, if the class has the section to itself
local function add_class(page, title, name, object)
  local text, fields = sources.class(name)
  if text == "" then complain("%s has no --- comment above a ---@class", name) end
  for _, field in ipairs(fields) do
    if field.words == "" then
      complain("the field %s of %s has no description", field.name, name)
    end
  end
  local class, methods, init = resolve(name), sources.methods_of(name), nil
  for _, comment in ipairs(methods) do
    if comment.name == "init" then init = comment end
  end
  add(page, title, {
    name = name,
    kind = "class",
    text = text,
    value = class,
    fields = fields,
    signature = signatures.of_class(name, class, text, init),
    is_section = object ~= nil,
    object = object,
  })
  local sample = contents.sample_of(name, class)
  for _, comment in ipairs(methods) do
    local fn = sample and sample[comment.name]
    -- The constructor's signature says all that a built-in class's `init` could.
    if object or comment ~= init then
      add(page, title, {
        name = (object or name:match "%w+$") .. ":" .. comment.name,
        kind = "method",
        text = comment.text,
        owner = name,
        file = comment.path,
        signature = signatures.of_function(comment, fn, sample),
      })
    end
  end
end

--- The functions and classes of a submodule, but for those that have sections of their own.
---@param part table an item of `contents.PARTS`
local function add_module(part)
  local page, members = part[1], resolve(part.module)
  local summary = sources.summary_of(part.file or part.module)
  table.insert(catalog.modules, { name = part.module, text = summary, page = page })
  for _, key in ipairs(public_names(members)) do
    local name, value = part.module .. "." .. key, members[key]
    if type(value) == "function" and not ops.in_place_forms[value] then
      add(page, part.functions or "Functions", function_entry(name, value))
    elseif type(value) == "table" and key:find "^%u" and not has_section[name] then
      add_class(page, part.classes or "Classes", name)
    end
  end
end

local function load_all_of_wick()
  -- What loads at first use is named in the tables that `__index` consults.
  local load_field = getmetatable(wick).__index
  for i = 1, debug.getinfo(load_field, "u").nups do
    local _, names = debug.getupvalue(load_field, i)
    for name in pairs(names ~= _G and names ~= wick and names or {}) do
      assert(wick[name])
    end
  end
end

---@param key string
---@param fn function
---@return string page, string title
local function home_of(key, fn)
  local op = ops.named[key]
  local home = op and home_of_family[op.family]
    or home_of_family[contents.FAMILY_OF_NAME[key]]
    or home_of_family[contents.FAMILY_OF_FILE[sources.file_of(fn):match "^wick/(%a+)"]]
  if not home then complain("no page has the family of wick.%s", key) end
  return table.unpack(home or home_of_family.settings)
end

local function add_members_of_wick()
  for _, key in ipairs(public_names(wick)) do
    local value = wick[key]
    if type(value) == "function" and not ops.in_place_forms[value] then
      local page, title = home_of(key, value)
      add(page, title, function_entry("wick." .. key, value))
    end
  end
  for _, key in ipairs(public_names(wick)) do
    local entry = { name = "wick." .. key, kind = "constant", value = wick[key] }
    if key == "version" then
      entry.text = "The version, as a string."
      add("wick", "Settings", entry)
    elseif type(entry.value) == "string" then
      entry.text = ('The string `"%s"`.'):format(entry.value)
      add("tensor", "Dtypes", entry)
    end
  end
end

load_all_of_wick()
do
  local text, fields = sources.class "wick.Tensor"
  local tensor = { name = "wick.Tensor", kind = "class", text = text, fields = fields }
  tensor.is_section, tensor.object = true, "x"
  add("tensor", "Fields and operators", tensor)
end
add_members_of_wick()
for _, key in ipairs(public_names(core.methods)) do
  local method = core.methods[key]
  if method ~= wick[key] then add("tensor", "Methods", function_entry("x:" .. key, method)) end
end
for _, part in ipairs(contents.PARTS) do
  if part.class then
    add_class(part[1], part.class:match "%w+$", part.class, part.object)
  elseif part.module then
    add_module(part)
  else
    section_of(part[1], part.title).text = part.text
  end
end

return catalog
