--- Fourier transforms. A complex number is a last dim of 2, in wick as in ONNX.
local common = require "wick.onnx.export.common"
local core = require "wick.core"

local rows = {}

--- Cuts signals [count, length, parts] to a length, or pads them with zeros.
---@param b wick.export.Builder
---@param x wick.export.Operand
---@param old any
---@param new integer
---@return wick.export.Operand
local function resized(b, x, old, new)
  return old == new and x or b.op.Pad(x, { 0, 0, 0, 0, new - old, 0 })
end

function rows.fourier(b, a)
  b:need_opset(17)
  local n, sizes, parts =
    common.fixed(a.n, "the length"), b:sizes(a.input), a.kind == "from_real" and 1 or 2
  local half, is_inverse = math.floor(n / 2) + 1, a.kind == "inverse" or a.kind == "to_real"
  if parts == 2 then table.remove(sizes) end
  local length = table.remove(sizes)
  local x = common.reshape(b, a.input, { common.product(sizes), length, parts })
  if a.kind == "to_real" then -- each frequency also stands for its mirror image, if it has one
    local weights = core.functions.full({ half, 1 }, 2, { dtype = x.dtype })
    weights[1], weights[half] = 1, (n == 1 or n % 2 == 0) and 1 or 2
    x, length = resized(b, x, length, half) * b:constant(weights), half
  end
  x = b.op.DFT(resized(b, x, length, n), { inverse = is_inverse, onesided = parts == 1 })
  x = x * b:cast(a.scale * (is_inverse and n or 1), x.dtype)
  sizes[#sizes + 1] = parts == 1 and half or n
  if a.kind == "to_real" then
    return common.reshape(b, b.op.Slice(x, { 0 }, { 1 }, { 2 }), sizes)
  end
  sizes[#sizes + 1] = 2
  return common.reshape(b, x, sizes)
end

return rows
