--- New tensors, random ones included.
local builder = require "wick.onnx.export.builder"
local common = require "wick.onnx.export.common"

local fixed = common.fixed

local rows = {}

--- It notes its sizes, so that it is not needed once it has been filled.
---@param b wick.export.Builder
---@param sizes any[]
---@param dtype string
---@return wick.export.Operand
local function zeros(b, sizes, dtype)
  local made = common.expand(b, b:cast(0, dtype), sizes)
  if #sizes > 0 then made.wire.sizes = sizes end
  return made
end

function rows.empty(b, a) return zeros(b, a.size, a.dtype) end
rows.empty_strided = rows.empty
function rows.empty_like(b, a, out) return zeros(b, b:sizes(a.input), out[1].dtype) end
function rows.from_integers(b, a) return b:integers(a.items) end

function rows.arange(b, a)
  local start, stop, dtype = a.stop and a.start or 0, a.stop or a.start, "int64"
  for _, bound in ipairs({ start, stop, a.step } --[[@as any[] ]]) do
    local own = builder.is_operand(bound) and bound.dtype or builder.dtype_of_number(bound)
    if own == "float64" then dtype = own end
  end
  local values = b.op.Range(b:cast(start, dtype), b:cast(stop, dtype), b:cast(a.step, dtype))
  if a.repeats == 1 then return values end
  return b.op.Reshape(b.op.Expand(b.op.Unsqueeze(values, { 1 }), { 1, a.repeats }), { -1 })
end

function rows.linspace(b, a)
  local start, stop = b:cast(a.start, "float64"), b:cast(a.stop, "float64")
  local gaps = b:cast(b.op.Max(a.steps - 1, 1), "float64")
  return start + b:cast(common.range(b, a.steps), "float64") * (stop - start) / gaps
end

function rows.position_waves(b, a)
  local angles = b.op.Unsqueeze(b:cast(a.positions, "float64") - 1, { -1 })
    * b:cast(a.frequencies, "float64")
  return b.op.Sin(angles), b.op.Cos(angles)
end

---@param b wick.export.Builder
---@param kind string
---@param sizes any[]
---@param dtype string
---@param attributes table<string, number>
---@return wick.export.Operand
local function draw(b, kind, sizes, dtype, attributes)
  local floats = {}
  for name, value in pairs(attributes) do
    floats[name] = { float = fixed(value, "the distribution") }
  end
  return b:node(kind, { zeros(b, sizes, dtype == "float64" and dtype or "float32") }, floats)
end

function rows.random_uniform(b, a)
  return draw(b, "RandomUniformLike", a.size, a.dtype, { low = a.from, high = a.to })
end
function rows.random_normal(b, a)
  return draw(b, "RandomNormalLike", a.size, a.dtype, { mean = a.mean, scale = a.std })
end

function rows.random_mask(b, a)
  local is_kept =
    b.op.Less(draw(b, "RandomUniformLike", a.size, "float32", {}), b:cast(a.p, "float32"))
  return b.op.Where(is_kept, b:cast(a.value, common.wider(a.dtype)), 0)
end

function rows.random_trials(b, a)
  return b.op.Less(
    draw(b, "RandomUniformLike", b:sizes(a.p), "float32", {}),
    b:cast(a.p, "float32")
  )
end

return rows
