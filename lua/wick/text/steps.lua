--- Normalizers and pre-tokenizers, as the steps of src/text/pipeline.h.
local categories = require "wick.text.categories"
local patterns = require "wick.text.patterns"

local steps = {}

local SPACE = patterns.SPACE
local WORD = patterns.WORD .. [[\x{200c}\x{200d}]]
local PUNCTUATION = categories.PUNCTUATION
local CHINESE = [[\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{f900}-\x{faff}\x{20000}-\x{2a6df}]]
  .. [[\x{2a700}-\x{2b81f}\x{2b920}-\x{2ceaf}\x{2f800}-\x{2fa1f}]]
local NMT_CONTROL = [[\x{1}-\x{8}\x{b}\x{e}-\x{1f}\x{7f}\x{8f}\x{9f}]]
local NMT_SPACE = [[\t\n\f\r\x{1680}\x{200b}-\x{200f}\x{2028}\x{2029}\x{2581}\x{feff}\x{fffd}]]
local GPT2_WORD = ([['(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^_\p{L}\p{N}]+|[_]+(?![^_])|[_]+]]):gsub(
  "_",
  SPACE
)
local BEHAVIORS = "Removed Isolated MergedWithPrevious MergedWithNext Contiguous"

---@alias wick.text.StepReader fun(part: wick.text.Part, list: table[])

---@param class string
---@return string
local function one_of(class) return "[" .. class .. "]" end

---@param list table[]
---@param pattern string
---@param text string
local function replace(list, pattern, text)
  list[#list + 1] = { kind = "replace", pattern = pattern, text = text }
end

---@param list table[]
---@param pattern string
---@param behavior string
---@param inverts boolean?
local function split(list, pattern, behavior, inverts)
  list[#list + 1] = { kind = "split", pattern = pattern, behavior = behavior, inverts = inverts }
end

---@param list table[]
---@param pattern string
local function keep_matches(list, pattern) split(list, pattern, "Removed", true) end

---@type table<string, wick.text.StepReader>
local NORMALIZERS = {}

for _, form in ipairs { "NFC", "NFD", "NFKC", "NFKD" } do
  NORMALIZERS[form] = function(_, list) list[#list + 1] = { kind = "normalize", form = form } end
end

function NORMALIZERS.Lowercase(_, list) list[#list + 1] = { kind = "lowercase" } end

function NORMALIZERS.ByteLevel(_, list) list[#list + 1] = { kind = "spell_bytes" } end

function NORMALIZERS.StripAccents(_, list) replace(list, [[\p{M}+]], "") end

function NORMALIZERS.Replace(part, list)
  replace(list, patterns.read(part), part:get("content", "a string"))
end

function NORMALIZERS.Prepend(part, list)
  list[#list + 1] = { kind = "prepend", text = part:get("prepend", "a string") }
end

function NORMALIZERS.Strip(part, list)
  local space = one_of(SPACE)
  if part:get("strip_left", "a boolean") then replace(list, [[\A]] .. space .. "+", "") end
  if part:get("strip_right", "a boolean") then
    replace(list, ([[(?<!%s)%s++\z]]):format(space, space), "")
  end
end

function NORMALIZERS.Nmt(_, list)
  replace(list, one_of(NMT_CONTROL), "")
  replace(list, one_of(NMT_SPACE), " ")
end

function NORMALIZERS.Precompiled(part, list)
  local encoded = part:get("precompiled_charsmap", "a string", "")
  if encoded ~= "" then list[#list + 1] = { kind = "charsmap", text = encoded } end
end

function NORMALIZERS.BertNormalizer(part, list)
  local lowercases = part:get("lowercase", "a boolean", true)
  if part:get("clean_text", "a boolean", true) then
    replace(list, one_of(categories.CONTROL), "")
    replace(list, "(?! )" .. one_of(SPACE), " ")
  end
  if part:get("handle_chinese_chars", "a boolean", true) then
    list[#list + 1] = { kind = "surround", pattern = one_of(CHINESE), text = " " }
  end
  if part:get("strip_accents", "a boolean", lowercases) then
    NORMALIZERS.NFD(part, list)
    replace(list, one_of(categories.NONSPACING_MARK), "")
  end
  if lowercases then NORMALIZERS.Lowercase(part, list) end
end

--- When a Metaspace puts its mark in front. Older files have a flag for that.
---@param part wick.text.Part
---@return string
function steps.prepend_scheme(part)
  if not part:get("add_prefix_space", "a boolean", true) then return "never" end
  return part:choice("prepend_scheme", "always first never", "always")
end

---@type table<string, wick.text.StepReader>
local PRE_TOKENIZERS = {}

function PRE_TOKENIZERS.BertPreTokenizer(_, list)
  keep_matches(list, ("[%s]|[^%s%s]+"):format(PUNCTUATION, SPACE, PUNCTUATION))
end

function PRE_TOKENIZERS.Whitespace(_, list)
  keep_matches(list, ("[%s]+|[^%s%s]+"):format(WORD, WORD, SPACE))
end

function PRE_TOKENIZERS.WhitespaceSplit(_, list) split(list, one_of(SPACE) .. "+", "Removed") end

function PRE_TOKENIZERS.CharDelimiterSplit(part, list)
  split(list, patterns.literal(part:get("delimiter", "one character")), "Removed")
end

function PRE_TOKENIZERS.Punctuation(part, list)
  split(list, one_of(PUNCTUATION), part:choice("behavior", BEHAVIORS, "Isolated"))
end

function PRE_TOKENIZERS.Digits(part, list)
  split(list, part:get("individual_digits", "a boolean") and [[\p{N}]] or [[\p{N}+]], "Isolated")
end

function PRE_TOKENIZERS.FixedLength(part, list)
  keep_matches(list, ("(?s).{1,%d}"):format(part:get("length", "a count", 5)))
end

function PRE_TOKENIZERS.Split(part, list)
  local behavior = part:choice("behavior", BEHAVIORS)
  split(list, patterns.read(part), behavior, part:get("invert", "a boolean", false))
end

function PRE_TOKENIZERS.ByteLevel(part, list)
  if part:get("add_prefix_space", "a boolean", true) then
    list[#list + 1] = { kind = "prepend", text = " ", only_if_missing = true }
  end
  if part:get("use_regex", "a boolean", true) then split(list, GPT2_WORD, "Isolated") end
  NORMALIZERS.ByteLevel(part, list)
end

function PRE_TOKENIZERS.Metaspace(part, list)
  local mark, scheme = part:get("replacement", "one character"), steps.prepend_scheme(part)
  replace(list, " ", mark)
  if scheme ~= "never" then
    list[#list + 1] =
      { kind = "prepend", text = mark, only_if_missing = true, only_if_first = scheme == "first" }
  end
  if part:get("split", "a boolean", true) then
    split(list, patterns.literal(mark), "MergedWithNext")
  end
end

--- The steps of a file's normalizer, and those of its pre-tokenizer.
---@param top wick.text.Part
---@return table[], table[]
function steps.read(top)
  local normalizing, splitting = {}, {}
  top:read_components("normalizer", "normalizers", NORMALIZERS, normalizing)
  top:read_components("pre_tokenizer", "pretokenizers", PRE_TOKENIZERS, splitting)
  return normalizing, splitting
end

return steps
