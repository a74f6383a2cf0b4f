--- The expansion of a call whose sizes may be free.
---
--- An expansion is C that computes with concrete sizes, so it is tried at several. The trials must
--- make the same calls. A number in which they differ must be `factor * product + rest` in all of
--- them, for a product of the unknown sizes, and the model then computes it so.
local builder = require "wick.onnx.export.builder"
local formulas = require "wick.onnx.export.formulas"
local sketch = require "wick.onnx.export.sketch"

local FREE = "at a size that is not fixed"
local MOST_UNKNOWNS = 10

-- The first value is the base and the second varies it. The second ladder is for an op that divides
-- a size, and the third for one that bounds it.
local LADDERS = {
  { 23, 29, 38, 44, 63, 1009 },
  { 840, 1680, 2520, 4200, 5880, 840 * 11 },
  { 2, 3, 4, 5, 7 },
}
local SMALL_AND_HUGE = { 1, 2, 3, 4, 5, 6, 7, 65537 }
local FEWEST_CHECKS = 2

--- A size of `tensor`, or its value if there is no `position`.
---@alias wick.export.Unknown {tensor: wick.export.Tensor, position: integer?}

--- The call's unknowns, and a function from a tensor and a position to the number of one.
---@param call wick.export.Call
---@return wick.export.Unknown[], fun(tensor: wick.export.Tensor, position: integer?): integer
local function find_unknowns(call)
  local unknowns, numbers = {}, {}
  local function number_of(tensor, position)
    local name = position and tensor.shape[position]
    local key = name and name ~= "?" and "=" .. name or tostring(tensor) .. ":" .. (position or 0)
    if not numbers[key] then
      unknowns[#unknowns + 1] = { tensor = tensor, position = position }
      numbers[key] = #unknowns
    end
    return numbers[key]
  end
  sketch.map_tensors(call, function(tensor)
    if tensor.is_number and tensor.number == nil and tensor.dtype ~= "bool" then
      number_of(tensor)
    end
    for position, size in ipairs(tensor.shape) do
      if type(size) == "string" then number_of(tensor, position) end
    end
  end)
  return unknowns, number_of
end

--- The sizes at which an expansion is likeliest to change its course: the very small and large, and
--- those around each number that the call has.
---@param call wick.export.Call
---@param base integer
---@return integer[]
local function turning_points(call, base)
  local points, seen = {}, {}
  local function add(size)
    if size >= 1 and not seen[size] then
      points[#points + 1], seen[size] = math.floor(size), true
    end
  end
  local function add_around(value)
    if type(value) == "number" and value % 1 == 0 and math.abs(value) < 2 ^ 31 then
      for size = math.abs(value) - 1, math.abs(value) + 1 do
        add(size)
      end
    end
    for _, item in ipairs(type(value) == "table" and (value.shape or value) or {}) do
      add_around(item)
    end
  end
  for _, size in ipairs(SMALL_AND_HUGE) do
    add(size)
  end
  add_around(base)
  for _, parameter in ipairs(call.schema) do
    add_around(call.args[parameter.name])
  end
  return points
end

--- Text for all of a sketch but its numbers, and where those are.
---@param listing wick.export.Sketch
---@return string structure
---@return {holder: table, key: any, is_size: boolean?}[] places
local function take_apart(listing)
  local words, places = {}, {}
  local function add(holder, key, is_size)
    local value = holder[key]
    if type(value) == "number" then
      places[#places + 1], value = { holder = holder, key = key, is_size = is_size }, "#"
    end
    for i = 1, type(value) == "table" and #value or 0 do
      add(value, i, is_size)
    end
    words[#words + 1] = type(value) == "table" and "}" or tostring(value)
  end
  local function add_ids(ids)
    for _, id in ipairs(ids) do
      words[#words + 1] = tostring(type(id) == "table" and id.id or id)
    end
  end
  for id, value in ipairs(listing.values) do
    if value.data and value.data.ndim == 0 then
      value.number, value.data = value.data:item(), nil
    end
    words[#words + 1] = value.dtype .. (value.data and value.data:tobytes() or "")
    if not listing.given[id] then
      add(value, "shape", true)
      add(value, "number")
    end
  end
  for _, node in ipairs(listing.nodes) do
    add_ids { node.op, node.dest }
    for _, arg in ipairs(node.args) do
      add_ids(arg.ids or { arg.id })
      add(arg, "value")
    end
  end
  add_ids(listing.outputs)
  return table.concat(words, " "), places
end

---@class wick.export.Trial
---@field sizes integer[] for each unknown
---@field listing wick.export.Sketch
---@field structure string
---@field places table[]

---@alias wick.export.Attempt fun(sizes: integer[]): wick.export.Trial?

--- Calls `visit` with each choice of `count` items, until that gives something.
---@param items integer[]
---@param count integer
---@param visit fun(chosen: integer[]): any
---@return any
local function first_subset(items, count, visit)
  local chosen = {}
  local function extend(from)
    if #chosen == count then return visit(chosen) end
    for i = from, #items do
      chosen[#chosen + 1] = items[i]
      local found = extend(i + 1)
      if found then return found end
      chosen[#chosen] = nil
    end
  end
  return extend(1)
end

--- Divides the unknowns into the smallest groups that can change together; the op needs those in a
--- group to be equal. Each has the `trial` in which it alone differs from the base.
---@param count integer
---@param ladder integer[]
---@param attempt wick.export.Attempt
---@return table[]?
local function find_groups(count, ladder, attempt)
  local groups, is_grouped, size = {}, {}, 1
  local function vary(chosen)
    local sizes = {}
    for i = 1, count do
      sizes[i] = ladder[1]
    end
    for _, i in ipairs(chosen) do
      sizes[i] = ladder[2]
    end
    chosen.trial = attempt(sizes)
    return chosen.trial and chosen
  end
  groups.base = (vary {} or {}).trial
  while groups.base do
    local left = {}
    for i = 1, count do
      left[#left + 1] = not is_grouped[i] and i or nil
    end
    if #left == 0 then return groups end
    if size > #left then return nil end
    local group = first_subset(left, size, vary)
    groups[#groups + 1], size = group, group and size or size + 1
    for _, i in ipairs(group or {}) do
      is_grouped[i] = true
    end
  end
end

--- The base, and every trial that it is to be held against; nothing if the ladder does not serve.
---@param call wick.export.Call
---@param unknowns wick.export.Unknown[]
---@param groups table
---@param ladder integer[]
---@param attempt wick.export.Attempt
---@return wick.export.Trial[]?
local function gather_trials(call, unknowns, groups, ladder, attempt)
  local trials, checks = { groups.base }, 0
  local function check(size_of)
    local sizes, is_small = {}, false
    for g, group in ipairs(groups) do
      for _, i in ipairs(group) do
        sizes[i] = size_of(g)
        is_small = is_small or sizes[i] == 0 or sizes[i] == 1
      end
    end
    local trial = attempt(sizes)
    -- For one element or none, an op may take a short cut to the same result.
    if not trial or (is_small and trial.structure ~= groups.base.structure) then return end
    trials[#trials + 1], checks = trial, checks + 1
  end
  for g, group in ipairs(groups) do
    trials[#trials + 1] = group.trial
    local points = turning_points(call, ladder[1])
    if not unknowns[group[1]].position then
      table.move({ 0, -1, -ladder[2] }, 1, 3, #points + 1, points)
    end
    for _, size in ipairs(points) do
      check(function(other) return other == g and size or ladder[1] end)
    end
  end
  checks = 0
  for turn = 1, #ladder do
    check(function(g) return ladder[(turn + g - 1) % #ladder + 1] end)
    if #groups > 1 then check(function() return ladder[turn] end) end
  end
  return checks > FEWEST_CHECKS and trials or nil
end

--- The base's listing, with an operand for each number that depends on the unknowns.
---@param b wick.export.Builder
---@param trials wick.export.Trial[]
---@param groups table[]
---@param unknowns wick.export.Unknown[]
---@param may_divide boolean
---@return wick.export.Sketch
local function generalise(b, trials, groups, unknowns, may_divide)
  for _, trial in ipairs(trials) do
    if trial.structure ~= trials[1].structure then builder.refuse(FREE) end
  end
  for index, place in ipairs(trials[1].places) do
    local formula = formulas.fit(trials, groups, index, may_divide)
    if not formula or formula.groups[1] then
      local is_float = builder.dtype_of_number(place.holder[place.key]) == "float64"
      local value = place.is_size and formulas.name_of_size(formula, unknowns)
        or formula and formulas.compute(b, formula, unknowns)
      value = value or b:missing("int64", FREE)
      place.holder[place.key] = is_float and b:cast(value, "float64") or value
    end
  end
  return trials[1].listing
end

---@param b wick.export.Builder
---@param call wick.export.Call
---@return wick.export.Sketch
return function(b, call)
  local unknowns, number_of = find_unknowns(call)
  local function attempt(sizes)
    local listing = sketch.try(call, true, function(tensor, position)
      local size = sizes[number_of(tensor, position)]
      return not position and tensor.dtype == "float64" and size + 0.25 or size
    end)
    if not listing then return nil end
    local structure, places = take_apart(listing)
    return { sizes = sizes, listing = listing, structure = structure, places = places }
  end
  if #unknowns == 0 then
    local trial = attempt {} or builder.refuse "as its sizes depend on values"
    return trial.listing
  end
  for i, ladder in ipairs(#unknowns <= MOST_UNKNOWNS and LADDERS or {}) do
    local groups = find_groups(#unknowns, ladder, attempt)
    local trials = groups and gather_trials(call, unknowns, groups, ladder, attempt)
    if groups and trials then return generalise(b, trials, groups, unknowns, i == 2) end
  end
  return builder.refuse(FREE)
end
