--- Learns how a function reads its arguments, by calling it with an option that none has.
local arguments = require "wick.arguments"
local comments = require "reference.comments"
local core = require "wick.core"
local wick = require "wick"

---@param param reference.Param
---@return any a value that passes for it
local function stand_in(param)
  local kind = param.type or ""
  if kind:find "^wick.Tensor" then return wick.ones(1) end
  if kind:find "^wick.nn.Module" then return wick.nn.Identity() end
  if kind:find "^fun" then
    return function() end
  end
  return kind:find "^string" and "name" or kind:find "^integer" and 1 or {}
end

--- How a call would read its last table: the signature that it hands to `arguments.parse`, or else
--- the names that it offers in its error.
---@param fn function|table
---@param params reference.Param[] those before that table
---@param object any? that a method is called on
---@return wick.Signature? parsed, string[]? offered
local function probe(fn, params, object)
  local parse, unknown_option, print = arguments.parse, core.unknown_option, print
  local last, parsed, offered = { no_such_option = true }, nil, nil
  local all = { object }
  for _, param in ipairs(params) do
    all[#all + 1] = stand_in(param)
  end
  all[#all + 1] = last
  function arguments.parse(name, signature, ...)
    if select("#", ...) == 0 or select(-1, ...) ~= last then return parse(name, signature, ...) end
    parsed = parsed or signature
    error "seen"
  end
  function core.unknown_option(_, _, names)
    offered = names
    error "seen"
  end
  _G.print = function() end -- what takes any value, as `wick.help` does, goes ahead
  local handler = wick.set_warning_handler(_G.print)
  local _, message = pcall(fn, table.unpack(all))
  arguments.parse, core.unknown_option, _G.print = parse, unknown_option, print
  wick.set_warning_handler(handler)
  local list = tostring(message):match "unknown option.* takes (.*)"
  return parsed, offered or list and comments.split_list(list)
end

return probe
