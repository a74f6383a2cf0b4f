--- Optimizers and what goes with them. All that changes during training is kept in tensors, so a
--- whole step compiles.
local regularizers = require "wick.optim.regularizers"

---@class wick.optim
---@field [string] any
local optim = {
  L1Decay = regularizers.L1Decay,
  L2Decay = regularizers.L2Decay,
  Optimizer = require("wick.optim.optimizer").Optimizer,
  lr_scheduler = require "wick.optim.lr_scheduler",
}

for _, part in ipairs {
  "algorithms",
  "averages",
  "checkpoints",
  "more_algorithms",
  "trainer",
  "wrappers",
} do
  for name, value in pairs(require("wick.optim." .. part)) do
    optim[name] = value
  end
end

return optim
