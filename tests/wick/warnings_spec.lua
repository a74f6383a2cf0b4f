local expect = require "tests.support.expect"
local profiles = require "tests.support.profiles"
local shell = require "tests.support.shell"
local wick = require "wick"

local nn = wick.nn

describe("warnings", function()
  local image = wick.tensor { { { { 1, 2 } } } }

  it("of deprecated use reach the handler, once for each line #deprecation_warnings", function()
    local line = profiles.here(3)
    local warnings = profiles.warnings(function()
      for _ = 1, 2 do
        expect.equal(nn.upsample(image, { size = { 1, 4 } }):flatten(), wick.tensor { 1, 1, 2, 2 })
      end
    end)
    expect.equal(warnings, {
      {
        text = line .. ": warning: upsample: deprecated; use nn.interpolate",
        message = "deprecated; use nn.interpolate",
        category = "deprecated",
        name = "upsample",
        place = line,
      },
    })
  end)

  it("of suspicious use reach it too #deprecation_warnings", function()
    local fast = wick.compile(wick.mul)
    local warnings = profiles.warnings(function()
      for factor = 1, 9 do
        fast(image, factor)
      end
    end)
    assert(
      #warnings == 1 and warnings[1].category == "suspicious" and warnings[1].name == "compile"
    )
  end)

  it("can become errors, and go to stderr without a handler", function()
    local code = [[local function up() wick.nn.upsample(wick.ones(1, 1, 1), 2) end
      local function raise(text) error(text, 0) end
      assert(wick.set_warning_handler(raise) == nil)
      print(pcall(up))
      assert(wick.set_warning_handler(nil) == raise)
      up()]]
    local text = "(command line):1: warning: upsample: deprecated; use nn.interpolate\n"
    local run = shell.run(shell.wick .. " -e " .. shell.quote(code))
    shell.expect(run, { status = 0, out = "false\t" .. text, err = text })
    expect.error(function() wick.set_warning_handler "off" end, "a function or nil")
  end)
end)
