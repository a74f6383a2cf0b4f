--- The layers of "Attention Is All You Need", under PyTorch's names.
local Module = require "wick.nn.module"
local MultiheadAttention = require("wick.nn.attention").MultiheadAttention
local Dropout = require("wick.nn.dropout").Dropout
local LayerNorm = require("wick.nn.norm").LayerNorm
local Linear = require("wick.nn.basic").Linear
local ModuleList = require("wick.nn.containers").ModuleList
local arguments = require "wick.arguments"
local class = require "wick.class"
local init = require "wick.nn.initializers"
local layer = require "wick.nn.layer"
local wick = require "wick"

local FLAG, MODULE, SIZE, COUNT =
  layer.FLAG, layer.MODULE, layer.whole(1), {
    "a whole number from 0 to 10000",
    function(value) return layer.whole(0)[2](value) and value <= 10000 end,
  }

local nn = {}

local RULES = {
  d_model = SIZE,
  nhead = SIZE,
  dim_feedforward = SIZE,
  dropout = layer.PROBABILITY,
  activation = {
    '"relu", "gelu", a function or a module',
    function(value)
      return value == "relu"
        or value == "gelu"
        or (arguments.is_callable(value) and not class.is_class(value))
    end,
  },
  layer_norm_eps = layer.NUMBER,
  batch_first = FLAG,
  norm_first = FLAG,
  bias = FLAG,
  encoder_layer = MODULE,
  decoder_layer = MODULE,
  norm = MODULE,
  custom_encoder = MODULE,
  custom_decoder = MODULE,
  num_layers = COUNT,
  num_encoder_layers = COUNT,
  num_decoder_layers = COUNT,
}

local LAYER = {
  "d_model",
  "nhead",
  "dim_feedforward",
  "dropout",
  "activation",
  "layer_norm_eps",
  "batch_first",
  "norm_first",
  "bias",
  "device",
  "dtype",
  required = 2,
  defaults = {
    dim_feedforward = 2048,
    dropout = 0.1,
    activation = "relu",
    layer_norm_eps = 1e-5,
    batch_first = false,
    norm_first = false,
    bias = true,
  },
  rules = RULES,
}

---@param given table<string, any>
---@return wick.nn.Module
local function new_norm(given)
  return LayerNorm(given.d_model, given.layer_norm_eps, true, given.bias, given.device, given.dtype)
end

--- Sets up a layer with these attentions, and then a feed-forward network.
---@param self wick.nn.Module
---@param attentions string[]
---@param ... any
local function init_layer(self, attentions, ...)
  local name = class.name_of(self)
  local given = layer.parse(name, LAYER, ...)
  local size, bias, device, dtype = given.d_model, given.bias, given.device, given.dtype
  arguments.expect(size % given.nhead == 0, name, "d_model", "a multiple of nhead", size)
  for _, field in ipairs(attentions) do
    self[field] = MultiheadAttention(
      size,
      given.nhead,
      given.dropout,
      bias,
      { batch_first = given.batch_first, device = device, dtype = dtype }
    )
  end
  self.linear1 = Linear(size, given.dim_feedforward, bias, device, dtype)
  self.linear2 = Linear(given.dim_feedforward, size, bias, device, dtype)
  self.dropout, self.norm_first = Dropout(given.dropout), given.norm_first
  self.activation = type(given.activation) == "string" and wick[given.activation]
    or given.activation
  for i = 1, #attentions + 1 do
    self["norm" .. i], self["dropout" .. i] = new_norm(given), Dropout(given.dropout)
  end
end

--- Adds what a layer's block makes of `x` to `x`, with a norm before the block or after the sum.
---@param self wick.nn.Module
---@param number integer of the block
---@param x wick.Tensor
---@param block fun(x: wick.Tensor): wick.Tensor
---@return wick.Tensor
local function residual(self, number, x, block)
  local norm, dropout = self["norm" .. number], self["dropout" .. number]
  if self.norm_first then return x + dropout((block(norm(x)))) end
  return norm(x + dropout((block(x))))
end

---@param attention wick.nn.Module
---@param memory wick.Tensor? without it, the sequence attends to itself
---@param mask wick.Tensor?
---@param padding wick.Tensor?
---@param is_causal boolean?
---@return fun(x: wick.Tensor): wick.Tensor
local function attending(attention, memory, mask, padding, is_causal)
  return function(x)
    return attention(x, memory or x, memory or x, padding, false, mask, true, is_causal)
  end
end

---@param self wick.nn.Module
---@return fun(x: wick.Tensor): wick.Tensor
local function feeding_forward(self)
  return function(x) return self.linear2(self.dropout(self.activation(self.linear1(x)))) end
