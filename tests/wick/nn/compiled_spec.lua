local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

local nn, optim = wick.nn, wick.optim

describe("a compiled module", function()
  local x = wick.tensor { { 1, -2 }, { 3, 4 }, { -5, 6 } }

  it("follows its mode, weights, fields and dtype", function()
    local net = nn.Sequential { nn.Linear(2, 2), nn.BatchNorm1d(2), nn.LeakyReLU() }
    local fast = wick.compile(net)
    for _, change in ipairs {
      function() end,
      function() net:eval() end,
      function() net[1]:load_state_dict(nn.Linear(2, 2):state_dict()) end,
      function() net[3].negative_slope = 0.5 end,
      function() net[1].bias = nil end,
      function() net[1].weight = nn.Parameter(wick.randn(2, 2)) end,
      function() net:append(nn.Tanh()) end,
      function() net[4] = nn.Sigmoid() end,
    } do
      change()
      testing.assert_close(fast(x), net(x))
    end
    net:to "float64"
    testing.assert_close(fast(x:double()), net(x:double()))
  end)

  it("notices a new parameter in a walk, but not a field that it never read", function()
    local net = nn.Module()
    net.a, net.epoch = nn.Parameter(1), 1
    local total = wick.compile(function() return wick.stack(net:parameters()):sum() end)
    expect.equal(total():item(), 1)
    net.epoch = 2
    expect.equal({ total():item(), total:stats().traces }, { 1, 1 })
    net.b = nn.Parameter(2)
    expect.equal(total():item(), 3)
  end)
end)

describe("state in a compiled function", function()
  local x, net = wick.ones(1), nil

  before_each(function() net = nn.Module() end)

  it("is followed into plain tables", function()
    net.list, net.config = { nn.Identity() }, { scales = { 2 } }
    local fast = wick.compile(function() return net.list[#net.list](-x) * net.config.scales[1] end)
    expect.equal({ fast():item(), fast():item(), fast:stats().traces }, { -2, -2, 1 })
    net.config.scales[1] = 3
    expect.equal(fast():item(), -3)
    net.list[1] = nn.LeakyReLU(0.5)
    expect.equal(fast():item(), -1.5)
    net.list[2] = nn.ReLU()
    expect.equal(fast():item(), 0)
    net.list[2] = nil
    expect.equal(fast():item(), -1.5)
  end)

  it("is followed into the tables that a walk finds parameters in", function()
    net.list, net.log = { nn.Parameter(1) }, {}
    local total = wick.compile(function() return wick.stack(net:parameters()):sum() end)
    net.log[1] = total():item()
    expect.equal({ total():item(), total:stats().traces }, { 1, 1 })
    net.list[2] = nn.Parameter(2)
    expect.equal(total():item(), 3)
  end)

  it("advances if it is a plain field", function()
    net.calls = 0
    local fast = wick.compile(function()
      net.calls = net.calls + 1
      return x * net.calls
    end)
    expect.equal({ fast():item(), fast():item(), fast():item() }, { 1, 2, 3 })
  end)

  it("may be set before it is read", function()
    local fast = wick.compile(function()
      net:eval().last = x * (net.training and 1 or 2)
      return net.last
    end)
    expect.equal({ fast():item(), fast():item(), fast:stats().traces }, { 2, 2, 1 })
  end)

  it("must not be a tensor that is replaced or made on first use", function()
    net.h = x
    local function carry() net.h = net.h + 1 end
    local function build() net.fc = net.fc or nn.Linear(1, 1) end
    expect.error(wick.compile(carry), 'field "h"', "copy_")
    expect.error(function() wick.static.trace(build, {}) end, 'field "fc"', "beforehand")
    assert(net.h == x and net.fc == nil)
  end)

  it("may be made by one eager call", function()
    local opt = optim.Optimizer({ nn.Parameter(0) }, { lr = 1 })
    opt.state = {}
    local function step()
      opt.state[1] = opt.state[1] or wick.zeros(1)
      return opt.state[1]:add_(1)
    end
    local fast = wick.compile(step)
    expect.error(fast, 'field "state"', "one uncompiled call")
    expect.equal({ step():item(), fast():item(), fast():item() }, { 1, 2, 3 })
  end)

  it("must not be assigned to a table argument", function()
    local fast = wick.compile(function(state) state.h = state.h + 1 end)
    expect.error(function() fast { h = x } end, "a table among its arguments")
  end)
end)

describe("a compiled step", function()
  local param, opt, step

  before_each(function()
    param = nn.Parameter { 0 }
    opt = optim.SGD({ param }, 1)
    step = wick.compile(function()
      opt:zero_grad()
      param:sum():backward()
      opt:step()
    end)
  end)

  it("takes a new rate without tracing again, and other options by tracing", function()
    step()
    opt.lr = 2
    step()
    expect.equal({ param:item(), step:stats().traces }, { -3, 1 })
    opt.param_groups[1].maximize = true
    step()
    expect.equal(param:item(), -1)
  end)

  it("may change the rate itself", function()
    local decay = wick.compile(function()
      local old = opt.lr
      opt.lr = old / 2
      return old
    end)
    expect.equal({ decay():item(), decay():item(), opt.lr }, { 1, 0.5, 0.25 })
  end)

  it("shares its state with eager steps", function()
    opt.param_groups[1].momentum = 0.5
    step()
    opt:step()
    step()
    expect.equal(param:item(), -(1 + 1.5 + 1.75))
  end)

  it("updates the parameters that have gradients at each call", function()
    local other = nn.Parameter { 0 }
    local update = wick.compile(function() opt:step() end)
    param.grad = wick.ones(1)
    update()
    opt:add_param_group { params = other }
    update()
    param.grad, other.grad = nil, wick.ones(1)
    update()
    expect.equal({ param:item(), other:item() }, { -2, -1 })
  end)
end)
