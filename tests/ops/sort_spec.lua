local expect = require "tests.support.expect"
local wick = require "wick"

require("tests.support.samples").describe(
  "sort",
  { sort = "#sort", argsort = "#sort", topk = "#topk" }
)

--- The stable order of a vector, by Lua's own sort.
local function slow_order(x, descending)
  local numbers, order = x:totable(), {}
  for i = 1, #numbers do
    order[i] = i
  end
  table.sort(order, function(i, j)
    local a, b = numbers[i], numbers[j]
    if a == b or (a ~= a and b ~= b) then return i < j end
    return (a < b or b ~= b) ~= descending
  end)
  return wick.tensor(order, { dtype = "int64" })
end

describe("sorting", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  it("agrees with a comparison sort on awkward lines", function()
    wick.manual_seed(1)
    local steps = wick.arange(1500)
    for _, x in ipairs {
      wick.randn(1500),
      wick.randn(1500):log():half(),
      (wick.randn(1500) + 2):log():round(),
      wick.randint(-3, 3, { 1500 }):to "int8",
      wick.randint(-2 ^ 52, 2 ^ 52, { 1500 }),
      wick.pow(2, steps:double() - 750),
      (steps - 700):abs(),
      wick.full({ 1500 }, 0 / 0),
    } do
      for _, descending in ipairs { false, true } do
        local order = slow_order(x, descending)
        local values, indices = x:sort { descending = descending, stable = true }
        expect.equal({ values, indices }, { x[order], order })
        for _, k in ipairs { 1, 7, 300, 1499 } do
          expect.equal(select(2, x:topk(k, 1, descending)), order:narrow(1, 1, k))
          if not descending then expect.equal(select(2, x:kthvalue(k)), order[k]) end
        end
      end
    end
  end)

  it("shares lines among threads", function()
    wick.set_num_threads(3)
    local x = wick.randperm(7 * 500 * 5):reshape(7, 500, 5)
    local values, indices = x:sort(2)
    assert(values:narrow(2, 1, 499):lt(values:narrow(2, 2, 499)):all():item())
    expect.equal(x:gather(2, indices), values)
    expect.equal((x:topk(9, 2, false)), values:narrow(2, 1, 9))
  end)

  it("finds the top of a very long line in little memory #topk", function()
    local x = wick.arange(2 ^ 20):float()
    collectgarbage()
    wick.set_memory_limit(wick.memory_stats().live_bytes + 2 ^ 16)
    local ok, values = pcall(x.topk, x, 2)
    wick.set_memory_limit(nil)
    assert(ok, values)
    expect.equal(values:totable(), { 2 ^ 20 - 1, 2 ^ 20 - 2 })
  end)

  it("takes k from a tensor in each run #topk", function()
    local top, x = wick.compile(wick.topk), wick.tensor { 3, 9, 4 }
    expect.equal(top(x, wick.tensor(1)):totable(), { 9 })
    expect.equal(top(x, wick.tensor(2)):totable(), { 9, 4 })
    assert(top:stats().traces == 1)
  end)

  it("refuses bad arguments", function()
    local x = wick.ones(2, 3)
    expect.error(function() x:sort(3) end, "sort: dim 3 is out of range")
    expect.error(function() x:topk(4) end, "topk: k must be from 0 to the size of dim 2 in [2, 3]")
    expect.error(function() x:kthvalue(0) end, "kthvalue: k must be from 1")
    expect.error(function() wick.ones(0):mode() end, "mode: there is nothing to pick from")
    expect.error(function() x:searchsorted(wick.ones(3, 3)) end, "[2, 3] and [3, 3]")
    expect.error(function() x:searchsorted(x, { side = "left", right = true }) end, "right is true")
    expect.error(function() x:searchsorted(x, { sorter = x:long() * 4 }) end, "out of range")
    expect.error(function() x:bucketize(x) end, "boundaries must be a vector")
  end)
end)
