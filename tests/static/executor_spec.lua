local expect = require "tests.support.expect"
local modes = require "wick.testing.modes"
local wick = require "wick"

local nn, static, assert_close = wick.nn, wick.static, wick.testing.assert_close

local function affine()
  local program = static.Program()
  local x, scale = program:input("x", { "n", 2 }), program:input("scale", {})
  local product = x:matmul(wick.tensor { { 1, 2 }, { 3, 4 } })
  return program, product, product * scale
end

local function counter()
  local program = static.Program()
  local total = program:record(static.global_var, "total", { 10 })
  total:add_(program:input("step", { 1 }))
  program:output("now", total)
  return program
end

-- A classifier with its loss and a step of Adam, and the same step as eager code.
local function trainer()
  wick.manual_seed(5)
  local net = nn.Sequential { nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2) }
  local optimizer, program = wick.optim.Adam(net:parameters(), { lr = 0.05 }), static.Program()
  local scores = net(program:input("x", { "batch", 3 }))
  local loss = nn.cross_entropy(scores, program:input("labels", { "batch" }, "int64"))
  local gradients = static.append_backward(loss)
  program:record(optimizer.step, optimizer)
  local function eager_step(feed)
    optimizer:zero_grad()
    local value = nn.cross_entropy(net(feed.x), feed.labels)
    value:backward()
    optimizer:step()
    return value:detach()
  end
  return {
    program = program,
    net = net,
    scores = scores,
    loss = loss,
    gradients = gradients,
    eager_step = eager_step,
  }
end

local FEED = {
  x = wick.linspace(-1, 1, 12):reshape(4, 3),
  labels = wick.tensor({ 1, 2, 2, 1 }, { dtype = "int64" }),
}

