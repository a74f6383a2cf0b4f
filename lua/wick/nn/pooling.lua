--- Pooling layers.
local arguments = require "wick.arguments"
local core = require "wick.core"
local layer = require "wick.nn.layer"

local FLAG, sizes = layer.FLAG, layer.sizes

local nn = {}

---@param dims integer
---@return table<string, wick.nn.Rule>
local function window_rules(dims)
  local amounts = sizes(0, dims)
  local function is_padding(value) return value == "same" or value == "valid" or amounts[2](value) end
  return {
    kernel_size = sizes(1, dims),
    stride = sizes(1, dims),
    padding = { '"same", "valid", ' .. amounts[1], is_padding },
    dilation = sizes(1, dims),
    return_indices = FLAG,
    ceil_mode = FLAG,
    count_include_pad = FLAG,
    divisor_override = layer.INTEGER,
    norm_type = layer.NUMBER,
  }
end

---@param dims integer
---@return any
local function max_pool_class(dims)
  local pool = core.nn[("max_pool%dd"):format(dims)]
  local MaxPool = layer.class(("MaxPool%dd"):format(dims), {
    "kernel_size",
    "stride",
    "padding",
    "dilation",
    "return_indices",
    "ceil_mode",
    required = 1,
    defaults = { padding = 0, dilation = 1, return_indices = false, ceil_mode = false },
    rules = window_rules(dims),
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

---@param dims integer
---@return any
local function avg_pool_class(dims)
  local pool = core.nn[("avg_pool%dd"):format(dims)]
  local AvgPool = layer.class(("AvgPool%dd"):format(dims), {
    "kernel_size",
    "stride",
    "padding",
    "ceil_mode",
    "count_include_pad",
    "divisor_override",
    required = 1,
    defaults = { padding = 0, ceil_mode = false, count_include_pad = true },
    rules = window_rules(dims),
  })

  function AvgPool:forward(input)
    return pool(
      input,
      self.kernel_size,
      self.stride,
      self.padding,
      self.ceil_mode,
      self.count_include_pad,
      self.divisor_override
    )
  end

  return AvgPool
end

---@param dims integer
---@return any
local function lp_pool_class(dims)
  local pool = core.nn[("lp_pool%dd"):format(dims)]
  local LPPool = layer.class(("LPPool%dd"):format(dims), {
    "norm_type",
    "kernel_size",
    "stride",
    "ceil_mode",
    required = 2,
    defaults = { ceil_mode = false },
    rules = window_rules(dims),
  })

  function LPPool:forward(input)
    return pool(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)
  end

  return LPPool
end

--- A list of sizes with each `false` replaced by what `size_of` gives for its dim, counted from the end.
---@param output_size any
---@param size_of fun(dim: integer): any
---@return any
local function fill_sizes(output_size, size_of)
  if type(output_size) ~= "table" then return output_size end
  local filled = {}
  for key, size in pairs(output_size) do
    filled[key] = size or (type(key) == "number" and size_of(key - #output_size - 1))
  end
  return filled
end

---@param dims integer
---@param is_max boolean
---@return any
local function adaptive_class(dims, is_max)
  local name = ("Adaptive%sPool%dd"):format(is_max and "Max" or "Avg", dims)
  local pool = core.nn[("adaptive_%s_pool%dd"):format(is_max and "max" or "avg", dims)]
  local whole = sizes(0, dims)
  local function is_size(value)
    return whole[2](fill_sizes(value, function() return #value == dims and 0 end))
  end
  local AdaptivePool = layer.class(name, {
    "output_size",
    is_max and "return_indices" or nil,
    required = 1,
    defaults = is_max and { return_indices = false } or nil,
    rules = { output_size = { whole[1], is_size }, return_indices = FLAG },
  })

  function AdaptivePool:forward(input)
    local output_size = fill_sizes(self.output_size, function(dim)
      local fits = core.is_tensor(input) and input.ndim > dims
      arguments.expect(
        fits,
        name,
        "input",
        ("a tensor of at least %d dims"):format(dims + 1),
        input
      )
      return input:size(dim)
    end)
    if is_max then return pool(input, output_size, self.return_indices) end
    return pool(input, output_size)
  end

  return AdaptivePool
end

local UNPOOL_CALL = { "indices", "output_size", required = 1, lists = { output_size = true } }

---@param dims integer
---@return any
local function unpool_class(dims)
  local name, unpool = ("MaxUnpool%dd"):format(dims), core.nn[("max_unpool%dd"):format(dims)]
  local MaxUnpool = layer.class(name, {
    "kernel_size",
    "stride",
    "padding",
    required = 1,
    defaults = { padding = 0 },
    rules = { kernel_size = sizes(1, dims), stride = sizes(1, dims), padding = sizes(0, dims) },
  })

  function MaxUnpool:forward(input, ...)
    local given = arguments.parse(name, UNPOOL_CALL, ...)
    return unpool(
      input,
      given.indices,
      self.kernel_size,
      self.stride,
      self.padding,
      given.output_size
    )
  end

  return MaxUnpool
end

--- `MaxPool1d(kernel_size, stride, padding = 0, dilation = 1, return_indices = false, ceil_mode =
--- false)` applies `nn.max_pool1d`.
---@class wick.nn.MaxPool1d: wick.nn.Module
nn.MaxPool1d = max_pool_class(1)

--- `MaxPool2d(kernel_size, stride, padding = 0, dilation = 1, return_indices = false, ceil_mode =
--- false)` applies `nn.max_pool2d`.
---@class wick.nn.MaxPool2d: wick.nn.Module
nn.MaxPool2d = max_pool_class(2)

--- `MaxPool3d(kernel_size, stride, padding = 0, dilation = 1, return_indices = false, ceil_mode =
--- false)` applies `nn.max_pool3d`.
---@class wick.nn.MaxPool3d: wick.nn.Module
nn.MaxPool3d = max_pool_class(3)

--- `AvgPool1d(kernel_size, stride, padding = 0, ceil_mode = false, count_include_pad = true,
--- divisor_override)` applies `nn.avg_pool1d`.
---@class wick.nn.AvgPool1d: wick.nn.Module
nn.AvgPool1d = avg_pool_class(1)

--- `AvgPool2d(kernel_size, stride, padding = 0, ceil_mode = false, count_include_pad = true,
--- divisor_override)` applies `nn.avg_pool2d`.
---@class wick.nn.AvgPool2d: wick.nn.Module
nn.AvgPool2d = avg_pool_class(2)

--- `AvgPool3d(kernel_size, stride, padding = 0, ceil_mode = false, count_include_pad = true,
--- divisor_override)` applies `nn.avg_pool3d`.
---@class wick.nn.AvgPool3d: wick.nn.Module
nn.AvgPool3d = avg_pool_class(3)

--- `LPPool1d(norm_type, kernel_size, stride, ceil_mode = false)` applies `nn.lp_pool1d`.
---@class wick.nn.LPPool1d: wick.nn.Module
nn.LPPool1d = lp_pool_class(1)

--- `LPPool2d(norm_type, kernel_size, stride, ceil_mode = false)` applies `nn.lp_pool2d`.
---@class wick.nn.LPPool2d: wick.nn.Module
nn.LPPool2d = lp_pool_class(2)

--- `LPPool3d(norm_type, kernel_size, stride, ceil_mode = false)` applies `nn.lp_pool3d`.
---@class wick.nn.LPPool3d: wick.nn.Module
nn.LPPool3d = lp_pool_class(3)

--- `AdaptiveAvgPool1d(output_size)` applies `nn.adaptive_avg_pool1d`.
---@class wick.nn.AdaptiveAvgPool1d: wick.nn.Module
nn.AdaptiveAvgPool1d = adaptive_class(1, false)

--- `AdaptiveAvgPool2d(output_size)` applies `nn.adaptive_avg_pool2d`. A `false` among the sizes
--- keeps that of the input.
---@class wick.nn.AdaptiveAvgPool2d: wick.nn.Module
nn.AdaptiveAvgPool2d = adaptive_class(2, false)

--- `AdaptiveAvgPool3d(output_size)` applies `nn.adaptive_avg_pool3d`. A `false` among the sizes
--- keeps that of the input.
---@class wick.nn.AdaptiveAvgPool3d: wick.nn.Module
nn.AdaptiveAvgPool3d = adaptive_class(3, false)

--- `AdaptiveMaxPool1d(output_size, return_indices = false)` applies `nn.adaptive_max_pool1d`.
---@class wick.nn.AdaptiveMaxPool1d: wick.nn.Module
nn.AdaptiveMaxPool1d = adaptive_class(1, true)

--- `AdaptiveMaxPool2d(output_size, return_indices = false)` applies `nn.adaptive_max_pool2d`. A
--- `false` among the sizes keeps that of the input.
---@class wick.nn.AdaptiveMaxPool2d: wick.nn.Module
nn.AdaptiveMaxPool2d = adaptive_class(2, true)

--- `AdaptiveMaxPool3d(output_size, return_indices = false)` applies `nn.adaptive_max_pool3d`. A
--- `false` among the sizes keeps that of the input.
---@class wick.nn.AdaptiveMaxPool3d: wick.nn.Module
nn.AdaptiveMaxPool3d = adaptive_class(3, true)

--- `MaxUnpool1d(kernel_size, stride, padding = 0)` applies `nn.max_unpool1d`. A call gives the
--- input, `indices` and perhaps `output_size`.
---@class wick.nn.MaxUnpool1d: wick.nn.Module
nn.MaxUnpool1d = unpool_class(1)

--- `MaxUnpool2d(kernel_size, stride, padding = 0)` applies `nn.max_unpool2d`. A call gives the
--- input, `indices` and perhaps `output_size`.
---@class wick.nn.MaxUnpool2d: wick.nn.Module
nn.MaxUnpool2d = unpool_class(2)

--- `MaxUnpool3d(kernel_size, stride, padding = 0)` applies `nn.max_unpool3d`. A call gives the
--- input, `indices` and perhaps `output_size`.
---@class wick.nn.MaxUnpool3d: wick.nn.Module
nn.MaxUnpool3d = unpool_class(3)

return nn
