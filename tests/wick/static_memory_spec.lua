local core = require "wick.core"
local expect = require "tests.support.expect"
local models = require "scripts.bench.models"
local shell = require "tests.support.shell"
local wick = require "wick"

local settled_bytes = require("wick.testing.modes").settled_bytes

local equal, nn = expect.equal, wick.nn

local function live_bytes()
  settled_bytes()
  return wick.memory_stats().live_bytes
end

describe("working memory", function()
  it("and parameters are shared by the graphs for each sequence length #bucketed_graphs", function()
    local function trainer(wrap)
      wick.manual_seed(1)
      local cell = nn.Linear(8, 8)
      local opt = wick.optim.SGD(cell:parameters(), { lr = 0.1 })
      return wrap(function(sequence)
        local h = wick.zeros_like(sequence[1])
        for _, x in ipairs(sequence:unbind(1)) do
          h = (cell(h) + x):tanh()
        end
        opt:zero_grad()
        h:square():mean():backward()
        opt:step()
        return cell.weight:detach():clone()
      end)
    end
    local eager, fast = trainer(function(fn) return fn end), trainer(wick.compile)
    local before, largest, sum = live_bytes(), 0, 0
    for i, length in ipairs { 6, 9, 7, 8, 6, 9, 8, 7 } do
      local batch = wick.randn(length, 512, 8)
      wick.testing.assert_close(fast(batch), eager(batch))
      batch:free()
      largest = math.max(largest, fast:stats().arena_bytes)
      sum = sum + (i <= 4 and fast:stats().arena_bytes or 0)
    end
    assert(fast:stats().traces == 4 and fast:stats().plans == 4 and sum > 3 * largest)
    local held = live_bytes() - before
    assert(held >= largest and held < largest + 4096, held)
  end)

  it("can be shared by any programs, and goes with the last", function()
    local function program()
      return wick.static.trace(function(x) return x:exp():sum() end, { wick.spec("x", { "n" }) })
    end
    local x = wick.zeros(4096)
    local before, programs = live_bytes(), { program(), program() }
    equal({ programs[1](x), programs[2](x) }, { 4096, 4096 })
    local apart = live_bytes() - before
    core.share_arenas(programs[2]._handle, programs[1]._handle)
    core.share_arenas(programs[1]._handle, programs[1]._handle)
    equal({ programs[1](x), programs[2](x) }, { 4096, 4096 })
    assert(apart >= 2 * 16384 and live_bytes() - before == apart / 2)
    programs[1] = nil
    assert(live_bytes() - before == apart / 2)
    programs[2] = nil
    assert(live_bytes() == before)
  end)
end)

describe("the planner", function()
  local function every_mix()
    local mixes = {}
    for _, mix in ipairs {
      { plan_memory = false },
      { reuse_memory = false },
      {},
      { reuse_outputs = true },
    } do
      for choice = 0, 3 do
        local options =
          { passes = choice % 2 == 0, release_arena = choice > 1, check_overlap = true }
        for name, value in pairs(mix) do
          options[name] = value
        end
        mixes[#mixes + 1] = options
      end
    end
    return mixes
  end

  it("shares buffers, with the same results under every mix of options #memory_planner", function()
    wick.manual_seed(1)
    local net, ids = models.Transformer(2, 16, 2, 20), wick.randint(1, 21, { 3, 5 })
    local function loss(tokens)
      local scores = net(tokens):flatten(1, 2)
      local value = nn.cross_entropy(scores, tokens:flatten())
      return wick.cond(value:gt(0), function() return value * 2 end, function() return -value end)
    end
    local function outcome(fn)
      local value = fn(ids)
      return { wick.no_grad(fn, ids):clone(), value, wick.grad(value, net:parameters()) }
    end
    local eager = outcome(loss)
    for _, options in ipairs(every_mix()) do
      local fast = wick.compile(loss, options)
      for _ = 1, 2 do
        wick.testing.assert_close(outcome(fast), eager)
      end
      local stats = fast:stats()
      if options.plan_memory == false then
        assert(stats.arena_bytes == 0)
      elseif options.reuse_memory == false then
        assert(stats.arena_bytes == stats.unshared_bytes)
      else
        assert(stats.arena_bytes > 0 and stats.arena_bytes < stats.unshared_bytes / 4)
      end
    end
  end)

  it("fills the holes that sizes in an unlucky order leave #memory_planner", function()
    -- Each value outgrows the hole left by the one before its operand.
    local fast = wick.compile(function(x)
      local h = x
      for _ = 1, 8 do
        h = wick.cat { h, x }
      end
      return h:sum()
    end, { passes = false })
    equal(fast(wick.ones(1024)), 9 * 1024)
    local stats = fast:stats()
    assert(stats.peak_live_bytes == (8 + 9) * 4096 and stats.arena_bytes == stats.peak_live_bytes)
  end)

  it("comes within a tenth of the values that are live at once #memory_planner", function()
    for net, input in pairs {
      [models.ResNet18(8, 10)] = wick.randn(2, 3, 64, 64),
      [models.Transformer(6, 32, 4, 50)] = wick.randint(1, 51, { 2, 16 }),
    } do
      for _, step in ipairs { models.inference(net), models.training_step(net) } do
        local fast = wick.compile(step)
        fast(input)
        local stats = fast:stats()
        assert(stats.arena_bytes >= stats.peak_live_bytes)
        assert(stats.arena_bytes <= 1.1 * stats.peak_live_bytes)
      end
    end
  end)

  local function values_in_arena(fn, x)
    local fast = wick.compile(fn, { passes = false, check_overlap = true })
    equal(fast(x), fn(x))
    return math.floor(fast:stats().arena_bytes / (4 * x:numel()))
  end

  it("runs elementwise ops in place where no one needs the operand #inplace_reuse", function()
    local x = wick.randn(64, 64)
    assert(values_in_arena(function(a) return (a:exp():tanh() * a):sigmoid():sum() end, x) == 1)
    local function needed_later(a)
      local h = a:exp()
      return (h:tanh() * h):sum()
    end
    local function read_across(a)
      local h = a:exp()
      return (h + h:t()):sum()
    end
    assert(values_in_arena(needed_later, x) == 2 and values_in_arena(read_across, x) == 2)
  end)

  it("sums gradients in place #inplace_reuse", function()
    local function gradient(x)
      local uses = {}
      for i = 1, 12 do
        uses[i] = (x * i):sum()
      end
      return wick.grad(wick.stack(uses):sum(), x):sum()
    end
    local x = wick.ones(4096, { requires_grad = true })
    equal(gradient(x), 78 * 4096)
    assert(values_in_arena(gradient, x) == 2)
  end)
end)

describe("check_overlap", function()
  it("rejects an output over an input, and accepts an op in place #overlap_check", function()
    local x = wick.tensor { { 0, 1 }, { 2, 3 } }
    local fast = wick.compile(function(a)
      a:add_(a):add_(a:t())
      return wick.neg(a[1], { out = a[2] }):abs():neg() + 1
    end, { check_overlap = true })
    equal({ fast(x), x }, { { 1, -5 }, { { 0, 6 }, { 0, -6 } } })

    -- No sound plan is rejected, and only C can damage one.
    if shell.run("test -x tests/overlap_test", shell.build).status ~= 0 then
      pending "the library Check is not installed"
    end
    assert(shell.output("tests/overlap_test", shell.build):find "100%%: Checks: 8,")
  end)
end)
