--- Reads tokenizer.json.
local core = require "wick.core"
local decoders = require "wick.text.decoders"
local sources = require "wick.io.source"
local steps = require "wick.text.steps"
local templates = require "wick.text.templates"

local reading = {}

local LONGEST_AFFIX = 64

---@class wick.text.Rules
---@field model userdata
---@field pipeline userdata
---@field size integer of the vocabulary with the added tokens
---@field model_size integer without them
---@field added_ids table<string, integer>
---@field added table<integer, {content: string, sought: string, special: boolean}>
---@field templates wick.text.Template[]
---@field decode fun(tokens: string[], name: string): string

---@param model wick.text.Part
---@param key string
---@param default string
---@return string
local function affix(model, key, default)
  local text = model:get(key, "a string", default)
  if #text > LONGEST_AFFIX then
    model.source:fail("%s takes %d bytes; the limit is %d", key, #text, LONGEST_AFFIX)
  end
  return text
end

--- Each gives the fields for `core.text_model`.
---@type table<string, fun(model: wick.text.Part): table>
local MODELS = {}

function MODELS.WordLevel(model)
  local vocab = model:get("vocab", "an object")
  local unknown = vocab[model:get("unk_token", "a string", false)]
  return { vocab = vocab, unknown_id = unknown, needs_unknown = true }
end

function MODELS.WordPiece(model)
  local fields = MODELS.WordLevel(model)
  fields.prefix = affix(model, "continuing_subword_prefix", "##")
  fields.most_characters = model:get("max_input_chars_per_word", "a count", 100)
  return fields
end

function MODELS.BPE(model)
  if (model.fields.dropout or 0) ~= 0 then model:lacks "BPE with dropout" end
  local fields = MODELS.WordLevel(model)
  fields.needs_unknown = model.fields.unk_token ~= nil
  fields.merges = model:get("merges", "a list")
  fields.prefix = affix(model, "continuing_subword_prefix", "")
  fields.suffix = affix(model, "end_of_word_suffix", "")
  fields.fuses_unknown = model:get("fuse_unk", "a boolean", false)
  fields.falls_back_on_bytes = model:get("byte_fallback", "a boolean", false)
  fields.ignores_merges = model:get("ignore_merges", "a boolean", false)
  return fields
end

function MODELS.Unigram(model)
  local vocab, unknown = model:get("vocab", "a list"), model:get("unk_id", "a count", -1)
  if unknown >= #vocab then model.source:fail "model.unk_id is not in the vocabulary" end
  return {
    vocab = vocab,
    unknown_id = unknown,
    needs_unknown = true,
    falls_back_on_bytes = model:get("byte_fallback", "a boolean", false),
  }
end

--- Older files do not name their model.
---@param fields table
---@return string
local function guess_kind(fields)
  if fields.merges then return "BPE" end
  if fields.max_input_chars_per_word then return "WordPiece" end
  return type(fields.vocab) == "table" and fields.vocab[1] and "Unigram" or "WordLevel"
end

---@param top wick.text.Part
---@return table?
local function read_model(top)
  if top.fields.model == nil then top.source:fail "it is not a tokenizer.json: it has no model" end
  local model = top:part "model"
  local kind = model:get("type", "a string", guess_kind(model.fields))
  if not MODELS[kind] then return top:lacks("the model " .. kind) end
  local fields = MODELS[kind](model)
  fields.kind = kind
  return fields
end

--- The reference library numbers added tokens itself, whatever ids the file states.
---@param top wick.text.Part
---@param rules wick.text.Rules
---@return table[] the special ones first
local function number_added(top, rules)
  local ids, next_id = {}, rules.model_size
  for _, part in ipairs(top.fields.added_tokens ~= nil and top:items "added_tokens" or {}) do
    local token = { content = part:get("content", "a string") }
    for _, flag in ipairs { "special", "single_word", "lstrip", "rstrip" } do
      token[flag] = part:get(flag, "a boolean", false)
    end
    token.normalized = part:get("normalized", "a boolean", not token.special)
    if token.content ~= "" then
      token.id = rules.added_ids[token.content] or core.token_id(rules.model, token.content)
      if not token.id then
        token.id, next_id, rules.size = next_id, next_id + 1, rules.size + 1
      end
      if not rules.added[token.id] then ids[#ids + 1] = token.id end
      rules.added_ids[token.content], rules.added[token.id] = token.id, token
    end
  end
  local tokens = {}
  for _, special in ipairs { true, false } do
    for _, id in ipairs(ids) do
      if rules.added[id].special == special then tokens[#tokens + 1] = rules.added[id] end
    end
  end
  return tokens
end

--- Some added tokens are sought in the text as it came, and the others once it is normalized.
---@param source wick.Source
---@param added table[]
---@param normalizing table[]
---@param splitting table[]
---@return userdata
local function build_pipeline(source, added, normalizing, splitting)
  local raw, normalized, normalizer = {}, {}, nil
  for _, token in ipairs(added) do
    token.sought = token.content
    if token.normalized and normalizing[1] then
      normalizer = normalizer or core.text_pipeline(source, normalizing)
      token.sought = sources.attempt(
        source,
        "added_tokens",
        core.text_rewrite,
        "normalizer",
        normalizer,
        token.content
      )
    end
    table.insert(token.normalized and normalized or raw, token)
  end
  local all = {}
  for _, stage in ipairs { { raw, normalizing }, { normalized, splitting } } do
    if stage[1][1] then all[#all + 1] = { kind = "find_added", tokens = stage[1] } end
    for _, step in ipairs(stage[2]) do
      all[#all + 1] = step
    end
  end
  return core.text_pipeline(source, all)
end

--- The rules, and the padding token if the file has one.
---@param top wick.text.Part
---@return wick.text.Rules, string?
function reading.read(top)
  local source, model = top.source, read_model(top)
  local normalizing, splitting = steps.read(top)
  local rules = { templates = templates.read(top), decode = decoders.read(top) }
  if top.unsupported[1] then
    source:fail("wick does not support %s", table.concat(top.unsupported, ", "))
  end
  rules.model, rules.model_size = core.text_model(source, model)
  rules.size, rules.added, rules.added_ids = rules.model_size, {}, {}
  rules.pipeline = build_pipeline(source, number_added(top, rules), normalizing, splitting)
  return rules, top.fields.padding and top:part("padding"):get("pad_token", "a string") or nil
end

return reading
