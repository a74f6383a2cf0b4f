--- Which values may share memory, and which nodes a result depends on.
local graph = require "wick.static.graph"

local analysis = {}

--- A key that is the same for values that may share memory, if the inputs share none.
---@param value wick.static.Value
---@return any
function analysis.memory_of(value)
  local first = value._graph.values[value._storage]
  return first._memory or first
end
local memory_of = analysis.memory_of

--- The input, capture or result that a value is, or may be a view of.
---@param value wick.static.Value
---@return wick.static.Value
function analysis.origin(value) return value._graph.values[value._storage] end
local origin = analysis.origin

--- The caller decides what an input shares its memory with, a .grad included.
---@param value wick.static.Value
---@return boolean
function analysis.is_outside(value)
  local first = origin(value)
  return first.kind == "input" or first.kind == "capture" or analysis.is_gradient(first)
end
local is_outside = analysis.is_outside

---@param a wick.static.Value
---@param b wick.static.Value
---@return boolean
function analysis.may_alias(a, b)
  if memory_of(a) == memory_of(b) then return true end
  return is_outside(a)
    and is_outside(b)
    and (origin(a).kind == "input" or origin(b).kind == "input")
end

--- Whether some node writes to a value's memory.
---@param g wick.Graph
---@return table<any, boolean> by `memory_of`
function analysis.written(g)
  local written = {}
  for _, node in ipairs(g.nodes) do
    for _, value in ipairs(node._written) do
      written[memory_of(value)] = true
    end
  end
  return written
end

--- Gives a test of whether some node may write to a value, whatever the inputs share.
---@param g wick.Graph
---@return fun(value: wick.static.Value): boolean
function analysis.write_test(g)
  local written, any_input, any_outside = analysis.written(g), false, false
  for _, node in ipairs(g.nodes) do
    for _, value in ipairs(node._written) do
      any_input = any_input or origin(value).kind == "input"
      any_outside = any_outside or is_outside(value)
    end
  end
  return function(value)
    if written[memory_of(value)] then return true end
    return is_outside(value) and (any_input or any_outside and origin(value).kind == "input")
  end
end

--- Whether it is what a `.grad` held.
---@param value wick.static.Value
---@return boolean
function analysis.is_gradient(value)
  return value.producer ~= nil and value.producer.op == "get_grad"
end

---@param node wick.static.Node
---@return boolean
local function changes_gradients(node)
  -- The block of a Function runs only within another node's backward pass.
  if not node._uses_grads or node.op == "attach_backward_block" then return false end
  for _, block in pairs(node._blocks) do
    for _, inner in ipairs(block.nodes) do
      if changes_gradients(inner) then return true end
    end
  end
  return node.op == "set_grad" or node.op:find "backward" ~= nil
end

---@param node wick.static.Node
---@return boolean
local function reads_gradients(node)
  return node.op == "get_grad" or (node._uses_grads and next(node._blocks) ~= nil)
end

--- The values that a node changes: their elements, or what the tape does with them.
---@param node wick.static.Node
---@return wick.static.Value[]
local function changed_by(node)
  local marks = node._uses_grads and #node.outputs == 0 and not changes_gradients(node)
  return marks and not reads_gradients(node) and { node.inputs[1] } or node._written
end

