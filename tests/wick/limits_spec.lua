-- The main figures of docs/limits.md. The tests of each reader try its own.
local expect = require "tests.support.expect"
local wick = require "wick"

local raises, static, x = expect.error, wick.static, wick.ones(1)

local function nested(depth, value)
  for _ = 1, depth do
    value = { value }
  end
  return value
end

local function repeated(count, value)
  local list = {}
  for i = 1, count do
    list[i] = value
  end
  return list
end

local function branching(depth)
  if depth == 0 then return x + 1 end
  return wick.cond(x:gt(0), function() return branching(depth - 1) end, function() return x end)
end

local function with_inputs(count)
  local specs = {}
  for i = 1, count do
    specs[i] = wick.spec("x" .. i, { 1 })
  end
  return static.trace(function(first) return first + 1 end, specs)
end

describe("a limit is reached, and one more is an error, for", function()
  for name, case in pairs {
    ["the dims of a shape"] = { 8, function(n) wick.ones(repeated(n, 1)) end },
    ["the dims of data"] = { 8, function(n) wick.tensor(nested(n, 1)) end },
    ["the dims of a view"] = { 8, function(n) wick.ones(repeated(n - 1, 1)):unsqueeze(1) end },
    ["a saved table"] = { 100, function(n) wick.io.loads(wick.io.dumps(nested(n, 1))) end },
    ["a table of arguments"] = { 64, function(n) wick.compile(type)(nested(n, x)) end },
    ["a table of results"] = { 64, function(n) wick.compile(nested)(n, x) end },
    ["branches"] = { 32, function(n) wick.compile(branching)(n) end },
    ["a saved program's inputs"] = { 4096, function(n) wick.io.dumps(with_inputs(n)) end },
    ["passes"] = {
      128,
      function(n) wick.compile(wick.neg, { passes = repeated(n, "summed_norms") })(x) end,
    },
    ["einsum"] = { 64, function(n) wick.einsum(("i,"):rep(n - 1) .. "i", repeated(n, x)) end },
  } do
    it(name, function()
      local limit, try = case[1], case[2]
      try(limit)
      local cause = raises(function() try(limit + 1) end):gsub("^.-%.lua:%d+:", "")
      assert(cause:find("%f[%d]" .. limit .. "%f[%D]"), cause)
    end)
  end
end)

describe("a value past a limit is an error for", function()
  it("sizes, pieces, layers and threads", function()
    raises(function() wick.empty(2 ^ 40 + 1, { dtype = "uint8" }) end, "out of memory")
    raises(function() x:expand(2 ^ 20 + 1):split(1) end, "the limit is 1048576")
    raises(function() wick.nn.LSTM(1, 1, 10001) end, "from 1 to 10000")
    raises(function() wick.set_num_threads(257) end, "1 to 256")
  end)
end)

describe("endless nesting", function()
  it("of tables is an error wherever one is taken", function()
    local ring = {}
    ring[1] = ring
    for _, deep in ipairs { ring, nested(20000, x) } do
      for cause, uses in pairs {
        ["at most 8 dims"] = {
          wick.tensor,
          wick.cat,
          function(t) x:copy_(t) end,
          function(t) wick.grad(t, t) end,
        },
        ["nested over 64 deep"] = {
          wick.compile(type),
          function(t) static.trace(type, t) end,
          function(t) wick.while_loop(type, type, t) end,
          function(t) wick.scan(type, t, x) end,
        },
        ["dumps: value[1]"] = { wick.io.dumps },
      } do
        for _, use in ipairs(uses) do
          raises(function() use(deep) end, cause)
        end
      end
    end
  end)

  it("of calls is an error that leaves no mode on", function()
    local Endless = wick.autograd.Function:extend "Endless"
    function Endless.forward(_, input) return (Endless.apply(input)) end
    local function called() return (static.call(called)) end
    raises(function() Endless.apply(x) end, "stack overflow")
    raises(wick.compile(called), "nested over 32 deep")
    assert(wick.is_grad_enabled() and (x + 1):item() == 2)
  end)
end)

describe("modules and the tables in them", function()
  local function layers(depth)
    local module = wick.nn.Linear(1, 1)
    for _ = 1, depth do
      module = wick.nn.Sequential { module }
    end
    return module
  end

  local function tables(depth)
    local module = wick.nn.Identity()
    module.held = nested(depth, wick.nn.Parameter(wick.ones(1)))
    return module
  end

  it("nest 1,000 deep", function()
    for make, count in pairs { [layers] = 2, [tables] = 1 } do
      assert(#make(1000):parameters() == count)
      raises(function() make(1001):parameters() end, "nested over 1000 deep")
    end
  end)
end)
