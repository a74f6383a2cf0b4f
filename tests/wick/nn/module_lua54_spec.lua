local expect = require "tests.support.expect"
local nn = require "wick.nn"

describe("a module", function()
  it("tells an integer field from a float", function()
    local net = nn.Module()
    net.scale = 1
    net.scale = 1.0
    assert(math.type(net.scale) == "float")
  end)

  it("shows its fields to pairs", function()
    local keys = {}
    for key in pairs(nn.Linear(1, 2)) do
      keys[#keys + 1] = key
    end
    table.sort(keys)
    expect.equal(keys, { "bias", "in_features", "out_features", "training", "weight" })
  end)

  it("shows its items to ipairs and #", function()
    local list, seen = nn.ModuleList { nn.ReLU(), nn.Tanh() }, {}
    for i, item in ipairs(list) do
      seen[i] = tostring(item)
    end
    expect.equal({ #list, seen }, { 2, { "ReLU()", "Tanh()" } })
  end)
end)
