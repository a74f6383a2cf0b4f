local expect = require "tests.support.expect"
local fixtures = require "tests.support.models"
local wick = require "wick"

local generate = wick.models.generate
local PROMPT = fixtures.IDS[1]:totable()
local GREEDY = fixtures.expected("llama").greedy:totable()

describe("generate", function()
  local model
  before_each(function() model = fixtures.load "llama" end)

  it("serves every token with one plan #pretrained", function()
    for _, decoder in ipairs { model, fixtures.load "gpt2" } do
      local compile, steps = wick.compile, {}
      function wick.compile(...)
        steps[#steps + 1] = compile(...)
        return steps[#steps]
      end
      local ok, all = pcall(generate, decoder, PROMPT)
      wick.compile = compile
      assert(ok and #PROMPT == 7 and #all == 27, all)
      local stats = steps[1]:stats()
      assert(#steps == 1 and stats.traces == 1 and stats.plans == 1 and stats.kernels > 0)
    end
  end)

  it("reads a long prompt in pieces", function()
    wick.manual_seed(3)
    local all = generate(model, wick.randint(0, 24, { 1, 515 }), { max_new_tokens = 12 })
    local best = wick.no_grad(model, { all })[1]:argmax(2) - 1
    expect.equal(best[{ { 515, 526 } }], wick.tensor(all):long()[{ { 516, 527 } }])
  end)

  it("stops after an end token, the config's unless one is given", function()
    local function count(options) return #generate(model, PROMPT, options) - #PROMPT end
    local first, change = GREEDY[8], 9
    while GREEDY[change] == first do
      change = change + 1
    end
    model.config.eos_token_id = first
    assert(count() == 1 and count { eos_token_id = false } == 20)
    assert(count { eos_token_id = { 99, GREEDY[change] } } == change - 7)
    assert(count { max_new_tokens = 0 } == 0)
  end)

  it("hands each token to on_token, which may yield or stop it", function()
    local function stream()
      local options = { on_token = function(id) return coroutine.yield(id) end }
      return coroutine.wrap(function() return generate(model, PROMPT, options) end)
    end
    local one, other = stream(), stream()
    for i = 8, 12 do
      assert(one() == GREEDY[i] and other() == GREEDY[i])
    end
    assert(#one(false) == 12)
  end)

  it("samples by the softmax of what top_k and top_p keep", function()
    local scores = wick.tensor { 0.1, 0.4, 0.05, 0.3, 0.15 }:log()
    local fixed = wick.models.GPT2 { vocab_size = 5, n_embd = 2, n_head = 1, n_layer = 1 }
    function fixed._score_next() return scores:clone() end
    for _, case in ipairs {
      { { do_sample = true }, { 0.1, 0.4, 0.05, 0.3, 0.15 } },
      { { temperature = 0.5 }, { 0.01, 0.16, 0.0025, 0.09, 0.0225 } },
      { { top_k = 2 }, { 0, 0.4, 0, 0.3, 0 } },
      { { top_p = 0.75 }, { 0, 0.4, 0, 0.3, 0.15 } },
      { { top_k = 3, top_p = 0.75 }, { 0, 0.4, 0, 0.3, 0 } },
      { { top_k = 99, top_p = 0 }, { 0, 1, 0, 0, 0 } },
      { { temperature = 1e-300 }, { 0, 1, 0, 0, 0 } },
      { { temperature = 0, top_k = 3 }, { 0, 1, 0, 0, 0 } },
    } do
      wick.manual_seed(4)
      case[1].max_new_tokens, case[1].include_prompt = 1000, false
      local new = generate(fixed, { 0 }, case[1])
      local shares = wick.tensor(new):unsqueeze(2):eq(wick.arange(5)):float():mean(1)
      local chances = wick.tensor(case[2]) / wick.tensor(case[2]):sum()
      expect.equal(shares:eq(0), chances:eq(0))
      assert((shares - chances):abs():amax():item() < 0.05, tostring(shares))
    end
  end)

  it("repeats its draws from a generator's seed", function()
    local function sample(seed)
      local generator = wick.Generator():manual_seed(seed)
      return table.concat(generate(model, PROMPT, { temperature = 2, generator = generator }), " ")
    end
    assert(sample(1) == sample(1) and sample(1) ~= sample(2))
  end)

  it("takes a compiled model, and other dtypes", function()
    expect.equal(generate(wick.compile(model), PROMPT, { max_new_tokens = 12 }), GREEDY)
    expect.equal(generate(model:double(), PROMPT, { max_new_tokens = 12 }), GREEDY)
    assert(#generate(model:to "bfloat16", PROMPT, { top_p = 0.9 }) == 27)
  end)

  it("fills the model's positions, and goes no further", function()
    local gpt2 = fixtures.load "gpt2"
    assert(#generate(gpt2, PROMPT, { max_new_tokens = 26 }) == 33)
    local function too_many() generate(gpt2, PROMPT, { max_new_tokens = 27 }) end
    expect.error(too_many, "7 ids and max_new_tokens of 27 are more than the model's 32 positions")
  end)

  it("names what is wrong", function()
    expect.error(function() generate(fixtures.load "bert", PROMPT) end, "a GPT2 or a Llama")
    expect.error(function() generate(model, {}) end, "at least one token")
    expect.error(function() generate(model, fixtures.IDS) end, "one text")
    expect.error(function() generate(model, "hello") end, "generate: ids must be whole numbers")
    expect.error(function() generate(model, { 24 }) end, "generate: ids must be from 0 to 23")
    expect.error(function() generate(model, PROMPT, { max_tokens = 2 }) end, "max_new_tokens")
    expect.error(function() generate(model, PROMPT, { temperature = -1 }) end, "temperature")
    expect.error(
      function() generate(model, PROMPT, { do_sample = false, top_k = 2 }) end,
      "no effect"
    )
    expect.error(function() generate(model, { ids = PROMPT }) end, "generate: ids must be whole")
    expect.error(
      function() generate(model, PROMPT, { top_k = 2, generator = 42 }) end,
      "generate: generator must be a wick.Generator, got 42"
    )
    model.lm_head.weight:detach()[5]:fill_(0 / 0)
    expect.error(function() generate(model, { 1 }) end, "not finite")
  end)
end)
