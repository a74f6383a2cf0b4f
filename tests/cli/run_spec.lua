local files = require "tests.support.files"
local shell = require "tests.support.shell"
local wick = require "wick"
local expect, spec, tensor = shell.expect, wick.spec, wick.tensor

describe("wick run", function()
  local folder = shell.scratch_folder()
  local function save(name, value) wick.save(folder.path .. "/" .. name, value) end
  local function outputs() return wick.io.read_safetensors(folder.path .. "/out") end
  local function refused(line, message)
    expect(folder:run(line), { status = 1, err = "wick: " .. message .. "\n" })
  end

  before_each(function()
    local program = wick.static.Program()
    local x, y = program:input("x", { "n" }), program:input("y", { "n" })
    program:output("gap", x - y)
    program:output("rows", x:size(1))
    save("m", program)
    save("in", { x = tensor { 5, 7 }, y = tensor { 1, 2 } })
  end)

  it("writes the outputs by name, numbers as tensors", function()
    expect(folder:run "wick run m in out", { status = 0, out = "", err = "" })
    local tensors, metadata = outputs()
    files.same(tensors, { gap = tensor { 4, 5 }, rows = tensor(2, { dtype = "int64" }) })
    assert(next(metadata) == nil)
  end)

  it("takes a list or a lone tensor by position, and a file with no tensors", function()
    save("list", { tensor { 3 }, tensor { 1 } })
    expect(folder:run "wick run m list out", { status = 0 })
    assert(outputs().gap:item() == 2)
    save("neg", wick.static.trace(wick.neg, { spec("x", { 1 }) }))
    save("lone", tensor { 3 })
    expect(folder:run "wick run neg lone out", { status = 0 })
    assert(outputs().output:item() == -3)
    save("ones", wick.static.trace(function() return wick.ones(2) end, {}))
    folder:write("none", files.safetensors "{}")
    expect(folder:run "wick run ones none out", { status = 0 })
    files.same(outputs(), { output = tensor { 1, 1 } })
  end)

  it("keeps the file plain when outputs are one tensor, a view or an input", function()
    local function repeats(x, y)
      local sum = x + y
      return { a = sum, b = sum, c = { sum[2], x } }
    end
    save("m", wick.static.trace(repeats, { spec("x", { 2 }), spec("y", { 2 }) }))
    expect(folder:run "wick run m in out", { status = 0 })
    local tensors, metadata = outputs()
    local sum = tensor { 6, 9 }
    files.same(tensors, {
      ["output.a"] = sum,
      ["output.b"] = sum,
      ["output.c.1"] = tensor(9),
      ["output.c.2"] = tensor { 5, 7 },
    })
    assert(next(metadata) == nil)
  end)

  it("compares with --expect, and still writes the outputs", function()
    save("near", { gap = tensor { 4.001, 5 } })
    local matches = "gap: matches\nrows: not compared\n"
    expect(folder:run "wick run m in out --expect near", { status = 0, out = matches })
    local run = folder:run "rm out; wick run m in out --expect near --rtol 0 --atol=1e-4"
    expect(run, { status = 1, err = 'wick: near: 1 of 1 outputs differ, the first being "gap"\n' })
    assert(run.out:find "^gap: 1 of 2 elements differ; the worst is at %[1%]", run.out)
    assert(outputs().gap)
    save("other", { gap = tensor { { 4, 5 } }, rows = tensor(3, { dtype = "int64" }) })
    run = expect(folder:run "wick run m in out --expect other --atol 9", { status = 1 })
    assert(run.out:find "shape is %[2%], expected %[1, 2%]\nrows: got 2, expected 3", run.out)
    folder:write("none", files.safetensors "{}")
    refused("wick run m in out --expect none", "none: it holds no tensors")
  end)

  it("refuses in one line, and writes nothing", function()
    save("half", { x = tensor { 1 } })
    refused("wick run m half out", 'half: input "y" is missing')
    save("more", { x = tensor { 1 }, y = tensor { 1 }, z = tensor { 1 } })
    refused("wick run m more out", 'more: the model has no input "z"; it has "x", "y"')
    save("number", { x = 1 })
    refused("wick run m number out", 'number: "x" is not a tensor')
    save("uneven", { x = tensor { 1 }, y = tensor { 1, 2 } })
    refused("wick run m uneven out", 'n is 1 in input "x" but 2 in input "y"')
    refused("wick run in in out", "in: it holds data and no model; `wick inspect` shows what")
    refused("wick run m m out", "m: it holds no tensors by name")
    refused("wick run m in ./m", "m: the outputs would replace it")
    refused("wick run m in ./in", "in: the outputs would replace it")
    refused("wick run m in .", ".: it is a folder, not a file")
    refused("wick run m in out --atol 1", "--rtol and --atol need --expect; see wick run --help")
    refused("wick run m in", "run takes MODEL INPUTS OUTPUTS; see wick run --help")
    local run = expect(folder:run "wick run absent in out", { status = 1 })
    assert(run.err:find "^wick: absent: [^\n]*No such file or directory\n$", run.err)
    expect(folder:run "test -e out", { status = 1 })
  end)

  it("escapes what a name in a file could do to a terminal", function()
    save("odd", { ["é\27[2J\n\194\155\226\128\174"] = tensor { 1 } })
    local shown = [["é\x1b[2J\x0a\xc2\x9b\xe2\x80\xae"]]
    refused("wick run m odd out", "odd: the model has no input " .. shown .. '; it has "x", "y"')
  end)

  it("leaves a script of that name to its path", function()
    folder:write("run", "print 'script'")
    expect(folder:run "wick ./run && wick -- run", { out = "script\nscript\n" })
    assert(folder:run("wick run").err:find "wick ./run\n$")
  end)
end)
