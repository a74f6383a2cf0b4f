"""Every row of the elementwise table."""

from functools import partial
from math import inf, nan

import torch
from samples import bools, const, ints, rand, sample, tensor
from torch.nn import functional

x, y, row, column, scalar = rand(2, 3), rand(2, 3), rand(3), rand(2, 1), tensor(0.625)
positive, unit = rand(2, 3, low=0.25, high=2), rand(2, 3, low=-0.9, high=0.9)
whole, divisors = ints(2, 3), tensor([[2, -3, 4], [-1, 5, -2]], torch.int64)
flags, other_flags = tensor([True, True, False, False], torch.bool), bools(2, 1)
specials = const(tensor([nan, inf, -inf, 0.0, -0.0, 1, -1, 0.5, -2.5, 20]))
# With `edges` on the other side, broadcasting tries every pair.
down, edges = (
    const(tensor([[nan], [inf], [-inf], [0], [-2]])),
    const(tensor([nan, inf, -inf, 0, 3])),
)
LOWEST, HIGHEST = -(2**63), 2**63 - 1
extremes = tensor([LOWEST, HIGHEST, 2**53 + 1, -1, 0], torch.int64)

TO_FLOAT = "reciprocal exp expm1 erf erfc sin cos atan sinh cosh tanh asinh sigmoid"
DOMAINS = dict.fromkeys(TO_FLOAT.split(), x) | {"acosh": positive + 1}
DOMAINS |= dict.fromkeys(["sqrt", "rsqrt", "log", "log2", "log10"], positive)
DOMAINS |= dict.fromkeys(["log1p", "tan", "asin", "acos", "atanh"], unit)
for name, value in DOMAINS.items():
    sample(name, value)
    sample(name, specials)
    sample(name, tensor([0, 1, 3], torch.int32))
sample("exp", scalar)
sample("exp", rand(0, 2))
sample("exp", flags)

for name in ("neg", "abs", "square", "floor", "ceil", "trunc", "round", "relu"):
    sample(name, x)
    sample(name, specials)
    sample(name, extremes)
    sample(name, tensor([-128, -3, 0, 127], torch.int8))
for name in ("abs", "relu"):
    sample(name, tensor([0.0, -0.0])).skip("second")  # the kink
sample("neg", tensor([0, 1, 255], torch.uint8))
sample("round", const(tensor([0.5, 1.5, 2.5, -0.5, -1.5])))
for value in (x, extremes, flags):
    sample("sign", value)
sample("sign", specials).ref(lambda x: torch.where(x.isnan(), x, x.sign()))  # PyTorch drops NaN

for name in ("silu", "gelu", "leaky_relu"):
    sample(name, x)
    sample(name, const(tensor([nan, 0, -30, 30])))
sample("gelu", x, approximate="tanh")
sample("gelu", tensor([-30, 30]), approximate="tanh")
sample("leaky_relu", x, 0.25)
sample("leaky_relu", x, scalar).ref(lambda x, slope: functional.prelu(x, slope))
sample("leaky_relu", tensor([0.0]), negative_slope=0.5).skip("second")  # the kink

for name in ("add", "sub", "mul", "div", "maximum", "minimum", "atan2", "hypot"):
    sample(name, x, y)
    sample(name, column, row)
    sample(name, down, edges)
    sample(name, scalar, x)
# torch.floor_divide has no gradient, and torch.fmod takes no number first.
FUNCTIONS = {
    name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "remainder", "fmod")
}
FUNCTIONS["floor_divide"] = partial(torch.div, rounding_mode="floor")
for name, function in FUNCTIONS.items():
    sample(name, x, 0.75).like(function)
    sample(name, whole, divisors)
    sample(name, whole, -4)
    sample(name, whole, 2.5)
    sample(name, 3, positive).ref(lambda x, f=function: f(torch.full_like(x, 3), x))
for name in ("add", "sub", "mul", "maximum", "minimum"):
    sample(name, extremes, extremes.flip(0))
    sample(name, tensor([0, 200, 255], torch.uint8), tensor([1, 100, 255], torch.uint8))
    sample(name, x, whole)
for name in ("add", "mul", "maximum", "minimum"):
    sample(name, flags, other_flags)
