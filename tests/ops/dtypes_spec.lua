local expect = require "tests.support.expect"
local wick = require "wick"

require("tests.support.samples").describe "dtypes"

-- The value of a pattern of 16 bits without its sign, from the format's definition.
local function decode(bits, fraction_bits)
  local scale, bias = 2 ^ fraction_bits, 2 ^ (14 - fraction_bits) - 1
  local exponent, fraction = math.floor(bits / scale), bits % scale / scale
  if exponent == 2 * bias + 1 then return fraction == 0 and math.huge or 0 / 0 end
  return exponent == 0 and fraction * 2 ^ (1 - bias) or (1 + fraction) * 2 ^ (exponent - bias)
end

for dtype, fraction_bits in pairs { float16 = 10, bfloat16 = 7 } do
  describe(dtype, function()
    local function from_bits(first, stop)
      return wick.frombytes(
        wick.arange(first, stop, { dtype = "int16" }):tobytes(),
        { dtype = dtype }
      )
    end

    it("widens every pattern of bits exactly", function()
      local positive, negative = {}, {}
      for bits = 0, 32767 do
        positive[bits + 1], negative[bits + 1] =
          decode(bits, fraction_bits), -decode(bits, fraction_bits)
      end
      expect.equal(from_bits(0, 32768):float(), positive)
      expect.equal(from_bits(-32768, 0):double(), negative)
    end)

    it("rounds to the nearest value, and ties to the even one", function()
      local below, ties, above, lower, even, upper = {}, {}, {}, {}, {}, {}
      for i = 1, 32767 - 2 ^ fraction_bits do
        lower[i], upper[i] = decode(i - 1, fraction_bits), decode(i, fraction_bits)
        ties[i], even[i] = (lower[i] + upper[i]) / 2, i % 2 == 0 and upper[i] or lower[i]
        local nudge = (upper[i] - lower[i]) / 1024
        below[i], above[i] = ties[i] - nudge, ties[i] + nudge
      end
      expect.equal(wick.tensor({ below, ties, above }):to(dtype), { lower, even, upper })
    end)
  end)
end

describe("a cast to an integer", function()
  it("is defined for NaN and beyond the range", function()
    local cast = wick.tensor({ 0 / 0, math.huge, -1e30, -2.9 }):long()
    expect.equal(cast:double(), { 0, 2 ^ 63, -2 ^ 63, -2 })
  end)
end)
