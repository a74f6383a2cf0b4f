--- From texts to ids: truncation, special tokens and padding, as transformers has them.
local arguments = require "wick.arguments"
local core = require "wick.core"
local parts = require "wick.text.part"
local templates = require "wick.text.templates"
local wick = require "wick"

local encoding = {}

local TRUNCATIONS = {
  [true] = "longest_first",
  [false] = "do_not_truncate",
  longest_first = "longest_first",
  only_first = "only_first",
  only_second = "only_second",
  do_not_truncate = "do_not_truncate",
}
local PADDINGS = {
  [true] = "longest",
  [false] = "do_not_pad",
  longest = "longest",
  max_length = "max_length",
  do_not_pad = "do_not_pad",
}

---@param name string
---@param what string
---@param side any
---@return boolean
local function is_left(name, what, side)
  arguments.expect(side == "left" or side == "right", name, what, '"left" or "right"', side)
  return side == "left"
end

--- Checks a call's options, and settles those that were left out.
---@param name string
---@param tok wick.Tokenizer
---@param options table
function encoding.settle(name, tok, options)
  local special, padding = options.add_special_tokens, PADDINGS[options.padding or false]
  arguments.expect(type(special) == "boolean", name, "add_special_tokens", "a boolean", special)
  arguments.expect(
    padding,
    name,
    "padding",
    'a boolean, "longest" or "max_length"',
    options.padding
  )
  local truncation = options.truncation ---@type any
  if truncation == nil then truncation = options.max_length ~= nil and padding == "do_not_pad" end
  local kinds = 'a boolean, "longest_first", "only_first" or "only_second"'
  arguments.expect(TRUNCATIONS[truncation], name, "truncation", kinds, truncation)
  options.padding, options.truncation = padding, TRUNCATIONS[truncation]
  if options.truncation == "do_not_truncate" and padding ~= "max_length" then return end
  local length = options.max_length or tok.model_max_length
  if not length then
    arguments.fail(name, "give max_length: the tokenizer has no model_max_length")
  end
  arguments.expect(parts.is_count(length), name, "max_length", "a whole number from 0", length)
  options.max_length = math.floor(length)
  options.cuts_left = is_left(name, "truncation_side", tok.truncation_side)
end

--- How many ids of each text to keep, when there is not room for all.
---@param name string
---@param strategy string
---@param first integer
---@param second integer?
---@param room integer
---@return integer, integer?
local function share_room(name, strategy, first, second, room)
  if strategy == "longest_first" and second then
    local shorter = math.min(first, second, math.floor(room / 2))
    if first > second then return room - shorter, shorter end
    return shorter, room - shorter
  elseif strategy == "only_second" then
    if not second then arguments.fail(name, 'truncation is "only_second", but there is no pair') end
    second = room - first
  else
    first = room - (second or 0)
  end
  if second and (strategy == "only_first" and first or second) < 1 then
    arguments.fail(
      name,
      'with truncation "%s", the other text leaves no room in max_length',
      strategy
    )
  end
  return first, second
end

