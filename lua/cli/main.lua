--- The wick command: what the stock interpreter does, and the subcommands.
local errors = require "wick.cli.errors"
local system = require "wick.cli.system"
local wick = require "wick"

local USAGE = [=[
usage: wick [OPTION...] [FILE [ARG...]]
       wick test [OPTION...] [PATH...]
       wick run [OPTION...] MODEL INPUTS OUTPUTS
       wick inspect [OPTION...] FILE
       wick bench [OPTION...] MODEL

Runs Lua with the global `wick` loaded. With no file, it starts a prompt.

  -e CODE        run CODE
  -i             start a prompt after running FILE
  -l MODULE      require MODULE into the global of that name
  -l NAME=MODULE require MODULE into the global NAME
  -v, --version  print the version
  -h, --help     print this help; each subcommand has its own
  --             stop reading options
  -              run standard input as FILE
]=]

--- Each is a module that returns a function from arguments to an exit status.
local SUBCOMMANDS = {
  bench = "wick.cli.model.bench",
  inspect = "wick.cli.model.inspect",
  run = "wick.cli.model.run",
  test = "wick.cli.test",
}

---@param message string
---@return integer status
local function fail(message)
  errors.report("wick: " .. message)
  return 1
end

---@param chunk function?
---@param problem string?
---@return function
local function loaded(chunk, problem) return chunk or error(problem, 0) end

---@async
---@param fn function
---@param ... any
local function run(fn, ...)
  local ok, problem = errors.call(fn, ...)
  if not ok then error(problem, 0) end
end

--- What each option that takes a value does with it.
local ACTIONS = {}

---@async
---@param code string
function ACTIONS.e(code) run(loaded(load(code, "=(command line)"))) end

---@async
---@param text string
function ACTIONS.l(text)
  local name, module = text:match "^(.-)=(.*)$"
  run(function() _G[name or text] = require(module or text) end)
end

---@class wick.cli.Request
---@field actions {[1]: function, [2]: string}[] in the order given
---@field script integer? where the file's name is among the arguments
---@field from_stdin boolean?
---@field has_code boolean?
---@field interactive boolean?
---@field version boolean?
---@field help boolean?

---@param argv string[]
---@return wick.cli.Request
local function parse(argv)
  local request, at = { actions = {} }, 1
  while argv[at] and argv[at]:find "^%-." do
    local word, letter = argv[at], argv[at]:sub(2, 2)
    at = at + 1
    if word == "--" then
      request.script = argv[at] and at
      return request
    elseif word == "-i" then
      request.interactive, request.version = true, true
    elseif word == "-v" or word == "--version" then
      request.version = true
    elseif word == "-h" or word == "--help" then
      request.help = true
    elseif ACTIONS[letter] then
      local value = word:sub(3)
      if value == "" then
        value, at = argv[at], at + 1
      end
      if not value then error(("'%s' needs a value; see wick --help"):format(word), 0) end
      table.insert(request.actions, { ACTIONS[letter], value })
      request.has_code = request.has_code or letter == "e"
    else
      error(("unknown option '%s'; see wick --help"):format(word), 0)
    end
  end
  request.script, request.from_stdin = argv[at] and at, argv[at] == "-"
  return request
end

--- Makes the global `arg`, in which the script's name is at 0.
---@param argv string[]
---@param script integer
local function set_arg(argv, script)
  _G.arg = {}
  for i = 0, #argv do
    _G.arg[i - script] = argv[i]
  end
end

---@async
local function run_init()
  local name = os.getenv "LUA_INIT_5_4" and "LUA_INIT_5_4" or "LUA_INIT"
  local init = os.getenv(name)
  if not init then return end
  local path = init:match "^@(.*)"
  run(path and loaded(loadfile(path)) or loaded(load(init, "=" .. name)))
end

local function print_version() print(("wick %s (%s)"):format(wick.version, _VERSION)) end

--- Gives a function that starts the prompt. Its modules keep the globals of this moment, so that
--- `type = "float32"` or `table = {}` does not end the session.
---@return async fun()
local function prepare_prompt()
  local GLOBALS = 2 -- the place in the registry from which a new chunk takes them
  local registry, standard = debug.getregistry(), {}
  for name, value in pairs(_G) do
    standard[name] = value
  end
  ---@async
  return function()
    registry[GLOBALS] = standard
    local ok, start = standard.pcall(standard.require, "wick.cli.prompt")
    registry[GLOBALS] = standard._G
    if not ok then standard.error(start, 0) end
    start()
  end
end

---@async
---@param argv string[]
local function interpret(argv)
  local request = parse(argv)
  if request.help then
    io.stdout:write(USAGE)
    return
  end
  local bare = not (request.script or request.has_code or request.version)
  local prompt = request.interactive or bare and system.is_terminal(io.stdin)
  if request.version or prompt then print_version() end
  local start_prompt = prompt and prepare_prompt()
  set_arg(argv, request.script or 0)
  run_init()
  for _, action in ipairs(request.actions) do
    action[1](action[2])
  end
  if request.script then
    local path = not request.from_stdin and argv[request.script] or nil
    run(loaded(loadfile(path)), table.unpack(arg))
  end
  if start_prompt then
    start_prompt()
  elseif bare then
    run(loaded(loadfile()))
  end
end

---@async
---@param argv string[] the command's name is at 0
---@return integer status
return function(argv)
  local subcommand = SUBCOMMANDS[argv[1]]
  if subcommand then
    set_arg(argv, 1)
    local ok, result = errors.call(require(subcommand), { table.unpack(arg) })
    return ok and result or fail(result)
  end
  local ok, problem = pcall(interpret, argv)
  return ok and 0 or fail(tostring(problem))
end
