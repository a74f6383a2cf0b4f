-- The rockspec, for each Lua and from a git URL.
-- Packages: ccache dataset-fashion-mnist git luarocks lua5.3 liblua5.3-dev luajit libluajit-5.1-dev
local installing = require "tests.support.installing"
local shell = require "tests.support.shell"

local ROCKSPEC = "wick-scm-1.rockspec"

local function luarocks(version)
  return ("luarocks --lua-version %s --tree $top/tree "):format(version)
end

--- Runs the main job from the tree alone, and then removes the rock.
local function expect_rock(site, version, interpreters)
  site:output "rm -rf wick"
  local examples = ("$(%s show --rock-dir wick)/doc/examples"):format(luarocks(version))
  for _, interpreter in ipairs(interpreters) do
    site:expect_main_job(('eval "$(%s path)"\n%s'):format(luarocks(version), interpreter), examples)
  end
  site:output(luarocks(version) .. "remove wick")
  assert(site:output "find tree ! -type d ! -name manifest" == "")
end

describe("a rock", function()
  local site = installing.site()
  before_each(function()
    site:output "rm -rf wick tree .luarocks"
    site:check_out()
  end)

  local function make(version, variables)
    return ('cd wick\n%s make CC="$CC" %s'):format(luarocks(version), variables or "")
  end

  it("for Lua 5.4 has the module and the command", function()
    site:build(make "5.4")
    expect_rock(site, "5.4", { "lua5.4", "tree/bin/wick" })
  end)

  it("is for the Lua 5.3 whose headers LuaRocks names, which pkg-config does not know", function()
    site:output "cp -R /usr/include/lua5.3 headers"
    site:build(make("5.3", "LUA_INCDIR=$top/headers"))
    shell.holds(site:output "cat wick/build*/compile_commands.json", site.path .. "/headers")
    expect_rock(site, "5.3", { "lua5.3" })
  end)

  it("is for LuaJIT when LuaRocks is", function()
    site:output "mkdir .luarocks; echo 'lua_interpreter = \"luajit\"' >.luarocks/config-5.1.lua"
    site:build(make "5.1")
    expect_rock(site, "5.1", { "luajit" })
  end)

  it("installs from a git URL", function()
    site:output(([[
      sed "s|git+file:///path/to/wick|git+file://$top/wick|" wick/%s >%s
      %s build %s CC="$CC"
    ]]):format(ROCKSPEC, ROCKSPEC, luarocks "5.4", ROCKSPEC))
    expect_rock(site, "5.4", { "lua5.4" })
  end)

  it("names the tools and libraries that are missing", function()
    local run = site:run([[
      mkdir bin
      ln -s /usr/bin/* bin
      rm bin/meson
      export PATH=$top/bin PKG_CONFIG_LIBDIR=$top/nothing
    ]] .. make("5.4", "LUA_INCDIR=/usr/include/lua5.4"))
    shell.expect(run, { status = 1 })
    shell.holds(run.err, "wick: install these Debian packages", " meson ", " libjansson-dev ")
  end)

  it("names the Luas that will do", function()
    site:write("old_lua", '#!/bin/sh\nexec lua5.4 -e \'_VERSION = "Lua 5.2"\' "$@"')
    local run =
      site:run "chmod +x old_lua; wick/scripts/support/rock.sh build ./old_lua /usr/include"
    shell.holds(shell.expect(run, { status = 1 }).err, "Lua 5.2", "5.4, 5.3 or LuaJIT")
  end)
end)
