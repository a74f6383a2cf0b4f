--- Back ends: passes that hand subgraphs to a user's code, which a custom op then calls.
local analysis = require "wick.static.analysis"
local arguments = require "wick.arguments"
local attach_gradients = require "wick.static.group_gradients"
local building = require "wick.static.building"
local core = require "wick.core"
local gradients = require "wick.gradients"
local grouping = require "wick.static.grouping"
local partition = require "wick.static.partition"
local passes = require "wick.static.passes"
local rewrite = require "wick.static.rewrite"

local unpack = table.unpack or unpack

local backends = {}

--- A subgraph that a back end has claimed.
---@class wick.Claim
---@field key string by which a node refers to it
---@field compile function
---@field subgraph wick.static.Program
---@field inputs wick.Port[]
---@field outputs wick.Port[]
---@field is_fed boolean[] for each input of the group, whether it is one of the subgraph too
---@field run function? what `compile` gave
---@field stamp string? of the captures at that time

---@type table<string, wick.Claim>
local claims, claim_count = setmetatable({}, { __mode = "v" }), 0

---@param key string
---@return wick.Claim
local function claim_of(key) return claims[key] or error(key .. " is gone with its program", 0) end

---@param key string
---@param ... {shape: any[], dtype: string}
---@return any ...
local function infer(key, ...)
  local claim, given, free, results = claim_of(key), { ... }, {}, {}
  for i, port in ipairs(claim.inputs) do
    for dim, size in ipairs(port.shape) do
      if type(size) == "string" then free[size] = given[i].shape[dim] end
    end
  end
  for i, port in ipairs(claim.outputs) do
    results[i] = { dtype = port.dtype, shape = {} }
    for dim, size in ipairs(port.shape) do
      results[i].shape[dim] = type(size) == "number" and size or free[size] or "?"
    end
  end
  return unpack(results)
end

--- A back end may keep the weights in a form of its own, so it starts again when they change.
---@param key string
---@param ... wick.Tensor
---@return any ...
local function forward(key, ...)
  local claim = claim_of(key)
  local stamp = core.capture_stamp(claim.subgraph._source)
  if stamp ~= claim.stamp then
    local run = claim.compile(claim.subgraph)
    if not arguments.is_callable(run) then
      error(
        ("compile must return a function for %s, got %s"):format(key, arguments.describe(run)),
        0
      )
    end
    claim.run, claim.stamp = run, stamp
  end
  return claim.run(...)
end

--- Gives a test of what, beyond the rules of every group, a custom op can stand for.
---@param g wick.Graph
---@return fun(node: wick.static.Node): boolean
local function claim_test(g)
  local shown, takes_gradients = {}, false
  for _, value in ipairs(g.outputs) do
    local memory = analysis.memory_of(value)
    shown[memory] = (shown[memory] or 0) + 1
  end
  for _, node in ipairs(g.nodes) do
    takes_gradients = takes_gradients or node._uses_grads
  end
  return function(node)
    for _, value in ipairs(node.inputs) do
      if value._is_number and value.kind ~= "number" then return false end
    end
    for _, value in ipairs(node.outputs) do
      -- Its results are new memory, which a caller could tell from a view.
      local first, results = analysis.origin(value), shown[analysis.memory_of(value)] or 0
      local most = analysis.is_outside(value) and 0 or 1
      if first.producer ~= node and results > most then return false end
      if takes_gradients and value.requires_grad then return false end
    end
    return node.op ~= "detach"
  end
end

---@param name string
---@param compile function
---@param g wick.Graph
---@param group wick.Unit
---@param may_change fun(value: wick.static.Value): boolean
---@return wick.Claim
local function new_claim(name, compile, g, group, may_change)
  claim_count = claim_count + 1
  local claim = { key = name .. "_" .. claim_count, compile = compile, is_fed = {} }
  local inputs, kept, results, options = {}, {}, {}, core.program_options(g.source)
  for i, value in ipairs(group.inputs) do
    claim.is_fed[i] = value.kind ~= "capture" or may_change(value)
    if claim.is_fed[i] then inputs[#inputs + 1] = value end
  end
  for _, node in ipairs(group.nodes) do
    kept[node] = true
  end
  local function finish(copier)
    for i, value in ipairs(group.outputs) do
      core.draft_output(name, copier.draft, value.name, copier:tensor(value, name))
      results[i] = { tensor = i }
    end
  end
  options.reuse_outputs, options.dump_passes = false, false
  local recipe =
    { inputs = inputs, kept = kept, finish = finish, keeps_names = true, options = options }
  claim.subgraph = building.wrap(rewrite.derive(name, g, recipe).draft, results)
  claim.inputs, claim.outputs = core.program_ports(claim.subgraph._source)
  claims[claim.key] = claim
  return claim
end

--- Calls the custom op on those of a group's inputs that are its subgraph's too.
---@param call function
---@param claim wick.Claim
---@param tensors wick.Tensor[]
---@return wick.Tensor[]
local function call_claim(call, claim, tensors)
  local fed = {}
  for i, tensor in ipairs(tensors) do
    if claim.is_fed[i] then fed[#fed + 1] = tensor end
  end
  return { gradients.no_grad(call, claim.key, unpack(fed)) }
end

local DEFINITION = { "*", "supports", "compile", "min_size", defaults = { min_size = 1 } }

--- Registers a back end, in place of any other of that name, for the option `backend`. It claims the
--- groups that `partition` would make of `supports` and `min_size` (1). `compile(subgraph)` gets each
--- as a program before it first runs, and again after a write to its captures. It returns a function
--- from the subgraph's inputs to its outputs. Gradients are computed natively.
---@param name string
---@param definition {supports: string[]|function, compile: function, min_size?: integer}
function backends.register_backend(name, definition)
  local caller = "register_backend"
  local is_table = arguments.is_plain(definition) and definition[1] == nil
  arguments.expect(is_table, caller, "the definition", "a table of fields by name", definition)
  local given = arguments.parse(caller, DEFINITION, definition)
  local rules = partition.rules(caller, given.supports, given.min_size)
  arguments.expect(
    arguments.is_callable(given.compile),
    caller,
    "compile",
    "a function",
    given.compile
  )
  local call
  local function run(program, held)
    local g = building.open(name, program)
    local can_claim, may_change, claim_for = claim_test(g), analysis.write_test(g), {}
    local function accepts(node) return can_claim(node) and rules.accepts(node) end
    local units = grouping.units(g, { name = name, accepts = accepts, min_size = rules.min_size })
    for _, group in ipairs(units) do
      if group.is_group then
        held[#held + 1] = new_claim(name, given.compile, g, group, may_change)
        claim_for[group] = held[#held]
      end
    end
    partition.replace(name, program, units, function(copier, group)
      local tensors = {}
      for i, value in ipairs(group.inputs) do
        tensors[i] = copier:tensor(value, name)
      end
      local results = call_claim(call, claim_for[group], tensors)
      return attach_gradients(claim_for[group].key, group, tensors, results, may_change)
    end)
  end
  passes.add(caller, { name = name, run = run, is_backend = true })
  local custom_op = require("wick.autograd.custom_op").custom_op
  call = custom_op("backend:" .. name, { forward = forward, infer = infer })
end

return backends
