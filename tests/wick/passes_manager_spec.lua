local expect = require "tests.support.expect"
local fusion = require "tests.support.fusion"
local wick = require "wick"

local static, assert_close = wick.static, wick.testing.assert_close

local X = wick.spec("x", { "n" })
local INPUT = wick.tensor { -1, 2 }

local function titles(fn, passes)
  local found = {}
  local fast = wick.compile(fn, { passes = passes, dump_passes = true })
  for _, line in ipairs(fusion.printed(function() fast(INPUT) end)) do
    found[#found + 1] = line:match "^%-%- (.*)"
  end
  return table.concat(found, " ")
end

--- A pass that applies a function to the result of each relu.
local function after_relu(fn)
  return function(program)
    for position = #program.nodes, 1, -1 do
      local node = program.nodes[position]
      if node.op == "relu" then
        local h = node.outputs[1]:tensor()
        program:insert(position + 1, function() return { [h] = fn(h) } end)
      end
    end
  end
end

static.register_pass("test.double", after_relu(function(h) return h * 2 end))
static.register_pass("test.shift", after_relu(function(h) return h + 1 end))

local DOUBLED = { passes = { "test.double", "elementwise_groups" } }

describe("built-in passes #pass_manager", function()
  local function twice(x) return x:exp():sin() + x:exp():sin() end

  it("are listed in the order in which they run by default", function()
    local names, registered = static.passes()
    assert(titles(twice, names) == "planned common_code elementwise_groups")
    assert(titles(twice, true) == titles(twice, names))
    assert(table.concat(registered, " "):find "test.double test.shift")
    names[1] = "changed"
    assert(static.passes()[1] == "in_place")
  end)

  it("run in the order of a list, as often as it names them", function()
    local function fn(x) return x:exp():sin():sum() + x:exp():sin():sum() end
    assert(titles(fn, { "common_code", "elementwise_groups" }):find "common_code elementwise")
    assert(titles(fn, { "elementwise_groups", "common_code" }):find "groups common_code")
    local many = {}
    for i = 1, 100 do
      many[i] = i < 100 and "dead_code" or "common_code"
    end
    assert(titles(twice, many) == "planned common_code")
    assert_close(wick.compile(twice, { passes = many })(INPUT), twice(INPUT))
  end)

  it("are checked", function()
    local function refuses(passes, ...)
      expect.error(function() wick.compile(twice, { passes = passes }) end, "compile", ...)
    end
    local many = {}
    for i = 1, 129 do
      many[i] = "dead_code"
    end
    refuses(many, "at most 128")
    refuses({ "fusion" }, "one of in_place", "test.double")
    refuses({ dead_code = true }, "a list of names")
    refuses({ "dead_code", "test.shift" }, '"test.shift"', 'must come before "dead_code"')
    expect.error(function() static.register_pass("dead_code", print) end, "is a built-in pass")
    expect.error(function() static.register_pass("a b", print) end, "register_pass", "name")
    expect.error(function() static.register_pass("a") end, "fn", "a function")
  end)
end)

describe("passes in Lua #pass_manager", function()
  it("run only where they are named, in order and with repeats", function()
    local function run(...) return wick.compile(wick.relu, { passes = { ... } })(INPUT):totable() end
    expect.equal(wick.compile(wick.relu)(INPUT):totable(), { 0, 2 })
    expect.equal(run("test.double", "test.shift"), { 0 + 2, 4 + 2 })
    expect.equal(run("test.shift", "test.double"), { 0 + 1, 4 + 1 })
    expect.equal(run("test.double", "test.double"), { 0, 8 })
  end)

  it("are followed by the built-in ones, and have gradients", function()
    local fast, x = wick.compile(wick.relu, DOUBLED), INPUT:clone():requires_grad_()
    fast(INPUT)
    assert(fast:stats().nodes == 1 and fast:stats().kernels == 1)
    fast(x):sum():backward()
    expect.equal(x.grad:totable(), { 0, 2 })
  end)

  it("dump the program after each", function()
    local passes = { "test.double", "test.shift", "elementwise_groups" }
    assert(titles(wick.relu, passes) == "traced test.double test.shift planned elementwise_groups")
    local program = static.trace(wick.relu, { X }, { passes = { passes[1] }, dump_passes = true })
    local text = table.concat(fusion.printed(function() program(INPUT) end), "\n")
    assert(text:find "%-%- test.double\nprogram.-= mul%(relu_1, other = 2%).-%-%- planned", text)
  end)

  it("leave the program itself alone, so they apply once to its copies and files", function()
    local program = static.trace(wick.relu, { X }, DOUBLED)
    local bytes = wick.io.dumps(program)
    for _, same in ipairs {
      program,
      program:clone(),
      program:prune(),
      wick.nn.ProgramModule(program),
      wick.io.loads(bytes, DOUBLED),
      function(x) return program:start(x):wait() end,
      function(x) return static.Executor():run(program, { feed = { x = x } })[1] end,
    } do
      expect.equal(same(INPUT):totable(), { 0, 4 })
    end
    assert(#program.nodes == 1 and wick.io.dumps(program) == bytes)
    expect.equal(wick.io.loads(bytes)(INPUT):totable(), { 0, 2 })
    expect.equal(wick.compile(program)(INPUT):totable(), { 0, 2 })
  end)

  it("run once for a program, and again when it has changed", function()
    local runs = 0
    static.register_pass("test.count", function(program)
      runs = runs + 1
      assert(#program(INPUT) == 2)
    end)
    local program = static.Program { passes = { "test.count" } }
    local x = program:input(X)
    program:output("y", x + 1)
    program(INPUT)
    program(wick.ones(5))
    assert(runs == 1)
    program:output("z", x * 3)
    expect.equal(select(2, program(INPUT)):totable(), { -3, 6 })
    assert(runs == 2)
  end)

  it("may return another program, but not change the ports", function()
    static.register_pass(
      "test.square",
      function(program) return program:compose { x = program } end
    )
    local program = static.trace(
      function(x) return x + 1 end,
      { X },
      { passes = { "test.square" } }
    )
    expect.equal(program(INPUT):totable(), { 1, 4 })
    static.register_pass("test.widen", after_relu(function(h) return h:double() end))
    static.register_pass("test.fail", function() error "not today" end)
    for name, message in pairs { ["test.widen"] = "float64 of 1", ["test.fail"] = "not today" } do
      expect.error(function() wick.compile(wick.relu, { passes = { name } })(INPUT) end, message)
    end
    assert(wick.is_grad_enabled())
  end)
end)
