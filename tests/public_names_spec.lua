-- The list of public names, and the man page.
local shell = require "tests.support.shell"

local root = shell.output("realpath " .. shell.quote(shell.root)):match "[^\n]+"
local list = shell.read(root .. "/tests/public_names.txt")

describe("the list of public names", function()
  local folder = shell.scratch_folder()
  local script = "wick " .. shell.quote(root .. "/scripts/generate/public_names.lua")

  local function run(options, text)
    folder:write("names", text)
    return folder:run(("%s %s names"):format(script, options))
  end

  it("has every name, and none has gone away", function()
    local check = run("--check", list)
    assert(check.status == 0, check.err)
  end)

  it("cannot be renewed without a name that has gone away", function()
    local longer = list .. "function wick.absent\nop add absent\ncommand run --absent\n"
    shell.expect(run("", longer), {
      status = 1,
      err = "wick: these public names have gone away: "
        .. "command run --absent, function wick.absent, op add absent\n",
    })
    assert(folder:read "names" == longer)
  end)

  it("tells how to add new names, which works", function()
    local shorter = list:gsub("\nlibwick.so wk_version\n", "\n"):gsub(" %-%-atol", "")
    shell.expect(run("--check", shorter), {
      status = 1,
      err = "wick: run scripts/run scripts/generate/public_names.lua to list these new names: "
        .. "command run --atol, libwick.so wk_version\n",
    })
    shell.expect(run("", shorter), { status = 0 })
    assert(folder:read "names" == list)
  end)
end)

describe("the man page", function()
  local page = shell.read(root .. "/docs/wick.1"):gsub("\\f%u", " "):gsub("\\%-", "-")

  it("has an entry for each flag of each subcommand", function()
    local count = 0
    for command, flags in list:gmatch "\ncommand (%S+)([^\n]*)" do
      local heading = command == "wick" and "SH OPTIONS" or "SS wick " .. command
      local section, entries =
        assert(page:match("\n%." .. heading .. "(\n.-)\n%.S[HS] "), heading), {}
      for line in section:gmatch "%.TP\n([^\n]*)" do
        for word in line:gmatch "%S+" do
          entries[word] = true
        end
      end
      for flag in flags:gmatch "%S+" do
        local is_shared = command ~= "wick" and (flag == "-h" or flag == "--help")
        assert(entries[flag] or is_shared, ("%s lacks %s"):format(heading, flag))
        count = count + 1
      end
    end
    assert(count > 30)
  end)

  it("has each variable that the sources name", function()
    local search = [[grep -rhoE '"(WICK|HF|XDG|SSL|CURL)_[A-Z_]+"' lua src ops]]
    for variable in shell.output(search, root):gmatch "[%u_]+" do
      shell.holds(page, variable)
    end
  end)
end)