describe("an executor", function()
  it("takes tensors, tables and numbers, and fetches by name or handle #executor_run", function()
    local program, product, scaled = affine()
    local executor = static.Executor "cpu"
    local feed = { x = wick.tensor { { 1, 1 } }, scale = 2 }
    local fetch = { scaled, "matmul_1", program:value "x", named = { product:sum() } }
    expect.equal(
      executor:run(program, { feed = feed, fetch = fetch }),
      { { { 8, 12 } }, { { 4, 6 } }, { { 1, 1 } }, named = { 10 } }
    )
    feed.x = { { 1, 0 }, { 0, 1 } }
    expect.equal(
      executor:run(program, { feed = feed, fetch = { scaled } }),
      { { { 2, 4 }, { 6, 8 } } }
    )
    local traced = static.trace(function(x) return x:exp():log() + 1 end, { wick.spec("x", { 1 }) })
    assert_close(
      executor:run(traced, { feed = { x = { 0 } }, fetch = { "exp_1", "output" } }),
      { { 1 }, { 1 } }
    )
    assert_close(executor:run(traced, { feed = { x = { 2 } } }), { { 3 } })
  end)

  it(
    "names the input that is missing, unknown or wrong, and stays usable #feed_validation",
    function()
      local program, product = affine()
      local executor = static.Executor()
      local function run(feed, prune)
        return executor:run(program, { feed = feed, fetch = { product }, prune = prune })
      end
      expect.error(
        function() run { x = { { 1, 1 } } } end,
        'input "scale" is not fed',
        "prune = true"
      )
      expect.error(
        function() run { x = { { 1, 1, 1 } }, scale = 1 } end,
        'input "x" must be float32 [n, 2], got float32 [1, 3]'
      )
      expect.error(function() run { x = { 1, 1 }, scale = 1 } end, 'input "x" must be')
      expect.error(
        function() run { x = wick.ones(1, 2):double(), scale = 1 } end,
        'input "x"',
        "float64"
      )
      expect.error(function() run { x = { { 1, 1 }, { 1 } }, scale = 1 } end, 'run: input "x": ')
      expect.error(function() run { x = "1", scale = 1 } end, 'input "x" must be a tensor')
      expect.error(function() run { x = product, scale = 1 } end, "traced value")
      expect.error(function() run { X = 1 } end, 'no input "X"; it has "x", "scale"')
      expect.error(function() run { matmul_1 = 1 } end, "program:prune")
      expect.error(
        function() executor:run(program, { fetch = { "nothing" } }) end,
        'no value named "nothing"'
      )
      expect.error(function() executor:run(program, { fetch = { 3 } }) end, "a fetch must be")
      expect.error(function() executor:run(program, { feeds = {} }) end, 'did you mean "feed"')
      expect.error(function() static.Executor "tpu" end, "tpu")
      expect.equal(run({ x = { { 1, 1 } } }, true), { { { 4, 6 } } })
    end
  )

  it("reuses its plans, until the program, a layer or the fetches change #compile_cache", function()
    local layer, program, executor = nn.Linear(2, 2), static.Program(), static.Executor()
    local x = program:input("x", { "n", 2 })
    local y = layer(x)
    local function counts_after(rows, fetch)
      executor:run(program, { feed = { x = wick.ones(rows, 2) }, fetch = fetch })
      return { executor:stats().traces, executor:stats().plans }
    end
    expect.equal(
      { counts_after(1, { y }), counts_after(1, { y }), counts_after(2, { y }) },
      { { 1, 1 }, { 1, 1 }, { 1, 2 } }
    )
    expect.equal({ counts_after(1, { y, x }), counts_after(2, { y }) }, { { 2, 3 }, { 2, 3 } })
    program.nodes[1]:set { stream = "side" }
    expect.equal(counts_after(2, { y }), { 3, 4 })

    local net = nn.Sequential { layer }
    local fast, input = wick.compile(net), wick.ones(1, 2)
    for traces, change in ipairs {
      function() end,
      function() net[2] = nn.ReLU() end,
      function() layer.weight = nn.Parameter(wick.eye(2)) end,
      function() input = input:to(net:to("float64")[1].weight) end,
    } do
      change()
      for _ = 1, 2 do
        expect.equal(fast(input), net(input))
      end
      assert(fast:stats().traces == traces and fast:stats().plans == traces)
    end
  end)

  it("keeps variables in the scope that it is given #scopes", function()
    local program, executor = counter(), static.Executor()
    local function step(scope)
      return executor:run(program, { feed = { step = { 1 } }, scope = scope })[1]:item()
    end
    local first, second = static.Scope(), static.Scope()
    expect.equal({ step(first), step(first), step(second), step(first) }, { 11, 12, 11, 13 })
    static.global_scope():set("total", { 100 })
    expect.equal(
      { step(), static.global_scope():get "total", second:get "total" },
      { 101, { 101 }, { 11 } }
    )

    local child = first:child()
    assert(step(child) == 14 and first:get("total"):item() == 14)
    local before = modes.settled_bytes()
    child:set("scratch", wick.zeros(1000))
    expect.equal({ child:names(), first:names() }, { { "scratch" }, { "total" } })
    first:drop_children()
    assert(modes.settled_bytes() == before and step(first) == 15)
    expect.error(function() step(child) end, "the scope was dropped")
  end)

  it("lets a variable be read, set and fed #persistent_state", function()
    local program, executor, scope = counter(), static.Executor(), static.Scope()
    local function step(total)
      return executor:run(program, { feed = { step = { 1 }, total = total }, scope = scope })[1]
    end
    local first, given = step(), wick.tensor { 50 }
    scope:set("total", { 20 })
    expect.equal(
      { step(), step(given), step(), first, given },
      { { 21 }, { 51 }, { 52 }, { 11 }, { 50 } }
    )
    expect.error(function() step { 1, 2 } end, 'input "total" must be float32 [1]')
    expect.equal(scope:get "total", { 52 })
    expect.equal(
      { program({ 5 }):item(), program({ 5 }):item(), scope:get("total"):item() },
      { 15, 20, 52 }
    )
    expect.error(function() static.global_var("total", 0) end, "inside program:record")
    expect.error(function() program:record(static.global_var, "total", 0) end, "is taken")
  end)

  it("plans a training step with no feeds and no kernels in a dry run #dry_run", function()
    local dry, real, built =
      static.Executor("cpu", { dry_run = true }), static.Executor(), trainer()
    local before = built.net[1].weight:detach():clone()
    built.program.nodes[2]:set { stream = "side", device = "cpu" }
    local allocations = wick.memory_stats().peak_bytes
    local described = dry:run(built.program, { fetch = { built.loss, built.scores } })
    expect.equal({ described[1].shape, described[2].shape }, { {}, { 1, 2 } })
    dry:run(built.program, { feed = FEED, fetch = { built.loss } })
    assert(built.net[1].weight:equal(before) and not built.net[1].weight.grad)
    assert(wick.memory_stats().peak_bytes < allocations + 1000)
    real:run(built.program, { feed = FEED, fetch = { built.loss } })
    for _, figure in ipairs { "nodes", "kernels", "streams", "arena_bytes" } do
      assert(dry:stats()[figure] == real:stats()[figure] and real:stats()[figure] > 0, figure)
    end
    built.scores:masked_select(built.scores:gt(0))
    expect.error(function() dry:run(built.program) end, "cannot plan past masked_select")
  end)
end)

