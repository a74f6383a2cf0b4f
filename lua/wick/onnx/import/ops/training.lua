--- The optimizer steps of ai.onnx.preview.training, which give new tensors and change none.
local core = require "wick.core"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

--- The inputs are the rate, the step count, all weights, all gradients, and each kind of state in
--- turn. The outputs are in the same order, without the gradients.
---@param node wick.onnx.Node
---@param states integer for each weight
---@param update fun(x: wick.Tensor, gradient: wick.Tensor, ...: wick.Tensor): ...
---@return ...
local function step(node, states, update)
  local count, results = math.floor((node.input_count - 2) / (2 + states)), {}
  local fits = count > 0 and count * (2 + states) + 2 == node.input_count
  node:expect(fits, "it cannot have %d inputs", node.input_count)
  for i = 1, count do
    local x, old = node:tensor(2 + i), {}
    for k = 1, states do
      old[k] = node:tensor(2 + (1 + k) * count + i)
    end
    local gradient = node:tensor(2 + count + i) + x * node:float("norm_coefficient", 0)
    for k, new in ipairs { update(x, gradient, table.unpack(old)) } do
      results[(k - 1) * count + i] = new:to(x.dtype)
    end
  end
  return table.unpack(results)
end

--- The rate and the step count.
---@param node wick.onnx.Node
---@return wick.Tensor, wick.Tensor
local function schedule(node)
  node:freeze(1)
  return node:tensor(1):double():reshape {}, node:tensor(2):double():reshape {}
end

onnx["ai.onnx.preview.training.Adagrad"] = function(node)
  local rate, time = schedule(node)
  rate = rate / (time * node:float("decay_factor", 0) + 1)
  return step(node, 1, function(x, gradient, squares)
    squares = squares + gradient:square()
    return x - rate * gradient / (squares:sqrt() + node:float("epsilon", 1e-6)), squares
  end)
end

onnx["ai.onnx.preview.training.Adam"] = function(node)
  local rate, time = schedule(node)
  local alpha, beta = node:float("alpha", 0.9), node:float("beta", 0.999)
  local correction = (1 - ops.pow(beta, time)):sqrt() / (1 - ops.pow(alpha, time))
  rate = rate * ops.where(time:gt(0), correction, 1)
  return step(node, 2, function(x, gradient, mean, squares)
    mean = mean * alpha + gradient * (1 - alpha)
    squares = squares * beta + gradient:square() * (1 - beta)
    x = x - rate * mean / (squares:sqrt() + node:float("epsilon", 1e-6))
    return x * (1 - node:float("norm_coefficient_post", 0)), mean, squares
  end)
end

onnx["ai.onnx.preview.training.Momentum"] = function(node)
  local rate, time = schedule(node)
  local alpha, beta = node:float "alpha", node:float "beta"
  local looks_ahead = node:choice("mode", "", { standard = false, nesterov = true })
  return step(node, 1, function(x, gradient, velocity)
    velocity = velocity * alpha + ops.where(time:gt(0), gradient * beta, gradient)
    return x - rate * (looks_ahead and gradient + velocity * alpha or velocity), velocity
  end)
end

return onnx
