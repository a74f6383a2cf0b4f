--- Writes entries as Markdown. lua/wick/help/pages.lua reads this form back.
local markdown = {}

---@param kind string
---@return string it without the modules in the names of classes
local function short(kind) return (kind:gsub("wick%.[%l._]*(%u)", "%1")) end

---@param param reference.Param
---@return string
local function param_text(param)
  if param.name == "..." then return "..." end
  return param.name
    .. (param.is_optional and not param.default and "?" or "")
    .. (param.type and ": " .. short(param.type) or "")
    .. (param.default and " = " .. param.default or "")
end

---@param results reference.Result[]
---@return string
local function results_text(results)
  local texts = {}
  for i, result in ipairs(results) do
    texts[i] = result.is_input and "input"
      or (result.name and result.name .. ": " or "") .. short(result.type)
  end
  if #texts == 0 then return "" end
  local is_iterator = texts[1]:find "^fun%(" or texts[1] == "function" and #texts > 1
  return is_iterator and " → an iterator" or " → `" .. table.concat(texts, ", ") .. "`"
end

---@param entry reference.Entry
---@return string
local function call_text(entry)
  local by_position, by_name = {}, {}
  for _, param in ipairs(entry.signature.params) do
    table.insert(param.is_named and by_name or by_position, param_text(param))
  end
  if #by_name > 0 then table.insert(by_position, "{" .. table.concat(by_name, ", ") .. "}") end
  local results = entry.kind == "class" and "" or results_text(entry.signature.results)
  return ("`%s(%s)`%s"):format(entry.name, table.concat(by_position, ", "), results)
end

--- An entry's text, without the call that may start it: its signature says that.
---@param entry reference.Entry
---@return string
function markdown.summary(entry)
  local name = entry.name:match "[%w_]+$"
  local list, rest = entry.text:match("^`" .. name .. "[({]([^`]*)`(.*)")
  local is_whole = list and (entry.kind == "class" or list:find "=") and not rest:find "^ or "
  local has_names = entry.signature and #entry.signature.options > 0
  return is_whole and has_names and ("`%s`%s"):format(name, rest) or entry.text
end

---@param signature reference.Signature
---@return string
local function notes_text(signature)
  local notes = {}
  for _, param in ipairs(signature.params) do
    if (param.words or "") ~= "" then
      notes[#notes + 1] = ("- `%s`: %s"):format(param.name, param.words)
    end
  end
  if signature.note then notes[#notes + 1] = "- arguments: " .. signature.note end
  return table.concat(notes, "\n")
end

---@param fields reference.Param[]
---@return string
local function fields_text(fields)
  local rows = { "| field | type | meaning |", "| --- | --- | --- |" }
  for _, field in ipairs(fields) do
    local kind = short(field.type):gsub("|", "\\|") .. (field.is_optional and "?" or "")
    rows[#rows + 1] = ("| `%s` | `%s` | %s |"):format(field.name, kind, field.words)
  end
  return table.concat(rows, "\n")
end

--- What `wick.help` needs and a reader does not.
---@param entry reference.Entry
---@return string
local function hidden_text(entry)
  local facts, names = {}, {}
  for i, option in ipairs(entry.signature and entry.signature.options or {}) do
    names[i] = option.name
  end
  if entry.is_section then facts[1] = "class: " .. entry.name end
  if entry.file then facts[1] = "file: " .. entry.file end
  if #names > 0 then facts[#facts + 1] = "options: " .. table.concat(names, " ") end
  return #facts > 0 and "<!-- " .. table.concat(facts, "; ") .. " -->" or ""
end

---@param entry reference.Entry
---@param example string?
---@return string
local function entry_text(entry, example)
  local name, text = entry.name:match "[%w_]+$", markdown.summary(entry)
  local gap = entry.signature and entry.signature.is_op and " " or "\n\n"
  if entry.is_method then text = text .. gap .. ("Method: `x:%s`."):format(name) end
  if entry.has_in_place then text = text .. (" In place: `%s_`."):format(name) end
  local parts = {}
  for _, part in ipairs {
    entry.is_section and "" or ("### `%s`"):format(entry.name),
    entry.signature and call_text(entry) or "",
    text,
    entry.signature and notes_text(entry.signature) or "",
    entry.fields and #entry.fields > 0 and fields_text(entry.fields) or "",
    example and "```lua\n" .. example .. "\n```" or "",
    hidden_text(entry),
  } do
    if part ~= "" then parts[#parts + 1] = part end
  end
  return table.concat(parts, "\n\n")
end

--- The text of a page, and its part of the index.
---@param page reference.Page
---@param examples table<string, string> by the names of entries
---@return string text, string index
function markdown.page(page, examples)
  local parts = { "# " .. page.title, "Generated; the [index](README.md) explains the notation." }
  local index = { ("## [%s](%s.md)\n"):format(page.title, page.name) }
  for _, section in ipairs(page) do
    parts[#parts + 1] = "## " .. section.title
    parts[#parts + 1] = section.text
    local names = {}
    for _, entry in ipairs(section) do
      parts[#parts + 1] = entry_text(entry, examples[entry.name])
      if not entry.is_section and not entry.name:find "^%u" then
        names[#names + 1] = "`" .. entry.name:match "[%w_]+$" .. "`"
      end
    end
    index[#index + 1] = "- "
      .. section.title
      .. (#names > 0 and ": " or "")
      .. table.concat(names, " ")
  end
  return table.concat(parts, "\n\n"), table.concat(index, "\n")
end

--- A table of the submodules.
---@param modules {name: string, text: string, page: string}[]
---@return string
function markdown.modules(modules)
  local rows = {}
  table.sort(modules, function(a, b) return a.name < b.name end)
  for i, module in ipairs(modules) do
    local summary = module.text:gsub("\n", " "):gsub("%. .*", "."):gsub("%.$", "")
    summary = summary:gsub("^`[%w_.]+`: (%l)", string.upper)
    rows[i] = ("| [`%s`](%s.md) | %s |"):format(module.name, module.page, summary)
  end
  return "| submodule | has |\n| --- | --- |\n" .. table.concat(rows, "\n")
end

return markdown
