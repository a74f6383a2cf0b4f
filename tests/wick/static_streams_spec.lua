local expect = require "tests.support.expect"
local wick = require "wick"

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, nn, within = expect.equal, wick.nn, wick.static.attribute_scope

local OPTIONS = {
  {},
  { passes = false, check_overlap = true },
  { reuse_memory = false },
  { plan_memory = false },
}

local function on(name, ...) return wick.Stream(name):run(...) end

--- Takes long enough for the other streams to run ahead if nothing holds them.
local function slowly(x) return x + wick.zeros(50000, { dtype = "float64" }):sin():sum():float() end

describe("streams", function()
  it("wait for what they read, and for the users of what they write #per_op_stream", function()
    local function hazards(x, state)
      local early = on("a", function() return slowly(x) + state[1] end)
      on("b", state.mul_, state:t(), 2)
      on("a", function() state[2]:copy_(slowly(x)) end)
      on("c", state.add_, state, 1)
      return early + on("b", wick.sum, state, 1)
    end
    for _, options in ipairs(OPTIONS) do
      local fast = wick.compile(hazards, options)
      for i = 1, 10 do
        local state = wick.tensor { { 1, 2 }, { 3, 4 } }
        equal(fast(wick.full({ 2 }, i), state), { 2 * i + 5, 2 * i + 8 })
        equal(state, { { 3, 5 }, { i + 1, i + 1 } })
      end
      assert(fast:stats().streams == 4)
    end
  end)

  it("give the bits of one stream, gradients included #per_op_stream", function()
    local function results(place, options, is_whole_step)
      wick.manual_seed(1)
      local heads = { nn.Linear(64, 96), nn.Linear(64, 96), nn.Linear(64, 96) }
      local x = wick.randn(80, 64, { requires_grad = true })
      local fast = wick.compile(function()
        local sum = 0
        for i, head in ipairs(heads) do
          sum = sum + place("head" .. i, function() return head(x):softmax(2):square():sum() end)
        end
        if is_whole_step then sum:backward() end
        return sum
      end, options)
      local losses = {}
      for i = 1, 3 do
        local loss = fast()
        if not is_whole_step then loss:backward() end
        losses[i] = loss:detach()
      end
      return { losses, x.grad, heads[1].weight.grad, heads[3].bias.grad }
    end
    for _, options in ipairs(OPTIONS) do
      for _, is_whole_step in ipairs { true, false } do
        local plain = results(function(_, fn) return fn() end, options, is_whole_step)
        equal(results(on, options, is_whole_step), plain)
      end
    end
  end)

  it("draw the same numbers under any assignment #seeded_multistream #stream_priority", function()
    local function three_steps(assignment, wrap)
      local function placed(digit, ...)
        local choice = math.floor(assignment / 3 ^ digit) % 3
        return within({ stream = choice > 0 and "s" .. choice, priority = -choice }, ...)
      end
      wick.manual_seed(2022)
      local x = wick.ones(4, 64, { requires_grad = true })
      local step = wrap(function()
        local product = x:matmul(placed(0, wick.randn, 64, 64))
        local left = placed(1, nn.dropout, product)
        return (left + placed(2, wick.rand_like, product)):mean()
      end)
      local steps = { step(), step(), step() }
      assert(steps[1]:item() ~= steps[2]:item())
      return { steps, wick.grad(steps[3], x), wick.rand(1) }
    end
    local eager = three_steps(0, function(fn) return fn end)
    local plain = three_steps(0, wick.compile)
    wick.testing.assert_close(plain, eager)
    for assignment = 1, 26 do
      equal(three_steps(assignment, wick.compile), plain)
    end
  end)

  it("are counted over the segments of the latest run", function()
    local function count(fn)
      local fast = wick.compile(fn)
      fast(wick.ones(2))
      return fast:stats().streams
    end
    assert(count(wick.neg) == 1 and count(function(x) return on("a", wick.neg, x) end) == 1)
    assert(count(function(x)
      local positions = (on("a", wick.neg, x) * on("b", wick.abs, x)):nonzero()
      return on("c", wick.neg, positions), on("a", wick.abs, positions)
    end) == 4)
  end)

  it("share threads beyond the 32nd", function()
    local fast = wick.compile(function(x)
      local parts = {}
      for i = 1, 500 do
        parts[i] = on("s" .. i, wick.mul, x, i)
      end
      return wick.stack(parts):sum()
    end)
    equal(fast(wick.ones(1)), 500 * 501 / 2)
    assert(fast:stats().streams == 32)
  end)

  it("reuse memory along dependencies, and never between independent branches", function()
    local function chain(x)
      for _ = 1, 10 do
        x = x:softmax(1)
      end
      return x
    end
    local function values_in_arena(fn)
      local fast = wick.compile(fn, { passes = false })
      equal(fast(wick.ones(1024)), wick.full({ 1024 }, 1 / 1024))
      return fast:stats().arena_bytes / 4096
    end
    assert(values_in_arena(function(x) return on("b", chain, on("a", chain, x)) end) == 2)
    assert(values_in_arena(function(x) return chain(x):maximum(chain(x)) end) == 3)
    assert(values_in_arena(function(x) return on("a", chain, x):maximum(chain(x)) end) == 4)
  end)

  it("keep a value until its readers on all of them have ended", function()
    local function readers(x)
      local shared = x * 2
      local late = on("a", function() return shared * slowly(x) end)
      local early = on("b", function() return ((shared + 1):flip(1) * 10):flip(1) end)
      return late + early
    end
    for _, options in ipairs(OPTIONS) do
      local fast = wick.compile(readers, options)
      for i = 1, 10 do
        equal(fast(wick.full({ 8 }, i)), wick.full({ 8 }, 2 * i * i + 20 * i + 10))
      end
    end
  end)
end)

