---@meta
-- What the binding defines in C, for editors and the reference. This file is never run.
-- luacheck: no unused

--- An array of up to 8 dims with one dtype. Every op whose first argument is a tensor is also a
--- method.
---
--- | operator | does |
--- | --- | --- |
--- | `+ - * / // % ^`, unary `-` | `add`, `sub`, `mul`, `div`, `floor_divide`, `remainder`, `pow`, `neg` |
--- | `&`, `\|`, `~`, unary `~` | `bitwise_and`, `bitwise_or`, `bitwise_xor`, `bitwise_not` |
--- | `x[i]`, `x[{...}]` | indexes, always giving a tensor; can be assigned to |
--- | `#x` | `x:size(1)` |
--- | `< <= > >=` | compare tensors of one element, giving a boolean; `lt` and the like give masks |
--- | `==` | whether both are the same tensor; `eq` and `equal` compare elements |
--- | `tostring(x)`, `..` | the elements, dtype and shape as text |
--- | `local x <close>` | `x:free()` at the end of the block |
---@class wick.Tensor
local Tensor = {}

--- The size of `dim`, or without it a list of all sizes.
---@param dim? integer
---@return any
function Tensor:size(dim) end

--- How many elements apart the neighbours along `dim` lie, or without it a list for all dims.
---@param dim? integer
---@return any
function Tensor:stride(dim) end

--- How many elements into its memory the tensor starts.
---@return integer
function Tensor:storage_offset() end

--- The address of the first element, which lasts as long as a tensor uses that memory.
---@return integer
function Tensor:data_ptr() end

--- The bytes of one element.
---@return integer
function Tensor:element_size() end

--- The number of dims.
---@return integer
function Tensor:dim() end

--- The number of elements.
---@return integer
function Tensor:numel() end

--- The only element, as a Lua number or boolean.
---@return any
function Tensor:item() end

--- One element, as a Lua number or boolean. It allocates nothing.
---@param ... integer a position for each dim
---@return any
function Tensor:get(...) end

--- Writes one element. It allocates nothing.
---@param ... number|boolean a position for each dim, then the value
---@return wick.Tensor
function Tensor:set(...) end

--- The elements as nested tables; a 0-d tensor gives its element. Tables in `into` are refilled.
---@param into? table
---@return any
function Tensor:totable(into) end

--- The elements in row order, packed in the machine's byte order, as `wick.frombytes` takes them.
---@return string
function Tensor:tobytes() end

--- Makes this tensor use the memory, shape and dtype of `source`.
---@param source wick.Tensor
---@return wick.Tensor
function Tensor:set_(source) end

--- Lets go of the memory now, without waiting for the collector; later use is an error. Views keep
--- their share.
function Tensor:free() end
