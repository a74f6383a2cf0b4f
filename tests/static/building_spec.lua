local expect = require "tests.support.expect"
local wick = require "wick"

local unpack = table.unpack or unpack

local nn, static, assert_close = wick.nn, wick.static, wick.testing.assert_close

local function ops_of(nodes)
  local ops = {}
  for i, node in ipairs(nodes) do
    ops[i] = node.op
  end
  return table.concat(ops, " ")
end

local function run(program, feed, fetch)
  return static.Executor():run(program, { feed = feed, fetch = fetch })
end

describe("a program built by hand", function()
  it(
    "gains typed nodes from ops on its tensors, and from all in record #program_building",
    function()
      local program = static.Program()
      local x = program:input("x", { "n", 2 })
      local product = x:matmul(wick.tensor { { 1, 2 }, { 3, 4 } })
      local eager = wick.ones(2) + 1
      expect.equal(eager, { 2, 2 })
      local offset = program:record(function() return wick.full({ 2 }, 10) end)
      local chosen = wick.cond(
        x:sum():gt(0),
        function() return product + offset end,
        function() return -x end
      )
      assert(ops_of(program.nodes) == "matmul full sum gt cond clone")
      assert(ops_of(program.nodes[5].arguments.if_false.nodes) == "neg")
      assert(tostring(program:value(product)) == "matmul_1: float32 [n, 2]")
      assert(program.nodes[4].outputs[1].dtype == "bool")
      expect.equal(run(program, { x = { { 1, 1 } } }, { chosen })[1], { { 14, 16 } })
      expect.equal(run(program, { x = { { -1, 0 } } }, { chosen })[1], { { 1, 0 } })
    end
  )

  it(
    "records all of a module, a compiled function, a program or a loop that gets its tensor",
    function()
      local Scaled = nn.Module:extend "Scaled"
      function Scaled:init() self.scale = nn.Parameter { 1, 2 } end
      function Scaled:forward(given) return given.x * self.scale:square() end
      local layer, factor, program = Scaled(), wick.tensor(1), static.Program()
      local function scale(x) return x * (factor + 1) end
      local x = program:input("x", { 2 })
      local fetch = {
        layer { x = x },
        wick.compile(scale)(x),
        static.trace(scale, { wick.spec("x", { 2 }) })(x),
        (wick.while_loop(function(v) return v:sum():lt(9) end, scale, { x })),
      }
      wick.no_grad(layer.scale.fill_, layer.scale, 3)
      factor:fill_(4)
      expect.equal(
        run(program, { x = { 1, 2 } }, fetch),
        { { 9, 18 }, { 5, 10 }, { 5, 10 }, { 5, 10 } }
      )
    end
  )

  it("can be called and saved once it has outputs, and grow after that", function()
    local program = static.Program { passes = false }
    local x = program:input(wick.spec("x", { "n" }, "int64"))
    program:output("doubled", x * 2)
    expect.equal(program { 1, 2 }:totable(), { 2, 4 })
    program:output("count", x:size(1) + 1)
    for _, copy in ipairs { program, wick.io.loads(wick.io.dumps(program)) } do
      local doubled, count = copy { x = { 4, 5, 6 } }
      expect.equal(
        { doubled:totable(), count, copy.outputs[2].name },
        { { 8, 10, 12 }, 4, "count" }
      )
    end
  end)

  it("gives a started run the outputs that it had then", function()
    local program = static.trace(function(x) return { y = x + 1 } end, { wick.spec("x", { 1 }) })
    local started = program:start { 1 }
    program:output("z", program:value("x"):tensor() * 5)
    expect.equal(
      { { started:wait() }, { program:start({ 1 }):wait() } },
      { { { y = { 2 } } }, { { y = { 2 } }, { 5 } } }
    )
  end)

  it("keeps the mode of what is recorded under no_grad", function()
    local program, weight = static.Program(), wick.ones(1):requires_grad_()
    local x = program:input("x", { 1 })
    program:output("y", x * weight + wick.no_grad(wick.mul, x, weight))
    program { 3 }:backward()
    expect.equal(weight.grad, { 3 })
  end)

  it("initialises parameters once, when their layer is made #startup_program", function()
    wick.manual_seed(3)
    local layer = nn.Linear(2, 2)
    local before, next_draw = layer.weight:detach():clone(), wick.rand(1)
    wick.manual_seed(3)
    layer = nn.Linear(2, 2)
    local program = static.Program()
    local y = layer(layer(program:input("x", { 1, 2 })))
    assert(ops_of(program.nodes) == "linear linear")
    for _ = 1, 2 do
      static
        .Executor()
        :run(program, { feed = { x = { { 1, 2 } } }, fetch = { y }, scope = static.Scope() })
    end
    expect.equal({ layer.weight:detach(), wick.rand(1) }, { before, next_draw })
    assert(#static.Program().nodes == 0 and #static.Executor():run(static.Program()) == 0)
  end)

  it("refuses slips, and goes on working", function()
    local program, other = static.Program(), static.Program()
    local x, y = program:input("x", { 2 }), other:input("y", { 2 })
    expect.error(function() program:input("x", { 3 }) end, 'the name "x" is taken')
    expect.error(function() program:input("z", { 3 }, "float3") end, "input:", "float3")
    expect.error(function() program.input("z", { 3 }) end, "with a colon")
    expect.error(function() return x + y end, "another trace")
    expect.error(function() x:matmul(wick.ones(3)) end, "building_spec.lua", "matmul")
    expect.error(function() return x:item() end, "no data")
    expect.error(function() program:record(other.record, other, print) end, "another program")
    expect.error(function() program:record(error, "stop") end, "stop")
    expect.error(function() coroutine.wrap(program.record)(program, coroutine.yield) end, "yield")
    expect.error(function() program:output("y", y) end, "y is not in this program")
    expect.equal(run(program, { x = { 1, 2 } }, { x + 1 }), { { 2, 3 } })
  end)

  it("frees all when it is dropped, or when an allocation fails", function()
    local layer = nn.Linear(2, 2)
    expect.survives_failures(function()
      local program = static.Program()
      local x = program:input("x", { "n", 2 })
      local loss = layer(x):relu():sum()
      program:insert(2, function() return { [x] = x * 2 } end)
      program.nodes[1]:set { stream = "side" }
      local pairs_found = static.append_backward(loss)
      run(
        program:clone(),
        { x = { { 1, 2 } } },
        { pairs_found[1][2], static.gradients(loss, x) and loss }
      )
      layer:zero_grad()
    end)
  end)
end)

describe("a program shows", function()
  local function example()
    local layer = nn.Linear(2, 3)
    return static.trace(
      function(x) return layer(x):softmax(-1):mul_(0.5):sum({ 1 }, true) end,
      { wick.spec("x", { "n", 2 }) }
    ),
      layer
  end

  it("its ops and values, and makes any an output #program_inspection", function()
    local program, layer = example()
    local linear, softmax, scale, sum = unpack(program.nodes)
    assert(softmax.position == 2 and softmax.place:find "building_spec.lua:%d+$")
    assert(softmax.arguments.dim == -1 and scale.arguments.other == 0.5)
    expect.equal({ sum.arguments.dim, sum.arguments.keepdim }, { { 1 }, true })
    local hidden = linear.outputs[1]
    assert(
      hidden.producer == linear and hidden.consumers[1] == softmax and softmax.inputs[1] == hidden
    )
    assert(scale.writes and #scale.outputs == 0 and #softmax.outputs[1].consumers == 2)
    assert(linear.inputs[1].kind == "input" and linear.arguments.weight.data == layer.weight)
    assert(program:value(layer.bias) == program.captures[2] and hidden.requires_grad)
    expect.equal({ program.inputs[1].shape, program.outputs[1].shape }, { { "n", 2 }, { 1, 3 } })
    program:output("hidden", hidden)
    local x = wick.randn(4, 2)
    expect.equal(select(2, program(x)):detach(), layer(x):detach())
    assert(program.nodes[1] == linear and program:value "hidden" == hidden)
  end)

  it("unique names under nested scopes, which give way to the user's #name_scopes", function()
    local program, cell = static.Program(), nn.Linear(2, 2)
    local x = program:input("exp_2", { 1, 2 })
    static.name_scope("net", function()
      local state = static.name_scope("rnn", function() return cell(cell(x)) end)
      wick.while_loop(
        function(v) return v:sum():lt(1) end,
        function(v) return static.name_scope("body", wick.exp, v) end,
        { state }
      )
    end)
    local first, second = x:exp(), x:exp()
    local loop = program:value("net/rnn/linear_2").consumers[1]
    assert(
      loop.name == "net/while_loop_1" and loop.arguments.body.nodes[1].name == "net/body/exp_1"
    )
    assert(program:value(first).name == "exp_1" and program:value(second).name == "exp_3")
    program:value(second):set { name = "exp_1" }
    assert(program:value "exp_1" == program:value(second) and program:value(first).name ~= "exp_1")
    expect.error(
      function() program:value(first):set { name = "exp_1" } end,
      'the name "exp_1" is taken'
    )
    expect.error(function() program:value "net/body/exp_1" end, "inside a branch or loop")
    nn.Linear(2, 2)(x)
    assert(program:value(cell.weight).name == "weight" and program:value("Linear_2.weight").data)
  end)

  it("attributes of values, ops and scopes, also after saving #node_attributes", function()
    local program = static.Program()
    local x, weight = program:input("x", { 2 }), wick.ones(2)
    local y = static.attribute_scope(
      { group = "first", rate = 0.1 },
      function() return (x * weight):exp() end
    )
    program:output("y", y)
    program.nodes[2]:set {
      rate = 2,
      frozen = false,
      stream = wick.Stream("side", -1),
      name = "grown",
    }
    program:value(x):set { unit = "metres" }
    program:value(weight):set { decay = math.huge }
    program:value(y):set { note = "\255 is not UTF-8" }
    local loaded = wick.io.loads(wick.io.dumps(program))
    for _, copy in ipairs { program, program:clone(), loaded, wick.io.loads(wick.io.dumps(loaded)) } do
      expect.equal(copy.nodes[1].attributes, { group = "first", rate = 0.1 })
      expect.equal(
        copy.nodes[2].attributes,
        { group = "first", rate = 2, frozen = false, stream = "side", priority = -1 }
      )
      expect.equal(copy:value("x").attributes, { unit = "metres" })
      expect.equal(copy.captures[1].attributes, { decay = math.huge })
      expect.equal(copy:value("grown").attributes, { note = "\255 is not UTF-8" })
    end
    assert(loaded.nodes[2]:set({ stream = false }).attributes.stream == nil)
    expect.error(function() program:value(x):set { name = "z" } end, "keeps the name")
    expect.error(function() program.nodes[1]:set { device = "tpu" } end, "tpu")
  end)

  it("itself as pseudo-code #program_printing", function()
    local program = static.Program()
    local x = program:input("x", { "n" })
    local scaled = (x * wick.ones(1)):div(2, { rounding_mode = "floor" })
    program.nodes[1]:set { stream = "side" }
    program:output(
      "y",
      wick.cond(x:any(), function() return scaled:neg() end, function() return scaled end)
    )
    expect.equal(
      tostring(program),
      [[
program(x: float32 [n])
  constant_1: float32 [1] = captured
  mul_1: float32 [n] = mul(x, constant_1) <stream = "side">
  div_1: float32 [n] = div(mul_1, other = 2, rounding_mode = "floor")
  any_1: bool [] = any(x)
  cond_1: float32 [n] = cond(any_1, {div_1}, if_true = block(argument_1: float32 [n])
    neg_1: float32 [n] = neg(argument_1)
    return neg_1
  end, if_false = block(argument_2: float32 [n])
    return argument_2
  end)
  clone_1: float32 [n] = clone(cond_1)
  return clone_1
end]]
    )
  end)
end)

describe("a spec", function()
  it(
    "declares nested inputs, comes from a tensor, and gains or loses a batch dim #input_spec",
    function()
      local ids = wick.spec("ids", wick.zeros(3, { dtype = "int64" }))
      assert(tostring(ids) == "ids: int64 [3]" and tostring(ids:batch()) == "ids: int64 [batch, 3]")
      assert(tostring(ids:batch(8):unbatch()) == "ids: int64 [3]")
      expect.error(function() ids:unbatch():unbatch() end, "has no dims")
      expect.error(function() ids:batch(-1) end, "a size must be")
      local program = static.trace(
        function(given, list) return given.ids + list[1] * list[2] end,
        { { ids = ids:batch() }, { wick.spec("scale", { "batch", 1 }), wick.ones(3) } }
      )
      expect.equal(program.inputs[1].shape, { "batch", 3 })
      assert_close(program({ { 1, 2, 3 } }, { { 2 } }, { 1, 0, 1 }), { { 3, 2, 5 } })
    end
  )
end)
