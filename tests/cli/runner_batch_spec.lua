local shell = require "tests.support.shell"
local expect, holds = shell.expect, shell.holds

local PASSES = 'it("passes", function() end)'

local function all(text, pattern)
  local found = {}
  for item in text:gmatch(pattern) do
    found[#found + 1] = item
  end
  return found
end

describe("a batch", function()
  local folder = shell.scratch_folder()

  it("of 1,000 files reports exactly its crash, hang and syntax error #test_runner", function()
    -- The leak checker takes long to end each process.
    local count, seconds = 1000, 2
    if shell.sanitizer() then
      count, seconds = 20, 4
    end
    for i = 4, count do
      folder:write(("f%04d_spec.lua"):format(i), PASSES)
    end
    folder:write(
      "a_hang_spec.lua",
      'it("x", function() while true do pcall(os.execute, "sleep 1000") end end)'
    )
    folder:write("f0010_crash_spec.lua", 'it("x", function() os.execute "kill -KILL $PPID" end)')
    folder:write("z_syntax_spec.lua", "it(")
    local totals = ("%d passed, 3 failed, 0 skipped"):format(count - 3)
    local out = folder:test("--jobs 3 --timeout " .. seconds, totals, 1).out
    assert(
      table.concat(all(out, "\n\nFAIL (%S+):"), " ")
        == "a_hang_spec.lua f0010_crash_spec.lua z_syntax_spec.lua"
    )
    holds(
      out,
      "timed out after " .. seconds,
      "crashed: Killed",
      "z_syntax_spec.lua:1: unexpected symbol"
    )
  end)

  it("ends with the slowest tests and files, and their shares #test_runner", function()
    for name, seconds in pairs { a = "1, 5", b = "4" } do
      folder:write(
        name .. "_spec.lua",
        ([[for _, turns in ipairs {%s} do
          it("t" .. turns, function() os.execute("sleep 0.0" .. turns) end)
        end
        pending "skipped"]]):format(seconds)
      )
    end
    local out = folder:test("--slowest 2 --json out.json", "3 passed, 0 failed, 2 skipped").out
    local tests, total = {}, 0
    for file, name, seconds in
      folder:read("out.json"):gmatch '"(%w+_spec.lua)", "name": "(t%d)".-"seconds": ([%d.]+)'
    do
      tests[#tests + 1], total =
        { name = file .. ": " .. name, seconds = tonumber(seconds) }, total + seconds
      assert(tonumber(seconds) >= name:sub(2) / 100)
    end
    table.sort(tests, function(a, b) return a.seconds > b.seconds end)
    local of_tests, of_files =
      out:match "\nslowest tests, of 3 [^\n]*\n(.-)\nslowest files, of 2 [^\n]*\n(.-)\n\n"
    local ROW, rank = "([%d.]+) s +([%d.]+)%%  ([^\n]*)", 0
    for seconds, share, name in of_tests:gmatch(ROW) do
      rank = rank + 1
      assert(name == tests[rank].name and math.abs(seconds - tests[rank].seconds) < 1e-3, out)
      assert(math.abs(share - 100 * tests[rank].seconds / total) < 0.1, out)
    end
    local shares = all(of_files, "([%d.]+)%%")
    assert(
      rank == 2 and shares[1] - shares[2] >= 0 and math.abs(shares[1] + shares[2] - 100) < 0.11,
      out
    )
    assert(not folder:test("--slowest 0", "3 passed, 0 failed, 2 skipped").out:find "slowest")
  end)

  it("stops a file that hangs while loading or ending, or is deaf to signals", function()
    folder:write("a_spec.lua", 'os.execute "sleep 1000"')
    folder:write("b_spec.lua", 'it("stops", function() os.execute "kill -STOP $PPID" end)')
    folder:write(
      "c_spec.lua",
      'x = setmetatable({}, {__gc = function() os.execute "sleep 1000" end})'
    )
    local out = folder:test("--jobs 3 --timeout 0.3", "0 passed, 3 failed, 0 skipped", 1).out
    assert(#all(out, "timed out after 0.3 s") == 3, out)
    holds(out, "a_spec.lua: (loading the file)")
  end)

  it("tells of a slow test when there is no time limit, and lets it end", function()
    folder:write(
      "a_spec.lua",
      [[it("slow", function()
      repeat os.execute "sleep 0.01" until os.execute "grep -q 'a_spec.lua: slow' err"
    end)]]
    )
    local code =
      'require("wick.cli.test.options").PATIENCE = 0.05 os.exit(require "wick.cli.test" {})'
    holds(folder:run("wick -e " .. shell.quote(code) .. " 2>err").out, "1 passed, 0 failed")
    holds(folder:read "err", "still running after 0.05 s: a_spec.lua: slow; Ctrl-C ends the batch")
  end)

  it("runs a file for each processor, with the threads that it would have alone", function()
    assert(
      require("wick.cli.test.options").parse({}).jobs
        == tonumber(shell.output "env -u OMP_NUM_THREADS nproc")
    )
    folder:write("a_spec.lua", 'it("x", function() print(wick.get_num_threads()) end)')
    local alone = folder:run("wick -e 'print(wick.get_num_threads())'").out
    assert(folder:run("wick test --jobs 8").out:sub(1, #alone) == alone)
  end)

  for signal, status in pairs { INT = 1, TERM = 143 } do
    it("leaves no process behind on SIG" .. signal, function()
      local escapes = io.open("/proc/thread-self/children") and "setsid" or ""
      folder:write(
        "a_spec.lua",
        ([[
        local runner = io.popen("cat runner"):read()
        it("passes", function() end)
        it("waits", function()
          os.execute(("%s sh -c 'echo $$ >pid; kill -%s %%s; exec sleep 1000'; :"):format(runner))
        end)]]):format(escapes, signal)
      )
      folder:write("b_spec.lua", PASSES)
      local run = expect(
        folder:run "sh -c 'echo $$ >runner; exec wick test --jobs 1'; exit $?",
        { status = status }
      )
      if escapes ~= "" then expect(folder:run "kill -0 $(cat pid)", { status = 1 }) end
      if signal == "INT" then
        holds(run.out, "waits\n  interrupted\n", "\n1 passed, 1 failed, 0 skipped\n")
        holds(run.err, "interrupted after starting 1 of 2 files")
      end
    end)
  end

  it("is split into shards that are disjoint, complete and the same however it is named", function()
    for i = 1, 7 do
      folder:write(("%s/f%d_spec.lua"):format(i < 4 and "a" or "b", i), PASSES)
    end
    local function files_of(arguments)
      local files = all(folder:run("wick test " .. arguments).out, "ok  %S* %S*f(%d)_spec")
      table.sort(files)
      return table.concat(files)
    end
    for index, files in ipairs { "147", "25", "36" } do
      assert(files_of(("--shard %d/3"):format(index)) == files)
      assert(files_of(('--shard %d/3 ./b "$PWD/a"'):format(index)) == files)
    end
  end)

  it("may have an empty shard, unless all are empty", function()
    local none = "0 passed, 0 failed, 0 skipped"
    folder:write("a_spec.lua", 'it("x #slow", function() io.open("ran", "w") end)')
    folder:write("b_spec.lua", PASSES)
    holds(folder:test("--shard 3/3", none).err, "this shard has no tests")
    holds(folder:test("--shard 2/2 --tags slow", none).err, "this shard has no tests")
    holds(folder:test("--shard 2/2 --tags solw", none, 1).err, "no test matched --tags")
    expect(folder:run "test -e ran", { status = 1 })
  end)

  it("has colour only on a terminal", function()
    folder:write("a_spec.lua", PASSES)
    holds(folder:run_on_terminal("NO_COLOR= wick test").out, "\27[32m1 passed")
    assert(not folder:run_on_terminal("NO_COLOR=1 wick test").out:find "\27")
    assert(not folder:run("wick test").out:find "\27")
  end)
end)
