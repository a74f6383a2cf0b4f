-- The small tokenizers, what the reference library made of them, and ones written in place.
local files = require "tests.support.files"
local sources = require "wick.io.source"
local tokenizer = require "wick.text.tokenizer"
local wick = require "wick"

local tokenizers = { folder = files.fixtures .. "tokenizers/" }

tokenizers.expected = sources.read(
  "test",
  tokenizers.folder .. "expected.json",
  nil,
  function(s) return (s:json()) end
)

function tokenizers.open(name) return wick.text.Tokenizer(tokenizers.folder .. name .. ".json") end

function tokenizers.of(json) return tokenizer.open(nil, json) end

local bytes = {}
for byte = 0, 255 do
  bytes[byte + 1] = ('"<0x%02X>":%d'):format(byte, byte)
end

--- One with these fields whose ids are the bytes of each piece, and then that of "|".
function tokenizers.spelling(fields)
  local model = '"type":"BPE","byte_fallback":true,"end_of_word_suffix":"|","merges":[]'
  return tokenizers.of(
    ('{%s,"model":{%s,"vocab":{%s}}}'):format(fields, model, table.concat(bytes, ","))
  )
end

--- The pieces that such a one makes of a text, with "|" between.
function tokenizers.pieces(tok, text)
  local characters = {}
  for i, id in ipairs(tok:encode(text)) do
    characters[i] = string.char(id)
  end
  return table.concat(characters):sub(1, -2)
end

return tokenizers
