--- The tokenizer as users see it.
local arguments = require "wick.arguments"
local core = require "wick.core"
local encoding = require "wick.text.encoding"
local new_stream = require "wick.text.stream"
local parts = require "wick.text.part"
local paths = require "wick.io.path"
local reading = require "wick.text.reading"
local settings = require "wick.text.settings"

local tokenizer = {}

local FILE = "tokenizer.json"

--- Turns text into a model's token ids, which count from 0, and back.
--- `tok(text, text_pair, {padding, truncation, max_length, add_special_tokens, padding_side, pad_to_multiple_of})`
--- takes a string or a list of them, and gives `input_ids`, `attention_mask` and `token_type_ids` as
--- int64 tensors of shape [batch, length]. Each `_token` field can be set, and has a `_token_id` to read.
---@class wick.Tokenizer
---@field bos_token string? begins a text
---@field eos_token string? ends a text
---@field unk_token string? stands for what the vocabulary lacks
---@field pad_token string? fills the short rows of a batch
---@field cls_token string? begins a classifier's input
---@field sep_token string? separates the texts of a pair
---@field mask_token string? hides a token
---@field model_max_length integer? the default of `max_length`
---@field padding_side string `"right"` or `"left"`
---@field truncation_side string `"right"` or `"left"`
---@field package rules wick.text.Rules
---@field [string] any
local Tokenizer = {}

local metatable = {}

local ENCODE = {
  "text",
  "text_pair",
  "*",
  "add_special_tokens",
  "truncation",
  "max_length",
  required = 1,
  defaults = { add_special_tokens = true },
}
local CALL = {
  "text",
  "text_pair",
  "*",
  "add_special_tokens",
  "truncation",
  "max_length",
  "padding",
  "padding_side",
  "pad_to_multiple_of",
  required = 1,
  defaults = ENCODE.defaults,
  lists = { text = true },
}
local KEEPS_SPECIAL = { skip_special_tokens = false }
local DECODE = {
  "token_ids",
  "skip_special_tokens",
  required = 1,
  defaults = KEEPS_SPECIAL,
  lists = { token_ids = true },
}

---@param name string
---@param id any
---@return integer
local function check_id(name, id)
  if core.is_tensor(id) and id:numel() == 1 then id = id:item() end
  if not parts.is_count(id) then
    arguments.expect(false, name, "an id", "a whole number from 0", id)
  end
  return id
end

--- A function from an id to the token to decode, if there is one.
---@param name string
---@param rules wick.text.Rules
---@param skips any
---@return fun(name: string, id: any): string?
local function token_finder(name, rules, skips)
  arguments.expect(type(skips) == "boolean", name, "skip_special_tokens", "a boolean", skips)
  return function(caller, id)
    id = check_id(caller, id)
    local added = rules.added[id]
    if not added then return core.token_text(rules.model, id) end
    return not (skips and added.special) and added.sought or nil
  end
end

