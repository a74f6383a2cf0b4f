--- A program's nodes and values as Lua objects. They stay the same objects when it is edited.
local arguments = require "wick.arguments"
local attributes = require "wick.static.attributes"
local core = require "wick.core"
local drafts = require "wick.static.drafts"
local names = require "wick.static.names"

local graph = {}

--- One op call in a program. Its fields are for reading; `set` changes it.
---@class wick.static.Node
---@field op string the op's name
---@field name string unique in the program; `scope/op_N` unless one was set
---@field place string the file and line that made it
---@field position integer in the `nodes` of its program or block
---@field arguments table<string, any> what was given, by parameter: values, plain Lua values, and blocks with their own `inputs`, `nodes` and `outputs`
---@field inputs wick.static.Value[] the values that it takes
---@field outputs wick.static.Value[] the values that it makes; an op in place makes none
---@field writes boolean whether it changes a value in place
---@field attributes wick.Attributes `stream`, `priority`, `device`, `scope` and your own
---@field [string] any
local Node = {}

--- A tensor in a program. Its fields are for reading; `set` changes it.
---@class wick.static.Value
---@field name string by which it can be fetched; that of its node unless one was set
---@field kind string "input", "capture", "number" or "result"
---@field shape (integer|string)[] with a free dimension's name, or "?" for another unknown size
---@field dtype string such as "float32"
---@field requires_grad boolean when it was recorded
---@field producer wick.static.Node? the node that makes it
---@field consumers wick.static.Node[] the nodes that take it
---@field data wick.Tensor? the tensor that a capture stands for
---@field attributes wick.Attributes your own
---@field [string] any
local Value = {}

---@param item wick.static.Value|wick.static.Node|wick.Port
---@return string
local function type_text(item) return item.dtype .. " [" .. table.concat(item.shape, ", ") .. "]" end
graph.type_text = type_text

local node_metatable = { __name = "wick.static.Node", __index = Node }
local value_metatable = { __name = "wick.static.Value", __index = Value }

function node_metatable:__tostring() return "node " .. self.name end
function value_metatable:__tostring() return self.name .. ": " .. type_text(self) end

---@param value any
---@return boolean
function graph.is_node(value) return getmetatable(value) == node_metatable end

---@param value any
---@return boolean
function graph.is_value(value) return getmetatable(value) == value_metatable end

--- Whether a capture needs gradients, or did when its program was saved.
---@param value wick.static.Value
---@return boolean
function graph.is_trainable(value) return value.requires_grad or value.attributes.trainable == true end

--- Whether it is what `global_var` declared.
---@param item wick.static.Value|wick.static.Node
---@return boolean
function graph.is_variable(item)
  return item.kind == "capture" and item.attributes.persistent == true
end

--- What is known of a program or of one of its blocks.
---@class wick.Graph
---@field source userdata the handle or draft
---@field program wick.static.Program? not in a block
---@field nodes wick.static.Node[]
---@field values wick.static.Value[] by id
---@field inputs wick.static.Value[]
---@field captures wick.static.Value[]
---@field outputs wick.static.Value[]
---@field input_ports wick.Port[]
---@field output_ports wick.Port[]
---@field names wick.Names
---@field named {nodes: wick.static.Node[], values: wick.static.Value[]} those of blocks too
---@field derived table what was made from it, and holds until it changes
---@field is_unfinished? boolean an error, as when memory ran out, cut its last update short
---@field heirs? {nodes: table, values: table} objects to use again, by position and by id

---@param source userdata
---@return wick.Graph
local function blank(source)
  local lists = { nodes = {}, values = {}, inputs = {}, captures = {}, outputs = {} }
  lists.source, lists.input_ports, lists.output_ports = source, {}, {}
  return lists
end

---@param g wick.Graph
---@param fields table
---@param heir table?
---@param metatable table
---@return any
local function make_item(g, fields, heir, metatable)
  fields._graph, fields._chosen, fields.attributes.name = g, fields.attributes.name, nil
  if not heir then return setmetatable(fields, metatable) end
  for key in pairs(heir) do
    heir[key] = nil
  end
  for key, field in pairs(fields) do
    heir[key] = field
  end
  return heir
end

