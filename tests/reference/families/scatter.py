"""Picks with other modes, writes that reduce, and coordinates."""

from math import inf, nan

import numpy as np
import torch
from foreign import foreign
from samples import at, bools, const, ints, rand, sample, tensor


def positions(data: object) -> torch.Tensor:
    return tensor(data, torch.int64)


def fitted(index: torch.Tensor, size: int, mode: str) -> torch.Tensor:
    return torch.as_tensor(np.arange(size).take(index.numpy(), mode=mode))


x, cube, vector, scalar = rand(3, 4), rand(2, 3, 2), rand(4), tensor(0.625)
wild = positions([[1, 9], [-2, 5], [-9, 4]])

sample("index_select", cube, 2, at(positions([[3, 1], [-1, 2]]))).ref(lambda x, i: x[:, i])
sample("take", x, at(positions([[12, 1], [-2, 1]])))
sample("take", x, at(positions(5)))
for mode in "clip", "wrap":
    sample("index_select", x, 2, at(wild), mode=mode).ref(
        lambda x, i, mode=mode: x[:, fitted(i, 4, mode)]
    ).confirm(lambda x, i, mode=mode: x.numpy().take(i.numpy(), 1, mode=mode))
    sample("gather", x, 2, at(wild), mode=mode).ref(
        lambda x, i, mode=mode: x.gather(1, fitted(i, 4, mode))
    )
    sample("take", vector, at(wild), mode=mode).ref(lambda x, i, mode=mode: x[fitted(i, 4, mode)])
sample("gather", x, 1, at(positions([[-1, 2, -3]]))).ref(lambda x, i: x.gather(0, i % 3))
sample("take_along_dim", x, at(ints(3, 2, low=1, high=4)), at(2))
sample("take_along_dim", rand(1, 3, 2), at(ints(2, 2, 1, low=1, high=3)), dim=at(2))
sample("take_along_dim", x, at(positions([[7, 2]])))

repeated = positions([[1, 3, 1], [2, 2, 2], [4, 1, 3]])
sample("scatter", x, at(2), at(positions([[4, 1], [2, 3]])), rand(2, 2))
# Only the last of repeated writes reaches the result, so only it has a gradient.
sample("scatter", vector, 1, positions([2, 4, 2]), rand(3)).ref(
    lambda x, _, v: torch.stack([x[0], v[2], x[2], v[1]])
)
sample("scatter", x, at(2), at(repeated), 1.5, reduce="add").ref(
    lambda x, i: x.scatter_add(1, i, x.new_full(i.shape, 1.5))
)
sample("scatter", x, at(2), at(repeated), const(rand(3, 3)), reduce="multiply").like(
    lambda x, dim, index, src, reduce: x.scatter_reduce(dim, index, src, "prod")
)
sample("scatter_add", x, at(2), at(repeated), rand(3, 3))
sample("scatter_add", bools(3, 4), at(2), at(repeated), bools(3, 3))
for reduce in "sum", "prod", "mean", "amax", "amin":
    for include_self in True, False:
        options = {"reduce": reduce, "include_self": include_self}
        sample("scatter_reduce", x, at(2), at(repeated), rand(3, 3), **options)
        sample("scatter_reduce", ints(4), at(1), at(repeated[0]), ints(3), **options)
    sample("scatter_reduce", scalar, at(1), at(positions(1)), tensor(0.25), reduce)
    sample("scatter_reduce", vector, at(1), at(positions([])), rand(0), reduce)
    if reduce != "sum":
        sample("index_reduce", x, at(1), at(repeated[0]), rand(3, 4), reduce)
sample("index_reduce", cube, at(-2), at(repeated[1]), rand(2, 3, 2), "amax", include_self=False)
pairs = at(positions([1, 1, 2, 2, 3, 3]))
factors = tensor([0, 2, 0, 0, 1.5, 2])
sample("scatter_reduce", tensor([3, 0.5, 0, 0]), at(1), pairs, factors, "prod")
for reduce in "amax", "amin":
    # Ties are kinks.
    sample("scatter_reduce", tensor([2, 0, 1.5, 1]), at(1), pairs, factors, reduce).skip("second")
    odd = const(tensor([nan, 1, 1, nan, inf, -inf]))
    sample("scatter_reduce", const(tensor([0, 0, 0, nan])), at(1), pairs, odd, reduce)
    for dtype in torch.uint8, torch.int32, torch.bool:
        small = (ints(size, low=0, high=2, dtype=dtype) for size in (4, 6))
        sample("scatter_reduce", next(small), at(1), pairs, next(small), reduce, include_self=False)

