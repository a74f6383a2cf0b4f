-- A quick look at LuaJIT and Lua 5.3, where they are installed. tests/slow/luas_slow.lua runs all.
local shell = require "tests.support.shell"

local LOAD_ALL = [[
  local count = require "wick" and 0
  for name in pairs(package.preload) do
    local runs_anywhere = name:find "^wick%." and name ~= "wick.sandbox"
    if runs_anywhere then count = require(name) and count + 1 end
  end
  io.write(count)]]

for _, lua in ipairs { "luajit", "lua5.3" } do
  describe("the module for " .. lua, function()
    before_each(function()
      if shell.sanitizer() then pending "the stock interpreters have no sanitizer" end
      local probe = ("command -v %s && ninja -t query %s"):format(lua, lua)
      if shell.run(probe, shell.build).status ~= 0 then pending(lua .. " is not installed") end
      shell.output("ninja " .. lua, shell.build)
    end)

    it("loads each of its submodules", function()
      local line = ("LUA_CPATH='%s/?.so' %s -e %s"):format(lua, lua, shell.quote(LOAD_ALL))
      assert(tonumber(shell.output(line, shell.build)) > 250)
    end)

    it("passes the tests of what differs", function()
      local line = "%s tests/luas/run.lua %s tests/wick/luas_spec.lua tests/wick/pointers_spec.lua"
      local run = shell.run(line:format(shell.wick, lua), shell.root)
      assert(run.status == 0, run.out .. run.err)
    end)
  end)
end
