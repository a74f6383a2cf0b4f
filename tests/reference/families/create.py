"""New tensors."""

from math import inf, nan

import torch
from samples import bools, const, ints, rand, sample

x, whole = rand(2, 3), ints(3)
DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64]

for name in ("zeros", "ones"):
    sample(name, 2, 3)
    sample(name, [])
    sample(name, [2, 0])
    for dtype in DTYPES:
        sample(name, [2], dtype=dtype)
    for value in (x, whole, rand(), rand(0, 2)):
        sample(name + "_like", value)
    sample(name + "_like", x, dtype=torch.int8)

sample("full", [2, 2], 1.5)
sample("full", [2], 7).ref(lambda: torch.full([2], 7.0))  # float32 for every number
sample("full", [2], True)
sample("full", [], -inf)
sample("full", [1], nan)
sample("full", [2], 2**63 - 1, dtype=torch.int64)
sample("full", [2], 0.1, dtype=torch.float64)
sample("full", [2, 2], rand()).ref(lambda value: value.expand(2, 2))
sample("full_like", x, 2)
sample("full_like", whole, 2.75)
sample("full_like", bools(2), 1)
sample("full_like", whole, 0.1, dtype=torch.float64)

# Only the shape and the dtype of these can be compared.
sample("empty", 2, 0)
sample("empty", [0], dtype=torch.int16)
sample("empty_like", rand(0, 2))
sample("empty_strided", [0, 2], [1, 3])

for bounds in ((5,), (0,), (2, 6), (1, 10, 3), (5, -1, -2), (3, 3), (2**53, 2**53 + 3)):
    sample("arange", *bounds)
for reals in ((2.5,), (0, 1, 0.1), (1.0, 4), (1, -1, -0.75)):
    sample("arange", *reals)
sample("arange", 0, 1, 0.1, dtype=torch.float64)
sample("arange", 250, 256, dtype=torch.uint8)
sample("arange", 3, dtype=torch.float16)

for span in ((0, 1, 5), (3, -3, 4), (2, 5, 1), (0, 1, 0), (1, 1, 2)):
    sample("linspace", *span)
sample("linspace", 0.1, 0.7, 7, dtype=torch.float64)
sample("linspace", 0, 10, 4, dtype=torch.int64)

for sizes in ((3,), (2, 4), (3, 1), (0,), (2, 0)):
    sample("eye", *sizes)
for dtype in (torch.bool, torch.int32, torch.bfloat16):
    sample("eye", 2, dtype=dtype)
sample("full_like", const(rand(2, 3)), rand()).ref(lambda x, value: value.expand_as(x).clone())
