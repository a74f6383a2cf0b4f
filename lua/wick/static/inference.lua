--- What a program will do at given sizes, found without running it.
local analysis = require "wick.static.analysis"
local arguments = require "wick.arguments"
local building = require "wick.static.building"
local core = require "wick.core"
local graph = require "wick.static.graph"
local passes = require "wick.static.passes"
local rewrite = require "wick.static.rewrite"
local specs = require "wick.static.spec"

local inference = {}

---@class wick.static.Program
local Program = {}
inference.methods = Program

---@param name string
---@param input wick.static.Value
---@param given any
---@return wick.Port
local function given_spec(name, input, given)
  if type(given) == "string" then return specs.parse(name, input.name, input.shape, given) end
  if core.is_tensor(given) then return specs.parse(name, input.name, given) end
  if type(given) == "table" and (given.shape or given.dtype) then
    return specs.parse(name, input.name, given.shape or input.shape, given.dtype or input.dtype)
  end
  return specs.parse(name, input.name, given, input.dtype)
end

--- A spec for each input, from shapes, dtypes or tensors for some and sizes for free dimensions.
---@param name string the function to blame
---@param inputs wick.static.Value[]
---@param given table<string, any>
---@param otherwise integer? for the free dimensions that this leaves open
---@return table<wick.static.Value, wick.Port>
function inference.settle(name, inputs, given, otherwise)
  local known, is_input, settled, sizes, sources = { "*" }, {}, {}, {}, {}
  for _, input in ipairs(inputs) do
    is_input[input.name], known[#known + 1] = true, input.name
  end
  for _, input in ipairs(inputs) do
    for _, size in ipairs(input.shape) do
      local is_new = type(size) == "string" and not sources[size]
      if is_new and not is_input[size] then known[#known + 1] = tostring(size) end
      if is_new then sources[size] = "as given" end
      if is_new and type(given[size]) == "number" then
        sizes[size] = specs.parse(name, size, { given[size] }).shape[1]
      end
    end
  end
  arguments.parse(name, known, given)
  for _, input in ipairs(inputs) do
    local is_given = given[input.name] ~= nil and not sizes[input.name]
    local spec = is_given and given_spec(name, input, given[input.name]) or rewrite.spec_of(input)
    local fits = #spec.shape == #input.shape
    for i, size in ipairs(fits and is_given and input.shape or {}) do
      local actual = spec.shape[i]
      fits = fits and (type(size) == "string" or size == actual)
      if type(size) == "string" and type(actual) == "number" and not sizes[size] then
        sizes[size], sources[size] = actual, ('in input "%s"'):format(input.name)
      elseif type(size) == "string" and type(actual) == "number" and sizes[size] ~= actual then
        local message = '%s is %d %s but %d in input "%s"'
        arguments.fail(name, message, size, sizes[size], sources[size], actual, input.name)
      end
    end
    if not fits then
      local wanted, got = table.concat(input.shape, ", "), table.concat(spec.shape, ", ")
      arguments.fail(name, 'input "%s" must have shape [%s], got [%s]', input.name, wanted, got)
    end
    settled[input] = spec
  end
  for _, spec in pairs(settled) do
    for i, size in ipairs(spec.shape) do
      spec.shape[i] = type(size) == "string" and (sizes[size] or otherwise) or size
    end
  end
  return settled
end

---@param value wick.static.Value
---@param name string?
---@return wick.Port
local function port_of(value, name)
  return { name = name or value.name, shape = value.shape, dtype = value.dtype }
end

---@param name string
---@param program wick.static.Program
---@param given any
---@return wick.Graph
local function specialise(name, program, given)
  arguments.expect(
    given == nil or arguments.is_plain(given),
    name,
    "the argument",
    "a table",
    given
  )
  local g = graph.of(program)
  local recipe = { specs = inference.settle(name, g.inputs, given or {}), keeps_names = true }
  return graph.of(building.wrap(rewrite.derive(name, g, recipe).draft, {}))
end

--- The shapes and dtypes that follow from those of some inputs. `given` has, by name, a shape, a dtype,
--- a spec or a tensor for an input, or a size for a free dimension. The result has lists of
--- `{name, shape, dtype}` for the `inputs`, the `outputs` and the captured `state`, and all `values`
--- by name. A conflict is an error that names the op and the line that made it.
---@param given table<string, any>?
---@return {inputs: wick.Port[], outputs: wick.Port[], state: wick.Port[], values: table<string, wick.Port>}
function Program:infer(given)
  local g = specialise("infer", self, given)
  local found = { inputs = {}, outputs = {}, state = {}, values = {} }
  for _, value in ipairs(g.values) do
    local list = value.kind == "input" and found.inputs or value.kind == "capture" and found.state
    if list then list[#list + 1] = port_of(value) end
    if value.kind ~= "number" then found.values[value.name] = port_of(value) end
  end
  for i, port in ipairs(g.output_ports) do
    found.outputs[i] = port_of(g.outputs[i], port.name)
  end
  return found
end

---@param value wick.static.Value
---@return integer
local function bytes_of(value)
  local bytes = value.dtype == "bool" and 1 or math.floor(tonumber(value.dtype:match "%d+") / 8)
  for _, size in ipairs(value.shape) do
    if type(size) == "string" and value.producer then
      local node = value.producer ---@cast node wick.static.Node
      arguments.fail("memory_usage", "the size of %s (%s) depends on values", node.name, node.place)
    elseif type(size) == "string" then
      arguments.fail("memory_usage", "give a size for the free dimension %s", size)
    end
    bytes = bytes * size
  end
  return bytes
end

---@param values wick.static.Value[]
---@param kind string
---@return integer
local function total_bytes(values, kind)
  local total = 0
  for _, value in ipairs(values) do
    local counts = value.kind == kind and analysis.origin(value) == value and not value._is_number
    total = total + (counts and bytes_of(value) or 0)
  end
  return total
end

--- The bytes that a call would take in the present grad mode, for sizes given as to `infer`:
--- `input_bytes`, `state_bytes` (captured tensors), `arena_bytes`, `result_bytes` (results, gradients
--- and what a backward pass keeps) and their `total_bytes`. They are the plan's own if `is_planned`.
--- A program with branches or loops has no one plan, so each value is counted once as a result.
---@param given table<string, any>?
---@return table<string, any>
function Program:memory_usage(given)
  local g = specialise("memory_usage", self, given)
  local usage = {
    input_bytes = total_bytes(g.inputs, "input"),
    state_bytes = total_bytes(g.captures, "capture"),
  }
  local plan = core.foresee("memory_usage", passes.apply(rewrite.runnable("memory_usage", g, {})))
  usage.is_planned, usage.arena_bytes = plan.obstacle == nil, plan.arena_bytes or 0
  usage.result_bytes = plan.result_bytes or total_bytes(g.named.values, "result")
  usage.total_bytes = usage.input_bytes + usage.state_bytes + usage.arena_bytes + usage.result_bytes
  return usage
end

return inference
