local shell = require "tests.support.shell"
local expect = shell.expect
local VERSION = ("wick %s (Lua 5.4)\n"):format(require("wick").version)

describe("the wick command", function()
  local folder = shell.scratch_folder()

  it("runs a file with its arguments, and skips a shebang", function()
    folder:write("a.lua", "#!/usr/bin/env wick\nprint(arg[-3], arg[-2], arg[0], #arg, ...)")
    expect(folder:run "wick -e x=1 a.lua -v '' 'b c'", {
      out = "wick\t-e\ta.lua\t3\t-v\t\tb c\n",
      err = "",
      status = 0,
    })
  end)

  it("has wick loaded and the generational collector on", function()
    local run = folder:run [[wick -e 'print(wick == require "wick", collectgarbage "incremental")']]
    expect(run, { out = "true\tgenerational\n" })
  end)

  it("runs code on the main thread, with no frames under it", function()
    local run = folder:run "wick -e 'print(select(2, coroutine.running()), debug.getinfo(3))'"
    expect(run, { out = "true\tnil\n" })
  end)

  it("runs -e and -l in order", function()
    folder:write("m.lua", "return x + 1")
    expect(folder:run "wick -ex=1 -l m -ln=m -e 'print(m, n)'", { out = "2\t2\n", status = 0 })
  end)

  it("reads a program from stdin only when given nothing else, or -", function()
    expect(folder:run "echo 'print(7)' | wick", { out = "7\n" })
    expect(folder:run "echo 'print(...)' | wick - a", { out = "a\n" })
    expect(folder:run "echo 'print(7)' | wick -e 'print(io.read())'", { out = "print(7)\n" })
    expect(folder:run "echo 'print(7)' | wick -v", { out = VERSION })
  end)

  it("takes any name after -- as a file", function()
    for _, name in ipairs { "-", "-e", "test" } do
      folder:write(name, "print(arg[0])")
      expect(folder:run("wick -- " .. name), { out = name .. "\n" })
    end
  end)

  it("runs LUA_INIT first", function()
    folder:write("init.lua", "x = 3")
    expect(folder:run "LUA_INIT=x=1 wick -e 'print(x)'", { out = "1\n" })
    expect(folder:run "LUA_INIT=x=1 LUA_INIT_5_4=x=2 wick -e 'print(x)'", { out = "2\n" })
    expect(folder:run "LUA_INIT=@init.lua wick -e 'print(x)'", { out = "3\n" })
  end)

  it("runs finalizers at the end, and passes on an exit status", function()
    expect(folder:run [[wick -e 't = setmetatable({}, {__gc = function() print "gc" end})']], {
      out = "gc\n",
    })
    expect(folder:run "wick -e 'os.exit(7, true)'", { status = 7 })
  end)

  it("explains its options", function()
    assert(expect(folder:run "wick --help", { status = 0 }).out:find "^usage: wick ")
    expect(
      folder:run "wick -x",
      { err = "wick: unknown option '-x'; see wick --help\n", status = 1 }
    )
    expect(
      folder:run "wick -e",
      { err = "wick: '-e' needs a value; see wick --help\n", status = 1 }
    )
  end)

  it("turns Ctrl-C into an error", function()
    folder:write("a.lua", 'io.popen("kill -INT $PPID") while true do end')
    expect(folder:run "wick a.lua", { err = "wick: interrupted!\n", status = 1 })
  end)

  describe("on an uncaught error", function()
    local ONE_LINE = "wick: a.lua:1: broken\n"
    local TRACED = ONE_LINE
      .. "stack traceback:\n\ta.lua:1: in function 'f'\n\ta.lua:2: in main chunk\n"
    local function on_terminal(line) return (folder:run_on_terminal(line).out:gsub("\r", "")) end
    before_each(function() folder:write("a.lua", 'local function f() error "broken" end\nf()') end)

    it("prints one line and exits with 1", function()
      expect(folder:run "wick a.lua", { out = "", err = ONE_LINE, status = 1 })
      expect(folder:run "wick none.lua", {
        err = "wick: cannot open none.lua: No such file or directory\n",
        status = 1,
      })
      expect(folder:run "echo 'x = = 1' | wick", {
        err = "wick: stdin:1: unexpected symbol near '='\n",
        status = 1,
      })
    end)

    it("adds the user's frames on a terminal, or when asked", function()
      assert(on_terminal "wick a.lua" == TRACED)
      assert(on_terminal "WICK_TRACEBACK=0 wick a.lua" == ONE_LINE)
      expect(folder:run "WICK_TRACEBACK=1 wick a.lua", { err = TRACED })
    end)

    it("counts none of wick's own frames", function()
      folder:write("a.lua", [[load("error('broken', 2)", "=[wick]/io.lua")()]])
      assert(on_terminal "wick a.lua" == ONE_LINE)
    end)

    it("leaves alone a message without a position", function()
      folder:write("a.lua", 'local function f() error("no data", 0) end\nf()')
      assert(on_terminal "wick a.lua" == "wick: no data\n")
    end)

    it("describes an error that is not a string", function()
      expect(folder:run "wick -e 'error{}'", { err = "wick: (error object is a table value)\n" })
      folder:write("a.lua", 'error(setmetatable({}, {__tostring = function() return "mine" end}))')
      expect(folder:run "wick a.lua", { err = "wick: mine\n", status = 1 })
    end)
  end)

  describe("at its prompt", function()
    local function session(input)
      folder:write("input", input)
      local run = expect(folder:run "wick -i <input", { status = 0 })
      return run.out:sub(#VERSION + 1), run.err
    end

    it(
      "prints expressions",
      function() assert(session "x = 2\nx + 1, nil\n" == "> > 3\tnil\n> \n") end
    )

    it("shows the items of a short list, such as a shape", function()
      local out = session 'wick.ones(2, 3).shape, {}, {"a", true}\n{1, x = 2}, {{}}\n'
      assert(out:find '^> {2, 3}\t{}\t{"a", true}\n> table: %w+\ttable: ', out)
      assert(session("wick.ones(17):totable()\n"):find "^> table: ")
    end)

    it(
      "reads on until an entry is complete",
      function()
        assert(session "for i = 1, 2 do\nprint(i)\nend\n1 +\n2\n" == "> >> >> 1\n2\n> >> 3\n> \n")
      end
    )

    it("goes on after an error", function()
      local out, err = session 'error "no"\nx = = 1\n5\n'
      assert(out == "> > > 5\n> \n")
      assert(err == "stdin:1: no\nstdin:1: unexpected symbol near '='\n")
    end)

    it("edits and recalls lines on a terminal", function()
      -- Each line waits for its prompt, since keys that come earlier are edited by the system.
      local keys = [[
        await() {
          for _ in $(seq 2000); do test "$(grep -c '> ' screen)" -lt $1 || break; sleep 0.01; done
        }
        await 1; printf '*7\0016\r'; await 2; printf '\020\00111\r'; await 3; printf 'os.exit()\r']]
      folder:write("screen", "")
      local out = folder:run_on_terminal("wick", keys).out
      assert(out:find "\n42\r\n.*\n812\r\n", out)
    end)
  end)
end)
