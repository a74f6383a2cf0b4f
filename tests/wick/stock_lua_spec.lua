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

  it("runs an op with one thread or many #module_loading", function()
    for _, threads in ipairs { 1, 4 } do
      local run = stock_lua(([[
        setmetatable(_G, { __newindex = function(_, name) error("sets " .. name) end })
        local wick = require "wick"
        wick.set_num_threads(%d)
        local function total(x) return x:matmul(x):sum() end
        local x = wick.ones(256, 256)
        print(total(x):item(), wick.compile(total)(x):item())]]):format(threads))
      shell.expect(run, { out = "16777216.0\t16777216.0\n", err = "", status = 0 })
    end
  end)
end)
