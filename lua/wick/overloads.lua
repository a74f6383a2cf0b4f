--- Functions whose arguments or results take several forms, over ops that take one.
local arguments = require "wick.arguments"
local core = require "wick.core"

local internal, ops = core.internal, core.functions
local overloads = {}

--- Random integers from `low` (0 if left out) up to but without `high`, as
--- `randint(low, high, size)` or `randint(high, size)`. Options: `dtype` ("int64"), `device`,
--- `generator`.
---@param ... any
---@return wick.Tensor
function overloads.randint(...)
  local first, second = ...
  local is_short = type(second) == "table" and type(first) ~= "table" and second.high == nil
  if is_short then return internal.randint(nil, ...) end
  return internal.randint(...)
end

local RANDINT_LIKE =
  { "input", "low", "high", "*", "dtype", "device", "memory_format", "generator", required = 1 }

--- `randint` in the shape and dtype of `input`, as `randint_like(input, low, high)` or
--- `randint_like(input, high)`. Options: `dtype`, `device`, `memory_format`, `generator`.
---@param ... any
---@return wick.Tensor
function overloads.randint_like(...)
  local given = arguments.parse("randint_like", RANDINT_LIKE, ...)
  if not (given.low or given.high) then
    arguments.fail("randint_like", "argument high is missing")
  end
  local layout = { dtype = given.dtype, device = given.device, memory_format = given.memory_format }
  local result = ops.empty_like(given.input, layout)
  return ops.random_(result, given.low, given.high, { generator = given.generator })
end

--- The positions of the elements that are not zero, in row order: a matrix with one in each row,
--- or with `as_tuple`, an array of one vector for each dim, which can index `input`.
---@param input wick.Tensor
---@param options? {as_tuple?: boolean}
---@return wick.Tensor|wick.Tensor[]
function overloads.nonzero(input, options)
  if options == nil then return internal.nonzero(input) end
  local given = arguments.parse("nonzero", { "input", "*", "as_tuple" }, input, options)
  local as_tuple = given.as_tuple or false
  arguments.expect(type(as_tuple) == "boolean", "nonzero", "as_tuple", "true or false", as_tuple)
  if as_tuple and core.is_tensor(input) and input.ndim == 0 then input = input:unsqueeze(1) end
  local positions = internal.nonzero(input)
  return as_tuple and positions:unbind(2) or positions
end

---@param verdict wick.Tensor
---@return boolean|wick.Tensor
local function boolean_unless_traced(verdict)
  local _, has_data = core.describe(verdict)
  if has_data then return verdict:item() end
  return verdict
end

--- Whether two tensors have the same shape and elements; NaN equals nothing. When traced, the
--- answer is a 0-d bool tensor.
---@param ... any `input` and `other`
---@return boolean|wick.Tensor
function overloads.equal(...) return boolean_unless_traced(internal.equal(...)) end

--- Whether `input` and `other` differ nowhere by more than `atol + rtol * abs(other)`. When traced,
--- the answer is a 0-d bool tensor.
---@param ... any `input`, `other`, `rtol` (1e-5), `atol` (1e-8) and `equal_nan` (false)
---@return boolean|wick.Tensor
function overloads.allclose(...) return boolean_unless_traced(internal.allclose(...)) end

for _, name in ipairs { "allclose", "equal", "nonzero", "randint_like" } do
  core.methods[name] = overloads[name]
end

return overloads
