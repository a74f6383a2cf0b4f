local core = require "wick.core"
local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

require("tests.support.samples").describe("basics", {
  alike = "#constant_like",
  casts = "#dtype_cast",
  constants = "#constant_fill",
  copies = "#clone_copy",
  fills = "#fill_inplace",
  hollow = "#zero_size_tensors",
  structured = "#init_structured",
  updates = "#inplace_and_out",
})

local equal, raises = expect.equal, expect.error

local function free_program(fn) return wick.static.trace(fn, { wick.spec("x", { "n", "m" }) }) end

describe("a tensor", function()
  it("is cast without a copy where it can be, and passes gradients #dtype_cast", function()
    local x = wick.tensor({ 1, 2 }, { requires_grad = true })
    assert(x:float() == x and x:to(x) == x and x:cpu() == x and wick.as_tensor(x) == x)
    assert(x:to("float32", { copy = true }):data_ptr() ~= x:data_ptr())
    local function loss(t) return (t:half() * 2):sum():float() + (t:double() * 3):sum():float() end
    for _, fn in ipairs { loss, wick.compile(loss) } do
      local gradient = wick.grad(fn(x), x)
      equal({ gradient, gradient.dtype }, { { 5, 5 }, "float32" })
    end
  end)

  it("is cloned or imitated in a chosen memory format #clone_copy #constant_like", function()
    local image, last = wick.ones(1, 3, 2, 2), { memory_format = "channels_last" }
    local function both(x) return x:clone(last), x:zeros_like(last) end
    for _, fn in ipairs { both, wick.compile(both) } do
      local copy, zeros = fn(image)
      equal({ copy:stride(), zeros:stride() }, { { 12, 1, 6, 3 }, { 12, 1, 6, 3 } })
    end
  end)

  it("adopts another's storage, also for the programs that captured it #storage_sharing", function()
    local x, y = wick.zeros(2), wick.tensor { 1, 2, 3 }
    local bump = wick.compile(function() return x:add_(1):sum() end)
    equal(bump():item(), 2)
    x:set_(y[{ { 2, 3 } }])
    equal({ x:data_ptr() - y:data_ptr(), x:storage_offset(), x:element_size() }, { 4, 1, 4 })
    y:mul_(10)
    equal({ bump():item(), x, y }, { 52, { 21, 31 }, { 10, 21, 31 } })
    raises(wick.compile(function() return x:data_ptr() end), "data_ptr: ", "while tracing")
  end)

  it("tells its sizes, also on each run #shape_queries #zero_size_tensors", function()
    local function sizes(x)
      local count = wick.full({}, x:numel())
      return wick.shape_as_tensor(x), count, count:eq(0)
    end
    local program = free_program(sizes)
    for _, shape in ipairs { { 2, 3 }, { 0, 5 } } do
      local x, count = wick.ones(shape), shape[1] * shape[2]
      equal(
        { x.shape, x:size(), x:size(-1), x:dim(), x:numel() },
        { shape, shape, shape[2], 2, count }
      )
      for _, fn in ipairs { sizes, program } do
        local listed, numel, is_empty = fn(x)
        equal({ listed, numel:item(), is_empty:item() }, { shape, count, count == 0 })
      end
    end
  end)

  it("counts up in place #inplace_and_out", function()
    local counter = wick.tensor(0, { dtype = "int64" })
    local step = wick.compile(function() counter:add_(2) end)
    for _ = 1, 3 do
      step()
    end
    equal(counter:add_(2):item(), 8)
  end)

  it("is true or false only with one known element #truth_value", function()
    local verdicts = {}
    for i, value in ipairs { 0, { { -2 } }, 0 / 0, false, { true } } do
      verdicts[i] = wick.is_nonzero(wick.tensor(value))
    end
    equal(verdicts, { false, true, true, false, true })
    raises(function() wick.ones(2):is_nonzero() end, "[2]")
    raises(function() wick.ones(0):is_nonzero() end, "[0]")
    raises(function() wick.compile(wick.is_nonzero)(wick.ones(1)) end, "while tracing")
  end)

  it("has each op of a tensor as a method #method_forms", function()
    local OWN = { copy_ = true, where = true } -- as in PyTorch, these two differ
    for _, op in ipairs(core.list_ops()) do
      if op.home == "functions" and op.signature:find "^%(Tensor!? " and not OWN[op.name] then
        assert(wick.ones(1)[op.name] == wick[op.name], op.name)
      end
    end
    local function methods(x) return x:exp():sum(1), x:max(2), x:split(1), x:where(x:gt(0), 5) end
    local function functions(x)
      return wick.sum(wick.exp(x), 1),
        wick.max(x, 2),
        wick.split(x, 1),
        wick.where(wick.gt(x, 0), x, 5)
    end
    testing.check(methods, { inputs = { { wick.randn(2, 3) } }, reference = functions, grad = 1 })
  end)
end)

describe("a DLPack capsule", function()
  it("shares memory that outlives both handles #dlpack", function()
    for _, dtype in ipairs { "bool", "uint8", "int64", "bfloat16", "float32" } do
      local x = wick.tensor({ { 1, 0, 0 }, { 1, 1, 0 } }, { dtype = dtype })
      local y = wick.from_dlpack(wick.to_dlpack(x:t()))
      equal({ y, y:stride(), y:data_ptr() }, { x:t(), { 1, 3 }, x:data_ptr() })
      wick.compile(function() y[3] = 1 end)()
      local expected, capsule = x:clone(), wick.to_dlpack(x)
      assert(expected:double():sum():item() == 5)
      x:free()
      y:free()
      collectgarbage()
      equal(wick.from_dlpack(capsule), expected)
      raises(function() wick.from_dlpack(capsule) end, "from_dlpack: the capsule was used before")
    end
  end)

  it("does not hide a write from the tape", function()
    local x = wick.ones(2, { requires_grad = true })
    local y, shared = (x * x):sum(), wick.from_dlpack(wick.to_dlpack(x))
    assert(not shared:add_(1).requires_grad)
    raises(function() y:backward() end, "in place")
  end)

  it("leaks nothing, and refuses other values", function()
    expect.survives_failures(function()
      wick.to_dlpack(wick.ones(0))
      wick.from_dlpack(wick.to_dlpack(wick.ones(2)))
    end)
    raises(function() wick.from_dlpack(io.stdout) end, "expected a DLPack capsule")
    raises(function() wick.to_dlpack() end, "to_dlpack: expected a tensor")
    raises(function() wick.compile(wick.to_dlpack)(wick.ones(1)) end, "while tracing")
  end)
end)
