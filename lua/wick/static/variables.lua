--- A program's variables: captured tensors with names, by which scopes hold them. Those of one name
--- are one variable.
local arguments = require "wick.arguments"
local building = require "wick.static.building"
local core = require "wick.core"
local drafts = require "wick.static.drafts"
local graph = require "wick.static.graph"
local programs = require "wick.static.program"
local rewrite = require "wick.static.rewrite"
local scopes = require "wick.static.scope"

local variables = {}

---@param g wick.Graph
---@return wick.static.Value[]
function variables.of(g)
  local found = {}
  for _, value in ipairs(g.captures) do
    found[#found + 1] = graph.is_variable(value) and value or nil
  end
  return found
end

---@param name string the function to blame
---@param known wick.static.Value
---@param other wick.static.Value of the same name
function variables.expect_alike(name, known, other)
  if graph.type_text(known) == graph.type_text(other) and graph.is_variable(known) then return end
  local message = 'the variable "%s" is %s, but its name is taken by another value of %s'
  arguments.fail(name, message, other.name, graph.type_text(other), graph.type_text(known))
end

--- A program like this one, whose variables are the tensors that `tensor_for` gives.
---@param name string
---@param program wick.static.Program
---@param tensor_for fun(variable: wick.static.Value): wick.Tensor?
---@return wick.static.Program
local function with_variables(name, program, tensor_for)
  local g, captures = graph.of(program), {}
  for _, value in ipairs(variables.of(g)) do
    captures[value] = tensor_for(value)
  end
  if next(captures) == nil then return program end
  local handle = rewrite.runnable(name, g, { captures = captures, keeps_names = true })
  return programs.wrap(handle, program._results)
end

--- A program like this one whose variables have the values that they have in the scope.
---@param program wick.static.Program
---@param scope any
---@return wick.static.Program
function variables.snapshot(program, scope)
  scopes.expect("save", scope)
  return with_variables("save", program, function(value)
    local tensor = scopes.find(scope, value)
    return tensor and tensor:detach():requires_grad_(value.requires_grad)
  end)
end

---@param name string the function to blame
---@param program wick.static.Program
---@param variable string
---@param tensor wick.Tensor which it takes over
---@return integer id
local function declare(name, program, variable, tensor)
  building.expect_new_name(name, graph.of(program), variable)
  local id = core.draft_id(name, program._draft, tensor)
  core.set_attributes(name, program._draft, "value", id, { name = variable, persistent = true })
  return id
end

--- What to call for `program` while `builder` is recording, so that its variables become the builder's.
---@param builder wick.static.Program
---@param program wick.static.Program
---@return wick.static.Program
function variables.adopt(builder, program)
  return with_variables("program", program, function(value)
    local known = graph.of(builder).names.values[value.name]
    if known then
      variables.expect_alike("program", known, value)
      return known.data
    end
    local own = core.untraced(scopes.copy_of, value.data)
    declare("program", builder, value.name, own)
    return own
  end)
end

--- Inside `program:record`, declares a variable that starts as `initial`, and gives its symbolic
--- tensor; change that in place. `initial` may come from ops that need no input. An executor keeps
--- the variable in a scope, under its name. A program that is called, in Lua or from C, keeps it in
--- itself.
---@param name string
---@param initial wick.Tensor|number|boolean|table
---@return wick.Tensor
function variables.global_var(name, initial)
  local program = drafts.recording()
  if not program then
    arguments.fail("global_var", "call it inside program:record, and outside branches and loops")
  end ---@cast program wick.static.Program
  if core.symbol_of(initial) then
    local recipe = program:prune { fetch = { initial } }
    if recipe.inputs[1] then
      arguments.fail("global_var", 'the first value depends on input "%s"', recipe.inputs[1].name)
    end
    initial = core.untraced(recipe)
  end
  local id = declare("global_var", program, name, scopes.as_variable("global_var", initial))
  return core.draft_tensor(program._draft, id)
end

return variables
