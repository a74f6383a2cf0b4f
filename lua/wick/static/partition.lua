--- Putting one node in the place of each group of supported nodes.
local arguments = require "wick.arguments"
local blocks = require "wick.static.blocks"
local building = require "wick.static.building"
local core = require "wick.core"
local gradients = require "wick.gradients"
local graph = require "wick.static.graph"
local grouping = require "wick.static.grouping"
local programs = require "wick.static.program"
local rewrite = require "wick.static.rewrite"

local partition = {}

---@param op any
---@return any
local function is_op(op)
  local home = core[tostring(op):match "^(%a+)%."]
  if type(home) == "table" then return home[op] end
  return core.functions[op] or core.nn[op] or core.internal[op]
end

--- Checks what a user gave to choose nodes by.
---@param name string the function to blame
---@param supports any
---@param min_size any
---@return wick.GroupRules
function partition.rules(name, supports, min_size)
  local is_size = type(min_size) == "number" and min_size >= 1 and min_size % 1 == 0
  arguments.expect(is_size, name, "min_size", "a whole number of at least 1", min_size)
  local rules, is_listed = { name = name, accepts = supports, min_size = min_size }, {}
  if arguments.is_callable(supports) then return rules end
  local expected = "a list of op names or a function"
  arguments.expect(arguments.is_plain(supports), name, "supports", expected, supports)
  blocks.expect_list(name, "supports", supports)
  for _, op in ipairs(supports) do
    arguments.expect(is_op(op), name, "each of supports", "the name of an op", op)
    is_listed[op] = true
  end
  function rules.accepts(node) return is_listed[node.op] end
  return rules
end

--- Edits a program. `record(copier, group)` records what stands for a group, and gives a tensor for
--- each of its outputs.
---@param name string the function to blame
---@param program wick.static.Program
---@param units wick.Unit[]
---@param record fun(copier: wick.Copier, group: wick.Unit): wick.Tensor[]
function partition.replace(name, program, units, record)
  building.edit(name, program, function(copier)
    for _, unit in ipairs(units) do
      if unit.is_group then
        local mode = unit.nodes[1]._grad_mode
        local tensors
        if mode == nil then
          tensors = record(copier, unit)
        else
          tensors = (mode and gradients.enable_grad or gradients.no_grad)(record, copier, unit)
        end
        for i, value in ipairs(unit.outputs) do
          copier:succeed(value, tensors[i])
        end
      else
        copier:copy(unit.nodes)
      end
    end
  end)
end

--- Records a group's nodes on a tensor for each of its inputs.
---@param name string the function to blame
---@param group wick.Unit
---@param tensors wick.Tensor[]
---@return wick.Tensor[] outputs, wick.Copier
function partition.replay(name, group, tensors)
  local copier, outputs = rewrite.copier(name), {}
  for i, value in ipairs(group.inputs) do
    copier:give(value, tensors[i])
  end
  for _, node in ipairs(group.nodes) do
    for _, value in ipairs(node.inputs) do
      if value.kind == "number" then copier:give(value, value._tensor) end
    end
    copier:node(node)
  end
  for i, value in ipairs(group.outputs) do
    outputs[i] = copier.tensors[value.id]
  end
  return outputs, copier
end

--- The names that were chosen for outputs stay outside, so those within get a prefix.
---@param block userdata
---@param group wick.Unit
---@param ids table<wick.static.Value, integer> in the block
---@param prefix string
local function name_within(block, group, ids, prefix)
  local function set(kind, position, item, name)
    core.set_attributes("partition", block, kind, position, graph.attributes_of(item, name))
  end
  for position, node in ipairs(group.nodes) do
    set("node", position, node, prefix .. node.name)
    for _, value in ipairs(node.outputs) do
      set("value", ids[value], value, value._chosen and prefix .. value._chosen)
    end
  end
end

---@param copier wick.Copier
---@param group wick.Unit
---@param label string
---@return wick.Tensor[]
local function record_call(copier, group, label)
  local operands, shared, ids = {}, {}, {}
  for i, value in ipairs(group.inputs) do
    operands[i] = copier:tensor(value, label)
  end
  local block = core.trace_block(function()
    local outputs, inner = partition.replay(copier.name, group, operands)
    local names = {}
    for i, value in ipairs(group.outputs) do
      names[i] = value.name
    end
    for _, node in ipairs(group.nodes) do
      for _, value in ipairs(node.outputs) do
        ids[value] = select(2, core.symbol_of(inner.tensors[value.id]))
      end
    end
    return outputs, names
  end, {}, shared)
  name_within(block, group, ids, label .. "/")
  local results = core.internal.call(shared, block)
  local position = core.program_counts(copier.draft)
  core.set_attributes(copier.name, copier.draft, "node", position, { name = label })
  return results
end

local OPTIONS = { "*", "min_size", defaults = { min_size = 2 } }

--- Edits a program so that each largest connected group of supported nodes is one `call` node, whose
--- `arguments.body` has them, and returns those nodes. `supports` lists names of ops, or is a function
--- that takes a node. Groups of fewer than `min_size` nodes (2) stay as they are, and so do nodes that
--- write, draw random numbers or have effects. No result changes.
---@param program wick.static.Program
---@param supports string[]|fun(node: wick.static.Node): boolean
---@param options? {min_size: integer?}
---@return wick.static.Node[]
function partition.partition(program, supports, options)
  local name = "partition"
  arguments.expect(programs.is_program(program), name, "the first argument", "a program", program)
  local rules = partition.rules(name, supports, arguments.parse(name, OPTIONS, options).min_size)
  local g, labels, number = building.open(name, program), {}, 0
  partition.replace(name, program, grouping.units(g, rules), function(copier, group)
    local label
    repeat
      number = number + 1
      label = "subgraph_" .. number
    until not (g.names.nodes[label] or g.names.values[label])
    labels[#labels + 1] = label
    return record_call(copier, group, label)
  end)
  local nodes, known = {}, graph.of(program).names
  for i, label in ipairs(labels) do
    nodes[i] = known.nodes[label]
  end
  return nodes
end

return partition
