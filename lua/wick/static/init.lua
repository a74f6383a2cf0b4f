--- Static programs.
local attributes = require "wick.static.attributes"
local backward = require "wick.static.backward"
local graph = require "wick.static.graph"
local passes = require "wick.static.passes"
local programs = require "wick.static.program"
local report = require "wick.static.report"
local scopes = require "wick.static.scope"

programs.load_methods()

local static = {
  Executor = require("wick.static.executor").Executor,
  Node = graph.Node,
  Program = programs.Program,
  Scope = scopes.Scope,
  TensorArray = require("wick.static.array").TensorArray,
  Value = graph.Value,
  append_backward = backward.append_backward,
  assert = report.assert,
  attribute_scope = attributes.attribute_scope,
  call = require("wick.static.flow").call,
  global_scope = scopes.global_scope,
  global_var = require("wick.static.variables").global_var,
  gradients = backward.gradients,
  name_scope = attributes.name_scope,
  partition = require("wick.static.partition").partition,
  passes = passes.passes,
  print = report.print,
  register_backend = require("wick.static.backends").register_backend,
  register_pass = passes.register_pass,
  trace = require("wick.static.trace").trace,
}

--- Whether a value is a program, as `wick.load` may give.
---@param value any
---@return boolean
function static.is_program(value) return programs.is_program(value) end

--- Where a compiled function or a program, called with `inputs`, first parts from the eager code: the
--- node, its Lua line and, if a pass is the cause, that pass. It gives nil if their results and all that
--- they write agree, within `assert_close`'s tolerances or `rtol` and `atol`. A plain function is
--- compiled first. A program has no eager code but its `reference` function, or else its own nodes.
--- It runs them several times, and leaves the tensors and the random sequence as they were.
---@param fn function|table
---@param inputs any[]
---@param options? {reference?: function|table, rtol?: number, atol?: number}
---@return wick.static.Difference?
function static.first_difference(fn, inputs, options)
  return require "wick.static.divergence"(fn, inputs, options)
end

return static
