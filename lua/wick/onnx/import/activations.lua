--- The activations that a node may name in an attribute.
local core = require "wick.core"
local shown = require("wick.io.source").shown

local ops = core.functions

-- By name in lower case: the function, and then a default for each of its numbers.
local ACTIVATIONS = {
  relu = { ops.relu },
  tanh = { ops.tanh },
  sigmoid = { ops.sigmoid },
  softsign = { ops.softsign },
  softplus = { ops.softplus },
  leakyrelu = { ops.leaky_relu, 0.01 },
  elu = { ops.elu, 1 },
  thresholdedrelu = { function(x, limit) return ops.where(x:gt(limit), x, 0) end, 1 },
  affine = { function(x, a, b) return x * a + b end, 1, 0 },
  scaledtanh = { function(x, a, b) return (x * b):tanh() * a end, 1, 1 },
  hardsigmoid = { function(x, a, b) return x:hardsigmoid { slope = a, offset = b } end, 0.2, 0.5 },
}

--- An activation, which takes the first of the alphas and of the betas out of their lists if it
--- has a use for them.
---@param node wick.onnx.Node
---@param name string
---@param alphas number[]
---@param betas number[]
---@return fun(x: wick.Tensor): wick.Tensor
return function(node, name, alphas, betas)
  local row = ACTIVATIONS[name:lower()]
  node:expect(row, 'the activation "%s" is not supported', shown(name))
  if not row[2] then return row[1] end
  local alpha = table.remove(alphas, 1) or row[2]
  if not row[3] then
    return function(x) return row[1](x, alpha) end
  end
  local beta = table.remove(betas, 1) or row[3]
  return function(x) return row[1](x, alpha, beta) end
end
