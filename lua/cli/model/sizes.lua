--- The option that gives sizes to a model's free dimensions.
local flags = require "wick.cli.flags"
local model = require "wick.cli.model"

local sizes = {}

local LARGEST = 2 ^ 31

--- Reads `--size NAME=N`.
---@param parsed {sizes: table<string, integer>}
---@param text string
---@return string? expected
function sizes.flag(parsed, text)
  local name, digits = text:match "^(.+)=(.*)$"
  local size = name and flags.whole_number(digits, 0, LARGEST)
  if not size then return "a free dimension and its size, such as batch=8" end
  parsed.sizes[name] = size
end

--- The program's inputs at the given sizes, and at 1 for the other free dimensions.
---@param program wick.static.Program
---@param given table<string, integer>
---@return wick.Port[] inputs
---@return string[] settings each as "NAME=N"
function sizes.settle(program, given)
  local inputs, settings, is_free = {}, {}, {}
  for i, port in ipairs(program.inputs) do
    inputs[i] = { name = port.name, dtype = port.dtype, shape = {} }
    for j, size in ipairs(port.shape) do
      local chosen = type(size) == "string" and (given[size] or 1)
      if chosen and not is_free[size] then
        is_free[size], settings[#settings + 1] = true, size .. "=" .. chosen
      end
      inputs[i].shape[j] = chosen or size
    end
  end
  for name in pairs(given) do
    if not is_free[name] then
      local known = table.concat(settings, ", "):gsub("=%d+", "")
      model.fail(
        "the model has no free dimension %s; it has %s",
        name,
        known == "" and "none" or known
      )
    end
  end
  return inputs, settings
end

return sizes
