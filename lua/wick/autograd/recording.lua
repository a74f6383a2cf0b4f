--- A recorded computation as a function of its leaves.
local arguments = require "wick.arguments"
local core = require "wick.core"

local NAME = "to_program"

--- A tensor as the tape knows it: by its history, as a number, or by its memory.
---@class wick.RecordedTensor
---@field dtype string
---@field shape integer[]
---@field stride integer[]
---@field offset integer
---@field sequence integer? with `output`, its place on the tape
---@field output integer?
---@field node userdata? unless it is a leaf
---@field overwritten string? its op, if a write that the tape lacks came between
---@field number number|boolean?
---@field serial integer? with `version`, of its memory
---@field version integer?
---@field value wick.Tensor? if that is at hand
---@field user string? the first op that used an input

---@class wick.Recording
---@field inputs wick.RecordedTensor[]
---@field positions table<string, integer> among the inputs, by key
---@field given_count integer of the first inputs, which the user chose
---@field used table<integer, boolean> by position
---@field calls {sequence: integer, name: string, args: any[], params: string[]}[]
---@field outputs wick.RecordedTensor[]

local recording = {}

---@param t wick.RecordedTensor
---@return string
local function key_of(t)
  if t.sequence then return t.sequence .. ":" .. t.output end
  local layout = table.concat(t.shape, ",") .. "/" .. table.concat(t.stride, ",")
  return table.concat({ t.serial, t.version, t.dtype, t.offset, layout }, " ")
end

---@param t wick.RecordedTensor
---@return integer span, integer count of the elements
local function extent(t)
  local span, count = 1, 1
  for i, size in ipairs(t.shape) do
    span, count = span + (size - 1) * t.stride[i], count * size
  end
  return span, count
end

--- The position of a chosen input, without gaps, that a tensor is a view of.
---@param self wick.Recording
---@param t wick.RecordedTensor
---@return integer?
local function base_of(self, t)
  for i = 1, t.serial and self.given_count or 0 do
    local base = self.inputs[i]
    local span, count = extent(base)
    local is_same = base.serial == t.serial and base.version == t.version and base.dtype == t.dtype
    local covers = t.offset >= base.offset and t.offset + extent(t) <= base.offset + span
    if is_same and span == count and covers then return i end
  end
  return nil
end

---@param arg any
---@return boolean
local function is_recorded(arg) return type(arg) == "table" and arg.dtype ~= nil end

--- Calls `visit` on each tensor in an argument, and gives the argument with the results in place.
---@param arg any
---@param visit fun(t: wick.RecordedTensor): any
---@return any
local function map(arg, visit)
  if is_recorded(arg) then return visit(arg) end
  if type(arg) ~= "table" then return arg end
  local items = {}
  for i, item in ipairs(arg) do
    items[i] = map(item, visit)
  end
  return items
end

---@param call table
---@param visit fun(t: wick.RecordedTensor): any
local function each_operand(call, visit)
  if call.name == "copy_" then
    map({ call.args[1], call.args[3] }, visit)
    return
  end
  for i = 1, #call.params do
    map(call.args[i], visit)
  end
end

