--- Fourier transforms, their windows, and the bits of numbers.
local axes = require "wick.onnx.import.axes"
local core = require "wick.core"
local fft = require "wick.fft"
local scalar = require "wick.onnx.import.scalar"

local internal, ops = core.internal, core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

--- The last dim of a signal has a real part, and may have an imaginary one.
---@param node wick.onnx.Node
---@param x wick.Tensor
---@return wick.Tensor
local function as_complex(node, x)
  local parts = x:size(-1)
  if parts == 2 then return x end
  node:expect(parts == 1 or not scalar.known(parts), "the last dim must have size 1 or 2")
  return core.nn.pad(x, { 0, scalar.max(2 - parts, 0) })
end

--- The spectrum along a dim; a one-sided one needs a real signal.
---@param node wick.onnx.Node
---@param x wick.Tensor
---@param length wick.onnx.Scalar?
---@param dim integer
---@param is_onesided boolean
---@return wick.Tensor
local function spectrum(node, x, length, dim, is_onesided)
  if not is_onesided then return fft.fft(as_complex(node, x), length, dim) end
  local sizes = x.shape
  local parts = table.remove(sizes)
  node:expect(parts == 1 or not scalar.known(parts), "onesided needs a real signal")
  return fft.rfft(x:reshape(sizes), length, dim)
end

function onnx.DFT(node)
  local x, length = node:tensor(1), node:has(2) and node:number(2) or nil
  local is_inverse, is_onesided = node:flag "inverse", node:flag "onesided"
  local function transform(signal, dim)
    node:expect(dim < x.ndim, "the last axis holds the parts of a number")
    if not is_inverse then return spectrum(node, signal, length, dim, is_onesided) end
    if not is_onesided then return fft.ifft(as_complex(node, signal), length, dim) end
    return fft.irfft(as_complex(node, signal), length, dim):unsqueeze(-1)
  end
  local axis = node.opset < 20 and node:int("axis", 1) or node:number(3, -2)
  if scalar.known(axis) then return transform(x, node:dim(axis, x.ndim)) end
  local mask =
    axes.mask(internal.fit_positions(axes.dims(node, 3, x.ndim), x.ndim - 1, "raise"), x.ndim)
  local moved, order = axes.move_last(x, mask + ops.arange(x.ndim):eq(x.ndim - 1))
  return internal.permute_by(transform(moved, x.ndim - 1), order:argsort())
end

--- Exporters leave the last dim off a real signal.
function onnx.STFT(node)
  local x, window = node:tensor(1), node:optional(3)
  node:expect(x.ndim == 2 or x.ndim == 3, "the signal must have 3 dims, got %d", x.ndim)
  node:expect(not window or window.ndim == 1, "the window must be a vector")
  node:freeze(3)
  x = x.ndim == 2 and x:unsqueeze(3) or x
  local length = node:has(4) and node:number(4) or window and window:size(1) or x:size(2)
  local frames = x:unfold(2, length, node:number(2))
  if window then frames = frames * window:expand { length } end
  return spectrum(node, frames:transpose(3, 4), nil, 3, node:flag("onesided", true))
end

---@param node wick.onnx.Node
---@param i integer
---@return wick.Tensor
local function as_double(node, i) return node:tensor(i):double():reshape {} end

-- The factors of the cosines of 0, 1 and 2 times the angle.
local WINDOWS = {
  HannWindow = { 0.5, -0.5, 0 },
  HammingWindow = { 25 / 46, -21 / 46, 0 },
  BlackmanWindow = { 0.42, -0.5, 0.08 },
}
for name, factors in pairs(WINDOWS) do
  onnx[name] = function(node)
    local period = as_double(node, 1) - (node:flag("periodic", true) and 0 or 1)
    local angles = ops.arange(node:number(1), { dtype = "float64" }) * (2 * math.pi) / period
    local window = angles:cos() * factors[2] + (angles * 2):cos() * factors[3] + factors[1]
    return window:to(node:dtype("output_datatype", "float32"))
  end
end

--- Triangles whose corners are whole bins, evenly spaced in mels before they are rounded down.
function onnx.MelWeightMatrix(node)
  node:freeze(4, 5)
  local count, length = node:number(1), node:number(2)
  local function mels(i) return (as_double(node, i) / 700 + 1):log10() end
  local steps = ops.arange(count + 2, { dtype = "float64" })
  local hertz = (ops.pow(10, steps * ((mels(5) - mels(4)) / (count + 2)) + mels(4)) - 1) * 700
  local corners = (hertz * (length + 1) / as_double(node, 3)):floor()
  local left, centre, right =
    corners:narrow(1, 1, count), corners:narrow(1, 2, count), corners:narrow(1, 3, count)
  local bins = ops.arange(scalar.floor_div(length, 2) + 1, { dtype = "float64" }):unsqueeze(2)
  local rising, falling = (bins - left) / (centre - left), (right - bins) / (right - centre)
  local weights = ops.where(bins:eq(centre), 1, ops.where(bins:lt(centre), rising, falling))
  return weights:clamp(0):to(node:dtype("output_datatype", "float32"))
end

function onnx.BitCast(node)
  local x, dtype = node:tensor(1), node:dtype "to"
  if dtype == "bool" then return internal.bitcast(x, "uint8"):ne(0) end
  return internal.bitcast(x, dtype)
end

return onnx
