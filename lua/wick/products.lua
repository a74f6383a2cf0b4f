--- Products whose arguments take several forms.
local arguments = require "wick.arguments"
local core = require "wick.core"

local products = {}

local TENSORDOT =
  { "a", "b", "dims", required = 2, lists = { dims = true }, defaults = { dims = 2 } }
local MOST_DIMS = 8

--- Sums the products of `a` and `b` over the last `dims` (2) dims of `a` and the first of `b`, or
--- over two lists of dims, as in `{{1, 3}, {2, 1}}`. The other dims of `a` come first in the result.
---@param ... any `a`, `b` and `dims`
---@return wick.Tensor
function products.tensordot(...)
  local given = arguments.parse("tensordot", TENSORDOT, ...)
  local dims = given.dims
  if type(dims) == "number" and dims % 1 == 0 and dims >= 0 and dims <= MOST_DIMS then
    dims = { {}, {} }
    for i = 1, given.dims do
      dims[1][i], dims[2][i] = i - given.dims - 1, i
    end
  end
  local is_pair = arguments.is_plain(dims) and #dims == 2
  arguments.expect(is_pair, "tensordot", "dims", "a count of dims or two lists of them", given.dims)
  return core.internal.tensordot(given.a, given.b, dims[1], dims[2])
end

return products
