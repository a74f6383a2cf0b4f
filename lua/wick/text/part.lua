--- An object in a JSON file, with checked access to its fields.
local sources = require "wick.io.source"

---@class wick.text.Part
---@field source wick.Source
---@field place string its path in the file, with a dot at the end; "" at the top
---@field fields table
---@field unsupported string[] shared by all parts of the file
local Part = {}
Part.__index = Part

local parts = {}

local LARGEST_COUNT = 2 ^ 31 - 1
local LARGEST_FILE = 100 * 1000 * 1000
local LONGEST_SEQUENCE = 32
local FOR_ZERO = "\239\183\144\239\183\175" -- two noncharacters

---@param value any
---@return boolean
function parts.is_count(value)
  return type(value) == "number" and value >= 0 and value <= LARGEST_COUNT and value % 1 == 0
end

---@type table<string, fun(value: any): boolean>
local KINDS = {
  ["a boolean"] = function(value) return type(value) == "boolean" end,
  ["a string"] = function(value) return type(value) == "string" end,
  ["one character"] = function(value)
    return type(value) == "string" and value:find "^[^\128-\191][\128-\191]*$" ~= nil
  end,
  ["a count"] = parts.is_count,
  ["a list"] = function(value) return type(value) == "table" and type(next(value)) ~= "string" end,
  ["an object"] = function(value) return type(value) == "table" and value[1] == nil end,
}

--- Puts the zero bytes back into a value's strings and keys.
---@param value any
---@return any
local function restore_zeros(value)
  if type(value) == "string" then return (value:gsub(FOR_ZERO, "\0")) end
  if type(value) ~= "table" then return value end
  local restored = {}
  for key, item in pairs(value) do
    restored[restore_zeros(key)] = restore_zeros(item)
  end
  return restored
end

--- The JSON parser refuses two things that real files have: a zero byte in a key, and the integer
--- 1e30 that stands for no limit.
---@param text string
---@return string text, boolean has_zeros
local function make_parsable(text)
  for _, key in ipairs { 'model_max_length"', 'max_len"' } do
    if text:find(key, 1, true) then
      text = text:gsub('("' .. key .. "%s*:%s*" .. ("%d"):rep(19) .. "%d*)([%s,}])", "%1.0%2")
    end
  end
  if not text:find("\\u0000", 1, true) or text:find(FOR_ZERO, 1, true) then return text, false end
  return text:gsub("\\\\", "\\u005c"):gsub("\\u0000", FOR_ZERO), true
end

---@param source wick.Source
---@return string
local function whole_text(source)
  if source:size() > LARGEST_FILE then
    source:fail("it takes %d bytes; the limit is %d", source:size(), LARGEST_FILE)
  end
  return source:read(0, source:size())
end

--- Calls `fn` with the object that a JSON file, or its bytes, are as a whole.
---@param path string?
---@param bytes string?
---@param fn fun(top: wick.text.Part): ...
---@return any ...
function parts.read(path, bytes, fn)
  local text, has_zeros = make_parsable(sources.read("Tokenizer", path, bytes, whole_text))
  return sources.read("Tokenizer", path, text, function(source)
    local fields = source:json()
    if not KINDS["an object"](fields) then source:fail "its JSON is not an object" end
    if has_zeros then fields = restore_zeros(fields) end
    return fn(
      setmetatable({ source = source, place = "", fields = fields, unsupported = {} }, Part)
    )
  end)
end

---@param key string|integer
---@return string
function Part:place_of(key)
  if type(key) == "number" then return ("%s[%d]"):format(self.place:sub(1, -2), key) end
  return self.place .. sources.shown(key)
end

--- A field of a kind, such as "a string". Without a default it must be there.
---@param key string|integer
---@param kind string
---@param default any
---@return any
function Part:get(key, kind, default)
  local value = self.fields[key]
  if value == nil and default ~= nil then return default end
  if value == nil then self.source:fail("%s is missing", self:place_of(key)) end
  if not KINDS[kind](value) then self.source:fail("%s must be %s", self:place_of(key), kind) end
  return kind == "a count" and math.floor(value) or value
end

--- A string that is one of the choices.
---@param key string
---@param choices string with spaces between
---@param default string?
---@return string
function Part:choice(key, choices, default)
  local value = self:get(key, "a string", default)
  for choice in choices:gmatch "%S+" do
    if value == choice then return value end
  end
  self.source:fail("%s must be one of %s", self:place_of(key), (choices:gsub(" ", ", ")))
  return value
end

--- An object, or with "a list" a list, whose items have numbers for keys.
---@param key string|integer
---@param kind string?
---@return wick.text.Part
function Part:part(key, kind)
  return setmetatable({
    source = self.source,
    place = self:place_of(key) .. ".",
    fields = self:get(key, kind or "an object"),
    unsupported = self.unsupported,
  }, Part)
end

--- The objects in a list.
---@param key string
---@return wick.text.Part[]
function Part:items(key)
  local list, items = self:part(key, "a list"), {}
  for i in ipairs(list.fields) do
    items[i] = list:part(i)
  end
  return items
end

--- Notes something for the one error that names all that is not supported.
---@param what string
function Part:lacks(what) table.insert(self.unsupported, sources.shown(what)) end

--- Calls the reader for each component under `key`, in order, through any sequences.
---@param key string
---@param list_key string under which a sequence has its components
---@param readers table<string, fun(part: wick.text.Part, into: any)> by type
---@param into any
function Part:read_components(key, list_key, readers, into)
  local count = 0
  local function read(part)
    local kind = part:get("type", "a string")
    count = count + 1
    if count > LONGEST_SEQUENCE then
      self.source:fail("%s has more than the limit of %d parts", key, LONGEST_SEQUENCE)
    elseif kind == "Sequence" then
      for _, item in ipairs(part:items(list_key)) do
        read(item)
      end
    elseif readers[kind] then
      readers[kind](part, into)
    else
      self:lacks(("the %s %s"):format(key, kind))
    end
  end
  if self.fields[key] ~= nil then read(self:part(key)) end
end

return parts