describe("gradients in a program", function()
  it("train as eager code does, and what was fetched stays", function()
    local built, twin, executor = trainer(), trainer(), static.Executor()
    local fetch = { built.loss, built.gradients[1][2], built.gradients[1][1] }
    local first = executor:run(built.program, { feed = FEED, fetch = fetch })
    local wanted = { twin.eager_step(FEED), twin.net:parameters()[1].grad:clone() }
    for _ = 1, 5 do
      assert_close(
        executor:run(built.program, { feed = FEED, fetch = fetch })[1],
        twin.eager_step(FEED)
      )
    end
    assert_close(built.net:state_dict(), twin.net:state_dict())
    assert_close(first[1], wanted[1])
    assert(not first[3]:equal(built.gradients[1][1]) and not first[1].requires_grad)
    assert(executor:stats().kernels > 0 and executor:stats().plans == 1)
  end)

  it("honour parameter lists, excluded values and seeds #static_backward", function()
    local a, b =
      wick.tensor({ 2 }, { requires_grad = true }), wick.tensor({ 3 }, { requires_grad = true })
    local function fetched(append)
      local program = static.Program()
      local x = program:input("x", { 1 })
      local inner = x * a
      -- y = x a b + x a
      local through = inner * b
      local fetch = append(through + inner, { x = x, inner = inner, through = through })
      return static.Executor():run(program, { feed = { x = { 5 } }, fetch = fetch })
    end
    local function of_pairs(found) return { found[1] and found[1][2], found[2] and found[2][2] } end
    for _ = 1, 2 do
      expect.equal(
        fetched(function(y) return of_pairs(static.append_backward(y)) end),
        { { 20 }, { 10 } }
      )
    end
    expect.equal({ a.grad, b.grad }, { { 20 }, { 10 } })
    expect.equal(
      fetched(function(y) return of_pairs(static.append_backward(y, { b })) end),
      { { 10 } }
    )
    expect.equal(
      fetched(
        function(y, v) return of_pairs(static.append_backward(y, { no_grad_set = { v.through } })) end
      ),
      { { 5 } }
    )
    expect.equal(
      fetched(function(y) return of_pairs(static.append_backward(y, { gradient = { 2 } })) end),
      { { 40 }, { 20 } }
    )

    expect.equal(
      fetched(function(y, v) return static.gradients(y, { v.x, v.inner, b }) end),
      { { 8 }, { 4 }, { 10 } }
    )
    expect.equal(
      fetched(function(y, v) return { static.gradients(y, v.x, { 10 }, { v.through }) } end),
      { { 20 } }
    )
    expect.equal(
      fetched(function(y, v) return static.gradients({ y, v.inner }, { a }, { false, v.x }) end),
      { { 45 } }
    )
    expect.equal(
      fetched(function(_, v) return static.gradients(v.inner, { a, b }) end),
      { { 5 }, false }
    )
    expect.equal(
      fetched(
        function(_, v)
          return {
            static.gradients(static.gradients(v.x:pow(3), v.x, { create_graph = true }), v.x),
          }
        end
      ),
      { { 30 } }
    )
  end)

  it("reach an input in a program that is called, saved or differentiated", function()
    local program = static.Program()
    local x = program:input("x", { "n" })
    program:output("slope", static.gradients(x:square():sin(), x, { create_graph = true }))
    local given = wick.tensor { 0.5, 1 }
    for _, copy in ipairs { program, wick.io.loads(wick.io.dumps(program)) } do
      assert_close(copy(given):detach(), 2 * given * given:square():cos())
    end
    assert(not given.requires_grad)
    local ids = program:input("ids", { 1 }, "int64")
    expect.error(function() static.gradients(x, ids) end, "ids is int64")
    expect.error(function() static.gradients(given, x) end, "a symbolic tensor")
    expect.error(function() static.append_backward(x:sum()) end, "no parameter")
  end)
end)

