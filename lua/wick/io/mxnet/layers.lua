--- MXNet's layers, as they act outside training. Each takes the attributes and then the inputs.
local attributes = require "wick.io.mxnet.attributes"
local wick = require "wick"

local nn = wick.nn

---@type table<string, function>
local ops = {}

function ops.FullyConnected(a, x, weight, bias)
  if a:flag("flatten", true) then x = x.ndim == 1 and x:unsqueeze(2) or x:flatten(2) end
  return nn.linear(x, weight, not a:flag "no_bias" and a:expect_input(bias) or nil)
end

-- Windows

local CHANNELS_FIRST = { NCW = true, NCHW = true, NCDHW = true }

--- How many dims follow the channels.
---@param a wick.MxnetAttributes
---@param x wick.Tensor
---@return integer
local function spatial_dims(a, x)
  a:choice("layout", CHANNELS_FIRST, "NCW")
  if x.ndim < 3 or x.ndim > 5 then attributes.fail("the input has %d dims, not 3 to 5", x.ndim) end
  return x.ndim - 2
end

---@param a wick.MxnetAttributes
---@param name string
---@param dims integer
---@param default integer?
---@return integer[]
local function window(a, name, dims, default)
  local sizes = a:list(name)
  for dim = 1, sizes[1] and 0 or dims do
    sizes[dim] = default
  end
  if #sizes ~= dims then a:refuse(name) end
  return sizes
end

function ops.Convolution(a, x, weight, bias)
  local dims = spatial_dims(a, x)
  window(a, "kernel", dims)
  return nn[("conv%dd"):format(dims)](
    x,
    weight,
    not a:flag "no_bias" and a:expect_input(bias) or nil,
    {
      stride = window(a, "stride", dims, 1),
      padding = window(a, "pad", dims, 0),
      dilation = window(a, "dilate", dims, 1),
      groups = a:integer("num_group", 1),
    }
  )
end

function ops.Deconvolution(a, x, weight, bias)
  local dims = spatial_dims(a, x)
  local kernel, target = window(a, "kernel", dims), window(a, "target_shape", dims, 0)
  local options = {
    stride = window(a, "stride", dims, 1),
    padding = window(a, "pad", dims, 0),
    output_padding = window(a, "adj", dims, 0),
    dilation = window(a, "dilate", dims, 1),
    groups = a:integer("num_group", 1),
  }
  for dim = 1, target[1] > 0 and dims or 0 do
    local size = x:size(dim + 2)
    if type(size) ~= "number" then attributes.fail "target_shape needs inputs of fixed sizes" end
    local whole = options.stride[dim] * (size - 1) + options.dilation[dim] * (kernel[dim] - 1) + 1
    options.padding[dim] = math.ceil((whole - target[dim]) / 2)
    options.output_padding[dim] = (whole - target[dim]) % 2
  end
  bias = not a:flag("no_bias", true) and a:expect_input(bias) or nil
  return nn[("conv_transpose%dd"):format(dims)](x, weight, bias, options)
end

local WHOLE_POOLS = { max = wick.amax, avg = wick.mean, sum = wick.sum }
local CONVENTIONS = { valid = "valid", full = "full", same = "same" }

--- MXNet keeps a last window that holds no element, where our pooling leaves it out.
---@param size any
---@param kernel integer
---@param stride integer
---@param pad integer
local function refuse_empty_window(size, kernel, stride, pad)
  if pad + stride <= kernel then return end
  if type(size) ~= "number" then attributes.fail "this pooling needs inputs of fixed sizes" end
  if math.ceil((size + 2 * pad - kernel) / stride) * stride >= size + pad then
    attributes.fail "the last window lies outside the input"
  end
end

function ops.Pooling(a, x)
  local dims, reduce = spatial_dims(a, x), a:choice("pool_type", WHOLE_POOLS, "max")
  local convention = a:choice("pooling_convention", CONVENTIONS, "valid")
  local counts_padding = a:flag("count_include_pad", true)
  if a:flag "global_pool" then
    a.was_read.kernel, a.was_read.stride, a.was_read.pad = true, true, true
    return reduce(x, ({ { 3 }, { 3, 4 }, { 3, 4, 5 } })[dims], true)
  end
  if convention == "same" then a:refuse "pooling_convention" end
  local kernel, stride = window(a, "kernel", dims), window(a, "stride", dims, 1)
  local options = { padding = window(a, "pad", dims, 0), ceil_mode = convention == "full" }
  for dim = 1, options.ceil_mode and dims or 0 do
    refuse_empty_window(x:size(dim + 2), kernel[dim], stride[dim], options.padding[dim])
  end
  if reduce == wick.amax then
    return (nn[("max_pool%dd"):format(dims)](x, kernel, stride, options))
  end
  options.count_include_pad = counts_padding
  options.divisor_override = reduce == wick.sum and 1 or nil
  return nn[("avg_pool%dd"):format(dims)](x, kernel, stride, options)
end

function ops._contrib_AdaptiveAvgPooling2D(a, x)
  local size = a:list "output_size"
  return nn.adaptive_avg_pool2d(x, size[2] and size or size[1] or 1)
end

function ops._contrib_BilinearResize2D(a, x, like)
  local size = { a:integer("height", 1), a:integer("width", 1) }
  if a:choice("mode", { size = "size", like = "like" }, "size") == "like" then
    size = { a:expect_input(like):size(3), like:size(4) }
  end
  local corners = a:flag("align_corners", true)
  return nn.interpolate(x, { size = size, mode = "bilinear", align_corners = corners })
