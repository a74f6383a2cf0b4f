--- The program object.
local arguments = require "wick.arguments"
local core = require "wick.core"
local drafts = require "wick.static.drafts"
local passes = require "wick.static.passes"
local tree = require "wick.static.tree"
local watch = require "wick.watch"

local unpack = table.unpack or unpack

--- A graph of ops. Call it with its inputs by position, or with one table of them by name.
--- `wick.static.Program(options)` makes an empty one, to build by hand.
---@class wick.static.Program
---@field inputs wick.Port[] the `name`, `shape` and `dtype` of each input
---@field outputs wick.Port[] the same for each output
---@field nodes wick.static.Node[] the op calls, in order
---@field captures wick.static.Value[] the tensors and numbers that it holds on to
---@field _source userdata its draft, or else its handle
---@field _handle userdata what runs, after any passes in Lua
---@field _draft userdata?
---@field _graph wick.Graph
---@field _results wick.Template[]
---@field _is_flat boolean
---@field _copies table<wick.static.Value, wick.static.Value> by the values that they are copies of
---@field _sources table<wick.static.Program, boolean>
---@field _edits {edits: integer}
---@field _class_counts table<string, integer>?
---@field _is_recording boolean?
---@field _is_editing boolean?
---@field _is_in_module boolean?
---@overload fun(options: wick.ProgramOptions?): wick.static.Program
local Program = {}

local metatable = { __name = "wick.static.Program" }

local program_module = { Program = Program }

--- A program that has no nodes yet.
---@param results wick.Template[] how the outputs are arranged for Lua
---@return wick.static.Program
function program_module.blank(results)
  local program =
    { _results = results, _is_flat = tree.is_flat(results), _copies = {}, _sources = {} }
  program._edits = { edits = 0 }
  return setmetatable(program, metatable)
end

--- Wraps a handle from the core.
---@param handle userdata
---@param results wick.Template[]
---@return wick.static.Program
function program_module.wrap(handle, results)
  local program = program_module.blank(results)
  program._source = handle
  if not passes.any_in_lua(handle) then program._handle = handle end
  program.inputs, program.outputs = core.program_ports(handle)
  return program
end

---@param value any
---@return boolean
function program_module.is_program(value) return getmetatable(value) == metatable end

--- The handle of the program's own nodes, which no pass has edited.
---@param program wick.static.Program
---@return userdata
function program_module.unedited(program)
  if not rawget(program, "_draft") then return program._source end
  return require("wick.static.building").finished(program)
end

--- Loads the methods that a program which is only run has no use for.
function program_module.load_methods()
  for _, part in ipairs { "building", "composing", "editing", "inference", "text" } do
    for name, method in pairs(require("wick.static." .. part).methods) do
      Program[name] = arguments.guard(method, name, "program", metatable)
    end
  end
end

-- The fields that change as a program is built, and their keys in its description.
local DESCRIBED =
  { nodes = "nodes", captures = "captures", inputs = "input_ports", outputs = "output_ports" }

function metatable:__index(key)
  if DESCRIBED[key] then return require("wick.static.graph").of(self)[DESCRIBED[key]] end
  if key == "_handle" then return require("wick.static.building").handle(self) end
  if not Program[key] and not Program.record and tostring(key):find "^%a" then
    program_module.load_methods()
  end
  return Program[key]
end

--- Arranges what core.run_program gives.
---@param program wick.static.Program
---@param ... any
---@return any ...
function program_module.results(program, ...)
  if program._is_flat then return ... end
  return tree.unflatten(program._results, { ... })
end

--- The tensor for an input, from a tensor, a table or a number.
---@param name string the function to blame
---@param input wick.Port|wick.static.Value
---@param value any
---@return wick.Tensor
function program_module.as_input(name, input, value)
  if core.is_tensor(value) then return value end
  local what = 'input "' .. input.name .. '"'
  local is_data = type(value) == "table" or type(value) == "number" or type(value) == "boolean"
  arguments.expect(is_data, name, what, "a tensor", value)
  local ok, tensor = pcall(core.from_table, value, input.dtype)
  if not ok then
    arguments.fail(name, "%s: %s", what, (tostring(tensor):gsub("^.-tensor: ", "")))
  end
  -- An outer program would keep this one tensor for all its runs, which may write to it.
  return core.is_tracing() and tensor:clone() or tensor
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

