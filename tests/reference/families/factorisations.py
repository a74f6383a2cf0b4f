"""Factorisations and solvers."""

import math

import torch
from samples import at, const, rand, sample, tensor


def sound(*shape):
    """Well conditioned, with distinct singular values, and with rows that pivoting must move."""
    rows, columns = shape[-2:]
    steps = torch.eye(rows, columns).double() * (3 + 2 * torch.arange(columns))
    return (rand(*shape, low=-1, high=1) + steps).roll(1, -2)


def heavy(*shape):
    return sound(*shape).roll(-1, -2)


one, two, tall, wide = sound(3, 3), sound(2, 3, 3), sound(2, 4, 2), sound(2, 2, 4)
none, hollow = rand(0, 2, 2), rand(2, 0, 0)
singular = tensor([[1, 2, 3], [2, 4, 6], [1, 0, 1]])
triangles = heavy(2, 3, 3)

SYMMETRIC = "linalg.%s = function(x) return wick.linalg.%s(x + x:transpose(-2, -1)) end"
for name in ("cholesky", "eigvalsh"):
    function = getattr(torch.linalg, name)
    sample(SYMMETRIC % (name, name), triangles).ref(lambda x, f=function: f(x + x.mT))
    sample(f"linalg.{name}", hollow)
for upper in (False, True):
    # One triangle is read, but the gradient is that of a symmetric matrix.
    sample("linalg.cholesky", triangles, upper=upper).skip("second")
    sample("linalg.eigvalsh", triangles, "U" if upper else "L").skip("second")
    part = torch.triu if upper else torch.tril
    sample("linalg.cholesky_inverse", triangles, upper).like(
        lambda x, upper, part=part: torch.cholesky_inverse(part(x), upper)
    )
    sample("linalg.cholesky_solve", rand(3, 2), triangles, upper).like(
        lambda b, x, upper, part=part: torch.cholesky_solve(b, part(x), upper)
    )
    for left in (False, True):
        b = rand(3, 2) if left else rand(2, 1, 3)
        sample("linalg.solve_triangular", triangles, b, upper=upper, left=left)
        sample(
            "linalg.solve_triangular", triangles[0], b, upper=upper, left=left, transpose=True
        ).like(
            lambda x, b, upper, left, transpose: torch.linalg.solve_triangular(
                x.mT, b, upper=not upper, left=left
            )
        )
sample("linalg.cholesky_ex", triangles).skip("second")
sample("linalg.solve_triangular", triangles, rand(3, 1), upper=False, unitriangular=True)
sample("linalg.solve_triangular", triangles, rand(3, 0), upper=True)

for x in (two, tall, wide, none, rand(2, 0), rand(0, 2)):
    sample("linalg.lu_factor", x)
    sample("linalg.lu", x)
    sample("linalg.qr", x)
sample("linalg.lu_factor_ex", two)
sample("linalg.lu_factor_ex", const(torch.stack([one, singular])))
sample("linalg.lu", const(singular))
factors, pivots = torch.linalg.lu_factor(two)
factors = (factors * 128).round() / 128
for left in (False, True):
    for adjoint in (False, True):
        sample("linalg.lu_solve", factors, pivots, rand(3, 3), left=left, adjoint=adjoint)
sample("linalg.qr", const(tall), "complete")
sample("linalg.qr", const(rand(2, 0)), "complete")
sample("linalg.qr", const(tall), "r")
for index, name in enumerate(("q", "r")):
    sample(f"only_{name} = function(x) return ({{wick.linalg.qr(x)}})[{index + 1}] end", wide).ref(
        lambda x, index=index: torch.linalg.qr(x)[index]
    )

for x in (one, two, sound(1, 1), none, hollow):
    for name in ("inv", "det", "slogdet"):
        sample(f"linalg.{name}", x)
sample("inverse", one)
sample("det", one)
sample("logdet", triangles)
sample("logdet", const(-triangles))
sample("linalg.slogdet", const(singular))
for name, function in (("inv", torch.linalg.inv), ("det", torch.linalg.det)):
    sample(f"linalg.{name}", const(tensor([[[1, 0], [math.nan, math.nan]], [[2, 0], [0, 4]]]))).ref(
        lambda x, f=function: f(x.where(x.sum((1, 2), True).isfinite(), math.nan))
    )

for x, b in (
    (one, rand(3, 2)),
    (one, rand(3)),
    (two, rand(2, 3)),
    (one, rand(2, 3, 1)),
    (two, rand(3)),
):
    sample("linalg.solve", x, b)
sample("linalg.solve", two, rand(1, 3), left=False)
sample("linalg.solve", hollow, rand(0, 2))
for n in (0, 1, 5, -2):
    sample("linalg.matrix_power", one / 4, n)


def svd(x, full_matrices=True):
    """With wick's signs."""
    u, s, vh = torch.linalg.svd(x, full_matrices)
    signs = u.gather(-2, u.abs().argmax(-2, keepdim=True)).sign()
    return u * signs, s, vh * signs.mT


sample("linalg.svd", two).like(svd)
for x in (tall, wide):
    sample("linalg.svd", x, False).like(svd)
    sample("linalg.svdvals", x)
    for index, name in ((0, "u"), (2, "vh")):
        sample(
            f"only_{name} = function(x) return ({{wick.linalg.svd(x, false)}})[{index + 1}] end",
            x[0],
        ).ref(lambda x, index=index: svd(x, False)[index])
sample("linalg.svd", none)
sample("linalg.svd", rand(0, 2), False)

for x in (tall, wide, torch.eye(2).double(), rand(0, 2)):
    sample("linalg.pinv", x)
sample("linalg.pinv", singular, rtol=1e-4).skip("half")  # rounding would raise the rank
sample("linalg.pinv", const(one), atol=4)
sample("linalg.pinv", const(triangles), hermitian=True)
sample("linalg.matrix_rank", torch.stack([one, singular, 0 * one]))
sample("linalg.matrix_rank", one, atol=4)
sample("linalg.matrix_rank", triangles, rtol=0.6, hermitian=True)
sample("linalg.lstsq", tall, rand(2, 4, 2))
sample("linalg.lstsq", wide, rand(2, 2))
sample("linalg.lstsq", const(singular), const(rand(3)), 1e-4)
for x, b in ((tall[0], rand(4, 2)), (wide[0], rand(2, 1))):
    sample("linalg.lstsq", x, b, driver="gels")
    sample("linalg.lstsq", x, b, driver="gelsd").skip("second")  # singular_values have no gradient

for order in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
    sample("linalg.matrix_norm", tall, order)
sample("linalg.matrix_norm", tall, 1, at([3, 1]), True)
sample("linalg.matrix_norm", rand(0, 2), 2)
sample("linalg.vector_norm", tall, 3, at([1, 3]))
sample("linalg.norm", tall)
sample("linalg.norm", one, 2)
sample("linalg.norm", one, 1, at(2), True)
