--- The one function that the core's observer calls, and what it is asked to look at.
local core = require "wick.core"

local listener = {}

--- By what the core has to tell; src/op/observer.h has their arguments.
---@type table<string, function>
listener.handlers = {}

--- What is on. Call `update` after a change.
listener.wants = { results = false, nan = false, infinity = false }

local NO_RESULTS = {}

core.set_listener(function(kind, ...)
  listener.handlers[kind](...)
  return NO_RESULTS
end)

function listener.update()
  core.observe_values(listener.wants.results, listener.wants.nan, listener.wants.infinity)
end

---@param guard {last: function?}
local function close(guard)
  local last = guard.last
  guard.last = nil
  if last then last() end
end
local GUARD = { __close = close, __gc = close }

---@param guard table
---@param ok boolean
---@param ... any
---@return any ...
local function finish(guard, ok, ...)
  close(guard)
  if not ok then error((...), 0) end
  return ...
end

--- Calls `fn(...)` and then `last`, and gives what `fn` gave. `last` also follows an error, and the
--- closing or collecting of a coroutine that is suspended in `fn`.
---@param last function
---@param fn any
---@param ... any
---@return any ...
function listener.call_then(last, fn, ...)
  local guard = setmetatable({ last = last }, GUARD)
  -- Lua 5.4 closes a loop's fourth value, in a syntax that the others read too.
  for _ in next, GUARD, nil, guard do -- luacheck: ignore 512
    return finish(guard, pcall(fn, ...))
  end
end

return listener
