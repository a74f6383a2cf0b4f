--- Finding the largest groups of nodes that can each run as one, and an order to run them in.
local analysis = require "wick.static.analysis"
local core = require "wick.core"

local grouping = {}

--- One node, or a group of them, with what must run before and after it.
---@class wick.Unit
---@field nodes wick.static.Node[]
---@field before table<wick.Unit, boolean>
---@field after table<wick.Unit, boolean>
---@field is_group boolean?
---@field inputs wick.static.Value[] of a group: what it takes from outside, but for fixed numbers
---@field outputs wick.static.Value[] of a group: what is used outside

---@class wick.GroupRules
---@field name string the function to blame
---@field accepts fun(node: wick.static.Node): any
---@field min_size integer

---@param first wick.Unit?
---@param second wick.Unit
local function link(first, second)
  if first and first ~= second then
    first.after[second], second.before[first] = true, true
  end
end

--- The caller decides what shares memory among all that comes from outside.
---@param value wick.static.Value
---@return any
local function region_of(value)
  return analysis.is_outside(value) and "outside" or analysis.origin(value)
end

--- Gives a function that links each node in turn to the earlier ones that it must follow.
---@param unit_of table<wick.static.Node, wick.Unit>
---@return fun(node: wick.static.Node, is_barrier: boolean, draws: boolean)
local function linker(unit_of)
  local barrier, since_barrier, last_ordered, writers, readers = nil, {}, nil, {}, {}
  return function(node, is_barrier, draws)
    local unit = unit_of[node]
    local function follow(nodes)
      for _, earlier in ipairs(nodes or {}) do
        link(unit_of[earlier], unit)
      end
    end
    link(unit_of[barrier], unit)
    for _, value in ipairs(node.inputs) do
      local region = region_of(value)
      link(unit_of[value.producer], unit)
      link(unit_of[writers[region]], unit)
      readers[region] = readers[region] or {}
      table.insert(readers[region], node)
    end
    for _, value in ipairs(node._written) do
      local region = region_of(value)
      follow(readers[region])
      writers[region], readers[region] = node, {}
    end
    if draws or node.writes then
      link(unit_of[last_ordered], unit)
      last_ordered = node
    end
    since_barrier[#since_barrier + 1] = node
    if is_barrier then
      follow(since_barrier)
      barrier, since_barrier = node, {}
    end
  end
end

--- Whether a path leads from one to the other through a third.
---@param first wick.Unit
---@param last wick.Unit
---@return boolean
local function has_detour(first, last)
  local waiting, seen = { first }, { [last] = true }
  while waiting[1] do
    local unit = table.remove(waiting)
    if unit ~= first and unit.after[last] then return true end
    for later in pairs(unit.after) do
      if not seen[later] then
        waiting[#waiting + 1], seen[later] = later, true
      end
    end
  end
  return false
end

---@param a wick.Unit
---@param b wick.Unit
---@param unit_of table<wick.static.Node, wick.Unit>
local function merge(a, b, unit_of)
  if #a.nodes < #b.nodes then
    a, b = b, a
  end
  for _, node in ipairs(b.nodes) do
    a.nodes[#a.nodes + 1], unit_of[node] = node, a
  end
  for earlier in pairs(b.before) do
    earlier.after[b] = nil
    link(earlier, a)
  end
  for later in pairs(b.after) do
    later.before[b] = nil
    link(a, later)
  end
end

--- Gives a test of whether a pure node's results may be made inside a group.
---@param g wick.Graph
---@return fun(node: wick.static.Node): boolean
local function enclosure_test(g)
  local may_change = analysis.write_test(g)
  return function(node)
    for _, value in ipairs(node.outputs) do
      local is_view = analysis.origin(value).producer ~= node
      if value._is_number or (is_view and may_change(value)) then return false end
      -- A group is one step to the tape, which so cannot name a value that it uses further.
      for _, consumer in ipairs(value.consumers) do
        if consumer._uses_grads then return false end
      end
    end
    return #node.outputs > 0
  end
end

--- What a branch or loop gives may be any of its operands, until the copy that follows it.
---@param node wick.static.Node
---@return boolean
local function is_flow(node)
  for _, value in ipairs(node.inputs) do
    local maker = value.producer
    if maker and (maker._blocks.if_true or maker._blocks.body and maker.op ~= "call") then
      return true
    end
  end
  return next(node._blocks) ~= nil
end

---@param g wick.Graph
---@param rules wick.GroupRules
---@return table<wick.static.Node, wick.Unit>
local function find_units(g, rules)
  local unit_of, can_enclose = {}, enclosure_test(g)
  local link_node = linker(unit_of)
  for _, node in ipairs(g.nodes) do
    local is_barrier, draws = node._uses_grads or is_flow(node), false
    if not is_barrier then
      is_barrier, draws = core.node_effects(rules.name, g.source, node.position)
    end
    local is_pure = not (is_barrier or draws or node.writes)
    local is_group = is_pure and can_enclose(node) and rules.accepts(node) and true
    unit_of[node] = { nodes = { node }, before = {}, after = {}, is_group = is_group }
    link_node(node, is_barrier, draws)
    for _, value in ipairs(is_group and node.inputs or {}) do
      local a, b = unit_of[value.producer], unit_of[node]
      local fits = a and a ~= b and a.is_group and value.producer._grad_mode == node._grad_mode
      if fits and not has_detour(a, b) then merge(a, b, unit_of) end
    end
  end
  return unit_of
end

---@param a wick.static.Node
---@param b wick.static.Node
---@return boolean
local function is_earlier(a, b) return a.position < b.position end

--- Each unit comes at the place of its last node, or as soon after as it can.
---@param g wick.Graph
---@param unit_of table<wick.static.Node, wick.Unit>
---@return wick.Unit[]
local function put_in_order(g, unit_of)
  local order, unmet, is_due, done = {}, {}, {}, 0
  for _, node in ipairs(g.nodes) do
    local unit = unit_of[node]
    unmet[unit] = (unmet[unit] or #unit.nodes) - 1
    if unmet[unit] == 0 then
      table.sort(unit.nodes, is_earlier)
      is_due[unit] = true
      if not next(unit.before) then order[#order + 1] = unit end
    end
    while done < #order do
      done = done + 1
      local freed = {}
      for later in pairs(order[done].after) do
        later.before[order[done]] = nil
        if is_due[later] and not next(later.before) then freed[#freed + 1] = later.nodes[1] end
      end
      table.sort(freed, is_earlier)
      for _, first in ipairs(freed) do
        order[#order + 1] = unit_of[first]
      end
    end
  end
  return order
end

---@param group wick.Unit
---@param unit_of table<wick.static.Node, wick.Unit>
---@param is_result table<wick.static.Value, boolean>
local function find_ports(group, unit_of, is_result)
  local inputs, outputs, is_input = {}, {}, {}
  for _, node in ipairs(group.nodes) do
    for _, value in ipairs(node.inputs) do
      if unit_of[value.producer] ~= group and value.kind ~= "number" and not is_input[value] then
        inputs[#inputs + 1], is_input[value] = value, true
      end
    end
    for _, value in ipairs(node.outputs) do
      -- One that nothing uses can still be fetched.
      local leaves = is_result[value] or #value.consumers == 0
      for _, consumer in ipairs(value.consumers) do
        leaves = leaves or unit_of[consumer] ~= group
      end
      if leaves then outputs[#outputs + 1] = value end
    end
  end
  group.inputs, group.outputs = inputs, outputs
end

--- All the nodes as units, in an order in which they give the same results.
---@param g wick.Graph
---@param rules wick.GroupRules
---@return wick.Unit[]
function grouping.units(g, rules)
  local unit_of, is_result = find_units(g, rules), {}
  for _, value in ipairs(g.outputs) do
    is_result[value] = true
  end
  local order = put_in_order(g, unit_of)
  for _, unit in ipairs(order) do
    unit.is_group = unit.is_group and #unit.nodes >= rules.min_size
    if unit.is_group then find_ports(unit, unit_of, is_result) end
  end
  return order
end

return grouping
