--- Building a program by hand. Such a program holds a draft, from which those that run are made.
local arguments = require "wick.arguments"
local check_options = require "wick.static.options"
local class = require "wick.class"
local core = require "wick.core"
local drafts = require "wick.static.drafts"
local gradients = require "wick.gradients"
local graph = require "wick.static.graph"
local names = require "wick.static.names"
local passes = require "wick.static.passes"
local programs = require "wick.static.program"
local rewrite = require "wick.static.rewrite"
local specs = require "wick.static.spec"

local building = {}

---@class wick.static.Program
local Program = {}
building.methods = Program

--- Makes `draft` all that the program is.
---@param program wick.static.Program
---@param draft userdata
---@param heirs? {nodes: table, values: table} the objects for its nodes and values
function building.adopt(program, draft, heirs)
  local old = program._draft
  if old then drafts.open[core.trace_id(old)] = nil end
  core.take_over(draft)
  if old then core.close_draft(old) end
  program._source, program._draft = draft, draft
  program._handle, program.inputs, program.outputs = nil, nil, nil
  drafts.open[core.trace_id(draft)] = program
  graph.renew(program, heirs)
  programs.note_edit(program)
end

--- A program around a draft.
---@param draft userdata
---@param results wick.Template[]
---@return wick.static.Program
function building.wrap(draft, results)
  local program = programs.blank(results)
  building.adopt(program, draft)
  return program
end

---@param options wick.ProgramOptions?
---@return wick.static.Program
function building.new(options)
  return building.wrap(
    gradients.enable_grad(core.open_draft, check_options("Program", options)),
    {}
  )
end

--- Replaces a program's nodes with copies, or leaves it as it was if that fails. `copy_nodes` copies
--- them, with any changes.
---@param name string the function to blame
---@param program wick.static.Program
---@param copy_nodes fun(copier: wick.Copier, g: wick.Graph)
---@param tracked? table<wick.static.Value, boolean> inputs that require gradients from now on
function building.edit(name, program, copy_nodes, tracked)
  if program._is_recording or program._is_editing then
    arguments.fail(name, "the program cannot be edited inside its record or insert")
  end
  local g, old = graph.of(program), program._draft
  local copier ---@type wick.Copier
  local function fill(draft)
    copier = rewrite.copier(name, draft, { prefix = "", hint = "which is removed" })
    for _, value in ipairs(g.inputs) do
      local spec = rewrite.spec_of(value)
      spec.requires_grad = value.requires_grad or (tracked and tracked[value])
      copier:input(value, spec)
    end
    for _, value in ipairs(g.captures) do
      copier:capture(value)
    end
    copy_nodes(copier, g)
    copier:outputs(g)
    if old then building.lend_tensors(copier, old) end
  end
  program._is_editing = true
  local ok, draft = pcall(rewrite.draft, g, nil, fill)
  program._is_editing = nil
  if not ok then error(draft, 0) end
  building.adopt(program, draft, { nodes = copier.nodes, values = copier.values })
end

--- Lets the tensors that users hold of the old draft stand for the values copied so far.
---@param copier wick.Copier
---@param old userdata
function building.lend_tensors(copier, old)
  local tensors = {}
  for id, value in pairs(copier.values) do
    tensors[value.id] = core.draft_tensor(copier.draft, id)
  end
  core.borrow_tensors(copier.name, copier.draft, old, tensors)
end

--- Gives a traced or loaded program a draft, so that it can change.
---@param name string
---@param program wick.static.Program
---@return wick.Graph
function building.open(name, program)
  if program._is_editing then arguments.fail(name, "inside insert, only ops can be added") end
  if not program._draft then
    building.edit(name, program, function(copier, g) copier:copy(g.nodes) end)
  end
  return graph.of(program)
end

--- The draft as it is now, as a handle.
---@param program wick.static.Program
---@return userdata
function building.finished(program)
  local g = graph.of(program)
  g.derived.finished = g.derived.finished or rewrite.runnable("program", g, { keeps_names = true })
  return g.derived.finished
end

--- The handle that runs the program as it is now.
---@param program wick.static.Program
---@return userdata
function building.handle(program)
  local g = graph.of(program)
  g.derived.handle = g.derived.handle or passes.apply(programs.unedited(program))
  return g.derived.handle
end

---@param name string
---@param g wick.Graph
---@param wanted any
function building.expect_new_name(name, g, wanted)
  arguments.expect(type(wanted) == "string" and wanted ~= "", name, "name", "a string", wanted)
  if names.is_taken(g.names, wanted) then arguments.fail(name, 'the name "%s" is taken', wanted) end
end