--- What a backward pass may add to: the tensors that are known to be some `.grad`.
---@param g wick.Graph
---@return wick.static.Value[]
local function stored_gradients(g)
  local found = {}
  for _, node in ipairs(g.nodes) do
    local gradient = node.op == "get_grad" and node.outputs[1]
      or node.op == "set_grad" and node.inputs[2]
    found[#found + 1] = gradient or nil
  end
  return found
end

--- The nodes that the targets need, as a set. What makes the values in `given` is not needed.
---@param g wick.Graph
---@param targets (wick.static.Value|wick.static.Node)[]
---@param given table<wick.static.Value, any>
---@return table<wick.static.Node, boolean>
function analysis.needed(g, targets, given)
  local needed, wanted, read_since, gradients_matter = {}, {}, {}, false
  local function want(value)
    local since = given[value] and value.producer and value.producer.position or 0
    local memory = memory_of(value)
    wanted[value], read_since[memory] =
      not given[value], math.min(read_since[memory] or since, since)
  end
  local function changes_live(values, position)
    for _, value in ipairs(values) do
      if (read_since[memory_of(value)] or position) < position then return true end
    end
    return false
  end
  local stored = stored_gradients(g)
  for _, target in ipairs(targets) do
    if target.op then
      needed[target] = true
    else
      want(target)
    end
  end
  for position = #g.nodes, 1, -1 do
    local node = g.nodes[position]
    local matters = needed[node] or (gradients_matter and changes_gradients(node))
    matters = matters or node.op == "remove_hook" -- or each run would leave one more
    for _, value in ipairs(node.outputs) do
      matters = matters or wanted[value]
    end
    local is_pass = changes_gradients(node) and node.op ~= "set_grad"
    local adds_to_live = is_pass and changes_live(stored, position)
    matters = matters or adds_to_live or changes_live(changed_by(node), position)
    needed[node] = matters or nil
    for _, value in ipairs(matters and node.inputs or {}) do
      want(value)
    end
    gradients_matter = gradients_matter or adds_to_live or (matters and reads_gradients(node))
  end
  -- A hook acts in the backward pass, so also one that came after the value's last use.
  for _, node in ipairs(g.nodes) do
    if node.op == "register_hook" and wanted[node.inputs[1]] then needed[node] = true end
  end
  return needed
end

---@param node wick.static.Node
---@param test fun(value: wick.static.Value): any
---@return boolean
local function writes_to(node, test)
  for _, value in ipairs(node._written) do
    if test(origin(value)) then return true end
  end
  return false
end

--- Whether a node is a hook, or what a layer does only in training.
---@param node wick.static.Node
---@return boolean
function analysis.serves_training(node)
  return node.attributes.training_only == true or node.op:find "_hook$" ~= nil
end

---@param value wick.static.Value
---@return boolean
local function is_capture(value) return value.kind == "capture" end

---@param value wick.static.Value
---@return boolean
local function is_parameter(value) return is_capture(value) and graph.is_trainable(value) end

---@param value wick.static.Value
---@return boolean
local function is_unnamed_state(value) return is_capture(value) and not graph.is_variable(value) end

--- The nodes that stay in a copy for testing, by the rule that `clone` states.
---@param g wick.Graph
---@return table<wick.static.Node, boolean>
function analysis.for_test(g)
  local kept, lost, from_gradients, is_past_backward = {}, {}, {}, false
  for _, node in ipairs(g.nodes) do
    local uses_gradients = node.op == "grad"
    for _, value in ipairs(node.inputs) do
      uses_gradients = uses_gradients or from_gradients[memory_of(value)]
    end
    for _, values in ipairs(uses_gradients and { node.outputs, node._written } or {}) do
      for _, value in ipairs(values) do
        from_gradients[memory_of(value)] = origin(value).kind == "result" or nil
      end
    end
    is_past_backward = is_past_backward or (changes_gradients(node) and node.op ~= "set_grad")
    local updates = (uses_gradients and writes_to(node, is_capture))
      or (#node.outputs == 0 and writes_to(node, is_parameter))
      or (is_past_backward and #node.outputs == 0 and writes_to(node, is_unnamed_state))
    local goes = updates
      or changes_gradients(node)
      or node.op == "get_grad"
      or analysis.serves_training(node)
    for _, value in ipairs(node.inputs) do
      goes = goes or lost[value] or lost[memory_of(value)]
    end
    kept[node] = not goes or nil
    for _, value in ipairs(goes and node.outputs or {}) do
      lost[value] = true
    end
    -- A result that a dropped node would have changed is no longer what its readers expect.
    for _, value in ipairs(goes and node._written or {}) do
      if origin(value).kind == "result" then lost[memory_of(value)] = true end
    end
  end
  return kept
end

return analysis
