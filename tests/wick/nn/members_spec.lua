local expect = require "tests.support.expect"
local shell = require "tests.support.shell"
local wick = require "wick"

local nn, equal, raises, close = wick.nn, expect.equal, expect.error, wick.testing.assert_close

local folder = shell.scratch_folder()

local function names(walk)
  local found = {}
  for name in walk do
    found[#found + 1] = name
  end
  return table.concat(found, " ")
end

local function tied()
  local net = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2, false))
  net[3].weight = net[1].weight
  return net
end

describe("a module", function()
  it("registers, picks and visits its members, and flags wrong ones #module", function()
    local net = nn.Module()
    net.body, net.list, net.plain = tied(), { nn.Linear(1, 1, false) }, wick.ones(1)
    net:register_parameter("scale", nn.Parameter(2))
    net:add_module("act", nn.ReLU())
    equal(names(net:named_parameters { pattern = "weight$" }), "body.0.weight list.0.weight")
    equal(names(net:named_parameters { pattern = "^body%.2" }), "body.2.weight")
    equal(names(net:named_parameters("net", false)), "net.scale")
    equal(names(net.body:named_parameters { remove_duplicate = false }), "0.bias 0.weight 2.weight")
    equal({ #net:parameters { pattern = "bias" }, #net:children() }, { 1, 3 })
    assert(
      net:get_parameter "body.0.bias" == net.body[1].bias
        and net:get_submodule "list.0" == net.list[1]
    )
    local total = wick.compile(
      function() return wick.stack(net:parameters { pattern = "^s" }):sum() end
    )
    equal(total():item(), 2)
    net:apply(function(module) module.shift = module == net and nn.Parameter(3) or nil end)
    equal(total():item(), 5)

    local slips =
      "local net = wick.nn.Linear(1, 1) net.act = wick.nn.ReLU() net.act = 3 net.bias = 4"
    local warnings =
      shell.expect(shell.run(shell.wick .. " -e " .. shell.quote(slips)), { status = 0 }).err
    assert(
      warnings:find "act was a module and is now 3"
        and warnings:find "bias was a parameter and is now 4"
    )
    raises(function() net:register_parameter("w", wick.ones(1)) end, "must be an nn.Parameter")
    raises(function() net:add_module("scale", nn.ReLU()) end, "the name scale is taken")
    raises(function() net:get_parameter "plain" end, "plain is a plain tensor; nn.Parameter")
    raises(function() net:get_buffer "scale" end, "scale is a parameter, not a buffer")
    raises(function() net:get_submodule "body.7" end, "there is no module called body.7")
    raises(function() net:parameters { pattern = "[" } end, "parameters: malformed pattern")
  end)

  it("has parameters with a name, a shape, a dtype, a gradient and a text #parameter", function()
    local net = nn.LazyLinear(2, false, { dtype = "float64" })
    raises(function() net:get_parameter "weight" end, "has no shape yet")
    wick.compile(net)(wick.ones(3):double()):sum():backward()
    local name, weight = net:named_parameters()()
    equal(
      { name, weight.shape, weight.dtype, weight.grad },
      { "weight", { 2, 3 }, "float64", wick.ones(2, 3):double() }
    )
    assert(tostring(weight):find "float64 %[2, 3%].*requires_grad")
    raises(function() weight:to "cuda:99" end, "cuda")
  end)

  it("sums the gradients of a shared parameter, also after loading #parameter_sharing", function()
    local net, loaded, x = tied(), tied(), wick.randn(3, 2)
    wick.save(folder.path .. "/state", net:state_dict())
    loaded:load_state_dict(wick.load(folder.path .. "/state"))
    local first, second = nn.Parameter(net[1].weight), nn.Parameter(net[1].weight)
    local parts =
      wick.grad(nn.linear(nn.linear(x, first, net[1].bias):tanh(), second):sum(), { first, second })
    for _, each in ipairs { net, wick.compile(loaded), net:clone() } do
      each(x):sum():backward()
      assert(each[1].weight == each[3].weight and #each:parameters() == 2)
      close(each[3].weight.grad, parts[1] + parts[2])
    end
  end)

  it("follows its mode with or without gradients, call after call #train_eval_mode", function()
    local net = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout())
    local twin, x = net:clone(), wick.randn(50, 2)
    local fast = wick.compile(twin)
    for round, is_training in ipairs { true, true, false, true, false, false } do
      local within, results = round % 2 == 0 and wick.no_grad or wick.enable_grad, {}
      for i, each in ipairs { net, fast } do
        wick.manual_seed(round)
        results[i] = within(each:train(is_training), x)
      end
      close(results[2], results[1])
      equal(results[1]:eq(0):any():item(), is_training)
    end
    close(twin:state_dict(), net:state_dict())
    equal(net[2].num_batches_tracked:item(), 3)
  end)

  it(
    "trains in other dtypes when compiled, leaving what is frozen #module_dtype #frozen_parameters",
    function()
      for method, dtype in pairs { double = "float64", half = "float16", float = "float32" } do
        local net =
          nn.Sequential(nn.Linear(4, 4):requires_grad_(false), nn.TransformerEncoderLayer(4, 2, 4))
        local before = net[method](net):clone()
        local opt = wick.optim.SGD(net:parameters(), 0.5)
        wick.compile(function(x)
          net(x):sum():backward()
          opt:step()
        end)(wick.randn(3, 4):to(dtype))
        equal(
          { net[1].weight, net[2].norm2.bias },
          { before[1].weight, wick.full({ 4 }, -1.5, { dtype = dtype }) }
        )
      end
    end
  )

  it("is cloned with its hooks, but shares no tensor", function()
    local net = nn.spectral_norm(nn.Linear(2, 2))
    local wrapped = nn.ProgramModule(wick.static.trace(nn.Linear(2, 2, false), { wick.ones(2) }))
    local x = wick.ones(2)
    for _, original in ipairs { net, wrapped } do
      original(x)
      local copy = original:clone()
      equal(copy(x), original(x))
      nn.init.ones_(copy.weight_orig or copy.weight)
      assert(not copy(x):equal(original(x)))
    end
    raises(function() nn.LazyLinear(1):clone() end, "clone: weight belongs to a lazy layer")
  end)
end)

describe("a state_dict", function()
  it("travels between modules and programs #state_dict", function()
    local function new() return nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)):eval() end
    local net, other, x, path = new(), new(), wick.randn(4, 2), folder.path .. "/file"
    local program = wick.static.trace(net, { x })
    wick.save(path, other:state_dict())
    net:load_state_dict(wick.load(path))
    close(program(x), other(x))

    program:save(path)
    local static, fresh = nn.ProgramModule(wick.load(path)), new()
    local missing, unexpected = fresh:load_state_dict(static:state_dict(), false)
    equal({ missing, unexpected }, { { "1.num_batches_tracked" }, {} })
    close(fresh(x), other(x))
    fresh = new()
    raises(function() static:load_state_dict(fresh:state_dict()) end, "unexpected: 1.num_batches")
    static:load_state_dict(fresh:state_dict(), false)
    close(static(x), fresh(x))
    raises(
      function() static:load_state_dict({ ["0.bias"] = x }, false) end,
      "0.bias must have shape [3]"
    )
  end)

  it("takes a prefix, and leaves out buffers that are not persistent", function()
    local net = nn.Linear(1, 1, false)
    net:register_buffer("mask", wick.ones(1), { persistent = false })
    local state = net:double():state_dict { prefix = "net.", keep_vars = true }
    assert(
      state["net.weight"] == net.weight and not state["net.mask"] and net.mask.dtype == "float64"
    )
    net:load_state_dict { weight = wick.ones(1, 1) }
  end)
end)

