--- Branches and loops that work eagerly and in programs.
local arguments = require "wick.arguments"
local core = require "wick.core"
local drafts = require "wick.static.drafts"
local tree = require "wick.static.tree"

local unpack = table.unpack or unpack

local wick = {}

---@param name string
---@param what string
---@param fn any
local function expect_function(name, what, fn)
  arguments.expect(arguments.is_callable(fn), name, what, "a function", fn)
end

---@param name string
---@param test any
local function expect_test(name, test)
  local ok = type(test) == "boolean" or core.is_tensor(test)
  arguments.expect(ok, name, "the test", "a boolean or a tensor of one element", test)
end

---@param name string
---@param test any
---@return boolean
local function holds(name, test)
  expect_test(name, test)
  if type(test) == "boolean" then return test end
  arguments.expect(test:numel() == 1, name, "the test", "a tensor of one element", test)
  return test:is_nonzero()
end

--- A trace cannot know which outer tensor a result would share its memory with, so none does.
---@param name string
---@param ... any
---@return any ...
local function copies_of(name, ...)
  local templates, tensors = tree.flatten(name, "output", core.is_tensor, ...)
  for i, tensor in ipairs(tensors) do
    tensors[i] = tensor:clone()
  end
  return tree.unflatten(templates, tensors)
end

--- Traces `body(state)` as a block. `shared` gains the outer tensors that it uses.
---@param name string
---@param state wick.Tensor[]
---@param shared wick.Tensor[]
---@param body fun(state: wick.Tensor[]): ...
---@return userdata block, wick.Template[] results
local function trace_block(name, state, shared, body)
  local templates
  local block = core.trace_block(function(symbolic)
    local outputs, names
    templates, outputs, names = tree.flatten(name, "output", core.is_tensor, body(symbolic))
    return outputs, names
  end, state, shared)
  return block, templates
end

--- Calls `if_true()` or `if_false()`, as `test` holds or not, and returns a copy of its results. In a
--- program the choice is made on each run; both must then give the same plain values, and tensors of
--- the same dtypes and numbers of dims.
---@param test wick.Tensor|boolean
---@param if_true function
---@param if_false function
---@return any ...
function wick.cond(test, if_true, if_false)
  local builder = drafts.among(test)
  if builder then return builder:record(wick.cond, test, if_true, if_false) end
  expect_test("cond", test)
  expect_function("cond", "if_true", if_true)
  expect_function("cond", "if_false", if_false)
  if type(test) == "boolean" or not core.is_tracing() then
    return copies_of("cond", (holds("cond", test) and if_true or if_false)())
  end
  local shared = {}
  local first, templates = trace_block("cond", {}, shared, function() return if_true() end)
  local second = trace_block("cond", {}, shared, function()
    local tensors, position = tree.match(templates, if_false())
    if tensors then return tensors end
    local hint = "result %d differs between the branches in more than the values of its tensors"
    return arguments.fail("cond", hint, position)
  end)
  return copies_of(
    "cond",
    tree.unflatten(templates, core.internal.cond(test, shared, first, second))
  )
end

---@param value any
---@param dtype string? for a number; int64 or float32 if left out
---@return wick.Tensor
local function state_item(value, dtype)
  if core.is_tensor(value) then return core.internal.to(value) end
  local ok = type(value) == "number" or type(value) == "boolean"
  arguments.expect(ok, "while_loop", "each item of the state", "a tensor or a number", value)
  if type(value) == "number" and not dtype then
    dtype = arguments.is_integer(value) and "int64" or "float32"
  end
  return core.functions.full({}, value, { dtype = dtype })
end

---@param state wick.Tensor[]
---@param ... any what the body returned
---@return wick.Tensor[]
local function next_state(state, ...)
  local items, count = { ... }, select("#", ...)
  if count ~= #state then
    arguments.fail("while_loop", "the state has %d items, but the body returned %d", #state, count)
  end
  for i = 1, count do
    items[i] = state_item(items[i], state[i].dtype)
  end
  return items
end

--- Sets the state to `body(state...)` for as long as `test(state...)` holds, and returns a copy of the last
--- state as several values. Numbers in it become 0-d tensors, int64 for integers. In a program the
--- loop runs in C, and each item must keep its dtype and shape.
---@param test fun(...: wick.Tensor): wick.Tensor|boolean
---@param body fun(...: wick.Tensor): ...
---@param state (wick.Tensor|number|boolean)[]
---@return wick.Tensor ...
function wick.while_loop(test, body, state)
  local builder = drafts.among(state)
  if builder then return builder:record(wick.while_loop, test, body, state) end
  expect_function("while_loop", "test", test)
  expect_function("while_loop", "body", body)
  local is_list = arguments.is_plain(state) and not arguments.is_options(state)
  arguments.expect(is_list, "while_loop", "state", "a list", state)
  local items = {}
  for i = 1, #state do
    items[i] = state_item(state[i])
  end
  if not core.is_tracing() then
    while holds("while_loop", (test(unpack(items)))) do
      items = next_state(items, body(unpack(items)))
    end
    return copies_of("while_loop", unpack(items))
  end
  local shared = {}
  local test_block = trace_block("while_loop", items, shared, function(symbolic)
    local verdict = test(unpack(symbolic))
    arguments.expect(
      core.is_tensor(verdict),
      "while_loop",
      "the test in a program",
      "a tensor",
      verdict
    )
    return verdict
  end)
  local body_block = trace_block(
    "while_loop",
    items,
    shared,
    function(symbolic) return next_state(symbolic, body(unpack(symbolic))) end
  )
  for _, tensor in ipairs(shared) do
    items[#items + 1] = tensor
  end
  return copies_of("while_loop", unpack(core.internal.while_loop(items, test_block, body_block)))
end

return wick
