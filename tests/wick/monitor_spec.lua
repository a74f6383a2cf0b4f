local expect = require "tests.support.expect"
local profiles = require "tests.support.profiles"
local shell = require "tests.support.shell"
local wick = require "wick"

local Monitor, nn, here = wick.profiler.Monitor, wick.nn, profiles.here
local assert_close = wick.testing.assert_close

local function names(monitor)
  local list = {}
  for i, record in ipairs(monitor.records) do
    list[i] = record.name
  end
  return table.concat(list, " ")
end

describe("a monitor", function()
  it("sees the same names and statistics eagerly and in a program #monitor", function()
    local line = here(1)
    local function fn(x) return (x * 2):relu():mul(0.5):max(1) end
    local x = wick.tensor { -1, 1, 2, 5 }
    local program = wick.static.trace(fn, { x })
    for _, subject in ipairs { fn, wick.compile(fn), program } do
      local seen = {}
      local monitor = Monitor(
        function(name, stats, tensor) seen[name] = { stats, tensor:clone() } end
      )
      assert(monitor:run(subject, x):item() == 5)
      assert(
        names(monitor):find "^mul_1 relu_1 mul_2 max%w*_%w*1%.1 max%w*_%w*1%.2$",
        names(monitor)
      )
      local stats = seen.relu_1[1]
      expect.equal(seen.relu_1[2], wick.tensor { 0, 2, 4, 10 })
      assert_close({ stats.mean, stats.std, stats.min, stats.max }, { 4, math.sqrt(14), 0, 10 })
      assert(stats.op == "relu" and stats.place == line and stats.shape[1] == 4)
    end
    assert(program.nodes[3].name == "mul_2")
  end)

  it("picks by pattern among outputs, parameters and gradients #monitor", function()
    local net = nn.Sequential { nn.Linear(2, 1), nn.Tanh() }
    net:load_state_dict { ["0.weight"] = wick.tensor { { 1, -1 } }, ["0.bias"] = wick.zeros(1) }
    local function step() net(wick.tensor { { 3, 3 } }):sum():backward() end
    local monitor = Monitor { module = net, pattern = "^[0t].*[1td]$", gradients = true }
    monitor:run(step)
    assert(
      names(monitor) == "tanh_1 tanh_backward_1 0.bias.grad 0.weight 0.weight.grad",
      names(monitor)
    )
    assert(monitor.records[4].min == -1 and monitor.records[5].mean == 3)
  end)

  it("uses the names and scopes of nodes, and looks into loops", function()
    local function fn(x)
      local y = wick.static.name_scope("encoder", wick.exp, x)
      return wick.while_loop(
        function(z) return z:lt(3) end,
        function(z) return z + 1 end,
        { y:abs() }
      )
    end
    local program = wick.static.trace(fn, { wick.zeros {} })
    program.nodes[2]:set { name = "size" }
    local monitor = Monitor { pattern = "^[esa]" }
    monitor:run(program, wick.zeros {})
    assert(names(monitor) == "encoder/exp_1 size add_1 add_2", names(monitor))
  end)

  it("counts NaNs and infinities apart", function()
    local monitor, x = Monitor(), wick.tensor { 0, -1, 1, math.exp(2) }
    monitor:run(function() return x:log(), x[{ { 1, 0 } }] end)
    local logs, none = monitor.records[1], monitor.records[2]
    assert(logs.nans == 1 and logs.infinities == 1 and math.abs(logs.mean - 1) < 1e-6)
    assert(none.mean == nil and none.nans == 0)
  end)

  it("watches one run in every interval, and nothing outside its runs", function()
    local count = 0
    local monitor = Monitor(function() count = count + 1 end, { interval = 3 })
    for _ = 1, 7 do
      monitor:run(wick.ones, 1)
      wick.ones(1)
    end
    assert(count == 3 and monitor.runs == 7)
  end)

  it("passes errors on, and then lets programs be planned again", function()
    local fast, x = wick.compile(wick.exp), wick.ones(2)
    expect.error(function()
      Monitor(function() error "enough" end):run(fast, x)
    end, "enough")
    expect.error(function() Monitor { pattern = "[" }:run(fast, x) end, "malformed pattern")
    expect.error(function() Monitor { interval = 0 } end, "interval must be a whole number from 1")
    expect.error(wick.compile(function() Monitor():run(wick.ones, 1) end), "a trace has no values")
    assert(fast:stats().kernels == 0)
    fast(x)
    assert(fast:stats().kernels == 1)
  end)

  it("sees a run that was to go to the background", function()
    local program, monitor = wick.static.trace(wick.exp, { wick.ones(2) }), Monitor()
    local x = wick.zeros(2)
    expect.equal(monitor:run(program.start, program, x):wait(), wick.ones(2))
    assert(names(monitor) == "exp_1")
  end)

  it("prints its records", function()
    local code = "local m = wick.profiler.Monitor() m:run(wick.arange, 1, 4) m:print()"
    assert(
      shell.output(shell.wick .. " -e " .. shell.quote(code))
        == "name      type       mean     std  min  max  nans  infinities  line\n"
          .. "arange_1  int64 [3]     2  0.8165    1    3     0           0  (command line):1\n"
    )
  end)
end)