for name in ("add", "sub"):
    sample(name, x, row, alpha=-0.5)
    sample(name, whole, divisors, alpha=3)
    sample(name, x, 2, alpha=3)
sample("add", rand(0, 3), row)
sample("add", rand(2, 1, 2), rand(3, 1))
sample("mul", x, True)
for name in ("maximum", "minimum"):
    sample(name, x, x).skip("second")  # ties share the gradient
    sample(name, x, 0.5).ref(lambda x, name=name: getattr(torch, name)(x, tensor(0.5)))
sample("atan2", whole, divisors)

for name in ("floor_divide", "remainder", "fmod"):
    sample(name, x, y).like(FUNCTIONS[name])
    sample(name, down, edges)
    sample(name, extremes, -7)
for mode in ("floor", "trunc"):
    sample("div", x, y, rounding_mode=mode)
    sample("div", whole, divisors, rounding_mode=mode)
    sample("div", down, edges, rounding_mode=mode)
sample("div", whole, 0)

sample("pow", positive, y)
sample("pow", positive, row)
for exponent in (2, 3, 0.5, -0.5, -1, 0, 1, 1.5, -2):
    sample("pow", positive, exponent)
sample("pow", x, 3)
sample("pow", 2, x)
sample("pow", down, edges)
sample("pow", tensor([0, 0, 0]), tensor([0, 1, 2])).skip("second")  # the edge of the domain
sample("pow", whole, 3)
sample("pow", whole.abs(), 0.5)
sample("pow", tensor([1, -1, -1, 2, 3], torch.int64), tensor([-2, -3, -2, -1, 41], torch.int64))

sample("lerp", x, y, unit)
sample("lerp", x, row, 0.75)
sample("lerp", column, row, scalar)

for name in ("eq", "ne", "lt", "le", "gt", "ge"):
    sample(name, down, edges)
    sample(name, x, 0.5)
    sample(name, whole, whole[0])
    sample(name, extremes, 2**53)
    sample(name, flags, other_flags)
    sample(name, tensor([1, 2, 3], torch.int16), 2.0)
for name in ("logical_and", "logical_or", "logical_xor"):
    sample(name, flags, other_flags)
    sample(name, down, edges)
    sample(name, tensor([256, 0, -1, 0], torch.int64), flags)
for name in ("logical_not", "isnan", "isinf", "isfinite"):
    for special in (specials, extremes, flags):
        sample(name, special)
for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    sample(name, extremes, extremes.flip(0))
    sample(name, flags, other_flags)
    sample(name, tensor([0, 129, 255], torch.uint8), 6)

mask = tensor([[True, False, True], [False, False, True]], torch.bool)
sample("where", mask, x, y)
sample("where", mask[0], column, scalar)
sample("where", mask, x, -inf)
sample("where", mask, 1, 0)
sample("where", mask, 1.5, whole)
sample("where", mask[0, :1], specials, nan)
sample(":where", x, mask, y)

sample("clamp", x, -0.5, 1)
sample("clamp", x, min=0)
sample("clamp", x, max=0.25)
sample("clamp", x, 1, -1)
sample("clamp", x, row, column)
sample("clamp", specials, -1, 1)
sample("clamp", x, const(tensor([nan, -1, 0])), const(tensor([1, nan, 1]))).skip("grad")
sample("clamp", whole, -2, 3)
sample("clamp", whole, -2.5, 3)
for name in ("clamp_min", "clamp_max"):
    sample(name, x, y)
    sample(name, x, 0.5)
    sample(name, down, edges)
    sample(name, whole, 1)

chances, ends = rand(2, 3, low=0.05, high=0.95), tensor([-0.5, 0, 0.125, 0.5, 0.875, 1, 2])
sample("logit", chances)
sample("logit", tensor(0.25))
sample("logit", rand(0, 2))
sample("logit", ends)
sample("logit", ends, 0.25)
sample("logit", const(ends), 0.75)
sample("logit", const(tensor([nan, inf, -inf])), eps=0.125)
sample("logit", tensor([0, 1], torch.int32))
sample("logit", ends, tensor(0.1875)).ref(lambda x, eps: x.clamp(eps, 1 - eps).logit())
