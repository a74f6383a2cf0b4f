--- Counting n-grams of integers. All of them walk a trie at once, a token at a time.
local core = require "wick.core"
local scalar = require "wick.onnx.import.scalar"
local scores = require "wick.onnx.import.scores"

local ops, vector = core.functions, scores.vector

---@type table<string, fun(node: wick.onnx.Node): ...>
local onnx = {}

local MOST_LENGTH = 64
local NOWHERE, ROOT = 1, 2

--- A function that gives what a table has for each of some integers, or NOWHERE.
---@param map table<integer, integer> not empty
---@return fun(x: wick.Tensor): wick.Tensor
local function lookup(map)
  local keys, items = {}, {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  for i, key in ipairs(keys) do
    items[i] = map[key]
  end
  local sorted, found = vector(keys, "int64"), vector(items, "int64")
  return function(x)
    local at = ops.searchsorted(sorted, x):clamp(1, #keys)
    return ops.where(sorted:take(at):eq(x), found:take(at), NOWHERE)
  end
end

---@class wick.onnx.Trie
---@field letters table<integer, integer> a small number above NOWHERE for each token
---@field width integer above every letter
---@field edges table<integer, integer> the next state, under `state * width + letter`
---@field columns integer[] for each state, 1 more than the number of the n-gram that ends there, if any
---@field depth integer

--- The trie of the n-grams whose lengths are wanted.
---@param node wick.onnx.Node
---@param total integer of n-grams
---@return wick.onnx.Trie
local function read_pool(node, total)
  local pool, starts = node:ints "pool_int64s", node:required("ngram_counts", "ints")
  node:expect(pool, "only a pool of integers is supported")
  ---@cast pool integer[]
  local least, most = node:int "min_gram_length", node:int "max_gram_length"
  local trie = { letters = {}, width = #pool + 2, edges = {}, columns = { 1, 1 }, depth = 0 }
  local function add(first, length, number)
    local state = ROOT
    for i = first, first + length - 1 do
      trie.letters[pool[i]] = trie.letters[pool[i]] or NOWHERE + i
      local edge = state * trie.width + trie.letters[pool[i]]
      state = trie.edges[edge] or #trie.columns + 1
      trie.edges[edge], trie.columns[state] = state, trie.columns[state] or 1
    end
    trie.columns[state], trie.depth = number + 1, length
  end
  local count = 0
  for length, start in ipairs(starts) do
    local stop = starts[length + 1] or #pool
    local fits = start >= 0 and start <= stop and stop <= #pool and (stop - start) % length == 0
    node:expect(fits, "ngram_counts does not fit the pool")
    for first = start + 1, stop, length do
      count = count + 1
      if length >= least and length <= most then add(first, length, count) end
    end
  end
  node:expect(count == total, "ngram_indexes must have %d items, got %d", count, total)
  node:expect(trie.depth <= MOST_LENGTH, "n-grams of over %d are not supported", MOST_LENGTH)
  return trie
end

--- Adds the n-grams in each row of `x` to that row of `counts`.
---@param trie wick.onnx.Trie
---@param x wick.Tensor
---@param most_skipped integer
---@param counts wick.Tensor
---@return wick.Tensor
local function count_grams(trie, x, most_skipped, counts)
  local length, follow, columns = x:size(2), lookup(trie.edges), vector(trie.columns, "int64")
  local letters = core.nn.pad(lookup(trie.letters)(x), { 0, 1 }, "constant", NOWHERE)
  local states = follow(letters:narrow(2, 1, length) + ROOT * trie.width):unsqueeze(2)
  local strides = ops.arange(scalar.min(most_skipped, length) + 1):unsqueeze(2) + 1
  for level = 1, trie.depth do
    local hits = columns:take(states):flatten(2)
    counts = counts:scatter_add(2, hits, ops.ones_like(hits))
    if level < trie.depth then
      local places = (ops.arange(length) + strides * level):clamp(0, length) + 1
      states = follow(states * trie.width + letters:index_select(2, places))
    end
  end
  return counts
end

function onnx.TfIdfVectorizer(node)
  local x, indexes, size = scores.rows(node), node:required("ngram_indexes", "ints"), 0
  node:expect(x.dtype:find "int", "the input must hold integers")
  for _, index in ipairs(indexes) do
    node:expect(index >= 0 and index < 2 ^ 53, "ngram_indexes cannot have %d", index)
    size = math.max(size, index + 1)
  end
  local trie, most_skipped = read_pool(node, #indexes), node:int "max_skip_count"
  node:expect(most_skipped >= 0, "max_skip_count cannot be %d", most_skipped)
  local y = ops.zeros({ x:size(1), #indexes + 1 }, { dtype = "int64" })
  if trie.depth > 0 then
    y = count_grams(trie, x:long(), math.min(most_skipped, 0x10000000000), y)
  end
  local mode = node:choice("mode", "", { TF = "TF", IDF = "IDF", TFIDF = "TFIDF" })
  local weights = node:attribute("weights", "floats") or {}
  y = y:narrow(2, 2, #indexes)
  y = (mode == "IDF" and y:gt(0) or y):float()
  if mode ~= "TF" and #weights > 0 then y = y * vector(weights, "float32"):view(#indexes) end
  -- Several n-grams may share an output.
  local zeros, outputs = ops.zeros { x:size(1), size }, vector(indexes, "int64") + 1
  if mode == "IDF" then
    y = zeros:index_reduce(2, outputs, y, "amax", { include_self = false })
  else
    y = zeros:index_add(2, outputs, y)
  end
  return node:tensor(1).ndim == 1 and y:squeeze(1) or y
end

return onnx
