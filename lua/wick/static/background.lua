--- Runs of programs in the background.
local arguments = require "wick.arguments"
local core = require "wick.core"

local unpack = table.unpack or unpack

--- What `program:start` returns. The run goes on if this is dropped.
---@class wick.Run
---@field _handle userdata?
---@field _arrange fun(...: any): ...
---@field _results table?
local Run = {}

local metatable = { __name = "wick.Run", __index = Run }

---@param ... any
---@return table
local function pack(...) return { n = select("#", ...), ... } end

--- Whether the run has finished or failed, so that `wait` would return at once. Never blocks.
---@return boolean
function Run:ready() return self._results ~= nil or core.run_is_ready(self._handle) end

--- Waits for the run, and returns its results or raises its error; the same again if asked again.
---@return any ...
function Run:wait()
  if not self._results then
    self._results = pack(self._arrange(core.wait_for_run(self._handle)))
    core.drop_run(self._handle) -- so that freeing a result frees its memory
  end
  return unpack(self._results, 1, self._results.n)
end

arguments.guard_all(Run, "run", metatable)

local background = { Run = Run }

---@param handle userdata of a program
---@param tensors wick.Tensor[] its inputs
---@param arrange fun(...: any): ... turns its outputs into its results
---@return wick.Run
function background.start(handle, tensors, arrange)
  local run = { _handle = core.start_program(handle, tensors), _arrange = arrange }
  return setmetatable(run, metatable)
end

return background
