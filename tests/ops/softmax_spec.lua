local close = require("wick.testing").assert_close
local refused = require("tests.support.files").refused
local wick = require "wick"

require("tests.support.samples").describe(
  "softmax",
  { log_softmax = "#log_softmax", softmax = "#softmax", softmin = "#softmax" }
)

local function by_definition(x, dim) return x:exp() / x:exp():sum(dim, true) end

local DEFINITIONS = {
  softmax = by_definition,
  log_softmax = function(x, dim) return by_definition(x, dim):log() end,
}

describe("softmax", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  for name, definition in pairs(DEFINITIONS) do
    it("matches the definition of " .. name .. " on large tensors and several threads", function()
      wick.set_num_threads(3)
      wick.manual_seed(1)
      local x, seed = wick.randn({ 5, 37, 301 }, { requires_grad = true }), wick.randn(5, 37, 301)
      for dim = 1, 3 do
        local y, expected = wick[name](x, dim), definition(x:double(), dim):float()
        assert(wick.allclose(y, expected, 1e-6, 1e-6))
        local grad = wick.grad((expected * seed):sum(), x)
        assert(wick.allclose(wick.grad((y * seed):sum(), x), grad, 1e-6, 1e-5))
      end
    end)
  end

  it("finds a large value at any place in a row of any length", function()
    for size = 1, 50 do
      close((wick.eye(size) * 500):softmax(2), wick.eye(size), { rtol = 0, atol = 0 })
    end
  end)

  it("keeps the precision of a long sum", function()
    local x = wick.full({ 2 ^ 20 }, -1)
    x:set(1, 0)
    local expected = 1 / (1 + (2 ^ 20 - 1) * math.exp(-1))
    close(x:softmax(1):get(1), expected, { rtol = 1e-6, atol = 0 })
    close(x:view(-1, 1):expand(-1, 2):softmax(1):get(1, 2), expected, { rtol = 1e-6, atol = 0 })
  end)

  it(
    "takes large scores at a low temperature",
    function()
      close(
        wick.softmax({ 3e38, 1e38 }, 1, { temperature = 1e-3 }),
        { 1, 0 },
        { rtol = 0, atol = 0 }
      )
    end
  )

  it("refuses bad arguments", function()
    local x = wick.ones(2, 3)
    refused(
      { "softmin: ", "temperature must be positive" },
      wick.softmin,
      x,
      1,
      { temperature = 0 }
    )
    refused({ "softmax: ", "dim is missing" }, wick.softmax, x)
    refused({ "softmax: ", "positions start at 1" }, wick.softmax, x, 0)
    refused({ "log_softmax: ", "dim 3 is out of range" }, wick.log_softmax, x:half(), 3)
    refused({ "softmax: ", "floating-point, got int64" }, wick.softmax, x:long(), 1)
    refused({ "dtype must be floating-point, got int32" }, wick.softmax, x, 1, "int32")
  end)
end)
