-- Usage: fault_host sweep.lua FOLDER SCENARIO MOST FAULT...
-- Fails each request of the scenario in turn, or MOST of them spread evenly. A FAULT is a kind that
-- the host knows, and with "+" all later requests fail too. Prints each problem, then the count of
-- trials. Among the faults, "cold" leaves modules to load under them, and "named" forbids O_TMPFILE.
local host, folder, name, most = ...
local faults = { select(5, ...) }

local wick = require "wick"
local core = require "wick.core"
local scenarios = dofile((debug.getinfo(1, "S").source:match "^@(.*/)") .. "scenarios.lua")

local OLD = "the old contents"
local MEMORY = { "out of memory", "not enough memory", "Cannot allocate memory" }
local HELD = { "heap_blocks", "malloc_blocks", "descriptors", "mappings" }

wick.set_num_threads(1)
wick.manual_seed(1)
local work, conclude = scenarios.prepare[name](folder)
local target = scenarios.writes[name] and folder .. "/" .. scenarios.writes[name]

local function contents(path)
  local file = assert(io.open(path or target, "rb"))
  return file:read "*a", file:close()
end

local function restore_target()
  local file = assert(io.open(target, "wb"))
  assert(file:write(OLD) and file:close())
end

local function fingerprint(value, seen)
  if core.is_tensor(value) then return core.describe(value) .. value:tobytes() end
  if type(value) ~= "table" then return tostring(value) end
  if require("wick.static.program").is_program(value) then return wick.io.dumps(value) end
  if seen[value] then return "itself" end
  local parts = {}
  seen[value] = true
  for key, item in pairs(value) do
    parts[#parts + 1] = fingerprint(key, seen) .. "=" .. fingerprint(item, seen)
  end
  seen[value] = nil
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

local function names_a_cause(message, causes)
  for _, cause in ipairs(causes) do
    if tostring(message):find(cause, 1, true) then return true end
  end
end

--- Runs in the trial's process. What it gives must not depend on the fault.
local function judge(causes, ok, result)
  assert(ok or names_a_cause(result, causes), "the error hides its cause: " .. tostring(result))
  assert(core.is_grad_enabled() and not core.is_tracing(), "a mode was left on")
  if conclude then return fingerprint(conclude(not ok), {}) end
  local first = target and contents() or ok and fingerprint(result, {})
  assert(not target or #host.list(folder) == 1, "a temporary file was left")
  local again = fingerprint(work(), {})
  if target then again = contents() end
  assert(first == again or not ok and (not target or first == OLD), "the first result is wrong")
  return again
end

local function try(kind, nth, lasts)
  if target then restore_target() end
  local causes = kind == "disk" and { "No space left on device" } or MEMORY
  -- A new coroutine has no stack to spare, so calls allocate too.
  return coroutine.wrap(host.trial)(
    kind,
    nth,
    lasts,
    work,
    function(...) return judge(causes, ...) end
  )
end

local function problem_of_kill(trial, sound)
  if trial.status ~= 9 then return "it was not killed" end
  if contents() ~= OLD and contents() ~= sound.verdict then return "the file is not whole" end
  local left = host.list(folder)
  if #left > 2 then return "temporary files pile up" end
  -- Such a file gets a name only once it is whole.
  for _, file in ipairs(host.offers_unnamed_files(folder) and left or {}) do
    local bytes = contents(folder .. "/" .. file)
    if bytes ~= OLD and bytes ~= sound.verdict then return "a part of the file was left" end
  end
end

local function problem_of(trial, sound)
  if trial.status ~= 0 then return "it ended with the wait status " .. trial.status end
  if not trial.is_sound then return trial.verdict end
  if trial.verdict ~= sound.verdict then return "the result afterwards is wrong" end
  for _, what in ipairs(HELD) do
    local leaked = trial[what] - (what == "heap_blocks" and 0 or sound[what])
    if leaked > 0 then return ("it leaked %d %s"):format(leaked, what) end
  end
end

local function sweep(kind, lasts)
  local NEVER = 2 ^ 40
  local sound, trials = try(kind, NEVER, lasts), 0
  assert(not problem_of(sound, sound), problem_of(sound, sound))
  local stride = math.max(sound.requests / tonumber(most), 1)
  for place = (stride + 1) / 2, sound.requests, stride do
    local nth = math.floor(place)
    local problem = (kind == "kill" and problem_of_kill or problem_of)(try(kind, nth, lasts), sound)
    if problem then
      print(("%s %s%s %d: %s"):format(name, kind, lasts and "+" or "", nth, problem))
    end
    trials = trials + 1
  end
  return trials
end

local function load_modules()
  local trial = host.trial("none", 0, false, work, function(...)
    judge({}, ...)
    local loaded = {}
    for module in pairs(package.loaded) do
      loaded[#loaded + 1] = module
    end
    return table.concat(loaded, " ")
  end)
  assert(trial.is_sound, trial.verdict)
  for module in trial.verdict:gmatch "%S+" do
    require(module)
  end
end

-- Lua's own metatable for large buffers stays unfinished if memory runs out at its first use.
assert(#("x"):rep(10000) > 0)
if faults[1] ~= "cold" then load_modules() end
collectgarbage()
local trials = 0
for _, fault in ipairs(faults) do
  local kind, plus = fault:match "^(%a+)(%+?)$"
  if kind == "named" then
    host.forbid_unnamed_files()
  elseif kind ~= "cold" and (kind ~= "malloc" or host.can_fail_malloc) then
    trials = trials + sweep(kind, plus ~= "")
  end
end
print(trials .. " trials")
