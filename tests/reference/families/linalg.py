"""Matrix products."""

import math

import torch
from samples import const, ints, rand, sample

PAIRS: list[tuple[tuple[int, ...], tuple[int, ...]]] = [
    ((2, 3), (3, 4)),
    ((3,), (3,)),
    ((3,), (3, 2)),
    ((2, 3), (3,)),
    ((3,), (2, 3, 2)),
    ((2, 2, 3), (3,)),
    ((2, 2, 3), (3, 4)),
    ((2, 3), (2, 3, 2)),
    ((2, 2, 3), (2, 3, 2)),
    ((2, 1, 2, 3), (3, 3, 2)),
    ((1, 2, 3), (2, 1, 3, 1)),
    ((3, 1), (1, 2)),
    ((0, 3), (3, 2)),
    ((2, 0), (0, 3)),
    ((0, 2, 3), (3, 2)),
    ((2, 3), (0, 3, 2)),
    ((0,), (0,)),
]
for left, right in PAIRS:
    sample("matmul", rand(*left), rand(*right))
for dtype in (torch.int64, torch.int32, torch.int8):
    sample("matmul", ints(2, 2, 3, dtype=dtype), ints(3, 2, dtype=dtype))
sample("matmul", ints(2, 3, low=0, high=255, dtype=torch.uint8), ints(3, low=0, dtype=torch.uint8))
sample("matmul", ints(3, low=2**40, high=2**41), ints(3))
sample("mm", rand(2, 3), rand(3, 4))
sample("bmm", rand(2, 2, 3), rand(2, 3, 2))
sample("dot", rand(5), rand(5))
sample("dot", ints(5), ints(5))
sample("outer", rand(3), rand(2))
sample("outer", ints(3), rand(2))

a, b = rand(2, 3), rand(3, 4)
sample("addmm", rand(2, 4), a, b)
for shape in ((4,), (2, 1), ()):
    sample("addmm", rand(*shape), a, b).skip("in_place")  # the result would not fit
sample("addmm", rand(2, 4), a, b, beta=0.5, alpha=-2)
sample("addmm", rand(2, 4), a, b, beta=0)
sample("addmm", const(torch.full((2, 4), math.nan).double()), a, b, beta=0, alpha=3)
sample("addmm", ints(2, 4), ints(2, 3), ints(3, 4), beta=2, alpha=3)

weight, bias = rand(4, 3), rand(4)
for input_shape in ((2, 3), (3,), (2, 2, 3), (0, 3), (1, 3)):
    sample("nn.linear", rand(*input_shape), weight, bias)
sample("nn.linear", a, weight)
sample("nn.linear", a, rand(1, 3), rand(1))
sample("nn.linear", rand(2, 0), rand(4, 0), bias)
sample("nn.linear", a, rand(3))
sample("nn.linear", a, weight, rand())
sample("nn.linear", a, weight, rand(2, 4))
sample("nn.linear", ints(2, 3), ints(4, 3), ints(4))
