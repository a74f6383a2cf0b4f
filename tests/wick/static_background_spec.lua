-- Runs are held here until something waits for them, so `ready` tells whether anything did.
local core = require "wick.core"
local expect = require "tests.support.expect"
local shell = require "tests.support.shell"
local wick = require "wick"

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, nn = expect.equal, wick.nn

local function trace(fn, shape, dtype)
  return wick.static.trace(fn, { wick.spec("x", shape or { 3 }, dtype) })
end

local function position(i) return wick.tensor({ i }, { dtype = "int64" }) end

local function picker()
  local values = wick.tensor { 10, 20 }
  return trace(function(i) return values:index_select(1, i) end, { 1 }, "int64")
end

local function trainer()
  wick.manual_seed(3)
  local net = nn.Sequential { nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.3), nn.Linear(4, 1) }
  local opt = wick.optim.Adam(net:parameters(), { lr = 0.1 })
  local step = trace(function(x)
    opt:zero_grad()
    local loss = net(x):square():mean()
    loss:backward()
    opt:step()
    return loss
  end, { "batch", 3 })
  return step, net, opt
end

describe("a started run", function()
  before_each(function() core.hold_runs(true) end)
  after_each(function()
    core.hold_runs(false)
    wick.synchronize()
  end)

  it("is polled with ready and collected with wait #async_engine", function()
    local program = trace(function(x) return { twice = x * 2 }, "text", nil, x:size(1) end, { "n" })
    local run = program:start { x = { 1, 2, 3 } }
    assert(run:ready() == false and run:ready() == false)
    local first, text, hole, size = run:wait()
    equal(first.twice, wick.tensor { 2, 4, 6 })
    assert(text == "text" and hole == nil and size == 3 and run:ready() == true)
    assert(rawequal(run:wait(), first) and select("#", run:wait()) == 4)

    core.hold_runs(false)
    run = program:start { 5 }
    repeat
    until run:ready()
    equal(run:wait().twice, wick.tensor { 10 })
  end)

  it("keeps the order of in-place updates #async_engine", function()
    local total = wick.zeros(3)
    local update = trace(function(x) return total:mul_(2):add_(x):clone() end)
    local x, runs = wick.zeros(3), {}
    for i = 1, 4 do
      runs[i] = update:start(x:fill_(i))
    end
    assert(not runs[1]:ready())
    equal(runs[3]:wait(), wick.full({ 3 }, 11))
    assert(runs[1]:ready() and not runs[4]:ready())
    total:sub_(20)
    update:start(x)
    equal(total, wick.full({ 3 }, 16))
  end)

  it("reports its error with the op and the line, each time #async_engine", function()
    local program = picker()
    local bad, good = program:start(position(5)), program:start(position(2))
    equal(good:wait(), wick.tensor { 20 })
    assert(bad:ready())
    for _ = 1, 2 do
      expect.error(function() bad:wait() end, "wait: index_select (", "background_spec.lua:", "5")
    end
    wick.synchronize()

    program:start(position(7))
    local kept = program:start(position(8))
    program:start(position(9))
    collectgarbage()
    expect.error(wick.synchronize, "synchronize: 3 runs failed, the first in index_select", "7")
    wick.synchronize()
    expect.error(function() kept:wait() end, "8")
  end)

  it("refuses at once what a call would, and what cannot run in the background", function()
    local program, leaked = trace(function(x) return x + 1 end), nil
    expect.error(function() program:start(wick.ones(4)) end, 'start: input "x" must be float32 [3]')
    expect.error(function() program:start() end, '"x" is missing')
    expect.error(function() program.start(wick.ones(3)) end, "colon")
    expect.error(function()
      trace(function(x)
        leaked = x
        return program:start(x)
      end)
    end, "start: a trace cannot record")
    expect.error(function() program:start(leaked) end, "traced value")
    local reusing = wick.static.trace(wick.neg, { wick.spec("x", { 3 }) }, { reuse_outputs = true })
    expect.error(function() reusing:start(wick.ones(3)) end, "start: with reuse_outputs")
    assert(wick.compile(wick.neg).start == nil)
  end)

  describe("holds up Lua", function()
    local folder = shell.scratch_folder()
    local function saved(value)
      wick.save(folder.path .. "/saved.wick", value)
      return wick.load(folder.path .. "/saved.wick")
    end

    local READS = {
      op = function(t) return t + 1 end,
      list = function(t) return wick.cat { wick.ones(1), t } end,
      index = function(t) return t[{ { 2, 3 } }] end,
      get = function(t) return t:get(2) end,
      totable = function(t) return t:totable() end,
      tobytes = function(t) return t:tobytes() end,
      tostring = tostring,
      item = function(_, first) return first:item() end,
      number = function(_, first) return wick.full({ 1 }, first) end,
      element = function(_, first) return wick.tensor { first, 0 } end,
      position = function(_, first) return wick.arange(20):get(first) end,
      save = saved,
      program = function(t) return trace(wick.neg)(t) end,
      compiled = function(t)
        return wick.compile(function() return t * 2 end)()
      end,
      saved_program = function(t)
        local view = t:detach()
        return saved(trace(function(x) return x + t + view end)) { 1, 1, 1 }
      end,
    }
    local WRITES = {
      op = function(t) t:add_(1) end,
      out = function(t) wick.neg(wick.ones(3), { out = t }) end,
      view = function(_, first) first:zero_() end,
      index = function(t) t[2] = 7 end,
      set = function(t) t:set(2, 7) end,
      copy_table = function(t) t:copy_ { 7, 8, 9 } end,
      statistics = function(t) nn.batch_norm(wick.ones(2, 3), t, wick.ones(3), { training = true }) end,
      optimizer = function(t)
        local p = nn.Parameter(t:detach())
        p.grad = wick.ones(3)
        wick.optim.SGD({ p }, { lr = 1 }):step()
      end,
      program = function(t)
        trace(function(x) x:view(3, 1):t():contiguous():mul_(2) end)(t)
      end,
      branch = function(t)
        local function negate() t[2]:neg_() end
        trace(function(x)
          wick.cond(x:sum():lt(0), function() end, negate)
        end) { 1, 1, 1 }
      end,
      loop = function(t)
        trace(function(x)
          wick.while_loop(
            function(i) return i:lt(2) end,
            function(i, state) return i + 1, t, state:add_(1) end,
            { x:sum(), x:clone(), x:clone() }
          )
        end) { 0, 0, 0 }
      end,
    }

    --- Gives whether `action` waited, having checked that all comes out as after a call.
    local function waits(body, action)
      local function play(launch)
        local t = wick.tensor { 1, 2, 3 }
        local first = t[1]
        local run = launch(trace(function(x) return body(t, x) end), wick.ones(3))
        return run, t, action(t, first)
      end
      local result, expected, expected_value = play(function(p, x) return p(x) end)
      local run, t, value = play(function(p, x) return p:start(x) end)
      local waited = run:ready()
      equal({ run:wait(), t, value }, { result, expected, expected_value })
      return waited
    end

    local function writing(t, x) return t:view(1, 3):add_(x):sum() end
    local function reading(t, x) return nn.linear(x, t:view(1, 3)):relu_() end

    for name, action in pairs(READS) do
      it(
        "for a read by " .. name .. " only if it writes",
        function() assert(waits(writing, action) and not waits(reading, action)) end
      )
    end
    for name, action in pairs(WRITES) do
      it(
        "for a write by " .. name,
        function() assert(waits(writing, action) and waits(reading, action)) end
      )
    end

    it("for no other tensor, nor for sizes, draws or a training step of its own", function()
      assert(not waits(writing, function(t)
        local step, net = trainer()
        step(wick.randn(4, 3))
        net(wick.randn(4, 3)):sum():backward()
        return { t.shape, t.dtype, #t, t.requires_grad }
      end))
    end)
  end)

  it("outlasts its program, its handle, and tensors that are freed or given new memory", function()
    local w, total, x = wick.ones(3), wick.zeros(3), wick.full({ 3 }, 2)
    local run = trace(function(v) return v * w end):start(x)
    trace(function(v) total:add_(v) end):start(x)
    w:set_(wick.zeros(5))
    w:free()
    x:free()
    collectgarbage()
    assert(not run:ready())
    equal({ run:wait(), total }, { wick.full({ 3 }, 2), wick.full({ 3 }, 2) })
  end)

  it("copies an input that it only reads, and gives views of the input itself", function()
    local grid = wick.arange(12):to("float32"):view(3, 4)
    local column = grid[{ {}, 2 }]
    local run = trace(function(x) return x * 2, x[{ { 2, 3 } }] end):start(column)
    column:copy_ { 7, 8, 9 }
    assert(not run:ready())
    equal({ run:wait() }, { wick.tensor { 2, 10, 18 }, wick.tensor { 8, 9 } })

    local specs = { wick.spec("a", { 3 }), wick.spec("b", { 3 }) }
    local program = wick.static.trace(function(a, b) return a:add_(1) + b end, specs)
    equal(program:start(column, column):wait(), wick.tensor { 16, 18, 20 })
    equal(program:start(column, column:detach()):wait(), wick.tensor { 18, 20, 22 })
  end)

  it("gives results without history, in the grad mode of its start", function()
    local w = wick.ones(3, { requires_grad = true })
    assert(not trace(function(x) return x * w end):start(w * 2):wait().requires_grad)
    local program = wick.no_grad(trace, function(x) w:add_(x) end)
    local allowed, refused = wick.no_grad(program.start, program, { 1, 1, 1 }), program:start(w)
    allowed:wait()
    expect.error(function() wick.no_grad(refused.wait, refused) end, "cannot change a leaf")
    equal(w:totable(), { 2, 2, 2 })
  end)

  it("uses the thread count of its start", function()
    local threads, program = wick.get_num_threads(), trace(wick.neg)
    program(wick.ones(3))
    local run = program:start(wick.ones(3))
    wick.set_num_threads(threads + 1)
    run:wait()
    wick.set_num_threads(threads)
    assert(program:stats().plans == 1)
  end)

  it("trains as calls do, without waiting between steps", function()
    local batches = wick.randn(4, 5, 3):unbind(1)
    local step, net = trainer()
    local losses, runs = {}, {}
    for i, x in ipairs(batches) do
      losses[i] = step(x)
    end
    local started_step, started_net = trainer()
    for i, x in ipairs(batches) do
      runs[i] = started_step:start(x)
    end
    assert(not runs[1]:ready())
    equal(started_net:parameters()[1].grad, net:parameters()[1].grad)
    equal(started_net:state_dict(), net:state_dict())
    for i, run in ipairs(runs) do
      equal(run:wait(), losses[i])
    end
  end)

  it("sums gradients in order with eager code and with later runs", function()
    local w = wick.ones(3, { requires_grad = true })
    local function loss(x) return (w * x):sum() end
    local add = trace(function(x) loss(x):backward() end)
    local give = trace(function(x)
      w.grad = nil
      loss(x):backward()
      return w.grad
    end)
    local first, second = give:start { 1, 2, 3 }, add:start { 1, 1, 1 }
    local eager = loss(wick.tensor { 10, 10, 10 })
    assert(not first:ready())
    local grad = first:wait()
    assert(not second:ready())
    equal(grad:totable(), { 2, 3, 4 })
    give:start { 5, 5, 5 }
    eager:backward()
    equal(w.grad:totable(), { 15, 15, 15 })
    add:start { 1, 1, 1 }
    w.grad = nil
    wick.synchronize()
    assert(w.grad == nil)

    local has_grad = wick.compile(function() return w.grad ~= nil end)
    assert(not has_grad())
    add:start { 1, 1, 1 }
    assert(has_grad())
  end)

  it("is noticed by a backward pass whose saved value it changes", function()
    for _, multiply in ipairs { wick.mul, wick.compile(wick.mul) } do
      local w, scale = wick.ones(3, { requires_grad = true }), wick.ones(3)
      local loss = multiply(w, scale):sum()
      trace(function(x) scale:add_(x) end):start(wick.ones(3))
      expect.error(function() loss:backward() end, "changed in place")
    end
  end)

  it("happens at once if it follows or changes a history from outside", function()
    local w = wick.ones(3, { requires_grad = true })
    local h = w * 2
    assert(trace(function(x) x:mul_(3) end):start(h):ready())
    assert(trace(function(x) (x * w):sum():backward() end):start(h):ready())
    equal(w.grad:totable(), { 12, 12, 12 })
    local x = wick.ones(3)
    assert(trace(function(v) v:requires_grad_() end):start(x):ready() and x.requires_grad)
  end)

  it("happens at once if it has hooks to call or to add, and cannot start from one", function()
    local w, v = wick.ones(3, { requires_grad = true }), wick.ones(3, { requires_grad = true })
    local step = trace(function(x) (w * x):sum():backward() end)
    local hook = w:register_hook(function(grad) return grad * 10 end)
    assert(step:start({ 1, 2, 3 }):ready())
    hook:remove()
    assert(not step:start({ 1, 1, 1 }):ready())
    w:register_hook(function() step:start { 1, 1, 1 } end)
    equal(w.grad:totable(), { 11, 21, 31 })
    expect.error(function() w:sum():backward() end, "start: cannot be called in")

    local hooking = trace(function(x)
      local h = v * x
      h:register_hook(function(grad) return -grad end)
      h:sum():backward()
    end)
    hooking:start({ 1, 2, 3 }):wait()
    equal(v.grad:totable(), { -1, -2, -3 })
  end)

  it("fails clearly at an op that is written in Lua", function()
    local op = wick.custom_op("test.background", {
      forward = function(x) return x + 1 end,
      infer = function(x) return { shape = x.shape, dtype = x.dtype } end,
    })
    local run = trace(function(x) return op(x) end):start { 1, 2, 3 }
    expect.error(function() run:wait() end, '"test.background" is written in Lua')
  end)

  it("is noticed when the tape, whose saved value it changes, becomes a program", function()
    local w, scale = wick.ones(3, { requires_grad = true }), wick.ones(3)
    local loss = (w * scale):sum()
    local run = trace(function(x) scale:add_(x) end):start(wick.ones(3))
    expect.error(function() wick.autograd.to_program(loss) end)
    assert(run:ready())
  end)

  it("draws what a call would, however many draws it makes", function()
    local noisy = trace(function(x)
      return wick.while_loop(
        function(v) return v:sum():lt(9) end,
        function(v) return v + wick.rand_like(v) end,
        { nn.dropout(x, 0.5) }
      )
    end)
    local quiet = trace(wick.neg)
    local function play(launch)
      local x = wick.ones(3)
      wick.manual_seed(1)
      local seen = { launch(noisy, x), launch(quiet, x), launch(noisy, x), wick.rand(2) }
      seen[5], seen[6] = launch(noisy, x), noisy(x)
      seen[7] = launch(noisy, x)
      wick.manual_seed(2)
      seen[8] = wick.rand(2)
      assert(wick.is_tensor(seen[7]) or not seen[7]:ready())
      seen[9] = launch(noisy, x)
      wick.synchronize()
      seen[10] = wick.rand(2)
      for i, value in ipairs(seen) do
        seen[i] = wick.is_tensor(value) and value or value:wait()
      end
      return seen
    end
    equal(play(noisy.start), play(function(program, x) return program(x) end))
  end)

  it("fails at the memory limit, and shares an input that it has no room to copy", function()
    local x = wick.ones(100000)
    local sum, double = trace(wick.sum, x.shape), trace(function(v) return v * 2 end, x.shape)
    settled_bytes()
    wick.set_memory_limit(wick.memory_stats().live_bytes + 100000)
    local fits, too_large = sum:start(x), double:start(x)
    x:zero_()
    wick.set_memory_limit(nil)
    assert(fits:wait():item() == 100000)
    expect.error(function() too_large:wait() end, "out of memory", "limit")
  end)

  it("survives any failed allocation", function()
    expect.survives_failures(function()
      local w = wick.ones(3, { requires_grad = true })
      local program = trace(function(x)
        (nn.dropout(x, 0.5) * w):sum():backward()
        return x[1]
      end)
      local ok, problem = pcall(function()
        program:start { 1, 2, 3 }
        program:start({ 1, 2, 3 }):wait()
      end)
      wick.synchronize()
      assert(ok, problem)
    end)
  end)

  it("keeps memory flat while failures are dropped", function()
    local program, bad = picker(), position(5)
    local function fail(count)
      for _ = 1, count do
        program:start(bad)
      end
      program:start(position(1)):wait()
      return settled_bytes()
    end
    assert(fail(2) == fail(50))
    expect.error(wick.synchronize, "52 runs failed")
  end)
end)

describe("runs that really overlap with Lua", function()
  local function play(seed, starts)
    local step, net, opt = trainer()
    local x, total, seen = wick.randn(6, 3), wick.zeros(6, 1), {}
    local weight = net:parameters()[2]
    local programs = {
      step,
      trace(function(v) net(v):sum():backward() end, { 6, 3 }),
      wick.no_grad(trace, function(v) return total:add_(net(v):detach()) * 1 end, { 6, 3 }),
      trace(function(v) return nn.linear(v, weight):detach() end, { 6, 3 }),
    }
    local actions = {
      function() x:normal_() end,
      function() x:set(1, 1, #seen) end,
      function() return total:totable() end,
      function() return (weight * 2):detach() end,
      function() return weight.grad and weight.grad:clone() end,
      function() net(x):sum():backward() end,
      function() opt:step() end,
      function() opt:zero_grad() end,
      function() return programs[4](x) end,
      function() collectgarbage "step" end,
    }
    for i = 1, 150 do
      seed = seed * 16807 % 2147483647
      local choice = seed % (#actions + 3 * #programs) + 1
      local program = programs[choice % #programs + 1]
      if actions[choice] then
        seen[i] = { actions[choice]() }
      else
        seen[i] = starts and program:start(x) or { program(x) }
      end
    end
    for i, value in ipairs(seen) do
      if value.wait then seen[i] = { value:wait() } end
    end
    return { seen, net:state_dict(), wick.rand(1) }
  end

  for seed = 1, 4 do
    it(
      "give what calls give, in mix " .. seed,
      function() equal(play(seed, true), play(seed, false)) end
    )
  end
end)

describe("a run that never ends", function()
  local folder = shell.scratch_folder()

  local function run_script(rest)
    folder:write("a.lua", [[
      local total = wick.zeros(1)
      local endless = wick.static.trace(function(x)
        return wick.while_loop(function(v) return v:eq(v) end, function(v)
          return v + total:add_(0)
        end, { x })
      end, { wick.spec("x", { 1 }) })
      local run = endless:start { 1 }
      endless:start { 2 }
      assert(not run:ready())
    ]] .. rest)
    return folder:run "wick a.lua"
  end

  it("is interrupted when the state closes or the process exits", function()
    for _, ending in ipairs { "", "os.exit(0)", "os.exit(0, true)", "assert(os.execute 'true')" } do
      shell.expect(run_script(ending), { status = 0, err = "" })
    end
  end)

  it("lets Ctrl-C end any wait, with one error", function()
    for _, waiting in ipairs { "run:wait()", "wick.synchronize()", "total:item()", "total:neg()" } do
      local script = [[
        local ok, message = pcall(function()
          signaller = io.popen "sleep 0.05; kill -INT $PPID"
          %s
        end)
        print(ok, message:match "interrupted!", run:ready())
      ]]
      local expected = { status = 0, out = "false\tinterrupted!\tfalse\n" }
      shell.expect(run_script(script:format(waiting)), expected)
    end
  end)
end)

it("warns at the close of an error that nothing collected", function()
  local script = [[
    local pick = wick.static.trace(function(i) return wick.ones(2):index_select(1, i) end,
      { wick.spec("i", { 1 }, "int64") })
    pick:start { 5 }
    pick:start({ 1 }):wait()
  ]]
  local run = shell.expect(shell.run(shell.wick .. " -e " .. shell.quote(script)), { status = 0 })
  assert(run.err:find "^warning: start: nothing waited for this error: index_select", run.err)
end)
