local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

local unpack = table.unpack or unpack

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, raises, nn, to_program = expect.equal, expect.error, wick.nn, wick.autograd.to_program

local function leaf(data) return wick.tensor(data, { requires_grad = true }) end

local function names_of(program)
  local names = {}
  for i, input in ipairs(program.inputs) do
    names[i] = input.name
  end
  return table.concat(names, " ")
end

local x, y
before_each(function()
  x, y = leaf { 1, 2 }, leaf { 3, 5 }
end)

describe("to_program", function()
  it("gives a program of the leaves that were used #tape_to_graph", function()
    local function compute(b, a)
      local shared = (2 - b * 0.1) * a + 7
      return wick.cat({ shared, b }):amax(), shared:double():sum() / 3
    end
    local program, leaves = to_program { compute(y, x) }
    assert(#leaves == 2 and leaves[1] == y and leaves[2] == x)
    equal(names_of(program), "input1 input2")
    local a, b = leaf { -1, 4 }, leaf { 0.5, 9 }
    testing.assert_close({ program(a, b) }, { compute(a, b) })
    testing.assert_close(wick.grad(program(a, b), { a, b }), wick.grad(compute(a, b), { a, b }))
    assert(program:stats().kernels > 0)
  end)

  it("takes a model, with its data as named inputs #tape_to_graph", function()
    local net = nn.Sequential {
      nn.Conv2d(1, 2, 3),
      nn.ReLU(),
      nn.MaxPool2d(2),
      nn.Flatten(),
      nn.Linear(2, 3),
    }
    local function batch() return wick.randn(4, 1, 4, 4), wick.randn(4, 3) end
    local images, targets = batch()
    local program, leaves =
      to_program(nn.mse_loss(net(images), targets), { images = images, targets = targets })
    equal(names_of(program), "images targets input3 input4 input5 input6")
    assert(leaves[1] == images and leaves[3] == net:parameters()[2])
    leaves[1], leaves[2] = batch()
    testing.assert_close(program(unpack(leaves)), nn.mse_loss(net(leaves[1]), leaves[2]))
  end)

  it("makes an input of a saved tensor that needs no gradient", function()
    local factor = wick.tensor { 10, 20 }
    local program, leaves = to_program((x * factor):sum() + (y * factor):sum())
    equal(leaves, { { 1, 2 }, { 10, 20 }, { 3, 5 } })
    equal(program({ 1, 1 }, { 1, 2 }, { 0, 1 }), 5)
  end)

  it("finds a chosen input through its views, in any layout", function()
    local data = wick.tensor { { 1, 2 }, { 3, 4 } }
    local program = to_program(x * data[2] + data:select(2, 1), { data, x })
    equal(program(data:t(), { 10, 100 }), { 21, 402 })
  end)

  it("starts from inner values, and keeps numbers exact", function()
    local inner = x:double():exp()
    local program, leaves = to_program(inner * 0.1 + y:sum(), { inner })
    equal({ #leaves, program({ 1, 3 }, { 0, 0 }) }, { 2, { 0.1, 3 * 0.1 } })
    equal(to_program(x)(y), y)
  end)

  it("keeps the booleans that an op passes to others", function()
    local grid = wick.ones(2, 2, { requires_grad = true })
    local program = to_program(wick.addmm(x, grid, grid, { beta = 0, alpha = 3 }), { x, grid })
    equal(program({ 0 / 0, 1 }, wick.eye(2)), { { 3, 0 }, { 0, 3 } })
  end)

  it("repeats writes", function()
    local function compute(a, b)
      local grid = wick.stack { a, b }
      local row = grid[2]
      grid:select(2, 1):mul_(b)
      grid[{ 1, 2 }] = 7
      return grid:add_(1), row * 2
    end
    local program = to_program { compute(x, y) }
    local a, b = wick.tensor { 2, 3 }, wick.tensor { { 4, 0 }, { 5, 0 } }:select(2, 1)
    equal({ program(a, b) }, { compute(a, b) })
  end)

  it("has an input for a leaf that is gone", function()
    local result = leaf { 1, 2 } + x
    settled_bytes()
    local program, leaves = to_program(result)
    equal({ leaves[1], program({ 1, 1 }, { 2, 3 }) }, { false, { 3, 4 } })
  end)

  it("says what it cannot express", function()
    raises(function() to_program(x + wick.ones(2)) end, "add used a float32 [2] tensor", "inputs")
    raises(function() to_program(wick.ones(2)) end, "to_program: output 1 was not recorded")
    raises(function() to_program(x * 2, { y }) end, 'no use of input "input1"')
    raises(function() to_program(x * 2, { x, x }) end, "listed twice")
    raises(function() to_program({ x, 1 }) end, "each of outputs must be a tensor")
    raises(function() to_program {} end, "a tensor or a list")
    raises(function() to_program(wick.compile(wick.exp)(x)) end, "inside a compiled call")
    raises(function() wick.compile(to_program)(x) end, "eager tape")
    local clamped = wick.no_grad(wick.clamp_, x * 2, 0, 1)
    raises(function() to_program(clamped:sum()) end, "a result of mul was changed in place")
    local loss = (x * y):sum()
    loss:backward()
    raises(function() to_program(loss) end, "retain_graph = true")
  end)

  it("survives failed allocations", function()
    expect.survives_failures(function() to_program((x * wick.ones(2)):add_(2)) end)
  end)
end)
