-- wick as a subproject of a Meson project whose options differ from its own.
-- Packages: ccache dataset-fashion-mnist git
local installing = require "tests.support.installing"
local shell = require "tests.support.shell"

local PROJECT = [[
project('game', 'c', default_options: ['c_std=c11', 'warning_level=3', 'debug=false', 'optimization=1'])
wick = dependency('wick', fallback: 'wick', default_options: ['command=disabled'])
executable('predict', 'examples/predict.c', dependencies: [wick, dependency('threads')], install: true)
executable('host', 'install_host.c', dependencies: dependency('wick-lua', fallback: 'wick'), install: true)
]]

describe("a subproject", function()
  local site = installing.site()
  local log

  setup(function()
    site:unpack_release "game/subprojects/wick"
    site:write("game/meson.build", PROJECT)
    -- At the usual level the kernels would take most of the time.
    log = site:build(([[
      cp -R game/subprojects/wick/scripts/examples .
      cp -R examples %s game
      cd game
      meson setup build --force-fallback-for wick -Dc_args=-O1 --prefix $top/shared --libdir lib
      meson install -C build
      meson configure build -Dwick:default_library=static --prefix $top/static
      meson install -C build --skip-subprojects
      cd ..
      rm -rf game
    ]]):format(installing.host_source))
  end)

  it("builds none of wick's tests", function()
    shell.holds(log, "Linking target host")
    assert(not log:find "wick/tests/", log)
  end)

  it("gives shared libraries", function()
    site:expect_host("LD_LIBRARY_PATH=shared/lib shared/bin/host", "examples")
    site:expect_predictions "LD_LIBRARY_PATH=shared/lib shared/bin/predict"
    shell.holds(site:output "ldd shared/bin/predict", "libwick.so.0")
  end)

  it("gives static libraries", function()
    assert(site:output "ls static" == "bin\n")
    site:expect_host("static/bin/host", "examples")
    site:expect_predictions "static/bin/predict"
  end)
end)
