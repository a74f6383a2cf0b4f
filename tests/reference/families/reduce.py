"""Reductions."""

from math import inf, nan

import torch
from samples import at, bools, const, ints, rand, sample, tensor

x, cube, scalar, long = rand(3, 4), rand(2, 3, 4), rand(), rand(2, 19)
ties = tensor([[1, 3, 3, -2], [-2, 0, -2, 3]])
special = tensor([[1, nan, 2], [inf, 0, -inf], [-inf, -inf, -inf], [inf, 1, 2]])

for name in ("sum", "mean", "amax", "amin", "var", "std"):
    sample(name, x)
    sample(name, x, at(1))
    sample(name, long, -1, keepdim=True)
    sample(name, cube, at([1, 3]))
    sample(name, cube, at(2), keepdim=True)
    sample(name, rand(0, 3), at(2))
    sample(name, special, at(2)).skip("grad")  # not finite
for name in ("sum", "mean", "prod", "amax", "amin", "logsumexp"):
    sample(name, scalar, at(1))
for name in ("sum", "mean", "prod"):
    sample(name, rand(0, 3), at(1))
    sample(name, ints(2, 3), at(2), dtype=torch.float64)
    sample(name, x, at(2), dtype=torch.float64)
for name in ("sum", "prod"):
    sample(name, bools(2, 3), at(1))
    sample(name, ints(2, 3, low=100, high=127, dtype=torch.int8))
    sample(name, ints(2, 3, low=100, high=127), at(2), dtype=torch.int8)
    sample(name, const(tensor([1.5, 2.5, -1.75])), dtype=torch.int32)
sample("sum", x, [])
sample("sum", tensor([2**53, 1, 2], torch.int64))
sample("sum", tensor([1, -1], torch.int64), dtype=torch.bool)

zeros = tensor([[2, 3, -1.5], [2, 0, 3], [0, 2, 0], [0, 0, 0]])
sample("prod", x)
sample("prod", cube, at(2), True)
sample("prod", zeros, at(2))
sample("prod", cube, [1, 3]).ref(lambda x: x.prod(2).prod(0))

for name in ("var", "std"):
    sample(name, x, at(2), correction=0)
    sample(name, x, at(2), correction=1.5)
    sample(name, x, at(1), False, True)
    sample(name, rand(3, 1), at(2)).skip("grad")  # no degrees of freedom
sample("std", tensor([[2, 2, 2], [1, 2, 4]]), at(2)).skip("second")  # a kink

sample("logsumexp", x, at(1))
sample("logsumexp", long, -1, True)
sample("logsumexp", cube, at([1, 3]))
sample("logsumexp", tensor([[1000, 1000], [-1000, -inf]]), at(2))
sample("logsumexp", special, at(2)).skip("grad")  # not finite
sample("logsumexp", rand(2, 0), at(2))
sample("logsumexp", ints(2, 3), at(2)).conditioned(1e3)  # the result is float32

for name in ("amax", "amin"):
    sample(name, ties, at(2)).skip("second")  # a kink
    sample(name, ints(3, 4, dtype=torch.int16), at(1))
    sample(name, bools(3, 2), at(2))

for name in ("argmax", "argmin"):
    sample(name, cube).positions(1)
    sample(name, scalar, at(1)).positions(1)
    for dtype in torch.int32, torch.uint8:
        sample(name, x, 1, dtype=dtype).ref(
            lambda x, name=name, dtype=dtype: getattr(x, name)(0).to(dtype)
        ).positions(1)
    sample(name, x, keepdim=True).positions(1)
    sample(name, cube, at(2), True).positions(1)
    sample(name, long, -1).positions(1)
    sample(name, ties, at(2)).positions(1)
    sample(name, special, at(2)).positions(1)
    sample(name, special, at(1)).positions(1)
    sample(name, tensor([2**53, 2**53 + 1, 2**53 - 1], torch.int64)).positions(1)

for name in ("max", "min"):
    sample(name, cube)
    sample(name, ties).skip("second")  # a kink
    sample(name, special)
    sample(name, x, at(1)).positions(2)
    sample(name, cube, dim=at(2), keepdim=True).positions(2)
    sample(name, ties, at(2)).positions(2).skip("second")  # a kink
    sample(name, special, at(2)).positions(2)
    sample(name, scalar, -1).positions(2)
    sample(name, ints(3, 4, dtype=torch.int32), at(2)).positions(2)
    sample(f":{name}", x, rand(4))

for name in ("all", "any"):
    mask = tensor([[1, 1, 1], [0, 1, 0], [0, 0, 0]], torch.bool)
    sample(name, mask)
    sample(name, mask, at(1), True)
    sample(name, mask, at([2]))
    sample(name, mask, [])
    sample(name, mask.to(torch.uint8) * 7, at(2))
    sample(name, tensor([[0.25, nan], [0, -0.5], [0, 0]]), at(2))
    sample(name, bools(2, 0), at(2))

untied = rand(2, 3, 4, low=0.25, high=2) * tensor([1, -1, -1, 1])
for p in 0, 1, 2, 3, 0.5, -1.5, inf, -inf:
    sample("norm", x, p)
    sample("norm", untied, p, at([1, 3]), True)
    sample("norm", scalar, p, at(1))
    sample("norm", tensor([[0, 3, -4], [0, 0, 0]]), p, at(2)).skip("second")  # kinks
    sample("norm", const(special), p, at(2))
for p in 0, 1, 2, 3:
    sample("norm", rand(0, 3), p, at(1))
sample("norm", long)
sample("norm", cube, "fro", at([2, 3]))
sample("norm", long, dim=-1, dtype=torch.float64)
sample("norm", ints(2, 3), 3, dtype=torch.float64).ref(lambda x: x.double().norm(3))
sample("norm", x, dim=at(1), squared=True).ref(lambda x: x.square().sum(0))
sample("norm", tensor([0, 0]), squared=True).ref(lambda x: x.square().sum())