---@param name string
---@param texts integer[][]
---@param special integer how many special tokens will be added
---@param options table
local function truncate(name, texts, special, options)
  local room, second = options.max_length - special, texts[2] and #texts[2]
  if room < 0 then
    arguments.fail(
      name,
      "max_length is %d, but there are %d special tokens",
      room + special,
      special
    )
  end
  if #texts[1] + (second or 0) <= room then return end
  for i, count in ipairs { share_room(name, options.truncation, #texts[1], second, room) } do
    local kept, skipped = {}, options.cuts_left and #texts[i] - count or 0
    for j = 1, count do
      kept[j] = texts[i][skipped + j]
    end
    texts[i] = kept
  end
end

--- The ids of one text, with nothing added or cut.
---@param name string
---@param rules wick.text.Rules
---@param what string
---@param text any
---@return integer[]
function encoding.bare(name, rules, what, text)
  arguments.expect(type(text) == "string", name, what, "a string", text)
  return core.text_encode(name, rules.pipeline, rules.model, text, what)
end

--- The ids and type ids of a text or a pair.
---@param name string
---@param rules wick.text.Rules
---@param text any
---@param pair any
---@param options table settled
---@param place string what follows the arguments' names in a message
---@return integer[], integer[]
function encoding.row(name, rules, text, pair, options, place)
  local texts = { encoding.bare(name, rules, "text" .. place, text) }
  if pair ~= nil then texts[2] = encoding.bare(name, rules, "text_pair" .. place, pair) end
  local template, adds_special = rules.templates[#texts], options.add_special_tokens
  if options.truncation ~= "do_not_truncate" then
    truncate(name, texts, adds_special and templates.count_special(template) or 0, options)
  end
  return templates.fill(template, texts, adds_special)
end

---@param name string
---@param what string
---@param texts any
---@return any[]
local function as_list(name, what, texts)
  if type(texts) == "string" then return { texts } end
  local count = 0
  for _ in pairs(arguments.is_plain(texts) and texts or {}) do
    count = count + 1
  end
  local is_list = arguments.is_plain(texts) and count == #texts
  arguments.expect(is_list, name, what, "a string or a list of strings", texts)
  return texts
end

--- The length of the batch's rows.
---@param name string
---@param rows integer[][]
---@param options table
---@return integer
local function common_length(name, rows, options)
  local length, multiple = 0, options.pad_to_multiple_of or 1
  local is_multiple = parts.is_count(multiple) and multiple > 0
  arguments.expect(is_multiple, name, "pad_to_multiple_of", "a whole number from 1", multiple)
  for i, row in ipairs(rows) do
    if options.padding == "do_not_pad" and #row ~= #rows[1] then
      arguments.fail(
        name,
        "text 1 has %d tokens and text %d has %d; pass padding = true",
        #rows[1],
        i,
        #row
      )
    elseif options.padding == "max_length" and #row > options.max_length then
      arguments.fail(
        name,
        "text %d has %d tokens, more than max_length; pass truncation = true",
        i,
        #row
      )
    end
    length = math.max(length, #row)
  end
  if options.padding == "do_not_pad" then return length end
  return math.ceil((options.padding == "longest" and length or options.max_length) / multiple)
    * multiple
end

---@param name string
---@param tok wick.Tokenizer
---@return integer
local function pad_id(name, tok)
  if tok.pad_token == nil then
    arguments.fail(
      name,
      "the tokenizer has no pad_token; set one, as in tok.pad_token = tok.eos_token"
    )
  end
  local id = type(tok.pad_token) == "string" and tok.pad_token_id
  arguments.expect(id, name, "pad_token", "in the vocabulary", tok.pad_token)
  return id --[[@as integer]]
end

--- The three tensors of a batch.
---@param name string
---@param tok wick.Tokenizer
---@param rules wick.text.Rules
---@param options table settled
---@return table<string, wick.Tensor>
function encoding.batch(name, tok, rules, options)
  local texts = as_list(name, "text", options.text)
  local pairs_of = options.text_pair ~= nil and as_list(name, "text_pair", options.text_pair)
  if pairs_of and #pairs_of ~= #texts then
    arguments.fail(name, "there are %d texts, but %d in text_pair", #texts, #pairs_of)
  end
  local rows, type_rows = {}, {}
  for i = 1, #texts do
    local place = texts == options.text and "[" .. i .. "]" or ""
    rows[i], type_rows[i] = encoding.row(name, rules, texts[i], (pairs_of or {})[i], options, place)
  end
  local length = common_length(name, rows, options)
  local filler = options.padding == "do_not_pad" and 0 or pad_id(name, tok)
  local pads_left = is_left(name, "padding_side", options.padding_side or tok.padding_side)
  return core.untraced(function()
    local function filled(value) return wick.full({ #rows, length }, value, { dtype = "int64" }) end
    local batch =
      { input_ids = filled(filler), attention_mask = filled(0), token_type_ids = filled(0) }
    for i, row in ipairs(rows) do
      if #row > 0 then
        local span = { i, pads_left and { -#row, -1 } or { 1, #row } }
        batch.input_ids[span]:copy_(row)
        batch.token_type_ids[span]:copy_(type_rows[i])
        batch.attention_mask[span]:fill_(1)
      end
    end
    return batch
  end)
end

return encoding
