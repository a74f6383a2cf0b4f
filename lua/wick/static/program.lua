--- The program object.
local arguments = require "wick.arguments"
local core = require "wick.core"
local tree = require "wick.static.tree"

local unpack = table.unpack or unpack

--- An input or an output of a program.
---@class wick.Port
---@field name string by which an input can be given
---@field shape (integer|string)[] with a string for a free dimension
---@field dtype string such as "float32"

--- A recorded function. Call it with its inputs by position, or with one table of them by name.
---@class wick.static.Program
---@field inputs wick.Port[] the `name`, `shape` and `dtype` of each input
---@field outputs wick.Port[] the same for each output
---@field nodes {op: string, place: string}[] each recorded op, and the line that called it
---@field _handle userdata
---@field _results wick.Template[]
---@field _is_flat boolean
local Program = {}

local metatable = { __name = "wick.static.Program" }

local program_module = { Program = Program }

--- Wraps a handle from the core.
---@param handle userdata
---@param results wick.Template[] how the outputs are arranged for Lua
---@return wick.static.Program
function program_module.wrap(handle, results)
  local program = { _handle = handle, _results = results, _is_flat = tree.is_flat(results) }
  program.inputs, program.outputs = core.program_ports(handle)
  return setmetatable(program, metatable)
end

---@param value any
---@return boolean
function program_module.is_program(value) return getmetatable(value) == metatable end

function metatable:__index(key)
  if key ~= "nodes" then return Program[key] end
  self.nodes = core.program_nodes(self._handle)
  return self.nodes
end

--- Arranges what core.run_program gives.
---@param program wick.static.Program
---@param ... any
---@return any ...
function program_module.results(program, ...)
  if program._is_flat then return ... end
  return tree.unflatten(program._results, { ... })
end

---@param program wick.static.Program
---@param named table
---@return any[]
local function by_position(program, named)
  local names, values = { "*" }, {}
  for i, input in ipairs(program.inputs) do
    names[i + 1], values[i] = input.name, named[input.name]
  end
  arguments.parse("program", names, named)
  return values
end

---@param program wick.static.Program
---@param ... any
---@return wick.Tensor[]
local function input_tensors(program, ...)
  local values, count = { ... }, select("#", ...)
  if count == 1 and arguments.is_options(values[1]) then
    values = by_position(program, values[1])
  elseif count > #program.inputs then
    arguments.fail("program", "takes %d inputs, got %d", #program.inputs, count)
  end
  for i, input in ipairs(program.inputs) do
    local value, kind = values[i], type(values[i])
    if value == nil then arguments.fail("program", 'input "%s" is missing', input.name) end
    local is_data = kind == "table" or kind == "number" or kind == "boolean"
    arguments.expect(
      is_data or core.is_tensor(value),
      "program",
      'input "' .. input.name .. '"',
      "a tensor",
      value
    )
    if is_data then values[i] = core.from_table(value, input.dtype) end
    -- An outer program would keep this one tensor for all its runs, which may write to it.
    if is_data and core.is_tracing() then values[i] = values[i]:clone() end
  end
  return values
end

---@param program wick.static.Program
---@param ... any
---@return any ...
function metatable.__call(program, ...)
  if core.takes_as_given(program._handle, ...) then
    return program_module.results(program, core.run_program(program._handle, ...))
  end
  local tensors = input_tensors(program, ...)
  return program_module.results(
    program,
    core.run_program(program._handle, unpack(tensors, 1, #program.inputs))
  )
end

--- Takes the arguments of a call and runs the program in the background. Everything comes out as if
--- it had run at this moment, but its results have no gradient history.
---@param ... any
---@return wick.Run
function Program:start(...)
  local function arrange(...) return program_module.results(self, ...) end
  return require("wick.static.background").start(self._handle, input_tensors(self, ...), arrange)
end

function metatable:__tostring() return require("wick.static.text")(self) end

--- `traces` and `plans` so far, and for the latest run: `nodes` as traced, `kernels` after passes,
--- `streams`, the arena's size with and without reuse (`arena_bytes`, `unshared_bytes`), and the
--- most of it that is in use at once (`peak_live_bytes`).
---@return table<string, integer>
function Program:stats()
  local stats = core.program_stats(self._handle)
  stats.traces = 1
  return stats
end

--- Stores the program with the present values of the tensors it captured, for `wick.load`.
---@param path string
function Program:save(path) require("wick.io").save(path, self) end

--- Whether any node writes to an existing tensor.
---@return boolean
function Program:has_inplace()
  for _, node in ipairs(self.nodes) do
    if
      (node --[[@as table]]).writes
    then
      return true
    end
  end
  return false
end

arguments.guard_all(Program, "program", metatable)

setmetatable(Program, {
  __call = function()
    arguments.fail("Program", "programs come from wick.static.trace or wick.load")
  end,
})

return program_module
