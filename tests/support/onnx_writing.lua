-- Writes ONNX models field by field, so that they can be as wrong as a test needs.
local writing = {}

local function varint(number)
  local bytes = ""
  while number >= 128 do
    bytes, number = bytes .. string.char(number % 128 + 128), math.floor(number / 128)
  end
  return bytes .. string.char(number)
end

--- A message from a table by field number. A value is an integer, a string, or a list of them.
function writing.message(fields)
  local parts = {}
  for number = 1, 25 do
    local values = type(fields[number]) == "table" and fields[number] or { fields[number] }
    for _, value in ipairs(values) do
      parts[#parts + 1] = type(value) == "number" and varint(number * 8) .. varint(value)
        or varint(number * 8 + 2) .. varint(#value) .. value
    end
  end
  return table.concat(parts)
end

local message = writing.message

--- A float32 input or output, unless `type` is given; without a shape its rank is unknown.
function writing.value(name, shape, type_number)
  local dims = {}
  for i, size in ipairs(shape or {}) do
    dims[i] = message { [type(size) == "number" and 1 or 2] = size }
  end
  return message { name, message { message { type_number or 1, shape and message { dims } } } }
end

--- Attributes are integers, or graphs as `{graph}`.
function writing.node(op, inputs, outputs, attributes, domain)
  local list = {}
  for name, value in pairs(attributes or {}) do
    local is_graph = type(value) == "table"
    list[#list + 1] = message { name, [is_graph and 6 or 3] = value, [20] = is_graph and 5 or 2 }
  end
  return message { inputs, outputs, [4] = op, [5] = list, [7] = domain }
end

function writing.graph(nodes, inputs, outputs, initializers)
  return message { nodes, [5] = initializers, [11] = inputs, [12] = outputs }
end

function writing.model(graph, opset, functions)
  local opsets = { message { "", opset or 17 }, message { "local", 1 } }
  return message { 8, [7] = graph, [8] = opsets, [25] = functions }
end

--- A float32 initializer whose elements are in another file.
function writing.external(name, dims, location, offset)
  local entries = { message { "location", location }, message { "offset", tostring(offset or 0) } }
  return message { dims, 1, [8] = name, [13] = entries, [14] = 1 }
end

return writing
