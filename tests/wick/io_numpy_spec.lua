local files = require "tests.support.files"
local shell = require "tests.support.shell"
local wick = require "wick"

local refused, same, loads = files.refused, files.same, wick.io.loads
local FIXTURES = files.fixtures .. "weights/"

local DTYPES = {
  b1 = "bool",
  u1 = "uint8",
  i1 = "int8",
  i2 = "int16",
  i4 = "int32",
  i8 = "int64",
  f2 = "float16",
  f4 = "float32",
  f8 = "float64",
  u2 = "int32",
  u4 = "int64",
}

local function sample(code)
  return (wick.arange(24) - (code:find "u" and 0 or 5)):reshape(2, 3, 4):to(DTYPES[code])
end

local function stored_arrays()
  local arrays = {
    largest_u2 = wick.tensor({ 65535 }, { dtype = "int32" }),
    largest_u4 = wick.tensor({ 4294967295 }, { dtype = "int64" }),
    scalar = wick.tensor(2.5, { dtype = "float64" }),
    empty = wick.zeros(0, 3),
    ["layer/größe"] = wick.tensor({ 9007199254740992 }, { dtype = "int64" }),
  }
  for code in pairs(DTYPES) do
    for _, suffix in ipairs { "", "_big", "_fortran" } do
      arrays[code .. suffix] = sample(code)
    end
  end
  return arrays
end

