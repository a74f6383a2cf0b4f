--- PyTorch's checkpoints: a pickle and its storages, in a zip archive or, before 1.6, end to end.
local elements = require "wick.io.elements"
local pickle = require "wick.io.pickle"
local python = require "wick.io.python"
local sources = require "wick.io.source"
local tensors = require "wick.io.torch_tensors"
local zip = require "wick.io.zip"

local torch = {}

local LEGACY_MAGIC, LEGACY_VERSION = "\138\10\108\252\156\70\249\32\106\168\80\25", 1001
local COUNT_SIZE, START_SIZE = 8, 24

---@param source wick.Source
---@return string
local function start_of(source) return source:read(0, math.min(source:size(), START_SIZE)) end

--- The folder that has the pickle, if the archive is a checkpoint.
---@param archive wick.Zip
---@return string?
function torch.folder_in(archive)
  for _, member in ipairs(archive.members) do
    local folder = member.name:match "^([^/]*/?)data%.pkl$"
    if folder == "" or folder and folder:sub(-1) == "/" then return folder end
  end
end

---@param archive wick.Zip
---@return any
function torch.read_zip(archive)
  local source, request, named = archive.source, archive.request, archive.named
  local folder = torch.folder_in(archive)
  if not folder then source:fail "it is a zip archive, but not a PyTorch checkpoint" end
  if named[folder .. "constants.pkl"] then
    source:fail "it is a TorchScript program; save its state_dict(), or export it to ONNX"
  end
  for _, member in ipairs(archive.members) do
    if member.crc == 0 then member.crc = nil end -- PyTorch can be told to leave them out
  end
  local function read(storage)
    local member, key = named[folder .. "data/" .. storage.key], sources.shown(storage.key)
    if not member then source:fail('its storage "%s" is missing', key) end
    if member.size ~= storage.size then
      source:fail('its storage "%s" needs %.0f bytes, and has %.0f', key, storage.size, member.size)
    end
    return zip.read(archive, member)
  end
  local order = named[folder .. "byteorder"]
  local is_big_endian = order ~= nil and zip.read_string(archive, order) == "big"
  local bytes = zip.read_string(archive, named[folder .. "data.pkl"])
  local root = sources.read(request.name, request.path, bytes, pickle.parse, 0)
  local library = tensors.library(source, request.name, read, is_big_endian)
  return python.value(source, request.name, root, #bytes, library)
end

--- The storages follow a list of their keys, each after its number of elements.
---@param source wick.Source
---@param at integer
---@param persistent wick.PickleNode[]
---@return table<string, {offset: integer, size: integer}>
local function place_storages(source, at, persistent)
  local storages, places = {}, {}
  for _, node in ipairs(persistent) do
    local storage = tensors.storage_of(source, node.args)
    if storage then storages[storage.key] = storages[storage.key] or storage end
  end
  local keys, offset = pickle.parse(source, at)
  for _, key in ipairs(type(keys) == "table" and keys or {}) do
    local storage = storages[tostring(key)]
    if not storage or source:number(offset, "<i8") ~= storage.count then
      source:fail "its storages are not those that its pickle names"
    end
    places[storage.key] = { offset = offset + COUNT_SIZE, size = storage.size }
    offset = offset + COUNT_SIZE + storage.size
    if offset > source:size() then
      source:fail('it is truncated: its storage "%s" ends early', sources.shown(key))
    end
  end
  return places
end

--- Whether it is a checkpoint of the legacy kind.
---@param source wick.Source
---@return boolean
function torch.recognises(source)
  local start = start_of(source)
  return start:find "^\128" ~= nil and start:find(LEGACY_MAGIC, 1, true) ~= nil
end

---@param source wick.Source
---@param request wick.LoadRequest
---@return any
function torch.load(source, request)
  local _, after_magic = pickle.parse(source, 0)
  local version, after_version = pickle.parse(source, after_magic)
  if version ~= LEGACY_VERSION then
    source:fail "it has a version of the format that wick does not know"
  end
  local _, start = pickle.parse(source, after_version) -- of the machine; the data is little-endian
  local root, stop, persistent = pickle.parse(source, start)
  local places = place_storages(source, stop, persistent)
  local fetch = elements.fetcher(source, request.mmap)
  local function read(storage)
    local place = places[storage.key]
    if not place or place.size ~= storage.size then
      source:fail('its storage "%s" is missing', sources.shown(storage.key))
    end
    return fetch(place.offset, place.size)
  end
  local library = tensors.library(source, request.name, read, false)
  return python.value(source, request.name, root, stop - start, library)
end

---@param source wick.Source
---@param request wick.LoadRequest
---@return any
local function read_either(source, request)
  local start = start_of(source)
  if start:find "^PK" then return torch.read_zip(zip.open(source, request)) end
  if torch.recognises(source) then return torch.load(source, request) end
  if start:find "^[./]*@PaxHeader" or start:find "^sys_info" then
    source:fail "it has the tar format of PyTorch 0.1; load it in PyTorch and save it again"
  end
  sources.mistaken(source, "a PyTorch checkpoint")
end

---@type wick.ShardReader
function torch.read_file(request)
  return sources.read(request.name, request.path, nil, read_either, request)
end

return torch