---@param g wick.Graph
---@param ids (integer|false)[]
---@param present wick.static.Value[]? gets those that are not holes
---@return (wick.static.Value|false)[]
local function values_of(g, ids, present)
  local values = {}
  for i, id in ipairs(ids) do
    values[i] = id and g.values[id]
    if id and present then present[#present + 1] = values[i] end
  end
  return values
end

local catch_up

---@param g wick.Graph
---@param node wick.static.Node
---@param new table
local function link_node(g, node, new)
  node.arguments, node.inputs, node.outputs, node._blocks = {}, {}, {}, {}
  for _, arg in ipairs(node.args) do
    if arg.id then arg.value = values_of(g, { arg.id }, node.inputs)[1] end
    if arg.ids then arg.value = values_of(g, arg.ids, node.inputs) end
    if arg.block then
      arg.value = catch_up(blank(arg.block), new)
      node._blocks[arg.name] = arg.value
    end
    node.arguments[arg.name] = arg.value
  end
  node._written = values_of(g, node._written)
  node.dest = values_of(g, { node.dest }, node.inputs)[1]
  if node.dest then table.insert(node._written, node.dest) end
  node.results = values_of(g, node.results, node.outputs)
  for position, value in ipairs(node.results) do
    if value then
      value.kind, value.producer, value._position = "result", node, position
      table.insert(new.values, value)
    end
  end
  for _, value in ipairs(node.inputs) do
    if value.consumers[#value.consumers] ~= node then table.insert(value.consumers, node) end
  end
end

---@param g wick.Graph
---@param new table
local function add_ports(g, new)
  core.program_ports(g.source, g.input_ports, g.output_ports)
  for i = #g.inputs + 1, #g.input_ports do
    local value, name = g.values[g.input_ports[i].id], g.input_ports[i].name
    value.kind, value._stem, value._chosen = "input", "argument", name ~= "" and name or nil
    g.inputs[i], new.values[#new.values + 1] = value, value
  end
  for i = #g.outputs + 1, #g.output_ports do
    g.outputs[i] = g.values[g.output_ports[i].id]
  end
end

--- Describes what has been added since the last time. `new` gets the nodes and values.
---@param g wick.Graph
---@param new {nodes: wick.static.Node[], values: wick.static.Value[]}
---@return wick.Graph
function catch_up(g, new)
  local node_count, value_count, capture_count, input_count, output_count =
    core.program_counts(g.source)
  local heirs = g.heirs or { nodes = {}, values = {} }
  for id = #g.values + 1, value_count do
    g.values[id] = make_item(g, core.program_value(g.source, id), heirs.values[id], value_metatable)
    g.values[id].consumers = {}
  end
  if input_count > #g.inputs or output_count > #g.outputs then add_ports(g, new) end
  for i = #g.captures + 1, capture_count do
    local id, data, storage, number = core.program_capture(g.source, i)
    local value = g.values[id]
    value.kind = number == nil and "capture" or "number"
    value._tensor, value.data, value.number = data, number == nil and data or nil, number
    value._stem, value._memory = graph.is_trainable(value) and "parameter" or "constant", storage
    g.captures[i], new.values[#new.values + 1] = value, value
  end
  for i = #g.nodes + 1, node_count do
    local node = make_item(g, core.program_node(g.source, i), heirs.nodes[i], node_metatable)
    node.position, g.nodes[i], new.nodes[#new.nodes + 1] = i, node, node
    link_node(g, node, new)
  end
  g.heirs = nil
  return g
end

---@param g wick.Graph
---@param new {nodes: wick.static.Node[], values: wick.static.Value[]}
local function add_names(g, new)
  for kind, items in pairs(new) do
    for _, item in ipairs(items) do
      table.insert(g.named[kind], item)
    end
  end
  if names.clash(g.names, new.nodes) or names.clash(g.names, new.values) then
    g.names, new = names.new(), g.named
  end
  names.assign(g.names, new.nodes, new.values)
end

--- Starts afresh for a program that has a new handle or draft.
---@param program wick.static.Program
---@param heirs? {nodes: table, values: table}
function graph.renew(program, heirs)
  local g = blank(program._source)
  g.program, g.heirs, g.names, g.derived = program, heirs, names.new(), {}
  g.named = { nodes = {}, values = {} }
  program._graph = g
  graph.of(program)
end

--- The description of a program as it is now.
---@param program wick.static.Program
---@return wick.Graph
function graph.of(program)
  if not rawget(program, "_graph") then graph.renew(program) end
  local g = program._graph
  if g.is_unfinished then
    graph.renew(program, g.heirs or { nodes = g.nodes, values = g.values })
    return program._graph
  end
  local nodes, values, _, _, outputs = core.program_counts(g.source)
  if nodes > #g.nodes or values > #g.values or outputs > #g.outputs then
    local new = { nodes = {}, values = {} }
    g.is_unfinished = true
    add_names(catch_up(g, new), new)
    g.derived, g.is_unfinished = {}, false
  end
  return g
end

---@param name string the function to blame
---@param g wick.Graph
---@param wanted string
---@return wick.static.Value
local function value_named(name, g, wanted)
  for i, port in ipairs(g.output_ports) do
    if port.name == wanted then return g.outputs[i] end
  end
  local value = g.names.values[wanted]
  if not value then arguments.fail(name, 'the program has no value named "%s"', wanted) end
  if g.names.repeated[wanted] then arguments.fail(name, 'several values are named "%s"', wanted) end
  return value
end

--- The value that a name, a tensor or a value of the program, or of one that it was copied from, means.
---@param name string the function to blame
---@param g wick.Graph
---@param reference any
---@return wick.static.Value
function graph.find(name, g, reference)
  local value = reference
  if type(reference) == "string" then
    value = value_named(name, g, reference)
  elseif core.is_tensor(reference) then
    local trace, id = core.symbol_of(reference)
    local owner = drafts.open[trace or false]
    value = owner and graph.of(owner).values[id]
    for _, capture in ipairs(not trace and g.captures or {}) do
      if capture.data == reference then value = capture end
    end
  else
    local expected = "a name, a symbolic tensor or a value"
    arguments.expect(graph.is_value(reference), name, "a value of the program", expected, reference)
  end
  value = value and g.program._copies[value] or value
  if value and value._graph and not value._graph.program then
    arguments.fail(name, "%s is inside a branch or loop; return it from there", value.name)
  end
  if not value or value._graph ~= g then
    arguments.fail(name, "%s is not in this program", value and value.name or "the tensor")
  end
  return value
end

---@param name string
---@param item wick.static.Node|wick.static.Value
---@return wick.static.Program
local function owner_of(name, item)
  local program = item._graph.program
  if not program then
    arguments.fail(name, "%s is inside a branch or loop; use attribute_scope there", item.name)
  end
  if program._graph ~= item._graph then arguments.fail(name, "%s was removed", item.name) end
  return program
end

--- What the core is to hold for an item, with a name for it.
---@param item wick.static.Node|wick.static.Value
---@param name string?
---@return wick.Attributes
function graph.attributes_of(item, name)
  return attributes.merge("set", item.attributes, { name = name })
end

---@param item wick.static.Node|wick.static.Value
---@param given any
local function set(item, given)
  local g = require("wick.static.building").open("set", owner_of("set", item))
  local merged = attributes.merge("set", graph.attributes_of(item, item._chosen), given)
  if given.persistent ~= nil then arguments.fail("set", "only global_var makes a variable") end
  local is_renamed = merged.name ~= item._chosen
  if is_renamed and (item.kind == "input" or graph.is_variable(item)) then
    arguments.fail("set", "%s keeps the name by which it is fed", item.name)
  elseif is_renamed and merged.name and names.is_taken(g.names, tostring(merged.name), item) then
    arguments.fail("set", 'the name "%s" is taken', merged.name)
  end
  core.set_attributes(
    "set",
    g.source,
    item.op and "node" or "value",
    item.position or item.id,
    merged
  )
  item.attributes, item._chosen, merged.name = merged, merged.name, nil
  g.derived = {}
  require("wick.static.program").note_edit(g.program)
  if is_renamed then names.renew(g.names, item, g.named) end
end

--- Sets the node's `name`, `stream` (a name or a `wick.Stream`), `priority` (the lower goes first),
--- `device`, and any attributes of your own: strings, numbers or booleans. `false` unsets one of
--- the first four. None changes a result.
---@param given table<string, any>
---@return wick.static.Node self
function Node:set(given)
  set(self, given)
  return self
end

--- Sets the value's `name`, and any attributes of your own.
---@param given table<string, any>
---@return wick.static.Value self
function Value:set(given)
  set(self, given)
  return self
end

--- Its symbolic tensor, on which ops add nodes to the program.
---@return wick.Tensor
function Value:tensor()
  local program = owner_of("tensor", self)
  if not program._draft then require("wick.static.building").open("tensor", program) end
  return core.draft_tensor(program._draft, self.id)
end

arguments.guard_all(Node, "node", node_metatable)
arguments.guard_all(Value, "value", value_metatable)

graph.Node, graph.Value = Node, Value

return graph
