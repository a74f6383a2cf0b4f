-- A web server on loopback. server.py says how a URL can make it misbehave.
local shell = require "tests.support.shell"
local wick = require "wick"

local servers = {}

local Server = {}
Server.__index = Server

--- Serves a folder at `server.url`, until `server:stop()` or the end of this process. With the
--- paths of a `certificate` and its `key` it speaks TLS.
function servers.start(folder, certificate, key)
  local proxy = os.getenv "http_proxy" or os.getenv "all_proxy" or os.getenv "ALL_PROXY" or ""
  local exempt = os.getenv "no_proxy" or os.getenv "NO_PROXY" or ""
  if proxy ~= "" and not exempt:find("127.0.0.1", 1, true) then
    pending "a proxy is set, and no_proxy lacks 127.0.0.1"
  end
  local line = ("WICK_TEST_PARENT=$PPID python3 %s %s %s 2>/dev/null </dev/null &"):format(
    shell.quote(shell.root .. "/tests/support/server.py"),
    shell.quote(folder),
    certificate and shell.quote(certificate) .. " " .. shell.quote(key) or ""
  )
  local pipe = assert(io.popen(line))
  local process, port = assert(pipe:read "*l", "the server did not start"):match "(%d+) (%d+)"
  pipe:close()
  local url = (certificate and "https" or "http") .. "://127.0.0.1:" .. port
  return setmetatable({ process = process, url = url }, Server)
end

--- The requests since the last call, each as "PATH|Name: value|...|". Scripts then start afresh.
function Server:requests()
  local path, lines = os.tmpname(), {}
  wick.io.download(self.url .. "/.log", path, { overwrite = true, progress = false })
  for line in io.lines(path) do
    lines[#lines + 1] = line
  end
  os.remove(path)
  return lines
end

function Server:stop() shell.output("kill " .. self.process) end

return servers
