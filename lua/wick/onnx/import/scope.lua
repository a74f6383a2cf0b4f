--- Converting the nodes of a graph or a function, in the trace that is under way.
local Node = require "wick.onnx.import.node"
local catalog = require "wick.onnx.import.catalog"
local check_options = require "wick.static.options"
local core = require "wick.core"
local sizes = require "wick.onnx.import.sizes"
local sources = require "wick.io.source"
local values = require "wick.onnx.import.values"

local shown = sources.shown

--- The names that a graph can use.
---@class wick.onnx.Scope
---@field model wick.onnx.Model
---@field opsets table<string, integer> by domain
---@field arguments table<string, wick.onnx.Message> the attributes of the function that it is in
---@field parent wick.onnx.Scope?
---@field values table<string, any>
---@field initializers table<string, wick.onnx.Message>
local Scope = {}
Scope.__index = Scope

local MOST_DEPTH = 40
local PROBE_OPTIONS = check_options "load"

---@param list wick.onnx.Message[]
---@param inherited? table<string, integer>
---@return table<string, integer>
local function versions_of(list, inherited)
  local versions = setmetatable({}, { __index = inherited })
  for _, opset in ipairs(list) do
    versions[opset.domain == "ai.onnx" and "" or opset.domain] = opset.version
  end
  return versions
end

--- The scope of a model or of a function, which sees no other's names.
---@param model wick.onnx.Model
---@param opsets wick.onnx.Message[]
---@param caller? wick.onnx.Scope
---@return wick.onnx.Scope
function Scope.new(model, opsets, caller)
  local versions = versions_of(opsets, caller and caller.opsets)
  local scope = { model = model, opsets = versions, arguments = {}, values = {}, initializers = {} }
  return setmetatable(scope, Scope)
end

---@param name string
---@return any
function Scope:find(name)
  local scope = self ---@type wick.onnx.Scope?
  while scope do
    if scope.values[name] then return scope.values[name] end
    if scope.initializers[name] then return self.model:initializer(scope.initializers[name]) end
    scope = scope.parent
  end
  return error(('"%s" is not defined'):format(shown(name)), 0)
end

---@param proto wick.onnx.Message
---@return wick.onnx.Node
function Scope:node_for(proto)
  local inputs, attributes = {}, {}
  for i, name in ipairs(proto.inputs) do
    inputs[i] = name ~= "" and self:find(name) or nil
  end
  for _, attribute in ipairs(proto.attributes) do
    local is_own = attribute.reference == ""
    attributes[attribute.name] = is_own and attribute or self.arguments[attribute.reference]
  end
  return setmetatable({
    op_type = proto.key,
    opset = self.opsets[proto.domain],
    inputs = inputs,
    input_count = #proto.inputs,
    output_count = #proto.outputs,
    attributes = attributes,
    asked = { consumed_inputs = true },
    proto = proto,
    scope = self,
  }, Node)
end

--- Computes a node on constants now, unless a trial on shapes shows a result that is not small.
---@param node wick.onnx.Node
---@param inputs any[]
---@return any[]?
local function fold(node, inputs)
  local convert, given, is_small = assert(catalog.find(node.op_type)), node.inputs, true
  local function probe()
    for _, result in ipairs { convert(node) } do
      local count = core.is_tensor(result) and result:numel()
      is_small = is_small and type(count) == "number" and count <= values.FEW
    end
    return {}, {}
  end
  node.inputs = inputs
  core.untraced(core.trace, probe, {}, PROBE_OPTIONS)
  local results = is_small and { core.untraced(convert, node) } or nil
  node.inputs = given
  return results
end

--- Weights stay as they are, so that they can be trained.
---@param node wick.onnx.Node
---@return boolean
local function is_foldable(node)
  for i = 1, node.input_count do
    local value = node.inputs[i]
    local is_small = values.is_constant(value) and value:numel() <= values.FEW
    if value and (not is_small or node.scope.model.is_weight[value]) then return false end
  end
  return node.input_count > 0
end

