--- Finds test files, and shares them out among shards.
local system = require "wick.cli.system"

local discover = {}

---@param name string
---@return boolean
local function is_test_name(name)
  return (name:find "_spec%.lua$" or name:find "_test%.lua$" or name:find "^test_.*%.lua$") ~= nil
end

---@generic T
---@param result T?
---@param problem any
---@return T
local function must(result, problem) return result or error(problem, 0) end

--- Leaves out hidden names, and links to folders, which may form a loop.
---@param folder string
---@param add fun(path: string)
local function walk(folder, add)
  local names = must(system.list(folder))
  table.sort(names)
  local prefix = folder == "." and "" or folder:gsub("/+$", "") .. "/"
  for _, name in ipairs(names) do
    if not name:find "^%." then
      local kind, is_link = system.kind(prefix .. name)
      if kind == "folder" then
        if not is_link then walk(prefix .. name, add) end
      elseif kind ~= "other" and is_test_name(name) then
        add(prefix .. name)
      end
    end
  end
end

--- Lists the files among the paths and the test files under the folders, each once.
---@param paths string[]
---@return string[]
function discover.files(paths)
  local files, seen = {}, {}
  local function add(path)
    local identity = system.resolve(path) or path
    if not seen[identity] then files[#files + 1] = path end
    seen[identity] = true
  end
  for _, path in ipairs(paths) do
    if must(system.kind(path)) == "folder" then
      walk(path, add)
    else
      add(path)
    end
  end
  return files
end

--- Deals the files out in the order of their real paths, so how they were named does not matter.
---@param files string[]
---@param shard {index: integer, count: integer}?
---@return string[] own
---@return string[] others
function discover.split(files, shard)
  if not shard then return files, {} end
  local sorted, real, own, others = table.move(files, 1, #files, 1, {}), {}, {}, {}
  for _, file in ipairs(files) do
    real[file] = system.resolve(file) or file
  end
  table.sort(sorted, function(a, b) return real[a] < real[b] end)
  for i, file in ipairs(sorted) do
    table.insert((i - 1) % shard.count + 1 == shard.index and own or others, file)
  end
  return own, others
end

return discover
