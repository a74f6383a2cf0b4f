--- Finds how a number in an expansion follows from the unknown sizes, given trials at several.
local formulas = {}

---@param x number
---@param y number
---@return boolean
local function differ(x, y) return x ~= y and (x == x or y == y) end

--- The number at one place as `(product * numerator + rest) / denominator`, if all trials bear that out.
---@param trials wick.export.Trial[]
---@param groups table[]
---@param index integer
---@param may_divide boolean
---@return {groups: table[], numerator: integer, rest: integer, denominator: integer}?
function formulas.fit(trials, groups, index, may_divide)
  local function value_in(trial) return trial.places[index].holder[trial.places[index].key] end
  local base, formula = trials[1], { groups = {}, numerator = 0, denominator = 1 }
  local function product_in(trial)
    local product = 1.0
    for _, group in ipairs(formula.groups) do
      product = product * trial.sizes[group[1]]
    end
    return product
  end
  for _, group in ipairs(groups) do
    formula.groups[#formula.groups + 1] = differ(value_in(group.trial), value_in(base)) and group
      or nil
  end
  if formula.groups[1] then
    local varied = formula.groups[1].trial
    local rise, run = value_in(varied) - value_in(base), product_in(varied) - product_in(base)
    if may_divide and run % rise == 0 then formula.denominator = run / rise end
    formula.numerator = rise * formula.denominator / run
  end
  formula.rest = value_in(base) * formula.denominator - product_in(base) * formula.numerator
  if formula.groups[1] and (formula.numerator % 1 ~= 0 or formula.rest % 1 ~= 0) then return nil end
  for _, trial in ipairs(trials) do
    local value = formula.groups[1]
        and (product_in(trial) * formula.numerator + formula.rest) / formula.denominator
      or value_in(base)
    if differ(value, value_in(trial)) then return nil end
  end
  return formula
end

--- Sizes that must agree may also broadcast, so a group stands for its largest.
---@param b wick.export.Builder
---@param formula table
---@param unknowns wick.export.Unknown[]
---@return wick.export.Operand?
function formulas.compute(b, formula, unknowns)
  local value
  for _, group in ipairs(formula.groups) do
    local largest
    for _, i in ipairs(group) do
      local tensor, position = unknowns[i].tensor, unknowns[i].position
      if not position and tensor.dtype ~= "int64" then return nil end
      local size = position and b:cast(b:size(tensor:read(), position - 1), "int64")
        or tensor:read()
      largest = largest and b.op.Max(largest, size) or size
    end
    value = value and value * largest or largest
  end
  if formula.numerator ~= 1 then value = value * formula.numerator end
  if formula.rest ~= 0 then value = value + formula.rest end
  return formula.denominator ~= 1 and value / formula.denominator or value
end

---@param formula table?
---@param unknowns wick.export.Unknown[]
---@return string
function formulas.name_of_size(formula, unknowns)
  local is_plain = formula and #formula.groups == 1 and #formula.groups[1] == 1
  if
    not formula
    or not is_plain
    or formula.numerator ~= formula.denominator
    or formula.rest ~= 0
  then
    return "?"
  end
  local unknown = unknowns[formula.groups[1][1]]
  return unknown.position and unknown.tensor.shape[unknown.position] --[[@as string]] or "?"
end

return formulas
