-- `pretrained` on folders.
local expect = require "tests.support.expect"
local fixtures = require "tests.support.models"
local shell = require "tests.support.shell"
local wick = require "wick"

local pretrained, IDS = wick.models.pretrained, fixtures.IDS

local function write_config(path, text)
  local file = assert(io.open(path .. "/config.json", "w"))
  file:write(text)
  file:close()
end

describe("pretrained", function()
  local folder = shell.scratch_folder()

  --- A copy of a checkpoint whose tensors `edit` has changed, or replaced with its result.
  local function edited(name, edit)
    local path = fixtures.copy(name, folder)
    local tensors = wick.io.read_safetensors(path)
    wick.save(path .. "/model.safetensors", edit(tensors) or tensors)
    os.remove(path .. "/tokenizer.json")
    return path
  end

  it("gives a model's tokenizer too #pretrained", function()
    local model, tokenizer = pretrained(fixtures.fixtures .. "bert/")
    local batch = tokenizer({ "a b c", "t" }, { padding = true })
    expect.equal(batch.input_ids:totable(), { { 2, 4, 5, 6, 3 }, { 2, 23, 3, 0, 0 } })
    fixtures.close(model(batch)[{ 2, { 1, 3 } }], model { { 2, 23, 3 } }[1])
    assert(select(2, pretrained(fixtures.fixtures .. "gpt2")) == nil)
    local path = fixtures.copy("gpt2", folder)
    folder:write("gpt2/tokenizer.json", "{}")
    expect.error(function() pretrained(path) end, "tokenizer.json", "{tokenizer = false}")
  end)

  for _, name in ipairs { "gpt2", "llama" } do
    it("gives a " .. name .. " that takes what a tokenizer gives", function()
      local model, expected = fixtures.load(name), fixtures.expected(name)
      local tokenizer = wick.text.Tokenizer(fixtures.fixtures .. "bert")
      local text = "[CLS] b d p h [SEP] t" -- the first row of IDS
      local batch = tokenizer(text, { add_special_tokens = false })
      fixtures.close(model(batch)[1], expected.output[1])
      local greedy = wick.models.generate(model, batch, { max_new_tokens = 12 })
      expect.equal(greedy, expected.greedy:totable())
      local padded = tokenizer("a", { padding = "max_length", max_length = 5 })
      expect.error(function() wick.models.generate(model, padded) end, "the ids have padding")
    end)
  end

  it("gives a program for ONNX", function()
    expect.equal(fixtures.load "onnx"(wick.tensor { 1, -2 }), wick.tensor { -1, 2 })
    expect.error(function() fixtures.load("onnx", { onnx = false }) end, "no model.safetensors")
    expect.error(function() fixtures.load("onnx", { dtype = "float64" }) end, "dtype cannot be set")
    expect.error(function() fixtures.load("gpt2", { onnx = true }) end, "it has no model.onnx")
    local path = fixtures.copy("gpt2", folder)
    fixtures.copy("onnx/onnx", folder, "gpt2/other")
    assert(pretrained(path, { onnx = "other/model.onnx" }).inputs[1].name == "x")
  end)

  it("draws nothing, and takes no memory but the weights'", function()
    local path = fixtures.copy("gpt2", folder)
    local sizes = { vocab_size = 16384, n_embd = 16, n_head = 1, n_layer = 1, n_positions = 4 }
    local state = wick.models.GPT2(sizes):state_dict()
    state["lm_head.weight"] = nil
    wick.save(path .. "/model.safetensors", state)
    folder:write(
      "peak.lua",
      [[local before = wick.get_rng_state()
      local sizes = { vocab_size = 16384, n_embd = 16, n_head = 1, n_layer = 1, n_positions = 4 }
      wick.models.pretrained("gpt2", { config = sizes })
      assert(wick.equal(wick.get_rng_state(), before))
      print(wick.memory_stats().peak_bytes)]]
    )
    local peak = tonumber(shell.expect(folder:run "wick peak.lua", { status = 0 }).out)
    assert(peak > 2 ^ 20 and peak < 1.01 * #folder:read "gpt2/model.safetensors", peak)
    local huge = { vocab_size = 2 ^ 24, n_embd = 2 ^ 24 }
    expect.error(function() pretrained(path, { config = huge }) end, "do not fit")
    assert(wick.nn.Linear(2, 2).weight:is_contiguous(), "later layers are hollow")
  end)

  it("converts to a dtype, and keeps ties", function()
    for _, dtype in ipairs { "float32", "float64", "bfloat16" } do
      local model = fixtures.load("llama", { dtype = dtype ~= "float32" and dtype or nil })
      assert(model.lm_head.weight == model.model.embed_tokens.weight and model(IDS).dtype == dtype)
    end
    assert(fixtures.load("resnet", { dtype = "float64" }).bn1.num_batches_tracked.dtype == "int64")
    local untied = { dtype = "float64", config = { tie_word_embeddings = false } }
    local model = fixtures.load("bert_early", untied)
    local rows, scorer = model.bert.embeddings.word_embeddings, model.cls.predictions.decoder
    assert(wick.equal(rows.weight, scorer.weight))
    assert(rows.weight:data_ptr() ~= scorer.weight:data_ptr())
  end)

  it("trains mapped weights without changing their file", function()
    local path = fixtures.copy("gpt2", folder)
    local model, before = pretrained(path, { mmap = true }), folder:read "gpt2/model.safetensors"
    model(IDS):sum():backward()
    wick.optim.SGD(model:parameters(), { lr = 0.1 }):step()
    assert(not wick.allclose(model(IDS), pretrained(path)(IDS)))
    assert(folder:read "gpt2/model.safetensors" == before)
  end)

  it("reads the spellings of early checkpoints", function()
    local bare = edited("gpt2", function(tensors)
      local renamed = { ["h.0.attn.bias"] = wick.ones(1, 1, 4, 4) }
      for name, tensor in pairs(tensors) do
        renamed[name:gsub("^transformer%.", "")] = tensor
      end
      return renamed
    end)
    fixtures.close(pretrained(bare)(IDS), fixtures.expected("gpt2").output)
    local unpooled = edited("bert", function(tensors)
      tensors["pooler.dense.weight"], tensors["pooler.dense.bias"] = nil, nil
    end)
    assert(select("#", pretrained(unpooled)(IDS)) == 1)
    local uncounted = edited(
      "resnet",
      function(tensors) tensors["bn1.num_batches_tracked"] = nil end
    )
    local model = pretrained(uncounted):train()
    model(fixtures.waves { 2, 1, 40, 36 })
    assert(model.bn1.num_batches_tracked:item() == 1 and model.config.pretrained_cfg.crop_pct)
  end)

  it("takes the body alone, other fields, and the end tokens for generation", function()
    local body = fixtures.load("bert_tokens", { architecture = "BertModel" })
    expect.equal(body(IDS):detach(), fixtures.load("bert_tokens").bert(IDS):detach())
    assert(fixtures.load("gpt2", { config = { attn_pdrop = 0.5 } }).config.attn_pdrop == 0.5)
    expect.error(function() fixtures.load("gpt2", { config = { atn_pdrop = 0 } }) end, "attn_pdrop")
    local path = fixtures.copy("gpt2", folder)
    folder:write("gpt2/generation_config.json", '{"eos_token_id": [3, 4], "top_k": 5}')
    expect.equal(pretrained(path).config.eos_token_id, { 3, 4 })
    assert(pretrained(path, { config = { eos_token_id = 5 } }).config.eos_token_id == 5)
  end)

  it("names the weights that do not fit", function()
    local path = edited("gpt2", function(tensors)
      tensors["transformer.ln_f.bias"], tensors["score.weight"] = nil, wick.ones(2)
      tensors["transformer.wpe.weight"] = wick.ones(3, 8)
      tensors["transformer.ln_f.weight"] = wick.ones(8, { dtype = "int8" })
      tensors["lm_head.weight"] = wick.ones(24, 8)
    end)
    expect.error(
      function() pretrained(path) end,
      "folders_spec.lua",
      "pretrained: " .. path,
      "missing: transformer.ln_f.bias;",
      "score.weight;",
      "transformer.wpe.weight is float32 [3, 8], not float32 [32, 8]",
      "transformer.ln_f.weight is int8",
      "transformer.wte.weight differs from lm_head.weight"
    )
    expect.error(function() fixtures.load("gpt2", { config = { n_layer = 3 } }) end, "and 4 more")
  end)

  it("gives Mistral the window of transformers, unless it is null", function()
    local path = fixtures.copy("mistral", folder)
    local text = shell.read(path .. "/config.json")
    for field, window in pairs { ['"other": 1'] = 4096, ['"sliding_window": null'] = false } do
      write_config(path, text:gsub('"sliding_window": *%d+', field))
      local model = pretrained(path)
      assert(model.sliding_window == (window or nil))
      assert(wick.models.Llama(model.config).sliding_window == (window or nil))
    end
  end)

  it("passes over timm's arguments that do nothing in eval mode", function()
    local ignored = '"drop_rate": 0.2, "drop_path_rate": 0.1, "zero_init_last": false'
    write_config(folder.path, '{"architecture": "resnet18", "model_args": {' .. ignored .. "}}")
    expect.error(function() pretrained(folder.path) end, "no model.safetensors")
  end)

  it("names what it cannot build", function()
    for text, json in pairs {
      ["model_type in config.json is t5"] = '{"model_type": "t5"}',
      ["model_type in config.json is missing"] = "{}",
      ["architecture in config.json is resnet50d"] = '{"architecture": "resnet50d"}',
      ["BertForMultipleChoice is not"] = '{"model_type": "bert", "architectures": ["BertForMultipleChoice"]}',
      ["output_stride"] = '{"architecture": "resnet18", "model_args": {"output_stride": 8}}',
      ["global_pool"] = '{"architecture": "resnet18", "global_pool": "max"}',
      ["downsample_in_bottleneck"] = '{"model_type": "resnet", "downsample_in_bottleneck": true}',
      ["auto_map"] = '{"model_type": "llama", "auto_map": {"AutoModel": "mine.Model"}}',
      ["no model.safetensors or pytorch_model.bin"] = '\239\187\191{"model_type": "gpt2"}\r\n',
      ["not a JSON object"] = "[1]",
      ["config.json"] = '{"model_type": ',
    } do
      folder:write("config.json", json)
      expect.error(function() pretrained(folder.path) end, text)
    end
    expect.error(function() pretrained(folder.path .. "/config.json") end, "it is a file")
    expect.error(function() pretrained(folder.path .. "/none") end, "there is no such folder")
    expect.error(function() pretrained(folder.path, { revision = "v1" }) end, "no revision")
    expect.error(function() pretrained(folder.path, { dtype = "int8" }) end, "dtype must be")
    os.remove(folder.path .. "/config.json")
    expect.error(function() pretrained(folder.path) end, "it has no config.json")
  end)
end)
