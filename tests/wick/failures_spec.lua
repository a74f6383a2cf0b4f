local core = require "wick.core"
local expect = require "tests.support.expect"
local wick = require "wick"

local equal, raises, nn, static = expect.equal, expect.error, wick.nn, wick.static

local function long(data) return wick.tensor(data, { dtype = "int64" }) end

describe("a failure", function()
  it("is a Lua error in ops, layers, and both passes of a program #error_propagation", function()
    local embedding = nn.Embedding(3, 2)
    local function pick(ids) return wick.ones(3):gather(1, ids) end
    for _, fn in ipairs { pick, wick.compile(pick), embedding, wick.compile(embedding) } do
      fn(long { 1 })
      raises(function() fn(long { 4 }) end, "4 is out of range")
    end

    local Misroute = wick.autograd.Function:extend "Misroute"
    function Misroute.forward(ctx, x, ids)
      ctx:save_for_backward(ids)
      return x * 2
    end
    function Misroute.backward(ctx, gradient) return gradient:gather(1, ctx.saved_tensors[1]), nil end
    local function loss(x, ids) return Misroute.apply(x, ids):sum() end
    for _, fn in ipairs { loss, wick.compile(loss) } do
      local x = wick.ones(2, { requires_grad = true })
      local result = fn(x, long { 1, 4 })
      raises(function() result:backward() end, "4 is out of range")
      fn(x, long { 1, 2 }):backward()
      equal(x.grad, { 1, 1 })
    end
  end)

  it("on a stream or in a queued run is reported once, and forgotten #error_recovery", function()
    local side = wick.Stream "side"
    local program = static.trace(function(x, ids)
      local picked = side:run(function() return x:exp():log():gather(1, ids) end)
      return picked + x:sum()
    end, { wick.spec("x", { 3 }), wick.spec("ids", { 1 }, "int64") })
    local x = wick.zeros(3)
    for _ = 1, 3 do
      raises(function() program(x, long { 9 }) end, "9 is out of range")
      equal(program(x, long { 2 }), { 0 })
      local bad, good = program:start(x, long { 9 }), program:start(x, long { 2 })
      raises(function() bad:wait() end, "9 is out of range")
      equal(good:wait(), { 0 })
      wick.synchronize()
      program:start(x, long { 8 })
      raises(wick.synchronize, "8 is out of range")
      wick.synchronize()
    end
    assert(program:stats().streams == 2)
  end)

  it("ends the modes that were set around it #scoped_state_unwinding", function()
    local function fail() error "on purpose" end
    raises(function() wick.no_grad(fail) end, "on purpose")
    assert(wick.is_grad_enabled())
    wick.no_grad(function()
      raises(function() wick.enable_grad(fail) end, "on purpose")
      assert(not wick.is_grad_enabled())
    end)
    local program = static.Program()
    raises(function() program:record(fail) end, "on purpose")
    raises(wick.compile(function() wick.no_grad(fail) end), "on purpose")
    assert(wick.is_grad_enabled() and not core.is_tracing())
    local before = core.attributes_in_force()
    raises(
      function() static.attribute_scope({ device = "cpu", priority = 1 }, fail) end,
      "on purpose"
    )
    equal({ core.attributes_in_force(), wick.ones(1) + 1 }, { before, { 2 } })
  end)
end)
