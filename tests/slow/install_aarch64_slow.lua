-- A cross build, and its tests under qemu, which is some 15 times slower than the machine.
-- Packages: ccache gcc-aarch64-linux-gnu git qemu-user
local installing = require "tests.support.installing"
local shell = require "tests.support.shell"

-- Not `interrupt`, whose signals come faster than qemu takes them, nor the fuzzers.
local C_TESTS = "api base conv gemm host malloc pool program random streams"

-- Those that reach the kernels, the conversions and OpenBLAS, which are what differs on ARM.
local OP_TESTS = [[
  activations attention autograd bags basics compare conv create cumulative dropout dtypes
  elementwise linalg norm pooling products random reduce softmax tiled_attention
]]

-- qemu 7.2 aborts when the child of a process with threads starts one.
local QEMU_FAULT = "qemu_plugin_vcpu_init_hook: assertion failed"

describe("a build for aarch64", function()
  local site = installing.site()
  local sysroot = shell.quote(installing.shared .. "/sysroot")
  local qemu = "qemu-aarch64 -L " .. sysroot

  setup(function()
    site:check_out()
    site:output("wick/scripts/support/aarch64_sysroot.sh " .. sysroot)
    site:build(([[
      cd wick
      sed -i "s/^c = \[/&'ccache', /" scripts/support/aarch64.ini
      unset CC
      meson setup build --cross-file scripts/support/aarch64.ini --cross-file %s/sysroot.ini
      DESTDIR=$top/staged meson install -C build
    ]]):format(sysroot))
  end)

  it("installs a command that trains a compiled network", function()
    site:write(
      "train.lua",
      [[local nn, x, labels = wick.nn, wick.tensor{{0, 0}, {0, 1}, {1, 0}, {1, 1}}, {1, 2, 2, 1}
      wick.manual_seed(1)
      local net = nn.Sequential{nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2)}
      local optimizer = wick.optim.Adam(net:parameters(), {lr = 0.05})
      local step = wick.compile(function(input)
        optimizer:zero_grad()
        local loss = nn.cross_entropy(net(input), labels)
        loss:backward()
        optimizer:step()
        return loss
      end)
      for _ = 1, 200 do step(x) end
      wick.static.trace(net, {wick.spec("x", {"batch", 2})}):save "xor.wick"
      print(net(x):argmax(2))]]
    )
    local classes = "tensor({1, 2, 2, 1}, int64 [4])\n"
    assert(site:output(qemu .. " staged/usr/local/bin/wick train.lua") == classes)
    local code =
      [[print(wick.load "xor.wick"(wick.tensor{{0, 0}, {0, 1}, {1, 0}, {1, 1}}):argmax(2))]]
    assert(site:output(shell.wick .. " -e " .. shell.quote(code)) == classes)
  end)

  it("passes the C tests", function()
    local run = site:run("meson test -C wick/build --no-rebuild -t 4 " .. C_TESTS)
    local log = site:output "cat wick/build/meson-logs/testlog.txt"
    local programs, failures, forks = 0, 0, 0
    for failed, errors in log:gmatch "\n%d+%%: Checks: %d+, Failures: (%d+), Errors: (%d+)" do
      programs, failures = programs + 1, failures + tonumber(failed) + tonumber(errors)
    end
    for name in log:gmatch "\n%S+%.c:%d+:F:all:([%w_]+)" do
      if name:find "fork" and log:find(QEMU_FAULT, 1, true) then forks = forks + 1 end
    end
    assert(programs == select(2, C_TESTS:gsub("%S+", "")), run.out)
    assert(failures == forks, log)
  end)

  it("passes the tests of ops", function()
    local files = OP_TESTS:gsub("%S+", "tests/ops/%0_spec.lua"):gsub("%s+", " ")
    site:output(("cd wick; %s build/wick test %s"):format(qemu, files))
  end)
end)
