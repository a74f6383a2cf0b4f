local expect = require "tests.support.expect"
local modes = require "wick.testing.modes"
local wick = require "wick"

local nn, static, assert_close = wick.nn, wick.static, wick.testing.assert_close
local unpack = table.unpack or unpack

local compiled, runs = {}, 0

local function resolve(argument, values)
  if type(argument) ~= "table" then return argument end
  if argument.kind then return values[argument] or argument.number end
  local items = {}
  for i, item in ipairs(argument) do
    items[i] = resolve(item, values)
  end
  return items
end

--- Interprets a subgraph in float64, with its own copy of the weights.
local function compile(subgraph)
  local weights, ops = {}, {}
  for _, capture in ipairs(subgraph.captures) do
    weights[capture] = capture.data and capture.data:double()
  end
  for i, node in ipairs(subgraph.nodes) do
    ops[i] = node.op
  end
  compiled[#compiled + 1] = table.concat(ops, " ")
  return function(...)
    local values, results = setmetatable({}, { __index = weights }), {}
    for i, input in ipairs(subgraph.inputs) do
      values[subgraph:value(input.name)] = select(i, ...):double()
    end
    for _, node in ipairs(subgraph.nodes) do
      local named = {}
      for name, argument in pairs(node.arguments) do
        named[name] = resolve(argument, values)
      end
      values[node.outputs[1]] = (nn[node.op] or wick[node.op])(named)
    end
    for i, output in ipairs(subgraph.outputs) do
      results[i] = values[subgraph:value(output.name)]:to(output.dtype)
    end
    runs = runs + 1
    return unpack(results)
  end
end

static.register_backend("test.wide", {
  supports = {
    "conv2d",
    "max_pool2d",
    "linear",
    "narrow",
    "pad",
    "cat",
    "flatten",
    "mul",
    "round",
    "clamp",
    "div",
  },
  compile = compile,
})

static.register_backend("test.all", {
  supports = function() return true end,
  compile = function(subgraph) return subgraph end,
})

local WIDE = { backend = "test.wide" }
local IMAGES = wick.spec("x", { "n", 3, 6, 6 })

describe("a back end #external_backend", function()
  local conv, linear

  local function net(x)
    local h = nn.max_pool2d(conv(nn.pad(x, { 1, 1, 1, 1 })), 2):relu_()
    return linear(wick.cat({ h:narrow(2, 1, 2), h:tanh() }, 2):flatten(2)):sigmoid()
  end

  before_each(function()
    wick.manual_seed(1)
    conv, linear, compiled, runs = nn.Conv2d(3, 4, 3), nn.Linear(54, 2), {}, 0
  end)

  it("runs what it claims at any size, and the rest runs natively", function()
    local program = static.trace(net, { IMAGES }, WIDE)
    for _, batch in ipairs { 2, 5 } do
      local x = wick.randn(batch, 3, 6, 6)
      assert_close(program(x), net(x))
    end
    assert(table.concat(compiled, ", ") == "pad conv2d max_pool2d, cat flatten linear")
    assert(runs == 4)
  end)

  it("takes slices, and a convolution of quantised values, in one subgraph", function()
    local weight = wick.randint(-127, 128, { 4, 2, 3, 3 }):to "int8"
    local function fn(x)
      local levels = (x:narrow(2, 2, 2) * 32):round():clamp(-128, 127)
      return nn.conv2d(levels / 32, weight * 0.0078125)
    end
    local x = wick.randn(2, 3, 6, 6)
    assert_close(wick.compile(fn, WIDE)(x), fn(x))
    assert(table.concat(compiled, ", ") == "narrow mul round clamp div mul conv2d")
  end)

  it("compiles again only what has new weights", function()
    local fast, x = wick.compile(net, WIDE), wick.randn(2, 3, 6, 6)
    fast(x)
    wick.no_grad(linear.weight.mul_, linear.weight, 2)
    assert_close(fast(x), net(x))
    assert(#compiled == 3 and compiled[3] == compiled[2])
  end)

  it("has native gradients, which outlive its program", function()
    local x = wick.randn(2, 3, 6, 6):requires_grad_()
    local leaves = { x, conv.weight, linear.bias }
    local loss = static.trace(net, { IMAGES }, WIDE)(x):sum()
    modes.settled_bytes()
    assert_close(wick.grad(loss, leaves), wick.grad(net(x):sum(), leaves))
    assert(runs == 2)
  end)

  it("has second derivatives, and no history in a first one", function()
    local function cube(x) return x * x * x end
    local fast, x = wick.compile(cube, WIDE), wick.tensor({ 1, 2 }, { requires_grad = true })
    assert(not wick.grad(fast(x):sum(), x).requires_grad)
    local slope = wick.grad(fast(x):sum(), x, { create_graph = true })
    expect.equal(wick.grad(slope:sum(), x):totable(), { 6, 12 })
  end)

  it("gives a result a history only from the inputs that its gradient goes to", function()
    local function fn(x, state)
      local decayed = state:exp()
      local y = x * decayed
      return y, decayed, wick.zeros_like(y) + 1, y:gt(0):float() * 2
    end
    local specs = { wick.spec("x", { 2 }), wick.spec("state", { 2 }) }
    local program = static.trace(fn, specs, { backend = "test.all" })
    local function needs(x_needs, state_needs)
      local x = wick.ones(2, { requires_grad = x_needs })
      local results = { program(x, wick.zeros(2, { requires_grad = state_needs })) }
      for i, result in ipairs(results) do
        results[i] = result.requires_grad
      end
      return results
    end
    expect.equal(needs(true, false), { true, false, false, false })
    expect.equal(needs(false, true), { true, true, false, false })
    local state = wick.zeros(2, { requires_grad = true })
    local y, decayed = program(wick.tensor { 2, 3 }, state)
    expect.equal(wick.grad((y + decayed):sum(), state):totable(), { 3, 4 })
  end)

  it("sends no gradient to an input of which only the shape is used", function()
    local function fn(x, like) return x + wick.zeros_like(like) end
    local x, like = wick.ones(2):requires_grad_(), wick.ones(2):requires_grad_()
    wick.compile(fn, { backend = "test.all" })(x, like):sum():backward()
    assert(x.grad and like.grad == nil)
  end)

  it("has second derivatives through an input that is written later", function()
    local function cube(x)
      local copy = x:clone():add_(0)
      local result = copy * copy * copy
      copy:zero_()
      return result
    end
    local x = wick.tensor({ 1, 2 }, { requires_grad = true })
    local slope = wick.grad(wick.compile(cube, WIDE)(x):sum(), x, { create_graph = true })
    expect.equal(slope:totable(), { 3, 12 })
    expect.equal(wick.grad(slope:sum(), x):totable(), { 6, 12 })
  end)

  it("leaves alone what a program differentiates itself", function()
    local function step(x) return wick.grad(net(x):sum(), conv.weight) end
    local x = wick.randn(2, 3, 6, 6)
    assert_close(wick.compile(step, WIDE)(x), step(x))
    assert(table.concat(compiled, ", ") == "pad")
  end)

  it("is not saved, and can be chosen on loading", function()
    local bytes, x = wick.io.dumps(static.trace(net, { IMAGES }, WIDE)), wick.randn(1, 3, 6, 6)
    assert_close(wick.io.loads(bytes)(x), net(x))
    assert(runs == 0)
    assert_close(wick.io.loads(bytes, WIDE)(x), net(x))
    assert(runs == 2)
  end)

  it("shares a program with another, and has a minimum size", function()
    static.register_backend(
      "test.long",
      { supports = { "exp", "sin" }, compile = compile, min_size = 2 }
    )
    local function fn(x) return (x:exp():sin() * 2):exp() end
    local x = wick.randn(3)
    assert_close(wick.compile(fn, { passes = { "test.long", "test.wide" } })(x), fn(x))
    assert(table.concat(compiled, ", ") == "exp sin, mul")
  end)

  it("lets go of its memory with the program", function()
    local function run() wick.compile(net, WIDE)(wick.randn(1, 3, 6, 6)) end
    local function bytes_after_run()
      run()
      modes.settled_bytes() -- the subgraphs go some cycles after the program
      return modes.settled_bytes()
    end
    assert(bytes_after_run() == bytes_after_run())
  end)

  it("is checked, as are its results", function()
    local function run(result)
      static.register_backend(
        "test.bad",
        { supports = { "exp" }, compile = function() return result end }
      )
      return function() wick.compile(wick.exp, { backend = "test.bad" })(wick.ones(3)) end
    end
    expect.error(run(nil), "compile must return a function")
    expect.error(run(wick.sum), "test.bad", "float32 [3]")
    expect.error(function() wick.compile(net, { backend = "dead_code" }) end, "register_backend")
    expect.error(function() static.register_backend("a", { supports = {} }) end, "compile")
    expect.error(function() static.register_backend("a", { compile = print }) end, "supports")
    expect.error(function() static.register_backend("a", {}) end, "supports")
  end)
end)