--- Inlines a call of one of the model's functions.
---@param node wick.onnx.Node
---@return any[]
function Scope:call(node)
  local body = node.proto.callee
  local inner, results = Scope.new(self.model, body.opsets, self), {}
  for _, default in ipairs(body.defaults) do
    inner.arguments[default.name] = default
  end
  for name, attribute in pairs(node.attributes) do
    -- A graph that is passed on still uses the names around the place where it is written.
    local is_bound = attribute.home or not attribute.graph
    inner.arguments[name] = is_bound and attribute or { graph = attribute.graph, home = self }
  end
  for i, name in ipairs(body.inputs) do
    inner.values[name] = node.inputs[i] or values.NONE
  end
  inner:convert_all(body.nodes)
  for i, name in ipairs(body.outputs) do
    results[i] = node:wants(i) and inner:find(name) or nil
  end
  return results
end

-- For other ops an optional that holds nothing is an input that is left out.
local TAKES_NONE = { Identity = true, If = true, Loop = true, OptionalGetElement = true }

---@param proto wick.onnx.Message
function Scope:convert(proto)
  local node = self:node_for(proto)
  local results = proto.callee and self:call(node)
  if not results then
    node:expect(node.opset, "the model names no version of its domain")
    for i = 1, TAKES_NONE[proto.key] and 0 or node.input_count do
      node.inputs[i] = node.inputs[i] ~= values.NONE and node.inputs[i] or nil
    end
    local convert, is_folded = assert(catalog.find(proto.key))
    results = is_folded and is_foldable(node) and fold(node, node.inputs)
      or sizes.convert(node, fold)
      or { convert(node) }
    for name in pairs(node.attributes) do
      node:expect(node.asked[name], "the attribute %s is not supported", shown(name))
    end
  end
  for i, name in ipairs(proto.outputs) do
    node:expect(name == "" or results[i], "it has no output %d", i)
    self.values[name] = results[i]
  end
end

--- What is wrong, in the innermost node that it concerns.
---@class wick.onnx.Fault
---@field message string

---@param proto wick.onnx.Message
---@param problem any
---@return table
local function fault_of(proto, problem)
  if type(problem) == "table" then return problem end
  local name = proto.name ~= "" and proto.name or proto.outputs[1] or ""
  local cause = shown(sources.cause(problem))
  return { message = ('%s node "%s": %s'):format(shown(proto.key), shown(name), cause) }
end

--- Raises a `wick.onnx.Fault`, or any other table that a converter raised.
---@param nodes wick.onnx.Message[]
function Scope:convert_all(nodes)
  local model = self.model
  if model.depth >= MOST_DEPTH then error("its graphs and functions are nested too deep", 0) end
  model.depth = model.depth + 1
  for _, proto in ipairs(nodes) do
    model:count_node()
    local scope = proto.name ~= "" and shown(proto.name) or nil
    local outer = core.enter_attributes(model.request.name, { scope = scope })
    local ok, problem = pcall(self.convert, self, proto)
    core.leave_attributes(outer)
    if not ok then
      model.depth = model.depth - 1
      error(fault_of(proto, problem), 0)
    end
  end
  model.depth = model.depth - 1
end

--- Converts a graph inside this scope, and gives its outputs.
---@param graph wick.onnx.Message
---@param inputs table<string, any> by name
---@return any[]
function Scope:run(graph, inputs)
  local inner, outputs = Scope.new(self.model, {}, self), {}
  inner.parent, inner.arguments, inner.values = self, self.arguments, inputs
  for _, initializer in ipairs(graph.initializers) do
    inner.initializers[initializer.name] = initializer
  end
  inner:convert_all(graph.nodes)
  for i, output in ipairs(graph.outputs) do
    outputs[i] = inner:find(output.name)
  end
  return outputs
end

---@param graph wick.onnx.Message
---@param attribute wick.onnx.Message that holds it
---@param inputs any[] by position
---@return any[]
function Scope:run_attribute(graph, attribute, inputs)
  if #graph.inputs < #inputs then
    error(("its graph takes %d inputs, and is given %d"):format(#graph.inputs, #inputs), 0)
  end
  local named = {}
  for i, value in ipairs(inputs) do
    named[graph.inputs[i].name] = value
  end
  return (attribute.home or self):run(graph, named)
end

return Scope
