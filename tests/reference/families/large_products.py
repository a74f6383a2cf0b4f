"""Products and convolutions big enough for the blocked, threaded and Winograd kernels.

Both sides make the operands from a formula, and scale them by short inputs that repeat along the
last dim. The result is a few weighted sums, so the gradients of the inputs are such sums too.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from samples import rand, sample

LUA = """function(p, q)
  local function wave(step, count)
    local at = wick.arange(count, {dtype = "float64"})
    return (at * at %% 1009 * step):sin():to(p.dtype)
  end
  local function operand(scale, step, count, shape)
    return (wave(step, count):reshape(-1, 3) * scale):reshape(shape)
  end
  local a, b = operand(p, 0.7, %d, %s), operand(q, 1.3, %d, %s)
  local y = (%s):flatten()
  return (y * wave(2.1, y:numel())):reshape(3, -1):sum(2) / %r
end"""


def braces(shape: tuple[int, ...]) -> str:
    return "{" + ", ".join(map(str, shape)) + "}"


def large(
    name: str, left: tuple[int, ...], right: tuple[int, ...], lua: str, op: Callable[..., Any]
) -> None:
    # Brings the sums near 1, where the tolerance is meant to apply.
    terms = op(torch.ones(left), torch.ones(right)).sum().item()
    size = round(math.sqrt(terms))

    def reference(p: torch.Tensor, q: torch.Tensor) -> torch.Tensor:
        def wave(step: float, count: int) -> torch.Tensor:
            at = torch.arange(count, dtype=torch.float64)
            return (at * at % 1009 * step).sin().to(p.dtype)

        a = (wave(0.7, math.prod(left)).reshape(-1, 3) * p).reshape(left)
        b = (wave(1.3, math.prod(right)).reshape(-1, 3) * q).reshape(right)
        y = op(a, b).flatten()
        return (y * wave(2.1, y.numel())).reshape(3, -1).sum(1) / size

    body = LUA % (math.prod(left), braces(left), math.prod(right), braces(right), lua, size)
    # The small samples have these checks, which are slow here.
    sample(f"{name} = {body}", rand(3), rand(3)).ref(reference).skip(
        "half", "second", "strided", "free", "saved"
    )


large("matmul", (3, 5), (5, 3), "a:matmul(b)", torch.matmul)
large("matmul", (75, 290), (290, 51), "a:matmul(b)", torch.matmul)
large("matmul", (3, 2, 33, 20), (2, 20, 39), "a:matmul(b)", torch.matmul)
large("linear", (3, 5), (3, 5), "wick.nn.linear(a, b)", F.linear)
large("linear", (3, 21, 130), (69, 130), "wick.nn.linear(a, b)", F.linear)
large("linear", (1, 300), (81, 300), "wick.nn.linear(a, b)", F.linear)


def conv(name: str, image: tuple[int, ...], weight: tuple[int, ...], **options: int) -> None:
    named = ", ".join(f"{key} = {value}" for key, value in options.items())
    lua = f"wick.nn.conv2d(a, b, {{{named}}})"
    large(name, image, weight, lua, lambda a, b: F.conv2d(a, b, **options))


for test in ("conv2d_direct", "conv2d_winograd"):
    conv(test, (1, 1, 3, 3), (3, 1, 3, 3), padding=1)
conv("conv2d_direct", (2, 6, 19, 21), (18, 6, 5, 5), stride=2, padding=2)
conv("conv2d_direct", (2, 12, 14, 14), (12, 1, 3, 3), padding=1, groups=12)
conv("conv2d_winograd", (3, 32, 14, 14), (32, 32, 3, 3), padding=1)
conv("conv2d_winograd", (2, 16, 30, 27), (24, 16, 3, 3), padding=1)
