-- A script for the sandbox that calls whatever it can reach with whatever it has got, while its
-- finalisers, metamethods and callbacks free, rearrange and swap those things. SEED and CALLS come first.
-- luacheck: read globals SEED CALLS
local unpack = table.unpack or unpack
if jit then jit.off() end -- as a host does that limits a script's time
math.randomseed(SEED)
wick.manual_seed(SEED)
wick.set_num_threads(2)
local report = print
_G.print = function() end

local function pick(list) return list[math.random(#list)] end

local function sorted_keys(t)
  local keys = {}
  for key in next, t do
    keys[#keys + 1] = (type(key) == "string" or type(key) == "number") and key or nil
  end
  table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
  return keys
end

local functions = {}
for _, module in ipairs {
  wick,
  wick.nn,
  wick.linalg,
  wick.fft,
  wick.autograd,
  wick.static,
  wick.io,
  wick.image,
} do
  for _, name in ipairs(sorted_keys(module)) do
    local is_setting = name:find "^set_" or name == "help" or name == "seed"
    if type(module[name]) == "function" and not is_setting then
      table.insert(functions, module[name])
    end
  end
end

local function stale_flags()
  wick.full({ 2, 3 }, 0xfe, { dtype = "uint8" }):free()
  return wick.empty(2, 3, { dtype = "bool" })
end

local function net() return wick.nn.Sequential { wick.nn.Linear(3, 3), wick.nn.ReLU() } end
local function traced() return wick.static.trace(net(), { wick.spec("x", { "n", 3 }) }) end

local MAKERS = {
  function() return wick.randn(2, 3) end,
  function() return wick.randn(2, 3, { requires_grad = true }):exp() end,
  function() return wick.randn(3, 2):t() end,
  function() return wick.randn(1, 1, 4, 4) end,
  function() return wick.randn(3):expand(2, 3) end,
  function() return wick.empty_strided({ 2, 3 }, { math.random(0, 9), math.random(0, 9) }) end,
  function() return wick.randint(1, 3, { 2 }) end,
  function() return wick.empty(2, { dtype = "int64" }) end,
  function() return wick.zeros(0, 3) end,
  stale_flags,
  net,
  traced,
  function() return wick.compile(net()) end,
  function() return traced():start(wick.ones(2, 3)) end,
  function() return wick.io.dumps(traced()) end,
  function() return wick.to_dlpack(wick.ones(2, 3)) end,
}
local PLAIN =
  { 1, 1, 2, 2, 3, -1, 0, 0.5, true, false, "float64", "bool", "int64", { 2, 3 }, { 1 } }
local pool, lists, depth = {}, { {} }, 0
for i = 1, 40 do
  pool[i] = pick(MAKERS)()
end

local call_something

local function some_field(t)
  for _ = 1, math.random(0, 2) do
    local inner = t[pick(sorted_keys(t)[1] and sorted_keys(t) or { 1 })]
    t = type(inner) == "table" and getmetatable(inner) == nil and inner or t
  end
  return t, sorted_keys(t)[1] and pick(sorted_keys(t)) or 1
end

local MISCHIEF = {
  function() pick(pool):free() end,
  function() wick.no_grad(wick.ones(1).set_, pick(pool), pick(pool)) end,
  function() pick(pool).grad = nil end,
  function() pick(pool):requires_grad_(math.random(2) == 1) end,
  function() pool[math.random(#pool)] = pick(MAKERS)() end,
  function() collectgarbage(pick { "collect", "step" }) end,
  function() table.remove(pick(lists)) end,
  function() setmetatable(pick(pool), getmetatable(pick(pool))) end,
  function()
    local object, key = some_field(pick(pool))
    local other, other_key = some_field(pick(pool))
    rawset(object, key, rawget(other, math.random(2) == 1 and key or other_key))
  end,
  function()
    local object, key = some_field(pick(pool))
    rawset(
      object,
      math.random(2) == 1 and key or pick { "keys", "items" },
      pick { pick(PLAIN), object }
    )
  end,
  function() call_something() end,
}

local function meddle()
  if depth > 2 then return end
  depth = depth + 1
  pcall(pick(MISCHIEF))
  depth = depth - 1
end

-- Its tensor comes back to life while its own finaliser is still to run.
local function leave_finaliser()
  local held = pick(MAKERS)()
  local function revive()
    pool[math.random(#pool)] = held
    meddle()
  end
  getmetatable(newproxy and newproxy(true) or setmetatable({}, { __gc = revive })).__gc = revive
end

local turns = 0
local function callback(...)
  turns = turns + 1
  assert(turns < 20, "enough")
  meddle()
  return math.random(2) == 1 and pick(pool) or (...)
end
local MEDDLER = { __index = callback, __len = callback, __tostring = callback, __call = callback }

local function argument()
  local kind = math.random(12)
  if kind <= 6 then return pick(pool) end
  if kind <= 9 then return pick(PLAIN) end
  if kind == 10 then return callback end
  local list = { pick(MAKERS)(), math.random(2) == 1 and pick(pool) or nil }
  lists[math.random(8) % (#lists + 1) + 1] = list
  return kind == 11 and list or setmetatable(math.random(2) == 1 and list or {}, MEDDLER)
end

local METHODS = {}
for name in
  ("size stride get set copy_ totable tobytes item backward register_hook set_ wait start stats"):gmatch "%S+"
do
  METHODS[#METHODS + 1] = function(self, ...) return self[name](self, ...) end
end
METHODS[#METHODS + 1] = function(self, ...) return self(...) end
METHODS[#METHODS + 1] = function(self, key) return self[key], tostring(self) end
METHODS[#METHODS + 1] = function(self, key, value) self[key] = value end

local succeeded = 0
function call_something()
  local args = { pick(pool) }
  for i = 2, math.random(4) do
    args[i] = argument()
  end
  local fn, way = pick(math.random(3) == 1 and METHODS or functions), math.random(8)
  local ok, result = pcall(function()
    if way == 1 then return wick.profiler.Monitor(meddle):run(fn, unpack(args)) end
    return (way == 2 and wick.compile(fn) or fn)(unpack(args))
  end)
  succeeded = succeeded + (ok and 1 or 0)
  local is_large = wick.is_tensor(result) and select(2, pcall(result.numel, result)) ~= 6
  if ok and (type(result) == "userdata" or type(result) == "table") and not is_large then
    pool[math.random(#pool)] = result
  end
end

for turn = 1, CALLS do
  turns = 0
  if turn % 500 == 1 then pcall(collectgarbage, pick { "incremental", "generational" }) end
  pcall(leave_finaliser)
  pcall(call_something)
  pcall(MISCHIEF[5])
end
if _VERSION == "Lua 5.3" then depth = math.huge end -- it hangs if it collects while it closes
report(succeeded)
