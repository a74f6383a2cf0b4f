--- Recording a function as a program.
local arguments = require "wick.arguments"
local check_options = require "wick.static.options"
local core = require "wick.core"
local probing = require "wick.static.probing"
local programs = require "wick.static.program"
local spec = require "wick.static.spec"
local tree = require "wick.static.tree"
local watch = require "wick.watch"

local unpack = table.unpack or unpack

local trace = {}

-- Lua cannot intercept `n == 4` on a free size, so the function is also traced at these.
local PROBED_SIZES = { 1, 2, 3, 4, 8 }

---@param value any
---@return boolean
local function holds_traced_value(value)
  local waiting, seen = { value }, {}
  while #waiting > 0 do
    local item = table.remove(waiting)
    if select(2, core.untraced(core.describe, item)) == false then return true end
    if type(item) == "table" and not seen[item] then
      seen[item] = true
      for _, inner in next, item do
        waiting[#waiting + 1] = inner
      end
    end
  end
  return false
end

--- A program repeats no Lua assignment, so each run would start from the state that the trace met.
---@param name string
---@param snapshot wick.Snapshot
local function refuse_traced_state(name, snapshot)
  local culprit
  for _, reading in ipairs(snapshot.advanced) do
    if holds_traced_value(reading.fields[reading.key]) then culprit = reading.key end
  end
  if culprit == nil then return end
  for _, reading in ipairs(snapshot.advanced) do
    watch.restore(reading)
  end
  local message = 'the function stores a new tensor in the field "%s", which a program cannot repeat; '
    .. "make such state beforehand, as one uncompiled call does, and change it in place, as with copy_"
  arguments.fail(name, message, tostring(culprit))
end

--- The function gets copies of tables, so the caller would never see a change.
---@param name string
---@param templates wick.Template[]
---@param symbolic wick.Tensor[]
---@param ... any the arguments after the call
local function refuse_changed_arguments(name, templates, symbolic, ...)
  local tensors = tree.match(templates, ...)
  local is_unchanged = tensors ~= nil
  for i, tensor in ipairs(tensors or {}) do
    is_unchanged = is_unchanged and tensor == symbolic[i]
  end
  if is_unchanged then return end
  local message = "the function assigns to a table among its arguments, which a program cannot repeat; "
    .. "return the new value, or change a tensor in place, as with copy_"
  arguments.fail(name, message)
end

--- Traces `fn` on arguments that have an input wherever the templates have a tensor.
---@param name string the function to blame
---@param fn function|table
---@param templates wick.Template[]
---@param inputs (wick.Port|wick.Tensor)[]
---@param options table
---@return wick.static.Program, wick.Snapshot the fields that it read
function trace.record(name, fn, templates, inputs, options)
  local results
  local snapshot, handle = watch.record(core.trace, function(symbolic)
    local given = { tree.unflatten(templates, symbolic) }
    local outputs, names
    results, outputs, names =
      tree.flatten(name, "output", core.is_tensor, fn(unpack(given, 1, #templates)))
    refuse_changed_arguments(name, templates, symbolic, unpack(given, 1, #templates))
    return outputs, names
  end, inputs, options)
  refuse_traced_state(name, snapshot)
  return programs.wrap(handle, results), snapshot
end

---@param specs wick.Port[]
---@param size integer
---@return wick.Port[]? nil if no dimension is free
local function with_free_sizes(specs, size)
  local fixed, any_free = {}, false
  for i, input in ipairs(specs) do
    fixed[i] = { name = input.name, dtype = input.dtype, shape = {} }
    for j, given in ipairs(input.shape) do
      any_free = any_free or type(given) == "string"
      fixed[i].shape[j] = type(given) == "string" and size or given
    end
  end
  return any_free and fixed or nil
end

---@param value any
---@return boolean
local function is_input(value) return spec.is_spec(value) or core.is_tensor(value) end

---@param program wick.static.Program
---@param module any
local function name_weights(program, module)
  local taken = {}
  for _, input in ipairs(program.inputs) do
    taken[input.name] = true
  end
  require("wick.static.building").name_captures(
    program._source,
    module,
    1,
    function(name) return taken[name] end,
    {}
  )
end

--- Records a function or module as a program. `inputs` lists its arguments: a `wick.spec` or an
--- example tensor for each input, and any plain values, which are fixed. Raises if the function
--- does other things at other sizes of a free dimension.
---@param fn function|table
---@param inputs any[]
---@param options? wick.ProgramOptions
---@return wick.static.Program
function trace.trace(fn, inputs, options)
  arguments.expect(
    arguments.is_callable(fn),
    "trace",
    "the first argument",
    "a function or a module",
    fn
  )
  local is_list = arguments.is_plain(inputs) and not arguments.is_options(inputs)
  arguments.expect(is_list, "trace", "inputs", "a list of wick.spec", inputs)
  local checked = check_options("trace", options)
  local templates, specs, paths = tree.flatten("trace", "input", is_input, unpack(inputs))
  for i, example in ipairs(specs) do
    if core.is_tensor(example) then specs[i] = spec.spec(paths[i], example) end
  end
  local answers = {}
  local is_traced, program =
    probing.pcall(answers, trace.record, "trace", fn, templates, specs, checked)
  if not is_traced then error(program, 0) end
  if require("wick.nn.tree").is_module(fn) then name_weights(program, fn) end
  for _, size in ipairs(PROBED_SIZES) do
    local fixed = with_free_sizes(specs, size)
    if not fixed then break end
    -- A size that the function rejects says nothing about the others.
    local ok, other = probing.pcall(answers, trace.record, "trace", fn, templates, fixed, checked)
    local op, place = nil, nil
    if ok then
      op, place = core.program_difference(program._source, other._source)
    end
    if op then
      local message = "the function takes another path when its free dimensions are %d, at %s (%s); "
        .. "give that size in the spec, or use wick.compile, which traces for each shape"
      arguments.fail("trace", message, size, op, place)
    end
  end
  return program
end

return trace
