local expect = require "tests.support.expect"
local wick = require "wick"

local unpack = table.unpack or unpack

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, raises = expect.equal, expect.error

local function leaf(data) return wick.tensor(data, { requires_grad = true }) end

local x, seen
local function note(gradient) seen[#seen + 1] = gradient:totable() end
local function tenfold(gradient) return gradient * 10 end

before_each(function()
  x, seen = leaf { 1, 2 }, {}
end)

describe("a hook", function()
  it("observes or replaces a gradient until it is removed #gradient_hooks", function()
    local watching, scaling = x:register_hook(note), x:register_hook(tenfold)
    x:register_hook(note)
    local function gradient()
      x.grad, seen = nil, {}
      local inner = x * 3
      inner:register_hook(function(g) return g + 1 end)
      inner:square():add(inner):add(x):sum():backward()
      return x.grad
    end
    -- 3 * (2 * inner + 1 + 1) + 1
    equal({ gradient(), seen }, { { 250, 430 }, { { 25, 43 }, { 250, 430 } } })
    scaling:remove()
    watching:remove()
    watching:remove()
    equal({ gradient(), seen }, { { 25, 43 }, { { 25, 43 } } })
  end)

  it("sees each pass's gradient, not .grad, and serves wick.grad", function()
    x:register_hook(note)
    x:register_hook(tenfold)
    x:sum():backward()
    x:sum():backward()
    equal({ x.grad, wick.grad(x:sum(), x) }, { { 20, 20 }, { 10, 10 } })
    equal(seen, { { 1, 1 }, { 1, 1 }, { 1, 1 } })
  end)

  it("is not called for a gradient that the pass does not need", function()
    local y = leaf { 3, 4 }
    local side = y * 2
    side:register_hook(note)
    y:register_hook(note)
    wick.grad((x * side):sum(), x)
    equal(#seen, 0)
  end)

  it("belongs to one result, and to the value before a write", function()
    local first, second = unpack(x:mul(1):chunk(2))
    second:register_hook(tenfold)
    local inner = first + second
    inner:register_hook(note)
    inner:mul_(2):sum():backward()
    equal({ x.grad, seen }, { { 2, 20 }, { { 2 } } })
  end)

  it("takes part in a second derivative", function()
    local inner = x:square()
    inner:register_hook(function(g) return g * x end)
    local slope = wick.grad(inner:sum(), x, { create_graph = true })
    equal({ slope, wick.grad(slope:sum(), x) }, { { 2, 8 }, { 4, 8 } })
  end)

  it("stays with a parameter that is given other memory", function()
    local layer = wick.nn.Linear(1, 1)
    layer.bias:register_hook(tenfold)
    layer:to "float64"
    layer(wick.ones(1, 1):double()):sum():backward()
    equal(layer.bias.grad, { 10 })
  end)

  it("fires when its tensor, and every leaf, is gone", function()
    local loss = (function()
      local w, factor = leaf { 1, 2 }, wick.tensor(5)
      w:register_hook(function(g) note(g * factor) end)
      return w:sum()
    end)()
    settled_bytes()
    loss:backward()
    equal(seen, { { 5, 5 } })
  end)

  it("may add and remove hooks, run other passes and coroutines, and free tensors", function()
    local loss, once, later = (x * 2):sum()
    once = x:register_hook(function(g)
      once:remove()
      later:remove()
      x:register_hook(note)
      loss:free()
      local w = leaf(3)
      local slope = coroutine.wrap(function() return wick.grad(w * w, w) end)()
      assert(not wick.is_grad_enabled())
      return g * slope
    end)
    later = x:register_hook(error)
    x:register_hook(tenfold)
    loss:backward()
    equal({ x.grad, #seen, x.grad.requires_grad }, { { 120, 120 }, 0, false })
    x:sum():backward()
    equal(seen, { { 10, 10 } })
  end)

  it("reports its faults", function()
    local function run(hook)
      local inner = x * 2
      inner:register_hook(hook)
      return function() inner:sum():backward() end
    end
    local place = "spec.lua:" .. debug.getinfo(1, "l").currentline + 1
    raises(run(function() error "too steep" end), "in a hook: ", place .. ": too steep")
    raises(run(function(g) return g:sum() end), "float32 [2], but returned float32 []")
    raises(run(function(g) return g:double() end), "returned float64 [2]")
    raises(run(function() return true end), "nothing or a tensor, but returned true")
    raises(run(function() x:set_(wick.ones(2)) end), "set_: cannot be called")
    raises(coroutine.wrap(run(coroutine.yield)), "in a hook", "yield")
    raises(function() wick.ones(1):register_hook(note) end, "does not require gradients")
    raises(function() x:register_hook(1) end, "register_hook: the hook must be a function")
    raises(function() x.register_hook(note) end, "colon")
    assert(x.grad == nil and wick.is_grad_enabled())
  end)

  it("survives failed allocations", function()
    expect.survives_failures(function()
      local w = leaf { 1, 2 }
      w:register_hook(tenfold)
      wick.no_grad(w.set_, w, wick.ones(2))
      equal(wick.grad(w:sum(), w), { 10, 10 })
    end)
  end)
end)

describe("a hook's function", function()
  local function collect()
    for _ = 1, 5 do
      collectgarbage()
    end
  end

  local function hook_on_itself(tensor, alive)
    local function hook(g) return g * tensor:detach() end
    alive[hook] = true
    return tensor, tensor:register_hook(hook)
  end

  it("goes with its tensor, also if it refers to that", function()
    local alive = setmetatable({}, { __mode = "k" })
    hook_on_itself(x * 2, alive)
    hook_on_itself(leaf { 1 }, alive)
    hook_on_itself(hook_on_itself(x * 2, alive):exp(), alive)
    collect()
    collect()
    assert(next(alive) == nil)
  end)

  it("goes when it is removed", function()
    local alive = setmetatable({}, { __mode = "k" })
    local _, handle = hook_on_itself(x, alive)
    handle:remove()
    collect()
    assert(next(alive) == nil and handle)
  end)

  it("stays while a history leads to it, whenever collections come", function()
    local inner = hook_on_itself(x * 2, {})
    collect()
    local loss = inner:sum()
    inner = nil
    collect()
    loss:backward()
    equal({ x.grad, inner }, { { 4, 8 } })
  end)

  it("leaves a loop's memory flat", function()
    local w, most = wick.ones(250000, { requires_grad = true }), 0
    local before = settled_bytes()
    for _ = 1, 200 do
      hook_on_itself(w * 2, {}):sum():backward()
      most = math.max(most, wick.memory_stats().live_bytes)
    end
    assert(most - before < 60e6, most - before)
  end)
end)

describe("a hook and a compiled function", function()
  it("fires on a parameter, whenever it comes or goes #gradient_hooks", function()
    local step = wick.compile(function(input)
      x.grad = nil
      x:mul(input):sum():backward()
      return x.grad * 1, wick.grad(x:sum(), x)
    end)
    local input = wick.tensor { 3, 4 }
    for _ = 1, 2 do
      equal({ step(input) }, { { 3, 4 }, { 1, 1 } })
      assert(step:stats().kernels > 0)
      local handle = x:register_hook(tenfold)
      equal({ step(input) }, { { 30, 40 }, { 10, 10 } })
      handle:remove()
    end
    equal(step:stats().traces, 1)
  end)

  it("fires once on an input when the pass is outside", function()
    local square = wick.compile(function(input) return input * input end)
    x:register_hook(note)
    local result = square(x)
    result:register_hook(tenfold)
    result:sum():backward()
    equal(seen, { { 20, 40 } })
    assert(square:stats().kernels > 0)
  end)

  for _, inside in ipairs { false, true } do
    it("fires on a traced value in each run #gradient_hooks", function()
      local run = wick.compile(function(input)
        local inner = input * 2
        local early = inner:square()
        local count = inner:nonzero():size(1)
        inner:register_hook(note)
        inner:register_hook(tenfold)
        local loss = (early + inner * count):sum()
        if inside then loss:backward() end
        return loss
      end)
      for turn = 1, 3 do
        local input = leaf { turn, 1 }
        local loss = run(input)
        if not inside then loss:backward() end
        equal({ #seen, seen[turn] }, { turn, { 4 * turn + 2, 6 } })
        equal(input.grad, { 80 * turn + 40, 120 })
      end
      equal(run:stats().traces, 1)
    end)
  end

  it("is added and removed by each run", function()
    local step = wick.compile(function()
      local handle = x:register_hook(tenfold)
      local hooked = wick.grad(x:sum(), x)
      handle:remove()
      return hooked, wick.grad(x:sum(), x)
    end)
    for _ = 1, 3 do
      equal({ step() }, { { 10, 10 }, { 1, 1 } })
    end
  end)

  it("is added and removed by each run of a pruned program", function()
    local p = wick.static.Program()
    local slope = p:record(function()
      local handle = x:register_hook(tenfold)
      local hooked = wick.grad(x:sum(), x)
      handle:remove()
      return hooked
    end)
    for _ = 1, 2 do
      equal(wick.static.Executor():run(p, { fetch = { slope } }), { { 10, 10 } })
    end
    equal(wick.grad(x:sum(), x), { 1, 1 })
  end)

  it("is kept by the program, until its handle removes it", function()
    local handles = {}
    local program = wick.static.trace(function(input)
      local inner = input * 2
      handles[#handles + 1] = inner:register_hook(function(g) return g * 10 end)
      return inner:sum()
    end, { wick.spec("x", { "n" }) })
    settled_bytes()
    equal(wick.grad(program(x), x), { 20, 20 })
    assert(tostring(program):find "register_hook")
    local path = os.tmpname()
    raises(function() program:save(path) end, "Lua function as a hook")
    os.remove(path)
    handles[1]:remove()
    equal(wick.grad(program(x), x), { 2, 2 })
  end)

  it("refuses to show part of a gradient", function()
    local inner, outer = wick.compile(function(input)
      local doubled = input * 2
      return doubled, doubled:sum()
    end)(x)
    inner:register_hook(note)
    raises(function() outer:backward() end, "in a hook", "one result of a compiled call")
    local view = wick.compile(function(input)
      local column = input:mul(2):view(2, 1)
      return column, column:sum()
    end)(x)
    raises(function() view:register_hook(note) end, "one result of a compiled call")
  end)
end)
