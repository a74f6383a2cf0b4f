--- NumPy's .npz format: a zip archive of .npy files.
local arguments = require "wick.arguments"
local core = require "wick.core"
local elements = require "wick.io.elements"
local npy = require "wick.io.npy"
local sources = require "wick.io.source"
local zip = require "wick.io.zip"

local npz = {}

local LONGEST_NAME = 65535 - #".npy"

---@param archive wick.Zip
---@param member wick.ZipMember
---@return wick.Tensor|string value as in NumPy, a member that is no array gives its bytes
local function read_member(archive, member)
  local raw, start = zip.read(archive, member)
  if elements.to_string(raw, start, math.min(member.size, #npy.MAGIC)) ~= npy.MAGIC then
    return elements.to_string(raw, start, member.size)
  end
  local function fetch(offset) return raw, start + offset end
  return npy.decode(
    archive.request.name,
    fetch,
    member.size,
    function(format, ...)
      archive.source:fail('member "%s": %s', sources.shown(member.name), format:format(...))
    end
  )
end

---@param archive wick.Zip
---@return boolean
local function has_arrays(archive)
  for _, member in ipairs(archive.members) do
    if member.name:sub(-4) == ".npy" then return true end
  end
  return #archive.members == 0
end

---@param archive wick.Zip
---@return table<string, wick.Tensor>
local function read_all(archive)
  local values = {}
  for _, member in ipairs(archive.members) do
    local name = member.name:gsub("%.npy$", "")
    if values[name] then archive.source:fail('two members are called "%s"', sources.shown(name)) end
    if member.name:sub(-1) ~= "/" then values[name] = read_member(archive, member) end
  end
  return values
end

---@param source wick.Source
---@param request wick.LoadRequest
---@return table<string, wick.Tensor>
function npz.read(source, request)
  if source:read(0, math.min(source:size(), 2)) ~= "PK" then
    sources.mistaken(source, "a .npz file")
  end
  local archive = zip.open(source, request)
  if not has_arrays(archive) then source:fail "it is a zip archive with no .npy file in it" end
  return read_all(archive)
end

--- Reads either kind of zip archive.
---@param source wick.Source
---@param request wick.LoadRequest
---@return any
function npz.load(source, request)
  local archive, torch = zip.open(source, request), require "wick.io.torch"
  if torch.folder_in(archive) then return torch.read_zip(archive) end
  if not has_arrays(archive) then
    source:fail "it is a zip archive, but neither a PyTorch checkpoint nor a NumPy .npz file"
  end
  return read_all(archive)
end

---@param name string the function that the user called
---@param path string
---@param tensors table<string, wick.Tensor>
---@param options {compress: boolean, byteorder: string}
function npz.write(name, path, tensors, options)
  local compress, members = options.compress, {}
  arguments.expect(type(compress) == "boolean", name, "compress", "true or false", compress)
  for key, tensor in pairs(tensors) do
    local is_text = type(key) == "string" and core.is_utf8(key) and not key:find("\0", 1, true)
    if not is_text or #key > LONGEST_NAME then
      arguments.fail(name, "the key %s cannot name an array; it must be text", sources.shown(key))
    end
    local what = ('tensors["%s"]'):format(sources.shown(key))
    members[#members + 1] =
      { name = key .. ".npy", pieces = npy.encode(name, what, tensor, options.byteorder) }
  end
  if #members > zip.MOST_MEMBERS then
    arguments.fail(name, "a file holds at most %d tensors", zip.MOST_MEMBERS)
  end
  local comes_before = require("wick.nn.tree").comes_before
  table.sort(members, function(a, b) return comes_before(a.name, b.name) end)
  core.write_file(name, path, zip.pack(name, members, compress))
end

return npz
