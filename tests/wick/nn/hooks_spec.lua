local expect = require "tests.support.expect"
local wick = require "wick"

local nn, equal = wick.nn, expect.equal

describe("a module's hooks", function()
  it("run in order around forward, until they are removed #module_hooks", function()
    local log = {}
    local function noting(word)
      return function() log[#log + 1] = word end
    end
    local net, twice = nn.Lambda(noting "forward"), noting "twice"
    local function called()
      log = {}
      net()
      return table.concat(log, " ")
    end
    local handles = {
      net:register_forward_hook(twice),
      net:register_forward_hook(noting "after"),
      net:register_forward_hook(twice),
      net:register_forward_pre_hook(noting "before"),
      net:register_forward_pre_hook(noting "first", { prepend = true }),
    }
    equal(called(), "first before forward twice after twice")
    handles[3]:remove()
    handles[3]:remove()
    equal(called(), "first before forward twice after")
    for _, handle in ipairs(handles) do
      handle:remove()
    end
    equal(called(), "forward")
    expect.error(function() net:register_forward_hook(3) end, "the hook must be a function")
  end)

  it("may replace the arguments and the results, but do not see a call of forward", function()
    local net = nn.Identity()
    net:register_forward_pre_hook(function(_, inputs) return inputs[1] + 1, nil, inputs[2] end)
    net:register_forward_pre_hook(function(_, inputs) return { inputs[1] * 10, nil, inputs[3] } end)
    net:register_forward_hook(
      function(module, inputs, a, _, c) return a + c, inputs[1], module == net end
    )
    equal({ net(1, 5) }, { 25, 20, true })
    equal({ net:forward(1, 5) }, { 1, 5 })
    assert(next(net:state_dict()) == nil)
  end)

  it("are compiled with the module, which traces again when they change #module_hooks", function()
    local net, x =
      nn.Sequential(nn.Identity(), nn.Lambda "square"), wick.tensor({ 3 }, { requires_grad = true })
    local fast = wick.compile(net)
    local function gives(value, slope, traces)
      for _ = 1, 2 do
        local y = fast(x)
        equal({ y:item(), wick.grad(y, x):item(), fast:stats().traces }, { value, slope, traces })
      end
    end
    gives(9, 6, 1)
    local after = net[2]:register_forward_hook(function(_, _, y) return 2 * y end)
    gives(18, 12, 2)
    local before = fast:register_forward_pre_hook(function(_, inputs) return inputs[1] + 1 end)
    gives(32, 16, 3)
    after:remove()
    gives(16, 8, 4)
    before:remove()
    gives(9, 6, 4)
  end)

  it("may remove themselves, also when compiled", function()
    local net, x, once = nn.Identity(), wick.ones(1), nil
    once = net:register_forward_hook(function(_, _, y)
      once:remove()
      return y + 1
    end)
    local fast = wick.compile(net)
    equal({ fast(x):item(), fast(x):item() }, { 2, 1 })
  end)

  it("are part of a program that is built by hand", function()
    local net, program = nn.ReLU(), wick.static.Program()
    net:register_forward_hook(function(_, _, y) return y + 1 end)
    program:output("y", net(program:input("x", { 2 })))
    equal(program(wick.tensor { -1, 1 }), wick.tensor { 1, 2 })
  end)
end)
