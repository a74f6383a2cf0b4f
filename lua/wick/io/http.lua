--- A GET with its redirects. They are followed here, since libcurl would carry any header but two
--- to another host.
local core = require "wick.core"

local http = {}

local MOST_REDIRECTS, LARGEST_HEAD = 20, 2 ^ 20
local REDIRECTS = { [301] = true, [302] = true, [303] = true, [307] = true, [308] = true }
local NO_SECRET = {
  accept = true,
  ["accept-encoding"] = true,
  ["user-agent"] = true,
  range = true,
  ["if-range"] = true,
}

---@class wick.HttpResponse
---@field status integer
---@field fields table<string, string> by lower-case name

---@class wick.HttpProblem
---@field cause string
---@field is_transient? boolean
---@field wait? number the seconds that the server asks for

---@class wick.HttpJob
---@field url string
---@field headers table<string, string>
---@field verify boolean
---@field timeout number
---@field accept fun(response: wick.HttpResponse): wick.HttpProblem?
---@field receive fun(bytes: string)

--- The scheme, host and port of an http or https URL, in one spelling; nil for any other.
---@param url string
---@return string?
function http.origin(url)
  local scheme, authority = url:lower():match "^(https?)://([^/?#]+)"
  if not scheme or url:find "%c" then return nil end
  local host = authority:match "[^@]*$"
  return scheme .. "://" .. host:gsub(scheme == "http" and ":80$" or ":443$", "")
end

--- A URL without its password and query, either of which may be a secret.
---@param url string
---@return string
function http.shown(url) return core.excerpt((url:match("^[^?#]*"):gsub("//[^/]*@", "//", 1))) end

--- The response whose head is complete in this text, after any interim ones.
---@param head string
---@return wick.HttpResponse?
local function parse(head)
  local response = { status = 0, fields = {} }
  for line in head:gmatch "([^\n]*)\n" do
    local status, name, value = line:match "^HTTP/%S+ +(%d+)", line:match "^([^:]+):%s*(.*)"
    if status then
      response = { status = tonumber(status), fields = {} }
    elseif name then
      response.fields[name:lower()] = value:match "^.*%S"
    elseif not line:find "%S" and response.status >= 200 then
      return response
    end
  end
end

---@param request userdata
---@param job wick.HttpJob
---@return wick.HttpProblem? problem, string? redirect
local function exchange(request, job)
  local text, response, heard = "", nil, core.clock()
  while true do
    local head, body, ending = core.read_request(request)
    local is_quiet = head == "" and body == ""
    if not response and head ~= "" then
      text = text .. head
      response = parse(text)
      local problem = response and not REDIRECTS[response.status] and job.accept(response)
      if problem then return problem end
    end
    local is_redirect = response and REDIRECTS[response.status]
    if response and not is_redirect then
      job.receive(body)
    else
      text = text .. body
    end
    if #text > LARGEST_HEAD then return { cause = "the head or the redirect is over 1 MiB" } end
    if ending and ending.failure then
      return { cause = core.excerpt(ending.failure), is_transient = ending.is_transient }
    elseif ending and not response then
      return { cause = "the response has no end to its head", is_transient = true }
    elseif ending and is_redirect and not ending.redirect then
      return { cause = ("HTTP %d, to no valid place"):format(assert(response).status) }
    elseif ending then
      return nil, is_redirect and ending.redirect or nil
    elseif not is_quiet then
      heard = core.clock()
    elseif core.clock() - heard > job.timeout then
      return {
        cause = ("timed out: nothing came for %g s"):format(job.timeout),
        is_transient = true,
      }
    end
  end
end

--- Gives the last response to `job.accept`, and unless that objects, its body to `job.receive`.
---@param job wick.HttpJob
---@return wick.HttpProblem?
function http.get(job)
  local url, is_home = job.url, true
  for _ = 0, MOST_REDIRECTS do
    local lines = {}
    for name, value in pairs(job.headers) do
      -- That is how libcurl spells an empty value.
      local line = value:find "%S" and name .. ": " .. value or name .. ";"
      if is_home or NO_SECRET[name:lower()] then lines[#lines + 1] = line end
    end
    local request = core.open_request(url, lines, job.verify)
    local ok, problem, redirect = pcall(exchange, request, job)
    core.close_request(request)
    if not ok then error(problem, 0) end
    if not redirect then return problem end
    if not http.origin(redirect) then
      return {
        cause = ("it redirects to %s, which is not http or https"):format(http.shown(redirect)),
      }
    end
    url, is_home = redirect, is_home and http.origin(redirect) == http.origin(job.url)
  end
  return { cause = ("it redirects more than %d times"):format(MOST_REDIRECTS) }
end

return http
