-- The networks against PyTorch, on tiny checkpoints that transformers and timm wrote.
local expect = require "tests.support.expect"
local fixtures = require "tests.support.models"
local wick = require "wick"

local close, models, spec = fixtures.close, wick.models, wick.spec
local IDS, MASK, TYPES = fixtures.IDS, fixtures.MASK, fixtures.TYPES
local IMAGES = fixtures.waves { 2, 1, 40, 36 }

--- Checks the first result and a weight's gradient, eagerly and compiled.
local function check(model, weight, expected, ...)
  assert(not model.training)
  for _, run in ipairs { model, wick.compile(model) } do
    local output = run(...)
    close(output, expected.output)
    close(wick.grad((output * fixtures.waves(output.shape)):sum(), weight), expected.gradient)
  end
end

local function free_ids(name) return spec(name, { "batch", "length" }, "int64") end

describe("as PyTorch does, also with free sizes,", function()
  for _, name in ipairs { "bert", "bert_early", "bert_sequences", "bert_tokens" } do
    it(name .. " encodes #pretrained", function()
      local model, expected = fixtures.load(name), fixtures.expected(name)
      local weight = (model.bert or model).embeddings.word_embeddings.weight
      check(model, weight, expected, IDS, MASK, TYPES)
      close(model(IDS:totable()), expected.plain)
      local batch = { input_ids = IDS, attention_mask = MASK, token_type_ids = TYPES }
      if expected.pooled then close(select(2, model(batch)), expected.pooled) end
      local inputs = { free_ids "input_ids", free_ids "attention_mask", free_ids "token_type_ids" }
      local program, part = wick.static.trace(model, inputs), { { 2, 2 }, { 1, 5 } }
      close(program(batch), expected.output)
      close(program(IDS[part], MASK[part], TYPES[part]), model(IDS[part], MASK[part], TYPES[part]))
    end)
  end

  for name in ("gpt2 gpt2_unusual llama llama3 mistral qwen2 qwen3"):gmatch "%S+" do
    it(name .. " predicts and generates #pretrained", function()
      local model, expected = fixtures.load(name), fixtures.expected(name)
      local embedding = model.transformer and model.transformer.wte or model.model.embed_tokens
      check(model, embedding.weight, expected, IDS)
      close(model(IDS, IDS:ne(7), { positions = fixtures.POSITIONS }), expected.masked)
      local program = wick.static.trace(model, { free_ids "ids", free_ids "mask" })
      close(program(IDS, IDS:ones_like()), expected.output)
      local part = { { 2, 2 }, { 1, 4 } }
      close(program(IDS[part], MASK[part]), expected.output[part])
      local options = { max_new_tokens = 12 }
      expect.equal(models.generate(model, IDS[1], options), expected.greedy:totable())
      options.repetition_penalty = 1.7
      expect.equal(models.generate(model, IDS[1], options), expected.penalised:totable())
    end)
  end

  for _, name in ipairs { "resnet", "resnext", "resnet_transformers" } do
    it(name .. " classifies #pretrained", function()
      local model, expected = fixtures.load(name), fixtures.expected(name)
      check(model, model.bn1.weight, expected, IMAGES)
      local program = wick.static.trace(model, { spec("x", { "batch", 1, "height", "width" }) })
      close(program(IMAGES[{ { 2, 2 } }]), expected.output[{ { 2, 2 } }])
    end)
  end
end)