end

--- `TransformerEncoderLayer(d_model, nhead, dim_feedforward = 2048, dropout = 0.1, activation = "relu",
--- layer_norm_eps = 1e-5, batch_first = false, norm_first = false, bias = true)` is self-attention and
--- a feed-forward network. `activation` may also be `"gelu"`, a function or a module.
---@class wick.nn.TransformerEncoderLayer: wick.nn.Module
nn.TransformerEncoderLayer = Module:extend "TransformerEncoderLayer"

---@param ... any
function nn.TransformerEncoderLayer:init(...) init_layer(self, { "self_attn" }, ...) end

local ENCODE = { "src", "src_mask", "src_key_padding_mask", "is_causal", required = 1 }

--- The masks are those of `MultiheadAttention`.
---@param ... any `src`, `src_mask`, `src_key_padding_mask`, `is_causal` (false)
---@return wick.Tensor
function nn.TransformerEncoderLayer:forward(...)
  local given = arguments.parse(class.name_of(self), ENCODE, ...)
  local attend =
    attending(self.self_attn, nil, given.src_mask, given.src_key_padding_mask, given.is_causal)
  return residual(self, 2, residual(self, 1, given.src, attend), feeding_forward(self))
end

--- `TransformerDecoderLayer(d_model, nhead, ...)` takes the arguments of `TransformerEncoderLayer`,
--- and also attends to an encoder's output.
---@class wick.nn.TransformerDecoderLayer: wick.nn.Module
nn.TransformerDecoderLayer = Module:extend "TransformerDecoderLayer"

---@param ... any
function nn.TransformerDecoderLayer:init(...)
  init_layer(self, { "self_attn", "multihead_attn" }, ...)
end

local DECODE = {
  "tgt",
  "memory",
  "tgt_mask",
  "memory_mask",
  "tgt_key_padding_mask",
  "memory_key_padding_mask",
  "tgt_is_causal",
  "memory_is_causal",
  required = 2,
}

--- The masks are those of `MultiheadAttention`.
---@param ... any `tgt`, `memory`, `tgt_mask`, `memory_mask`, `tgt_key_padding_mask`, `memory_key_padding_mask`, `tgt_is_causal` (false), `memory_is_causal` (false)
---@return wick.Tensor
function nn.TransformerDecoderLayer:forward(...)
  local given = arguments.parse(class.name_of(self), DECODE, ...)
  local to_itself =
    attending(self.self_attn, nil, given.tgt_mask, given.tgt_key_padding_mask, given.tgt_is_causal)
  local to_memory = attending(
    self.multihead_attn,
    given.memory,
    given.memory_mask,
    given.memory_key_padding_mask,
    given.memory_is_causal
  )
  local x = residual(self, 2, residual(self, 1, given.tgt, to_itself), to_memory)
  return residual(self, 3, x, feeding_forward(self))
end

-- Stacks

---@param self wick.nn.Module
---@param signature wick.nn.LayerSignature
---@param ... any
local function init_stack(self, signature, ...)
  local given = layer.parse(class.name_of(self), signature, ...)
  self.layers, self.num_layers, self.norm = ModuleList(), given.num_layers, given.norm
  for _ = 1, given.num_layers do
    self.layers:append(Module.clone(given[signature[1]]))
  end
end

---@param self wick.nn.Module
---@param x wick.Tensor
---@param ... any
---@return wick.Tensor
local function run_stack(self, x, ...)
  for _, each in self.layers:iter() do
    x = each(x, ...)
  end
  return self.norm and self.norm(x) or x
end

--- `TransformerEncoder(encoder_layer, num_layers, norm)` calls copies of a layer in turn, and then
--- `norm`. The copies start with the same weights.
---@class wick.nn.TransformerEncoder: wick.nn.Module
nn.TransformerEncoder = Module:extend "TransformerEncoder"

-- The last two tune a fast path of PyTorch's. They are taken so that ported code runs.
local ENCODER = {
  "encoder_layer",
  "num_layers",
  "norm",
  "enable_nested_tensor",
  "mask_check",
  required = 2,
  rules = RULES,
}

---@param ... any
function nn.TransformerEncoder:init(...) init_stack(self, ENCODER, ...) end

local ENCODE_ALL = { "src", "mask", "src_key_padding_mask", "is_causal", required = 1 }

--- Gives the masks to each layer.
---@param ... any `src`, `mask`, `src_key_padding_mask`, `is_causal` (false)
---@return wick.Tensor
function nn.TransformerEncoder:forward(...)
  local given = arguments.parse(class.name_of(self), ENCODE_ALL, ...)
  return run_stack(self, given.src, given.mask, given.src_key_padding_mask, given.is_causal)
