--- Penalties whose gradients an optimizer adds to those of the loss.
local arguments = require "wick.arguments"
local class = require "wick.class"

local regularizers = {}

local Regularizer = class.plain_root "Regularizer"
regularizers.Regularizer = Regularizer

---@param ... any
function Regularizer:init(...)
  local name = class.name_of(self)
  local coeff = arguments.parse(name, { "coeff", required = 1 }, ...).coeff
  local fits = type(coeff) == "number" and coeff >= 0 and coeff < math.huge
  arguments.expect(fits, name, "coeff", "a finite number of at least 0", coeff)
  self.coeff = coeff
end

--- `L1Decay(coeff)`, as an optimizer's or a group's `regularizer`, has the effect of adding
--- `coeff * param:abs():sum()` to the loss.
---@class wick.optim.L1Decay
regularizers.L1Decay = Regularizer:extend "L1Decay"
regularizers.L1Decay._slope = function(param) return param:sign() end

--- `L2Decay(coeff)` has that of adding `coeff / 2 * param:square():sum()`.
---@class wick.optim.L2Decay
regularizers.L2Decay = Regularizer:extend "L2Decay"
regularizers.L2Decay._slope = function(param) return param end

return regularizers
