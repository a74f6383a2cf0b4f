--- Runs the real command and other programs from a test.
local shell = {}

function shell.quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

local command = assert(os.getenv "WICK_COMMAND", "run this through `wick test`")
shell.build = command:match "^(.*)/"
shell.other_lua = os.getenv "WICK_OTHER_LUA"
local stand_in = os.getenv "WICK_STAND_IN" -- a folder with another `wick`; see tests/luas
shell.wick = shell.quote(stand_in and stand_in .. "/wick" or command)
local first_on_path = stand_in and stand_in .. ":" .. shell.build or shell.build
shell.root = debug.getinfo(1, "S").source:match "^@(.*)/support/shell%.lua$" .. "/.."

function shell.read(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read "*a"
  file:close()
  return text
end

--- Runs a line of shell, and returns its `out`, `err` and `status`.
function shell.run(line, folder)
  local errors = os.tmpname()
  local pipe = assert(
    io.popen(
      ('cd %s && unset %s && (%s\n) 2>%s; echo " $?"'):format(
        shell.quote(folder or "."),
        "LUA_INIT LUA_INIT_5_4 WICK_TRACEBACK WICK_TEST_MODE",
        line,
        errors
      )
    )
  )
  local out, status = pipe:read("*a"):match "^(.*) (%d+)\n$"
  pipe:close()
  local err = shell.read(errors)
  os.remove(errors)
  return { out = out, err = err, status = tonumber(status) }
end

--- Raises unless each field given is as the run left it.
function shell.expect(run, expected)
  for field, value in pairs(expected) do
    if run[field] ~= value then
      error(("%s: expected %q, got %q\n%s"):format(field, value, run[field], run.err), 2)
    end
  end
  return run
end

--- The output of a line that must succeed.
function shell.output(line, folder) return shell.expect(shell.run(line, folder), { status = 0 }).out end

--- Raises unless a text has each of the parts in it.
function shell.holds(text, ...)
  for _, part in ipairs { ... } do
    if not text:find(part, 1, true) then error(("expected %q in: %s"):format(part, text), 2) end
  end
end

--- The sanitizer library that the build needs a host to load first, if any.
function shell.sanitizer()
  return shell.output("ldd wick.so", shell.build):match "=> (%S*lib[at]san%S*)"
end

local Folder = {}
Folder.__index = Folder

function Folder:write(name, text)
  local parent = name:match "^(.*)/"
  if parent then shell.output("mkdir -p " .. shell.quote(parent), self.path) end
  local file = assert(io.open(self.path .. "/" .. name, "wb"))
  assert(file:write(text))
  assert(file:close())
end

function Folder:read(name) return shell.read(self.path .. "/" .. name) end

--- Runs a line of shell in the folder, where `wick` is the command under test.
function Folder:run(line)
  return shell.run(("PATH=%s:$PATH\n%s"):format(shell.quote(first_on_path), line), self.path)
end

--- Runs `wick test` in the folder, and raises unless it ends with this line and status.
function Folder:test(arguments, last_line, status)
  local run = shell.expect(self:run("wick test " .. arguments), { status = status or 0 })
  assert(("\n" .. run.out):match "\n([^\n]*)\n$" == last_line, run.out)
  return run
end

--- Runs a line on a terminal of its own; `out` is all that appeared there. `keys` is a line of
--- shell whose output is typed, and which can watch the file `screen`.
function Folder:run_on_terminal(line, keys)
  return self:run(
    ("(%s) | SHELL=/bin/sh TERM=xterm script -qec %s /dev/null | tee screen"):format(
      keys or ":",
      shell.quote(line)
    )
  )
end

--- A folder that is new and empty for each test of the enclosing block.
function shell.scratch_folder()
  local folder = setmetatable({}, Folder)
  before_each(function() folder.path = shell.output("mktemp -d"):match "[^\n]+" end)
  after_each(function() shell.output("rm -rf " .. shell.quote(folder.path)) end)
  return folder
end

return shell
