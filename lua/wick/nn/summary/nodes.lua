--- A summary's rows for the nodes of a program.
local analysis = require "wick.static.analysis"
local arguments = require "wick.arguments"
local core = require "wick.core"
local graph = require "wick.static.graph"
local tree = require "wick.nn.tree"

local nodes = {}

--- Adds the memory of some outputs to a survey's. It stays unknown once a size depends on values.
---@param survey wick.nn.Survey
---@param ports wick.Port[]
function nodes.add_bytes(survey, ports)
  for _, port in ipairs(ports) do
    local bytes = math.floor((tonumber(port.dtype:match "%d+") or 8) / 8)
    for _, size in ipairs(port.shape) do
      if size == "?" then survey.output_bytes = nil end
      survey.has_free_sizes = survey.has_free_sizes or type(size) == "string"
      bytes = bytes * (type(size) == "number" and size or 1)
    end
    survey.output_bytes = survey.output_bytes and survey.output_bytes + bytes
  end
end

--- The captured tensors that are parameters, each with whether it is trainable; the rest are buffers.
--- A program from a file does not know its frozen ones, so those are floats that it only reads.
---@param g wick.Graph
---@return table<wick.Tensor, boolean> parameters, wick.Tensor[] buffers
local function sort_captures(g)
  local marked, knows, written = {}, false, analysis.written(g)
  for parameter in pairs(tree.parameters) do
    local is_alive, identity = pcall(core.identity, parameter)
    if is_alive and identity then marked[identity] = true end
  end
  for _, value in ipairs(g.captures) do
    knows = knows or value.data ~= nil and marked[core.identity(value.data)] == true
  end
  local parameters, buffers = {}, {}
  for _, value in ipairs(g.captures) do
    local data = value.data
    local is_weight = data
      and data:is_floating_point()
      and value.attributes.trainable ~= false
      and not written[analysis.memory_of(value)]
    for _, node in ipairs(value.consumers) do
      is_weight = is_weight
        and node.arguments.running_mean ~= value
        and node.arguments.running_var ~= value
    end
    if data and knows then is_weight = marked[core.identity(data)] end
    if data and (is_weight or graph.is_trainable(value)) then
      parameters[data] = graph.is_trainable(value)
    else
      buffers[#buffers + 1] = data
    end
  end
  return parameters, buffers
end

--- What `Program:infer` takes for arguments by position or by name.
---@param program wick.static.Program
---@param given {n: integer, [integer]: any}
---@return table<string, any>
local function by_name(program, given)
  if given.n == 1 and arguments.is_options(given[1]) then return given[1] end
  if given.n > #program.inputs then
    arguments.fail("summary", "the program takes %d inputs, got %d", #program.inputs, given.n)
  end
  local named = {}
  for i = 1, given.n do
    named[program.inputs[i].name] = given[i]
  end
  return named
end

---@param program wick.static.Program
---@param given {n: integer, [integer]: any}
---@return wick.nn.Survey
function nodes.survey(program, given)
  local g = graph.of(program)
  local inferred = given.n > 0 and program:infer(by_name(program, given)) or { values = {} }
  local parameters, buffers = sort_captures(g)
  local survey =
    { rows = {}, inputs = inferred.inputs or program.inputs, buffers = buffers, output_bytes = 0 }
  function survey.is_trainable(parameter) return parameters[parameter] end
  local function add_row(name, op, inputs, outputs)
    local row, seen = { name = name, type = op, depth = 1, parameters = {}, outputs = {} }, {}
    for _, value in ipairs(inputs) do
      if parameters[value.data] ~= nil and not seen[value] then
        table.insert(row.parameters, value.data)
      end
      seen[value] = true
    end
    for i, value in ipairs(outputs) do
      local known = inferred.values[value.name] or value
      row.outputs[i] = { shape = { (table.unpack or unpack)(known.shape) }, dtype = known.dtype }
      local is_new = value.producer and analysis.origin(value) == value and not value._is_number
      if is_new then nodes.add_bytes(survey, { row.outputs[i] }) end
    end
    table.insert(survey.rows, row)
  end
  for _, node in ipairs(g.nodes) do
    add_row(
      node.name,
      node.op,
      node.inputs,
      node.outputs[1] and node.outputs or { node._written[1] }
    )
  end
  for _, value in ipairs(g.captures) do
    if parameters[value.data] ~= nil and not value.consumers[1] then
      add_row(value.name, "parameter", { value }, { value })
    end
  end
  return survey
end

return nodes
