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

  it("loads nothing of the prompt for a script", function()
    local code = 'for name in pairs(package.loaded) do print(name:match "^wick%.cli%.(.*)") end'
    local run = folder:run(("wick -e %s | grep -v nil | sort"):format(shell.quote(code)))
    expect(run, { out = "errors\nmain\nsystem\n" })
  end)

  it("has coroutines that behave as lua's", function()
    folder:write(
      "a.lua",
      [[
      local twice = coroutine.wrap(function(...) return coroutine.yield(...) end)
      print(twice(1, nil, 3))
      print(twice())
      print(pcall(function() twice() end))
      for _, problem in ipairs { "text", 7, false } do
        print(pcall(coroutine.wrap(function()
          local _ <close> = setmetatable({}, { __close = function(_, e) print("closed", e) end })
          error(problem)
        end)))
      end
      print(pcall(coroutine.wrap(function()
        local _ <close> = setmetatable({}, { __close = function() error "second" end })
        error "first"
      end)))
      local itself
      itself = coroutine.wrap(function() itself() end)
      print(pcall(itself))
      print(coroutine.resume(coroutine.running()))
      print(pcall(coroutine.resume, 1))
      print(pcall(coroutine.wrap))
      local function deep() return select(-1, coroutine.resume(coroutine.create(deep))) end
      print(deep())]]
    )
    expect(folder:run "wick a.lua", { out = expect(folder:run "lua5.4 a.lua", { status = 0 }).out })
  end)
end)
