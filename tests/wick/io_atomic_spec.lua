local files = require "tests.support.files"
local shell = require "tests.support.shell"
local wick = require "wick"

describe("saving", function()
  local folder = shell.scratch_folder()
  local function output(line) return shell.expect(folder:run(line), { status = 0 }).out end

  it("leaves the old file whole when a write fails", function()
    folder:write("file", "old")
    local run = folder:run [[ulimit -f 8; wick -e 'wick.save("file", wick.ones(100000))']]
    assert(run.status == 1 and run.err:find "save: file: cannot write it: File too large", run.err)
    assert(folder:read "file" == "old" and output "ls -A" == "file\n")
  end)

  it("leaves the old file whole when the value is bad or memory runs out", function()
    local path, value = folder.path .. "/file", { wick.ones(2, 3):t() }
    folder:write("file", "old")
    files.refused("is a function", wick.save, path, { value, print })
    assert(folder:read "file" == "old")
    local new = wick.io.dumps(value)
    files.survives_failed_allocations(function()
      folder:write("file", "old")
      local ok, message = pcall(wick.save, path, value)
      assert(folder:read "file" == (ok and new or "old"), "the file is neither")
      assert(ok, message)
    end)
    assert(output "ls -A" == "file\n")
  end)

  it("keeps a file's permissions, and gives a new one the usual ones", function()
    output [[touch old; chmod 604 old; umask 027; wick -e 'wick.save("old", {}) wick.save("new", {})']]
    assert(output "stat -c %a old new" == "604\n640\n")
  end)

  it("follows links, even to a file that is not there yet", function()
    output "mkdir real links; ln -s ../real/file links/inner; ln -s links/inner outer"
    for value = 1, 2 do
      wick.save(folder.path .. "/outer", value)
      assert(wick.load(folder.path .. "/real/file") == value)
    end
    output "test -L outer && test -L links/inner"
  end)

  it("writes to the standard output, be it a pipe or a file", function()
    local line = [[wick -e 'wick.save("/dev/stdout", 5)']]
    assert(output(line) == wick.io.dumps(5))
    folder:write("log", "before")
    output(line .. " >> log")
    assert(folder:read "log" == "before" .. wick.io.dumps(5))
  end)

  it("reports a pipe that closes", function()
    local run = folder:run [[wick -e 'wick.save("/dev/stdout", wick.ones(1000000))' | true]]
    assert(run.err:find "Broken pipe" or run.err:find "nothing reads", run.err)
  end)

  it("takes the longest file name", function()
    local path = folder.path .. "/" .. ("n"):rep(255)
    wick.save(path, true)
    assert(wick.load(path) == true)
  end)

  it("says why a target cannot be written", function()
    output "mkfifo pipe; ln -s loop loop"
    files.refused("its folder does not exist", wick.save, folder.path .. "/none/file", {})
    files.refused("it is a folder", wick.save, folder.path, {})
    files.refused("a pipe that nothing reads", wick.save, folder.path .. "/pipe", {})
    files.refused("symbolic links", wick.save, folder.path .. "/loop", {})
    assert(output "ls -A" == "loop\npipe\n")
  end)
end)
