local escape = require "wick.display.escape"
local text = require "wick.display.text"

local function same(actual, expected)
  assert(actual == expected, ("got %q, expected %q"):format(actual, expected))
end

describe("escaping", function()
  it("shows controls and broken UTF-8 as bytes on a terminal", function()
    same(escape.line "é\27[2J\n\255€\128", "é\\x1b[2J\\x0a\\xff€\\x80")
    same(escape.line "a\226\128\174b\194\155", "a\\xe2\\x80\\xaeb\\xc2\\x9b")
    same(escape.lines "a\tb\n\r😀", "a\tb\n\\x0d😀")
  end)

  it(
    "writes JSON strings",
    function() same(escape.json '"\\\0\né\255', '"\\"\\\\\\u0000\\u000aé\239\191\189"') end
  )

  it("writes only what XML can hold", function()
    same(escape.xml '<a b="&">\n\1é', "&lt;a b=&quot;&amp;&quot;&gt;&#10;\\x01é")
    same(escape.xml "\239\191\191\192\128", "\\xef\\xbf\\xbf\\xc0\\x80")
  end)
end)

describe("text for a terminal", function()
  it("cuts the middle of a long name between characters", function()
    same(text.name("éa€bcd😀", 4), "éa...d😀")
    same(text.name("éa€b", 4), "éa€b")
  end)

  it("aligns columns by characters", function()
    local lines = text.columns("lr", { { "é", "10" }, { "abc", "2" } })
    same(table.concat(lines, "|"), "é    10|abc   2")
  end)
end)
