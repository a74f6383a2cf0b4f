local shell = require "tests.support.shell"
local terminal = require "tests.support.terminal"
local expect = terminal.expect

describe("Ctrl-C", function()
  local folder = shell.scratch_folder()

  -- `spin` and `compute` never end: the one in Lua, the other inside one call of the core.
  before_each(
    function()
      folder:write(
        "work.lua",
        [[
      function ready() print("rea" .. "dy") end
      function spin() ready() while true do end end
      local endless = wick.static.trace(function(x)
        return wick.while_loop(function(v) return v:eq(v) end, function(v) return v + 0 end, { x })
      end, { wick.spec("x", { 1 }) })
      function compute() ready() endless { 1 } end
      -- The child's input ends inside `close`, which then waits for it whatever comes.
      function stick(wait) io.popen("trap '' INT; cat; echo ready; " .. wait, "w"):close() end]]
      )
    end
  )

  local function session(steps)
    steps.command = "wick -i work.lua"
    return terminal.session(folder, steps)
  end

  --- Interrupts each entry once, and gives what each then printed.
  local function interrupt(entries)
    local steps, printed = {}, {}
    for i, entry in ipairs(entries) do
      steps[3 * i - 2], steps[3 * i - 1] = { entry .. "\r", shows = "ready" }, "\3"
      steps[3 * i] = "(wick.ones(1) + 1):item()\r"
    end
    local answers = session(steps)
    for i = 1, #entries do
      expect(answers, { [3 * i] = "2.0" })
      printed[i] = answers[3 * i - 1]
    end
    return printed
  end

  local function count_errors(text) return select(2, text:gsub("interrupted", "")) end

  it("stops a training loop and keeps its state", function()
    local code = [[
      local net, steps = wick.nn.Linear(2, 1), 0
      local opt = wick.optim.SGD(net:parameters(), {lr = 0.1})
      while true do
        opt:zero_grad(); (net(wick.zeros(2)) - 3):square():sum():backward(); opt:step()
        steps = steps + 1
        if steps == 100 then ready() end
      end]]
    local answers = session {
      { terminal.paste(code) .. "\r", shows = "ready\r\n" },
      "\3",
      "steps >= 100, ('%.2f'):format(net.bias:item())\r",
    }
    assert(count_errors(answers[2]) == 1, answers[2])
    expect(answers, { [3] = "true\t3.00" })
  end)

  it("stops Lua and the core, also in coroutines and in loops that catch errors", function()
    local entries = {}
    for _, form in ipairs {
      "%s()",
      "coroutine.wrap(function() coroutine.wrap(%s)() end)()",
      "while true do pcall(%s) end",
      "while true do xpcall(wick.no_grad, function() end, %s) end",
      "while true do coroutine.resume(coroutine.create(%s)) end",
      "while true do pcall(function() while true do pcall(%s) end end) end",
    } do
      entries[#entries + 1], entries[#entries + 2] = form:format "spin", form:format "compute"
    end
    for i, printed in ipairs(interrupt(entries)) do
      assert(count_errors(printed) == 1, entries[i] .. " printed " .. printed)
    end
  end)

  it("gives one error, which code can catch to tidy up", function()
    local entries = {}
    for _, work in ipairs { "spin", "compute", "coroutine.wrap(compute)" } do
      local tidy =
        "pcall(error, 'other'); for _ = 1, 3 do wick.ones(2):sum() end; print('ti' .. 'dy')"
      entries[#entries + 1] = ("assert(not pcall(%s)); %s"):format(work, tidy)
    end
    for _, printed in ipairs(interrupt(entries)) do
      assert(printed:find "tidy$" and count_errors(printed) == 0, printed)
    end
  end)

  it("warns inside a call that cannot be stopped, and takes effect after it", function()
    local answers = session {
      { "x = 1; stick 'read line </dev/tty'; x = 2\r", shows = "ready" },
      { signal = "INT", every = 0.02, shows = "lose the session" },
      "\r",
      "x\r",
    }
    assert(count_errors(answers[3]) == 1, answers[3])
    expect(answers, { [4] = "1", status = 0 })
  end)

  it("ends the session only after that warning", function()
    local answers = session {
      { "stick 'read line </dev/tty'\r", shows = "ready" },
      { signal = "INT", every = 0.02, shows = "lose the session" },
      { signal = "INT", every = 1.1, ends = true },
    }
    expect(answers, { status = -2 })
  end)

  it("stops a script in the same way, and a second one ends it", function()
    local function run(code, step)
      return terminal.session(folder, {
        step,
        start = { shows = "ready" },
        command = "wick -l work -e " .. shell.quote(code),
      })
    end
    local once = run("while true do pcall(coroutine.wrap(compute)) end", { "\3", ends = true })
    assert(once.status == 1 and count_errors(once[1]) == 1, once[1])
    local again = run("stick 'read line </dev/tty'", { signal = "INT", every = 0.02, ends = true })
    expect(again, { status = -2 })
  end)
end)
