local expect = require "tests.support.expect"
local modes = require "wick.testing.modes"
local testing = require "wick.testing"
local wick = require "wick"

local nn, checkpoint = wick.nn, wick.autograd.checkpoint

local function plain(fn, ...) return fn(...) end

local function blocks(count, width, dropout)
  wick.manual_seed(1)
  local net = {}
  for i = 1, count do
    local layers = { nn.Linear(width, width), nn.Tanh(), nn.Dropout(dropout) }
    net[i] = nn.Sequential { layers[1], layers[2], layers[3], nn.Linear(width, width), nn.GELU() }
  end
  return nn.Sequential(net)
end

local function through(call, net, x)
  for i = 1, net:len() do
    x = call(net[i], x)
  end
  return x:square():mean()
end

local function saved_and_loaded(program) return wick.io.loads(wick.io.dumps(program)) end

describe("autograd.checkpoint", function()
  local WAYS = {
    eagerly = function(loss)
      return function(x) loss(x):backward() end
    end,
    ["in a compiled step"] = function(loss)
      return wick.compile(function(x) loss(x):backward() end)
    end,
    ["in a compiled forward pass"] = function(loss)
      local compiled = wick.compile(loss)
      return function(x) compiled(x):backward() end
    end,
    ["in a program built by hand"] = function(loss)
      local program = wick.static.Program()
      wick.static.append_backward(loss(program:input("x", { "batch", 4 })))
      return program
    end,
  }
  for name, way in pairs(WAYS) do
    it("gives the same gradients and draws " .. name .. " #recompute", function()
      local function run(call, make, dropout)
        local net, found = blocks(3, 4, dropout), {}
        local step = make(function(x) return through(call, net, x) end)
        for i = 1, 2 do
          for _, param in ipairs(net:parameters()) do
            param.grad = nil
          end
          step(wick.randn(5, 4))
          found[i] = { wick.rand(1) }
          for _, param in ipairs(net:parameters()) do
            table.insert(found[i], param.grad:clone())
          end
        end
        return found
      end
      for _, dropout in ipairs { 0, 0.4 } do
        expect.equal(run(checkpoint, way, dropout), run(plain, WAYS.eagerly, dropout))
      end
    end)
  end

  it("keeps less memory, eagerly and in a plan #recompute", function()
    local function measure(call)
      local net, x = blocks(12, 16, 0.1), wick.randn(256, 16)
      modes.settled_bytes()
      local before = wick.memory_stats().live_bytes
      local loss = through(call, net, x)
      modes.settled_bytes()
      local kept = wick.memory_stats().live_bytes - before
      loss:backward()
      local step = wick.compile(function() through(call, net, x):backward() end)
      step()
      assert(step:stats().kernels > 0, "it was not planned")
      return kept, step:stats().arena_bytes
    end
    local kept, arena = measure(plain)
    local kept_now, arena_now = measure(checkpoint)
    assert(
      kept_now < kept / 3 and arena_now < arena / 2,
      kept_now / kept .. " " .. arena_now / arena
    )
  end)

  it("has derivatives of any order, for arguments and for what the function closes over", function()
    local function fn(x, w)
      local h = x:sin() * w
      local results = checkpoint(function(a, scale, same)
        local inner = checkpoint(wick.tanh, a * h * scale)
        return { y = inner * w, view = inner:t(), same = same, place = a:argmax() }
      end, x, 2, h)
      return results.y + results.view:t() * results.same
    end
    local function reference(x, w)
      local h = x:sin() * w
      return (x * h * 2):tanh() * (w + h)
    end
    local x, w = wick.randn(2, 3, { dtype = "float64" }), wick.randn(3, { dtype = "float64" })
    testing.check(fn, { inputs = { { x, w } }, reference = reference, grad = 2 })
  end)

  it("runs each hook once, and leaves .grad alone under wick.grad", function()
    local w, calls = wick.tensor({ 3 }, { requires_grad = true }), 0
    local h = w * 2
    for _, tensor in ipairs { w, h } do
      tensor:register_hook(function() calls = calls + 1 end)
    end
    expect.equal(wick.grad(checkpoint(function() return h * w end), w):item(), 12)
    expect.equal({ calls, w.grad == nil }, { 2, true })
  end)

  it("takes free sizes, branches, compiled functions, and calls that need no gradient", function()
    local inner = wick.compile(function(a) return a:sin() end)
    local function fn(x)
      local n = x:size(1)
      local y = checkpoint(function(a, size) return inner(a):reshape(size, 1) * n end, x, n)
      local z = checkpoint(function(a)
        return wick.cond(a:sum():gt(0), function() return a:exp() end, function() return -a end)
      end, x)
      return y + z + checkpoint(wick.ones, 1)
    end
    local function reference(x) return x:sin():unsqueeze(2) * #x + x:exp() + 1 end
    local inputs =
      { { wick.rand(2, { dtype = "float64" }) }, { wick.rand(3, { dtype = "float64" }) } }
    testing.check(fn, { inputs = inputs, reference = reference, grad = 1 })
    local x = inputs[2][1]:requires_grad_()
    local program = wick.static.trace(fn, { wick.spec("x", { "n" }, "float64") })
    testing.assert_close(wick.grad(program(x):sum(), x), wick.grad(reference(x):sum(), x))
  end)

  it("is saved with a program", function()
    local program = wick.static.trace(
      function(x) return checkpoint(wick.square, x) end,
      { wick.spec("x", { "n" }) }
    )
    local x = wick.tensor({ 1, 2 }, { requires_grad = true })
    expect.equal(wick.grad(saved_and_loaded(program)(x):sum(), x):totable(), { 2, 4 })
  end)

  it("lets running statistics change", function()
    for _, way in ipairs { WAYS.eagerly, WAYS["in a compiled step"] } do
      local x, grads = wick.randn(5, 4), {}
      for i, call in ipairs { plain, checkpoint } do
        local norm = nn.BatchNorm1d(4)
        way(function(batch) return call(norm, call(norm, batch)):exp():sum() end)(x)
        grads[i] = norm.weight.grad
      end
      testing.assert_close(grads[2], grads[1])
    end
  end)

  for name, way in pairs(WAYS) do
    it("winds back buffers and generators, which advance once, " .. name, function()
      local function run(call, make)
        wick.manual_seed(2)
        local generator = wick.random.Generator(1)
        local net = nn.Sequential { nn.spectral_norm(nn.Linear(4, 4)), nn.BatchNorm1d(4) }
        local function fn(x) return net(x) * wick.rand({ 4 }, { generator = generator }) end
        local step = make(function(x) return call(fn, call(call, fn, x)):exp():sum() end)
        step(wick.randn(5, 4))
        net:zero_grad()
        step(wick.randn(5, 4))
        local next_draw = wick.rand({ 4 }, { generator = generator })
        return {
          net[1].weight_orig.grad,
          net[1].weight_u,
          net[2].running_var,
          next_draw,
          net[2].num_batches_tracked,
        }
      end
      local expected = run(plain, WAYS.eagerly)
      for i, found in ipairs(run(checkpoint, way)) do
        testing.assert_close(found, expected[i])
      end
    end)
  end

  it("repeats a module in the mode of its first call", function()
    for _, wrap in ipairs { function(net) return net end, wick.compile } do
      local net = nn.Sequential { nn.Dropout(0.5) }
      local x = wick.ones(64, { requires_grad = true })
      local y = checkpoint(checkpoint, wrap(net), x)
      net:eval()
      expect.equal(wick.grad(y:sum(), x):totable(), y:totable())
      expect.equal(net[1].training, false)
    end
  end)

  it("winds back what a compiled function updates, but not what is written once", function()
    local x, scale = wick.ones(1, { requires_grad = true }), wick.ones(1)
    local y = checkpoint(wick.compile(function(a) return a * scale:mul_(2):clone() end), x)
    expect.equal({ wick.grad(y, x):item(), scale:item() }, { 2, 2 })
    local is_ready = false
    y = checkpoint(function(a)
      if not is_ready then is_ready = scale:fill_(7) ~= nil end
      return a * scale
    end, x)
    expect.equal({ wick.grad(y, x):item(), scale:item() }, { 7, 7 })
  end)

  it("notices a change to any tensor that the function read, and other draws", function()
    local x, mask = wick.zeros(3, { requires_grad = true }), wick.ones(3)
    local function masked(a) return a * mask end
    for _, y in ipairs {
      checkpoint(masked, x),
      checkpoint(wick.compile(masked), x),
      checkpoint(function(pair) return pair[1] * pair[2] end, { x, mask }),
    } do
      mask:fill_(5)
      expect.error(function() y:sum():backward() end, "changed in place")
    end
    local is_training = false
    local y = checkpoint(function(a) return nn.dropout(a * 2, 0.5, is_training) end, x)
    is_training = true
    expect.error(function() y:sum():backward() end, "other random draws")
  end)

  it("refuses what it could not repeat", function()
    local w = wick.tensor({ 3 }, { requires_grad = true })
    for _, wrap in ipairs { plain, function(fn) return wick.compile(fn)() end } do
      expect.error(function()
        wrap(function()
          return checkpoint(function(x) return x:mul_(2) end, w * 1)
        end)
      end, "changes an input in place")
    end
    local x = wick.ones(1)
    for _, changed in ipairs { x, w } do
      local y = checkpoint(function(a) return (a + w):square() end, x)
      wick.no_grad(changed.add_, changed, 1)
      expect.error(function() y:backward() end, "changed in place")
    end
    local h = w * 2
    h = checkpoint(function() return h:exp() end)
    expect.error(function() h:backward() end, "other tensors the second time")
    local once = checkpoint(wick.exp, w)
    once:backward { retain_graph = true }
    once:backward()
    expect.error(function() once:backward() end, "freed by an earlier backward pass")
    expect.error(function() checkpoint(3) end, "checkpoint: the first argument must be a function")
    expect.error(function() checkpoint(error, "own") end, "own")
  end)

  it("survives failing allocations", function()
    local w, calls = wick.ones(2, { requires_grad = true }), wick.zeros(1)
    local function loss(x)
      return checkpoint(function(a) return nn.dropout(a * w, 0.5) + calls:add_(1) end, x):sum()
    end
    expect.survives_failures(function() wick.grad(loss(w * 2), w) end)
    expect.survives_failures(function()
      wick.compile(function() return wick.grad(loss(w * 2), w) end)()
    end)
  end)
end)
