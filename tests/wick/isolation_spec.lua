local shell = require "tests.support.shell"
local wick = require "wick"

describe("modes and name scopes #thread_local_state", function()
  it("belong to the coroutine that set them", function()
    local program = wick.static.Program()
    local x = program:input("x", { 2 })
    local paused = coroutine.wrap(function()
      return wick.no_grad(wick.static.name_scope, "inner", function()
        coroutine.yield()
        return x:exp(), wick.is_grad_enabled()
      end)
    end)
    paused()
    assert(wick.is_grad_enabled())
    program:output("y", x:neg())
    assert(not tostring(program):find "inner")
    assert(select(2, paused()) == false)
    assert(tostring(program):find "inner")
    assert(wick.no_grad(coroutine.wrap(wick.is_grad_enabled)))
  end)

  it("belong to each Lua state, while threads build and run layers and programs", function()
    if shell.run("test -x tests/states_test", shell.build).status ~= 0 then
      pending "the library Check is not installed"
    end
    assert(shell.output("tests/states_test", shell.build):find "100%%: Checks: 1,")
  end)
end)
