local core = require "wick.core"

--- The ops whose names start with that of a module and a dot, under the rest of their names.
---@param module string
---@return table<string, function>
return function(module)
  local members = {}
  for name, op in pairs(core[module]) do
    members[name:sub(#module + 2)] = op
  end
  return members
end
