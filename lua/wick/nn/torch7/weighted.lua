--- Torch7's layers that have weights.
local saved = require "wick.nn.torch7.saved"
local wick = require "wick"

local nn, own_class = wick.nn, saved.own_class

---@type wick.Torch7Converters
local convert = {}

---@param old wick.Torch7Layer
---@return integer rows, integer columns
local function matrix_shape(old)
  local weight = old:tensor "weight"
  old:expect(weight.ndim == 2, "weight", "a matrix")
  return weight:size(1), weight:size(2)
end

function convert.Linear(old)
  local rows, columns = matrix_shape(old)
  return old:fill_all(nn.Linear(columns, rows, old:has "bias"))
end

-- Torch7 takes positions of any dtype.
local Embedding = nn.Embedding:extend "LookupTable"
function Embedding:forward(input) return nn.Embedding.forward(self, input:to "int64") end

function convert.LookupTable(old)
  local rows, columns = matrix_shape(old)
  local padding = old:integer("paddingValue", 0)
  return old:fill_all(Embedding(rows, columns, {
    padding_idx = padding > 0 and padding or nil,
    max_norm = old:number("maxNorm", false),
    norm_type = old:number("normType", 2),
    scale_grad_by_freq = old:flag "shouldScaleGradByFreq",
  }))
end

function convert.PReLU(old) return old:fill_all(nn.PReLU(old:tensor("weight"):numel())) end

-- Convolution

---@param dims integer
---@param transposed boolean
---@return fun(old: wick.Torch7Layer): wick.nn.Module
local function convolution(dims, transposed)
  local Conv = nn[(transposed and "ConvTranspose%dd" or "Conv%dd"):format(dims)]
  return function(old)
    local inputs, outputs = old:integer "nInputPlane", old:integer "nOutputPlane"
    local kernel, groups = old:window("k", dims), old:integer("groups", 1)
    local count = inputs / groups * outputs
    for _, size in ipairs(kernel) do
      count = count * size
    end
    old:tensor("weight", count)
    -- Until 2016 this one had the outputs first, and no adjustments.
    old:expect(not (transposed and dims == 3) or old.fields.adjW, "adjW", "an integer")
    return old:fill_all(Conv(inputs, outputs, kernel, {
      stride = old:window("d", dims, 1),
      padding = old:window("pad", dims, old:integer("padding", 0)),
      output_padding = transposed and old:window("adj", dims, 0) or nil,
      dilation = old:window("dilation", dims, 1),
      groups = groups,
      bias = old:has "bias",
    }))
  end
end

convert.SpatialConvolution = convolution(2, false)
convert.SpatialConvolutionMM = convert.SpatialConvolution
convert.SpatialDilatedConvolution = convert.SpatialConvolution
convert.SpatialShareConvolution = convert.SpatialConvolution
convert.SpatialFullConvolution = convolution(2, true)
convert.VolumetricConvolution = convolution(3, false)
convert.VolumetricDilatedConvolution = convert.VolumetricConvolution
convert.VolumetricFullConvolution = convolution(3, true)

-- Its frames have the features last, also in the weight.
local Temporal = nn.Conv1d:extend "TemporalConvolution"
function Temporal:forward(x) return nn.Conv1d.forward(self, x:transpose(-1, -2)):transpose(-1, -2) end

function convert.TemporalConvolution(old)
  local outputs, columns = matrix_shape(old)
  local time = old.fields.kH and "H" or "W" -- cudnn's is a spatial one inside
  local inputs, width = old:integer "inputFrameSize", old:integer("k" .. time)
  old:expect(inputs * width == columns, "weight", "as wide as its frames")
  local stride, padding = old:integer("d" .. time, 1), old:integer("pad" .. time, 0)
  local module = Temporal(inputs, outputs, width, stride, padding, { bias = old:has "bias" })
  return old:fill_all(
    module,
    function(w) return w:reshape(outputs, width, inputs):transpose(2, 3) end
  )
end

-- Normalisation

for name, Norm in pairs {
  BatchNormalization = nn.BatchNorm1d,
  SpatialBatchNormalization = nn.BatchNorm2d,
  VolumetricBatchNormalization = nn.BatchNorm3d,
} do
  convert[name] = function(old)
    local mean, eps = old:tensor("running_mean"):flatten(), old:number("eps", 1e-5)
    local count, options = mean:numel(), { bias = old:has "bias", dtype = mean.dtype }
    local module = Norm(count, eps, old:number("momentum", 0.1), old:has "weight", options)
    local var
    if old:has "running_var" or not old:has "running_std" then
      var = old:tensor("running_var", count)
    else
      var = old:tensor("running_std", count):pow(-2) - eps -- which was 1 / sqrt(var + eps)
    end
    module.running_mean:copy_(mean)
    module.running_var:copy_(var:flatten())
    return old:fill_all(module)
  end
end

-- From the style transfer projects.
function convert.InstanceNormalization(old)
  local has_weight = old:has "weight"
  local count = has_weight and old:tensor("weight"):numel() or old:integer "nOutput"
  return old:fill_all(
    nn.InstanceNorm2d(count, { eps = old:number("eps", 1e-5), affine = has_weight })
  )
end

-- Elementwise

--- A parameter in a shape that broadcasts: it is for the whole input, each sample, or its own dims.
---@param parameter wick.Tensor
---@param x wick.Tensor
---@return wick.Tensor
local function fitted(parameter, x)
  if parameter.ndim == x.ndim then return parameter end
  if parameter:numel() == 1 then return parameter:reshape(1) end
  local sample, count = {}, 1
  for dim = x.ndim, 1, -1 do
    table.insert(sample, 1, x:size(dim))
    count = count * x:size(dim)
    if count == parameter:numel() and dim <= 2 then break end
  end
  return parameter:reshape(sample)
end

for name, key in pairs { Add = "bias", CAdd = "bias", Mul = "weight", CMul = "weight" } do
  local apply = key == "bias" and wick.add or wick.mul
  convert[name] = own_class(
    name,
    key .. "*",
    function(self, x) return apply(x, fitted(self[key], x)) end
  )
end

return convert
