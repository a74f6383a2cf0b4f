local shell = require "tests.support.shell"
local terminal = require "tests.support.terminal"
local expect, paste = terminal.expect, terminal.paste
local UP, DOWN, LEFT = terminal.UP, terminal.DOWN, terminal.LEFT

describe("the prompt on a terminal", function()
  local folder = shell.scratch_folder()
  local function session(steps) return terminal.session(folder, steps) end

  it("edits and recalls lines, and goes on with an unfinished one", function()
    local answers =
      session { "*7\0016\r", "\016\00111\r", "1 +\r", "2\r", "\018116" .. LEFT .. "\r" }
    expect(answers, { "42", "812", "", "3", "812", status = 0 })
    assert(answers.raw[3]:find "h>> $")
  end)

  it("moves over wide characters, also where no locale is set", function()
    for _, env in ipairs { "", "LC_ALL= LC_CTYPE= LANG=" } do
      local steps = { '"日本語"' .. LEFT .. LEFT .. "\127é\r", '("é"):find "%a"\r', env = env }
      expect(session(steps), { "日é語", "nil" })
    end
  end)

  it("completes at Tab, lists the choices, and indents", function()
    local answers = session {
      { "local wide = wick.ones_l\t", shows = "ike" },
      "(wick.zeros(2))\r",
      { "wide:su\t", shows = "sum" },
      { "m{ke\t", shows = "epdim =" },
      "true}\r",
      "[[\r",
      "\t\r",
      "]]\r",
    }
    assert(answers.raw[3]:find "sub  sub_  sum", answers.raw[3])
    expect(answers, { [5] = "tensor({2.}, float32 [1])", [8] = "  \n" })
  end)

  it("takes a paste as one entry, with its tabs, and runs it only at Enter", function()
    local code = 'local s = ("a\tpri\tb")\r\n\t:upper()\r\n\t.. "é"\r\ns\r\n'
    expect(session { paste(code) .. "\r", { paste "s = 1\n", shows = "s = 1" }, "\3", "#s\r" }, {
      [1] = "A\tPRI\tBé",
      [4] = "9",
    })
  end)

  it("knows a paste without brackets by its speed", function()
    local answers = session { '("pri\tb")\r\t:upper()\r  .. "c"\r', "io.read()\rtyped ahead\r" }
    expect(answers, { "PRI\tBc", "typed ahead" })
  end)

  it("folds a paste that is taller than the window, and runs and recalls it whole", function()
    local code = "n = 0\n" .. ("n = n + 1 -- 日本語\n"):rep(2000) .. "n"
    local answers = session { paste(code) .. "\r", paste("#'" .. ("é"):rep(1e5) .. "'") .. "\r" }
    expect(answers, { "2000", "200000" })
    assert(#answers.raw[1] < 1000 and answers.raw[1]:find "<<fold 1: 2,000 lines>>")
    expect(session { UP .. "\r" }, { "2000" })
  end)

  it("moves between the lines of a recalled entry, and adds one at Alt-Enter", function()
    local answers = session { "10 +\27\r 20\r", UP .. LEFT .. UP .. "5" .. DOWN .. "\r" }
    expect(answers, { "30", "125" })
  end)

  it(
    "drops the entry at Ctrl-C, and keeps it in the history",
    function()
      expect(session { "x = 1 +\r", { "2", shows = "2" }, "\3", "x\r", UP .. UP .. "3; x\r" }, {
        [4] = "nil",
        [5] = "4",
      })
    end
  )

  it("keeps the line through a resize and a stop", function()
    local answers = session {
      { "1000000000 + 2000000000 + 3", shows = "+ 3" },
      { columns = 20, shows = "\27[1A\r\27[J> 1" },
      { signal = "TSTP", shows = "\27[?2004l" },
      { signal = "CONT", shows = "> 1" },
      { "4\r", shows = "3000000034" },
      "",
    }
    expect(answers, { status = 0 })
  end)

  it("leaves the terminal as it was, also when a signal ends it", function()
    folder:write("run", "trap : QUIT; ulimit -c 0; stty -g >before; wick; stty -g >after")
    local answers = session { "1\r", { "\28", ends = true }, command = "sh run" }
    assert(answers.raw[2]:find "\27%[%?2004l" and folder:read "before" == folder:read "after")
  end)

  it("quotes the lines that an error names", function()
    local answers = session {
      paste "function f(t)\n\treturn t.x\nend" .. "\r",
      "y = f()\r",
      "error '\\27[2J'\r",
      paste "y = 1\nz = = 2" .. "\r",
      "function g(n) if n == 0 then error 'deep' end g(n - 1) end g(5)\r",
    }
    expect(answers, {
      [2] = "stdin:2: attempt to index a nil value (local 't')\n"
        .. "  stdin:2: in function 'f'\n    return t.x\n  stdin:1: in main chunk",
      [3] = "stdin:1: \\x1b[2J",
      [4] = "stdin:2: unexpected symbol near '='\n    z = = 2",
      [5] = "stdin:1: deep\n  stdin:1: in function 'g'\n  (repeated)\n  stdin:1: in main chunk",
    })
  end)

  it("outlives the reuse of Lua's own names", function()
    local reuse = "type, table, string, io, os, load, next, math, print, pairs, require = 1"
    local steps = { reuse .. "\r", { "{ty\t", shows = "pe" }, "}\r", "error 'no'\r" }
    expect(session(steps), { [3] = "{1}", [4] = "stdin:1: no", status = 0 })
  end)

  it("takes vi's keys from .editrc", function()
    folder:write(".editrc", "wick:bind -v\n")
    local steps = { "12 + 3\0270x\r", paste "1 +\t2\n" .. "\r", "4\27" .. paste "5" .. "\r" }
    expect(session(steps), { "5", "3", "54" })
  end)

  it("has colour, unless NO_COLOR or TERM forbids it", function()
    local function shown(env)
      local raw = session({
        { "{1, 'a'}\rerror 'b'\r", shows = "stdin:1: b" },
        { "exit\r", ends = true },
        start = { shows = "> " },
        env = env,
      }).raw
      return table.concat(raw, "", 0)
    end
    assert(shown(""):find '{\27%[36m1\27%[0m, \27%[32m"a"\27%[0m}.*\27%[31mstdin')
    assert(not shown("NO_COLOR=1"):find "\27%[%d+m")
    assert(not shown("TERM=dumb"):find "\27")
  end)

  it(
    "fits results to a narrow window",
    function()
      expect(session { "wick.arange(1, 9)\r", "{first = 1, second = 2}\r", columns = 20 }, {
        "tensor({1, 2, 3, 4,\n        5, 6, 7, 8}, int64 [8])",
        "{\n  first = 1,\n  second = 2,\n}",
      })
    end
  )
end)

describe("the prompt's history", function()
  local folder = shell.scratch_folder()
  local function session(steps) return terminal.session(folder, steps) end
  local FILE = ".local/state/wick/history"

  it("is private, survives a kill, and brings entries back whole", function()
    local killed = session { "[[a\\n\r", "b]]\r", "1\r", "1\r", { signal = "KILL", ends = true } }
    expect(killed, { status = -9 })
    expect(session { UP .. UP .. "\r" }, { "a\\n\nb" })
    shell.expect(folder:run("stat -c %a .local/state/wick " .. FILE), { out = "700\n600\n" })
  end)

  it("is where the environment says, or nowhere", function()
    session { "1\r", env = "WICK_HISTORY=" }
    session { "2\r", env = "XDG_STATE_HOME=$PWD/state" }
    session { "3\r", env = "XDG_STATE_HOME=$PWD/state WICK_HISTORY=mine" }
    shell.expect(folder:run "echo 4 | HOME=$PWD XDG_STATE_HOME= wick -i >out; ls -A", {
      out = ".plan\nmine\nout\nstate\n",
    })
    assert(folder:read "state/wick/history" == "2\n" and folder:read "mine" == "3\n")
  end)

  it("loses nothing of two prompts at once", function()
    local answers = session { "1\r", "os.execute 'wick'\r", "2\r", "\4", "3\r" }
    expect(answers, { [3] = "2", [5] = "3" })
    assert(folder:read(FILE) == "1\nos.execute 'wick'\n2\n3\n")
  end)

  it("loses nothing when several processes fill the file at once", function()
    folder:write(
      "add.lua",
      [[local history = require "wick.cli.prompt.history"
      for i = 1, 400 do history.save(arg[1] .. i .. ("x"):rep(250)) end]]
    )
    local run = folder:run [[export WICK_HISTORY=h
      for name in a b c d; do wick add.lua $name & done; wait
      sort -u h h.old | grep -c .]]
    shell.expect(run, { out = "1600\n", err = "" })
  end)

  it("is bounded", function()
    folder:write(FILE .. ".old", "'oldest'\n")
    folder:write(FILE, ("'filler'\n"):rep(30000) .. "'older'\n")
    session { "1\r", "2\r" }
    assert(folder:read(FILE) == "2\n" and not folder:read(FILE .. ".old"):find "oldest")
    expect(session { UP .. UP .. UP .. "\r" }, { "older" })
  end)

  it("does no harm when it is damaged or cannot be written", function()
    folder:write(FILE, "#'\255'\n\0\0\0\n\\\n'torn")
    expect(session { UP .. UP .. "\r", "5\r" }, { "1", "5" })
    assert(folder:read(FILE):find "'torn\n#'\255'\n5\n$")
    folder:run "mkfifo pipe"
    for _, path in ipairs { ".", "pipe", FILE .. "/under" } do
      expect(
        session { "1\r", UP .. "2\r", env = "WICK_HISTORY=" .. path },
        { "1", "12", status = 0 }
      )
    end
  end)
end)
