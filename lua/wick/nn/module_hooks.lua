--- Functions that run before and after a module's `forward`.
local arguments = require "wick.arguments"
local class = require "wick.class"
local watch = require "wick.watch"

local unpack = table.unpack or unpack

local hooks = {}

--- The field that has a module's hooks, if it has any. Its value is replaced and never edited, so a
--- compiled function sees each change, and a hook may remove itself.
hooks.FIELD = "forward hooks"

-- With a metatable, the value is an object that nothing looks into.
local OPAQUE = {}

---@param module wick.nn.Module
---@param edit fun(lists: {before: function[], after: function[]})
local function change(module, edit)
  local fields = module[class.FIELDS]
  local old = watch.get(fields, hooks.FIELD) or { before = {}, after = {} }
  local lists =
    setmetatable({ before = { unpack(old.before) }, after = { unpack(old.after) } }, OPAQUE)
  edit(lists)
  watch.set(fields, hooks.FIELD, (lists.before[1] or lists.after[1]) and lists)
end

---@param module wick.nn.Module
---@param when "before"|"after"
---@param hook function
---@param is_first boolean?
function hooks.add(module, when, hook, is_first)
  change(
    module,
    function(lists) table.insert(lists[when], is_first and 1 or #lists[when] + 1, hook) end
  )
end

---@param module wick.nn.Module
---@param when "before"|"after"
---@param hook function
function hooks.remove(module, when, hook)
  local lists = module[class.FIELDS][hooks.FIELD]
  for i, found in ipairs(lists and lists[when] or {}) do
    if found == hook then
      return change(module, function(new) table.remove(new[when], i) end)
    end
  end
end

---@param ... any
---@return table
local function pack(...) return { n = select("#", ...), ... } end

--- The length of a list that may have holes.
---@param list table
---@return integer
local function extent(list)
  local last = 0
  for key in pairs(list) do
    if type(key) == "number" and key > last then last = key end
  end
  return last
end

--- Calls a module's `forward` with its hooks.
---@param module wick.nn.Module
---@param ... any
---@return any ...
function hooks.call(module, ...)
  local lists, inputs, count = module[class.FIELDS][hooks.FIELD], { ... }, select("#", ...)
  for _, hook in ipairs(lists.before) do
    local given = pack(hook(module, inputs))
    if given.n == 1 and arguments.is_plain(given[1]) then
      inputs, count = given[1], extent(given[1])
    elseif given[1] ~= nil then
      inputs, count = { unpack(given, 1, given.n) }, given.n
    end
  end
  local outputs = pack(module.forward(module, unpack(inputs, 1, count)))
  for _, hook in ipairs(lists.after) do
    local given = pack(hook(module, inputs, unpack(outputs, 1, outputs.n)))
    if given[1] ~= nil then outputs = given end
  end
  return unpack(outputs, 1, outputs.n)
end

local Handle = {}
local handle_metatable = { __index = Handle, __name = "wick.nn.HookHandle" }

function Handle:remove() hooks.remove(self._module, self._when, self._hook) end

arguments.guard_all(Handle, "handle", handle_metatable)

local OPTIONS = { "*", "prepend" }

---@param name string
---@param module wick.nn.Module
---@param when "before"|"after"
---@param fn function
---@param ... any
---@return wick.HookHandle
local function register(name, module, when, fn, ...)
  arguments.expect(arguments.is_callable(fn), name, "the hook", "a function", fn)
  -- A function of its own, since the same one may be added twice.
  local function hook(...) return fn(...) end
  hooks.add(module, when, hook, arguments.parse(name, OPTIONS, ...).prepend)
  return setmetatable({ _module = module, _when = when, _hook = hook }, handle_metatable)
end

---@class wick.nn.Module
local Module = {}
hooks.methods = Module

--- Calls `hook(module, inputs)` before each call of the module, with the arguments as a list. It may
--- return other arguments, one by one or as a list. `handle:remove()` ends that.
---@param hook function
---@param ... any `{prepend = true}` puts it before the hooks that are there
---@return wick.HookHandle
function Module:register_forward_pre_hook(hook, ...)
  return register("register_forward_pre_hook", self, "before", hook, ...)
end

--- Calls `hook(module, inputs, ...)` with the results after each call of the module. It may return
--- other results. In a compiled function, hooks are traced like the rest of the module, and adding or
--- removing one traces again.
---@param hook function
---@param ... any `{prepend = true}` puts it before the hooks that are there
---@return wick.HookHandle
function Module:register_forward_hook(hook, ...)
  return register("register_forward_hook", self, "after", hook, ...)
end

return hooks
