--- Runs an example, and writes what its lines print after their `-->`.
local wick = require "wick"

local results = {}

local WIDTH = 78

--- Runs code that sees `wick` and may set no global, and gives what each line printed.
---@param code string
---@param name string
---@return table<integer, string[]>
local function run(code, name)
  local printed, print = {}, print
  local globals = setmetatable({ wick = wick }, {
    __index = _G,
    __newindex = function(_, key) error("sets the global " .. key, 2) end,
  })
  local chunk = assert(load(code, "=" .. name, "t", globals))
  function _G.print(...)
    local level, words = 2, table.pack(...)
    while debug.getinfo(level, "S").source ~= "=" .. name do
      level = level + 1
    end
    for i = 1, words.n do
      words[i] = tostring(words[i])
    end
    local line = debug.getinfo(level, "l").currentline
    printed[line] = printed[line] or {}
    for text in table.concat(words, "  "):gmatch "[^\n]+" do
      table.insert(printed[line], text)
    end
  end
  wick.manual_seed(1)
  local ok, message = pcall(chunk)
  _G.print = print
  if not ok then error(("in %s: %s"):format(name, message), 0) end
  return printed
end

--- The example with the results of a run in place of any that it has. Those that do not fit beside
--- their line go below it.
---@param example string
---@param name string
---@return string
function results.filled(example, name)
  local code = example:gsub("\n%-%->", " -->"):gsub(" *%-%->[^\n]*", " -->")
  local printed, lines, number = run(code, name), {}, 0
  for line in code:gmatch "[^\n]+" do
    number = number + 1
    local statement, shown = line:match "^(.*) %-%->$", printed[number]
    assert(shown or not statement, ("%s:%d: prints nothing"):format(name, number))
    if not statement then
      lines[number] = line
    elseif #shown == 1 and #line + 2 + #shown[1] <= WIDTH then
      lines[number] = statement .. "  --> " .. shown[1]
    else
      lines[number] = statement .. "\n--> " .. table.concat(shown, "\n--> ")
    end
  end
  return table.concat(lines, "\n")
end

return results
