--- The attributes that place the windows of a convolution or a pooling.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"

--- Each list has an item for each dim after the batch and the channels.
---@class wick.onnx.Windows
---@field rank integer
---@field sizes wick.onnx.Scalar[] of the image
---@field kernel wick.onnx.Scalar[]
---@field strides integer[]
---@field dilations integer[]
---@field before wick.onnx.Scalar[] the padding
---@field after wick.onnx.Scalar[]
---@field same "upper"|"lower"|false the end that gets the odd element, if the padding is automatic
local Windows = {}
Windows.__index = Windows

-- Products of two such numbers cannot overflow.
local LARGEST = 2 ^ 29
local AUTO_PADS = { NOTSET = false, VALID = false, SAME_UPPER = "upper", SAME_LOWER = "lower" }

--- An attribute with `count` numbers of at least `least`, which is also their default.
---@param node wick.onnx.Node
---@param name string
---@param count integer
---@param least integer
---@return integer[]
function Windows.attribute(node, name, count, least)
  local list = node:ints(name) or {}
  node:expect(#list == 0 or #list == count, "%s must have %d numbers, got %d", name, count, #list)
  for i = 1, count do
    list[i] = list[i] or least
    node:expect(list[i] >= least and list[i] <= LARGEST, "%s cannot hold %d", name, list[i])
  end
  return list
end

--- The sizes after the first two, of which there must be 1 to 3.
---@param node wick.onnx.Node
---@param x wick.Tensor
---@return wick.onnx.Scalar[]
function Windows.sizes_of(node, x)
  node:expect(x.ndim >= 3 and x.ndim <= 5, "tensors of %d dims are not supported", x.ndim)
  local sizes = {}
  for dim = 3, x.ndim do
    sizes[dim - 2] = x:size(dim)
  end
  return sizes
end

--- Reads all but automatic padding, which `pad_same` sets.
---@param node wick.onnx.Node
---@param sizes wick.onnx.Scalar[]
---@param kernel? wick.onnx.Scalar[] kernel_shape if left out
---@return wick.onnx.Windows
function Windows.read(node, sizes, kernel)
  local rank = #sizes
  node:expect(kernel or #node:required("kernel_shape", "ints") > 0, "kernel_shape is empty")
  local self = setmetatable({
    rank = rank,
    sizes = sizes,
    kernel = kernel or Windows.attribute(node, "kernel_shape", rank, 1),
    strides = Windows.attribute(node, "strides", rank, 1),
    dilations = Windows.attribute(node, "dilations", rank, 1),
    before = {},
    after = {},
  }, Windows)
  node:expect(#self.kernel == rank, "the kernel has %d dims, and the image %d", #self.kernel, rank)
  local word = node:string("auto_pad", "")
  self.same = word ~= "" and node:choice("auto_pad", "NOTSET", AUTO_PADS)
  local pads = Windows.attribute(node, "pads", 2 * rank, 0)
  for i = 1, rank do
    self.before[i], self.after[i] = pads[i], pads[rank + i]
    if word == "VALID" then self:share(i, 0) end
  end
  return self
end

--- From a window's first tap to its last.
---@param i integer
---@return wick.onnx.Scalar
function Windows:span(i) return (self.kernel[i] - 1) * self.dilations[i] + 1 end

--- Halves the padding of a dim.
---@param i integer
---@param total wick.onnx.Scalar
function Windows:share(i, total)
  self.before[i] = scalar.floor_div(self.same == "upper" and total or total + 1, 2)
  self.after[i] = total - self.before[i]
end

--- The padding at the end, after `before`, with which `count` windows fit.
---@param i integer
---@param count wick.onnx.Scalar
---@param before wick.onnx.Scalar
---@return wick.onnx.Scalar
function Windows:overhang(i, count, before)
  return scalar.max((count - 1) * self.strides[i] + self:span(i) - self.sizes[i] - before, 0)
end

--- Sets automatic padding, which gives a window for each stride.
---@return wick.onnx.Windows
function Windows:pad_same()
  for i = 1, self.same and self.rank or 0 do
    local stride = self.strides[i]
    local total = stride == 1 and self:span(i) - 1
      or self:overhang(i, scalar.ceil_div(self.sizes[i], stride), 0)
    self:share(i, total)
  end
  return self
end

--- As a convolution takes it.
---@return wick.onnx.Scalar[]
function Windows:padding()
  if self:is_symmetric() then return self.before end
  local list = {}
  for i = 1, self.rank do
    list[2 * i - 1], list[2 * i] = self.before[i], self.after[i]
  end
  return list
end

---@return boolean
function Windows:is_symmetric()
  for i, before in ipairs(self.before) do
    if not scalar.known(before) or before ~= self.after[i] then return false end
  end
  return true
end

--- The function of `wick.nn` for this many dims.
---@param stem string
---@return function
function Windows:op(stem) return core.nn[("%s%dd"):format(stem, self.rank)] end

--- Pads the last dims, unless all amounts are 0.
---@param x wick.Tensor
---@param before wick.onnx.Scalar[]
---@param after wick.onnx.Scalar[]
---@param value? number
---@return wick.Tensor
function Windows.padded(x, before, after, value)
  local amounts, is_needed = {}, false
  for i = #after, 1, -1 do
    amounts[#amounts + 1] = before[i] or 0
    amounts[#amounts + 1] = after[i]
    is_needed = is_needed or (before[i] or 0) ~= 0 or after[i] ~= 0
  end
  return is_needed and core.nn.pad(x, amounts, "constant", value) or x
end

return Windows
