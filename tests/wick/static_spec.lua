local core = require "wick.core"
local expect = require "tests.support.expect"
local shell = require "tests.support.shell"
local wick = require "wick"

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, raises, close = expect.equal, expect.error, wick.testing.assert_close
local nn, spec, trace = wick.nn, wick.spec, wick.static.trace

local function leaf(data) return wick.tensor(data, { requires_grad = true }) end

describe("compile", function()
  it("traces once for each shape, dtype, plain value and grad mode", function()
    local fast = wick.compile(function(x, k) return x * k end)
    local ones, whole = wick.ones(2), wick.ones(2, { dtype = "int64" })
    for _ = 1, 2 do
      equal(fast(ones, 2), { 2, 2 })
      equal(fast(wick.ones(1), 2), { 2 })
      equal(fast(ones, 3), { 3, 3 })
      assert(fast(whole, 2).dtype == "int64" and fast(whole, 2.5).dtype == "float32")
      equal(wick.no_grad(fast, ones, 2), { 2, 2 })
      assert(fast:stats().traces == 6)
    end
  end)

  it("tells a last nil from no argument", function()
    local fast = wick.compile(function(x, ...) return x + select("#", ...) end)
    for _ = 1, 2 do
      equal(
        { fast(1, nil), fast(1), fast(1, nil, nil), (fast(wick.ones(1), nil)) },
        { 2, 1, 3, { 2 } }
      )
    end
    assert(fast:stats().traces == 4)
  end)

  it("plans again, without tracing, for other strides", function()
    local fast, x = wick.compile(wick.neg), wick.tensor { { 1, 2 }, { 3, 4 } }
    equal({ fast(x), fast(x:t()) }, { { { -1, -2 }, { -3, -4 } }, { { -1, -3 }, { -2, -4 } } })
    assert(fast:stats().traces == 1 and fast:stats().plans == 2)
  end)

  it("takes and gives nested tables, plain values and nil", function()
    local fast = wick.compile(
      function(batch, _, scale)
        return { sum = batch.a + batch[1][1], label = batch.label }, nil, batch.a * scale
      end
    )
    local first, second, third = fast({ a = wick.ones(1), label = "x", { wick.ones(1) } }, nil, 5)
    assert(first.label == "x" and second == nil)
    equal({ first.sum, third }, { { 2 }, { 5 } })
    local cycle = {}
    cycle[1] = cycle
    raises(function() return fast(cycle) end, "holds itself")
  end)

  it("reads captured tensors on every call, and makes constants afresh", function()
    local shift = wick.zeros(2)
    local fast = wick.compile(function(x) return wick.tensor({ 1, 2 }):add_(x + shift) end)
    equal(fast(wick.ones(2)), { 2, 3 })
    shift:fill_(10)
    equal(fast(wick.ones(2)), { 12, 13 })
  end)

  it("traces again when a module's mode or field changes", function()
    local net = nn.Sequential { nn.Dropout(1), nn.Identity() }
    local fast, x = wick.compile(net), wick.tensor { -1, 2 }
    equal(fast(x), { 0, 0 })
    net:eval()
    equal(fast(x), { -1, 2 })
    net[2] = nn.ReLU()
    equal(fast(x), { 0, 2 })
    nn.Linear(1, 1):eval()
    fast(x)
    assert(fast:stats().traces == 3)
  end)

  it("gives a module's methods and fields", function()
    local net = nn.Sequential { nn.Dropout(1), nn.Linear(1, 1) }
    local fast = wick.compile(net)
    assert(
      fast:eval() == fast and not net.training and fast[2] == net[2] and #fast:parameters() == 2
    )
    equal(fast:forward(wick.ones(1)), net(wick.ones(1)))
    assert(fast:stats().traces == 1)
    raises(function() fast.training = true end, "on the module itself")
    raises(function() fast.stats() end, "with a colon")
  end)

  it("warns once, naming what keeps changing", function()
    local code = "local f = wick.compile(wick.add) for i = 1, 12 do f(wick.ones(1), i) end"
    local text = shell.run(shell.wick .. " -e " .. shell.quote(code)).err
    assert(select(2, text:gsub("ninth time: argument 2 keeps changing", "")) == 1, text)
  end)

  it("inlines compiled functions and programs", function()
    local inner, program = wick.compile(wick.square), trace(wick.neg, { spec("x", { "n" }) })
    local outer = wick.compile(function(x) return program(inner(x)) end)
    equal(outer(wick.tensor { 3 }), { -9 })
    assert(outer:stats().kernels == 1 and inner:stats().traces == 0)
  end)

  it("takes a 0-d tensor as a number or a bound", function()
    local fast = wick.compile(function(x, last) return x[{ { 1, last } }] * last end)
    equal(fast(wick.tensor { 1, 2, 3 }, wick.tensor(2)), { 2, 4 })
    equal(fast(wick.tensor { 1, 2, 3 }, wick.tensor(1)), { 1 })
    assert(fast:stats().traces == 1)
  end)

  it("starts from the same table operand in each run", function()
    local fast = wick.compile(function(x) return wick.reshape({ 1, 2 }, 2):add_(x) end)
    local bump = trace(function(x) return x:add_(1) end, { spec("x", { 2 }) })
    local outer = wick.compile(function() return bump { 1, 2 } end)
    for _ = 1, 2 do
      equal(fast(wick.ones(1)), { 2, 3 })
      equal(outer(), { 2, 3 })
    end
  end)

  it("refuses a gradient that would miss a path from one result to another", function()
    local fast = wick.compile(function(x)
      local h = x * 2
      return h, h * h, x * 3
    end)
    local h, square, other = fast(leaf { 3 })
    raises(function() wick.grad(square + h, h) end, "no gradient for another")
    equal(wick.grad(h * 5, h), { 5 })
    equal(wick.grad(square * other, square), { 9 })
  end)

  it("refuses to read or keep a traced value", function()
    local kept, outside = nil, wick.ones(1)
    raises(function()
      wick.compile(function(x) return x:item() end)(outside)
    end, "while tracing")
    raises(function()
      wick.compile(function() return outside:item() end)()
    end, "while tracing")
    raises(function()
      wick.compile(function() return outside:stride() end)()
    end, "while tracing")
    wick.compile(function(x) kept = x + 1 end)(outside)
    raises(function() return kept * 2 end, "outside its trace")
    raises(function()
      wick.compile(function(x) return x + kept end)(outside)
    end, "another trace")
    assert(not core.is_tracing() and tostring(kept):find "traced")
  end)

  it("checks its options", function()
    raises(function() wick.compile(print, { pases = false }) end, '"passes"')
    raises(function() wick.compile(print, { passes = { "magic" } }) end, "magic", "dead_code")
    local impossible = { reuse_memory = false, reuse_outputs = true }
    raises(function() wick.compile(print, impossible) end, "reuse_outputs needs reuse_memory")
  end)
end)

