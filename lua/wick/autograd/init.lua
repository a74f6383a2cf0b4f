--- Backward passes from several tensors, and functions with gradients of their own.
local arguments = require "wick.arguments"
local core = require "wick.core"

local unpack = table.unpack or unpack

local autograd = {
  Function = require "wick.autograd.function",
  checkpoint = require("wick.autograd.checkpoint").checkpoint,
}
for name, fn in pairs(require "wick.profiler.anomaly") do
  autograd[name] = fn
end

local BACKWARD = {
  "tensors",
  "grad_tensors",
  "retain_graph",
  "create_graph",
  "inputs",
  required = 1,
  lists = { tensors = true, inputs = true },
}

--- One backward pass from a tensor or a list of them, which adds to the `.grad` of the leaves.
--- `grad_tensors` has the gradient that each starts with; `false` stands for 1, where the tensor has
--- one element. The other options are `retain_graph`, `create_graph` and `inputs`, as in `backward`.
---@param tensors wick.Tensor|wick.Tensor[]
---@param ... any
function autograd.backward(tensors, ...)
  local given = arguments.parse("backward", BACKWARD, tensors, ...)
  local seeds = given.grad_tensors
  local is_listed = type(seeds) == "table" and (core.is_tensor(seeds[1]) or seeds[1] == false)
  if
    seeds ~= nil and (core.is_tensor(seeds) or core.is_tensor(given.tensors) and not is_listed)
  then
    given.grad_tensors = { seeds }
  end
  for _, key in ipairs { "tensors", "inputs" } do
    if core.is_tensor(given[key]) then given[key] = { given[key] } end
  end
  core.internal.backward_all(given)
end

---@param what string
---@param given any a tensor, or a list or a table by name of them
---@return wick.Tensor[] tensors, string[] names
local function tensors_in(what, given)
  if core.is_tensor(given) then return { given }, {} end
  arguments.expect(arguments.is_plain(given), "to_program", what, "a table of tensors", given)
  local tensors, names = {}, {}
  for key, value in pairs(given) do
    arguments.expect(core.is_tensor(value), "to_program", "each of " .. what, "a tensor", value)
    if type(key) == "string" and #given == 0 then
      names[#names + 1] = key
    elseif type(key) ~= "number" or key < 1 or key > #given then
      arguments.fail("to_program", "%s must be a list or have only names", what)
    end
  end
  table.sort(names)
  for i = 1, #given + #names do
    tensors[i] = given[names[i] or i]
  end
  return tensors, names
end

--- The computation that the tape has recorded for `outputs`, as a program that returns them, and a
--- list of the tensors for its inputs: `program(table.unpack(leaves))` repeats the computation.
---
--- `inputs`, a list or a table by name, chooses the first inputs: leaves, inner values, or tensors
--- that need no gradient. The other leaves follow in the order of their use, with `false` in the list
--- for one that no longer exists. The tape has only ops with gradients, so a tensor that needs none
--- is a leaf too, however it was made; unless the tape saved it, it must be in `inputs`.
---@param outputs wick.Tensor|wick.Tensor[]
---@param inputs? wick.Tensor[]|table<string, wick.Tensor>
---@return wick.static.Program program, (wick.Tensor|false)[] leaves
function autograd.to_program(outputs, inputs)
  local recording, trace = require "wick.autograd.recording", require "wick.static.trace"
  local chosen, names = tensors_in("inputs", inputs or {})
  local roots = tensors_in("outputs", outputs)
  local is_list = core.is_tensor(outputs) or #outputs > 0
  arguments.expect(is_list, "to_program", "outputs", "a tensor or a list of them", outputs)
  local recorded, specs, leaves = recording.read(roots, chosen), {}, {}
  for i, input in ipairs(recorded.inputs) do
    local name = names[i] or ("input" .. i)
    if not recorded.used[i] then
      arguments.fail("to_program", 'the tape shows no use of input "%s" as it is now', name)
    end
    specs[i], leaves[i] =
      require("wick.static.spec").spec(name, input.shape, input.dtype), input.value or false
  end
  local function replay(...) return unpack(recording.replay(recorded, { ... })) end
  return trace.trace(replay, specs), leaves
end

return autograd
