-- The Transformer example, on a text that it can learn by heart.
local shell = require "tests.support.shell"

local folder = shell.scratch_folder()
local example = shell.output("realpath " .. shell.quote(shell.root)):match "[^\n]+"
  .. "/scripts/examples/char_transformer.lua"

local function run(options) return folder:run("wick " .. shell.quote(example) .. " " .. options) end

describe("the character-level Transformer example", function()
  it("learns a text, and writes it", function()
    folder:write("text", ("añb€ "):rep(40))
    local out = shell.expect(run "--text text --steps 20", { status = 0, err = "" }).out
    local first, last = out:match "^200 characters of 5 kinds\nstep +2  loss (%S+).*loss (%S+)\n\n"
    assert(tonumber(last) < tonumber(first) / 4 and out:find(("añb€ "):rep(3), 1, true), out)
  end)

  it("reads the manual unless it is given a file", function()
    local script = 'package.path = [[%s]] print(#require("characters").load(nil, 8).ids > 1e4)'
    local line = "wick -e " .. shell.quote(script:format((example:gsub("[^/]*$", "?.lua", 1))))
    shell.expect(folder:run(line), { out = "true\n" })
  end)

  it("gives one line for wrong options or a bad file", function()
    folder:write("short", "abc")
    folder:write("folder/binary", ("a\0"):rep(99))
    for options, text in pairs {
      ["--text absent"] = "absent: No such file",
      ["--text folder"] = "folder: Is a directory",
      ["--text folder/binary"] = "not a text file",
      ["--text short"] = "short: it has 3 characters, and training needs 65",
      ["--steps many"] = "whole number",
      ["--text"] = "the options are",
    } do
      local failed = shell.expect(run(options), { status = 1, out = "" })
      assert(failed.err:find "^wick: [^\n]+\n$" and failed.err:find(text, 1, true), failed.err)
    end
    assert(shell.expect(run "--help", { status = 0 }).out:find "%-%-steps N")
  end)
end)
