--- Cells that are made of other cells.
local arguments = require "wick.arguments"
local class = require "wick.class"
local containers = require "wick.nn.containers"
local core = require "wick.core"
local layer = require "wick.nn.layer"
local unrolling = require "wick.nn.unrolling"
local wick = require "wick"

local unpack = table.unpack or unpack
local Cell, is_cell = unrolling.nn.Cell, unrolling.is_cell

local nn = {}

---@param self wick.nn.Module
---@param what string
---@param cell any
---@return wick.nn.Cell
local function checked(self, what, cell)
  arguments.expect(is_cell(cell), class.name_of(self), what, "an nn.Cell", cell)
  return cell
end

---@param self wick.nn.Module
---@param input any
local function expect_input(self, input)
  arguments.expect(core.is_tensor(input), class.name_of(self), "input", "a tensor", input)
end

--- The parts of a wrapper's state; none if there is no state yet.
---@param self wick.nn.Module
---@param state any
---@param count integer
---@return any[]
local function parts_of(self, state, count)
  local fits = state == nil or (arguments.is_plain(state) and #state == count)
  arguments.expect(fits, class.name_of(self), "the state", ("a list of %d"):format(count), state)
  return state or {}
end

--- Stacks cells, given as a list or one by one, each on the output of the one before. Its state lists
--- theirs. Other modules, such as `nn.Dropout`, may stand among them, and have the state `{}`.
---@class wick.nn.SequentialCell: wick.nn.Cell
nn.SequentialCell = Cell:extend "SequentialCell"

nn.SequentialCell.init = containers.ModuleList.init
nn.SequentialCell.len = containers.ModuleList.len
nn.SequentialCell.append = containers.ModuleList.append

--- Passes a value through the items. `call` gives a cell's output and state.
---@param self wick.nn.Module
---@param value wick.Tensor
---@param state any
---@param call fun(cell: wick.nn.Cell, value: wick.Tensor, state: any): wick.Tensor, any
---@param call_plain fun(module: wick.nn.Module, value: wick.Tensor): wick.Tensor
---@return wick.Tensor, any[]
local function pass_through(self, value, state, call, call_plain)
  local old, new = parts_of(self, state, self:len()), {}
  for i = 1, self:len() do
    if is_cell(self[i]) then
      value, new[i] = call(self[i], value, old[i])
    else
      value, new[i] = call_plain(self[i], value), {}
    end
  end
  return value, new
end

local function call_module(module, value) return module(value) end

function nn.SequentialCell:begin_state(input)
  expect_input(self, input)
  local output, state = pass_through(self, input, nil, function(cell, value)
    local own, like = cell:begin_state(value)
    return like, own
  end, call_module)
  return state, output:detach():zeros_like()
end

function nn.SequentialCell:forward(input, state)
  local function step(cell, value, own) return cell:step(value, own) end
  return pass_through(self, input, state, step, call_module)
end

function nn.SequentialCell:run(inputs, state, is_live, reverse)
  local function run(cell, value, own) return cell:run(value, own, is_live, reverse) end
  return pass_through(self, inputs, state, run, function(module, value)
    local output = module(value:flatten(1, 2))
    local shape = output.shape
    shape[1] = value:size(2)
    output = output:reshape { value:size(1), unpack(shape) }
    return is_live and unrolling.where_live(is_live, output, 0) or output
  end)
end

--- `BidirectionalCell(forward_cell, backward_cell)` runs the second from the end of the sequence, and
--- joins their outputs along the features. Its state is the pair of theirs. Only `nn.unroll` can run it.
---@class wick.nn.BidirectionalCell: wick.nn.Cell
nn.BidirectionalCell = Cell:extend "BidirectionalCell"

function nn.BidirectionalCell:init(forward_cell, backward_cell)
  self.forward_cell = checked(self, "forward_cell", forward_cell)
  self.backward_cell = checked(self, "backward_cell", backward_cell)
end

function nn.BidirectionalCell:begin_state(input)
  local first, onward = self.forward_cell:begin_state(input)
  local second, backward = self.backward_cell:begin_state(input)
  return { first, second }, wick.cat({ onward, backward }, 2)
end

function nn.BidirectionalCell:forward()
  arguments.fail(
    class.name_of(self),
    "it needs the whole sequence and cannot take one step; use nn.unroll"
  )
end

function nn.BidirectionalCell:run(inputs, state, is_live, reverse)
  local old = parts_of(self, state, 2)
  local onward, first = self.forward_cell:run(inputs, old[1], is_live, reverse)
  local backward, second = self.backward_cell:run(inputs, old[2], is_live, not reverse)
  return wick.cat({ onward, backward }, 3), { first, second }
end

--- `ResidualCell(cell)` adds the input to the cell's output, and has its state.
---@class wick.nn.ResidualCell: wick.nn.Cell
nn.ResidualCell = Cell:extend "ResidualCell"

function nn.ResidualCell:init(cell) self.cell = checked(self, "cell", cell) end

function nn.ResidualCell:begin_state(input) return self.cell:begin_state(input) end

---@param self wick.nn.Module
---@param input wick.Tensor
---@param dim integer of the features
---@param output wick.Tensor
---@param state any
---@return wick.Tensor, any
local function add_input(self, input, dim, output, state)
  local ours, theirs = input:size(dim), output:size(dim)
  if type(ours) == "number" and type(theirs) == "number" and ours ~= theirs then
    arguments.fail(
      class.name_of(self),
      "the input has %d features, but the output has %d",
      ours,
      theirs
    )
  end
  return output + input, state
end

function nn.ResidualCell:forward(input, state)
  expect_input(self, input)
  return add_input(self, input, math.min(2, input.ndim), self.cell:step(input, state))
end

function nn.ResidualCell:run(inputs, state, is_live, reverse)
  return add_input(self, inputs, 3, self.cell:run(inputs, state, is_live, reverse))
end

local RATE = { "from 0 to 1", function(p) return type(p) == "number" and p >= 0 and p <= 1 end }

--- A cell around another, with rates that are 0 unless given.
---@param name string
---@param signature wick.nn.LayerSignature
---@return any
local function regulariser(name, signature)
  local Wrapper = Cell:extend(name)
  signature.rules, signature.defaults = {}, {}
  for _, key in ipairs(signature) do
    signature.rules[key], signature.defaults[key] = RATE, 0
  end
  Wrapper.extra_repr = layer.class(name, signature).extra_repr

  function Wrapper:init(cell, ...)
    self.cell = checked(self, "cell", cell)
    layer.configure(self, signature, ...)
  end

  return Wrapper
end

--- `ZoneoutCell(cell, zoneout_outputs = 0, zoneout_states = 0)` keeps each element of the last output,
--- and of the old state, with that probability while training. Its state is `{the cell's, last output}`.
---@class wick.nn.ZoneoutCell: wick.nn.Cell
nn.ZoneoutCell = regulariser("ZoneoutCell", { "zoneout_outputs", "zoneout_states" })

function nn.ZoneoutCell:begin_state(input)
  local state, output = self.cell:begin_state(input)
  return { state, output }, output
end

function nn.ZoneoutCell:forward(input, state)
  local old = parts_of(self, state or self:begin_state(input), 2)
  local output, new = self.cell:step(input, old[1])
  local function keeping(rate)
    return function(fresh, stale)
      if rate == 0 then return fresh end
      -- Through dropout, so that a program's copy for testing keeps nothing.
      return wick.where(core.nn.dropout(fresh:ones_like(), rate, self.training):eq(0), stale, fresh)
    end
  end
  output = keeping(self.zoneout_outputs)(output, old[2])
  return output, { unrolling.merge_states(keeping(self.zoneout_states), new, old[1]), output }
end

--- `VariationalDropoutCell(cell, drop_inputs = 0, drop_states = 0, drop_outputs = 0)` drops the same
--- elements at every step while training; of the state, those of its first tensor. The masks are drawn
--- with a new state, which is `{the cell's, masks}`, and last until `reset`.
---@class wick.nn.VariationalDropoutCell: wick.nn.Cell
nn.VariationalDropoutCell =
  regulariser("VariationalDropoutCell", { "drop_inputs", "drop_states", "drop_outputs" })

--- A state whose first tensor has gone through `fn`.
---@param state any
---@param fn fun(first: wick.Tensor): wick.Tensor
---@return any
local function with_first(state, fn)
  if core.is_tensor(state) then return fn(state) end
  local copy = { unpack(state) }
  copy[1] = copy[1] and with_first(copy[1], fn)
  return copy
end

---@param self wick.nn.Module
---@param likes wick.Tensor[]
---@return wick.Tensor[]
local function draw_masks(self, likes)
  local masks = {}
  for i, rate in ipairs { self.drop_inputs, self.drop_states, self.drop_outputs } do
    masks[i] = core.nn.dropout(likes[i]:ones_like(), rate, self.training)
  end
  return masks
end

function nn.VariationalDropoutCell:begin_state(input)
  local state, output = self.cell:begin_state(input)
  local likes = { input, output, output }
  with_first(state, function(first)
    likes[2] = first
    return first
  end)
  return { state, draw_masks(self, likes) }, output
end

--- The same state with masks that are drawn afresh, as for the next part of a long sequence.
---@param state any[]
---@return any[]
function nn.VariationalDropoutCell:reset(state)
  local old = parts_of(self, state or false, 2)
  return { old[1], draw_masks(self, parts_of(self, old[2], 3)) }
end

function nn.VariationalDropoutCell:forward(input, state)
  expect_input(self, input)
  local old = parts_of(self, state or self:begin_state(input), 2)
  local masks = parts_of(self, old[2], 3)
  local inner = with_first(old[1], function(first) return first * masks[2] end)
  local output, new = self.cell:step(input * masks[1], inner)
  return output * masks[3], { new, masks }
end

return nn
