--- The reference at the prompt.
local arguments = require "wick.arguments"
local text = require "wick.display.text"

local MOST_MENTIONS, LONGEST_SEARCH = 30, 200

local USES = [[
wick.help(wick.sum)    -- a function, a method, a class or an object
wick.help "nn.Linear"  -- or its name, also "x:add_" or "program:save"
wick.help "nn"         -- the names in a submodule, or in "wick"
wick.help "gradient"   -- any other word: the entries that mention it]]

---@param layout wick.help.Layout
local function overview(layout)
  local pages = require "wick.help.pages"
  layout:heading("wick " .. require("wick.core").version)
  layout:markdown(pages.named.wick.text .. " Dims, indices and class labels count from 1.")
  layout:heading "Help"
  layout:code(USES)
  layout:heading "Submodules"
  for _, module in ipairs(pages.modules) do
    local name = layout.paint("cyan", module.name:sub(#"wick." + 1))
    layout:wrap(name .. ": " .. layout:inline(module.text), "  ", "    ")
  end
end

--- The names in a submodule, under the titles that they have in the reference.
---@param layout wick.help.Layout
---@param module string
local function list_members(layout, module)
  local pages, titles, names = require "wick.help.pages", {}, {}
  for _, list in ipairs { pages.entries, pages.modules } do
    for _, entry in ipairs(list) do
      local parent, name = entry.name:match "^(.*)%.([%w_]+)$"
      -- Classes such as Tensor are only the types of values.
      if parent == module and (entry.signature or entry.kind ~= "class" or module ~= "wick") then
        local title = entry.section or "Submodules"
        if title == name or title:find "^In " or title == "Functions" then
          title = entry.kind == "class" and "Classes" or "Functions"
        end
        if module == "wick" and title == "Functions" then
          title = entry.page:gsub("^%l", string.upper)
        end
        if not names[title] then
          titles[#titles + 1], names[title] = title, {}
        end
        table.insert(names[title], name)
      end
    end
  end
  for _, title in ipairs(titles) do
    layout:names(title, names[title])
  end
end

--- The methods of a class, and those that it inherits.
---@param layout wick.help.Layout
---@param class wick.help.Entry
local function list_methods(layout, class)
  local own = class.name == "wick.Tensor" and "Methods besides the ops" or "Methods"
  for _, ancestor in ipairs(require("wick.help.entries").lineage(class)) do
    local names = {}
    for i, method in ipairs(ancestor) do
      names[i] = method.name:match "[%w_]+$"
    end
    layout:names(ancestor.name == class.name and own or "Methods of " .. ancestor.name, names)
  end
end

---@param layout wick.help.Layout
---@param entry wick.help.Entry
local function describe(layout, entry)
  layout:signature(entry.signature or entry.name)
  layout:markdown(entry.text)
  if entry.kind == "module" then list_members(layout, entry.name) end
  if entry.kind == "class" then list_methods(layout, entry) end
  if entry.example then
    layout:heading "Example"
    layout:code(entry.example)
  end
end

---@param layout wick.help.Layout
---@param words string
local function suggest(layout, words)
  local search = require "wick.help.search"
  local is_ambiguous = #require("wick.help.entries").ending_with(words) > 1
  local verdict = is_ambiguous and 'Several entries are called "%s".' or 'No entry is called "%s".'
  layout:wrap(verdict:format(text.name(words, 60)), "")
  local nearest, is_listed, others = search.nearest(words), {}, {}
  for _, name in ipairs(nearest) do
    is_listed[name] = true
  end
  for _, name in ipairs(search.mentioning(words)) do
    if not is_listed[name] then others[#others + 1] = name end
  end
  if #others > MOST_MENTIONS + 1 then
    local more = ("and %d more"):format(#others - MOST_MENTIONS)
    others = { table.concat(others, ", ", 1, MOST_MENTIONS), more }
  end
  layout:names("Nearest names", nearest)
  layout:names("Mentioned in", others)
end

--- Prints the signature, the summary and an example of a function, a method or a class, given itself
--- or its name; for an object, those of its class; and for a submodule, its names. Any other word
--- gives the nearest names and the entries that mention it, and no argument an overview.
---@param ... any the subject
local function help(...)
  local subject, layout = ..., require("wick.help.layout").new()
  local entry = require("wick.help.entries").find(subject)
  if entry then
    describe(layout, entry)
  elseif select("#", ...) == 0 or subject == "" then
    overview(layout)
  elseif type(subject) == "string" then
    suggest(layout, subject:sub(1, LONGEST_SEARCH))
  else
    local advice = 'There is no entry for %s. To search, give a name in quotes: wick.help "conv".'
    layout:wrap(advice:format(arguments.describe(subject)), "")
  end
  layout:print()
end

return help
