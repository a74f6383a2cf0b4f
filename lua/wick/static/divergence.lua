--- Finding the first node at which a program parts from the eager code.
---
--- A replay of its nodes, held against the eager calls, shows what tracing has frozen. If those agree,
--- ever shorter beginnings of the program are planned and held against their replays.
local analysis = require "wick.static.analysis"
local arguments = require "wick.arguments"
local compare = require "wick.testing.compare"
local compile = require "wick.static.compile"
local core = require "wick.core"
local graph = require "wick.static.graph"
local passes = require "wick.static.passes"
local programs = require "wick.static.program"
local results = require "wick.profiler.results"
local rewrite = require "wick.static.rewrite"
local trials = require "wick.static.trials"
local values = require "wick.testing.values"

local NAME = "first_difference"

--- Where a program first differs. `tostring` gives the message.
---@class wick.static.Difference
---@field op string? the op's name; none if no one call is to blame
---@field name string? of its node
---@field place string? the file and line that called it
---@field cause "trace"|"plan" whether the recorded nodes differ from the eager calls, or the kernels from the nodes
---@field pass string? a pass without which the node agrees
---@field message string all that, and how far off it is
local Difference = { __tostring = function(self) return self.message end }

---@param call {op: string, name: string, place: string}
---@param cause string
---@param detail string
---@return wick.static.Difference
local function blame(call, cause, detail)
  local place = call.place ~= "" and (" (%s)"):format(call.place) or ""
  local message = ("the first node that differs is %s%s: %s"):format(call.name, place, detail)
  local found = { op = call.op, name = call.name, place = call.place, cause = cause }
  found.message = message
  return setmetatable(found, Difference)
end

