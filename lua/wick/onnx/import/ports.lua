--- The inputs and outputs of an ONNX model, as those of a program.
local core = require "wick.core"
local shown = require("wick.io.source").shown
local tensors = require "wick.onnx.import.tensors"
local tree = require "wick.static.tree"
local values = require "wick.onnx.import.values"

local ports = {}

local MOST_INPUTS = 4096

-- Exporters write these for sizes that have nothing to do with each other.
local ANONYMOUS = { [""] = true, ["?"] = true, ["-1"] = true, None = true, unk = true }

--- Whether a program and its file can hold a name.
---@param name string
---@return boolean
function ports.is_name(name)
  return name ~= "" and not name:find("\0", 1, true) and core.is_utf8(name)
end

---@param value wick.onnx.Message
---@return wick.onnx.Message?
local function tensor_type(value)
  local form = value.type
  form = form and form.optional and form.optional.type or form
  return form and form.tensor
end

---@param source wick.Source
---@param input wick.onnx.Message
---@return wick.Port
local function declared_spec(source, input)
  local function expect(ok, problem)
    if not ok then source:fail('input "%s": %s', shown(input.name), problem) end
  end
  local form, shape = tensor_type(input), {}
  expect(form, "it is not a tensor")
  ---@cast form wick.onnx.Message
  local dtype, problem = tensors.dtype(form.type)
  expect(dtype, problem)
  expect(form.shape, "the model does not say its shape; give one in wick.onnx.load's inputs")
  for i, dim in ipairs(form.shape.dims) do
    local is_named = not ANONYMOUS[dim.name] and ports.is_name(dim.name)
    local is_fixed = dim.size and dim.size >= 0
    shape[i] = is_fixed and dim.size or is_named and dim.name or input.name .. "." .. i
  end
  return { name = input.name, shape = shape, dtype = dtype }
end

--- An input that has an initializer is a constant, unless the user describes it.
---@param source wick.Source
---@param graph wick.onnx.Message
---@param overrides wick.Port[]
---@return wick.Port[]
function ports.inputs(source, graph, overrides)
  local given, is_stored, specs = {}, {}, {}
  for _, spec in ipairs(overrides) do
    given[spec.name] = spec
  end
  for _, initializer in ipairs(graph.initializers) do
    is_stored[initializer.name] = true
  end
  for _, input in ipairs(graph.inputs) do
    local name = input.name
    if given[name] or not is_stored[name] then
      if not ports.is_name(name) then source:fail('"%s" cannot name an input', shown(name)) end
      specs[#specs + 1], given[name] = given[name] or declared_spec(source, input), nil
    end
  end
  if next(given) then source:fail('it has no input "%s"', shown(next(given))) end
  if #specs > MOST_INPUTS then source:fail("it has over %d inputs", MOST_INPUTS) end
  return specs
end

--- A sequence becomes a list, and an empty optional nil.
---@param graph wick.onnx.Message
---@param results any[]
---@return wick.Template[] templates, wick.Tensor[] outputs, string[] names
function ports.outputs(graph, results)
  local templates, outputs, names, seen = {}, {}, {}, {}
  local function expect(ok, name, format, ...)
    if not ok then error(('output "%s": %s'):format(shown(name), format:format(...)), 0) end
  end
  local function renumber(template, offset)
    template.tensor = template.tensor and template.tensor + offset
    for _, item in ipairs(template.items or {}) do
      renumber(item, offset)
    end
    return template
  end
  if #graph.outputs == 0 then error("it has no outputs", 0) end
  for i, output in ipairs(graph.outputs) do
    local name, form = output.name, tensor_type(output)
    local value = results[i] ~= values.NONE and values.concrete(results[i]) or nil
    local declared, found = form and tensors.dtype(form.type), core.is_tensor(value) and value.dtype
    expect(ports.is_name(name), name, "that cannot be a name")
    local agrees = not declared or not found or declared == found
    expect(agrees, name, "it is declared as %s, but is %s", declared, found)
    local parts, leaves, paths = tree.flatten("load", name, core.is_tensor, value)
    templates[i] = renumber(parts[1], #outputs)
    for j, leaf in ipairs(leaves) do
      -- The caller may write to a result, so it shares memory with no weight, input or other result.
      local is_own = core.is_computed(leaf) and not seen[leaf]
      outputs[#outputs + 1] = is_own and leaf:contiguous()
        or leaf:clone { memory_format = "contiguous" }
      names[#outputs], seen[leaf] = paths[j], true
    end
  end
  return templates, outputs, names
end

return ports
