--- Fetches a URL into a file: tries again, resumes, checks, and leaves the file whole or absent.
local arguments = require "wick.arguments"
local check_path = require("wick.io.path").check
local core = require "wick.core"
local http = require "wick.io.http"
local progress = require "wick.progress"
local sources = require "wick.io.source"

local NAME = "download"
local SIGNATURE = {
  "url",
  "path",
  "*",
  "sha256",
  "sha1",
  "retries",
  "timeout",
  "headers",
  "verify_ssl",
  "progress",
  "overwrite",
  defaults = {
    retries = 4,
    timeout = 30,
    headers = {},
    verify_ssl = true,
    progress = true,
    overwrite = false,
  },
}
local DIGITS = { sha256 = 64, sha1 = 40 }
local TRANSIENT =
  { [408] = true, [429] = true, [500] = true, [502] = true, [503] = true, [504] = true }
local SECOND_WAIT, LONGEST_WAIT, READ_SIZE = 0.5, 60, 2 ^ 20

---@class wick.Download
---@field given table<string, any> the arguments
---@field kind string? of the checksum
---@field size integer the bytes so far
---@field partial userdata?
---@field digest userdata?
---@field etag string? a strong one, by which the rest can be asked for
---@field total number?
---@field bar wick.ProgressBar?
---@field advance function?

---@param given table<string, any>
---@return string? the kind of checksum
local function check(given)
  local url, retries, timeout = given.url, given.retries, given.timeout
  local shown = type(url) == "string" and http.shown(url) or url
  arguments.expect(
    type(url) == "string" and http.origin(url),
    NAME,
    "url",
    "an http or https URL",
    shown
  )
  check_path(NAME, "path", given.path)
  local is_count = type(retries) == "number" and retries >= 0 and retries % 1 == 0
  arguments.expect(is_count, NAME, "retries", "a whole number that is not negative", retries)
  arguments.expect(type(timeout) == "number" and timeout > 0, NAME, "timeout", "above 0", timeout)
  for _, flag in ipairs { "verify_ssl", "progress", "overwrite" } do
    arguments.expect(type(given[flag]) == "boolean", NAME, flag, "a boolean", given[flag])
  end
  arguments.expect(arguments.is_plain(given.headers), NAME, "headers", "a table", given.headers)
  for name, value in pairs(given.headers) do
    local is_name = type(name) == "string" and name:find "^[%w_.-]+$"
    if not is_name then arguments.fail(NAME, 'headers must go by name, as in {Accept = "*/*"}') end
    if type(value) ~= "string" or value:find "%c" then
      arguments.fail(NAME, "the header %s must be a string of one line", name)
    end
  end
  if given.sha256 and given.sha1 then arguments.fail(NAME, "give sha256 or sha1, not both") end
  for kind, digits in pairs(DIGITS) do
    local sum = given[kind]
    local is_valid = sum == nil or type(sum) == "string" and #sum == digits and not sum:find "%X"
    arguments.expect(is_valid, NAME, kind, digits .. " hexadecimal digits", sum)
  end
  return given.sha256 and "sha256" or given.sha1 and "sha1"
end

---@param source wick.Source
---@param kind string
---@return string
local function checksum(source, kind)
  local digest = core.open_digest(kind)
  for at = 0, source:size() - 1, READ_SIZE do
    core.digest(digest, source:read(at, math.min(READ_SIZE, source:size() - at)))
    core.pause(0)
  end
  return core.digest(digest)
end

--- Forgets what has come, or after success, what it took.
---@param d wick.Download
local function reset(d)
  if d.partial then core.drop_partial(d.partial) end
  if d.bar then getmetatable(d.bar).__close(d.bar, "unfinished") end
  d.size, d.partial, d.digest, d.etag, d.total, d.bar = 0, nil, nil, nil, nil, nil
end

---@param d wick.Download
---@param fields table<string, string>
local function begin(d, fields)
  reset(d)
  d.partial = core.open_partial(d.given.path)
  d.digest = d.kind and core.open_digest(d.kind)
  d.etag = fields.etag and fields.etag:match '^"%C*"$'
  local length = not fields["transfer-encoding"] and fields["content-length"] or ""
  d.total = #length <= 15 and tonumber(length:match "^%d+$") or nil
  if d.given.progress and d.total then
    local options = { label = d.given.path:match "[^/]*$", unit = "kB" }
    d.advance, d.bar = progress(math.ceil(d.total / 1000), options)
  end
