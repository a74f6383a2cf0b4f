--- Ops that make a tensor.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"
local values = require "wick.onnx.import.values"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

local PLAIN = {
  value_float = { "float", "float32" },
  value_floats = { "floats", "float32" },
  value_int = { "int", "int64" },
  value_ints = { "ints", "int64" },
}

function onnx.Constant(node)
  for name, form in pairs(PLAIN) do
    local value = node:attribute(name, form[1])
    if value then return core.untraced(core.from_table, value, form[2]) end
  end
  return node:stored "value" or node:fail "its value must be a dense tensor of numbers"
end

function onnx.ConstantOfShape(node)
  local fill = node:stored "value" or values.constant({ 0 }, {}, "float32")
  node:expect(fill:numel() == 1, "value must have one element")
  return ops.full(node:integers(1), (values.items(fill) or {})[1], { dtype = fill.dtype })
end

function onnx.EyeLike(node)
  local x = node:tensor(1)
  node:expect(x.ndim == 2, "the input must be a matrix")
  local offsets = ops.arange(x:size(2)) - ops.arange(x:size(1)):unsqueeze(2)
  return offsets:eq(node:int("k", 0)):to(node:dtype("dtype", x.dtype))
end

--- A range that leads away from its limit is empty.
function onnx.Range(node)
  local start, stop, step = node:number(1), node:number(2), node:number(3)
  local is_whole = start == 0 and scalar.never_negative[stop] and step == 1
  if not is_whole then
    stop = scalar.where(scalar.lt(step, 0), scalar.min(start, stop), scalar.max(start, stop))
  end
  return ops.arange(start, stop, step, { dtype = node:operand(1).dtype })
end

function onnx.OneHot(node)
  local indices, depth, pair = node:tensor(1):long(), node:number(2), node:tensor(3)
  depth = scalar.known(depth) and math.floor(depth) or depth:long()
  node:expect(pair.ndim == 1, "values must be a vector of two")
  if node.opset >= 11 then indices = ops.where(indices:lt(0), indices + depth, indices) end
  local is_hot = indices:unsqueeze(-1):eq(ops.arange(depth))
  return ops
    .where(is_hot, pair[2], pair[1])
    :movedim(-1, node:dim(node:int("axis", -1), is_hot.ndim))
end

return onnx