describe("gradients in programs", function()
  it("accumulate until the function clears them", function()
    local w = leaf { 1, 2 }
    local add = wick.compile(function(x) (w * x):sum():backward() end)
    for _ = 1, 3 do
      add(wick.tensor { 1, 10 })
    end
    equal(w.grad, { 3, 30 })
  end)

  it("reach a step that was compiled on its own", function()
    local w = leaf { 1, 2 }
    local opt = wick.optim.SGD({ w }, { lr = 0.5 })
    local step = wick.compile(function() opt:step() end)
    step()
    w:sum():backward()
    step()
    equal(w, { 0.5, 1.5 })
  end)

  it("are summed over a broadcast that the traced size hid", function()
    local w = leaf { { 1, 2 } }
    local program = trace(
      function(x) return wick.grad((x * w):sum(), w) end,
      { spec("x", { "n", 2 }) }
    )
    equal({ program(wick.ones(1, 2)), program(wick.ones(3, 2)) }, { { { 1, 1 } }, { { 3, 3 } } })
  end)

  it("come only from the results that are used", function()
    local used, unused = leaf { 0 }, leaf { 1 }
    local fast = wick.compile(function() return used * 3, used:sqrt() * unused end)
    fast():sum():backward()
    equal(used.grad, { 3 })
    assert(unused.grad == nil and fast:stats().kernels > 0)
  end)

  it("keep each call's saved values apart, and notice a change to one", function()
    local w = leaf { 2 }
    local fast = wick.compile(function(x) return (w * x):square():sum() end)
    local a, b = fast(wick.tensor { 1 }), fast(wick.tensor { 3 })
    equal({ wick.grad(a, w), wick.grad(b, w) }, { { 4 }, { 36 } })
    raises(function() a:backward() end, "retain_graph")
    local x = wick.tensor { 1 }
    local c = fast(x)
    x:zero_()
    raises(function() c:backward() end, "changed in place")
  end)

  it("outlive their function, and keep nothing alive in a circle", function()
    local w = leaf { 2 }
    local function state_after_a_call()
      local state = wick.ones(1)
      local first = wick.compile(function() return state:clone() * w, w:exp() end)()
      return state:add_(first)
    end
    state_after_a_call()
    local before = settled_bytes()
    do
      local state = state_after_a_call()
      settled_bytes()
      equal(wick.grad(state, w), { 1 })
    end
    state_after_a_call()
    assert(settled_bytes() == before)
  end)

  it("cross a size that depends on values", function()
    local fast = wick.compile(function(x)
      local h = x * 2
      local y = h * h
      return wick.grad(y[x:gt(1)]:sum() + h:sum(), h)
    end)
    equal(fast(leaf { 1, 2 }), { 1, 9 })
  end)

  it("say so when they would have to leave the function", function()
    local loss = leaf({ 1 }):sum()
    raises(function() wick.compile(wick.backward)(loss) end, "computed outside")
  end)
end)

