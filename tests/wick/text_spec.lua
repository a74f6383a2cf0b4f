local expect = require "tests.support.expect"
local files = require "tests.support.files"
local shell = require "tests.support.shell"
local tokenizers = require "tests.support.tokenizers"
local wick = require "wick"

local expected, open, same = tokenizers.expected, tokenizers.open, files.same
local BROKEN = "\239\191\189"

local function streamed(tok, ids, options)
  local stream, steps = tok:decode_stream(options), {}
  for i, id in ipairs(ids) do
    steps[i] = stream:step(id)
    assert(require("wick.core").is_utf8(steps[i]))
  end
  return table.concat(steps) .. stream:flush(), steps
end

describe("a tokenizer", function()
  for name in ("wordpiece byte_level llama unigram suffixed word_level"):gmatch "%S+" do
    local wanted = expected.tokenizers[name]

    it("of the kind " .. name .. " agrees with the reference library #tokenizers", function()
      local tok = open(name)
      same(tok:get_vocab_size(), wanted.size)
      for i, text in ipairs(expected.texts) do
        local ids = wanted.ids[i]
        same(tok:encode(text), ids, text)
        same(tok:decode(ids), wanted.decoded[i])
        same(tok:decode(wick.tensor(ids, { dtype = "int64" })), wanted.decoded[i])
        same(tok:decode(ids, { skip_special_tokens = true }), wanted.without_special[i])
        same((streamed(tok, ids)), wanted.decoded[i])
        same((streamed(tok, ids, { skip_special_tokens = true })), wanted.without_special[i])
      end
      local reversed = wick.tensor(wanted.ids[4], { dtype = "int64" }):flip(1)
      same(tok:decode(reversed), wanted.reversed)
      for i, pair in ipairs(expected.pairs) do
        local batch = tok(pair[1], { text_pair = pair[2] })
        same(batch.input_ids:totable(), { wanted.pairs[i].ids })
        same(batch.token_type_ids:totable(), { wanted.pairs[i].type_ids })
      end
      for _, cut in ipairs(wanted.cuts) do
        local rows, options = {}, { truncation = cut.truncation, max_length = cut.max_length }
        tok.truncation_side = cut.side
        for i, pair in ipairs(expected.pairs) do
          if cut.truncation ~= "only_first" or i ~= 2 then
            rows[#rows + 1] = tok:encode(pair[1], pair[2], options)
          end
        end
        same(rows, cut.ids)
      end
    end)
  end

  it("normalizes and splits as the reference library does #tokenizers", function()
    for _, case in ipairs(expected.components) do
      local tok = tokenizers.spelling(('"%s":%s'):format(case.key, case.json))
      for i, text in ipairs(expected.texts) do
        same(tokenizers.pieces(tok, text), case.texts[i], case.json)
      end
    end
  end)

  it("has the reference library's idea of punctuation, marks and controls", function()
    local tok = tokenizers.spelling [[
      "normalizer": {"type": "BertNormalizer"}, "pre_tokenizer": {"type": "BertPreTokenizer"}]]
    -- U+166D and U+1734 have left their categories; U+2E43, U+1DF6 and U+08E2 have joined them.
    same(tokenizers.pieces(tok, "a\225\153\173b\225\156\180"), "a|\225\153\173|b")
    local newer = "a\226\185\131\225\183\182\224\163\162"
    same(tokenizers.pieces(tok, newer), newer)
  end)

  it("reads both spellings of merges, and can ignore them", function()
    local model = '{"model":{"vocab":{"a":0,"b":1,"ab":2,"aba":3},"merges":%s,"ignore_merges":%s}}'
    for _, merges in ipairs { '["a b"]', '[["a","b"]]', '["#version: 0.2","a b"]' } do
      same(tokenizers.of(model:format(merges, "false")):encode "aba", { 2, 0 })
      same(tokenizers.of(model:format(merges, "true")):encode "aba", { 3 })
    end
  end)

  it("looks up tokens and ids", function()
    local tok = open "wordpiece"
    same(tok:tokenize "Hello [SEP] dogs", { "hello", "[SEP]", "dog", "##s" })
    same({ tok:token_to_id "[CLS]", tok:id_to_token(0) }, { 2, "[PAD]" })
    same(tok:id_to_token(tok:token_to_id "<mask>"), "<mask>")
    assert(tok:token_to_id "no such" == nil and tok:id_to_token(9999) == nil)
    assert(tok:get_vocab_size(false) < tok:get_vocab_size())
    same(tok:encode("dog", { add_special_tokens = false }), { tok:token_to_id "dog" })
    same(
      tok:batch_decode(tok({ "the dog", "hello" }, { padding = true }).input_ids, true),
      { "the dog", "hello" }
    )
  end)

  it("takes a word of a hundred thousand characters", function()
    local long = ("a"):rep(100000)
    local fours = '{"model":{"vocab":{"a":0,"aa":1,"aaaa":2},"merges":["a a","aa aa"]}}'
    assert(table.concat(tokenizers.of(fours):encode(long)) == ("2"):rep(25000))
    same(open("wordpiece"):tokenize(long), { "[UNK]" })
    local tok = open "unigram"
    assert(tok:decode(tok:encode(long), true) == long)
    local nfd = tokenizers.spelling '"normalizer":{"type":"NFD"}'
    local above, below = "\204\129", "\204\163"
    assert(
      tokenizers.pieces(nfd, (above .. below):rep(20000)) == below:rep(20000) .. above:rep(20000)
    )
  end)
end)

describe("a batch", function()
  it("is padded on either side, with a mask", function()
    local tok = open "wordpiece"
    local the, dog = tok:token_to_id "the", tok:token_to_id "dog"
    local batch = tok({ "the dog", "dog" }, { "dog", "the" }, { padding = true })
    local function int64(rows) return wick.tensor(rows, { dtype = "int64" }) end
    expect.equal(batch.input_ids, int64 { { 2, the, dog, 3, dog, 3 }, { 2, dog, 3, the, 3, 0 } })
    expect.equal(batch.attention_mask, int64 { { 1, 1, 1, 1, 1, 1 }, { 1, 1, 1, 1, 1, 0 } })
    expect.equal(batch.token_type_ids, int64 { { 0, 0, 0, 0, 1, 1 }, { 0, 0, 0, 1, 1, 0 } })
    tok.padding_side = "left"
    batch = tok(
      { "the dog the", "" },
      { padding = "max_length", truncation = true, max_length = 4 }
    )
    expect.equal(batch.input_ids, int64 { { 2, the, dog, 3 }, { 0, 0, 2, 3 } })
    expect.equal(batch.attention_mask, int64 { { 1, 1, 1, 1 }, { 0, 0, 1, 1 } })
    same(tok("dog", { padding = true, pad_to_multiple_of = 8 }).input_ids:size(2), 8)
    same(tok({}).input_ids:numel(), 0)
    same(tok:encode("the dog", { max_length = 3 }), { 2, the, 3 })
    same(
      tok:encode("the", "dog the", { max_length = 5, truncation = "only_second" }),
      { 2, the, 3, dog, 3 }
    )
  end)

  it("says what is missing or wrong", function()
    local tok, texts = open "byte_level", { "a", "a b c" }
    expect.error(function() tok(texts) end, "text_spec.lua:", "pass padding = true")
    expect.error(function() tok(texts, { padding = true }) end, "has no pad_token")
    tok.pad_token_id = tok.eos_token_id
    same(tok.pad_token, "</s>")
    expect.error(function() tok(texts, { truncation = true }) end, "give max_length")
    expect.error(
      function() tok(texts, { padding = "max_length", max_length = 3 }) end,
      "text 2 has"
    )
    expect.error(function() tok(texts, { max_length = 1 }) end, "2 special tokens")
    expect.error(function() tok(texts, { padding = "yes" }) end, "padding must be")
    expect.error(function() tok(texts, { paddin = true }) end, 'did you mean "padding"')
    expect.error(function() tok(texts, { "a" }) end, "2 texts, but 1 in text_pair")
    expect.error(function() tok { "a", 5 } end, "text[2] must be a string, got 5")
    expect.error(
      function() tok { "a", "caf\233" } end,
      "text[2] is not valid UTF-8: byte 4 is 0xE9"
    )
    for _, bytes in ipairs { "\192\128", "\237\160\128", "\244\144\128\128", "\226\130", "\128" } do
      expect.error(function() tok:encode(bytes) end, "encode: text is not valid UTF-8: byte 1")
    end
    expect.error(function() tok.encode "a" end, "with a colon")
    expect.error(
      function() tok:decode { 1, -100 } end,
      "an id must be a whole number from 0, got -100"
    )
    expect.error(function() tok:decode(wick.zeros(2, 2)) end, "a tensor of one row")
  end)
end)

describe("a stream", function()
  it("holds a character back until it is whole", function()
    for _, name in ipairs { "byte_level", "llama" } do
      local tok = open(name)
      local ids = tok:encode("👍👍", { add_special_tokens = false })
      local _, steps = streamed(tok, ids)
      same(table.concat(steps, ","):sub(-15), ",,,👍,,,,👍")
      ids[#ids] = nil
      assert(streamed(tok, ids):sub(-3) == BROKEN)
    end
  end)

  it("goes on through bytes that are no text", function()
    local tok, ids = open "byte_level", {}
    for i = 1, 100 do
      ids[i] = tok:token_to_id "ÿ"
    end
    for _, id in ipairs(tok:encode(("👍"):rep(12), { add_special_tokens = false })) do
      ids[#ids + 1] = id
    end
    same((streamed(tok, ids)), BROKEN:rep(100) .. ("👍"):rep(12))
  end)
end)

describe("a tokenizer's folder", function()
  local folder = shell.scratch_folder()

  it("gives the roles of tokens, the sides and the length", function()
    folder:write(
      "tokenizer.json",
      "\239\187\191" .. shell.read(tokenizers.folder .. "llama.json") .. "\r\n"
    )
    folder:write(
      "special_tokens_map.json",
      '{"pad_token": {"content": "</s>"}, "eos_token": "<s>"}'
    )
    folder:write(
      "tokenizer_config.json",
      '{"eos_token": "<unk>", "padding_side": "left", "model_max_length": 3}'
    )
    for _, ending in ipairs { "", "/", "/tokenizer.json" } do
      local tok = wick.text.Tokenizer(folder.path .. ending)
      same({ tok.pad_token_id, tok.eos_token_id, tok.bos_token_id }, { 2, 0, 1 })
      same({ tok.padding_side, #tok:encode("a b c d", { truncation = true }) }, { "left", 3 })
    end
  end)

  it("may state an endless length", function()
    folder:write("tokenizer.json", shell.read(tokenizers.folder .. "llama.json"))
    local json = ('{"max_len":N, "model_max_length": N}'):gsub(
      "N",
      "1000000000000000019884624838656"
    )
    folder:write("tokenizer_config.json", json)
    assert(wick.text.Tokenizer(folder.path).model_max_length == nil)
  end)

  it("must have the file", function()
    expect.error(
      function() wick.text.Tokenizer(folder.path) end,
      "Tokenizer: ",
      "/tokenizer.json: "
    )
    expect.error(function() wick.text.Tokenizer() end, "path must be a path")
  end)
end)
