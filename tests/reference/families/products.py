"""Options of matrix products, contractions, and products of vectors."""

import numpy as np
import torch
from samples import at, bools, ints, rand, sample

a, b, batch = rand(2, 3), rand(3, 4), rand(2, 2, 3)
for name, left, right in (("matmul", batch, b), ("mm", a, b), ("bmm", batch, rand(2, 3, 2))):
    sample(name, left.mT, right, transpose_a=True).ref(lambda x, y: x.mT @ y)
    sample(name, left, right.mT, transpose_b=True, alpha=0.5).ref(lambda x, y: x @ y.mT / 2)
    sample(name, left.mT, right.mT, transpose_a=True, transpose_b=True).ref(lambda x, y: (y @ x).mT)
sample("matmul", rand(3), b.mT, transpose_a=True, transpose_b=True).ref(lambda x, y: x @ y.mT)
sample("matmul", b, rand(3), transpose_a=True, transpose_b=True).ref(lambda x, y: x.mT @ y)
sample("matmul", ints(2, 3), ints(3), alpha=3).ref(lambda x, y: 3 * x @ y)
sample("mv", a, rand(3))
sample("addmv", rand(2), a, rand(3), beta=2, alpha=-1)
sample("addmv", rand(2), rand(2, 0), rand(0))
sample("addr", a, rand(2), rand(3), beta=0, alpha=2)
sample("baddbmm", rand(2, 2, 2), batch, rand(2, 3, 2), beta=0.5, alpha=2)
sample("baddbmm", ints(2), ints(2, 2, 3), ints(2, 3, 2)).skip("in_place")  # it would not fit


def numpy(function):
    return lambda *tensors: function(*(x.numpy() for x in tensors))


sample("dot", rand(4), rand(4)).confirm(numpy(np.dot))
sample("dot", a, rand(2, 3), dim=at(2)).like(torch.linalg.vecdot).confirm(numpy(np.vecdot))
sample("linalg.vecdot", batch, rand(3))
sample("linalg.vecdot", ints(3, 2), ints(3, 1), dim=1).ref(lambda x, y: (x * y).sum(0))
cube = rand(2, 3, 2)
sample("tensordot", cube, rand(3, 2, 2)).confirm(numpy(np.tensordot))
for count in (0, 1):
    sample("tensordot", a, rand(3, 2), count).confirm(
        numpy(lambda x, y, n=count: np.tensordot(x, y, n))
    )
sample("tensordot", cube, batch, dims=at([[2, -1], [3, 1]]))
sample("tensordot", a, rand(1, 2), at([[2], [1]]))
sample("tensordot", rand(2, 0), rand(0, 3), 1)
sample("inner", batch, a)
sample("inner", rand(), a)

sample("cross", rand(3), rand(3))
sample("cross", rand(2, 3, 3), rand(2, 3, 3))
sample("cross", rand(3, 3), rand(1, 3), at(2))
sample("cross", ints(2, 3), ints(2, 3), dim=-1)
sample("cross", rand(0, 3), rand(0, 3))
sample("linalg.cross", rand(3, 3), rand(3, 3))

for left, right in (
    ((2, 3), (2, 2)),
    ((2,), (2, 1, 3)),
    ((2, 2, 2), (3,)),
    ((), (2,)),
    ((), ()),
    ((0, 2), (2, 2)),
    ((2, 1, 1, 2, 1), (2, 1, 2, 2)),
):
    sample("kron", rand(*left), rand(*right))
sample("kron", ints(2, 2), rand(2))

for equation, *shapes in (
    ("ij,jk->ik", (2, 3), (3, 2)),
    ("ij, jk", (2, 3), (3, 2)),
    ("bA", (2, 3)),
    ("ii", (3, 3)),
    ("iji->ji", (2, 3, 2)),
    ("iijii->i", (2, 2, 1, 2, 2)),
    ("ij->", (2, 3)),
    (",i", (), (2,)),
    ("i,j", (2,), (3,)),
    ("ij,ij->ji", (2, 3), (1, 3)),
    ("ij,jk", (2, 1), (3, 2)),
    ("bhqd,bhkd->bqhk", (2, 2, 1, 3), (2, 2, 2, 3)),
    ("...ij,...jk", (2, 1, 2, 2), (3, 2, 1)),
    ("i...i->...i", (2, 3, 2)),
    ("i...,...->i", (2, 2, 3), (3,)),
    ("bi,oij,bj->bo", (2, 3), (2, 3, 2), (2, 2)),
    ("ab,cd,bc,d->a", (2, 3), (2, 2), (3, 2), (2,)),
    ("ijk,kjl->li", (2, 3, 2), (2, 3, 2)),
    ("ij,jk", (2, 0), (0, 3)),
    ("ij,kl->ik", (0, 2), (2, 2)),
):
    sample("einsum", equation, *(rand(*shape) for shape in shapes))
sample("einsum", "ij,j", [a, rand(3)])
sample("einsum", "i,i", ints(3, low=2**40, high=2**41), ints(3))
sample("einsum", "i,j", bools(3), bools(2))
sample("outer", rand(2), rand(3))
