--- A program as pseudo-code, and as a drawing for Graphviz.
local arguments = require "wick.arguments"
local core = require "wick.core"
local graph = require "wick.static.graph"

local text = {}

local block_text

---@param value any
---@return string
local function literal_text(value)
  if type(value) == "number" then return arguments.number_text(value) end
  if type(value) ~= "string" then return tostring(value) end
  return (("%q"):format(value):gsub("\n", "n"))
end

---@param value any
---@return string
local function argument_text(value)
  if type(value) ~= "table" then return literal_text(value) end
  if graph.is_value(value) then
    return value.kind == "number" and literal_text(value.number) or value.name
  end
  if value.nodes then return (block_text(value, "block"):gsub("\n", "\n  ")) end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = argument_text(item)
  end
  return "{" .. table.concat(items, ", ") .. "}"
end

---@param item wick.static.Node|wick.static.Value
---@return string
local function attributes_text(item)
  local parts = {}
  for key, value in pairs(item.attributes) do
    if key ~= "scope" and key ~= "trainable" then
      parts[#parts + 1] = key .. " = " .. literal_text(value)
    end
  end
  table.sort(parts)
  return parts[1] and " <" .. table.concat(parts, ", ") .. ">" or ""
end

---@param values wick.static.Value[]
---@return string
local function declarations(values)
  local parts = {}
  for i, value in ipairs(values) do
    parts[i] = tostring(value) .. attributes_text(value)
  end
  return table.concat(parts, ", ")
end

---@param node wick.static.Node
---@return string
local function node_text(node)
  local args = {}
  for i, arg in ipairs(node.args) do
    local is_plain = i == #args + 1 and type(arg.value) == "table" and not arg.block
    if arg.value ~= nil then
      args[#args + 1] = (is_plain and "" or arg.name .. " = ") .. argument_text(arg.value)
    end
  end
  if node.dest then args[#args + 1] = "out = " .. argument_text(node.dest) end
  local assignment = node.outputs[1] and declarations(node.outputs) .. " = " or ""
  return ("  %s%s(%s)%s"):format(
    assignment,
    node.op,
    table.concat(args, ", "),
    attributes_text(node)
  )
end

---@param g wick.Graph
---@param title string
---@return string
function block_text(g, title)
  local lines = { title .. "(" .. declarations(g.inputs) .. ")" }
  for _, capture in ipairs(g.captures) do
    if capture.kind == "capture" then
      lines[#lines + 1] = "  " .. declarations { capture } .. " = captured"
    end
  end
  for _, node in ipairs(g.nodes) do
    lines[#lines + 1] = node_text(node)
  end
  lines[#lines + 1] = g.outputs[1] and "  return " .. argument_text(g.outputs):sub(2, -2)
  return table.concat(lines, "\n") .. "\nend"
end

---@param program wick.static.Program
---@return string
function text.pseudo_code(program) return block_text(graph.of(program), "program") end

--- Lines as one quoted string. Graphviz reads entities and backslashes there, and wants UTF-8.
---@param ... string
---@return string
local function label(...)
  local lines = { ... }
  for i, line in ipairs(lines) do
    local unsafe = core.is_utf8(line) and "%c" or "[%c\128-\255]"
    line = line:gsub(unsafe, function(byte) return ("\\x%02x"):format(byte:byte()) end)
    lines[i] = line:gsub("&", "&amp;"):gsub('["\\]', "\\%0")
  end
  return '"' .. table.concat(lines, "\\n") .. '"'
end

local SHAPES = { input = "ellipse", capture = "note" }

--- Edges leave from the node that last wrote a value, so that changes in place show.
---@param g wick.Graph
---@param prefix string of the ids, which are ours and not the user's names
---@param lines string[]
---@return table<wick.static.Value, string> the id that each value comes from
local function draw(g, prefix, lines)
  local sources = {}
  local function add(format, ...) lines[#lines + 1] = "  " .. format:format(...) end
  local function connect(value, to)
    if sources[value] then
      add("%s -> %s [label=%s];", sources[value], to, label(graph.type_text(value)))
    end
  end
  for id, value in ipairs(g.values) do
    if SHAPES[value.kind] then
      sources[value] = prefix .. "v" .. id
      add("%s [shape=%s, label=%s];", sources[value], SHAPES[value.kind], label(value.name))
    end
  end
  for position, node in ipairs(g.nodes) do
    local id = prefix .. "n" .. position
    add("%s [label=%s];", id, label(node.name, node.op .. attributes_text(node)))
    for _, value in ipairs(node.inputs) do
      connect(value, id)
    end
    for i, arg in ipairs(node.args) do
      if arg.block then
        local inner = id .. "b" .. i
        add("subgraph cluster_%s { label=%s; %s [shape=point];", inner, label(arg.name), inner)
        local inner_sources = draw(arg.value, inner, lines)
        for _, value in ipairs(arg.value.outputs) do
          add("%s -> %s;", inner_sources[value], inner)
        end
        add("} %s -> %s [style=dashed];", inner, id)
      end
    end
    for _, value in ipairs(node.outputs) do
      sources[value] = id
    end
    for _, value in ipairs(node._written) do
      sources[value] = id
    end
  end
  for i, port in ipairs(g.program and g.output_ports or {}) do
    add("o%d [shape=ellipse, peripheries=2, label=%s];", i, label(port.name))
    connect(g.outputs[i], "o" .. i)
  end
  return sources
end

---@class wick.static.Program
local Program = {}
text.methods = Program

--- The graph in Graphviz's DOT language, with the dtype and shape on each edge. It warns about a name
--- that several nodes or values have.
---@return string
function Program:to_dot()
  local g, lines = graph.of(self), { "digraph program {", "  node [shape=box];" }
  for name in pairs(g.names.repeated) do
    arguments.warn("to_dot", "several are named %s", literal_text(name))
  end
  draw(g, "", lines)
  return table.concat(lines, "\n") .. "\n}\n"
end

return text
