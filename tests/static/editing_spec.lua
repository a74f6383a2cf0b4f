local expect = require "tests.support.expect"
local wick = require "wick"

local nn, static, assert_close = wick.nn, wick.static, wick.testing.assert_close

local function ops_of(program)
  local ops = {}
  for i, node in ipairs(program.nodes) do
    ops[i] = node.op
  end
  return table.concat(ops, " ")
end

local function run(program, feed, fetch)
  return static.Executor():run(program, { feed = feed, fetch = fetch })
end

local X = wick.spec("x", { "n" })

describe("editing", function()
  it("inserts and removes ops, and plugs programs together #program_editing", function()
    local program = static.Program()
    local x = program:input(X)
    local shifted = x - 2
    local doubled = shifted * 2
    program:output("y", doubled)
    local last, clipped = program.nodes[2], nil
    program:insert(last, function()
      clipped = shifted:relu()
      return { [shifted] = clipped }
    end)
    assert(ops_of(program) == "sub relu mul" and program.nodes[3] == last and last.position == 3)
    expect.equal(program { 1, 3 }, { 0, 2 })
    expect.equal(
      run(program, { x = { 1, 3 } }, { shifted, clipped, doubled + x }),
      { { -1, 1 }, { 0, 1 }, { 1, 5 } }
    )
    program:remove { -1 }
    program:remove(2, { [clipped] = shifted })
    expect.equal({ ops_of(program), program { 1, 3 } }, { "sub mul", { -2, 2 } })
    expect.error(function() run(program, { x = { 1 } }, { clipped }) end, "not in this program")

    local head = static.trace(function(a, x2) return a * x2 end, { wick.spec("a", { "n" }), X })
    local whole = head:compose { a = program }
    expect.equal({ #whole.inputs, whole { 1, 3 } }, { 1, { -2, 6 } })
    expect.equal(
      run(whole, { x = { 1, 3 } }, { "a/sub_1", shifted, "mul_1" }),
      { { -1, 1 }, { -1, 1 }, { -2, 6 } }
    )
    expect.equal(head:compose { a = program:value(shifted), x = program } { 4 }, { 8 })
    expect.equal(program:compose { x = program } { 4 }, { 4 })
    expect.equal(head({ 2 }, { 3 }), { 6 })
    expect.error(function() head:compose { b = program } end, 'unknown option "b"')
    expect.error(
      function() head:compose { a = static.trace(wick.sum, { X }) } end,
      'input "a" must be float32 [n]'
    )
  end)

  it("works on a traced program, and gives later nodes their new shapes", function()
    local program = static.trace(
      function(x) return x:exp():sum(-1, true) end,
      { wick.spec("x", { 4 }) }
    )
    local total = program:value("sum_1"):tensor()
    program:insert(1, function() return { x = program:value("x"):tensor():reshape(2, 2) } end)
    expect.equal(
      { total.shape, program.outputs[1].shape, program(wick.zeros(4)) },
      { { 2, 1 }, { 2, 1 }, { { 2 }, { 2 } } }
    )
  end)

  it("leaves the program as it was when a node no longer fits", function()
    local program = static.Program()
    local x = program:input("x", { 2 })
    local hidden = x:exp()
    local y = hidden:matmul(wick.ones(2))
    program:output("y", y)
    for message, edit in pairs {
      ["matmul ("] = function()
        program:insert(2, function() return { [hidden] = hidden:sum() } end)
      end,
      ["not computed before this place"] = function()
        program:insert(1, function() y:neg() end)
      end,
      ["exp_1, which is removed"] = function() program:remove(1) end,
      ['output "y" needs matmul_1'] = function() program:remove(2) end,
      ["there is no node 4"] = function() program:insert(4, print) end,
      ["positions start at 1"] = function() program:remove(0) end,
      ["the node must be"] = function() program:remove() end,
      ["a table of new values"] = function()
        program:insert(2, function() return hidden end)
      end,
      ["only ops can be added"] = function()
        program:insert(1, function() program:input("z", {}) end)
      end,
      ["inside its record"] = function() program:record(program.remove, program, 1) end,
    } do
      expect.error(edit, message)
      expect.equal(
        { ops_of(program), run(program, { x = { 0, 0 } }, { y })[1] },
        { "exp matmul", 2 }
      )
    end
  end)

  it("does not disturb a backward pass that is still due", function()
    local weight = wick.tensor({ 3 }, { requires_grad = true })
    local program = static.trace(function(x) return x * weight end, { X })
    local y = program { 2 }
    program:insert(2, function() return { output = program:value("output"):tensor():neg() } end)
    collectgarbage()
    y:backward()
    expect.equal({ weight.grad, program({ 2 }):detach() }, { { 2 }, { -6 } })
  end)
end)

describe("a copy", function()
  local function training_program()
    local net = nn.Sequential { nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5) }
    local optimizer, program = wick.optim.Adam(net:parameters()), static.Program()
    local x = program:input("x", { "n", 3 })
    local function dropped() return nn.dropout(x) end
    local y = net(wick.cond(x:any(), dropped, dropped))
    local loss = (y - program:input("target", { "n", 4 })):square():mean()
    static.append_backward(loss)
    program:record(optimizer.step, optimizer)
    return program, net, y, loss
  end

  it("is independent, or for testing only infers #program_clone", function()
    local program, net, y, loss = training_program()
    local copy, test, count = program:clone(), program:clone { for_test = true }, #program.nodes
    assert(tostring(copy) == tostring(program))
    copy:value(loss):tensor():exp()
    copy.nodes[1]:set { stream = "side" }
    assert(
      #copy.nodes == count + 1
        and #program.nodes == count
        and not program.nodes[1].attributes.stream
    )
    expect.error(function() run(copy, {}, { loss:neg() }) end, "neg_1 is not in this program")

    local feed = { x = wick.randn(5, 3), target = wick.randn(5, 4) }
    run(program, feed, { loss })
    local state = wick.io.dumps(net:state_dict())
    assert(ops_of(test) == "any cond clone linear batch_norm dropout sub square mean")
    local wanted = net:eval()(feed.x):detach()
    assert_close(run(test, feed, { y, loss }), { wanted, (wanted - feed.target):square():mean() })
    assert(wick.io.dumps(net:state_dict()) == state and net[2].num_batches_tracked:item() == 1)
  end)

  it("that is pruned has only what its targets need, as has a pruned run #program_prune", function()
    local program, net, y, loss = training_program()
    local scores = program:prune { fetch = { y } }
    assert(ops_of(scores) == "any cond clone linear batch_norm dropout" and #scores.inputs == 1)
    local tail = program:prune { feed = { y, "target" }, fetch = loss }
    expect.equal(
      { ops_of(tail), tail({ { 1, 2, 3, 4 } }, wick.ones(1, 4)) },
      { "sub square mean", 3.5 }
    )
    expect.error(
      function() program:prune { feed = { "x" }, fetch = { loss } } end,
      'needs input "target", which is not in feed'
    )
    assert(
      ops_of(program:prune { fetch = { program.nodes[#program.nodes] } }):find "backward.*adam"
    )

    local before, executor = net[1].weight:detach():clone(), static.Executor()
    local feed = { x = wick.randn(5, 3), target = wick.randn(5, 4) }
    executor:run(program, { feed = feed, fetch = { loss }, prune = true })
    assert(net[1].weight:equal(before))
    executor:run(program, { feed = feed, fetch = { loss } })
    assert(not net[1].weight:equal(before))
  end)

  it("that is pruned keeps the writes that reach its targets through views", function()
    local program = static.Program()
    local x = program:input("x", { 2, 2 })
    local a, unrelated = x + 0, x + 1
    a:t()[1]:fill_(7)
    unrelated:zero_()
    local total = a:sum()
    a:zero_()
    local pruned = program:prune { fetch = { total } }
    expect.equal({ ops_of(pruned), pruned(wick.ones(2, 2)) }, { "add t select fill_ sum", 16 })
  end)
end)

describe("analysis", function()
  it("tells which values may share memory, and whether any is written #alias_analysis", function()
    local program, weight = static.Program(), wick.ones(2, 3)
    local x, other = program:input("x", { 2, 3 }), program:input("other", { 2, 3 })
    local sum = x + x
    local flat, same, copy, cast = sum:t():reshape(-1), sum:to "float32", sum:clone(), sum:double()
    local row = weight[1]
    local _ = x * weight * row
    for _, pair in ipairs {
      { sum, flat },
      { sum, same },
      { flat, same },
      { x, other },
      { x, weight },
      { weight, row },
    } do
      assert(program:may_alias(pair[1], pair[2]) and program:may_alias(pair[2], pair[1]))
    end
    for _, pair in ipairs { { sum, x }, { sum, copy }, { sum, cast }, { copy, weight } } do
      assert(not program:may_alias(pair[1], pair[2]))
    end
    assert(not program:has_inplace())
    sum[2]:zero_()
    assert(program:has_inplace())
    local ones = wick.ones(2, 3)
    expect.equal(
      run(program, { x = ones, other = ones }, { same, copy }),
      { { { 2, 2, 2 }, { 0, 0, 0 } }, 2 * ones }
    )
  end)

  it("infers shapes from those of some inputs, and reports conflicts #shape_inference", function()
    local program, norm = static.Program(), nn.BatchNorm1d(6)
    local x, mask = program:input("x", { "n", "rows", 3 }), program:input("mask", { "n" })
    local flat = x:reshape(x:size(1), x:size(2) * 3)
    local line = debug.getinfo(1, "l").currentline + 1
    local hidden = flat:matmul(wick.ones(12, 6))
    program:output("y", norm(hidden) * mask:unsqueeze(2))
    expect.equal(program:value(flat).shape, { "n", "?" })
    local found = program:infer { x = { 5, 4, 3 } }
    expect.equal({ found.inputs[2], found.outputs[1] }, {
      { name = "mask", shape = { 5 }, dtype = "float32" },
      { name = "y", shape = { 5, 6 }, dtype = "float32" },
    })
    expect.equal(
      { found.values.reshape_1.shape, found.values.running_var.shape, #found.state },
      { { 5, 12 }, { 6 }, 6 }
    )
    expect.equal(program:infer({ rows = 4 }).values.reshape_1.shape, { "n", 12 })
    expect.error(
      function() program:infer { x = { 5, 2, 3 } } end,
      ("matmul (tests/static/editing_spec.lua:%d)"):format(line),
      "[5, 6] by [12, 6]"
    )
    expect.error(
      function() program:infer { x = { 5, 4, 3 }, mask = { 2 } } end,
      'n is 5 in input "x" but 2 in input "mask"'
    )
    expect.error(
      function() program:infer { x = { 5, 4 } } end,
      'input "x" must have shape [n, rows, 3]'
    )
    expect.error(function() program:infer { row = 4 } end, 'did you mean "rows"')
  end)

  it("infers dtypes through casts, several results and gradients #type_inference", function()
    local program = static.Program()
    local x, y = program:input("x", { 3, 2 }), program:input("y", { 2 })
    local values, positions = (x + y):max(1)
    program:output("values", values)
    program:output("positions", positions)
    program:output("narrow", values:half())
    program:output("slope", static.gradients(values:half(), y))
    local function dtypes(given)
      local found, list = program:infer(given), {}
      for _, ports in ipairs { found.inputs, found.outputs } do
        for _, port in ipairs(ports) do
          list[#list + 1] = port.dtype
        end
      end
      return table.concat(list, " ")
    end
    assert(dtypes { x = "float64" } == "float64 float32 float64 int64 float16 float32")
    assert(
      dtypes { x = "int32", y = wick.ones(2):half() }
        == "int32 float16 float16 int64 float16 float16"
    )
    expect.error(function() dtypes { y = "int64" } end, "only floating-point")
  end)

  it("estimates memory for a batch size without running #memory_estimate", function()
    local net = nn.Sequential {
      nn.Linear(64, 256),
      nn.ReLU(),
      nn.Linear(256, 256),
      nn.ReLU(),
      nn.Linear(256, 8),
    }
    local program = static.trace(net, { wick.spec("x", { "batch", 64 }) })
    local peak = wick.memory_stats().peak_bytes
    local huge = wick.no_grad(program.memory_usage, program, { batch = 1e7 })
    assert(huge.total_bytes > 2e10 and wick.memory_stats().peak_bytes < peak + 1000)
    local usage = wick.no_grad(program.memory_usage, program, { batch = 32 })
    wick.no_grad(program, wick.ones(32, 64))
    local weights = 4 * (65 * 256 + 257 * 256 + 257 * 8)
    local arena = program:stats().arena_bytes
    expect.equal(usage, {
      is_planned = true,
      input_bytes = 32 * 64 * 4,
      state_bytes = weights,
      arena_bytes = arena,
      result_bytes = 32 * 8 * 4,
      total_bytes = 32 * 72 * 4 + weights + arena,
    })
    assert(
      program:memory_usage({ batch = 32 }).result_bytes > weights,
      "a backward pass needs more"
    )
    expect.error(function() program:memory_usage() end, "give a size for the free dimension batch")

    local branching = static.trace(function(x)
      return wick.cond(x:any(), function() return -x end, function() return x end)
    end, { X })
    assert(
      not branching:memory_usage({ n = 100 }).is_planned
        and branching:memory_usage({ n = 100 }).result_bytes >= 800
    )
    local picking = static.trace(function(x) return x[x:gt(0)] end, { X })
    expect.error(function() picking:memory_usage { n = 100 } end, "depends on values")
  end)
end)

describe("a program as a layer", function()
  local function looping(inner)
    return function(x)
      local function turn(state, count) return inner(state):tanh(), count + 1 end
      return (wick.while_loop(function(_, count) return count:lt(3) end, turn, { x, 0 }))
    end
  end

  it("nests, converts, trains and is saved again #graph_as_module", function()
    local inner, x = nn.Linear(2, 2), wick.randn(5, 2)
    local loaded =
      wick.io.loads(wick.io.dumps(static.trace(looping(inner), { wick.spec("x", { "n", 2 }) })))
    local before = loaded(x)
    local net = nn.Sequential { nn.ProgramModule(loaded), nn.Tanh() }
    local twin = nn.Sequential { inner }
    local optimizers = {
      wick.optim.SGD(net:parameters(), { lr = 0.1 }),
      wick.optim.SGD(twin:parameters(), { lr = 0.1 }),
    }
    for _ = 1, 3 do
      for i, forward in ipairs { net, function(given) return looping(inner)(given):tanh() end } do
        optimizers[i]:zero_grad()
        forward(x):square():sum():backward()
        optimizers[i]:step()
      end
    end
    local wanted = looping(inner)(x):tanh():detach()
    assert_close(net(x):detach(), wanted)
    assert(not net[1](x):allclose(before) and loaded(x):equal(before))
    assert_close(wick.compile(net)(x):detach(), wanted)
    assert_close(
      net:to "float64"(x:double()):detach(),
      wanted:double(),
      { atol = 1e-6, rtol = 1e-5 }
    )
    local again =
      wick.io.loads(wick.io.dumps(static.trace(net, { wick.spec("x", { "n", 2 }, "float64") })))
    expect.equal(again(x:double()), net(x:double()):detach())
  end)

  it("has the names, buffers and modes of the module that was traced", function()
    local net = nn.Sequential { nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout() }
    net[1].bias.requires_grad = false
    local layer = nn.ProgramModule(
      wick.io.loads(wick.io.dumps(static.trace(net, { wick.spec("x", { "n", 2 }) })))
    )
    expect.equal(layer:state_dict(), net:state_dict())
    assert(#layer:parameters() == 3 and #layer:buffers() == 4)
    local x = wick.randn(4, 2)
    layer { x = x }
    assert(layer:state_dict()["1.num_batches_tracked"]:item() == 1)
    net:load_state_dict(layer:state_dict())
    assert_close(layer:eval()(x):detach(), net:eval()(x):detach())
    expect.error(function() nn.ProgramModule(net) end, "must be a program")
  end)

  it("takes all weights for parameters if the program marks none", function()
    local net = nn.Sequential({ nn.Linear(2, 3), nn.BatchNorm1d(3) }):eval():requires_grad_(false)
    local layer = nn.ProgramModule(static.trace(net, { wick.spec("x", { "n", 2 }) }))
    assert(#layer:parameters() == 4 and #layer:buffers() == 2)
  end)
end)

describe("pruning keeps", function()
  it("what a loop writes in its later turns", function()
    local program = static.Program()
    local x = program:input("x", {})
    local a, b = x + 0, x + 1
    local function body(i, u, v) return i + 1, v, u:add_(100) end
    wick.while_loop(function(i) return i:lt(2) end, body, { 0, a, b })
    expect.equal(program:prune { fetch = { b } }(1), 102)
  end)

  it(
    "a hook that comes after its value's last use, and a pass that adds to a known tensor",
    function()
      local program, weight, sums = static.Program(), wick.ones(2):requires_grad_(), wick.zeros(2)
      local x = program:input("x", { 2 })
      local product = x * weight
      local loss = product:sum()
      product:register_hook(function(gradient) return gradient * 10 end)
      local total = program:record(function()
        weight.grad = sums
        loss:backward()
        return sums * 1
      end)
      expect.equal(program:prune { fetch = { total } } { 1, 2 }, { 10, 20 })
    end
  )
end)

describe("a copy for testing", function()
  it("makes no step with gradients that are values, but keeps those and its metrics", function()
    local program, weight, speed =
      static.Program(), wick.tensor({ 2 }, { requires_grad = true }), wick.zeros(1)
    local x = program:input("x", { 1 })
    local hidden = x * weight
    hidden:register_hook(function() end)
    local slope = static.gradients(hidden, weight)
    static.append_backward(hidden:sum())
    program:record(wick.no_grad, function()
      weight:sub_(speed:add_(slope))
      static.global_var("total", { 0 }):add_(hidden)
    end)
    local test = wick.io.loads(wick.io.dumps(program:clone { for_test = true }))
    local fetched = static.Executor():run(
      test,
      { feed = { x = { 3 } }, fetch = { "grad_1", "total", "parameter_1" }, scope = static.Scope() }
    )
    expect.equal(fetched, { { 3 }, { 6 }, { 2 } })
    assert(not ops_of(test):find "sub")
  end)

  it("counts no batches, wherever the layer is, but keeps the user's own count", function()
    local program, norm, calls =
      static.Program(), nn.BatchNorm1d(2), wick.zeros({}, { dtype = "int64" })
    local x = program:input("x", { 3, 2 })
    wick.cond(x:any(), function() return norm(norm(x)) end, function() return x end)
    norm(x)
    program:record(calls.add_, calls, 1)
    run(program:clone { for_test = true }, { x = wick.ones(3, 2) })
    expect.equal({ norm.num_batches_tracked:item(), calls:item() }, { 0, 1 })
  end)
end)

describe("an edit", function()
  it("is seen by a compiled function and by a binding", function()
    local program = static.trace(function(x) return x * 3 end, { wick.spec("x", { 1 }) })
    local fast, one = wick.compile(function(x) return program(x) end), wick.ones(1)
    local bound = static.Executor():bind(program, { args = { x = one } })
    expect.equal({ fast(one), bound:forward()[1] }, { { 3 }, { 3 } })
    program:insert(1, function() return { x = program:value("x"):tensor() * 7 } end)
    expect.equal(
      { fast(one), fast(one), bound:forward()[1], fast:stats().traces },
      { { 21 }, { 21 }, { 21 }, 2 }
    )
  end)

  it("by a custom op's rule, while its program is being copied, does no harm", function()
    local program, is_armed = static.Program(), false
    local meddle = wick.custom_op("meddle", {
      forward = function(x) return x:clone() end,
      infer = function(x)
        if is_armed then
          is_armed = false
          program:insert(1, function() end)
        end
        return x
      end,
    })
    program:output("y", meddle(program:input("x", { 1 })):neg())
    is_armed = true
    pcall(program.clone, program)
    expect.equal({ is_armed, program { 2 } }, { false, { -2 } })
  end)

  it("that composes keeps unrelated free dimensions apart", function()
    local sum = static.trace(wick.sum, { wick.spec("u", { "n" }) })
    local scale = static.trace(wick.mul, { wick.spec("by", {}), wick.spec("v", { "n" }) })
    expect.equal(scale:compose { by = sum }({ 1, 2, 3 }, { 1, 10 }), { 6, 60 })
  end)
end)