local function npy(descr, shape, data)
  local header = ("{'descr': %s, 'fortran_order': False, 'shape': (%s), }\n"):format(descr, shape)
  return "\147NUMPY\1\0" .. files.little_endian(#header, 2) .. header .. (data or "")
end

--- Overwrites a number that lies at an offset from the last such signature.
local function patch(bytes, signature, offset, number, width)
  local at = bytes:match("^.*()" .. signature) + offset
  return bytes:sub(1, at - 1) .. files.little_endian(number, width) .. bytes:sub(at + width)
end

describe("NumPy's files", function()
  local folder = shell.scratch_folder()

  it("read in each dtype, byte order and memory order, packed or not #numpy_files", function()
    local expected = stored_arrays()
    for _, options in ipairs { {}, { mmap = true } } do
      expected.zeros = nil
      same(wick.io.read_npz(FIXTURES .. "stored.npz", options), expected)
      expected.zeros = wick.zeros(1048576, { dtype = "uint8" })
      same(wick.load(FIXTURES .. "deflated.npz", options), expected)
    end
  end)

  it("read in each version, with zip64 and from a pipe's archive #numpy_files", function()
    for version = 1, 3 do
      local path = FIXTURES .. "version" .. version .. ".npy"
      same({ wick.io.read_npy(path), loads(shell.read(path)) }, { sample "f4", sample "f4" })
    end
    for _, name in ipairs { "zip64.npz", "piped.npz" } do
      same(wick.io.read_npz(FIXTURES .. name), { a = sample "f4", b = sample "i2" })
    end
  end)

  it("read with the headers of other writers, and with members that are no arrays", function()
    local one = wick.ones(1, 1, { dtype = "int16" })
    same(loads(npy('"=i2"', "1L, 1L", "\1\0")), one)
    same(loads(npy("'|b1'", " 1 , ", "\9")), wick.tensor { true })
    local archive = files.zip { "d/", "", "a.npy", npy("'<i2'", "1,1", "\1\0"), "note", "hi" }
    same(loads(archive), { a = one, note = "hi" })
  end)

  it("map without a copy, and keep writes private", function()
    local path = FIXTURES .. "version1.npy"
    local mapped, taken = files.measured(wick.io.read_npy, path, { mmap = true })
    assert(taken == 0 and mapped:zero_():sum():item() == 0)
    same(wick.load(path), sample "f4")
  end)

  it("are written with the bytes that NumPy writes #numpy_files", function()
    local path, by_numpy = folder.path .. "/a.npy", shell.read(FIXTURES .. "stored.npz")
    local function check(name, tensor, options)
      wick.io.write_npy(path, tensor, options)
      local member = by_numpy:match("()\147NUMPY", (by_numpy:find(name .. ".npy", 1, true)))
      local written = shell.read(path)
      assert(written == by_numpy:sub(member, member + #written - 1), name)
      same(wick.io.read_npy(path), tensor:detach())
    end
    for code in ("b1 u1 i1 i2 i4 i8 f2 f4 f8"):gmatch "%S+" do
      local fortran = sample(code):permute(3, 2, 1):contiguous():permute(3, 2, 1)
      check(code, sample(code))
      check(code .. "_big", sample(code), { byteorder = "big" })
      check(code .. "_fortran", fortran, { byteorder = "big" })
    end
    for _, name in ipairs { "scalar", "empty", "layer/größe" } do
      check(name, stored_arrays()[name])
    end
    check("f4", sample("f4"):transpose(1, 2):contiguous():transpose(1, 2):detach():requires_grad_())
  end)

  it("are written into archives that NumPy has read #numpy_files", function()
    local path = folder.path .. "/a.npz"
    wick.io.write_npz(path, { a = sample "f4", ["größe"] = wick.tensor(7) })
    assert(shell.read(path) == shell.read(FIXTURES .. "by_wick.npz"))
    local arrays = stored_arrays()
    arrays.noise, arrays.zeros = wick.randn(20000), wick.zeros(1200000)
    wick.io.write_npz(path, arrays, { compress = true, byteorder = "big" })
    same(wick.io.read_npz(path), arrays)
    assert(#shell.read(path) < 100000)
    wick.io.write_npz(path, {})
    same(wick.load(path), {})
  end)

  it("are not written from bad arguments", function()
    local path, x = folder.path .. "/a", wick.ones(1)
    refused("write_npy: tensor must be a tensor", wick.io.write_npy, path, { 1 })
    refused("tensor is bfloat16, which NumPy lacks", wick.io.write_npy, path, x:to "bfloat16")
    refused("byteorder must be", wick.io.write_npy, path, x, { byteorder = ">" })
    refused("write_npy: options must be a table", wick.io.write_npy, path, x, "big")
    local traced = wick.compile(function(y) wick.io.write_npy(path, y) end)
    refused({ "write_npy: tensor", "is a traced value" }, traced, x)
    refused("write_npz: tensors must be a table", wick.io.write_npz, path, x)
    refused("state_dict()", wick.io.write_npz, path, wick.nn.Linear(1, 1))
    refused("the key 1 cannot name an array", wick.io.write_npz, path, { x })
    refused('tensors["a"] must be a tensor', wick.io.write_npz, path, { a = 1 })
    refused("compress must be true or false", wick.io.write_npz, path, {}, { compress = 9 })
    assert(shell.output("ls -A", folder.path) == "")
  end)

  it("survive failed allocations", function()
    local path, x = folder.path .. "/a.npz", sample "i2"
    files.survives_failed_allocations(function()
      wick.io.write_npz(path, { a = x }, { compress = true, byteorder = "big" })
      wick.io.read_npz(path, { mmap = true })
    end)
  end)
end)

describe("a bad NumPy file", function()
  local ARRAY = npy("'|u1'", "300,", ("x"):rep(300))
  local ENTRY, HEADER = "PK\1\2", "PK\3\4"
  local SIZE, PACKED_SIZE, PLACE = 55, 63, 71 -- in the zip64 field of the entry for "a.npy"

  it("is refused for what wick cannot hold", function()
    refused("it holds Python objects", wick.io.read_npy, FIXTURES .. "objects.npy")
    for descr, cause in pairs {
      ["'<c8'"] = "complex numbers",
      ["'<U3'"] = "strings",
      ["'<u8'"] = "<u8, for which wick has no dtype",
      ["'<M8[s]'"] = "<M8[s], for which",
      ["[('a', '<f4')]"] = "records",
    } do
      refused("it holds " .. cause, loads, npy(descr, "0,"))
    end
    refused({ 'member "z.npy"', "complex" }, loads, files.zip { "z.npy", npy("'<c8'", "0,") })
    refused("it is not a .npy file; it looks like a zip", wick.io.read_npy, FIXTURES .. "zip64.npz")
    refused("it is not a .npz file", wick.io.read_npz, FIXTURES .. "version1.npy")
    refused("no .npy file in it", wick.io.read_npz, FIXTURES .. "training.pt")
    refused("neither a PyTorch checkpoint nor", loads, files.zip { "a.txt", "" })
  end)

  it("is refused for its header, before memory is taken", function()
    local before = wick.memory_stats().peak_bytes
    refused("its elements need 4000000000000 bytes", loads, npy("'<f4'", "1000000, 1000000"))
    assert(wick.memory_stats().peak_bytes < before + 1000)
    for _, shape in ipairs { "-1,", "1.5,", "4294967296, 4294967296", "0, " .. ("9"):rep(30) } do
      refused("impossible shape", loads, npy("'<f4'", shape))
    end
    refused("it has 9 dims", loads, npy("'<f4'", ("1,"):rep(9)))
    refused("its header is damaged", loads, (ARRAY:gsub("False", "maybe")))
    refused("it has version 4", loads, "\147NUMPY\4\0")
    refused("the limit is 10000", loads, "\147NUMPY\2\0\255\255\255\255")
  end)

  it("is refused wherever it is cut", function()
    for _, name in ipairs { "version2.npy", "piped.npz" } do
      local bytes = shell.read(FIXTURES .. name)
      for size = 6, #bytes - 1 do
        refused("truncated", loads, bytes:sub(1, size))
      end
    end
  end)

  it("is refused for a damaged member", function()
    local stored, packed = files.zip { "a.npy", ARRAY }, files.zip({ "a.npy", ARRAY }, true)
    refused('member "a.npy": it is damaged: its checksum', loads, (stored:gsub("xxx", "xyx", 1)))
    refused("its checksum is wrong", loads, patch(packed, ENTRY, 16, 0, 4))
    refused("its packed data is damaged", loads, patch(packed, HEADER, 55, 255, 1))
    refused("its packed data ends early", loads, patch(packed, ENTRY, PACKED_SIZE, 9, 8))
    refused("less than its stated size", loads, patch(packed, ENTRY, SIZE, 999, 8))
    refused("it is encrypted", loads, patch(stored, ENTRY, 8, 1, 2))
    refused("packed by method 12", loads, patch(stored, ENTRY, 10, 12, 2))
    refused("it has no header", loads, patch(stored, ENTRY, PLACE, 1, 8))
    refused("there are two of that name", loads, files.zip { "a.npy", ARRAY, "a.npy", ARRAY })
    refused('two members are called "a"', loads, files.zip { "a.npy", ARRAY, "a", ARRAY })
  end)

  it("is refused as a bomb", function()
    local stored, packed = files.zip { "a.npy", ARRAY }, files.zip({ "a.npy", ARRAY }, true)
    refused("more than its stated size", loads, patch(packed, ENTRY, SIZE, 99, 8))
    refused("it claims 1000000000000 bytes", loads, patch(packed, ENTRY, SIZE, 1e12, 8))
    refused("it claims 999 bytes", loads, patch(stored, ENTRY, SIZE, 999, 8))
    refused("impossible size", loads, patch(stored, ENTRY, SIZE + 7, 255, 1))
    refused("overlaps the zip directory", loads, patch(packed, ENTRY, PACKED_SIZE, 200, 8))
    local two = files.zip({ "b.npy", ARRAY, "a.npy", ARRAY }, true)
    refused("it overlaps the next member", loads, patch(two, ENTRY, PLACE, 0, 8))
    refused("the limit is 250000", loads, patch(stored, "PK\6\6", 32, 1e9, 8))
  end)
end)
