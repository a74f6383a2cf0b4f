--- Running a program several times from the same state, and leaving that state as it was.
local core = require "wick.core"
local gradients = require "wick.gradients"
local listener = require "wick.profiler.listener"
local results = require "wick.profiler.results"
local values = require "wick.testing.values"

local unpack = table.unpack or unpack

local trials = {}

--- Copies of what a run gave, and then of the state that it left.
---@alias wick.Outcome {name: string, value: any}[]

---@class wick.Trial
---@field inputs wick.Tensor[]
---@field state {name: string, tensor: wick.Tensor, data: wick.Tensor, grad: wick.Tensor?, grad_data: wick.Tensor?}[]
---@field rewind function
local Trial = {}
Trial.__index = Trial

---@param value any
---@return any
local function copy_of(value) return core.is_tensor(value) and value:detach():clone() or value end

--- What has not changed is not written, as that would spoil a backward pass that has saved it.
---@param tensor wick.Tensor
---@param data wick.Tensor
local function put_back(tensor, data)
  if not tensor:equal(data) and tensor:tobytes() ~= data:tobytes() then tensor:copy_(data) end
end

---@param trial wick.Trial
local function restore(trial)
  for _, item in ipairs(trial.state) do
    put_back(item.tensor, item.data)
    if item.grad then put_back(item.grad, item.grad_data) end
    if item.tensor.requires_grad then item.tensor.grad = item.grad end
  end
  trial.rewind()
end

--- Calls `fn` with the inputs, and puts the state back.
---@param fn function
---@param names string[]? of its results
---@return wick.Outcome
function Trial:run(fn, names)
  local outcome = {}
  local given = values.collect({ fn(unpack(self.inputs)) }, function() return true end)
  for i, value in ipairs(given) do
    outcome[i] = { name = names and names[i] or "result " .. i, value = copy_of(value) }
  end
  for _, item in ipairs(self.state) do
    table.insert(outcome, { name = item.name, value = copy_of(item.tensor) })
    table.insert(outcome, { name = item.name .. ".grad", value = copy_of(item.tensor.grad) })
  end
  gradients.no_grad(restore, self)
  return outcome
end

--- Calls `fn(trial)`, and restores the program's inputs and captures also after an error.
---@param program wick.static.Program
---@param inputs wick.Tensor[]
---@param fn fun(trial: wick.Trial): any
---@return any
function trials.within(program, inputs, fn)
  local trial = { inputs = inputs, state = {}, rewind = values.random_bookmark() }
  local function keep(name, tensor)
    local item = { name = name, tensor = tensor, data = copy_of(tensor), grad = tensor.grad }
    item.grad_data, trial.state[#trial.state + 1] = copy_of(item.grad), item
  end
  for i, tensor in ipairs(inputs) do
    keep(program.inputs[i].name, tensor)
  end
  for _, value in ipairs(program.captures) do
    if value.kind == "capture" then keep(value.name, value.data) end
  end
  local function leave() gradients.no_grad(restore, trial) end
  return listener.call_then(leave, fn, setmetatable(trial, Trial))
end

--- A function that runs a program's handle.
---@param handle userdata
---@return function
function trials.runner(handle)
  return function(...) return core.run_program(handle, ...) end
end

--- One that runs its nodes one by one, as watching them does.
---@param handle userdata
---@return function
function trials.replayer(handle)
  return function(...)
    return results.watch(function() end, core.run_program, handle, ...)
  end
end

return trials
