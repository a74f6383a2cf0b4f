-- The work that faults are put into. A scenario is given a folder, prepares, and gives a function that
-- does the work and returns its result. A second function may give what to compare in place of that;
-- it is told whether the work was cut short.
local wick = require "wick"

local nn, static = wick.nn, wick.static
local FIXTURES = debug.getinfo(1, "S").source:match "^@(.*)/faults/" .. "/fixtures/"

local scenarios = {}

local function waves(...)
  local count = wick.empty(...):numel()
  return (wick.arange(count) * 0.37):sin():view(...)
end

local function training(class, options, wrap)
  return function()
    local net = nn.Sequential { nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2) }
    local opt = wick.optim[class](net:parameters(), options)
    local x, labels = waves(2, 3), wick.tensor({ 2, 1 }, { dtype = "int64" })
    local start = wick.io.dumps { net:state_dict(), opt:state_dict() }
    local weights = wick.io.dumps(net:state_dict())
    local step = wrap(function(input)
      opt:zero_grad()
      nn.cross_entropy(net(input), labels):backward()
      opt:step()
    end)
    local function work() step(x) end
    return work,
      function(was_cut_short)
        -- A step that has changed some weights is not undone, so training goes on from a checkpoint.
        if was_cut_short and wick.io.dumps(net:state_dict()) ~= weights then
          work()
          local saved = wick.io.loads(start)
          net:load_state_dict(saved[1])
          opt:load_state_dict(saved[2])
        end
        if was_cut_short then work() end
        work()
        return { net:state_dict(), opt:state_dict() }
      end
  end
end

-- glibc ends the process if it cannot allocate a library's thread-local data, as libjpeg has.
local function start_libjpeg() wick.image.read(FIXTURES .. "photo.jpg") end

local function eagerly(step) return step end
scenarios.eager_adam = training("Adam", { lr = 0.1 }, eagerly)
scenarios.eager_sgd = training("SGD", { lr = 0.1, momentum = 0.9, dampening = 0.1 }, eagerly)
scenarios.compiled_adam = training("Adam", { lr = 0.1 }, wick.compile)

function scenarios.compile()
  local net = nn.Sequential { nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten() }
  local fast, x, larger = wick.compile(net:eval()), waves(1, 2, 4, 4), waves(2, 2, 4, 4)
  return function() return { wick.no_grad(fast, x), wick.no_grad(fast, larger) } end
end

function scenarios.compile_gradient()
  local x, w = waves(2, 3), waves(3, 3):requires_grad_()
  local fast = wick.compile(function(input) return { sum = input:matmul(w):tanh():sum() } end)
  return function() return wick.grad(fast(x).sum, w) end
end

function scenarios.reused_outputs()
  local x, options = waves(3), { reuse_outputs = true }
  local program = static.trace(function(y) return y + 1, -y end, { wick.spec("x", { 3 }) }, options)
  return function() return { program(x), program(x) } end
end

function scenarios.trace_control_flow()
  local function halve(x)
    local small = wick.while_loop(
      function(y) return y:sum():gt(1) end,
      function(y) return y / 2 end,
      { x }
    )
    return wick.cond(small:sum():gt(0), function() return -small end, function() return small end)
  end
  local x = wick.ones(3)
  return function() return static.trace(halve, { wick.spec("x", { "n" }) })(x) end
end

--- Lua's stack grows at another call for each count of arguments, and that too can fail.
function scenarios.modes()
  local function enter(...) wick.no_grad(type, ...) end
  local function attempt(...)
    local ok, problem = pcall(enter, ...)
    coroutine.yield(ok, problem)
    return wick.is_grad_enabled() or "left on"
  end
  local zeros, threads = wick.zeros(24):totable(), {}
  local function work()
    for count = 1, #zeros do
      threads[count] = coroutine.create(attempt)
      assert(select(2, assert(coroutine.resume(threads[count], table.unpack(zeros, 1, count)))))
    end
  end
  return work,
    function()
      for _, thread in ipairs(threads) do
        assert(select(2, coroutine.resume(thread)) ~= "left on", "a mode was left on")
      end
    end
end

