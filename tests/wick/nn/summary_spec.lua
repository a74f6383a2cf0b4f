-- The counts and shapes are PyTorch's for the same layers.
local expect = require "tests.support.expect"
local shell = require "tests.support.shell"
local wick = require "wick"

local nn = wick.nn
local QUIET = { print = false }
local IMAGES = wick.spec("x", { "batch", 1, 8, 8 })

local function convnet()
  return nn.Sequential {
    nn.Conv2d(1, 4, 3),
    nn.BatchNorm2d(4),
    nn.Dropout(),
    nn.Flatten(),
    nn.Linear(144, 10),
  }
end

--- Each row as "name depth shapes trainable/frozen/shared".
local function rows_of(summary)
  local lines = {}
  for i, row in ipairs(summary.rows) do
    local shapes = {}
    for j, output in ipairs(row.outputs or {}) do
      shapes[j] = "[" .. table.concat(output.shape, ",") .. "]"
    end
    lines[i] = ("%s %d %s %d/%d/%d"):format(
      row.name,
      row.depth,
      row.outputs and table.concat(shapes) or "-",
      row.trainable,
      row.frozen,
      row.shared
    )
  end
  return table.concat(lines, "\n")
end

local function expect_rows(summary, rows) expect.equal(rows_of(summary), table.concat(rows, "\n")) end

local function totals_of(summary)
  return { summary.parameters, summary.trainable, summary.frozen, summary.shared, summary.buffers }
end

local Tied = nn.Module:extend "Tied"

function Tied:init()
  self.words, self.head = nn.Embedding(10, 4), nn.Linear(4, 10)
  self.head.weight = self.words.weight
  self.blocks = nn.ModuleList { nn.Sequential { nn.Linear(4, 4), nn.ReLU() } }
  self.spare = nn.Linear(2, 1):requires_grad_(false)
end

function Tied:forward(ids) return self.head(self.blocks[1](self.blocks[1](self.words(ids)))) end

local IDS = wick.spec("ids", { "n" }, "int64")

