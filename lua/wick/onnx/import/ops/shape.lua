--- Ops that read or change a shape.
local arguments = require "wick.arguments"
local axes = require "wick.onnx.import.axes"
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"
local values = require "wick.onnx.import.values"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

function onnx.Identity(node) return node:value(1) end

function onnx.Shape(node)
  local shape, sizes = node:operand(1).shape, {}
  local function bound(name, default)
    return scalar.clamp(scalar.from_front(node:int(name, default), #shape), 0, #shape)
  end
  for i = bound("start", 0) + 1, bound("end", #shape) do
    sizes[#sizes + 1] = shape[i]
    if not scalar.known(shape[i]) then
      scalar.never_negative[shape[i]] = true
      scalar.origins[shape[i]] = { tensor = node:operand(1), dim = i }
    end
  end
  return values.sizes(sizes, { #sizes }, "int64")
end

function onnx.Size(node) return values.sizes({ scalar.product(node:operand(1).shape) }, {}, "int64") end

--- A 0 copies the input's size. One that derives from a shape is taken as it is.
function onnx.Reshape(node)
  local x, sizes = node:tensor(1), node:list("shape", 2, 5)
  node:expect(sizes, "the shape is missing")
  ---@cast sizes any[]
  for i = 1, node:flag "allowzero" and 0 or math.min(#sizes, x.ndim) do
    if sizes[i] == 0 then
      sizes[i] = x:size(i)
    elseif not scalar.known(sizes[i]) and not core.is_size(sizes[i]) then
      sizes[i] = scalar.where(scalar.eq(sizes[i], 0), x:size(i), sizes[i])
    end
  end
  return x:reshape(sizes)
end

function onnx.Flatten(node)
  local x, axis = node:tensor(1), node:int("axis", 1)
  local shape, count = x.shape, axis == x.ndim and axis or node:dim(axis, x.ndim) - 1
  return x:reshape { scalar.product(shape, 1, count), scalar.product(shape, count + 1) }
end

function onnx.Transpose(node)
  local x, order = node:tensor(1), node:ints "perm"
  return order and x:permute(node:dims(order, x.ndim)) or x.T
end

---@param node wick.onnx.Node
---@param x wick.Tensor
---@return wick.Tensor
local function squeeze_all(node, x)
  local kept = {}
  for _, size in ipairs(x.shape) do
    kept[#kept + 1] = size ~= 1 and size or nil
  end
  local model = node.scope.model
  if not scalar.all_known(kept) and not model.has_warned_of_squeeze then
    model.has_warned_of_squeeze = true
    arguments.warn(
      model.request.name,
      "a Squeeze without axes keeps free dimensions, even of size 1"
    )
  end
  return x:reshape(kept)
end

function onnx.Squeeze(node)
  local x, chosen = node:tensor(1), node:list("axes", 2, 13)
  if not chosen or #chosen == 0 then return squeeze_all(node, x) end
  node:expect(#chosen <= x.ndim, "it has %d axes for %d dims", #chosen, x.ndim)
  if not scalar.all_known(chosen) then
    local moved = axes.move_last(x, axes.mask(axes.dims(node, 2, x.ndim), x.ndim))
    return moved:reshape(moved:shape_as_tensor():narrow(1, 1, x.ndim - #chosen))
  end
  local sizes, dims = x.shape, node:dims(chosen, x.ndim)
  table.sort(dims)
  for i = #dims, 1, -1 do
    local size = table.remove(sizes, dims[i])
    node:expect(size == 1 or not scalar.known(size), "axis %d has size %s", dims[i] - 1, size)
  end
  return x:reshape(sizes)
end

function onnx.Unsqueeze(node)
  local x, chosen = node:tensor(1), node:list("axes", 2, 13)
  node:expect(chosen, "the axes are missing")
  ---@cast chosen any[]
  local rank = x.ndim + #chosen
  if not scalar.all_known(chosen) then
    local order = axes.mask(axes.dims(node, 2, rank), rank):argsort(1, false, { stable = true })
    local sizes = ops.cat { x:shape_as_tensor(), ops.ones({ #chosen }, { dtype = "int64" }) }
    return x:reshape(axes.spread(order, sizes, sizes))
  end
  local dims = node:dims(chosen, rank)
  table.sort(dims)
  for _, dim in ipairs(dims) do
    x = x:unsqueeze(dim)
  end
  return x
end

--- The input and the shape broadcast to each other.
function onnx.Expand(node)
  local x, wanted = node:tensor(1), node:integers(2)
  while #wanted < x.ndim do
    table.insert(wanted, 1, 1)
  end
  for dim, size in ipairs(x.shape) do
    local i = #wanted - x.ndim + dim
    if size ~= 1 then wanted[i] = scalar.where(scalar.eq(wanted[i], 1), size, wanted[i]) end
  end
  return x:expand(wanted)
end

function onnx.Tile(node)
  local x, repeats = node:tensor(1), node:integers(2)
  node:expect(#repeats == x.ndim, "it has %d repeats for %d dims", #repeats, x.ndim)
  return x:tile(repeats)
end

function onnx.Concat(node)
  local parts = node:tensors()
  return ops.cat(parts, node:dim(node:int("axis", node.opset < 4 and 1 or nil), parts[1].ndim))
end

for name, direction in pairs { DepthToSpace = 1, SpaceToDepth = -1 } do
  local ORDERS = { DCR = { 1, 4, 5, 2, 6, 3 }, CRD = { 1, 2, 5, 3, 6, 4 } }
  onnx[name] = function(node)
    local x, block = node:tensor(1), node:int "blocksize"
    node:expect(x.ndim == 4, "the input must have 4 dims, got %d", x.ndim)
    node:expect(block > 0 and block < 2 ^ 24, "blocksize cannot be %d", block)
    local n, c, h, w = x:size(1), x:size(2), x:size(3), x:size(4)
    if direction < 0 then
      h, w = scalar.floor_div(h, block), scalar.floor_div(w, block)
      local blocks = x:reshape(n, c, h, block, w, block):permute(1, 4, 6, 2, 3, 5)
      return blocks:reshape(n, c * block * block, h, w)
    end
    local order = node:choice("mode", "DCR", ORDERS)
    c = scalar.floor_div(c, block * block)
    local sizes = order == ORDERS.DCR and { n, block, block, c, h, w }
      or { n, c, block, block, h, w }
    return x:reshape(sizes):permute(order):reshape(n, c, h * block, w * block)
  end
end

function onnx.Trilu(node)
  return (node:flag("upper", true) and ops.triu or ops.tril)(node:tensor(1), node:number(2, 0))
end

return onnx
