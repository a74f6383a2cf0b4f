--- Reads the `---` comments of Lua source.
local comments = {}

---@class reference.Comment
---@field text string
---@field tags table<string, string[]> what follows each `---@tag`
---@field name? string of the function below it
---@field is_variadic? boolean whether that takes `...`
---@field owner? string what stands before the dot or colon in that name
---@field variable? string what the line below a class assigns to
---@field path? string of its file, under lua/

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
        is_variadic = name and line:find "^[^)]*%.%.%.%)" ~= nil,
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
function comments.split_type(text)
  local masked = text
  for _, pair in ipairs { "%b()", "%b{}", "%b<>", "[:,] " } do
    masked = masked:gsub(pair, function(inner) return ("_"):rep(#inner) end)
  end
  local length = #masked:match "^%S*"
  return text:sub(1, length), text:sub(length + 2)
end

--- Splits a list at the commas that are outside all brackets.
---@param text string
---@return string[]
function comments.split_list(text)
  local masked, items = text, {}
  for _, pair in ipairs { "%b()", "%b{}", "%b<>" } do
    masked = masked:gsub(pair, function(inner) return ("_"):rep(#inner) end)
  end
  for first, after in masked:gmatch "()[^,%s][^,]*()" do
    items[#items + 1] = text:sub(first, after - 1)
  end
  return items
end

---@param annotation string such as "dim? integer the words"
---@return reference.Param
local function named(annotation)
  local name, optional, rest = annotation:match "^([%w_.]+)(%??) (.*)"
  local kind, words = comments.split_type(rest)
  if kind:find "%?$" and not kind:find "^fun" then
    kind, optional = kind:sub(1, -2), "?"
  end
  return { name = name, type = kind, is_optional = optional == "?", words = words }
end

--- The parameters of a function, without `self`.
---@param comment reference.Comment
---@return reference.Param[]
function comments.params(comment)
  local params = {}
  for _, annotation in ipairs(comment.tags.param or {}) do
    if not annotation:find "^self " then params[#params + 1] = named(annotation) end
  end
  if comment.is_variadic and (params[#params] or {}).name ~= "..." then
    params[#params + 1] = named "... any"
  end
  return params
end

---@param comment reference.Comment
---@return reference.Result[]
function comments.results(comment)
  local results = {}
  for _, result in ipairs(comment.tags["return"] or {}) do
    while result do
      local kind, words = comments.split_type(result)
      local name = words:match "^[%w_]+$" or words:match "^([%w_]+), "
      results[#results + 1] = { name = name, type = kind, is_many = words:find "^%.%.%." ~= nil }
      result = words:match "^[%w_]+, (.*)"
    end
  end
  return results
end

--- The public fields of a class.
---@param comment reference.Comment
---@return reference.Param[]
function comments.fields(comment)
  local fields = {}
  for _, field in ipairs(comment.tags.field or {}) do
    local name = field:match "^(%a[%w_]*)%?? "
    if name and name ~= "package" then fields[#fields + 1] = named(field) end
  end
  return fields
end

return comments