sample("index_copy", x, at(2), at(positions([4, 1])), rand(3, 2))
sample("index_copy", ints(3), at(1), at(positions(2)), ints(1))
sample("index_copy", rand(2, 2), 1, positions([2, 2]), rand(2, 2)).ref(
    lambda x, _, v: torch.stack([x[0], v[1]])
)
sample("index_add", x, at(1), at(repeated[0]), rand(3, 4))
sample("index_fill", x, at(2), at(repeated[0]), -1.5)
sample("index_fill", x, at(1), at(positions([3, 1])), scalar)
sample("masked_scatter", x, bools(3, 4), rand(4, 3))
sample("masked_scatter", ints(3, 4), bools(4), ints(12))
sample("masked_scatter", x, torch.zeros(3, 4, dtype=torch.bool), rand(0))


@foreign("paddle")
def gather_nd(x, index):
    return paddle.gather_nd(paddle.to_tensor(x), paddle.to_tensor(index))


@foreign("paddle")
def scatter_nd_add(*arrays):
    return paddle.scatter_nd_add(*map(paddle.to_tensor, arrays))


@foreign("paddle")
def scatter_nd(index, updates, shape):
    return paddle.scatter_nd(paddle.to_tensor(index), paddle.to_tensor(updates), shape)


@foreign("paddle")
def multiplex(*arrays):
    *inputs, index = map(paddle.to_tensor, arrays)
    return paddle.multiplex(inputs, index.reshape([-1, 1]).astype("int32"))


for index in [[2, 3], [1, 1], [2, 3]], [[[2]], [[1]]], [[2, 3, 1]], [1, 2]:
    where = positions(index)
    updates = rand(*where.shape[:-1], *cube.shape[where.shape[-1] :])
    sample("gather_nd", cube, at(where)).ref(lambda x, i: x[i.unbind(-1)]).confirm(gather_nd)
    sample("scatter_nd_add", cube, at(where), updates).ref(
        lambda x, i, v: x.index_put(i.unbind(-1), v, True)
    ).confirm(scatter_nd_add)
    sample("scatter_nd", at(where), updates, [2, 3, 2]).ref(
        lambda i, v: v.new_zeros(2, 3, 2).index_put(i.unbind(-1), v, True)
    ).confirm(scatter_nd, shape=[2, 3, 2])
sample("gather_nd", vector, ints(2, 0)).ref(lambda x, _: x.expand(2, 4)).confirm(gather_nd)
sample("scatter_nd_add", vector, ints(2, 0), rand(2, 4)).ref(lambda x, _, v: x + v.sum(0))
for index in [2, 1, 2], [[1], [2], [2]]:
    sample("multiplex", [x, rand(3, 4)], at(positions(index))).ref(
        lambda a, b, i: torch.stack([a, b])[i.flatten(), torch.arange(3)]
    ).confirm(multiplex)

for mode, order, index in ("raise", "C", repeated), ("clip", "F", wild), ("wrap", "C", wild):
    sample("ravel_multi_index", [at(row) for row in index], [3, 2, 4], mode, order).like(
        lambda rows, *rest: torch.as_tensor(np.ravel_multi_index([r.numpy() for r in rows], *rest))
    ).positions(1)
for order, shape in ("C", [3, 2, 4]), ("F", [3, 2, 4]), ("C", [2**29, 3, 2**28]):
    flat = positions([[1, 24], [7, np.prod(shape) - 2]])
    sample("unravel_index", at(flat), shape, order).like(
        lambda flat, *rest: [torch.tensor(part) for part in np.unravel_index(flat.numpy(), *rest)]
    ).positions(1, 2, 3)


@foreign("mxnet")
def one_hot(labels, on, off, dtype):
    return mx.nd.one_hot(mx.nd.array(labels), 3, on, off, dtype)


for on, off, dtype in (0.75, 0.125, "float32"), (5, -1, "int32"), (1, 0, "uint8"):
    for labels, allowed in (repeated[:2], False), (wild, True):
        options = {"on_value": on, "off_value": off, "allow_out_of_range": allowed}
        sample("nn.one_hot", at(labels), 3, dtype=dtype, **options).ref(
            lambda labels, how=(on, off, dtype): torch.as_tensor(one_hot(labels, *how))
        )