function scenarios.hooks()
  local Double = wick.autograd.Function:extend "Double"
  function Double.forward(_, x) return x * 2 end
  function Double.backward(_, gradient) return gradient * 2 end
  local w = waves(3):requires_grad_()
  return function()
    local y = Double.apply(w)
    y:register_hook(function(gradient) return gradient + 1 end)
    return wick.grad(y:sum(), w)
  end
end

local MAPPED = { mmap = true }
for name, call in pairs {
  value = { "value_v1.wick" },
  program = { "program_v1.wick" },
  program_with_blocks = { "flow_v1.wick" },
  safetensors = { "python.safetensors" },
  mapped_shards = { "weights/sharded/model.safetensors.index.json", MAPPED },
  npy = { "weights/version1.npy", MAPPED },
  npz = { "weights/by_wick.npz" },
  torch = { "weights/module.pt", MAPPED },
  torch_legacy = { "weights/module_legacy.pt" },
  torch7 = { "torch7_values.t7" },
  torch7_ascii = { "torch7_values_ascii.t7" },
  mxnet = { "mxnet_arrays.params" },
  onnx = { "onnx/graphs/functions/model.onnx" },
  onnx_external = { "onnx/graphs/external/model.onnx" },
  png = { "photo.png" },
  jpeg = { "photo.jpg" },
} do
  scenarios["load_" .. name] = function()
    if name == "jpeg" then start_libjpeg() end
    return function() return { wick.load(FIXTURES .. call[1], call[2]) } end
  end
end

function scenarios.load_idx()
  return function() return wick.io.read_idx(FIXTURES .. "array.idx.gz") end
end

function scenarios.load_mxnet_symbol()
  local params, symbol = FIXTURES .. "mxnet_old.params", FIXTURES .. "mxnet_old-symbol.json"
  return function() return { wick.io.read_mxnet(params, symbol) } end
end

for _, name in ipairs { "byte_level", "unigram", "wordpiece" } do
  scenarios["tokenizer_" .. name] = function()
    return function()
      local tokenizer = wick.text.Tokenizer(FIXTURES .. "tokenizers/" .. name .. ".json")
      local ids = tokenizer:encode "Héllo, lazy dogs!"
      return { ids, tokenizer:decode(ids) }
    end
  end
end

function scenarios.pretrained()
  return function() return wick.models.pretrained(FIXTURES .. "models/gpt2"):state_dict() end
end

local function small_program()
  return static.trace(nn.Sequential { nn.Linear(3, 2), nn.ReLU() }, { wick.spec("x", { "n", 3 }) })
end

--- ONNX lacks its second op, which is exported through its expansion.
local function expanded_program()
  return static.trace(nn.Sequential { nn.Linear(3, 2), nn.Tanhshrink() }, { wick.ones(1, 3) })
end

local function tensors() return { first = waves(20, 10):t(), ["sécond"] = wick.arange(3) } end
local function pixels() return (waves(3, 16, 16) * 100 + 100):to "uint8" end
local function nested() return { tensors(), text = "some words that are long", [true] = "\255" } end

--- The file that each of these writes. The sweep puts an old one there, and watches it.
local writes = {}

for name, writer in pairs {
  value = { "file", wick.save, nested },
  program = { "file", wick.save, small_program },
  safetensors = { "file", wick.io.write_safetensors, tensors, { note = "text" } },
  npy = { "file", wick.io.write_npy, function() return waves(20, 10) end },
  npz = { "file", wick.io.write_npz, tensors, { compress = true } },
  onnx = { "file", wick.onnx.save, expanded_program },
  png = { "file.png", wick.image.write, pixels },
  jpeg = { "file.jpg", wick.image.write, pixels },
} do
  writes["save_" .. name] = writer[1]
  scenarios["save_" .. name] = function(folder)
    if name == "jpeg" then start_libjpeg() end
    local path, write, value = folder .. "/" .. writer[1], writer[2], writer[3]()
    if writer[4] then
      return function() write(path, value, writer[4]) end
    end
    return function() write(path, value) end
  end
end

local names = {}
for name in pairs(scenarios) do
  names[#names + 1] = name
end
table.sort(names)

return { names = names, prepare = scenarios, writes = writes }
