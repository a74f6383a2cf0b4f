--- Makes a program of an MXNet symbol file and its parameters.
local arguments = require "wick.arguments"
local attributes = require "wick.io.mxnet.attributes"
local check_options = require "wick.static.options"
local core = require "wick.core"
local graph = require "wick.io.mxnet.graph"
local inputs = require "wick.io.mxnet.inputs"
local programs = require "wick.static.program"
local sources = require "wick.io.source"
local specs = require "wick.static.spec"

local unpack = table.unpack or unpack

local symbol = {}

local NAME = "read_mxnet"

--- Each gives a tensor, a list of them, or a function from an output's number to its tensor.
---@type table<string, function>
local OPS = {}
for _, part in ipairs { "formulas", "layers", "sequences", "shapes" } do
  for name, op in pairs(require("wick.io.mxnet." .. part)) do
    OPS[name] = op
  end
end

---@param result any what an op gave
---@param number integer
---@return wick.Tensor
local function output_of(result, number)
  if type(result) == "function" then return result(number) end
  local found = (core.is_tensor(result) and { result } or result)[number]
  return found or error(("its output %d is not supported"):format(number - 1), 0)
end

-- These have inputs that an attribute can turn off. The others need all that their function names.
local LEAST_INPUTS = {
  Convolution = 2,
  Convolution_v1 = 2,
  Deconvolution = 2,
  FullyConnected = 2,
  LeakyReLU = 1,
  RNN = 3,
  SequenceLast = 1,
  SequenceMask = 1,
  SequenceReverse = 1,
  UpSampling = 1,
  _contrib_BilinearResize2D = 1,
}

---@param node wick.MxnetNode
---@param operands wick.Tensor[]
---@return any
local function apply(node, operands)
  local a, op = attributes.new(node.texts), OPS[node.op]
  a:expect_input(#operands >= (LEAST_INPUTS[node.op] or debug.getinfo(op, "u").nparams - 1))
  local result = op(a, unpack(operands))
  a:expect_all_read()
  return result
end

--- The inputs that the user describes, and then the other variables that have no parameter.
---@param source wick.Source
---@param nodes wick.MxnetNode[]
---@param params table<string, wick.Tensor>
---@param given wick.Port[]
---@return wick.Port[]
local function find_inputs(source, nodes, params, given)
  local found, is_settled, missing, hints = {}, {}, {}, inputs.suggested(nodes, params)
  for _, node in ipairs(nodes) do
    if node.op == "null" then is_settled[node.name] = false end
  end
  for i, spec in ipairs(given) do
    if is_settled[spec.name] ~= false then
      local message = is_settled[spec.name] and 'input "%s" is given twice'
        or 'it has no input "%s"'
      source:fail(message, sources.shown(spec.name))
    end
    found[i], is_settled[spec.name] = spec, true
  end
  for _, node in ipairs(nodes) do
    if node.op == "null" and not is_settled[node.name] and not params[node.name] then
      -- Gluon notes the shapes of weights too, and one that is absent must not pass for an input.
      local spec = not (node.is_weight or node.texts.__lr_mult__)
        and sources.attempt(source, graph.title(node), inputs.describe, node, hints[node])
      found[#found + 1], missing[node.name] = spec or nil, not spec or nil
      is_settled[node.name] = true
    end
  end
  if next(missing) then
    local message = "these are not among the parameters: %s; describe any that are inputs with "
      .. "{inputs = {wick.spec(name, shape), ...}}"
    source:fail(message, sources.listed(missing))
  end
  if #found > graph.MOST_INPUTS then source:fail("it has over %d inputs", graph.MOST_INPUTS) end
  return found
end

---@param source wick.Source
---@param nodes wick.MxnetNode[]
---@param heads wick.MxnetEntry[]
---@param variable fun(name: string): wick.Tensor
---@return wick.Tensor[] outputs
local function run_nodes(source, nodes, heads, variable)
  local results = {}
  local function values_of(entries)
    local values = {}
    for i, entry in ipairs(entries) do
      local title = graph.title(entry.node)
      values[i] = sources.attempt(source, title, output_of, results[entry.node], entry.output)
    end
    return values
  end
  for _, node in ipairs(nodes) do
    results[node] = node.op == "null" and variable(node.name)
      or sources.attempt(source, graph.title(node), apply, node, values_of(node.inputs))
  end
  return values_of(heads)
end

--- MXNet's names for the outputs, with a number where those would clash.
---@param nodes wick.MxnetNode[]
---@param heads wick.MxnetEntry[]
---@return string[]
local function output_names(nodes, heads)
  local names, is_taken = {}, {}
  for _, node in ipairs(nodes) do
    if node.op == "null" then is_taken[node.name] = true end
  end
  for i, entry in ipairs(heads) do
    local name = entry.node.name .. "_output"
    while is_taken[name] do
      name = name .. (i - 1)
    end
    names[i], is_taken[name] = name, true
  end
  return names
end

---@param handle userdata
---@param params table<string, wick.Tensor>
local function name_weights(handle, params)
  local names = {}
  for name, tensor in pairs(params) do
    names[core.identity(tensor)] = name ~= "" and name or nil
  end
  for position = 1, (select(3, core.program_counts(handle))) do
    local id, tensor = core.program_capture(handle, position)
    local name = names[core.identity(tensor)]
    if name then core.set_attributes(NAME, handle, "value", id, { name = name }) end
  end
end

--- Checks `inputs`, and the options of a program.
---@param options any
---@return wick.Port[] inputs, table others
function symbol.split_options(options)
  arguments.expect(
    options == nil or arguments.is_plain(options),
    NAME,
    "options",
    "a table",
    options
  )
  local given, others = options and options.inputs or {}, {}
  for key, value in pairs(options or {}) do
    if key ~= "inputs" then others[key] = value end
  end
  check_options(NAME, others)
  local is_list = arguments.is_plain(given)
  for key, spec in pairs(is_list and given or {}) do
    is_list = is_list and type(key) == "number" and specs.is_spec(spec)
  end
  arguments.expect(is_list, NAME, "inputs", "a list of wick.spec", given)
  return given, others
end

--- The program for the symbol file in `source`.
---@param source wick.Source
---@param params table<string, wick.Tensor>
---@param given wick.Port[] the inputs that the user describes
---@param options table
---@return wick.static.Program
function symbol.load(source, params, given, options)
  local nodes, heads = graph.read(source)
  local unsupported = {}
  for _, node in ipairs(nodes) do
    if node.op ~= "null" and not OPS[node.op] then unsupported[node.op] = true end
  end
  if next(unsupported) then
    source:fail("these ops are not supported: %s", sources.listed(unsupported))
  end
  if params[1] then source:fail "its parameters have no names" end
  local ports, symbolic, results = find_inputs(source, nodes, params, given), {}, {}
  local function variable(name) return symbolic[name] or params[name] end
  local handle = core.trace(function(tensors)
    for i, port in ipairs(ports) do
      symbolic[port.name] = tensors[i]
    end
    return run_nodes(source, nodes, heads, variable), output_names(nodes, heads)
  end, ports, check_options(NAME, options))
  name_weights(handle, params)
  for i = 1, #heads do
    results[i] = { tensor = i }
  end
  return programs.wrap(handle, results)
end

return symbol
