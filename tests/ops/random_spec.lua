local expect = require "tests.support.expect"
local statistics = require "tests.support.statistics"
local wick = require "wick"

local dropout = wick.nn.dropout
local FLOATS = { "float64", "float32", "float16", "bfloat16" }

local mean, assert_mean = statistics.mean, statistics.assert_mean
local assert_even = statistics.assert_even

local function draw_all(n)
  return {
    wick.rand(n),
    wick.rand(n, { dtype = "bfloat16" }),
    wick.randn(n),
    wick.randn(n, { dtype = "float64" }),
    wick.randint(-5, 1000, { n }),
    wick.bernoulli(wick.full({ n }, 0.3)),
    dropout(wick.ones(n), 0.3),
  }
end

describe("a seed", function()
  -- From a separate model of the generator in Python; the last bits of the normal values are ours.
  it("gives the values that it always has", function()
    wick.manual_seed(42)
    local singles, doubles =
      wick.rand(1000) * 2 ^ 24, wick.rand(1000, { dtype = "float64" }) * 2 ^ 53
    expect.equal(
      singles:gather(1, { 1, 2, 3, -1 }):totable(),
      { 10283760, 7861577, 1228624, 13248927 }
    )
    expect.equal(doubles:gather(1, { 1, -1 }):totable(), { 1137157592863334, 6092065825442857 })
    expect.equal(wick.randn(2):totable(), { -1.3457070589065552, -0.1720508486032486 })
    local normal = wick.randn(2, { dtype = "float64" })
    expect.equal(normal:totable(), { -1.0372309467711553, -0.735324922992536 })
    expect.equal(wick.randint(100, { 5 }):totable(), { 18, 60, 73, 56, 41 })
    expect.equal(wick.randint(2 ^ 52 + 1, { 2 }):totable(), { 3929306426749475, 2052150967764061 })
    expect.equal(wick.randperm(6):totable(), { 4, 2, 5, 1, 6, 3 })
    expect.equal(wick.empty(8):bernoulli_():totable(), { 1, 0, 1, 1, 0, 1, 0, 1 })
    expect.equal(dropout(wick.ones(8), 0.75):totable(), { 0, 4, 0, 0, 0, 4, 0, 0 })
  end)

  it("goes on from a saved state", function()
    wick.manual_seed(7)
    wick.rand(3)
    local saved = wick.io.dumps { rng = wick.get_rng_state() }
    local expected = draw_all(5)
    wick.manual_seed(8)
    wick.set_rng_state(wick.io.loads(saved).rng)
    expect.equal({ draw_all(5), wick.initial_seed() }, { expected, 7 })
    expect.error(function() wick.set_rng_state(wick.zeros(2)) end, "set_rng_state: the state must")
    expect.error(wick.compile(wick.get_rng_state), "a program cannot record this")
  end)

  it("gives an element the same value whatever the threads and the size", function()
    local threads = wick.get_num_threads()
    local function drawn(count, n)
      wick.set_num_threads(count)
      wick.manual_seed(1)
      local all = draw_all(n)
      wick.set_num_threads(threads)
      return all
    end
    local alone, shared, short = drawn(1, 70001), drawn(3, 70001), drawn(1, 515)
    for i, x in ipairs(alone) do
      assert(x:equal(shared[i]) and x:narrow(1, 1, 515):equal(short[i]))
    end
  end)

  it("gives the same values through every form and layout", function()
    local function seeded(fn, ...)
      wick.manual_seed(2)
      return fn(...)
    end
    local x = wick.zeros(5, 3):t()
    assert(seeded(wick.rand, 3, 5):equal(seeded(wick.rand_like, x)))
    assert(seeded(wick.randn, { 3, 5 }):equal(seeded(wick.randn_like, x)))
    assert(seeded(wick.randn, 3, 5):equal(seeded(wick.normal_, x)))
    assert(seeded(wick.bernoulli, x, 0.25):equal(seeded(wick.bernoulli_, x, { 0.25 })))
    assert(seeded(wick.randint, 9, { 7 }):equal(seeded(wick.randint, 0, 9, { 7 })))
    assert(seeded(wick.randint, 9, { 7 }):equal(seeded(wick.randint, 9, { size = 7 })))
    assert(seeded(wick.randint, 9, { 7 }):equal(seeded(wick.randint, { high = 9, size = 7 })))
  end)
end)

