--- The passes by name and by number: the built-in ones, and after them those written in Lua.
local arguments = require "wick.arguments"
local core = require "wick.core"

local unpack = table.unpack or unpack

local passes = {}

local BUILT_IN, MOST = #core.passes, 65536

---@class wick.LuaPass
---@field name string
---@field run fun(program: wick.static.Program, held: table): any `held` lives as long as the result
---@field is_backend boolean?

--- By number.
---@type table<integer, wick.LuaPass>
passes.in_lua = {}

local names, numbers = { unpack(core.passes) }, {}
for number = BUILT_IN, 1, -1 do
  numbers[names[number]] = number
end

--- The names of the built-in passes in their default order, as a new list to change and give as the
--- option `passes`; and then a list of those that were registered.
---@return string[] built_in, string[] registered
function passes.passes() return { unpack(names, 1, BUILT_IN) }, { unpack(names, BUILT_IN + 1) } end

---@param caller string the function to blame
---@param pass wick.LuaPass
function passes.add(caller, pass)
  local name = pass.name
  local is_name = type(name) == "string" and name:find "^[%w_.:]+$"
  arguments.expect(is_name, caller, "name", "a string of letters, digits and _ . :", name)
  local number = numbers[name] or #names + 1
  if number <= BUILT_IN then arguments.fail(caller, '"%s" is a built-in pass', name) end
  if number > MOST then arguments.fail(caller, "there can be at most %d passes", MOST) end
  names[number], numbers[name], passes.in_lua[number] = name, number, pass
end

--- Registers a pass, in place of any other of yours of that name. It runs where the option `passes`
--- names it. `fn(program)` gets a copy of the program before that is planned, and edits it or returns
--- another, with the same inputs and outputs.
---@param name string
---@param fn fun(program: wick.static.Program): wick.static.Program?
function passes.register_pass(name, fn)
  arguments.expect(arguments.is_callable(fn), "register_pass", "fn", "a function", fn)
  passes.add("register_pass", { name = name, run = function(program) return fn(program) end })
end

---@param caller string
---@param chosen any
---@return integer[]
local function numbers_of(caller, chosen)
  if type(chosen) == "boolean" then chosen = chosen and core.passes or {} end
  local count, list = 0, {}
  local is_table = arguments.is_plain(chosen)
  for _ in pairs(is_table and chosen or {}) do
    count = count + 1
  end
  local is_list = is_table and count == #chosen
  arguments.expect(is_list, caller, "passes", "true, false or a list of names", chosen)
  for i = 1, count do
    list[i] = numbers[chosen[i]]
    if not list[i] then
      arguments.expect(false, caller, "a pass", "one of " .. table.concat(names, ", "), chosen[i])
    elseif i > 1 and list[i] > BUILT_IN and list[i - 1] <= BUILT_IN then
      local message = '"%s" edits the program before it is planned, so it must come before "%s"'
      arguments.fail(caller, message, chosen[i], chosen[i - 1])
    end
  end
  return list
end

--- The options `passes` and `backend` as the core holds them.
---@param caller string the function to blame
---@param chosen any
---@param backend any
---@return integer[]
function passes.numbers(caller, chosen, backend)
  local list, position = numbers_of(caller, chosen), 1
  if backend == nil then return list end
  local pass = passes.in_lua[numbers[backend]]
  local expected = "a name given to register_backend"
  arguments.expect(pass and pass.is_backend, caller, "backend", expected, backend)
  while passes.in_lua[list[position]] do
    position = position + 1
  end
  table.insert(list, position, numbers[backend])
  return list
end

--- Whether a program's options name a pass in Lua.
---@param handle userdata
---@return boolean
function passes.any_in_lua(handle)
  return #names > BUILT_IN and passes.in_lua[core.program_options(handle).passes[1]] ~= nil
end

--- The handle to run in place of this one, which its passes in Lua have edited.
---@param handle userdata
---@return userdata
function passes.apply(handle)
  if not passes.any_in_lua(handle) then return handle end
  return require "wick.static.lua_passes"(handle)
end

return passes
