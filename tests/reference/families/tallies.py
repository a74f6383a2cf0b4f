"""Order statistics, counts, segments and reductions that skip NaN."""

from collections.abc import Callable
from math import inf, nan
from typing import Any

import numpy as np
import torch
from foreign import foreign
from samples import at, bools, const, ints, rand, sample, tensor

x, cube, scalar = rand(3, 4), rand(2, 3, 2), rand()
holes = tensor([[1.5, nan, -2, 3], [nan, nan, nan, nan], [0.5, 4, 2, -1]])

for name, start in ("sum", 0), ("prod", 1):
    for dim in None, [1], [2], [1, 2]:
        axes = dim and tuple(d - 1 for d in dim)
        sample(f"nan{name}", holes, dim).ref(
            lambda x, f=name, start=start, axes=axes: getattr(x.nan_to_num(start), f)(
                *axes if axes and len(axes) == 1 else []
            )
        ).confirm(lambda x, f=name, axes=axes: getattr(np, f"nan{f}")(x.numpy(), axes))
sample("nansum", cube, at([1, 3]), True)
sample("nansum", tensor([inf, nan, 1]), dtype=torch.float64)
sample("nansum", ints(2, 3, dtype=torch.int8))
sample("nansum", rand(0, 2), at(1))
sample("nanprod", cube, at(2), True).like(torch.prod)
sample("nanmean", holes)
sample("nanmean", holes, at(1), True)
sample("nanmean", const(holes), at(2))
sample("nanmean", x, at(2))

sample("count_nonzero", tensor([[0, nan, -0.0], [0.5, 0, -1]]))
sample("count_nonzero", bools(2, 3, 2), at([1, 3]))
sample("count_nonzero", ints(3, 4, low=0, high=2), -1)
for name in "var_mean", "std_mean":
    sample(name, x)
    sample(name, cube, at([1, 2]), keepdim=True, correction=0)
sample("aminmax", x).ref(lambda x: (x.amin(), x.amax()))
sample("aminmax", const(holes), dim=at(2), keepdim=True)

for name in "median", "nanmedian":
    sample(name, x)
    sample(name, scalar)
    sample(name, rand(0)).skip("grad")  # nothing to give it to
    sample(name, holes)
    sample(name, tensor([2, 1, 2, 5, 2])).skip("second")  # a kink
    sample(name, ints(5, 5))
    sample(name, x, at(2)).positions(2)
    sample(name, cube, at(2), True).positions(2)
    sample(name, holes[::2], -1).positions(2)
    sample(name, rand(41), at(1)).positions(2)

for name in "quantile", "nanquantile":
    sample(name, x, 0.3)
    sample(name, x, 1, keepdim=True)
    sample(name, scalar, 0.5)
    sample(name, cube, tensor([0.125, 0.75]), at(2), True)
    sample(name, x, const(tensor([0, 0.5, 1])), keepdim=True)
    sample(name, const(holes), 0.25, at(2))
    for how in "lower", "higher", "midpoint", "nearest":
        sample(name, x, const(tensor([0.125, 0.5, 0.875])), -1, interpolation=how)

labels = tensor([3, 1, 3, 5, 3, 1], torch.int64)
sample("bincount", at(labels))
sample("bincount", at(labels.to(torch.uint8)), minlength=7)
sample("bincount", at(labels), const(rand(6))).skip("half")  # gives float64, as in PyTorch
sample("bincount", at(labels), ints(6))
sample("bincount", at(labels[:0]))
sample("bincount", at(labels), rand(6), length=6).ref(lambda i, w: (w * 0).index_add(0, i, w)).skip(
    "half"
)


def numpy_histogram(*results: int, **options: Any) -> Callable[..., Any]:
    def count(x: torch.Tensor, *more: torch.Tensor) -> list[torch.Tensor]:
        tensors = iter(more)
        given = {key: next(tensors).numpy() if v is ... else v for key, v in options.items()}
        found = np.histogram(x.numpy(), **given)
        dtype = x.dtype if x.is_floating_point() else torch.float64
        return [torch.tensor(found[i]).to(dtype) for i in results]

    return count


