"""x[...] and assignment to it, the operators, and ranges with NumPy's extras."""

from typing import Any

import numpy as np
import torch
from samples import bools, ints, rand, sample, tensor

x, cube = rand(4, 5), rand(3, 4, 2)
S = np.s_


def places(of: torch.Tensor, key: Any) -> torch.Tensor:
    """NumPy says which elements a subscript names, so PyTorch only supplies the gradients."""
    return torch.tensor(np.arange(of.numel()).reshape(of.shape)[key].copy())


def read(of: torch.Tensor, key: Any) -> torch.Tensor:
    return of.flatten()[places(of, key)]


def written(of: torch.Tensor, key: Any, values: Any) -> torch.Tensor:
    result = of.flatten().clone()
    result[places(of, key)] = torch.as_tensor(values, dtype=of.dtype)
    return result.reshape(of.shape)


def both_ways(name: str, of: torch.Tensor, text: str, key: Any, *extra: torch.Tensor) -> None:
    """Reads and assigns through a subscript, whose tensors are `i` and `j`."""
    names = "".join(", " + letter for letter in "ij"[: len(extra)])
    sample(f"{name} = function(x{names}) return x[{text}] end", of, *extra).ref(
        lambda x, *_: read(x, key)
    )
    assign = f"assignment = function(x, v{names}) x = x:clone(); x[{text}] = v; return x end"
    values = rand(*places(of, key).shape[-1:])
    sample(assign, of, values, *extra).ref(lambda x, v, *_: written(x, key, v))


def long(data: Any) -> torch.Tensor:
    return tensor(data, torch.int64)


for table, text, key in [
    (x, "2", S[1]),
    (x, "{-1, -2}", S[-1, -2]),
    (x, "{{2, 3}, {-4, 9, step = 2}}", S[1:3, -4::2]),
    (x, "{{4, 2, step = -1}}", S[3:0:-1]),
    (x, "{{step = -3}, {-1, -9, step = -2}}", S[::-3, ::-2]),
    (x, "{{}, {2, 3, step = -1}}", S[:, 1:1:-1]),
    (cube, "{2, {-2, 1, step = -1}, {step = -1}}", S[1, -2::-1, ::-1]),
]:
    both_ways("ranges", table, text, key)
both_ways("ranges", x, "{{}, {i, 4, step = j}}", S[:, 1:4:2], long(2), long(2))
both_ways("ranges", x, "{{}, {i, 1, step = j}}", S[:, 3::-2], long(4), long(-2))
sample("ranges = function(x) return wick.slice(x, -1, 5, 2, -3) end", x).ref(
    lambda x: read(x, S[:, 4:0:-3])
)
sample("ranges = function(x) return x:slice{step = -2} end", rand(0, 2)).ref(lambda x: x)
sample("ranges = function(x, i) return x:narrow(2, i, 2):select(1, -i) end", x, long(3)).ref(
    lambda x, _: read(x, S[-3, 2:4])
)

mask = tensor([True, False, True, True], torch.bool)
both_ways("picks", x, "{i, {2, 4}}", S[[2, 0], 1:4], long([3, 1]))
both_ways("picks", x, "{i, j}", S[[[0], [3]], [4, 1]], long([[1], [4]]), long([-1, 2]))
both_ways("picks", x, "{i, {step = -2}}", S[mask.numpy(), ::-2], mask)
both_ways(
    "picks", cube, "{i, {3, 1, step = -1}, j}", S[[2, 0], 2::-1, [1]], long([3, 1]), long([2])
)
both_ways("picks", cube, "{{step = -1}, i, j}", S[::-1, mask.numpy(), [0]], mask, long([1]))
sample("picks = function(x, i) return wick.index(x, {false, i}) end", cube, bools(4, 2)).ref(
    lambda x, i: read(x, S[:, i.numpy()])
)

for text, key, value, numbers in [
    ("2", S[1], "7", 7),
    ("-1", S[-1], "{1, 2, 3, 4, 5}", [1, 2, 3, 4, 5]),
    ("{{step = -1}, 2}", S[::-1, 1], "{1, 2, 3, 4}", [1, 2, 3, 4]),
    ("x:gt(0)", x.numpy() > 0, "0.5", 0.5),
]:
    sample(f"assignment = function(x) x = x:clone(); x[{text}] = {value}; return x end", x).ref(
        lambda x, k=key, v=numbers: written(x, k, v)
    )
sample("assignment = function(x) x = x:clone(); x[{{step = -1}}] = x; return x end", x).ref(
    lambda x: x.flip(0)
)
sample(
    "assignment = function(x, i, v) return x:clone():index_put_({i}, v) end",
    x,
    long([3, 1]),
    rand(5),
).ref(lambda x, _, v: written(x, [2, 0], v))

OPERATORS = """operators = function(a, b)
    return a + b, a - b, a * b, a / b, a % b, a ^ b, -a end"""


def operate(a: Any, b: Any) -> tuple[torch.Tensor, ...]:
    return a + b, a - b, a * b, a / b, torch.remainder(*map(as_double, (a, b))), a**b, -a


def as_double(value: Any) -> torch.Tensor:
    return value if torch.is_tensor(value) else tensor(value)


positive = rand(2, 3, low=0.5)
sample(OPERATORS, positive, rand(3, low=0.6)).like(operate)
sample(OPERATORS, positive, 0.75).like(operate)
sample(OPERATORS.replace(", -a", ""), 2.5, positive).like(lambda a, b: operate(a, b)[:-1])

for bounds in ((3,), (5, 0, -2), (0, 1, 0.25), (2, 2)):
    sample("arange", *bounds, repeats=3, dtype=torch.float64).ref(
        lambda b=bounds: tensor(np.repeat(np.arange(*b), 3))
    )
sample("arange", long(7), long(1), long(-2)).ref(lambda *_: long(np.arange(7, 1, -2)))
sample("arange", long(1), 2.0, 0.25).ref(lambda _: torch.arange(1, 2, 0.25))
sample("arange", 0, 5, 2).ref(lambda: long(np.arange(0, 5, 2)))

SPACED = """spaced = function(...)
    local a, b, n, base = ...
    local options = {dtype = "float64"}
    return wick.linspace(a, b, n, options), wick.logspace(a, b, n, base, options) end"""
for span in ((0, 3, 4, 10), (2, -1, 5, 2), (3, 9, 1, 0.5), (0, 1, 0, 10), (1, 4, 4, -2)):
    sample(SPACED, *span).like(
        lambda a, b, n, base: [
            tensor(np.linspace(a, b, n)),
            tensor(np.logspace(a, b, n, base=base)),
        ]
    )
sample("logspace", -1, 1, 3)
sample("logspace", 0, 15, 16, dtype=torch.int64).ref(lambda: 10 ** torch.arange(16))

for dtype in (torch.bool, torch.uint8, torch.int64, torch.float16, torch.float64):
    sample("eye", 3, dtype=dtype).ref(lambda d=dtype: tensor(np.eye(3), d))
    sample("eye", 2, 3, batch_shape=[2, 1], dtype=dtype).ref(
        lambda d=dtype: tensor(np.tile(np.eye(2, 3), (2, 1, 1, 1)), d)
    )
sample("eye", 2, batch_shape=[0]).ref(lambda: torch.zeros(0, 2, 2))

for shaped in (cube, rand(), ints(0, 3)):
    sample("shape_as_tensor", shaped).ref(lambda x: long(x.shape))
sample("transposes = function(x) return x.T, x.mT end", cube).ref(
    lambda x: (x.permute(2, 1, 0), x.mT)
)
