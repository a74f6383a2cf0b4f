--- Loops that work eagerly and in programs.
local Loop = require "wick.static.stepping"
local arguments = require "wick.arguments"
local blocks = require "wick.static.blocks"
local core = require "wick.core"
local drafts = require "wick.static.drafts"
local tree = require "wick.static.tree"

local unpack = table.unpack or unpack

local loops = {}

---@param columns wick.Tensor[][]
---@return wick.Tensor[]
local function stacks_of(columns)
  local stacks = {}
  for i, column in ipairs(columns) do
    stacks[i] = core.functions.stack(column)
  end
  return stacks
end

---@param limit any
---@return number
local function most_turns(limit)
  if limit == nil then return math.huge end
  local count = core.is_tensor(limit) and limit:numel() == 1 and limit:item() or limit
  local ok = type(count) == "number" and count >= 0 and count % 1 == 0
  arguments.expect(ok, "while_loop", "max_iterations", "a whole number from 0", count)
  return count
end

local WHILE_LOOP = { "*", "max_iterations", "stack", defaults = { stack = false } }

--- Sets the state to `body(state...)` for as long as `test(state...)` holds, and at most
--- `max_iterations` times, and returns a copy of the last state as several values. Numbers in it
--- become 0-d tensors, int64 for integers. With `stack`, the body returns more values after the state,
--- and those of all turns follow it in the results, stacked along a new first dim. In a program the loop
--- runs in C, and each tensor must keep its dtype and shape.
---@param test fun(...: any): wick.Tensor|boolean
---@param body fun(...: any): ...
---@param state any[] tensors, numbers, TensorArrays and tables of them
---@param options? {max_iterations?: integer|wick.Tensor, stack?: boolean}
---@return any ...
function loops.while_loop(test, body, state, options)
  local builder = drafts.among(state, options)
  if builder then return builder:record(loops.while_loop, test, body, state, options) end
  local name = "while_loop"
  blocks.expect_function(name, "test", test)
  blocks.expect_function(name, "body", body)
  blocks.expect_list(name, "state", state)
  local given, count = arguments.parse(name, WHILE_LOOP, options), #state
  arguments.expect(type(given.stack) == "boolean", name, "stack", "true or false", given.stack)
  local loop, items = Loop.begin(name, unpack(state))
  local function divide(old, ...)
    local returned = select("#", ...)
    if returned < count or (returned > count and not given.stack) then
      arguments.fail(name, "the state has %d items, but the body returned %d", count, returned)
    end
    return loop:next_state(old, unpack({ ... }, 1, count)),
      loop:step_outputs(select(count + 1, ...))
  end
  local function step(old) return divide(old, body(tree.unflatten(loop.state, old))) end
  if core.is_tracing() then
    return loop:results(loop:record_while(step, items, test, given.max_iterations))
  end
  local turns_left, columns = most_turns(given.max_iterations), {}
  while turns_left > 0 and blocks.holds(name, (test(tree.unflatten(loop.state, items)))) do
    local outputs
    items, outputs = step(items)
    loop:collect(columns, outputs)
    turns_left = turns_left - 1
  end
  if given.stack and not loop.outputs then
    return loop:results(items, loop:empty_stacks(step, items, { core.functions.zeros(0) }))
  end
  loop.outputs = loop.outputs or {}
  return loop:results(items, stacks_of(columns))
end

---@param xs any
---@return wick.Template[], wick.Tensor[]
local function sequences_of(xs)
  local templates, sequences = tree.flatten("scan", "xs", core.is_tensor, xs)
  local ok = #sequences > 0 and not next(tree.bundled(templates))
  arguments.expect(ok, "scan", "xs", "a tensor or a table of tensors", xs)
  for i, sequence in ipairs(sequences) do
    if sequence.ndim == 0 then
      arguments.fail("scan", "tensor %d of xs is 0-d and has no dim to step along", i)
    end
    if not core.is_tracing() and #sequence ~= #sequences[1] then
      local message = "the tensors of xs must have one length, got %d and %d"
      arguments.fail("scan", message, #sequences[1], #sequence)
    end
  end
  return templates, sequences
end

local SCAN = { "*", "reverse", defaults = { reverse = false } }

--- Runs `carry, y = body(carry, x)` for each slice `x` along the first dim of `xs`, starting from
--- `init`, and returns a copy of the last carry and the stack of every `y`. Each of these may be a nested
--- table of tensors, and `init` and `y` may be nil. With `reverse` the steps start from the last
--- slice, and each `y` still has the position of its `x`.
---@param body fun(carry: any, x: any): any, any
---@param init any
---@param xs wick.Tensor|table
---@param options? {reverse?: boolean}
---@return any carry, any ys
function loops.scan(body, init, xs, options)
  local builder = drafts.among(init, xs)
  if builder then return builder:record(loops.scan, body, init, xs, options) end
  blocks.expect_function("scan", "body", body)
  local reverse = arguments.parse("scan", SCAN, options).reverse
  arguments.expect(type(reverse) == "boolean", "scan", "reverse", "true or false", reverse)
  local slice_templates, sequences = sequences_of(xs)
  local loop, carry = Loop.begin("scan", init)
  local function divide(old, new, y, ...)
    if select("#", ...) > 0 then
      arguments.fail("scan", "the body must return a carry and an output; put several in a table")
    end
    return loop:next_state(old, new), loop:step_outputs(y)
  end
  local function step(old, slices)
    return divide(
      old,
      body(tree.unflatten(loop.state, old), tree.unflatten(slice_templates, slices))
    )
  end
  if core.is_tracing() then
    return loop:results(loop:record_scan(step, carry, sequences, reverse))
  end
  local length, unstacked, columns = #sequences[1], {}, {}
  if length == 0 then return loop:results(carry, loop:empty_stacks(step, carry, sequences)) end
  for i, sequence in ipairs(sequences) do
    unstacked[i] = sequence:clone():unbind() -- the body may write to xs, and to its slices
  end
  for turn = 1, length do
    local position, slices = reverse and length + 1 - turn or turn, {}
    for i, all in ipairs(unstacked) do
      slices[i] = all[position]:clone()
    end
    local outputs
    carry, outputs = step(carry, slices)
    loop:collect(columns, outputs)
  end
  local stacks = stacks_of(columns)
  for i = 1, reverse and #stacks or 0 do
    stacks[i] = stacks[i]:flip(1)
  end
  return loop:results(carry, stacks)
end

return loops
