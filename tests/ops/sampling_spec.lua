local expect = require "tests.support.expect"
local statistics = require "tests.support.statistics"
local testing = require "wick.testing"
local wick = require "wick"

local equal, raises, random = expect.equal, expect.error, wick.random
local assert_mean, assert_uniform = statistics.assert_mean, statistics.assert_uniform
local DOUBLE = { dtype = "float64" }

--- Every random function, on a vector of probabilities.
local function draw_all(p, generator)
  local n, from = p:size(1), generator and { generator = generator }
  return {
    wick.rand(n, from),
    wick.randn(n, from),
    wick.randint(-5, 1000, { n }, from),
    wick.randperm(n, from),
    wick.randperm(n, { dtype = "float32", generator = generator }),
    p:rand_like(from),
    p:randn_like(from),
    p:randint_like(3, 90, from),
    p:bernoulli(from),
    p:bernoulli(0.5, from),
    p:multinomial(3, from),
    p:multinomial(9, true, from),
    wick.normal(p, p, from),
    wick.normal(1, 2, { n }, from),
    wick.poisson(p * 30, from),
    p:clone():uniform_(from),
    p:clone():normal_(from),
    p:clone():bernoulli_(from),
    p:clone():bernoulli_(p, from),
    p:clone():random_(from),
    p:clone():exponential_(from),
    random.uniform(1, 2, { n }, from),
    random.normal(1, 2, { n }, from),
    random.truncated_normal(1, 2, { n }, from),
  }
end

local CHANCES = wick.linspace(0.2, 0.8, 40)

describe("a generator", function()
  it("repeats every op from a seed, apart from the global sequence #random_seed", function()
    local drawn_seed = wick.seed()
    equal(wick.initial_seed(), drawn_seed)
    local expected = { draw_all(CHANCES), draw_all(CHANCES) }
    for i, x in ipairs(expected[1]) do
      assert(not x:equal(expected[2][i]), i)
    end
    wick.manual_seed(drawn_seed)
    equal({ draw_all(CHANCES), wick.compile(draw_all)(CHANCES) }, expected)
    local before, own = wick.get_rng_state(), random.Generator():manual_seed(drawn_seed)
    equal({ draw_all(CHANCES, own), draw_all(CHANCES, own) }, expected)
    equal(
      { wick.get_rng_state(), own:get_state(), own:initial_seed() },
      { before, before, drawn_seed }
    )
  end)

  it("is captured and advanced by programs, and saved with them", function()
    local own = wick.Generator(5)
    local function draw(p) return draw_all(p, own) end
    local function three_runs(fn)
      own:manual_seed(5)
      return { fn(CHANCES), fn(CHANCES[{ { 1, 7 } }]), fn(CHANCES) }
    end
    local traced = wick.static.trace(draw, { wick.spec("p", { "n" }) })
    local loaded = wick.io.loads(wick.io.dumps(traced))
    local expected, state = three_runs(draw), own:get_state()
    for _, fn in ipairs { wick.compile(draw), wick.compile(draw, { passes = false }), traced } do
      equal({ three_runs(fn), own:get_state() }, { expected, state })
    end
    equal(three_runs(loaded), expected)
    own:manual_seed(5)
    local first, second = traced:start(CHANCES), traced:start(CHANCES[{ { 1, 7 } }])
    equal({ draw(CHANCES), second:wait(), first:wait() }, { expected[3], expected[2], expected[1] })
  end)

  it("goes on from a state, and can draw its own seed", function()
    local own = random.Generator()
    local seed = own:seed()
    local state = own:get_state()
    local expected = wick.rand(4, { generator = own })
    equal(wick.rand(4, { generator = random.Generator():set_state(state) }), expected)
    equal(random.uniform { size = 4, seed = seed }, expected)
  end)

  it("refuses what is not one", function()
    raises(function() wick.rand(1, { generator = {} }) end, "rand: generator must be a wick.random")
    raises(function() wick.rand(1, { generator = 3 }) end, "rand: generator must be a wick.random")
    raises(function() random.Generator(0.5) end, "Generator: seed must be a whole number")
    raises(function() random.Generator():set_state(CHANCES) end, "set_state: the state must")
    raises(function() random.Generator().manual_seed(1) end, "with a colon")
    raises(function() random.normal { seed = 1, generator = random.Generator() } end, "not both")
  end)

  it("survives failed allocations", function()
    local own, p = random.Generator(), wick.ones(3)
    expect.survives_failures(function() draw_all(p, own) end)
  end)
end)

