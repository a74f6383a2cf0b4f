--- Says how two values differ. It reads elements and runs no op, so a faulty op cannot hide.
local arguments = require "wick.arguments"
local core = require "wick.core"
local values = require "wick.testing.values"

-- PyTorch's rtol and atol. Other dtypes must be equal.
local TOLERANCES = {
  float16 = { 1e-3, 1e-5 },
  bfloat16 = { 1.6e-2, 1e-5 },
  float32 = { 1.3e-6, 1e-5 },
  float64 = { 1e-7, 1e-7 },
}

---@class wick.testing.Closeness
---@field rtol? number
---@field atol? number
---@field equal_nan? boolean
---@field check_dtype? boolean

---@param element any
---@return string
local function show(element)
  if element ~= element then return "nan" end
  local is_fraction = type(element) == "number" and element ~= math.floor(element)
  return is_fraction and ("%.10g"):format(element) or tostring(element)
end

---@param element number|boolean
---@return number
local function as_number(element)
  if type(element) == "number" then return element end
  return element and 1 or 0
end

--- How far apart two unequal elements are; infinitely far if either is not finite.
---@param a number
---@param b number
---@return number
local function distance(a, b)
  local gap = math.abs((a + 0.0) - b)
  if gap ~= gap then return math.huge end
  -- Large integers can differ and still round to one float.
  if gap == 0 then return math.abs(a - b) end
  return gap
end

---@param actual wick.testing.Record
---@param expected wick.testing.Record
---@param options wick.testing.Closeness
---@return string?
local function compare_elements(actual, expected, options)
  local defaults = TOLERANCES[actual.dtype or expected.dtype or "float64"] or { 0, 0 }
  local rtol, atol = options.rtol or defaults[1], options.atol or defaults[2]
  local count, worst, worst_gap, worst_allowed = 0, 0, 0, 0
  for i, got in ipairs(actual.elements) do
    local due = expected.elements[i]
    if got ~= due and not (options.equal_nan and got ~= got and due ~= due) then
      got, due = as_number(got), as_number(due)
      local gap = got == due and 0 or distance(got, due)
      local allowed = gap == math.huge and 0 or atol + rtol * math.abs(due + 0.0)
      if gap > allowed then count = count + 1 end
      if gap - allowed > worst_gap - worst_allowed then
        worst, worst_gap, worst_allowed = i, gap, allowed
      end
    end
  end
  if count == 0 then return nil end
  local detail = ("got %s, expected %s (off by %.3g, allowed %.3g)"):format(
    show(actual.elements[worst]),
    show(expected.elements[worst]),
    worst_gap,
    worst_allowed
  )
  if #actual.shape == 0 then return detail end
  local summary = "%d of %d elements differ; the worst is at %s: %s"
  return summary:format(count, #actual.elements, values.place(actual.shape, worst), detail)
end

---@param actual wick.testing.Record
---@param expected wick.testing.Record
---@param options wick.testing.Closeness
---@return string?
local function compare_records(actual, expected, options)
  local both_typed = actual.dtype and expected.dtype and options.check_dtype ~= false
  if both_typed and actual.dtype ~= expected.dtype then
    return ("the dtype is %s, expected %s"):format(actual.dtype, expected.dtype)
  end
  local got, due = table.concat(actual.shape, ", "), table.concat(expected.shape, ", ")
  if got ~= due then return ("the shape is [%s], expected [%s]"):format(got, due) end
  return compare_elements(actual, expected, options)
end

---@param value any
---@return boolean
local function has_elements(value)
  return core.is_tensor(value) or values.is_record(value) or type(value) == "number"
end

---@param value any
---@return string
local function describe(value)
  return values.is_record(value) and "a tensor" or arguments.describe(value)
end

local DEEPEST = 100

---@param actual any
---@param expected any
---@param options wick.testing.Closeness
---@param depth integer
---@return string?
local function compare(actual, expected, options, depth)
  if depth > DEEPEST then return "the tables are nested too deeply, or contain themselves" end
  if has_elements(actual) or has_elements(expected) then
    local got, due = values.to_record(actual), values.to_record(expected)
    if got and due then return compare_records(got, due, options) end
  elseif arguments.is_plain(actual) and arguments.is_plain(expected) then
    for _, side in ipairs { expected, actual } do
      for _, key in ipairs(values.keys(side)) do
        if side == expected or expected[key] == nil then
          local problem = compare(actual[key], expected[key], options, depth + 1)
          if problem then return ("item %s: %s"):format(tostring(key), problem) end
        end
      end
    end
    return nil
  elseif actual == expected then
    return nil
  end
  return ("got %s, expected %s"):format(describe(actual), describe(expected))
end

--- How `actual` differs from `expected`, or nil if it does not.
---@param actual any
---@param expected any
---@param options wick.testing.Closeness
---@return string?
return function(actual, expected, options) return compare(actual, expected, options, 1) end
