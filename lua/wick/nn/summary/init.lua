--- The table of a model's layers or nodes, with its totals.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local layers = require "wick.nn.summary.layers"
local nodes = require "wick.nn.summary.nodes"
local programs = require "wick.static.program"
local spec = require "wick.static.spec"
local text = require "wick.display.text"
local tree = require "wick.nn.tree"
local values = require "wick.static.tree"

local NAME = "summary"
local COUNTS = { "trainable", "frozen", "shared" }
local MOST_SHAPES = 3

--- A call of a layer, or a node.
---@class wick.nn.SummaryRow
---@field name string
---@field type string its class or op
---@field depth integer 0 for the model itself
---@field outputs wick.Port[]? none if it was not called
---@field parameters wick.Tensor[] its own; left out of what the user gets
---@field [string] any

--- What is found out about a model.
---@class wick.nn.Survey
---@field rows wick.nn.SummaryRow[]
---@field inputs wick.Port[]?
---@field buffers wick.Tensor[]
---@field is_trainable fun(parameter: wick.Tensor): boolean
---@field output_bytes number?
---@field has_free_sizes boolean?

--- What `nn.summary` returns. Counts are of elements. Once it has been printed, `tostring` gives only
--- a line of totals.
---@class wick.nn.Summary
---@field rows table[] each with its `name`, `type`, `depth`, `trainable`, `frozen`, `shared`, and `outputs` if it ran: a `shape` and `dtype` for each
---@field parameters integer trainable and frozen ones, each counted once
---@field trainable integer those that require gradients
---@field frozen integer the others
---@field shared integer those that more than one row uses
---@field buffers integer counted apart from parameters
---@field parameter_bytes integer their memory
---@field buffer_bytes integer that of the buffers
---@field output_bytes integer? that of the innermost layers' or the nodes' outputs, with 1 for a free dimension
---@field text string the table

---@param summary wick.nn.Summary
---@return string
local function totals_text(summary)
  local shared = summary.shared > 0
    and ("; %s shared, counted once"):format(text.count(summary.shared))
  return ("%s trainable, %s frozen%s"):format(
    text.count(summary.trainable),
    text.count(summary.frozen),
    shared or ""
  )
end

local UNPRINTED = { __name = "wick.nn.Summary", __tostring = function(self) return self.text end }
local PRINTED = {
  __name = "wick.nn.Summary",
  __tostring = function(self)
    return ("summary of %s parameters"):format(text.count(self.parameters))
  end,
}

--- Counts each parameter in the first row that has it. A row below `depth` goes into the one above.
---@param survey wick.nn.Survey
---@param depth number
---@return wick.nn.Summary
local function count(survey, depth)
  local summary = { rows = {}, output_bytes = survey.output_bytes } ---@type any
  for key in
    ("parameters trainable frozen shared buffers parameter_bytes buffer_bytes"):gmatch "%S+"
  do
    summary[key] = 0
  end
  local uses, shown = {}, {}
  for _, row in ipairs(survey.rows) do
    if row.depth <= depth then
      shown = { name = row.name, type = row.type, depth = row.depth, outputs = row.outputs }
      shown.trainable, shown.frozen, shown.shared = 0, 0, 0
      table.insert(summary.rows, shown)
    end
    for _, parameter in ipairs(row.parameters) do
      local size, use = parameter:numel(), (uses[parameter] or 0) + 1
      local column = use > 1 and "shared"
        or survey.is_trainable(parameter) and "trainable"
        or "frozen"
      uses[parameter], shown[column] = use, shown[column] + size
      if use <= 2 then summary[column] = summary[column] + size end
      if use == 1 then
        summary.parameter_bytes = summary.parameter_bytes + size * parameter:element_size()
      end
    end
  end
  summary.parameters = summary.trainable + summary.frozen
  for _, buffer in ipairs(survey.buffers) do
    summary.buffers = summary.buffers + buffer:numel()
    summary.buffer_bytes = summary.buffer_bytes + buffer:numel() * buffer:element_size()
  end
  return summary
end

