-- The imported ops of layers, beyond the values that cases_spec.lua checks.
local cases = require "tests.support.onnx_cases"
local expect = require "tests.support.expect"
local files = require "tests.support.files"
local testing = require "wick.testing"
local wick = require "wick"
local writing = require "tests.support.onnx_writing"

local unpack = table.unpack or unpack

local function load(name)
  local folder = files.fixtures .. "onnx/layers/" .. name
  local program = wick.load(folder .. "/model.onnx")
  return program, (cases.data(folder, program, 0))
end

local function counts_of(program, names)
  local counts = {}
  for name in pairs(names) do
    counts[name] = 0
    for _, node in ipairs(program.nodes) do
      counts[name] = counts[name] + (node.op == name and 1 or 0)
    end
  end
  return counts
end

--- A model of one node. An attribute is an integer, a string or a list of integers.
local function single(op, shapes, attributes, opset)
  local inputs, names, list = {}, {}, {}
  for i, shape in ipairs(shapes) do
    names[i] = "x" .. i
    inputs[i] = writing.value(names[i], shape, shape.type)
  end
  for name, value in pairs(attributes) do
    local field = ({ number = 3, string = 4, table = 8 })[type(value)]
    list[#list + 1] = writing.message { name, [field] = value, [20] = field - 1 }
  end
  local node = writing.message { names, "y", [4] = op, [5] = list }
  return writing.model(writing.graph(node, inputs, writing.value "y"), opset or 24)
end

describe("imported layers #onnx_import", function()
  local USUAL = {
    usual_vision = {
      conv2d = 1,
      batch_norm = 1,
      max_pool2d = 1,
      resample = 4,
      layer_norm = 1,
      pad = 0,
    },
    usual_sequence = { recurrence = 2, scaled_dot_product_attention = 1 },
  }
  for name, counts in pairs(USUAL) do
    it("are the fast ops in one plan, for " .. name, function()
      local program, inputs = load(name)
      expect.equal(counts_of(program, counts), counts)
      program(unpack(inputs))
      expect.equal(program:stats().plans, 1)
    end)
  end

  it("stay in one plan where padding and sizes depend on free dimensions", function()
    for _, name in ipairs { "windows", "resize", "norms", "attention", "fused_encoder" } do
      local program, inputs = load(name)
      program(unpack(inputs))
      expect.equal({ name, program:stats().plans }, { name, 1 })
    end
  end)

  it("do not train statistics, scales or angles", function()
    local function parameters_of(name)
      local names = {}
      for key in wick.nn.ProgramModule((load(name))):named_parameters() do
        names[#names + 1] = key
      end
      return names
    end
    expect.equal(parameters_of "usual_vision", { "b", "k", "row", "scale" })
    expect.equal(parameters_of "fused_encoder", { "b", "g", "qkv", "qkv_bias", "square", "table" })
  end)

  for name in ("usual_vision usual_sequence recurrent windows norms resize attention"):gmatch "%S+" do
    it("have the slopes of their values, for " .. name, function()
      wick.manual_seed(1)
      local program, inputs = load(name)
      local x, step = inputs[1], 1e-3
      local function total(at)
        local sum = 0
        for _, y in ipairs { program(at, unpack(inputs, 2)) } do
          sum = y:is_floating_point() and y:double():sin():sum() + sum or sum
        end
        return sum
      end
      local direction = wick.randn_like(x)
      local rise = total(x + direction * step) - total(x - direction * step)
      x.requires_grad = true
      local slope = (wick.grad(total(x), x) * direction):sum():double()
      testing.assert_close(slope, rise / (2 * step), { rtol = 1e-2, atol = 1e-2 })
    end)
  end

  it("refuse what they cannot mean", function()
    local image, steps = { 1, 2, 4, 4 }, { { 3, 1, 2 }, { 1, 2, 2 }, { 1, 2, 2 } }
    for text, model in pairs {
      ["kernel_shape does not agree"] = single(
        "Conv",
        { image, { 1, 2, 3, 3 } },
        { kernel_shape = { 2, 2 } }
      ),
      ["strides must have 2 numbers"] = single(
        "MaxPool",
        { image },
        { kernel_shape = { 2, 2 }, strides = { 1 } }
      ),
      ["kernel_shape cannot hold 0"] = single(
        "AveragePool",
        { image },
        { kernel_shape = { 2, 0 } }
      ),
      ["6 dims are not supported"] = single(
        "LpPool",
        { { 1, 1, 1, 1, 1, 1 } },
        { kernel_shape = { 1, 1, 1, 1 } }
      ),
      ['auto_pad "SAME" is not supported'] = single(
        "Conv",
        { image, image },
        { auto_pad = "SAME" }
      ),
      ['mode "area" is not supported'] = single("Resize", { image }, { mode = "area" }),
      ["neither scales nor sizes"] = single("Resize", { image }, {}),
      ["input 2 has 1 directions"] = single("RNN", steps, { direction = "bidirectional" }),
      ["hidden_size does not agree"] = single("RNN", steps, { hidden_size = 3 }),
      ["cannot have 0 heads"] = single("Attention", steps, { q_num_heads = 0, kv_num_heads = 1 }),
    } do
      files.refused({ text }, wick.io.loads, model)
    end
  end)

  it("fail a run whose lengths or indices are out of range", function()
    local program, inputs = load "usual_sequence"
    for _, length in ipairs { -2, 5 } do
      expect.error(
        function() program(inputs[1], wick.tensor({ 1, length, 1 }):to "int32") end,
        "position"
      )
    end
    local shapes = { { 1, 3, 1 }, { 1, 2, 1 }, { 1, type = 7 } }
    local scatter = wick.io.loads(single("TensorScatter", shapes, {}))
    for _, index in ipairs { -3, 2 } do
      local at = wick.tensor({ index }):long()
      expect.error(function() scatter(wick.zeros(1, 3, 1), wick.ones(1, 2, 1), at) end, "scatter")
    end
  end)
end)