end

function ops.UpSampling(a, x, weight)
  local scale, kind = a:integer "scale", a:text "sample_type"
  a:text "multi_input_mode"
  if kind == "bilinear" then
    a:expect_input(weight)
    local options =
      { stride = scale, padding = math.ceil((scale - 1) / 2), groups = weight:size(1) }
    return nn.conv_transpose2d(x, weight, nil, options)
  end
  if kind ~= "nearest" then a:refuse "sample_type" end
  if weight then a:refuse "num_args" end
  return nn.interpolate(x, { scale_factor = scale })
end

-- Normalisation

function ops.BatchNorm(a, x, gamma, beta, mean, var)
  a:expect_off "output_mean_var"
  local options = { eps = a:number("eps", 1e-3), dim = a:dim("axis", 1) }
  return nn.batch_norm(x, mean, var, not a:flag("fix_gamma", true) and gamma or nil, beta, options)
end

function ops.LayerNorm(a, x, gamma, beta)
  a:expect_off "output_mean_var"
  local dim, eps = a:dim("axis", -1), a:number("eps", 1e-5)
  return nn.layer_norm(x, { gamma:size(1) }, gamma, beta, eps, { dim = dim })
end

function ops.InstanceNorm(a, x, gamma, beta)
  return nn.instance_norm(x, { weight = gamma, bias = beta, eps = a:number("eps", 1e-3) })
end

function ops.GroupNorm(a, x, gamma, beta)
  a:expect_off "output_mean_var"
  local groups, eps = a:integer("num_groups", 1), a:number("eps", 1e-5)
  if gamma:size(1) ~= groups then return nn.group_norm(x, groups, gamma, beta, eps) end
  -- Before MXNet 2, the weights are for each group.
  local grouped = nn.group_norm(x, groups, nil, nil, eps):unflatten(2, { groups, -1 })
  return nn.affine_channel(grouped, gamma, beta):flatten(2, 3)
end

function ops.L2Normalization(a, x)
  local span = { instance = { 2, x.ndim }, channel = { 2, 2 }, spatial = { 3, x.ndim } }
  local range, dims = a:choice("mode", span, "instance"), {}
  for dim = range[1], range[2] do
    dims[#dims + 1] = dim
  end
  return x / (x:square():sum(dims, true) + a:number("eps", 1e-10)):sqrt()
end

function ops.LRN(a, x)
  local size, alpha, beta = a:integer "nsize", a:number("alpha", 1e-4), a:number("beta", 0.75)
  return nn.local_response_norm(x, size, alpha, beta, a:number("knorm", 2))
end

-- Activations

local ACTIVATIONS = {
  relu = wick.relu,
  sigmoid = wick.sigmoid,
  softrelu = wick.softplus,
  softsign = wick.softsign,
  tanh = wick.tanh,
}

function ops.Activation(a, x) return a:choice("act_type", ACTIVATIONS)(x) end

function ops.LeakyReLU(a, x, gamma)
  local slope = a:number("slope", 0.25)
  local mean_slope = (a:number("lower_bound", 0.125) + a:number("upper_bound", 0.334)) / 2
  return a:choice("act_type", {
    elu = function() return wick.elu(x, slope) end,
    gelu = function() return wick.gelu(x) end,
    leaky = function() return wick.leaky_relu(x, slope) end,
    prelu = function()
      return a:expect_input(gamma).ndim == 1 and wick.prelu(x, gamma)
        or wick.where(x:gt(0), x, x * gamma)
    end,
    rrelu = function() return wick.leaky_relu(x, mean_slope) end,
    selu = function() return wick.selu(x) end,
  }, "leaky")()
end

function ops.Dropout(a, x)
  local p, shared = a:number("p", 0.5), a:dims("axes", x.ndim)
  if a:choice("mode", { training = "training", always = "always" }, "training") == "training" then
    return x
  end
  return nn.dropout(x, p, { always = true, shared_dims = shared[1] and shared or nil })
end

for _, name in ipairs { "softmax", "log_softmax", "softmin" } do
  ops[name] = function(a, x)
    a:expect_off "use_length"
    local options = { dtype = a:text "dtype", temperature = a:number("temperature", 1) }
    return wick[name](x, a:dim("axis", -1), options)
  end
end

function ops.SoftmaxActivation(a, x)
  local by_channel = a:choice("mode", { instance = 0, channel = 1 }, "instance") == 1
  return x:softmax(by_channel and 2 or -1)
end

-- Those that end a network in training. Their labels are left out of the program.

function ops.SoftmaxOutput(a, x)
  local by_channel, by_last = a:flag "multi_output", a:flag "preserve_shape"
  if by_channel or by_last or x.ndim <= 2 then return x:softmax(by_channel and 2 or -1) end
  return x:flatten(2):softmax(2):reshape_as(x)
end

function ops.LogisticRegressionOutput(_, x) return x:sigmoid() end

function ops.LinearRegressionOutput(_, x) return x end

for name, same in pairs {
  BatchNorm_v1 = "BatchNorm",
  Convolution_v1 = "Convolution",
  CuDNNBatchNorm = "BatchNorm",
  MAERegressionOutput = "LinearRegressionOutput",
  Pooling_v1 = "Pooling",
  Softmax = "SoftmaxOutput",
  _contrib_SyncBatchNorm = "BatchNorm",
} do
  ops[name] = ops[same]
end

return ops
