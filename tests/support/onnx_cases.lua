-- Runs ONNX's own test cases: a folder has model.onnx, and tensors in test_data_set_0.
local compare = require "wick.testing.compare"
local core = require "wick.core"
local messages = require "wick.onnx.import.messages"
local shell = require "tests.support.shell"
local sources = require "wick.io.source"
local tensors = require "wick.onnx.import.tensors"
local wick = require "wick"

local unpack = table.unpack or unpack

local cases = {}

local function read_tensor(path)
  return sources.read(
    "read",
    path,
    nil,
    function(source)
      return tensors.store(source, { name = "read" }):read(messages.decode(source, "Tensor"))
    end
  )
end

--- The folders of the cases under a root, in order.
function cases.list(root)
  local folders = {}
  for path in shell.output("ls -d */*/model.onnx", root):gmatch "[^\n]+" do
    folders[#folders + 1] = root .. "/" .. path:match "^(.*)/"
  end
  return folders
end

--- Whether all the inputs and outputs of a case are tensors of dtypes that wick has.
function cases.fits(folder)
  return sources.read("read", folder .. "/model.onnx", nil, function(source)
    local graph = messages.decode(source, "Model").graph
    for _, list in ipairs { graph.inputs, graph.outputs } do
      for _, value in ipairs(list) do
        if not (value.type.tensor and tensors.dtype(value.type.tensor.type)) then return false end
        if value.type.tensor.type == 16 then return false end -- stored as uint16
      end
    end
    return true
  end)
end

local function tolerance_for(expected)
  if not expected:is_floating_point() then return { rtol = 0, atol = 0 } end
  local sizes =
    wick.cat { expected:double():flatten():abs(), wick.ones({ 1 }, { dtype = "float64" }) }
  local largest = sizes:nan_to_num(0, 0, 0):amax():item()
  local is_half = expected.dtype == "float16"
  local rtol, atol = is_half and 1e-2 or 1e-3, is_half and 1e-3 or 1e-5
  return { rtol = rtol, atol = atol * largest, equal_nan = true }
end

--- The inputs and the expected outputs of a data set, from 0.
function cases.data(folder, program, number)
  local lists = { input = {}, output = {} }
  for kind, list in pairs(lists) do
    for i in ipairs(program[kind .. "s"]) do
      list[i] = read_tensor(("%s/test_data_set_%d/%s_%d.pb"):format(folder, number, kind, i - 1))
    end
  end
  return lists.input, lists.output
end

--- Raises unless the model gives the stored outputs, also after saving it and loading it again.
function cases.check(folder)
  local program, number = wick.load(folder .. "/model.onnx"), 0
  local reloaded = wick.io.loads(wick.io.dumps(program))
  repeat
    local inputs, outputs = cases.data(folder, program, number)
    for _, form in ipairs { program, reloaded } do
      local results = { form(unpack(inputs)) }
      for i, expected in ipairs(outputs) do
        local problem = compare(results[i], expected, tolerance_for(expected))
        if problem then error(program.outputs[i].name .. ": " .. problem, 0) end
      end
    end
    number = number + 1
  until not core.path_kind(folder .. "/test_data_set_" .. number)
end

return cases