--- Adds an input, described as for `wick.spec` or by one, and gives its symbolic tensor.
---@param name string|wick.Port
---@param shape (integer|string)[]?
---@param dtype? string
---@return wick.Tensor
function Program:input(name, shape, dtype)
  local spec = specs.is_spec(name) and name or specs.parse("input", name, shape, dtype)
  local g = building.open("input", self)
  building.expect_new_name("input", g, spec.name)
  return core.draft_input("input", g.source, spec)
end

--- Adds a value to what calling the program returns.
---@param name string
---@param value wick.Tensor|wick.static.Value|string
function Program:output(name, value)
  arguments.expect(type(name) == "string" and name ~= "", "output", "name", "a string", name)
  local g = building.open("output", self)
  local found = graph.find("output", g, value)
  for _, port in ipairs(g.output_ports) do
    if port.name == name then arguments.fail("output", 'two outputs are named "%s"', name) end
  end
  if (g.names.values[name] or found) ~= found then
    arguments.fail("output", 'the name "%s" is taken', name)
  end
  core.draft_output("output", g.source, name, found:tensor())
  table.insert(self._results, { tensor = #g.outputs + 1 })
  programs.note_edit(self)
end

---@param program wick.static.Program
---@param was_recording boolean?
---@param outer wick.static.Program?
---@param ok boolean
---@param ... any
---@return any ...
local function end_recording(program, was_recording, outer, ok, ...)
  program._is_recording, drafts.builder = was_recording, outer
  programs.note_edit(program)
  if not ok then error((...), 0) end
  return ...
end

--- Calls `fn(...)` and adds a node for every op in it, also those that take no symbolic tensor, such
--- as `wick.randn` or an optimizer's step. Returns what `fn` returns. If it raises, its nodes so far stay.
---@param fn function|table
---@param ... any
---@return any ...
function Program:record(fn, ...)
  arguments.expect(arguments.is_callable(fn), "record", "the first argument", "a function", fn)
  if drafts.recording() == self then return fn(...) end
  if core.is_tracing() then
    arguments.fail("record", "another program, or a branch or loop, is being recorded")
  end
  local draft, was_recording = building.open("record", self).source, self._is_recording
  local outer = drafts.builder
  self._is_recording, drafts.builder = true, self
  return end_recording(self, was_recording, outer, pcall(core.record, draft, fn, ...))
end

--- The value that has this name, or that a symbolic or captured tensor stands for.
---@param reference string|wick.Tensor
---@return wick.static.Value
function Program:value(reference) return graph.find("value", graph.of(self), reference) end

--- Names the captures from position `first` on that are parameters or buffers of a module.
---@param source userdata
---@param module wick.nn.Module
---@param first integer
---@param is_taken fun(name: string): boolean
---@param counts table<string, integer> the latest number in a prefix, by class
function building.name_captures(source, module, first, is_taken, counts)
  local paths, prefix, kind = {}, "", class.name_of(module)
  if first > select(3, core.program_counts(source)) then return end
  for _, member in ipairs(require("wick.nn.tree").descendants(module)) do
    local key = member.kind ~= "module" and core.identity(member.value)
    if key then paths[key] = paths[key] or member.name end
  end
  local function clashes()
    for _, path in pairs(paths) do
      if is_taken(prefix .. path) then return true end
    end
    return false
  end
  while clashes() do
    counts[kind] = (counts[kind] or 1) + 1
    prefix = ("%s_%d."):format(kind, counts[kind])
  end
  for position = first, (select(3, core.program_counts(source))) do
    local id, tensor = core.program_capture(source, position)
    local path = paths[core.identity(tensor)]
    if path then core.set_attributes("trace", source, "value", id, { name = prefix .. path }) end
  end
end

---@param program wick.static.Program
---@param module wick.nn.Module
---@param first integer
---@param ok boolean
---@param ... any
---@return any ...
local function end_module(program, module, first, ok, ...)
  program._is_in_module, program._class_counts = nil, program._class_counts or {}
  local known = program._graph.names
  building.name_captures(
    program._draft,
    module,
    first,
    function(name) return names.is_taken(known, name) end,
    program._class_counts
  )
  if not ok then error((...), 0) end
  return ...
end

--- Calls a module's `forward`. With a symbolic argument every op in it is recorded.
---@param forward function
---@param module wick.nn.Module
---@param ... any
---@return any ...
function building.call_module(forward, module, ...)
  local program = drafts.among(...) or drafts.recording()
  if not program or program._is_in_module then return forward(module, ...) end
  local first = #graph.of(program).captures + 1
  program._is_in_module = true
  return end_module(program, module, first, pcall(Program.record, program, forward, module, ...))
end

return building
