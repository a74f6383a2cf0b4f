--- The `inplace` argument of the activations in `wick.nn`, which the ops themselves lack.
local arguments = require "wick.arguments"
local core = require "wick.core"

local unpack = table.unpack or unpack

local in_place = {}

-- Where PyTorch has the argument.
local POSITIONS = {
  celu = 3,
  elu = 3,
  hardsigmoid = 2,
  hardswish = 2,
  hardtanh = 4,
  leaky_relu = 3,
  mish = 2,
  relu = 2,
  relu6 = 2,
  selu = 2,
  silu = 2,
  threshold = 4,
}

--- For each function that `activation` made, the op inside it.
---@type table<function, function>
in_place.ops = {}

--- The function for `wick.nn`.
---@param name string
---@return function
function in_place.activation(name)
  local op, position = core.functions[name], POSITIONS[name]
  if not position then return op end
  local function activation(...)
    local count = select("#", ...)
    if count <= 1 and not arguments.is_options((...)) then return op(...) end
    local args, flag = { ... }, nil
    if type(args[position]) == "boolean" then
      flag, args[position] = args[position], nil
    end
    local given = args[count]
    if arguments.is_options(given) and given.inplace ~= nil then
      local others = {}
      for key, value in pairs(given) do
        others[key] = value
      end
      flag, others.inplace = given.inplace, nil
      args[count] = next(others) and others or nil
    end
    arguments.expect(flag == nil or type(flag) == "boolean", name, "inplace", "true or false", flag)
    while count > 0 and args[count] == nil do
      count = count - 1
    end
    return (flag and core.functions[name .. "_"] or op)(unpack(args, 1, count))
  end
  in_place.ops[activation] = op
  return activation
end

return in_place
