--- The functions that convert ONNX's ops to ours. Each takes a node (node.lua) and returns its outputs.
local catalog = {}

-- Modules under ops/, the most used first, since they are loaded in turn until one has the op.
catalog.FAMILIES = {
  "elementwise",
  "shape",
  "products",
  "conv",
  "pool",
  "norm",
  "create",
  "index",
  "slice",
  "reduce",
  "resize",
  "recurrent",
  "attention",
  "loss",
  "control",
  "sequence",
  "random",
  "quantized",
  "vision",
  "signal",
  "classical",
  "trees",
  "ngrams",
  "fused",
  "fused_attention",
}

-- In these the work is in proportion to the inputs and results, so small constants are folded.
local FOLDED =
  { elementwise = true, shape = true, create = true, index = true, slice = true, reduce = true }

local converters, folds, loaded = {}, {}, 0

--- The converter for an op, whose domain, if it is not the default, comes before it with a dot.
---@param key string
---@return (fun(node: wick.onnx.Node): ...)?, boolean? is_folded
function catalog.find(key)
  while not converters[key] and loaded < #catalog.FAMILIES do
    local family = catalog.FAMILIES[loaded + 1]
    for name, convert in pairs((require("wick.onnx.import.ops." .. family))) do
      converters[name], folds[name] = convert, FOLDED[family]
    end
    loaded = loaded + 1
  end
  return converters[key], folds[key]
end

--- All the ops that have a converter, in order.
---@return string[]
function catalog.names()
  local names = {}
  catalog.find "" -- which loads every family
  for name in pairs(converters) do
    names[#names + 1] = name
  end
  table.sort(names)
  return names
end

return catalog
