-- Work that reaches the parts of wick which touch the process, and checks its own results.
-- It needs no test runner, so any host can load it: `loadfile(path)(fixtures)`.
local wick = require "wick"

local fixtures = ... .. "/"
local nn = wick.nn
local work = {}

local function close(actual, expected)
  wick.testing.assert_close(actual, expected, { rtol = 1e-4, atol = 1e-5 })
end

--- Large enough to be shared among the pool's threads.
function work.pool()
  local x = wick.ones(192, 192)
  assert(x:matmul(x):sum():item() == 192 * 192 * 192)
end

function work.openblas()
  local x = wick.ones(192, 192, { dtype = "float64" })
  assert(x:matmul(x):sum():item() == 192 * 192 * 192)
  close(wick.linalg.inv { { 1, 2 }, { 3, 4 } }, wick.tensor { { -2, 1 }, { 1.5, -0.5 } })
end

--- Streams have threads of their own, and so have runs in the background.
function work.streams()
  local function square(x) return x:matmul(x) end
  local function both(x) return wick.Stream("side"):run(square, x + 1) + square(x) end
  local program = wick.static.trace(both, { wick.spec("x", { 128, 128 }) })
  assert(program(wick.ones(128, 128)):amin():item() == 5 * 128)
  assert(program:start(wick.ones(128, 128)):wait():amax():item() == 5 * 128)
end

function work.threads()
  wick.set_num_threads(3)
  work.pool()
  work.openblas()
  work.streams()
end

--- Fits y = 2x + 1: eagerly with a hook, and then compiled.
function work.training()
  local net, x = nn.Linear(1, 1), wick.tensor { { -1 }, { 1 } }
  local optimizer, hooked = wick.optim.SGD(net:parameters(), { lr = 0.25 }), 0
  local function step()
    optimizer:zero_grad()
    nn.mse_loss(net(x), 2 * x + 1):backward()
    optimizer:step()
  end
  local hook = net.weight:register_hook(function() hooked = hooked + 1 end)
  step()
  hook:remove()
  local fast = wick.compile(step)
  for _ = 1, 24 do
    fast()
  end
  assert(hooked == 1)
  close(wick.cat { net.weight[1], net.bias }, wick.tensor { 2, 1 })
end

--- Gives a convolutional network from MXNet, its input and what MXNet computed.
function work.network()
  local prefix = fixtures .. "mxnet_net"
  local values = wick.load(prefix .. "_io.params")
  local program = wick.io.read_mxnet(prefix .. "-0000.params", prefix .. "-symbol.json")
  return program, values.data, values.output1
end

--- Runs that network and a GPT-2, and gives the ids that the latter generates.
function work.models()
  local program, input, output = work.network()
  close(program(input), output)
  close(wick.io.loads(wick.io.dumps(program))(input), output)

  local expected = wick.load(fixtures .. "models/expected.safetensors")
  local model = wick.models.pretrained(fixtures .. "models/gpt2", { tokenizer = false })
  local ids = wick.models.generate(model, { 2, 5, 7, 19, 11, 3, 23 }, { max_new_tokens = 12 })
  close(wick.tensor(ids), expected["gpt2:greedy"]:float())
  return table.concat(ids, " ")
end

--- These load libpng, libjpeg, utf8proc and PCRE2, and use zlib.
function work.libraries()
  assert(wick.image.read(fixtures .. "photo.png"):dim() == 3)
  assert(wick.image.read(fixtures .. "photo.jpg"):dim() == 3)
  assert(wick.io.read_idx(fixtures .. "array.idx.gz"):sum():item() == -37)
  local tokenizer = wick.text.Tokenizer(fixtures .. "tokenizers/wordpiece.json")
  assert(#tokenizer:encode "Z\195\188rich" > 0)
end

function work.all()
  work.threads()
  work.training()
  work.libraries()
  return work.models()
end

return work