describe("draws", function()
  before_each(function() wick.manual_seed(6) end)

  it("are uniform, with a seed of their own and a fixed diagonal #random_uniform", function()
    local x = random.uniform(-5, 10, wick.tensor({ 200, 100 }, { dtype = "int32" }))
    equal({ x.shape, x.dtype }, { { 200, 100 }, "float32" })
    assert_uniform((x + 5) / 15)
    assert_uniform(wick.rand({ wick.tensor(100), 200 }, DOUBLE))
    local function seeded(like) return random.uniform { size = like.shape, seed = 10 } end
    testing.check(seeded, { inputs = { { CHANCES }, { wick.ones(2, 3) } } })
    assert(seeded(x):equal(seeded(x)) and not x:equal(random.uniform(-5, 10, x.shape)))
    local function marked(like) return random.uniform(2, 3, like.shape, { diag_num = 3 }):eq(1) end
    local square, wide = wick.eye(3):bool(), wick.eye(3, 5):bool()
    testing.check(
      marked,
      { inputs = { { square }, { wide } }, expected = { { square }, { wide } } }
    )
    local gaps = { diag_num = 2, diag_step = 1, diag_val = 7 }
    equal(random.uniform(0, 0, { 5 }, gaps), { 7, 0, 7, 0, 0 })
    raises(function() random.uniform(0, 1, { 2, 2 }, { diag_num = 3 }) end, "do not fit")
  end)

  it("are normal around numbers or tensors #random_normal", function()
    for _, dtype in ipairs { "float32", "float64" } do
      local mean = wick.tensor({ { -3 }, { 40 } }, { dtype = dtype, requires_grad = true })
      local std = wick.linspace(0.5, 4, 10000, { dtype = dtype })
      for _, z in ipairs {
        wick.randn(20000, { dtype = dtype }),
        (random.normal(1, 2, { 20000 }, { dtype = dtype }) - 1) / 2,
        (random.normal(mean, std) - mean) / std,
        (wick.compile(wick.normal)(mean, 3, { 2, 10000 }) - mean) / 3,
        (wick.normal(5, std) - 5) / std,
      } do
        assert(z.dtype == dtype)
        assert_mean(z, 0, 1)
        assert_mean(z ^ 2, 1, 2)
        assert_uniform(statistics.normal_tail(z))
      end
      assert(not wick.normal(mean, std).requires_grad)
    end
    equal({ wick.normal().shape, wick.normal(wick.ones(0, 2)).shape }, { {}, { 0, 2 } })
    for _, normal in ipairs { wick.normal, wick.compile(wick.normal) } do
      raises(function() normal(0, -CHANCES) end, "std must not be negative")
    end
    raises(function() wick.normal(CHANCES, 1, { 3 }) end, "cannot broadcast mean [40]")
  end)

  it("are cut at two deviations #random_truncated_normal", function()
    local function draw(mean) return random.truncated_normal(mean, 3, { 40000 }) end
    -- 1 - 2 a f(a) / (2 F(a) - 1) at a = 2
    local variance = 1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / wick.erf(math.sqrt(2)):item()
    for _, x in ipairs { draw(1), wick.compile(draw)(wick.tensor(1)) } do
      local z = (x - 1) / 3
      assert_mean(z, 0, variance)
      assert_mean(z ^ 2, variance, 1)
      statistics.assert_truncated(z, -2, 2)
    end
    raises(function() random.truncated_normal(0, -1, { 1 }) end, "std must not be negative")
  end)

  it("follow given probabilities, and repeat from a seed #sampling", function()
    local weights = wick.tensor { { 1, 2, 3, 4, 10 }, { 8, 8, 2, 1, 1 } }
    local drawn = weights:multinomial(20000, true)
    equal({ drawn.shape, drawn.dtype }, { { 2, 20000 }, "int64" })
    statistics.assert_chances(drawn[1] - 1, weights[1]:double() / 20)
    statistics.assert_chances(drawn[2] - 1, weights[2]:double() / 20)
    -- Without replacement, i and then j has the chance p(i) p(j) / (1 - p(i)).
    local order = wick.tensor({ 1, 2, 3 }):expand(20000, 3):multinomial(3):t()
    assert(order:prod(1):eq(6):all():item())
    local code = 2 * (order[1] - 1) + order[2]:gt(order[3])
    statistics.assert_chances(code, { 1 / 15, 1 / 10, 1 / 12, 1 / 4, 1 / 6, 1 / 3 })
    assert_mean(wick.bernoulli(wick.full({ 20000 }, 0.3)), 0.3, 0.21)
    assert_uniform(wick.rand_like(drawn:float()))
    assert_uniform(statistics.normal_tail(wick.randn_like(drawn:float())))
    testing.check(
      function(p) return p:multinomial(4), p:bernoulli(), p:rand_like(), p:randn_like() end,
      { inputs = { { CHANCES }, { weights:t():contiguous():t() / 10 } } }
    )
  end)

  it("never pick a weight of 0, however large or small the rest", function()
    local weights = wick.tensor({ 0, 1e308, 1e308, 0, 1e10, 0 }, DOUBLE):expand(500, 6)
    local order = weights:multinomial(3)
    assert(order:prod(2):eq(30):all():item() and order[{ {}, 3 }]:eq(5):all():item())
    equal(wick.multinomial({ 7 }, 2, true), { 1, 1 })
    equal(wick.ones(0, 3):half():multinomial(2).shape, { 0, 2 })
    raises(function() weights:multinomial(4) end, "a row with 3 weights above 0")
    raises(function() weights:multinomial(7) end, "cannot draw 7 of 6")
    raises(function() wick.multinomial({ 0, 0 }, 1, true) end, "all 0")
    for _, bad in ipairs { -1, math.huge, 0 / 0 } do
      raises(function() wick.multinomial({ 1, bad }, 1) end, "finite and not negative")
    end
  end)

  it("are exponential", function()
    assert_uniform((wick.empty(20000):exponential_(4) * -4):exp())
    raises(function() wick.empty(1):exponential_(0) end, "lambd must be positive")
  end)

  it("are Poisson counts", function()
    for _, case in ipairs { { 0.7, 0, 4 }, { 9.9, 3, 19 }, { 10, 3, 19 }, { 300, 260, 340 } } do
      local rate, low, high = case[1], case[2], case[3]
      local chances, chance, below = {}, math.exp(-rate), 0
      for k = 0, high - 1 do
        local bin = math.max(k - low, 0) + 1
        chances[bin], below = (chances[bin] or 0) + chance, below + chance
        chance = chance * rate / (k + 1)
      end
      chances[#chances + 1] = 1 - below
      local counts = wick.poisson(wick.full({ 50000 }, rate, DOUBLE))
      statistics.assert_chances(counts:clamp(low, high) - low, chances)
    end
    assert_uniform(statistics.normal_tail(wick.full({ 20000 }, 1e16, DOUBLE):poisson() / 1e8 - 1e8))
    equal(wick.poisson(wick.tensor({ 0, 1.7e308 }, DOUBLE)), { 0, 1.7e308 })
    raises(function() wick.poisson { -1 } end, "rates must be finite and not negative")
  end)

  it("are whole numbers in place, or like a tensor", function()
    statistics.assert_even(wick.empty(20000, { dtype = "uint8" }):random_(), 256)
    statistics.assert_even(wick.empty(2000, { dtype = "bool" }):random_(), 2)
    statistics.assert_even(wick.empty(2000):random_(7), 7)
    local like = wick.randint_like(wick.empty(2000, { dtype = "int8" }), -3, 4)
    assert(like.dtype == "int8")
    statistics.assert_even(like + 3, 7)
  end)

  it("by rejection do not depend on the threads or the size", function()
    local threads = wick.get_num_threads()
    local function drawn(count, size)
      wick.set_num_threads(count)
      local x = random.truncated_normal { size = size, seed = 1 }
      wick.set_num_threads(threads)
      return x:narrow(1, 1, 8001)
    end
    assert(drawn(1, 8001):equal(drawn(3, 9000)))
  end)
end)
