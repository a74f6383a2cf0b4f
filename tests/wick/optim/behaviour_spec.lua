local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

local nn, optim, S = wick.nn, wick.optim, wick.optim.lr_scheduler

local function eager(fn) return fn end

local WRAPS = { eager, wick.compile }

local ALGORITHMS = {}
for name in
  ([[Adadelta Adagrad Adam AdamW Adamax DecayedAdagrad FTML FTRL GroupAdagrad LAMB LARS NAdam
  ProximalAdagrad ProximalSGD RAdam RMSprop SGD Signum]]):gmatch "%S+"
do
  ALGORITHMS[name] = optim[name]
end

local function stepped(make, start, gradient, rate)
  local param = nn.Parameter(start:clone())
  local opt = make({ param }, rate or 0.01)
  for _ = 1, 7 do
    param.grad = wick.full_like(param, gradient)
    opt:step()
  end
  return param:detach(), opt, param
end

describe("every algorithm", function()
  it("takes 16-bit, 0-d and empty parameters", function()
    local start = wick.tensor { 0.5 }
    for _, make in pairs(ALGORITHMS) do
      local wide = stepped(make, start, 2 ^ -13)
      testing.assert_close(
        stepped(make, start:half(), 2 ^ -13),
        wide:half(),
        { rtol = 0, atol = 2e-3 }
      )
      testing.assert_close(stepped(make, start[1], 2 ^ -13), wide[1])
      expect.equal(stepped(make, wick.ones(0, 2), 1).shape, { 0, 2 })
    end
  end)

  it("makes no NaN from zeros or a rate of 0, and hides none", function()
    for name, make in pairs(ALGORITHMS) do
      expect.equal(stepped(make, wick.zeros(2), 0):abs(), wick.zeros(2))
      local still, opt, param = stepped(make, wick.ones(2), 1, 0)
      expect.equal(still, wick.ones(2))
      opt.lr = 0.1
      opt:step()
      assert(param:isfinite():all():item(), name)
      assert(stepped(make, wick.ones(1), 0 / 0):isnan():item(), name)
    end
  end)
end)

