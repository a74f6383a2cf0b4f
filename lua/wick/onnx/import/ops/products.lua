--- Matrix products.
local core = require "wick.core"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

function onnx.MatMul(node) return node:tensor(1):matmul(node:tensor(2)) end

function onnx.Gemm(node)
  local a, b, c = node:tensor(1), node:tensor(2), node:optional(3)
  local alpha, beta, is_transposed =
    node:float("alpha", 1), node:float("beta", 1), node:flag "transB"
  node:expect(a.ndim == 2 and b.ndim == 2, "A and B must be matrices")
  node:ignore "broadcast"
  if node:flag "transA" then a = a:t() end
  local is_layer = is_transposed and (not c or (c.ndim == 1 and c:size(1) == b:size(1)))
  if is_layer and alpha == 1 and beta == 1 then return core.nn.linear(a, b, c) end
  if is_transposed then b = b:t() end
  if c then return ops.addmm(c, a, b, { alpha = alpha, beta = beta }) end
  return alpha == 1 and a:mm(b) or a:mm(b):mul(alpha):to(a.dtype)
end

function onnx.Einsum(node)
  local operands = node:tensors()
  return ops.einsum(node:string "equation", operands):to(operands[1].dtype)
end

function onnx.Det(node) return require("wick.linalg").det(node:tensor(1)) end

return onnx
