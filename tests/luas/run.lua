--- `wick test` with each file run by another Lua. From the top of the checkout:
---
---     ninja -C build luajit && build/wick tests/luas/run.lua luajit [OPTION...] PATH...
local journals = require "wick.cli.test.journals"
local system = require "wick.cli.system"
local worker = require "wick.cli.test.worker"

local here, lua = arg[0]:match "^(.*)/" or ".", arg[1]
if lua ~= "luajit" and lua ~= "lua5.3" then error("the first argument is luajit or lua5.3", 0) end

system.setenv("WICK_OTHER_LUA", lua)
system.setenv("WICK_STAND_IN", assert(system.resolve(here .. "/bin")))

--- The other Lua writes its journal to a pipe, from which it is copied to the real one.
function worker.run(path, first, options, journal)
  local shell = dofile(here .. "/../support/shell.lua")
  if path:find "_lua54_spec%.lua$" then
    journals.note(journal, "done")
    os.exit(0)
  end
  local line = ("LUA_CPATH=%s exec %s %s %s 3>&1 >&2"):format(
    shell.quote(("%s/%s/?.so;;"):format(shell.build, lua)),
    lua,
    shell.quote(here .. "/worker.lua"),
    shell.quote(journals.pack { path, first, options })
  )
  local pipe = assert(io.popen(line))
  for event in pipe:lines() do
    local fields = journals.unpack(event)
    journals.note(journal, table.unpack(fields, 2))
    if fields[2] == "done" then break end
  end
  local _, how, status = pipe:close()
  os.exit(how == "signal" and 128 + status or status)
end

os.exit(require "wick.cli.test" { table.unpack(arg, 2) })
