local expect = require "tests.support.expect"
local scenes = require "tests.support.scenes"
local shell = require "tests.support.shell"
local wick = require "wick"

local unpack = table.unpack or unpack

local equal, nn, randn, spec, trace =
  expect.equal, wick.nn, wick.randn, wick.spec, wick.static.trace

describe("a compiled model", function()
  local function triple(rows) return { randn(rows, 2), randn(rows, 2), randn(rows, 2) } end
  local three = { spec("x", { "n", 2 }), spec("y", { "n", 2 }), spec("z", { "n", 2 }) }

  it("of three ops and a constant gives eager results #compile_function", function()
    local function tiny(x, y, z) return x * y - z + wick.tensor({ 4, 7 }):long() end
    scenes.check(tiny, triple(2), triple(5))
    scenes.check_program(tiny, three, triple(2), triple(5))
  end)

  it("of hundreds of ops with long-lived values gives eager results #compile_function", function()
    local function long(x, y, z)
      local earlier = {}
      for i = 1, 80 do
        earlier[i] = x
        x, y, z = (x * y + z):relu():tanh(), z - earlier[math.ceil(i / 2)], y:sin()
      end
      return x + y + z
    end
    scenes.check(long, triple(2), triple(5))
    scenes.check_program(long, three, triple(2), triple(5))
    assert(#trace(long, three).nodes > 400)
  end)

  it("that is a module gives eager results at each batch size #compile_function", function()
    local ranker = scenes.ranker()
    scenes.check(ranker, unpack(scenes.ranker_batches()))
    scenes.check_program(ranker, scenes.RANKER_SPECS, unpack(scenes.ranker_batches()))
  end)

  it("takes its inputs by position or by name #named_arguments", function()
    local ranker = scenes.ranker()
    local program = trace(ranker, scenes.RANKER_SPECS)
    local wrapped = wick.compile(function(named) return program(named) end)
    for _, args in ipairs(scenes.ranker_batches()) do
      local named = { plain = args[3], item = args[1], viewer = args[2] }
      local expected = ranker(unpack(args))
      equal(
        { program(unpack(args)), program(named), wrapped(named) },
        { expected, expected, expected }
      )
    end
    local difference = trace(wick.sub, { spec("from", {}), spec("amount", {}) })
    local amount = wick.tensor(2, { requires_grad = true })
    equal({ difference(5, amount), difference { amount = amount, from = 5 } }, { 3, 3 })
    equal(wick.grad(difference { amount = amount, from = 5 }, amount), -1)
    expect.error(function() difference { from = 1 } end, '"amount" is missing')
    expect.error(function() difference { from = 1, amuont = 2 } end, '"amount"')
  end)

  it("gives the same under every possible mix of memory options, and refuses the rest", function()
    local ranker, batches, possible = scenes.ranker(), scenes.ranker_batches(), 0
    local SWITCHES = { "plan_memory", "reuse_memory", "reuse_outputs", "release_arena", "passes" }
    for bits = 0, 31 do
      local options = {}
      for i, switch in ipairs(SWITCHES) do
        options[switch] = math.floor(bits / 2 ^ (i - 1)) % 2 == 1
      end
      local function make() return trace(ranker, scenes.RANKER_SPECS, options) end
      local lacks_arena = options.reuse_memory and not options.plan_memory
      if lacks_arena or (options.reuse_outputs and not options.reuse_memory) then
        expect.error(make, " needs ")
      else
        local program = make()
        local function run_all()
          for _, args in ipairs(batches) do
            equal(program(unpack(args)), ranker(unpack(args)))
          end
          return scenes.held_bytes()
        end
        assert(run_all() == run_all())
        possible = possible + 1
      end
    end
    assert(possible == 16)
  end)

  it("may be one part of eager code", function()
    local ranker = scenes.ranker()
    local features = wick.compile(function(...) return ranker:features(...) end)
    for _, args in ipairs(scenes.ranker_batches()) do
      equal(ranker.score(features(unpack(args))):sigmoid(), ranker(unpack(args)))
    end
    assert(features:stats().kernels > 2)
  end)
end)

describe("a compiled module in eager training", function()
  local function make_net()
    wick.manual_seed(5)
    return nn.Sequential {
      nn.Conv2d(2, 3, 3),
      nn.BatchNorm2d(3),
      nn.ReLU(),
      nn.Dropout(0.25),
      nn.Flatten(),
      nn.Linear(12, 4),
    }
  end

  -- Two calls meet in one loss, with a call that records nothing between them and their backward.
  local function train(net, run)
    local opt, seen = wick.optim.SGD(net:parameters(), { lr = 0.1 }), {}
    for step, rows in ipairs { 3, 3, 5, 3 } do
      local x = randn(rows, 2, 4, 4, { requires_grad = step > 1 })
      opt:zero_grad()
      local loss = (run(x:sin()) * run(x * 2):tanh()):mean()
      local unrecorded = wick.no_grad(run, x + 1)
      assert(loss.requires_grad and not unrecorded.requires_grad)
      loss:backward()
      seen[step] = { loss = loss, unrecorded = unrecorded, input = x.grad }
      for name, parameter in net:named_parameters() do
        seen[step][name] = parameter.grad:clone()
      end
      opt:step()
    end
    return { seen, net:state_dict() }
  end

  for name, options in pairs {
    ["an arena"] = {},
    ["no arena"] = { plan_memory = false },
    ["an arena that is released"] = { release_arena = true },
  } do
    it("gives eager gradients with " .. name .. " #compiled_training", function()
      local net = make_net()
      local expected = train(net, net)
      net = make_net()
      local fast = wick.compile(net, options)
      wick.testing.assert_close(train(net, fast), expected)
      assert(fast:stats().kernels > 0)
    end)
  end
end)

describe("a saved model", function()
  local folder = shell.scratch_folder()

  -- The example prints only the number of rows, so that is made to depend on every value.
  it("runs in C without Lua, at a size for each thread #predictor", function()
    local net = nn.Sequential { nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 40) }
    local function positives(x) return net(x + wick.arange(#x):unsqueeze(2)):gt(0):nonzero() end
    trace(positives, { spec("x", { "n", 3 }) }):save(folder.path .. "/net")
    local lines = {}
    for batch = 1, 4 do
      lines[batch] = ("batch %d gives %d rows\n"):format(batch, #positives(wick.zeros(batch, 3)))
    end
    shell.expect(folder:run "predict net | sort", { out = table.concat(lines), err = "" })
    local symbols = shell.output("nm -D predict libwick.so", shell.build)
    assert(symbols:find "wk_program_run" and not symbols:find "lua_")
  end)
end)
