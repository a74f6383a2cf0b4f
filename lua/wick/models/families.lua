--- From a published `config.json` to one of our models, and from its weights' names to the model's.
local arguments = require "wick.arguments"
local config = require "wick.models.config"
local sources = require "wick.io.source"

local families = {}

---@class wick.models.Recipe
---@field class fun(config: table): wick.nn.Module
---@field config table<string, any>
---@field fields table<string, any> those of the published config that have an effect
---@field rename fun(key: string): string? gives nil for a tensor that the model has no use for
---@field notes? table<string, any> more for `model.config`

---@param json table<string, any>
---@param classes table<string, any> by their names in transformers
---@param default string
---@param chosen string?
---@return any class, string name
local function pick(json, classes, default, chosen)
  local listed = arguments.is_plain(json.architectures) and json.architectures[1]
  local name = chosen or listed or default
  if not classes[name] then
    local known = table.concat(config.sorted_names(classes), ", ")
    local message = "the architecture %s is not supported; the option `architecture` takes %s"
    arguments.fail("config.json", message, sources.shown(name), known)
  end
  return classes[name], name
end

---@param key string
---@param patterns string[]
---@return boolean
local function matches_any(key, patterns)
  for _, pattern in ipairs(patterns) do
    if key:find(pattern) then return true end
  end
  return false
end

