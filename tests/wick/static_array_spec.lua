local expect = require "tests.support.expect"
local forms = require "tests.support.forms"
local wick = require "wick"

local equal, raises = expect.equal, expect.error
local leaf, long = forms.leaf, forms.long
local spec, TensorArray = wick.spec, wick.static.TensorArray

local INDEX = spec("i", {}, "int64")

describe("TensorArray", function()
  it("writes, reads, counts, stacks, joins and is fetched, with gradients #tensor_array", function()
    local function body(x, i)
      local two = TensorArray({ x:size(1) }):append(x):write(2, x * 2)
      local array = two:write(i, x:square())
      return array,
        array:read(i - 1),
        array:length(),
        array:stack(),
        array:stack(2),
        array:concat(),
        two:read(-1)
    end
    forms.each(body, { spec("x", { "n" }), INDEX }, function(fn)
      local x = leaf { 3, 5 }
      local array, read, length, rows, columns, joined, untouched = fn(x, long(3))
      equal(array:fetch(), { { 3, 5 }, { 6, 10 }, { 9, 25 } })
      equal({ read, length, untouched }, { { 6, 10 }, long(3), { 6, 10 } })
      equal({ rows, joined }, { { { 3, 5 }, { 6, 10 }, { 9, 25 } }, { 3, 5, 6, 10, 9, 25 } })
      equal(columns, { { 3, 6, 9 }, { 5, 10, 25 } })
      local function gradient(y) return wick.grad(y:sum(), x, { retain_graph = true }) end
      equal(
        { gradient(read), gradient(rows), gradient(joined) },
        { { 2, 2 }, { 9, 13 }, { 9, 13 } }
      )
      equal(
        { gradient(columns:select(2, 3)), gradient(array:fetch()[3]) },
        { { 6, 10 }, { 6, 10 } }
      )

      array, read, length = fn(x, long(2))
      equal({ array:fetch(), read, length }, { { { 3, 5 }, { 9, 25 } }, { 3, 5 }, long(2) })
      equal(gradient(array:stack()), { 7, 11 })
    end)
  end)

  it("holds items of several sizes #tensor_array", function()
    local function body(a, b)
      local array = TensorArray({ 2, -1 }):append(b):append(b):write(1, a)
      return wick.cat({ array:concat(2), array:read(1) }, 2) * array:shapes():sum()
    end
    local function by_hand(a, b) return wick.cat({ a, b, a }, 2) * (4 + a:size(2) + b:size(2)) end
    local specs = { spec("a", { 2, "m" }), spec("b", { 2, "n" }) }
    forms.agree(body, by_hand, specs, {
      { wick.rand(2, 3), wick.rand(2, 1) },
      { wick.rand(2, 0), wick.rand(2, 2) },
    })
  end)

  it("grows as the state of loops and in branches #tensor_array", function()
    local function body(x, n)
      local array = wick.while_loop(function(_, i) return i:le(n) end, function(list, i)
        local grown = wick.cond(
          (i % 2):eq(1),
          function() return list:append(list:read(list:length()):sin() * x) end,
          function() return list end
        )
        return grown, i + 1
      end, { TensorArray({ x:size(1) }):append(x), 1 })
      local function step(state, row) return { list = state.list:append(row * 2) } end
      return wick.scan(step, { list = array }, array:stack()).list:stack()
    end
    local function by_hand(x, n)
      local rows = { x }
      for _ = 1, n:item(), 2 do
        rows[#rows + 1] = rows[#rows]:sin() * x
      end
      return wick.cat { wick.stack(rows), wick.stack(rows) * 2 }
    end
    local specs = { spec("x", { "n" }), INDEX }
    forms.agree(body, by_hand, specs, { { wick.rand(2), long(5) }, { wick.rand(3), long(0) } })
  end)

  it("serves programs that are built by hand, as scan, switch, case and call do", function()
    local program = wick.static.Program()
    local x, i = program:input("x", { "n" }), program:input("i", {}, "int64")
    local _, doubled = wick.scan(function(_, item) return nil, item * 2 end, nil, x)
    local picked = wick.switch(i, { function() return x end, function() return doubled end })
    local chosen = wick.case(
      { { i:gt(1), function() return picked + 1 end } },
      function() return x end
    )
    local array = wick.while_loop(
      function(list) return list:length():lt(2) end,
      function(list) return list:append(-list:read(1)) end,
      { TensorArray({ -1 }):append(wick.static.call(wick.abs, chosen)) }
    )
    local request = { feed = { x = wick.tensor { 1, 2 }, i = long(2) }, fetch = { array:concat() } }
    equal(wick.static.Executor():run(program, request), { { 3, 5, -3, -5 } })
  end)

  it("needs no plan for each length", function()
    local program = wick.static.trace(function(n)
      return wick.while_loop(
        function(list) return list:length():lt(n) end,
        function(list) return list:append(list:length() * 2) end,
        { TensorArray({}, "int64") }
      )
    end, { INDEX })
    equal(program(50):stack(), wick.arange(50) * 2)
    equal(program(0):stack().shape, { 0 })
    assert(forms.plans_of_body(program) <= 2)
  end)

  it("is an argument, and keeps copies", function()
    local x = wick.tensor { 1, 2 }
    local array = TensorArray({ 2 }):append(x)
    x:zero_()
    array:read(1):zero_()
    array:stack():zero_()
    local twice = wick.compile(function(list) return list:append(list:read(-1) * 2) end)
    equal(twice(twice(array)):stack(), { { 1, 2 }, { 2, 4 }, { 4, 8 } })
    equal(
      { TensorArray({ 2, 3 }):stack(2).shape, TensorArray({ 2, 3 }):concat().shape },
      { { 2, 0, 3 }, { 0, 3 } }
    )
  end)

  it("refuses what does not fit", function()
    for _, wrap in ipairs { function(fn) return fn end, wick.compile } do
      local function refuses(use, ...)
        raises(
          wrap(
            function() return use(TensorArray({ -1 }):append(wick.ones(1)):append(wick.ones(2))) end
          ),
          ...
        )
      end
      refuses(
        function(a) return a:read(3) end,
        "position 3 is out of range for an array of length 2"
      )
      refuses(function(a) return a:read(0) end, "positions start at 1")
      refuses(function(a) return a:write(4, wick.ones(1)) end, "position 4 is out of range")
      refuses(
        function(a) return a:append(wick.ones(1, 1)) end,
        "holds float32 [?], got float32 [1, 1]"
      )
      refuses(function(a) return a:append(long { 1 }) end, "got int64 [1]")
      refuses(function(a) return a:append "x" end, "append: item must be")
      refuses(function(a) return a:stack() end, "item 1 is [1] and item 2 is [2]")
      refuses(function(a) return a:concat(2) end, "dim")
      refuses(function(a) return a.read(1) end, "with a colon")
      refuses(function(a)
        a._values = wick.ones(1)
        return a:read(2)
      end, "do not fit together")
    end
    raises(wick.compile(function() return TensorArray({}):fetch() end), "return the array")
    raises(function() TensorArray({}):concat() end, "0-d")
    raises(function() TensorArray { -2 } end, "TensorArray: a size must be")
    raises(function() TensorArray({}, "real") end, "TensorArray: ", "real")
  end)

  it("survives the failure of each allocation", function()
    local function body(x) return TensorArray({ 2 }):append(x):append(x):write(1, x * 2):stack(2) end
    expect.survives_failures(function()
      local x = leaf { 1, 2 }
      equal(wick.grad(wick.compile(body)(x):sum(), x), { 3, 3 })
    end)
  end)
end)
