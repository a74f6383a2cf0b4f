--- Plugging programs into each other.
local arguments = require "wick.arguments"
local core = require "wick.core"
local editing = require "wick.static.editing"
local graph = require "wick.static.graph"
local programs = require "wick.static.program"
local rewrite = require "wick.static.rewrite"
local scopes = require "wick.static.scope"
local variables = require "wick.static.variables"

local composing = {}

---@class wick.static.Program
local Program = {}
composing.methods = Program

---@param input wick.static.Value
---@param plug any
---@return wick.static.Program, wick.static.Value
local function plug_of(input, plug)
  if programs.is_program(plug) then
    local outputs = graph.of(plug).outputs
    if #outputs == 1 then return plug, outputs[1] end
    local message = 'the program for "%s" has %d outputs; give one as program:value(name)'
    arguments.fail("compose", message, input.name, #outputs)
  end
  local is_value = graph.is_value(plug) and plug._graph.program
  arguments.expect(is_value, "compose", input.name, "a program, or a value of one", plug)
  return plug._graph.program, graph.find("compose", graph.of(plug._graph.program), plug)
end

---@param input wick.static.Value
---@param output wick.static.Value
local function check_fit(input, output)
  local fits = input.dtype == output.dtype and #input.shape == #output.shape
  for i, size in ipairs(fits and input.shape or {}) do
    fits = fits and (type(size) == "string" or size == output.shape[i])
  end
  if fits then return end
  local message = 'input "%s" must be %s, but gets %s'
  arguments.fail("compose", message, input.name, graph.type_text(input), graph.type_text(output))
end

--- What the parts have in common, by name.
---@class wick.Common
---@field inputs table<string, {value: wick.static.Value, tensor: wick.Tensor}>
---@field variables table<string, {value: wick.static.Value, tensor: wick.Tensor}>
---@field dims table<string, wick.Copier> which part has each free dimension

---@param common wick.Common
---@param copier wick.Copier
---@param value wick.static.Value
local function add_input(common, copier, value)
  local first = common.inputs[value.name]
  if first then
    check_fit(value, first.value)
    return copier:give(value, first.tensor)
  end
  local spec = rewrite.spec_of(value)
  for i, size in ipairs(spec.shape) do
    while type(size) == "string" and (common.dims[size] or copier) ~= copier do
      size = size .. "_"
    end
    if type(size) == "string" then
      spec.shape[i], common.dims[size] = size, copier
    end
  end
  copier:input(value, spec)
  common.inputs[value.name] = { value = value, tensor = copier.given[value] }
end

--- Copies a part whole. The inputs that it has been given stay as they are.
---@param common wick.Common
---@param copier wick.Copier
---@param g wick.Graph
local function add_part(common, copier, g)
  for _, input in ipairs(g.inputs) do
    if not copier.given[input] then add_input(common, copier, input) end
  end
  for _, value in ipairs(variables.of(g)) do
    local first = common.variables[value.name]
      or { value = value, tensor = core.untraced(scopes.copy_of, value.data) }
    variables.expect_alike("compose", first.value, value)
    common.variables[value.name] = first
    copier:capture(value, first.tensor)
  end
  copier:copy(g.nodes)
end

--- A new program in which other programs feed this one's inputs: `head:compose{features = body}`.
--- For one with several outputs give `body:value(name)`. The inputs that are left, theirs first, are
--- the new program's. Inputs of one name become one, as do variables; a free dimension whose name
--- another part has gains a `_`. The nodes of `body` get the prefix `features/`.
---@param plugs table<string, wick.static.Program|wick.static.Value>
---@return wick.static.Program
function Program:compose(plugs)
  local g, copiers, known = graph.of(self), {}, { "*" }
  for i, input in ipairs(g.inputs) do
    known[i + 1] = input.name
  end
  local expected = ("a table such as {%s = other}"):format(known[2] or "x")
  arguments.expect(arguments.is_options(plugs), "compose", "the argument", expected, plugs)
  arguments.parse("compose", known, plugs)
  local common, outer = { inputs = {}, variables = {}, dims = {} }, nil
  rewrite.draft(g, nil, function(draft)
    outer = rewrite.copier("compose", draft, { prefix = "" })
    for _, input in ipairs(g.inputs) do
      if plugs[input.name] ~= nil then
        local program, output = plug_of(input, plugs[input.name])
        check_fit(input, output)
        if not copiers[program] then
          copiers[program] = rewrite.copier("compose", draft, { prefix = input.name .. "/" })
          add_part(common, copiers[program], output._graph)
        end
        outer:give(input, copiers[program]:tensor(output, input.name))
      end
    end
    add_part(common, outer, g)
    outer:outputs(g)
  end)
  copiers[self] = outer
  return editing.copy_from(self._results, copiers)
end

return composing
