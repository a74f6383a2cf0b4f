local expect = require "tests.support.expect"
local shell = require "tests.support.shell"
local wick = require "wick"

local equal, close = expect.equal, wick.testing.assert_close

local NAMES, FAST = { "erf", "exp", "gelu", "sigmoid", "silu", "tanh" }, { fast_math = true }

--- Floats of every exponent and both signs, and a dense sweep of where the functions change.
local function whole_range()
  local sizes = wick.linspace(-103, 88.7, 20000, { dtype = "float64" }):exp():float()
  return wick.cat { sizes, -sizes, wick.linspace(-105, 88.72, 60000), wick.linspace(-9, 9, 60000) }
end

describe("fast_math", function()
  for _, name in ipairs(NAMES) do
    it("keeps " .. name .. " within its bound, and is exact when off #fast_math_switch", function()
      local x, fn = whole_range(), wick[name]
      if name == "exp" then x = x:clamp_max(88.72) end
      local fast, truth = wick.compile(fn, FAST)(x), fn(x:double())
      local allowed = 1e-5 * (name == "gelu" and x or truth):abs():double() + 1e-36
      assert(
        (fast - truth):abs():le(allowed):all():item(),
        ((fast - truth):abs() / allowed):max() .. ""
      )
      assert(not fast:equal(fn(x)), "the exact kernel ran")
      assert(wick.compile(fn)(x):tobytes() == fn(x):tobytes())
    end)
  end

  it("gives what the exact kernels do for NaN, infinities and far values", function()
    local x = wick.tensor({ 0 / 0, math.huge, -math.huge, 3e38, -3e38, 200, -200, 0 }):tile(3)
    for _, name in ipairs(NAMES) do
      equal(wick.compile(wick[name], FAST)(x), wick[name](x))
    end
    equal(wick.compile(wick.exp, FAST)(wick.tensor(88.73)), math.huge)
  end)

  it("serves strided, integer and overwritten operands, and leaves other dtypes exact", function()
    local function mixed(x, steps) return x:t():exp() + steps:tanh(), x:clone():sigmoid_() end
    local x, steps = wick.randn(30, 20), wick.arange(30)
    close(
      { wick.compile(mixed, FAST)(x, steps) },
      { mixed(x, steps) },
      { rtol = 1e-5, atol = 1e-5 }
    )
    for _, dtype in ipairs { "float64", "float16" } do
      equal(wick.compile(wick.tanh, FAST)(x:to(dtype)), x:to(dtype):tanh())
    end
  end)

  it("gives gradients to about the same precision", function()
    local x = wick.linspace(-12, 12, 5000):requires_grad_()
    for _, name in ipairs(NAMES) do
      local fast = wick.grad(wick.compile(wick[name], FAST)(x):sum(), x)
      close(fast, wick.grad(wick[name](x):sum(), x), { rtol = 1e-5, atol = 2e-5 })
    end
  end)

  it("holds on the baseline instruction set too", function()
    local command = "WICK_ISA=baseline %s test tests/static/fast_math_spec.lua --filter %s"
    for _, filter in ipairs { "bound", "infinities" } do
      shell.expect(shell.run(command:format(shell.wick, filter), shell.root), { status = 0 })
    end
  end)
end)
