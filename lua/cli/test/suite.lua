--- Collects the tests of one file and runs them, with the words that busted uses.
local busted = require "wick.cli.test.busted"
local errors = require "wick.cli.errors"

local suite = {}

---@class wick.cli.Block a file, or a `describe` in it
---@field parent wick.cli.Block?
---@field name string? with the names of the blocks around it
---@field own_name string?
---@field insulation (fun(): function)? brings in its globals, and gives what takes them away
---@field restore function?
---@field hooks table<string, function[]>
---@field entered boolean?
---@field fault wick.cli.Fault? what stopped its setup

---@class wick.cli.Test
---@field name string with the names of the blocks around it
---@field own_name string
---@field tags string[]
---@field block wick.cli.Block
---@field body function?

---@class wick.cli.Fault
---@field status "failed"|"skipped"
---@field message string?

local HOOKS = { "setup", "teardown", "before_each", "after_each" }

--- Marks the error with which `pending` leaves a running test.
local Skip = {}

--- What the running test gave to `finally`, the latest first.
---@type function[]?
local finalizers

---@param parent wick.cli.Block?
---@param name string?
---@return wick.cli.Block
local function new_block(parent, name)
  local hooks = {}
  for _, hook in ipairs(HOOKS) do
    hooks[hook] = {}
  end
  return { parent = parent, name = name, hooks = hooks }
end

---@param name string
---@return string[]
local function tags_in(name)
  local tags, seen = {}, {}
  for tag in name:gmatch "#([%w_][%w_-]*)" do
    if not seen[tag] then tags[#tags + 1] = tag end
    seen[tag] = true
  end
  return tags
end

--- Defines the global words, runs the file and returns its tests in order.
---@param path string
---@return wick.cli.Test[]
function suite.collect(path)
  local tests, block, collecting = {}, new_block(), true

  local function check(word, value, expected)
    if not collecting then error(word .. ": cannot be called while a test runs", 3) end
    if type(value) == expected then return end
    error(("%s: expected a %s, got %s"):format(word, expected, type(value)), 3)
  end
  local function full_name(name) return block.name and block.name .. " " .. name or name end
  local function add_test(own_name, body)
    local name = full_name(own_name)
    tests[#tests + 1] =
      { name = name, own_name = own_name, tags = tags_in(name), block = block, body = body }
  end
  local function add_block(name, body)
    block = new_block(block, full_name(name))
    block.own_name = name
    body()
    block = assert(block.parent)
  end

  local words = {}
  function words.describe(name, body)
    check("describe", name, "string")
    check("describe", body, "function")
    add_block(name, body)
  end
  function words.insulate(name, body)
    check("insulate", name, "string")
    check("insulate", body, "function")
    add_block(name, function() block.insulation = busted.insulate(body) end)
  end
  function words.finally(body)
    if not finalizers then error("finally: can be called only while a test runs", 2) end
    if type(body) ~= "function" then
      error("finally: expected a function, got " .. type(body), 2)
    end
    table.insert(finalizers, 1, body)
  end
  function words.it(name, body)
    check("it", name, "string")
    if body ~= nil then check("it", body, "function") end
    add_test(name, body)
  end
  function words.pending(name)
    if not collecting then error(setmetatable({ status = "skipped", message = name }, Skip)) end
    check("pending", name, "string")
    add_test(name)
  end
  for _, hook in ipairs(HOOKS) do
    words[hook] = function(body)
      check(hook, body, "function")
      table.insert(block.hooks[hook], body)
    end
  end
  busted.define(words)

  local chunk, problem = loadfile(path)
  if not chunk then error(problem, 0) end
  chunk()
  collecting = false
  return tests
end

---@param value any
---@return wick.cli.Fault
local function to_fault(value)
  if getmetatable(value) == Skip then return value end
  return { status = "failed", message = errors.with_traceback(value) }
end

--- Calls the functions until one raises.
---@param functions function[]
---@return wick.cli.Fault?
local function attempt(functions)
  for _, fn in ipairs(functions) do
    local ok, fault = xpcall(fn, to_fault)
    -- Lua does not call the handler when memory runs out.
    if not ok then return type(fault) == "table" and fault or to_fault(fault) end
  end
end

--- The first failure is the one to report, and any failure outweighs a skip.
---@param first wick.cli.Fault?
---@param second wick.cli.Fault?
---@return wick.cli.Fault?
local function worse(first, second)
  return first and first.status == "failed" and first or second or first
end

--- Runs the setups that have not run yet, outermost first.
---@param block wick.cli.Block
---@param reseed function
---@return wick.cli.Fault?
local function enter(block, reseed)
  local fault = block.parent and enter(block.parent, reseed)
  if fault then return fault end
  if not block.entered then
    reseed()
    block.restore = block.insulation and block.insulation()
    block.entered, block.fault = true, attempt(block.hooks.setup)
  end
  return block.fault
end

--- Runs `inner` between the hooks of a block and of those around it.
---@param block wick.cli.Block?
---@param inner fun(): wick.cli.Fault?
---@return wick.cli.Fault?
local function between_hooks(block, inner)
  if not block then return inner() end
  return between_hooks(block.parent, function()
    local fault = attempt(block.hooks.before_each) or inner()
    return worse(fault, attempt(block.hooks.after_each))
  end)
end

---@param body function
---@return wick.cli.Fault?
local function run_body(body)
  local added = {}
  finalizers = added
  local fault = attempt { body }
  finalizers = nil
  for _, finalizer in ipairs(added) do
    fault = worse(fault, attempt { finalizer })
  end
  return fault
end

---@param block wick.cli.Block
---@param test wick.cli.Test?
---@return boolean
local function contains(block, test)
  local around = test and test.block
  while around and around ~= block do
    around = around.parent
  end
  return around ~= nil
end

--- Runs a test, with the setups before it and the teardowns of the blocks that end with it.
---@param test wick.cli.Test
---@param following wick.cli.Test? the next test to run
---@param reseed function
---@return wick.cli.Fault?
function suite.run(test, following, reseed)
  local fault = test.body == nil and { status = "skipped" } or enter(test.block, reseed)
  if not fault then
    reseed()
    fault = between_hooks(test.block, function() return run_body(test.body) end)
  end
  ---@type wick.cli.Block?
  local block = test.block
  while block and not contains(block, following) do
    if block.entered then fault = worse(fault, attempt(block.hooks.teardown)) end
    if block.restore then block.restore() end
    block = block.parent
  end
  return fault
end

return suite
