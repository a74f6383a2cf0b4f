--- What users add to a profile: ranges, marks and counters, in domains.
local arguments = require "wick.arguments"
local class = require "wick.class"
local core = require "wick.core"
local listener = require "wick.profiler.listener"
local session = require "wick.profiler.session"

local DEFAULT_DOMAIN = "user"

---@param caller string
---@param name any
---@return string
local function check_name(caller, name)
  local is_name = type(name) == "string" and name ~= "" and not name:find("\0", 1, true)
  arguments.expect(is_name, caller, "name", "a string, not empty and without a zero byte", name)
  return name
end

--- A stretch of time that has begun. In Lua 5.4, `local range <close>` stops it at the end of the block.
---@class wick.profiler.Range
---@field package name string
---@field package domain string
---@field package kind string
---@field package started number?
local Range = {}
Range.__index = Range

---@param range wick.profiler.Range
---@param phase string
local function record_node(range, phase)
  core.internal.profiler_mark(range.name, range.domain, range.kind, phase)
end

--- Begins it again, after a `stop`.
---@return wick.profiler.Range
function Range:start()
  if self.started then arguments.fail("start", 'the range "%s" has not stopped', self.name) end
  if core.is_tracing() then record_node(self, "begin") end
  self.started = core.clock()
  return self
end

--- Ends it, if it has not ended.
function Range:stop()
  local started = self.started
  if not started then return end
  self.started = nil
  if core.is_tracing() then return record_node(self, "end") end
  session.add(self.kind, self.name, self.domain, started)
end
Range.__close = Range.stop
arguments.guard_all(Range, "range", Range)

---@param kind string
---@param domain string
---@param name any
---@param fn any
---@param ... any
---@return any ...
local function open_range(kind, domain, name, fn, ...)
  check_name(kind, name)
  arguments.expect(fn == nil or arguments.is_callable(fn), kind, "fn", "a function", fn)
  local range = setmetatable({ name = name, domain = domain, kind = kind }, Range):start()
  if not fn then return range end
  return listener.call_then(function() range:stop() end, fn, ...)
end

---@param domain string
---@param name any
local function add_mark(domain, name)
  check_name("mark", name)
  if core.is_tracing() then return core.internal.profiler_mark(name, domain, "mark", "instant") end
  session.add("mark", name, domain)
end

--- `Domain(name)` groups ranges, marks and counters; the name is their category in a trace.
---@class wick.profiler.Domain
---@field name string as it was given
---@overload fun(name: string): wick.profiler.Domain
local Domain = class.plain_root "Domain"

---@param name string
function Domain:init(name) self.name = check_name("Domain", name) end

--- As `profiler.range`, in this domain.
---@param name string
---@param fn? function|table
---@param ... any
---@return any ...
function Domain:range(name, fn, ...) return open_range("range", self.name, name, fn, ...) end

--- The same for a task, which may overlap other tasks in any way.
---@param name string
---@param fn? function|table
---@param ... any
---@return any ...
function Domain:task(name, fn, ...) return open_range("task", self.name, name, fn, ...) end

--- The same for one turn of a loop. A domain's frames have a track of their own.
---@param name string
---@param fn? function|table
---@param ... any
---@return any ...
function Domain:frame(name, fn, ...) return open_range("frame", self.name, name, fn, ...) end

--- As `profiler.mark`, in this domain.
---@param name string
function Domain:mark(name) add_mark(self.name, name) end

class.guard_methods(Domain, "domain")

--- `Counter(name, {domain})` is a number that starts at 0 and that the whole process shares: all
--- counters of one name, in any Lua state, are the same. While the profiler records, each change goes
--- into the trace.
---@class wick.profiler.Counter
---@field name string as it was given
---@field package domain string
---@field package position integer
---@overload fun(name: string, options?: {domain?: wick.profiler.Domain}): wick.profiler.Counter
local Counter = class.plain_root "Counter"

---@param ... any
function Counter:init(...)
  local given = arguments.parse("Counter", { "name", "*", "domain" }, ...)
  local domain = given.domain
  arguments.expect(
    domain == nil or class.is_a(domain, Domain),
    "Counter",
    "domain",
    "a Domain",
    domain
  )
  self.name, self.domain =
    check_name("Counter", given.name), domain and domain.name or DEFAULT_DOMAIN
  self.position = core.counter_named(self.name)
end

---@param counter wick.profiler.Counter
---@param caller string
---@param amount any
---@return number
local function change(counter, caller, amount)
  if core.is_tracing() then
    arguments.fail(caller, "a program cannot change a counter; do it outside the compiled function")
  end
  if core.is_tensor(amount) then amount = amount:item() end
  local is_finite = type(amount) == "number" and math.abs(amount) < 1e290 -- so that sums are too
  arguments.expect(is_finite, caller, "the amount", "a finite number", amount)
  local value = core.change_counter(counter.position, amount, caller == "set")
  session.add("counter", counter.name, counter.domain, nil, value)
  return value
end

--- Sets it, and gives the value.
---@param value number|wick.Tensor
---@return number
function Counter:set(value) return change(self, "set", value) end

--- Adds `amount`, which is 1 by default and may be negative, and gives the new value.
---@param amount? number|wick.Tensor
---@return number
function Counter:add(amount) return change(self, "add", amount == nil and 1 or amount) end

--- Its value.
---@return number
function Counter:get() return core.change_counter(self.position, 0) end

class.guard_methods(Counter, "counter")

local profiler = { Counter = Counter, Domain = Domain }

--- Times `fn(...)` under a name, and returns what it returns. Without `fn` it gives a range that has
--- begun, to `stop` later. In a compiled function, its two ends become nodes.
---@param name string
---@param fn? function|table
---@param ... any
---@return any ...
function profiler.range(name, fn, ...) return open_range("range", DEFAULT_DOMAIN, name, fn, ...) end

--- Marks an instant in the trace. In a compiled function it is a node, and so marks each run.
---@param name string
function profiler.mark(name) add_mark(DEFAULT_DOMAIN, name) end

--- The values of all the process's counters, by name. It works whether or not the profiler is on.
---@return table<string, number>
function profiler.stats() return core.counters() end

return profiler
