local expect = require "tests.support.expect"
local scenes = require "tests.support.scenes"
local wick = require "wick"

local unpack = table.unpack or unpack

local check, equal, randn, spec = scenes.check, expect.equal, wick.randn, wick.spec

local function pair(...) return { randn(...), randn(...) } end

describe("nested values", function()
  local function parts(x, y)
    local rounded = (x - y):relu():half():float()
    local narrow = x:half():flatten() * y:half():flatten()
    return rounded, narrow, narrow:float():relu()
  end

  for name, arrange in pairs {
    ["names over lists of lists"] = function(_, p, q) return { answer = { { { p }, { q } }, q } } end,
    ["several lists"] = function(_, p, _, r) return { p }, { r } end,
    ["lists of lists of names"] = function(y, p, q, r)
      return { { { scaled = p * y }, { given = y } }, { { narrow = q }, { wide = r } } }
    end,
    ["a list of names"] = function(y, p, q, r)
      return { { scaled = p * y, given = y }, { narrow = q, wide = r } }
    end,
  } do
    it("come back as " .. name .. " #nested_values", function()
      local function fn(x, y) return arrange(y, parts(x, y)) end
      check(fn, pair(3, 2, 1, 5), pair(6, 2, 1, 5), pair(3, 2), pair(6, 2))
    end)
  end

  for name, fn in pairs {
    ["the inputs in a list"] = function(x, y) return { x, y } end,
    ["the inputs as several values"] = function(x, y) return x, y end,
    ["a view of an input beside another"] = function(x, y) return x:flatten(), y end,
    ["one result twice"] = function(x)
      local result = x * 2
      return { result, result }
    end,
    ["a result and its view"] = function(x)
      local result = x * 2
      return { result, result:flatten() }
    end,
    ["what a list unpacks to"] = function(...)
      local first, second = unpack { ... }
      return first - second, second, first
    end,
  } do
    it("may be " .. name, function() check(fn, pair(3, 4), pair(2, 3, 4)) end)
  end

  it(
    "go in and out with scalars, holes and absent values, and pass gradients #nested_values",
    function()
      local function fn(batch, absent, extras)
        local first, second = unpack(batch.pair)
        local total = (first * second + (batch.bias or 0)) * extras.scale
        return { total = total, notes = { extras.label, false, nil, 2.5, {} } }, absent, total:sum()
      end
      local plain = { { pair = pair(2) }, nil, { scale = 3, label = "a" } }
      local biased = { { pair = pair(3), bias = randn(1) }, nil, { scale = wick.tensor(2) } }
      check(fn, plain, biased)
      local fast = wick.compile(fn)
      assert(select("#", fast(unpack(plain, 1, 3))) == 3)
      local leaves = { biased[1].pair[2]:requires_grad_(), biased[1].bias:requires_grad_() }
      local total = fast(unpack(biased, 1, 3)).total
      equal(wick.grad(total:sum(), leaves), { biased[1].pair[1] * 2, { 6 } })
    end
  )
end)

describe("a traced container", function()
  local rows = { spec("x", { "n", 3 }) }

  it("has a length #traced_containers", function()
    local function measure(x) return #x, #x[1], x:sum(1) / #x, wick.arange(#x), #x:unbind(2) end
    check(measure, { randn(4, 3) }, { randn(2, 3, 2) })
    scenes.check_program(measure, rows, { randn(4, 3) }, { randn(1, 3) })
    check(function(list) return list[#list] * #list end, { pair(2) }, { { randn(3) } })
  end)

  it("is sliced, if it is a tensor #traced_containers", function()
    local function slices(x)
      return x[-1], x[{ { 2, -1 } }], x[{ { 1, #x - 1 }, 2 }], x[{ { 1, 99, step = 2 }, { 2, 3 } }]
    end
    wick.testing.check(slices, { inputs = { { randn(4, 3) }, { randn(1, 3, 2) } }, grad = 1 })
    scenes.check_program(slices, rows, { randn(4, 3) }, { randn(1, 3) }, { randn(7, 3) })
  end)

  it("is assigned to in slices, if it is a tensor #traced_containers", function()
    local function edit(x)
      local y = x * 2
      y[1] = 5
      y[{ { 2, -1 } }] = y[{ { 1, #x - 1 } }]
      y[{ {}, { 1, 3, step = 2 } }] = x[{ {}, { 2, 2 } }]:sin()
      y[y:lt(-1)] = 0
      return y
    end
    wick.testing.check(edit, { inputs = { { randn(4, 3) }, { randn(2, 3, 2) } }, grad = 1 })
    scenes.check_program(edit, rows, { randn(4, 3) }, { randn(1, 3) })
    local function into_input(x, value) x[{ { 2, 3 } }] = value end
    local inputs = { { randn(4, 3), randn(3) }, { randn(3), 7 } }
    wick.testing.check(into_input, { inputs = inputs, inplace = true })
  end)

  it("is sliced and assigned to, if it is a list #traced_containers", function()
    local function edit(given, x)
      local list = x:unbind(2)
      table.move(given, 1, #given, 2, list)
      list[1] = list[#list]:exp()
      table.insert(list, table.remove(list, 2) * #list)
      return wick.stack { unpack(list, 2) }, { unpack(list, 1, 2) }, #list
    end
    local inputs = { { pair(2), randn(2, 4) }, { { randn(3) }, randn(3, 2) } }
    wick.testing.check(edit, { inputs = inputs, grad = 1 })
  end)
end)
