--- Checkpoints in several files, with a JSON index that names the file of each tensor.
local core = require "wick.core"
local sources = require "wick.io.source"

---@alias wick.ShardReader fun(request: wick.LoadRequest): any, table<string, string>?

local shards = {}

local SEARCHED_SIZE = 65536

---@param source wick.Source
---@return boolean
function shards.recognises(source)
  local start = source:read(0, math.min(source:size(), SEARCHED_SIZE))
  local is_text = not start:sub(1, 8):find("\0", 1, true)
  return is_text and start:find '^[\239\187\191%s]*{.*"weight_map"' ~= nil
end

--- Links are followed: in the Hugging Face cache, every file is one that leads out of its folder.
---@param source wick.Source
---@param file any
---@return string path in one spelling, so that no shard is read twice
local function inside_folder(source, file)
  if type(file) ~= "string" then source:fail "its weight_map must give a file for each tensor" end
  local parts = {}
  local leaves = file:find "^/" or file:find("\0", 1, true)
  for part in file:gmatch "[^/]+" do
    leaves = leaves or part == ".."
    if part ~= "." then parts[#parts + 1] = part end
  end
  if leaves or #parts == 0 then
    source:fail('the shard "%s" is not inside the folder of the index', sources.shown(file))
  end
  return table.concat(parts, "/")
end

---@param source wick.Source
---@return table<string, string> file_of, string[] files
local function read_index(source)
  local index = source:json()
  if type(index.weight_map) ~= "table" then source:fail "it has no weight_map" end
  local file_of, files, seen = {}, {}, {}
  for name, spelling in pairs(index.weight_map) do
    if type(name) ~= "string" then source:fail "its weight_map is not a JSON object" end
    local file = inside_folder(source, spelling)
    if not seen[file] then files[#files + 1] = file end
    file_of[name], seen[file] = file, true
  end
  table.sort(files)
  return file_of, files
end

---@param source wick.Source
---@param request wick.LoadRequest
---@param read wick.ShardReader
---@return table<string, wick.Tensor> tensors, table<string, string> metadata
local function gather(source, request, read)
  local file_of, files = read_index(source)
  local folder = request.path and (request.path:match "^.*/" or "")
  if not folder then source:fail "it is the index of a sharded checkpoint; load it by its path" end
  for _, file in ipairs(files) do
    if not core.path_kind(folder .. file) then
      source:fail('the shard "%s" is missing', sources.shown(file))
    end
  end
  local tensors, metadata = {}, {}
  for _, file in ipairs(files) do
    local held, notes = read { name = request.name, path = folder .. file, mmap = request.mmap }
    if type(held) ~= "table" then source:fail('"%s" is not a shard', sources.shown(file)) end
    for name, tensor in pairs(held) do
      if not file_of[name] and tensors[name] then
        source:fail('two shards hold "%s", which it does not list', sources.shown(name))
      end
      if (file_of[name] or file) == file then tensors[name] = tensor end
    end
    for key, text in pairs(notes or {}) do
      metadata[key] = metadata[key] or text
    end
  end
  for name, file in pairs(file_of) do
    if not core.is_tensor(tensors[name]) then
      source:fail('the shard "%s" has no tensor "%s"', sources.shown(file), sources.shown(name))
    end
  end
  return tensors, metadata
end

---@param request wick.LoadRequest
---@param names string[]
---@return string
local function find_in_folder(request, names)
  for _, name in ipairs(names) do
    for _, suffix in ipairs { "", ".index.json" } do
      local path = request.path:gsub("/$", "") .. "/" .. name .. suffix
      if core.path_kind(path) == "file" then return path end
    end
  end
  local folder = core.open_source(request.name, request.path, "")
  return folder:fail("it is a folder with no %s or %s.index.json", names[1], names[1])
end

--- Reads a file, the shards of an index, or whichever of those a folder has under a usual name.
---@param request wick.LoadRequest
---@param read wick.ShardReader
---@param usual_names string[]
---@return any value, table<string, string>? metadata
function shards.read(request, read, usual_names)
  if core.path_kind(request.path) == "folder" then
    request.path = find_in_folder(request, usual_names)
  end
  return sources.read(request.name, request.path, nil, function(source)
    if shards.recognises(source) then return gather(source, request, read) end
    return read(request)
  end)
end

---@type wick.ShardReader
local function read_safetensors(request)
  return core.read_safetensors(request.name, request.path, nil, request)
end

local SAFETENSORS_NAMES =
  { "model.safetensors", "diffusion_pytorch_model.safetensors", "adapter_model.safetensors" }

---@param request wick.LoadRequest
---@return table<string, wick.Tensor> tensors, any metadata
function shards.read_safetensors(request)
  return shards.read(request, read_safetensors, SAFETENSORS_NAMES)
end

---@type wick.ShardReader
local function read_torch(request) return require("wick.io.torch").read_file(request) end

---@param request wick.LoadRequest
---@return any
function shards.read_torch(request)
  return (shards.read(request, read_torch, { "pytorch_model.bin" }))
end

---@type wick.ShardReader
local function read_either(request)
  local is_torch = request.path:find "%.bin$" or request.path:find "%.pth?$"
  return (is_torch and read_torch or read_safetensors)(request)
end

---@param source wick.Source
---@param request wick.LoadRequest
---@return table<string, wick.Tensor>
function shards.load(source, request) return (gather(source, request, read_either)) end

return shards
