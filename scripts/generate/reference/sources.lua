--- Finds the comment of a function or a class in the library's source.
local arguments = require "wick.arguments"
local comments = require "reference.comments"

local sources = {}

local STUBS = "meta/tensor.lua"

--- The top of the repository, with its last slash.
sources.root = debug.getinfo(1, "S").source:match "^@(.*/)" .. "../../../"

local files = setmetatable({}, {
  __index = function(known, path)
    known[path] = comments.read(sources.root .. "lua/" .. path)
    return known[path]
  end,
})

--- Every class by its annotated name, as the comments that declare it.
---@type table<string, reference.Comment[]>
sources.classes = {}

--- The type that each alias stands for.
---@type table<string, string>
sources.aliases = {}

local quoted_root = sources.root:gsub("'", [['\'']])
local listing = assert(
  io.popen(("cd '%slua' && find meta wick -name '*.lua' | LC_ALL=C sort"):format(quoted_root))
)
for path in listing:lines() do
  for _, comment in ipairs(files[path]) do
    local name = comment.tags.class and comment.tags.class[1]:match "^[%w_.]+"
    if name then
      comment.path, sources.classes[name] = path, sources.classes[name] or {}
      table.insert(sources.classes[name], comment)
    end
    for _, alias in ipairs(comment.tags.alias or {}) do
      local alias_name, rest = alias:match "^(%S+) ?(.*)"
      sources.aliases[alias_name] = comments.split_type(rest)
    end
  end
end
listing:close()

---@param fn function
---@return string the file under lua/ that has its comment
function sources.file_of(fn)
  local info = debug.getinfo(arguments.unguarded[fn] or fn, "S")
  return info.what == "C" and STUBS or assert(info.source:match "wick/.*%.lua$", info.source)
end

--- The comment of a public function.
---@param call string its name as a user types it
---@param fn function
---@return reference.Comment?
function sources.comment_of(call, fn)
  local name, path = call:match "[%w_]+$", sources.file_of(fn)
  local is_whole_file = path:gsub("/init.lua$", ".lua"):match "([%w_]+)%.lua$" == name
  for _, comment in ipairs(files[path]) do
    local is_public = comment.owner ~= "" or is_whole_file
    if comment.name == name and is_public and comment.text ~= "" then return comment end
  end
  return nil
end

--- The comment at the top of a submodule.
---@param module string such as "wick.nn"
---@return string
function sources.summary_of(module)
  local path = module:gsub("%.", "/")
  local file = io.open(("%slua/%s.lua"):format(sources.root, path))
  if file then file:close() end
  return files[path .. (file and ".lua" or "/init.lua")][1].text
end

--- The comments of the methods in the files that declare a class, with the file of each.
---@param class string
---@return reference.Comment[]
function sources.methods_of(class)
  local methods = {}
  for _, declaration in ipairs(sources.classes[class] or {}) do
    for _, comment in ipairs(files[declaration.path]) do
      if comment.name and comment.owner == declaration.variable and comment.text ~= "" then
        comment.path, methods[#methods + 1] = declaration.path, comment
      end
    end
  end
  return methods
end

--- The text and the public fields of a class, from all its declarations.
---@param class string
---@return string text, reference.Param[] fields
function sources.class(class)
  local text, fields = "", {}
  for _, comment in ipairs(sources.classes[class] or {}) do
    text = text .. comment.text
    for _, field in ipairs(comments.fields(comment)) do
      fields[#fields + 1] = field
    end
  end
  return text, fields
end

return sources
