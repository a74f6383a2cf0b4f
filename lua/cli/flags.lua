--- Reads the command line of a subcommand.
local system = require "wick.cli.system"

local flags = {}

--- Each stores a flag's value, or returns what the value should have been. A switch has no
--- value, and is listed with the name of the field that it sets.
---@alias wick.cli.Flags table<string, string|fun(parsed: table, text: string): string?>

---@param text string
---@param least integer
---@param most integer
---@return integer?
function flags.whole_number(text, least, most)
  local number = text:find "^%d+$" and tonumber(text)
  return number and number >= least and number <= most and math.floor(number) or nil
end

--- Raises the error for a wrong command line.
---@param command string
---@param format string
---@param ... string|integer
function flags.reject(command, format, ...)
  local message = ("%s; see wick %s --help"):format(format:format(...), command)
  if system.kind(command) == "file" then
    message = ("%s, or run the script with wick ./%s"):format(message, command)
  end
  error(message, 0)
end

--- Fills `parsed`, which gets `help` and the `paths` besides what the flags store.
---@param command string
---@param known wick.cli.Flags
---@param words string[]
---@param parsed table
---@return any parsed
function flags.parse(command, known, words, parsed)
  local at, only_paths = 1, false
  parsed.paths = {}
  while words[at] do
    local word = words[at]
    at = at + 1
    if only_paths or not word:find "^%-" then
      table.insert(parsed.paths, word)
    elseif word == "--" then
      only_paths = true
    elseif word == "-h" or word == "--help" then
      parsed.help = true
    elseif type(known[word]) == "string" then
      parsed[known[word]] = true
    else
      local flag, value = word:match "^(.-)=(.*)$"
      if not flag then
        flag, value, at = word, words[at], at + 1
      end
      if not known[flag] then flags.reject(command, "unknown option '%s'", flag) end
      if type(known[flag]) == "string" then flags.reject(command, "'%s' takes no value", flag) end
      if not value then flags.reject(command, "'%s' needs a value", flag) end
      local expected = known[flag](parsed, value)
      if expected then flags.reject(command, "'%s' needs %s, not '%s'", flag, expected, value) end
    end
  end
  return parsed
end

return flags
