--- Ops on sizes, worked out item by item.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"
local values = require "wick.onnx.import.values"

local unpack = table.unpack or unpack

local sizes = {}

local EXACT = { int64 = true, int32 = true, bool = true }
local ALL = setmetatable({}, { __index = function() return true end })
local FIRST = { true }

-- The ops that only move elements, and the inputs that those come from.
local MOVES = {
  Concat = ALL,
  Flatten = FIRST,
  Gather = FIRST,
  Reshape = FIRST,
  Slice = FIRST,
  Split = FIRST,
  Squeeze = FIRST,
  Transpose = FIRST,
  Unsqueeze = FIRST,
}

-- For an elementwise op: what it does to items, and how many of them it takes.
local ITEMWISE = {
  Add = { function(a, b) return a + b end, 2 },
  Sub = { function(a, b) return a - b end, 2 },
  Mul = { function(a, b) return a * b end, 2 },
  Div = { scalar.trunc_div, 2 },
  Mod = { function(a, b) return a - scalar.floor_div(a, b) * b end, 2 },
  Neg = { function(a) return -a end, 1 },
  Abs = { function(a) return scalar.max(a, -a) end, 1 },
  Min = { scalar.min, 2 },
  Max = { scalar.max, 2 },
  Equal = { scalar.eq, 2, "bool" },
  Less = { scalar.lt, 2, "bool" },
  Greater = { function(a, b) return scalar.lt(b, a) end, 2, "bool" },
  Where = { scalar.where, 3 },
}

--- Adds a value's items to the pool, and gives their positions there in its shape.
---@param value any
---@param pool wick.onnx.Scalar[]
---@return wick.Tensor
local function tickets_for(value, pool)
  local tickets = {}
  for i, item in ipairs(values.items(value) or {}) do
    pool[#pool + 1] = item
    tickets[i] = #pool
  end
  return values.constant(tickets, value.shape, "int64")
end

---@param tickets wick.Tensor
---@param pool wick.onnx.Scalar[]
---@return wick.onnx.Scalar[]
local function redeem(tickets, pool)
  local items = values.items(tickets) or {}
  for i, ticket in ipairs(items) do
    items[i] = pool[ticket]
  end
  return items
end

--- The op itself runs, on tickets that stand for the items.
---@param node wick.onnx.Node
---@param is_data table<integer, boolean>
---@param fold fun(node: wick.onnx.Node, inputs: any[]): any[]?
---@return any[]?
local function move(node, is_data, fold)
  local pool, inputs = {}, {}
  for i = 1, node.input_count do
    local value = node.inputs[i]
    if value and not is_data[i] and values.is_sizes(value) then return nil end
    inputs[i] = value and is_data[i] and tickets_for(value, pool) or value
  end
  local results = fold(node, inputs)
  for i, tickets in ipairs(results or {}) do
    ---@cast results any[]
    results[i] = values.sizes(redeem(tickets, pool), tickets.shape, node.inputs[1].dtype)
  end
  return results
end

---@param node wick.onnx.Node
---@param rule table
---@return any[]?
local function map(node, rule)
  local pool, tickets, count = {}, {}, rule[2]
  if node.input_count ~= count or next(node.attributes) then return nil end
  for i = 1, count do
    local input = node.inputs[i]
    local is_test = count == 3 and i == 1
    if not input or (input.dtype == "bool") ~= is_test or #input.shape > 1 then return nil end
    tickets[i] = tickets_for(input, pool)
  end
  local columns, items = core.untraced(core.internal.broadcast_tensors, tickets), {}
  local shape = columns[1].shape
  for i = 1, count do
    columns[i] = redeem(columns[i], pool)
  end
  for j = 1, #columns[1] do
    local row = {}
    for i = 1, count do
      row[i] = columns[i][j]
    end
    items[j] = rule[1](unpack(row, 1, count))
  end
  return { values.sizes(items, shape, rule[3] or node.inputs[count].dtype) }
end

local SPECIAL = {}

---@param node wick.onnx.Node
---@return any[]?
function SPECIAL.Cast(node)
  local input, dtype = node.inputs[1], node:dtype "to"
  local keeps_items = input and EXACT[dtype] and (dtype == "bool") == (input.dtype == "bool")
  node:ignore("saturate", "round_mode")
  return keeps_items and { values.sizes(values.items(input) or {}, input.shape, dtype) } or nil
end

---@param node wick.onnx.Node
---@return any[]?
function SPECIAL.ReduceProd(node)
  local input = node.inputs[1]
  if not values.is_sizes(input) or #input.shape ~= 1 or input.dtype == "bool" then return nil end
  local axes = node:list("axes", 2, 18) or {}
  local is_whole = #axes == 0 and not node:flag "noop_with_empty_axes"
  if not (is_whole or (#axes == 1 and (axes[1] == 0 or axes[1] == -1))) then return nil end
  local shape = node:flag("keepdims", true) and { 1 } or {}
  return { values.sizes({ scalar.product(input.items) }, shape, input.dtype) }
end

--- The results of a node whose inputs are sizes and small integer constants, or nil.
---@param node wick.onnx.Node
---@param fold fun(node: wick.onnx.Node, inputs: any[]): any[]?
---@return any[]?
function sizes.convert(node, fold)
  local op, has_sizes = node.op_type, false
  for i = 1, node.input_count do
    local value = node.inputs[i]
    local is_sizes = values.is_sizes(value)
    local is_small = values.is_constant(value) and value:numel() <= values.FEW
    if value and not (is_sizes or (is_small and EXACT[value.dtype])) then return nil end
    has_sizes = has_sizes or is_sizes
  end
  if not has_sizes or not node.inputs[1] then return nil end
  if MOVES[op] then return move(node, MOVES[op], fold) end
  if ITEMWISE[op] then return map(node, ITEMWISE[op]) end
  return SPECIAL[op] and SPECIAL[op](node)
end

return sizes
