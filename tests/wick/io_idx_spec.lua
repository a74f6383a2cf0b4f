local files = require "tests.support.files"
local shell = require "tests.support.shell"
local wick = require "wick"

local idx, refused, same = files.idx, files.refused, files.same

describe("wick.io.read_idx", function()
  local folder = shell.scratch_folder()
  local function read(bytes)
    folder:write("array", bytes)
    return wick.io.read_idx(folder.path .. "/array")
  end
  local function gzip(bytes)
    folder:write("plain", bytes)
    return shell.output("gzip -n < plain", folder.path)
  end

  it("reads each element type, high byte first", function()
    for _, case in ipairs {
      { 0x08, "uint8", "\254", 254 },
      { 0x09, "int8", "\254", -2 },
      { 0x0b, "int16", "\1\2", 258 },
      { 0x0c, "int32", "\255\255\254\0", -512 },
      { 0x0d, "float32", "\63\192\0\0", 1.5 },
      { 0x0e, "float64", "\192\4\0\0\0\0\0\0", -2.5 },
    } do
      local expected = wick.full({ 1, 2 }, case[4], { dtype = case[2] })
      same(read(idx(case[1], { 1, 2 }, case[3]:rep(2))), expected)
    end
    same(read(idx(0x0d, { 0, 3 }, "")), wick.zeros(0, 3))
  end)

  it("reads gzip, in one member or several", function()
    local expected = wick.tensor({ { 1, -2, 3 }, { 256, 5, -300 } }, { dtype = "int16" })
    local bytes = shell.read(files.fixtures .. "array.idx")
    same(wick.io.read_idx(files.fixtures .. "array.idx.gz"), expected)
    same(read(gzip(bytes:sub(1, 6)) .. gzip(bytes:sub(7))), expected)
  end)

  it("notices a cut at any byte", function()
    for _, name in ipairs { "array.idx", "array.idx.gz" } do
      local bytes = shell.read(files.fixtures .. name)
      for size = 1, #bytes - 1 do
        refused("/array: it is truncated", read, bytes:sub(1, size))
      end
    end
  end)

  it("verifies the checksum", function()
    local bytes = shell.read(files.fixtures .. "array.idx.gz")
    refused("incorrect data check", read, bytes:sub(1, -9) .. "\0\0\0\0" .. bytes:sub(-4))
  end)

  it("allocates no more than the file can hold", function()
    local bytes, before = idx(0x08, { 2 ^ 30 }, "abc"), wick.memory_stats().allocations
    refused("truncated", read, bytes)
    refused("truncated", read, gzip(bytes))
    assert(wick.memory_stats().allocations == before)
  end)

  it("says what is wrong with other files", function()
    refused("it is empty", read, "")
    refused("it looks like an HTML page", read, "<html>")
    refused("contents look like a gzip file", read, gzip(gzip(idx(0x08, { 1 }, "a"))))
    refused("it is not an IDX file", read, idx(0x0a, { 1 }, "a"))
    refused("stray bytes", read, idx(0x08, { 1 }, "ab"))
    refused("it has 9 dims", read, idx(0x08, { 1, 1, 1, 1, 1, 1, 1, 1, 1 }, "a"))
    refused("too many elements", read, idx(0x08, { 2 ^ 31, 2 ^ 31, 2 ^ 31 }, ""))
  end)

  it("survives failed allocations", function()
    files.survives_failed_allocations(
      function() assert(wick.io.read_idx(files.fixtures .. "array.idx.gz"):get(2, 3) == -300) end
    )
  end)
end)
