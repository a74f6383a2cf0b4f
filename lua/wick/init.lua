--- Tensors and neural networks for Lua.
local core = require "wick.core"

local wick = { version = core.version, clock = core.clock }

return wick