describe("a binding", function()
  it(
    "runs both ways on the caller's tensors, and shares them when reshaped #executor_bind",
    function()
      local program, weight = static.Program(), wick.tensor({ 2, 3 }, { requires_grad = true })
      local x, y = program:input("x", { "n", 2 }), program:input("y", { 2 })
      program:output("z", x * y * weight)
      program:value(weight):set { name = "weight" }
      local args = { x = wick.tensor { { 1, 2 }, { 3, 4 } }, y = wick.tensor { 10, 100 } }
      local grads = { x = wick.zeros(2, 2), y = wick.ones(2), weight = wick.zeros(2) }
      local bound =
        static.Executor():bind(program, { args = args, grads = grads, grad_req = { y = "add" } })
      expect.error(function() bound:backward() end, "call forward first")
      expect.equal(bound:forward(), { { { 20, 600 }, { 60, 1200 } } })
      bound:backward()
      expect.equal(grads, { x = { { 20, 300 }, { 20, 300 } }, y = { 9, 19 }, weight = { 40, 600 } })
      args.y:fill_(1)
      bound:forward()
      bound:backward { wick.eye(2) }
      expect.equal(grads, { x = { { 2, 0 }, { 0, 3 } }, y = { 11, 31 }, weight = { 1, 4 } })
      assert(weight.grad == nil)

      local small = bound:reshape { x = { 1, 2 } }
      expect.equal(small:forward { x = { { 5, 6 } } }, { { { 10, 18 } } })
      small:backward()
      expect.equal({ args.x, grads.x }, { { { 5, 6 }, { 3, 4 } }, { { 2, 3 }, { 0, 3 } } })
      expect.equal(bound:reshape({ n = 3 }):forward()[1].shape, { 3, 2 })
      expect.error(function() bound:reshape { y = { 3 } } end, 'input "y" must have shape [2]')
      expect.error(function() small:forward { x = args.x } end, 'input "x" must be float32 [1, 2]')
      expect.error(
        function() static.Executor():bind(program, { args = { x = args.x } }) end,
        'input "y"'
      )
      expect.error(
        function() static.Executor():bind(program, { args = args, grads = { y = args.x } }) end,
        'gradient of "y"'
      )
    end
  )
end)

