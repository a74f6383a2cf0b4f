local files = require "tests.support.files"
local shell = require "tests.support.shell"
local testing = require "wick.testing"
local wick = require "wick"

local nn, refused, same, loads = wick.nn, files.refused, files.same, wick.io.loads
local FIXTURES = files.fixtures .. "weights/"

local function read(name, options) return wick.io.read_torch(FIXTURES .. name, options) end

local function expected_values()
  local grid, six = wick.arange(12):reshape(3, 4):to "float32", wick.arange(6):reshape(2, 3)
  local dtypes, namespace = {}, "argparse.Namespace"
  for name in ("bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"):gmatch "%S+" do
    dtypes[name] = wick.tensor({ 0, 1, 100 }):to(name)
  end
  return {
    dtypes = dtypes,
    views = {
      grid,
      grid:t(),
      wick.tensor { { 4, 6 }, { 8, 10 } },
      wick.tensor(11),
      grid[1]:expand(2, 4),
      wick.zeros(0, 4),
    },
    negated = -grid[1],
    parameter = wick.tensor { 1.5 },
    noted = wick.tensor { 7 },
    integers = { 0, 255, 65535, -1, 2147483648, -1099511627776, 9007199254740992, 2 ^ 100 },
    plain = { 0.1, -math.huge, true, false, "größe", "\0\255\128", "", "ab" },
    keys = { [0] = "zero", [2.5] = "float", [true] = "true" },
    sets = { { 3 }, { 4 }, { 5, 6 } },
    dicts = { { [30] = 2 }, { a = { 1 } } },
    torch = { { 2, 3 }, "float16", "cuda:1", namespace },
    numpy = { 0.25, -7, true, six:to "float32", six:to "int16", six:t():unsqueeze(2) },
    options = { __class__ = namespace, rate = 0.5, child = { __class__ = namespace, depth = 2 } },
    twice = { { 1, 2 }, { 1, 2 } },
  }
end

local function text(value) return "X" .. files.little_endian(#value, 4) .. value end

--- A checkpoint with that pickle, and a storage "0" with those bytes.
local function checkpoint(pickle, storage, byteorder)
  return files.zip {
    "a/data.pkl",
    "\128\2" .. pickle .. ".",
    "a/data/0",
    storage or "",
    "a/byteorder",
    byteorder or "little",
  }
end

local function storage(class, count, key)
  local id = text "storage" .. "ctorch\n" .. class .. "\n" .. text(key or "0") .. text "cpu"
  return "(" .. id .. "K" .. string.char(count) .. "tQ"
end

--- Of two int16 elements; the arguments are pickled integers.
local function tensor(offset, size, stride)
  local layout = offset .. size .. "\133" .. stride .. "\133"
  return "ctorch._utils\n_rebuild_tensor\n(" .. storage("ShortStorage", 2) .. layout .. "tR"
end

describe("a PyTorch checkpoint", function()
  it("gives its values, in both formats and each protocol #pytorch_files", function()
    local expected = expected_values()
    for protocol = 2, 5 do
      for _, suffix in ipairs { ".pt", "_legacy.pt" } do
        local path = FIXTURES .. "values" .. protocol .. suffix
        for _, values in ipairs {
          wick.io.read_torch(path),
          wick.load(path, { mmap = true }),
          loads(shell.read(path)),
        } do
          assert(table.remove(values.numpy).__class__:find "^numpy", "strings have no dtype")
          same(values, expected)
          assert(values.twice[1] == values.twice[2] and not values.parameter.requires_grad)
          values.views[1]:add_(1)
          assert(values.views[4]:item() == 12, "views share their storage")
        end
      end
    end
  end)

  it("from a GPU loads into a module, which gives PyTorch's results #pytorch_files", function()
    for _, name in ipairs { "training.pt", "training_legacy.pt" } do
      local run = read(name)
      local net =
        nn.Sequential { nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3) }
      net:load_state_dict(run.model)
      testing.assert_close(net:eval()(run.x), run.y)
      testing.assert_close(wick.compile(net)(run.x), run.y)
      local group, state = run.optimizer.param_groups[1], run.optimizer.state
      same({ group.lr, group.betas, group.params }, { 0.01, { 0.9, 0.999 }, { 0, 1, 2, 3, 4, 5 } })
      same({ state[0].step, state[4].exp_avg.shape }, { wick.tensor(1), { 3, 8 } })
    end
  end)

  it("runs nothing that it names #pytorch_files", function()
    local path = os.tmpname()
    os.remove(path)
    local value = loads(checkpoint("cos\nmkdir\n" .. text(path) .. "\133R"))
    same(value, { __class__ = "os.mkdir", __args__ = { path } })
    assert(not io.open(path))
  end)

  it("gives a whole module as tables", function()
    local net = read "module.pt"
    local layer = net._modules["0"]
    assert(layer.__class__ == "torch.nn.modules.linear.Linear" and layer.in_features == 2)
    same(layer._parameters.weight.shape, { 1, 2 })
    same(read "module_legacy.pt", net)
  end)

  it("reads in shards, with unsigned dtypes, and without checksums", function()
    local model = read("training.pt").model
    same(read "sharded", model)
    same(wick.load(FIXTURES .. "sharded/pytorch_model.bin.index.json"), model)
    same(wick.io.read_safetensors(FIXTURES .. "sharded"), model)
    local wide = wick.tensor { 1, 65535 }
    same(read "unsigned.pt", { wide:to "int32", wide:to "int64" })
    same(read "unchecked.pt", wick.tensor { 0, 1, 2 })
  end)

  it("reads from a big-endian machine, and from Python 2", function()
    local bytes = checkpoint(tensor("K\0", "K\2", "K\1"), "\1\0\255\254", "big")
    same(loads(bytes), wick.tensor({ 256, -2 }, { dtype = "int16" }))
    local pairs_of = "ccollections\nOrderedDict\nq\1]](U\1aI4294967296\nea\133R"
    same(loads(checkpoint(pairs_of)), { a = 4294967296 })
  end)

  it("maps without a copy, and its tensors train", function()
    local run, taken = files.measured(read, "training.pt", { mmap = true })
    local bias = nn.Parameter(run.model["3.bias"])
    bias:sum():backward()
    wick.optim.SGD({ bias }, { lr = 1 }):step()
    assert(taken == 0)
    same(bias:detach(), read("training.pt").model["3.bias"] - 1)
  end)

  it("survives failed allocations", function()
    files.survives_failed_allocations(function() read "module_legacy.pt" end)
    files.survives_failed_allocations(function() read "unsigned.pt" end)
  end)
end)

