local expect = require "tests.support.expect"
local forms = require "tests.support.forms"
local modes = require "wick.testing.modes"
local testing = require "wick.testing"
local wick = require "wick"

local equal, raises = expect.equal, expect.error
local leaf = forms.leaf
local scan, spec, static = wick.scan, wick.spec, wick.static

local function running_sum(total, x) return total + x, total + x end

-- Calls a function with room for so many more float32 elements.
local function within_room(elements, fn, ...)
  modes.settled_bytes()
  wick.set_memory_limit(wick.memory_stats().live_bytes + 4 * elements)
  local ok, first, second = pcall(fn, ...)
  wick.set_memory_limit(nil)
  assert(ok, first)
  return first, second
end

describe("scan", function()
  it("runs a recurrent cell on several inputs and states, captures and free sizes #scan", function()
    local function cell(w, state, x)
      local gates = (wick.cat({ x.input, state.h }, 2):matmul(w) * x[1]):chunk(2, 2)
      local c = gates[1]:sigmoid() * state[1] + gates[2]:tanh()
      return { c, h = c:tanh() }, { h = c:tanh(), { c:sum() } }
    end
    local function summary(state, hs, sums)
      return wick.cat { state[1]:flatten(), state.h:flatten(), hs:flatten(), sums }
    end
    for _, reverse in ipairs { false, true } do
      local function body(inputs, scales, h, w)
        local function step(state, x) return cell(w, state, x) end
        local init = { wick.zeros_like(h), h = h }
        local state, ys = scan(step, init, { scales, input = inputs }, { reverse = reverse })
        return summary(state, ys.h, ys[1][1])
      end
      local function by_hand(inputs, scales, h, w)
        local state, hs, sums = { wick.zeros_like(h), h = h }, {}, {}
        for turn = 1, #inputs do
          local t = reverse and #inputs + 1 - turn or turn
          local y
          state, y = cell(w, state, { scales[t], input = inputs[t] })
          hs[t], sums[t] = y.h, y[1][1]
        end
        if #inputs == 0 then return summary(state, wick.zeros(0), wick.zeros(0)) end
        return summary(state, wick.stack(hs), wick.stack(sums))
      end
      local cases = {}
      for i, sizes in ipairs { { 4, 2 }, { 1, 3 }, { 0, 2 } } do
        local steps, batch = sizes[1], sizes[2]
        cases[i] =
          { wick.randn(steps, batch, 3), wick.rand(steps), wick.randn(batch, 2), wick.randn(5, 4) }
      end
      local specs = {
        spec("x", { "steps", "batch", 3 }),
        spec("scales", { "steps" }),
        spec("h", { "batch", 2 }),
        spec("w", { 5, 4 }),
      }
      forms.agree(body, by_hand, specs, cases)
    end
  end)

  it("nests, with a branch inside #scan", function()
    local function body(x)
      return select(
        2,
        scan(function(total, row)
          return scan(function(sum, item)
            local new = wick.cond(
              item:gt(0),
              function() return sum + item end,
              function() return sum * item end
            )
            return new, new
          end, total, row)
        end, 0.5, x)
      )
    end
    local function by_hand(x)
      local total, all = wick.tensor(0.5), {}
      for i, item in x:flatten():iter() do
        total = item:item() > 0 and total + item or total * item
        all[i] = total
      end
      return wick.stack(all):reshape(x.shape)
    end
    local specs = { spec("x", { "rows", "columns" }) }
    forms.agree(body, by_hand, specs, { { wick.randn(3, 2) }, { wick.randn(2, 4):t() } })
    forms.each(
      body,
      specs,
      function(fn)
        equal({ fn(wick.zeros(0, 3)).shape, fn(wick.zeros(2, 0)).shape }, { { 0, 3 }, { 2, 0 } })
      end
    )
    assert(static.trace(body, specs).outputs[1].shape[1] == "rows")
  end)

  it("gives zeros as the gradients of an empty stack", function()
    local function body(x, w)
      return select(2, scan(function(_, row) return nil, row * w end, nil, x))
    end
    forms.each(body, { spec("x", { "n", 2 }), spec("w", { 2 }) }, function(fn)
      local w = leaf { 1, 2 }
      equal(wick.grad(fn(wick.zeros(0, 2), w):sum(), w), { 0, 0 })
    end)
  end)

  it("has second derivatives, eagerly and from inside", function()
    local function curvature(x)
      local one = jit and wick.tensor(1) or 1.0
      local product = scan(function(p, item) return p * item:square() end, one, x)
      return wick.grad(wick.grad(product, x, { create_graph = true })[1], x)
    end
    for _, fn in ipairs { curvature, wick.compile(curvature) } do
      equal(fn(leaf { 2, 3 }), { 18, 24 })
    end
  end)

  it("leaves xs alone when the body writes to a slice, and takes integers", function()
    local function body(x)
      return scan(function(total, item) return total:add_(item:mul_(2)), total end, 0, x)
    end
    forms.each(body, { spec("x", { "n" }, "int32") }, function(fn)
      local x = wick.tensor({ 1, 2, 3 }, { dtype = "int32" })
      equal({ x, fn(x) }, { { 1, 2, 3 }, 12, { 2, 6, 12 } })
    end)
  end)

  it("takes many steps in memory that is linear, forward and backward", function()
    -- A gradient of the whole size for each step would mean filling 64 GB.
    local STEPS, WIDTH = 4000, 1000
    local function body(x) return select(2, scan(running_sum, wick.zeros(WIDTH), x)):sum() end
    for _, fn in ipairs { body, static.trace(body, { spec("x", { "n", WIDTH }) }) } do
      local x = wick.ones(STEPS, WIDTH, { requires_grad = true })
      within_room(6 * STEPS * WIDTH, function() fn(x):backward() end)
      equal(x.grad:select(2, 1), wick.arange(STEPS, 0, -1):float())
    end
  end)

  it("plans its body once for all steps and lengths", function()
    local program = static.trace(
      function(h, x) return scan(running_sum, h, x) end,
      { spec("h", { 2 }), spec("x", { "n", 2 }) }
    )
    for steps = 1, 40 do
      program(wick.zeros(2), wick.ones(steps, 2))
    end
    assert(forms.plans_of_body(program) == 1)
    -- With gradients the first state, which has no history, gets a plan of its own.
    for steps = 1, 40 do
      program(wick.zeros(2), wick.ones(steps, 2, { requires_grad = true })):sum():backward()
    end
    assert(forms.plans_of_body(program) == 3)
  end)

  it("refuses what does not fit", function()
    for _, wrap in ipairs { function(fn) return fn end, wick.compile } do
      local function refuses(body, init, xs, ...)
        raises(wrap(function() return scan(body, init, xs) end), "scan", ...)
      end
      local x = wick.ones(2)
      refuses(running_sum, 0.0, { 1, 2 }, "xs must be a tensor or a table of tensors")
      refuses(running_sum, 0.0, wick.ones {}, "0-d")
      refuses(function() end, nil, { x, wick.ones(3) }, "one length, got 2 and 3")
      refuses(function(c) return { c } end, 0, x, "item 1 of the state must keep its form")
      refuses(function(c) return c, c, c end, 0, x, "a carry and an output")
      refuses(function(c) return c, static.TensorArray {} end, 0, x, "cannot be stacked")
    end
  end)

  it("survives the failure of each allocation", function()
    local function body(x) return select(2, scan(running_sum, wick.zeros_like(x:sum(1)), x)) end
    local bytes = wick.io.dumps(static.trace(body, { spec("x", { "n", "m" }) }))
    expect.survives_failures(function()
      for _, fn in ipairs { body, wick.io.loads(bytes) } do
        local x = leaf { { 1 }, { 2 } }
        testing.assert_close(wick.grad(fn(x):sum(), x), { { 2 }, { 1 } })
        equal(fn(wick.zeros(0, 3)).shape, { 0, 3 })
      end
    end)
  end)
end)

