-- Holds programs against eager mode, bit for bit.
local expect = require "tests.support.expect"
local modes = require "wick.testing.modes"
local values = require "wick.testing.values"
local wick = require "wick"

local nn = wick.nn

local scenes = {}

--- The bytes of tensor storage once all garbage is gone.
function scenes.held_bytes()
  modes.settled_bytes()
  return wick.memory_stats().live_bytes
end

local function copies(value)
  return values.map(value, function(item) return wick.is_tensor(item) and item:clone() or item end)
end

-- The first run leaves the plan and its constants. A later one may leave nothing, so with the
-- program still alive, dropping its inputs and results must bring the bytes back.
local function expect_nothing_held(fn, args)
  local fast = wick.compile(fn, { release_arena = true })
  fast(values.unpack(args))
  local before = scenes.held_bytes()
  fast(values.unpack(copies(args)))
  fast(values.unpack(copies(args)))
  local after = scenes.held_bytes() -- inside a call, LuaJIT would still see the last results
  assert(after == before, "a run left something behind")
  assert(fast:stats().traces == 1)
end

--- Runs `fn` on each list of arguments and then on the first again, in every mode. It does so once
--- more with the results copied, since only then do they lie in the arena.
function scenes.check(fn, ...)
  local options = { inputs = { ... }, rtol = 0, atol = 0, equal_nan = true }
  wick.testing.check(fn, options)
  wick.testing.check(function(...) return copies { fn(...) } end, options)
  expect_nothing_held(fn, (...))
end

--- The same for one program with free dimensions.
function scenes.check_program(fn, specs, ...)
  local cases = { ... }
  for _, mode in ipairs(modes.ALL) do
    local program = mode.options and wick.static.trace(fn, specs, mode.options)
    for turn = 0, program and #cases or -1 do
      local args = cases[turn % #cases + 1]
      expect.equal({ program(values.unpack(args)) }, { fn(values.unpack(args)) })
    end
  end
end

-- A click model: the affinity of two embeddings beside scaled plain features, under one logistic unit.
local Ranker = nn.Module:extend "Ranker"
local WIDTH, FEATURES = 32, 50

function Ranker:init()
  self.shift, self.gain = nn.Parameter(wick.randn(FEATURES)), nn.Parameter(wick.randn(FEATURES))
  self.score = nn.Linear(FEATURES + 1, 1)
end

function Ranker:features(item, viewer, plain)
  local affinity = item:bmm(viewer:transpose(2, 3)):flatten(2)
  return wick.cat({ affinity, ((plain + self.shift) * self.gain):clamp(0, 10) }, 2)
end

function Ranker:forward(item, viewer, plain)
  return self.score(self:features(item, viewer, plain)):sigmoid()
end

--- A frozen click model.
function scenes.ranker() return Ranker():requires_grad_(false) end

scenes.RANKER_SPECS = {
  wick.spec("item", { "batch", 1, WIDTH }),
  wick.spec("viewer", { "batch", 1, WIDTH }),
  wick.spec("plain", { "batch", FEATURES }),
}

--- Fresh arguments for it: two lists for each of three batch sizes.
function scenes.ranker_batches()
  local batches = {}
  for i, rows in ipairs { 1, 1, 8, 8, 32, 32 } do
    batches[i] =
      { wick.randn(rows, 1, WIDTH), wick.randn(rows, 1, WIDTH), wick.randn(rows, FEATURES) }
  end
  return batches
end

return scenes
