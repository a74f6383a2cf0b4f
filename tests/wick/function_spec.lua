local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

local unpack = table.unpack or unpack

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, raises = expect.equal, expect.error

local function leaf(data) return wick.tensor(data, { requires_grad = true }) end

local function define(name, forward, backward)
  local class = wick.autograd.Function:extend(name)
  class.forward, class.backward = forward, backward
  return class
end

-- Gives k * a * b, a label, exp(a) and the signs of b.
local Mixed = wick.autograd.Function:extend "Mixed"

function Mixed.forward(ctx, a, k, b)
  local grown, signs = a:exp(), b:sign()
  ctx.k = k
  ctx:save_for_backward(a, nil, b, grown)
  ctx:mark_non_differentiable(signs)
  return a * b * k, "label", grown, signs
end

function Mixed.backward(ctx, product_grad, label_grad, grown_grad, signs_grad)
  local a, hole, b, grown = unpack(ctx.saved_tensors)
  assert(label_grad == nil and hole == false and signs_grad.ndim == b.ndim)
  local for_b = ctx.needs_input_grad[3] and product_grad * a * ctx.k or nil
  return product_grad * b * ctx.k + grown_grad * grown, nil, for_b
end

local Reverse = define("Reverse", function(_, t) return t end, function(_, g) return -g end)

local Square = define("Square", function(ctx, t)
  ctx:save_for_backward(t)
  return t * t
end, function(ctx, g) return 2 * g * ctx.saved_tensors[1] end)

local x, y
before_each(function()
  x, y = leaf { 0, 1 }, leaf { 3, -5 }
end)

