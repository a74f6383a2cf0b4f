--- Saving all that a training run needs to go on.
local arguments = require "wick.arguments"
local core = require "wick.core"
local wick = require "wick"

local optim = {}

local KIND, VERSION = "checkpoint", 1

local GENERATOR = {
  state_dict = function() return wick.get_rng_state() end,
  load_state_dict = function(_, state) wick.set_rng_state(state) end,
}

---@param value any
---@return boolean
local function has_state(value)
  return type(value) == "table" and type(value.state_dict) == "function"
end

---@param name string
---@param parts any
---@return string[] sorted
local function names_of(name, parts)
  arguments.expect(arguments.is_plain(parts), name, "parts", "a table by name", parts)
  local names = {}
  for key in pairs(parts) do
    arguments.expect(type(key) == "string", name, "each key of parts", "a name", key)
    names[#names + 1] = key
  end
  table.sort(names)
  return names
end

--- Saves the random generator's state, and `parts` by name: the `state_dict()` of each that has one, such
--- as a module, an optimizer or a scheduler, and any other value, such as an epoch, as it is.
---@param path string
---@param parts table<string, any>
function optim.save_checkpoint(path, parts)
  local saved = { kind = KIND, version = VERSION, states = {}, values = {} }
  for _, key in ipairs(names_of("save_checkpoint", parts)) do
    if has_state(parts[key]) then
      saved.states[key] = parts[key]:state_dict()
    else
      saved.values[key] = parts[key]
    end
  end
  saved.rng_state = wick.get_rng_state()
  wick.save(path, saved)
end

---@param value any
---@return any
local function deep_copy(value)
  if core.is_tensor(value) then return value:detach():clone() end
  if not arguments.is_plain(value) then return value end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = deep_copy(item)
  end
  return copy
end

--- Loads a checkpoint into the generator and into `parts`, which may be fewer than it has, and gives
--- its other values by name. If one part does not fit, all are left as they were.
---@param path string
---@param parts table<string, any>
---@return table<string, any>
function optim.load_checkpoint(path, parts)
  local name = "load_checkpoint"
  local names, saved = names_of(name, parts), wick.load(path)
  local is_checkpoint = arguments.is_plain(saved)
    and saved.kind == KIND
    and saved.version == VERSION
  if not (is_checkpoint and arguments.is_plain(saved.states)) then
    arguments.fail(name, "%s is not from save_checkpoint, or is from a later wick", path)
  end
  local loads = { { name = "the generator", part = GENERATOR, state = saved.rng_state } }
  for _, key in ipairs(names) do
    arguments.expect(has_state(parts[key]), name, key, "an object with a state_dict", parts[key])
    if saved.states[key] == nil then arguments.fail(name, "%s has no state for %s", path, key) end
    loads[#loads + 1] = { name = key, part = parts[key], state = saved.states[key] }
  end
  for _, load in ipairs(loads) do
    -- A lazy module has no state yet to go back to.
    local ok, state = pcall(load.part.state_dict, load.part)
    load.before = ok and deep_copy(state)
  end
  for i, load in ipairs(loads) do
    local ok, problem = pcall(load.part.load_state_dict, load.part, load.state)
    if not ok then
      for j = i - 1, 1, -1 do
        if loads[j].before then loads[j].part:load_state_dict(loads[j].before) end
      end
      arguments.fail(
        name,
        "%s: %s",
        load.name,
        (tostring(problem):gsub("^.-load_state_dict: ", ""))
      )
    end
  end
  return saved.values
end

return optim
