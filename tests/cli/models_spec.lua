local shell = require "tests.support.shell"
local wick = require "wick"
local expect, nn, spec, trace = shell.expect, wick.nn, wick.spec, wick.static.trace

local function contains(text, ...)
  for _, pattern in ipairs { ... } do
    if not text:find(pattern) then error(("no %q in:\n%s"):format(pattern, text), 2) end
  end
end

describe("wick", function()
  local folder = shell.scratch_folder()
  local function save(name, value) wick.save(folder.path .. "/" .. name, value) end
  local function output(line) return expect(folder:run(line), { status = 0, err = "" }).out end
  local function refused(line, message)
    expect(folder:run(line), { status = 1, err = "wick: " .. message .. "\n" })
  end

  before_each(function()
    local net = nn.Sequential { nn.Linear(4, 300), nn.ReLU(), nn.Linear(300, 2) }
    save("net", trace(net, { spec("x", { "batch", 4 }) }))
  end)

  describe("inspect", function()
    it("describes a model", function()
      local head, memory = output("wick inspect net --size batch=8"):match "^(.*)(memory.*)$"
      assert(head == [[
inputs
  x  float32 [batch, 4]
outputs
  output  float32 [batch, 2]
ops: 3
  linear  2
  relu    1
parameters: 4, of 2,102 elements and 8.21 KiB
  0.weight  float32 [300, 4]  4.69 KiB
  0.bias    float32 [300]     1.17 KiB
  2.weight  float32 [2, 300]  2.34 KiB
  2.bias    float32 [2]            8 B
]], head)
      contains(
        memory,
        "^memory at batch=8: ",
        "inputs +128 B",
        "parameters +8.21 KiB",
        "results +64 B"
      )
    end)

    it("lists nested data in natural order, and counts a tensor once", function()
      local w = wick.zeros(2, 3)
      save("data", { layer10 = w, layer2 = { w, wick.arange(2) }, note = "a\nb", epoch = 3 })
      assert(output "wick inspect data" == [[
tensors: 2, of 8 elements and 40 B
  epoch     3
  layer2.1  float32 [2, 3]  24 B
  layer2.2  int64 [2]       16 B
  layer10   float32 [2, 3]  24 B
  note      "a\x0ab"
]])
    end)

    it("refuses sizes for a file that has no model", function()
      save("data", wick.zeros(2))
      local message = "data: it holds data and no model; `wick inspect` shows what"
      refused("wick inspect data --size batch=2", message)
    end)

    it("says why the memory is unknown, and shows the rest", function()
      save("m", trace(function(x) return x:nonzero() end, { spec("x", { 3 }) }))
      contains(output "wick inspect m", "nonzero  1", "memory: unknown; [^\n]*depends on values\n$")
    end)
  end)

  describe("bench", function()
    it("reports latency, memory and each op, with shares that add up", function()
      local out = output "wick bench net --size batch=3 --runs 7 --threads 1"
      contains(out, "x  float32 %[3, 4%]", "runs 7, threads 1", "median +[%d.]+ %a+\n")
      contains(out, "after loading +8.%d%d KiB", "\n  linear +2 +[1-9]", "\n  relu +1 +0 ns")
      local total = 0
      for share in out:gmatch "([%d.]+)%%" do
        total = total + tonumber(share)
      end
      assert(math.abs(total - 100) < 0.2, out)
    end)

    it(
      "takes inputs from a file, and times the nodes in loops and those that read values",
      function()
        local function halve(x)
          local function is_large(y) return y:sum():gt(1) end
          return wick.while_loop(is_large, function(y) return y / 2 end, { x }):nonzero(), x
        end
        save("m", trace(halve, { spec("x", { "n" }) }))
        save("in", { x = wick.full({ 5 }, 100) })
        local out = output "wick bench m --inputs in --runs 2"
        contains(out, "float32 %[5%]", "div +1 +[1-9]", "while_loop +1 +[1-9]", "nonzero +1 +[1-9]")
      end
    )

    it("generates inputs that serve as positions and masks", function()
      local function pick(x, at, mask) return x:index_select(1, at):masked_select(mask) end
      save(
        "m",
        trace(
          pick,
          { spec("x", { 1 }, "float16"), spec("at", { 3 }, "int32"), spec("mask", { 3 }, "bool") }
        )
      )
      contains(output "wick bench m --runs 1", "runs 1,")
    end)

    it("says how to give other inputs when the generated ones fail", function()
      save("m", trace(function(x) return x:narrow(1, 1, 3) end, { spec("x", { "n" }) }))
      local run = expect(folder:run "wick bench m", { status = 1 })
      contains(
        run.err,
        "^wick: narrow.* %(on generated inputs at n=1; try %-%-size or %-%-inputs%)\n$"
      )
      contains(output "wick bench m --size n=3 --runs 1", "runs 1,")
    end)

    it("refuses wrong options", function()
      refused("wick bench net --size rows=2", "the model has no free dimension rows; it has batch")
      local help = "; see wick bench --help"
      refused(
        "wick bench net --size 2",
        "'--size' needs a free dimension and its size, such as batch=8, not '2'" .. help
      )
      refused(
        "wick bench net --runs 0",
        "'--runs' needs a whole number from 1 to 1000000, not '0'" .. help
      )
      refused(
        "wick bench net --size batch=2 --inputs net",
        "--inputs sets the sizes, so --size cannot go with it" .. help
      )
    end)
  end)

  it("prints no control character from a model's names", function()
    local program = wick.static.Program()
    program:output("y\27]0;\7", program:input("x\r\27[1m", { "n\194\133" }) + 1)
    save("odd", program)
    for _, line in ipairs { "wick inspect odd", "wick bench odd --runs 1" } do
      local out = output(line)
      contains(out, "x\\x0d\\x1b%[1m")
      assert(not out:find "[^\n -~]", out)
    end
  end)
end)
