--- The entries of the reference, whose pages the build packs into `wick.help.packed`.
--- scripts/generate/reference/markdown.lua writes the form that is read here.
local core = require "wick.core"
local packed = require "wick.help.packed"

---@class wick.help.Entry
---@field name string such as "wick.nn.Linear", "x:size" or "wick.linalg"
---@field kind "function"|"method"|"class"|"constant"|"module"
---@field options string[] the names that the last table of a call may have
---@field text string in Markdown
---@field page string of the reference
---@field section? string of that page
---@field signature? string
---@field example? string
---@field class? wick.help.Entry of a method
---@field file? string that defines a method
---@field methods? table<string, wick.help.Entry> of a class
---@field [integer] wick.help.Entry the same in order

local pages = {
  entries = {}, ---@type wick.help.Entry[]
  modules = {}, ---@type wick.help.Entry[]
  named = {}, ---@type table<string, wick.help.Entry>
}

---@return string
local function unpack_pages()
  local source = core.open_source("help", "the reference", packed.bytes)
  local bytes = assert(core.inflate(source, 0, #packed.bytes, packed.size))
  local text = bytes:tobytes()
  bytes:free()
  source:close()
  return text
end

---@param name string
---@param body string
---@return wick.help.Entry
local function read_entry(name, body)
  local facts = body:match "<!%-%- (.-) %-%->" or ""
  local entry = { name = name, options = {}, file = facts:match "file: ([^;]+)" }
  for option in (facts:match "options: (.*)" or ""):gmatch "%S+" do
    entry.options[#entry.options + 1] = option
  end
  entry.example = body:match "\n```lua\n(.-)\n```"
  local text =
    body:sub(1, (body:find("\n```lua\n", 1, true) or body:find("<!--", 1, true) or 0) - 1)
  if text:sub(1, #name + 2) == "`" .. name .. "(" then
    entry.signature, text = text:match "^([^\n]*)\n*(.*)"
    entry.signature = entry.signature:gsub("`", "")
  end
  entry.text = text
  entry.kind = name:find ":" and "method"
    or name:find "%.%u%w*$" and "class"
    or entry.signature and "function"
    or "constant"
  return entry
end

---@param page string
---@param text string
local function read_page(page, text)
  local section, class
  for marks, title, body in (text:gsub("\n#", "\1#")):gmatch "\1(#+) ([^\n]*)\n*([^\1]*)" do
    local name = marks == "###" and title:match "`(.*)`" or body:match "<!%-%- class: ([%w_.]+)"
    if marks == "##" then section = title end
    if name then
      local entry = read_entry(name, body)
      entry.page, entry.section = page, section
      if entry.kind == "class" then
        class, entry.methods = entry, {}
      elseif entry.kind == "method" then
        entry.class = name:find "^x:" and pages.named["wick.Tensor"] or class
        entry.class.methods[name:match "[%w_]+$"], entry.class[#entry.class + 1] = entry, entry
      end
      pages.entries[#pages.entries + 1], pages.named[name] = entry, entry
    end
  end
end

---@param index string
local function read_modules(index)
  for name, page, text in index:gmatch "\n| %[`([%w_.]+)`%]%((%w+)%.md%) | (.-) |" do
    local module = { name = name, kind = "module", options = {}, text = text .. ".", page = page }
    pages.modules[#pages.modules + 1], pages.named[name] = module, module
  end
end

for page, text in core.untraced(unpack_pages):gmatch "\f(%w+)\n([^\f]*)" do
  if page == "README" then
    read_modules(text)
  else
    read_page(page, text)
  end
end
pages.named.wick = {
  name = "wick",
  kind = "module",
  options = {},
  text = "Tensors and neural networks for Lua.",
  page = "README",
}

return pages
