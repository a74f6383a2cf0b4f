local expect = require "tests.support.expect"
local wick = require "wick"

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, raises = expect.equal, expect.error

local function leaf(data) return wick.tensor(data, { requires_grad = true }) end

local x, y
before_each(function()
  x, y = leaf { 1, 2 }, leaf { 3, 5 }
end)

describe("backward", function()
  it("reaches every leaf that asks #backward", function()
    local frozen = wick.tensor { 2, 4 }
    local middle = x * y - x:square() / frozen
    middle:neg():sum():backward()
    equal({ x.grad, y.grad }, { { -2, -4 }, { -1, -2 } })
    assert(frozen.grad == nil and middle.grad == nil and x.is_leaf and not middle.is_leaf)
  end)

  it("accumulates until .grad is cleared or replaced", function()
    x:mul(2):sum():backward()
    x:mul(3):sum():backward()
    equal(x.grad, { 5, 5 })
    x.grad = nil
    x:sum():backward()
    equal(x.grad, { 1, 1 })
    x.grad = wick.tensor { 10, 20 }
    x:sum():backward()
    equal(x.grad, { 11, 21 })
  end)

  it("gives each leaf a gradient of its own, in its dtype and layout", function()
    local seed, turned = wick.ones(2), wick.ones(3, 2, { dtype = "float64" }):t():requires_grad_()
    x:add(y):backward(seed)
    x.grad:mul_(7)
    equal({ y.grad, seed }, { { 1, 1 }, { 1, 1 } })
    turned:float():sum():backward()
    equal({ turned.grad.dtype, turned.grad:stride() }, { "float64", { 1, 2 } })
  end)

  it("sums over every use of a value #fan_out_gradients", function()
    local function gradient(input)
      local shared, total = input * input, 0
      for i = 1, 50 do
        total = total + shared * i
      end
      return wick.grad(total:sum(), input)
    end
    equal(gradient(x), { 2550, 5100 })
    local rough = leaf { 0.1, 1 / 3 }
    assert(gradient(rough):tobytes() == gradient(rough):tobytes())
  end)

  it("takes time in proportion to the nodes, not the paths", function()
    local doubled = x
    for _ = 1, 100 do
      doubled = doubled + doubled
    end
    equal(wick.grad(doubled:sum(), x), { 2 ^ 100, 2 ^ 100 })
  end)

  it("needs a seed of the right shape for more than one element", function()
    local z = x * y
    raises(function() z:backward() end, "shape [2] needs a gradient")
    raises(function() z:backward { 1, 2, 3 } end, "has shape [3], but its result has [2]")
    z:backward { 1, -1 }
    equal(x.grad, { 3, -5 })
    raises(function() wick.ones(1):backward() end, "does not require gradients")
  end)

  it("can be limited to some inputs", function()
    x:mul(y):sum():backward { inputs = { y } }
    equal({ y.grad, x.grad == nil }, { { 1, 2 }, true })
  end)

  it("repeats only if the graph is retained #retain_graph", function()
    local loss = (x * y):sum()
    loss:backward { retain_graph = true }
    loss:backward()
    raises(function() loss:backward() end, "gradient of mul", "retain_graph = true")
    equal(x.grad, { 6, 10 })
  end)

  it("keeps only what it reads, and lets go of that #saved_tensor_release", function()
    local w = wick.ones(10000, { requires_grad = true })
    local function live() return settled_bytes() and wick.memory_stats().live_bytes end
    local before = live()
    local loss = ((w + 1) * 2):exp():add(1):sum()
    local saved = live() - before
    assert(saved >= 40000 and saved < 41000, saved)
    wick.grad(loss, w)
    assert(live() - before < 1000)
  end)

  it("leaves no cycle behind with create_graph", function()
    local function step()
      local w = leaf { 1, 2 }
      w:exp():sum():backward { create_graph = true }
      assert(w.grad.requires_grad)
    end
    local before = settled_bytes()
    step()
    equal(settled_bytes(), before)
  end)

  it("walks a long history without recursion", function()
    local z = x
    for _ = 1, 100000 do
      z = -z
    end
    equal(wick.grad(z:sum(), x), { 1, 1 })
  end)
end)

describe("wick.grad", function()
  it("gives chosen gradients and leaves .grad alone #functional_grad", function()
    local middle, unused = x * y, leaf(1)
    local loss = middle:square():sum()
    equal(wick.grad(loss, x, { retain_graph = true }), { 18, 100 })
    equal(
      wick.grad(loss, { middle, y, y }, { retain_graph = true }),
      { { 6, 20 }, { 6, 40 }, { 6, 40 } }
    )
    raises(function() wick.grad(x:sum(), { x, unused }) end, "input 2", "allow_unused")
    equal(wick.grad(x:sum(), { unused, x }, { allow_unused = true }), { false, { 1, 1 } })
    assert(wick.grad(x:sum(), unused, { allow_unused = true }) == nil)
    assert(x.grad == nil and y.grad == nil)
  end)

  it("starts from several outputs, with given or default seeds", function()
    equal(wick.grad({ x * 2, x:sum() }, x, { grad_outputs = { { 1, 10 }, false } }), { 3, 21 })
    equal(wick.grad(x * y, x, { grad_outputs = wick.tensor { 1, 0 } }), { 3, 0 })
    equal(wick.grad(x, x, { grad_outputs = { 4, 5 } }), { 4, 5 })
    raises(function() wick.grad({ x, y }, x, { grad_outputs = { x } }) end, "2 outputs but 1")
    raises(function() wick.grad(x:sum(), {}) end, "must not be empty")
    raises(function() wick.grad(x:sum(), wick.ones(1)) end, "input 1 does not require")
  end)

  it("gives derivatives of any order", function()
    local derivative = x ^ 4
    for _, due in ipairs { { 4, 32 }, { 12, 48 }, { 24, 48 }, { 24, 24 } } do
      derivative = wick.grad(derivative:sum(), x, { create_graph = true })
      equal(derivative, due)
    end
    assert(not wick.grad((x ^ 4):sum(), x).requires_grad)
  end)
end)

