--- Torch7's activations, dropout and pooling.
local saved = require "wick.nn.torch7.saved"
local wick = require "wick"

local nn, own_class = wick.nn, saved.own_class

---@type wick.Torch7Converters
local convert = {}

for name, Layer in pairs {
  Contiguous = nn.Identity,
  Copy = nn.Identity,
  Identity = nn.Identity,
  LogSigmoid = nn.LogSigmoid,
  ReLU = nn.ReLU,
  ReLU6 = nn.ReLU6,
  Sigmoid = nn.Sigmoid,
  SoftSign = nn.Softsign,
  Tanh = nn.Tanh,
  TanhShrink = nn.Tanhshrink,
  TotalVariation = nn.Identity, -- a penalty in style transfer
} do
  convert[name] = function() return Layer() end
end

for _, name in ipairs { "Abs", "Exp", "Log", "Square" } do
  convert[name] = own_class(name, "", function(_, x) return wick[name:lower()](x) end)
end

function convert.ELU(old) return nn.ELU(old:number("alpha", 1)) end
function convert.HardShrink(old) return nn.Hardshrink(old:number("lambda", 0.5)) end
function convert.HardTanh(old)
  return nn.Hardtanh(old:number("min_val", -1), old:number("max_val", 1))
end
function convert.LeakyReLU(old) return nn.LeakyReLU(old:number("negval", 0.01)) end
function convert.SoftPlus(old)
  return nn.Softplus(old:number("beta", 1), old:number("threshold", 20))
end
function convert.SoftShrink(old) return nn.Softshrink(old:number("lambda", 0.5)) end
function convert.Threshold(old) return nn.Threshold(old:number "threshold", old:number "val") end
convert.Clamp = convert.HardTanh

convert.Power = own_class("Power", "pow.", function(self, x) return x:pow(self.pow) end)
convert.Sqrt = own_class("Sqrt", "eps.?", function(self, x) return (x + (self.eps or 0)):sqrt() end)

for name, op in pairs { AddConstant = "add", MulConstant = "mul" } do
  local make = own_class(
    name,
    "constant_scalar.",
    function(self, x) return x[self.inplace and op .. "_" or op](x, self.constant_scalar) end
  )
  convert[name] = function(old)
    local module = make(old)
    module.inplace = false
    return module
  end
end

-- A vector or an image has no batch, and the classes are its first dim.
for name, op in pairs {
  SoftMax = wick.softmax,
  SoftMin = wick.softmin,
  LogSoftMax = wick.log_softmax,
} do
  local by_channel = own_class(name, "", function(_, x) return op(x, 2 - x.ndim % 2) end)
  local by_sample = own_class(
    name,
    "",
    function(_, x) return op(x:flatten(2 - x.ndim % 2), -1):reshape_as(x) end
  )
  convert[name] = function(old)
    return (old.fields.mode == "CUDNN_SOFTMAX_MODE_INSTANCE" and by_sample or by_channel)(old)
  end
end
convert.SpatialSoftMax, convert.SpatialLogSoftMax = convert.SoftMax, convert.LogSoftMax

convert.Normalize = own_class("Normalize", "p. eps.", function(self, x)
  if self.p == math.huge then return x / (x:abs():amax(-1, true) + self.eps) end
  return x / (x:abs():pow(self.p):sum(-1, true) + self.eps):pow(1 / self.p)
end)

function convert.SpatialCrossMapLRN(old)
  local alpha, beta = old:number("alpha", 1e-4), old:number("beta", 0.75)
  local k = old:number("K", false) or old:number("k", 1)
  old:expect(old:integer "size" % 2 == 1, "size", "odd") -- or the window has no centre
  return nn.LocalResponseNorm(old:integer "size", alpha, beta, k, { dim = -3 })
end

-- Only the second version of Dropout scales while training.
for name, shared_dims in pairs {
  Dropout = false,
  SpatialDropout = { -2, -1 },
  VolumetricDropout = { -3, -2, -1 },
} do
  convert[name] = function(old)
    return nn.Dropout(old:number "p", {
      shared_dims = shared_dims or nil,
      mode = old:flag "v2" and "upscale_in_train" or "downscale_in_infer",
      always = old:flag "stochastic_inference",
    })
  end
end

-- Pooling

for prefix, dims in pairs { Spatial = 2, Volumetric = 3 } do
  local MaxPool, AvgPool = nn[("MaxPool%dd"):format(dims)], nn[("AvgPool%dd"):format(dims)]

  convert[prefix .. "MaxPooling"] = function(old)
    return MaxPool(old:window("k", dims), old:window("d", dims), old:window("pad", dims, 0), {
      dilation = old:window("dilation", dims, 1),
      ceil_mode = old:flag "ceil_mode",
    })
  end
  convert[prefix .. "DilatedMaxPooling"] = convert[prefix .. "MaxPooling"]

  convert[prefix .. "AveragePooling"] = function(old)
    local fields = old.fields
    -- The first version gave sums, and has no such field.
    local sums = fields.__typename == "nn.SpatialAveragePooling" and not fields.divide
    return AvgPool(old:window("k", dims), old:window("d", dims), old:window("pad", dims, 0), {
      ceil_mode = old:flag "ceil_mode",
      count_include_pad = fields.count_include_pad ~= false,
      divisor_override = sums and 1 or nil,
    })
  end
end

convert.TemporalMaxPooling = own_class(
  "TemporalMaxPooling",
  "kW dW",
  function(self, x) return nn.max_pool1d(x:transpose(-1, -2), self.kW, self.dW):transpose(-1, -2) end
)

function convert.SpatialAdaptiveMaxPooling(old) return nn.AdaptiveMaxPool2d(old:window("", 2)) end
function convert.SpatialAdaptiveAveragePooling(old) return nn.AdaptiveAvgPool2d(old:window("", 2)) end

return convert
