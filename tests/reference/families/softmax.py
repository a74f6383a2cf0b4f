"""Softmax and its logarithm."""

from math import inf, nan

import torch
from samples import at, ints, rand, sample, tensor

extreme = tensor([[-inf, 1000, 1000], [-1000, -1000, -1024], [0, -inf, -512]])
spoilt = tensor([[1, nan, 2], [inf, 0, 1], [-inf, -inf, -inf], [1, 2, 3]])

for name in ("softmax", "log_softmax"):
    sample(name, rand(3, 4), at(2))
    sample(name, rand(3, 4), at(1))
    sample(name, rand(2, 3, 4), -2)
    sample(name, rand(43), -1)
    sample(name, rand(2, 11), at(1))
    sample(name, rand(), at(1))
    sample(name, rand(2, 0), at(2))
    sample(name, rand(2, 3), at(2), dtype=torch.float64)
    sample(name, ints(2, 3), at(2), torch.float64)
    sample(name, extreme, at(2))
    sample(name, extreme.t(), at(1))
    sample(name, spoilt, at(2))
    sample(name, spoilt.t(), at(1))

for name in ("softmax", "log_softmax", "softmin"):
    function = getattr(torch.nn.functional, name)
    for dim in (1, 2):
        sample(name, rand(3, 4), dim, temperature=0.5).ref(
            lambda x, f=function, dim=dim: f(x * 2, dim - 1)
        )
    sample(name, rand(2, 0), 2, temperature=3).ref(lambda x, f=function: f(x / 3, 1))
sample("softmin", rand(2, 3, 2), at(2))
sample("softmin", -extreme, at(2))
sample("softmin", tensor([0, 3], torch.uint8), 1, torch.float64).ref(
    lambda x: (-x.double()).softmax(0)
)
