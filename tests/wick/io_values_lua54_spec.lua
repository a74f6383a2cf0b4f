local files = require "tests.support.files"
local wick = require "wick"

local function every_kind()
  local shared = wick.tensor { { 1, 2 }, { 3, 4 } }
  return {
    model = { ["fc.weight"] = shared, tied = shared, steps = wick.tensor(7, { dtype = "int64" }) },
    integers = { 0, 1, math.maxinteger, math.mininteger },
    floats = { 1.0, -0.0, 0.1, 2.0 ^ 63, 5e-324, 1.7976931348623157e308, 1 / 0, -1 / 0, 0 / 0 },
    strings = { "", 'é"\\\n', "a\0b", "\255\0\128" },
    holes = { [1] = "a", [3] = "c", [-1] = true, [0] = false, ["1"] = "text" },
    [true] = {},
    [false] = { {} },
    ["\254"] = wick.tensor { true, false },
  }
end

describe("saved values", function()
  it(
    "keep every kind of key, number and string",
    function() files.same(wick.io.loads(wick.io.dumps(every_kind())), every_kind()) end
  )

  it("load from a frozen file of version 1 #format_compatibility", function()
    local loaded = wick.load(files.fixtures .. "value_v1.wick")
    files.same(loaded, every_kind())
    assert(loaded.model.tied == loaded.model["fc.weight"])
  end)
end)
