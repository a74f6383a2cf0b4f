--- Copying, cutting and joining programs.
local analysis = require "wick.static.analysis"
local arguments = require "wick.arguments"
local building = require "wick.static.building"
local core = require "wick.core"
local graph = require "wick.static.graph"
local rewrite = require "wick.static.rewrite"
local scopes = require "wick.static.scope"
local variables = require "wick.static.variables"

local unpack = table.unpack or unpack

local editing = {}

---@class wick.static.Program
local Program = {}
editing.methods = Program

---@param item any
---@return any[]
function editing.as_list(item)
  return arguments.is_plain(item) and not arguments.is_options(item) and item or { item }
end
local as_list = editing.as_list

--- The values of `g` that one reference, or a list of them, means.
---@param name string
---@param g wick.Graph
---@param references any
---@return wick.static.Value[]
function editing.find_all(name, g, references)
  local values = {}
  for i, reference in ipairs(as_list(references)) do
    values[i] = graph.find(name, g, reference)
  end
  return values
end

--- A program for the draft, in which the tensors and values of those it was made from find theirs.
---@param results wick.Template[]
---@param copiers table<wick.static.Program, wick.Copier>
---@return wick.static.Program
function editing.copy_from(results, copiers)
  local copy = building.wrap(select(2, next(copiers)).draft, { unpack(results) })
  local values = graph.of(copy).values
  for source, copier in pairs(copiers) do
    for id, value in pairs(copier.values) do
      copy._copies[value] = values[id]
    end
    for older, value in pairs(source._copies) do
      copy._copies[older] = copy._copies[value]
    end
    -- Symbolic tensors are known only while their program lives.
    copy._sources[source] = true
  end
  return copy
end

--- The variables of a copy start from the same values, in tensors of its own.
---@param g wick.Graph
---@return table<wick.static.Value, wick.Tensor>
local function own_variables(g)
  local tensors = {}
  for _, value in ipairs(variables.of(g)) do
    tensors[value] = core.untraced(scopes.copy_of, value.data)
  end
  return tensors
end

local CLONE = { "for_test", defaults = { for_test = false } }

--- A copy that can be changed apart from this one. It captures the same parameters. With `for_test`
--- dropout and norms are in inference mode, and these go: backward passes, hooks, all that uses a
--- `.grad`, writes to parameters, writes of gradients to captured tensors, and after a backward pass
--- the writes to captured tensors that are not variables.
---@param ... any `for_test` (false)
---@return wick.static.Program
function Program:clone(...)
  local for_test = arguments.parse("clone", CLONE, ...).for_test
  arguments.expect(type(for_test) == "boolean", "clone", "for_test", "true or false", for_test)
  local g = graph.of(self)
  local copier = rewrite.derive("clone", g, {
    kept = for_test and analysis.for_test(g) or nil,
    for_test = for_test,
    captures = own_variables(g),
    keeps_names = true,
    hint = "which a copy for testing lacks; prune the program first",
  })
  return editing.copy_from(self._results, { [self] = copier })
end