end

---@param d wick.Download
---@param response wick.HttpResponse
---@param resumes boolean
---@return wick.HttpProblem?
local function accept(d, response, resumes)
  local status, fields = response.status, response.fields
  if status == 200 or status == 203 then return begin(d, fields) end
  if resumes and (status == 206 or status == 416) then
    local first, last, total = (fields["content-range"] or ""):match "^bytes (%d+)%-(%d+)/(%d+)$"
    local is_rest = first and tonumber(first) == d.size and tonumber(last) + 1 == tonumber(total)
    if status == 206 and is_rest and fields.etag == d.etag then
      d.total = tonumber(total)
      return nil
    end
    reset(d)
    return {
      cause = "the server did not send the rest of the same file",
      is_transient = true,
      wait = 0,
    }
  end
  local wait = tonumber((fields["retry-after"] or ""):match "^%d+$")
  return { cause = ("HTTP %d"):format(status), is_transient = TRANSIENT[status], wait = wait }
end

---@param d wick.Download
---@param bytes string
local function receive(d, bytes)
  core.write_partial(d.partial, bytes)
  if d.digest then core.digest(d.digest, bytes) end
  d.size = d.size + #bytes
  if d.bar then
    d.advance(d.bar, d.size < d.total and math.floor(d.size / 1000) or math.ceil(d.size / 1000))
  end
end

---@param d wick.Download
---@return wick.HttpProblem?
local function try(d)
  local given, headers = d.given, {}
  for name, value in pairs(given.headers) do
    headers[name] = value
  end
  local resumes = d.size > 0 and d.etag ~= nil
  if resumes then
    headers.Range, headers["If-Range"] = ("bytes=%.0f-"):format(d.size), d.etag
  end
  local problem = http.get {
    url = given.url,
    headers = headers,
    verify = given.verify_ssl,
    timeout = given.timeout,
    accept = function(response) return accept(d, response, resumes) end,
    receive = function(bytes) receive(d, bytes) end,
  }
  if problem or not d.total or d.size == d.total then return problem end
  return { cause = ("%.0f bytes came, not %.0f"):format(d.size, d.total), is_transient = true }
end

---@param d wick.Download
local function fetch(d)
  local given, failures, tries, furthest = d.given, 0, 1, 0
  local problem = try(d)
  while problem do
    -- A long download may break many times, so long as each try brings it nearer to its end.
    if d.etag and furthest > 0 and d.size > furthest then failures = 0 end
    if not problem.is_transient or failures >= given.retries then
      local count = tries > 1 and (" (tried %d times)"):format(tries) or ""
      arguments.fail(NAME, "%s: %s%s", http.shown(given.url), problem.cause, count)
    end
    local wait = problem.wait or failures > 0 and SECOND_WAIT * 2 ^ (failures - 1) or 0
    local resumption = core.clock() + math.min(wait, LONGEST_WAIT)
    repeat
      core.pause(resumption - core.clock())
    until core.clock() >= resumption
    failures, tries, furthest = failures + 1, tries + 1, math.max(furthest, d.size)
    problem = try(d)
  end
  local sum = d.digest and core.digest(d.digest)
  if sum and sum ~= given[d.kind]:lower() then
    arguments.fail(
      NAME,
      "%s: its %s is %s, not %s",
      http.shown(given.url),
      d.kind,
      sum,
      given[d.kind]
    )
  end
  core.keep_partial(d.partial, given.path)
end

---@param ... any
---@return string
return function(...)
  local given = arguments.parse(NAME, SIGNATURE, ...)
  local kind, path = check(given), given.path
  local there = core.path_kind(path)
  if there == "folder" or path:find "/$" then
    arguments.fail(NAME, "%s: it is a folder; give the file's own path", sources.shown(path))
  end
  if there and not given.overwrite then
    if not kind or sources.read(NAME, path, nil, checksum, kind) == given[kind]:lower() then
      return path
    end
  end
  if not given.verify_ssl then
    arguments.warn(
      NAME,
      "TLS certificates are not checked, so anyone on the way can change the file"
    )
  end
  local d = { given = given, kind = kind, size = 0 }
  local ok, problem = pcall(fetch, d)
  reset(d)
  if not ok then error(problem, 0) end
  return path
end