--- How the first of some named tensors differs from its like, if one does.
---@param actual wick.Outcome
---@param expected wick.Outcome
---@param closeness wick.testing.Closeness
---@return string?
local function differs(actual, expected, closeness)
  for i = 1, math.max(#actual, #expected) do
    local got, due = actual[i] and actual[i].value, expected[i] and expected[i].value
    local is_like = core.is_tensor(got) and core.is_tensor(due) and got.dtype == due.dtype
    -- Comparing in Lua is slow, and most are equal.
    local problem = not (is_like and got:equal(due)) and compare(got, due, closeness)
    if problem then return ("%s: %s"):format((actual[i] or expected[i]).name, problem) end
  end
  return nil
end

-- ---- The nodes against the eager calls ----

--- A call with copies of its results, and for each tensor argument its value and the call that made it.
---@class wick.SeenCall: wick.profiler.Call
---@field key string its op, line and turn there, which its twin in the other run has too
---@field outcome wick.Outcome
---@field sources {value: wick.Tensor, call: wick.SeenCall?}[]

---@param trial wick.Trial
---@param fn function|table
---@param by_line boolean whether both runs come from the same lines
---@return wick.Outcome, table<integer|string, wick.SeenCall> in order and by key
local function record_calls(trial, fn, by_line)
  local calls, turns, made = {}, {}, {}
  local function see(call)
    local site = ("%s %s %s"):format(call.op, call.is_gradient, by_line and call.place or "")
    turns[site] = (turns[site] or 0) + 1
    call.key, call.outcome, call.sources = site .. " " .. turns[site], {}, {}
    for _, operand in ipairs(call.operands) do
      if core.is_tensor(operand) then
        table.insert(call.sources, made[core.identity(operand)] or { value = operand })
      end
    end
    results.each(call, function(_, tensor, position)
      -- It holds the tensor, so that no other gets its identity.
      local source = { value = tensor:clone(), call = call, tensor = tensor }
      made[core.identity(tensor)] = source
      table.insert(call.outcome, { name = "result " .. position, value = source.value })
    end)
    calls[#calls + 1], calls[call.key] = call, call
  end
  return trial:run(function(...) return results.watch(see, fn, ...) end), calls
end

local FROZEN = "; a trace keeps the Lua values and the path that it met"

--- The blame for a call that only one run makes, if either of these is one.
---@param node wick.SeenCall?
---@param call wick.SeenCall?
---@param nodes table<integer|string, wick.SeenCall>
---@param eager table<integer|string, wick.SeenCall>
---@return wick.static.Difference?
local function blame_lone(node, call, nodes, eager)
  if node and not eager[node.key] and node.op ~= "clone" and not core.internal[node.op] then
    return blame(node, "trace", "the eager code makes no such call" .. FROZEN)
  elseif call and not nodes[call.key] then
    return blame(call, "trace", "only the eager code makes this call" .. FROZEN)
  end
  return nil
end

--- Constants and loops make calls that have no twin, so one is blamed only for a value that differs.
---@param trial wick.Trial
---@param fn function|table
---@param replay function
---@param by_line boolean
---@param closeness wick.testing.Closeness
---@return wick.static.Difference?
local function against_eager(trial, fn, replay, by_line, closeness)
  local expected, eager = record_calls(trial, fn, by_line)
  local actual, nodes = record_calls(trial, replay, by_line)
  local problem = differs(actual, expected, closeness)
  if not problem then return nil end
  for _, node in ipairs(nodes) do
    local call = node.op ~= "clone" and eager[node.key] -- loops make their own, and it changes nothing
    local detail = call and differs(node.outcome, call.outcome, closeness)
    for i, source in ipairs(detail and node.sources or {}) do
      local twin = call and call.sources[i]
      local found = twin
        and compare(source.value, twin.value, closeness)
        and blame_lone(source.call, twin.call, nodes, eager)
      if found then return found end
    end
    if detail then return blame(node, "trace", detail .. FROZEN) end
  end
  -- The paths part after the last twins.
  local first_node, first_call = #nodes + 1, #eager + 1
  while first_node > 1 and not eager[nodes[first_node - 1].key] do
    first_node = first_node - 1
  end
  while first_call > 1 and not nodes[eager[first_call - 1].key] do
    first_call = first_call - 1
  end
  local unblamed = { cause = "trace", message = "no call differs, but " .. problem .. FROZEN }
  return blame_lone(nodes[first_node], eager[first_call], nodes, eager)
    or setmetatable(unblamed, Difference)
end

-- ---- The plan against the nodes ----

--- The values that the first `count` nodes leave for later ones, or for the caller.
---@param g wick.Graph
---@param count integer
---@return wick.static.Value[]
local function live_values(g, count)
  local live, is_output = {}, {}
  for _, value in ipairs(g.outputs) do
    is_output[value] = true
  end
  for position = 1, count do
    for _, value in ipairs(g.nodes[position].outputs) do
      local is_live = is_output[value]
      for _, consumer in ipairs(value.consumers) do
        is_live = is_live or consumer.position > count
      end
      local maker = analysis.origin(value).producer
      local may_be_unset = count < #g.nodes and maker and maker.op:find "^empty"
      if is_live and not may_be_unset then live[#live + 1] = value end
    end
  end
  return live
end

--- How the plan of the first `count` nodes differs from their replay, if it does.
---@param trial wick.Trial
---@param g wick.Graph
---@param count integer
---@param closeness wick.testing.Closeness
---@param options table? instead of the program's
---@return string?
local function beginning_differs(trial, g, count, closeness, options)
  local kept, live, names = {}, live_values(g, count), {}
  for position = 1, count do
    kept[g.nodes[position]] = true
  end
  local function add_outputs(copier)
    for i, value in ipairs(live) do
      names[i] = value.name
      core.draft_output(NAME, copier.draft, "output" .. i, copier:tensor(value, NAME))
    end
  end
  local handle = rewrite.runnable(NAME, g, { kept = kept, finish = add_outputs, options = options })
  local expected = trial:run(trials.replayer(handle), names)
  return differs(trial:run(trials.runner(passes.apply(handle)), names), expected, closeness)
end

--- The last pass without which the beginning agrees; later ones build on earlier ones.
---@param g wick.Graph
---@param agrees fun(options: table): boolean
---@return string?
local function guilty_pass(g, agrees)
  local chosen = core.program_options(g.source).passes
  for at = #chosen, 1, -1 do
    local options = core.program_options(g.source)
    local number = table.remove(options.passes, at)
    if agrees(options) then return core.passes[number] or passes.in_lua[number].name end
  end
  return nil
end

---@param trial wick.Trial
---@param program wick.static.Program
---@param closeness wick.testing.Closeness
---@return wick.static.Difference?
local function against_replay(trial, program, closeness)
  local g = graph.of(program)
  local agreeing, differing = 0, #g.nodes
  local problem = beginning_differs(trial, g, differing, closeness)
  if not problem or differing == 0 then return nil end
  while differing - agreeing > 1 do
    local middle = math.floor((agreeing + differing) / 2)
    local found = beginning_differs(trial, g, middle, closeness)
    if found then
      differing, problem = middle, found
    else
      agreeing = middle
    end
  end
  local pass = guilty_pass(
    g,
    function(options) return not beginning_differs(trial, g, differing, closeness, options) end
  )
  local cure = pass and ("; it agrees without the pass %s"):format(pass) or ""
  local found = blame(g.nodes[differing], "plan", problem .. cure)
  found.pass = pass
  return found
end

local SIGNATURE = { "*", "reference", "rtol", "atol" }

---@param fn any
---@param inputs any[]
---@param options? {reference?: function|table, rtol?: number, atol?: number}
---@return wick.static.Difference?
return function(fn, inputs, options)
  arguments.expect(arguments.is_callable(fn), NAME, "fn", "a function, a module or a program", fn)
  local is_list = arguments.is_plain(inputs) and not arguments.is_options(inputs)
  arguments.expect(is_list, NAME, "inputs", "a list of arguments", inputs)
  local given = arguments.parse(NAME, SIGNATURE, options)
  for _, key in ipairs { "rtol", "atol" } do
    local is_valid = given[key] == nil or type(given[key]) == "number" and given[key] >= 0
    arguments.expect(is_valid, NAME, key, "a number that is not negative", given[key])
  end
  local eager, program, tensors = given.reference, fn, nil
  arguments.expect(
    eager == nil or arguments.is_callable(eager),
    NAME,
    "reference",
    "a function",
    eager
  )
  if core.is_tracing() then arguments.fail(NAME, "a trace has no values to compare") end
  if programs.is_program(fn) then
    inputs = programs.input_tensors(fn, values.unpack(inputs))
  else
    local original
    original, program, tensors = compile.open(fn, values.unpack(inputs))
    eager = eager or original
  end
  local closeness = { rtol = given.rtol, atol = given.atol, equal_nan = true }
  return trials.within(program, tensors or inputs, function(trial)
    local replay = trials.runner(programs.unedited(program))
    local function call_eager() return eager(values.unpack(inputs)) end
    local function call_nodes(...) return programs.results(program, replay(...)) end
    return eager and against_eager(trial, call_eager, call_nodes, not given.reference, closeness)
      or against_replay(trial, program, closeness)
  end)
end
