--- Tries one call of an op in a draft of its own, on tensors without data.
local check_options = require "wick.static.options"
local core = require "wick.core"
local list = require "wick.onnx.export.listing"

local sketch = {}

--- The arguments are by name, with defaults filled in. Each tensor is a `wick.export.Tensor`, and so
--- is a number that is not known until the model runs.
---@class wick.export.Call
---@field op string
---@field schema table
---@field args table<string, any>
---@field written table<wick.export.Tensor, boolean>?

--- Gives the size of `tensor` at a position of its shape, or its value without one.
---@alias wick.export.Choice fun(tensor: wick.export.Tensor, position: integer?): any

local OPTIONS = check_options("save", {})

---@param value any
---@return boolean
local function is_tensor(value) return type(value) == "table" and value.dtype ~= nil end

--- A copy of the arguments, in which `convert` has replaced each tensor.
---@param call wick.export.Call
---@param convert fun(tensor: wick.export.Tensor, parameter: table): any
---@return table<string, any>
function sketch.map_tensors(call, convert)
  local args = {}
  for _, parameter in ipairs(call.schema) do
    local value = call.args[parameter.name]
    if is_tensor(value) then
      value = convert(value, parameter)
    elseif type(value) == "table" then
      local items = {}
      for i, item in ipairs(value) do
        items[i] = item
        if is_tensor(item) then items[i] = convert(item, parameter) end
      end
      value = items
    end
    args[parameter.name] = value
  end
  return args
end

---@param draft userdata
---@param shape (integer|string)[]
---@param dtype string
---@return wick.Tensor
local function new_input(draft, shape, dtype)
  return core.draft_input("save", draft, { name = "", shape = shape, dtype = dtype })
end

---@param draft userdata
---@param tensor wick.export.Tensor
---@param choose wick.export.Choice?
---@return wick.Tensor
local function number_stand_in(draft, tensor, choose)
  local number = tensor.number
  if number == nil and choose and tensor.dtype ~= "bool" then number = choose(tensor) end
  if type(number) == "number" then return core.number_operand(number) end
  local size = core.internal.size(new_input(draft, { "?" }, "bool"), 1)
  return tensor.dtype == "int64" and size or tensor.dtype == "bool" and size:gt(0) or size * 0.5
end

---@param draft userdata
---@param call wick.export.Call
---@param choose wick.export.Choice?
---@return table<string, any> args
---@return table<integer, wick.export.Tensor> given by their ids in the draft
local function stand_ins(draft, call, choose)
  local made, given, fresh = {}, {}, 0
  local function stand_in(tensor)
    if tensor.is_number then return number_stand_in(draft, tensor, choose) end
    local shape = {}
    for i, size in ipairs(tensor.shape) do
      fresh = fresh + 1
      shape[i] = type(size) == "number" and size
        or choose and choose(tensor, i)
        or size == "?" and "?" .. fresh
        or size
    end
    return new_input(
      draft,
      shape,
      call.schema.widens and tensor.dtype:find "float16" and "float32" or tensor.dtype
    )
  end
  local args = sketch.map_tensors(call, function(tensor)
    if tensor.is_plain then return tensor.number end
    made[tensor] = made[tensor] or stand_in(tensor)
    given[core.draft_id("save", draft, made[tensor])] = tensor
    return made[tensor]
  end)
  return args, given
end

---@class wick.export.Sketch: wick.export.Listing
---@field given table<integer, wick.export.Tensor> the values that stand for the call's tensors
---@field expands boolean whether these arguments go to the op's expansion

--- The call as one node or, if it `opens`, as the nodes of its expansion. What `choose` does not
--- settle stays free. Nothing comes of a call that does not fit the sizes chosen.
---@param call wick.export.Call
---@param opens boolean
---@param choose wick.export.Choice?
---@return wick.export.Sketch?
function sketch.try(call, opens, choose)
  local draft = core.open_draft(OPTIONS)
  local ok, outcome = pcall(core.record, draft, function()
    local args, given = stand_ins(draft, call, choose)
    local preamble = core.program_counts(draft)
    local results, expands = core.record_op(call.op, opens, args)
    local outputs = {}
    for i, result in ipairs(results) do
      outputs[i] = result and { id = core.draft_id("save", draft, result) }
    end
    local listing = list(draft) --[[@as wick.export.Sketch]]
    listing.nodes = table.move(listing.nodes, preamble + 1, #listing.nodes, 1, {})
    listing.given, listing.expands, listing.outputs = given, expands, outputs
    return listing
  end)
  core.close_draft(draft)
  if ok then return outcome end
  local is_misfit = type(outcome) == "string"
    and not outcome:find "out of memory"
    and not outcome:find "not enough memory"
    and not outcome:find "interrupted!?$"
  return not is_misfit and error(outcome, 0) or nil
end

return sketch
