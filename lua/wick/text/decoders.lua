--- Decoders, each a function from a list of tokens to a list of strings.
local arguments = require "wick.arguments"
local core = require "wick.core"
local patterns = require "wick.text.patterns"
local steps = require "wick.text.steps"

local decoders = {}

--- U+FFFD, which stands for bytes that are no character.
decoders.BROKEN = "\239\191\189"

-- Replacements in a row could otherwise multiply a text's size each time.
local LEAST_ALLOWANCE, ALLOWANCE_PER_BYTE = 4096, 256

-- What tidying takes out of a word: each has spaces that splitting at punctuation put in.
local TIDIED = {
  { " %.", "." },
  { " %?", "?" },
  { " !", "!" },
  { " ,", "," },
  { " ' ", "'" },
  { " n't", "n't" },
  { " 'm", "'m" },
  { " do not", " don't" },
  { " 's", "'s" },
  { " 've", "'ve" },
  { " 're", "'re" },
}

---@alias wick.text.Decoder fun(tokens: string[], name: string): string[]

---@param text string
---@return string
local function tidy(text)
  if not text:find " [%pnd]" then return text end
  for _, rule in ipairs(TIDIED) do
    text = text:gsub(rule[1], rule[2])
  end
  return text
end

---@param text string
---@return string a Lua pattern that matches just that
local function plain(text) return (text:gsub("%p", "%%%0")) end

---@param change fun(token: string, i: integer, count: integer, name: string): string
---@return wick.text.Decoder
local function each_token(change)
  return function(tokens, name)
    local changed = {}
    for i, token in ipairs(tokens) do
      changed[i] = change(token, i, #tokens, name)
    end
    return changed
  end
end

---@type table<string, fun(part: wick.text.Part): wick.text.Decoder>
local MAKERS = {}

function MAKERS.ByteLevel()
  return function(tokens, name) return { core.text_of_bytes(name, tokens) } end
end

function MAKERS.Fuse()
  return function(tokens) return { table.concat(tokens) } end
end

function MAKERS.WordPiece(part)
  local prefix, tidies = part:get("prefix", "a string"), part:get("cleanup", "a boolean")
  return each_token(function(token, i)
    if i > 1 then
      token = token:sub(1, #prefix) == prefix and token:sub(#prefix + 1) or " " .. token
    end
    return tidies and tidy(token) or token
  end)
end

function MAKERS.Metaspace(part)
  local mark = plain(part:get("replacement", "one character"))
  local at_start = steps.prepend_scheme(part) == "never" and " " or ""
  return each_token(function(token, i) return (token:gsub(mark, i == 1 and at_start or " ")) end)
end

function MAKERS.BPEDecoder(part)
  local suffix = plain(part:get("suffix", "a string"))
  if suffix == "" then part:lacks "a BPEDecoder without a suffix" end
  return each_token(
    function(token, i, count) return (token:gsub(suffix, i < count and " " or "")) end
  )
end

function MAKERS.Replace(part)
  local pattern, content = patterns.read(part), part:get("content", "a string")
  local pipeline =
    core.text_pipeline(part.source, { { kind = "replace", pattern = pattern, text = content } })
  return each_token(function(token, _, _, name) return core.text_rewrite(name, pipeline, token) end)
end

function MAKERS.Strip(part)
  local mark = part:get("content", "one character")
  local most_left, most_right = part:get("start", "a count"), part:get("stop", "a count")
  return each_token(function(token)
    local first, last = 1, #token
    for _ = 1, most_left do
      if token:sub(first, first + #mark - 1) ~= mark then break end
      first = first + #mark
    end
    for _ = 1, most_right do
      if last < first or token:sub(math.max(last - #mark + 1, 1), last) ~= mark then break end
      last = last - #mark
    end
    return token:sub(first, last)
  end)
end

-- A run of bytes is text as a whole, or else each of them is broken.
function MAKERS.ByteFallback()
  return function(tokens)
    local decoded, run = {}, {}
    for i = 1, #tokens + 1 do
      local digits = tokens[i] and tokens[i]:match "^<0x(%x%x)>$"
      if digits then
        run[#run + 1] = string.char(tonumber(digits, 16))
      elseif run[1] then
        local bytes = table.concat(run)
        decoded[#decoded + 1] = core.is_utf8(bytes) and bytes or decoders.BROKEN:rep(#bytes)
        run = {}
      end
      if not digits then decoded[#decoded + 1] = tokens[i] end
    end
    return decoded
  end
end

local READERS = {}
for kind, make in pairs(MAKERS) do
  READERS[kind] = function(part, chain) chain[#chain + 1] = make(part) end
end

--- A file's decoder, as a function that gives the text.
---@param top wick.text.Part
---@return fun(tokens: string[], name: string): string
function decoders.read(top)
  if top.fields.decoder == nil then
    return function(tokens) return table.concat(tokens, " ") end
  end
  local chain = {}
  top:read_components("decoder", "decoders", READERS, chain)
  return function(tokens, name)
    local text = table.concat(tokens)
    local allowance = LEAST_ALLOWANCE + ALLOWANCE_PER_BYTE * (#text + #tokens)
    for _, decode in ipairs(chain) do
      tokens = decode(tokens, name)
      text = table.concat(tokens)
      if #text > allowance then
        arguments.fail(name, "the tokenizer's rules make the text absurdly long")
      end
    end
    return text
  end
end

return decoders
