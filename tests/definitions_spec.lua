-- The definitions for lua-language-server, as far as they can be checked without it.
local core = require "wick.core"
local shell = require "tests.support.shell"
local wick = require "wick"

local root = shell.output("pwd", shell.root):match "[^\n]+"

-- The server skips larger files.
local MOST_BYTES = 500 * 1000

describe("the definitions for editors", function()
  local folder = shell.scratch_folder()
  local texts = {}

  before_each(function()
    if next(texts) then return end
    local generator = shell.quote(root .. "/scripts/generate/definitions.lua")
    shell.expect(folder:run("wick " .. generator .. " luals"), { status = 0, out = "", err = "" })
    for name in folder:run("ls luals").out:gmatch "([^\n]+)%.lua" do
      texts[name] = folder:read("luals/" .. name .. ".lua")
    end
  end)

  it("load, and have every public name and no other", function()
    local wrong = {}
    local function compare(name, members, declared)
      for key in pairs(declared) do
        if members[key] == nil then wrong[#wrong + 1] = "no such " .. name .. "." .. key end
      end
      for key, value in pairs(members) do
        local is_field = texts[name]:find(("\n---@field %s wick."):format(tostring(key)), 1, true)
        local is_class =
          texts[name]:find(("\n%s.%s = nil"):format(name:match "[%w_]+$", key), 1, true)
        if tostring(key):find "^%a" and declared[key] == nil and not is_field and not is_class then
          wrong[#wrong + 1] = ("%s lacks the %s %s"):format(name, type(value), key)
        end
        local is_submodule = type(value) == "table" and tostring(key):find "^%l"
        assert(not is_submodule or texts[name .. "." .. key], key)
      end
    end
    for name, text in pairs(texts) do
      assert(#text < MOST_BYTES, name)
      local is_tensor, members = name == "wick.Tensor", wick
      for key in name:gmatch "%.([%w_]+)" do
        members = members[key]
      end
      local declared = assert(load(is_tensor and text .. "return Tensor" or text, name, "t", {}))()
      compare(name, is_tensor and core.methods or members, declared)
    end
    assert(#wrong == 0, table.concat(wrong, "\n"))
  end)

  it("declare each type that they use, once", function()
    local declared, used = {}, {}
    for _, text in pairs(texts) do
      for tag, rest in text:gmatch "\n%-%-%-@(%a+) ([^\n#]*)" do
        if tag == "class" or tag == "alias" then
          local name = rest:match "^[%w_.]+"
          assert(not declared[name], name)
          declared[name] = true
        end
        for name in rest:gmatch "wick%.[%w_.]*%w" do
          used[name] = true
        end
      end
    end
    assert(used["wick.nn.Conv2d.Options"] and used["wick.Tensor"])
    for name in pairs(used) do
      assert(declared[name], name)
    end
  end)

  it("give a method its options, its results and its example", function()
    local sum = texts["wick.Tensor"]:match ".*\n\n(.-\nfunction Tensor:sum%b())"
    assert(sum:find "function Tensor:sum%(dim, keepdim, options%)$")
    assert(sum:find "@param keepdim%? boolean|wick.sum.Options # default: false\n")
    assert(sum:find "@return wick.Tensor\n" and sum:find "```lua\n.*x:sum%(2%)")
    assert(texts.wick:find "@class wick.sum.Options\n[^(]-@field dtype%? wick.Dtype\n")
  end)

  it("are installed under the data folder", function()
    if shell.run("test -d luals && command -v meson", shell.build).status ~= 0 then
      pending "this build makes none"
    end
    local line = 'meson install --quiet --no-rebuild -C %s --destdir "$PWD" && find . -type f'
    local listing =
      shell.expect(folder:run(line:format(shell.quote(shell.build))), { status = 0 }).out
    assert(listing:find "/share/wick/luals/wick%.nn%.lua\n", listing)
  end)
end)
