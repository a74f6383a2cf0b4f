local shell = require "tests.support.shell"
local expect, holds = shell.expect, shell.holds

describe("wick test", function()
  local folder = shell.scratch_folder()
  local function run(...) return folder:test(...) end

  it("counts passes, failures and skips", function()
    folder:write(
      "a_spec.lua",
      [[
      it("passes", function() io.write "no newline" end)
      it("fails", function() assert(1 == 2, "one is not two") end)
      pending("is put off", function() error "ran" end)
      it("has no body")
      it("stops itself", function() pending "later" error "ran" end)]]
    )
    local out = run("", "1 passed, 1 failed, 3 skipped", 1).out
    holds(out, "no newline\n")
    holds(out, "FAIL a_spec.lua: fails\n  a_spec.lua:2: one is not two\n")
  end)

  it("finds files by name in folders, and takes any file that is named", function()
    local names = "a_spec.lua t/b_test.lua t/u/test_c.lua t/helper.lua .hidden/d_spec.lua"
    for name in names:gmatch "%S+" do
      folder:write(name, 'it("x", function() end)')
    end
    folder:run "ln -s .. t/loop"
    run("", "3 passed, 0 failed, 0 skipped")
    run("t/ t/helper.lua ./t/b_test.lua", "3 passed, 0 failed, 0 skipped")
  end)

  it("runs hooks in order, also after a failure", function()
    folder:write(
      "a_spec.lua",
      [[
      local function say(word) return function() io.write(word, " ") end end
      setup(say "S") teardown(say "T") before_each(say "B") after_each(say "A")
      describe("inner", function()
        it("one", say "1")
        it("two", function() error "no" end)
        setup(say "s") teardown(say "t") before_each(say "b") after_each(say "a")
      end)
      describe("unused", function() setup(say "never") teardown(say "never") pending "p" end)
      it("three", say "3")]]
    )
    local out = run("", "2 passed, 1 failed, 1 skipped", 1).out
    assert(out:match "^[^\n]*" == "S s B b 1 a A B b a A t B 3 A T ", out)
  end)

  it("fails the tests whose hook fails", function()
    for hook, summary in pairs {
      setup = "0 passed, 2 failed, 0 skipped",
      before_each = "0 passed, 2 failed, 0 skipped",
      after_each = "0 passed, 2 failed, 0 skipped",
      teardown = "1 passed, 1 failed, 0 skipped",
    } do
      folder:write(
        "a_spec.lua",
        hook .. '(function() error "hook" end) it("a", print) it("b", print)'
      )
      holds(run("", summary, 1).out, "a_spec.lua:1: hook")
    end
  end)

  it("selects by name and by inherited tag", function()
    folder:write(
      "a_spec.lua",
      [[
      describe("outer #slow", function() it("f(x) #gpu", print) it("g", print) end)
      it("h #slower", print)]]
    )
    run("--tags slow", "2 passed, 0 failed, 0 skipped")
    run("--tags=gpu,slower", "2 passed, 0 failed, 0 skipped")
    run("--filter 'f(x'", "1 passed, 0 failed, 0 skipped")
    run("--filter '^outer.* g$' --filter ^h", "2 passed, 0 failed, 0 skipped")
    run("--filter f --tags slow", "1 passed, 0 failed, 0 skipped")
  end)

  it("fails a file that does not load, and a run without tests #test_runner", function()
    expect(run("", "0 passed, 0 failed, 0 skipped", 1), { err = "wick: no tests found in .\n" })
    folder:write("a_spec.lua", "x = = 1")
    folder:write("b_spec.lua", 'describe("d", function() it(print) end)')
    folder:write("c_spec.lua", "os.exit(0)")
    local out = run("", "0 passed, 3 failed, 0 skipped", 1).out
    holds(out, "a_spec.lua:1: unexpected symbol")
    holds(out, "b_spec.lua:1: it: expected a string, got function")
  end)

  it("goes on after a test crashes or exits", function()
    folder:write(
      "a_spec.lua",
      [[
      it("dies", function() os.execute "kill -KILL $PPID" end)
      it("exits", function() os.exit(0) end)
      it("passes", print)]]
    )
    folder:write("b_spec.lua", 'it("passes", print)')
    local out = run("--jobs 2", "2 passed, 2 failed, 0 skipped", 1).out
    holds(out, "dies\n  crashed: Killed")
    holds(out, "exits\n  the process exited with status 0")
  end)

  it("fails a file whose process ends badly after its tests", function()
    folder:write(
      "a_spec.lua",
      [[
      last = setmetatable({}, { __gc = function() os.exit(3) end })
      it("passes", print)]]
    )
    holds(run("", "1 passed, 1 failed, 0 skipped", 1).out, "exited with status 3")
  end)

  it("stops a test that takes too long", function()
    folder:write("a_spec.lua", 'it("hangs", function() os.execute "sleep 1000" end)')
    holds(run("--timeout 0.5", "0 passed, 1 failed, 0 skipped", 1).out, "timed out after 0.5 s")
  end)

  it("runs files side by side, and apart", function()
    folder:run "mkfifo pipe"
    folder:write(
      "a_spec.lua",
      'mark = 1 it("w", function() io.open("pipe", "w"):write "hi":close() end)'
    )
    folder:write(
      "b_spec.lua",
      'it("r", function() assert(io.lines "pipe"() == "hi" and not mark) end)'
    )
    run("--jobs 2 --timeout 20", "2 passed, 0 failed, 0 skipped")
  end)

  it("seeds each test, and prints a command that repeats a failure", function()
    folder:write(
      "a b_spec.lua",
      [[
      it("draws", function() math.random() end)
      it("it's $HOME (1)", function() error(math.random(1e9), 0) end)]]
    )
    local out = run("--seed 42", "1 passed, 1 failed, 0 skipped", 1).out
    math.randomseed(42)
    local message = "\n  " .. math.random(1e9) .. "\n"
    holds(out, message)
    local again = folder:run(out:match "repeat with: ([^\n]*)").out
    holds(again, message)
    holds(again, "\n0 passed, 1 failed, 0 skipped\n")
  end)

  it("repeats a failure whose name has controls, and prints none of them", function()
    folder:write(
      "a_spec.lua",
      [[it("a\27[2J%s\n\255'\0b", function() error "\27[0m" end) it("a", print)]]
    )
    local out = run("", "1 passed, 1 failed, 0 skipped", 1).out
    assert(not out:find "[\27\255]", out)
    holds(folder:run(out:match "repeat with: ([^\n]*)").out, "\n0 passed, 1 failed, 0 skipped\n")
  end)

  it("gives the seed to wick.manual_seed before each test", function()
    folder:write(
      "a_spec.lua",
      [[
      local seed
      wick.manual_seed = function(n) seed = n end
      for _ = 1, 2 do it("x", function() assert(seed == 7) seed = nil end) end]]
    )
    run("--seed 7", "2 passed, 0 failed, 0 skipped")
  end)

  it("lets a file require helpers beside it and under the current folder", function()
    folder:write("t/near.lua", "return 1")
    folder:write("lib/far/init.lua", "return 2")
    folder:write(
      "t/a_spec.lua",
      'it("x", function() assert(require "near" + require "lib.far" == 3) end)'
    )
    expect(folder:run "LUA_PATH=none wick test t", { status = 0 })
  end)

  describe("--json", function()
    before_each(
      function()
        folder:write(
          "a_spec.lua",
          [[
        describe("d #one", function() it('"\\\n\0é\255\237\160\128 #two #one', print) end)
        pending "p"]]
        )
      end
    )

    it("writes valid JSON whatever a name holds", function()
      run("--json out.json", "1 passed, 0 failed, 1 skipped")
      folder:write(
        "read.py",
        [[
import json
rows = json.load(open("out.json", encoding="utf-8"))
assert all(row.pop("seconds") >= 0 for row in rows)
name = 'd #one "\\\n\0\xe9' + "\ufffd" * 4 + " #two #one"
assert rows == [
    {"file": "a_spec.lua", "name": name, "tags": ["one", "two"], "status": "passed"},
    {"file": "a_spec.lua", "name": "p", "tags": [], "status": "skipped"},
], rows]]
      )
      expect(folder:run "python3 read.py", { status = 0 })
    end)

    it("writes through a link and into a pipe", function()
      folder:run "touch real; ln -s real link; mkfifo pipe"
      expect(folder:run "wick test --json link && test -L link && test -s real", { status = 0 })
      -- The reader comes only once the tests have run.
      local line = "wick test --json pipe | { grep -qm1 ^ok; cat pipe; cat; }"
      holds(folder:run(line).out, '"skipped"')
    end)

    it("says when it cannot write, and leaves nothing behind", function()
      local result = run("--json absent/out", "1 passed, 0 failed, 1 skipped", 1)
      expect(result, { err = "wick: cannot write absent/out: its folder does not exist\n" })
      expect(folder:run "ls", { out = "a_spec.lua\n" })
    end)

    it("refuses a test file or a folder", function()
      local before = folder:read "a_spec.lua"
      folder:run "mkdir t; ln -s a_spec.lua link"
      for _, target in ipairs { "a_spec.lua", "new.lua", "link", "t" } do
        local result = expect(folder:run("wick test --json " .. target), { status = 1, out = "" })
        holds(result.err, "'--json' needs the file to write")
      end
      assert(folder:read "a_spec.lua" == before)
    end)
  end)

  it("tells no match from no tests", function()
    local none = "0 passed, 0 failed, 0 skipped"
    holds(run("--tags nope", none, 1).err, "no tests found in .")
    folder:write("a_spec.lua", 'it("x", print)')
    holds(run("--tags nope", none, 1).err, "there are test files in ., but no test matched --tags")
    holds(run("--filter nope", none, 1).err, "no test matched --filter")
  end)

  it("rejects a wrong command line", function()
    for arguments, message in pairs {
      ["--nope"] = "unknown option '--nope'",
      ["--json"] = "'--json' needs a value",
      ["--jobs 0"] = "'--jobs' needs a whole number from 1 to 256, not '0'",
      ["--seed 1.5"] = "'--seed' needs a whole number",
      ["--timeout soon"] = "'--timeout' needs a positive number of seconds",
      ["--shard 0/2"] = "'--shard' needs I/N with I from 1 to N",
      ["--shard 3/2"] = "'--shard' needs I/N",
      ["--mode fast"] = "'--mode' needs eager, static or both, not 'fast'",
      ["--slowest -1"] = "'--slowest' needs a whole number",
      ["--tap=yes"] = "'--tap' takes no value",
      ["--junit --tap"] = "'--junit' needs the file to write",
      ["--junit x --json x"] = "--junit and --json name the same file",
      ["--static-list absent"] = "absent: No such file or directory",
      ["--static-list ."] = ".: Is a directory",
      ["--static-list /dev/zero"] = "/dev/zero: it has more than 1048576 bytes",
      ["--static-list /dev/null"] = "/dev/null: it has no names",
      ["missing"] = "missing: No such file or directory",
    } do
      local result = expect(folder:run("wick test " .. arguments), { out = "", status = 1 })
      holds(result.err, "wick: " .. message)
    end
  end)
end)
