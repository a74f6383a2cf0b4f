local expect = require "tests.support.expect"
local wick = require "wick"

local nn, equal, close = wick.nn, expect.equal, wick.testing.assert_close

local function near(value, expected, margin)
  close(value:item(), expected, { rtol = 0, atol = margin })
end

for way, wrap in pairs { eagerly = function(fn) return fn end, compiled = wick.compile } do
  --- What a layer or a function multiplies by, which its gradient must agree with.
  local function factors(drop, shape)
    local x = (wick.rand(shape) + 1):requires_grad_()
    local y = wrap(function(input) return drop(input * 1) end)(x)
    local grad = wick.grad(y:sum(), x)
    close(y, x * grad)
    return grad
  end

  local function keeps(share, scale, found)
    assert((found:eq(0) + found:isclose(scale)):all():item())
    near(found:ne(0):float():mean(), share, 0.07)
  end

  describe("dropout, " .. way .. ",", function()
    before_each(function() wick.manual_seed(1) end)

    it("has both scalings, every rate and an always-on mode #dropout", function()
      local late = { p = 0.25, mode = "downscale_in_infer" }
      keeps(0.75, 4 / 3, factors(nn.Dropout(0.25, true), { 2000 }))
      keeps(1, 1, factors(nn.Dropout(0.25):eval(), { 9 }))
      keeps(0.75, 1, factors(nn.Dropout(late), { 2000 }))
      keeps(1, 0.75, factors(nn.Dropout(late):eval(), { 9 }))
      keeps(0.5, 2, factors(nn.Dropout({ always = true }):eval(), { 2000 }))
      equal(factors(nn.Dropout(0), { 9 }), wick.ones(9))
      equal(factors(nn.Dropout(1), { 9 }), wick.zeros(9))
    end)

    it("shares a draw along dims or over a channel #dropout", function()
      for _, case in ipairs {
        { nn.Dropout { shared_dims = { 1, -1 } }, { 2, 900, 3 }, { 1, 3 } },
        { nn.Dropout1d(), { 30, 30, 4 }, { 3 } },
        { nn.Dropout1d(), { 900, 4 }, { 2 } },
        { nn.Dropout2d(), { 1, 900, 2, 2 }, { 3, 4 } },
        { nn.Dropout2d(), { 1, 900, 2 }, { 3 } },
        { nn.Dropout3d(), { 1, 900, 2, 1, 2 }, { 3, 4, 5 } },
        { nn.Dropout3d(0.5, true), { 900, 2, 1, 2 }, { 2, 3, 4 } },
      } do
        local found = factors(case[1], case[2])
        keeps(0.5, 2, found)
        equal(found:amax(case[3]), found:amin(case[3]))
      end
    end)

    it("drops the same with a seed, and leaves the generator alone #dropout", function()
      local drop, x = wrap(nn.Dropout { seed = 7 }), wick.ones(100)
      local first, second, after = drop(x), drop(x), wick.rand(3)
      wick.manual_seed(1)
      equal(after, wick.rand(3))
      wick.manual_seed(7)
      equal({ first, second }, { nn.dropout(x), first })
    end)

    it("keeps mean 0 and variance 1 in its alpha forms #dropout", function()
      local x = wick.randn(200, 100, 2):requires_grad_()
      for _, drop in ipairs { nn.AlphaDropout(0.2), nn.FeatureAlphaDropout(0.2) } do
        local y = wrap(drop)(x)
        near(y:mean(), 0, 0.03)
        near(y:var(), 1, 0.03)
        -- PyTorch's slope and shift, and what it puts for a dropped element.
        local grad = wick.grad(y:sum(), x)
        keeps(0.8, 0.8789036, grad)
        assert(y:allclose(wick.where(grad:eq(0), -1.2361598, x * grad + 0.3090400), 1e-5, 1e-5))
        assert(drop:eval()(x) == x)
      end
    end)
  end)
end

describe("dropout", function()
  it("refuses bad arguments", function()
    local x = wick.ones(2, 2)
    expect.error(function() nn.dropout1d(x, 2) end, "p must be between 0 and 1")
    expect.error(function() nn.dropout(x, { shared_dims = { 3 } }) end, "dim 3 is out of range")
    expect.error(function() nn.dropout3d(x) end, "dropout3d: input must have 4 or 5 dims")
    expect.error(function() nn.alpha_dropout(x:long(), 0.5, true) end, "floating-point")
    expect.error(function() nn.Dropout { mode = "late" } end, "upscale_in_train")
  end)
end)
