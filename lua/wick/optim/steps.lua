--- Formulas that several optimizers or schedulers share. A `beta` is a number or a tensor of one element.
local steps = {}

--- The gradient with weight decay. None is skipped, since 0 times infinity is NaN.
---@param grad wick.Tensor
---@param param wick.Tensor
---@param decay number
---@return wick.Tensor
function steps.decayed(grad, param, decay)
  return decay == 0 and grad or grad:add(param, { alpha = decay })
end

--- Moves a running mean towards a value, keeping the share `beta`.
---@param mean wick.Tensor
---@param value wick.Tensor|number
---@param beta any
---@return wick.Tensor mean
function steps.average_(mean, value, beta) return mean:mul_(beta):add_(value * (1 - beta)) end

--- Updates Adam's two moments.
---@param state table
---@param grad wick.Tensor
---@param betas any[]
function steps.moments_(state, grad, betas)
  steps.average_(state.exp_avg, grad, betas[1])
  steps.average_(state.exp_avg_sq, grad:square(), betas[2])
end

--- The total weight of the values in a running mean that started as zero.
---@param beta any
---@param count wick.Tensor
---@return wick.Tensor
function steps.bias(beta, count) return 1 - beta ^ count:double() end

--- Moves each element towards zero by `amount`, and no further.
---@param x wick.Tensor
---@param amount any
---@return wick.Tensor
function steps.shrunk(x, amount) return x:abs():sub_(amount):clamp_(0):mul_(x:sign()) end

--- The point at a share of the way between two values.
---@param from number
---@param to number
---@param share number
---@return number
function steps.along_line(from, to, share) return from + (to - from) * share end

--- The same, slowly at both ends.
---@param from number
---@param to number
---@param share number
---@return number
function steps.along_cosine(from, to, share)
  return steps.along_line(to, from, (1 + math.cos(math.pi * share)) / 2)
end

return steps
