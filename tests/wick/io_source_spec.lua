local core = require "wick.core"
local expect = require "tests.support.expect"
local sources = require "wick.io.source"
local wick = require "wick"

local function reading(bytes, method, ...)
  return sources.read("read", nil, bytes, function(s, ...) return s[method](s, ...) end, ...)
end

describe("a source", function()
  it("reads numbers in either byte order", function()
    expect.equal(reading("\255\1\2", "number", 1, "<u2"), 513)
    expect.equal(reading("\255\1\2", "number", 1, ">u2"), 258)
    expect.equal(reading("\255\254", "number", 0, ">i2"), -2)
    expect.equal(reading("\63\192\0\0", "number", 0, ">f4"), 1.5)
  end)

  it("checks a tensor against the file before it takes memory", function()
    expect.equal(reading("\9\1\2", "tensor", 1, "uint8", { 1, 2 }):totable(), { { 1, 2 } })
    local before = wick.memory_stats().allocations
    expect.error(function() reading("abc", "tensor", 0, "float32", { 2 ^ 30 }) end, "truncated")
    expect.error(function() reading("abc", "tensor", 0, "int8", { -1 }) end, "impossible size")
    expect.equal(wick.memory_stats().allocations, before)
  end)

  it("reads JSON, with or without a BOM", function()
    local text = '{"a": [1, null, 2.5],\r\n "b": null}'
    expect.equal(reading(text, "json"), { a = { 1, false, 2.5 } })
    expect.equal(reading("\239\187\191" .. text, "json"), { a = { 1, false, 2.5 } })
    expect.error(function() reading("{", "json") end, "read: the string: its JSON is damaged")
  end)

  it("names what stands in place of JSON", function()
    for text, name in pairs {
      ["version https://git-lfs.github.com/spec/v1\nsize 466247\n"] = "a Git LFS pointer",
      ["<!DOCTYPE html>\n"] = "an HTML page",
      ["\2\0\0\0\0\0\0\0{}"] = "a wick or safetensors file",
    } do
      expect.error(function() reading(text, "json") end, "it is not JSON; it looks like " .. name)
    end
  end)

  it("reads across its window what write_file wrote", function()
    local path, numbers = os.tmpname(), wick.arange(3000)
    core.write_file("write", path, { "abc", numbers })
    sources.read("read", path, nil, function(source)
      for i = 0, 2999 do
        assert(source:number(3 + 8 * i, "<i8") == i)
      end
      expect.equal(source:read(3, 24000), numbers:tobytes())
      expect.error(function() source:fail("%d is bad", 3) end, path .. ": 3 is bad")
    end)
    os.remove(path)
  end)
end)
