local shell = require "tests.support.shell"
local expect = require "tests.support.expect"
local wick = require "wick"

local function prints(tensor, ...) expect.equal(tostring(tensor), table.concat({ ... }, "\n")) end

describe("tostring #tensor_printing", function()
  after_each(function() wick.set_printoptions(4, 1000, 3, 80) end)

  it("aligns rows, and gives the dtype and the shape", function()
    prints(
      wick.tensor { { 1.5, -20 }, { 0, 3.14159 } },
      "tensor({{  1.5000, -20.0000},",
      "        {  0.0000,   3.1416}}, float32 [2, 2])"
    )
    prints(
      wick.arange(8, 12):reshape(2, 1, 2),
      "tensor({{{ 8,  9}},",
      "",
      "        {{10, 11}}}, int64 [2, 1, 2])"
    )
  end)

  it("shows each kind of element", function()
    prints(wick.tensor { 1, 20 }, "tensor({ 1., 20.}, float32 [2])")
    prints(wick.tensor { true, false }, "tensor({ true, false}, bool [2])")
    prints(wick.tensor { 0 / 0, -math.huge, 0.5 }, "tensor({   nan,   -inf, 0.5000}, float32 [3])")
    prints(wick.tensor { 1e-6, 1 }, "tensor({1.0000e-06, 1.0000e+00}, float32 [2])")
    prints(wick.tensor(2, { requires_grad = true }), "tensor(2., float32 [], requires_grad)")
    prints(wick.zeros(2, 0), "tensor({}, float32 [2, 0])")
  end)

  it("wraps long rows", function()
    wick.set_printoptions { linewidth = 20 }
    prints(wick.arange(6), "tensor({0, 1, 2, 3,", "        4, 5}, int64 [6])")
  end)

  it("leaves out the middle of a large tensor", function()
    prints(wick.arange(2000), "tensor({   0,    1,    2, ..., 1997, 1998, 1999}, int64 [2000])")
    assert(#tostring(wick.zeros(1):expand(1e6, 1e6)) < 400)
    wick.set_printoptions { threshold = 4, edgeitems = 1, precision = 1 }
    prints(
      wick.arange(9):reshape(3, 3) + 0.5,
      "tensor({{0.5, ..., 2.5},",
      "        ...,",
      "        {6.5, ..., 8.5}}, float32 [3, 3])"
    )
  end)

  it("keeps its settings when new ones are refused", function()
    expect.error(function() wick.set_printoptions { precision = 99, threshold = 0 } end, "0 to 17")
    expect.error(function() wick.set_printoptions { digits = 2 } end, "unknown option")
    prints(wick.tensor(0.5), "tensor(0.5000, float32 [])")
  end)
end)

describe("under a locale with a decimal comma", function()
  local folder = shell.scratch_folder()

  it("a tensor prints with points", function()
    folder:write(
      "comma",
      'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    folder:write(
      "print.lua",
      [[if not os.setlocale("xx_XX", "numeric") then return end
        print(("%.1f"):format(1 / 2), wick.tensor { 3 / 2, 2 }, wick.tensor(1 / 4e6))]]
    )
    local run = folder:run "localedef -c -i ./comma ./xx_XX; LOCPATH=$PWD wick print.lua"
    if run.status == 0 and run.out == "" then pending "localedef could not build a locale" end
    expect.equal(
      run.out,
      (jit and "0.5" or "0,5") -- LuaJIT itself ignores the locale
        .. "\ttensor({1.5000, 2.0000}, float32 [2])\ttensor(2.5000e-07, float32 [])\n"
    )
  end)
end)
