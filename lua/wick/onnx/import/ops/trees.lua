--- The tree ensembles of ai.onnx.ml, whose attributes are lists that run side by side.
local Forest = require "wick.onnx.import.forest"
local core = require "wick.core"
local scores = require "wick.onnx.import.scores"
local shown = require("wick.io.source").shown
local values = require "wick.onnx.import.values"

local ops = core.functions

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

---@param node wick.onnx.Node
---@param name string
---@return number[]?
local function stored(node, name)
  local tensor = node:stored(name)
  node:expect(not tensor or tensor.dtype ~= "bool", "%s must hold numbers", name)
  return tensor and values.items(tensor)
end

--- Floats, which may be a tensor for the sake of float64.
---@param node wick.onnx.Node
---@param name string
---@return number[]?
local function reals(node, name)
  return stored(node, name .. "_as_tensor") or node:attribute(name, "floats")
end

--- A list that must have `count` items; integers, unless `read` gives others.
---@param node wick.onnx.Node
---@param name string
---@param count integer
---@param read? fun(node: wick.onnx.Node, name: string): any[]?
---@return any[]
local function column(node, name, count, read)
  local list = (read or node.ints)(node, name) or {}
  node:expect(#list == count, "%s must have %d items, got %d", name, count, #list)
  return list
end

---@param node wick.onnx.Node
---@return integer[]
local function passes_nan(node)
  node:ignore("nodes_hitrates", "nodes_hitrates_as_tensor") -- these only help to order the nodes
  return node:ints "nodes_missing_value_tracks_true" or {}
end

--- The older ops name a place by the ids of its tree and itself. A tree's first is its root.
---@param node wick.onnx.Node
---@param prefix string of the attributes for the leaves
---@return wick.onnx.Forest
local function read_by_ids(node, prefix)
  local modes = node:required("nodes_modes", "strings")
  local count, places, nans = #modes, {}, passes_nan(node)
  local trees, ids = column(node, "nodes_treeids", count), column(node, "nodes_nodeids", count)
  local yes, no =
    column(node, "nodes_truenodeids", count), column(node, "nodes_falsenodeids", count)
  local features = column(node, "nodes_featureids", count)
  local forest, splits = Forest.new(node, count), column(node, "nodes_values", count, reals)
  for place, tree in ipairs(trees) do
    forest.roots[#forest.roots + 1] = not places[tree] and place or nil
    places[tree] = places[tree] or {}
    node:expect(not places[tree][ids[place]], "tree %d has node %d twice", tree, ids[place])
    places[tree][ids[place]] = place
  end
  local function find(tree, id)
    node:expect(places[tree] and places[tree][id], "tree %d has no node %d", tree, id)
    return places[tree][id]
  end
  for place, mode in ipairs(modes) do
    if mode ~= "LEAF" then
      node:expect(Forest.TESTS[mode], 'the mode "%s" is not supported', shown(mode))
      forest:branch(place, {
        test = Forest.TESTS[mode],
        feature = features[place],
        split = splits[place],
        yes = find(trees[place], yes[place]),
        no = find(trees[place], no[place]),
        passes_nan = nans[place] == 1,
      })
    end
  end
  local targets = node:required(prefix .. "_ids", "ints")
  local voters, leaves =
    column(node, prefix .. "_treeids", #targets), column(node, prefix .. "_nodeids", #targets)
  for i, weight in ipairs(column(node, prefix .. "_weights", #targets, reals)) do
    forest:vote(find(voters[i], leaves[i]), targets[i], weight)
  end
  return forest
end

---@param node wick.onnx.Node
---@param y wick.Tensor
---@return wick.Tensor, boolean has_base
local function add_base(node, y)
  local base = reals(node, "base_values") or {}
  if #base == 0 then return y, false end
  node:expect(#base == y:size(2), "base_values must have %d items, got %d", y:size(2), #base)
  return y + scores.vector(base, "float64"), true
end

onnx["ai.onnx.ml.TreeEnsembleRegressor"] = function(node)
  local aggregate = node:string("aggregate_function", "SUM")
  local y = read_by_ids(node, "target"):score(node:int "n_targets", aggregate)
  return scores.transform(node, (add_base(node, y)))
end

--- With two classes the leaves vote for the second, under the id of the first: with probabilities
--- if no weight is negative, and otherwise with a margin.
---@param node wick.onnx.Node
---@param forest wick.onnx.Forest
---@return wick.Tensor is_second, wick.Tensor scores
local function choose_of_two(node, forest)
  for _, id in ipairs(node:required("class_ids", "ints")) do
    node:expect(id == 0, "with two classes, only class_ids of 0 are supported")
  end
  local is_margin, transform = false, node:string("post_transform", "NONE")
  for _, weight in ipairs(reals(node, "class_weights") or {}) do
    is_margin = is_margin or weight < 0
  end
  local is_clear = transform == "NONE" or (is_margin and transform == "LOGISTIC")
  node:expect(is_clear, 'post_transform "%s" is not supported for these classes', shown(transform))
  local y = add_base(node, (forest:score(1, "SUM")))
  return y:squeeze(2):gt(is_margin and 0 or 0.5), ops.cat({ is_margin and -y or 1 - y, y }, 2)
end

onnx["ai.onnx.ml.TreeEnsembleClassifier"] = function(node)
  local labels, forest = scores.labels(node, "classlabels_int64s"), read_by_ids(node, "class")
  node:expect(#labels > 1, "only two or more classes are supported")
  if #labels == 2 then
    local is_second, both = choose_of_two(node, forest)
    return labels:take(is_second:long() + 1), scores.transform(node, both)
  end
  local sums, has_vote = forest:score(#labels, "SUM")
  local y, has_base = add_base(node, sums)
  local best = (has_base and y or ops.where(has_vote, y, -math.huge)):argmax(2)
  return labels:take(best), scores.transform(node, y)
end

-- TreeEnsemble has numbers, from 0, in place of words. Its last mode tests for members of a set.
local MODES = { "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ" }
local AGGREGATES = { "AVERAGE", "SUM", "MIN", "MAX" }
local TRANSFORMS = { "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT" }

---@param node wick.onnx.Node
---@param words string[]
---@param name string
---@param number integer
---@return string
local function word_for(node, words, name, number)
  return words[number + 1] or node:fail("%s cannot be %s", name, number)
end

--- A set becomes a chain of tests for equality. Gives where the next set starts, after a NaN.
---@param forest wick.onnx.Forest
---@param place integer
---@param branch table
---@param members number[]
---@param at integer
---@return integer
local function branch_on_set(forest, place, branch, members, at)
  local function is_member(i) return members[i] and members[i] == members[i] end
  forest.node:expect(is_member(at), "membership_values has too few sets")
  local otherwise = branch.no
  while is_member(at) do
    branch.test, branch.split = Forest.TESTS.BRANCH_EQ, members[at]
    branch.no = is_member(at + 1) and forest:add_place() or otherwise
    forest:branch(place, branch)
    place, at = branch.no, at + 1
  end
  return at + 1
end

--- The branches come first among the places, and then the leaves.
---@param node wick.onnx.Node
---@return wick.onnx.Forest
local function read_by_positions(node)
  local features, targets =
    node:required("nodes_featureids", "ints"), node:required("leaf_targetids", "ints")
  local count, nans = #features, passes_nan(node)
  local forest = Forest.new(node, count + #targets)
  local function place_of(id, is_leaf)
    node:expect(id >= 0 and id < (is_leaf and #targets or count), "there is no node %d", id)
    return id + 1 + (is_leaf and count or 0)
  end
  local function children(side)
    local ids = column(node, "nodes_" .. side .. "nodeids", count)
    for i, is_leaf in ipairs(column(node, "nodes_" .. side .. "leafs", count)) do
      ids[i] = place_of(ids[i], is_leaf ~= 0)
    end
    return ids
  end
  local yes, no, splits =
    children "true", children "false", column(node, "nodes_splits", count, stored)
  local members, at = stored(node, "membership_values") or {}, 1
  for i, mode in ipairs(column(node, "nodes_modes", count, stored)) do
    local branch = { feature = features[i], yes = yes[i], no = no[i], passes_nan = nans[i] == 1 }
    if mode == #MODES then
      at = branch_on_set(forest, i, branch, members, at)
    else
      branch.test, branch.split = Forest.TESTS[word_for(node, MODES, "a mode", mode)], splits[i]
      forest:branch(i, branch)
    end
  end
  for i, weight in ipairs(column(node, "leaf_weights", #targets, stored)) do
    forest:vote(count + i, targets[i], weight)
  end
  for i, root in ipairs(node:required("tree_roots", "ints")) do
    forest.roots[i] = place_of(root, false)
  end
  return forest
end

onnx["ai.onnx.ml.TreeEnsemble"] = function(node)
  local function word(name, words, default)
    return word_for(node, words, name, node:int(name, default))
  end
  local y =
    read_by_positions(node):score(node:int "n_targets", word("aggregate_function", AGGREGATES, 1))
  return scores.TRANSFORMS[word("post_transform", TRANSFORMS, 0)](y):to(node:tensor(1).dtype)
end

return onnx
