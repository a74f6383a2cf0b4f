local expect = require "tests.support.expect"
local profiles = require "tests.support.profiles"
local shell = require "tests.support.shell"
local wick = require "wick"

local nn, profiler, here = wick.nn, wick.profiler, profiles.here

after_each(function() pcall(profiler.stop) end)

local function is_near(a, b) return math.abs(a - b) < 1e-9 end

describe("the profiler", function()
  local folder = shell.scratch_folder()

  it("counts the calls that the user made, and their gradients #profiler", function()
    local x = wick.randn(4, 4, { requires_grad = true })
    local rows = profiles.of(function()
      for _ = 1, 3 do
        nn.tanhshrink(x:matmul(x)):sum():backward()
      end
    end)
    assert(rows.matmul.calls == 3 and rows.tanhshrink.calls == 3 and rows.backward.calls == 3)
    assert(not rows.tanh and not rows.sub, "the parts of an expansion are no calls")
    assert(rows["matmul backward"].calls == 3 and rows["tanhshrink backward"].calls == 6)
    local row = rows.matmul
    assert(0 < row.min and row.min <= row.mean and row.mean <= row.max and row.self == row.total)
    assert(is_near(row.mean * 3, row.total))
    assert(rows.backward.self <= rows.backward.total - rows["matmul backward"].total)
  end)

  it("measures no more time than has passed", function()
    local x = wick.randn(200, 200)
    local function twice(y) return y:matmul(x) end
    local loop = wick.compile(function()
      return wick.cond(
        x:sum():isfinite(),
        function() return twice(x) end,
        function() return x + 0 end
      )
    end)
    local began, sum = wick.clock(), 0
    local rows = profiles.of(function() twice(loop()) end)
    local passed = wick.clock() - began
    for _, row in pairs(rows) do
      sum = sum + row.self
    end
    assert(rows.matmul.calls == 2 and rows.cond.calls == 1 and sum > 0 and sum <= passed)
  end)

  it("times the kernels of a program, and its planning #profiler", function()
    local net = nn.Sequential { nn.Linear(8, 8), nn.ReLU() }
    local program, x = wick.compile(net, { passes = false }), wick.randn(2, 8)
    local rows = profiles.of(function()
      program(x)
      program(x):sum():backward()
    end)
    assert(rows["(program)"].calls == 2 and rows["(planning)"].calls == 1)
    assert(rows.relu.calls == 2 and rows["relu backward"].calls == 1)
    assert(profiles.rows({ group_by = "kernel" })["relu backward relu_backward"].calls == 1)
  end)

  it("counts a fused kernel for its convolution or product", function()
    local net =
      nn.Sequential { nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Linear(6, 6), nn.ReLU() }
    local fast, x = wick.compile(net:eval()), wick.randn(1, 8, 8, 8)
    wick.no_grad(fast, x)
    local rows = profiles.of(function() wick.no_grad(fast, x) end)
    assert(rows.conv2d and rows.linear and not rows.relu and not rows.batch_norm)
  end)

  it("calls a user's op by its name", function()
    local Twice = wick.autograd.Function:extend "Twice"
    function Twice.forward(_, x) return x * 2 end
    function Twice.backward(_, grad) return grad * 2 end
    local x = wick.ones(1, { requires_grad = true })
    assert(profiles.of(function() Twice.apply(x):backward() end)["Twice backward"].calls == 1)
  end)

  it("leaves out what runs before, after and during a pause #profiler", function()
    local x = wick.ones(2)
    local program = wick.compile(wick.cos)
    x:exp()
    profiler.start()
    x:sin()
    profiler.pause()
    assert(not profiler.is_recording())
    x:tan()
    program(x)
    profiler.resume()
    assert(profiler.is_recording())
    x:sin()
    program(x)
    profiler.stop()
    x:sin()
    local rows = profiles.rows()
    assert(rows.sin.calls == 2 and rows.cos.calls == 1 and not rows.exp and not rows.tan)
    assert(not profiles.of(function() x:exp() end).sin, "start begins afresh")
  end)

  it("groups by line and by shapes", function()
    local a, b = wick.ones(2, 3), wick.ones(3)
    local line = here(1)
    profiles.of(function() return a + b, a + b, a + a, a * 2 end, { record_shapes = true })
    assert(profiles.rows({ group_by = "line" })[line].calls == 4)
    local rows = profiles.rows { group_by = "shapes" }
    assert(rows["add [2, 3] [3]"].calls == 2 and rows["add [2, 3] [2, 3]"].calls == 1)
    assert(rows["mul [2, 3]"].calls == 1)
  end)

  it("prints a table in the order asked for #profiler", function()
    folder:write(
      "p.lua",
      [[
      local x, profiler = wick.ones(2), wick.profiler
      profiler.start()
      profiler.range("a\27[2Jb", function() return x:sin():sin():sin():abs():exp():exp() end)
      profiler.summary{sort_by = "calls", row_limit = 2}
      profiler.summary{sort_by = "name"}]]
    )
    local out = shell.expect(folder:run "wick p.lua", { status = 0 }).out
    local time = " +[%d.]+ %a+"
    assert(
      out:find(
        "^op +calls +self +share +total +mean +min +max\nsin +3"
          .. time
          .. " +[%d.]+%%"
          .. time:rep(4)
          .. "\nexp +2.-\n... and 1 more\n"
      ),
      out
    )
    assert(out:find "\nabs .-\nexp .-\nsin " and out:find "\na\\x1b%[2Jb +user +1 ", out)
    profiles.of(function() return wick.ones(300, 300):exp():sum():exp() end)
    for _, order in ipairs { "self", "total", "mean", "min", "max" } do
      local rows = profiler.summary { sort_by = order, print = false }
      assert(#rows == 3 and rows[1][order] >= rows[2][order] and rows[2][order] >= rows[3][order])
    end
  end)

  it("changes no result, draw or count of memory", function()
    local function train()
      wick.manual_seed(1)
      local net = nn.Sequential { nn.Linear(4, 4), nn.Dropout() }
      local before = wick.memory_stats().allocations
      wick.compile(net)(wick.randn(3, 4)):sum():backward()
      return { net[1].weight.grad, wick.rand(1), wick.memory_stats().allocations - before }
    end
    local plain = train()
    profiles.of(function() expect.equal(train(), plain) end, { profile_memory = true })
  end)

  it("goes on after errors, and can be stopped from inside an op", function()
    local x = wick.ones(2, { requires_grad = true })
    profiler.start()
    expect.error(function() x:matmul(wick.ones(3)) end, "matmul: cannot")
    x:register_hook(function(grad)
      profiler.pause()
      return grad * 2
    end)
    x:exp():sum():backward()
    profiler.resume()
    x:sin()
    local rows = profiles.rows()
    assert(
      rows.sin.calls == 1 and rows["exp backward"].calls == 1 and not rows.matmul and not rows.mul
    )
  end)

  it("survives each allocation failing", function()
    local x = wick.ones(2, { requires_grad = true })
    profiler.start { max_events = 0 } -- which would grow as a leak does
    assert(
      expect.survives_failures(function() wick.grad(wick.compile(wick.exp)(x):sum(), x) end) > 10
    )
  end)

  it("refuses wrong calls", function()
    expect.error(profiler.stop, "stop: the profiler is off; call profiler.start first")
    expect.error(profiler.pause, "pause: the profiler is off")
    expect.error(
      function() profiler.start { record_shape = true } end,
      'did you mean "record_shapes"'
    )
    expect.error(function() profiler.start { max_events = -1 } end, "max_events must be a whole")
    profiler.start()
    expect.error(profiler.start, "start: the profiler is recording; call profiler.stop first")
    expect.error(
      function() profiler.summary { sort_by = "time" } end,
      "one of self, total",
      '"time"'
    )
    expect.error(function() profiler.range(1) end, "range: name must be a string")
    expect.error(function() profiler.mark "a\0b" end, "without a zero byte")
    expect.error(function() profiler.range("a", 1) end, "fn must be a function")
    expect.error(function() profiler.range("a").stop() end, "range:stop(...)")
    expect.error(
      function() profiler.export_chrome_trace(folder.path .. "/no/t.json") end,
      "folder does not exist"
    )
    local run = folder:run "wick -e 'wick.profiler.summary()'"
    assert(run.err:find "nothing is recorded; call profiler.start first", run.err)
  end)
end)

describe("a trace", function()
  local folder = shell.scratch_folder()

  local function exported()
    profiler.export_chrome_trace(folder.path .. "/trace.json")
    return profiles.trace(folder.path .. "/trace.json")
  end

  local function holds(outer, inner)
    return outer.ts <= inner.ts + 0.002
      and inner.ts + (inner.dur or 0) <= outer.ts + outer.dur + 0.002
  end

  it("has each op with its line, shapes and duration #profiler_trace", function()
    local x = wick.ones(2, 3)
    local line = here(1)
    local rows = profiles.of(function() x:exp():exp() end, { record_shapes = true })
    local events = exported() "exp"
    assert(#events == 2 and events[1].ph == "X" and events[1].ts + events[1].dur <= events[2].ts)
    assert(events[1].args.place == line and events[1].args.shapes == "[2, 3]")
    assert(is_near((events[1].dur + events[2].dur) * 1e-6, rows.exp.total))
  end)

  it("is whole JSON at every moment of a continuous export #profiler_trace", function()
    local x, path = wick.ones(2), folder.path .. "/live.json"
    local program = wick.compile(wick.cos)
    profiler.start { max_events = 8 }
    x:exp()
    profiler.export_chrome_trace(path, { continuous = true, period = 0 })
    assert(#profiles.trace(path) "exp" == 1)
    for _ = 1, 300 do
      x:sin()
    end
    program(x)
    profiler.mark "now"
    local named = profiles.trace(path)
    assert(#named "sin" == 300 and #named "cos" == 1 and #named "now" == 1)
    assert(#profiles.warnings(profiler.stop) == 0 and profiles.rows().sin.calls == 300)
    expect.error(exported, "have gone to a continuous trace")
  end)

  it("gets its last events when the profiler stops", function()
    local path = folder.path .. "/live.json"
    profiles.of(function()
      profiler.export_chrome_trace(path, { continuous = true, period = 1000 })
      wick.ones(2)
      assert(#profiles.trace(path) "ones" == 0)
    end)
    assert(#profiles.trace(path) "ones" == 1)
  end)

  it("loses no event to an error in the middle of a write", function()
    expect.interpreted()
    local path = folder.path .. "/live.json"
    profiles.of(function()
      profiler.export_chrome_trace(path, { continuous = true, period = 1000 })
      for _ = 1, 600 do
        wick.ones(1)
      end
      debug.sethook(function() error "interrupted!" end, "", 10000)
      local ok = pcall(profiler.stop)
      debug.sethook()
      assert(not ok)
    end)
    local named = profiles.trace(path)
    assert(#named "ones" == 600 and #named "thread_name" == 1)
  end)

  it("stays whole when the file can grow no more", function()
    folder:write(
      "p.lua",
      [[
      wick.profiler.start()
      wick.profiler.export_chrome_trace("t.json", {continuous = true, period = 0})
      print(pcall(function() for _ = 1, 1000 do wick.ones(1) end end))
      wick.ones(1)
      wick.profiler.stop()]]
    )
    local out = shell.expect(folder:run "trap '' XFSZ; ulimit -f 4; wick p.lua", { status = 0 }).out
    assert(out:find "^false.*cannot write t.json: File too large", out)
    assert(#profiles.trace(folder.path .. "/t.json") "ones" > 5)
  end)

  it("warns when it lacks events, which the summary still has", function()
    local rows = profiles.of(function()
      for _ = 1, 600 do
        wick.ones(1)
      end
    end, { max_events = 513 })
    local warnings = profiles.warnings(function() assert(#exported() "ones" == 513) end)
    assert(rows.ones.calls == 600 and warnings[1].message:find "lacks 87 events")
  end)

  it("has ranges, tasks and frames in their domains #profiler_ranges", function()
    local game = profiler.Domain "game"
    local _, ranges = profiles.of(function()
      local loading = game:task "loading"
      local saving
      for turn = 1, 2 do
        game:frame("turn", function()
          assert(game:range("think", function(n) return wick.ones(n):sum():item() end, 3) == 3)
          if turn == 1 then saving = game:task "saving" end
          if turn == 2 then loading:stop() end
        end)
      end
      saving:stop()
      saving:stop()
      saving:start():stop()
      expect.error(function() profiler.range("failing", error, "inner") end, "inner")
    end)
    assert(ranges.turn.calls == 2 and ranges.turn.domain == "game" and ranges.saving.calls == 2)
    assert(ranges.failing.domain == "user" and ranges.turn.total >= ranges.think.total)
    local named = exported()
    local turn, think, loading, saving =
      named "turn", named "think", named "loading", named "saving"
    assert(think[1].cat == "game" and holds(turn[1], think[1]) and holds(think[2], named("sum")[2]))
    assert(turn[1].tid ~= think[1].tid and think[1].tid == named("sum")[1].tid)
    assert(loading[1].ph == "b" and loading[2].ph == "e" and loading[1].id == loading[2].id)
    assert(
      loading[1].ts < saving[1].ts and saving[1].ts < loading[2].ts and loading[2].ts < saving[2].ts
    )
    assert(math.abs((loading[2].ts - loading[1].ts) * 1e-6 - ranges.loading.total) < 1e-8)
  end)

  it(
    "has the ranges and marks of a program on each run #profiler_ranges #profiler_counters",
    function()
      local function fn(x)
        local y = profiler.range("inner", wick.matmul, x, x)
        profiler.mark "between"
        return y:cumsum(1)
      end
      local x, path = wick.ones(3, 3), folder.path .. "/p.wick"
      wick.static.trace(fn, { x }):save(path)
      for _, program in ipairs { wick.compile(fn), wick.load(path) } do
        local _, ranges = profiles.of(function()
          for _ = 1, 2 do
            expect.equal(program(x)[3]:totable(), { 9, 9, 9 })
          end
        end)
        local named = exported()
        assert(ranges.inner.calls == 2 and holds(named("inner")[2], named("matmul")[2]))
        local mark = named("between")[2]
        assert(
          mark.ph == "i" and named("matmul")[2].ts < mark.ts and mark.ts < named("cumsum")[2].ts
        )
      end
      wick.onnx.save(folder.path .. "/p.onnx", wick.load(path))
      expect.equal(wick.load(folder.path .. "/p.onnx")(x), fn(x))
    end
  )

  it("has counters, marks and the memory in use #profiler_counters", function()
    local queue = profiler.Counter("queue", { domain = profiler.Domain "loader" })
    local held
    profiles.of(function()
      queue:set(5)
      queue:add()
      queue:add(wick.tensor(-2.5))
      profiler.Domain("loader"):mark "empty"
      held = wick.zeros(250000)
    end, { profile_memory = true })
    local named, values = exported(), {}
    for i, event in ipairs(named "queue") do
      assert(event.ph == "C" and event.cat == "loader")
      values[i] = event.args.queue
    end
    expect.equal(values, { 5, 6, 3.5 })
    assert(named("empty")[1].ph == "i" and named("empty")[1].cat == "loader")
    local levels = named "tensor bytes"
    assert(levels[#levels].args["tensor bytes"] >= 4 * held:numel())
  end)

  it("keeps any name as text", function()
    local name = '"}\\\n%s é'
    profiles.of(function()
      local domain = profiler.Domain(name .. "\255")
      domain:frame(name, function() profiler.Counter(name):add() end)
    end)
    local events = exported()(name)
    assert(#events == 2 and events[1].args[name] == 1 and events[2].cat == name .. "\239\191\189")
  end)
end)

describe("counters", function()
  it("are one for each name, and can be read with the profiler off #runtime_stats", function()
    local features = profiler.Counter "features in memory"
    assert(profiler.stats()["features in memory"] == 0)
    assert(features:add(40) == 40 and profiler.Counter("features in memory"):add(2) == 42)
    assert(features:get() == 42 and tostring(profiler.stats()["features in memory"]) == "42")
  end)

  it("are shared by the Lua states of a process #runtime_stats", function()
    local run = shell.run(shell.quote(shell.build .. "/tests/states_test"))
    shell.expect(run, { status = 0 })
  end)

  it("refuse what they cannot hold", function()
    local counter = profiler.Counter "refusing"
    expect.error(function() counter:add(0 / 0) end, "add: the amount must be a finite number")
    expect.error(function() counter:set() end, "got nil")
    expect.error(function() profiler.Counter(("x"):rep(128)) end, "at most 127 bytes")
    expect.error(wick.compile(function() counter:add() end), "a program cannot change a counter")
    local run =
      shell.run(shell.wick .. " -e 'for i = 1, 1025 do wick.profiler.Counter(\"c\" .. i) end'")
    assert(run.status == 1 and run.err:find "at most 1024 counters", run.err)
  end)
end)
