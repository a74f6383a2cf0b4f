--- What busted offers besides blocks, tests and hooks: other names for them, insulation, luassert.
local system = require "wick.cli.system"

local busted = {}

local ALIASES = {
  context = "describe",
  expose = "describe",
  spec = "it",
  test = "it",
  lazy_setup = "setup",
  lazy_teardown = "teardown",
  strict_setup = "setup",
  strict_teardown = "teardown",
}

--- A stand-in for a part of luassert, which loads at first use.
---@param word string
---@param module string
---@param call function? what calling it does instead
---@return table
local function on_demand(word, module, call)
  local function real()
    local ok, problem = pcall(require, "luassert")
    if ok then return require(module) end
    if not tostring(problem):find "module 'luassert' not found" then error(problem, 0) end
    local cure = "apt-get install lua-luassert, or luarocks install luassert"
    error(("%s: this use needs luassert, which is not installed (%s)"):format(word, cure), 3)
  end
  return setmetatable({}, {
    __index = function(_, key) return real()[key] end,
    __newindex = function(_, key, value) real()[key] = value end,
    __call = call or function(_, ...) return real()(...) end,
  })
end

--- Makes globals of the words, their other names and luassert's.
---@param words table<string, any>
function busted.define(words)
  for alias, word in pairs(ALIASES) do
    words[alias] = words[word]
  end
  words.assert = on_demand("assert", "luassert", system.as_call_metamethod(assert))
  for _, word in ipairs { "spy", "stub", "mock", "match" } do
    words[word] = on_demand(word, "luassert." .. word)
  end
  for word, value in pairs(words) do
    _G[word] = value
  end
  -- A file that can run itself starts with `require "busted.runner"()`.
  package.loaded["busted.runner"] = function() end
end

--- wick and luassert keep state that a second copy would not share.
---@param scope table
---@param key any
---@return boolean
local function is_shared(scope, key)
  local family = scope == package.loaded and tostring(key):match "^[^.]*"
  return family == "wick" or family == "luassert" or family == "say"
end

--- Gives a function that undoes all changes to globals and loaded modules from now on, and lists them.
---@return fun(): {scope: table, key: any, value: any}[]
local function bookmark()
  local saved = { [_G] = {}, [package.loaded] = {} }
  for scope, copy in pairs(saved) do
    for key, value in next, scope do
      copy[key] = value
    end
  end
  return function()
    local changes = {}
    for scope, copy in pairs(saved) do
      for _, keys in ipairs { scope, copy } do
        for key in next, keys do
          local value = rawget(scope, key)
          if not rawequal(value, copy[key]) and not is_shared(scope, key) then
            changes[#changes + 1] = { scope = scope, key = key, value = value }
            rawset(scope, key, copy[key])
          end
        end
      end
    end
    return changes
  end
end

--- Runs the body of a block, and takes back what it did to globals and loaded modules. The result
--- does that again for the block's tests, and gives the function that takes it back.
---@param body function
---@return fun(): function
function busted.insulate(body)
  local undo = bookmark()
  body()
  local changes = undo()
  return function()
    local restore = bookmark()
    for _, change in ipairs(changes) do
      rawset(change.scope, change.key, change.value)
    end
    return restore
  end
end

return busted
