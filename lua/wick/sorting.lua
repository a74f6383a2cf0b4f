--- Medians and distinct values, whose arguments decide how many results there are.
local arguments = require "wick.arguments"
local core = require "wick.core"

local internal = core.internal
local unpack = table.unpack or unpack

local wick = {}

local MEDIAN = { "input", "dim", "keepdim", required = 1 }

---@param name "median"|"nanmedian"
---@param ... any
---@return wick.Tensor
---@return wick.Tensor?
local function middle(name, ...)
  local given = arguments.parse(name, MEDIAN, ...)
  local values, indices = internal[name](given.input, given.dim, given.keepdim)
  if given.dim == nil then return values end
  return values, indices
end

--- `median(input)` is the middle element, the lower of two, or NaN if any is.
--- `median(input, dim, keepdim)` gives those along a dim and their positions.
---@param ... any
---@return wick.Tensor values
---@return wick.Tensor? indices
function wick.median(...) return middle("median", ...) end

--- `median` of the elements that are not NaN.
---@param ... any
---@return wick.Tensor values
---@return wick.Tensor? indices
function wick.nanmedian(...) return middle("nanmedian", ...) end

local UNIQUE = {
  "input",
  "sorted",
  "return_inverse",
  "return_counts",
  "dim",
  "*",
  "return_index",
  "equal_nan",
  required = 1,
}
local CONSECUTIVE = { "input", "return_inverse", "return_counts", "dim", required = 1 }

---@param name string
---@param given table<string, any>
---@param key string
---@return boolean?
local function flag(name, given, key)
  local value = given[key]
  arguments.expect(value == nil or type(value) == "boolean", name, key, "true or false", value)
  return value
end

---@param name string
---@param given table<string, any>
---@param order string
---@return wick.Tensor ...
local function distinct(name, given, order)
  local all = { internal[name](given.input, given.dim, order, given.equal_nan) }
  local results = { all[1] }
  for i, key in ipairs { "return_inverse", "return_counts", "return_index" } do
    if flag(name, given, key) then results[#results + 1] = all[i + 1] end
  end
  return unpack(results)
end

--- The distinct elements, or slices along `dim`: ascending, or with `sorted` false, in the order
--- first seen. Then, as asked: which of them each element of `input` is (`return_inverse`), how
--- often each occurs (`return_counts`), and where it first does (`return_index`). Each NaN is
--- distinct unless `equal_nan`.
---@param ... any `input`, `sorted` (true), `return_inverse`, `return_counts`, `dim`; by name, `return_index` and `equal_nan`
---@return wick.Tensor ...
function wick.unique(...)
  local given = arguments.parse("unique", UNIQUE, ...)
  return distinct("unique", given, flag("unique", given, "sorted") == false and "seen" or "sorted")
end

--- Like `unique`, but only equal neighbours are merged.
---@param ... any `input`, `return_inverse`, `return_counts` and `dim`
---@return wick.Tensor ...
function wick.unique_consecutive(...)
  local name = "unique_consecutive"
  return distinct(name, arguments.parse(name, CONSECUTIVE, ...), "runs")
end

for name, fn in pairs(wick) do
  core.methods[name] = fn
end

return wick
