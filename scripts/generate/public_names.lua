-- Adds what is new to the list of public names. With --check it only says what is new. Either way a
-- name that has gone away is an error, since programs and saved files depend on it.
--   scripts/run scripts/generate/public_names.lua [--check] [FILE]
local here = arg[0]:match "^(.*/)" or "./"
package.path = here .. "?.lua;" .. package.path
local catalog = require "reference.catalog"
local core = require "wick.core"
local system = require "wick.cli.system"
local wick = require "wick"

local HEADING = [[
# What programs and saved files may rely on. A line has a kind, a name, and the flags, options or
# parameters that belong to it. scripts/generate/public_names.lua adds to it; nothing may leave it.
]]

local is_check = arg[1] == "--check"
local path = arg[is_check and 2 or 1] or here .. "../../tests/public_names.txt"
local command = system.resolve "/proc/self/exe"

--- Sets of words, by the kind and name that they follow.
---@alias Names table<string, table<string, true>>

---@param names Names
---@param key string
---@param words string?
local function add(names, key, words)
  names[key] = names[key] or {}
  for word in (words or ""):gmatch "%S+" do
    names[key][word] = true
  end
end

---@param set table<string, any>
---@return string[]
local function sorted(set)
  local keys = {}
  for key in pairs(set) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---@param format string a line of shell, with %s for a path
---@param file string
---@return string
local function output(format, file)
  local line = format:format("'" .. file:gsub("'", [['\'']]) .. "'")
  local pipe = assert(io.popen(line))
  local text = pipe:read "a"
  assert(pipe:close(), line .. " failed")
  return text
end

---@param params reference.Param[]?
---@return string
local function words_of(params)
  local words = {}
  for i, param in ipairs(params or {}) do
    words[i] = param.name:match "^[%w_]*"
  end
  return table.concat(words, " ")
end

---@param names Names
local function add_lua(names)
  for _, module in ipairs(catalog.modules) do
    add(names, "module " .. module.name)
  end
  for _, entry in ipairs(catalog.entries) do
    local key = entry.name:match "[%w_]+$"
    local name = entry.owner and entry.owner .. ":" .. key or entry.name
    add(names, entry.kind .. " " .. name, words_of(entry.signature and entry.signature.options))
    if entry.has_in_place and (name == "wick." .. key or wick.nn[key .. "_"]) then
      add(names, entry.kind .. " " .. name .. "_")
    end
    for _, field in ipairs(entry.fields or {}) do
      add(names, ("field %s.%s"):format(name, field.name))
    end
  end
  for key in pairs(core.methods) do
    if key:find "^%a" then add(names, "method wick.Tensor:" .. key) end
  end
end

--- Saved programs name these, the internal ones too.
---@param names Names
local function add_ops(names)
  for _, op in ipairs(core.list_ops()) do
    add(names, "op " .. op.name)
    for param in op.signature:match("^%((.-)%) %->"):gmatch "[^, ][^,]*" do
      add(names, "op " .. op.name, param:match "^%S+ ([%w_]+)")
    end
  end
end

---@param names Names
local function add_flags(names)
  local helps = { wick = output("%s --help", command) }
  for subcommand in helps.wick:gmatch "\n +wick (%l+)" do
    helps[subcommand] = output("%s " .. subcommand .. " --help", command)
  end
  for name, help in pairs(helps) do
    for flag, other in help:gmatch "\n  (%-[%w-]*),? (%-?[%w-]*)" do
      add(names, "command " .. name, other:find "^%-" and flag .. " " .. other or flag)
    end
  end
end

---@param names Names
local function add_symbols(names)
  for _, library in ipairs { "libwick.so", "wick.so" } do
    local listing = output("nm -D --defined-only %s", command:match "^.*/" .. library)
    for symbol in listing:gmatch "(%S+)\n" do
      -- Every Lua file has an opener, whether or not it is public.
      if not symbol:find "^luaopen_wick_" then add(names, library .. " " .. symbol) end
    end
  end
end

---@param names Names
---@param others Names
---@return string[] those that `others` lacks
local function difference(names, others)
  local lacking = {}
  for _, key in ipairs(sorted(names)) do
    if not others[key] then lacking[#lacking + 1] = key end
    for _, word in ipairs(others[key] and sorted(names[key]) or {}) do
      if not others[key][word] then lacking[#lacking + 1] = key .. " " .. word end
    end
  end
  return lacking
end

local present, listed = {}, {}
add_lua(present)
add_ops(present)
add_flags(present)
add_symbols(present)
for line in io.lines(path) do
  if line:find "^%a" then add(listed, line:match "^(%S+ %S+)(.*)") end
end

local gone, new = difference(listed, present), difference(present, listed)
if #gone > 0 then error("these public names have gone away: " .. table.concat(gone, ", "), 0) end
if is_check and #new > 0 then
  local cure = "run scripts/run scripts/generate/public_names.lua to list these new names: "
  error(cure .. table.concat(new, ", "), 0)
elseif #new > 0 then
  local lines = { HEADING }
  for _, key in ipairs(sorted(present)) do
    lines[#lines + 1] = table.concat({ key, table.unpack(sorted(present[key])) }, " ") .. "\n"
  end
  core.write_file("public_names", path, lines)
end