describe("trace", function()
  local function program_of(options)
    local function body(x, y) return (x + y):reshape(x:size(1), 1, -1), x:size(1) * 2 end
    return trace(body, { spec("x", { "n", 2 }), spec("y", { "n", 2 }) }, options)
  end

  it("takes any size of a free dimension, by position or by name", function()
    local program = program_of()
    equal({ program({ { 1, 2 } }, { { 3, 4 } }) }, { { { { 4, 6 } } }, 2 })
    local sum, twice = program { y = wick.ones(3, 2), x = wick.zeros(3, 2) }
    equal({ sum.shape, twice }, { { 3, 1, 2 }, 6 })
    assert(table.concat(program.outputs[1].shape, " ") == "n 1 2")
    assert(program.nodes[1].op == "add" and tostring(program):find("add(x, y)", 1, true))
  end)

  it("names the input that is wrong", function()
    local program, ones = program_of(), wick.ones(1, 2)
    raises(function() program(ones) end, 'input "y" is missing')
    raises(function() program(ones, ones, ones) end, "takes 2 inputs")
    raises(function() program { x = ones, z = ones } end, '"z"')
    raises(function() program(ones, ones:double()) end, '"y" must be float32 [n, 2]', "float64")
    raises(function() program(ones, wick.ones(3, 2)) end, 'n is 1 in input "x" but 3 in input "y"')
  end)

  it("refuses a function that branches on a free size", function()
    local function body(x) return x:size(1) == 4 and x + 1 or x end
    raises(function() trace(body, { spec("x", { "n" }) }) end, "are 4", "static_spec.lua:")
  end)

  it("blames the line that made a node, and works after a failure", function()
    local program = trace(function(x, i) return x:reshape(2, -1)[i] end, {
      spec("x", { "n" }),
      spec("i", { 1 }, "int64"),
    })
    raises(function() program({ 1, 2, 3 }, { 1 }) end, "reshape (", "static_spec.lua:", "[3]")
    raises(function() program({ 1, 2 }, { 3 }) end, "index (", "out of range")
    equal(program({ 1, 2 }, { 2 }), { { 2 } })
  end)

  it("knows whether it writes", function()
    local norm, inputs = nn.BatchNorm1d(2), { spec("x", { "n", 2 }) }
    local function normalize(x)
      return nn.batch_norm(x, norm.running_mean, norm.running_var, { training = true })
    end
    assert(trace(normalize, inputs):has_inplace() and not trace(norm:eval(), inputs):has_inplace())
  end)

  it("keeps a bounded number of plans", function()
    local program, sizes = program_of(), {}
    for rows = 1, 400 do
      program(wick.ones(rows % 200 + 1, 2), wick.ones(rows % 200 + 1, 2))
      sizes[rows] = rows % 200 == 0 and settled_bytes()
    end
    assert(program:stats().plans == 400 and sizes[400] == sizes[200])
  end)
end)

