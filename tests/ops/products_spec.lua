local expect = require "tests.support.expect"
local samples = require "tests.support.samples"
local wick = require "wick"

local einsum, ones = wick.einsum, wick.ones

samples.describe("products", {
  matmul = "#matmul",
  mm = "#matmul",
  bmm = "#bmm",
  dot = "#dot",
  tensordot = "#dot",
  cross = "#cross",
  kron = "#kron",
  einsum = "#einsum",
  outer = "#einsum",
})

local function refuses(message, fn, ...)
  local args = { ... }
  expect.error(function() fn(require("wick.testing.values").unpack(args)) end, message)
end

describe("einsum", function()
  it("says what is wrong with an equation", function()
    local a = ones(2, 3)
    refuses("einsum: the equation has subscripts for 2 operands, got 1", einsum, "ij,jk", a)
    refuses("operand 1 has 1 subscripts but the shape [2, 3]", einsum, "i", a)
    refuses("subscript j has size 2 in operand 2, but 3 before it", einsum, "ij,jk", a, a)
    refuses("subscript ... has size 2 in operand 2", einsum, "...,...", a, ones(2))
    refuses("subscript i is repeated for unequal dims", einsum, "ii", a)
    refuses("no operand has the output's subscript k", einsum, "ij->k", a)
    refuses("the output repeats subscript i", einsum, "ij->ii", a)
    refuses("goes on after its output", einsum, "ij->i,j", a)
    refuses("at most 8 dims", einsum, "abcde,fghij", ones(1, 1, 1, 1, 1), ones(1, 1, 1, 1, 1))
    refuses("takes 1 to 64 operands", einsum, "", {})
    for _, equation in ipairs { "i1", "i..j", "......", "i-j", "i>j" } do
      refuses('subscripts are letters and at most one "..."', einsum, equation, a)
    end
  end)

  it("gives a result or an error for any equation", function()
    local pieces = { "i", "j", "k", "i", ",", ",", "...", "->", " ", ">", "-", "." }
    local operands = { ones {}, ones(2), ones(2, 2), ones(1, 2, 2), ones(0, 2), ones(1) }
    for _ = 1, 3000 do
      local equation, given = "", {}
      for _ = 1, math.random(0, 7) do
        equation = equation .. pieces[math.random(#pieces)]
      end
      for i = 1, math.random(3) do
        given[i] = operands[math.random(#operands)]
      end
      local ok, problem = pcall(einsum, equation, given)
      assert(ok or problem:find "einsum: ", problem)
    end
  end)

  it("contracts in an order that keeps results small", function()
    local u, m = ones(1500), ones(1500, 2)
    wick.set_memory_limit(wick.memory_stats().live_bytes + 2 ^ 20)
    local ok, result = pcall(einsum, "ik,jk,i,j->", m, m, u, u)
    wick.set_memory_limit(nil)
    assert(ok, result)
    expect.equal(result:item(), 2 * 1500 * 1500)
  end)

  it("keeps the intermediate results of 16-bit floats wide", function()
    local large = wick.full({ 2 }, 1024, { dtype = "float16" })
    expect.equal(einsum("i,i,j->j", large, large, large / 2 ^ 20):totable(), { 2048, 2048 })
  end)
end)

describe("products", function()
  it("name what does not fit", function()
    local a = ones(2, 3)
    refuses("cannot contract dim 2 of [2, 3] with dim 1 of [2, 3]", wick.tensordot, a, a, 1)
    refuses("cannot contract 3 dims", wick.tensordot, a, a, 3)
    refuses("dims must be a count of dims or two lists", wick.tensordot, a, a, 2 ^ 40)
    refuses("have 2 and 1 items", wick.tensordot, a, a, { { 1, 2 }, { 1 } })
    refuses("cross: dim 1 of [2, 3] and [2, 3] must have size 3", wick.cross, a, a, 1)
    refuses("mv: expected a matrix and a vector", wick.mv, a, a)
    refuses("input [3] does not fit the product [2]", wick.addmv, ones(3), a, ones(3))
    refuses("alpha must be an integer", wick.mm, a:long(), a:t():long(), { alpha = 0.5 })
    refuses("linalg.khatri_rao: expected matrices", wick.linalg.khatri_rao, a, a:t())
    refuses("axis cannot be the last dim", wick.linalg.gemm, a, a, { axis = 2 })
  end)
end)
