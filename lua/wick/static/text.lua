--- A program as pseudo-code.
local core = require "wick.core"

---@param symbol table
---@return string
local function type_text(symbol)
  return symbol.dtype .. " [" .. table.concat(symbol.shape, ", ") .. "]"
end

local block_text

---@param value any
---@param names table<integer, string>
---@return string
local function value_text(value, names)
  if type(value) == "string" then return ("%q"):format(value) end
  if type(value) == "userdata" then return (block_text(value, "block"):gsub("\n", "\n  ")) end
  if type(value) ~= "table" then return tostring(value) end
  if value.id then return names[value.id] or ("%" .. value.id) end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = value_text(item, names)
  end
  return "{" .. table.concat(items, ", ") .. "}"
end

---@param node table
---@param names table<integer, string>
---@return string
local function node_text(node, names)
  local results, args = {}, {}
  for _, result in ipairs(node.results) do
    if result then
      results[#results + 1] = value_text(result, names) .. ": " .. type_text(result)
    end
  end
  for i, arg in ipairs(node.args) do
    local is_plain = i == #args + 1 and type(arg.value) == "table"
    if arg.value ~= nil then
      args[#args + 1] = (is_plain and "" or arg.name .. " = ") .. value_text(arg.value, names)
    end
  end
  if node.dest then args[#args + 1] = "out = " .. value_text(node.dest, names) end
  local assignment = #results > 0 and table.concat(results, ", ") .. " = " or ""
  return ("  %s%s(%s)"):format(assignment, node.op, table.concat(args, ", "))
end

---@param handle userdata
---@param title string
---@return string
function block_text(handle, title)
  local nodes, captures = core.program_nodes(handle)
  local input_ports, output_ports = core.program_ports(handle)
  local names, inputs, outputs = {}, {}, {}
  for i, input in ipairs(input_ports) do
    names[input.id] = input.name ~= "" and input.name or nil
    inputs[i] = value_text(input, names) .. ": " .. type_text(input)
  end
  local lines = { title .. "(" .. table.concat(inputs, ", ") .. ")" }
  for _, capture in ipairs(captures) do
    if capture.number ~= nil then
      names[capture.id] = tostring(capture.number)
    else
      lines[#lines + 1] = ("  %%%d: %s = captured"):format(capture.id, type_text(capture))
    end
  end
  for _, node in ipairs(nodes) do
    lines[#lines + 1] = node_text(node, names)
  end
  for i, output in ipairs(output_ports) do
    outputs[i] = value_text(output, names)
  end
  lines[#lines + 1] = "  return " .. table.concat(outputs, ", ") .. "\nend"
  return table.concat(lines, "\n")
end

---@param program wick.static.Program
---@return string
return function(program) return block_text(program._handle, "program") end
