--- Running the passes that are written in Lua, on a copy of a program.
local arguments = require "wick.arguments"
local building = require "wick.static.building"
local core = require "wick.core"
local gradients = require "wick.gradients"
local graph = require "wick.static.graph"
local passes = require "wick.static.passes"
local programs = require "wick.static.program"
local rewrite = require "wick.static.rewrite"

local NAME = "passes"

--- What the passes want kept for as long as the handle that they made.
---@type table<userdata, table>
local held_by = setmetatable({}, { __mode = "k" })

--- What callers rely on. A pass may lose track of a size, so results are known only by their dims.
---@param program wick.static.Program
---@return string
local function signature_of(program)
  local inputs, outputs = {}, {}
  for i, port in ipairs(program.inputs) do
    inputs[i] = port.name .. ": " .. graph.type_text(port)
  end
  for i, port in ipairs(program.outputs) do
    outputs[i] = ("%s of %d dims"):format(port.dtype, #port.shape)
  end
  return ("(%s) -> (%s)"):format(table.concat(inputs, ", "), table.concat(outputs, ", "))
end

---@param title string
---@param program wick.static.Program
local function dump(title, program)
  for line in ("-- " .. title .. "\n" .. tostring(program)):gmatch "[^\n]+" do
    if print then print(line) end
  end
end

---@param pass wick.LuaPass
---@param program wick.static.Program
---@param held table
---@return wick.static.Program
local function run_pass(pass, program, held)
  local before, result = signature_of(program), pass.run(program, held)
  if programs.is_program(result) then program = result end
  local after = signature_of(program)
  if after ~= before then
    arguments.fail(NAME, '"%s" changed the program from %s to %s', pass.name, before, after)
  end
  return program
end

---@param handle userdata
---@return userdata
local function run_all(handle)
  -- The copy has only the built-in passes, so that a pass can run it.
  local options, chosen, held = core.program_options(handle), {}, {}
  while passes.in_lua[options.passes[1]] do
    chosen[#chosen + 1] = passes.in_lua[table.remove(options.passes, 1)]
  end
  local source = programs.wrap(handle, {})
  local copier = rewrite.derive(NAME, graph.of(source), { keeps_names = true, options = options })
  local results = {}
  for i = 1, #source.outputs do
    results[i] = { tensor = i }
  end
  local program = building.wrap(copier.draft, results)
  if options.dump_passes then dump("traced", program) end
  for _, pass in ipairs(chosen) do
    program = run_pass(pass, program, held)
    if options.dump_passes then dump(pass.name, program) end
  end
  local edited = rewrite.runnable(NAME, graph.of(program), { options = options })
  held_by[edited] = held
  return edited
end

---@param handle userdata
---@return userdata
return function(handle) return core.untraced(gradients.no_grad, run_all, handle) end
