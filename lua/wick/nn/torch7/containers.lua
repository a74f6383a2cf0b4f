--- Torch7's containers, and its layers that take or give a table of tensors.
local saved = require "wick.nn.torch7.saved"
local wick = require "wick"

local nn, own_class = wick.nn, saved.own_class

---@type wick.Torch7Converters
local convert = {}

function convert.Sequential(old) return nn.Sequential(old.children) end
convert.SpatialLPPooling = convert.Sequential

-- It has a copy of the network for each GPU.
function convert.DataParallelTable(old) return nn.Sequential { old.children[1] } end

--- A layer that overwrites the input of its branch does so for the other branches too. Elsewhere
--- that changes no result, and only hinders gradients.
---@param converter fun(old: wick.Torch7Layer): wick.nn.Module
---@return fun(old: wick.Torch7Layer): wick.nn.Module
local function branching(converter)
  return function(old)
    for i, module in ipairs(old.children) do
      local fields = old.fields.modules[i]
      while fields.__typename == "nn.Sequential" and module[1] do
        fields, module = fields.modules[1], module[1]
      end
      if fields.inplace and module.inplace == false then module.inplace = true end
    end
    return converter(old)
  end
end

---@param self any
---@param input_for fun(i: integer): any
---@return any[]
local function run_each(self, input_for)
  local results = {}
  for i, module in self:iter() do
    results[i] = module(input_for(i))
  end
  return results
end

---@param self any
---@param input any
---@return any[]
local function run_branches(self, input)
  return run_each(self, function() return input end)
end

convert.Concat = branching(
  function(old) return nn.Concurrent(old.children, old:integer "dimension") end
)

convert.ConcatTable = branching(own_class("ConcatTable", "", run_branches, nn.ModuleList))

-- Smaller results are centred in zeros.
convert.DepthConcat = branching(own_class("DepthConcat", "dimension", function(self, input)
  local results = run_branches(self, input)
  local largest = results[1].shape
  for i, result in ipairs(results) do
    local pad = {}
    for dim = result.ndim, self.dimension + 1, -1 do
      for _, other in ipairs(results) do
        largest[dim] = math.max(largest[dim], other:size(dim))
      end
      local spare = (largest[dim] - result:size(dim)) / 2
      pad[#pad + 1], pad[#pad + 2] = math.floor(spare), math.ceil(spare)
    end
    results[i] = pad[1] and nn.pad(result, pad) or result
  end
  return wick.cat(results, self.dimension)
end, nn.ModuleList))

convert.ParallelTable = own_class("ParallelTable", "", function(self, inputs)
  return run_each(self, function(i) return inputs[i] end)
end, nn.ModuleList)

convert.Parallel = own_class("Parallel", "inputDimension outputDimension", function(self, x)
  local results = run_each(self, function(i) return x:select(self.inputDimension, i) end)
  return wick.cat(results, self.outputDimension)
end, nn.ModuleList)

for name, combine in pairs {
  CAddTable = wick.add,
  CDivTable = wick.div,
  CMaxTable = wick.maximum,
  CMinTable = wick.minimum,
  CMulTable = wick.mul,
  CSubTable = wick.sub,
} do
  local takes_two = combine == wick.div or combine == wick.sub
  convert[name] = own_class(name, "", function(_, inputs)
    local result = inputs[1]
    for i = 2, takes_two and 2 or #inputs do
      result = combine(result, inputs[i])
    end
    return result
  end)
end

convert.JoinTable = own_class(
  "JoinTable",
  "dimension nInputDims?",
  function(self, inputs)
    return wick.cat(inputs, saved.dim_of(inputs[1], self.dimension, self.nInputDims))
  end
)

convert.SplitTable = own_class(
  "SplitTable",
  "dimension nInputDims?",
  function(self, x) return x:unbind(saved.dim_of(x, self.dimension, self.nInputDims)) end
)

convert.SelectTable = own_class(
  "SelectTable",
  "index",
  function(self, inputs) return inputs[self.index < 0 and #inputs + self.index + 1 or self.index] end
)

---@param value any
---@param into wick.Tensor[]
---@return wick.Tensor[]
local function flatten(value, into)
  if type(value) ~= "table" then
    into[#into + 1] = value
    return into
  end
  for _, item in ipairs(value) do
    flatten(item, into)
  end
  return into
end

convert.FlattenTable = own_class(
  "FlattenTable",
  "",
  function(_, inputs) return flatten(inputs, {}) end
)

return convert
