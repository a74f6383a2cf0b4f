local expect = require "tests.support.expect"
local shell = require "tests.support.shell"
local wick = require "wick"

local unpack = table.unpack or unpack

local spec, trace = wick.spec, wick.static.trace

--- A function from a file "model.lua", whose first line is the first one given.
local function model(...)
  return assert(load("local wick = ... return " .. table.concat({ ... }, "\n"), "@model.lua"))(wick)
end

--- Expects an error that names an op and a line of the model.
local function blames(op, line, cause, fn, ...)
  local args = { ... }
  return expect.error(function() fn(unpack(args)) end, op, ("model.lua:%d"):format(line), cause)
end

local function long(data) return wick.tensor(data, { dtype = "int64" }) end

describe("an error while building", function()
  it("names the op and its line #graph_errors", function()
    local product = model("function(x)", "local y = x:exp()", "y = y:matmul(x)", "return y end")
    blames("matmul", 3, "cannot multiply [2, 3] by [2, 3]", wick.compile(product), wick.ones(2, 3))
    blames("matmul", 3, "cannot multiply", trace, product, { spec("x", { "n", 2, 3 }) })
    local operator = model("function(x)", "local y = x + wick.ones(5)", "return y end")
    blames("add", 2, "cannot broadcast", wick.compile(operator), wick.ones(2))
  end)

  it("names the line that called a layer, or that is inside a branch #graph_errors", function()
    local layer = model("function(x, fc)", "local y = fc(x)", "return y end")
    blames("linear", 2, "[2]", wick.compile(layer), wick.ones(2), wick.nn.Linear(3, 1))
    local branch = model(
      "function(x) return wick.cond(x:sum():gt(0), function() return x end, function()",
      "local y = x:reshape(7)",
      "return y end) end"
    )
    blames("reshape", 2, "[2]", wick.compile(branch), wick.ones(2))
  end)
end)

describe("an error while running", function()
  local folder = shell.scratch_folder()
  local lookup = model(
    "function(x, ids)",
    "local rows = x:reshape(-1, 2)",
    "rows = wick.nn.embedding(ids, rows)",
    "local shares = wick.floor_divide(12, ids - 2)",
    "return rows, shares end"
  )
  local specs = { spec("x", { "n" }), spec("ids", { "k" }, "int64") }

  local function check_lookup(run)
    blames("reshape", 2, "[5]", run, wick.ones(5), long { 1 })
    blames("embedding", 3, "id 4 is out of range", run, wick.ones(6), long { 4 })
    blames("floor_divide", 4, "division by zero", run, wick.ones(6), long { 2 })
    expect.equal({ run(wick.ones(6), long { 3 }) }, { { { 1, 1 } }, { 12 } })
  end

  it("names the op and the line that made it, for sizes and for values #graph_errors", function()
    for _, options in ipairs { {}, { passes = false, plan_memory = false } } do
      check_lookup(trace(lookup, specs, options))
      check_lookup(wick.compile(lookup, options))
    end
  end)

  it("does so in the backward pass of a compiled call", function()
    local x = wick.ones(100000):requires_grad_()
    local loss = wick.compile(model("function(x)", "local y = x:exp()", "return y:sum() end"))(x)
    collectgarbage()
    wick.set_memory_limit(wick.memory_stats().live_bytes + 1000)
    local ok, problem = pcall(blames, "in the gradient of exp", 2, "memory", loss.backward, loss)
    wick.set_memory_limit(nil)
    assert(ok, problem)
  end)

  it("does so in a loaded program, and in one inside another #graph_errors", function()
    local program = trace(lookup, specs)
    program:save(folder.path .. "/net")
    check_lookup(wick.load(folder.path .. "/net"))
    check_lookup(trace(function(...) return program(...) end, specs))
  end)

  it("does so in a loop, and after a size that depends on values #graph_errors", function()
    local walk = model(
      "function(x) return wick.while_loop(function(i) return i:lt(9) end, function(i, sum)",
      "local item = x:index_select(1, i:view(1))",
      "return i + 1, sum + item:sum() end, { wick.tensor(1):long(), x:sum() }) end"
    )
    blames("index_select", 2, "out of range", wick.compile(walk), wick.ones(3))
    local picked =
      model("function(x)", "local kept = x[x:gt(0)]", "kept = kept + x", "return kept end")
    blames("add", 3, "cannot broadcast [2] with [3]", wick.compile(picked), wick.tensor { 1, 0, 1 })
  end)
end)
