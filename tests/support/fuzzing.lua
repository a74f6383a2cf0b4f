-- Calls functions with wrong and extreme arguments. Lists that a function accepts are varied in
-- turn, and options are named as its errors name them, so calls get past the first check.
local class = require "wick.class"
local core = require "wick.core"
local wick = require "wick"

local unpack = table.unpack or unpack

local fuzzing = {}

local MOST_INSTRUCTIONS, MOST_BYTES = 2e7, 2 ^ 22

local function pick(list) return list[math.random(#list)] end

local SIZES = { 0, 1, 2, 2, 2, 2, 3 }
local USUAL = { 1, 1, 2, 2, 2, 2, 3, 0.5, 0.5 }
local EXTREME = {
  0,
  -1,
  -2,
  9,
  1.5,
  -0.5,
  1e-30,
  2 ^ 31,
  2 ^ 53,
  2 ^ 62,
  -2 ^ 63,
  1e300,
  math.huge,
  -math.huge,
  0 / 0,
}
local DTYPES = { "float64", "float16", "int64", "int64", "int8", "uint8", "bool" }
local WORDS = {
  "",
  "x",
  "x",
  "n",
  "cpu",
  "float32",
  "int64",
  "mean",
  "none",
  "same",
  "tanh",
  "%s",
  "a\0b",
  "\255",
}

local function number()
  local chosen = pick(math.random(3) > 1 and USUAL or EXTREME)
  return math.tointeger and math.random(4) > 1 and math.tointeger(chosen) or chosen
end

local function tensor()
  local shape = {}
  for i = 1, pick { 0, 1, 1, 2, 2, 2, 3, 3, 4, 5 } do
    shape[i] = pick(SIZES)
  end
  local x = wick.full(shape, pick { 1, 1, 1, 2, 0, -1, 0.5, 1e9, 0 / 0 })
  if math.random(3) == 1 then x = x:to(pick(DTYPES)) end
  if math.random(6) == 1 then x = x:transpose(1, -1) end
  if math.random(40) == 1 then
    x:free()
    return x
  end
  return x:is_floating_point() and math.random(3) == 1 and x:detach():requires_grad_() or x
end

local OBJECTS = {
  function() return wick.nn.Linear(2, 2) end,
  function() return wick.nn.Linear(2, 2):parameters() end,
  function() return wick.nn.GRUCell(2, 2) end,
  function() return wick.optim.SGD(wick.nn.Linear(2, 2):parameters(), 0.1) end,
  function() return wick.static.trace(wick.exp, { wick.spec("x", { "n", 2 }) }) end,
  function() return { wick.spec("x", { "n", 2 }) } end,
  function()
    return function(x) return x end
  end,
  function()
    return function() return tensor() end
  end,
  function()
    return function() end
  end,
  function()
    return function() error("the user's own error", 0) end
  end,
  function() return coroutine.create(print) end,
  function() return io.stdin end,
  function() return setmetatable({}, {}) end,
  function()
    local loop = {}
    loop[1] = loop
    return loop
  end,
}

local value

local function list(depth)
  local items, make = {}, pick { number, number, tensor, value }
  for i = 1, pick { 0, 1, 2, 2, 2, 3 } do
    items[i] = make(depth + 1)
  end
  return items
end

function value(depth)
  local kind = math.random(depth < 3 and 20 or 15)
  if kind <= 5 then return tensor() end
  if kind <= 11 then return number() end
  if kind <= 13 then return pick(WORDS) end
  if kind == 14 then return math.random(2) == 1 end
  if kind == 15 then return nil end
  if kind <= 17 then return list(depth) end
  return pick(OBJECTS)()
end

local function arguments_for(memory)
  local args = { n = pick { 0, 1, 1, 2, 2, 2, 3, 3, 4 } }
  local known = #memory.accepted > 0 and math.random(4) > 1 and pick(memory.accepted)
  if known then
    args = { n = known.n + (math.random(4) == 1 and 1 or 0), unpack(known, 1, known.n) }
    if args.n > 0 and math.random(3) > 1 then args[math.random(args.n)] = value(1) end
  end
  -- Many functions take several of a kind.
  local make = pick { value, value, number, tensor }
  for i = 1, known and 0 or args.n do
    args[i] = (math.random(5) > 1 and make or value)(1)
  end
  if math.random(3) == 1 then
    args.n = args.n + 1
    args[args.n] = { [memory.names[1] and pick(memory.names) or "unknown"] = value(1) or false }
  end
  return args
end

local function stop() error("it ran for too long", 0) end

local function attempt(memory, fn, ...)
  local args, fixed = arguments_for(memory), { n = select("#", ...), ... }
  for i = 1, args.n do
    fixed[fixed.n + i] = args[i]
  end
  debug.sethook(stop, "", MOST_INSTRUCTIONS)
  local ok, result = pcall(fn, unpack(fixed, 1, fixed.n + args.n))
  debug.sethook()
  if fn == wick.set_memory_limit then wick.set_memory_limit(MOST_BYTES) end
  if ok then
    table.insert(memory.accepted, args)
    return result
  end
  -- Lua itself puts such a place first, when wick's own code trips over a value.
  if
    type(result) ~= "string"
    or result:find "%[wick%]/[%w_/]+%.lua:%d+:"
    or result:find "ran for too long"
    or result:find "^attempt to"
    or result:find "stack overflow"
  then
    local shown = {}
    for i = 1, args.n do
      shown[i] = require("wick.arguments").describe(args[i])
    end
    error(("%s(%s): %s"):format(memory.name, table.concat(shown, ", "), tostring(result)), 0)
  end
  for name in (not memory.names[1] and result:match "[Ii]t takes ([%w_, ]+)$" or ""):gmatch "[%w_]+" do
    table.insert(memory.names, name)
  end
end

local function new_memory(name) return { name = name, accepted = {}, names = {} } end

--- The names of a table's public members, sorted.
function fuzzing.public_names(members)
  local names = {}
  for name in pairs(members) do
    if type(name) == "string" and name:find "^%a" then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

local function methods_of(object)
  local methods, holder = {}, rawget(object, class.CLASS) or getmetatable(object).__index
  if wick.static.is_program(object) then holder = wick.static.Program end
  while type(holder) == "table" do
    for _, name in ipairs(fuzzing.public_names(holder)) do
      -- `init` is the constructor's business, and the rest of a cell's protocol is unroll's.
      local is_inner = name == "init"
        or name == "extend"
        or name == "run" and holder.run ~= wick.static.Executor.run
      if type(holder[name]) == "function" and not is_inner then methods[#methods + 1] = name end
    end
    holder = getmetatable(holder) and getmetatable(holder).__index
  end
  return methods
end

--- Calls an object, or one of its methods, `count` times.
function fuzzing.use(name, object, count, memories)
  local methods, is_callable = methods_of(object), getmetatable(object).__call
  for _ = 1, (is_callable or methods[1]) and count or 0 do
    local method = methods[1] and (not is_callable or math.random(4) == 1) and pick(methods) or ""
    memories[method] = memories[method] or new_memory(name .. ":" .. method)
    if method == "" then
      attempt(memories[method], object)
    else
      attempt(memories[method], object[method], object)
    end
  end
  assert(type(tostring(object)) == "string")
end

--- Calls a function or a class `count` times, and uses the objects that it gives. Raises unless each
--- call ends soon, with results or with a message that is not from a slip inside wick.
function fuzzing.call(name, fn, count)
  local memory, memories, uses = new_memory(name), {}, 0
  wick.set_memory_limit(MOST_BYTES)
  for _ = 1, count do
    local result = attempt(memory, fn)
    local is_object = type(result) == "table"
      and getmetatable(result)
      and not class.is_class(result)
    if is_object and uses < count then
      uses = uses + 10
      fuzzing.use(name .. "()", result, 10, memories)
    end
  end
  assert(core.is_grad_enabled() and not core.is_tracing(), "a mode was left on")
end

return fuzzing
