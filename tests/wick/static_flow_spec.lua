local core = require "wick.core"
local expect = require "tests.support.expect"
local forms = require "tests.support.forms"
local shell = require "tests.support.shell"
local wick = require "wick"

local equal, raises = expect.equal, expect.error
local cond, while_loop, spec = wick.cond, wick.while_loop, wick.spec

local in_every_form, leaf = forms.each, forms.leaf

local function collatz_steps(n)
  local function step(value, steps)
    local halve, triple =
      function() return value:floor_divide(2) end, function() return value * 3 + 1 end
    return cond((value % 2):eq(0), halve, triple), steps + 1
  end
  return select(2, while_loop(function(value) return value:gt(1) end, step, { n, 0 }))
end

describe("cond", function()
  it("runs one branch, with nested results, nesting, captures and gradients #cond", function()
    local scale = wick.tensor { 10 }
    local function body(x)
      local doubled = x * 2
      return cond(x:sum():gt(0), function()
        local inner = cond(
          x:sum():gt(5),
          function() return doubled * x end,
          function() return doubled * scale end
        )
        return { y = inner, tag = "t", { x:sum() } }
      end, function() return { y = -x, tag = "t", { x:long():floor_divide(0):float():sum() } } end)
    end
    in_every_form(body, { spec("x", { "n" }) }, function(fn)
      local small, large = leaf { 1, 2 }, leaf { 6 }
      local a, b = fn(small), fn(large)
      assert(a.tag == "t")
      equal({ a.y, a[1][1], b.y }, { { 20, 40 }, 3, { 72 } })
      equal({ wick.grad(a.y:sum(), small), wick.grad(b.y:sum(), large) }, { { 20, 20 }, { 24 } })
      raises(function() fn(wick.tensor { -1 }) end, "division by zero")
    end)
  end)

  it("may give another size in each branch, and depend on a free size", function()
    local function body(x)
      local all = cond(
        x:sum():gt(0),
        function() return x end,
        function() return wick.cat { x, x } end
      )
      return all:sum() / all:size(1)
    end
    in_every_form(
      body,
      { spec("x", { "n" }) },
      function(fn) equal({ fn(wick.tensor { 1, 3 }), fn(wick.tensor { -1, -5 }) }, { 2, -3 }) end
    )
  end)

  it("steps the optimizer of the branch that is taken", function()
    for _, wrap in ipairs { function(fn) return fn end, wick.compile } do
      local w = leaf { 8 }
      local function stepper(opt)
        return function()
          opt:zero_grad()
          w:square():sum():backward()
          opt:step()
        end
      end
      local slow, quick =
        wick.optim.SGD({ w }, { lr = 0.125 }), wick.optim.SGD({ w }, { lr = 0.25 })
      local step = wrap(function(flag) cond(flag, stepper(slow), stepper(quick)) end)
      for _, case in ipairs { { true, 6 }, { false, 3 }, { true, 2.25 } } do
        step(wick.tensor(case[1]))
        equal(w, { case[2] })
      end
    end
  end)

  it("gives copies", function()
    local function body(x)
      local function same() return x end
      return cond(x:sum():gt(0), same, same):zero_(), x
    end
    in_every_form(
      body,
      { spec("x", { 1 }) },
      function(fn) equal({ fn(wick.ones(1)) }, { { 0 }, { 1 } }) end
    )
  end)

  it("refuses branches that do not fit together", function()
    local function compiled(if_true, if_false, test)
      return function()
        wick.compile(function(x)
          return cond(
            test or x:sum():gt(0),
            function() return if_true(x) end,
            function() return if_false(x) end
          )
        end)(wick.ones(2))
      end
    end
    raises(compiled(wick.neg, wick.sum), "static_flow_spec.lua:", "float32 [2] and float32 []")
    raises(compiled(wick.neg, function(x) return x, 1 end), "result 2 differs")
    raises(compiled(wick.neg, wick.neg, wick.ones(2)), "one element")
    raises(compiled(wick.neg, wick.neg, 1), "the test must be")
    assert(not core.is_tracing())
  end)

  it("keeps a branch's values inside it", function()
    local function body(x)
      local inner
      cond(x:sum():gt(0), function() inner = x + 1 end, function() end)
      return inner * 2
    end
    raises(function() wick.compile(body)(wick.ones(1)) end, "another trace")
  end)

  it("has a limit on nesting", function()
    local function nest(x, depth)
      if depth == 0 then return x end
      return cond(x:gt(0), function() return nest(x + 1, depth - 1) end, function() return x end)
    end
    equal(wick.compile(nest)(wick.tensor(1), 32), 33)
    raises(function() wick.compile(nest)(wick.tensor(1), 33) end, "nested over 32 deep")
  end)
end)

