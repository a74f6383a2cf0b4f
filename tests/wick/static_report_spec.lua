local expect = require "tests.support.expect"
local forms = require "tests.support.forms"
local shell = require "tests.support.shell"
local wick = require "wick"

local equal, raises = expect.equal, expect.error
local leaf = forms.leaf
local spec, static = wick.spec, wick.static

local VECTOR = spec("x", { "n" })

local function with_print(replacement, fn)
  local original = print
  rawset(_G, "print", replacement)
  local ok, problem = pcall(fn)
  rawset(_G, "print", original)
  if not ok then error(problem, 0) end
end

local function expect_printed(expected, fn)
  local lines = {}
  with_print(function(line) lines[#lines + 1] = line end, fn)
  local printed = table.concat(lines, "\n")
  assert(printed == table.concat(expected, "\n"), printed)
end

describe("static.assert", function()
  it("stops a run with the chosen tensors in the message #assert_op", function()
    local function body(x)
      static.assert(x:gt(0), "x must be positive (100%)", x * 2, x:size(1), x:gt(0))
      return x:square()
    end
    forms.each(body, { VECTOR }, function(fn)
      local x = leaf { 1, 2 }
      equal(wick.grad(fn(x):sum(), x), { 2, 4 })
      local shown =
        "x must be positive (100%): float32 [2] {3, -0.5}; int64 [] {2}; bool [2] {true, false}"
      raises(
        function() fn(wick.tensor { 1.5, -0.25 }) end,
        "assert",
        "static_report_spec.lua:",
        shown
      )
      raises(function() fn(wick.zeros(99)) end, "float32 [99] {0, 0, ", "0, ...}")
    end)
  end)

  it("fires only in the branch that runs, and before what follows it", function()
    local function body(x)
      wick.cond(x:sum():gt(0), function() static.assert(false) end, function() end)
      x:add_(1)
    end
    forms.each(body, { VECTOR }, function(fn)
      local x = wick.zeros(1)
      fn(x)
      raises(function() fn(x) end, "the condition does not hold")
      equal(x, { 1 })
    end)
  end)

  it("refuses bad arguments", function()
    raises(function() static.assert(1) end, "assert: condition must be")
    raises(function() static.assert(true, wick.ones(1)) end, "assert: message must be")
    raises(function() static.assert(true, "m", "x") end, "a tensor or a number")
  end)
end)

describe("static.print", function()
  it("shows values and gradients within its limits, and passes them through #print_op", function()
    for number, make in ipairs(forms.makers { VECTOR }) do
      local name = "h" .. number
      local fn = make(function(x)
        static.print(x + 1) -- not used, and kept all the same
        local h =
          static.print(x * 2, { message = name, phase = "both", first_n = 2, summarize = 2 })
        return static.print(h:square(), { phase = "backward" }):sum()
      end)
      for run = 1, 3 do
        local lines = {
          "float32 [3] {2, 3, 4.5}",
          name .. ": float32 [3] {2, 4, ...}",
          "gradient float32 [3] {1, 1, 1}",
          name .. ": gradient float32 [3] {4, 8, ...}",
        }
        expect_printed(run <= 2 and lines or { lines[1], lines[3] }, function()
          local x = leaf { 1, 2, 3.5 }
          local y = fn(x)
          equal({ y, wick.grad(y, x) }, { 69, { 8, 16, 28 } })
        end)
      end
    end
  end)

  it("keeps its place among writes, turns and a backward pass inside", function()
    local function body(x)
      local own = x:detach():clone()
      static.print(own, "before"):neg_()
      static.print(own, "after")
      local function step(total, item)
        return total + static.print(item, { phase = "both" }):square()
      end
      wick.scan(step, jit and wick.tensor(0) or 0.0, x):backward()
    end
    for _, fn in ipairs { body, wick.compile(body) } do
      expect_printed({
        "before: float32 [2] {1, 3}",
        "after: float32 [2] {-1, -3}",
        "float32 [] {1}",
        "float32 [] {3}",
        "gradient float32 [] {6}",
        "gradient float32 [] {2}",
      }, function() fn(leaf { 1, 3 }) end)
    end
  end)

  it("shows any elements, in row order", function()
    expect_printed(
      { "float32 [2, 2] {nan, -inf, inf, 1.5e-07}", "int64 [0] {}", "float16 [1] {...}" },
      function()
        static.print(
          wick.tensor({ { 0 / 0, math.huge }, { -math.huge, 1.5e-7 } }):t(),
          { summarize = -1 }
        )
        static.print(forms.long {})
        static.print(wick.ones(1):half(), { summarize = 0 })
      end
    )
  end)

  it("passes on an error from print, and is silent without one", function()
    local fn = wick.compile(static.print)
    with_print(function() error "no paper" end, function()
      raises(function() fn(wick.ones(1)) end, "no paper")
    end)
    local input = wick.ones(1)
    with_print(function() pcall(input.free, input) end, function() equal(fn(input), { 1 }) end)
    with_print(nil, function() equal(fn(wick.ones(1)), { 1 }) end)
    raises(function() static.print(wick.ones(1), { first_n = 0.5 }) end, "print: first_n must be")
    raises(function() static.print(wick.ones(1), { phase = "up" }) end, "print: phase must be")
  end)

  it("survives the failure of each allocation", function()
    local function body(x)
      static.assert(x:lt(2), "too large", x)
      return static.print(x, { phase = "both" })
    end
    with_print(function() end, function()
      expect.survives_failures(function()
        local fn = wick.compile(body)
        fn(leaf(1)):backward()
        local _, problem = pcall(fn, leaf(2))
        assert(problem:find "too large", problem)
      end)
    end)
  end)
end)

it("loads loops, arrays and reports from a frozen file", function()
  local program = wick.load(shell.root .. "/tests/fixtures/loops_v1.wick")
  expect_printed({ "sums: float32 [3] {6, 5, 3}" }, function()
    local array, halves = program(wick.tensor { 1, 2, 3 })
    equal({ array:fetch(), halves }, { { 3, 5, 6 }, { 3, 1.5 } })
    equal(program(wick.zeros(0)):fetch(), {})
  end)
  local unprinted = wick.load(shell.root .. "/tests/fixtures/loops_v1.wick")
  expect_printed({}, function() equal(unprinted:start({ 1, 2 }):wait():stack(), { 2, 3 }) end)
  raises(function() program(wick.tensor { -1 }) end, "x must be positive: float32 [1] {-1}")
end)
