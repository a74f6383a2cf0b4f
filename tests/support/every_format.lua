-- Usage: wick every_format.lua TESTS LOCALE
-- Reads and writes each format that has numbers as text, into the current folder.
local tests, locale = ...
assert(os.setlocale(locale, "numeric"))
for _, category in ipairs { "ctype", "collate" } do
  os.setlocale(locale, category) -- which a small locale lacks
end
io.stdout:write(("%.1f\n"):format(0.5))

local wick = require "wick"
local fixtures, nn = tests .. "/fixtures/", wick.nn
local work = assert(loadfile(tests .. "/support/workload.lua"))(fixtures)

local function write(name, text)
  local file = assert(io.open(name, "wb"))
  file:write(tostring(text), "\n")
  file:close()
end

local function printed(fn, ...)
  local lines = {}
  _G.print = function(line) lines[#lines + 1] = tostring(line) end
  fn(...)
  return table.concat(lines, "\n")
end

-- MXNet's attributes, a model's config.json, a tokenizer's scores and Torch7's ASCII form.
work.all()
local network = work.network()
wick.save("llama3.wick", {
  wick.models.pretrained(fixtures .. "models/llama3", { tokenizer = false })(
    wick.tensor({ { 2, 5, 7 } }, { dtype = "int64" })
  ).logits,
})
write(
  "ids.txt",
  table.concat(
    wick.text.Tokenizer(fixtures .. "tokenizers/unigram.json"):encode "The Quick Brown Fox Is In",
    " "
  )
)
local ascii = wick.io.read_t7(fixtures .. "torch7_values_ascii.t7")
assert(ascii.plain[2] == 0.25)
wick.save("ascii.wick", { ascii.Float, ascii.Double, ascii.special })

-- Our own files, NumPy's and ONNX.
wick.manual_seed(1)
local x = wick.tensor { { 0.25, -1.5e-7 }, { 1234.5, 3 } }
wick.save("values.wick", { rate = 0.125, x = x, tiny = 2.5e-300, Id = 1, id = 2, _ = 3 })
local values = wick.load "values.wick"
assert(values.rate == 0.125 and values.tiny == 2.5e-300)
wick.io.write_npy("x.npy", x)
wick.io.write_npz("x.npz", { I = x, i = x, Z = x, a = x })
assert(wick.load("x.npy"):equal(x) and wick.load("x.npz").I:equal(x))

local net = nn.Sequential { nn.Linear(2, 3), nn.LeakyReLU(0.25), nn.LayerNorm(3, { eps = 0.5 }) }
local program = wick.static.trace(
  function(t) return net(t) * 1.5 end,
  { wick.spec("x", { "n", 2 }) }
)
program:save "program.wick"
local function named(t) return { a = t + 1, Z = t + 2 } end
wick.static.trace(named, { wick.spec("x", { 1 }) }):save "named.wick"
wick.onnx.save("program.onnx", program)
for _, name in ipairs { "program.wick", "program.onnx" } do
  wick.testing.assert_close(wick.load(name)(x), program(x))
end

-- What is printed and drawn.
write("tensor.txt", x)
write("module.txt", net)
write(
  "optimizer.txt",
  wick.optim.Adam(net:parameters(), { lr = 0.5, betas = { 0.25, 0.75 }, weight_decay = 0.125 })
)
write("program.txt", program)
write("network.txt", network)
write("program.dot", program:to_dot())
write("summary.txt", printed(nn.summary, nn.Linear(100, 100), wick.ones(3, 100)))
local figure = wick.plot.line { 0.25, 1.5, 0.75 }
figure:save "figure.svg"
write("figure.txt", figure)

-- Times differ from run to run, so these are checked here.
wick.profiler.start()
wick.profiler.Counter("loss"):set(0.375)
program(x)
wick.profiler.stop()
wick.profiler.export_chrome_trace "trace.json"
local file = assert(io.open "trace.json")
local trace = file:read "*a"
file:close()
assert(trace:find '"loss":0%.375' and not trace:find "%d,%d")
assert(os.remove "trace.json")
local summary = printed(wick.profiler.summary)
assert(summary:find "%d%.%d%%" and not summary:find "%d,%d", summary)
