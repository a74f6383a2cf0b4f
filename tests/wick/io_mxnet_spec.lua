-- MXNet's files, with the results that MXNet gave. tests/fixtures/write_mxnet.py wrote them.
local expect = require "tests.support.expect"
local files = require "tests.support.files"
local shell = require "tests.support.shell"
local testing = require "wick.testing"
local wick = require "wick"

local read_mxnet = wick.io.read_mxnet

local function fixture(name) return files.fixtures .. "mxnet_" .. name end
local function arrays(name) return read_mxnet(fixture(name .. ".params")) end

local function network(name, epoch, options)
  local params, symbol = fixture(name .. epoch .. ".params"), fixture(name .. "-symbol.json")
  return read_mxnet(params, symbol, options), arrays(name .. "_io")
end

local function shape_of(port) return table.concat(port.shape, " ") end

describe("MXNet's parameter files", function()
  local VALUES = { { 1, 0, 3 }, { 4, 5, 100 } }

  it("load in each dtype and version, with and without names #mxnet_files", function()
    local expected = {}
    for dtype in ("float32 float64 float16 uint8 int8 int32 int64"):gmatch "%S+" do
      expected[dtype] = wick.tensor(VALUES, { dtype = dtype })
    end
    files.same(arrays "arrays", expected)
    files.same(wick.load(fixture "arrays.params"), expected)
    files.same(arrays "legacy", { expected.float32, expected.float32 })
    files.same(arrays "numpy", { wick.tensor(2.5), wick.zeros(0, 3), wick.tensor { true, false } })
    local old = arrays "old"
    assert(shape_of(old.fc_weight) == "2 3" and shape_of(old.bn_moving_var) == "3")
  end)

  it("are refused if sparse, cut or absurd", function()
    files.refused({ "read_mxnet: ", "array 2 is sparse (csr)" }, arrays, "sparse")
    files.refused("not an MXNet parameter file", read_mxnet, fixture "old-symbol.json")
    local bytes = shell.read(fixture "arrays.params")
    for size = 16, #bytes - 1, 3 do
      files.refused("it is truncated", wick.io.loads, bytes:sub(1, size))
    end
    for at, cause in pairs {
      [20] = "arrays; the limit is 250000",
      [29] = "unknown storage type",
      [33] = "dims; the limit is 8",
      [41] = "it is truncated",
      [61] = "unknown dtype",
    } do
      files.refused(cause, wick.io.loads, bytes:sub(1, at - 1) .. "\99" .. bytes:sub(at + 1))
    end
    files.refused('named "int64"', wick.io.loads, (bytes:gsub("int32", "int64")))
  end)
end)