describe("an optimizer", function()
  it(
    "minimizes alike in every mode, rescales, and finds stale gradients #optimizer_base",
    function()
      for mode = 1, 3 do
        local net = nn.Module()
        net.w = nn.Parameter { 8 }
        local opt =
          optim.SGD(net:parameters(), 0.5, { rescale_grad = 0.25, ignore_stale_grad = false })
        local function learn(x) opt:minimize((net.w * x):sum()) end
        local step = WRAPS[mode] and WRAPS[mode](learn) or wick.static.Program()
        if mode == 3 then learn(step:input("x", { 1 })) end
        step(wick.tensor { 8 })
        opt.lr = opt.lr * 2
        step(wick.tensor { 8 })
        expect.equal(net.w:item(), 5)
        local again = (WRAPS[mode] or eager)(function() opt:step() end)
        expect.error(again, "step: the gradient of parameter w is stale")
        opt.param_groups[1].ignore_stale_grad = true
        again()
        expect.equal(net.w:item(), 5)
      end
    end
  )

  it("skips a step, and follows betas that are tensors #adam", function()
    for _, wrap in ipairs(WRAPS) do
      local p, q, beta = nn.Parameter { 1 }, nn.Parameter { 1 }, wick.tensor(0.5)
      local opt, plain = optim.Adam({ p }, 0.1, { beta, 0.9 }), optim.Adam({ q }, 0.1, { 0.5, 0.9 })
      local step = wrap(function(g)
        opt:zero_grad()
        wick.dot(p, g):backward()
        opt:step { skip = g:isnan() }
      end)
      for i, g in ipairs { 1, 0 / 0, -3, 2 } do
        if i == 4 then
          beta:fill_(0.25)
          plain.param_groups[1].betas = { 0.25, 0.9 }
        end
        step(wick.tensor { g })
        if g == g then plain:minimize(q:sum() * g) end
      end
      expect.equal({ p:item(), opt.state[p].step:item() }, { q:item(), 3 })
      assert(wrap == eager or step:stats().traces == 1)
    end
  end)

  it("gives multipliers each parameter's name #adamw #parameter_groups", function()
    for _, wrap in ipairs(WRAPS) do
      local net = nn.Sequential { nn.Linear(1, 1), nn.Linear(1, 1) }
      local opt = optim.AdamW(net:parameters(), 0.5, {
        weight_decay = 1,
        wd_mult = function(name) return name:find "bias" and 0 or 1 end,
        lr_mult = function(name) return name:find "^0" and 0.5 or 1 end,
      })
      for _, param in ipairs(net:parameters()) do
        nn.init.ones_(param).grad = wick.zeros_like(param)
      end
      wrap(function() opt:step() end)()
      local values = { net[1].bias, net[1].weight[1], net[2].bias, net[2].weight[1] }
      expect.equal(wick.cat(values):totable(), { 1, 0.75, 1, 0.5 })
    end
  end)

  it("has a regularizer equal a penalty in the loss, also when maximizing #regularisers", function()
    for _, make in ipairs { optim.SGD, optim.RMSprop } do
      local p, q = nn.Parameter { 2, -1 }, nn.Parameter { 2, -1 }
      local opt = make({ p }, { regularizer = optim.L1Decay(3), maximize = true })
      opt:minimize(p:square():sum())
      make({ q }):minimize(3 * q:abs():sum() - q:square():sum())
      testing.assert_close(p:detach(), q:detach())
    end
  end)

  it("trains a small model with NAdam #nadam", function()
    wick.manual_seed(1)
    local net = nn.Sequential { nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1) }
    local x, y = wick.tensor { { 0, 0 }, { 0, 1 }, { 1, 0 }, { 1, 1 } }, wick.tensor { 0, 1, 1, 0 }
    local opt = optim.NAdam(net:parameters(), 0.02)
    local step = wick.compile(function() opt:minimize(nn.mse_loss(net(x):flatten(), y)) end)
    for _ = 1, 300 do
      step()
    end
    expect.equal(net(x):detach():flatten():round():abs(), y)
  end)

  it("adds independent noise of the stated size in DPSGD #dpsgd", function()
    for _, wrap in ipairs(WRAPS) do
      local p = nn.Parameter(wick.zeros(10000))
      local opt = optim.DPSGD({ p }, 0.5, { clip = 100, batch_size = 4, sigma = 2 })
      wrap(function() opt:minimize(p:sum() * 7) end)()
      local found = { p:mean():item(), p:std():item() }
      testing.assert_close(found, { -0.5, 0.25 }, { rtol = 0, atol = 0.015 })
    end
  end)

  it("says what is wrong with options", function()
    local p = nn.Parameter { 1 }
    local opt = optim.SGD { p }
    p.grad = wick.ones(1)
    for text, misuse in pairs {
      ["RMSprop: alpha must be a number from 0 to 1"] = function() optim.RMSprop({ p }, 1, 2) end,
      ["the result of lr_mult must be"] = function()
        optim.SGD({ p }, { lr_mult = tostring }):step()
      end,
      ["regularizer must be an L1Decay"] = function() optim.SGD({ p }, { regularizer = 1 }) end,
      ["L1Decay: coeff must be"] = function() optim.L1Decay(-1) end,
      ["Lookahead: optimizer must be an optimizer"] = function() optim.Lookahead { p } end,
      ["k_steps must be a whole number of at least 1"] = function() optim.GradientMerge(opt, 0) end,
      ["step: closure must be a function"] = function() optim.SVRG(opt):step() end,
      ["needs a snapshot first"] = function() optim.SVRG(opt):step(tostring) end,
      ["minimize: loss must be a tensor"] = function() opt:minimize(1) end,
      ["EMA: decay must be"] = function() optim.EMA({ p }, 1) end,
      ["no apply() is in force"] = function() optim.EMA({ p }):restore() end,
      ["StepLR: argument step_size is missing"] = function() S.StepLR(opt) end,
      ["values must have one item more"] = function() S.PiecewiseLR(opt, { 1 }, { 1 }) end,
      ["max_lr has 2 items for 1 groups"] = function() S.OneCycleLR(opt, { 1, 2 }, 5) end,
      ["it has taken all of its 5 steps"] = function() S.OneCycleLR(opt, 1, 5):step(6) end,
      ["step: metrics must be a number"] = function() S.ReduceLROnPlateau(opt):step() end,
      ["with a colon"] = function() S.StepLR(opt, 1).step() end,
      ["it is of StepLR, and this is LinearLR"] = function()
        S.LinearLR(opt):load_state_dict(S.StepLR(opt, 1):state_dict())
      end,
      ["call it between runs"] = function()
        local scheduler = S.StepLR(opt, 1)
        wick.compile(function() scheduler:step() end)()
      end,
      ["clip_grad_norm_: parameters must be"] = function() nn.clip_grad_norm_(nn.ReLU(), 1) end,
      ["clip_value must be a number of at least 0"] = function() nn.clip_grad_value_(p, -1) end,
    } do
      expect.error(misuse, "behaviour_spec.lua:", text)
    end
  end)
end)

