-- What a run leaves behind, and whose it is.
local expect = require "tests.support.expect"
local scenes = require "tests.support.scenes"
local values = require "wick.testing.values"
local wick = require "wick"

local unpack = table.unpack or unpack

local equal, held_bytes, randn = expect.equal, scenes.held_bytes, wick.randn

-- A plan keeps its numbers, which are far less than any tensor here.
local COUNT, NUMBERS = 4096, 1024

local MODES = {
  ["an arena"] = {},
  ["a released arena"] = { release_arena = true },
  ["no arena"] = { plan_memory = false },
  ["no passes"] = { passes = false },
}

local function branching(x)
  local positive = x:sum():gt(0)
  return wick.cond(positive, function() return x:exp():sin() end, function() return -x end) * 2
end

local FUNCTIONS = {
  chain = function(x) return (x * 2):exp():softmax(1):tanh() end,
  passing = function(x) return x, x:view(2, -1), (x * 2):view(2, -1) end,
  selecting = function(x) return (x * 2)[x:gt(0)]:exp():sin() end,
  branching = branching,
}

for mode, options in pairs(MODES) do
  describe("a run with " .. mode, function()
    it("changes no input and no earlier output #io_ownership", function()
      for _, fn in pairs(FUNCTIONS) do
        local fast, seen, last = wick.compile(fn, options), {}, randn(8)
        for turn = 1, 5 do
          local x = turn % 2 == 0 and #last > 0 and #last % 2 == 0 and last or randn(8)
          local given = values.freeze(x)
          local results = { fast(x) }
          equal(results, { fn(x) })
          table.insert(seen, { { x, results }, { given, values.freeze(results) } })
          last = results[1]
        end
        for _, record in ipairs(seen) do
          equal(record[1], record[2])
        end
      end
    end)

    it("gives results that the caller may change or free #io_ownership", function()
      local function fn(x) return x + 1, wick.tensor { 1, 2 }, wick.zeros(2), x end
      local fast = wick.compile(fn, options)
      for _ = 1, 3 do
        local x = wick.ones(2)
        local results = { fast(x) }
        equal(results, { { 2, 2 }, { 1, 2 }, { 0, 0 }, { 1, 1 } })
        for _, result in ipairs(results) do
          result:fill_(9):free()
        end
        equal(x, { 9, 9 })
      end
    end)

    it("holds no input, output or intermediate afterwards #leak_check #io_ownership", function()
      for name, fn in pairs(FUNCTIONS) do
        local fast, before = wick.compile(fn, options), held_bytes()
        local x = randn(COUNT):abs()
        local results = { fast(x) }
        x:free()
        for _, result in ipairs(results) do
          result:free()
        end
        local keeps_arena = options.plan_memory ~= false and not options.release_arena
        local left, arena = held_bytes() - before, keeps_arena and fast:stats().arena_bytes or 0
        if keeps_arena and fn == branching then arena = arena + 4 * COUNT end -- the branch has its own
        assert(
          left - arena < NUMBERS,
          ("%s left %d bytes, with an arena of %d"):format(name, left, arena)
        )
      end
    end)
  end)
end

describe("a run", function()
  local RELEASED = { release_arena = true }

  it("holds what backward needs only until that is done, or dropped #leak_check", function()
    local weight = randn(COUNT, { requires_grad = true })
    local fast = wick.compile(function(x) return (x * weight):exp():tanh():sum() end, RELEASED)
    local before = held_bytes()
    for _, finish in ipairs {
      function(loss) wick.grad(loss, weight) end,
      function(loss) loss:free() end,
    } do
      local loss = fast(randn(COUNT))
      assert(held_bytes() - before >= 3 * 4 * COUNT)
      finish(loss)
      assert(held_bytes() - before < NUMBERS)
    end
  end)

  it("holds nothing after it fails #leak_check", function()
    local fast = wick.compile(function(x, i) return x:exp():sin()[i] + x:cos():sum() end, RELEASED)
    local before = held_bytes()
    expect.error(
      function() fast(randn(COUNT), wick.tensor({ COUNT + 1 }):long()) end,
      "out of range"
    )
    assert(held_bytes() - before < NUMBERS and fast:stats().traces == 1)
  end)

  it("of a model leaves the caller the only holder, by position or by name #leak_check", function()
    local program = wick.static.trace(scenes.ranker(), scenes.RANKER_SPECS)
    local function run_all(by_name)
      for _, args in ipairs(scenes.ranker_batches()) do
        local result = by_name and program { item = args[1], viewer = args[2], plain = args[3] }
          or program(unpack(args))
        for _, tensor in ipairs { result, unpack(args) } do
          local before, bytes = held_bytes(), 4 * tensor:numel()
          tensor:free()
          assert(before - wick.memory_stats().live_bytes >= bytes)
        end
      end
    end
    run_all(false)
    run_all(true)
  end)
end)
