-- The least that a call of a network must do: the FLOPs of its products, and the bytes of the weights
-- that they read.
local wick = require "wick"

local work = {}

local FLOAT = 4

local function is_embedding(module) return module.num_embeddings ~= nil end

--- Gives `flops`, `bytes`, and `first_flops`: those of a first layer, whose input needs no gradient.
function work.of_call(net, input)
  local total, handles = { flops = 0, bytes = 0 }, {}
  local function add(weight, uses)
    total.flops = total.flops + 2 * weight:numel() * uses
    total.bytes = total.bytes + FLOAT * weight:numel()
  end
  local function count(module, inputs, output)
    if module.heads then -- scores, then their mix of the values; a causal layer needs half
      local share = module.c_attn and 0.5 or 1
      total.flops = total.flops + share * 4 * output:numel() * output:size(2)
    elseif module.hidden_size then
      for _, weight in ipairs(module:parameters()) do
        if weight.ndim == 2 then add(weight, output:numel() / module.hidden_size) end
      end
    elseif module.weight and module.weight.ndim > 1 and not is_embedding(module) then
      add(module.weight, output:numel() / output:size(module.weight.ndim == 4 and 2 or -1))
      if inputs[1] == input then total.first_flops = total.flops end
    end
  end
  for i, module in ipairs(net:modules()) do
    handles[i] = module:register_forward_hook(count)
  end
  wick.no_grad(net, input)
  for _, handle in ipairs(handles) do
    handle:remove()
  end
  return total
end

--- Each product has two gradients. Adam keeps two moments, and a step makes the gradient.
function work.of_training_step(net, input)
  local forward = work.of_call(net, input)
  return { flops = 3 * forward.flops - (forward.first_flops or 0), bytes = 4 * forward.bytes }
end

--- Of one more token, for a model that has a cache.
function work.of_token(model) return work.of_call(model, wick.zeros(1, 1, { dtype = "int64" })) end

return work
