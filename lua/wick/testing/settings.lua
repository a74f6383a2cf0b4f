--- What the runner has chosen for the test that is running.
local arguments = require "wick.arguments"

---@alias wick.testing.Mode "eager"|"static"|"both"

---@class wick.testing.Settings
---@field mode wick.testing.Mode?
---@field record boolean?
local settings = {}

--- The ways of running that each mode stands for.
settings.MODES = { eager = { "eager" }, static = { "static" }, both = { "eager", "static" } }

--- Other runners have no flag for it, so the environment can give the mode too.
---@param name string the function that the user called
---@return wick.testing.Mode
function settings.current_mode(name)
  local mode = settings.mode or os.getenv "WICK_TEST_MODE" or ""
  if mode == "" then return "both" end
  arguments.expect(settings.MODES[mode], name, "WICK_TEST_MODE", "eager, static or both", mode)
  return mode --[[@as wick.testing.Mode]]
end

return settings
