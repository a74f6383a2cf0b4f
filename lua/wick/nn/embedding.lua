--- Tables of rows that are looked up by id.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local layer = require "wick.nn.layer"
local wick = require "wick"

local FLAG, SIZE = layer.FLAG, layer.whole(0)

local nn = {}

local RULES = {
  num_embeddings = SIZE,
  embedding_dim = SIZE,
  padding_idx = layer.INTEGER,
  max_norm = layer.NUMBER,
  norm_type = layer.NUMBER,
  scale_grad_by_freq = FLAG,
  mode = layer.choice("sum", "mean", "max"),
  sparse = { "false, as gradients are dense", function(value) return value == false end },
  include_last_offset = FLAG,
}

---@param self wick.nn.Module
---@param given table<string, any>
local function add_table(self, given)
  local name, rows, padding = class.name_of(self), given.num_embeddings, given.padding_idx
  if padding == 0 then
    arguments.fail(name, "padding_idx is 0, but positions start at 1; add 1 to it")
  elseif padding then
    arguments.expect(math.abs(padding) <= rows, name, "padding_idx", "1 to " .. rows, padding)
    self.padding_idx = padding < 0 and rows + padding + 1 or padding
  end
  self.weight = layer.parameter({ rows, given.embedding_dim }, 0, given)
  self:reset_parameters()
end

---@param self wick.nn.Module
local function draw_rows(self)
  layer.reset(self.weight, "weight", wick.normal_)
  if self.padding_idx then layer.reset(self.weight:detach()[self.padding_idx], nil, wick.zero_) end
end

---@param Layer any
---@param signature wick.Signature the layer's
---@param ... any `embeddings`, `freeze`, and the layer's arguments after its two sizes
---@return any
local function from_pretrained(Layer, signature, ...)
  local names = { "embeddings", "freeze", required = 1, defaults = { freeze = true } }
  for i = 3, #signature - 2 do
    names[i] = signature[i]
  end
  local name, given = "from_pretrained", arguments.parse("from_pretrained", names, ...)
  local rows, freeze = given.embeddings, given.freeze
  arguments.expect(core.is_tensor(rows) and rows.ndim == 2, name, "embeddings", "a matrix", rows)
  arguments.expect(FLAG[2](freeze), name, "freeze", FLAG[1], freeze)
  given.embeddings, given.freeze = nil, nil
  -- With no columns, nothing is drawn only to be thrown away.
  local self = Layer(rows:size(1), 0, given)
  self.embedding_dim, self.weight = rows:size(2), layer.mark_parameter(rows, not freeze)
  return self
end

local EMBEDDING = {
  "num_embeddings",
  "embedding_dim",
  "padding_idx",
  "max_norm",
  "norm_type",
  "scale_grad_by_freq",
  "sparse",
  "*",
  "device",
  "dtype",
  required = 2,
  defaults = { norm_type = 2, scale_grad_by_freq = false, sparse = false },
  rules = RULES,
}

--- `Embedding(num_embeddings, embedding_dim, padding_idx, max_norm, norm_type = 2,
--- scale_grad_by_freq = false)` applies `nn.embedding`. The row at `padding_idx` starts as zeros.
---@class wick.nn.Embedding: wick.nn.Module
nn.Embedding = layer.class("Embedding", EMBEDDING)

---@param ... any
function nn.Embedding:init(...) add_table(self, layer.configure(self, EMBEDDING, ...)) end

--- Draws the rows afresh from the standard normal distribution.
function nn.Embedding:reset_parameters() draw_rows(self) end

--- Called on the class, with a dot: a layer whose weight is the matrix `embeddings`. It is not
--- trained unless `freeze` is false.
---@param ... any `embeddings`, `freeze`, and the layer's arguments after its two sizes
---@return wick.nn.Embedding
function nn.Embedding.from_pretrained(...) return from_pretrained(nn.Embedding, EMBEDDING, ...) end

---@param input wick.Tensor
---@return wick.Tensor
function nn.Embedding:forward(input)
  return core.nn.embedding(
    input,
    self.weight,
    self.padding_idx,
    self.max_norm,
    self.norm_type,
    self.scale_grad_by_freq
  )
end

local BAG = {
  "num_embeddings",
  "embedding_dim",
  "max_norm",
  "norm_type",
  "scale_grad_by_freq",
  "mode",
  "sparse",
  "*",
  "include_last_offset",
  "padding_idx",
  "device",
  "dtype",
  required = 2,
  defaults = {
    norm_type = 2,
    scale_grad_by_freq = false,
    mode = "mean",
    sparse = false,
    include_last_offset = false,
  },
  rules = RULES,
}

--- `EmbeddingBag(num_embeddings, embedding_dim, max_norm, norm_type = 2, scale_grad_by_freq = false,
--- mode = "mean", {include_last_offset = false, padding_idx})` applies `nn.embedding_bag`. Call it
--- with `input`, and perhaps `offsets` and `per_sample_weights`.
---@class wick.nn.EmbeddingBag: wick.nn.Module
nn.EmbeddingBag = layer.class("EmbeddingBag", BAG)

---@param ... any
function nn.EmbeddingBag:init(...) add_table(self, layer.configure(self, BAG, ...)) end

--- Draws the rows afresh from the standard normal distribution.
function nn.EmbeddingBag:reset_parameters() draw_rows(self) end

--- Called on the class, with a dot: a layer whose weight is the matrix `embeddings`. It is not
--- trained unless `freeze` is false.
---@param ... any `embeddings`, `freeze`, and the layer's arguments after its two sizes
---@return wick.nn.EmbeddingBag
function nn.EmbeddingBag.from_pretrained(...) return from_pretrained(nn.EmbeddingBag, BAG, ...) end

---@param input wick.Tensor
---@param offsets wick.Tensor?
---@param per_sample_weights wick.Tensor?
---@return wick.Tensor
function nn.EmbeddingBag:forward(input, offsets, per_sample_weights)
  return core.nn.embedding_bag(
    input,
    self.weight,
    offsets,
    self.max_norm,
    self.norm_type,
    self.scale_grad_by_freq,
    self.mode,
    self.sparse,
    per_sample_weights,
    self.include_last_offset,
    self.padding_idx
  )
end

return nn
