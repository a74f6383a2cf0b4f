--- What Tab can add to code. It runs none of the user's functions.
local commands = require "wick.cli.prompt.commands"
local locals = require "wick.cli.prompt.locals"
local members = require "wick.cli.prompt.members"
local system = require "wick.cli.system"
local tokens = require "wick.cli.prompt.tokens"

--- Names, each with what follows it when it is the only one left, or with true.
---@alias wick.cli.Choices table<string, string|true>

local OPENS, CLOSES = tokens.set "( [ {", tokens.set ") ] }"

--- The bracket that is open at a token.
---@param list wick.cli.Token[]
---@param at integer
---@return integer 0 if there is none
local function open_bracket(list, at)
  local depth = 0
  for i = at, 1, -1 do
    depth = depth + (CLOSES[list[i].kind] and 1 or OPENS[list[i].kind] and -1 or 0)
    if depth < 0 then return i end
  end
  return 0
end

--- The options that are still free, where a key of a call's table starts after the token.
---@param list wick.cli.Token[]
---@param at integer
---@return wick.cli.Choices
local function options(list, at)
  local function kind(i) return (list[i] or {}).kind end
  local brace = (kind(at) == "{" or kind(at) == ",") and open_bracket(list, at) or 0
  if kind(brace) ~= "{" then return {} end
  local call = (kind(brace - 1) == "(" or kind(brace - 1) == ",") and open_bracket(list, brace - 1)
    or brace
  if kind(call - 1) ~= "name" then return {} end

  local entries, callee = require "wick.help.entries", members.value_at(list, call - 1)
  if callee == nil and kind(call - 2) == ":" then callee = "x:" .. list[call - 1].text end
  local entry, free = members.is_inert(callee) and entries.find(callee), {}
  for _, name in ipairs(entry and entry.options or {}) do
    free[name] = " = "
  end
  free.input, free.tensors = nil, nil -- these go by position
  for i = brace, at do
    if kind(i + 1) == "=" then free[list[i].text] = nil end
  end
  return free
end

--- Everything that a name alone may be.
---@param list wick.cli.Token[] the entry so far, whose names are not yet declared
---@param at integer
---@return wick.cli.Choices
local function names_in_scope(list, at)
  local names = members.names(_G)
  for _, more in ipairs { locals.declared, tokens.KEYWORDS } do
    for name in pairs(more) do
      names[name] = true
    end
  end
  for i = 1, at do
    local is_member = i > 1 and list[i - 1].kind:find "^[.:]$"
    if list[i].kind == "name" and not is_member then names[list[i].text] = true end
  end
  return names
end

---@param folder string "" or a path that ends in a slash
---@param word string
---@param quote string
---@return wick.cli.Choices
local function files(folder, word, quote)
  local choices = {}
  for _, name in ipairs(system.list(folder .. ".") or {}) do
    local can_be_typed = utf8.len(name) and not name:find("[%c\\" .. quote .. "]")
    if can_be_typed and name:sub(1, #word) == word and not name:find "^%.%.?$" then
      local is_folder = system.kind(folder .. name) == "folder"
      choices[is_folder and name .. "/" or name] = is_folder or quote
    end
  end
  return choices
end

---@param parent string "" or the start of a module's name, up to a dot
---@return wick.cli.Choices
local function modules(parent)
  local choices = {}
  for _, known in ipairs { package.preload, package.loaded } do
    for name in next, known do
      local is_inside = type(name) == "string" and name:sub(1, #parent) == parent
      local part = is_inside and not name:find "^wick%.cli" and name:match("^[^.]+", #parent + 1)
      if part then choices[part] = true end
    end
  end
  for root, suffix in (package.path .. ";" .. package.cpath):gmatch "([^;?]*)%?([^;]*)" do
    local folder = root .. parent:gsub("%.", "/")
    for _, name in ipairs(system.list(folder .. ".") or {}) do
      local stem = name:match "^[%w_-]+"
      local is_module = name == stem and system.kind(folder .. name) == "folder"
        or stem and name == stem .. suffix
      if is_module then choices[stem] = true end
    end
  end
  return choices
end

---@param list wick.cli.Token[] that end in an open string
---@return string word
---@return wick.cli.Choices
local function in_string(list)
  local quote, inside = list[#list].text:match "^([\"'])(.*)$"
  if not quote then return "", {} end
  local callee = list[#list - ((list[#list - 1] or {}).kind == "(" and 2 or 1)]
  local is_module = callee and callee.text == "require"
  local parent = inside:match(is_module and "^.*%." or "^.*/") or ""
  local word = inside:sub(#parent + 1)
  return word, is_module and modules(parent) or files(parent, word, quote)
end

---@param word string
---@param choices wick.cli.Choices
---@return string[] names sorted, and without private names unless the word starts one
local function matching(word, choices)
  local names = {}
  for name in pairs(choices) do
    local fits = name:sub(1, #word) == word and (word ~= "" or not name:find "^[_.]")
    if fits then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

---@param code string
---@return string word the part of a name that has been typed
---@return wick.cli.Choices
local function choices_for(code)
  local command = code:match "^%s*%%(%a*)$"
  if command then return command, commands.CHOICES end
  local list = tokens.split(code)
  local last = list[#list]
  if not last or last.kind == "comment" then return "", {} end
  if last.is_open then return in_string(list) end

  local word = last.last == #code and last.text:match "^[%a_][%w_]*$" or ""
  local at = word == "" and #list or #list - 1
  local joint = (list[at] or {}).kind
  if joint == "." or joint == ":" then
    return word, members.names(members.value_at(list, at - 1), joint == ":")
  end
  if word == "" and last.last == #code and last.kind:find "^[%l)%]}]" then return "", {} end
  local free = options(list, at)
  return word, #matching(word, free) > 0 and free or names_in_scope(list, at)
end

---@param code string up to the cursor
---@return string addition what all the choices go on with
---@return string[] names
return function(code)
  local word, choices = choices_for(code)
  local names = matching(word, choices)
  if #names == 0 then return "", names end
  local first, last, shared = names[1], names[#names], #word
  while shared < #first and first:byte(shared + 1) == last:byte(shared + 1) do
    shared = shared + 1
  end
  while first:find("^[\128-\191]", shared + 1) and shared > #word do
    shared = shared - 1
  end
  local ending = #names == 1 and choices[first] ~= true and choices[first] or ""
  return first:sub(#word + 1, shared) .. ending, names
end
