local expect = require "tests.support.expect"
local files = require "tests.support.files"
local shell = require "tests.support.shell"
local testing = require "wick.testing"
local wick = require "wick"
local writing = require "tests.support.onnx_writing"

local graph, message, node, value = writing.graph, writing.message, writing.node, writing.value
local GRAPHS = files.fixtures .. "onnx/graphs/"

local function model(nodes, initializers, functions)
  local body = graph(nodes, value("x", { "n" }), value "y", initializers)
  return writing.model(body, 17, functions)
end

local function refused(texts, bytes) files.refused(texts, wick.io.loads, bytes) end

describe("an imported model #onnx_import", function()
  it("has the model's inputs and outputs, and is one plan for each shape", function()
    local program = wick.load(GRAPHS .. "sizes/model.onnx")
    expect.equal(program.inputs[1].shape, { "n", "t", 6 })
    expect.equal(
      { program.outputs[1].name, program.outputs[1].shape },
      { "heads", { "n", 2, "t", 3 } }
    )
    for _, length in ipairs { 3, 4, 3 } do
      program { x = wick.zeros(2, length, 6) }
    end
    expect.equal(program:stats().plans, 2)
    expect.error(function() program(wick.zeros(2, 3, 5)) end, 'input "x" must be float32 [n, t, 6]')
  end)

  it("trains as a layer, whose parameters are its weights and not its numbers", function()
    local layer = wick.nn.ProgramModule(wick.load(GRAPHS .. "external/model.onnx"))
    local names, x = {}, wick.randn(8, 3)
    for name in layer:named_parameters() do
      names[#names + 1] = name
    end
    expect.equal(names, { "b1", "w1", "w2" })
    local plain = (wick.nn.linear(x, layer.w1, layer.b1):relu() * 0.5):matmul(layer.w2)
    testing.assert_close(
      wick.grad(layer(x):square():sum(), layer:parameters()),
      wick.grad(plain:square():sum(), layer:parameters())
    )
  end)

  it("has no parameters if it has only numbers", function()
    local half = message { {}, 1, [8] = "half", [9] = wick.tensor(0.5):tobytes() }
    local program = wick.io.loads(model(node("Mul", { "x", "half" }, "y"), half))
    expect.equal(wick.nn.ProgramModule(program):parameters(), {})
  end)

  it("has gradients through its loops and branches", function()
    local folder = GRAPHS .. "loop"
    local layer = wick.nn.ProgramModule(wick.load(folder .. "/model.onnx"))
    local x = wick.randn(2, 2, { requires_grad = true })
    local _, sum = layer(x, wick.tensor(3):long())
    local plain = x:matmul(layer.w):matmul(layer.w) + x
    local sources = { x, layer.w }
    testing.assert_close(wick.grad(sum:sum(), sources), wick.grad(plain:sum(), sources))
  end)

  it("gives results that share no memory with its weights or inputs", function()
    local weight = message { 1, 1, [8] = "w", [9] = wick.ones(1):tobytes() }
    local nodes = { node("Identity", "x", "y"), node("Transpose", "w", "z") }
    local body = graph(nodes, value("x", { 1 }), { value "y", value "z" }, weight)
    local program, x = wick.io.loads(writing.model(body)), wick.ones(1)
    for _ = 1, 2 do
      local y, z = program(x)
      expect.equal({ y:add_(1):item(), z:add_(1):item() }, { 2, 2 })
    end
  end)

  it("names the node in which a run fails", function()
    local gather = message { { "x", "i" }, "y", "/block/Gather", "Gather" }
    local body = graph(gather, { value("x", { 2 }), value("i", { 1 }, 7) }, value "y")
    local program = wick.io.loads(writing.model(body))
    expect.error(function() program({ 1, 2 }, { 2 }) end, "in /block/Gather: ")
  end)

  it("gives a dtype's limit as the extreme of no elements, also for a free size", function()
    local program = wick.io.loads(model(node("ReduceMax", "x", "y", { keepdims = 0 })))
    expect.equal({ program({ -3, -2 }):item(), program(wick.zeros(0)):item() }, { -2, -math.huge })
  end)

  it("draws afresh on each run", function()
    local program = wick.io.loads(model(node("RandomNormalLike", "x", "y")))
    local first, second = program(wick.zeros(4000)), program(wick.zeros(4000))
    assert(not first:equal(second))
    assert(math.abs(first:mean():item()) < 0.1 and math.abs(first:std():item() - 1) < 0.1)
  end)

  it("drops out when it is fed training_mode", function()
    local inputs = { value("x", { "n" }), value("p", {}), value("on", {}, 9) }
    local body = graph(node("Dropout", { "x", "p", "on" }, "y"), inputs, value "y")
    local program, x = wick.io.loads(writing.model(body)), wick.ones(4000)
    expect.equal(program(x, 0.75, false), x)
    local y = program(x, 0.75, true)
    expect.equal(y:unique():totable(), { 0, 4 })
    assert(math.abs(y:mean():item() - 1) < 0.15)
  end)

  it("survives failing allocations", function()
    local bytes = shell.read(GRAPHS .. "typed_fields/model.onnx")
    files.survives_failed_allocations(function() wick.io.loads(bytes) end)
  end)
end)

describe("wick.onnx.load", function()
  local folder = shell.scratch_folder()

  it("takes shapes that the model lacks, and feeds a stored default", function()
    local weight = message { 1, 1, [8] = "w", [9] = wick.ones(1):tobytes() }
    local inputs = { value "x", value("w", { 1 }) }
    folder:write(
      "m",
      writing.model(graph(node("Add", { "x", "w" }, "y"), inputs, value "y", weight))
    )
    local path, x = folder.path .. "/m", wick.spec("x", { 2 })
    files.refused({ 'input "x": the model does not say its shape' }, wick.load, path)
    expect.equal(wick.onnx.load(path, { inputs = { x } })({ 1, 2 }):totable(), { 2, 3 })
    local fed = wick.onnx.load(path, { inputs = { x, wick.spec("w", { 1 }) }, passes = false })
    expect.equal(fed({ 1, 2 }, { 5 }):totable(), { 6, 7 })
    local stray = { inputs = { x, wick.spec("z", {}) } }
    files.refused({ 'it has no input "z"' }, wick.onnx.load, path, stray)
    files.refused({ 'inputs has "x" twice' }, wick.onnx.load, path, { inputs = { x, x } })
  end)

  it("tells a file of another format from a damaged model", function()
    local bytes = model(node("Relu", "x", "y"))
    for text, content in pairs {
      ["it is empty"] = "",
      ["it is not an ONNX model; it looks like a Git LFS"] = "version https://git-lfs.github.com\n",
      ["it is not an ONNX model; it looks like an HTML page"] = "<!DOCTYPE html><p>Not found",
      ["it is not an ONNX model"] = wick.io.dumps(wick.ones(2)),
      ["it is truncated"] = bytes:sub(1, 20),
    } do
      folder:write("m", content)
      files.refused({ text }, wick.onnx.load, folder.path .. "/m")
    end
    folder:write("m", bytes:sub(3)) -- without its IR version
    expect.equal(wick.onnx.load(folder.path .. "/m")({ -1, 2 }):totable(), { 0, 2 })
  end)

  local function with_data(location, ...)
    local weights = { writing.external("w", 2, location), ... }
    folder:run "mkdir -p model/sub"
    folder:write("model/m.onnx", model(node("Sum", { "x", "w", ... and "v" }, "y"), weights))
    return folder.path .. "/model/m.onnx"
  end

  it("reads external data only from inside the model's folder", function()
    local path = with_data "sub/w.bin"
    folder:write("outside.bin", wick.ones(2):tobytes())
    folder:run "cp outside.bin model/sub/w.bin && ln -s ../outside.bin model/link.bin"
    expect.equal(wick.load(path)({ 1, 2 }):totable(), { 2, 3 })
    refused({ "load the model from its path" }, shell.read(path))
    for _, location in ipairs { "../outside.bin", folder.path .. "/outside.bin", "link.bin" } do
      files.refused({ "must be inside the model's folder" }, wick.load, with_data(location))
    end
    files.refused(
      { '"absent.bin", which is not beside the model' },
      wick.load,
      with_data "absent.bin"
    )
  end)

  it("follows the links of a hub's cache", function()
    with_data "w.bin"
    folder:write("model/blob", wick.ones(2):tobytes())
    folder:run "mkdir snapshot && ln -s ../model/m.onnx snapshot/ && ln -s ../model/blob snapshot/w.bin"
    expect.equal(wick.load(folder.path .. "/snapshot/m.onnx")({ 1, 2 }):totable(), { 2, 3 })
  end)

  it("takes no more memory than the external file has bytes", function()
    local path = with_data("w.bin", writing.external("v", 2, "w.bin", 4))
    folder:write("model/w.bin", wick.ones(3):tobytes())
    files.refused({ "its tensors overlap" }, wick.load, path)
    folder:write("model/w.bin", "abcd")
    files.refused({ "w.bin: it is truncated" }, wick.load, path)
  end)
end)

describe("a bad ONNX model", function()
  it("has all its unsupported ops named, before a weight is read", function()
    local inner = graph(node("Nested", "x", "r"), {}, value "r")
    local nodes = {
      node("Add", { "x", "w" }, "a"),
      node("Warp", "a", "b", nil, "acme"),
      node("If", "b", "c", { then_branch = { inner }, else_branch = { inner } }),
      node("Frob", "c", "y"),
    }
    local bytes = model(nodes, message { 1, 1, [8] = "w", [9] = "abcd" })
    local before = wick.memory_stats().allocations
    refused({ "these ops are not supported: Frob, Nested, acme.Warp" }, bytes)
    expect.equal(wick.memory_stats().allocations, before)
  end)

  it("has no more than a hundred unsupported ops listed", function()
    local nodes = {}
    for i = 1, 130 do
      nodes[i] = node("Op" .. 1000 + i, "x", "y" .. i)
    end
    refused({ "Op1099, Op1100 and 30 more" }, model(nodes))
  end)

  it("is refused wherever it is cut", function()
    local bytes = shell.read(GRAPHS .. "loop/model.onnx")
    for length = 0, #bytes - 12 do -- the last opset is not used
      refused({ "the string: " }, bytes:sub(1, length))
    end
    refused({ "it is truncated" }, bytes:sub(1, 100))
  end)

  it("cannot claim a size that it does not have", function()
    local add = node("Add", { "x", "w" }, "y")
    local huge = { 1000000000, 1000000000 }
    refused({ 'tensor "w"', "it has 4" }, model(add, message { huge, 1, [8] = "w", [9] = "abcd" }))
    refused({ 'tensor "w"', "it has 0" }, model(add, message { huge, 1, [8] = "w" }))
    refused({ "wick has no dtype uint32" }, model(add, message { 1, 12, [8] = "w", [9] = "abcd" }))
  end)

  it("computes nothing large while it loads", function()
    local shape = message { 1, 7, [7] = 2000000000, [8] = "shape" }
    wick.set_memory_limit(2 ^ 20)
    local ok, problem = pcall(wick.io.loads, model(node("ConstantOfShape", "shape", "y"), shape))
    wick.set_memory_limit(nil)
    assert(ok, problem)
  end)

  it("cannot nest without end, or multiply itself", function()
    local body = graph({}, {}, value "x")
    for depth = 1, 40 do
      body = graph(node("If", "x", "y", { then_branch = { body } }), {}, value "y")
      if depth == 34 then refused({ "nested over 32 deep" }, writing.model(body)) end
    end
    refused({ "nested deeper than the limit" }, writing.model(body))
    local function calling(name, callee)
      local calls = { node(callee, "x", "h", nil, "local"), node(callee, "h", "y", nil, "local") }
      return message { name, [4] = "x", [5] = "y", [7] = calls, [10] = "local" }
    end
    local call, functions = node("f1", "x", "y", nil, "local"), {}
    refused({ 'the function "f1" calls itself' }, model(call, nil, calling("f1", "f1")))
    for i = 1, 30 do
      functions[i] = calling("f" .. i, "f" .. i + 1)
    end
    refused({ "over 1000000 nodes" }, model(call, nil, functions))
  end)

  it("has its inconsistencies named", function()
    local relu = node("Relu", "x", "y")
    for text, nodes in pairs {
      ['Relu node "y": "z" is not defined'] = node("Relu", "z", "y"),
      ["depends on itself"] = { node("Relu", "a", "y"), node("Relu", "y", "a") },
      ['two nodes give "y"'] = { relu, relu },
      ["input 2 is missing"] = node("Add", "x", "y"),
      ["it has no output 2"] = node("Relu", "x", { "y", "z" }),
      ["the attribute leak is not supported"] = node("Relu", "x", "y", { leak = 1 }),
      ["alpha must be a float"] = node("Elu", "x", "y", { alpha = 1 }),
      ["there is no axis 3 among 1"] = node("Softmax", "x", "y", { axis = 3 }),
      ["declared as float32, but is int64"] = node("Shape", "x", "y"),
    } do
      refused({ text }, model(nodes))
    end
  end)
end)
