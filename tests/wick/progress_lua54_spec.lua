local shell = require "tests.support.shell"

describe("a progress bar that is left early", function()
  local folder = shell.scratch_folder()
  local function loop(statement)
    folder:write("a.lua", ('for i in require "wick.progress"(4) do %s end'):format(statement))
  end

  it("says how far it came before a break", function()
    loop "if i == 3 then break end"
    assert(folder:run("wick a.lua").err:find "^ 50%% 2/4 [^\n]*\n$")
  end)

  it("closes what the iterator that it follows has open", function()
    folder:write(
      "a.lua",
      [[local step, state, first, file = io.lines "a.lua"
        for _ in wick.progress(step, state, first, file) do break end
        print(io.type(file))]]
    )
    shell.expect(folder:run "wick a.lua", { out = "closed file\n" })
  end)

  it("leaves an error alone in a log, and on a line of its own on a terminal", function()
    loop 'error("stop", 0)'
    shell.expect(folder:run "wick a.lua", { err = "wick: stop\n" })
    assert(folder:run_on_terminal("wick a.lua").out:find "0/4.*\r\nwick: stop\r\n$")
  end)
end)
