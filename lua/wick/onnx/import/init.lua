--- Loading an ONNX model, by tracing our ops for each of its nodes.
local Scope = require "wick.onnx.import.scope"
local arguments = require "wick.arguments"
local check_options = require "wick.static.options"
local core = require "wick.core"
local messages = require "wick.onnx.import.messages"
local ports = require "wick.onnx.import.ports"
local programs = require "wick.static.program"
local sources = require "wick.io.source"
local survey = require "wick.onnx.import.survey"
local tensors = require "wick.onnx.import.tensors"

local import = {}

local NEWEST_OPSET = 26
local IR_VERSION_KEY = "\8"

--- What all the graphs of one model share.
---@class wick.onnx.Model
---@field source wick.Source
---@field request wick.LoadRequest
---@field store wick.onnx.Store
---@field constants table<wick.onnx.Message, wick.Tensor>
---@field names table<wick.Tensor, string> of the initializers
---@field is_weight table<wick.Tensor, boolean>
---@field has_warned_of_squeeze boolean?
---@field depth integer
---@field node_count integer
local Model = {}
Model.__index = Model

---@param proto wick.onnx.Message
---@return wick.Tensor
function Model:read(proto)
  if self.constants[proto] then return self.constants[proto] end
  local ok, tensor = pcall(core.untraced, self.store.read, self.store, proto)
  if not ok then error({ raised = tensor }, 0) end
  self.constants[proto] = tensor
  return tensor
end

--- Exporters also store the plain numbers of a formula as initializers, which have no dims.
---@param proto wick.onnx.Message
---@return wick.Tensor
function Model:initializer(proto)
  local tensor = self:read(proto)
  if not self.names[tensor] then
    self.names[tensor] = proto.name
    self.is_weight[tensor] = tensor.ndim > 0 and tensor:is_floating_point() or nil
  end
  return tensor
end

--- A loop may be converted more than once, so the survey's count is not the last word.
function Model:count_node()
  self.node_count = self.node_count + 1
  if self.node_count <= survey.MOST_NODES then return end
  error({ message = ("it has over %d nodes"):format(survey.MOST_NODES) }, 0)
end

--- Gives captures their initializers' names, and marks the weights among them.
---@param handle userdata
---@param taken table<string, boolean>
function Model:name_captures(handle, taken)
  local by_identity = {}
  for tensor in pairs(self.names) do
    by_identity[core.identity(tensor)] = tensor
  end
  for position = 1, (select(3, core.program_counts(handle))) do
    local id, captured = core.program_capture(handle, position)
    local tensor = by_identity[core.identity(captured)]
    local name = self.names[tensor] or ""
    local is_free = ports.is_name(name) and not taken[name]
    core.set_attributes(self.request.name, handle, "value", id, {
      name = is_free and name or nil,
      trainable = self.is_weight[tensor] or false,
    })
    taken[name] = true
  end
end

--- Protobuf has no signature, but writers begin a model with its IR version. A file that begins
--- otherwise and cannot be read is of another format, and not a damaged model.
---@param source wick.Source
---@return wick.onnx.Message
local function decode_model(source)
  if source:size() > 0 and source:read(0, 1) == IR_VERSION_KEY then
    return messages.decode(source, "Model")
  end
  local ok, proto = pcall(messages.decode, source, "Model")
  if not ok or not proto.graph then sources.mistaken(source, "an ONNX model") end
  return proto
end

---@param source wick.Source
---@param request wick.LoadRequest
---@return wick.onnx.Message
local function read_model(source, request)
  local proto = decode_model(source)
  if not proto.graph then source:fail "it is not a whole ONNX model: it has no graph" end
  if #proto.opsets == 0 and (proto.ir_version or 0) >= 3 then
    source:fail "it is not a whole ONNX model: it names no opset"
  end
  proto.opsets = #proto.opsets > 0 and proto.opsets or { { domain = "", version = 1 } }
  survey.check(source, proto)
  for _, opset in ipairs(proto.opsets) do
    if
      (opset.domain == "" or opset.domain == "ai.onnx") and (opset.version or 0) > NEWEST_OPSET
    then
      local message = "the model has opset %d, and its ops are read as those of opset %d"
      arguments.warn(request.name, message, opset.version, NEWEST_OPSET)
    end
  end
  return proto
end

---@param source wick.Source
---@param request wick.LoadRequest
---@param overrides? wick.Port[]
---@return wick.static.Program
function import.load(source, request, overrides)
  local options = check_options(request.name, request.options)
  local proto = read_model(source, request)
  local specs, results = ports.inputs(source, proto.graph, overrides or {}), nil
  local model = setmetatable({
    source = source,
    request = request,
    store = tensors.store(source, request),
    constants = {},
    names = {},
    is_weight = {},
    depth = 0,
    node_count = 0,
  }, Model)
  local taken = {}
  local ok, handle = pcall(core.trace, function(symbolic)
    local inputs = {}
    for i, spec in ipairs(specs) do
      inputs[spec.name], taken[spec.name] = symbolic[i], true
    end
    local values = Scope.new(model, proto.opsets):run(proto.graph, inputs)
    local templates, outputs, names = ports.outputs(proto.graph, values)
    results = templates
    return outputs, names
  end, specs, options)
  if not ok and type(handle) == "table" and handle.raised then error(handle.raised, 0) end
  if not ok then source:fail("%s", handle.message or sources.shown(sources.cause(handle))) end
  model:name_captures(handle, taken)
  return programs.wrap(handle, results --[[@as wick.Template[] ]])
end

return import