values, edges = const(tensor([0, 0.5, 1, 1, 2.25, 3, 4, -1, 9])), const(tensor([0, 1, 1.5, 4]))
sample("histc", values, 4, 0, 4).ref(numpy_histogram(0, bins=4, range=(0, 4)))
sample("histc", const(x), 5).ref(numpy_histogram(0, bins=5))
sample("histc", const(holes), 3, -2, 4)
sample("histc", const(tensor([2, 2])), 4)
sample("histc", const(rand(0)), 2)
sample("histc", labels, 2).ref(numpy_histogram(0, bins=2))
sample("histogram", const(x), 5).ref(numpy_histogram(0, 1, bins=5))
sample("histogram", const(tensor([2, 2])), 4).ref(numpy_histogram(0, 1, bins=4))
sample("histogram", const(rand(0)), 2).ref(numpy_histogram(0, 1, bins=2))
sample("histogram", labels, 3).ref(numpy_histogram(0, 1, bins=3))
sample("histogram", values, 2, range=[0, 3]).ref(numpy_histogram(0, 1, bins=2, range=(0, 3)))
sample("histogram", values, edges).ref(numpy_histogram(0, 1, bins=...))
sample("histogram", values, edges, density=True, weight=const(rand(9, low=1))).ref(
    numpy_histogram(0, 1, bins=..., weights=..., density=True)
)


def numpy_unique(first_seen: bool = False, **options: Any) -> Callable[..., Any]:
    def find(x: torch.Tensor) -> list[torch.Tensor]:
        values, first, inverse, counts = np.unique(x.numpy(), True, True, True, **options)
        order = np.argsort(first) if first_seen else np.arange(len(first))
        values = values.take(order, options.get("axis", 0))
        found = values, np.argsort(order)[inverse], counts[order], first[order]
        return [torch.tensor(item) for item in found]

    return find


grid = tensor([[3, 1, 3, 3], [0, 2, 0, -1], [3, 1, 3, 3]])
everything = {"return_inverse": True, "return_counts": True, "return_index": True}
for is_sorted in True, False:
    for data in const(grid), grid.long() + 2**60, grid > 0:
        sample("unique", data, is_sorted, **everything).ref(numpy_unique(not is_sorted)).positions(
            2, 4
        )
    for dim in 1, 2:
        sample("unique", const(grid), is_sorted, dim=dim, **everything).ref(
            numpy_unique(not is_sorted, axis=dim - 1)
        ).positions(2, 4)
sample("unique", const(holes), equal_nan=True, **everything).ref(numpy_unique()).positions(2, 4)
sample("unique", const(holes), **everything).ref(numpy_unique(equal_nan=False)).positions(2, 4)
sample("unique", const(scalar), return_inverse=True).positions(2)
sample("unique", const(rand(0, 2)), True, True, True).positions(2)
sample("unique", labels, return_counts=True)
sample("unique_consecutive", const(grid), True, True).positions(2)
sample("unique_consecutive", const(grid), return_counts=True, dim=at(2))


@foreign("paddle")
def segment_pool(data, ids, reduce):
    pool = getattr(paddle.geometric, "segment_" + reduce)
    return pool(paddle.to_tensor(data), paddle.to_tensor(ids))


def by_ids(reduce: str, count: int) -> Callable[..., Any]:
    how = "a" + reduce if reduce in ("max", "min") else reduce

    def pool(data: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        groups = [data[ids == i] for i in range(count)]
        return torch.stack([getattr(g, how)(0) if len(g) else data[0] * 0 for g in groups])

    return pool


rows, ids = rand(6, 2), at(tensor([1, 1, 1, 3, 4, 4], torch.int64))
lengths = tensor([3, 0, 1, 2], torch.int64)
for reduce in "sum", "mean", "max", "min":
    sample("segment_reduce", rows, reduce, indices=ids).ref(by_ids(reduce, 4)).confirm(
        segment_pool, reduce=reduce
    )
sample("segment_reduce", rand(6), "sum", indices=ids, num_segments=5).ref(by_ids("sum", 5))
sample("segment_reduce", ints(6, 2, dtype=torch.int8), "max", indices=ids).ref(by_ids("max", 4))
sample("segment_reduce", grid[0], "max", lengths=tensor([4], torch.int64)).skip("second")  # a kink
for reduce in "sum", "mean", "max", "min", "prod":
    sample("segment_reduce", const(rows), reduce, lengths=lengths)
    sample("segment_reduce", rows, reduce, lengths=lengths, initial=0.5)
    sample(
        "segment_reduce", x[:2], reduce, lengths=tensor([[1, 3], [2, 2]], torch.int64), axis=at(2)
    )
sample("segment_reduce", rows, "sum", offsets=at(tensor([2, 4, 6], torch.int64))).ref(
    lambda x, _: x[1:5].reshape(2, 2, 2).sum(1)
)
sample("segment_reduce", tensor([2, 0, 3, 0, 0, 1.5]), "prod", lengths=[3, 3]).ref(
    lambda x: x.reshape(2, 3).prod(1)
)