describe("random values", function()
  before_each(function() wick.manual_seed(3) end)

  it("are uniform, and independent of their neighbours and of the next draw", function()
    for _, dtype in ipairs { "float32", "float64" } do
      local x, y = wick.rand(50000, 2, { dtype = dtype }), wick.rand(50000, 2, { dtype = dtype })
      assert_even(x * 500, 500)
      assert_even((x:select(2, 1) * 20):floor() * 20 + (x:select(2, 2) * 20):floor(), 400)
      assert_even((x * 20):floor() * 20 + (y * 20):floor(), 400)
    end
  end)

  it("stay below the upper bound in every dtype", function()
    for _, dtype in ipairs(FLOATS) do
      local x, y = wick.rand(20000, { dtype = dtype }), wick.empty(20000, { dtype = dtype })
      y:uniform_(-2, 6)
      expect.equal(mean(x:ge(0) * x:lt(1) * y:ge(-2) * y:lt(6)), 1)
      assert_mean(y, 2, 64 / 12)
    end
    expect.equal(wick.empty(2):uniform_(2, 2):totable(), { 2, 2 })
  end)

  it("are normal", function()
    for _, dtype in ipairs(FLOATS) do
      local x = (wick.empty(100000, { dtype = dtype }):normal_(1, 2):double() - 1) / 2
      assert_mean(x, 0, 1)
      assert_mean(x ^ 2, 1, 2)
      assert_mean(x ^ 3, 0, 15)
      assert_mean(x ^ 4, 3, 96)
    end
    local bins = ((wick.randn(50000, 2):double() / math.sqrt(2)):erf() * 10 + 10):floor()
    assert_even(bins:select(2, 1) * 20 + bins:select(2, 2), 400)
  end)

  it("cover a range of integers evenly, and refuse an empty one #random_integers", function()
    for _, dtype in ipairs { "int64", "int32" } do
      local x = wick.randint(-3, 34, { 50000 }, { dtype = dtype })
      assert(x.dtype == dtype)
      assert_even(x + 3, 37)
    end
    local wide = wick.randint(3 * 2 ^ 57, { 50000 })
    assert_even(wide:double() / 2 ^ 52, 96)
    assert_even(wide % 64, 64)
    assert_even(wick.randint(2, { 1000 }, { dtype = "bool" }), 2)
    expect.error(function() wick.randint(4, 4, { 1 }) end, "low must be below high")
  end)

  it("shuffle positions evenly #randperm", function()
    for _, dtype in ipairs { "int64", "int16", "float32" } do
      local order = wick.randperm(1500, { dtype = dtype })
      assert(order.dtype == dtype)
      assert(wick.zeros(1500):scatter_add_(1, order:long(), 1):equal(wick.ones(1500)))
    end
    local codes = {}
    for i = 1, 3000 do
      local order = wick.randperm(3):totable()
      codes[i] = 2 * (order[1] - 1) + (order[2] < order[3] and 0 or 1)
    end
    assert_even(wick.tensor(codes), 6)
  end)

  it("come up 1 with the given probability", function()
    local tosses = wick.tensor({ { 0 }, { 0.2 }, { 1 } }):expand(3, 20000):bernoulli()
    assert_mean(tosses[1], 0, 0)
    assert_mean(tosses[2], 0.2, 0.16)
    assert_mean(tosses[3], 1, 0)
    assert_mean(wick.empty(20000, { dtype = "bool" }):bernoulli_(0.9), 0.9, 0.09)
  end)

  it("can be empty or 0-d, and need gradients only when asked", function()
    for _, x in ipairs(draw_all(0)) do
      expect.equal(x.shape, { 0 })
    end
    expect.equal({ wick.randperm(0).shape, wick.randn({}).shape }, { { 0 }, {} })
    local leaf = wick.rand(2, { requires_grad = true })
    assert(leaf.requires_grad)
    assert(not (leaf:randn_like().requires_grad or leaf:bernoulli().requires_grad))
    expect.error(function() leaf:uniform_() end, "a leaf that requires gradients")
  end)

  it("refuse bad parameters", function()
    local x = wick.zeros(2)
    expect.error(
      function() wick.rand(2, { dtype = "int64" }) end,
      "rand: dtype must be floating-point, got int64"
    )
    expect.error(function() wick.randn(-1) end, "negative")
    expect.error(function() x:uniform_(2, 1) end, "from must not be above to")
    expect.error(function() wick.uniform_(x:half(), 0, 1e5) end, "to must be finite in float16")
    expect.error(function() x:uniform_(-3e38, 3e38) end, "width must be finite")
    expect.error(function() x:normal_(0, -1) end, "std must not be negative")
    expect.error(
      function() wick.randint(257, { 1 }, { dtype = "uint8" }) end,
      "256 does not fit in uint8"
    )
    expect.error(
      function() wick.randperm(3000, { dtype = "float16" }) end,
      "float16 cannot hold every integer"
    )
    expect.error(function() x:bernoulli_(1.5) end, "p must be between 0 and 1")
    expect.error(function() wick.bernoulli({ 0 / 0 }) end, "probabilities must be between 0 and 1")
    expect.error(function() dropout(x, -0.1, false) end, "p must be between 0 and 1")
  end)
end)

