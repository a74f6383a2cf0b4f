--- The frequencies of rotary position embeddings, from a config.
local arguments = require "wick.arguments"
local config = require "wick.models.config"
local layer = require "wick.nn.layer"
local wick = require "wick"

local POSITIVE = config.POSITIVE
local KIND = layer.choice("default", "linear", "llama3")

local FIELDS = {
  rope_type = { KIND },
  type = { KIND }, -- its older name
  rope_theta = { POSITIVE },
  factor = { POSITIVE },
  low_freq_factor = { POSITIVE },
  high_freq_factor = { POSITIVE },
  original_max_position_embeddings = { POSITIVE },
  partial_rotary_factor = config.only(1),
}

--- Gives one frequency for each pair of a head's features, in float64.
---@param name string the model to blame
---@param c table<string, any> with `rope_theta`, and `rope_scaling` or its successor `rope_parameters`
---@return wick.Tensor
return function(name, c)
  if c.rope_scaling and c.rope_parameters then
    arguments.fail(name, "give rope_scaling or rope_parameters, not both")
  end
  local given = c.rope_scaling or c.rope_parameters or {}
  name = name .. (c.rope_scaling and ": rope_scaling" or ": rope_parameters")
  local kind = given.rope_type or given.type or "default"
  arguments.expect(KIND[2](kind), name, "rope_type", KIND[1], kind)
  local rope = config.check(name, FIELDS, given, false)
  local function needed(field)
    return rope[field] or arguments.fail(name, "%s scaling needs %s", kind, field)
  end

  local pairs_before = wick.arange(0, c.head_dim, 2, { dtype = "float64" })
  local frequencies = (rope.rope_theta or c.rope_theta) ^ (-pairs_before / c.head_dim)
  if kind == "default" then return frequencies end
  local slowed = frequencies / needed "factor"
  if kind == "linear" then return slowed end

  -- Llama 3 slows the waves that turn seldom within the length that it first learnt, keeps those that
  -- turn often, and blends the ones between.
  local seldom, often = needed "low_freq_factor", needed "high_freq_factor"
  arguments.expect(often > seldom, name, "high_freq_factor", "above low_freq_factor", often)
  local length = rope.original_max_position_embeddings or c.max_position_embeddings
  local turns = frequencies * length / (2 * math.pi)
  return slowed:lerp(frequencies, ((turns - seldom) / (often - seldom)):clamp(0, 1))
end
