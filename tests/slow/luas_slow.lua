-- The Lua tests under LuaJIT and Lua 5.3, and each module under the Luas that it is not for.
-- Packages: luajit libluajit-5.1-dev lua5.3 liblua5.3-dev lua5.4
local shell = require "tests.support.shell"

local FOLDERS = "tests/ops tests/wick tests/static tests/onnx"
local LUAS = {
  { command = "luajit", name = "LuaJIT", option = "jit", modules = "luajit" },
  { command = "lua5.3", name = "Lua 5.3", option = "5.3", modules = "lua5.3" },
  { command = "lua5.4", name = "Lua 5.4", option = "5.4", modules = "." },
}

setup(function()
  -- The targets exist only if their packages were there when the build was configured.
  local build = "ninja luajit lua5.3 tests/sandbox_host-luajit tests/sandbox_host-lua5.3"
  shell.output(("%s || (ninja reconfigure && %s)"):format(build, build), shell.build)
end)

for _, built in ipairs(LUAS) do
  describe("the module for " .. built.name, function()
    for _, host in ipairs(LUAS) do
      if host ~= built then
        it("refuses " .. host.name, function()
          local message =
            "wick: this module was built for %s, but this is %s; build one with -Dlua=%s\n"
          for _, module in ipairs { "wick", "wick.nn" } do
            local line = "LUA_CPATH='%s/?.so' %s -e 'print(select(2, pcall(require, %q)))'"
            local out = shell.output(line:format(built.modules, host.command, module), shell.build)
            shell.holds(out, message:format(built.name, host.name, host.option))
          end
        end)
      end
    end

    if built.modules == "." then return end
    it("passes the Lua tests", function()
      local line = "%s tests/luas/run.lua %s --timeout 300 --slowest 0 %s 2>&1"
      local run = shell.run(line:format(shell.wick, built.command, FOLDERS), shell.root)
      local totals = run.out:match "([^\n]*)\n$"
      local _, left_out = run.out:gsub("is left out: it needs Lua's integers", "")
      print(("%s: %s; %d samples left out"):format(built.name, totals, left_out))
      assert(run.status == 0, (run.out:gsub("%f[^\n%z]ok [^\n]*\n", "")))
      assert(tonumber(totals:match "^%d+") > 3000, "too few tests ran")
    end)
  end)
end