for _, mode in ipairs { "eager", "compiled" } do
  local wrap = mode == "eager" and function(fn) return fn end or wick.compile

  describe("a Function, " .. mode .. ",", function()
    it("has saved tensors and several inputs and outputs #custom_function", function()
      local run = wrap(Mixed.apply)
      for _ = 1, 2 do
        local product, label, grown, signs = run(x, 2, y)
        equal({ product, label, signs }, { { 0, -10 }, "label", { 1, -1 } })
        assert(product.requires_grad and grown.requires_grad and not signs.requires_grad)
        local both = wick.grad((product + grown):sum(), { x, y }, { retain_graph = true })
        testing.assert_close(both, { { 7, math.exp(1) - 10 }, { 0, 2 } })
        equal(wick.grad(product:sum(), x), { 6, -10 })
      end
    end)

    it("uses its backward in a pass inside the function #custom_function", function()
      local step = wrap(function(input)
        x.grad = nil
        Square.apply(Reverse.apply(x) + input):sum():backward()
      end)
      for turn = 1, 3 do
        step(wick.tensor { turn, 2 })
        equal(x.grad, { -2 * turn, -6 })
      end
      assert(mode == "eager" or step:stats().kernels > 0)
    end)

    it("has second derivatives through saved arguments and results", function()
      local curvature = wrap(function(a, b)
        local product, _, grown = Mixed.apply(a, 2, b)
        local slope = wick.grad((product + grown):sum(), a, { create_graph = true })
        return wick.grad(slope:sum(), { a, b })
      end)
      testing.assert_close(curvature(x, y), { { 1, math.exp(1) }, { 2, 2 } })
    end)

    it("sums a broadcast gradient", function()
      local k = leaf(2)
      equal(wick.grad(wrap(Mixed.apply)(x, 1, k):sum(), k), 1)
    end)

    it("checks and frees what it saved", function()
      local run, inner = wrap(Square.apply), x * 1
      local loss = run(inner):sum()
      inner:add_(1)
      raises(function() loss:backward() end, "changed in place")
      loss = run(x):sum()
      loss:backward { retain_graph = true }
      loss:backward()
      raises(function() loss:backward() end, "retain_graph = true")
      equal(x.grad, { 0, 4 })
    end)

    it("gives a copy of an argument that it returns", function()
      local inner = x * 1
      local result = wrap(Reverse.apply)(inner):mul_(3)
      equal({ inner, wick.grad((result + inner):sum(), x) }, { { 0, 1 }, { -2, -2 } })
    end)

    it("may change an argument that it marks", function()
      local Grow = define("Grow", function(ctx, t)
        ctx:mark_dirty(t)
        ctx:save_for_backward(t)
        return t:mul_(2)
      end, function(ctx, g) return g * ctx.saved_tensors[1] end)
      local result = wrap(function(input)
        local inner = input + 1
        assert(Grow.apply(inner) == inner)
        return inner
      end)(x)
      equal({ result, wick.grad(result:sum(), x) }, { { 2, 4 }, { 2, 4 } })
    end)

    it("may run another pass, or write, in its backward", function()
      local calls = wick.zeros {}
      local Checkpoint = define("Checkpoint", function(ctx, t)
        ctx:save_for_backward(t)
        return t * t * y
      end, function(ctx, g)
        local t = ctx.saved_tensors[1]:detach():requires_grad_()
        wick.enable_grad(function() (t * t * y):backward(g) end)
        return t.grad
      end)
      local Count = define("Count", function(_, t) return t * 1 end, function(_, g)
        calls:add_(1)
        return g
      end)
      wrap(Checkpoint.apply)(x):sum():backward()
      wrap(function(t) return Count.apply(Count.apply(t)) end)(x):sum():backward()
      equal({ x.grad, y.grad, calls }, { { 1, -9 }, { 0, 1 }, 2 })
    end)

    it("reports a fault of its backward when that is due", function()
      local function run(backward)
        local Faulty = define("Faulty", function(_, a) return a * 2 end, backward)
        local result = wrap(Faulty.apply)(x, 1)
        equal(result, { 0, 2 })
        return function() result:sum():backward() end
      end
      local place = "spec.lua:" .. debug.getinfo(1, "l").currentline + 1
      raises(run(function() error "no slope" end), "gradient of Faulty", place .. ": no slope")
      raises(run(nil), "Faulty", "no backward function")
      raises(run(function() end), "no gradient for argument 1")
      raises(run(function(_, g) return g, g end), "argument 2, which is no tensor")
      raises(run(function() return 1 end), "returned 1 for argument 1")
      raises(run(function() return wick.ones(3) end), "shape [3] for an input of shape [2]")
      run(function() return nil end)()
      assert(x.grad == nil)
    end)

    it("survives failed allocations", function()
      expect.survives_failures(function()
        local a = leaf { 0, 1 }
        equal(wick.grad(wrap(Mixed.apply)(a, 2, y):sum(), a), { 6, -10 })
      end)
    end)
  end)
end

