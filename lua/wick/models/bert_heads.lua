--- BERT with a layer on top for a task. Each is called as `Bert` is, and gives scores.
local bert = require "wick.models.bert"
local config = require "wick.models.config"
local layer = require "wick.nn.layer"
local nn = require "wick.nn"
local parts = require "wick.models.parts"

local heads = {}

---@param self wick.nn.Module
---@param given any
---@param is_pooled boolean
---@return table<string, any> config
local function add_encoder(self, given, is_pooled)
  local own = { model_type = "bert" }
  config.check("Bert", bert.FIELDS, given)
  for name, value in pairs(given or {}) do
    own[name] = value
  end
  own.add_pooling_layer = is_pooled
  self.bert = bert.Bert(own)
  self.config = self.bert.config
  return self.config
end

---@param self wick.nn.Module
---@param c table<string, any>
local function add_classifier(self, c)
  c.num_labels = c.num_labels or c.id2label and config.count_of(c.id2label) or 2
  self.dropout = nn.Dropout(c.classifier_dropout or c.hidden_dropout_prob)
  self.classifier = nn.Linear(c.hidden_size, c.num_labels)
  parts.draw_weights(self.classifier, c.initializer_range)
end

--- `BertForSequenceClassification(config)` scores texts, or pairs of them, as [batch, num_labels].
---@class wick.models.BertForSequenceClassification: wick.nn.Module
local ForSequences = nn.Module:extend "BertForSequenceClassification"
heads.BertForSequenceClassification = ForSequences

function ForSequences:init(given) add_classifier(self, add_encoder(self, given, true)) end

function ForSequences:forward(...)
  local _, pooled = self.bert(...)
  return self.classifier(self.dropout(pooled))
end

--- `BertForTokenClassification(config)` scores each token, as [batch, length, num_labels].
---@class wick.models.BertForTokenClassification: wick.nn.Module
local ForTokens = nn.Module:extend "BertForTokenClassification"
heads.BertForTokenClassification = ForTokens

function ForTokens:init(given) add_classifier(self, add_encoder(self, given, false)) end

function ForTokens:forward(...) return self.classifier(self.dropout((self.bert(...)))) end

local Predictions = nn.Module:extend "BertPredictions"

function Predictions:init(c, embedding)
  self.transform = nn.ModuleDict {
    dense = nn.Linear(c.hidden_size, c.hidden_size),
    LayerNorm = nn.LayerNorm(c.hidden_size, c.layer_norm_eps),
  }
  self.activation = parts.activations[c.hidden_act]
  self.decoder = parts.token_scorer(embedding, c.tie_word_embeddings)
  self.bias = layer.parameter({ c.vocab_size }, 0, {})
  self.decoder.bias = self.bias
  parts.draw_weights(c.tie_word_embeddings and self.transform or self, c.initializer_range)
end

function Predictions:forward(x)
  return self.decoder(self.transform.LayerNorm(self.activation(self.transform.dense(x))))
end

--- `BertForMaskedLM(config)` scores the vocabulary at each position, as [batch, length, vocab_size].
---@class wick.models.BertForMaskedLM: wick.nn.Module
local ForMasks = nn.Module:extend "BertForMaskedLM"
heads.BertForMaskedLM = ForMasks

function ForMasks:init(given)
  local c = add_encoder(self, given, false)
  self.cls = nn.ModuleDict { predictions = Predictions(c, self.bert.embeddings.word_embeddings) }
end

function ForMasks:forward(...) return self.cls.predictions((self.bert(...))) end

return heads
