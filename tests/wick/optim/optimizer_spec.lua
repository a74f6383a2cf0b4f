local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

local nn, optim = wick.nn, wick.optim

local function with_gradient(value, gradient)
  local param = nn.Parameter(value)
  param.grad = wick.full_like(param, gradient)
  return param
end

local MAKERS = {
  function(params) return optim.SGD(params, 0.1, 0.9, 0.2, 0.1) end,
  function(params) return optim.AdamW(params, 0.1, { amsgrad = true }) end,
}

--- The parameter after three steps, with gradients that are functions of `start`.
local function stepped(make, param, start)
  local opt = make { param }
  for i = 1, 3 do
    param.grad = (start * i):sin():to(param.dtype)
    opt:step()
  end
  return param:detach()
end

describe("an optimizer", function()
  it("reads and sets its rate", function()
    local param = with_gradient({ 1 }, 2)
    local opt = optim.SGD({ param }, 0.1)
    expect.equal(opt.lr, 0.1)
    opt.lr = 0.25
    opt:step()
    expect.equal({ param:item(), opt.lr, opt.param_groups[1].lr }, { 0.5, 0.25, 0.25 })
  end)

  it("keeps options for each group", function()
    local a, b = with_gradient({ 0 }, 1), with_gradient({ 0 }, 1)
    local opt = optim.SGD({ { params = { a } } }, 1)
    opt:add_param_group { params = b, lr = 2, name = "head" }
    opt.param_groups[1].maximize = true
    opt:step()
    expect.equal({ a:item(), b:item(), opt.param_groups[2].name }, { 1, -2, "head" })
    expect.error(function() return opt.lr end, "the groups have different rates")
    opt.lr = 3
    expect.equal({ opt.lr, opt.param_groups[2].lr }, { 3, 3 })
    assert(tostring(opt):find "^SGD%(\n  %(1%): 1 parameters, lr = 3.*maximize = true")
  end)

  it("neither moves nor counts a parameter without a gradient", function()
    local early, late = with_gradient({ 0 }, 4), nn.Parameter { 0 }
    local opt = optim.Adam({ early, late }, 0.5, { 0.5, 0.5 })
    opt:step()
    expect.equal(late:item(), 0)
    late.grad = wick.tensor { 4 }
    opt:step()
    testing.assert_close({ early:item(), late:item() }, { -1, -0.5 }, { atol = 1e-6, rtol = 0 })
  end)

  it("calls a closure with gradients on, and clears gradients", function()
    local param = nn.Parameter { 3 }
    local opt = optim.SGD({ param }, 0.25)
    local loss = wick.no_grad(opt.step, opt, function()
      local square = param:square()
      square:backward()
      return square
    end)
    expect.equal({ loss:item(), param:item() }, { 9, 1.5 })
    opt:zero_grad(false)
    expect.equal(param.grad:item(), 0)
    opt:zero_grad()
    assert(param.grad == nil)
  end)

  it("may be written in Lua", function()
    local Sign = optim.Optimizer:extend "Sign"
    function Sign:init(params) optim.Optimizer.init(self, params, { lr = 0.5 }) end
    function Sign:step()
      for _, param in ipairs(self.param_groups[1].params) do
        wick.no_grad(param.sub_, param, param.grad:sign() * self.lr)
      end
    end
    local param = with_gradient({ 1 }, 7)
    Sign({ param }):step()
    expect.equal(param:item(), 0.5)
  end)

  it("gives the same bits for any layout and thread count", function()
    local start, threads = wick.randn(150, 301), wick.get_num_threads()
    for _, make in ipairs(MAKERS) do
      wick.set_num_threads(1)
      local plain = stepped(make, nn.Parameter(start:clone()), start)
      wick.set_num_threads(3)
      local stepping = wick.zeros(150, 301, 2)[{ {}, {}, 1 }]:copy_(start)
      for _, layout in ipairs { start:clone(), start:t():contiguous():t(), stepping } do
        assert(wick.equal(stepped(make, nn.Parameter(layout), start), plain))
      end
    end
    wick.set_num_threads(threads)
  end)

  it("updates 16-bit parameters, and empty ones", function()
    local start = wick.linspace(0.25, 0.75, 300)
    for _, make in ipairs(MAKERS) do
      local wide = stepped(make, nn.Parameter(start:clone()), start)
      local half = stepped(make, nn.Parameter(start:half()), start)
      testing.assert_close(half, wide:half(), { rtol = 0, atol = 2e-3 })
      expect.equal(stepped(make, nn.Parameter(wick.ones(0, 2)), wick.ones(0, 2)).shape, { 0, 2 })
    end
  end)

  it("passes NaN on, and makes none from infinity", function()
    for _, make in ipairs { optim.SGD, optim.Adam } do
      local spoiled, infinite = with_gradient({ 1 }, 1), with_gradient({ math.huge }, 1)
      spoiled.grad:copy_ { 0 / 0 }
      make({ spoiled, infinite }):step()
      expect.equal({ spoiled:item(), infinite:item() }, { 0 / 0, math.huge })
    end
  end)

  it("makes a later backward pass over the old values fail", function()
    local param = with_gradient({ 1 }, 1)
    local loss = param:square()
    optim.SGD({ param }):step()
    expect.error(function() loss:backward() end, "changed in place")
  end)

  it("says what is wrong", function()
    local p = nn.Parameter { 1 }
    for text, misuse in pairs {
      ["SGD: params must be a list of parameters or of groups"] = function() optim.SGD {} end,
      ["Adam: params must be a list"] = function() optim.Adam(nn.Linear(1, 1)) end,
      ["a hole at 2"] = function() optim.SGD { p, nil, p } end,
      ["parameter 1 must be a floating-point leaf"] = function() optim.SGD { p * 2 } end,
      ["parameter 2 is given twice"] = function() optim.SGD { p, p } end,
      ["parameter 1 is given twice"] = function() optim.SGD({ p }):add_param_group { params = p } end,
      ["lr must be a finite number of at least 0, got -1"] = function() optim.SGD({ p }, -1) end,
      ["lr must be a finite number of at least 0, got nil"] = function() optim.SGD({ p }).lr = nil end,
      ["betas must be two numbers"] = function() optim.Adam({ p }, { betas = { 0.9, 1 } }) end,
      ["nesterov needs a momentum"] = function() optim.SGD({ p }, { nesterov = true }) end,
      ['did you mean "momentum"'] = function() optim.SGD { { params = p, momentun = 1 } } end,
      ["set opt.param_groups[i].momentum"] = function() optim.SGD({ p }).momentum = 0.5 end,
    } do
      expect.error(misuse, "optimizer_spec.lua:", text)
    end
  end)
end)
