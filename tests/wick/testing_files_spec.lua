local expect = require "tests.support.expect"
local shell = require "tests.support.shell"
local testing = require "wick.testing"
local wick = require "wick"

local raises, holds = expect.error, shell.holds

describe("expected values in files", function()
  local x, y = wick.tensor { { 0.5, -1, 2 }, { 3, 0.25, -2 } }, wick.tensor { 1.5, -0.5 }
  local function fixture(name) return shell.root .. "/tests/fixtures/expected/" .. name end
  local function check(fn, input, name, options)
    options = options or {}
    options.inputs, options.expected, options.record = { { input } }, fixture(name), false
    testing.check(fn, options)
  end
  local function sin_cos(a) return a:sin(), a:cos() end

  it("come from NumPy, for one argument list or several #test_assertions", function()
    check(wick.tanh, x, "tanh_x.npy")
    local each = { fixture "tanh_x.npy", fixture "tanh_y.npy" }
    for _, expected in ipairs { each, fixture "tanh_both.npz" } do
      local options = { inputs = { { x }, { y } }, expected = expected, record = false }
      testing.check(wick.tanh, options)
      raises(function() testing.check(wick.sin, options) end, "inputs 1: result 1: 6 of 6 elements")
    end
  end)

  it("are paired with results by number, order, key, type or the names given", function()
    check(function(a)
      local powers = {}
      for n = 1, 12 do
        powers[n] = a ^ n
      end
      return powers
    end, y, "powers.npz")
    check(sin_cos, x, "sin_cos.npz")
    check(function(a) return { sin = a:sin(), cos = a:cos() } end, x, "sin_cos.safetensors")
    check(function(a) return a:sum(), a:gt(0) end, x, "total.safetensors")
    check(sin_cos, x, "sin_cos.safetensors", { names = { "sin", "cos" } })
    raises(function() check(sin_cos, x, "sin_cos.npz", { names = { "cos", "sin" } }) end, "differ")
  end)

  it("say what to do when they do not fit", function()
    raises(
      function() check(sin_cos, x, "sin_cos.safetensors") end,
      "(cos, sin, x)",
      "names = {...}"
    )
    raises(function() check(wick.sin, x, "sin_cos.npz") end, "cannot tell", "there are 1")
    raises(
      function() check(wick.sin, x, "sin_cos.npz", { names = { "tan" } }) end,
      'no array "tan"'
    )
    raises(function() check(sin_cos, x, "sin_cos.npz", { names = { "sin" } }) end, "a list of 2")
    raises(
      function() check(wick.tanh, y, "tanh_double.npy") end,
      "the file has float64; check_dtype"
    )
    check(wick.tanh, y, "tanh_double.npy", { check_dtype = false })
    raises(
      function() check(wick.tanh, y, "write.py") end,
      "testing_files_spec.lua:",
      "check: ",
      "write.py"
    )
    raises(function()
      check(function() return "a" end, y, "tanh_y.npy")
    end, "result 1 is a string")
    raises(function()
      check(function() end, y, "tanh_y.npy")
    end, "has no result")
    raises(
      function() testing.check(wick.neg, { inputs = { { y } }, record = true }) end,
      "need the path"
    )
  end)
end)

describe("recording", function()
  local folder = shell.scratch_folder()
  local PASSED, FAILED = "1 passed, 0 failed, 0 skipped", "0 passed, 1 failed, 0 skipped"

  local function write_test(results, options)
    local text = [[it("x", function()
      wick.testing.check(function(x) return %s end, {inputs = {{wick.tensor{1, 2}}, {wick.tensor{3}}}, %s})
    end)]]
    folder:write("a_spec.lua", text:format(results, options))
  end

  for _, name in ipairs { "e.npz", "e.safetensors" } do
    it("writes " .. name .. " only when asked, and when it differs", function()
      write_test("x * 2, {n = #x, big = x:gt(1)}", ("expected = %q"):format(name))
      holds(
        folder:test("", FAILED, 1).out,
        name .. ": no such file; to record it, run wick test --record"
      )
      shell.expect(folder:run "ls", { out = "a_spec.lua\n" })
      holds(folder:test("--record", PASSED).out, "a_spec.lua:2: warning: check: recorded " .. name)
      expect.equal(wick.load(folder.path .. "/" .. name), {
        ["inputs1.result1"] = { 2, 4 },
        ["inputs1.result2.n"] = 2,
        ["inputs1.result2.big"] = { false, true },
        ["inputs2.result1"] = { 6 },
        ["inputs2.result2.n"] = 1,
        ["inputs2.result2.big"] = { true },
      })
      folder:test("", PASSED)
      assert(not folder:test("--record", PASSED).out:find "recorded")
      write_test("x * 2", ("expected = %q"):format(name))
      folder:test("", FAILED, 1)
      holds(folder:test("--record", PASSED).out, "recorded")
    end)
  end

  it("is an option too, and keeps the arrays that names leave out", function()
    write_test("-x", 'expected = {"a.npy", "b.npy"}, record = true')
    folder:test("", PASSED)
    expect.equal(wick.load(folder.path .. "/b.npy"), { -3 })
    wick.io.write_npz(folder.path .. "/c.npz", { x = wick.ones(1) })
    write_test("-x", 'expected = "c.npz", names = {"a", "b"}, record = true')
    folder:test("", PASSED)
    expect.equal(wick.load(folder.path .. "/c.npz"), { x = { 1 }, a = { -1, -2 }, b = { -3 } })
  end)

  it("writes nothing for a check that fails, or that a file cannot hold", function()
    write_test('require("wick.core").is_tracing() and -x or x + 0', 'expected = "e.npz"')
    holds(folder:test("--record", FAILED, 1).out, "compiled, inputs 1")
    write_test("-x", 'expected = "e.npy"')
    holds(folder:test("--record", FAILED, 1).out, "holds one array, not 2")
    write_test("-x", 'expected = "e.txt"')
    holds(folder:test("--record", FAILED, 1).out, "must be named")
    shell.expect(folder:run "ls", { out = "a_spec.lua\n" })
  end)
end)
