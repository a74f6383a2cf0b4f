local expect = require "tests.support.expect"
local files = require "tests.support.files"
local shell = require "tests.support.shell"
local wick = require "wick"

local measured, refused, same = files.measured, files.refused, files.same
local read, MAPPED = wick.io.read_safetensors, { mmap = true }
local SHARDED = files.fixtures .. "weights/sharded"

local function is_mapped(path) return shell.read("/proc/self/maps"):find(path, 1, true) ~= nil end

local function settle()
  collectgarbage()
  collectgarbage()
end

describe("a mapped safetensors file", function()
  local folder = shell.scratch_folder()
  local path
  before_each(function() path = folder.path .. "/w.safetensors" end)

  it("has what the reference library wrote #safetensors", function()
    local reference = files.fixtures .. "python.safetensors"
    same({ read(reference, MAPPED) }, { read(reference) })
    same(wick.load(reference, MAPPED), (read(reference)))
  end)

  it("is not copied, and keeps writes to itself #safetensors", function()
    wick.save(path, { w = wick.ones(1000) })
    local bytes = shell.read(path)
    for _, reader in ipairs { read, wick.load } do
      local tensors, taken = measured(reader, path, MAPPED)
      local other = reader(path, MAPPED)
      assert(taken == 0 and tensors.w:add_(1):sum():item() == 2000)
      assert(other.w:sum():item() == 1000 and shell.read(path) == bytes)
    end
  end)

  it("lasts as long as its last tensor, also when it is saved over", function()
    wick.save(path, { a = wick.ones(4), b = wick.zeros(4) })
    local view = read(path, MAPPED).a[{ { 2, 3 } }]
    settle()
    wick.save(path, { a = view * 2 })
    assert(is_mapped(path) and view:sum():item() == 2)
    view:free()
    settle()
    assert(not is_mapped(path))
  end)

  it("is not what a plain read gives", function()
    wick.save(path, { w = wick.ones(2000) })
    local tensors, loaded = read(path), wick.load(path, { mmap = false })
    folder:write("w.safetensors", "")
    assert(not is_mapped(path) and (tensors.w + loaded.w):sum():item() == 4000)
  end)

  it("has unaligned tensors and bools copied", function()
    local header = '{"a":{"dtype":"BOOL","shape":[1],"data_offsets":[0,1]},'
      .. '"b":{"dtype":"F32","shape":[1],"data_offsets":[1,5]}}'
    header = header .. (" "):rep(-#header % 8)
    folder:write("w.safetensors", files.safetensors(header, "\7\0\0\128\63"))
    local tensors = read(path, MAPPED)
    same(tensors, { a = wick.tensor { true }, b = wick.ones(1) })
    assert(not is_mapped(path))
  end)

  it("gives weights that train, each with its own version", function()
    wick.save(path, { w = wick.tensor { 1, 2 }, other = wick.zeros(2) })
    for _, prepare in ipairs { function(step) return step end, wick.compile } do
      local tensors = read(path, MAPPED)
      local w = wick.nn.Parameter(tensors.w)
      local optimizer = wick.optim.SGD({ w }, { lr = 0.25 })
      prepare(function()
        local loss = (w * w):sum()
        tensors.other:add_(1)
        loss:backward()
        optimizer:step()
      end)()
      same(tensors.w:totable(), { 0.5, 1.0 })
    end
  end)

  it("gives a program its weights", function()
    local layer, x = wick.nn.Linear(64, 64), wick.randn(2, 64)
    wick.static.trace(layer, { wick.spec("x", { 2, 64 }) }):save(path)
    local program, taken = measured(wick.load, path, { mmap = true, passes = false })
    assert(taken == 0)
    expect.equal(program(x), layer(x):detach())
  end)

  it("survives failed allocations", function()
    files.survives_failed_allocations(function() read(SHARDED, MAPPED) end)
    assert(not is_mapped "model-00001")
  end)

  it("is asked for with true or false", function()
    refused("read_safetensors: mmap must be true or false", read, path, { mmap = 1 })
    refused("load: mmap must be true or false", wick.load, path, { mmap = "r" })
    refused("mmap", read, path, { map = true })
    refused("mmap", wick.load, path, { map = true })
  end)
end)

describe("a sharded checkpoint", function()
  local folder = shell.scratch_folder()

  local function read_index(weight_map)
    folder:write("model.safetensors.index.json", '{"weight_map": ' .. weight_map .. "}")
    return read(folder.path)
  end

  it("reads from its index or its folder, mapped or not #safetensors", function()
    local whole = read(SHARDED .. "/model-00001-of-00002.safetensors")
    for name, tensor in pairs((read(SHARDED .. "/model-00002-of-00002.safetensors"))) do
      whole[name] = tensor
    end
    assert(whole["0.weight"] and whole["3.bias"])
    local index = SHARDED .. "/model.safetensors.index.json"
    for _, path in ipairs { index, SHARDED, SHARDED .. "/" } do
      local tensors, metadata = read(path)
      same(tensors, whole)
      assert(metadata.format == "pt")
    end
    local mapped, taken = measured(wick.load, index, MAPPED)
    same(mapped, whole)
    assert(taken == 0)
  end)

  it("reads through the links of a cache, and from an index saved on Windows", function()
    shell.output(
      "ln -s " .. shell.quote(shell.output("pwd", SHARDED):sub(1, -2)) .. "/* .",
      folder.path
    )
    same({ read(folder.path) }, { read(SHARDED) })
    local text = folder:read "model.safetensors.index.json"
    folder:write("windows.json", "\239\187\191" .. text:gsub("\n", "\r\n"))
    same(wick.load(folder.path .. "/windows.json"), (read(SHARDED)))
  end)

  it("may be one file in a folder", function()
    refused("it is a folder with no model.safetensors or", read, folder.path)
    wick.save(folder.path .. "/model.safetensors", { a = wick.ones(1) })
    same(read(folder.path), { a = wick.ones(1) })
  end)

  it("takes each tensor from the shard that the index names", function()
    local one, two = wick.tensor(1), wick.tensor(2)
    wick.save(folder.path .. "/1", { a = one, b = one:clone(), unlisted = one:clone() })
    wick.save(folder.path .. "/2", { a = two, b = two:clone() })
    same(read_index '{"a": "./1", "b": "2"}', { a = one, b = two, unlisted = one })
    refused('two shards hold "b"', read_index, '{"a": "2", "unlisted": "1"}')
    refused('the shard "2" has no tensor "c"', read_index, '{"c": "2"}')
  end)

  it("is refused if a shard is absent or outside the folder", function()
    for _, file in ipairs { "../a", "/a", "b/../../a", "", "." } do
      refused("is not inside the folder", read_index, ('{"a": "%s"}'):format(file))
    end
    refused({ "index.json: ", 'the shard "1" is missing' }, read_index, '{"a": "1"}')
    refused("must give a file for each tensor", read_index, '{"a": 1}')
    refused("is not a JSON object", read_index, '["1"]')
    refused("it has no weight_map", read_index, "3")
    refused("load it by its path", wick.io.loads, '{"weight_map": {}}')
  end)
end)
