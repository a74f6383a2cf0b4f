-- A sample of what tests/slow/faults_slow.lua does in full.
local faults = require "tests.support.faults"
local shell = require "tests.support.shell"

local MEMORY = table.concat(faults.MEMORY, " ")

describe("running out of memory", function()
  local folder = shell.scratch_folder()

  for name in
    ([[compile compiled_adam eager_adam load_onnx load_png load_program load_torch save_value
    tokenizer_wordpiece]]):gmatch "%S+"
  do
    it("is an error that leaves all sound in " .. name, function()
      faults.survives(folder, name, 3, MEMORY)
    end)
  end

  it("at the first use of a type leaves it able to release what it holds", function()
    faults.survives(folder, "load_idx", nil, "lua lua+")
  end)

  -- The header is all that these parse or write, and a wrong character in it would be silent.
  for _, name in ipairs { "load_safetensors", "save_safetensors" } do
    it("in malloc never changes a name in " .. name, function()
      faults.survives(folder, name, 15, "malloc")
    end)
  end
end)

describe("saving", function()
  local folder = shell.scratch_folder()

  for kind, prefix in pairs { with = "", without = "named " } do
    it(("%s O_TMPFILE leaves the old file whole if the disk fills"):format(kind), function()
      faults.survives(folder, "save_npy", nil, prefix .. "disk")
    end)

    it(("%s O_TMPFILE leaves a whole file and no pile of others if killed"):format(kind), function()
      faults.survives(folder, "save_npy", nil, prefix .. "kill")
    end)
  end
end)
