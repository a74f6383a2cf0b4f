--- Which programs are being built by hand, and recording whole calls in them.
local core = require "wick.core"
local tree = require "wick.static.tree"

local drafts = {}

-- Arguments are seldom nested deeper, and an op finds its draft by itself in any case.
local SEARCHED_LEVELS = 4

--- The programs that have a draft, by the id of its trace.
---@type table<integer, wick.static.Program>
drafts.open = setmetatable({}, { __mode = "v" })

--- The program whose `record` is under way, also while a branch or loop in it is traced.
---@type wick.static.Program?
drafts.builder = nil

--- A long list of numbers is not worth searching.
---@param list table
---@return boolean
local function is_data(list) return #list > 16 and type(list[1]) == "number" end

---@param value any
---@param levels integer
---@return wick.static.Program?
local function program_in(value, levels)
  if type(value) == "userdata" then return drafts.open[core.symbol_of(value) or false] end
  if levels == 0 or not tree.has_parts(value) or is_data(value) then return nil end
  for _, item in pairs(value) do
    local program = program_in(item, levels - 1)
    if program then return program end
  end
  return nil
end

--- The program that has a symbolic tensor among these, unless ops are being recorded already.
---@param ... any
---@return wick.static.Program?
function drafts.among(...)
  if next(drafts.open) == nil or core.is_tracing() then return nil end
  for i = 1, select("#", ...) do
    local program = program_in(select(i, ...), SEARCHED_LEVELS)
    if program then return program end
  end
  return nil
end

--- The program whose `record` is under way, outside any branch or loop.
---@return wick.static.Program?
function drafts.recording() return drafts.open[core.trace_id() or false] end

return drafts
