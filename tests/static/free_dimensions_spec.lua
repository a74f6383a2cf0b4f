local expect = require "tests.support.expect"
local wick = require "wick"

local unpack = table.unpack or unpack

local nn, spec, trace, equal = wick.nn, wick.spec, wick.static.trace, expect.equal

local function shapes_of(program)
  local shapes = {}
  for i, output in ipairs(program.outputs) do
    shapes[i] = table.concat(output.shape, ",")
  end
  return table.concat(shapes, " ")
end

--- Checks the shapes that tracing infers, then results and gradients at each size of `n`.
local function check(fn, shape, inferred, sizes)
  local program = trace(fn, { spec("x", shape) })
  assert(shapes_of(program) == inferred, shapes_of(program))
  for _, size in ipairs(sizes or { 4, 7, 4 }) do
    local fixed = {}
    for i, given in ipairs(shape) do
      fixed[i] = given == "n" and size or given
    end
    local x = wick.randn(fixed, { requires_grad = true })
    local actual, expected = { program(x) }, { fn(x) }
    equal(actual, expected)
    equal(wick.grad(actual[1]:square():sum(), x), wick.grad(expected[1]:square():sum(), x))
  end
  return program
end

describe("a free dimension", function()
  it("passes through elementwise ops #partial_shape_inference", function()
    local function body(x) return (x * wick.ones(2, 1, 3)):tanh(), x:gt(0) end
    check(body, { "n", 1 }, "2,n,3 n,1")
  end)

  it(
    "passes through layers, which take their shapes from the rest #partial_shape_inference",
    function()
      local conv, linear = nn.LazyConv2d(5, 3, { stride = 2 }), nn.LazyLinear(2)
      check(
        function(x) return linear(conv(x):flatten(2)), conv(x) end,
        { "n", 3, 7, 9 },
        "n,2 n,5,3,4"
      )
      equal({ conv.weight.shape, linear.weight.shape }, { { 5, 3, 3, 3 }, { 2, 60 } })
      check(nn.LazyConv1d(4, 3), { 2, 6, "n" }, "2,4,?")
      check(nn.LazyLinear(4), { 2, "n", 6 }, "2,n,4")
    end
  )

  it("passes through slices, pieces and joins of other dims #partial_shape_inference", function()
    local function body(x)
      local left, right = unpack(x:split(4, 2))
      return wick.cat({ right, x, left }, 2), right, x[{ {}, { 2, 4 } }], x:unbind(2)[6]
    end
    check(body, { "n", 6 }, "n,12 n,2 n,3 n")
  end)

  it("can itself be sliced, cut and joined #partial_shape_inference", function()
    local function body(x)
      local head, tail = unpack(x:split { 3, x:size(1) - 3 })
      return wick.cat { tail, x }, head, x[{ { 2, -1 } }], x:tensor_split(3)[3], x:chunk(2)[2]
    end
    check(body, { "n", 2 }, "?,2 3,2 ?,2 ?,2 ?,2")
    check(function(x) return unpack(x:tensor_split(2)) end, { "n" }, "? ?", { 0, 1, 5 })
  end)

  it("refuses a size at which the number of pieces is another", function()
    local function total(x)
      local sum = 0
      for i, piece in ipairs(x:chunk(3)) do
        sum = sum + piece:sum() * i
      end
      return sum
    end
    local program = check(total, { "n" }, "", { 3, 5, 9 })
    expect.error(function() program(wick.ones(4)) end, "chunk (", "gives 2 results", "gave 3")
    expect.error(
      function() trace(wick.unbind, { spec("x", { "n" }) }) end,
      "depends on a free size"
    )
  end)

  it("joins an empty vector, also one whose own size is free", function()
    check(function(x) return wick.cat({ wick.zeros(0), x, x }, 2) end, { "n", 2 }, "n,4")
    local function grow(so_far, x) return wick.cat({ so_far, x }, 2) end
    local program = trace(grow, { spec("so_far", { "k" }), spec("x", { "n", 2 }) })
    assert(shapes_of(program) == "n,2")
    equal(program(wick.zeros(0), wick.ones(3, 2)), wick.ones(3, 2))
    expect.error(
      function() program(wick.zeros(1), wick.ones(3, 2)) end,
      "cat (",
      "dim 2 is out of range"
    )
  end)
end)
