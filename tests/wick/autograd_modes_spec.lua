-- What autograd promises, held eagerly and with the passes inside a compiled function.
local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

local unpack = table.unpack or unpack

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, raises, nn = expect.equal, expect.error, wick.nn

local function leaf(data) return wick.tensor(data, { requires_grad = true }) end

local function live_bytes() return settled_bytes() and wick.memory_stats().live_bytes end

local x, y
before_each(function()
  x, y = leaf { 1, 2 }, leaf { 3, 5 }
end)

for _, mode in ipairs { "eager", "compiled" } do
  local wrap = mode == "eager" and function(fn) return fn end or wick.compile

  describe(mode .. " autograd", function()
    it("reaches every leaf that asks #backward", function()
      local frozen, late = wick.tensor { 2, 4 }, wick.tensor({ 0, 1 }):requires_grad_()
      wrap(function() (x * y - x:square() / frozen + late:exp()):neg():sum():backward() end)()
      testing.assert_close(
        { x.grad, y.grad, late.grad },
        { { -2, -4 }, { -1, -2 }, { -1, -math.exp(1) } }
      )
      assert(frozen.grad == nil)
    end)

    it("gives chosen gradients and leaves .grad alone #functional_grad", function()
      local unused = leaf(1)
      y.grad = wick.ones(2)
      local found = wrap(function()
        local middle = x * y
        return wick.grad(
          { middle:square():sum(), y:sum() },
          { middle, unused, y },
          { allow_unused = true }
        )
      end)()
      equal({ found, y.grad, x.grad }, { { { 6, 20 }, false, { 7, 41 } }, { 1, 1 } })
    end)

    it("starts from several outputs, with given or default seeds #output_gradients", function()
      local step = wrap(function(seed)
        x.grad, y.grad = nil, nil
        local product = x * y
        wick.autograd.backward({ product, product:sum(), x:square() }, { seed, false, { 1, 0 } })
      end)
      step(wick.tensor { 1, 10 })
      equal({ x.grad, y.grad }, { { 8, 55 }, { 2, 22 } })
      step(wick.tensor { 0, 0 })
      equal({ x.grad, y.grad }, { { 5, 5 }, { 1, 2 } })
      wrap(function()
        wick.autograd.backward { x:sum(), y:sum() }
        wick.autograd.backward(x * y, { 1, 2 }, { inputs = y })
        wick.autograd.backward(x * 1, { y:detach() })
      end)()
      equal({ x.grad, y.grad }, { { 9, 11 }, { 3, 7 } })
      raises(wrap(function() wick.autograd.backward { x * 2 } end), "needs a gradient")
      raises(wrap(function() wick.autograd.backward({ x, y }, { x }) end), "2 tensors but 1")
      raises(wrap(function() wick.autograd.backward {} end), "must not be empty")
    end)

    it("repeats a pass only if the graph is retained #retain_graph", function()
      local passes = wrap(function(count)
        local loss = (x * y):sum()
        wick.autograd.backward(loss, { retain_graph = true })
        for _ = 2, count do
          loss:backward()
        end
      end)
      passes(2)
      equal(x.grad, { 6, 10 })
      raises(function() passes(3) end, "retain_graph = true")
    end)

    it("overwrites, accumulates, skips and resets gradients #gradient_accumulation", function()
      local net = nn.Module:extend("Three")()
      net.added, net.replaced, net.skipped = nn.Parameter(x), nn.Parameter(y), nn.Parameter(x * 1)
      net.skipped.requires_grad = false
      local step = wrap(function(input)
        net.replaced.grad = nil
        ((net.added + net.replaced + net.skipped) * input):sum():backward()
      end)
      for turn = 1, 3 do
        step(wick.tensor { turn, 1 })
      end
      equal({ net.added.grad, net.replaced.grad, net.skipped.grad }, { { 6, 3 }, { 3, 1 } })
      wrap(function() net:zero_grad(false) end)()
      equal({ net.added.grad, net.replaced.grad }, { { 0, 0 }, { 0, 0 } })
      step(wick.ones(2))
      equal(net.added.grad, { 1, 1 })
      wrap(function() net:zero_grad() end)()
      assert(net.added.grad == nil and net.replaced.grad == nil)
    end)

    it("sums over every use, the latest first #fan_out_gradients", function()
      equal(wrap(function() return wick.grad((x * x + x):sum(), x) end)(), { 3, 5 })
      -- In float32, only (-1e8 + 1e8) + 1 gives 1.
      local ordered = wrap(function() return wick.grad((x * 1 + x * 1e8 + x * -1e8):sum(), x) end)
      equal({ ordered(), ordered() }, { { 1, 1 }, { 1, 1 } })
    end)

    it("stops at a detached value, which keeps its data #detach", function()
      local cut, loss, slope = wrap(function(input)
        local detached = wick.detach(input * 3)
        return detached, (input * detached):sum(), wick.grad((input * detached):sum(), input)
      end)(x)
      equal(
        { cut, slope, wick.grad(loss, x), cut.requires_grad },
        { { 3, 6 }, { 3, 6 }, { 3, 6 }, false }
      )
      wrap(wick.detach)(x):fill_(7)
      equal(x, { 7, 7 })
    end)

    it("pauses and resumes recording, whatever the training mode #grad_mode", function()
      local dropout = nn.Dropout(1)
      local run = wrap(function(input)
        return wick.no_grad(function()
          local resumed = wick.enable_grad(
            function() return dropout(input * 2) + wick.no_grad(wick.mul, input, 10) end
          )
          return resumed, dropout(input * 2), wick.is_grad_enabled()
        end)
      end)
      for _, case in ipairs { { true, 0 }, { false, 2 } } do
        dropout:train(case[1])
        local resumed, paused, enabled = run(x)
        equal({ paused, paused.requires_grad, enabled }, { x * case[2], false, false })
        equal(wick.grad(resumed:sum(), x), { case[2], case[2] })
        assert(wick.is_grad_enabled() and dropout.training == case[1])
      end
    end)

    it("spends nothing on branches that get no gradient #gradient_pruning", function()
      local w, other =
        wick.ones(1000, { requires_grad = true }), wick.ones(1000, { requires_grad = true })
      local frozen, counts = wick.ones(1000), wick.ones(1000, { dtype = "int64" })
      local function side()
        return other:exp():tanh():detach() + frozen:exp():tanh() + (counts * counts):float()
      end
      local ready = side()
      local function costs(branch)
        local run = wrap(function() return (w:exp() + branch()):sum() end)
        run():backward()
        w.grad = nil
        local before = live_bytes()
        local loss = run()
        local saved, allocations = live_bytes() - before, wick.memory_stats().allocations
        loss:backward()
        return { saved, wick.memory_stats().allocations - allocations }
      end
      equal(costs(side), costs(function() return ready end))
      assert(other.grad == nil and frozen.grad == nil and counts.grad == nil)
      local function kernels(fn)
        local compiled = wick.compile(fn, { passes = false })
        compiled()
        return compiled:stats().kernels
      end
      equal(
        kernels(function() return wick.grad((w:exp() + side()):sum(), w) end),
        kernels(function() return wick.grad((w:exp() + ready):sum(), w) end)
          + kernels(function() return wick.no_grad(side) end)
      )
    end)

    it("flows through reshaped, sliced and indexed results #view_gradients", function()
      local w = leaf { 1, 2, 3, 4, 5, 6 }
      local pieces = wrap(function()
        local grid = w:square():reshape(2, 3)
        local picks = wick.tensor({ 3, 3, 1 }, { dtype = "int64" })
        return grid:t()[1], grid[{ 2, { 2, 3 } }], grid[{ 1, picks }]
      end)
      local function gradient(a, b, c) return wick.grad(a:sum() + 10 * b:sum() + 100 * c:sum(), w) end
      local due = { 202, 0, 1200, 8, 100, 120 }
      equal({ gradient(pieces()), wrap(function() return gradient(pieces()) end)() }, { due, due })
    end)

    it("keeps only the buffers that it reads #saved_tensor_release", function()
      local w = wick.ones(10000, { requires_grad = true })
      local run = wrap(function() return ((w + 1) * 2):exp():add(1):sum() end)
      wick.grad(run(), w)
      local before = live_bytes()
      local loss = run()
      local saved = live_bytes() - before
      assert(saved >= 40000 and saved < 41000, saved)
      wick.grad(loss, w)
      assert(live_bytes() - before < 1000)
    end)

    it("keeps each call's own state #stateful_op_gradients", function()
      local dropout, pool = nn.Dropout(0.5), nn.MaxPool2d(2)
      local layer = wrap(function(a, image) return dropout(a), pool(image) end)
      local calls = {}
      for i = 1, 4 do
        local ones, image = wick.ones(64, { requires_grad = true }), wick.zeros(1, 1, 2, 2)
        image:view(4):set(i, 1)
        calls[i] = { ones, image:requires_grad_(), layer(ones, image) }
      end
      assert(not wick.equal(calls[1][3], calls[2][3]))
      for _, i in ipairs { 2, 4, 1, 3 } do
        local ones, image, dropped, pooled = unpack(calls[i])
        equal(wick.grad(dropped:sum() + pooled:sum(), { ones, image }), { dropped, image })
      end
    end)

    it("has second derivatives of broadcast arithmetic #second_order_elementwise", function()
      local a, b = leaf { { 1 }, { 2 } }, leaf { 1, 2, 4 }
      -- Of f = sum((a op b)^2), the gradients of sum(df/da) + sum(df/db).
      local DUE = {
        add = { { { 12 }, { 12 } }, { 8, 8, 8 } },
        sub = { { { 0 }, { 0 } }, { 0, 0, 0 } },
        mul = { { { 70 }, { 98 } }, { 22, 34, 58 } },
        div = { { { -1.9375 }, { -6.5 } }, { 18, 0.375, -0.0703125 } },
      }
      for name, due in pairs(DUE) do
        local second = wrap(function()
          local first = wick.grad(
            wick[name](a, b):square():sum(),
            { a, b },
            { create_graph = true }
          )
          return wick.grad(first[1]:sum() + first[2]:sum(), { a, b })
        end)
        testing.assert_close(second(), due, { msg = name })
        testing.gradcheck(wick[name], { a, b }, { order = 2 })
      end
    end)
  end)
end
