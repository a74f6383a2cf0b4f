--- What transformers keeps beside tokenizer.json: the roles of special tokens, sides and a length.
local core = require "wick.core"
local parts = require "wick.text.part"

local settings = {}

--- The roles, each with the names that it has by custom. Files of older models state none.
---@type table<string, string[]>
settings.ROLES = {
  bos_token = { "<s>", "<|endoftext|>" },
  eos_token = { "</s>", "<|endoftext|>" },
  unk_token = { "[UNK]", "<unk>" },
  pad_token = { "[PAD]", "<pad>" },
  cls_token = { "[CLS]" },
  sep_token = { "[SEP]" },
  mask_token = { "[MASK]", "<mask>" },
}

---@param top wick.text.Part
---@param into table
local function read(top, into)
  for role in pairs(settings.ROLES) do
    if type(top.fields[role]) == "table" then
      into[role] = top:part(role):get("content", "a string")
    elseif top.fields[role] then
      into[role] = top:get(role, "a string")
    end
  end
  for _, side in ipairs { "padding_side", "truncation_side" } do
    into[side] = top:choice(side, "left right", into[side])
  end
  -- For "no limit" it is 1e30.
  local length = top.fields.model_max_length
  if parts.is_count(length) then into.model_max_length = math.floor(length) end
end

--- Sets a tokenizer's fields.
---@param into table
---@param rules wick.text.Rules
---@param folder string? ending in a slash, or empty
function settings.fill(into, rules, folder)
  into.padding_side, into.truncation_side = "right", "right"
  for _, name in ipairs(folder and { "special_tokens_map.json", "tokenizer_config.json" } or {}) do
    if core.path_kind(folder .. name) then
      parts.read(folder .. name, nil, function(top) read(top, into) end)
    end
  end
  for role, names in pairs(settings.ROLES) do
    for _, name in ipairs(names) do
      if not into[role] and rules.added_ids[name] then into[role] = name end
    end
  end
end

return settings
