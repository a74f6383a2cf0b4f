-- Short assertions for specs.
local compare = require "wick.testing.compare"
local core = require "wick.core"
local modes = require "wick.testing.modes"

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

--- Stops LuaJIT's compiler for the running test: it allocates, and its code calls no hooks.
function expect.interpreted()
  if not jit then return end
  jit.off()
  jit.flush()
  finally(function() jit.on() end)
end

--- Fails each allocation of `fn` in turn. Raises on any other error, a leak or a mode left on, and
--- returns how many there were.
function expect.survives_failures(fn)
  fn()
  local before, nth = modes.settled_bytes(), 0
  repeat
    nth = nth + 1
    core.fail_allocation(nth)
    local ok, message = pcall(fn)
    local fired = core.fail_allocation(0) == 0
    assert(ok or message:find "out of memory", message)
  until not fired
  assert(modes.settled_bytes() == before, "memory leaked")
  assert(core.is_grad_enabled() and not core.is_tracing(), "a mode was left on")
  return nth - 1
end

return expect