describe("a network made from a config", function()
  local function rebuilt(name, Class)
    return Class(models.pretrained_config(fixtures.fixtures .. name))
  end

  local function sorted_keys(tensors)
    local keys = {}
    for key in pairs(tensors) do
      keys[#keys + 1] = key
    end
    table.sort(keys)
    return table.concat(keys, " ")
  end

  local function small_resnet(classes)
    local sizes = { layers = { 2, 1, 1, 1 }, channels = { 2, 4, 4, 4 }, in_channels = 1 }
    sizes.num_classes = classes
    return models.ResNet(sizes)
  end

  it("has the published keys", function()
    for name, model in pairs {
      bert = rebuilt("bert", models.Bert),
      bert_tokens = rebuilt("bert_tokens", models.BertForTokenClassification),
      gpt2_unusual = rebuilt("gpt2_unusual", models.GPT2),
      qwen3 = rebuilt("qwen3", models.Llama),
      resnet = small_resnet(5),
    } do
      local stored = wick.io.read_safetensors(fixtures.fixtures .. name)
      assert(sorted_keys(model:state_dict()) == sorted_keys(stored), name)
    end
  end)

  it("starts from narrow weights, with ties and a padding row of zeros", function()
    wick.manual_seed(1)
    local model = models.Llama {
      vocab_size = 64,
      hidden_size = 32,
      intermediate_size = 64,
      num_hidden_layers = 1,
      num_attention_heads = 2,
      pad_token_id = 3,
      tie_word_embeddings = true,
      mlp_bias = true,
    }
    local rows, up = model.model.embed_tokens.weight, model.model.layers[1].mlp.up_proj
    assert(model.lm_head.weight == rows and rows[4]:eq(0):all():item())
    assert(
      math.abs(rows:std():item() - 0.02) < 0.002 and math.abs(up.weight:std():item() - 0.02) < 0.002
    )
    assert(up.bias:eq(0):all():item())
    expect.equal(small_resnet(0)(IMAGES).shape, { 2, 4 })
  end)

  local function next_token_loss(model)
    local scores = model(IDS)[{ {}, { 1, -2 } }]
    return wick.nn.cross_entropy(scores:flatten(1, 2), IDS[{ {}, { 2, -1 } }]:flatten() + 1)
  end
  local function class_loss(input)
    return function(model) return wick.nn.cross_entropy(model(input), { 1, 3 }) end
  end

  for name, case in pairs {
    bert_sequences = { models.BertForSequenceClassification, class_loss(IDS) },
    gpt2 = { models.GPT2, next_token_loss },
    llama = { models.Llama, next_token_loss },
    resnet = { nil, class_loss(IMAGES) },
  } do
    it(name .. " learns, and compiled takes the same steps", function()
      local function losses(wrap)
        wick.manual_seed(2)
        local model = case[1] and rebuilt(name, case[1]) or small_resnet(5)
        local optimizer, seen = wick.optim.SGD(model:parameters(), { lr = 0.05 }), {}
        local step = wrap(function()
          optimizer:zero_grad()
          local loss = case[2](model)
          loss:backward()
          optimizer:step()
          return loss
        end)
        for i = 1, 8 do
          seen[i] = step():item()
        end
        return wick.tensor(seen)
      end
      local eager = losses(function(step) return step end)
      assert(eager:get(8) < eager:get(1) - 0.05, tostring(eager))
      close(losses(wick.compile), eager)
    end)
  end

  it("drops out only while training", function()
    for _, name in ipairs { "bert", "gpt2" } do
      local model = fixtures.load(name):train()
      assert(not wick.equal(model(IDS), (model(IDS))))
    end
  end)

  it("refuses by name what it would not honour", function()
    for text, case in pairs {
      ["hidden_size"] = { models.Bert, { hiden_size = 8 } },
      ["hidden_size must be a multiple of num_attention_heads"] = {
        models.Bert,
        { hidden_size = 8 },
      },
      ['hidden_act must be "gelu" or'] = { models.Bert, { hidden_act = "laplace" } },
      ['model_type must be "bert"'] = { models.BertForMaskedLM, { model_type = "roberta" } },
      ["position_embedding_type"] = { models.Bert, { position_embedding_type = "relative_key" } },
      ["is_decoder"] = { models.Bert, { is_decoder = true } },
      ["pad_token_id must be below"] = { models.Bert, { vocab_size = 4, pad_token_id = 4 } },
      ["add_cross_attention"] = { models.GPT2, { add_cross_attention = true } },
      ["pruned_heads"] = { models.GPT2, { pruned_heads = { ["0"] = { 1 } } } },
      ["n_layer must be a whole number from 1 to 1000"] = { models.GPT2, { n_layer = 1e9 } },
      ["config must be a table"] = { models.GPT2, "gpt2" },
      ["quantization_config"] = { models.Llama, { quantization_config = { bits = 4 } } },
      ['rope_type must be "default" or'] = { models.Llama, { rope_scaling = { type = "yarn" } } },
      ["linear scaling needs factor"] = { models.Llama, { rope_parameters = { type = "linear" } } },
      ["not both"] = { models.Llama, { rope_scaling = {}, rope_parameters = {} } },
      ["partial_rotary_factor"] = { models.Llama, { partial_rotary_factor = 0.5 } },
      ["sliding_window needs"] = { models.Llama, { sliding_window = 4 } },
      ["layer_types"] = { models.Llama, { layer_types = { "sliding_attention" } } },
      ["multiple of num_key_value_heads"] = { models.Llama, { num_key_value_heads = 5 } },
      ["head_dim must be even"] = { models.Llama, { head_dim = 3 } },
      ["layers must be a list of four"] = { models.ResNet, { layers = { 2, 2 } } },
      ['need the block "bottleneck"'] = { models.ResNet, { groups = 2 } },
    } do
      expect.error(function() case[1](case[2]) end, text)
    end
  end)

  it("names a wrong input", function()
    local bert, gpt2 = fixtures.load "bert", fixtures.load "gpt2"
    expect.error(function() bert { { 24 } } end, "Bert: input_ids must be from 0 to 23, got 24")
    expect.error(function() gpt2 { { 1, -1 } } end, "GPT2: input_ids must be from 0 to 23, got -1")
    expect.error(function() gpt2 { { 1.5 } } end, "input_ids must be whole numbers")
    expect.error(function() gpt2(IDS:float()) end, "input_ids must be whole numbers")
    expect.error(function() gpt2 { 1, 2 } end, "input_ids must be [batch, length]")
    expect.error(function() bert(IDS:tile(1, 3)) end, "21 tokens, but the model takes at most 16")
    expect.error(
      function() bert(IDS, MASK[{ { 1, 1 } }]) end,
      "attention_mask must be of the shape"
    )
    expect.error(function() bert(IDS, MASK, TYPES * 2) end, "token_type_ids must be from 0 to 1")
    expect.error(function() gpt2(IDS, { position_ids = IDS }) end, "positions")
    expect.error(function() gpt2(IDS, { positions = IDS }) end, "positions start at 1")
  end)
end)
