local expect = require "tests.support.expect"
local forms = require "tests.support.forms"
local testing = require "wick.testing"
local wick = require "wick"

local equal, raises = expect.equal, expect.error
local leaf, long = forms.leaf, forms.long
local cond, nn, spec, static = wick.cond, wick.nn, wick.spec, wick.static

local INDEX, VECTOR = spec("i", {}, "int64"), spec("x", { "n" })

describe("switch and case", function()
  it("pick by index or by the first test that holds, with a default #switch_case", function()
    local function body(x, i)
      local picked = wick.switch(i, {
        function() return { y = x * 2 } end,
        function() return { y = x:square() } end,
        function() return { y = wick.cat { x, x } } end,
      }, function() return { y = -x } end).y
      return wick.case({
        { i:gt(3), function() return picked + 1 end },
        { false, error },
        { i:gt(1), function() return picked:exp() end },
      }, function() return picked / 3 end)
    end
    local function by_hand(x, i)
      local picked = ({ x * 2, x:square(), wick.cat { x, x } })[i:item()] or -x
      return i:item() > 3 and picked + 1 or i:item() > 1 and picked:exp() or picked / 3
    end
    local cases = {}
    for i = -1, 4 do
      cases[#cases + 1] = { wick.rand(i + 2), long(i) }
    end
    forms.agree(body, by_hand, { VECTOR, INDEX }, cases)
  end)

  it("take hundreds of branches", function()
    local function body(i)
      local branches, cases = {}, {}
      for k = 1, 200 do
        branches[k] = function() return i * k end
        cases[k] = { i:le(k), branches[k] }
      end
      return wick.switch(i, branches), wick.case(cases)
    end
    local program = forms.reloaded(static.trace(body, { INDEX }))
    for k = 1, 200 do
      equal({ program(k) }, { k * k, k * k })
    end
  end)

  it("raise when nothing is picked", function()
    local function one() return wick.ones(1) end
    forms.each(function(i) return wick.switch(i, { one, one }) end, { INDEX }, function(fn)
      for _, index in ipairs { 0, 3, -1 } do
        raises(
          function() fn(long(index)) end,
          "switch",
          "no default",
          "from 1 to 2",
          tostring(index)
        )
      end
    end)
    forms.each(function(i) return wick.case { { i:gt(0), one } } end, { INDEX }, function(fn)
      equal(fn(long(1)), { 1 })
      raises(function() fn(long(0)) end, "case: no test holds")
    end)
  end)

  it("settle plain indices and tests while tracing", function()
    local program = static.trace(function(x)
      local y = wick.switch(2, { error, function() return x + 1 end })
      return wick.case({ { true, function() return y * 2 end }, { x:sum():gt(0), error } }, error)
    end, { VECTOR })
    equal(program { 1 }, { 4 })
    assert(not tostring(program):find "cond")
  end)

  it("refuse bad arguments", function()
    local function one() return wick.ones(1) end
    raises(function() wick.switch(wick.tensor(1), { one }) end, "switch: index must be")
    raises(function() wick.switch(long { 1, 1 }, { one }) end, "switch: index must be")
    raises(function() wick.switch(1, { one, nil, one }) end, "without holes")
    raises(function() wick.switch(1, {}) end, "must not be empty")
    raises(function() wick.switch(1, { one, 2 }) end, "branch 2 must be a function")
    raises(function() wick.case { true, one } end, "case 1 must be a pair")
    raises(function() wick.case { { 1, one } } end, "test 1 must be")
    local function unlike(i)
      return wick.switch(i, { one, function() return one(), 1 end })
    end
    raises(function() static.trace(unlike, { INDEX }) end, "switch: result 2 differs")
  end)
end)

describe("an optimizer in a branch", function()
  -- Each gives a training step, from a network, a function for its loss, and two optimizers.
  local function stepper(opt, loss)
    return function()
      opt:zero_grad()
      loss():backward()
      opt:step()
    end
  end
  local STYLES = {
    ["inside"] = function(i, loss, adam, sgd)
      cond(i:gt(1), stepper(adam, loss), stepper(sgd, loss))
    end,
    ["outside"] = function(i, loss, adam, sgd)
      local value = loss()
      cond(
        i:gt(1),
        stepper(adam, function() return value end),
        stepper(sgd, function() return value * 2 end)
      )
    end,
    ["outside, two branches deep, and cleared before"] = function(i, loss, adam, sgd)
      adam:zero_grad()
      local value = loss()
      local function with(opt)
        return function()
          value:backward()
          opt:step()
        end
      end
      wick.switch(i, { with(sgd), function() end, with(adam) })
    end,
    ["outside, with the step after the branch"] = function(i, loss, adam)
      adam:zero_grad()
      local value = loss()
      cond(i:gt(1), function() value:backward() end, function() end)
      adam:step()
    end,
    ["outside, and cleared by one branch"] = function(i, loss, adam)
      adam:zero_grad()
      loss():backward()
      cond(i:gt(1), function() adam:zero_grad() end, function() adam:step() end)
    end,
  }

  local function train(style, make)
    wick.manual_seed(1)
    local net = nn.Sequential { nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1) }
    local adam = wick.optim.Adam(net:parameters(), { lr = 0.1 })
    local sgd = wick.optim.SGD(net:parameters(), { lr = 0.1, momentum = 0.5 })
    local step = make(function(x, i)
      style(i, function() return net(x):square():mean() end, adam, sgd)
      return wick.no_grad(function() return net(x), net:parameters()[1]:clone() end)
    end)
    local history = {}
    for turn, i in ipairs { 1, 3, 2, 1, 1, 3 } do
      history[turn] = { step(wick.randn(2, 3), long(i)) }
    end
    return history
  end

  for name, style in pairs(STYLES) do
    it("updates as eager code does, with the loss " .. name .. " #optimizer_in_branch", function()
      local expected = train(style, function(fn) return fn end)
      assert(not wick.equal(expected[1][2], expected[6][2]))
      for _, make in ipairs(forms.makers { spec("x", { "batch", 3 }), INDEX }) do
        testing.assert_close(train(style, make), expected)
      end
    end)
  end

  it("sees a gradient only for the leaves that the loss came from", function()
    local used, unused = leaf { 3 }, leaf { 5 }
    wick.compile(function(flag)
      local loss, other = used:square():sum(), unused * 2
      cond(flag, function()
        loss:backward()
        assert(used.grad and not unused.grad)
      end, function() assert(not used.grad) end)
      return other
    end)(wick.tensor(true))
    equal(used.grad, { 6 })
  end)

  it("still cannot reach a history from before the compiled call", function()
    local function body(x)
      local loss = x:sum()
      cond(loss:gt(0), function() loss:backward() end, function() end)
    end
    raises(
      function() wick.compile(body)(leaf { 1 } * 2) end,
      "computed outside the compiled function"
    )
  end)

  it("survives the failure of each allocation", function()
    expect.survives_failures(function()
      local w = leaf { 3 }
      wick.compile(function(i)
        local loss = w:square():sum()
        local function learn()
          loss:backward()
          return w.grad
        end
        return wick.switch(i, { learn, learn }, function() return w end)
      end)(long(1))
      equal(w.grad, { 6 })
    end)
  end)
end)

