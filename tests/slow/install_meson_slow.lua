-- `meson install` from the archive of `meson dist`, with gcc.
-- Packages: ccache dataset-fashion-mnist git man-db
local installing = require "tests.support.installing"
local shell = require "tests.support.shell"

describe("meson install", function()
  local site = installing.site()
  local EXAMPLES = "'my prefix/share/doc/wick/examples'"
  local LIBRARIES = 'export LD_LIBRARY_PATH="$top/my prefix/lib64"\n'
  local log

  --- `eval` reads the spaces that pkg-config escapes.
  local function compile(arguments)
    site:build(
      ('export PKG_CONFIG_PATH="$top/my prefix/lib64/pkgconfig"\neval "gcc %s"'):format(arguments)
    )
  end

  local function wick_libraries(program)
    return site:output(LIBRARIES .. "ldd " .. program .. " | grep -o '^.libwick[^ ]*' | xargs")
  end

  setup(function()
    site:unpack_release "release"
    -- Of the system's libraries it sees all but Check.
    log = site:build [[
      mkdir pkgconfig
      for folder in $(pkg-config --variable pc_path pkg-config | tr : ' '); do
        if test -d $folder; then find $folder/ -name '*.pc' ! -name check.pc -exec cp -n {} pkgconfig \; ; fi
      done
      export PKG_CONFIG_LIBDIR=$top/pkgconfig
      cd release
      meson setup build --prefix "$top/my prefix" --libdir lib64
      meson install -C build
      meson configure build --prefix /usr --libdir "lib/$(gcc -print-multiarch)"
      DESTDIR=$top/staged meson install -C build
      cd ..
      rm -rf release
    ]]
  end)

  it("builds no test, example or benchmark", function()
    shell.holds(log, "Linking target wick.so")
    assert(not log:find "object tests/" and not log:find "object predict", log)
  end)

  it("gives a command that runs the main job", function()
    site:expect_main_job("'my prefix/bin/wick'", EXAMPLES)
    shell.holds(site:output "'my prefix/bin/wick' -e 'wick.help(wick.relu)'", "max(input, 0)")
  end)

  it("gives a module that Lua finds, by its own path moved to the prefix", function()
    local cpath = site:output "lua5.4 -e 'io.write(package.cpath)'"
    local own = cpath:gsub("/usr/local/", site.path .. "/my prefix/")
    site:expect_main_job("LUA_CPATH=" .. shell.quote(own) .. " lua5.4", EXAMPLES)
    local staged = cpath:gsub("/usr/", site.path .. "/staged/usr/")
    local code = [[lua5.4 -e 'print(require("wick.nn").Linear(2, 3).weight:numel())']]
    assert(site:output(("LUA_CPATH=%s %s"):format(shell.quote(staged), code)) == "6\n")
  end)

  it("leaves no trace of DESTDIR or the sources in what it stages", function()
    assert(site:output 'grep -rlF "$top" staged || true' == "")
    shell.holds(site:output "cat staged/usr/lib/*/pkgconfig/wick.pc", "prefix=/usr\n")
  end)

  it("gives libwick to C programs, shared and static", function()
    site:expect_main_job("'my prefix/bin/wick'", EXAMPLES)
    local source = EXAMPLES .. "/predict.c -pthread $(pkg-config --cflags wick)"
    compile(source .. " -o shared $(pkg-config --libs wick)")
    assert(wick_libraries "shared" == "libwick.so.0\n")
    site:expect_predictions(LIBRARIES .. "./shared")
    compile(
      source .. " -o static $(pkg-config --static --libs wick | sed 's/-lwick/-l:libwick.a/')"
    )
    site:expect_predictions "./static"
  end)

  it("gives hosts of Lua one core, which `require` finds too", function()
    compile(installing.host_source .. " -o host $(pkg-config --cflags --libs wick-lua)")
    assert(wick_libraries "host" == "libwick-lua5.4.so.0\n")
    site:expect_host(LIBRARIES .. "./host", EXAMPLES)
    site:write(
      "again.lua",
      [[assert(package.loadlib("my prefix/lib/lua/5.4/wick.so", "luaopen_wick"))
      for line in io.lines "/proc/self/maps" do
        if line:find " r%-xp .*wick" then print(line:match "[^/]*$") end
      end]]
    )
    assert(site:output(LIBRARIES .. "./host again.lua") == "libwick-lua5.4.so.0\n")
  end)

  it("gives hosts of Lua static libraries", function()
    local libraries =
      [[$(pkg-config --static --libs wick-lua5.4 | sed -E 's/-l(wick[^ ]*)/-l:lib\1.a/g')]]
    compile(installing.host_source .. " -o host $(pkg-config --cflags wick-lua5.4) " .. libraries)
    site:expect_host("./host", EXAMPLES)
  end)

  it("keeps Lua's errors right in a host that links libwick too", function()
    compile(installing.host_source .. " -o host $(pkg-config --cflags --libs wick wick-lua)")
    site:write("wrong.lua", "print(pcall(require('wick').add, from_host, {1, 2}))")
    shell.holds(site:output(LIBRARIES .. "./host wrong.lua"), "false", "[3]", "[2]")
  end)

  it("gives definitions for editors, and a man page without faults", function()
    shell.holds(site:output "cat 'my prefix/share/wick/luals/wick.nn.lua'", "wick.nn.Linear")
    local run = site:run "MANPATH='my prefix/share/man' MANWIDTH=80 man --warnings=w wick"
    shell.holds(shell.expect(run, { status = 0, err = "" }).out, "wick bench", "WICK_THREADS")
  end)
end)
