"""Promotion and conversion, as whole tables."""

from math import inf, nan
from typing import Any

import torch
from samples import fixed, sample, tensor

NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
DTYPES = [getattr(torch, name) for name in NAMES.split()]
VECTORS = [fixed(tensor([3], dtype)) for dtype in DTYPES]
SCALARS = [fixed(tensor(2, dtype)) for dtype in DTYPES]


def in_every_dtype(x: torch.Tensor) -> list[torch.Tensor]:
    return [x.to(dtype) for dtype in DTYPES]


def each_pair(name: str, op: str, lefts: list[Any], rights: list[Any]) -> None:
    """One sample for each left operand, with a result for each right one."""
    body = f"""function(a, rights)
        local results = {{}}
        for i, b in ipairs(rights) do results[i] = wick.{op}(a, b) end
        return results end"""
    for left in lefts:
        sample(f"{name} = {body}", left, rights).like(
            lambda a, rights: [getattr(torch, op)(a, b) for b in rights]
        ).skip("strided")


each_pair("promotion_of_tensors", "mul", VECTORS, VECTORS)
each_pair("promotion_with_0d", "mul", VECTORS, SCALARS)
each_pair("promotion_of_0d", "mul", SCALARS, SCALARS)
each_pair("promotion_with_numbers", "mul", VECTORS + SCALARS, [True, 2, 2.5])
each_pair("promotion_to_float", "div", VECTORS, [*VECTORS[:6], 2])

CASTS = f"""conversion = function(x)
    local results = {{}}
    for name in ("{NAMES}"):gmatch "%S+" do results[#results + 1] = x:to(name) end
    return results end"""
for dtype in DTYPES:
    sample(CASTS, fixed(tensor([0, 1, 2.75, 100]).to(dtype))).ref(in_every_dtype)
sample(CASTS, tensor([-1, 256, 257, -129, 40000], torch.int64)).ref(in_every_dtype)


# Ties, the ends of the normal and subnormal ranges, and overflow. The bits are compared.
HARD = [0.0, -0.0, inf, -inf, 0.1, -1 / 3, 65504, 65519.99, 65520, 3.38e38, 3.4e38, 1e-40]
HARD += [1 + k * 2**-n for n in (8, 11) for k in (0.999, 1, 1.001, 2, 3, 5)]
HARD += [k * 2**-25 for k in (0.9, 1, 1.1, 2, 3, 5, 2045, 2046, 2047, 2048, 2049)]
for half in (torch.float16, torch.bfloat16):
    narrow = 'function(x, d) return wick.frombytes(x:to(d):tobytes(), {dtype = "int16"}) end'
    sample(f"narrowing = {narrow}", tensor(HARD, torch.float32), half).like(
        lambda x, dtype: x.to(dtype).view(torch.int16)
    ).skip("compiled", "grad")  # it reads bytes
    sample(
        "narrowing = function(x, d) return x:to(d) end", tensor([nan], torch.float32), half
    ).like(torch.Tensor.to).skip("grad")
