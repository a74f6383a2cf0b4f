local shell = require "tests.support.shell"
local wick = require "wick"

local function stock_lua(code)
  -- A sanitized module needs its run-time library to be the first that the host loads.
  local preload = shell.output("ldd wick.so", shell.build):match "=> (%S*libasan%S*)" or ""
  return shell.run(
    ("LD_PRELOAD=%s LUA_CPATH='./?.so' lua5.4 -e %s"):format(preload, shell.quote(code)),
    shell.build
  )
end

describe("the module in stock lua5.4", function()
  before_each(function()
    if shell.run("command -v lua5.4").status ~= 0 then pending "lua5.4 is not installed" end
  end)

  it("loads, and sets no global", function()
    local run = stock_lua [[
      setmetatable(_G, { __newindex = function(_, name) error("sets " .. name) end })
      print(require("wick").version)]]
    shell.expect(run, { out = wick.version .. "\n", err = "", status = 0 })
  end)
end)
