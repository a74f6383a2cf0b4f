"""The matrix functions that come from MXNet, as formulas that it confirms."""

import functools

import torch
from foreign import foreign
from samples import rand, sample, tensor


@foreign("mxnet")
def mxnet(*arrays, name, **options):
    function = mx.nd.khatri_rao if name == "khatri_rao" else getattr(mx.nd.linalg, name)
    return function(*[mx.nd.array(x, dtype="float64") for x in arrays], **options)


def like_mxnet(name, formula, *tensors, **options):
    stated = sample(f"linalg.{name}", *tensors, **options).like(formula)
    return stated.confirm(
        mxnet, name="gemm2" if (name, len(tensors)) == ("gemm", 2) else name, **options
    )


def flip(x, flag):
    return x.mT if flag else x


def gemm(a, b, c=0, transpose_a=False, transpose_b=False, alpha=1, beta=1, axis=-2):
    a, b = flip(a.transpose(axis, -2), transpose_a), flip(b.transpose(axis, -2), transpose_b)
    return alpha * (a @ b).transpose(axis, -2) + beta * c


like_mxnet("gemm", gemm, rand(2, 3), rand(3, 2), rand(2, 2))
like_mxnet("gemm", gemm, rand(2, 3, 2), rand(2, 3, 1), transpose_a=True, alpha=2)
like_mxnet(
    "gemm", gemm, rand(2, 2, 3), rand(2, 1, 3), rand(2, 2, 1), transpose_b=True, alpha=4, beta=7
)
like_mxnet("gemm", gemm, rand(2, 2, 1, 3), rand(3, 2, 1, 2), rand(2, 2, 1, 2), axis=-4, beta=0.5)
like_mxnet("gemm", gemm, rand(3, 2, 2), rand(1, 2, 3), transpose_a=True, transpose_b=True, axis=-3)


def trmm(a, b, transpose=False, rightside=False, lower=True, alpha=1):
    a = flip(a.tril() if lower else a.triu(), transpose)
    return alpha * (b @ a if rightside else a @ b)


square = rand(2, 3, 3)
like_mxnet("trmm", trmm, square, rand(2, 3, 2))
like_mxnet("trmm", trmm, square, rand(2, 3, 2), transpose=True, lower=False)
like_mxnet("trmm", trmm, square, rand(2, 1, 3), rightside=True, alpha=-2)
like_mxnet("trmm", trmm, square, rand(2, 1, 3), rightside=True, transpose=True)


def syrk(a, transpose=False, alpha=1):
    return alpha * flip(a, transpose) @ flip(a, not transpose)


like_mxnet("syrk", syrk, rand(2, 2, 3), alpha=1.5)
like_mxnet("syrk", syrk, rand(2, 2, 3), transpose=True)

for shape in ((3, 3), (2, 2, 2)):
    like_mxnet("sumlogdiag", lambda a: a.diagonal(0, -2, -1).log().sum(-1), rand(*shape, low=0.5))


def khatri_rao(*matrices):
    columns = zip(*(x.T.contiguous() for x in matrices), strict=True)
    return torch.stack([functools.reduce(torch.kron, column) for column in columns], 1)


for rows in ((2,), (2, 3), (2, 1, 3)):
    like_mxnet("khatri_rao", khatri_rao, *(rand(count, 2) for count in rows))


def lq(a):
    q, r = torch.linalg.qr(a.mT)
    return r.mT, q.mT


for x in (rand(2, 2, 4), rand(3, 3) + 3 * torch.eye(3)):
    sample("linalg.lq", x).like(lq).confirm(lambda x: mxnet(x, name="gelqf")[::-1])


def eigh(a, UPLO="L"):
    values, vectors = torch.linalg.eigh(a, UPLO)
    return values, vectors * vectors.gather(-2, vectors.abs().argmax(-2, keepdim=True)).sign()


def syevd(x):
    vectors, values = mxnet(x, name="syevd")
    return values, vectors.mT


spread = rand(2, 3, 3, low=-1, high=1) + torch.diag(tensor([4, -3, 0]))
sample(
    "linalg.eigh = function(x) return wick.linalg.eigh(x + x:transpose(-2, -1)) end", spread
).ref(lambda x: eigh(x + x.mT)).confirm(lambda x: syevd(x + x.mT))
for triangle in "LU":
    # One triangle is read, but the gradient is that of a symmetric matrix.
    sample("linalg.eigh", spread, triangle).like(eigh).skip("second")
sample("linalg.eigh", rand(2, 0, 0))
