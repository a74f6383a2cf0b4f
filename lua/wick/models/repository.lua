--- Where a published model's files are: in a folder, or on the hub and then in the cache.
local arguments = require "wick.arguments"
local core = require "wick.core"
local sources = require "wick.io.source"
local wick = require "wick"

local repository = {}

---@class wick.models.Repository
---@field folder string
---@field url? string of its files, if it is on the hub
---@field options table<string, any>
---@field absent table<string, boolean> files that the hub does not have
local Repository = {}
Repository.__index = Repository

-- An empty file with this ending notes that the hub has no such file, so nobody asks again.
local ABSENT = ".absent"

---@param name string
---@return string? its value, unless that is blank
local function variable(name) return (os.getenv(name) or ""):match "^%s*(%S.-)%s*$" end

--- Whether a name stays inside a folder, and means the same in a URL.
---@param path string
---@return boolean
local function is_plain_path(path)
  for part in (path .. "/"):gmatch "([^/]*)/" do
    if not part:find "^[A-Za-z0-9_][A-Za-z0-9_.-]*$" or part:find "%.%." then return false end
  end
  return #path <= 200
end

---@param name string a folder, or a name on the hub
---@param options table<string, any>
---@return wick.models.Repository
function repository.open(name, options)
  local self = setmetatable({ options = options, absent = {} }, Repository)
  local kind = core.path_kind(name)
  if kind == "folder" then
    if options.revision then error("a folder has no revision", 0) end
    self.folder = name:gsub("/$", "")
    return self
  elseif kind then
    error("it is a file; give the folder that has config.json, or use wick.load", 0)
  elseif not is_plain_path(name) or name:find "/.*/" or name:find "%-%-" then
    error('there is no such folder, and a name on the hub is like "owner/model"', 0)
  end
  local revision = options.revision or "main"
  if not is_plain_path(revision) then
    error("revision must be a branch, a tag or a commit, got " .. arguments.describe(revision), 0)
  end
  revision = revision:gsub("/", "%%2F")
  local endpoint = (variable "HF_ENDPOINT" or "https://huggingface.co"):gsub("/+$", "")
  self.url = ("%s/%s/resolve/%s/"):format(endpoint, name, revision)
  self.folder = ("%s/models/%s/%s"):format(wick.io.data_dir(), name:gsub("/", "--"), revision)
  if options.offline == nil then
    local words = { ["1"] = true, ON = true, TRUE = true, YES = true }
    options.offline = words[(variable "HF_HUB_OFFLINE" or ""):upper()]
  end
  return self
end

---@param file string
---@param path string
---@return boolean whether the hub has it
function Repository:download(file, path)
  local token = variable "HF_TOKEN"
  local ok, problem = pcall(wick.io.download, self.url .. file, path, {
    headers = token and { Authorization = "Bearer " .. token },
    overwrite = true,
    progress = self.options.progress,
  })
  if ok then return true end
  local cause = sources.cause(problem)
  if cause:find("HTTP 404", 1, true) then return false end
  local hint = "; check the name, and for a private or gated model, HF_TOKEN"
  error(cause .. (cause:find "HTTP 40[13]" and hint or ""), 0)
end

--- The path of a file, which is downloaded if need be, or nil if there is no such file.
---@param file string
---@return string?
function Repository:find(file)
  local path = self.folder .. "/" .. file
  if not self.url then return core.path_kind(path) and path end
  if not is_plain_path(file) then
    error(('"%s" is no name for a file of a model'):format(sources.shown(file)), 0)
  end
  if not self.options.force_download then
    if core.path_kind(path) then return path end
    if core.path_kind(self:note_of(file)) then return nil end
  end
  if self.options.offline then
    -- A mistyped folder is taken for a name on the hub.
    local start = core.path_kind(self.folder) and "" or "there is no such folder, "
    local message = "%s%s is not in the cache, %s, and downloads are off"
    error(message:format(start, file, self.folder), 0)
  end
  if self:download(file, path) then return path end
  self.absent[file] = true
  return nil
end

---@param file string
---@return string path
function Repository:note_of(file) return self.folder .. "/" .. file:gsub("/", "%%2F") .. ABSENT end

--- Notes what the hub lacks. It waits for a load to succeed, so that a failed one asks again.
function Repository:remember_absent()
  for file in pairs(self.absent) do
    os.remove(self.folder .. "/" .. file)
    core.write_file("pretrained", self:note_of(file), {})
  end
end

--- Raises because a file is missing, or if the hub seems not to know the model at all, says that.
---@param reason string?
function Repository:fail_for(reason)
  if not self.absent["config.json"] then error(reason, 0) end
  error("there is no such folder, and the hub has no " .. self.url .. "config.json", 0)
end

--- Gives `read(path, options)`. A bad download stays in the cache, so an error says how to renew it.
---@param read fun(path: string, options: table?): any
---@param path string
---@param options table?
---@return any
function Repository:read(read, path, options)
  local ok, result = pcall(read, path, options)
  if ok then return result end
  local cause = sources.cause(result)
  local is_stale = self.url and not self.options.force_download and cause:find(self.folder, 1, true)
  error(cause .. (is_stale and "; {force_download = true} fetches it again" or ""), 0)
end

---@param path string
---@return table<string, any>
local function read_object(path)
  return sources.read("pretrained", path, nil, function(source)
    local value, is_null = source:json()
    if type(value) ~= "table" or value[1] ~= nil then source:fail "it is not a JSON object" end
    -- The one field for which null is not the same as leaving it out.
    if is_null.sliding_window and value.model_type == "mistral" then
      value.sliding_window = false
    end
    return value
  end)
end

--- The object in a JSON file, if there is such a file.
---@param file string
---@return table<string, any>?
function Repository:json(file)
  local path = self:find(file)
  return path and self:read(read_object, path)
end

return repository
