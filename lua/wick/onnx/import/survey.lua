--- What is settled about a model before any weight is read: its ops are known, its size is within
--- the limits, and its nodes are in an order in which they can run.
local catalog = require "wick.onnx.import.catalog"
local sources = require "wick.io.source"

local shown = sources.shown

local survey = {}

local MOST_NESTED = 32
survey.MOST_NODES = 1000000

--- What names the function that a node may call.
---@param domain string
---@param name string
---@param overload string
---@return string
function survey.function_key(domain, name, overload)
  return domain .. "\0" .. name .. "\0" .. overload
end

---@class wick.onnx.Survey
---@field source wick.Source
---@field functions table<string, wick.onnx.Message>
---@field unsupported table<string, boolean>
---@field costs table<wick.onnx.Message, number|false> nodes after inlining; false while it is open

--- Sorts nodes, which editing tools leave in any order.
---@param source wick.Source
---@param nodes wick.onnx.Message[] each with the names that it `needs`
---@return wick.onnx.Message[]
local function in_order(source, nodes)
  local makers, progress, sorted = {}, {}, {}
  for _, node in ipairs(nodes) do
    for _, name in ipairs(node.outputs) do
      if makers[name] then source:fail('two nodes give "%s"', shown(name)) end
      makers[name] = name ~= "" and node or nil
    end
  end
  for _, root in ipairs(nodes) do
    local path = progress[root] and {} or { root }
    while #path > 0 do
      local node = path[#path]
      progress[node] = (progress[node] or 0) + 1
      local name = node.needs[progress[node]]
      local maker = makers[name or ""]
      if not name then
        sorted[#sorted + 1] = table.remove(path)
      elseif maker and not progress[maker] then
        path[#path + 1] = maker
      elseif maker and progress[maker] <= #maker.needs then
        source:fail('"%s" depends on itself', shown(name))
      end
    end
  end
  return sorted
end

--- The names that a graph takes from those around it.
---@param graph wick.onnx.Message
---@param into string[]
local function add_outer_names(graph, into)
  local seen = {}
  local function add(name)
    if not seen[name] then into[#into + 1] = name end
    seen[name] = true
  end
  for _, list in ipairs { graph.inputs, graph.initializers } do
    for _, item in ipairs(list) do
      seen[item.name] = true
    end
  end
  for _, node in ipairs(graph.nodes) do
    for _, name in ipairs(node.needs) do
      add(name)
    end
    for _, name in ipairs(node.outputs) do
      seen[name] = true
    end
  end
  for _, output in ipairs(graph.outputs) do
    add(output.name)
  end
end

---@param s wick.onnx.Survey
---@param body wick.onnx.Message a graph or a function
---@param level integer
---@return number nodes after inlining
local function visit(s, body, level)
  local known = s.costs[body]
  if known then return known end
  if known == false then s.source:fail('the function "%s" calls itself', shown(body.name)) end
  if level > MOST_NESTED then
    s.source:fail("its graphs and functions are nested over %d deep", MOST_NESTED)
  end
  if body.sparse then s.unsupported["sparse initializers"] = true end
  local cost = 0.0
  s.costs[body] = false
  for _, default in ipairs(body.defaults or {}) do
    cost = cost + (default.graph and visit(s, default.graph, level + 1) or 0)
  end
  for _, node in ipairs(body.nodes) do
    node.domain = node.domain == "ai.onnx" and "" or node.domain
    node.callee = s.functions[survey.function_key(node.domain, node.op_type, node.overload)]
    node.key = node.domain == "" and node.op_type or node.domain .. "." .. node.op_type
    cost = cost + 1 + (node.callee and visit(s, node.callee, level + 1) or 0)
    if not node.callee and not catalog.find(node.key) then s.unsupported[node.key] = true end
    node.needs = {}
    for i, name in ipairs(node.inputs) do
      node.needs[i] = name
    end
    for _, attribute in ipairs(node.attributes) do
      if attribute.graph then
        cost = cost + visit(s, attribute.graph, level + 1)
        add_outer_names(attribute.graph, node.needs)
      end
    end
  end
  body.nodes, s.costs[body] = in_order(s.source, body.nodes), cost
  return cost
end

--- Raises for a model that cannot be loaded. Gives each node its `key` in the catalog, or the
--- function that is its `callee`.
---@param source wick.Source
---@param model wick.onnx.Message
function survey.check(source, model)
  local s = { source = source, functions = {}, unsupported = {}, costs = {} }
  for _, body in ipairs(model.functions) do
    s.functions[survey.function_key(body.domain, body.name, body.overload)] = body
  end
  if visit(s, model.graph, 0) > survey.MOST_NODES then
    source:fail("it has over %d nodes once its functions are written out", survey.MOST_NODES)
  end
  if next(s.unsupported) then
    source:fail("these ops are not supported: %s", sources.listed(s.unsupported))
  end
end

return survey