--- A checkpoint of the body alone has no prefix.
---@param key string
---@param prefix string
---@return string
local function with_prefix(key, prefix)
  local is_whole = key:sub(1, #prefix) == prefix or key:find "^lm_head%."
  return is_whole and key or prefix .. key
end

-- Text

-- What each form of BERT leaves out of a checkpoint.
local BERT_UNUSED = {
  BertModel = { "^cls%.", "^classifier%.", "^qa_outputs%." },
  BertForMaskedLM = { "^pooler%.", "^cls%.seq_relationship%." },
  BertForSequenceClassification = {},
  BertForTokenClassification = { "^pooler%." },
}

local function bert(json, chosen)
  local module = require "wick.models.bert"
  local classes = { BertModel = module.Bert }
  for name, head in pairs(require "wick.models.bert_heads") do
    classes[name] = head
  end
  local class, name = pick(json, classes, "BertModel", chosen)
  local function rename(key)
    key = key:gsub("^bert%.", ""):gsub("%.gamma$", ".weight"):gsub("%.beta$", ".bias")
    if key == "embeddings.position_ids" or matches_any(key, BERT_UNUSED[name]) then return nil end
    local is_in_body = matches_any(key, { "^embeddings%.", "^encoder%.", "^pooler%." })
    return is_in_body and name ~= "BertModel" and "bert." .. key or key
  end
  return { class = class, config = json, fields = module.FIELDS, rename = rename }
end

local function gpt2(json, chosen)
  local module = require "wick.models.gpt2"
  local function rename(key)
    local is_mask = matches_any(key, { "%.attn%.bias$", "%.attn%.masked_bias$" })
    return not is_mask and with_prefix(key, "transformer.") or nil
  end
  local class = pick(json, { GPT2LMHeadModel = module.GPT2 }, "GPT2LMHeadModel", chosen)
  return { class = class, config = json, fields = module.FIELDS, rename = rename }
end

local function llama(json, chosen)
  local module = require "wick.models.llama"
  local function rename(key)
    return not key:find "%.rotary_emb%.inv_freq$" and with_prefix(key, "model.") or nil
  end
  local name = json.model_type:gsub("^.", string.upper) .. "ForCausalLM"
  local class = pick(json, { [name] = module.Llama }, name, chosen)
  return { class = class, config = json, fields = module.FIELDS, rename = rename }
end

-- Images

local TIMM_RESNETS = {
  resnet18 = { block = "basic", layers = { 2, 2, 2, 2 } },
  resnet34 = { block = "basic", layers = { 3, 4, 6, 3 } },
  resnet26 = { layers = { 2, 2, 2, 2 } },
  resnet50 = { layers = { 3, 4, 6, 3 } },
  resnet101 = { layers = { 3, 4, 23, 3 } },
  resnet152 = { layers = { 3, 8, 36, 3 } },
  wide_resnet50_2 = { layers = { 3, 4, 6, 3 }, width = 128 },
  wide_resnet101_2 = { layers = { 3, 4, 23, 3 }, width = 128 },
  resnext50_32x4d = { layers = { 3, 4, 6, 3 }, groups = 32, width = 4 },
  resnext101_32x4d = { layers = { 3, 4, 23, 3 }, groups = 32, width = 4 },
  resnext101_32x8d = { layers = { 3, 4, 23, 3 }, groups = 32, width = 8 },
  resnext101_64x4d = { layers = { 3, 4, 23, 3 }, groups = 64, width = 4 },
}

local ANY = { { "", function() return true end } } -- `ResNet` checks it, under its own name

local TIMM_FIELDS = {
  global_pool = config.only "avg",
  model_args = { config.TABLE, {} },
  num_classes = ANY,
  pretrained_cfg = { config.TABLE, {} },
}

local TIMM_ARGUMENTS = {
  base_width = ANY,
  cardinality = ANY,
  channels = ANY,
  global_pool = config.only "avg",
  in_chans = ANY,
  layers = ANY,
  num_classes = ANY,
  -- These act only in training, or on new weights.
  drop_block_rate = ANY,
  drop_path_rate = ANY,
  drop_rate = ANY,
  zero_init_last = ANY,
}

local function timm_resnet(json, chosen)
  local usual = pick({}, TIMM_RESNETS, json.architecture, chosen)
  local c = config.check("config.json", TIMM_FIELDS, json, true)
  local own = config.check("config.json: model_args", TIMM_ARGUMENTS, c.model_args, false)
  return {
    class = require("wick.models.resnet").ResNet,
    config = {
      block = usual.block or "bottleneck",
      layers = own.layers or usual.layers,
      channels = own.channels,
      groups = own.cardinality or usual.groups,
      width_per_group = own.base_width or usual.width,
      in_channels = own.in_chans,
      num_classes = own.num_classes or c.num_classes or c.pretrained_cfg.num_classes,
    },
    fields = TIMM_FIELDS,
    rename = function(key) return key end,
    notes = json,
  }
end

local RESNET_FIELDS = {
  depths = { ANY[1], { 3, 4, 6, 3 } },
  downsample_in_bottleneck = config.only(false),
  downsample_in_first_stage = config.only(false),
  embedding_size = config.only(64),
  hidden_act = config.only "relu",
  hidden_sizes = { config.TABLE, { 256, 512, 1024, 2048 } },
  id2label = { config.TABLE, { ["0"] = "LABEL_0", ["1"] = "LABEL_1" } },
  layer_type = { ANY[1], "bottleneck" },
  num_channels = ANY,
}

-- The network is the same in transformers, but its parts have other names.
local function torchvision_name(key)
  local function in_block(stage, block) return ("layer%d.%s."):format(stage + 1, block) end
  local function numbered(prefix)
    return function(index) return prefix .. tonumber(index) + 1 end
  end
  return (
    key
      :gsub("^resnet%.embedder%.embedder%.", "layer.0.")
      :gsub("^resnet%.encoder%.stages%.(%d)%.layers%.(%d+)%.", in_block)
      :gsub("layer%.(%d)%.convolution", numbered "conv")
      :gsub("layer%.(%d)%.normalization", numbered "bn")
      :gsub("shortcut%.convolution", "downsample.0")
      :gsub("shortcut%.normalization", "downsample.1")
      :gsub("^classifier%.1%.", "fc.")
  )
end

local function resnet(json, chosen)
  local name = "ResNetForImageClassification"
  local class = pick(json, { [name] = require("wick.models.resnet").ResNet }, name, chosen)
  local c, channels = config.check("config.json", RESNET_FIELDS, json, true), {}
  for stage, size in ipairs(c.hidden_sizes) do
    arguments.expect(config.SIZE[2](size), "config.json", "hidden_sizes", "sizes", size)
    channels[stage] = c.layer_type == "bottleneck" and size / 4 or size
  end
  return {
    class = class,
    config = {
      block = c.layer_type,
      layers = c.depths,
      channels = channels,
      in_channels = c.num_channels,
      num_classes = config.count_of(c.id2label),
    },
    fields = RESNET_FIELDS,
    rename = torchvision_name,
    notes = json,
  }
end

local BY_TYPE = {
  bert = bert,
  gpt2 = gpt2,
  llama = llama,
  mistral = llama,
  qwen2 = llama,
  qwen3 = llama,
  resnet = resnet,
}

--- How to build what a config describes, or else why that cannot be done.
---@param json table<string, any>
---@param architecture string? in place of the config's
---@return wick.models.Recipe?, string? reason
function families.recipe(json, architecture)
  local family = BY_TYPE[json.model_type] or TIMM_RESNETS[json.architecture] and timm_resnet
  if family then return family(json, architecture) end
  local field = json.architecture and "architecture" or "model_type"
  local known = config.sorted_names(json.architecture and TIMM_RESNETS or BY_TYPE)
  local message = "the %s in config.json is %s, and these are supported: %s"
  return nil,
    message:format(field, sources.shown(json[field] or "missing"), table.concat(known, ", "))
end

return families