describe("dropout", function()
  before_each(function() wick.manual_seed(4) end)

  it("zeroes a share and scales the rest", function()
    for _, dtype in ipairs(FLOATS) do
      local y = dropout(wick.full({ 20000 }, 3, { dtype = dtype }), 0.25)
      assert(y.dtype == dtype)
      expect.equal(mean(y:eq(0) + y:eq(4)), 1)
      assert_mean(y:eq(0), 0.25, 3 / 16)
    end
  end)

  it("keeps all at 0 or outside training, and nothing at 1", function()
    local x = wick.tensor { 1, 2 }
    assert(dropout(x, 0) == x)
    assert(dropout(x, { training = false }) == x)
    expect.equal(dropout(x, 1):totable(), { 0, 0 })
    assert(dropout(x * (0 / 0), 1):isnan():get(1))
  end)

  it("passes two orders of gradients through the same mask, also in place", function()
    for _, inplace in ipairs { false, true } do
      local x = wick.ones(64, { requires_grad = true })
      local input = x * x
      local y = dropout(input, 0.5, true, inplace)
      assert((y == input) == inplace)
      local slope = wick.grad(y:sum(), x, { create_graph = true })
      assert(slope:equal(y * 2) and wick.grad(slope:sum(), x):equal(y * 2))
    end
  end)
end)

describe("compiled random ops", function()
  it("draw afresh on each run, and the same bits as eagerly", function()
    local function draw(x)
      wick.rand(3) -- unused, but it still takes its draw
      local all = draw_all(x:size(1))
      all[#all + 1] = wick.randperm(x:size(1))
      all[#all + 1] = x:clone():normal_() + x:rand_like()
      return all
    end
    local function three_runs(fn)
      wick.manual_seed(5)
      return { fn(wick.ones(9)), fn(wick.ones(0)), fn(wick.ones(9)), wick.rand(2) }
    end
    local expected = three_runs(draw)
    assert(not expected[1][1]:equal(expected[3][1]))
    expect.equal(three_runs(wick.compile(draw)), expected)
    expect.equal(three_runs(wick.static.trace(draw, { wick.spec("x", { "n" }) })), expected)
  end)
end)