---@param name string
---@param rules wick.text.Rules
---@param ids any
---@param token_of fun(name: string, id: any): string?
---@return string
local function decode(name, rules, ids, token_of)
  if core.is_tensor(ids) and (ids.ndim < 2 or (ids.ndim == 2 and #ids == 1)) then
    ids = ids:reshape(ids:numel()):totable()
  elseif type(ids) == "number" then
    ids = { ids }
  end
  local is_list = arguments.is_plain(ids) and not arguments.is_options(ids)
  arguments.expect(is_list, name, "the ids", "a list or a tensor of one row", ids)
  local tokens = {}
  for i = 1, #ids do
    tokens[#tokens + 1] = token_of(name, ids[i])
  end
  return rules.decode(tokens, name)
end

--- The ids of a text or a pair, with the model's special tokens around them.
---@param ... any `text, text_pair, {add_special_tokens = true, truncation, max_length}`
---@return integer[]
function Tokenizer:encode(...)
  local options = arguments.parse("encode", ENCODE, ...)
  encoding.settle("encode", self, options)
  return (encoding.row("encode", self.rules, options.text, options.text_pair, options, ""))
end

--- The tokens of a text, with no special ones added.
---@param text string
---@return string[]
function Tokenizer:tokenize(text)
  local tokens = {}
  for i, id in ipairs(encoding.bare("tokenize", self.rules, "text", text)) do
    tokens[i] = self:id_to_token(id)
  end
  return tokens
end

--- The text of a list of ids, or of a tensor with one row. Ids past the vocabulary add nothing.
---@param ... any `token_ids, skip_special_tokens = false`
---@return string
function Tokenizer:decode(...)
  local options = arguments.parse("decode", DECODE, ...)
  local token_of = token_finder("decode", self.rules, options.skip_special_tokens)
  return decode("decode", self.rules, options.token_ids, token_of)
end

--- The text of each list in a list, or of each row of a tensor.
---@param ... any `token_ids, skip_special_tokens = false`
---@return string[]
function Tokenizer:batch_decode(...)
  local options = arguments.parse("batch_decode", DECODE, ...)
  local token_of = token_finder("batch_decode", self.rules, options.skip_special_tokens)
  local rows, texts = options.token_ids, {}
  if core.is_tensor(rows) and rows.ndim == 2 then rows = rows:totable() end
  arguments.expect(arguments.is_plain(rows), "batch_decode", "the ids", "a list or a matrix", rows)
  for i = 1, #rows do
    texts[i] = decode("batch_decode", self.rules, rows[i], token_of)
  end
  return texts
end

--- A decoder for ids that come one at a time, as a model generates them.
---@param ... any `skip_special_tokens = false`
---@return wick.DecodeStream
function Tokenizer:decode_stream(...)
  local options =
    arguments.parse("decode_stream", { "skip_special_tokens", defaults = KEEPS_SPECIAL }, ...)
  local token_of = token_finder("decode_stream", self.rules, options.skip_special_tokens)
  return new_stream(self.rules.decode, token_of)
end

--- A token's id, or nil.
---@param token string
---@return integer?
function Tokenizer:token_to_id(token)
  arguments.expect(type(token) == "string", "token_to_id", "token", "a string", token)
  return self.rules.added_ids[token] or core.token_id(self.rules.model, token)
end

--- An id's token as the vocabulary spells it, or nil.
---@param id integer|wick.Tensor
---@return string?
function Tokenizer:id_to_token(id)
  id = check_id("id_to_token", id)
  local added = self.rules.added[id]
  return added and added.content or core.token_text(self.rules.model, id)
end

--- How many tokens there are.
---@param ... any `with_added_tokens = true`
---@return integer
function Tokenizer:get_vocab_size(...)
  local options = arguments.parse("get_vocab_size", { "with_added_tokens" }, ...)
  return options.with_added_tokens == false and self.rules.model_size or self.rules.size
end

arguments.guard_all(Tokenizer, "tok", metatable)

---@param key any
---@return string? the role, if the key is that of its id
local function role_of(key)
  local role = type(key) == "string" and key:match "^(.*)_id$" or nil
  return settings.ROLES[role] and role
end

function metatable.__index(self, key)
  local token = rawget(self, role_of(key) or metatable)
  return token and self:token_to_id(token) or Tokenizer[key]
end

function metatable.__newindex(self, key, value)
  local role = role_of(key)
  if role then
    key, value = role, value and self:id_to_token(value)
  end
  rawset(self, key, value)
end

function metatable.__call(self, ...)
  local options = arguments.parse("Tokenizer", CALL, ...)
  encoding.settle("Tokenizer", self, options)
  return encoding.batch("Tokenizer", self, self.rules, options)
end

function metatable.__tostring(self) return ("Tokenizer (%d tokens)"):format(self.rules.size) end

--- From a path, or from the file's bytes.
---@param path string?
---@param bytes string?
---@return wick.Tokenizer
function tokenizer.open(path, bytes)
  local folder
  if not bytes then
    path = paths.check("Tokenizer", "path", path)
    if core.path_kind(path) == "folder" then path = path:gsub("/$", "") .. "/" .. FILE end
    if path:match "[^/]*$" == FILE then folder = path:sub(1, -#FILE - 1) end
  end
  local rules, pad_token = parts.read(path, bytes, reading.read)
  local self = { rules = rules, pad_token = pad_token }
  settings.fill(self, rules, folder)
  return setmetatable(self, metatable)
end

return tokenizer
