local shell = require "tests.support.shell"

describe("the LSTM example", function()
  local folder = shell.scratch_folder()
  local command = "wick "
    .. shell.quote(
      shell.output("pwd", shell.root):match "[^\n]+" .. "/scripts/examples/char_lstm.lua"
    )

  it("learns a text and writes it again", function()
    folder:write("text", ("the café is open. "):rep(10))
    local out = shell.expect(folder:run(command .. " --text text --steps 20"), { status = 0 }).out
    local first, last = out:match "step 1: loss (%S+).*step 20: loss (%S+)"
    assert(
      tonumber(last) < tonumber(first) / 10 and out:find("the café is open. the", 1, true),
      out
    )
  end)

  it("says in one line what is wrong with a file", function()
    local result = folder:run(command .. " --text missing")
    assert(
      result.status == 1 and result.err:find "^[^\n]*missing: No such file[^\n]*\n$",
      result.err
    )
  end)
end)