describe("a Function", function()
  it("passes the op checks", function()
    local function randn() return wick.randn(2, 3, { dtype = "float64" }) end
    testing.check(function(a, b)
      local product, _, grown = Mixed.apply(a, 3, b)
      return product, grown
    end, {
      inputs = { { randn(), randn() }, { randn(), randn()[1] } },
      reference = function(a, b) return a * b * 3, a:exp() end,
      grad = 2,
    })
  end)

  it("tells eager code what is needed, and may read values", function()
    local needs, holes
    local Probe = define("Probe", function(ctx, a)
      assert(not wick.is_grad_enabled())
      needs, ctx.top = ctx.needs_input_grad, a:amax():item()
      ctx:set_materialize_grads(false)
      return a * 2, a * 3
    end, function(ctx, first, second)
      holes = first == nil
      return second * second:sum():item() * ctx.top, nil, nil
    end)
    equal(wick.grad(select(2, Probe.apply(y, 1, wick.ones(1))):sum(), y), { 6, 6 })
    equal({ needs, holes }, { { true, false, false }, true })
    assert(not wick.no_grad(Probe.apply, y).requires_grad and not needs[1])
  end)

  it("is planned with free sizes, saved and loaded", function()
    local Mean = define("Mean", function(ctx, t)
      ctx.shape = t.shape
      return t:mean()
    end, function(ctx, g) return (-g / ctx.shape[1]):expand(ctx.shape) end)
    local program = wick.static.trace(
      function(t) return Mean.apply(Square.apply(t)) end,
      { wick.spec("x", { "n" }) }
    )
    local path = os.tmpname()
    program:save(path)
    local loaded, long = wick.load(path), leaf { 2, 4, 6, 8 }
    os.remove(path)
    for _, run in ipairs { program, loaded } do
      equal({ wick.grad(run(y), y), wick.grad(run(long), long) }, { { -3, 5 }, { -1, -2, -3, -4 } })
      assert(run:stats().kernels > 0)
    end
  end)

  it("needs no Lua in a program, which can run in the background", function()
    local step = wick.static.trace(function() return wick.grad(Reverse.apply(y):sum(), y) end, {})
    equal(step:start():wait(), { -1, -1 })
  end)

  it("is recorded in a program that is built by hand, and stays in its copies", function()
    local Recompute = define("Recompute", function(ctx, t)
      ctx.twice = t * 2
      return t * t
    end, function(ctx, g)
      local t = ctx.twice:detach():requires_grad_()
      wick.enable_grad(function() t:square():backward(g) end)
      return t.grad
    end)
    local p = wick.static.Program()
    local input = p:input("x", { "n" })
    local result = Recompute.apply(input)
    p:value(result):set { name = "result" }
    local copy = p:clone { for_test = true }
    local slope = wick.static.gradients({ result:sum() }, { input })[1]
    local function run(program, wanted)
      return wick.static.Executor():run(program, { feed = { x = { 1, 2 } }, fetch = { wanted } })[1]
    end
    equal({ run(p, slope), run(copy, "result") }, { { 4, 8 }, { 1, 4 } })
  end)

  it("may have sizes that depend on values in a traced backward", function()
    local Counted = define("Counted", function(ctx, t)
      ctx:save_for_backward(t)
      return t * 1
    end, function(ctx, g) return g * ctx.saved_tensors[1]:nonzero():size(1) end)
    local run = wick.compile(Counted.apply)
    equal({ wick.grad(run(x):sum(), x), wick.grad(run(y):sum(), y) }, { { 1, 1 }, { 2, 2 } })
  end)

  it("lets go of its ctx with its results", function()
    local alive = setmetatable({}, { __mode = "k" })
    local Keeper = define("Keeper", function(ctx, t)
      alive[ctx], ctx.input, ctx.output = true, t, t * 2
      return ctx.output
    end, function(ctx) return ctx.output end)
    local before = settled_bytes()
    local kept = { Keeper.apply(y), Keeper.apply(y) }
    kept[2] = nil
    settled_bytes()
    assert(next(alive) and not next(alive, (next(alive))))
    equal(wick.grad(kept[1]:sum(), y), { 6, -10 })
    kept[1], y = nil, leaf { 1, 2 }
    equal({ settled_bytes(), next(alive) }, { before })
  end)

  it("inherits, and explains slips", function()
    local Flat = Square:extend "Flat"
    function Flat.backward(_, g) return g end
    equal(wick.grad(Flat.apply(y):sum(), y), { 1, 1 })
    raises(function() Square:apply(x) end, "Square: call apply with a dot")
    raises(function() Square(x) end, "Square.apply(...)")
    raises(function() wick.autograd.Function.extend "F" end, "colon")
    raises(function() define("Empty").apply(x) end, "Empty: it has no forward")
    raises(function()
      define("List", function() return { x } end).apply(x)
    end, "separate values")
    raises(function()
      define("F", function(ctx) ctx:save_for_backward(1) end).apply()
    end, "a tensor")
    local function marks_another(ctx) return ctx:mark_dirty(y), x * 1 end
    raises(function() define("F", marks_another).apply(x) end, "mark_dirty")
  end)
end)
