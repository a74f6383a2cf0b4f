-- The published models against PyTorch. These download about 800 MB, once.
local expect = require "tests.support.expect"
local fixtures = require "tests.support.models"
local wick = require "wick"

local SENTENCES = { "A man is eating a piece of bread.", "Zürich's cafés aren't cheap!" }
local MINILM = "sentence-transformers/all-MiniLM-L6-v2"

local function fetch(name)
  if os.getenv "WICK_TEST_NETWORK" ~= "1" then pending "set WICK_TEST_NETWORK=1 to download" end
  return wick.models.pretrained(name)
end

local function expect_values(output, expected)
  local values = output:flatten()[{ { 1, -1, step = expected.step:item() } }]
  local tolerance = { rtol = 0, atol = 1e-4 * expected.largest:item() }
  wick.testing.assert_close(values, expected.values, tolerance)
end

describe("as in PyTorch, #network", function()
  it("timm/resnet18.a1_in1k scores an image", function()
    local name = "timm/resnet18.a1_in1k"
    local scores = wick.no_grad(fetch(name), fixtures.waves { 1, 3, 224, 224 })
    expect_values(scores, fixtures.expected(name, "published"))
  end)

  for _, name in ipairs { MINILM, "Xenova/all-MiniLM-L6-v2" } do
    it(name .. " encodes sentences", function()
      local model, tokenizer = fetch(name)
      local expected = fixtures.expected(MINILM, "published")
      local batch = tokenizer(SENTENCES, { padding = true, truncation = true })
      expect.equal(batch.input_ids, expected.ids)
      expect_values(wick.no_grad(model, batch), expected)
    end)
  end

  for _, name in ipairs { "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct" } do
    it(name .. " scores tokens and writes", function()
      local model, tokenizer = fetch(name)
      local expected = fixtures.expected(name, "published")
      local ids = tokenizer:encode(expected.prompt:tobytes())
      expect.equal(ids, expected.ids[1]:totable())
      expect_values(wick.no_grad(model, { ids }), expected)
      local new = wick.models.generate(model, ids, { max_new_tokens = 40, include_prompt = false })
      expect.equal(new, expected.new:totable())
      assert(tokenizer:decode(new) == expected.text:tobytes())
    end)
  end
end)
