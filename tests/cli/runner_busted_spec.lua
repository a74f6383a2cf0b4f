local shell = require "tests.support.shell"
local holds = shell.holds

local FILES = {
  ["a_spec.lua"] = [[
    require "busted.runner"()
    local testing, wick = require "wick.testing", require "wick"
    local log = {}
    local function say(word) return function() log[#log + 1] = word end end
    context("words #tag", function()
      lazy_setup(say "S") lazy_teardown(say "T") after_each(say "A")
      spec("finally", function() finally(say "F") say "1"() end)
      test("skips", function() testing.each_mode(function() pending "later" end) end)
    end)
    insulate("insulated", function()
      _G.inner, package.loaded.fake = 1, 2
      it("has its own", function() assert(inner == 1 and require "fake" == 2) _G.later = 3 end)
    end)
    describe("afterwards", function()
      it("has none of it", function() assert(not (_G.inner or _G.later or package.loaded.fake)) end)
      it("ran in order", function() assert.are.same({"S", "1", "F", "A", "A", "T"}, log) end)
    end)]],
  ["b_spec.lua"] = [[
    local wick, testing = require "wick", require "wick.testing"
    it("checks", function()
      testing.check(wick.nn.Linear(2, 2):to "float64", {inputs = {{wick.ones(1, 2):double()}}, grad = 1})
      assert.equal("static", testing.mode())
      assert.has_error(function() testing.assert_close(1, 2) end)
    end)
    it("spies", function()
      local object = {f = print}
      stub(object, "f")
      local wrapped = spy.new(object.f)
      wrapped(1)
      assert.spy(wrapped).was.called_with(match.is_number())
    end)
    it("fails", function() assert.are.equal(1, 2) end)]],
}

describe("files in busted's words", function()
  local folder = shell.scratch_folder()

  local function write_files()
    if shell.run([[lua5.4 -e 'require "busted.core"']]).status ~= 0 then
      pending "busted is not installed"
    end
    for name, text in pairs(FILES) do
      folder:write(name, text)
    end
  end

  it("run under wick test, with luassert", function()
    write_files()
    local out = folder:test("--mode static", "6 passed, 1 failed, 1 skipped", 1).out
    holds(out, "fails\n  b_spec.lua:14: Expected objects to be equal")
  end)

  it("run under busted #test_runner", function()
    if shell.sanitizer() then pending "busted's own C modules are not sanitized" end
    write_files()
    local line = "WICK_TEST_MODE=static LUA_CPATH=%s lua5.4 $(command -v busted) -o plainTerminal ."
    local run = folder:run(line:format(shell.quote(shell.build .. "/?.so;;")))
    holds(run.out .. run.err, "6 successes / 1 failure / 0 errors / 1 pending")
  end)

  it("need luassert only for its own assertions", function()
    folder:write(
      "a_spec.lua",
      [[
      it("plain", function() assert(select("#", assert(1, nil, 3)) == 3 and not package.loaded.luassert) end)
      it("same", function() assert.are.same(1, 1) end)
      it("cleans up", function() finally(function() print "cleaned" end) error "failed" end)]]
    )
    local out = folder:run("LUA_PATH=none wick test").out
    holds(out, "a_spec.lua:2: assert: this use needs luassert", "cleaned\n", "1 passed, 2 failed")
  end)
end)
