-- Spellings that code ported from PyTorch uses.
local expect = require "tests.support.expect"
local wick = require "wick"

local nn = wick.nn

describe("ported code can", function()
  it("combine masks and integers with operators", function()
    local function masks(x) return { x:gt(0) & x:lt(3), x:lt(0) | x:gt(2), x:gt(0) ~ x:gt(2), ~x:gt(0), x:long() & 2 } end
    local wanted = { { false, true, false }, { true, false, true }, { false, true, false }, { true, false, false }, { 2, 0, 2 } }
    for _, fn in ipairs { masks, wick.compile(masks) } do
      for i, found in ipairs(fn(wick.tensor { -1, 1, 3 })) do
        expect.equal(found:totable(), wanted[i])
      end
    end
  end)

  it("change a parameter through .data", function()
    local layer = nn.Linear(2, 1)
    layer.weight.data:fill_(3)
    expect.equal({ layer.weight:totable(), layer.weight.data.requires_grad }, { { { 3, 3 } }, false })
  end)

  it("ask an activation to work in place", function()
    for name, args in pairs { relu = {}, relu6 = {}, selu = {}, silu = {}, mish = {}, hardswish = {}, hardsigmoid = {}, elu = { 2 }, celu = { 2 }, leaky_relu = { 0.5 }, hardtanh = { 0, 1 }, threshold = { 0, 9 } } do
      local wanted = wick[name](wick.tensor { -2, 7 }, table.unpack(args))
      for _, last in ipairs { true, false, { inplace = true } } do
        local x = wick.tensor { -2, 7 }
        local given = { table.unpack(args) }
        given[#given + 1] = last
        local result = nn[name](x, table.unpack(given))
        assert(result:equal(wanted) and (result == x) == (last ~= false), name)
      end
    end
    expect.error(function() nn.relu(wick.ones(1), { inplace = 1 }) end, "inplace must be true or false")
  end)

  it("keep a metric in a checkpoint", function()
    local function make() return wick.metrics.Composite { wick.metrics.Accuracy(), wick.metrics.NLL() } end
    local first, second, path = make(), make(), os.tmpname()
    first:update(wick.tensor { { 0.25, 0.75 }, { 0.5, 0.25 } }, wick.tensor({ 2, 2 }):long())
    wick.optim.save_checkpoint(path, { metric = first })
    wick.optim.load_checkpoint(path, { metric = second })
    os.remove(path)
    expect.equal({ second:compute(), second:compute().accuracy }, { first:compute(), 0.5 })
    expect.error(function() wick.metrics.Accuracy():load_state_dict(first:state_dict()) end, "has no sum")
  end)
end)
