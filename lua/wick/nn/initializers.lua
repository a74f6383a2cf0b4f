--- `nn.init`: ways to fill a parameter. Each works in place, records no gradient and gives the tensor.
local arguments = require "wick.arguments"
local core = require "wick.core"
local tree = require "wick.nn.tree"
local wick = require "wick"

local ops = core.functions

local init = {}

---@param name string
---@param names string[] after the tensor; those without a default must be given
---@param defaults table<string, any>
---@param ... any
---@return table<string, any>
local function parse(name, names, defaults, ...)
  local signature = { "tensor", defaults = defaults, required = 1 }
  for i, key in ipairs(names) do
    signature[i + 1] = key
    if defaults[key] == nil then signature.required = i + 1 end
  end
  local given = arguments.parse(name, signature, ...)
  arguments.expect(core.is_tensor(given.tensor), name, "tensor", "a tensor", given.tensor)
  tree.expect_sized(name, "the tensor", given.tensor)
  for _, key in ipairs(names) do
    local value = given[key]
    if type(defaults[key]) == "number" then
      arguments.expect(
        type(value) == "number" or core.is_tensor(value),
        name,
        key,
        "a number",
        value
      )
    end
  end
  return given
end

--- `constant_(tensor, val)` sets every element to `val`.
---@param ... any
---@return wick.Tensor
function init.constant_(...)
  local given = parse("constant_", { "val" }, {}, ...)
  return wick.no_grad(ops.fill_, given.tensor, given.val)
end

--- Sets every element to 0.
---@param tensor wick.Tensor
---@return wick.Tensor
function init.zeros_(tensor)
  return wick.no_grad(ops.fill_, parse("zeros_", {}, {}, tensor).tensor, 0)
end

--- Sets every element to 1.
---@param tensor wick.Tensor
---@return wick.Tensor
function init.ones_(tensor) return wick.no_grad(ops.fill_, parse("ones_", {}, {}, tensor).tensor, 1) end

--- `uniform_(tensor, a = 0, b = 1)` draws uniformly from `a` to `b`.
---@param ... any
---@return wick.Tensor
function init.uniform_(...)
  local given = parse("uniform_", { "a", "b" }, { a = 0, b = 1 }, ...)
  return wick.no_grad(ops.uniform_, given.tensor, given.a, given.b)
end

--- `normal_(tensor, mean = 0, std = 1)` draws from a normal distribution.
---@param ... any
---@return wick.Tensor
function init.normal_(...)
  local given = parse("normal_", { "mean", "std" }, { mean = 0, std = 1 }, ...)
  return wick.no_grad(ops.normal_, given.tensor, given.mean, given.std)
end

local GAINS = { linear = 1, sigmoid = 1, tanh = 5 / 3, relu = math.sqrt(2), selu = 3 / 4 }
for dims = 1, 3 do
  GAINS["conv" .. dims .. "d"], GAINS["conv_transpose" .. dims .. "d"] = 1, 1
end

local GAIN = { "nonlinearity", "param", required = 1, defaults = { param = 0.01 } }

--- `calculate_gain(nonlinearity, param)` gives the scale that suits weights before that function;
--- `param` is the slope of "leaky_relu".
---@param ... any
---@return number
function init.calculate_gain(...)
  local name = "calculate_gain"
  local given = arguments.parse(name, GAIN, ...)
  arguments.expect(type(given.param) == "number", name, "param", "a number", given.param)
  if given.nonlinearity == "leaky_relu" then return math.sqrt(2 / (1 + given.param ^ 2)) end
  local known = '"linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu" or the like'
  arguments.expect(GAINS[given.nonlinearity], name, "nonlinearity", known, given.nonlinearity)
  return GAINS[given.nonlinearity]
end

--- The inputs of one output, and the outputs of one input. An empty tensor gives ones.
---@param name string
---@param tensor wick.Tensor
---@return number fan_in, number fan_out
local function fans(name, tensor)
  arguments.expect(tensor.ndim >= 2, name, "tensor", "of at least 2 dims", tensor)
  local count = tensor:numel()
  if count == 0 then return 1, 1 end
  return count / tensor:size(1), count / tensor:size(2)
end

---@param name string
---@param ... any
---@return wick.Tensor, number std
local function xavier(name, ...)
  local given = parse(name, { "gain" }, { gain = 1 }, ...)
  local fan_in, fan_out = fans(name, given.tensor)
  return given.tensor, given.gain * math.sqrt(2 / (fan_in + fan_out))
end

local KAIMING = { a = 0, mode = "fan_in", nonlinearity = "leaky_relu" }

---@param name string
---@param ... any
---@return wick.Tensor, number std
local function kaiming(name, ...)
  local given = parse(name, { "a", "mode", "nonlinearity" }, KAIMING, ...)
  local fan_in, fan_out = fans(name, given.tensor)
  local fan = ({ fan_in = fan_in, fan_out = fan_out })[given.mode]
  arguments.expect(fan, name, "mode", '"fan_in" or "fan_out"', given.mode)
  return given.tensor, init.calculate_gain(given.nonlinearity, given.a) / math.sqrt(fan)
end

---@param tensor wick.Tensor
---@param std number
---@return wick.Tensor
local function uniform(tensor, std)
  return init.uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)
end

---@param tensor wick.Tensor
---@param std number
---@return wick.Tensor
local function normal(tensor, std) return init.normal_(tensor, 0, std) end

--- `xavier_uniform_(tensor, gain = 1)` draws uniformly with variance 2 gain² / (fan_in + fan_out).
---@param ... any
---@return wick.Tensor
function init.xavier_uniform_(...) return uniform(xavier("xavier_uniform_", ...)) end

--- Like `xavier_uniform_`, from a normal distribution.
---@param ... any
---@return wick.Tensor
function init.xavier_normal_(...) return normal(xavier("xavier_normal_", ...)) end

--- `kaiming_uniform_(tensor, a = 0, mode = "fan_in", nonlinearity = "leaky_relu")` draws uniformly
--- with variance gain² / fan.
---@param ... any
---@return wick.Tensor
function init.kaiming_uniform_(...) return uniform(kaiming("kaiming_uniform_", ...)) end

--- Like `kaiming_uniform_`, from a normal distribution.
---@param ... any
---@return wick.Tensor
function init.kaiming_normal_(...) return normal(kaiming("kaiming_normal_", ...)) end

return init
