local expect = require "tests.support.expect"
local files = require "tests.support.files"
local runs = require "tests.support.training_run"
local shell = require "tests.support.shell"
local testing = require "wick.testing"
local wick = require "wick"

local nn, optim = wick.nn, wick.optim

local function frozen(value) return wick.io.loads(wick.io.dumps(value)) end

describe("a run goes on bit for bit", function()
  local folder = shell.scratch_folder()

  for _, name in ipairs(runs.names) do
    it("in every mode, and when loaded into a used step: " .. name, function()
      local first, middle = folder.path .. "/first", folder.path .. "/middle"
      local parts, train = runs.start(name, "eager", 1)
      optim.save_checkpoint(first, parts)
      local halfway = train(runs.BEFORE)
      optim.save_checkpoint(middle, parts)
      local expected = train(runs.AFTER)
      assert(not wick.equal(halfway[1], expected[1]) and expected[1]:isfinite():all():item())
      for _, mode in ipairs { "eager", "compiled", "built" } do
        local others, retrain, step = runs.start(name, mode, 2)
        retrain(2)
        optim.load_checkpoint(middle, others)
        expect.equal(retrain(runs.AFTER), expected)
        optim.load_checkpoint(first, others)
        expect.equal(retrain(runs.BEFORE + runs.AFTER), expected)
        assert(mode ~= "compiled" or step:stats().traces == 1, "it was traced again")
      end
    end)
  end

  for _, mode in ipairs { "eager", "compiled" } do
    it("in a fresh process, " .. mode .. " #training_checkpoint #lr_warmup", function()
      local expected = {}
      for _, name in ipairs(runs.names) do
        local parts, train = runs.start(name, mode, 1)
        train(runs.BEFORE)
        optim.save_checkpoint(folder.path .. "/" .. name, parts)
        expected[name] = train(runs.AFTER)
      end
      local line = "%s tests/support/training_run.lua %s %s"
      shell.output(line:format(shell.wick, shell.quote(folder.path), mode), shell.root)
      expect.equal(wick.load(folder.path .. "/ends"), expected)
    end)
  end
end)

describe("saved training state", function()
  local folder = shell.scratch_folder()

  local function trained(net, params)
    local opt = optim.Adam(params or net:parameters(), 0.1)
    opt:minimize(net(wick.ones(1, 2)):sum())
    return opt
  end

  local function two_layers(width) return nn.Sequential { nn.Linear(2, width), nn.Linear(width, 1) } end

  it("goes by name, in any order", function()
    local net = two_layers(2)
    local saved, params = frozen(trained(net):state_dict()), net:parameters()
    expect.equal(saved.param_groups[1].params, { "0.bias", "0.weight", "1.bias", "1.weight" })
    local opt = optim.Adam { params[4], params[3], params[2], params[1] }
    opt:load_state_dict(saved)
    expect.equal(opt.state[net[1].weight].exp_avg, saved.state["0.weight"].exp_avg)
    expect.equal(opt.lr, 0.1)
  end)

  it("goes by position for bare parameters and names that clash", function()
    local a, b = nn.Linear(2, 2, false), nn.Linear(2, 2)
    local params = { a:parameters()[1], nn.Parameter { 1 }, b:parameters()[1], b.weight }
    local saved = trained(a, params):state_dict()
    expect.equal(saved.param_groups[1].params, { "#1", "#2", "bias", "#4" })
    local bare = nn.Parameter(wick.ones(2, 2))
    local opt = optim.Adam { bare, params[2], params[3], params[4] }
    opt:load_state_dict(saved)
    expect.equal(opt.state[bare].exp_avg, saved.state["#1"].exp_avg)
  end)

  it("that does not fit is refused whole", function()
    local opt = trained(two_layers(2))
    local before = frozen(opt:state_dict())
    for text, spoil in pairs {
      ["it is of SGD, and this is Adam"] = function(s) s.kind = "SGD" end,
      ["its version is 2"] = function(s) s.version = 2 end,
      ["it has 2 groups"] = function(s) s.param_groups[2] = {} end,
      ["has 3 parameters, and this one has 4"] = function(s) s.param_groups[1].params[4] = nil end,
      ["no parameter 1.weight"] = function(s) s.param_groups[1].params[4] = "head" end,
      ["exp_avg of 1.weight must be like"] = function(s) s.state["1.weight"].exp_avg = wick.ones(5) end,
      ["step of 1.bias must be like"] = function(s) s.state["1.bias"].step = 3 end,
      ["sum of 1.bias is unexpected"] = function(s) s.state["1.bias"].sum = wick.ones(1) end,
      ["betas must be two numbers"] = function(s) s.param_groups[1].betas = { 2, 2 } end,
    } do
      local other = trained(two_layers(2))
      other.lr = 7
      local saved = frozen(other:state_dict())
      spoil(saved)
      expect.error(function() opt:load_state_dict(saved) end, "load_state_dict: ", text)
      expect.equal(opt:state_dict(), before)
    end
  end)

  it("leaves every part as it was if one does not fit", function()
    local path, net = folder.path .. "/run", two_layers(2)
    optim.save_checkpoint(path, { model = net, optimizer = trained(net), epoch = 3 })
    local other = two_layers(2)
    local before, generator = frozen(other:state_dict()), wick.get_rng_state()
    expect.error(
      function()
        optim.load_checkpoint(path, { model = other, optimizer = optim.SGD(other:parameters()) })
      end,
      "load_checkpoint: optimizer: the state does not fit"
    )
    expect.equal({ other:state_dict(), wick.get_rng_state() }, { before, generator })
    expect.error(function() optim.load_checkpoint(path, { net = other }) end, "no state for net")
    expect.equal(optim.load_checkpoint(path, { model = other }), { epoch = 3 })
    expect.equal(other:state_dict(), net:state_dict())
    wick.save(path, net:state_dict())
    expect.error(function() optim.load_checkpoint(path, {}) end, "is not from save_checkpoint")
  end)

  it("includes what an optimizer written in Lua keeps in `state`", function()
    local Counting = optim.Optimizer:extend "Counting"
    function Counting:init(params) optim.Optimizer.init(self, params, { lr = 1, gain = 2 }) end
    local p, q = nn.Parameter { 1 }, nn.Parameter { 1 }
    local first, second = Counting { { params = p, gain = 5 } }, Counting { q }
    first.state[p] = { count = 3, total = wick.tensor { 4 } }
    second:load_state_dict(frozen(first:state_dict()))
    expect.equal({ second.state[q], second.param_groups[1].gain }, { first.state[p], 5 })
  end)

  it("loads from the frozen file", function()
    for name, run in pairs(wick.load(files.fixtures .. "checkpoints_v1.wick")) do
      local parts, train = runs.start(name, "eager", 5)
      wick.save(folder.path .. "/run", run.checkpoint)
      optim.load_checkpoint(folder.path .. "/run", parts)
      testing.assert_close(train(runs.AFTER), run.ends, { rtol = 1e-4, atol = 1e-5 })
    end
  end)
end)