describe("MXNet's symbol files", function()
  local folder = shell.scratch_folder()

  local function read_text(text, options)
    folder:write("made.json", text)
    return read_mxnet(fixture "old.params", folder.path .. "/made.json", options)
  end

  --- One op on a weight of [2, 3].
  local function one_op(op, attrs, inputs, head)
    local text = [[{"nodes": [{"op": "null", "name": "fc_weight", "inputs": []},
      {"op": "%s", "name": "it", "attrs": {%s}, "inputs": %s}], "heads": [%s]}]]
    return text:format(op, attrs, inputs or "[[0, 0, 0]]", head or "[1, 0, 0]")
  end

  it("give a program with a free batch, which can be saved and trained #mxnet_files", function()
    local program, saved = network("net", "-0000")
    assert(
      program.inputs[1].name == "data" and shape_of(program.inputs[1]) == "batch 2 height width"
    )
    assert(program.outputs[1].name == "dense0_fwd_output")
    testing.assert_close(program(saved.data), saved.output1)
    local copy = wick.io.loads(wick.io.dumps(program))
    testing.assert_close(copy { data = saved.data[{ { 2, 2 } }] }, saved.output1[{ { 2, 2 } }])
    local module = wick.nn.ProgramModule(copy)
    module(saved.data):sum():backward()
    assert(#module:parameters() == 6 and module:state_dict().batchnorm0_running_var)
    expect.equal(module.dense0_bias.grad, wick.full({ 3 }, 3))
  end)

  it("have MXNet's results for each op, with fixed and with free batches #mxnet_files", function()
    for _, batch in ipairs { 2, "batch" } do
      local specs, given = {}, {}
      for name, tensor in pairs(arrays "ops_io") do
        if not name:find "^output" then
          local shape = tensor.shape
          shape[1], given[name] = batch, tensor
          specs[#specs + 1] = wick.spec(name, shape)
        end
      end
      local program, saved = network("ops", "", { inputs = specs })
      local results, problems = { program(given) }, {}
      assert(#results > 200 and saved["output" .. #results] and not saved["output" .. #results + 1])
      for i, port in ipairs(program.outputs) do
        local ok, problem = pcall(testing.assert_close, results[i], saved["output" .. i])
        if not ok then problems[#problems + 1] = port.name .. ": " .. problem end
      end
      assert(#problems == 0, table.concat(problems, "\n"))
    end
  end)

  it("load from before 0.9, without their labels, and with Gluon's recurrent layers", function()
    local old, saved = network("old", "")
    assert(#old.inputs == 1 and shape_of(old.inputs[1]) == "batch 3")
    testing.assert_close(old(saved.data), saved.output1)
    local text, sentences = network("text", "-0000", { passes = false })
    testing.assert_close(text(sentences.data), sentences.output1)
    local one = { { 2, 2 }, { 1, 2 } }
    testing.assert_close(text(sentences.data[one]), sentences.output1[one])
    local edited = "\239\187\191" .. shell.read(fixture "old-symbol.json"):gsub(", ", ",\r\n")
    testing.assert_close(read_text(edited)(saved.data), saved.output1)
  end)

  it("give an input the dtype of the weights that it meets", function()
    local nodes = [[{"op": "null", "name": "x", "inputs": []},
      {"op": "null", "name": "float64", "inputs": []},
      {"op": "FullyConnected", "name": "y", "attrs": {"no_bias": "1"}, "inputs": [ [0, 0], [1, 0] ]}]]
    folder:write("wide.json", '{"nodes": [' .. nodes .. '], "heads": [[2, 0]]}')
    local program = read_mxnet(fixture "arrays.params", folder.path .. "/wide.json")
    files.same(program(wick.ones(1, 3):double()), wick.tensor({ { 4, 109 } }):double())
  end)

  it("draw afresh in a Dropout that is always on", function()
    local weight = arrays("old").fc_weight
    local program = read_text(one_op("Dropout", '"mode": "always", "axes": "(1,)"'))
    local seen = {}
    for _ = 1, 40 do
      local ratio = (program() / weight)[1]
      expect.equal(ratio, ratio[1]:expand(3))
      seen[math.floor(ratio:get(1))] = true
    end
    files.same(seen, { [0] = true, [2] = true })
  end)

  it("are refused with all their unsupported ops and missing weights", function()
    local text = shell.read(fixture "old-symbol.json")
    local strange = text:gsub("FullyConnected", "Zeta"):gsub('"BatchNorm', '"Custom')
    files.refused("these ops are not supported: Custom, Zeta", read_text, strange)
    local message = "not among the parameters: fd_bias, fd_weight"
    local inputs = { wick.spec("data", { 1, 3 }) }
    files.refused(message, read_text, text:gsub("fc_", "fd_"), { inputs = inputs })
  end)

  it("are refused with the node and the cause", function()
    for text, cause in pairs {
      ["[1]"] = "no list of nodes",
      ['{"nodes": [], "heads": []}'] = "no outputs",
      ['{"nodes": [3]}'] = "node 0 has no op",
      [one_op("relu", '"a": 1')] = "must be strings",
      [one_op("relu", "", "[[1, 0]]")] = "not the output of an earlier node",
      [one_op("relu", "", nil, "[1, 1]")] = 'relu "it": its output 1 is not supported',
      [one_op("relu", '"novel": "1"')] = 'relu "it": novel = 1 is not supported',
      [one_op("Activation", '"act_type": "odd"')] = "act_type = odd is not supported",
      [one_op("clip", "")] = "the attribute a_min is missing",
      [one_op("elemwise_add", "")] = "too few inputs",
      [one_op("FullyConnected", "", "[[0, 0], [0, 0]]")] = "too few inputs",
      [one_op("Reshape", '"shape": "(0, 0, 0)"')] = "shape = (0, 0, 0) is not supported",
      [one_op("Reshape", '"shape": "(5L,)"')] = 'Reshape "it": reshape: ',
      [one_op("relu", ""):gsub("fc_weight", "x")] = "not among the parameters: x; describe",
    } do
      files.refused({ "read_mxnet: ", "made.json: ", cause }, read_text, text)
    end
    local relu = one_op("relu", "")
    files.refused("a list of wick.spec", read_text, relu, { inputs = { data = { 1, 3 } } })
    files.refused('no input "z"', read_text, relu, { inputs = { wick.spec("z", { 1 }) } })
    files.refused("no names", read_mxnet, fixture "legacy.params", fixture "old-symbol.json")
  end)

  it("survive failed allocations", function()
    expect.survives_failures(function() network("old", "") end)
  end)
end)
