"""Picking and writing by index tensors and masks."""

from math import inf, nan

import torch
from samples import at, bools, const, ints, rand, sample, tensor


def positions(data: object, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return tensor(data, dtype)


x, cube, vector, scalar = rand(3, 4), rand(2, 3, 2), rand(4), tensor(0.625)
mask, row_mask = bools(3, 4), tensor([True, False, True], torch.bool)
rows, columns, nothing = positions([3, 1, -1]), positions([[2], [-4]]), positions([])
SIZES = [torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64]
BIG = 2**53 + 1


def zero_based(index: torch.Tensor) -> torch.Tensor:
    return index if index.dtype == torch.bool else index.long() - (index > 0).long()


def key(*indices: torch.Tensor | None) -> tuple[torch.Tensor | slice, ...]:
    return tuple(slice(None) if index is None else zero_based(index) for index in indices)


def assigned(x: torch.Tensor, place: object, values: object) -> torch.Tensor:
    result = x.clone()
    result[place] = values
    return result


def shrink(ids: torch.Tensor, weight: torch.Tensor, power: float) -> tuple[torch.Tensor, ...]:
    weight = weight * 1
    return torch.nn.functional.embedding(ids, weight, None, 1.5, power), weight


pair = positions([2, 1])
SUBSCRIPTS = [
    (x, [positions([3, 1])]),
    (x, [None, columns]),
    (x, [positions([3, 1, 2]), columns]),
    (x, [positions(2), positions([4, 1], torch.uint8)]),
    (x, [mask]),
    (x, [row_mask]),
    (x, [row_mask, pair]),
    (x, [nothing]),
    (cube, [pair, None, positions([[1], [2]], torch.int32)]),
    (cube, [None, positions([3, 1]), pair]),
    (cube, [None, bools(3, 2)]),
    (vector, [tensor(True, torch.bool)]),
    (scalar, [tensor(False, torch.bool)]),
]
for table, indices in SUBSCRIPTS:
    where = key(*indices)
    sample("index", table, indices).ref(lambda x, *_, k=where: x[k])
    values = rand(*table[where].shape)
    sample("index_put", table, indices, values).ref(lambda x, *r, k=where: assigned(x, k, r[-1]))
    sample("index_put", table, indices, 1.5).ref(lambda x, *_, k=where: assigned(x, k, 1.5))
sample("index", x, [rows]).ref(lambda x, i: x[key(i)])
sample("index_put", x, [at(rows)], rand(3, 4), True)
sample("index_put", x, [at(rows), at(columns)], rand(3), True)
sample("index_put", x, [mask], scalar, True)
sample("index_put", x, [mask], scalar)
sample("index_put", x, [row_mask], vector)
# Only the last write to row 3 reaches the result, so only it has a gradient.
sample("index_put", x, [rows], rand(3, 4)).ref(lambda x, _, v: torch.stack([v[1], x[1], v[2]]))
for dtype in SIZES:
    whole = ints(3, 4, low=0, high=3, dtype=dtype)
    sample("index", whole, [rows, columns]).ref(lambda x, *i: x[key(*i)])
    sample("index_put", whole, [at(pair), at(pair)], tensor([1, 0], dtype))
    sample("index_put", whole, [at(rows)], ints(4, low=0, high=3, dtype=dtype), True)
for index in pair, row_mask:
    sample("index_put", ints(3), [index], BIG).ref(lambda x, i: assigned(x, key(i), BIG))

sample("read = function(x, i) return x[{2, i, {1, 1}}] end", cube, rows).ref(
    lambda x, i: x[1, zero_based(i), :1]
)
sample("read = function(x) return x[x:gt(0)] end", x).ref(lambda x: x[x > 0])
WRITE = "write = function(x, i, v) local y = x * 2 y[%s] = v return y * x end"
sample(WRITE % "{{2, 3}, i}", x, pair, rand(1, 2, 1)).ref(
    lambda x, i, v: assigned(x * 2, (slice(1, 3), i - 1), v) * x
)
sample(WRITE % "i", x, mask, scalar).ref(lambda x, i, v: assigned(x * 2, i, v) * x)
sample(WRITE % "{2, i}", x, bools(4), tensor([0.5])).ref(
    lambda x, i, v: assigned(x * 2, (1, i), v) * x
)
sample("write = function(x, i) local y = x * 2 y[i] = y return y end", x, positions([2, 3, 1])).ref(
    lambda x, i: assigned(x * 2, i - 1, x * 2)
)

for value in bools(2, 3, 2), const(tensor([0, nan, -0.0, 1e-3])), ints(3, 0), tensor(2, torch.int8):
    sample("nonzero", value).positions(1)
sample("nonzero", mask, as_tuple=True).positions(1, 2)
sample("nonzero", tensor(2, torch.int8), as_tuple=True).positions(1)

for value, chosen in (x, mask), (x, bools(4)), (vector, mask), (scalar, tensor(True, torch.bool)):
    sample("masked_select", value, chosen)
sample("masked_fill", x, mask, 0.5)
sample("masked_fill", x, bools(4), scalar)
sample("masked_fill", const(x), mask, -inf)
sample("masked_fill", ints(3, 4), mask, BIG)
sample("masked_fill", ints(3, 4, dtype=torch.int8), mask, 2.0)
sample("masked_fill", bools(3, 4), mask, 1)

repeats = positions([3, 1, 3, 2, 3])
for table, dim, index in [
    (x, 1, repeats),
    (x, -1, repeats.int()),
    (cube, 2, positions(2)),
    (x, 2, nothing),
    (scalar, 1, positions([1])),
    (ints(3, 2, 2, low=0, high=255, dtype=torch.uint8), 1, repeats),
]:
    sample("index_select", table, at(dim), at(index))
sample("index_add", x, at(1), at(repeats), rand(5, 4))
sample("index_add", x, at(2), at(repeats), rand(3, 5), alpha=-0.5)
sample("index_add", ints(3), at(1), at(repeats), ints(5), alpha=2)
sample("index_add", scalar, at(1), at(positions(1)), tensor(0.25))

for table, dim, index in [
    (x, 2, ints(3, 2, low=1, high=4)),
    (x, 1, ints(5, 3, low=1, high=3)),
    (cube, -2, ints(2, 4, 1, low=1, high=3)),
    (vector, 1, ints(0)),
    (scalar, 1, positions(1)),
]:
    sample("gather", table, at(dim), at(index))
    sample("scatter_add", table, at(dim), at(index), rand(*index.shape))
    sample("scatter", table, at(dim), at(index), -3)
sample("gather", ints(3, 4, dtype=torch.int16), at(2), at(ints(3, 2, low=1, high=4)))
distinct = positions([[4, 1], [2, 3]])
sample("scatter", x, at(2), at(distinct), rand(2, 2))
sample("scatter", ints(4, 2), at(1), at(distinct), ints(3, 3))
# PyTorch has no gradient for a src that is larger than the index.
sample("scatter_add", x, at(2), at(distinct), rand(3, 3)).like(
    lambda x, dim, index, src: x.scatter_add(dim, index, src[:2, :2])
)

ids = positions([[3, 1, 3], [2, 3, 1]])
sample("nn.embedding", at(ids), x)
sample("nn.embedding", at(positions(2, torch.int32)), x)
sample("nn.embedding", at(nothing), x)
# These gradients differ from the derivative on purpose.
sample("nn.embedding", at(ids), x, at(1)).skip("second")
sample("nn.embedding", at(ids), x, padding_idx=at(-1)).skip("second")
sample("nn.embedding", at(ids), x, scale_grad_by_freq=True).skip("second")
SHRINK = "shrink = function(i, w, p) w = w * 1 return wick.nn.embedding(i, w, nil, 1.5, p), w end"
for power in 1.0, 2.0, inf:
    sample(SHRINK, at(pair), x * tensor([[1], [0.125], [1]]), power).like(shrink).skip("second")

sample("nn.one_hot", at(ids), 4)
sample("nn.one_hot", at(ids))
sample("nn.one_hot", at(positions(2)), num_classes=2)
sample("nn.one_hot", at(nothing), 3)