describe("a saved program", function()
  local folder = require("tests.support.shell").scratch_folder()

  it(
    "keeps blocks, attributes and, if asked, the state in a scope #program_serialisation",
    function()
      local program, scope, path = counter(), static.Scope(), folder.path .. "/counter.wick"
      local total = program:value("total"):tensor()
      program:output(
        "sign",
        wick.cond(
          total:gt(11),
          function() return static.attribute_scope({ side = "up" }, wick.sign, total) end,
          function() return -total end
        )
      )
      static.Executor():run(program, { feed = { step = { 5 } }, scope = scope })
      program:save(path, { scope = scope })
      local feed = { step = { 1 } }
      local with_state, without = wick.load(path), wick.io.loads(wick.io.dumps(program))
      expect.equal(
        static.Executor():run(with_state, { feed = feed, scope = static.Scope() }),
        { { 16 }, { 1 } }
      )
      expect.equal(
        static.Executor():run(without, { feed = feed, scope = static.Scope() }),
        { { 11 }, { -11 } }
      )
      assert(tostring(with_state) == tostring(program) and tostring(program):find 'side = "up"')
    end
  )

  it("for inference has only what leads to its outputs #inference_export", function()
    local built, path = trainer(), folder.path .. "/scores.wick"
    static.Executor():run(built.program, { feed = FEED })
    built.program:value(built.scores):set { name = "scores" }
    built.program:prune({ feed = { "x" }, fetch = { built.scores } }):save(path)
    local loaded = wick.load(path)
    expect.equal(
      { #loaded.inputs, loaded.inputs[1].name, loaded.outputs[1].name },
      { 1, "x", "scores" }
    )
    assert(#loaded.nodes == 3 and #loaded.captures == 4)
    expect.equal(loaded(FEED.x), built.net(FEED.x):detach())

    built.program:prune({ feed = { "scores", "labels" }, fetch = { built.loss } }):save(path)
    loaded = wick.load(path)
    assert(#loaded.captures == 0)
    assert_close(loaded { scores = { { 0, 0 } }, labels = { 2 } }, math.log(2))
  end)
end)

describe("a variable", function()
  local function total_after(program, scope, feed)
    static.Executor():run(program, { feed = feed or { step = { 1 } }, scope = scope })
    return scope:get("total"):item()
  end

  it("stays in the scope when its program is called in another, composed or bound", function()
    local inner, outer = counter(), static.Program()
    local step = outer:input("step", { 1 })
    inner(step)
    wick.cond(step:any(), function() return inner(step) end, function() return step end)
    expect.equal(
      { total_after(outer, static.Scope()), total_after(outer, static.Scope()) },
      { 12, 12 }
    )
    assert(total_after(inner:compose { step = inner }, static.Scope()) == 22)
    local scope = static.Scope()
    scope:set("total", { 50 })
    local bound = static.Executor():bind(inner, { args = { step = wick.ones(1) }, scope = scope })
    expect.equal(
      { bound:forward()[1], scope:get "total", total_after(inner, static.Scope()) },
      { { 51 }, { 51 }, 11 }
    )
  end)

  it("starts from ops that need no input, and gives its dtype to numbers set earlier", function()
    local program, scope = static.Program(), static.Scope()
    program:record(
      function() static.global_var("total", wick.ones(1, { dtype = "int64" }) * 4):add_(1) end
    )
    scope:set("total", { 16777217 })
    expect.equal(
      { total_after(program, static.Scope(), {}), total_after(program, scope, {}) },
      { 5, 16777218 }
    )
    scope:set("total", wick.zeros(2))
    expect.error(
      function() total_after(program, scope, {}) end,
      '"total" is int64 [1] in the program but float32 [2]'
    )
    expect.error(
      function() program:record(static.global_var, "v", program:input("x", {})) end,
      'depends on input "x"'
    )
    expect.error(function() program:value("x"):set { persistent = true } end, "only global_var")
  end)
end)

describe("a slip in building", function()
  it("leaves no old gradient for a parameter outside the list to be stepped with", function()
    local a, b = wick.ones(1):requires_grad_(), wick.ones(1):requires_grad_()
    local program, optimizer = static.Program(), wick.optim.SGD({ a, b }, { lr = 0.5 })
    local loss = (program:input("x", { 1 }) * a * b):sum()
    expect.error(
      function() program:record(optimizer.step, optimizer) end,
      "call append_backward first"
    )
    program = program:prune { fetch = { loss } }
    b.grad = wick.ones(1)
    static.append_backward(program:value(loss), { a })
    program:record(optimizer.step, optimizer)
    static.Executor():run(program, { feed = { x = { 1 } } })
    expect.equal({ a:detach(), b:detach() }, { { 0.5 }, { 1 } })
  end)

  it("is named with its remedy", function()
    local program, weight = static.Program(), wick.ones(2):requires_grad_()
    local x = program:input("x", { 2 })
    expect.error(
      function() static.append_backward((x * weight:square()):sum()) end,
      "inside program:record"
    )
    expect.error(
      function() static.gradients(static.gradients(x:square(), x), x) end,
      "create_graph = true"
    )
    for _, shape in ipairs { { nil, 2 }, { 2, nil, 3 }, { -1, 2 } } do
      expect.error(function() program:input("y", shape) end, 'such as "batch"')
    end
  end)

  it("cannot have a later run change a fetched input", function()
    local program, given = static.Program(), wick.zeros(1)
    program:input("x", { 1 }):add_(1)
    local function run()
      return static.Executor():run(program, { feed = { x = given }, fetch = { "x" } })[1]
    end
    expect.equal({ run(), run() }, { { 1 }, { 2 } })
  end)
end)