describe("a priority", function()
  it("decides which ready op runs first, and not what it gives #stream_priority", function()
    local x, good, bad = wick.tensor { 10, 20 }, wick.tensor { 2 }, wick.tensor { 3 }
    for _, has_streams in ipairs { false, true } do
      for priority, first in pairs { [-1] = "gather (", [0] = "index_select (", "index_select (" } do
        local second = has_streams and { stream = wick.Stream("b", { priority = priority }) }
          or { priority = priority }
        local fast = wick.compile(
          function(i) return x:index_select(1, i) + within(second, wick.gather, x, 1, i) end
        )
        expect.error(function() fast(bad:long()) end, first)
        equal(fast(good:long()), { 40 })
      end
    end
  end)

  it("can put off a value until it is needed #stream_priority", function()
    local function arena_bytes(priority)
      local fast = wick.compile(function(x)
        local parts, sum = {}, 0
        for i = 1, 8 do
          parts[i] = within({ priority = priority }, wick.softmax, x * i, 1)
        end
        for _, part in ipairs(parts) do
          sum = within({ priority = 2 * priority }, function() return sum + part:sum() end)
        end
        return sum
      end, { passes = false })
      equal(fast(wick.ones(1024)), 8)
      return fast:stats().arena_bytes
    end
    assert(arena_bytes(0) >= 8 * 4096 and arena_bytes(-1) < 3 * 4096)
  end)
end)

describe("a failure on a stream", function()
  local function two_lookups(x, i, j)
    local late = on("a", function() return slowly(x):index_select(1, i) end)
    local early = on("b", function() return x:gather(1, j):exp() end)
    return on("c", wick.mul, late, early) + 1
  end

  it("reaches the caller, is the same each time, and leaves the program usable", function()
    local x, good, bad = wick.zeros(2), wick.tensor({ 2 }):long(), wick.tensor({ 3 }):long()
    for _, options in ipairs(OPTIONS) do
      local fast = wick.compile(two_lookups, options)
      fast(x, good, good)
      local before = settled_bytes()
      for _ = 1, 10 do
        local line = "static_streams_spec.lua:"
        expect.error(function() fast(x, bad, bad) end, "index_select (", line, "out of range")
        expect.error(function() fast(x, good, bad) end, "gather (", line, "out of range")
        equal(fast(x, good, good), { 1 })
      end
      assert(settled_bytes() == before)
    end
  end)

  it("may be that of any allocation", function()
    for _, options in ipairs { {}, { plan_memory = false } } do
      assert(expect.survives_failures(function()
        local x = wick.ones(2, { requires_grad = true })
        wick
          .compile(function()
            local shared = x:exp()
            return on("a", wick.sum, shared)
              + within({ stream = "b", priority = -1 }, wick.dot, shared, x)
          end, options)()
          :backward()
      end) > 50)
    end
  end)
end)
