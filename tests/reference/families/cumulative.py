"""Running totals and extremes."""

from collections.abc import Callable
from math import inf, nan
from typing import Any

import torch
from foreign import foreign
from samples import at, bools, const, ints, rand, sample, tensor

x, cube, scalar = rand(3, 4), rand(2, 3, 2), rand()
zeros = tensor([[2, 0, 3, -1.5], [0, 2, 0, 1], [0, 0, 0, 2]])
special = tensor([[1, nan, 2, nan], [inf, 0, -inf, 1], [-inf, -inf, 1, inf]])


@foreign("fluid")
def old_cumsum(x, exclusive, reverse):
    with fluid.dygraph.guard():
        x = fluid.dygraph.to_variable(x)
        return fluid.layers.cumsum(x, 1, exclusive, reverse).numpy()


def shifted(name: str, start: float, exclusive: bool, reverse: bool) -> Callable[..., Any]:
    def compute(x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = getattr(x.flip(1) if reverse else x, name)(1)
        if exclusive:
            y = torch.cat([torch.full_like(y[:, :1], start), y[:, :-1]], 1)
        return y.flip(1) if reverse else y

    return compute


for name, start in ("cumsum", 0), ("cumprod", 1), ("logcumsumexp", -inf):
    sample(name, x, at(1))
    sample(name, x, -1)
    sample(name, cube, at(2))
    sample(name, scalar, at(1))
    sample(name, rand(0, 3), at(1))
    sample(name, const(special), at(2))
    sample(name, cube).ref(lambda x, name=name: getattr(x.flatten(), name)(0))
    for exclusive, reverse in (True, False), (False, True), (True, True):
        options = {"exclusive": exclusive, "reverse": reverse}
        for data in cube, zeros:
            stated = sample(name, data, 2, **options).ref(shifted(name, start, **options))
            if name == "cumsum":
                stated.confirm(old_cumsum, **options)
for name in "cumsum", "cumprod":
    sample(name, bools(2, 3), at(2))
    sample(name, ints(2, 3, low=100, high=127, dtype=torch.int8), at(2))
    sample(name, ints(2, 3, low=100, high=127), at(1), dtype=torch.int8)
    sample(name, x, at(2), dtype=torch.float64)
    sample(name, tensor([2**53, 1, 2**62, 2**62], torch.int64), at(1))
sample("cumprod", zeros, at(2))
sample("logcumsumexp", tensor([1000, 1001, -1000]), at(1)).skip("half")  # steps of 4 at 1000

for name in "cummax", "cummin":
    sample(name, x, at(1)).positions(2)
    sample(name, cube, -1).positions(2)
    sample(name, scalar, at(1)).positions(2)
    sample(name, rand(2, 0), at(2)).positions(2)
    sample(name, zeros, at(2)).positions(2).skip("second")  # kinks
    sample(name, special, at(2)).positions(2)
    sample(name, tensor([2**53, 2**53 + 1, 2**53 - 1], torch.int64), at(1)).positions(2)
