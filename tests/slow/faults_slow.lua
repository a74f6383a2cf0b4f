-- Packages: util-linux mount
local faults = require "tests.support.faults"
local shell = require "tests.support.shell"

-- Failures that last are one half of the work, and single ones the other.
local single, lasting = {}, {}
for _, fault in ipairs(faults.MEMORY) do
  table.insert(fault:find "%+$" and lasting or single, fault)
end
single, lasting = table.concat(single, " "), table.concat(lasting, " ")

describe("each failed allocation is an error that leaves all sound", function()
  local folder = shell.scratch_folder()

  for _, name in ipairs(faults.names) do
    -- Building a model makes thousands of Lua's allocations, most of them alike.
    local most = name == "pretrained" and 600 or nil
    it("in " .. name, function() faults.survives(folder, name, most, single, lasting) end)
  end

  for _, name in ipairs { "compiled_adam", "load_onnx", "save_value" } do
    it(
      "while the modules for " .. name .. " load",
      function() faults.survives(folder, name, 50, "cold " .. single, "cold " .. lasting) end
    )
  end
end)

describe("a full disk or a kill at each system call leaves a whole file", function()
  local folder = shell.scratch_folder()

  for _, name in ipairs(faults.names) do
    if faults.writes[name] then
      it(
        "in " .. name,
        function() faults.survives(folder, name, nil, "disk disk+ kill", "named disk disk+ kill") end
      )
    end
  end
end)

describe("a disk that is really full", function()
  local folder = shell.scratch_folder()

  it("leaves the old file whole, and its room free", function()
    -- The mount is in a namespace of its own, and ends with it.
    local mounted = "unshare -rm sh -ec 'mount -t tmpfs -o size=256k none disk; cd disk; %s'"
    shell.output("mkdir disk", folder.path)
    if folder:run(mounted:format "true").status ~= 0 then
      pending "a tmpfs cannot be mounted here"
    end
    folder:write(
      "fill.lua",
      [[
      local large = wick.randint(256, { 3, 600, 600 }):to "uint8"
      local program = wick.static.trace(wick.nn.Linear(600, 600), { wick.spec("x", { 1, 600 }) })
      for _, write in ipairs {
        function(path) wick.save(path, { large }) end,
        function(path) program:save(path) end,
        function(path) wick.io.write_safetensors(path, { x = large }) end,
        function(path) wick.io.write_npy(path, large) end,
        function(path) wick.io.write_npz(path, { x = large }) end,
        function(path) wick.onnx.save(path, program) end,
        function(path) wick.onnx.save(path, program, { external_data = true }) end,
        function(path) wick.image.write(path, large) end,
      } do
        wick.save("file.png", wick.ones(25000))
        local ok, message = pcall(write, "file.png")
        assert(not ok and message:find "No space left on device", message)
        assert(wick.load("file.png"):sum():item() == 25000)
      end]]
    )
    local run = folder:run(mounted:format "wick ../fill.lua; ls -A")
    shell.expect(run, { status = 0, out = "file.png\n" })
  end)
end)
