"""Comparing within a tolerance, and the bitwise complement."""

from math import inf, nan

import torch
from samples import bools, const, ints, sample, tensor

down = const(tensor([[nan], [inf], [-inf], [0], [1]]))
across = const(tensor([nan, inf, -inf, 0, 1, 1.25, 2]))
sample("isclose", down, across)
sample("isclose", down, across, equal_nan=True)
sample("isclose", down, across, 0.5, 0)
sample("isclose", across, down, rtol=0.5, atol=0)
sample("isclose", down, across, rtol=0, atol=0.25)
near = tensor([1 + 2**-17, 1 + 2**-16, 2**-27, 2**-26], torch.float32)
sample("isclose", near, tensor([1, 1, 0, 0], torch.float32))
sample("isclose", tensor([0, 5, 255], torch.uint8), tensor([2, 9, 0], torch.uint8), atol=3)

for dtype in torch.int8, torch.int32, torch.int64:
    sample("bitwise_not", ints(2, 3, dtype=dtype))
sample("bitwise_not", tensor([0, 1, 255], torch.uint8))
sample("bitwise_not", bools(4))
