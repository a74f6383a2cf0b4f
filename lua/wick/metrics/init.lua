--- Scores of a model over many batches.
local arguments = require "wick.arguments"
local base = require "wick.metrics.metric"

local metrics = { Metric = base.Metric }

local SHORT_NAMES = { acc = "accuracy", loss = "mean", nllloss = "nll", pearsonr = "pearson" }

local by_name = {}
for _, part in ipairs {
  (require "wick.metrics.classification"),
  (require "wick.metrics.moments"),
  (require "wick.metrics.probability"),
} do
  for name, class in pairs(part) do
    base.guard_sums(class)
    metrics[name], by_name[name:lower()] = class, class
  end
end

--- Several metrics that take the same batches. Its scores are a table by their names.
---@class wick.metrics.Composite : wick.metrics.Metric
---@field metrics wick.metrics.Metric[] its members
local Composite = base.Metric:extend "Composite"
metrics.Composite = Composite

--- Takes a list of anything that `create` takes.
---@param members any[]?
function Composite:init(members)
  local is_list = members == nil
    or (arguments.is_plain(members) and not arguments.is_options(members))
  arguments.expect(is_list, "Composite", "members", "a list", members)
  self.metrics = {}
  for _, member in ipairs(members or {}) do
    self:add(member)
  end
end

--- Adds a member, or those of another composite.
---@param ... any the arguments of `create`
function Composite:add(...)
  local metric = metrics.create(...)
  if metric == self then arguments.fail("Composite", "it cannot be a member of itself") end
  for _, member in ipairs(metric.add == Composite.add and metric.metrics or { metric }) do
    for _, other in ipairs(self.metrics) do
      if other.name == member.name then
        arguments.fail("Composite", 'two members are called "%s"; give one a name', member.name)
      elseif other.takes_no_target ~= member.takes_no_target then
        arguments.fail("Composite", "a Mean would take the target as its weight; keep it apart")
      end
    end
    table.insert(self.metrics, member)
  end
end

---@param self wick.metrics.Composite
---@param method string
---@param ... any
---@return table<string, wick.Tensor>
local function each(self, method, ...)
  local results = {}
  for _, member in ipairs(self.metrics) do
    results[member.name] = member[method](member, ...)
  end
  return results
end

---@param ... any
function Composite:update(...) each(self, "update", ...) end

function Composite:reset() each(self, "reset") end

---@return table<string, wick.Tensor>
function Composite:compute() return each(self, "compute") end

---@param ... any
---@return table<string, wick.Tensor>
function Composite:forward(...) return each(self, "forward", ...) end

local KNOWN = {}
for name in pairs(by_name) do
  KNOWN[#KNOWN + 1] = name
end
table.sort(KNOWN)

---@param name any
---@param options table?
---@return wick.metrics.Metric
local function create_named(name, options)
  local key = type(name) == "string" and name:lower():gsub("_", "")
  local class = by_name[SHORT_NAMES[key] or key]
  arguments.expect(class, "create", "metric", "one of " .. table.concat(KNOWN, ", "), name)
  return class(options)
end

--- A metric from the name of its class, in any case, and its options: `create("accuracy",
--- { top_k = 5 })` or `create { metric = "accuracy", top_k = 5 }`. A list gives a `Composite`, and
--- a metric gives itself.
---@param metric string|table
---@param options table?
---@return wick.metrics.Metric
function metrics.create(metric, options)
  if type(metric) ~= "table" then return create_named(metric, options) end
  arguments.expect(options == nil, "create", "options", "given only with a name", options)
  if base.is_metric(metric) then return metric end
  if arguments.is_plain(metric) and not arguments.is_options(metric) then
    return Composite(metric)
  end
  local rest = {}
  for key, value in pairs(metric) do
    if key ~= "metric" then rest[key] = value end
  end
  return create_named(metric.metric, rest)
end

return metrics
