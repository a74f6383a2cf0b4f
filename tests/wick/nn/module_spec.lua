local expect = require "tests.support.expect"
local wick = require "wick"

local nn = wick.nn

local function names(walk)
  local found = {}
  for name in walk do
    found[#found + 1] = name
  end
  return table.concat(found, " ")
end

local function keys(state)
  local found = {}
  for key in pairs(state) do
    found[#found + 1] = key
  end
  table.sort(found)
  return table.concat(found, " ")
end

local Net = nn.Module:extend "Net"

function Net:init()
  self.head, self.body = nn.Linear(3, 1, false), nn.Sequential { nn.Linear(2, 3), nn.ReLU() }
  self.scale, self.plain = nn.Parameter { 2 }, wick.ones(1, { requires_grad = true })
  self:register_buffer("shift", wick.tensor { 5 })
end

function Net:forward(x) return self.head(self.body(x)) * self.scale + self.shift end

describe("a module class", function()
  it("passes arguments on untouched, and inherits", function()
    local Echo = nn.Module:extend "Echo"
    function Echo:init(options) self.options = options end
    function Echo:forward(...) return self.options, select("#", ...), ... end
    local options, last = { a = 1 }, { b = 2 }
    local kept, count, _, same = Echo:extend "Child"(options)(nil, last)
    assert(kept == options and count == 2 and same == last)
  end)

  it("may build on a layer", function()
    local Doubled = nn.Linear:extend "Doubled"
    function Doubled:forward(x) return nn.Linear.forward(self, x) * 2 end
    local layer = Doubled(1, 1)
    layer:load_state_dict { weight = wick.tensor { { 3 } }, bias = wick.ones(1) }
    expect.equal(layer(wick.ones(1)):totable(), { 8 })
  end)

  it("explains misuse", function()
    expect.error(function() nn.Module.extend "Net" end, "with a colon")
    expect.error(function() nn.Module:extend() end, "the name must be a string")
    expect.error(function() nn.Module:extend "Bare"()() end, "Bare: it has no forward")
    expect.error(function() nn.Module:extend "Bare"(3) end, "Bare: takes no arguments")
    expect.error(function() Net().scale = wick.ones(1) end, "module_spec.lua:", "nn.Parameter")
    expect.error(function() Net().shift = 3 end, "shift must be a tensor or nil")
    expect.error(function() Net():register_buffer("head", wick.ones(1)) end, "head is taken")
    expect.error(function() Net():register_buffer("a.b", wick.ones(1)) end, "without dots")
    expect.error(function() Net():train "false" end, "mode must be true or false")
  end)
end)

describe("a module's members", function()
  it("come in order of name", function()
    local net = Net()
    expect.equal(names(net:named_parameters()), "body.0.bias body.0.weight head.weight scale")
    expect.equal(names(net:named_buffers()), "shift")
    expect.equal(names(net:named_children()), "body head")
    expect.equal(names(net:named_modules()), " body body.0 body.1 head")
    assert(net:parameters()[4] == net.scale and net:buffers()[1] == net.shift)
    assert(net:children()[2] == net.head and net:modules()[1] == net)
  end)

  it("are found in plain tables, with numbers in numeric order", function()
    local net = nn.Module()
    net.list, net.map = {}, { b = nn.Linear(1, 1, false), size = 3 }
    net.map.itself = net.map
    for i = 1, 11 do
      net.list[i] = nn.Parameter(i)
    end
    assert(names(net:named_parameters()):find "^list.0 list.1 list.2 .* list.10 map.b.weight$")
    assert(not net:eval().map.b.training)
  end)

  it("count once when tied, but are saved under each name", function()
    local net = nn.Sequential(nn.Linear(2, 2, false), nn.Linear(2, 2, false))
    net[2].weight = net[1].weight
    net:append(net[1])
    expect.equal(names(net:named_parameters()), "0.weight")
    expect.equal(#net:children(), 2)
    expect.equal(keys(net:state_dict()), "0.weight 1.weight 2.weight")
  end)

  it("follow assignments", function()
    local net = Net()
    net.body, net.scale, net.shift, net.extra = nil, nil, wick.zeros(2), nn.Parameter(1)
    expect.equal(keys(net:state_dict()), "extra head.weight shift")
  end)

  it("cannot include the module itself", function()
    local net = Net()
    net.body[1].owner = net
    for _, use in ipairs { net.parameters, net.eval, tostring } do
      expect.error(function() use(net) end, "Net: it contains itself as body.0.owner")
    end
  end)

  it("are visited children first", function()
    local net, seen = Net(), {}
    assert(net:apply(function(module) seen[#seen + 1] = tostring(module):match "%w+" end) == net)
    expect.equal(table.concat(seen, " "), "Linear ReLU Sequential Linear Net")
  end)

  it("are printed", function()
    expect.equal(
      tostring(Net()),
      "Net(\n  (body): Sequential(\n    (0): Linear(2, 3)\n    (1): ReLU()\n  )\n"
        .. "  (head): Linear(3, 1, bias = false)\n)"
    )
    local conv = nn.Conv2d(1, 2, { 3, 1 }, { padding = "same" })
    expect.equal(tostring(conv), 'Conv2d(1, 2, {3, 1}, padding = "same")')
  end)
end)

describe("a module", function()
  it("sets modes through each child's own train", function()
    local Frozen = nn.Dropout:extend "Frozen"
    function Frozen:train() return nn.Module.train(self, false) end
    local net = nn.Sequential { nn.Dropout(), Frozen() }
    assert(net.training and not net:eval().training and not net[1].training)
    assert(net:train()[1].training and not net[2].training)
  end)

  it("trains neither buffers nor frozen parameters #frozen_parameters", function()
    local net = Net()
    net.body:requires_grad_(false)
    local before = net.body[1].weight:clone()
    net(wick.ones(4, 2)):sum():backward()
    wick.optim.AdamW(net:parameters(), 0.5):step()
    assert(not net.body[1].weight.grad and not net.shift.grad and net.scale:item() ~= 2)
    local state = net:state_dict()
    expect.equal({ state["body.0.weight"], state.shift:item() }, { before, 5 })
  end)

  it("clears gradients", function()
    local net = Net()
    net(wick.ones(2)):backward()
    net:zero_grad { set_to_none = false }
    expect.equal(net.head.weight.grad, wick.zeros(1, 3))
    net:zero_grad()
    assert(net.head.weight.grad == nil)
  end)

  it("converts its floats in place #module_dtype", function()
    for _, dtype in ipairs { "float64", "float16" } do
      local net = nn.Sequential { nn.Linear(2, 3), nn.BatchNorm1d(3) }
      local weight = net[1].weight
      net(wick.randn(4, 2)):sum():backward()
      assert(net:to(dtype) == net and net[1].weight == weight and #net:parameters() == 4)
      expect.equal(
        { weight.dtype, weight.grad.dtype, net[2].running_var.dtype },
        { dtype, dtype, dtype }
      )
      expect.equal(net[2].num_batches_tracked.dtype, "int64")
      net:zero_grad()
      net:append(nn.Linear(3, 1, { dtype = dtype }))(wick.randn(4, 2):to(dtype)):sum():backward()
      expect.equal({ weight.grad.dtype, net[3].bias.grad:item() }, { dtype, 4 })
    end
    local conv = nn.Conv2d(2, 2, 2):to("cpu", { memory_format = "channels_last" })
    assert(conv.weight:is_contiguous { memory_format = "channels_last" })
    expect.error(function() conv:to "int64" end, "dtype must be floating-point")
  end)
end)

describe("load_state_dict", function()
  it("copies in place", function()
    local net, other, x = Net(), Net():to "float64", wick.randn(4, 2)
    local weight = net.head.weight
    net:load_state_dict(other:state_dict())
    assert(net.head.weight == weight and not net:state_dict().scale.requires_grad)
    expect.equal(net(x), other:to "float32"(x))
  end)

  it("lists every mismatch and changes nothing", function()
    local net, state = Net(), Net():state_dict()
    local before = net.head.weight:detach():clone()
    state.scale, state.shift, state.stray, state["body.0.bias"] =
      wick.ones(2), nil, wick.ones(1), "x"
    expect.error(
      function() net:load_state_dict(state) end,
      "scale must have shape [1], got [2]",
      'body.0.bias must be a tensor, got "x"',
      "missing: shift",
      "unexpected: stray"
    )
    expect.error(function() net:load_state_dict(state, false) end, "scale must have shape")
    expect.error(function() net:load_state_dict(net) end, "a table of tensors by name")
    expect.equal(net.head.weight:detach(), before)
  end)

  it("reports names that differ when it is not strict", function()
    local layer = nn.Linear(1, 1)
    local missing, unexpected = layer:load_state_dict(
      { bias = wick.ones(1), z = 1 },
      { strict = false }
    )
    expect.equal({ missing, unexpected, layer.bias:item() }, { { "weight" }, { "z" }, 1 })
  end)
end)

describe("containers", function()
  it("skip false and count from 1", function()
    local first, last = nn.ReLU(), nn.Linear(1, 1, false)
    local list = nn.ModuleList { first, false, last }
    assert(list:len() == 2 and list[1] == first and list[-1] == last and list[3] == nil)
    expect.equal(keys(list:state_dict()), "1.weight")
    expect.error(function() return list[0] end, "positions start at 1")
    expect.error(function() return list[-3] end, "out of range")
  end)

  it(
    "pass on all results",
    function() expect.equal({ nn.Sequential { nn.Identity(), nn.Sequential {} }(1, 2) }, { 1, 2 }) end
  )

  it("refuse what is not a list of modules", function()
    expect.error(function() nn.Sequential { nn.ReLU } end, "item 1 must be a module")
    expect.error(function() nn.Sequential { nn.ReLU(), nil, nn.ReLU() } end, "a hole at 2")
    expect.error(function() nn.Sequential { act = nn.ReLU() } end, "has names")
  end)
end)
