--- Views and writes in place, on a graph whose values never change.
---
--- Tensors that share memory have one cell, which holds the present value of the whole. A write gives
--- the cell a new value, and a view takes its part afresh when it is next read.
local common = require "wick.onnx.export.common"

local memory = {}

---@class wick.export.Cell
---@field value wick.export.Operand
---@field kin table<wick.export.Cell, boolean>? all the cells that may be this one, as strides decide
---@field fixed string? why it cannot be written to

---@class wick.export.Tensor
---@field dtype string
---@field shape (integer|string)[]
---@field is_number boolean?
---@field number any its value, if that is a constant
---@field is_plain boolean? it was given as a Lua value
---@field cell wick.export.Cell
---@field parent wick.export.Tensor?
---@field derive (fun(parent: wick.export.Operand): wick.export.Operand)?
---@field cached {whole: wick.export.Operand, part: wick.export.Operand}?
local Tensor = {}
Tensor.__index = Tensor

---@param x wick.export.Operand
---@param like {shape: table, is_number: boolean?}
---@return wick.export.Operand
local function shaped(x, like)
  return x.b:operand {
    wire = x.wire,
    number = x.number,
    dtype = x.dtype,
    shape = like.shape,
    is_number = like.is_number,
  }
end

--- A tensor with memory of its own.
---@param x wick.export.Operand
---@param like {dtype: string, shape: table, _is_number: boolean?}
---@return wick.export.Tensor
function memory.new(x, like)
  local self = { dtype = like.dtype, shape = like.shape, is_number = like._is_number }
  self.cell = { value = shaped(x.b:cast(x, like.dtype), self) }
  self.number = self.cell.value.number
  return setmetatable(self, Tensor)
end

--- A view, which `derive` takes from its parent whatever the dtype.
---@param shape (integer|string)[]
---@param derive fun(parent: wick.export.Operand): wick.export.Operand
---@return wick.export.Tensor
function Tensor:view(shape, derive)
  local view =
    { dtype = self.dtype, shape = shape, cell = self.cell, parent = self, derive = derive }
  setmetatable(view, Tensor):read()
  return view
end

---@return wick.export.Operand
function Tensor:read()
  local whole = self.cell.value
  if not self.parent then return whole end
  if not self.cached or self.cached.whole ~= whole then
    self.cached = { whole = whole, part = shaped(self.derive(self.parent:read()), self) }
  end
  return self.cached.part
end

--- Notes that it is a view of `other` or a copy, and that only a run can tell which.
---@param other wick.export.Tensor
function Tensor:may_share(other)
  if self.dtype ~= other.dtype then return end
  local kin = other.cell.kin or { [other.cell] = true }
  for cell in pairs(self.cell.kin or { [self.cell] = true }) do
    kin[cell], cell.kin = true, kin
  end
  other.cell.kin = kin
end

--- Where each element lies in the flattened whole.
---@param self wick.export.Tensor
---@return wick.export.Operand
local function places_of(self)
  if self.parent then return shaped(self.derive(places_of(self.parent)), self) end
  return shaped(common.places(self.cell.value.b, self.cell.value), self)
end

--- Why it cannot be written to, if that is so.
---@return string?
function Tensor:obstacle()
  local cause = self.cell.fixed
  for cell in pairs(self.cell.kin or {}) do
    if cell.fixed and (not cause or cell.fixed < cause) then cause = cell.fixed end
  end
  return cause
end

--- Replaces its elements with those of `x`, which has its shape.
---@param x wick.export.Operand
function Tensor:write(x)
  local b, cell = x.b, self.cell
  local whole = cell.value
  x = b:cast(x, self.dtype)
  cell.value = shaped(self.parent and common.put(b, whole, places_of(self), x) or x, whole)
  self.cached = { whole = cell.value, part = shaped(x, self) }
  local cause = "as it writes to what may be a copy or a view; use view or clone, not reshape"
  for other in pairs(cell.kin or {}) do
    if other ~= cell then other.value = shaped(b:missing(self.dtype, cause), other.value) end
  end
  self.number = nil
end

return memory
