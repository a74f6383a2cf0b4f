-- A build with clang, as it is released. The other tests of installing use gcc.
-- Packages: ccache clang dataset-fashion-mnist git
local installing = require "tests.support.installing"

describe("a build with clang", function()
  local site = installing.site()

  setup(function()
    site:check_out()
    site:build [[
      cd wick
      CC="ccache clang" meson setup build -Dtests=disabled --prefix $top/prefix
      meson install -C build
    ]]
  end)

  it("passes the tests of ops", function() site:output "cd wick; build/wick test tests/ops" end)

  it(
    "runs the main job",
    function() site:expect_main_job("prefix/bin/wick", "prefix/share/doc/wick/examples") end
  )
end)
