--- Reads the `---` comments of Lua source, and writes them as entries of the reference.
local comments = {}

---@class reference.Comment
---@field text string
---@field tags table<string, string[]> what follows each `---@tag`
---@field name? string of the function below it
---@field owner? string what stands before the dot or colon in that name
---@field variable? string what the line below a class assigns to

--- The comments of a file, in order.
---@param path string
---@return reference.Comment[]
function comments.read(path)
  local found, lines, tags = {}, {}, {}
  for line in io.lines(path) do
    local tag, rest = line:match "^%-%-%-@(%a+) ?(.*)"
    if tag then
      tags[tag] = tags[tag] or {}
      table.insert(tags[tag], rest)
    elseif line:find "^%-%-%-" then
      lines[#lines + 1] = line:sub(5)
    elseif #lines > 0 or next(tags) then
      local owner, name = line:match "function ([%w_.]-)[.:]?([%w_]+)%("
      found[#found + 1] = {
        text = table.concat(lines, "\n"),
        tags = tags,
        owner = owner,
        name = name,
        variable = line:match "([%w_.]+) = ",
      }
      lines, tags = {}, {}
    end
  end
  return found
end

--- Splits an annotation into the type that starts it and the words after.
---@param text string
---@return string type, string words
local function split_type(text)
  local masked = text
  for _, pair in ipairs { "%b()", "%b{}", "%b<>", "[:,] " } do
    masked = masked:gsub(pair, function(inner) return ("_"):rep(#inner) end)
  end
  local length = #masked:match "^%S*"
  return (text:sub(1, length):gsub("wick%.[%l.]*(%u)", "%1")), text:sub(length + 2)
end

--- The call of a function, its results, its comment and what is said of its parameters.
---@param call string the name as a user types it
---@param comment reference.Comment
---@return string
function comments.describe_function(call, comment)
  local params, notes, results = {}, {}, {}
  for _, param in ipairs(comment.tags.param or {}) do
    local name, optional, rest = param:match "^([%w_.]+)(%??) (.*)"
    local kind, words = split_type(rest)
    if kind:find "%?$" then
      kind, optional = kind:sub(1, -2), "?"
    end
    params[#params + 1] = name == "..." and name or name .. optional .. ": " .. kind
    if words ~= "" then notes[#notes + 1] = ("- `%s`: %s"):format(name, words) end
  end
  for _, result in ipairs(comment.tags["return"] or {}) do
    while result do
      local kind, words = split_type(result)
      local name = words:match "^[%w_]+$" or words:match "^([%w_]+), "
      results[#results + 1] = name and name .. ": " .. kind or kind
      result = words:match "^[%w_]+, (.*)"
    end
  end
  local arrow = #results > 0 and " → `" .. table.concat(results, ", ") .. "`" or ""
  if arrow:find "^ → `fun%(" then arrow = " → an iterator" end
  local parts = { ("`%s(%s)`%s"):format(call, table.concat(params, ", "), arrow), comment.text }
  if #notes > 0 then parts[3] = table.concat(notes, "\n") end
  return table.concat(parts, "\n\n")
end

--- The public fields of a class, each as `{name, type, words}`.
---@param comment reference.Comment
---@return string[][]
function comments.fields(comment)
  local fields = {}
  for _, field in ipairs(comment.tags.field or {}) do
    local name, rest = field:match "^(%a[%w_]*)%?? (.*)"
    if name and name ~= "package" then fields[#fields + 1] = { name, split_type(rest) } end
  end
  return fields
end

return comments
