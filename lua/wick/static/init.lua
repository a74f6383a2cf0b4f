--- Static programs.
local attributes = require "wick.static.attributes"
local programs = require "wick.static.program"

local static = {
  Program = programs.Program,
  attribute_scope = attributes.attribute_scope,
  name_scope = attributes.name_scope,
  trace = require("wick.static.trace").trace,
}

--- Whether a value is a program, as `wick.load` may give.
---@param value any
---@return boolean
function static.is_program(value) return programs.is_program(value) end

return static