describe("requires_grad", function()
  it("is for float leaves", function()
    raises(function() wick.arange(2, { requires_grad = true }) end, "floating-point", "int64")
    raises(function() (x * 2):requires_grad_(false) end, "only a leaf", "detach")
    x.requires_grad = false
    assert(not (x * 2).requires_grad and (x * y).requires_grad)
  end)

  it("is not dropped silently where only numbers are read", function()
    raises(function() return y + { x[1], 0 } end, "wick.stack")
    raises(function() wick.ones(2):copy_ { x[1], 0 } end, "wick.stack")
    raises(function() wick.ones(1, 2)[1] = { x[1], 0 } end, "wick.stack")
    raises(function() y:add(y, { alpha = x[1] }) end, "alpha is read as a number", "detach")
    equal(wick.no_grad(wick.add, y, { x[1], 0 }, { alpha = x[2] }), { 5, 5 })
  end)

  it("does not pass to integer results, or through detach", function()
    assert(not (y:gt(1).requires_grad or y:long().requires_grad or wick.ones_like(y).requires_grad))
    equal(wick.grad((x * x:detach()):sum(), x), { 1, 2 })
  end)
end)

describe(".grad", function()
  it("must be like its tensor", function()
    raises(function() x.grad = wick.ones(3) end, "float32 [2], but is float32 [3]")
    raises(function() x.grad = wick.ones(2):double() end, "float64")
    raises(function() x.grad = 0 end, "expected a tensor")
  end)

  it("cannot come to own its tensor", function()
    local a, b = wick.ones(2), wick.ones(2)
    raises(function() a.grad = a end, "detach")
    raises(function() a.grad = a[{}] end, "detach")
    a.grad = b[{}]
    raises(function() b.grad = a end, "detach")
    raises(function() b.grad = a[{}] end, "detach")
  end)
end)

describe("a write", function()
  local WRITES = {
    ["in place"] = function(t) t:mul_(2) end,
    ["through a view"] = function(t) t[1] = 0 end,
    ["by set"] = function(t) t:set(1, 0) end,
    ["from a table"] = function(t) t:copy_ { 0, 0 } end,
    ["through out"] = function(t) wick.neg(wick.ones(2), { out = t }) end,
  }
  for name, write in pairs(WRITES) do
    it(name .. " to a value that backward needs is an error", function()
      local result, operand, hidden = x:exp(), wick.ones(2), x:exp()
      local losses = { result:sum(), (x * operand):sum(), hidden:sum() }
      write(result)
      write(operand)
      write(hidden:detach())
      for _, loss in ipairs(losses) do
        raises(function() loss:backward() end, "changed in place")
      end
    end)

    it(name .. " to a leaf needs no_grad", function()
      raises(function() write(x) end, "leaf that requires gradients", "no_grad")
      equal(x, { 1, 2 })
      wick.no_grad(write, x)
      assert(x.is_leaf and x:get(1) ~= 1)
    end)
  end

  it("to a value that backward does not need is fine", function()
    local offset = wick.ones(2)
    local loss = (x + offset):sum()
    offset:zero_()
    equal(wick.grad(loss, x), { 1, 1 })
  end)

  it("cannot be recorded through a view made under no_grad", function()
    local z = x * 2
    local view = wick.no_grad(function() return z[1] end)
    raises(function() view:mul_(2) end, "made under no_grad")
  end)
end)

describe("the grad mode", function()
  local function records() return (x * 2).requires_grad end

  it("nests, and passes arguments and results through", function()
    local function inner(...) return records(), wick.enable_grad(records), records(), ... end
    local options = { dim = 1 }
    local a, b, c, hole, last = wick.no_grad(inner, nil, options)
    equal({ a, b, c, records() }, { false, true, false, true })
    assert(hole == nil and last == options)
    raises(function() wick.no_grad(1) end, "no_grad: ", "a function, got 1")
  end)

  it("ends with an error, which passes unchanged", function()
    local thrown = {}
    assert(select(2, pcall(wick.no_grad, error, thrown)) == thrown)
    assert(wick.is_grad_enabled() and records())
  end)

  it("belongs to its coroutine", function()
    local paused = coroutine.wrap(function()
      return wick.no_grad(function()
        coroutine.yield(records())
        return records()
      end),
        records()
    end)
    equal({ paused(), records() }, { false, true })
    equal({ paused() }, { false, true })
    assert(wick.no_grad(function() return coroutine.wrap(records)() end))
  end)

  it("does not stop a backward pass", function()
    local loss = (x * y):sum()
    wick.no_grad(loss.backward, loss)
    equal(x.grad, { 3, 5 })
  end)
end)
