local expect = require "tests.support.expect"
local files = require "tests.support.files"
local servers = require "tests.support.server"
local shell = require "tests.support.shell"
local wick = require "wick"

-- The digests of a million times "a" are the examples of FIPS 180.
local MILLION = ("a"):rep(1e6)
local SHA256 = "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"
local SHA1 = "34aa973cd4c4daa4f61eeb2bdbad27316534016f"
local DATA = wick.arange(25000):tobytes()

describe("wick.io.download", function()
  local folder = shell.scratch_folder()
  local root, server, other, path

  setup(function()
    root = shell.output("mktemp -d"):match "[^\n]+"
    server, other = servers.start(root), servers.start(root)
  end)

  teardown(function()
    for _, running in pairs { server, other } do
      running:stop()
    end
    shell.output("rm -rf " .. shell.quote(root))
  end)

  before_each(function()
    shell.output("ln -sfn " .. shell.quote(folder.path) .. " test", root)
    server:requests()
    other:requests()
    folder:write("data", DATA)
    path = folder.path .. "/out/file"
  end)

  local function url(rest, at) return (at or server).url .. "/test/" .. rest end

  local function download(rest, options)
    options = options or {}
    options.progress = false
    return wick.io.download(rest:find "^http" and rest or url(rest), path, options)
  end

  local function left() return folder:run("ls -A out").out end

  local function command(address, options)
    local code = ("require('wick').io.download(%q, 'out/file', {%s})"):format(
      address,
      options or ""
    )
    return "wick -e " .. shell.quote(code)
  end

  it("fetches a file into new folders, and keeps one that is there #download", function()
    path = folder.path .. "/out/a/b/file"
    assert(download "data" == path and folder:read "out/a/b/file" == DATA)
    folder:write("data", "")
    assert(download "data" == path and folder:read "out/a/b/file" == DATA)
    assert(#server:requests() == 1)
    download("data", { overwrite = true })
    assert(folder:read "out/a/b/file" == "" and folder:run("ls -A out/a/b").out == "file\n")
  end)

  it("reads chunks, and passes over an interim response", function()
    download "data?do=chunked-hinted"
    assert(folder:read "out/file" == DATA)
  end)

  it("checks a checksum, also of the file that is there #download", function()
    folder:write("million", MILLION)
    folder:write("out/file", "stale")
    files.refused({ "its sha256 is", "not " .. SHA256 }, download, "data", { sha256 = SHA256 })
    files.refused("its sha1 is", download, "data", { sha1 = SHA1 })
    assert(folder:read "out/file" == "stale" and left() == "file\n" and #server:requests() == 2)
    download("million", { sha256 = SHA256:upper() })
    download("million", { sha256 = SHA256 })
    download("million", { sha1 = SHA1 })
    assert(folder:read "out/file" == MILLION and #server:requests() == 1)
  end)

  it("has the digests of sha256sum and sha1sum around the ends of blocks", function()
    for _, size in ipairs { 0, 1, 55, 56, 63, 64, 65, 119, 120 } do
      folder:write("out/file", DATA:sub(2049, 2048 + size))
      for _, kind in ipairs { "sha256", "sha1" } do
        download("absent", { [kind] = shell.output(kind .. "sum " .. path):match "%x+" })
      end
    end
  end)

  it("tries again only after a failure that may pass #download", function()
    download "data?do=503,429,500,send"
    assert(folder:read "out/file" == DATA and #server:requests() == 4)
    shell.output("rm -r out", folder.path)
    files.refused("HTTP 502 (tried 3 times)", download, "data?do=502", { retries = 2 })
    assert(#server:requests() == 3)
    files.refused("HTTP 503", download, "data?do=503,send", { retries = 0 })
    files.refused("download: " .. url "absent: HTTP 404", download, "absent")
    files.refused("HTTP 401", download, "data?do=401,send")
    files.refused("HTTP 206", download, "data?do=206")
    assert(#server:requests() == 4 and folder:run("ls").out == "data\n")
  end)

  it("backs off", function()
    local start = wick.clock()
    files.refused("(tried 3 times)", download, "data?do=weak-cut", { retries = 2 })
    assert(wick.clock() - start >= 0.5)
  end)

  it("resumes where it broke, for as long as it gains #download", function()
    download(
      "data?do=cut,cut,send",
      { retries = 1, sha1 = folder:run("sha1sum data").out:match "%x+" }
    )
    local requests = server:requests()
    assert(requests[2]:find "|Range: bytes=100000%-|" and requests[3]:find "bytes=150000%-")
    assert(folder:read "out/file" == DATA and left() == "file\n")
  end)

  for script, expected in pairs {
    ["cut,whole"] = DATA,
    ["cut,changed"] = DATA:reverse(),
    ["cut,careless-changed"] = DATA:reverse(),
    ["cut,misplaced,send"] = DATA,
    ["weak-cut,weak-careless-changed"] = DATA:reverse(),
  } do
    it("starts afresh where the rest cannot be trusted: " .. script, function()
      download("data?do=" .. script)
      assert(folder:read "out/file" == expected and left() == "file\n")
    end)
  end

  it("leaves nothing of a cut or stalled file #download", function()
    files.refused("100000 bytes", download, "data?do=cut", { retries = 0 })
    files.refused("transfer closed", download, "data?do=chunked-cut", { retries = 0 })
    files.refused("timed out", download, "data?do=stall", { retries = 0, timeout = 0.05 })
    assert(left() == "")
  end)

  it("follows redirects, with secrets only for the first host", function()
    local headers = { Authorization = "Bearer secret", ["X-Key"] = "secret", Accept = "a/b" }
    download("a?to=data", { headers = headers })
    assert(select(2, server:requests()[2]:gsub("secret", "")) == 2)
    download("a?to=" .. url("b?to=" .. url "data", other), { headers = headers, overwrite = true })
    local there, back = other:requests()[1], server:requests()[2]
    assert(there:find "|Accept: a/b|" and not there:find "secret" and not back:find "secret")
    download(
      url("a?to=" .. url("data", other)):gsub("//", "//me:secret@", 1) .. "",
      { overwrite = true }
    )
    assert(server:requests()[1]:find "Authorization: Basic")
    assert(not other:requests()[1]:find "Authorization" and folder:read "out/file" == DATA)
  end)

  it("refuses endless redirects and other schemes, and shows no secret", function()
    files.refused("more than 20 times", download, "a?to=SELF")
    files.refused("not http or https", download, "a?to=file://" .. folder.path .. "/data")
    files.refused("HTTP 302, to no valid place", download, "a?do=302")
    files.refused(
      "an http or https URL",
      wick.io.download,
      "file://" .. folder.path .. "/data",
      path
    )
    local private = url("absent?key=secret"):gsub("//", "//me:secret@")
    assert(not expect.error(function() download(private) end, "HTTP 404"):find "secret")
    assert(left() == "")
  end)

  it("refuses wrong arguments before it asks", function()
    for cause, options in pairs {
      ["64 hexadecimal digits"] = { sha256 = SHA1 },
      ["not both"] = { sha256 = SHA256, sha1 = SHA1 },
      ["retries must be"] = { retries = -1 },
      ["timeout must be"] = { timeout = 0 },
      ["verify_ssl must be a boolean"] = { verify_ssl = "no" },
      ["of one line"] = { headers = { A = "b\r\nC: d" } },
      ["must go by name"] = { headers = { "A: b" } },
    } do
      files.refused(cause, download, "data", options)
    end
    files.refused("it is a folder", wick.io.download, url "data", folder.path)
    assert(#server:requests() == 0)
    files.refused("Not a directory", wick.io.download, url "data", folder.path .. "/data/a/b")
  end)

  it("is safe when processes fetch the same file at once #download", function()
    local one = "("
      .. command(url "data?do=slow", "progress = false")
      .. " && cmp data out/file || echo no) & "
    shell.expect(folder:run(one:rep(4) .. "wait"), { out = "", err = "" })
    assert(folder:read "out/file" == DATA and left() == "file\n")
  end)

  it("checks certificates, or warns that it does not #download", function()
    local make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
      .. "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    if folder:run("command -v openssl").status ~= 0 then pending "openssl is not installed" end
    shell.output(make, folder.path)
    local secure = servers.start(folder.path, folder.path .. "/cert.pem", folder.path .. "/key.pem")
    local function run(variables, options)
      local line = command(secure.url .. "/data", "overwrite = true, progress = false, " .. options)
      return folder:run("env -u CURL_CA_BUNDLE no_proxy=127.0.0.1 " .. variables .. " " .. line)
    end
    local refused = shell.expect(run("", ""), { status = 1 })
    assert(refused.err:find "certificate" and not refused.err:find "tried" and left() == "")
    local unchecked = shell.expect(run("", "verify_ssl = false"), { status = 0 })
    assert(unchecked.err:find "warning: download: TLS certificates are not checked")
    for _, name in ipairs { "CURL_CA_BUNDLE", "SSL_CERT_FILE" } do
      shell.expect(run(name .. "=cert.pem", ""), { status = 0, err = "" })
    end
    assert(folder:read "out/file" == DATA)
    secure:stop()
  end)

  it("goes through a proxy, and shows its progress on stderr", function()
    local run =
      folder:run(("no_proxy= NO_PROXY= http_proxy=%s %s"):format(other.url, command(url "data")))
    shell.expect(run, { status = 0, out = "" })
    assert(run.err:find "^file 100%% 200/200 %[.* kB/s%]\n$", run.err)
    assert(other:requests()[1]:find(url "data", 1, true) == 1 and #server:requests() == 0)
  end)

  it("stops at Ctrl-C, also in a coroutine, and leaves nothing", function()
    local call = ("require('wick').io.download(%q, 'out/file')"):format(url "data?do=stall")
    for _, code in ipairs { call, "coroutine.wrap(function() " .. call .. " end)()" } do
      local line =
        "wick -e %s & until ls -A out 2>/dev/null | grep -q .; do sleep 0.02; done; kill -INT $!; wait $!"
      local run = folder:run(line:format(shell.quote(code)))
      assert(run.status ~= 0 and run.err:find "interrupted" and left() == "", run.err)
    end
  end)

  it("leaks nothing when an allocation fails", function()
    folder:write("small", "text")
    assert(expect.survives_failures(function() download("small", { overwrite = true }) end) >= 4)
    assert(left() == "file\n")
  end)
end)

describe("wick.io.data_dir", function()
  it("is the user's cache, unless a variable says otherwise #data_dir", function()
    local function with(variables)
      local line =
        "env -u WICK_HOME -u XDG_CACHE_HOME -u HOME %s %s -e 'io.write(require[[wick]].io.data_dir())'"
      local run = shell.run(line:format(variables, shell.wick))
      return run.out .. run.err
    end
    assert(with "HOME=/home/me" == "/home/me/.cache/wick")
    assert(with "HOME=/home/me XDG_CACHE_HOME=/cache/" == "/cache/wick")
    assert(with "HOME=/home/me XDG_CACHE_HOME=/cache WICK_HOME=/data/" == "/data")
    assert(with "HOME=/home/me XDG_CACHE_HOME=relative WICK_HOME=" == "/home/me/.cache/wick")
    assert(with "HOME=/home/me WICK_HOME='~/models'" == "/home/me/models")
    assert(with(""):find "data_dir: HOME is not set; set WICK_HOME")
  end)
end)
