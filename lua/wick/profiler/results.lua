--- Seeing the results of the ops that a function calls.
local core = require "wick.core"
local gradients = require "wick.gradients"
local listener = require "wick.profiler.listener"

local results = {}

--- One call of an op, or of a gradient rule.
---@class wick.profiler.Call
---@field op string
---@field place string
---@field name string as its node has in a program, or would have
---@field is_gradient boolean
---@field tensors (wick.Tensor|number|false)[]
---@field operands (wick.Tensor|number|false)[] the first of its arguments

---@type {see: fun(call: wick.profiler.Call), counts: table<string, integer>}[]
local watchers = {}

function listener.handlers.results(op, place, name, scope, tensors, is_gradient, operands)
  local stem = (scope ~= "" and scope .. "/" or "") .. op .. (is_gradient and "_backward" or "")
  for i = #watchers, 1, -1 do
    local counts = watchers[i].counts
    local call = { op = op, place = place, name = name, is_gradient = is_gradient }
    call.tensors, call.operands = tensors, operands
    if name == "" then
      counts[stem] = (counts[stem] or 0) + 1
      call.name = stem .. "_" .. counts[stem]
    end
    gradients.no_grad(watchers[i].see, call)
  end
end

local function update()
  listener.wants.results = watchers[1] ~= nil
  listener.update()
end

--- Calls `fn(...)`, and `see` after each op in it. Programs meanwhile run node by node.
---@param see fun(call: wick.profiler.Call)
---@param fn function|table
---@param ... any
---@return any ...
function results.watch(see, fn, ...)
  local watcher = { see = see, counts = {} }
  local function leave()
    for i = #watchers, 1, -1 do
      if watchers[i] == watcher then table.remove(watchers, i) end
    end
    update()
  end
  table.insert(watchers, watcher)
  update()
  return listener.call_then(leave, fn, ...)
end

--- Walks the tensors of a call with their names.
---@param call wick.profiler.Call
---@param visit fun(name: string, tensor: wick.Tensor, position: integer)
function results.each(call, visit)
  for i, tensor in ipairs(call.tensors) do
    local name = #call.tensors > 1 and call.name .. "." .. i or call.name
    if core.is_tensor(tensor) then
      visit(name, tensor --[[@as wick.Tensor]], i)
    end
  end
end

return results
