--- Convolution and pooling layers.
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"
local lazy = require "wick.nn.lazy"

local FLAG, sizes = layer.FLAG, layer.sizes

local nn = {}

---@param value integer|integer[]
---@param dim integer
---@return integer
local function along(value, dim)
  return type(value) == "table" and (value[dim] or value[1]) or value --[[@as integer]]
end

---@param dims integer
---@return wick.nn.LayerSignature
local function conv_signature(dims)
  local amounts = sizes(0, dims)
  local function is_padding(value) return value == "same" or value == "valid" or amounts[2](value) end
  return {
    "in_channels",
    "out_channels",
    "kernel_size",
    "stride",
    "padding",
    "dilation",
    "groups",
    "bias",
    "padding_mode",
    "device",
    "dtype",
    required = 3,
    defaults = {
      stride = 1,
      padding = 0,
      dilation = 1,
      groups = 1,
      bias = true,
      padding_mode = "zeros",
    },
    rules = {
      in_channels = layer.whole(0),
      out_channels = layer.whole(0),
      kernel_size = sizes(1, dims),
      stride = sizes(1, dims),
      padding = { '"same", "valid", ' .. amounts[1], is_padding },
      dilation = sizes(1, dims),
      groups = layer.whole(1),
      bias = FLAG,
      padding_mode = layer.choice "zeros",
    },
  }
end

---@param name string
---@param dims integer
---@param convolve function
---@return any
local function conv_class(name, dims, convolve)
  local signature = conv_signature(dims)
  local Conv = layer.class(name, signature)

  function Conv:init(...)
    local given = layer.configure(self, signature, ...)
    for _, key in ipairs { "in_channels", "out_channels" } do
      arguments.expect(
        given[key] % given.groups == 0,
        name,
        key,
        "a multiple of groups",
        given[key]
      )
    end
    local shape = { given.out_channels, given.in_channels / given.groups }
    for dim = 1, dims do
      shape[2 + dim] = along(given.kernel_size, dim)
      if given.padding == "same" and along(given.stride, dim) ~= 1 then
        arguments.fail(name, 'padding "same" needs a stride of 1')
      end
    end
    self.weight = layer.parameter(shape, 0, given)
    if given.bias then self.bias = layer.parameter({ given.out_channels }, 0, given) end
    self:reset_parameters()
  end

  Conv.reset_parameters = layer.reset_by_fan_in

  function Conv:forward(input)
    return convolve(
      input,
      self.weight,
      self.bias,
      self.stride,
      self.padding,
      self.dilation,
      self.groups
    )
  end

  return Conv
end

--- `Conv1d(in_channels, out_channels, kernel_size, stride = 1, padding = 0, dilation = 1,
--- groups = 1, bias = true)` applies `nn.conv1d`.
---@class wick.nn.Conv1d: wick.nn.Module
nn.Conv1d = conv_class("Conv1d", 1, core.nn.conv1d)

--- `Conv2d(in_channels, out_channels, kernel_size, stride = 1, padding = 0, dilation = 1,
--- groups = 1, bias = true)` applies `nn.conv2d`.
---@class wick.nn.Conv2d: wick.nn.Module
nn.Conv2d = conv_class("Conv2d", 2, core.nn.conv2d)

---@param dims integer
---@return wick.nn.Sizing
local function conv_sizing(dims)
  return {
    signature = conv_signature(dims),
    input_dim = -dims - 1,
    dims = { weight = 2 },
    divisor = "groups",
  }
end

--- `LazyConv1d(out_channels, kernel_size, ...)` is a `Conv1d` that finds `in_channels` as
--- `LazyLinear` finds its size.
---@class wick.nn.LazyConv1d: wick.nn.Conv1d
nn.LazyConv1d = lazy.class("LazyConv1d", nn.Conv1d, conv_sizing(1))

--- `LazyConv2d(out_channels, kernel_size, ...)` is a `Conv2d` that finds `in_channels` as
--- `LazyLinear` finds its size.
---@class wick.nn.LazyConv2d: wick.nn.Conv2d
nn.LazyConv2d = lazy.class("LazyConv2d", nn.Conv2d, conv_sizing(2))

---@param name string
---@param dims integer
---@param pool function
---@return any
local function max_pool_class(name, dims, pool)
  local MaxPool = layer.class(name, {
    "kernel_size",
    "stride",
    "padding",
    "dilation",
    "return_indices",
    "ceil_mode",
    required = 1,
    defaults = { padding = 0, dilation = 1, return_indices = false, ceil_mode = false },
    rules = {
      kernel_size = sizes(1, dims),
      stride = sizes(1, dims),
      padding = sizes(0, dims),
      dilation = sizes(1, dims),
      return_indices = FLAG,
      ceil_mode = FLAG,
    },
  })

  function MaxPool:forward(input)
    return pool(
      input,
      self.kernel_size,
      self.stride,
      self.padding,
      self.dilation,
      self.ceil_mode,
      self.return_indices
    )
  end

  return MaxPool
end

--- `MaxPool1d(kernel_size, stride, padding = 0, dilation = 1, return_indices = false,
--- ceil_mode = false)` applies `nn.max_pool1d`.
---@class wick.nn.MaxPool1d: wick.nn.Module
nn.MaxPool1d = max_pool_class("MaxPool1d", 1, core.nn.max_pool1d)

--- `MaxPool2d(kernel_size, stride, padding = 0, dilation = 1, return_indices = false,
--- ceil_mode = false)` applies `nn.max_pool2d`.
---@class wick.nn.MaxPool2d: wick.nn.Module
nn.MaxPool2d = max_pool_class("MaxPool2d", 2, core.nn.max_pool2d)

--- `AvgPool2d(kernel_size, stride, padding = 0, ceil_mode = false, count_include_pad = true,
--- divisor_override)` applies `nn.avg_pool2d`.
---@class wick.nn.AvgPool2d: wick.nn.Module
nn.AvgPool2d = layer.class("AvgPool2d", {
  "kernel_size",
  "stride",
  "padding",
  "ceil_mode",
  "count_include_pad",
  "divisor_override",
  required = 1,
  defaults = { padding = 0, ceil_mode = false, count_include_pad = true },
  rules = {
    kernel_size = sizes(1, 2),
    stride = sizes(1, 2),
    padding = sizes(0, 2),
    ceil_mode = FLAG,
    count_include_pad = FLAG,
    divisor_override = layer.INTEGER,
  },
})

---@param input wick.Tensor
---@return wick.Tensor
function nn.AvgPool2d:forward(input)
  return core.nn.avg_pool2d(
    input,
    self.kernel_size,
    self.stride,
    self.padding,
    self.ceil_mode,
    self.count_include_pad,
    self.divisor_override
  )
end

--- `AdaptiveAvgPool2d(output_size)` applies `nn.adaptive_avg_pool2d`.
---@class wick.nn.AdaptiveAvgPool2d: wick.nn.Module
nn.AdaptiveAvgPool2d = layer.class(
  "AdaptiveAvgPool2d",
  { "output_size", required = 1, rules = { output_size = sizes(0, 2) } }
)

---@param input wick.Tensor
---@return wick.Tensor
function nn.AdaptiveAvgPool2d:forward(input)
  return core.nn.adaptive_avg_pool2d(input, self.output_size)
end

return nn
