local files = require "tests.support.files"
local wick = require "wick"

describe("a saved program", function()
  it("keeps numbers exact, and integers apart from floats", function()
    local function fn(x)
      local wide = x:to "float64"
      return x + math.maxinteger, x + math.mininteger, x * 2, x * 2.0, wide * 0.1, wide * -0.0
    end
    local x = wick.tensor({ -1, 0, 3 }, { dtype = "int64" })
    files.same({ wick.io.loads(wick.io.dumps(wick.static.trace(fn, { x })))(x) }, { fn(x) })
  end)
end)
