local locales = require "tests.support.locales"
local shell = require "tests.support.shell"

describe("under a locale with a decimal comma", function()
  local folder = shell.scratch_folder()

  it("each format is read and written as without it", function()
    folder:write(
      "comma",
      'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    locales.expect_no_difference(folder, "-i ./comma")
  end)
end)