describe("while_loop", function()
  it("turns as often as the data says, or not at all", function()
    in_every_form(collatz_steps, { spec("n", {}, "int64") }, function(fn)
      for n, steps in pairs { [1] = 0, [6] = 8, [27] = 111 } do
        equal(fn(wick.tensor(n, { dtype = "int64" })), steps)
      end
    end)
  end)

  it("is differentiated from outside, and to second order from inside", function()
    local function power(x, n)
      local function body(product, i) return product * x, i + 1 end
      return (while_loop(function(_, i) return i:lt(n) end, body, { wick.ones_like(x), 0 }))
    end
    local four = wick.tensor(4)
    in_every_form(power, { spec("x", { "n" }), spec("n", {}) }, function(fn)
      local x = leaf { 2, 3 }
      equal(wick.grad(fn(x, four):sum(), x), { 32, 108 })
    end)
    local curvature = wick.compile(
      function(x, n)
        return wick.grad(wick.grad(power(x, n):sum(), x, { create_graph = true }):sum(), x)
      end
    )
    equal(curvature(leaf { 2, 3 }, four), { 48, 108 })
  end)

  it("writes into an outer tensor at a position from the state", function()
    local function squares(x)
      local out = wick.zeros_like(x)
      while_loop(function(i) return i:le(x:size(1)) end, function(i)
        out[i] = x[i]:square()
        return i + 1
      end, { 1 })
      return out
    end
    in_every_form(
      squares,
      { spec("x", { "n" }) },
      function(fn)
        equal({ fn(wick.tensor { 1, 2, 3 }), fn(wick.tensor { 4 }) }, { { 1, 4, 9 }, { 16 } })
      end
    )
  end)

  it("refuses a state that changes its form", function()
    local function loop(body)
      local function test(x) return x:sum():lt(9) end
      return function()
        wick.compile(function(x) return while_loop(test, body, { x }) end)(wick.ones(2))
      end
    end
    raises(loop(function(x) return wick.cat { x, x } end), "from float32 [2] to float32 [4]")
    raises(loop(function(x) return x, x end), "the state has 1 items, but the body returned 2")
    raises(loop(function() return "x" end), "a tensor or a number")
  end)

  it(
    "carries state, stacks outputs, stops at a cap or at once, nests and has gradients #while_loop",
    function()
      local function inner(h, n)
        return (
          while_loop(
            function(_, i) return i:lt(n) end,
            function(v, i) return v:sin(), i + 1 end,
            { h, 0 }
          )
        )
      end
      local function body(h, w, n, cap)
        local state, turns, outputs, counts = while_loop(
          function(_, i) return i:lt(n) end,
          function(s, i)
            local new = inner(s.h:matmul(w):tanh(), i)
            return { h = new }, i + 1, { twice = new * 2 }, i
          end,
          { { h = h }, 0 },
          { stack = true, max_iterations = cap }
        )
        return wick.cat { state.h:unsqueeze(1), outputs.twice } + (turns + counts:sum()) / 8
      end
      local function by_hand(h, w, n, cap)
        local rows, turns = {}, math.min(n:item(), cap:item())
        for i = 1, turns do
          h = h:matmul(w):tanh()
          for _ = 2, i do
            h = h:sin()
          end
          rows[i] = h * 2
        end
        table.insert(rows, 1, h)
        return wick.stack(rows) + turns * (turns + 1) / 16
      end
      local cases = {}
      for i, sizes in ipairs { { 2, 3, 9 }, { 1, 9, 2 }, { 3, 0, 9 }, { 2, 3, 0 } } do
        cases[i] =
          { wick.randn(sizes[1], 2), wick.randn(2, 2), forms.long(sizes[2]), forms.long(sizes[3]) }
      end
      local specs = {
        spec("h", { "batch", 2 }),
        spec("w", { 2, 2 }),
        spec("n", {}, "int64"),
        spec("cap", {}, "int64"),
      }
      forms.agree(body, by_hand, specs, cases)
    end
  )

  it("gives empty stacks of the right shapes after no turn", function()
    local function body(x)
      return select(
        2,
        while_loop(
          function(v) return v:sum():lt(0) end,
          function(v) return v, wick.zeros(x:size(1) * 2 + 1, 3), v:gt(0), v:masked_select(v:gt(0)) end,
          { x },
          { stack = true }
        )
      )
    end
    in_every_form(body, { spec("x", { "n" }) }, function(fn)
      local computed, mask, picked = fn(wick.ones(2))
      equal({ mask.shape, picked.shape }, { { 0, 2 }, { 0, 0 } })
      assert(mask.dtype == "bool" and computed.ndim == 3)
    end)
    local function planned(x)
      local function step() return wick.zeros(x:size(1) * 2 + 1, 3) end
      return while_loop(function() return x:sum():lt(0) end, step, {}, { stack = true })
    end
    in_every_form(
      planned,
      { spec("x", { "n" }) },
      function(fn) equal(fn(wick.ones(2)).shape, { 0, 5, 3 }) end
    )
  end)

  it("takes a free size as state, and one tensor as two items", function()
    local function body(x)
      local function step(i, a, b) return i - 1, a * 2, b * 3, i end
      local state = { x:size(1), x, x }
      return while_loop(function(i) return i:gt(0) end, step, state, { stack = true })
    end
    in_every_form(body, { spec("x", { "n" }) }, function(fn)
      local x = leaf { 1, 2 }
      local i, a, b, counts = fn(x)
      equal({ i, a, b, counts }, { 0, { 4, 8 }, { 9, 18 }, { 2, 1 } })
      equal(wick.grad((a + b):sum(), x), { 13, 13 })
    end)
  end)

  it("stacks what an output was at its turn", function()
    local function body(x)
      local total = x:clone()
      local function step() return total:add_(1) end
      return while_loop(
        function() return total:lt(99) end,
        step,
        {},
        { stack = true, max_iterations = 3 }
      )
    end
    in_every_form(body, { spec("x", {}) }, function(fn) equal(fn(wick.tensor(1)), { 2, 3, 4 }) end)
  end)

  it("refuses bad options, and outputs that cannot be stacked", function()
    for _, wrap in ipairs { function(fn) return fn end, wick.compile } do
      local function loop(body, options)
        local function test(i) return i:lt(3) end
        return wrap(function() return while_loop(test, body, { 1 }, options) end)
      end
      local function count(i) return i + 1 end
      raises(loop(count, { max_iterations = -1 }), "while_loop: max_iterations must")
      raises(loop(count, { max_iterations = 0.5 }), "while_loop: max_iterations must")
      raises(loop(count, { max_iteration = 1 }), "max_iterations")
      raises(loop(count, { stack = 1 }), "stack must be true or false")
      local function growing(i) return i + 1, wick.zeros(i) end
      raises(loop(growing, { stack = true }), "from float32 [1] to float32 [2]")
    end
    raises(function()
      while_loop(
        function() return false end,
        function(x) return x, x:item() end,
        { 1 },
        { stack = true }
      )
    end, "the body is traced for the shapes")
  end)

  it("prints its blocks, and can be inlined", function()
    local program = wick.static.trace(collatz_steps, { spec("n", {}, "int64") })
    assert(tostring(program):find "body = block%(.*if_true = block%(.*floor_divide")
    local twice = wick.compile(function(n) return program(program(n)) end)
    equal(twice(wick.tensor(6, { dtype = "int64" })), 3)
  end)

  it(
    "loads from a frozen file",
    function() equal(wick.load(shell.root .. "/tests/fixtures/flow_v1.wick")(27), 111) end
  )

  it("refuses a file whose blocks are out of order", function()
    local bytes = shell.read(shell.root .. "/tests/fixtures/flow_v1.wick")
    local damaged, count = bytes:gsub('(block\\":)3', "%11")
    assert(count == 1)
    raises(function() wick.io.loads(damaged) end, "it must use block 3 next")
  end)

  it("survives the failure of each allocation", function()
    local function use()
      local program = wick.static.trace(collatz_steps, { spec("n", {}, "int64") })
      equal(wick.io.loads(wick.io.dumps(program))(3), 7)
    end
    assert(expect.survives_failures(use) > 100)
  end)
end)