describe("a bad PyTorch checkpoint", function()
  it("is refused for what wick cannot hold", function()
    refused({ "read_torch: ", "no dtype for its torch.ComplexFloatStorage" }, read, "complex.pt")
    refused("it holds a sparse tensor", read, "sparse.pt")
    refused("it is not a PyTorch checkpoint; it looks like a NumPy", read, "version1.npy")
    refused("a zip archive, but not a PyTorch checkpoint", read, "stored.npz")
    refused("it is a folder with no pytorch_model.bin", read, "..")
    refused("TorchScript", loads, files.zip { "a/data.pkl", "", "a/constants.pkl", "" })
  end)

  it("is refused for its storages and views", function()
    local four = "\0\0\0\0"
    for cause, pickle in pairs {
      ["reaches outside"] = tensor("K\1", "K\2", "K\1"),
      ["impossible shape"] = tensor("K\1", "K\2", "J\255\255\255\255"),
      ['storage "1" is missing'] = storage("ByteStorage", 4, "1"),
      ["needs 8 bytes, and has 4"] = storage("FloatStorage", 2),
      ["has two dtypes or sizes"] = storage("IntStorage", 1)
        .. storage("FloatStorage", 1)
        .. "\134",
      ["something that is no storage"] = "K\1Q",
      ["a tensor in it has no storage"] = "ctorch._utils\n_rebuild_tensor_v2\n)R",
    } do
      refused(cause, loads, checkpoint(pickle, four))
    end
    local bytes = checkpoint(storage("ByteStorage", 4), "abcd")
    refused("its checksum is wrong", loads, (bytes:gsub("abcd", "abce")))
  end)

  it("is refused for its pickle", function()
    for cause, pickle in pairs {
      ["a value is missing"] = "",
      ["a mark is missing"] = "t",
      ["a value that it has not made"] = "h\1",
      ["its memo is out of order"] = "Nr\255\255\255\127",
      ["a key has no value"] = "}(Nu",
      ["a value of the wrong kind"] = "K\1Na",
      ["a call has no arguments"] = "NNR",
      ["a class has no name"] = "NN\147",
      ["it needs 4294967295 bytes"] = "X\255\255\255\255",
      ["protocol 6"] = "\128\6",
      ["opcode 0x82"] = "\130\1",
      ["NaN as a key"] = "}G\127\248\0\0\0\0\0\0K\1s",
    } do
      refused(cause, loads, checkpoint(pickle))
    end
  end)

  it("is refused for cycles, depth and repetition", function()
    refused("contains itself", loads, checkpoint "]q\0h\0a")
    refused("deeper than the limit of 256", loads, checkpoint("N" .. ("\133"):rep(5000)))
    local deep = ("\133"):rep(200)
    refused("deeper than", loads, checkpoint("N" .. deep .. "2" .. deep .. "\134"))
    refused("more than 20000000 values", loads, checkpoint("N" .. ("2\134"):rep(60)))
    local call = "c_codecs\nencode\nq\0" .. text(("x"):rep(999)) .. text "latin1" .. "\134q\1"
    refused(
      "the same bytes over and over",
      loads,
      checkpoint(call .. "(" .. ("h\0h\1R"):rep(9) .. "t")
    )
  end)

  it("is refused wherever it is cut", function()
    local bytes = shell.read(FIXTURES .. "training_legacy.pt")
    for size = 16, #bytes - 1, 37 do
      refused("it is truncated", loads, bytes:sub(1, size))
    end
    refused("it is truncated", loads, bytes:sub(1, -2))
  end)
end)