describe("static.call", function()
  local function count_nodes(program, op)
    local count = 0
    for _, node in ipairs(program.nodes) do
      count = count + (node.op == op and 1 or 0)
    end
    return count
  end
  local function inlined(fn, ...) return fn(...) end

  it(
    "is one node, with the outputs, updates and gradients of the inlined call #subgraph_call",
    function()
      local rows = spec("x", { "batch", 2 })
      local function run(call, make_inner, make_outer)
        wick.manual_seed(2)
        local net = nn.Sequential { nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(0.25) }
        local inner = make_inner(net)
        local outer = make_outer(function(x) return call(inner, x * 2):tanh() + call(inner, x) end)
        local x = leaf { { 1, 2 }, { 4, 3 }, { 0, -1 } }
        local y = outer(x)
        y:square():sum():backward()
        return { y, x.grad, net:parameters()[2].grad, net:state_dict() }, outer
      end
      local function same(fn) return fn end
      local function traced(fn) return static.trace(fn, { rows }) end
      local expected = run(inlined, same, same)
      for _, make_inner in ipairs { same, wick.compile, traced } do
        for _, make_outer in ipairs { same, wick.compile } do
          testing.assert_close(run(static.call, make_inner, make_outer), expected)
        end
        local kept, program = run(static.call, make_inner, traced)
        testing.assert_close(kept, expected)
        assert(count_nodes(program, "call") == 2 and #program.nodes == 5)
        local flat, flat_program = run(inlined, make_inner, traced)
        testing.assert_close(flat, expected)
        assert(count_nodes(flat_program, "call") == 0)
      end
    end
  )

  it("nests, and is differentiated in every form", function()
    local function pair(t) return { sum = t.a + t.b, size = t.a:size(1), tag = "t" } end
    local function body(x)
      local result = static.call(function() return static.call(pair, { a = x:exp(), b = x }) end)
      assert(result.tag == "t")
      return result.sum * result.size
    end
    forms.agree(
      body,
      function(x) return (x:exp() + x) * #x end,
      { VECTOR },
      { { wick.rand(2) }, { wick.rand(3) } }
    )
  end)

  it("keeps views and writes as they are", function()
    local function body(x)
      local own = x + 0
      local first = static.call(function(t) return t:mul_(2):narrow(1, 1, 1) end, own)
      first:add_(1)
      return own
    end
    forms.agree(body, body, { VECTOR }, { { wick.rand(3) } })
    equal(wick.compile(body)(wick.tensor { 1, 2 }), { 3, 4 })
    raises(function() static.call(3) end, "call: the first argument must be a function")
  end)
end)
