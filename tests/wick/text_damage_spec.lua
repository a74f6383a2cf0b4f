local expect = require "tests.support.expect"
local files = require "tests.support.files"
local tokenizers = require "tests.support.tokenizers"

local function splitting_at(regex)
  return ('"pre_tokenizer":{"type":"Split","behavior":"Isolated","pattern":{"Regex":"%s"}}'):format(
    regex
  )
end

local function sequence(key, part, count)
  return ('"%s":{"type":"Sequence","%ss":[%s]}'):format(
    key,
    key,
    (part .. ","):rep(count):sub(1, -2)
  )
end

describe("a tokenizer.json", function()
  it("has all that is not supported named in one error", function()
    local json = [[{"model": {"type": "BPE", "vocab": {}, "merges": [], "dropout": 0.1},
      "normalizer": {"type": "Sequence", "normalizers": [{"type": "Soundex"}]},
      "pre_tokenizer": {"type": "UnicodeScripts"}, "decoder": {"type": "CTC"}}]]
    expect.error(
      function() tokenizers.of(json) end,
      "wick does not support BPE with dropout, the normalizer Soundex, the pre_tokenizer UnicodeScripts, the decoder CTC"
    )
  end)

  it("is refused with the cause if its model is damaged", function()
    for json, cause in pairs {
      ['{"model":'] = "its JSON is damaged",
      ["[1]"] = "not an object",
      ['{"model_type":"bert"}'] = "it is not a tokenizer.json",
      ['{"model":{"type":"BPE","vocab":{}}}'] = "model.merges is missing",
      ['{"model":{"vocab":{"a":-1}}}'] = 'the token "a" has no valid id',
      ['{"model":{"vocab":{"a":1,"b":1}}}'] = "two tokens have the id 1",
      ['{"model":{"vocab":{"a":0},"merges":["a b"]}}'] = 'merge 1 uses "b"',
      ['{"model":{"vocab":{"a":0},"merges":["a a"]}}'] = "merge 1 makes",
      ['{"model":{"vocab":{"a":0},"merges":[["a"]]}}'] = "merge 1 is not two tokens",
      ['{"model":{"vocab":[["a"]]}}'] = "item 1 of model.vocab",
      ['{"model":{"vocab":[["a",0]],"unk_id":1}}'] = "unk_id is not in the vocabulary",
      ['{"model":{"vocab":{"' .. ("a"):rep(5000) .. '":0}}}'] = "the limit is 4096",
    } do
      expect.error(function() tokenizers.of(json) end, "Tokenizer: the string: ", cause)
    end
  end)

  it("is refused with the cause if another part is", function()
    for fields, cause in pairs {
      ['"added_tokens":[{"content":5}]'] = "added_tokens[1].content must be a string",
      ['"normalizer":{"type":"Precompiled","precompiled_charsmap":"/////w=="}'] = "is truncated",
      ['"post_processor":{"type":"BertProcessing","cls":["a"]}'] = "post_processor.cls[2] is missing",
      [splitting_at "("] = "a pattern does not compile: missing closing parenthesis",
      [splitting_at "[a&&b]"] = "does not support && in a pattern",
      [splitting_at "(*ACCEPT)"] = "does not support (* in a pattern",
      [sequence("normalizer", '{"type":"NFC"}', 40)] = "the limit of 32 parts",
    } do
      expect.error(function() tokenizers.spelling(fields) end, cause)
    end
  end)

  it("cannot make a text take endless time or memory", function()
    local tok = tokenizers.spelling(splitting_at "(a|aa)+$")
    expect.error(
      function() tok:encode(("a"):rep(80) .. "b") end,
      "encode: a pattern of the tokenizer gave up"
    )
    local tenfold = '{"type":"Replace","pattern":{"String":"0"},"content":"0000000000"}'
    tok = tokenizers.spelling(
      sequence("normalizer", tenfold, 20) .. "," .. sequence("decoder", tenfold, 20)
    )
    expect.error(function() tok:encode "0" end, "absurdly long")
    expect.error(function() tok:decode { 0 } end, "absurdly long")
  end)

  it("may have a pattern that needs a deep stack", function()
    local tok, text = tokenizers.spelling(splitting_at "(?:a|bc)+"), ("abc"):rep(10000)
    assert(tokenizers.pieces(tok, text .. "d") == text .. "|d")
  end)

  it(
    "may have a zero byte in a token",
    function()
      files.same(
        tokenizers.of('{"model":{"vocab":{"\\u0000":1,"\\\\u0000":2},"merges":[]}}'):encode "\0",
        { 1 }
      )
    end
  )

  it("needs its unknown token only for unknown text", function()
    local tok = tokenizers.of '{"model":{"type":"WordPiece","vocab":{"a":7},"unk_token":"?"}}'
    files.same(tok:encode "a", { 7 })
    expect.error(function() tok:encode "b" end, "needs the unknown token")
  end)

  for _, name in ipairs { "wordpiece", "byte_level", "unigram" } do
    it("of the kind " .. name .. " survives failed allocations", function()
      assert(expect.survives_failures(function()
        local tok = tokenizers.open(name)
        tok:decode(tok("Héllo <mask> wörld").input_ids)
      end) > 20)
    end)
  end
end)
