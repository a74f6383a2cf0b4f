--- Decision trees as tables, which all rows of an input walk at once, a level at a time.
local core = require "wick.core"
local scores = require "wick.onnx.import.scores"
local while_loop = require("wick.static.loops").while_loop

local ops, vector = core.functions, scores.vector

---@class wick.onnx.Forest
---@field node wick.onnx.Node
---@field roots integer[]
---@field features integer[] these two have an item for each place, be it a branch or a leaf
---@field splits number[]
---@field children integer[] four for each place: for a value below, at or above the split, or NaN
---@field votes table<integer, {[1]: integer, [2]: number}[]> a leaf's targets and weights
local Forest = {}
Forest.__index = Forest

--- A forest of leaves, which lead to themselves until they become branches.
---@param node wick.onnx.Node
---@param count integer
---@return wick.onnx.Forest
function Forest.new(node, count)
  local forest = { node = node, roots = {}, features = {}, splits = {}, children = {}, votes = {} }
  setmetatable(forest, Forest)
  for _ = 1, count do
    forest:add_place()
  end
  return forest
end

---@return integer
function Forest:add_place()
  local place = #self.splits + 1
  self.features[place], self.splits[place] = 1, 0
  for i = 4 * place - 3, 4 * place do
    self.children[i] = place
  end
  return place
end

--- Which of the four outcomes pass each test.
Forest.TESTS = {
  BRANCH_LEQ = { true, true, false, false },
  BRANCH_LT = { true, false, false, false },
  BRANCH_GTE = { false, true, true, false },
  BRANCH_GT = { false, false, true, false },
  BRANCH_EQ = { false, true, false, false },
  BRANCH_NEQ = { true, false, true, true },
}

---@param place integer
---@param b {test: boolean[], feature: integer, split: number, yes: integer, no: integer, passes_nan: boolean}
function Forest:branch(place, b)
  self.node:expect(b.feature >= 0 and b.feature < 2 ^ 53, "there is no feature %d", b.feature)
  self.node:expect(b.yes ~= place and b.no ~= place, "a tree has a cycle")
  self.features[place], self.splits[place] = b.feature + 1, b.split
  for outcome = 1, 4 do
    local passes = b.test[b.split == b.split and outcome or 4] or (outcome == 4 and b.passes_nan)
    self.children[4 * place - 4 + outcome] = passes and b.yes or b.no
  end
end

---@param place integer
---@param target integer from 0
---@param weight number
function Forest:vote(place, target, weight)
  self.votes[place] = self.votes[place] or {}
  table.insert(self.votes[place], { target, weight })
end

--- A cycle would make a run endless. Without one, taking away places that have no parent leaves none.
function Forest:check_order()
  local parents, free = {}, {}
  for i, child in ipairs(self.children) do
    if child ~= math.ceil(i / 4) then parents[child] = (parents[child] or 0) + 1 end
  end
  for place in ipairs(self.splits) do
    free[#free + 1] = not parents[place] and place or nil
  end
  for _, place in ipairs(free) do
    for i = 4 * place - 3, self.children[4 * place] == place and 0 or 4 * place do
      local child = self.children[i]
      parents[child] = parents[child] - 1
      free[#free + 1] = parents[child] == 0 and child or nil
    end
  end
  self.node:expect(#free == #self.splits, "a tree has a cycle")
end

--- The leaf that each row reaches in each tree.
---@param x wick.Tensor
---@return wick.Tensor
function Forest:leaves(x)
  self:check_order()
  local features, splits = vector(self.features, "int64"), vector(self.splits, "float64")
  local children = vector(self.children, "int64")
  local function is_walking(places) return children:take(places * 4):ne(places):any() end
  local function descend(places)
    local value, split = x:gather(2, features:take(places)), splits:take(places)
    return children:take(places * 4 - 3 + value:ge(split) + value:gt(split) + value:isnan() * 3)
  end
  local roots = vector(self.roots, "int64"):expand(x:size(1), #self.roots):contiguous()
  return (while_loop(is_walking, descend, { roots }))
end

local REDUCTIONS = { AVERAGE = "sum", SUM = "sum", MIN = "amin", MAX = "amax" }

--- The float64 scores of the node's input, and which of them got a vote.
---@param count integer of targets
---@param aggregate string
---@return wick.Tensor, wick.Tensor
function Forest:score(count, aggregate)
  local node = self.node
  node:expect(REDUCTIONS[aggregate], "aggregate_function is not supported")
  node:expect(count > 0 and count < 2 ^ 53 and #self.roots > 0, "it needs a target and a tree")
  -- The first vote is for an extra target, and stands in where a leaf has fewer than the most.
  local targets, weights, starts, lengths, most = { count + 1 }, { 0 }, {}, {}, 0
  for place in ipairs(self.splits) do
    local votes = self.votes[place] or {}
    starts[place], lengths[place], most = #targets + 1, #votes, math.max(most, #votes)
    for _, vote in ipairs(votes) do
      node:expect(vote[1] >= 0 and vote[1] < count, "there is no target %d", vote[1])
      targets[#targets + 1], weights[#weights + 1] = vote[1] + 1, vote[2]
    end
  end
  local x = scores.rows(node):detach():double()
  local leaves, steps = self:leaves(x):unsqueeze(3), ops.arange(most)
  local is_cast = steps:lt(vector(lengths, "int64"):take(leaves))
  local cast = ops.where(is_cast, vector(starts, "int64"):take(leaves) + steps, 1):flatten(2)
  local columns, amounts =
    vector(targets, "int64"):take(cast), vector(weights, "float64"):take(cast)
  local zeros = ops.zeros({ x:size(1), count + 1 }, { dtype = "float64" })
  local y =
    zeros:scatter_reduce(2, columns, amounts, REDUCTIONS[aggregate], { include_self = false })
  if aggregate == "AVERAGE" then y = y / #self.roots end
  return y:narrow(2, 1, count), zeros:scatter(2, columns, 1):narrow(2, 1, count):ne(0)
end

return Forest
