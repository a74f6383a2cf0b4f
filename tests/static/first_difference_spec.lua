local expect = require "tests.support.expect"
local here = require("tests.support.profiles").here
local wick = require "wick"

local first_difference, nn = wick.static.first_difference, wick.nn

describe("first_difference", function()
  it("finds the node that has a frozen Lua value", function()
    local factor, x, line = 2, wick.tensor { 1, 2 }, here(3)
    local fast = wick.compile(function(a)
      local b = a:exp() * 3
      local c = b * factor
      return c:sum(), b
    end)
    assert(first_difference(fast, { x }) == nil)
    factor = 5
    local found = first_difference(fast, { x })
    assert(
      found.name == "mul_2" and found.op == "mul" and found.place == line and found.cause == "trace"
    )
    assert(tostring(found):find("the first node that differs is mul_2 (" .. line .. "): ", 1, true))
    assert(found.message:find "the worst is at %[2%]: got 44.33%d*, expected 110.83")
  end)

  it("finds a path that only one of them takes", function()
    local line = here(2)
    local function fn(a, b)
      if a:equal(b) then a = a:neg() end
      return a + b
    end
    local found = first_difference(fn, { wick.ones(2), wick.zeros(2) })
    assert(found.op == "neg" and found.place == line and found.message:find "makes no such call")
    local flips = false
    local fast = wick.compile(function(a) return flips and a:exp():neg() or a:exp() end)
    fast(wick.ones(2))
    flips = true
    assert(first_difference(fast, { wick.ones(2) }).message:find "neg_1 .*only the eager code")
  end)

  it("finds the node and the pass that a plan differs by", function()
    wick.static.register_pass("spoil", function(program)
      for position = #program.nodes, 1, -1 do
        local node = program.nodes[position]
        if node.op == "leaky_relu" then
          local x, y = node.inputs[1]:tensor(), node.outputs[1]
          program:insert(position + 1, function() return { [y] = x:relu() } end)
        end
      end
    end)
    local line = here(3)
    local function fn(x)
      x = x:sin():cos():neg()
      x = nn.leaky_relu(x)
      return x:exp():cumsum(1)
    end
    local options = { passes = { "spoil", (table.unpack or unpack)((wick.static.passes())) } }
    local program = wick.static.trace(fn, { wick.spec("x", { "n" }) }, options)
    for _, subject in ipairs { wick.compile(fn, options), program } do
      local found = first_difference(subject, { wick.ones(3) })
      assert(found.op == "leaky_relu" and found.place == line and found.cause == "plan")
      assert(found.pass == "spoil" and found.message:find "agrees without the pass spoil$")
    end
  end)

  it("finds rounding when it is to be exact", function()
    local function fn(x) return (x * 2):sigmoid():sum() end
    local fast, x = wick.compile(fn, { fast_math = true }), wick.linspace(-3, 3, 500)
    assert(first_difference(fast, { x }, { rtol = 1e-4 }) == nil)
    local found = first_difference(
      wick.compile(function(a) return (a * 2):sigmoid():neg() end, { fast_math = true }),
      { x },
      { rtol = 0, atol = 0 }
    )
    assert(found.op == "sigmoid" and found.pass == nil)
  end)

  it("holds a program against a reference", function()
    local function scaled(factor)
      return function(x) return x:abs() * factor end
    end
    local program = wick.static.trace(scaled(2), { wick.spec("x", { 2 }) })
    assert(first_difference(program, { { 1, 2 } }, { reference = scaled(2) }) == nil)
    assert(first_difference(program, { { 1, 2 } }, { reference = scaled(3) }).op == "mul")
    local function elsewhere(x) return x:abs() * 3 end
    assert(first_difference(program, { { 1, 2 } }, { reference = elsewhere }).op == "mul")
  end)

  it("leaves a training step's state, its inputs and the random sequence as they were", function()
    local net = nn.Sequential { nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout() }
    local opt, x, scale = wick.optim.Adam(net:parameters()), wick.randn(5, 3), 1
    local step = wick.compile(function(batch)
      opt:zero_grad()
      local loss = net(batch:mul_(2)):square():sum() * scale
      loss:backward()
      opt:step()
    end)
    step(x)
    local function state()
      local all =
        { net:state_dict(), opt:state_dict(), net[1].weight.grad, x, wick.get_rng_state() }
      return require("wick.testing.values").freeze(all)
    end
    local before = state()
    assert(first_difference(step, { x }) == nil)
    expect.equal(state(), before)
    scale = 2
    assert(first_difference(step, { x }).op == "mul")
    expect.equal(state(), before)
  end)

  it("passes over calls that only one of them makes, when their values agree", function()
    local befores = {
      function(x) return x + wick.tensor { 1, 2 } end,
      function(x)
        return (wick.scan(function(sum, item) return sum + item end, wick.zeros {}, x)) + x
      end,
      function(x)
        local y = wick.empty(2, 2)
        y[1], y[2] = x, x
        return y:sum(1)
      end,
    }
    for _, before in ipairs(befores) do
      local scale, x = 2, wick.ones(2)
      local fast = wick.compile(function(a) return before(a):pow(scale) end)
      assert(first_difference(fast, { x }) == nil)
      scale = 3
      assert(first_difference(fast, { x }).name == "pow_1")
    end
  end)

  it("looks into branches and loops", function()
    local step = 1
    local fast = wick.compile(function(x)
      return wick.while_loop(function(y) return y:lt(4) end, function(y) return y + step end, { x })
    end)
    assert(first_difference(fast, { wick.zeros {} }) == nil)
    step = 3
    assert(first_difference(fast, { wick.zeros {} }).name == "add_1")
  end)

  it("refuses wrong arguments", function()
    expect.error(function() first_difference(1, {}) end, "fn must be a function")
    expect.error(function() first_difference(wick.exp, wick.ones(1)) end, "a list of arguments")
    expect.error(function() first_difference(wick.exp, {}, { rtol = -1 }) end, "rtol must be")
  end)
end)
