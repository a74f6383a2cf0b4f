--- Convolution layers.
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"
local lazy = require "wick.nn.lazy"

local sizes = layer.sizes

local nn = {}

---@param value integer|integer[]
---@param dim integer
---@return integer
local function along(value, dim)
  return type(value) == "table" and (value[dim] or value[1]) or value --[[@as integer]]
end

---@param dims integer
---@return wick.nn.Rule
local function padding_rule(dims)
  local even, uneven = sizes(0, dims), sizes(0, 2 * dims)
  return {
    ('"same", "valid", %s or %d'):format(even[1], 2 * dims),
    function(value)
      return value == "same" or value == "valid" or even[2](value) or uneven[2](value)
    end,
  }
end

---@param dims integer
---@param transposed boolean
---@return wick.nn.LayerSignature
local function conv_signature(dims, transposed)
  local signature = {
    required = 3,
    defaults = {
      stride = 1,
      padding = 0,
      dilation = 1,
      groups = 1,
      bias = true,
      padding_mode = "zeros",
      output_padding = transposed and 0 or nil,
    },
    rules = {
      in_channels = layer.whole(0),
      out_channels = layer.whole(0),
      kernel_size = sizes(1, dims),
      stride = sizes(1, dims),
      padding = padding_rule(dims),
      output_padding = sizes(0, dims),
      dilation = sizes(1, dims),
      groups = layer.whole(1),
      bias = layer.FLAG,
      padding_mode = transposed and layer.choice "zeros"
        or layer.choice("zeros", "reflect", "replicate", "circular"),
    },
  }
  local middle = transposed and "output_padding groups bias dilation" or "dilation groups bias"
  local names = "in_channels out_channels kernel_size stride padding %s padding_mode device dtype"
  for name in names:format(middle):gmatch "%S+" do
    signature[#signature + 1] = name
  end
  return signature
end

--- A class that lacks only `forward`.
---@param name string
---@param dims integer
---@param transposed boolean
---@return any
local function filter_class(name, dims, transposed)
  local signature = conv_signature(dims, transposed)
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
    local shape = transposed and { given.in_channels, given.out_channels / given.groups }
      or { given.out_channels, given.in_channels / given.groups }
    for dim = 1, dims do
      shape[2 + dim] = along(given.kernel_size, dim)
      if not transposed and given.padding == "same" and along(given.stride, dim) ~= 1 then
        arguments.fail(name, 'padding "same" needs a stride of 1')
      end
    end
    self.weight = layer.parameter(shape, 0, given)
    if given.bias then self.bias = layer.parameter({ given.out_channels }, 0, given) end
    self:reset_parameters()
  end

  Conv.reset_parameters = layer.reset_by_fan_in
  return Conv
end

--- A layer's padding as `nn.pad` takes it.
---@param self wick.nn.Module
---@param dims integer
---@return integer[]
local function margins_of(self, dims)
  local padding, margins = self.padding, {}
  for dim = dims, 1, -1 do
    local before, after
    if padding == "same" then
      local total = along(self.dilation, dim) * (along(self.kernel_size, dim) - 1)
      before, after = math.floor(total / 2), math.ceil(total / 2)
    elseif type(padding) == "table" and #padding == 2 * dims then
      before, after = padding[2 * dim - 1], padding[2 * dim]
    else
      before = padding == "valid" and 0 or along(padding, dim)
    end
    table.insert(margins, before)
    table.insert(margins, after or before)
  end
  return margins
end

---@param dims integer
---@return any
local function conv_class(dims)
  local Conv = filter_class(("Conv%dd"):format(dims), dims, false)
  local convolve = core.nn[("conv%dd"):format(dims)]

  function Conv:forward(input)
    local padding = self.padding
    if self.padding_mode ~= "zeros" then
      input, padding = core.nn.pad(input, margins_of(self, dims), self.padding_mode), 0
    end
    return convolve(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)
  end

  return Conv
end

local TRANSPOSED_CALL = { "output_size", lists = { output_size = true } }

---@param dims integer
---@return any
local function transposed_class(dims)
  local name = ("ConvTranspose%dd"):format(dims)
  local Conv = filter_class(name, dims, true)
  local convolve = core.nn[("conv_transpose%dd"):format(dims)]

  function Conv:forward(input, ...)
    return convolve(
      input,
      self.weight,
      self.bias,
      self.stride,
      self.padding,
      self.output_padding,
      self.groups,
      {
        dilation = self.dilation,
        output_size = arguments.parse(name, TRANSPOSED_CALL, ...).output_size,
      }
    )
  end

  return Conv
end

---@param name string of the ordinary layer
---@param dims integer
---@param transposed boolean
---@return any
local function lazy_class(name, dims, transposed)
  return lazy.class("Lazy" .. name, nn[name], {
    signature = conv_signature(dims, transposed),
    input_dim = -dims - 1,
    dims = { weight = transposed and 1 or 2 },
    divisor = not transposed and "groups" or nil,
  })
end

--- `Conv1d(in_channels, out_channels, kernel_size, stride = 1, padding = 0, dilation = 1, groups =
--- 1, bias = true, padding_mode = "zeros")` applies `nn.conv1d`. The other modes are those of
--- `nn.pad`.
---@class wick.nn.Conv1d: wick.nn.Module
nn.Conv1d = conv_class(1)

--- `Conv2d(in_channels, out_channels, kernel_size, stride = 1, padding = 0, dilation = 1, groups =
--- 1, bias = true, padding_mode = "zeros")` applies `nn.conv2d`. The other modes are those of
--- `nn.pad`.
---@class wick.nn.Conv2d: wick.nn.Module
nn.Conv2d = conv_class(2)

--- `Conv3d(in_channels, out_channels, kernel_size, stride = 1, padding = 0, dilation = 1, groups =
--- 1, bias = true, padding_mode = "zeros")` applies `nn.conv3d`. The other modes are those of
--- `nn.pad`.
---@class wick.nn.Conv3d: wick.nn.Module
nn.Conv3d = conv_class(3)

--- `ConvTranspose1d(in_channels, out_channels, kernel_size, stride = 1, padding = 0, output_padding
--- = 0, groups = 1, bias = true, dilation = 1)` applies `nn.conv_transpose1d`. A call may give
--- `output_size` after the input.
---@class wick.nn.ConvTranspose1d: wick.nn.Module
nn.ConvTranspose1d = transposed_class(1)

--- `ConvTranspose2d(in_channels, out_channels, kernel_size, stride = 1, padding = 0, output_padding
--- = 0, groups = 1, bias = true, dilation = 1)` applies `nn.conv_transpose2d`. A call may give
--- `output_size` after the input.
---@class wick.nn.ConvTranspose2d: wick.nn.Module
nn.ConvTranspose2d = transposed_class(2)

--- `ConvTranspose3d(in_channels, out_channels, kernel_size, stride = 1, padding = 0, output_padding
--- = 0, groups = 1, bias = true, dilation = 1)` applies `nn.conv_transpose3d`. A call may give
--- `output_size` after the input.
---@class wick.nn.ConvTranspose3d: wick.nn.Module
nn.ConvTranspose3d = transposed_class(3)

--- `LazyConv1d(out_channels, kernel_size, ...)` is a `Conv1d` that finds `in_channels` as
--- `LazyLinear` finds its size.
---@class wick.nn.LazyConv1d: wick.nn.Conv1d
nn.LazyConv1d = lazy_class("Conv1d", 1, false)

--- `LazyConv2d(out_channels, kernel_size, ...)` is a `Conv2d` that finds `in_channels` as
--- `LazyLinear` finds its size.
---@class wick.nn.LazyConv2d: wick.nn.Conv2d
nn.LazyConv2d = lazy_class("Conv2d", 2, false)

--- `LazyConv3d(out_channels, kernel_size, ...)` is a `Conv3d` that finds `in_channels` as
--- `LazyLinear` finds its size.
---@class wick.nn.LazyConv3d: wick.nn.Conv3d
nn.LazyConv3d = lazy_class("Conv3d", 3, false)

--- `LazyConvTranspose1d(out_channels, kernel_size, ...)` is a `ConvTranspose1d` that finds
--- `in_channels` as `LazyLinear` finds its size.
---@class wick.nn.LazyConvTranspose1d: wick.nn.ConvTranspose1d
nn.LazyConvTranspose1d = lazy_class("ConvTranspose1d", 1, true)

--- `LazyConvTranspose2d(out_channels, kernel_size, ...)` is a `ConvTranspose2d` that finds
--- `in_channels` as `LazyLinear` finds its size.
---@class wick.nn.LazyConvTranspose2d: wick.nn.ConvTranspose2d
nn.LazyConvTranspose2d = lazy_class("ConvTranspose2d", 2, true)

--- `LazyConvTranspose3d(out_channels, kernel_size, ...)` is a `ConvTranspose3d` that finds
--- `in_channels` as `LazyLinear` finds its size.
---@class wick.nn.LazyConvTranspose3d: wick.nn.ConvTranspose3d
nn.LazyConvTranspose3d = lazy_class("ConvTranspose3d", 3, true)

return nn
