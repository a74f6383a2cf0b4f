--- Giving results that were computed elsewhere the gradients of the group of nodes they stand for.
local core = require "wick.core"
local gradients = require "wick.gradients"
local partition = require "wick.static.partition"

local unpack = table.unpack or unpack

--- The gradients of a group, from its own nodes run once more.
---@param name string
---@param group wick.Unit
---@param saved wick.Tensor[]
---@param seeds wick.Tensor[]
---@return table<integer, wick.Tensor> by the positions of the group's inputs
local function native_gradients(name, group, saved, seeds)
  local tensors, leaves, places, roots, root_seeds, found = {}, {}, {}, {}, {}, {}
  for i, tensor in ipairs(saved) do
    tensors[i] = tensor
    if tensor:is_floating_point() then
      -- A copy gets only its own gradient, even if another input was computed from this one.
      tensors[i] = core.internal.track_grad(tensor):clone()
      leaves[#leaves + 1], places[#leaves + 1] = tensors[i], i
    end
  end
  for i, output in ipairs((partition.replay(name, group, tensors))) do
    if output.requires_grad then
      roots[#roots + 1], root_seeds[#roots + 1] = output, seeds[i]
    end
  end
  if not roots[1] then return found end
  -- A trace cannot always tell which gradients will be absent, so each starts from zeros.
  for _, leaf in ipairs(leaves) do
    roots[#roots + 1], root_seeds[#roots + 1] = leaf, core.functions.zeros_like(leaf)
  end
  local given = { grad_outputs = root_seeds, create_graph = true }
  for i, gradient in ipairs(gradients.grad(roots, leaves, given)) do
    found[places[i]] = gradient
  end
  return found
end

--- The outputs of a node that need a gradient when only its input `probed` does.
---@param name string
---@param node wick.static.Node
---@param probed wick.static.Value
---@param tensors table<integer, wick.Tensor> by the ids of values
---@return wick.static.Value[]
local function reached_from(name, node, probed, tensors)
  local alone, given, reached = { inputs = {}, nodes = { node }, outputs = node.outputs }, {}, {}
  for _, value in ipairs(node.inputs) do
    if value.kind ~= "number" then
      local tensor = tensors[value.id]:detach()
      table.insert(alone.inputs, value)
      table.insert(given, value == probed and core.internal.track_grad(tensor) or tensor)
    end
  end
  for i, output in ipairs((partition.replay(name, alone, given))) do
    if output.requires_grad then reached[#reached + 1] = node.outputs[i] end
  end
  return reached
end

--- For each value of a group, the set of the positions of the inputs that its gradient goes to.
---@param name string
---@param group wick.Unit
---@param tensors wick.Tensor[]
---@return table<wick.static.Value, table<integer, true>>
local function find_sources(name, group, tensors)
  local sources = {}
  for i, value in ipairs(group.inputs) do
    sources[value] = tensors[i]:is_floating_point() and { [i] = true } or nil
  end
  local function pass_on(input, outputs)
    for _, value in ipairs(outputs) do
      sources[value] = sources[value] or {}
      for position in pairs(sources[input]) do
        sources[value][position] = true
      end
    end
  end
  local function probe()
    local _, copier = partition.replay(name, group, tensors)
    for _, node in ipairs(group.nodes) do
      for _, input in ipairs(node.inputs) do
        if sources[input] then pass_on(input, reached_from(name, node, input, copier.tensors)) end
      end
    end
    return {}, {}
  end
  -- The block is thrown away, so that the program gets none of these nodes.
  gradients.enable_grad(core.trace_block, probe, {}, {})
  return sources
end

---@param name string
---@param group wick.Unit
---@param operands wick.Tensor[]
---@param results wick.Tensor[]
---@return wick.Tensor[] with a history if any operand has one
local function attach_backward(name, group, operands, results)
  local Group = require("wick.autograd").Function:extend(name)
  function Group.forward(ctx, ...)
    ctx:save_for_backward(...)
    return unpack(results)
  end
  function Group.backward(ctx, ...)
    local found = gradients.enable_grad(native_gradients, name, group, ctx.saved_tensors, { ... })
    for i, gradient in pairs(found) do
      found[i] = gradient:clone() -- which has a history only if the pass asks for one
    end
    return unpack(found, 1, #operands)
  end
  return { Group.apply(unpack(operands)) }
end

--- A result needs a gradient only if the group's own would, or a buffer that is updated beside the
--- use of a weight would get that weight's history.
---@param name string the function to blame
---@param group wick.Unit
---@param tensors wick.Tensor[] for each input
---@param results wick.Tensor[] for each output, without a history
---@param may_change fun(value: wick.static.Value): boolean
---@return wick.Tensor[]
return function(name, group, tensors, results, may_change)
  local sources, is_source, operands = find_sources(name, group, tensors), {}, {}
  for _, value in ipairs(group.outputs) do
    for position in pairs(sources[value] or {}) do
      is_source[position] = true
    end
  end
  for i, tensor in ipairs(tensors) do
    operands[i] = is_source[i] and tensor or tensor:detach()
    -- After the call, the copies are in the plan that knows whether a gradient will need them.
    if may_change(group.inputs[i]) then operands[i] = operands[i]:clone() end
  end
  results = attach_backward(name, group, operands, results)
  for place, value in ipairs(group.outputs) do
    local own = {}
    for i, operand in ipairs(operands) do
      if sources[value] and sources[value][i] then own[#own + 1] = operand end
    end
    if #own < #operands then results[place] = core.internal.detach_unless(results[place], own) end
  end
  return results
end
