--- Reads the examples of a page from examples/PAGE.txt, whose form the index of the reference gives.
local results = require "reference.results"
local sources = require "reference.sources"

local examples = {}

--- The blocks of a file: the words of each heading, and the code below it.
---@param path string
---@return {keys: string, code: string}[]
local function read_blocks(path)
  local blocks = {}
  for line in io.lines(path) do
    local keys, last = line:match "^# (.*)", blocks[#blocks]
    if keys and last and last.code == "" then
      last.keys = last.keys .. " " .. keys
    elseif keys then
      blocks[#blocks + 1] = { keys = keys, code = "" }
    elseif line ~= "" then
      last.code = last.code == "" and line or last.code .. "\n" .. line
    end
  end
  return blocks
end

--- The full names on a page by every ending that they have. The shortest name gets an ending.
---@param page reference.Page
---@return table<string, string>
local function names_by_ending(page)
  local names = {}
  for _, section in ipairs(page) do
    for _, entry in ipairs(section) do
      for start in ("." .. entry.name):gmatch "()%." do
        local ending = entry.name:sub(start)
        if not names[ending] or #entry.name < #names[ending] then names[ending] = entry.name end
      end
    end
  end
  return names
end

---@param code string
---@param name string
---@param snippets table<string, string>
---@return string
local function expand(code, name, snippets)
  local dims = tonumber(name:match "(%d)d$") or 0
  local own = { F = name, N = name:match "[%w_]+$", D = dims .. "d" }
  local function substitute(key)
    if key:find "^%d+$" then return (key .. ", "):rep(dims):sub(1, -3) end
    return own[key] or expand(assert(snippets[key], "no snippet $" .. key), name, snippets)
  end
  return (code:gsub("%$(%w+)", substitute))
end

--- The example of each entry of a page, with its results filled in.
---@param page reference.Page
---@return table<string, string>
function examples.of(page)
  local path = ("scripts/generate/reference/examples/%s.txt"):format(page.name)
  local names, snippets, found, problems = names_by_ending(page), {}, {}, {}
  local function add(key, template)
    local name = assert(names[key], ("%s: this page has no %s"):format(path, key))
    assert(not found[name], ("%s: %s has two examples"):format(path, key))
    local code = expand(template, name, snippets)
    local ok, filled = true, code
    if (code .. "\n"):find "%-%->\n" then
      ok, filled = pcall(results.filled, code, name)
    end
    found[name], problems[#problems + 1] = filled, not ok and filled or nil
  end
  for _, block in ipairs(read_blocks(sources.root .. path)) do
    for key in block.keys:gmatch "%S+" do
      if key:find "^%$" then
        snippets[key:sub(2)] = block.code
      else
        for dims = 1, key:find "%?" and 3 or 1 do
          add(key:gsub("%?", dims), block.code)
        end
      end
    end
  end
  for _, section in ipairs(page) do
    for _, entry in ipairs(section) do
      if not found[entry.name] then problems[#problems + 1] = entry.name .. " has no example" end
    end
  end
  if #problems > 0 then error(path .. ":\n" .. table.concat(problems, "\n"), 0) end
  return found
end

return examples
