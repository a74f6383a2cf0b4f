"""Sorting, picking by rank and searching."""

from math import inf, nan

import numpy as np
import torch
from samples import at, bools, const, ints, rand, sample, tensor

x, cube, scalar, long = rand(3, 4), rand(2, 3, 2), rand(), rand(90)
special = tensor([[1, nan, -inf, 0.0, -0.0, inf], [-0.0, 2, nan, 0.0, -nan, 2]])
huge = tensor([2**53 + 1, 2**63 - 1, 2**53, -(2**63), 2**53 + 2], torch.int64)

for name, result in ("sort", 2), ("argsort", 1):
    sample(name, x).positions(result)
    sample(name, cube, at(2), True).positions(result)
    sample(name, scalar).positions(result)
    sample(name, rand(2, 0)).positions(result)
    sample(name, huge).positions(result)
    for descending in False, True:
        sample(name, special, descending=descending, stable=True).positions(result)
    sample(name, ints(40, dtype=torch.int8), stable=True).positions(result)
    sample(name, bools(3, 2), dim=at(1), stable=True).positions(result)
sample("msort", x)

sample("topk", x, 2).positions(2)
sample("topk", cube, 2, at(2), False).positions(2)
sample("topk", x, 0).positions(2)
sample("topk", x, 3, at(1)).positions(2)
sample("topk", scalar, 1).positions(2)
sample("topk", long, 3).positions(2)
sample("topk", huge, 3).positions(2)
sample("topk", tensor([1, nan, inf, -inf]), 2).positions(2)
sample("topk", tensor([1, nan, inf, -inf]), 3, largest=False).positions(2)
sample("topk", x, tensor(2, torch.int64)).ref(lambda x, k: x.topk(int(k))).positions(2)
sample("topk", x, 2, mask=True).ref(lambda x: (x.topk(2)[0], x >= x.topk(2)[0][:, -1:]))

sample("kthvalue", x, 2).positions(2)
sample("kthvalue", cube, 3, at(2), True).positions(2)
sample("kthvalue", long, 50).positions(2)
sample("kthvalue", scalar, 1).positions(2)
sample("kthvalue", tensor([1, nan, inf, -inf]), 4).positions(2)

sample("mode", tensor([[1, 2, 2, 1, 0], [3, 4, 3, 3, 4]])).positions(2).skip("second")  # kinks
sample("mode", ints(5, 3, low=0, high=2), at(1), True).positions(2)

steps, probes = tensor([1, 3, 3, 5, 9]), tensor([[3, 6, 9], [0, 1, 10]])
rows = tensor([[1, 3, 5, 7], [0, 1, 1, 8]])
for right in False, True:
    sample("searchsorted", steps, probes, right=right).positions(1)
    sample("searchsorted", rows, probes, right=right).positions(1)
    sample("searchsorted", huge.sort()[0], huge, right=right).positions(1)
    sample("bucketize", probes, steps, right=right).positions(1)
for side in "left", "right":
    # PyTorch's search does not put NaN where its own sort does.
    sample("searchsorted", const(special[0].sort()[0]), const(special), side=side).ref(
        lambda a, v, side=side: torch.tensor(np.searchsorted(a, v, side=side))
    ).positions(1)
sample("searchsorted", const(tensor([0.1, 0.2], torch.float16)), 0.1).positions(1)
sample("searchsorted", steps, 3).positions(1)
sample("searchsorted", steps.long(), 3.5, out_int32=True).positions(1)
sample("searchsorted", steps.int(), probes).positions(1)
sample("searchsorted", rand(0), probes).positions(1)
sample("searchsorted", steps.flip(0), probes, sorter=at(torch.arange(5, 0, -1))).positions(1)
sample("bucketize", 4, steps, out_int32=True).positions(1)