describe("a run", function()
  local SIZE, LINKS = 2 ^ 16, 12

  it(
    "frees each value after its last use, in branches, loops and recurrent nets #early_release",
    function()
      local weight = wick.ones(SIZE)
      local function chain(x)
        for _ = 1, LINKS do
          x = static.call(wick.add, x, weight)
        end
        return x
      end
      local AROUND = {
        { 1, chain },
        {
          1,
          function(x)
            return wick.cond(x[1]:ge(0), function() return chain(x) end, function() return x end)
          end,
        },
        {
          3,
          function(x)
            return (wick.while_loop(function(v) return v[1]:lt(3 * LINKS) end, chain, { x }))
          end,
        },
        {
          4,
          function(x)
            return (scan(function(h, gain) return chain(h * gain), h[1] end, x, wick.ones(4)))
          end,
        },
      }
      for _, case in ipairs(AROUND) do
        local function body(x)
          local early = x + 1
          return early, case[2](early)
        end
        local program = static.trace(body, { spec("x", { "n" }) }, { release_arena = true })
        for _, fn in ipairs { body, program, wick.compile(body, { plan_memory = false }) } do
          local input = wick.zeros(SIZE)
          local early, last = within_room(8 * SIZE, fn, input)
          for value, tensor in pairs { [0] = input, [1] = early, [1 + case[1] * LINKS] = last } do
            assert(tensor:eq(value):all():item())
          end
          assert(weight:eq(1):all():item())
        end
      end
    end
  )
end)