describe("a plan", function()
  local function chain(x)
    x:exp() -- unused
    for _ = 1, 20 do
      x = x:softmax(1):tanh()
    end
    return x
  end

  it("drops dead code and shares the memory of dead values", function()
    local x, stats = wick.ones(1024), {}
    for i, options in ipairs { {}, { passes = false, reuse_memory = false } } do
      local fast = wick.compile(chain, options)
      close(fast(x), wick.full({ 1024 }, 1 / 1024))
      stats[i] = fast:stats()
    end
    assert(stats[1].nodes == 41 and stats[1].kernels == 40 and stats[2].kernels == 41)
    assert(stats[1].arena_bytes == 2 * 4096 and stats[2].arena_bytes == 40 * 4096)
  end)

  it("allocates only its results once warm", function()
    for allowed, options in pairs { [10] = {}, [0] = { reuse_outputs = true } } do
      local fast, x = wick.compile(chain, options), wick.ones(8)
      fast(x)
      local before = wick.memory_stats().allocations
      for _ = 1, 10 do
        fast(x)
      end
      assert(wick.memory_stats().allocations - before == allowed)
    end
  end)

  it("can be fed its own reused result", function()
    local fast = wick.compile(function(x) return x:flip(1) end, { reuse_outputs = true })
    equal(fast(fast(fast(wick.tensor { 1, 2, 3 }))), { 3, 2, 1 })
  end)

  it("collects garbage before it gives up for lack of memory", function()
    local fast, x = wick.compile(wick.neg), wick.ones(65536)
    fast(x)
    settled_bytes()
    collectgarbage "stop"
    fast(x)
    wick.set_memory_limit(wick.memory_stats().live_bytes + 1024)
    local ok, result = pcall(fast, x)
    wick.set_memory_limit(nil)
    collectgarbage "restart"
    assert(ok and result:get(1) == -1, result)
  end)

  it("gives up its arena when asked", function()
    local fast, x = wick.compile(chain, { release_arena = true }), wick.ones(65536)
    settled_bytes()
    local before = wick.memory_stats().live_bytes
    fast(x):free()
    assert(wick.memory_stats().live_bytes - before < 1024)
  end)

  it("survives the failure of each allocation in a training step", function()
    local function train()
      local net = nn.Linear(2, 2)
      local opt = wick.optim.Adam(net:parameters())
      wick.compile(function(x)
        opt:zero_grad()
        net(x)[x:gt(0)]:sum():backward()
        opt:step()
      end)(wick.ones(1, 2))
    end
    assert(expect.survives_failures(train) > 100)
  end)
end)

describe("the environment", function()
  it("is checked for misspelt settings", function()
    for _, setting in ipairs { "WICK_ISA=avx", "WICK_GEMM=blas", "WICK_THREADS=two" } do
      local run = shell.run(setting .. " " .. shell.wick .. " -e ''")
      assert(run.status == 1 and run.err:find((setting:gsub("=", ' is "'))), run.err)
    end
  end)
end)
