--- Finds the files, blocks and tests that the names in a `--static-list` stand for.
local escape = require "wick.display.escape"
local name_list = require "wick.cli.test.name_list"
local system = require "wick.cli.system"

local static_names = {}

---@class wick.cli.StaticNames
---@field path string
---@field keys string[] in order, each once
---@field written table<string, string> for each key, the name as the list has it

local LINE_WIDTH = 100

--- Tags, spacing, the kind of slash, `./` and `.lua` make no difference to a name.
---@param name string
---@return string
local function key_of(name)
  local plain = name:gsub("#[%w_][%w_-]*", ""):gsub("\u{a0}", " "):gsub("%s+", " ")
  local key =
    plain:gsub("^ ", ""):gsub(" $", ""):gsub("\\", "/"):gsub("^%./", ""):gsub("%.lua$", "")
  return key ~= "" and key or name
end

--- Raises unless the file is a list with a name in it.
---@param path string
---@return wick.cli.StaticNames
function static_names.read(path)
  local listed = { path = path, keys = {}, written = {} }
  for _, name in ipairs(name_list.read(path)) do
    local key = key_of(name)
    if not listed.written[key] then table.insert(listed.keys, key) end
    listed.written[key] = listed.written[key] or name
  end
  return listed
end

---@param listed wick.cli.StaticNames
---@param found string[]
---@param name string
local function look_up(listed, found, name)
  local key = key_of(name)
  if listed.written[key] then found[#found + 1] = key end
end

--- The keys that name a file: by its path, less any folders at the start.
---@param listed wick.cli.StaticNames
---@param path string
---@return string[]
function static_names.of_file(listed, path)
  local found = {}
  for _, whole in ipairs { path, system.resolve(path) } do
    look_up(listed, found, whole)
    for start in whole:gmatch "/()" do
      look_up(listed, found, whole:sub(start --[[@as integer]]))
    end
  end
  return found
end

--- The keys that name a test or a block around it, with or without the blocks around that.
---@param listed wick.cli.StaticNames
---@param test wick.cli.Test
---@return string[]
function static_names.of_test(listed, test)
  local found = {}
  ---@type table
  local item = test
  while item.name do
    look_up(listed, found, item.name)
    if item.own_name ~= item.name then look_up(listed, found, item.own_name) end
    item = item.block or item.parent
  end
  return found
end

--- A message with the names that matched nothing, if there are any.
---@param listed wick.cli.StaticNames
---@param files string[] of all shards
---@param jobs wick.cli.TestJob[]
---@param is_partial boolean whether some of the files were not loaded
---@return string?
function static_names.unmatched(listed, files, jobs, is_partial)
  local matched, lines, count = {}, {}, 0
  for _, file in ipairs(files) do
    for _, key in ipairs(static_names.of_file(listed, file)) do
      matched[key] = true
    end
  end
  for _, job in ipairs(jobs) do
    for key in pairs(job.listed) do
      matched[key] = true
    end
  end
  for _, key in ipairs(listed.keys) do
    if not matched[key] then
      local name = ' "' .. escape.line(listed.written[key]) .. '"'
      if count == 0 or #lines[#lines] + #name > LINE_WIDTH then lines[#lines + 1] = " " end
      lines[#lines], count = lines[#lines] .. name, count + 1
    end
  end
  if count == 0 then return nil end
  return ("%s: %d of %d names match %s:\n%s"):format(
    listed.path,
    count,
    #listed.keys,
    is_partial and "no file, and no test or block in this shard" or "nothing",
    table.concat(lines, "\n")
  )
end

return static_names
