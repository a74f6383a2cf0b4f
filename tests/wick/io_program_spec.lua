local files = require "tests.support.files"
local shell = require "tests.support.shell"
local testing = require "wick.testing"
local wick = require "wick"

local nn, spec, trace = wick.nn, wick.spec, wick.static.trace
local dumps, loads = wick.io.dumps, wick.io.loads
local refused, same = files.refused, files.same

local function reloaded(program) return loads(dumps(program)) end

local function training_step(set_to_none)
  local net = nn.Sequential { nn.Linear(2, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 3) }
  local opt = wick.optim.Adam(net:parameters(), { lr = 0.1 })
  local x, y = wick.randn(6, 2), wick.tensor({ 1, 2, 3, 1, 2, 3 }, { dtype = "int64" })
  local function step(input, target)
    opt:zero_grad(set_to_none)
    local loss = nn.cross_entropy(net(input), target)
    loss:backward()
    opt:step()
    return loss
  end
  step(x, y)
  return trace(step, { spec("x", { "n", 2 }), spec("y", { "n" }, "int64") }), x, y, net
end

describe("a saved program", function()
  local folder = shell.scratch_folder()

  it("keeps its names, lines and results, at any size", function()
    local net, path = nn.Sequential { nn.Linear(3, 2), nn.ReLU() }, folder.path .. "/net.wick"
    local program = trace(net, { spec("x", { "batch", 3 }) })
    program:save(path)
    local loaded, x = wick.load(path), wick.randn(5, 3)
    same(loaded { x = x }, program(x))
    assert(loaded.inputs[1].shape[1] == "batch" and loaded.outputs[1].name == "output")
    assert(loaded.nodes[1].place:find "io_program_spec.lua:%d+$")
    assert(tostring(loaded) == tostring(program) and dumps(loaded) == shell.read(path))
  end)

  it("goes through a string, as tensors do, unless that is damaged #tensor_buffer_io", function()
    local x = wick.randn(2)
    local program = trace(function(y) return x * y end, { x })
    same(reloaded(program)(x), x * x)
    same(reloaded(x), x)
    for _, bytes in ipairs { dumps(program), dumps(x) } do
      refused("truncated", loads, bytes:sub(1, -2))
      refused("damaged", loads, (bytes:gsub(":", ";")))
    end
  end)

  it("has weights of its own, which need no gradients", function()
    local net, x = nn.Linear(3, 2), wick.randn(1, 3)
    local loaded, before = reloaded(trace(net, { x })), net(x)
    wick.no_grad(function() net.weight:zero_() end)
    testing.assert_close(loaded(x), before:detach())
    assert(not loaded(x).requires_grad)
  end)

  it("keeps the arrangement of its results", function()
    local function fn(x) return { x, { [false] = x * 2, ["\255"] = 0 / 0 }, {} }, nil, "text", nil end
    local loaded, x = reloaded(trace(fn, { spec("\254", { "\253" }) })), wick.ones(2)
    same({ loaded { ["\254"] = x } }, { fn(x) })
    assert(select("#", loaded(x)) == 4)
  end)

  it("keeps each node's grad mode", function()
    local function fn(x) return x * wick.no_grad(wick.mul, x, 2) end
    local x = wick.tensor({ 3 }, { requires_grad = true })
    reloaded(trace(fn, { spec("x", { 1 }) }))(x):sum():backward()
    assert(x.grad:item() == 6)
  end)

  it("keeps the memory order of captures, and stores no element twice", function()
    local image = wick.randn(2, 3, 4, 5):to { memory_format = "channels_last" }
    local wide, column = wick.ones(1):expand(100000), wick.randn(4, 100000)[{ {}, 2 }]
    local bytes = dumps(trace(function() return image, wide, column end, {}))
    local results = { loads(bytes)() }
    same(results, { image, wide, column })
    same(results[1]:stride(), image:stride())
    assert(#bytes < 2000)
  end)

  it("keeps the memory that written captures share", function()
    local state = wick.arange(12):reshape(3, 4)
    local row, column = state[2], state[{ {}, 3 }]
    local loaded = reloaded(trace(function()
      row:add_(100)
      return column:clone()
    end, {}))
    same(loaded():totable(), { 2, 106, 10 })
    same(reloaded(loaded)():totable(), { 2, 206, 10 })
  end)

  for _, set_to_none in ipairs { true, false } do
    it("goes on training, with set_to_none " .. tostring(set_to_none), function()
      local step, x, y = training_step(set_to_none)
      local first = step(x, y):item()
      local loaded = wick.no_grad(reloaded, step)
      for _ = 1, 5 do
        same(loaded(x, y), step(x, y))
      end
      assert(loaded(x, y):item() < first)
    end)
  end

  it("keeps gradients that it adds to", function()
    local w = wick.ones(1, { requires_grad = true })
    w.grad = wick.tensor { 10 }
    local loaded = reloaded(trace(function()
      (w * 2):sum():backward()
      return w.grad:clone()
    end, {}))
    assert(loaded():item() == 12 and loaded():item() == 14)
  end)

  it("loads if it was traced without gradients", function()
    local w = wick.ones(1, { requires_grad = true })
    local loaded = reloaded(wick.no_grad(trace, function()
      w.grad = nil
      return w:mul_(2)
    end, {}))
    assert(wick.no_grad(loaded):item() == 2)
  end)

  it("takes the options of programs", function()
    local bytes, x = dumps(trace(wick.exp, { spec("x", { 2 }) })), wick.zeros(2)
    local reusing, usual = loads(bytes, { reuse_outputs = true }), loads(bytes)
    assert(reusing(x) == reusing(x) and usual(x) ~= usual(x))
    refused("needs plan_memory", loads, bytes, { plan_memory = false, reuse_memory = true })
  end)

  it("survives failed allocations", function()
    local w = wick.ones(3, 2):t()
    local program = trace(
      function(x) return { wick.cat { x + w, w } } end,
      { spec("x", { "n", 3 }) }
    )
    files.survives_failed_allocations(function() reloaded(program) end)
  end)
end)

describe("saving refuses", function()
  it("traced tensors, and anything while tracing", function()
    local x, program = wick.ones(1), trace(wick.exp, { spec("x", {}) })
    refused("value.a is a traced tensor", trace, function(y) dumps { a = y } end, { x })
    refused("while tracing", trace, function() dumps(x) end, {})
    refused("while tracing", trace, function() dumps(program) end, {})
  end)

  it("modules, compiled functions and nested programs", function()
    refused({ "value.net is", "state_dict" }, dumps, { net = nn.Linear(1, 1) })
    refused("wick.static.trace", dumps, wick.compile(wick.exp))
    refused("value[1] is a compiled function or a program", dumps, { trace(function() end, {}) })
  end)

  it("a result that is not data", function()
    refused({ "result 2", "function" }, dumps, trace(function() return 1, { print } end, {}))
  end)

  it("a program whose captures no longer fit it", function()
    local step, _, _, net = training_step(true)
    net:parameters()[1]:requires_grad_(false)
    refused({ "would not load", "get_grad" }, dumps, step)
  end)
end)

-- The expected numbers are PyTorch's.
describe("a frozen program of version 1 #format_compatibility", function()
  it("gives its results", function()
    local program = wick.load(files.fixtures .. "program_v1.wick")
    local x = (wick.arange(18) / 8 - 0.5):reshape(2, 1, 3, 3)
    local result, gap, batch = program { x = x, scale = -0.25 }
    local scores = wick.tensor {
      { 0.1, 0.1, 0.0693359, 0.3367229, 0.3367229, 0.3265543 },
      { 0.1, 0.09375, 0.0327148, 0.3414487, 0.3393213, 0.3192301 },
    }
    testing.assert_close(result.scores, scores)
    same(result.best:totable(), { 3, 3 })
    assert(result.note == "v1" and gap == nil and batch == 2)
  end)

  it("goes on training from its second step", function()
    local step = wick.load(files.fixtures .. "training_v1.wick")
    for _, loss in ipairs { 1.3230263, 1.0304828, 0.7870816 } do
      testing.assert_close(step({ { 1, 2 }, { -1, 0.5 } }, { 1, 3 }), wick.tensor(loss))
    end
  end)
end)