---@param self wick.Recording
local function find_calls(self)
  local waiting, seen = {}, {}
  local function visit(t)
    if not t.node or self.positions[key_of(t)] then return end
    if t.overwritten then
      local message = "a result of %s was changed in place without a record, as under no_grad; "
        .. "list it in inputs, or use wick.static.trace"
      arguments.fail(NAME, message, t.overwritten)
    end
    if not seen[t.sequence] then
      waiting[#waiting + 1], seen[t.sequence] = t, true
    end
  end
  map(self.outputs, visit)
  while #waiting > 0 do
    local t = table.remove(waiting)
    local name, args, params = core.recorded_call(t.node)
    if not args then
      local message = "the tape does not have the ops inside %s; list its results in inputs, "
        .. "or use wick.static.trace"
      arguments.fail(NAME, message, name)
    end
    local call = { sequence = t.sequence, name = name, args = args, params = params }
    table.insert(self.calls, call)
    each_operand(call, visit)
  end
  table.sort(self.calls, function(a, b) return a.sequence < b.sequence end)
end

---@param self wick.Recording
local function find_inputs(self)
  local user
  local function visit(t)
    if t.number ~= nil then return end
    local key = key_of(t)
    local position = self.positions[key] or base_of(self, t)
    if not position and not t.node then
      position = #self.inputs + 1
      self.inputs[position], self.positions[key] = t, position
    end
    if not position then return end
    local input = self.inputs[position]
    input.value, input.user, self.used[position] = input.value or t.value, input.user or user, true
  end
  for _, call in ipairs(self.calls) do
    user = call.name
    each_operand(call, visit)
  end
  map(self.outputs, visit)
  for _, input in ipairs(self.inputs) do
    if not (input.value or input.sequence) then
      local message = "%s used a %s [%s] tensor that needs no gradient, and the tape did not keep it "
        .. "as it was; list it in inputs, or use wick.static.trace"
      arguments.fail(NAME, message, input.user, input.dtype, table.concat(input.shape, ", "))
    end
  end
end

--- Reads the tape from the outputs back to the chosen inputs and the other leaves.
---@param outputs wick.Tensor[]
---@param chosen wick.Tensor[]
---@return wick.Recording
function recording.read(outputs, chosen)
  local self =
    { inputs = {}, positions = {}, given_count = #chosen, used = {}, calls = {}, outputs = {} }
  for i, tensor in ipairs(chosen) do
    local input = core.recorded_tensor(tensor)
    if self.positions[key_of(input)] then arguments.fail(NAME, "an input is listed twice") end
    input.value, self.inputs[i], self.positions[key_of(input)] = tensor, input, i
  end
  for i, tensor in ipairs(outputs) do
    self.outputs[i] = core.recorded_tensor(tensor)
    if not self.outputs[i].sequence then
      local message = "output %d was not recorded: nothing that it was computed from requires "
        .. "gradients, or it was computed under no_grad"
      arguments.fail(NAME, message, i)
    end
  end
  find_calls(self)
  find_inputs(self)
  return self
end

--- Strides mean what they did only in the layout that was recorded, whatever a run is given.
---@param value any
---@param layout wick.RecordedTensor
---@return wick.Tensor
local function laid_out(value, layout)
  local copy = core.functions.empty_strided(layout.shape, layout.stride, { dtype = layout.dtype })
  return copy:copy_(value)
end

---@param tensor wick.Tensor
---@param whole wick.RecordedTensor
---@param window wick.RecordedTensor
---@return wick.Tensor
local function window_on(tensor, whole, window)
  return core.internal.as_strided(tensor, window.shape, window.stride, window.offset - whole.offset)
end

---@param call table
---@param value_of fun(t: wick.RecordedTensor): any
---@return wick.Tensor ...
local function repeat_call(call, value_of)
  if call.name == "copy_" then
    local source, window, whole = value_of(call.args[1]), call.args[2], call.args[3]
    if not whole then return laid_out(source, window) end
    local result = laid_out(value_of(whole), whole)
    window_on(result, whole, window):copy_(source)
    return result
  end
  local named = {}
  for i, param in ipairs(call.params) do
    named[param] = map(call.args[i], value_of)
  end
  if call.name == "as_strided" then named.input = laid_out(named.input, call.args[1]) end
  local home = core[call.name:match "^(%a+)%." or "functions"]
  return (core.internal[call.name] or home[call.name] or core.nn[call.name])(named)
end

--- Makes the recorded calls again, on other inputs.
---@param self wick.Recording
---@param inputs wick.Tensor[]
---@return wick.Tensor[] outputs
function recording.replay(self, inputs)
  local results = {}
  local function value_of(t)
    -- Ops refuse a Lua boolean as a mask.
    if type(t.number) == "boolean" then return core.functions.full({}, t.number) end
    if t.number then return t.number end
    local position = self.positions[key_of(t)]
    if position then return inputs[position] end
    if t.sequence then return results[t.sequence][t.output] end
    local base = base_of(self, t)
    return window_on(laid_out(inputs[base], self.inputs[base]), self.inputs[base], t)
  end
  for _, call in ipairs(self.calls) do
    results[call.sequence] = { repeat_call(call, value_of) }
  end
  return map(self.outputs, value_of)
end

return recording