describe("nn.summary of a module", function()
  it("has each call in order, and counts what is shared once #model_summary", function()
    local summary = nn.summary(Tied(), IDS, QUIET)
    expect_rows(summary, {
      " 0 [n,10] 0/0/0",
      "words 1 [n,4] 40/0/0",
      "blocks.0 1 [n,4] 0/0/0",
      "blocks.0.0 2 [n,4] 20/0/0",
      "blocks.0.1 2 [n,4] 0/0/0",
      "blocks.0 1 [n,4] 0/0/0",
      "blocks.0.0 2 [n,4] 0/0/20",
      "blocks.0.1 2 [n,4] 0/0/0",
      "head 1 [n,10] 10/0/40",
      "spare 1 - 0/3/0",
    })
    expect.equal(totals_of(summary), { 73, 70, 3, 60, 0 })
    expect.equal({ summary.parameter_bytes, summary.output_bytes }, { 73 * 4, (5 * 4 + 10) * 4 })
    assert(summary.text:find "\n  blocks.0.0 +Linear +%[n, 4%] +%- +%- +20\n", summary.text)
    assert(summary.text:find "\nspare +Linear +not called +%- +3 +%-\n")
  end)

  it(
    "needs no inputs, and folds what is deep",
    function()
      expect_rows(nn.summary(Tied(), { depth = 1, print = false }), {
        " 0 - 0/0/0",
        "blocks 1 - 20/0/0",
        "head 1 - 50/0/0",
        "spare 1 - 0/3/0",
        "words 1 - 0/0/40",
      })
    end
  )

  it("gives a layer that is listed twice each of its names", function()
    local layer = nn.Linear(2, 2)
    local summary = nn.summary(nn.Sequential { layer, layer }, wick.ones(2), QUIET)
    expect_rows(summary, { " 0 [2] 0/0/0", "0 1 [2] 6/0/0", "1 1 [2] 0/0/6" })
  end)

  it("takes several arguments, and gives several outputs", function()
    local q = wick.randn(5, 2, 8)
    for _, summary in ipairs {
      nn.summary(nn.MultiheadAttention(8, 2), q, q, q, QUIET),
      nn.summary(nn.MultiheadAttention(8, 2), { q, q, wick.spec("v", q) }, QUIET),
    } do
      expect.equal(rows_of(summary):match "[^\n]*", " 0 [5,2,8][2,5,5] 216/0/0")
      expect.equal(summary.parameters, 288)
    end
  end)

  it("sees through compile and ProgramModule", function()
    local net = convnet()
    local wanted = nn.summary(net, IMAGES, QUIET)
    expect.equal(totals_of(wanted), { 1498, 1498, 0, 0, 9 })
    expect.equal(wanted.buffer_bytes, 8 * 4 + 8)
    expect.equal(nn.summary(wick.compile(net), IMAGES, QUIET).text, wanted.text)
    local wrapped = nn.summary(nn.ProgramModule(wick.static.trace(net, { IMAGES })), IMAGES, QUIET)
    expect.equal(totals_of(wrapped), totals_of(wanted))
    expect.equal(wrapped.rows[1].outputs[1].shape, { "batch", 10 })
  end)

  local Restless = nn.Module:extend "Restless"

  function Restless:init(how)
    self.how, self.net, self.calls, self.log, self.own = how, convnet(), 0, {}, wick.Generator(1)
  end

  function Restless:forward(x)
    self.calls, self.log[1], self.last = self.calls + 1, "called", x
    local y = self.net(x:mul_(2)) + wick.rand(1, { generator = self.own })
    self.net:eval()
    if self.how ~= "traces" then y:sum():item() end
    if self.how == "raises" then error "stop" end
    return y
  end

  for _, how in ipairs { "traces", "reads values", "raises" } do
    it("leaves no mark on a model that " .. how, function()
      local model, x = Restless(how), wick.ones(3, 1, 8, 8)
      local state, random, own =
        model:clone():state_dict(), wick.get_rng_state(), model.own:get_state()
      local ok, result = pcall(nn.summary, model, x, QUIET)
      assert(ok == (how ~= "raises") and (ok or result:find ": stop$"), tostring(result))
      if ok then expect.equal(result.rows[1].outputs[1].shape, { 3, 10 }) end
      expect.equal(
        { model:state_dict(), wick.get_rng_state(), model.own:get_state() },
        { state, random, own }
      )
      expect.equal(x, wick.ones(3, 1, 8, 8))
      assert(
        model.calls == 0 and model.log[1] == nil and model.last == nil and wick.is_grad_enabled()
      )
      for _, module in ipairs(model:modules()) do
        assert(module.training and module[require("wick.nn.module_hooks").FIELD] == nil)
      end
    end)
  end

  it("gives the user's hooks values, and keeps them", function()
    local net, seen = convnet(), {}
    net[5]:register_forward_hook(function(_, _, y)
      seen[#seen + 1] = y
      return y:sum(2)
    end)
    expect.equal(nn.summary(net, IMAGES, QUIET).rows[6].outputs[1].shape, { 2 })
    assert(#seen == 1 and seen[1]:isfinite():all():item())
    assert(net(wick.ones(2, 1, 8, 8)).ndim == 1 and #seen == 2)
  end)

  it("makes no compiled function trace again, and spoils no backward pass", function()
    local net, x = convnet(), wick.randn(2, 1, 8, 8)
    local fast = wick.compile(net)
    fast(x)
    local loss = net(x):sum()
    nn.summary(net, x, QUIET)
    local handle = net:register_forward_hook(function() end)
    nn.summary(net, x, QUIET)
    handle:remove()
    loss:backward()
    fast(x)
    expect.equal(fast:stats().traces, 1)
  end)

  it("names what is wrong", function()
    expect.error(
      function() nn.summary(nn.Linear) end,
      "summary_spec.lua:",
      "must be a module, a program"
    )
    expect.error(
      function() nn.summary(convnet(), { 1, 1, 8, 8 }) end,
      "for a shape, give wick.spec"
    )
    expect.error(function() nn.summary(convnet(), { dept = 1 }) end, 'did you mean "depth"')
    expect.error(
      function() nn.summary(convnet(), wick.ones(2, 3, 8, 8)) end,
      "summary_spec.lua:",
      "conv2d"
    )
    expect.error(function() nn.summary(nn.LazyLinear(2), wick.ones(3)) end, "first call the module")
    expect.error(function() nn.summary(wick.relu) end, "a function needs example inputs")
  end)
end)

describe("nn.summary of a program", function()
  local folder = shell.scratch_folder()

  it("has each node, at the sizes that are given #model_summary", function()
    local model = Tied()
    model.head.bias:requires_grad_(false)
    local program = wick.static.trace(model, { IDS })
    expect_rows(nn.summary(program, wick.ones(3, { dtype = "int64" }), QUIET), {
      "embedding_1 1 [3,4] 40/0/0",
      "linear_1 1 [3,4] 20/0/0",
      "relu_1 1 [3,4] 0/0/0",
      "linear_2 1 [3,4] 0/0/20",
      "relu_2 1 [3,4] 0/0/0",
      "linear_3 1 [3,10] 0/10/40",
    })
    local own = nn.summary(program, QUIET)
    expect.equal(totals_of(own), { 70, 60, 10, 60, 0 })
    expect.equal(nn.summary(function(ids) return model(ids) end, IDS, QUIET).text, own.text)
  end)

  it("tells weights from statistics in a file", function()
    local program = wick.static.trace(convnet():eval(), { IMAGES })
    program:save(folder.path .. "/a.wick")
    wick.onnx.save(folder.path .. "/a.onnx", program)
    for _, name in ipairs { "a.wick", "a.onnx" } do
      local summary = nn.summary(wick.load(folder.path .. "/" .. name), QUIET)
      expect.equal(totals_of(summary), { 1498, 1498, 0, 0, 8 })
      expect.equal(summary.rows[#summary.rows].outputs[1].shape, { "batch", 10 })
    end
  end)

  it("shows its table once, whether or not the result is printed", function()
    folder:write(
      "a.lua",
      "local net = wick.nn.Linear(2, 3) print(wick.nn.summary(net, { print = not arg[1] }))"
    )
    for _, line in ipairs { "wick a.lua", "wick a.lua quiet" } do
      local out = folder:run(line).out
      assert(select(2, out:gsub("%(model%) +Linear +9 ", "")) == 1, out)
    end
  end)
end)
