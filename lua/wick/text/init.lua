--- Text for language models.
local tokenizer = require "wick.text.tokenizer"

local text = {}

--- Reads a `tokenizer.json`, given its path or its folder. The `tokenizer_config.json` and
--- `special_tokens_map.json` beside it, if any, give the fields.
---@param path string
---@return wick.Tokenizer
function text.Tokenizer(path) return tokenizer.open(path) end

return text
