-- Torch7's files. tests/fixtures/write_torch7.py tells where the fixtures and their values are from.
local expect = require "tests.support.expect"
local files = require "tests.support.files"
local shell = require "tests.support.shell"
local testing = require "wick.testing"
local wick = require "wick"

local nn, read_t7 = wick.nn, wick.io.read_t7

local function fixture(name) return files.fixtures .. "torch7_" .. name .. ".t7" end

local DTYPES = {
  Byte = "uint8",
  Char = "int8",
  Short = "int16",
  Int = "int32",
  Long = "int64",
  Half = "float16",
  Float = "float32",
  Double = "float64",
}

local function expect_values(v)
  for kind, dtype in pairs(DTYPES) do
    files.same(v[kind], wick.tensor({ { 1, 10, 3 }, { 13, 32, 100 } }, { dtype = dtype }))
  end
  files.same(v.plain, { 3, 0.25, -1e300, "two\nlines", "", true, false })
  expect.equal(v.special, wick.tensor({ 1 / 0, -1 / 0, 0 / 0, 0, 0.1 }, { dtype = "float64" }))
  assert(1 / v.special:get(4) < 0)
  files.same(v.rows, wick.tensor { { 4, 5, 6 }, { 7, 8, 9 } })
  files.same(v.columns, wick.tensor { { 1, 7 }, { 2, 8 }, { 3, 9 } })
  files.same(v.expanded, wick.tensor { { 11, 12 }, { 11, 12 } })
  v.storage:set(7, -1)
  assert(v.rows:get(2, 1) == -1 and v.columns:get(1, 2) == -1)
  files.same(v.empty, wick.zeros(0))
  files.same(v.cuda, wick.tensor { 1.5, 2 })
  files.same(v.cuda_long, wick.tensor({ -7 }, { dtype = "int64" }))
  assert(v.cuda.device == "cpu" and v.loop.self == v.loop and v.custom.owner == v.loop)
  assert(v.custom.__typename == "my.Thing" and v.custom.__version == 3 and v.custom.size == 2)
  files.same(v.old, { __typename = "my.Old", __version = 0, size = 1 })
  files.same(v.hash, { __typename = "tds.Hash", __version = 1, key = 5 })
  files.same(v.vec, { __typename = "tds.Vec", __version = 1, "a", "b" })
  files.same(v.parallel, { __typename = "nn.DataParallelTable", __version = 3, dimension = 1 })
  local stand_in = { __typename = "function" } -- each would end the process
  files.same(v.functions, { stand_in, stand_in, stand_in })
end

