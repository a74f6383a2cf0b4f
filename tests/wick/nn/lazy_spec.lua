local expect = require "tests.support.expect"
local shell = require "tests.support.shell"
local wick = require "wick"

local nn, equal, raises = wick.nn, expect.equal, expect.error

local folder = shell.scratch_folder()

local function lazy_net()
  return nn.Sequential {
    nn.LazyConv2d(6, 3, { groups = 2 }),
    nn.LazyBatchNorm2d(),
    nn.Flatten(),
    nn.LazyLinear(5),
  }
end

local function sized_net()
  return nn.Sequential {
    nn.Conv2d(4, 6, 3, { groups = 2 }),
    nn.BatchNorm2d(6),
    nn.Flatten(),
    nn.Linear(36, 5),
  }
end

describe("a lazy layer", function()
  local images = wick.linspace(-1, 1, 240):reshape(3, 4, 5, 4):sin()

  for way, wrap in pairs {
    called = function(net) return net end,
    compiled = wick.compile,
    traced = function(net) return wick.static.trace(net, { wick.spec("x", { "n", 4, 5, 4 }) }) end,
  } do
    it(
      "becomes the ordinary one, draws included, when first " .. way .. " #deferred_init",
      function()
        wick.manual_seed(3)
        local sized = sized_net()
        wick.manual_seed(3)
        local net = lazy_net()
        local run = wrap(net)
        for _ = 1, 3 do
          local actual, expected = run(images), sized(images)
          equal(actual, expected)
          equal(
            wick.grad(actual:sum(), net:parameters()),
            wick.grad(expected:sum(), sized:parameters())
          )
        end
        equal(net:state_dict(), sized:state_dict())
        equal({ net[1].in_channels, net[2].num_features, net[4].in_features }, { 4, 6, 36 })
        assert(way == "called" or run:stats().traces == 1)
      end
    )
  end

  it("takes its shapes from a file #deferred_init", function()
    local sized, net = sized_net(), lazy_net()
    sized(images)
    wick.save(folder.path .. "/state", sized:state_dict())
    net:load_state_dict(wick.load(folder.path .. "/state"))
    equal(net:state_dict(), sized:state_dict())
    equal(net:eval()(images), sized:eval()(images))
    assert(net[1].in_channels == 4 and #net:parameters() == 6)
  end)

  it("comes in each rank, with the options of the ordinary one", function()
    for _, case in ipairs {
      { nn.LazyLinear(2, false), { 3 }, "LazyLinear(3, 2, bias = false)" },
      { nn.LazyConv1d(2, 3, 2), { 4, 9 }, "LazyConv1d(4, 2, 3, stride = 2)" },
      { nn.LazyConv2d(1, 1), { 3, 2, 2 }, "LazyConv2d(3, 1, 1)" },
      { nn.LazyBatchNorm1d { affine = false }, { 2, 7 }, "LazyBatchNorm1d(7, affine = false)" },
      { nn.LazyBatchNorm3d(0.5), { 2, 3, 1, 2, 1 }, "LazyBatchNorm3d(3, eps = 0.5)" },
    } do
      assert(tostring(case[1]):find "^%w+%(%?")
      case[1](wick.ones(case[2]))
      assert(tostring(case[1]) == case[3], tostring(case[1]))
    end
    local volumes = wick.randn(2, 3, 2, 2, 2)
    local deviations = volumes - volumes:mean({ 1, 3, 4, 5 }, true)
    local expected = deviations / (deviations:square():mean({ 1, 3, 4, 5 }, true) + 1e-5):sqrt()
    wick.testing.assert_close(nn.BatchNorm3d(3)(volumes), expected)
  end)

  it(
    "keeps a dtype and a mode from before, and trains though first called without gradients",
    function()
      local net = lazy_net():to("float64"):eval()
      assert(wick.no_grad(net, images:double()).dtype == "float64")
      equal(net[2].running_var, wick.ones(6, { dtype = "float64" }))
      assert(net[4].weight.requires_grad and not net[2].training)
    end
  )

  it("keeps a weight that it was given", function()
    local linear = nn.LazyLinear(1, false)
    linear.weight = nn.Parameter { { 2, 3 } }
    equal(linear { 1, 10 }, { 32 })
  end)

  it("refuses to hand out what has no shape yet", function()
    local net = lazy_net()
    raises(function() net:parameters() end, "parameters: 0.weight belongs to a lazy layer")
    raises(function() net:buffers() end, "buffers: 1.running_mean", "first call the module")
    raises(function() net:state_dict() end, "state_dict: 0.weight")
    raises(function() nn.init.ones_(net[4].weight) end, "ones_: the tensor belongs to a lazy")
  end)

  it("keeps waiting after an input or a state that does not fit", function()
    local net = lazy_net()
    raises(function() net(wick.ones(4, 4)) end, "LazyConv2d: input must be a tensor of at least 3")
    raises(function() net(wick.ones(3, 4, 4)) end, "in_channels must be a multiple of 2, got 3")
    raises(function() wick.static.trace(net, { wick.spec("x", { "c", 4, 4 }) }) end, "not be free")
    local state = sized_net():state_dict()
    state["1.running_var"] = wick.ones(7)
    raises(function() net:load_state_dict(state) end, "1.running_var must have shape [6]")
    raises(
      function() net:load_state_dict({ ["3.bias"] = wick.ones(5) }, false) end,
      "nothing in 3.*"
    )
    equal(net(wick.ones(2, 2, 3, 3)).shape, { 2, 5 })
    raises(function() net(images) end, "conv2d")
    raises(function() nn.LazyLinear() end, "LazyLinear: argument out_features is missing")
  end)

  it("survives the failure of each allocation", function()
    expect.survives_failures(function() wick.compile(nn.LazyLinear(2))(images) end)
  end)
end)
