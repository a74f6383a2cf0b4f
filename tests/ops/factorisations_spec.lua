local expect = require "tests.support.expect"
local samples = require "tests.support.samples"
local testing = require "wick.testing"
local wick = require "wick"

local linalg = wick.linalg

samples.describe("blas", {
  ["linalg.gemm"] = "#gemm",
  ["linalg.trmm"] = "#triangular_matmul",
  ["linalg.syrk"] = "#syrk",
  ["linalg.sumlogdiag"] = "#sumlogdiag",
  ["linalg.khatri_rao"] = "#khatri_rao",
  ["linalg.lq"] = "#lq",
  ["linalg.eigh"] = "#eigh",
})

local tags = {
  ["linalg.cholesky"] = "#cholesky",
  ["linalg.cholesky_inverse"] = "#cholesky_inverse",
  ["linalg.inv"] = "#inverse",
  ["linalg.lu"] = "#lu",
  ["linalg.lu_factor"] = "#lu",
  ["linalg.lu_factor_ex"] = "#lu",
  ["linalg.solve_triangular"] = "#triangular_solve",
}
for name in ("svd qr solve lstsq pinv det slogdet"):gmatch "%S+" do
  tags["linalg." .. name] = "#decompositions"
end
samples.describe("factorisations", tags)

local function double(data) return wick.tensor(data, { dtype = "float64" }) end
local function transposed(x) return x:transpose(-2, -1) end

-- Identities, but for one matrix of zeros in the second row and one in the third.
local function with_zero_items(n)
  local batch = wick.eye(n):tile(3, 2, 1, 1)
  batch[{ 2, 1 }], batch[{ 3, 2 }] = 0, 0
  return batch
end

describe("a matrix that cannot be factored", function()
  local threads = wick.get_num_threads()
  after_each(function() wick.set_num_threads(threads) end)

  local function is_named(name, cause, fn)
    wick.set_num_threads(4)
    for _, n in ipairs { 2, 64 } do
      local batch = with_zero_items(n)
      expect.error(function() fn(batch) end, name .. ": batch item [2, 1]: the matrix is " .. cause)
      expect.error(function() fn(batch[2][1]) end, name .. ": the matrix is " .. cause)
      expect.error(function() wick.compile(fn)(batch) end, name, "batch item [2, 1]", cause)
    end
  end

  it("is named by cholesky #cholesky", function()
    is_named("linalg.cholesky", "not positive-definite", linalg.cholesky)
    local _, info = linalg.cholesky_ex { { { 1, 2 }, { 2, 1 } }, { { 1, 0 }, { 0 / 0, 1 } } }
    expect.equal(info:totable(), { 2, 2 })
  end)

  it("is named by inv #inverse", function() is_named("linalg.inv", "singular", linalg.inv) end)

  it("is named by the solvers #decompositions", function()
    for name, options in pairs {
      solve = { left = true },
      solve_triangular = { upper = true },
      lstsq = { driver = "gels" },
    } do
      is_named("linalg." .. name, "singular", function(a) return linalg[name](a, a, options) end)
    end
    is_named("linalg.lu_factor", "singular", linalg.lu_factor)
    is_named("linalg.cholesky_inverse", "singular", linalg.cholesky_inverse)
  end)

  it("never reaches LAPACK with a NaN or an infinity", function()
    for _, bad in ipairs { 0 / 0, math.huge } do
      local batch = wick.eye(3):tile(2, 1, 1)
      batch:set(2, 3, 1, bad)
      for name in ("cholesky eigh eigvalsh svd svdvals pinv matrix_rank"):gmatch "%S+" do
        expect.error(function() linalg[name](batch) end, "batch item [2]: the matrix has a NaN")
      end
      for name in ("inv det qr lu_factor"):gmatch "%S+" do
        local result = linalg[name](batch)
        assert(result[1]:isfinite():all():item() and result[2]:isnan():all():item(), name)
      end
    end
  end)
end)

