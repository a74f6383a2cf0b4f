--- The shapes of a symbol's inputs. MXNet learns them only when it runs, so most files have none.
local attributes = require "wick.io.mxnet.attributes"
local sources = require "wick.io.source"
local specs = require "wick.static.spec"

local inputs = {}

---@alias wick.MxnetHint {shape: any[], dtype: string?}

local MOST_DIMS = 8
local IMAGE_DIMS = { { "length" }, { "height", "width" }, { "depth", "height", "width" } }

---@param node wick.MxnetNode
---@param a wick.MxnetAttributes
---@param weight wick.Tensor?
---@return any[]?
local function convolved(node, a, weight)
  local dims = weight and IMAGE_DIMS[weight.ndim - 2]
  if not (weight and dims) then return nil end
  local channels = node.op == "Deconvolution" and weight:size(1)
    or weight:size(2) * a:integer("num_group", 1)
  return { "batch", channels, dims[1], dims[2], dims[3] }
end

--- What an op tells of the shape of its first input.
---@type table<string, fun(node: wick.MxnetNode, a: wick.MxnetAttributes, weight: wick.Tensor?): any[]?>
local TELLS = {
  Convolution = convolved,
  Convolution_v1 = convolved,
  Deconvolution = convolved,
  Embedding = function() return { "batch", "length" } end,
  FullyConnected = function(_, _, weight)
    return weight and weight.ndim == 2 and { "batch", weight:size(2) } or nil
  end,
  RNN = function() return { "length", "batch", "features" } end,
}

-- The search goes on through these, since their input may have the shape of their result.
local PASSES = {}
for name in
  ([[Activation BatchNorm Cast Dropout Flatten LeakyReLU _DivScalar _MinusScalar _MulScalar _copy
  _div_scalar _minus_scalar _mul_scalar _plus_scalar broadcast_div broadcast_sub identity]]):gmatch "%S+"
do
  PASSES[name] = true
end

--- For each node, what the first layer to take its result suggests.
---@param nodes wick.MxnetNode[]
---@param params table<string, wick.Tensor>
---@return table<wick.MxnetNode, wick.MxnetHint>
function inputs.suggested(nodes, params)
  local hints = {}
  for i = #nodes, 1, -1 do
    local node = nodes[i]
    local first, second, hint = node.inputs[1], node.inputs[2], PASSES[node.op] and hints[node]
    if TELLS[node.op] then
      local weight = second and second.node.op == "null" and params[second.node.name] or nil
      -- Converting the node reports any fault in it.
      local ok, shape = pcall(TELLS[node.op], node, attributes.new(node.texts), weight)
      if not ok and sources.is_out_of_memory(shape) then error(shape, 0) end
      local dtype = weight and node.op ~= "Embedding" and weight.dtype or nil
      hint = ok and shape and { shape = shape, dtype = dtype }
    elseif hint and node.op == "Cast" then
      hint = { shape = hint.shape }
    end
    if first and hint then hints[first.node] = hint end
  end
  return hints
end

--- An input, if its shape is known.
---@param node wick.MxnetNode
---@param hint wick.MxnetHint?
---@return wick.Port?
function inputs.describe(node, hint)
  local a = attributes.new(node.texts)
  local shape, dtype = a:list "__shape__", attributes.DTYPES[a:integer("__dtype__", -1)]
  for dim, size in ipairs(shape) do
    if size <= 0 then shape[dim] = dim == 1 and "batch" or "size" .. dim end
  end
  if not (shape[1] or hint) then return nil end
  if #shape > MOST_DIMS then a:refuse "__shape__" end
  hint = hint or { shape = shape }
  return specs.spec(node.name, shape[1] and shape or hint.shape, dtype or hint.dtype)
end

return inputs
