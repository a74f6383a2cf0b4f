-- Short assertions for specs.
local compare = require "wick.testing.compare"

local expect = {}

--- Raises unless `fn` raises with each of the texts in its message, which it returns.
function expect.error(fn, ...)
  local ok, message = pcall(fn)
  if ok then error("no error was raised", 2) end
  for _, text in ipairs { ... } do
    if not tostring(message):find(text, 1, true) then
      error(("expected %q in: %s"):format(text, tostring(message)), 2)
    end
  end
  return message
end

--- Raises unless tensors, numbers or tables of them are exactly equal, NaN included.
function expect.equal(actual, expected)
  local problem = compare(actual, expected, { rtol = 0, atol = 0, equal_nan = true })
  if problem then error(problem, 2) end
end

return expect
