-- The cases follow RFC 8259, and the values are what Python's json module gives.
local expect = require "tests.support.expect"
local files = require "tests.support.files"
local sources = require "wick.io.source"

local function parse(text)
  return sources.read("read", nil, text, function(source) return (source:json()) end)
end

describe("JSON", function()
  it("is read in each of its forms", function()
    for text, value in pairs {
      [' \t\r\n{ "a" : [ 1 , { } , [ ] ] , "" : { "a" : true } } '] = {
        a = { 1, {}, {} },
        [""] = { a = true },
      },
      ["[true,false,null]"] = { true, false, false },
      ["[0,-12,9007199254740992]"] = { 0, -12, 9007199254740992 },
      ["[0.1,-2.5e-3,1E+2,4e0,5e-324,1e-999]"] = { 0.1, -0.0025, 100.0, 4.0, 5e-324, 0.0 },
      [ [["\"\\\/\b\f\n\r\t\u0000"]] ] = '"\\/\b\f\n\r\t\0',
      [ [["\u0041\u00e9\u20AC\ud83d\ude00é€😀"]] ] = "Aé€😀é€😀",
    } do
      files.same(parse(text), value)
    end
  end)

  it("is refused with the place and the cause", function()
    for text, cause in pairs {
      ["[1,]"] = "byte 3: expected a value",
      ["[1 2]"] = "byte 3: expected ',' or ']'",
      ["[01]"] = "byte 2: expected ',' or ']'",
      ["[1.]"] = "byte 3: expected a digit",
      ["[1e+]"] = "byte 4: expected a digit",
      ["[.5]"] = "byte 1: expected a value",
      ["[+1]"] = "byte 1: expected a value",
      ["[NaN]"] = "byte 1: expected a value",
      ["[tru]"] = "byte 1: expected a value",
      ["[1e999]"] = "byte 1: a number is too large",
      ["[9223372036854775808]"] = "byte 1: a number is too large",
      ["[] []"] = "byte 3: expected the end",
      ["[]\0"] = "byte 2: expected the end",
      ["{a:1}"] = "byte 1: expected a key in quotes",
      ['{"a":1,}'] = "byte 7: expected a key in quotes",
      ['{"a" 1}'] = "byte 5: expected ':'",
      ['{"a":1]'] = "byte 6: expected ',' or '}'",
      ['{"a":1,"\\u0061":2}'] = 'duplicate object key "a"',
      ['{"\\u0000":1}'] = "a key has a zero byte",
      ['["\n"]'] = "a string has a control character",
      ['["\\x"]'] = "invalid escape",
      ['["\\u12g4"]'] = "invalid escape",
      ['["\\ud83d"]'] = "invalid escape",
      ['["\\ud83d\\u0041"]'] = "invalid escape",
      ['["\\ude00"]'] = "invalid escape",
      ['["\192\128"]'] = "byte 2: a string is not UTF-8",
      ['["\237\160\128"]'] = "byte 2: a string is not UTF-8",
    } do
      expect.error(function() parse(text) end, "its JSON is damaged", cause)
    end
  end)

  it("is refused wherever it is cut", function()
    local text = [[{"a":[-1.5e3,true,"é\ud83d\ude00\n"],"b":null}]]
    for size = 1, #text - 1 do
      expect.error(function() parse(text:sub(1, size)) end, "its JSON is damaged")
    end
  end)

  it("nests 256 deep", function()
    assert(parse(("["):rep(256) .. ("]"):rep(256))[1])
    expect.error(function() parse(("["):rep(257) .. ("]"):rep(257)) end, "limit of 256 levels")
  end)
end)
