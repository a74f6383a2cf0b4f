local wick = require "wick"

describe("a transposed copy", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  --- Each element of the source is its own position, as far as the dtype holds that.
  local function check(dtype, batch, rows, columns)
    local function numbered(size, step) return wick.arange(size, { dtype = "int64" }) * step end
    local source = (numbered(batch * rows * (columns + 1), 1) % 251):to(dtype)
    source = source:view(batch, rows, columns + 1):narrow(3, 2, columns)
    local positions = numbered(batch, rows * (columns + 1)):view(-1, 1, 1)
      + numbered(columns, 1):view(-1, 1)
      + numbered(rows, columns + 1)
    local copy = source:transpose(2, 3):contiguous()
    assert(copy:equal(((positions + 1) % 251):to(dtype)), dtype)
  end

  it("has every element, for each size of element and ragged tiles", function()
    for _, dtype in ipairs { "uint8", "int16", "float32", "float64" } do
      check(dtype, 3, 8, 9)
      check(dtype, 1, 64, 128)
      check(dtype, 2, 531, 67)
    end
  end)

  it("is shared among threads along either dim", function()
    wick.set_num_threads(3)
    check("float32", 2, 1001, 130)
    check("float32", 5, 70, 703)
  end)
end)