end

--- `TransformerDecoder(decoder_layer, num_layers, norm)` is the same for `TransformerDecoderLayer`,
--- and is called as that is.
---@class wick.nn.TransformerDecoder: wick.nn.Module
nn.TransformerDecoder = Module:extend "TransformerDecoder"

local DECODER = { "decoder_layer", "num_layers", "norm", required = 2, rules = RULES }

---@param ... any
function nn.TransformerDecoder:init(...) init_stack(self, DECODER, ...) end

---@param given table<string, any>
---@return any ... the arguments of a decoder, in order
local function decoder_arguments(given)
  return given.tgt,
    given.memory,
    given.tgt_mask,
    given.memory_mask,
    given.tgt_key_padding_mask,
    given.memory_key_padding_mask,
    given.tgt_is_causal,
    given.memory_is_causal
end

---@param ... any
---@return wick.Tensor
function nn.TransformerDecoder:forward(...)
  return run_stack(self, decoder_arguments(arguments.parse(class.name_of(self), DECODE, ...)))
end

local TRANSFORMER = {
  "d_model",
  "nhead",
  "num_encoder_layers",
  "num_decoder_layers",
  "dim_feedforward",
  "dropout",
  "activation",
  "custom_encoder",
  "custom_decoder",
  "layer_norm_eps",
  "batch_first",
  "norm_first",
  "bias",
  "device",
  "dtype",
  defaults = { d_model = 512, nhead = 8, num_encoder_layers = 6, num_decoder_layers = 6 },
  rules = RULES,
}

--- `Transformer(d_model = 512, nhead = 8, num_encoder_layers = 6, num_decoder_layers = 6,
--- dim_feedforward, dropout, activation, custom_encoder, custom_decoder, ...)` is an encoder and a
--- decoder. Its other arguments are those of their layers.
---@class wick.nn.Transformer: wick.nn.Module
nn.Transformer = Module:extend "Transformer"

---@param ... any
function nn.Transformer:init(...)
  local given, shared = layer.parse(class.name_of(self), TRANSFORMER, ...), {}
  for _, key in ipairs(LAYER) do
    shared[key] = given[key]
  end
  self.d_model, self.nhead, self.batch_first =
    given.d_model, given.nhead, given.batch_first or false
  self.encoder = given.custom_encoder
    or nn.TransformerEncoder(
      nn.TransformerEncoderLayer(shared),
      given.num_encoder_layers,
      new_norm(shared)
    )
  self.decoder = given.custom_decoder
    or nn.TransformerDecoder(
      nn.TransformerDecoderLayer(shared),
      given.num_decoder_layers,
      new_norm(shared)
    )
  for _, parameter in ipairs(self:parameters()) do
    if parameter.ndim > 1 then layer.reset(parameter, "weight", init.xavier_uniform_) end
  end
end

local TRANSFORM = {
  "src",
  "tgt",
  "src_mask",
  "tgt_mask",
  "memory_mask",
  "src_key_padding_mask",
  "tgt_key_padding_mask",
  "memory_key_padding_mask",
  "src_is_causal",
  "tgt_is_causal",
  "memory_is_causal",
  required = 2,
}

--- Encodes `src`, and decodes `tgt` with that as its memory.
---@param ... any `src`, `tgt`, then for `src`, `tgt` and `memory` each `_mask`, each `_key_padding_mask` and each `_is_causal`
---@return wick.Tensor
function nn.Transformer:forward(...)
  local given = arguments.parse(class.name_of(self), TRANSFORM, ...)
  given.memory =
    self.encoder(given.src, given.src_mask, given.src_key_padding_mask, given.src_is_causal)
  return self.decoder(decoder_arguments(given))
end

local MASK = { "sz", "device", "dtype", required = 1 }

--- The float mask that hides later positions. Call it on the class or a module, with a dot or a colon.
---@param ... any `sz`, `device`, `dtype`
---@return wick.Tensor
function nn.Transformer.generate_square_subsequent_mask(...)
  local skipped = type((...)) == "table" and not arguments.is_plain((...)) and 1 or 0
  local given = arguments.parse("generate_square_subsequent_mask", MASK, select(skipped + 1, ...))
  return layer.filled({ given.sz, given.sz }, -math.huge, given):triu(1)
end

-- It is no method, so it is marked as one that has been guarded.
arguments.unguarded[nn.Transformer.generate_square_subsequent_mask] =
  nn.Transformer.generate_square_subsequent_mask

return nn
