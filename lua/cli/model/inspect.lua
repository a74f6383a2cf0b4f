--- `wick inspect`: what is in a model, or in a file of tensors.
local core = require "wick.core"
local graph = require "wick.static.graph"
local model = require "wick.cli.model"
local programs = require "wick.static.program"
local sizes = require "wick.cli.model.sizes"
local escape = require "wick.display.escape"
local text = require "wick.display.text"

local USAGE = [[
usage: wick inspect [OPTION...] FILE

Prints the inputs, outputs, ops, parameters and memory of a model, or the tensors in a file.

  --size NAME=N  the size of a free dimension, for the memory (default 1); may be repeated
  -h, --help     print this help
]]

local DEEPEST = 100

--- Prints tensors and plain values under their names, and the totals, which count a tensor once.
---@param heading string
---@param items {name: string, value: any}[]
local function print_items(heading, items)
  local rows, seen, tensors, elements, bytes = {}, {}, 0, 0, 0
  for i, item in ipairs(items) do
    local value = item.value
    if core.is_tensor(value) then
      local size = value:numel() * value:element_size()
      rows[i] = { text.name(item.name), text.type_of(value), text.bytes(size) }
      if not seen[value] then
        seen[value], tensors, elements, bytes =
          true, tensors + 1, elements + value:numel(), bytes + size
      end
    else
      local shown = type(value) == "string" and '"' .. value .. '"' or value
      rows[i] = { text.name(item.name), type(value) == "table" and "{...}" or text.name(shown) }
    end
  end
  local totals = ("%s: %s, of %s elements and %s"):format(
    heading,
    text.count(tensors),
    text.count(elements),
    text.bytes(bytes)
  )
  text.print_section(tensors > 0 and totals or heading .. ": none", "llr", rows)
end

--- Numbers come first, and a run of digits in a name counts as a number: layer2 before layer10.
---@param content table
---@return any[]
local function sorted_keys(content)
  local keys, ranks = {}, {}
  for key in pairs(content) do
    keys[#keys + 1] = key
    local padded = tostring(key):gsub(
      "%d+",
      function(digits) return ("%09d"):format(#digits) .. digits end
    )
    ranks[key] = type(key) .. padded
  end
  table.sort(keys, function(a, b) return ranks[a] < ranks[b] end)
  return keys
end

--- The leaves of nested tables. Some formats let a table appear twice, or in itself.
---@param content any
---@return {name: string, value: any}[]
local function leaves_of(content)
  local leaves, seen = {}, {}
  local function visit(value, name, depth)
    if type(value) ~= "table" or seen[value] or depth > DEEPEST or programs.is_program(value) then
      leaves[#leaves + 1] = { name = name or "value", value = value }
      return
    end
    seen[value] = true
    for _, key in ipairs(sorted_keys(value)) do
      visit(value[key], text.name((name and name .. "." or "") .. tostring(key)), depth + 1)
    end
  end
  visit(content, nil, 1)
  return leaves
end

---@param nodes wick.static.Node[]
local function print_ops(nodes)
  local counts, ops, rows = {}, {}, {}
  for _, node in ipairs(nodes) do
    ops[#ops + 1] = not counts[node.op] and node.op or nil
    counts[node.op] = (counts[node.op] or 0) + 1
  end
  table.sort(
    ops,
    function(a, b) return counts[a] > counts[b] or counts[a] == counts[b] and a < b end
  )
  for i, op in ipairs(ops) do
    rows[i] = { op, text.count(counts[op]) }
  end
  text.print_section("ops: " .. text.count(#nodes), "lr", rows)
end

---@param program wick.static.Program
---@param inputs wick.Port[]
---@param settings string[]
local function print_memory(program, inputs, settings)
  local heading = #settings > 0 and "memory at " .. text.name(table.concat(settings, ", "))
    or "memory"
  local shapes = {}
  for _, input in ipairs(inputs) do
    shapes[input.name] = input
  end
  local ok, usage = pcall(program.memory_usage, program, shapes)
  if not ok then
    local cause = escape.line((tostring(usage):gsub("^memory_usage: ", "")))
    return text.print_section(heading .. ": unknown; " .. cause, "", {})
  end
  local total = text.bytes(usage.total_bytes) .. (usage.is_planned and "" or ", estimated")
  text.print_section(heading .. ": " .. total, "lr", {
    { "inputs", text.bytes(usage.input_bytes) },
    { "parameters", text.bytes(usage.state_bytes) },
    { "arena", text.bytes(usage.arena_bytes) },
    { "results", text.bytes(usage.result_bytes) },
  })
end

---@param options {sizes: table<string, integer>}
---@param path string
local function main(options, path)
  local content = (next(options.sizes) and model.read_program or model.read)(path)
  if not programs.is_program(content) then return print_items("tensors", leaves_of(content)) end
  local inputs, settings = sizes.settle(content, options.sizes)
  local g, parameters = graph.of(content), {}
  for _, capture in ipairs(g.captures) do
    parameters[#parameters + 1] = capture.data and { name = capture.name, value = capture.data }
  end
  text.print_ports("inputs", content.inputs)
  text.print_ports("outputs", content.outputs)
  print_ops(g.named.nodes)
  print_items("parameters", parameters)
  print_memory(content, inputs, settings)
end

return model.command {
  name = "inspect",
  usage = USAGE,
  operands = { "FILE" },
  flags = { ["--size"] = sizes.flag },
  defaults = { sizes = {} },
  main = main,
}
