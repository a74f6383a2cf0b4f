local files = require "tests.support.files"
local shell = require "tests.support.shell"
local wick = require "wick"

local refused, same = files.refused, files.same
local dumps, loads = wick.io.dumps, wick.io.loads

local function python_tensors()
  local values = wick.tensor { { 1, -2, 3 }, { 0, 5, -100 } }
  local tensors = {
    uint8 = values:abs():to "uint8",
    bool = values:gt(0),
    scalar = wick.tensor(0.1, { dtype = "float64" }),
    ['empty "é"'] = wick.zeros(2, 0, 3),
  }
  for dtype in ("int8 int16 int32 int64 float16 bfloat16 float32 float64"):gmatch "%S+" do
    tensors[dtype] = values:to(dtype)
  end
  return tensors
end

local function nested(levels)
  local value = {}
  for _ = 2, levels do
    value = { inner = value }
  end
  return value
end

describe("wick.save and wick.load", function()
  local folder = shell.scratch_folder()

  it("keep a tensor, a list and named tensors of every dtype #tensor_save_load", function()
    local path, tensors = folder.path .. "/value", python_tensors()
    for _, value in ipairs { tensors.int16, { tensors.bool, tensors.scalar }, tensors, {} } do
      wick.save(path, value)
      same(wick.load(path), value)
      assert(shell.read(path) == dumps(value))
    end
  end)

  it("read what the reference library wrote", function()
    local path = files.fixtures .. "python.safetensors"
    same(wick.load(path), python_tensors())
    same({ wick.io.read_safetensors(path) }, { python_tensors(), { format = "pt" } })
  end)

  it("write a flat table as plain safetensors, with the widest dtype first", function()
    local value = { a = wick.tensor({ 7 }, { dtype = "uint8" }), b = wick.tensor(1) }
    local header = '{"a":{"data_offsets":[4,5],"dtype":"U8","shape":[1]},'
      .. '"b":{"data_offsets":[0,4],"dtype":"F32","shape":[]}}'
    assert(dumps(value) == files.safetensors(header .. (" "):rep(-#header % 8), "\0\0\128\63\7"))
  end)

  it("store the elements of strided tensors, small and large", function()
    local small = wick.arange(24):reshape(2, 3, 4)
    local large = wick.arange(1001 * 601):reshape(1, 1001, 601):transpose(2, 3)
    local value =
      { small:permute(3, 1, 2), small[{ 2, { 2, 3 } }], small:expand(2, 2, 3, 4), large }
    same(loads(dumps(value)), value)
  end)

  it("store a repeated tensor once, and give it back as one", function()
    local x = wick.zeros(1000)
    local bytes = dumps { a = x, b = x }
    local loaded = loads(bytes)
    assert(#bytes < 5000 and loaded.a == loaded.b)
  end)

  it("keep tensors apart whose names would clash or are not allowed", function()
    local value =
      { a = { b = wick.tensor(1) }, ["a.b"] = wick.tensor(2), ["a.b#2"] = wick.tensor(3) }
    same(loads(dumps(value)), value)
    for _, key in ipairs { "__metadata__", "a\0b", "\255", "" } do
      same(loads(dumps { [key] = value.a.b }), { [key] = value.a.b })
    end
  end)

  it("give the same bytes whatever order a table was filled in", function()
    local forward, backward = {}, {}
    for i = 1, 50 do
      forward["k" .. i], backward["k" .. 51 - i] = wick.tensor(i), wick.tensor(51 - i)
    end
    assert(dumps(forward) == dumps(backward) and dumps { forward } == dumps { backward })
  end)

  it(
    "give tensors that need no gradients",
    function()
      assert(loads(dumps(wick.ones(2, { requires_grad = true }) * 2)).requires_grad == false)
    end
  )

  it("name the place of what cannot be saved", function()
    local cycle, freed = { list = { {} } }, wick.ones(1)
    cycle.list[1].back = cycle
    freed:free()
    refused("dumps: value.a[2] is a function", dumps, { a = { 1, print } })
    refused("value.list[1].back is a table that contains itself", dumps, cycle)
    refused(
      { 'value["a b"] is an object', "state_dict" },
      dumps,
      { ["a b"] = setmetatable({}, {}) }
    )
    refused("value.x is a tensor that was freed", dumps, { x = freed })
    refused("value[true] is a userdata", dumps, { [true] = io.stdout })
    refused("value.x has a float as a key", dumps, { x = { [1.5] = 1 } })
    refused("value is nil", dumps, nil)
  end)

  it("nest up to the limit", function()
    same(loads(dumps(nested(100))), nested(100))
    refused("deeper than the limit of 100", dumps, nested(101))
  end)

  it("check their arguments", function()
    refused("the path comes first", wick.save, wick.ones(1), "file")
    refused("path must be a path", wick.load, "")
    refused("zero byte", wick.save, folder.path .. "/a\0b", {})
    refused("bytes must be a string", loads, 3)
    refused("unknown option", loads, dumps {}, { devise = "cpu" })
    same(loads(dumps {}, { device = "cpu" }), {})
  end)

  it("survive failed allocations", function()
    local value = { x = wick.ones(2, 3):t(), list = { wick.ones(1), "text" } }
    files.survives_failed_allocations(function() same(loads(dumps(value)), value) end)
  end)
end)

describe("wick.io.write_safetensors", function()
  local folder = shell.scratch_folder()

  it("writes metadata, and a repeated tensor under each name", function()
    local path, x = folder.path .. "/file", wick.ones(2)
    local metadata = { format = "pt", ['"'] = "\\\n" }
    wick.io.write_safetensors(path, { a = x, b = x }, metadata)
    same({ wick.io.read_safetensors(path) }, { { a = x, b = x }, metadata })
  end)

  it("refuses what the format cannot hold", function()
    local path, write = folder.path .. "/file", wick.io.write_safetensors
    refused('tensors["a"] is a number, not a tensor', write, path, { a = 1 })
    refused("state_dict()", write, path, wick.nn.Linear(1, 1))
    refused("the key 1 cannot name a tensor", write, path, { wick.ones(1) })
    refused("metadata must map", write, path, {}, { epoch = 3 })
    assert(folder:run("ls -A").out == "")
  end)
end)
