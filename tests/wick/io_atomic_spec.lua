local core = require "wick.core"
local files = require "tests.support.files"
local shell = require "tests.support.shell"
local wick = require "wick"

describe("what was loaded", function()
  local folder = shell.scratch_folder()

  it("outlives another process's emptying of the file", function()
    for name in
      ([[value_v1.wick python.safetensors program_v1.wick weights/version1.npy weights/zip64.npz
      weights/module.pt weights/module_legacy.pt mxnet_arrays.params photo.png
      onnx/exporters/dynamo/model.onnx]]):gmatch "%S+"
    do
      folder:write("file", shell.read(files.fixtures .. name))
      local loaded = wick.load(folder.path .. "/file")
      local before = wick.io.dumps(loaded)
      shell.output(": > file", folder.path)
      assert(wick.io.dumps(loaded) == before, name)
    end
  end)
end)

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

  it("clears away the temporary file of a killed writer, but not of a live one", function()
    local live = core.open_partial(folder.path .. "/live")
    core.write_partial(live, "bytes")
    folder:write(
      "killed.lua",
      'held = require("wick.core").open_partial "killed" os.execute "kill -9 $PPID"'
    )
    assert(output "wick killed.lua; rm killed.lua; ls -A | wc -l" == "2\n")
    wick.save(folder.path .. "/file", 1)
    core.keep_partial(live, "live")
    assert(output "ls -A" == "file\nlive\n" and folder:read "live" == "bytes")
  end)

  it("by several processes at once leaves the whole file of one", function()
    local writer = [[for _ = 1, 10 do wick.save("file", wick.full({ 10000 }, $n)) end]]
    local run = folder:run(("for n in 1 2 3; do wick -e %q & done; wait; ls -A"):format(writer))
    shell.expect(run, { out = "file\n", err = "" })
    local saved = wick.load(folder.path .. "/file")
    assert(saved:amin():item() == saved:amax():item())
  end)

  it("does not disturb tensors that map the old file, or a reader of it", function()
    local path, old = folder.path .. "/file", wick.arange(100000)
    for _, write in ipairs { wick.save, wick.io.write_npy } do
      write(path, old)
      local bytes, mapped = folder:read "file", wick.load(path, { mmap = true })
      local reader = assert(io.open(path, "rb"))
      write(path, mapped[{ { 1, 2 } }])
      files.same({ mapped, reader:read "*a", wick.load(path) }, { old, bytes, wick.arange(2) })
      reader:close()
    end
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