--- The tensors for the arguments of a call.
---@param program wick.static.Program
---@param ... any
---@return wick.Tensor[]
function program_module.input_tensors(program, ...)
  local values, count = { ... }, select("#", ...)
  if count == 1 and arguments.is_options(values[1]) then
    values = by_position(program, values[1])
  elseif count > #program.inputs then
    arguments.fail("program", "takes %d inputs, got %d", #program.inputs, count)
  end
  for i, input in ipairs(program.inputs) do
    if values[i] == nil then arguments.fail("program", 'input "%s" is missing', input.name) end
    values[i] = program_module.as_input("program", input, values[i])
  end
  return values
end

local input_tensors = program_module.input_tensors

--- Notes a change, so that a compiled function that has called the program traces again.
---@param program wick.static.Program
function program_module.note_edit(program)
  watch.set(program._edits, "edits", program._edits.edits + 1)
end

--- What a trace records for a call of the program.
---@param program wick.static.Program
---@return wick.static.Program
local function inlined(program)
  watch.get(program._edits, "edits")
  local builder = drafts.builder
  if not builder or core.root_trace_id() ~= core.trace_id(builder._draft) then return program end
  return require("wick.static.variables").adopt(builder, program)
end

---@param program wick.static.Program
---@param ... any
---@return any ...
local function call(program, ...)
  local builder = next(drafts.open) and drafts.among(...)
  if builder then return builder:record(program, ...) end
  local is_tracing = core.is_tracing()
  if is_tracing then program = inlined(program) end
  local handle = is_tracing and program_module.unedited(program) or program._handle
  if core.takes_as_given(handle, ...) then
    return program_module.results(program, core.run_program(handle, ...))
  end
  local tensors = input_tensors(program, ...)
  return program_module.results(
    program,
    core.run_program(handle, unpack(tensors, 1, #program.inputs))
  )
end

metatable.__call = core.program_caller(call)

--- Takes the arguments of a call and runs the program in the background. Everything comes out as if
--- it had run at this moment, but its results have no gradient history.
---@param ... any
---@return wick.Run
function Program:start(...)
  local as_started = program_module.blank { unpack(self._results) }
  local function arrange(...) return program_module.results(as_started, ...) end
  return require("wick.static.background").start(self._handle, input_tensors(self, ...), arrange)
end

function metatable:__tostring() return require("wick.static.text").pseudo_code(self) end

--- `traces` and `plans` so far, and for the latest run: `nodes` as traced, `kernels` after passes,
--- `streams`, the arena's size with and without reuse (`arena_bytes`, `unshared_bytes`), and the
--- most of it that is in use at once (`peak_live_bytes`).
---@return table<string, integer>
function Program:stats()
  local stats = core.program_stats(self._handle)
  stats.traces, stats.nodes = 1, core.program_counts(self._source)
  return stats
end

--- The figures of what has not run yet.
---@return table<string, integer>
function program_module.idle_stats()
  return {
    plans = 0,
    nodes = 0,
    kernels = 0,
    streams = 0,
    arena_bytes = 0,
    unshared_bytes = 0,
    peak_live_bytes = 0,
  }
end

--- Stores the program with the present values of the tensors it captured, for `wick.load`. Its
--- variables start from their values in `scope`, if one is given.
---@param path string
---@param options? {scope: wick.static.Scope?}
function Program:save(path, options)
  local scope = arguments.parse("save", { "*", "scope" }, options).scope
  require("wick.io").save(
    path,
    scope and require("wick.static.variables").snapshot(self, scope) or self
  )
end

--- Whether any node writes to an existing tensor.
---@return boolean
function Program:has_inplace()
  for _, node in ipairs(self.nodes) do
    if node.writes then return true end
  end
  return false
end

arguments.guard_all(Program, "program", metatable)

setmetatable(Program --[[@as table]], {
  __call = function(_, options) return require("wick.static.building").new(options) end,
})

return program_module
