local expect = require "tests.support.expect"
local wick = require "wick"

local static, assert_close = wick.static, wick.testing.assert_close

local X = wick.spec("x", { "n", 3 })
local SUPPORTED = { "add", "mul", "exp", "tanh", "t", "sum", "rand_like", "dropout" }

local function outline(nodes)
  local ops = {}
  for i, node in ipairs(nodes) do
    ops[i] = node.op == "call" and "(" .. outline(node.arguments.body.nodes) .. ")" or node.op
  end
  return table.concat(ops, " ")
end

local function outcome(fn, rows)
  wick.manual_seed(rows)
  local x = wick.randn(rows, 3)
  return { x, fn(x) }
end

local function check(fn, expected, options)
  local program = static.trace(fn, { X })
  static.partition(program, SUPPORTED, options)
  assert(outline(program.nodes) == expected, outline(program.nodes))
  for _, rows in ipairs { 2, 5 } do
    assert_close(outcome(program, rows), outcome(fn, rows))
  end
  return program
end

describe("partition #subgraph_partition", function()
  it("joins all that is connected, across unrelated nodes", function()
    check(function(x)
      local a, other = x:exp(), x:sin()
      local b = x:tanh()
      return (a * b + other):relu()
    end, "sin (exp tanh mul add) relu")
    check(function(x)
      local a = x:exp()
      return a:sin(), a + 1
    end, "(exp add) sin")
  end)

  it("makes no cycle, also through another group", function()
    check(function(x)
      local a = x:exp() + 1
      return (a * a:sin()):tanh()
    end, "(exp add) sin (mul tanh)")
    check(function(x)
      local a, b = x:exp(), x:tanh()
      return a * b:sin(), b + a:cos()
    end, "tanh sin (exp mul) cos add")
  end)

  it("leaves groups below the minimum size", function()
    local function fn(x) return (x:exp():sin():tanh() + 1):cos() end
    check(fn, "exp sin (tanh add) cos")
    check(fn, "(exp) sin (tanh add) cos", { min_size = 1 })
    check(fn, "exp sin tanh add cos", { min_size = 3 })
  end)

  it("moves no read across a write, also through a view", function()
    check(function(x)
      local h = x:sin()
      local view = h:t()
      local before = h:exp() * 2
      view:add_(1)
      return (before + h):tanh()
    end, "sin t (exp mul) add (add tanh)")
  end)

  it("keeps draws and effects in their order", function()
    check(function(x)
      local a = x:exp()
      local first = wick.rand_like(a)
      return wick.nn.dropout(x), (a + 1) * first
    end, "(exp add) rand_like dropout mul")
    check(function(x) return wick.nn.dropout(x:exp(), 0.5, false) + 1 end, "(exp dropout add)")
    check(function(x)
      local a = x:exp() + 1
      static.assert(x:isfinite())
      return (a * 2):tanh()
    end, "(exp add) isfinite assert (mul tanh)")
  end)

  it("passes gradients, from outside and inside", function()
    local w = wick.randn(3):requires_grad_()
    local function fn(x) return ((x * w):tanh():sin() + w):exp():sum() end
    local program, x = check(fn, "(mul tanh) sin (add exp sum)"), wick.randn(4, 3):requires_grad_()
    assert_close(wick.grad(program(x), { x, w }), wick.grad(fn(x), { x, w }))
    check(function(input)
      local h = (input * w + 1):tanh()
      return wick.grad((h * h):exp():sum(), h)
    end, "(mul add) tanh (mul exp) sum grad")
  end)

  it("keeps names, takes a function, and is saved", function()
    local program = static.trace(function(x) return (x:exp() + 1):sin() end, { X })
    program.nodes[2]:set { name = "shifted" }
    local nodes = static.partition(program, function(node) return node.op ~= "sin" end)
    assert(#nodes == 1 and nodes[1] == program.nodes[1] and nodes[1].name == "subgraph_1")
    local loaded, x = wick.io.loads(wick.io.dumps(program)), wick.randn(2, 3)
    assert(outline(loaded.nodes) == "(exp add) sin" and loaded.outputs[1].shape[1] == "n")
    local fetched = static.Executor():run(loaded, { feed = { x = x }, fetch = { "shifted" } })
    assert_close(fetched[1], x:exp() + 1)
  end)

  it("checks its arguments", function()
    local program = static.trace(wick.exp, { X })
    expect.error(function() static.partition(wick.exp, {}) end, "partition", "a program")
    expect.error(function() static.partition(program) end, "a list of op names or a function")
    expect.error(function() static.partition(program, { "Conv" }) end, "name of an op", "Conv")
    expect.error(function() static.partition(program, {}, { min_size = 0 }) end, "min_size")
    assert(#static.partition(program, { "linalg.inv", "conv2d" }) == 0)
  end)
end)
