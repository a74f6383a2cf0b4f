-- tests/reference/onnx_export/check.py takes these scenes, and all op samples, through ONNX Runtime.
local expect = require "tests.support.expect"
local exports = require "tests.support.exports"
local shell = require "tests.support.shell"
local testing = require "wick.testing"
local wick = require "wick"

local unpack = table.unpack or unpack
local fixed, nn, spec, trace = exports.fixed, wick.nn, wick.spec, wick.static.trace
local values = require "wick.testing.values"

local FROZEN = shell.root .. "/tests/reference/onnx_export/frozen/"

describe("onnx.save", function()
  local folder = shell.scratch_folder()
  local function path() return folder.path .. "/m.onnx" end
  local function files() return folder:run("ls -A").out end

  local function round_trip(program, runs, options)
    wick.onnx.save(path(), program, options)
    local loaded = wick.load(path())
    local function results(p, inputs)
      local flat = values.collect({ p(unpack(inputs)) }, function() return true end)
      for i, result in ipairs(flat) do
        flat[i] = wick.tensor(result, { dtype = p.outputs[i].dtype })
      end
      return flat
    end
    for _, inputs in ipairs(runs) do
      testing.assert_close(
        results(loaded, inputs),
        results(program, inputs),
        { rtol = 1e-5, atol = 1e-5 }
      )
    end
    return loaded
  end

  local function refused(fn, specs, ...)
    local program = trace(fn, specs)
    os.remove(path())
    local message = expect.error(function() wick.onnx.save(path(), program) end, "onnx.save: ", ...)
    assert(files() == "")
    return message
  end

  for _, name in ipairs(exports.names()) do
    it(
      "writes a model that computes the same at any size: " .. name .. " #onnx_export",
      function() round_trip(exports.trace(name)) end
    )
  end

  it("writes the bytes that the checker and ONNX Runtime have confirmed #onnx_export", function()
    for _, name in ipairs(exports.FROZEN) do
      wick.onnx.save(path(), (exports.trace(name)))
      assert(folder:read "m.onnx" == shell.read(FROZEN .. name .. ".onnx"), name .. " has changed")
    end
  end)

  it("keeps to the opset", function()
    local net = nn.Sequential { nn.LayerNorm(4), nn.GELU() }
    local program = trace(function(x) return net(x):amax(2) end, { spec("x", { "n", 4 }) })
    for opset, has in pairs {
      [14] = "",
      [17] = "LayerNormalization",
      [23] = "LayerNormalizationGelu",
    } do
      round_trip(program, { { fixed(3, 4) } }, { opset = opset })
      local bytes = folder:read "m.onnx"
      assert(bytes:byte(-1) == opset)
      assert((bytes:match "LayerNormalization" or "") .. (bytes:match "Gelu" or "") == has)
    end
    program = trace(function(x) return x:bitwise_and(6) end, { spec("x", { 2 }, "int32") })
    expect.error(function() wick.onnx.save(path(), program, { opset = 17 }) end, "before opset 18")
  end)

  it("keeps the names of inputs, outputs, free dimensions and weights", function()
    local program, layer = wick.static.Program(), nn.Linear(2, 3)
    local x = program:input("Gemm_1", { "rows", 2 })
    program:input("unused", {}, "bool")
    local y = layer(x)
    for _, output in ipairs { { "y", y }, { "again", y }, { "Gemm_1", x }, { "bias", layer.bias } } do
      program:output(output[1], output[2])
    end
    local loaded = round_trip(program, { { fixed(5, 2), wick.tensor(true) } })
    for _, side in ipairs { "inputs", "outputs" } do
      for i, port in ipairs(program[side]) do
        assert(loaded[side][i].name == port.name and loaded[side][i].shape[1] == port.shape[1])
      end
    end
    assert(folder:read("m.onnx"):find "weight")
    program = trace(wick.neg, { spec("output", { 1 }) })
    expect.error(
      function() wick.onnx.save(path(), program) end,
      'two inputs or outputs are named "output"'
    )
  end)

  it("takes loaded programs, those from ONNX too, and the present weights", function()
    local layer = nn.Linear(2, 2)
    local program, runs =
      trace(function(x) return layer(x):argmax(2), layer(x) end, { spec("x", { "n", 2 }) }),
      { { fixed(3, 2) } }
    wick.no_grad(layer.weight.mul_, layer.weight, -5)
    round_trip(round_trip(wick.io.loads(wick.io.dumps(program)), runs), runs)
    round_trip(program, runs)
  end)

  it("gives back an imported Resize at free sizes, with ONNX Runtime's results", function()
    local case = shell.root .. "/tests/fixtures/onnx/layers/usual_vision"
    shell.output(
      ("cp -r %s/test_data_set_0 %s"):format(shell.quote(case), shell.quote(folder.path))
    )
    wick.onnx.save(folder.path .. "/model.onnx", wick.load(case .. "/model.onnx"))
    require("tests.support.onnx_cases").check(folder.path)
  end)

  it("gives each dtype, with numbers that do not fit it", function()
    for dtype in ("float16 bfloat16 float64 int64 int32 int16 int8 uint8 bool"):gmatch "%S+" do
      local held = (fixed(4) * 100):abs():to(dtype)
      local function fn(x) return x + held, x:lt(300), wick.where(x:eq(held), x, held) end
      round_trip(trace(fn, { spec("x", { 4 }, dtype) }), { { wick.arange(4):mul(40):to(dtype) } })
    end
  end)

  it("computes the sizes that an expansion does, or refuses", function()
    local function fn(x)
      return x:flatten(),
        x:repeat_interleave(2, 2),
        nn.glu(x, 1),
        x:diag_embed(),
        x:chunk(2),
        x:split { 1, -1 }
    end
    round_trip(trace(fn, { spec("x", { "a", "b" }) }), { { fixed(2, 1) }, { fixed(6, 5) } })
    local free = { spec("x", { "n" }) }
    refused(
      function(x) return x:tensor_split(3) end,
      free,
      "tensor_split",
      "at a size that is not fixed"
    )
    refused(function(x) return x:roll(40) end, free, "roll", "at a size that is not fixed")
    refused(function(x) return x:tensor_split { 5000 } end, free, "at a size that is not fixed")
  end)

  it("names all that it cannot export in one error, but nothing that is unused", function()
    local function fn(x)
      x:digamma()
      local y = wick.cond(x:sum():gt(0), function() return x:erfinv() end, function() return x end)
      return y:lgamma():lgamma(), (x:cummax(1))
    end
    local message = refused(
      fn,
      { spec("x", { 3 }) },
      "cannot export cummax (",
      "as it needs running_leaders",
      "erfinv ("
    )
    assert(
      message:find "lgamma %([^)]*onnx_export_spec.lua:%d+%)$" and not message:find "digamma",
      message
    )
    assert(select(2, message:gsub("lgamma", "")) == 1)
  end)

  it("refuses writes that a model cannot repeat", function()
    local x = { spec("x", { 2, 2 }) }
    refused(nn.BatchNorm1d(2), x, "batch_norm", "changes a parameter or a buffer; call eval()")
    refused(function(t)
      local y = t + 1
      y:reshape(-1):zero_()
      return y
    end, x, "zero_", "may be a copy or a view")
    refused(function(t)
      local y = t + 1
      local row = y[1]
      return wick.cond(
        t:sum():gt(0),
        function() return y:zero_():sum() + row end,
        function() return row end
      )
    end, x, "zero_", "a tensor that its block has two views of")
  end)

  it("puts the weights in a second file on request", function()
    local program =
      trace(nn.Sequential { nn.Linear(3, 100), nn.Linear(100, 200) }, { spec("x", { 3 }) })
    round_trip(program, { { fixed(3) } }, { external_data = true })
    assert(files() == "m.onnx\nm.onnx.data\n")
    assert(#folder:read "m.onnx" < 3000 and #folder:read "m.onnx.data" == 4096 + 80000)
  end)

  it("leaves the old file when it fails", function()
    folder:write("m.onnx", "old")
    local program = trace(wick.erfinv, { spec("x", { 1 }) })
    expect.error(function() wick.onnx.save(path(), program) end, "erfinv")
    assert(folder:read "m.onnx" == "old" and files() == "m.onnx\n")
  end)

  it("writes neither of two files if it cannot write both", function()
    local program = trace(nn.Linear(100, 200), { spec("x", { 100 }) })
    local function save() wick.onnx.save(path(), program, { external_data = true }) end
    for _, name in ipairs { "m.onnx", "m.onnx.data" } do
      folder:run("mkdir " .. name)
      expect.error(save, name .. ": it is a folder")
      assert(files() == name .. "\n")
      folder:run("rmdir " .. name)
    end
  end)

  it("checks its arguments", function()
    local program = trace(wick.neg, { spec("x", { 1 }) })
    local function save(message, ...)
      local given = { n = select("#", ...), ... }
      expect.error(function() wick.onnx.save(values.unpack(given)) end, "onnx.save: ", message)
    end
    save("the path comes first", program, path())
    save("program must be a program", path(), nn.ReLU())
    save("opset must be from 14 to 23, got 13", path(), program, { opset = 13 })
    save("external_data must be true or false", path(), program, { external_data = "w.bin" })
    save("opset", path(), program, { opsets = 18 })
    save("has no outputs", path(), wick.static.Program())
    save("its folder does not exist", folder.path .. "/no/m.onnx", program)
  end)

  it("survives failing allocations", function()
    local held = fixed(2)
    local program = trace(function(x) return (x * held):flatten() end, { spec("x", { 3, 2 }) })
    assert(expect.survives_failures(function() wick.onnx.save("/dev/null", program) end) > 0)
  end)
end)
