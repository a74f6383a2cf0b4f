local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

local equal, raises = expect.equal, expect.error

local function leaf(data) return wick.tensor(data, { requires_grad = true }) end

local function same(spec) return spec end

local calls = 0

-- The running sums of scale * x, made in plain Lua, and how many of them are positive.
local running_sums = wick.custom_op("spec.running_sums", {
  forward = function(x, scale)
    local sums, positive = x:totable(), 0
    for i, item in ipairs(sums) do
      sums[i] = item * scale + (sums[i - 1] or 0)
      positive = positive + (sums[i] > 0 and 1 or 0)
    end
    calls = calls + 1
    return wick.tensor(sums, { dtype = x.dtype }), wick.tensor(positive, { dtype = "int64" })
  end,
  infer = function(x) return x, { shape = {}, dtype = "int64" } end,
  backward = function(ctx, grad)
    local size = #ctx.inputs[1]
    assert(ctx.needs_input_grad[1] and not ctx.needs_input_grad[2] and #ctx.outputs == 2)
    return wick.ones(size, size, { dtype = grad.dtype }):triu():matmul(grad) * ctx.inputs[2]
  end,
})

describe("a custom op", function()
  it("runs eagerly and compiled, with gradients #custom_op", function()
    local function double(data) return wick.tensor(data, { dtype = "float64" }) end
    local function count(n) return wick.tensor(n, { dtype = "int64" }) end
    testing.check(function(x, scale)
      local sums, positive = running_sums(x + 1, scale)
      return sums:square(), positive
    end, {
      inputs = { { double { 0, 1, -5 }, 2 }, { double { 1, 3 }, 0.1 } },
      expected = { { double { 4, 36, 4 }, count(2) }, { double { 0.04, 0.36 }, count(2) } },
      grad = 2,
    })
  end)

  it("is one node with the rules' sizes, and is called on each run #custom_op", function()
    calls = 0
    local program = wick.static.trace(
      function(x) return running_sums(x, x:size(1)) end,
      { wick.spec("x", { "n" }) }
    )
    equal({ calls, program.nodes[#program.nodes].op }, { 0, "custom_op" })
    equal({ program.outputs[1].shape[1], program.outputs[2].dtype }, { "n", "int64" })
    equal({ program { 1, -2 } }, { { 2, -2 }, 1 })
    local x = leaf { 1, 1, 1 }
    equal({ wick.grad(program(x):sum(), x), calls }, { { 9, 6, 3 }, 2 })
  end)

  it("is differentiated inside a compiled function", function()
    local w = leaf { 1, 2 }
    local step = wick.compile(function(x)
      w.grad = nil
      running_sums(w * x, 2):mul(x):sum():backward()
    end)
    for turn = 1, 3 do
      step(wick.tensor { turn, 1 })
      equal(w.grad, { 2 * turn * (turn + 1), 2 })
    end
  end)

  it("may have sizes that are computed, or depend on values", function()
    local split = wick.custom_op("spec.split", {
      forward = function(x) return wick.cat { x, x }, x[x:gt(0)] end,
      infer = function(x)
        return { shape = { 2 * x.shape[1] }, dtype = x.dtype }, { shape = { "?" }, dtype = x.dtype }
      end,
    })
    local program = wick.static.trace(function(x)
      local twice, positive = split(x)
      return twice * 2, positive * 2
    end, { wick.spec("x", { "n" }) })
    equal({ program.outputs[1].shape[1], program.outputs[2].shape[1] }, { "?", "?" })
    equal({ program { 1, -2 } }, { { 2, -4, 2, -4 }, { 2 } })
    raises(function() program(leaf { 1 }):sum():backward() end, "spec.split", "no backward")
  end)

  it("is saved by name, with its plain arguments", function()
    local given
    local definition = {
      forward = function(list, hole, options)
        given = { hole, options }
        return list[1] * list[2]
      end,
      infer = function(list) return list[1] end,
      backward = function(ctx, grad) return { grad * ctx.inputs[1][2] } end,
    }
    local product = wick.custom_op("spec.product", definition)
    local options =
      { mode = "a b%\0'", big = 2 ^ 60 + 2 ^ 9, [-1] = { true, false, 0.1 }, [true] = 3 }
    local weight, path = wick.tensor { 3, 4 }, os.tmpname()
    wick.static
      .trace(function(x) return product({ x, weight }, nil, options) end, { wick.spec("x", { 2 }) })
      :save(path)
    require("wick.core").custom_ops["spec.product"] = nil
    raises(function() wick.load(path) end, '"spec.product" is not registered')
    wick.custom_op("spec.product", definition)
    local loaded, x = wick.load(path), leaf { 1, 2 }
    os.remove(path)
    equal({ loaded(x), wick.grad(loaded(x):sum(), x) }, { { 3, 8 }, { 3, 4 } })
    local back = given[2]
    assert(given[1] == nil and back.mode == options.mode and back.big == options.big)
    assert(back[-1][1] and back[-1][2] == false and back[-1][3] == 0.1)
    equal(tostring(back[true]), "3")
  end)

  it("may call its own program, from another coroutine", function()
    local program
    local descend = wick.custom_op("spec.descend", {
      forward = function(n)
        if n:item() <= 0 then return wick.ones {} end
        return coroutine.wrap(function() return program(n) end)()
      end,
      infer = same,
    })
    program = wick.static.trace(
      function(n) return (descend(n - 1) + descend(n * 0) - 1) * n end,
      { wick.spec("n", {}) }
    )
    equal(program(5), 120)
    assert(not wick.no_grad(program, leaf(3)).requires_grad and program(leaf(3)).requires_grad)
    raises(function() program(1e6) end, "stack overflow")
  end)

  it("has its results checked against the rules #custom_op", function()
    local function check(forward, infer, ...)
      local op = wick.custom_op("spec.faulty", { forward = forward, infer = infer })
      raises(function() op(wick.ones(2)) end, ...)
      raises(function() wick.compile(op)(wick.ones(2)) end, ...)
    end
    check(
      wick.sum,
      same,
      '"spec.faulty"',
      "is float32 [2], but forward returned a tensor (float32 [])"
    )
    check(function(x) return x:double() end, same, "float64 [2]")
    check(function() end, same, "returned nil")
    check(function(x) return x, x end, same, "1 results, but forward returned 2")
    check(function(x) return x:add_(1) end, same, "changed an argument in place")
    check(wick.neg, function() end, "infer must return {shape")
    check(wick.neg, function() return { shape = { -1 }, dtype = "float32" } end, "-1 as a size")
    check(wick.neg, function() return { shape = { 2 }, dtype = "real" } end, "real")
    local place = "spec.lua:" .. debug.getinfo(1, "l").currentline + 1
    check(function() error "no result" end, same, place .. ": no result")
  end)

  it("explains slips", function()
    raises(function() wick.custom_op("a b", {}) end, "custom_op: name must be")
    raises(function() wick.custom_op("a", { forward = same }) end, "infer must be a function")
    raises(function() wick.custom_op("a", { foward = same }) end, 'did you mean "forward"')
    raises(function() running_sums(wick.ones(1), print) end, "spec.running_sums: each argument")
    local lazy =
      wick.custom_op("spec.lazy", { forward = wick.neg, infer = same, backward = function() end })
    raises(function() lazy(leaf(1)):backward() end, "no gradient for argument 1")
    for _, damaged in ipairs { "{ 1", "{ nil _ }", "}", "what", ("{ 1 "):rep(1000) } do
      local run = require("wick.core").internal.custom_op
      raises(function() run("spec.lazy", {}, damaged) end, "damaged")
    end
  end)

  it("survives failed allocations", function()
    expect.survives_failures(function()
      local x = leaf { 1, 2 }
      equal(wick.grad(wick.compile(running_sums)(x, 2):sum(), x), { 4, 2 })
    end)
  end)
end)
