--- Resize and Upsample, one dim after another.
local resampling = require "wick.onnx.import.resampling"
local scalar = require "wick.onnx.import.scalar"

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

local MODES = { nearest = "nearest", linear = "linear", bilinear = "linear", cubic = "cubic" }
local POLICIES = { stretch = false, not_larger = scalar.min, not_smaller = scalar.max }

-- Makes up for a scale's rounding to float32, so that 0.7 of 10 is 7.
local SLACK = 1 + 2 ^ -24

--- An input with a number or two for each dim. An empty one counts as absent.
---@param node wick.onnx.Node
---@param i integer
---@return wick.onnx.Scalar[]?
local function numbers_if_any(node, i)
  local list = node:numbers(i)
  return list and #list > 0 and list or nil
end

---@param node wick.onnx.Node
---@param x wick.Tensor
---@param dims integer[]
---@param scales wick.onnx.Scalar[]
---@return wick.onnx.Stretch[]
local function by_scales(node, x, dims, scales)
  node:expect(#scales == #dims, "it has %d scales for %d axes", #scales, #dims)
  local stretches = {}
  for i, scale in ipairs(scales) do
    local is_valid = not scalar.known(scale) or (scale > 0 and scale < 2 ^ 31)
    node:expect(is_valid, "a scale cannot be %s", scale)
    local old, is_whole = x:size(dims[i]), scalar.known(scale) and scale % 1 == 0
    local size = is_whole and old * math.floor(scale) or scalar.floor(old * scale * SLACK)
    stretches[i] = { dim = dims[i], old = old, size = size, scale = scale, is_exact = is_whole }
  end
  return stretches
end

---@param node wick.onnx.Node
---@param x wick.Tensor
---@param dims integer[]
---@param choose? fun(a: any, b: any): any picks the scale that all dims share
---@return wick.onnx.Stretch[]
local function by_sizes(node, x, dims, choose)
  local sizes, stretches, shared = node:integers(4), {}, nil
  node:expect(#sizes == #dims, "it has %d sizes for %d axes", #sizes, #dims)
  for i, size in ipairs(sizes) do
    node:expect(not scalar.known(size) or size >= 0, "a size cannot be %s", size)
    local old, origin = x:size(dims[i]), scalar.origins[size]
    local stays = size == old or (origin and origin.tensor == x and origin.dim == dims[i])
    local scale = stays and 1 or size / scalar.max(old, 1)
    stretches[i] = { dim = dims[i], old = old, size = size, scale = scale, is_exact = not choose }
    shared = choose and shared and choose(shared, scale) or scale
  end
  for _, s in ipairs(choose and stretches or {}) do
    s.scale, s.size = shared, scalar.floor(shared * s.old + 0.5)
  end
  return stretches
end

--- The dims that change. Later ones are dearer to resize, so they shrink last and grow first;
--- but a batch or channels that may well stay are done while the tensor is small.
---@param stretches wick.onnx.Stretch[]
---@return wick.onnx.Stretch[]
local function in_order(stretches)
  local changed, turns = {}, {}
  for _, s in ipairs(stretches) do
    if s.scale ~= 1 or (s.start or 0) ~= 0 or (s.stop or 1) ~= 1 then changed[#changed + 1] = s end
    local is_early = scalar.known(s.scale) and s.scale < 1 or s.dim <= 2
    turns[s] = is_early and s.dim or 100 - s.dim
  end
  table.sort(changed, function(a, b) return turns[a] < turns[b] end)
  return changed
end

---@param x wick.Tensor
---@param stretches wick.onnx.Stretch[]
---@param filter wick.onnx.Filter
---@param outside? number for what a region takes from beyond the input
---@return wick.Tensor
local function resize_all(x, stretches, filter, outside)
  local changed, y = in_order(stretches), x
  if filter.mode ~= "nearest" and not x.dtype:find "^float[36]" then
    y = x:to(x:element_size() > 2 and "float64" or "float32")
  end
  for _, s in ipairs(changed) do
    y = resampling.resize(y, s, filter)
  end
  for _, s in ipairs(outside and changed or {}) do
    y = resampling.fill_outside(y, s, filter, outside --[[@as number]])
  end
  if y.dtype == x.dtype then return y end
  if x:is_floating_point() then return y:to(x.dtype) end
  local limits = require("wick").iinfo(x.dtype)
  return y:round():clamp(limits.min, limits.max):to(x.dtype)
end

---@param x wick.Tensor
---@return integer[]
local function all_dims(x)
  local dims = {}
  for dim = 1, x.ndim do
    dims[dim] = dim
  end
  return dims
end

function onnx.Upsample(node)
  local x, mode = node:tensor(1), node:choice("mode", "nearest", MODES)
  local scales = node.opset >= 9 and node:value(2) and node:numbers(2)
    or node.opset >= 7 and node:required("scales", "floats")
    or node:attribute("scales", "floats")
    or { 1, 1, node:float "height_scale", node:float "width_scale" }
  local filter = { mode = mode, transform = "asymmetric", rounding = "simple", cubic_a = -0.75 }
  return resize_all(x, by_scales(node, x, all_dims(x), scales), filter)
end

---@param node wick.onnx.Node
---@return wick.onnx.Filter
local function read_filter(node)
  local function word(name, default, choices)
    return node:choice(name, default, choices) and node:string(name, default)
  end
  return {
    mode = node:choice("mode", "nearest", MODES),
    transform = word("coordinate_transformation_mode", "half_pixel", resampling.TRANSFORMS),
    rounding = word("nearest_mode", "round_prefer_floor", resampling.ROUNDINGS),
    cubic_a = node:float("cubic_coeff_a", -0.75),
    antialias = node:flag "antialias",
    exclude_outside = node:flag "exclude_outside",
  }
end

function onnx.Resize(node)
  if node.opset < 11 then return onnx.Upsample(node) end
  local x, filter, chosen = node:tensor(1), read_filter(node), node:ints "axes" or {}
  local dims = #chosen > 0 and node:dims(chosen, x.ndim) or all_dims(x)
  local choose = node:choice("keep_aspect_ratio_policy", "stretch", POLICIES)
  local has_sizes = node:has(4) and node:operand(4).shape[1] ~= 0
  local scales = not has_sizes and numbers_if_any(node, 3)
  node:expect(has_sizes or scales, "it has neither scales nor sizes")
  local stretches = scales and by_scales(node, x, dims, scales) or by_sizes(node, x, dims, choose)
  local outside = node:float("extrapolation_value", 0)
  if filter.transform ~= "tf_crop_and_resize" then return resize_all(x, stretches, filter) end
  local region = numbers_if_any(node, 2) or {}
  node:expect(#region == 2 * #dims, "roi has %d numbers for %d axes", #region, #dims)
  for i, s in ipairs(stretches) do
    s.start, s.stop = region[i], region[#dims + i]
  end
  return resize_all(x, stretches, filter, outside)
end

return onnx