describe("read_t7", function()
  local folder = shell.scratch_folder()

  local function read_text(text)
    folder:write("made.t7", text)
    return read_t7(folder.path .. "/made.t7")
  end

  --- An ASCII file of these words; a class is given in quotes.
  local function ascii(words)
    return (
      words
        :gsub(" ", "\n")
        :gsub("'(.-)'", function(class) return "3\nV 1\n" .. #class .. "\n" .. class end)
    ) .. "\n"
  end

  it("reads binary and ASCII files, with unknown classes and CUDA tensors #torch7_files", function()
    for _, name in ipairs { "values", "values_ascii", "values_long4" } do
      expect_values(read_t7(fixture(name)))
      expect_values(wick.load(fixture(name)))
    end
  end)

  it("reads ASCII files that an editor has saved, and what torch.serialize gave", function()
    local text = shell.read(fixture "values_ascii")
    expect_values(wick.io.loads("\239\187\191" .. text:gsub("\n", "\r\n") .. "\r\n"))
    expect_values(wick.io.loads(text:sub(1, -2)))
    expect_values(wick.io.loads(shell.read(fixture "values") .. "\0"))
    assert(read_text "1\n2.5\n" == 2.5 and read_text "0\n" == nil)
  end)

  it("refuses a file that is cut anywhere", function()
    for _, name in ipairs { "values", "values_ascii", "values_long4" } do
      local bytes = shell.read(fixture(name))
      for size = 20, #bytes - 3, 53 do
        files.refused("loads: the string: ", wick.io.loads, bytes:sub(1, size))
      end
    end
  end)

  it("refuses what is inconsistent or absurd before it takes memory", function()
    local tensor, storage = "4 1 'torch.FloatTensor' ", " 4 2 'torch.FloatStorage' 2 5 6"
    files.same(read_text(ascii(tensor .. "1 2 1 1" .. storage)), wick.tensor { 5, 6 })
    for words, cause in pairs {
      [tensor .. "1 3 1 1" .. storage] = "outside its storage",
      [tensor .. "1 2 1 2" .. storage] = "outside its storage",
      [tensor .. "1 2 1 0" .. storage] = "outside its storage",
      [tensor .. "1 4294967297 4294967296 1" .. storage] = "outside its storage",
      [tensor .. "1 2 1 1 0"] = "outside its storage",
      [tensor .. "1 2 -1 2" .. storage] = "negative size or stride",
      [tensor .. "1 2 1 1 4 2 'torch.IntStorage' 2 5 6"] = "no storage of that type",
      [tensor .. "9"] = "9 dims; the limit is 8",
      ["4 1 'torch.DoubleStorage' 99999999999 1"] = "claims 99999999999 items",
      ["4 1 'torch.ShortStorage' 1 40000"] = "does not fit int16",
      ["4 1 'torch.LongStorage' 1 0.5"] = "no integer",
      ["4 1 'torch.FloatStorage' 1 1,5"] = "no number",
      ["3 1 -1"] = "negative count",
      ["3 1 1 0 0"] = "the key nil",
      ["3 1 1 1 nan 0"] = "the key NaN",
      ["3 1 1 9"] = "unknown type 9",
      ["3 1 0 3 2 0"] = "after its value",
      [("6 0 "):rep(10001) .. "0"] = "over 10000 levels",
    } do
      files.refused({ "read_t7: ", cause }, read_text, ascii(words))
    end
    files.refused("is empty", read_text, "")
    files.refused("not a Torch7 file; it looks like", read_text, "<html>")
    files.refused("the ends of its lines", read_text, "1\r2.5\r")
    files.refused("path must be", read_t7, 3)
  end)

  it("survives failed allocations", function()
    expect.survives_failures(function() read_t7(fixture "values_ascii") end)
    expect.survives_failures(function() read_t7(fixture "values_long4") end)
  end)
end)

describe("from_torch7", function()
  local function layer(name, fields)
    fields = fields or {}
    fields.__typename = "nn." .. name
    return fields
  end

  it("gives OpenCV's results for a network, eagerly and as a program #torch7_files", function()
    local saved = read_t7(fixture "net")
    local net = nn.from_torch7(saved.net)
    testing.assert_close(net(saved.input), saved.output)
    local program = wick.static.trace(net:eval(), { wick.spec("x", { "batch", 2, 6, 7 }) })
    program = wick.io.loads(wick.io.dumps(program))
    testing.assert_close(program(saved.input), saved.output)
    testing.assert_close(program(saved.input[{ { 2, 2 } }]), saved.output[{ { 2, 2 } }])
    net:double()
    testing.check(function(x) return net(x) end, {
      inputs = { { saved.input[{ { 1, 1 } }]:double() } },
      expected = { { saved.output[{ { 1, 1 } }]:double() } },
      rtol = 1e-5,
      atol = 1e-5,
      grad = 1,
    })
    net(saved.input:double()):sum():backward()
    assert(#net:parameters() == 12 and net[1].weight.grad:ne(0):any():item())
  end)

  it("computes each layer, eagerly and compiled #torch7_files", function()
    local cases = read_t7(fixture "layers")
    assert(#cases > 90)
    for i, case in ipairs(cases) do
      local ok, problem = pcall(function()
        local module = nn.from_torch7(case[1])
        testing.assert_close(module(case[2]), case[3])
        testing.assert_close(wick.compile(module)(case[2]), case[3])
      end)
      assert(ok, ("case %d, %s: %s"):format(i, case[1].__typename, problem))
    end
  end)

  it("leaves the batch free through View and Reshape", function()
    local size = wick.tensor({ 6 }, { dtype = "int64" })
    for _, name in ipairs { "View", "Reshape" } do
      local module = nn.from_torch7(layer(name, { size = size }))
      local program = wick.static.trace(module, { wick.spec("x", { "batch", 2, 3 }) })
      files.same(program(wick.ones(1, 2, 3)), wick.ones(1, 6))
    end
  end)

  it("scales bilinearly by the rule that the layer's last sizes show", function()
    for side, expected in pairs { [3] = { 0, 1.5, 3 }, [4] = { 0, 1, 2, 3 } } do
      local module = nn.from_torch7(layer("SpatialUpSamplingBilinear", {
        scale_factor = 2,
        inputSize = wick.tensor({ 1, 1, 2, 2 }):long(),
        outputSize = wick.tensor({ 1, 1, side, side }):long(),
      }))
      testing.assert_close(module(wick.tensor { { { 0, 3 } } })[1][1], wick.tensor(expected))
    end
  end)

  it("keeps the mode, the dtype, and what was shared", function()
    local flat = wick.arange(8):double()
    local function linear(first)
      return layer("Linear", { weight = flat:narrow(1, first, 4):view(2, 2) })
    end
    local twice = linear(5)
    local modules = { linear(1), linear(1), twice, twice, layer("Dropout", { p = 0.5 }) }
    local net = nn.from_torch7(layer("Sequential", { modules = modules }))
    assert(net[1].weight == net[2].weight and net[3] == net[4] and #net:parameters() == 2)
    flat:zero_()
    files.same(net[3].weight, wick.tensor({ { 4, 5 }, { 6, 7 } }, { dtype = "float64" }))
    local dropped = net[5](wick.ones(200))
    assert(dropped:amax():item() == 1 and dropped:amin():item() == 0)
    local parallel = nn.from_torch7(layer("DataParallelTable", { modules = { twice, linear(1) } }))
    assert(parallel:len() == 1)
  end)

  it("names all the layers that it does not know", function()
    local modules = { layer "Zeta", layer "Tanh", layer("Alpha", { modules = { layer "Beta" } }) }
    local message = "from_torch7: these layers are not supported: nn.Alpha, nn.Beta, nn.Zeta"
    files.refused(message, nn.from_torch7, layer("Sequential", { modules = modules }))
  end)

  it("refuses what is no network", function()
    local loop, deep = layer "Sequential", layer "Tanh"
    loop.modules = { loop }
    for _ = 1, 100 do
      deep = layer("Sequential", { modules = { deep } })
    end
    local conv = { nInputPlane = 2 ^ 30, nOutputPlane = 9, kW = 1, kH = 1, weight = wick.ones(3) }
    for model, cause in pairs {
      ["net.t7"] = "must be a layer from wick.io.read_t7",
      [layer("Sequential", { modules = { "two\nlines" } })] = "must be a layer",
      [loop] = "holds itself",
      [deep] = "over 100 levels",
      [layer("Sequential", { modules = { 3 } })] = "must be a layer, got 3",
      [layer("Concat", { modules = { layer "Linear" } })] = "model[1] (nn.Linear): weight must be",
      [layer("Linear", { weight = wick.ones(1):expand(1e6, 1e6) })] = "stored in full",
      [layer("Linear", { weight = wick.ones(2, 2), bias = wick.ones(3) })] = "bias must be of 2",
      [layer("SpatialConvolution", conv)] = "weight must be of",
      [layer("SpatialCrossMapLRN", { size = 4 })] = "size must be odd",
      [layer("Select", { dimension = 0.5 })] = "dimension must be an integer",
    } do
      files.refused({ "from_torch7: ", cause }, nn.from_torch7, model)
    end
  end)

  it("survives failed allocations", function()
    local saved = read_t7(fixture "net").net.modules
    local net = layer("Sequential", { modules = { saved[1], saved[2] } })
    expect.survives_failures(function() nn.from_torch7(net) end)
  end)
end)
