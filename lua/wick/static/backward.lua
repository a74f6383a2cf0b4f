--- Adding gradients to a program that is built by hand.
local analysis = require "wick.static.analysis"
local arguments = require "wick.arguments"
local building = require "wick.static.building"
local core = require "wick.core"
local drafts = require "wick.static.drafts"
local editing = require "wick.static.editing"
local gradients = require "wick.gradients"
local graph = require "wick.static.graph"

local backward = {}

---@param name string
---@param what string
---@param target any
---@return wick.static.Program
local function program_of(name, what, target)
  local program = graph.is_value(target) and target._graph.program
    or drafts.open[core.symbol_of(target) or false]
  arguments.expect(program, name, what, "a symbolic tensor or a value of a program", target)
  return program
end

---@param values wick.static.Value[]
---@return wick.Tensor[]
local function tensors_of(values)
  local tensors = {}
  for i, value in ipairs(values) do
    tensors[i] = value:tensor()
  end
  return tensors
end

---@param value wick.static.Value
---@return boolean
local function is_float(value) return value.dtype:find "float" ~= nil end

--- Has the inputs that the values come from require gradients, if those values do not yet.
---@param name string
---@param program wick.static.Program
---@param values wick.static.Value[]
local function track(name, program, values)
  local g, untracked, inputs = graph.of(program), {}, {}
  for _, value in ipairs(values) do
    if not is_float(value) then
      arguments.fail(name, "%s is %s and has no gradient", value.name, value.dtype)
    end
    if not value:tensor().requires_grad then untracked[#untracked + 1] = value end
  end
  for _, input in ipairs(editing.used_inputs(g, analysis.needed(g, untracked, {}), untracked)) do
    inputs[input] = is_float(input) and not input.requires_grad or nil
  end
  if next(inputs) == nil then return end
  if program._is_recording then
    arguments.fail(name, "take the gradient for an input outside program:record")
  end
  building.edit(name, program, function(copier) copier:copy(g.nodes) end, inputs)
end

local GRADIENTS = {
  "targets",
  "inputs",
  "target_gradients",
  "no_grad_set",
  "create_graph",
  required = 2,
  lists = { no_grad_set = true },
}

--- Appends the gradients of the sum of `targets` for `inputs`, which may be any values or parameters,
--- and gives their symbolic tensors: an array for an array, with `false` where no gradient arrives.
--- `target_gradients` are the seeds, ones by default; none passes through the values in `no_grad_set`;
--- and `create_graph` lets the results be differentiated in turn.
---@param targets wick.Tensor|wick.Tensor[]
---@param inputs wick.Tensor|wick.Tensor[]
---@param ... any `target_gradients`, `no_grad_set`, `create_graph`
---@return any
function backward.gradients(targets, inputs, ...)
  local name = "gradients"
  local given = arguments.parse(name, GRADIENTS, targets, inputs, ...)
  local program = program_of(name, "a target", editing.as_list(given.targets)[1])
  local g = building.open(name, program)
  local roots = editing.find_all(name, g, given.targets)
  local wanted = editing.find_all(name, g, given.inputs)
  local excluded = editing.find_all(name, g, given.no_grad_set or {})
  local seeds = arguments.is_plain(given.targets) and given.target_gradients
    or { given.target_gradients }
  arguments.expect(
    arguments.is_plain(seeds) and #seeds <= #roots,
    name,
    "target_gradients",
    "a list with one for each target",
    seeds
  )
  for _, root in ipairs(roots) do
    if root.producer and root.producer.op == "grad" and not root.requires_grad then
      arguments.fail(name, "%s is a gradient; take it with create_graph = true", root.name)
    end
  end
  track(name, program, wanted)
  local found = program:record(gradients.enable_grad, function()
    local outputs, starts = tensors_of(roots), {}
    for i, output in ipairs(outputs) do
      starts[i] = seeds[i] or output:ones_like()
    end
    return core.internal.grad(outputs, tensors_of(wanted), starts, {
      retain_graph = true,
      create_graph = given.create_graph,
      allow_unused = true,
      exclude = excluded[1] and tensors_of(excluded),
    })
  end)
  if arguments.is_plain(given.inputs) then return found end
  return found[1] or nil
end

local APPEND = {
  "loss",
  "parameter_list",
  "no_grad_set",
  "gradient",
  required = 1,
  lists = { parameter_list = true, no_grad_set = true },
}

--- Appends a backward pass that sets the `.grad` of each parameter afresh in each run, for an
--- optimizer's step to follow. The parameters are `parameter_list`, or all tensors captured so far
--- that require gradients; the others are left with no `.grad`. No gradient passes through the values in `no_grad_set`. `gradient` is the seed.
--- Gives a pair `{parameter, gradient}` for each that gets one, with the gradient symbolic.
---@param loss wick.Tensor
---@param ... any `parameter_list`, `no_grad_set`, `gradient`
---@return {[1]: wick.Tensor, [2]: wick.Tensor}[]
function backward.append_backward(loss, ...)
  local name = "append_backward"
  local given = arguments.parse(name, APPEND, loss, ...)
  local program = program_of(name, "loss", given.loss)
  local g = building.open(name, program)
  local root, excluded =
    graph.find(name, g, given.loss), editing.find_all(name, g, given.no_grad_set or {})
  local parameters = {}
  for _, reference in ipairs(editing.as_list(given.parameter_list or g.captures)) do
    -- A parameter that the program never uses gets no gradient, as in eager code.
    local is_real = core.is_tensor(reference) and not core.symbol_of(reference)
    local tensor = is_real and reference or graph.find(name, g, reference).data
    if given.parameter_list then
      arguments.expect(tensor, name, "a parameter", "a captured tensor", reference)
    end
    if tensor and tensor.requires_grad then parameters[#parameters + 1] = tensor end
  end
  if #parameters == 0 then arguments.fail(name, "no parameter requires gradients") end
  local others = {}
  for _, value in ipairs(g.captures) do
    if value.requires_grad and not value.data.is_leaf then
      local message =
        "%s, which %s takes, was computed from a parameter at once; do that inside program:record"
      arguments.fail(
        name,
        message,
        value.name,
        value.consumers[1] and value.consumers[1].name or "a node"
      )
    end
    others[#others + 1] = value.requires_grad and value.data or nil
  end
  local function run_backward()
    root:tensor():backward {
      gradient = given.gradient,
      retain_graph = true,
      inputs = parameters,
      exclude = excluded[1] and tensors_of(excluded),
    }
  end
  return program:record(gradients.enable_grad, function()
    local pairs_found = {}
    for _, list in ipairs { parameters, others } do
      for _, parameter in ipairs(list) do
        parameter.grad = nil
      end
    end
    run_backward()
    for _, parameter in ipairs(parameters) do
      local gradient = parameter.grad
      pairs_found[#pairs_found + 1] = gradient and { parameter, gradient }
    end
    return pairs_found
  end)
end

return backward