describe("linear algebra", function()
  it("names wrong arguments", function()
    local a, square = wick.ones(2, 3), wick.eye(2)
    expect.error(function() linalg.inv(a) end, "linalg.inv: A must be square", "[2, 3]")
    expect.error(function() linalg.svd(a[1]) end, "linalg.svd: A must have at least 2 dims")
    expect.error(function() linalg.det(square:long()) end, "A must be floating-point")
    expect.error(function() linalg.solve(square, a:t()) end, "must have equally many rows")
    expect.error(function() linalg.solve(square, a:double()) end, "must have one dtype")
    expect.error(function() linalg.lu_solve(square, { 1, 3 }, a) end, "pivot 3")
    expect.error(function() linalg.lu_solve(square, { 0, 1 }, a) end, "positions start at 1")
    expect.error(function() linalg.svdvals(a[1][1]:expand(2 ^ 32, 1)) end, "too large for LAPACK")
    local q = linalg.qr(a:t():requires_grad_(), "complete")
    expect.error(function() q:sum():backward() end, "only the reduced QR")
  end)

  for dtype, tolerance in pairs { float32 = 2e-4, float64 = 1e-12 } do
    it("factors large matrices on several threads in " .. dtype, function()
      local function close(a, b) testing.assert_close(a, b, { rtol = 0, atol = tolerance }) end
      wick.manual_seed(1)
      for _, shape in ipairs { { 2, 140, 131 }, { 2, 30, 150 } } do
        local a, k = wick.randn(shape, { dtype = dtype }) / 4, math.min(shape[2], shape[3])
        local p, l, u = linalg.lu(a)
        close(p:matmul(l):matmul(u), a)
        close(wick.matmul(linalg.qr(a, "complete")), a)
        local left, values, right = linalg.svd(a)
        close((left:narrow(3, 1, k) * values:unsqueeze(2)):matmul(right:narrow(2, 1, k)), a)
        close(linalg.syrk(right), wick.eye(shape[3], { dtype = dtype }):expand_as(right))
        local positive = linalg.syrk(a) / 8 + wick.eye(shape[2])
        close(linalg.syrk(linalg.cholesky(positive)), positive)
        close(positive:matmul(linalg.solve(positive, a)), a)
        local eigenvalues, vectors = linalg.eigh(positive)
        close((vectors * eigenvalues:unsqueeze(2)):matmul(transposed(vectors)), positive)
      end
    end)
  end

  it("completes the bases of an empty matrix", function()
    expect.equal(linalg.svd(wick.ones(2, 0)), wick.eye(2))
    expect.equal(select(3, linalg.svd(wick.ones(0, 2))), wick.eye(2))
  end)

  it("has determinants that do not overflow on the way", function()
    local a = double({ 2 ^ 900, 2 ^ 900, 2 ^ -900, -2 ^ -900 }):diag()
    expect.equal(linalg.det(a):item(), -1)
    local sign, size = linalg.slogdet(a[{ { 1, 2 }, { 1, 2 } }])
    testing.assert_close({ sign:item(), size:item() }, { 1, 1800 * math.log(2) })
  end)

  it("gives the cofactors as the gradient of a singular determinant", function()
    for _, case in ipairs {
      { { { 1, 2 }, { 2, 4 } }, { { 4, -2 }, { -2, 1 } } },
      { { { 0, 3 }, { 0, 0 } }, { { 0, 0 }, { -3, 0 } } },
      { { { 0, 0 }, { 0, 0 } }, { { 0, 0 }, { 0, 0 } } },
      { { { 0 } }, { { 1 } } },
    } do
      local a = double(case[1]):requires_grad_()
      testing.assert_close(wick.grad(linalg.det(a), a), double(case[2]), { atol = 1e-14, rtol = 0 })
    end
  end)

  it("has its public names in programs", function()
    local program = wick.static.trace(linalg.inv, { wick.spec("a", { "n", "n" }) })
    expect.equal(program.nodes[1].op, "linalg.inv")
    expect.equal(program(2 * wick.eye(3)), wick.eye(3) / 2)
    assert(wick["linalg.inv"] == nil and wick.eye(1)["linalg.inv"] == nil)
  end)
end)
