local files = require "tests.support.files"
local shell = require "tests.support.shell"
local wick = require "wick"

local refused, safetensors = files.refused, files.safetensors

local function tensor(name, dtype, shape, first, last)
  local format = '"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s,%s]}'
  return format:format(name, dtype, shape, first, last)
end

local function holding(size, ...)
  return safetensors("{" .. table.concat({ ... }, ",") .. "}", ("\0"):rep(size))
end

local function with_metadata(text) return safetensors('{"__metadata__":' .. text .. "}") end
local function with_value(json) return files.structured("value", json) end

local CASES = {
  { "it is empty", "" },
  { "it is truncated: it has only 3 bytes", "\16\0\0" },
  { "it has no zip directory", "PK\3\4\0\0\8\8\0\0\0\0\0\0" },
  { "a gzip file", "\31\139\8\0\0\0\0\0\0\3abc" },
  { "a Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\n" },
  { "an HTML page", "\n<!DOCTYPE html>\n<html><title>404</title>" },
  { "JSON text", '{"model":{"layers":3}}' },
  { "it is in no format that wick.load reads", ("\1\2\3"):rep(9) },
  { "its header needs 1008 bytes, and it has 10", safetensors("{}", "", 1000) },
  { "the limit is 100000000", safetensors("{}", "", 100000001) },
  { "its header is damaged", safetensors '{"a":' },
  { "duplicate", holding(1, tensor("a", "U8", 1, 0, 1), tensor("a", "U8", 1, 0, 1)) },
  { "deeper than the limit of 256", safetensors('{"a":' .. ("["):rep(5000)) },
  { '"a" and "b" overlap', holding(3, tensor("a", "U8", 2, 0, 2), tensor("b", "U8", 2, 1, 3)) },
  { 'a gap before tensor "a"', holding(3, tensor("a", "U8", 2, 1, 3)) },
  { "2 stray bytes", holding(3, tensor("a", "U8", 1, 0, 1)) },
  { "it is truncated: tensor", holding(3, tensor("a", "U8", "99999999999", 0, "99999999999")) },
  { "not a range of bytes", holding(1, tensor("a", "U8", 1, -1, 0)) },
  { "float32 [2] needs 8 bytes", holding(4, tensor("a", "F32", 2, 0, 4)) },
  { "too many elements", holding(0, tensor("a", "U8", "4294967296,4294967296", 0, 0)) },
  { "not a list of sizes", holding(0, tensor("a", "U8", "0,-1", 0, 0)) },
  { "it has 9 dims", holding(1, tensor("a", "U8", "1,1,1,1,1,1,1,1,1", 0, 1)) },
  { '"a\\x0ab": wick has no dtype F8_E5M2', holding(1, tensor("a\\nb", "F8_E5M2", 1, 0, 1)) },
  { 'metadata "a" is not a string', with_metadata '{"a":1}' },
  { "it has format version 2", with_metadata '{"wick.format":"2"}' },
  { "version is missing", with_metadata '{"wick.value":"1"}' },
  { "either a value or a program", with_metadata '{"wick.format":"1"}' },
  { "its structure is damaged", with_value "[1," },
  { 'names a tensor "x"', with_value '{"tensor":"x"}' },
  { "a value of a kind", with_value '[{"sparse":1}]' },
  { "a value of a kind", with_value '{"bytes":"abc"}' },
  { "a key without a value", with_value '{"table":[1]}' },
  { "a key that is not", with_value '{"table":[{"float":"nan"},1]}' },
  { "the same key twice", with_value '{"table":[1,2,1,3]}' },
  { "deeper than the limit of 100", with_value(("["):rep(101) .. ("]"):rep(101)) },
}

describe("loading a bad file", function()
  local folder = shell.scratch_folder()

  it("names the file and the cause in one line", function()
    local path = folder.path .. "/bad"
    for _, case in ipairs(CASES) do
      folder:write("bad", case[2])
      refused({ "load: " .. path .. ": ", case[1] }, wick.load, path)
    end
  end)

  it("says which formats were tried, and counts one byte", function()
    folder:write("bad", ("\1\2\3"):rep(9))
    refused("it is not a wick or safetensors file", wick.io.read_safetensors, folder.path .. "/bad")
    assert(select(2, pcall(wick.io.loads, "\1")):find "it has only 1 byte$")
  end)

  it(
    "counts values before parsing them",
    function()
      refused("the limit is 4000000", wick.io.loads, safetensors('{"a":[' .. ("0,"):rep(4000000)))
    end
  )

  it("notices a cut at any byte", function()
    local bytes = wick.io.dumps { wick.ones(3), { x = wick.ones(2) } }
    for size = 1, #bytes - 1 do
      refused("truncated", wick.io.loads, bytes:sub(1, size))
    end
  end)

  it("says what stands in the file's place", function()
    shell.output("mkfifo pipe", folder.path)
    refused("No such file", wick.load, folder.path .. "/none")
    refused("it is a folder", wick.load, folder.path)
    refused("it is a pipe", wick.load, folder.path .. "/pipe")
    refused("No such file", wick.load, folder.path .. ("/long\nname"):rep(150))
  end)

  it("turns any byte of a bool into 0 or 1", function()
    local bytes = safetensors("{" .. tensor("a", "BOOL", 2, 0, 2) .. "}", "\0\200")
    assert(wick.io.loads(bytes).a:tobytes() == "\0\1")
  end)

  it("ends the command with one line and status 1", function()
    if shell.other_lua then pending "this is about the command" end
    folder:write("bad", "")
    local run = shell.expect(folder:run [[wick -e 'wick.load "bad"']], { status = 1 })
    assert(run.err:find "^[^\n]*load: bad: it is empty\n$", run.err)
  end)
end)
