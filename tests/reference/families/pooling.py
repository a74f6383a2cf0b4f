"""Pooling in one and three dims, adaptive maxima, unpooling and the padding "same"."""

import math

import torch
import torch.nn.functional as F
from samples import at, rand, sample, tensor

line, image, volume = rand(2, 2, 7), rand(2, 1, 5, 4), rand(2, 1, 3, 3, 4)
inf = math.inf
odd = tensor([[[[1, math.nan, -inf, -inf, 3, 3]], [[2, 0, -inf, -inf, 3, 3]]]])

sample("nn.max_pool1d", line, 4, 2, "same").ref(
    lambda x: F.max_pool1d(F.pad(x, (1, 2), value=-inf), 4, 2)
)
sample("nn.max_pool2d", image, [2, 3], [2, 1], "same", [1, 2]).ref(
    lambda x: F.max_pool2d(F.pad(x, (2, 2, 0, 1), value=-inf), [2, 3], [2, 1], 0, [1, 2])
)
sample("nn.max_pool2d", image, 2, padding="valid").ref(lambda x: F.max_pool2d(x, 2))
sample("nn.max_pool3d", volume, 2)
sample("nn.max_pool3d", volume, [3, 2, 2], [1, 2, 1], [1, 1, 0], [1, 1, 2])
sample("nn.max_pool3d", volume, 2, ceil_mode=True, return_indices=True).positions(2)
sample("nn.max_pool3d", volume[0], 2, 1, [1, 0, 0], [2, 1, 1], return_indices=True).positions(2)
sample("nn.max_pool3d", odd, [2, 1, 2], return_indices=True).positions(2)
sample("nn.max_pool3d", rand(0, 2, 2, 2, 2), 2, return_indices=True).positions(2)
sample("nn.max_pool3d", volume, 2, padding="same").ref(lambda x: F.max_pool3d(x, 2, ceil_mode=True))

sample("nn.avg_pool1d", line, 2)
sample("nn.avg_pool1d", line[0], 4, 3, 2, True)
sample("nn.avg_pool1d", line, 3, 2, 1, True, False)
sample("nn.avg_pool1d", line, 3, divisor_override=2).ref(lambda x: F.avg_pool1d(x, 3) * 1.5)
sample("nn.avg_pool2d", image, 2, padding="same").ref(
    lambda x: F.avg_pool2d(F.pad(x, (0, 0, 0, 1)), 2)
)
sample("nn.avg_pool2d", image, 2, padding="same", count_include_pad=False).ref(
    lambda x: F.avg_pool2d(x, 2, ceil_mode=True)
)
sample("nn.avg_pool3d", volume, 2)
sample("nn.avg_pool3d", volume, [2, 3, 3], 2, [1, 0, 1], True)
sample("nn.avg_pool3d", volume[0], [3, 2, 3], 2, 1, True, False)
sample("nn.avg_pool3d", volume, 2, [1, 2, 2], divisor_override=5)
sample("nn.avg_pool3d", rand(0, 2, 2, 2, 2), 2)
sample("nn.avg_pool3d", volume, 2, padding="same").ref(
    lambda x: F.avg_pool3d(F.pad(x, (0, 0, 0, 1, 0, 1)), 2)
)

sample("nn.lp_pool1d", line, 2, 3, 2)
sample("nn.lp_pool1d", line, inf, 2, ceil_mode=True)
sample("nn.lp_pool1d", line, -inf, 3)
sample("nn.lp_pool2d", image.abs(), 1.5, [2, 3], ceil_mode=True)
sample("nn.lp_pool2d", image[0], -2, 2)
# The slope jumps at a window of zeros.
sample("nn.lp_pool2d", tensor([[[0, 0, 3, 4]]]), 2, [1, 2]).skip("second")
sample("nn.lp_pool3d", volume, 4, 2, [1, 2, 2])

for dims, x, sizes in (
    (1, line, (1, 3, 9)),
    (2, image, (1, [3, 3], [7, 2], [1, 4])),
    (3, volume, (1, [2, 2, 3], [4, 1, 2])),
):
    for size in sizes:
        if dims != 2:
            sample(f"nn.adaptive_avg_pool{dims}d", x, size)
        sample(f"nn.adaptive_max_pool{dims}d", x, size, True).positions(2)
    for kind in ("avg", "max"):
        sample(f"nn.adaptive_{kind}_pool{dims}d", x[0], 2)
        sample(f"nn.adaptive_{kind}_pool{dims}d", x[:0], 2)
sample("nn.adaptive_max_pool3d", odd, [1, 1, 4], True).positions(2)

for dims, x in ((1, line), (2, image), (3, volume)):
    pool, name = getattr(F, f"max_pool{dims}d"), f"nn.max_unpool{dims}d"
    values, indices = pool(x, 2, return_indices=True)
    sample(name, values, at(indices + 1), 2, output_size=list(x.shape))
    values, indices = pool(x[0], 3, 3, 1, return_indices=True)
    sample(name, values, at(indices + 1), 3, 3, 1, list(x.shape[2:]))
    values, indices = pool(x[(..., *[slice(2)] * dims)], 2, return_indices=True)
    sample(name, values, at(indices + 1), 2)
    sample(name, values[:0], at(indices[:0] + 1), 2)

LAST = "function(x) return wick.nn.%s(x:movedim(-1, 2), 2):movedim(2, -1) end"
for x in (rand(2, 4, 2), rand(1, 2, 4, 2), rand(1, 2, 2, 4, 2)):
    for kind in ("max", "avg"):
        name = f"{kind}_pool{x.ndim - 2}d"
        pool = getattr(F, name)
        sample(f"{kind}_channels_last = {LAST % name}", x).ref(
            lambda x, f=pool: torch.movedim(f(x.movedim(-1, 1), 2), 1, -1)
        )
