--- Runs one test file in a stock interpreter, with the command's own worker. See run.lua.
local cli = arg[0]:match "^(.*)/" .. "/../../lua/cli/"

--- The chunk's name keeps it out of messages, as in the command.
local function load_cli(path)
  local file = assert(io.open(cli .. path))
  local text = file:read "*a"
  file:close()
  return assert(load(text, "=[wick]/cli/" .. path))
end

table.insert(package.searchers or package.loaders, 2, function(module)
  local name = module:match "^wick%.cli%.(.*)"
  return name and load_cli(name:gsub("%.", "/") .. ".lua")
end)

package.loaded["wick.cli.system"] = {
  as_call_metamethod = function(fn)
    return function(_, ...) return fn(...) end
  end,
}

-- LuaJIT's %q would make a string of a number.
local journals = require "wick.cli.test.journals"
local pack = journals.pack
function journals.pack(value) return type(value) == "number" and value .. "" or pack(value) end

_G.wick = require "wick"
local task = assert(load("return " .. arg[1]))()
require("wick.cli.test.worker").run(task[1], task[2], task[3], assert(io.open("/dev/fd/3", "w")))
