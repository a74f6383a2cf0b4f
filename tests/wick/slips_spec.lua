-- The slips of a newcomer, each of which gets an error that says what to write.
local expect = require "tests.support.expect"
local wick = require "wick"

local nn, raises = wick.nn, expect.error

local Net = nn.Module:extend "Net"
function Net:init() self.fc = nn.Linear(2, 2) end
function Net:forward(x) return self.fc(x) end
function Net.twice(x) return 2 * x end

local function traced(fn) return wick.static.trace(fn, { wick.spec("x", { "n", 2 }) }) end

describe("a method without its object", function()
  it("is an error at the caller's line that asks for a colon", function()
    local net, x = Net(), wick.ones(1, 2)
    for _, case in ipairs {
      { net, "parameters eval to forward state_dict zero_grad" },
      { net.fc, "forward reset_parameters" },
      { nn.Identity(), "forward" },
      { nn.Sequential(), "len forward" },
      { wick.optim.Adam(net:parameters()), "step zero_grad add_param_group" },
      { traced(net), "stats save has_inplace" },
      { select(2, wick.progress(1)), "set" },
      { x, "to is_floating_point" },
    } do
      for name in case[2]:gmatch "%S+" do
        local method, call = case[1][name], ":" .. name .. "(...)"
        raises(function() method() end, "slips_spec.lua:", name .. ": ", "with a colon", call)
        raises(function() method "float64" end, call)
      end
    end
    raises(function() net.fc.forward(x) end, "module:forward(...)")
    raises(function() Net:parameters() end, "on an object, with a colon")
  end)

  it("leaves alone plain functions and calls of a parent's method", function()
    local Child = Net:extend "Child"
    function Child:forward(x) return self.twice(Net.forward(self, x)) end
    local child, x = Child(), wick.ones(1, 2)
    expect.equal(child(x), 2 * child.fc(x))
    expect.equal(child:forward(x), child(x))
  end)
end)

describe("an error says what to do for", function()
  it("an unknown option, with a guess only if one is near", function()
    local params = Net():parameters()
    raises(function() wick.optim.Adam(params, { learning_rate = 1 }) end, 'rate"; it takes', "lr")
    raises(function() wick.ones(1):sum { keepdims = true } end, 'did you mean "keepdim"')
  end)

  it("a module, a class or a program in the wrong place", function()
    raises(function() wick.optim.Adam(Net()) end, "net:parameters()")
    raises(function() nn.Sequential { nn.ReLU } end, "with nn.ReLU()")
    raises(function() nn.ModuleList():append(Net) end, "with Net()")
    raises(function() Net():load_state_dict(traced(Net())) end, "got a program")
    raises(function() wick.static.Program(Net()) end, "options must be")
  end)

  it("saving an optimizer", function()
    local opt = wick.optim.Adam(Net():parameters())
    raises(function() wick.io.dumps(opt) end, "save its state_dict()")
  end)

  it("Python's constructor", function()
    raises(function() Net.__init__ = print end, "slips_spec.lua:", "called init, not __init__")
  end)

  it("comparing a free size", function()
    if jit then pending "LuaJIT cannot compare a tensor with a number" end
    local function branch(x) return x:size(1) > 4 and x or -x end
    raises(function() traced(branch) end, "compare: < or > cannot compare a traced value")
  end)

  it("ipairs over a tensor", function()
    if jit then pending "LuaJIT's ipairs takes only tables" end
    local x = wick.ones(2)
    raises(function()
      for _, row in ipairs(x) do
        row:zero_()
      end
    end, "use x:iter()")
    raises(function() return x[3] end, "index: ")
  end)
end)
