"""What a family's script uses to state its samples. README.md has examples."""

import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

CHECKS = {"float32", "half", "grad", "second", "strided", "in_place", "out", "unchanged"}
CHECKS |= {"compiled", "free", "saved"}


@dataclass
class Marked:
    """An argument that is not passed to both libraries as it is."""

    value: Any
    is_position: bool = False
    keeps_dtype: bool = False


@dataclass
class Sample:
    name: str
    args: tuple[Any, ...]
    options: dict[str, Any]
    function: Callable[..., Any] | None = None
    tensors_only: bool = False
    position_results: tuple[int, ...] = ()
    skipped: list[str] = field(default_factory=list)
    slack: float = 1
    witness: Callable[..., Any] | None = None

    def like(self, function: Callable[..., Any]) -> "Sample":
        """Names the PyTorch function, which takes the same arguments."""
        self.function = function
        return self

    def ref(self, function: Callable[..., Any]) -> "Sample":
        """Gives the PyTorch computation as a function of the tensors alone, in order."""
        self.function, self.tensors_only = function, True
        return self

    def confirm(self, function: Callable[..., Any], **options: Any) -> "Sample":
        """Has another oracle vouch for the values, by a function of the tensors and the options."""
        self.witness = lambda *tensors: function(*tensors, **options)
        return self

    def positions(self, *results: int) -> "Sample":
        """Says which results, counted from 1, hold positions; 1 is added to PyTorch's."""
        self.position_results = results
        return self

    def skip(self, *checks: str) -> "Sample":
        """Leaves out checks that make no sense for this sample."""
        if not CHECKS.issuperset(checks):
            raise ValueError(f"the checks are {sorted(CHECKS)}, got {checks}")
        self.skipped += checks
        return self

    def conditioned(self, factor: float) -> "Sample":
        """Widens the tolerances, for a problem that magnifies rounding by this factor."""
        self.slack = factor
        return self


stated: list[Sample] = []
draws: Counter[str] = Counter()


def sample(name: str, /, *args: Any, **options: Any) -> Sample:
    """States one call of a wick function."""
    stated.append(Sample(name, args, options))
    return stated[-1]


def at(value: Any) -> Marked:
    """A position, or a list or tensor of them, counted from 1. PyTorch gets it counted from 0."""
    return Marked(value, is_position=True)


def const(value: torch.Tensor) -> Marked:
    """A float tensor whose gradient is not wanted."""
    return Marked(value)


def fixed(value: torch.Tensor) -> Marked:
    """A float64 tensor that stays float64 when the others are tried in narrower dtypes."""
    return Marked(value, keeps_dtype=True)


def tensor(data: Any, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    return torch.tensor(data, dtype=dtype)


def generator(*request: Any) -> random.Random:
    """Seeds by the request, so that a new sample changes few of the others."""
    key = repr(request)
    draws[key] += 1
    return random.Random(f"{key} {draws[key]}")


def rand(*shape: int, low: float = -2, high: float = 2) -> torch.Tensor:
    """Distinct odd multiples of 1/128 or less: short to write, and off ties and kinks."""
    count, scale = math.prod(shape), 128
    while (high - low) * scale < 2 * count + 4:
        scale *= 2
    odd = range(math.ceil(low * scale) | 1, math.floor(high * scale), 2)
    return tensor(generator(shape, low, high).sample(odd, count)).reshape(shape) / scale


def ints(*shape: int, low: int = -9, high: int = 9, dtype: Any = torch.int64) -> torch.Tensor:
    """Integers from `low` to `high`, both included."""
    source = generator(shape, low, high, "ints")
    numbers = [source.randint(low, high) for _ in range(math.prod(shape))]
    return tensor(numbers, dtype).reshape(shape)


def bools(*shape: int) -> torch.Tensor:
    return ints(*shape, low=0, high=1, dtype=torch.bool)
