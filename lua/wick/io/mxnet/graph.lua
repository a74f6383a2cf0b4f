--- The nodes of an MXNet symbol file, checked.
local sources = require "wick.io.source"

local graph = {}

---@alias wick.MxnetEntry {node: wick.MxnetNode, output: integer}

---@class wick.MxnetNode
---@field op string "null" for an input or a parameter
---@field name string
---@field texts table<string, string> its attributes
---@field inputs wick.MxnetEntry[]
---@field is_used boolean? whether an output depends on it
---@field is_weight boolean? whether a layer takes it as one

local MOST_INPUTS = 4096
graph.MOST_INPUTS = MOST_INPUTS

-- Outside training these ignore their second input, the label.
local IGNORES_LABEL = {
  LinearRegressionOutput = true,
  LogisticRegressionOutput = true,
  MAERegressionOutput = true,
  Softmax = true,
  SoftmaxOutput = true,
}

-- All the inputs of such an op are weights, except the first.
local HAS_WEIGHTS = { "Norm", "onvolution", "^Embedding", "^FullyConnected" }

---@param value any
---@return boolean
local function is_list(value) return type(value) == "table" and type(next(value)) ~= "string" end

---@param source wick.Source
---@param list any of `[node, output, ...]`, which count from 0
---@param earlier wick.MxnetNode[]
---@param owner string
---@return wick.MxnetEntry[]
local function read_entries(source, list, earlier, owner)
  if not is_list(list) or #list > MOST_INPUTS then
    source:fail("%s must be a list of at most %d entries", owner, MOST_INPUTS)
  end
  local entries = {}
  for i, item in ipairs(list) do
    local is_pair = is_list(item) and type(item[1]) == "number" and type(item[2]) == "number"
    local node = is_pair and earlier[item[1] + 1]
    if not node or item[2] < 0 or item[2] >= 2 ^ 31 or item[2] % 1 ~= 0 then
      source:fail("entry %d of %s is not the output of an earlier node", i, owner)
    end
    entries[i] = { node = node, output = math.floor(item[2]) + 1 }
  end
  return entries
end

---@param source wick.Source
---@param item any
---@param earlier wick.MxnetNode[]
---@return wick.MxnetNode
local function read_node(source, item, earlier)
  local title = "node " .. #earlier
  if type(item) ~= "table" or type(item.op) ~= "string" or type(item.name) ~= "string" then
    source:fail("%s has no op or no name", title)
  end
  -- Before 0.9, "attr" was for the user's own.
  local texts = item.attrs or item.param or item.attr or {}
  local is_text = type(texts) == "table"
  for key, text in pairs(is_text and texts or {}) do
    is_text = is_text and type(key) == "string" and type(text) == "string"
  end
  if not is_text then source:fail("the attributes of %s must be strings", title) end
  local inputs = read_entries(source, item.inputs, earlier, "the inputs of " .. title)
  if IGNORES_LABEL[item.op] then inputs = { inputs[1] } end
  for _, pattern in ipairs(HAS_WEIGHTS) do
    for i = 2, item.op:find(pattern) and #inputs or 0 do
      inputs[i].node.is_weight = true
    end
  end
  return { op = item.op, name = item.name, texts = texts, inputs = inputs }
end

--- The nodes that the outputs depend on, in order, and the outputs.
---@param source wick.Source
---@return wick.MxnetNode[], wick.MxnetEntry[]
function graph.read(source)
  local document, all, used = source:json(), {}, {}
  if type(document) ~= "table" or not is_list(document.nodes) then
    source:fail "it is not an MXNet symbol file: it has no list of nodes"
  end
  for i, item in ipairs(document.nodes) do
    all[i] = read_node(source, item, all)
  end
  local heads = read_entries(source, document.heads, all, "the heads")
  if #heads == 0 then source:fail "it has no outputs" end
  for _, entry in ipairs(heads) do
    entry.node.is_used = true
  end
  for i = #all, 1, -1 do
    for _, entry in ipairs(all[i].is_used and all[i].inputs or {}) do
      entry.node.is_used = true
    end
  end
  for _, node in ipairs(all) do
    if node.is_used then used[#used + 1] = node end
    -- Before 0.9, the moving moments were no nodes.
    if node.is_used and node.op:find "BatchNorm" and #node.inputs == 3 then
      for _, suffix in ipairs { "_moving_mean", "_moving_var" } do
        local moment = { op = "null", name = node.name .. suffix, texts = {}, inputs = {} }
        table.insert(node.inputs, { node = moment, output = 1 })
        table.insert(used, #used, moment)
      end
    end
  end
  return used, heads
end

--- What to call a node in a message.
---@param node wick.MxnetNode
---@return string
function graph.title(node)
  local kind = node.op == "null" and "input" or sources.shown(node.op)
  return ('%s "%s"'):format(kind, sources.shown(node.name))
end

return graph
