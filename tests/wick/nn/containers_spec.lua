local expect = require "tests.support.expect"
local wick = require "wick"

local nn, equal, raises, check = wick.nn, expect.equal, expect.error, wick.testing.check

--- Appends a digit to a number, so that a result spells the order of the calls.
local function digit(value)
  return nn.Lambda(function(x) return x * 10 + value end)
end

local function spelled(chain) return chain(wick.zeros(1)):item() end

describe("a list of modules", function()
  it("is sliced, edited and walked, also under a compiled function #sequential", function()
    local chain = nn.Sequential(digit(1), digit(2), digit(3))
    local fast = wick.compile(chain)
    equal({ spelled(fast), spelled(chain:slice(2)), spelled(chain:slice(1, -2)) }, { 123, 23, 12 })
    equal({ chain:slice(3, 9):len(), chain:slice(4):len(), chain:len() }, { 1, 0, 3 })
    equal(spelled(fast:insert(2, digit(4))), 1423)
    equal({ spelled(chain:pop()), spelled(chain:pop(1)), spelled(fast) }, { 3, 1, 42 })
    equal(spelled(chain:extend { digit(5) }:extend(chain)), 425425)
    for i, module in chain:iter() do
      assert(chain[i] == module and chain[i - 7] == module)
    end
    check(chain, { inputs = { { wick.zeros(1) } }, expected = { { wick.tensor { 425425 } } } })
    raises(function() chain:slice(0) end, "slice: positions start at 1")
    raises(function() chain:insert(8, digit(1)) end, "position 8 is out of range for 6")
    raises(function() nn.ModuleList():pop() end, "out of range")
  end)

  it("keeps the order and the names of modules that are added by name", function()
    local chain = nn.Sequential(digit(1))
    chain:add_module("z", digit(2))
    chain:add_module("a", digit(3))
    chain.z = digit(4)
    chain:insert(1, digit(5))
    equal({ spelled(chain), spelled(chain.a), spelled(chain:clone():slice(3).z) }, { 5143, 3, 4 })
    assert(
      tostring(chain):find "%(0%).*%(1%).*%(z%).*%(a%)" and chain:get_submodule "z" == chain[3]
    )
    chain:pop()
    assert(chain.a == nil)
    raises(function() chain:add_module("forward", digit(1)) end, "the name forward is taken")
  end)
end)

describe("a ModuleDict", function()
  it("holds modules by name #sequential", function()
    local dict = nn.ModuleDict { b = digit(2), a = digit(1), c = false }
    local fast = wick.compile(function(x)
      for _, module in dict:items() do
        x = module(x)
      end
      return x
    end)
    equal({ dict:keys(), dict:len(), spelled(fast) }, { { "a", "b" }, 2, 12 })
    dict:update(nn.ModuleDict { a = digit(3), d = dict.b })
    equal({ spelled(fast), spelled(dict:pop "b"), spelled(fast) }, { 322, 2, 32 })
    assert(nn.ModuleDict({ fc = nn.Linear(1, 1) }):state_dict()["fc.bias"])
    raises(function() nn.ModuleDict { digit(1) } end, "name must be a string")
    raises(function() nn.ModuleDict { train = digit(1) } end, "the name train is taken")
    raises(function() nn.ModuleDict { act = nn.ReLU } end, "act must be a module")
    raises(function() dict:pop "training" end, "one of the modules")
  end)
end)

describe("utility layers", function()
  it("pass on, wrap, flatten and branch #utility_layers", function()
    local branches = { nn.Identity(), nn.Lambda "tanh", nn.Lambda(function(x) return x * x end) }
    local function joined(x, dim) return wick.cat({ x, x:tanh(), x * x }, dim):reshape(#x, -1) end
    for dim, layer in pairs {
      [-1] = nn.Concurrent(branches),
      [2] = nn.Concurrent(branches, { dim = 2 }):slice(1),
    } do
      check(nn.Sequential(layer, nn.Flatten()), {
        inputs = { { wick.randn(2, 3, 2) }, { wick.randn(1, 1, 2) } },
        reference = function(x) return joined(x, dim) end,
        grad = 2,
      })
    end
    raises(function() nn.Lambda "tahn" end, "Lambda: fn must be a function", '"tahn"')
  end)
end)
