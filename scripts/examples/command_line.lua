-- Reads the arguments of the examples that run published models.

--- Gives the options, and the other words in a list. An option whose default is `false` takes no value.
---@param words string[]
---@param usage string
---@param options table<string, string|number|boolean> the defaults
---@return table<string, any> options, string[] others
return function(words, usage, options)
  local others, i = {}, 1
  while words[i] do
    local name = words[i]:match "^%-%-(.*)"
    if name == "help" then
      print(usage)
      os.exit(0)
    elseif not name then
      others[#others + 1] = words[i]
    elseif type(options[name]) == "boolean" then
      options[name] = true
    else
      i = i + 1
      local value = words[i] ---@type any
      if type(options[name]) == "number" then value = tonumber(value or "") end
      if not (options[name] and value) then error(usage, 0) end
      options[name] = value
    end
    i = i + 1
  end
  return options, others
end