--- Shapes, each after its dtype unless that is float32.
---@param ports wick.Port[]?
---@return string
local function shapes_text(ports)
  local parts = {}
  for i, port in ipairs(ports or {}) do
    parts[i] = i > MOST_SHAPES and ("and %d more"):format(#ports - MOST_SHAPES)
      or text.type_of(port):gsub("^float32 ", "")
    if i > MOST_SHAPES then break end
  end
  return ports and table.concat(parts, " ") or "not called"
end

---@param summary wick.nn.Summary
---@param survey wick.nn.Survey
---@param heading string of the first column
---@return string
local function table_text(summary, survey, heading)
  local rows =
    { { heading, heading == "Node" and "Op" or "Type", "Output", "Trainable", "Frozen", "Shared" } }
  for i, row in ipairs(summary.rows) do
    local indent = ("  "):rep(math.max(row.depth - 1, 0))
    local name = row.depth == 0 and "(model)" or text.name(row.name, 44)
    -- A bare Module only holds others, as in a ProgramModule.
    rows[i + 1] = {
      indent .. name,
      text.name(row.type, 40),
      shapes_text(row.outputs or row.type == "Module" and {} or nil),
    }
    for _, column in ipairs(COUNTS) do
      table.insert(rows[i + 1], row[column] > 0 and text.count(row[column]) or "-")
    end
  end
  for _, row in ipairs(survey.inputs and {} or rows) do
    table.remove(row, 3)
  end
  local lines = text.columns(survey.inputs and "lllrrr" or "llrrr", rows)
  local rule = ("-"):rep(text.length(lines[1]))
  table.insert(lines, 2, rule)
  lines[#lines + 1] = rule
  local function add(label, form, ...) lines[#lines + 1] = ("%-12s" .. form):format(label, ...) end
  add(
    "Parameters",
    "%s in %s: %s",
    text.count(summary.parameters),
    text.bytes(summary.parameter_bytes),
    totals_text(summary)
  )
  if summary.buffers > 0 then
    add("Buffers", "%s in %s", text.count(summary.buffers), text.bytes(summary.buffer_bytes))
  end
  if survey.inputs and survey.inputs[1] then add("Inputs", "%s", shapes_text(survey.inputs)) end
  if summary.output_bytes then
    add(
      "Outputs",
      "%s in all%s",
      text.bytes(summary.output_bytes),
      survey.has_free_sizes and ", with 1 for each free dimension" or ""
    )
  end
  return table.concat(lines, "\n")
end

---@param value any
---@return boolean
local function is_input(value) return core.is_tensor(value) or spec.is_spec(value) end

--- The model's arguments, and the options. A last table with a tensor in it is an argument.
---@param ... any
---@return {n: integer, [integer]: any}, table<string, any>
local function parse(...)
  local given, options = { n = select("#", ...), ... }, nil
  local last = given[given.n]
  local is_named = arguments.is_options(last)
    and not select(2, values.flatten(NAME, "", is_input, last))[1]
  if is_named or arguments.is_plain(last) and next(last) == nil then
    options, given[given.n], given.n = last, nil, given.n - 1
  end
  while given.n > 0 and given[given.n] == nil do
    given.n = given.n - 1
  end
  if given.n == 1 and arguments.is_plain(given[1]) and given[1][1] ~= nil then
    if type(given[1][1]) == "number" or type(given[1][1]) == "string" then
      arguments.fail(
        NAME,
        'an input is a tensor or a spec; for a shape, give wick.spec("x", shape)'
      )
    end
    given = { n = #given[1], (table.unpack or unpack)(given[1]) }
  end
  options = arguments.parse(
    NAME,
    { "*", "depth", "print", defaults = { depth = 1e9, print = true } },
    options
  )
  local is_depth = type(options.depth) == "number" and options.depth >= 1 and options.depth % 1 == 0
  arguments.expect(is_depth, NAME, "depth", "a whole number from 1", options.depth)
  arguments.expect(type(options.print) == "boolean", NAME, "print", "true or false", options.print)
  return given, options
end

---@param model any
---@param ... any
---@return wick.nn.Summary
return function(model, ...)
  local is_model = arguments.is_callable(model) and not class.is_class(model)
  arguments.expect(is_model, NAME, "the model", "a module, a program or a function", model)
  local given, options = parse(...)
  model = layers.uncompiled(model)
  local survey
  if tree.is_module(model) then
    survey = layers.survey(model, given, is_input)
  elseif programs.is_program(model) then
    survey = nodes.survey(model, given)
  else
    if given.n == 0 then arguments.fail(NAME, "a function needs example inputs or specs") end
    survey = nodes.survey(
      require("wick.static.trace").trace(model, { (table.unpack or unpack)(given, 1, given.n) }),
      { n = 0 }
    )
  end
  local summary = count(survey, options.depth)
  summary.text = table_text(summary, survey, tree.is_module(model) and "Layer" or "Node")
  if options.print then print(summary.text) end
  return setmetatable(summary, options.print and PRINTED or UNPRINTED)
end
