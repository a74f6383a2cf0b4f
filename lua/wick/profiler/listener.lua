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

---@param last function
---@param ok boolean
---@param ... any
---@return any ...
local function finish(last, ok, ...)
  last()
  if not ok then error((...), 0) end
  return ...
end

--- Calls `fn(...)` and then `last`, also after an error, and gives what `fn` gave.
---@param last function
---@param fn any
---@param ... any
---@return any ...
function listener.call_then(last, fn, ...) return finish(last, pcall(fn, ...)) end

return listener
