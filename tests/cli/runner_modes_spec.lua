local expect = require "tests.support.expect"
local name_list = require "wick.cli.test.name_list"
local shell = require "tests.support.shell"
local holds = shell.holds

describe("modes", function()
  local folder = shell.scratch_folder()

  it("decide which ways check and each_mode run, and are in the command that repeats", function()
    folder:write(
      "a_spec.lua",
      [[
      local testing, core = require "wick.testing", require "wick.core"
      local function wrong_if(traced) return function(x) return core.is_tracing() == traced and -x or x + 0 end end
      for name, fn in pairs { eager = wrong_if(false), static = wrong_if(true) } do
        it("check " .. name, function() testing.check(fn, {inputs = {{wick.ones(1)}}, expected = {{{1}}}}) end)
        it("each " .. name, function()
          testing.each_mode(function(prepare) assert(prepare(fn)(wick.ones(1)):item() == 1, "wrong") end)
        end)
      end]]
    )
    folder:test("", "0 passed, 4 failed, 0 skipped", 1)
    for _, mode in ipairs { "eager", "static" } do
      local out = folder:test("--mode " .. mode, "2 passed, 2 failed, 0 skipped", 1).out
      holds(
        out,
        "FAIL a_spec.lua: check " .. mode,
        "wrong (in " .. mode .. " mode)",
        "--mode " .. mode
      )
    end
    holds(
      folder:run("WICK_TEST_MODE=fast wick test").err,
      "WICK_TEST_MODE must be eager, static or both"
    )
  end)

  local function modes_under(list, arguments)
    folder:write("list", list)
    local run = shell.expect(
      folder:run("wick test --jobs 1 --static-list list " .. (arguments or "")),
      { status = 0 }
    )
    local letters = ""
    for letter in run.out:gmatch "mode=(.)" do
      letters = letters .. letter
    end
    return letters, run.err
  end

  describe("from a static list", function()
    before_each(function()
      local say = 'local function say() print("mode=" .. wick.testing.mode()) end\n'
      folder:write("t/ops/test_add.lua", say .. 'it("adds", say)')
      folder:write(
        "t/test_net.lua",
        say
          .. 'describe("a net #slow", function() it("trains", say) describe("deep", function() it("runs", say) end) end)'
      )
    end)

    it("go by the names of files, blocks and tests", function()
      for list, letters in pairs {
        test_add = "see",
        ["test_add.lua"] = "see",
        ["ops/test_add"] = "see",
        [".\\t\\ops\\test_add.lua"] = "see",
        ["test_net\ntest_net"] = "ess",
        ["a net"] = "ess",
        ["a net #slow trains"] = "ese",
        ["deep, adds"] = "ses",
        ["'a net deep runs'"] = "ees",
      } do
        expect.equal({ list, modes_under(list) }, { list, letters, "" })
      end
      assert(modes_under("trains", "--mode both") == "bsb")
    end)

    it("report the names that match nothing", function()
      local letters, err = modes_under "test_ad, trains, net, test_ad"
      expect.equal(
        { letters, err },
        { "ese", 'wick: list: 2 of 3 names match nothing:\n  "test_ad" "net"\n' }
      )
      expect.equal({ modes_under("test_add, trains", "--filter runs") }, { "e", "" })
      expect.equal({ modes_under("test_add", "--shard 2/2") }, { "ee", "" })
    end)
  end)
end)

describe("a list of names", function()
  local function names(text) return table.concat(name_list.parse(text), "|") end

  local FORMS = {
    "test_a\ntest_b\n",
    "\239\187\191test_a\r\n\r\n  test_b  \r\n",
    "test_a\rtest_b",
    "test_a test_b",
    "test_a, test_b,",
    "test_a;\ttest_b",
    "# it's old: test_c\ntest_a # why, and\ntest_b #flaky on arm\n-- test_d\n// test_e",
    "TESTS = [\n  'test_a',  # 'test_c',\n  \"test_b\",\n]\n# OLD = ['test_d']\n",
    '"""The "list".\n"""\nnames: list[str] = ["test_a"]\nnames += ("test_b",)',
    "names = set([\n'test_a', 'test_b'])",
    '--[[ test_c\n]] local names = { "test_a", /* x */ "test_b" }',
    'return {"test_a", "test_b"}',
    '{"static": ["test_a", "test\\u005fb"]}',
    "---\nstatic:\n  - test_a\n  - 'test_b'\n",
    "1. `test_a`\n* “test_b”",
    "TESTS=(test_a test_b)",
    "TESTS = test_a, test_b",
    "# Our tests. # # See \"notes\" (x = 1), or http://x # for more. LIST = [ 'test_a', 'test_b', ]",
    "\255\254" .. ("test_a\r\ntest_b"):gsub(".", "%0\0"),
    "\254\255" .. ("test_a\ntest_b"):gsub(".", "\0%0"),
  }

  it("is read as people write one", function()
    for _, form in ipairs(FORMS) do
      expect.equal({ form, names(form) }, { form, "test_a|test_b" })
    end
    for _, name in ipairs { "it's f(x, y) #fast twice", "x = 1 works", "sum: of [2, 3]", "é" } do
      assert(names(name) == name)
    end
    assert(names [['a, b # c', "it's \"d\""]] == [[a, b # c|it's "d"]])
    assert(names "\255\254\61\216\0\222" == "😀")
  end)

  it("is refused when it is empty, cut short, too large or no text", function()
    for text, problem in pairs {
      ["LIST = []"] = "it has no names",
      ["# LIST = ['a']"] = "it has no names",
      ["-- local list = {'a'}"] = "it has no names",
      ["a\n'b\n"] = "line 2: a quote is not closed",
      ["\nLIST = ['a', # old 'b', 'c']"] = "line 2: a bracket is not closed",
      [("["):rep(101)] = "nested too deeply",
      ["a]"] = "line 1: a bracket closes",
      ["a\n/* b"] = "line 2: a comment is not closed",
      ["a\0b\0"] = "it is not text",
      ["\255\254a"] = "cut short",
      [("a"):rep(1001)] = "a name has more than 1000 bytes",
      [("a\n"):rep(2 ^ 19 + 1)] = "more than 1048576 bytes",
    } do
      expect.error(function() name_list.parse(text) end, problem)
    end
  end)

  it("gives names or a clear refusal, however it is damaged", function()
    for _ = 1, 2000 do
      local text = FORMS[math.random(#FORMS)]
      for _ = 1, math.random(4) do
        local other, at = FORMS[math.random(#FORMS)], math.random(#text + 1)
        local from = math.random(#other)
        local piece = math.random(3) == 1 and string.char(math.random(0, 255))
          or other:sub(from, from + math.random(0, 8))
        text = text:sub(1, at - 1) .. piece .. text:sub(at + math.random(0, 3))
      end
      local ok, result = pcall(name_list.parse, text)
      assert(
        ok and result[1]:find "%S" or result:find "^line %d+: a" or result:find "^its? ",
        ("%q: %s"):format(text, result)
      )
    end
  end)
end)