describe("a computed weight", function()
  it("starts as the weight was, and can be made plain again", function()
    local net, x = nn.Linear(3, 2), wick.randn(4, 3)
    local fast, before = wick.compile(net), net(x)
    close(fast(x), before)
    close(nn.weight_norm(nn.weight_norm(net), "bias")(x), before)
    wick.no_grad(function()
      net.weight_g:mul_(2)
      net.bias_g:mul_(2)
    end)
    close(fast(x), 2 * before)
    raises(function() net.weight = nn.Parameter(x) end, "weight is computed by weight_norm")
    raises(function() nn.remove_spectral_norm(net) end, "spectral_norm was not applied to weight")
    nn.remove_weight_norm(nn.remove_weight_norm(net), "bias")
    equal(names(net:named_parameters()), "bias weight")
    close(fast(x), 2 * before)
    raises(function() nn.weight_norm(net, "scale") end, "scale must be a parameter of the module")
    raises(function() nn.weight_norm(net, { dim = 0 }) end, "positions start at 1")
  end)

  it("gets a largest singular value of 1, and is still in a copy for testing", function()
    local net, x = nn.Linear(2, 2, false), wick.ones(2)
    net.weight = nn.Parameter { { 4, 0 }, { 0, 1 } }
    local program = wick.static.trace(nn.spectral_norm(net, "weight", 20), { x })
    local u = net.weight_u:clone()
    program:clone { for_test = true }(x)
    equal(net.weight_u, u)
    close(program(x), wick.tensor { 1, 0.25 });
    (net(x) + net(x)):sum():backward()
    equal(
      nn.remove_spectral_norm(net):state_dict(),
      { weight = wick.tensor { { 1, 0 }, { 0, 0.25 } } }
    )
  end)
end)

describe("a layer", function()
  it(
    "with an activation after its batch norm equals the two steps #activated_batch_norm",
    function()
      for activation, apply in pairs {
        identity = function(y) return y end,
        leaky_relu = function(y) return wick.where(y:gt(0), y, 0.3 * y) end,
        elu = function(y) return wick.where(y:gt(0), y, 0.3 * y:expm1()) end,
      } do
        for _, wrap in ipairs { function(net) return net end, wick.compile } do
          local fused =
            nn.ActivatedBatchNorm(3, { activation = activation, activation_param = 0.3 })
          local plain, x = nn.BatchNorm2d(3), wick.randn({ 2, 3, 2, 2 }, { requires_grad = true })
          for _, is_training in ipairs { true, false } do
            local actual, expected =
              wrap(fused:train(is_training))(x), apply(plain:train(is_training)(x))
            close(actual, expected)
            close(
              wick.grad(actual:sum(), { x, fused.weight, fused.bias }),
              wick.grad(expected:sum(), { x, plain.weight, plain.bias })
            )
          end
        end
      end
    end
  )

  it("that is lazy takes its size from the dims that it is told", function()
    local linear, norm, x =
      nn.LazyLinear(1, { start_dim = 2 }), nn.LazyBatchNorm1d { dim = -1 }, wick.ones(2, 3, 4)
    equal(
      { linear(x).shape, linear.in_features, norm(x).shape, norm.num_features },
      { { 2, 1 }, 12, x.shape, 4 }
    )
  end)
end)
