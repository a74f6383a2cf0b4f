--- The initializers that a user has put in place of a layer's own.
local wick = require "wick"

local chosen = {}

--- By role: "weight" or "bias".
---@type table<string, function?>
chosen.defaults = {}

---@type table<wick.Tensor, function?>
chosen.own = setmetatable({}, { __mode = "k" })

--- Fills a parameter with its own initializer, or else with the default for its role, and says
--- whether there was either. A parameter without a role, such as a norm's scale, takes no default.
---@param parameter wick.Tensor
---@param role string?
---@return boolean
function chosen.fill(parameter, role)
  local initializer = chosen.own[parameter] or role and chosen.defaults[role]
  if initializer and parameter:numel() > 0 then wick.no_grad(initializer, parameter) end
  return initializer ~= nil
end

return chosen
