--- Uses the prompt through a real pseudo-terminal, with a scratch folder as the home.
local escape = require "wick.display.escape"
local shell = require "tests.support.shell"

local terminal = {}

terminal.UP, terminal.DOWN, terminal.LEFT = "\27[A", "\27[B", "\27[D"

function terminal.paste(text) return "\27[200~" .. text .. "\27[201~" end

local function to_json(step)
  local fields = { '"keys": ' .. escape.json(type(step) == "string" and step or step[1] or "") }
  for key, value in pairs(type(step) == "table" and step or {}) do
    if key ~= 1 then
      fields[#fields + 1] = ('"%s": %s'):format(key, escape.json(tostring(value)))
    end
  end
  return "{" .. table.concat(fields, ", ") .. "}"
end

--- What stands between the line that was typed and the next prompt.
local function answer_in(raw)
  local answer = (raw:match "\27%[%?2004l(.*)" or raw):gsub("%^C", "") -- echoed at any moment
  answer = answer:gsub(" *\r\27%[K\27%[%?2004h.*", ""):gsub("\27%[[%d;?]*%a", ""):gsub("\r", "")
  return (answer:gsub("\n$", ""))
end

--- A step is keys to type, after which a new prompt is awaited. Or it is a table of the keys and:
--- `shows`, text to await instead; `ends`, to await the exit; `signal`, to send; `columns`, to resize
--- to; `every`, the seconds after which to do it all again. Ctrl-D follows unless the last one ends.
--- `steps.env` has more variables, and `steps.command` replaces `wick`.
--- Gives each step's answer, with all that it showed in `raw`, and the exit `status`.
function terminal.session(folder, steps)
  local list = { to_json(steps.start or "") }
  for i, step in ipairs(steps) do
    list[i + 1] = to_json(step)
  end
  if not steps[#steps].ends then list[#list + 1] = to_json { "\4", ends = true } end
  local command = ("unset NO_COLOR XDG_STATE_HOME WICK_HISTORY EDITRC; export %s %s; exec %s"):format(
    'HOME="$PWD" TERM=xterm LC_ALL=C.UTF-8',
    steps.env or "",
    steps.command or "wick"
  )
  local plan = '{"command": %s, "rows": 24, "columns": %d, "steps": [%s]}'
  folder:write(
    ".plan",
    plan:format(escape.json(command), steps.columns or 80, table.concat(list, ","))
  )
  local driver = shell.output("pwd", shell.root):match "[^\n]+" .. "/tests/support/terminal.py"
  local run =
    shell.expect(folder:run(("python3 -S %s .plan"):format(shell.quote(driver))), { status = 0 })

  local answers, at = { raw = {} }, 0
  for raw in run.out:gmatch "(.-)%z" do
    answers.raw[at], answers[at], at = raw, answer_in(raw), at + 1
  end
  answers.status = tonumber(answers.raw[at - 1])
  return answers
end

--- Raises unless the answers at the given steps are these.
function terminal.expect(answers, expected)
  for at, text in pairs(expected) do
    if answers[at] ~= text then
      error(("step %s: expected %q, got %q"):format(at, text, tostring(answers[at])), 2)
    end
  end
  return answers
end

return terminal