---@param name string
---@param g wick.Graph
---@param node any
---@return wick.static.Node
local function own_node(name, g, node)
  if type(node) == "number" then
    local position = node < 0 and #g.nodes + 1 + node or node
    if node == 0 then
      arguments.fail(name, "positions start at 1; add 1 to one that counts from 0")
    end
    if not g.nodes[position] then
      arguments.fail(name, "there is no node %s of %d", node, #g.nodes)
    end
    return g.nodes[position]
  end
  arguments.expect(graph.is_node(node), name, "the node", "a node or its position", node)
  if not node._graph.program then
    arguments.fail(name, "%s is inside a branch or loop, which cannot be edited", node.name)
  elseif node._graph ~= g then
    arguments.fail(name, "%s is not among this program's nodes", node.name)
  end
  return node
end

--- The inputs of `g` that the nodes or the values use.
---@param g wick.Graph
---@param kept table<wick.static.Node, boolean>?
---@param values wick.static.Value[]
---@return wick.static.Value[]
function editing.used_inputs(g, kept, values)
  local is_used, used = {}, {}
  for _, value in ipairs(values) do
    is_used[value] = true
  end
  for _, input in ipairs(g.inputs) do
    for _, node in ipairs(input.consumers) do
      is_used[input] = is_used[input] or not kept or kept[node]
    end
    used[#used + 1] = is_used[input] and input or nil
  end
  return used
end

local PRUNE = { "*", "feed", "fetch" }

--- A copy with only the nodes that lead from `feed` to `fetch`, which become its inputs and outputs.
--- Both are lists of names, tensors or values, and may lie anywhere in the program; `fetch` may also
--- have nodes to keep for their effects. By default they are the inputs in use, and the outputs.
--- It takes the inputs to share no memory with each other or with captured tensors.
---@param options? {feed: any[]?, fetch: any[]?}
---@return wick.static.Program
function Program:prune(options)
  local given, g = arguments.parse("prune", PRUNE, options), graph.of(self)
  local targets, outputs, names, results = {}, {}, {}, {}
  for i, reference in ipairs(as_list(given.fetch or g.outputs)) do
    local is_node = graph.is_node(reference)
    targets[i] = is_node and own_node("prune", g, reference) or graph.find("prune", g, reference)
    if not is_node then
      local name = not given.fetch and g.output_ports[i].name or reference
      local count = #outputs + 1
      outputs[count], results[count] = targets[i], { tensor = count }
      names[count] = type(name) == "string" and name or targets[i].name
    end
  end
  if #targets == 0 then arguments.fail("prune", "there is nothing to keep; give fetch") end
  local inputs, is_fed = given.feed and editing.find_all("prune", g, given.feed), {}
  for _, value in ipairs(inputs or {}) do
    is_fed[value] = true
  end
  local kept, own = analysis.needed(g, targets, is_fed), own_variables(g)
  for value in pairs(own) do
    local is_used = false
    for _, node in ipairs(value.consumers) do
      is_used = is_used or kept[node]
    end
    for _, output in ipairs(outputs) do
      is_used = is_used or output == value
    end
    if not is_used or is_fed[value] then own[value] = nil end
  end
  local copier = rewrite.derive("prune", g, {
    inputs = inputs or editing.used_inputs(g, kept, outputs),
    kept = kept,
    captures = own,
    keeps_names = true,
    hint = "which is not in feed",
    finish = function(copier)
      for i, value in ipairs(outputs) do
        core.draft_output("prune", copier.draft, names[i], copier:tensor(value, "fetch"))
      end
    end,
  })
  return editing.copy_from(given.fetch and results or self._results, { [self] = copier })
end

---@param copier wick.Copier
---@param g wick.Graph
---@param replacements any
local function replace(copier, g, replacements)
  local is_table = replacements == nil or arguments.is_plain(replacements)
  arguments.expect(
    is_table,
    copier.name,
    "the replacements",
    "a table of new values by old",
    replacements
  )
  local settled = {}
  for old, new in pairs(replacements or {}) do
    local is_new = core.is_tensor(new) and core.symbol_of(new) ~= core.trace_id(g.source)
    settled[graph.find(copier.name, g, old)] = is_new and new
      or copier:tensor(graph.find(copier.name, g, new), "the replacement")
  end
  for value, tensor in pairs(settled) do
    copier:give(value, tensor)
  end
end

--- Records `fn()` before a node, given as such or by position; one past the last appends. `fn` may
--- return a table such as `{[h] = h:relu()}`: later nodes and outputs then take the new values for
--- the old. If any node no longer fits, that is an error and the program stays as it was.
---@param before wick.static.Node|integer
---@param fn fun(): table?
function Program:insert(before, fn)
  arguments.expect(arguments.is_callable(fn), "insert", "fn", "a function", fn)
  local nodes = building.open("insert", self).nodes
  local position = before == #nodes + 1 and before
    or own_node("insert", graph.of(self), before).position
  building.edit("insert", self, function(copier, g)
    for i = 1, #nodes + 1 do
      if i == position then
        building.lend_tensors(copier, g.source)
        copier.hint = "which is not computed before this place"
        replace(copier, g, fn())
      end
      if nodes[i] then copier:node(nodes[i]) end
    end
  end)
end

--- Removes a node, given as such or by position, or a list of them. What still uses their results
--- needs `replacements`, a table such as `{[dropped] = h}`; otherwise the program stays as it was.
---@param nodes wick.static.Node|integer|(wick.static.Node|integer)[]
---@param replacements table?
function Program:remove(nodes, replacements)
  local g, goes, heirs = building.open("remove", self), {}, {}
  for _, node in ipairs(as_list(nodes)) do
    goes[own_node("remove", g, node)] = true
  end
  if nodes == nil then own_node("remove", g, nodes) end
  local is_table = replacements == nil or arguments.is_plain(replacements)
  arguments.expect(is_table, "remove", "replacements", "a table of new values by old", replacements)
  for old, new in pairs(replacements or {}) do
    local value = graph.find("remove", g, old)
    if not goes[value.producer or false] then
      arguments.fail("remove", "%s is not made by a node that is removed", value.name)
    end
    heirs[value] = new
  end
  building.edit("remove", self, function(copier)
    for _, node in ipairs(g.nodes) do
      for _, value in ipairs(goes[node] and node.outputs or {}) do
        replace(copier, g, { [value] = heirs[value] })
      end
      if not goes[node] then copier:node(node) end
    end
  end)
end

--- Whether two values, given by name or tensor, may share memory in some run.
---@param a wick.Tensor|wick.static.Value|string
---@param b wick.Tensor|wick.static.Value|string
---@return boolean
function Program:may_alias(a, b)
  local g = graph.of(self)
  return analysis.may_alias(graph.find("may_alias", g, a), graph.find("may_alias", g, b))
end

return editing