describe("SVRG", function()
  it("corrects a batch's gradient by the snapshot's #svrg", function()
    for _, wrap in ipairs(WRAPS) do
      local p = nn.Parameter { 1 }
      local opt = optim.SVRG(optim.SGD({ p }, 0.125))
      local function learn(a) return (p:square() * a):sum():backward() end
      opt:snapshot(function() learn(2) end)
      local step = wrap(function(a)
        opt:step(function() learn(a) end)
      end)
      step(wick.tensor(3)) -- 6 - 6 + 4
      step(wick.tensor(1)) -- 1 - 2 + 4
      expect.equal(p:item(), 1 - 0.125 * (4 + 3))
    end
  end)

  it("beats SGD on a regression, with batches of two sizes #svrg", function()
    wick.manual_seed(3)
    local x = wick.randn(42, 3)
    local y = x:matmul(wick.tensor { 1, -2, 3 }) + wick.randn(42)
    local function distance_from_optimum(wrap)
      local w = nn.Parameter(wick.zeros(3))
      local opt = wrap(optim.SGD({ w }, 0.05))
      local function learn(rows, wanted) nn.mse_loss(rows:matmul(w), wanted):backward() end
      local step = wick.compile(function(rows, wanted)
        opt:zero_grad()
        opt:step(function() learn(rows, wanted) end)
      end)
      for _ = 1, 20 do
        if opt.snapshot then opt:snapshot(function() learn(x, y) end) end
        for i, rows in ipairs(x:split(4)) do
          step(rows, y:split(4)[i])
        end
      end
      return wick.grad(nn.mse_loss(x:matmul(w), y), w):norm():item()
    end
    assert(distance_from_optimum(optim.SVRG) < distance_from_optimum(eager) / 100)
  end)
end)

describe("a scheduler", function()
  it("serves each group, also one added later, and takes up after last_epoch", function()
    local opt = optim.SGD({ nn.Parameter { 1 } }, 8)
    local scheduler = S.ExponentialLR(opt, 0.5)
    opt:add_param_group { params = nn.Parameter { 1 }, lr = 2 }
    scheduler:step()
    expect.equal(scheduler:get_last_lr(), { 4, 1 })
    expect.equal(S.ExponentialLR(opt, 0.5, 2):get_last_lr(), { 1, 0.25 })
  end)

  it("may be written in Lua", function()
    local Halving = S.LRScheduler:extend "Halving"
    function Halving.rate_at(_, epoch, base) return base / 2 ^ epoch end
    local opt = optim.SGD({ nn.Parameter { 1 } }, 8)
    Halving(opt):step()
    expect.equal(opt.lr, 4)
  end)
end)

describe("an average", function()
  it("is swapped in and out, also on an error #ema", function()
    local p = nn.Parameter { 2 }
    local ema = optim.EMA({ p }, 0.5)
    expect.equal(ema:apply(p.item, p), 2)
    ema:update()
    nn.init.constant_(p, 8)
    ema:update()
    ema:apply()
    expect.equal(p:item(), 6)
    expect.error(function() ema:update() end, "restore first")
    ema:restore()
    expect.error(function() ema:apply(error, "own") end, "own")
    local read = wick.compile(function()
      return ema:apply(function() return p:detach() * 1 end)
    end)
    expect.equal({ read():item(), p:item() }, { 6, 8 })
  end)

  it("warms up without bias", function()
    local p = nn.Parameter { 2 }
    local ema = optim.EMA({ p }, 0.99, { warmup = true })
    ema:update()
    nn.init.constant_(p, 8)
    ema:update()
    local old, new = 0.9 * 2 / 11, 9 / 11
    testing.assert_close(
      ema:apply(p.item, p),
      (2 * old + 8 * new) / (old + new),
      { rtol = 1e-6, atol = 0 }
    )
  end)
end)

describe("clipping", function()
  it("reports a norm that is not finite #gradient_clipping", function()
    for _, wrap in ipairs(WRAPS) do
      local p = nn.Parameter { 1, 1 }
      local clip = wrap(function(checks) return nn.clip_grad_norm_(p, 1, 2, checks) end)
      p.grad = wick.tensor { math.huge, 1 }
      expect.error(function() clip(true) end, "the norm of the gradients is not finite")
      expect.equal(p.grad:get(2), 1)
      expect.equal(clip(false):item(), math.huge)
    end
  end)

  it("neither overflows nor vanishes in 16 bits, and takes mixed dtypes and nothing", function()
    local p, q = nn.Parameter(wick.ones(4):half()), nn.Parameter(wick.ones(0):double())
    p.grad, q.grad = wick.full_like(p, 60000), wick.ones_like(q)
    expect.equal(nn.clip_grad_norm_({ p, p, q }, 2 ^ -9):item(), 120000)
    expect.equal(p.grad, wick.full_like(p, 2 ^ -10):detach())
    expect.equal(nn.clip_grad_norm_({}, 1):item(), 0)
    expect.equal(wick.clip_by_norm({ 0, 4 }, 1):totable(), { 0, 1 })
    local zero = wick.zeros(2, { requires_grad = true })
    expect.equal(wick.grad(wick.clip_by_norm(zero, 1):sum(), zero), wick.ones(2))
  end)
end)
